import { CRDS } from '../kube/resources.ts';
import { showsStorageVersion } from '../migrate/custom.ts';
import { checkNoLoss } from '../migrate/loss.ts';
import type { Manifest } from '../model/bundle.ts';
import { conditionOf, definitionOf, storageHashOf } from '../model/crd.ts';
import { ClusterError } from '../model/errors.ts';
import { textAt } from '../util/json.ts';
import type { KubeObject } from '../model/object.ts';
import { driftOf } from '../policy/drift.ts';
import { bridgeOf, droppedVersions, narrowsStoredVersion } from '../policy/storage.ts';
import type { Following } from './actions.ts';
import { changeOf, type Attempt } from './attempt.ts';
import { predict } from './restore.ts';
import type { Result } from './result.ts';
import type { Rollout } from './rollout.ts';
import * as clock from '../util/clock.ts';

export const generationIdOf = ({ metadata }: KubeObject): string => `${metadata.uid}/${metadata.generation}`;

/** A CRD follows the bundle like any object, but keeps the versions that it is to lose until a migration has cleared them. */
export async function followCrd(
  attempt: Attempt,
  decision: Following,
  bringInLine: (attempt: Attempt, decision: Following) => Promise<Result>,
): Promise<Result> {
  const { rollout, manifest, entry, client } = attempt;
  const { live, desired } = decision;
  const dropped = droppedVersions(desired.content, live).map(({ name }) => name);
  const needsBridge = dropped.length > 0 && rollout.clearedCrds.get(manifest.key) !== generationIdOf(live);
  const content = needsBridge ? bridgeOf(desired.content, live) : desired.content;
  const current = definitionOf(live);
  const next = definitionOf(content);
  const storage = next.storage?.name;
  const isMixed = storage !== undefined && current.storedVersions.some((version) => version !== storage);

  if (!needsBridge) {
    // Once a schema has lost a field, no read shows which objects have it, so this is the last chance to look.
    const isRisky = isMixed && (storage !== current.storage?.name || narrowsStoredVersion(current, next));
    if (isRisky) await checkNoLoss(client, live, content);
    return { ...(await bringInLine(attempt, decision)), awaitsMigration: isMixed && rollout.session.command === 'run' };
  }

  const fingerprint = `${manifest.fingerprint}+${dropped.join('+')}`;
  const isConfirmed = !decision.isEdited && entry?.uid === live.metadata.uid && entry?.manifest === fingerprint;
  const target = { ...decision, desired: { ...desired, content }, isConfirmed };
  const drift = driftOf(target, { isConfirmed, isSameManifest: isConfirmed, isStock: false });
  if (drift !== 'none' || client.options.dryRun) await checkNoLoss(client, live, content);
  const result = await bringInLine({ ...attempt, manifest: { ...manifest, fingerprint } }, { ...target, drift });

  const drops = `drops ${dropped.join(', ')}`;
  if (!client.options.dryRun)
    return {
      ...result,
      outcome: 'deferred',
      reason: `${drops} once its objects are migrated`,
      awaitsMigration: true,
      isUnfinished: true,
    };
  const change = changeOf(decision, predict(decision));
  return {
    ...result,
    outcome: 'updated',
    reason: `migrates its objects to ${storage}, and ${drops}`,
    change,
    awaitsMigration: true,
  };
}

/** Throws until the CRD is Established and this API server shows its storage version. At rest it asks nothing. */
export async function checkServed({ session }: Rollout, crd: Manifest, signal: AbortSignal): Promise<void> {
  const { mirror, client, discovery, state } = session;
  const isEstablished = (live: KubeObject | undefined): boolean =>
    !!live && conditionOf(live, 'Established')?.status === 'True';
  let live = (await mirror.lookUp(CRDS, crd))?.live;
  if (!isEstablished(live)) {
    live = await client.with({ signal }).get({ resource: CRDS, name: crd.name });
    mirror.note(CRDS, crd, { live, seenAt: clock.now() });
  }
  const names = live && conditionOf(live, 'NamesAccepted');
  if (names?.status === 'False')
    throw new ClusterError('terminal', `the names of ${crd.name} are not accepted: ${textAt(names, ['message'])}`);
  if (!live || !isEstablished(live)) throw new ClusterError('waiting', `${crd.name} is not Established yet`);

  const definition = definitionOf(live);
  if (!(await showsStorageVersion(discovery, definition))) {
    throw new ClusterError('waiting', `the server does not show the storage version of ${crd.name} yet`);
  }
  if (definition.storedVersions.length > 1) state.reportStorage(crd.name, storageHashOf(definition));
}
