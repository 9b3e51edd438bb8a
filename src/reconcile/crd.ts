import { definitionOf, type Definition } from '../model/crd.ts';
import { BASE } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { driftOf } from '../policy/fields/drift.ts';
import { bridgeOf, droppedVersions, narrowsStoredVersion } from '../policy/storage.ts';
import type { Attempt } from './request.ts';
import { predict } from './repair.ts';
import { changeOf, type Result } from './result.ts';
import { update, type Update } from './update.ts';

export const generationIdOf = ({ metadata }: KubeObject): string => `${metadata.uid}/${metadata.generation}`;

/** A CRD is updated like any object, but keeps the versions that it is to lose until a migration has cleared them. */
export async function updateCrd(attempt: Attempt, decision: Update): Promise<Result> {
  const { manifest, memo, cluster } = attempt;
  const { live, desired } = decision;
  const dropped = droppedVersions(desired.content, live).map(({ name }) => name);
  if (dropped.length > 0 && memo.migrated !== generationIdOf(live)) return bridge(attempt, decision, dropped);

  const storage = definitionOf(desired.content).storage?.name;
  const hasMixedStorage = storesOtherVersions(definitionOf(live), storage);
  if (mayLoseFields(live, desired.content) && memo.migrated !== generationIdOf(live))
    await cluster.checkNoLoss(live, desired.content);
  const result = { ...(await update(attempt, decision)), hasMixedStorage };
  if (memo.migrated === undefined) return result;

  // A client of a dropped version may have written between the migration and the drop.
  await cluster.mendManagedFields(manifest);
  const reason =
    dropped.length > 0 ? `migrates its objects to ${storage}, and drops ${dropped.join(', ')}` : result.reason;
  return { ...result, reason, memo: { ...result.memo, migrated: undefined } };
}

/** Must be asked before the write: once the schema lacks a field, no read shows which objects have it. */
export function mayLoseFields(live: KubeObject, wanted: KubeObject): boolean {
  const [current, next] = [definitionOf(live), definitionOf(wanted)];
  const storage = next.storage?.name;
  if (!storesOtherVersions(current, storage)) return false;
  return storage !== current.storage?.name || narrowsStoredVersion(current, next);
}

function storesOtherVersions({ storedVersions }: Definition, storage: string | undefined): boolean {
  return storage !== undefined && storedVersions.some((version) => version !== storage);
}

/** Writes the new CRD with the dropped versions still in it, so that their objects can be migrated. */
async function bridge(attempt: Attempt, decision: Update, dropped: string[]): Promise<Result> {
  const { manifest, entry, cluster, diffs } = attempt;
  const { live, desired } = decision;
  const content = bridgeOf(desired.content, live);
  const fingerprint = `${manifest.fingerprint}+${dropped.join('+')}`;
  const isConfirmed = !decision.isEdited && entry?.uid === live.metadata.uid && entry?.manifest === fingerprint;
  const { annotations } = decision.marks;
  const marks = {
    ...decision.marks,
    annotations: annotations[BASE] ? { ...annotations, [BASE]: fingerprint } : annotations,
  };
  const target = { ...decision, marks, desired: { ...desired, content }, isConfirmed, isSameManifest: isConfirmed };
  const drift = driftOf(target, { isConfirmed, isSameManifest: isConfirmed, isStock: false });
  if (drift !== 'none') await cluster.checkNoLoss(live, content);
  const result = await update(
    { ...attempt, manifest: { ...manifest, fingerprint, body: content } },
    { ...target, drift },
  );
  return {
    ...result,
    outcome: 'deferred',
    reason: `drops ${dropped.join(', ')} once its objects are migrated`,
    change: diffs ? changeOf(decision, predict(decision)) : result.change,
    wait: { on: 'migration' },
  };
}
