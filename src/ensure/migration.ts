import { CRDS } from '../kube/resources.ts';
import { retry } from '../kube/retry.ts';
import { mendManagedFields, migrateCrd } from '../migrate/custom.ts';
import type { Manifest } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { droppedVersions } from '../policy/storage.ts';
import { checkServed, generationIdOf } from './crd.ts';
import type { Rollout } from './rollout.ts';
import * as clock from '../util/clock.ts';

/** Why this instance leaves a migration for later or to another, if it does. It asks the server nothing. */
export function reasonNotToMigrate({ session }: Rollout): string | undefined {
  const { election } = session.state;
  const [rival] = election.rivals();
  if (rival) return `its migration waits until the instance ${rival.id} has this revision too`;
  const elder = election.elder();
  return elder && `its migration is left to the oldest instance, ${elder.id}`;
}

/**
 * Migrates a CRD's objects, and so clears the way for the bundle's own CRD, which `ensureAgain` then writes.
 * Gives the reason if it may not.
 */
export async function migrateBundledCrd(
  rollout: Rollout,
  manifest: Manifest,
  signal: AbortSignal,
  ensureAgain: () => Promise<unknown>,
): Promise<string | undefined> {
  const { session } = rollout;
  const { state } = session;
  await state.listPeers(signal);
  const objection = reasonNotToMigrate(rollout);
  if (objection) return objection;
  await rollout.proveWritable();

  const client = rollout.clientFor(clock.now(), signal);
  const address = { resource: CRDS, name: manifest.name };
  const live = await client.get(address);
  if (!live || live.metadata.deletionTimestamp) return undefined;

  async function checkAgreement(hash: string): Promise<void> {
    await checkServed(rollout, manifest, signal);
    await state.election.readMembers();
    const behind = state.election.members.live().find(({ storage }) => storage[manifest.name] !== hash);
    if (behind)
      throw new ClusterError(
        'waiting',
        `the API server of the instance ${behind.id} does not show the new storage version yet`,
      );
  }
  const context = session.migrationContext(client);
  const dropping = droppedVersions(manifest.body, live).map(({ name }) => name);
  await migrateCrd(context, live, {
    dropping,
    awaitAgreement: (hash) => retry(() => checkAgreement(hash), { signal }),
  });

  // An instance that has joined meanwhile may still want the version.
  await state.listPeers(signal);
  const lateObjection = reasonNotToMigrate(rollout);
  if (lateObjection) return lateObjection;
  rollout.clearedCrds.set(manifest.key, generationIdOf(live));
  await ensureAgain();
  const final = dropping.length > 0 ? await client.get(address) : undefined;
  if (final) await mendManagedFields(context, final);
  return undefined;
}
