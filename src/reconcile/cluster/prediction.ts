import { ApiError } from '../../kube/api-error.ts';
import type { Manifest } from '../../model/bundle.ts';
import { isCustom } from '../../model/kinds.ts';
import { IGNORE } from '../../model/names.ts';
import { isCrd, type KubeObject } from '../../model/object.ts';
import { contentOf } from '../../policy/fields/content.ts';
import { desiredOf } from '../../policy/fields/desired.ts';
import { locate } from '../../policy/fields/field-set.ts';
import { ignoredTokens } from '../../policy/fields/ignore.ts';
import { changedImmutableFields } from '../../policy/predict/immutable-fields.ts';
import { restoreLocally, type LocalRestore } from '../../policy/predict/local-restore.ts';
import { marked } from '../../policy/fields/marks.ts';
import { surveyOwnership, type Ownership } from '../../policy/fields/ownership.ts';
import { overlaps, unconfirmedFields } from '../../policy/merge/provenance.ts';
import { replicasUnlessAutoscaled } from '../../policy/fields/replicas.ts';
import { droppedFields, withoutFields } from '../../policy/fields/take-ownership.ts';
import { unwantedFields, type Target } from '../../policy/fields/target.ts';
import { without, type Path } from '../../util/json.ts';
import { findBase } from '../base.ts';
import { needOf } from '../needs.ts';
import type { Request } from '../request.ts';
import { masked, type Change } from '../result.ts';

/** What the server would make of a write, worked out with get and list alone. */

export type Subject = Request & { bundleName: string };

/** It throws what the server would for an immutable field. */
export async function predictRestore(subject: Subject, target: Target): Promise<KubeObject> {
  const { manifest, entry } = subject;
  const { live, ownership, desired, marks } = target;
  const found = await findBase(subject, target);
  // Halfway through a migration, a CRD has versions that its base lacks.
  const base = found?.isConverted || (isCrd(live) && found?.id.includes('+')) ? undefined : found;
  const common = { live, ownership, declared: desired.content, crd: await crdOf(subject, live) };
  const restored = base
    ? restoreLocally({
        ...common,
        followed: await declaredBy(subject, { ...manifest, body: base.body }, live, ownership),
        unconfirmed: entry?.manifest === base.id ? unconfirmedFields(entry, live, ownership) : undefined,
        isCarriedOver: isWithinAny(entry ? ignoredTokens(entry, live) : []),
      })
    : restoreWithoutBase(common);
  const cleared = withoutFields(restored, unwantedFields(target, restored));
  return checkMutable(live, marked(cleared, marks, ownership.manager, manifest.body));
}

/** The object without the fields that only this bundle's patch manages. */
export function predictUnapply(live: KubeObject, declared: KubeObject, bundleName: string): KubeObject {
  return restoreWithoutBase({
    live,
    declared,
    ownership: surveyOwnership(live, bundleName, { tier: 'suggested', mode: 'patch' }),
  });
}

/** Gives `wanted` back, unless the server would refuse to change `live` into it. */
export function checkMutable(live: KubeObject, wanted: KubeObject): KubeObject {
  const fields = changedImmutableFields(live, wanted);
  if (fields.length === 0) return wanted;
  const message = `${fields.join(', ')}: field is immutable`;
  throw new ApiError(422, { message, details: { causes: fields.map((field) => ({ field })) } }, '');
}

/** From the object as a restore leaves it, to what it would be if nothing were ignored. Undefined if nothing is. */
export async function keptByIgnore(subject: Subject, live: KubeObject): Promise<Change | undefined> {
  const { bundleName, manifest } = subject;
  const ignored = ignoredTokens(manifest, live);
  if (ignored.length === 0) return undefined;
  const ownership = surveyOwnership(live, bundleName, manifest);
  const unmarked = without(live, [['metadata', 'annotations', IGNORE]]);
  const partial = await declaredBy(subject, manifest, live, ownership);
  const whole = await declaredBy(subject, { ...manifest, ignore: [] }, unmarked, ownership);
  const crd = await crdOf(subject, live);
  const [before, after] = [partial, whole].map((declared) => {
    const restored = restoreWithoutBase({ live, ownership, crd, declared });
    return contentOf(restored, ownership.ours, manifest.body);
  });
  return masked(live, { before, after });
}

const isWithinAny = (pointers: string[][]) => (path: Path) => pointers.some((tokens) => overlaps(path, tokens));

/** Whatever we have written may be an earlier manifest's, and goes unless it is declared. */
function restoreWithoutBase(request: Omit<LocalRestore, 'followed'>): KubeObject {
  const { live, declared, ownership } = request;
  const restored = restoreLocally({ ...request, followed: declared, isCarriedOver: () => true });
  const dropped = droppedFields(live, declared, ownership.ours).map((steps) => locate(restored, steps) ?? []);
  return without(
    restored,
    dropped.filter((path) => path[0] === 'metadata' && path.length > 2),
  );
}

async function declaredBy(
  { cluster, entry }: Subject,
  manifest: Manifest,
  live: KubeObject,
  ownership: Ownership,
): Promise<KubeObject> {
  const isScaled = replicasUnlessAutoscaled(manifest, live, ownership) !== undefined;
  const autoscaler = isScaled ? await cluster.autoscalerOf(manifest) : undefined;
  return desiredOf(manifest, { live, ownership, entry, autoscaler }).content;
}

async function crdOf({ cluster, needs }: Subject, live: KubeObject): Promise<KubeObject | undefined> {
  return isCustom(live) ? (needOf(needs, 'crd')?.manifest.body ?? (await cluster.crdOf(live))) : undefined;
}
