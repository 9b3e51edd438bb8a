import { isEmpty, isEqual, isObject, startsWith, valueAt, type Json } from '../../util/json.ts';
import { traitsOf } from '../../model/kinds.ts';
import type { KubeObject } from '../../model/object.ts';
import { mutatedFields } from './mutation.ts';
import { hasSameSpec } from '../apf.ts';
import { contentOf } from './content.ts';
import { unwantedFields, type Target } from './target.ts';
import { fieldPathOf, locate, membersOf, reaches } from './field-set.ts';
import { droppedFields, planTakeOwnership } from './take-ownership.ts';
import { withMarks } from './marks.ts';
import { filledInOf, REPLICAS } from './ownership.ts';
import { expand, seemsIncluded } from './shapes.ts';

/** `none` is certain, and costs no request. `unlikely` earns a dry run, so that an unchanged object is not written. */
export type Drift = 'none' | 'unlikely' | 'likely';

export function driftOf(
  target: Target,
  known: { isConfirmed: boolean; isSameManifest: boolean; isStock: boolean },
): Drift {
  const { live, ownership, marks } = target;
  const { content } = target.desired;
  if (known.isConfirmed && holdsBeyondFingerprint(target)) return 'none';

  const metadataOf = (object: KubeObject): Json | undefined => contentOf(object, ownership.ours, content).metadata;
  if (known.isStock && hasSameSpec(content, live) && isEqual(metadataOf(content), metadataOf(live))) return 'none';

  const marked = withMarks(content, marks);
  const seemsRepaired =
    ownership.ours !== undefined &&
    (seemsIncluded(content, live) || (known.isSameManifest && differsOnlyWhereWeWrote(target))) &&
    droppedFields(live, marked, ownership.ours).length === 0 &&
    !planTakeOwnership(live, marked, ownership, unwantedFields(target, live));
  return seemsRepaired ? 'unlikely' : 'likely';
}

/** Whoever edits a field takes it from our manager. One that is still ours was last written by an instance of ours. */
function differsOnlyWhereWeWrote({ live, desired, ownership: { ours } }: Target): boolean {
  const leaves = membersOf(ours).filter((steps) => isEmpty(valueAt(ours, steps)));
  const paths = leaves.map((steps) => locate(live, steps)).filter((path) => path !== undefined);
  return mutatedFields(desired.content, live).every((field) => paths.some((path) => startsWith(field, path)));
}

/** The fingerprint leaves out what others manage. Where that is declared, look at it. */
function holdsBeyondFingerprint({ live, desired: { content }, ownership }: Target): boolean {
  const othersAgree = ownership.claims.every(({ steps, path }) => {
    const declaredAt = !reaches(ownership.ours, steps) && locate(content, steps);
    if (!declaredAt) return true;
    const [declared, actual] = [valueAt(content, declaredAt), valueAt(live, path)];
    return isObject(actual) ? seemsIncluded(declared, actual) : isEqual(declared, actual);
  });
  const noneVanished = filledInOf(live).every((tokens) => {
    const declared = expand(content, tokens).filter((path) => valueAt(content, path)).length;
    const applied = (): number =>
      membersOf(ownership.ours).filter((steps) => steps.at(-1) === `f:${tokens.at(-1)}`).length;
    return declared <= expand(live, tokens).length || declared <= applied();
  });
  const metadataAgrees = (['labels', 'annotations'] as const).every((field) =>
    Object.keys(content.metadata[field] ?? {}).every(
      (key) =>
        live.metadata[field]?.[key] === content.metadata[field]![key] ||
        reaches(ownership.ours, fieldPathOf('metadata', field, key)),
    ),
  );
  const replicas =
    traitsOf(live).scalable && !reaches(ownership.ours, fieldPathOf(...REPLICAS))
      ? valueAt(content, REPLICAS)
      : undefined;
  const replicasAgree = typeof replicas !== 'number' || replicas === valueAt(live, REPLICAS);
  return replicasAgree && othersAgree && noneVanished && metadataAgrees;
}
