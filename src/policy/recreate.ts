import { isCopy, type Manifest } from '../model/bundle.ts';
import { BOOKKEEPING, IGNORE, PRUNE } from '../model/names.ts';
import { groupKindOf, type KubeObject, type Metadata } from '../model/object.ts';
import { isMark } from './fields/content.ts';
import { fieldPathOf, locate, reaches } from './fields/field-set.ts';
import { ignoredTokens } from './fields/ignore.ts';
import { managersOf } from './fields/ownership.ts';
import { isWithin } from './fields/shapes.ts';
import type { Target } from './fields/target.ts';

/** What is decided before an object is deleted and created again. */

const hasKeys = (live: KubeObject): boolean => ['ConfigMap', 'Secret'].includes(groupKindOf(live));

/** Whether a mandatory object is recreated although its manifest does not ask for it: no edit may put it beyond repair. */
export function isRepairedByRecreation(manifest: Manifest, { live, ownership }: Target): boolean {
  if (manifest.tier !== 'mandatory') return false;
  if (hasKeys(live) && live.immutable === true && !reaches(ownership.ours, fieldPathOf('immutable'))) return true;
  return isCopy(manifest) && (ownership.ours === undefined || (hasKeys(live) && live.immutable === true));
}

/** Why a recreation would lose keys that a repair would leave. */
export function othersKeysIn(manifest: Manifest, { live, desired, ownership }: Target): string | undefined {
  const ignored = ignoredTokens(manifest, live);
  const added = ownership.claims.find(
    ({ path, steps, standing, isFilledIn }) =>
      hasKeys(live) &&
      path.length === 2 &&
      !isFilledIn &&
      (ignored.some((tokens) => isWithin(path, tokens)) ||
        (standing !== 'removable' && !locate(desired.content, steps))),
  );
  return added && `it has keys that ${added.entry.manager} added`;
}

/** The labels and annotations that others added. What describes the old object itself is not among them. */
export function othersMetadataOf({ live, desired, ownership }: Target): Pick<Metadata, 'labels' | 'annotations'> {
  const { managedFields = [], uid } = live.metadata;
  const controlPlane = managedFields.filter(
    ({ manager, subresource }) => subresource || manager === 'kube-controller-manager',
  );
  const maps = (['labels', 'annotations'] as const).flatMap((field) => {
    const added = Object.entries(live.metadata[field] ?? {}).filter(([key, value]) => {
      const steps = fieldPathOf('metadata', field, key);
      const isOurs = isMark(key)
        ? key !== IGNORE && key !== PRUNE
        : reaches(ownership.ours, steps) || locate(desired.content, steps);
      const isGenerated =
        value === uid || BOOKKEEPING.has(key) || controlPlane.some(({ fieldsV1 }) => reaches(fieldsV1, steps));
      const isDefaulted = ownership.ours !== undefined && managersOf(live, [['metadata', field, key]], '').length === 0;
      return !isOurs && !isGenerated && !isDefaulted;
    });
    return added.length > 0 ? [[field, Object.fromEntries(added)] as const] : [];
  });
  return Object.fromEntries(maps);
}
