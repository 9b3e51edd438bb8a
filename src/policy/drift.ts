import { isEqual, isObject, valueAt, type Json } from '../model/json.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { hasSameSpec } from './apf.ts';
import { contentOf } from './content.ts';
import type { Target } from './decide.ts';
import { locate, reaches } from './field-set.ts';
import { droppedFields, planFold } from './fold.ts';
import { unwantedMarks, withMarks } from './marks.ts';
import { filledInOf } from './ownership.ts';
import { expand, seemsIncluded } from './shapes.ts';

/** `none` is certain, and costs no request. `unlikely` earns a dry run, so that an unchanged object is not written. */
export type Drift = 'none' | 'unlikely' | 'likely';

export function driftOf(target: Target, known: { isConfirmed: boolean; isStock: boolean }): Drift {
  const { live, ownership, marks } = target;
  const { content } = target.desired;
  if (known.isConfirmed && holdsBeyondFingerprint(target)) return 'none';

  const metadataOf = (object: KubeObject): Json | undefined => contentOf(object, ownership.ours, content).metadata;
  if (known.isStock && hasSameSpec(content, live) && isEqual(metadataOf(content), metadataOf(live))) return 'none';

  const marked = withMarks(content, marks);
  const seemsRestored =
    ownership.ours !== undefined &&
    seemsIncluded(content, live) &&
    droppedFields(live, marked, ownership.ours).length === 0 &&
    !planFold(live, marked, ownership, unwantedMarks(live, marks));
  return seemsRestored ? 'unlikely' : 'likely';
}

/** The fingerprint leaves out what others manage, and a Secret's values. Where those are declared, look at them. */
function holdsBeyondFingerprint({ live, desired: { content }, ownership }: Target): boolean {
  const othersAgree = ownership.claims.every(({ steps, path }) => {
    const declaredAt = !reaches(ownership.ours, steps) && locate(content, steps);
    if (!declaredAt) return true;
    const [declared, actual] = [valueAt(content, declaredAt), valueAt(live, path)];
    return isObject(actual) ? seemsIncluded(declared, actual) : isEqual(declared, actual);
  });
  const noneVanished = filledInOf(live).every(
    (tokens) => expand(content, tokens).filter((path) => valueAt(content, path)).length <= expand(live, tokens).length,
  );
  return (
    othersAgree &&
    noneVanished &&
    seemsIncluded(content.metadata.labels, live.metadata.labels) &&
    seemsIncluded(content.metadata.annotations, live.metadata.annotations) &&
    (!isSecret(live) || seemsIncluded(content.data, live.data))
  );
}
