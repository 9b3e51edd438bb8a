import type { Directives, Entry } from '../model/bundle.ts';
import { managerOf } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { rivalOwners } from './fields/ownership.ts';
import type { Pause } from './pause.ts';

/** What the inventory of another bundle says of an object that has its label. */
export interface OtherBundle {
  name: string;
  hasIt: boolean;
  /** The manifest that the object last followed there. */
  base?: string;
  /** Of its inventory. */
  uid?: string;
  pause: Pause | undefined;
}

/** Whether their inventories matter to the decision. At rest they do not. */
export function needsOtherBundles(
  live: KubeObject,
  bundleName: string,
  { tier, mode }: Directives,
  entry: Entry | undefined,
): boolean {
  const isNew = (entry?.uid ?? entry?.manifest) === undefined;
  return isNew || (tier === 'mandatory' && mode !== 'patch' && rivalOwners(live, bundleName).length > 0);
}

/**
 * The other bundle that owns the object. Anyone who may edit an object may label it, so it takes more than a label to
 * get a mandatory one away from us: that bundle's field manager or, for a tenant's copy, its inventory.
 */
export function otherOwnerOf(
  live: KubeObject,
  bundleName: string,
  { tier, mode, namespaceSelector }: Directives,
  { wasKept, otherBundles = [] }: { wasKept: boolean; otherBundles?: readonly OtherBundle[] },
): string | undefined {
  const labelled = mode === 'patch' ? [] : rivalOwners(live, bundleName);
  const isCopy = namespaceSelector !== undefined;
  if (tier !== 'mandatory' || !(wasKept || isCopy)) return labelled[0];
  return labelled.find(
    (name) =>
      otherBundles.some((other) => other.name === name && other.hasIt) ||
      (!isCopy && live.metadata.managedFields?.some(({ manager }) => manager === managerOf(name))),
  );
}
