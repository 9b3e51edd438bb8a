import { definitionOf } from '../../model/crd.ts';
import { isTransient } from '../../model/errors.ts';
import { PRUNE } from '../../model/names.ts';
import { describe, groupKindOf, isCrd, keyOf, referenceTo } from '../../model/object.ts';
import type { KubeObject, OwnerReference } from '../../model/object.ts';
import { addedKeysOf, describeAddedKeys } from '../../policy/prune/added-keys.ts';
import { hasController } from '../../policy/prune/data.ts';
import { gapError, type OwnerChain } from '../../reconcile/dependents.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { orphaned, type Observed, type PrunePass } from './context.ts';

/** The guards for data that the kind of an object does not show. `prune: "true"` on its manifest lets the data go. */

const NO_CONSENT = `and its manifest had no ${PRUNE}: "true"`;

export async function hasAddedKeys({ entry, live }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  const bundleName = pass.desired().release.name;
  if (entry.prune || addedKeysOf(live, bundleName, entry).length === 0) return undefined;
  const keys = addedKeysOf(live, bundleName, entry, await pass.lastManifestOf(entry));
  return keys.length > 0 ? orphaned(`${describeAddedKeys(keys)}, ${NO_CONSENT}`) : undefined;
}

export async function ownsData({ key, entry, live }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  // A CRD's `prune: "true"` is about its objects, and not about what those own.
  const defined = isCrd(live) ? definitionOf(live).groupKind : undefined;
  if (entry.prune && !defined) return undefined;
  const goes = (owner: OwnerReference): boolean =>
    defined ? groupKindOf(owner) === defined : owner.uid === live.metadata.uid;
  const chains = await pass.once(`data in ${entry.namespace}`, async () =>
    (await pass.dependents.ownedDataIn(entry.namespace)).filter((chain) => !isMeantToGo(chain, pass)),
  );
  const owned = chains.find(({ owners }) => owners.some(goes));
  if (owned) {
    const loss = `deleting it would delete ${describe(referenceTo(owned.dependent))}, which holds data`;
    return orphaned(defined ? loss : `${loss}, ${NO_CONSENT}`);
  }
  // Nobody may read every kind, and an unknown operator's volume must not keep a dropped binding in force.
  const unseen = chains.filter(({ gap }) => gap);
  const obstacle = unseen.find(({ gap }) => defined || hasController(entry) || isTransient(gap!.error));
  if (obstacle) throw gapError(obstacle);
  if (unseen.length > 0) pass.sparingDependents.add(key);
  return undefined;
}

/** Whether the data, or an owner of it, is being pruned with `prune: "true"`. */
export function isMeantToGo({ dependent, owners }: OwnerChain, pass: PrunePass): boolean {
  const uids = pass.once('consenting', () => {
    const keys = [...pass.due].filter(
      (key) => pass.obsolete.get(key)!.prune && pass.obsolete.get(key)!.mode !== 'patch',
    );
    return new Set(keys.map((key) => pass.observed.get(key)!.metadata.uid));
  });
  return isBeingPruned(dependent, pass) || owners.some(({ uid }) => uids.has(uid));
}

function isBeingPruned(object: KubeObject, { due, obsolete }: PrunePass): boolean {
  const key = keyOf(referenceTo(object));
  return due.has(key) && obsolete.get(key)!.mode !== 'patch' && obsolete.get(key)!.prune === true;
}
