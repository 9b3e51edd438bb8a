import { retry } from '../kube/retry.ts';
import { remember } from '../util/async.ts';
import type { Entry, Manifest } from '../model/bundle.ts';
import { ClusterError, messageOf } from '../model/errors.ts';
import { describe, type KubeObject } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { hasOptedOut } from '../policy/protection.ts';
import { isContainer, isMassPrune, mayRunController, needsController } from '../policy/prune.ts';
import { canBeUsed, canUse, referencesOf } from '../policy/references.ts';
import { findOrphanNeeding, readObject } from './dependents.ts';
import { resultOf, type Result } from './result.ts';
import { retire } from './retire.ts';
import type { Rollout } from './rollout.ts';

export interface Pruning {
  signal: AbortSignal;
  /** Whether passing faults are tried again here, or left to the next round. */
  retries: boolean;
  /** Why one object must wait, beyond what holds for all. */
  reasonToWait?: (key: string) => string | undefined;
}

// `run` comes back later, and must not keep the inventory from being saved meanwhile.
const FINALIZERS_MS = 5000;

export const isTransient = (error: unknown): boolean =>
  error instanceof ClusterError && error.errorClass === 'transient';

export function obsoleteEntries(rollout: Rollout): Map<string, Entry> {
  return new Map([...rollout.session.state.inventory.entries()].filter(([key]) => !rollout.isWanted(key)));
}

/** Deals with the objects that have left the bundle, under all the guards. The caller commits the inventory. */
export async function prune(rollout: Rollout, how: Pruning): Promise<Map<string, Result>> {
  const { session } = rollout;
  const { state } = session;
  const { signal } = how;
  const persist = <T>(attempt: () => Promise<T>): Promise<T> =>
    how.retries ? retry(attempt, { signal, shouldRetry: isTransient }) : attempt();
  const results = new Map<string, Result>();
  const due = obsoleteEntries(rollout);
  const setAside = (outcome: 'deferred' | 'held', reasonFor: (key: string) => string | undefined): void => {
    for (const [key, entry] of due) {
      const reason = reasonFor(key);
      if (reason === undefined) continue;
      results.set(key, resultOf(entry, outcome, reason));
      due.delete(key);
    }
  };

  setAside('deferred', reasonToDefer(rollout, how));
  if (due.size === 0) return results;
  const resource = [...results.values()].find(needsController);
  if (resource)
    setAside('deferred', (key) =>
      mayRunController(due.get(key)!) ? `it stays until ${describe(resource)} is gone` : undefined,
    );
  const waiting = results.size;
  const reader = { client: session.client.with({ signal }), discovery: session.discovery };
  // What is in use can stay for months, so this first look must cost as little as it can.
  const cached = await usersIn(rollout, (manifest) => Promise.resolve(session.mirror.peek(manifest)));
  for (const [key, entry] of due) {
    const orphan = isContainer(entry) ? undefined : await findOrphanNeeding(reader, key, entry).catch(() => undefined);
    if (orphan) cached.set(key, describe(orphan));
  }
  setAside('deferred', (key) => cached.get(key) && `${cached.get(key)} still uses it`);
  if (due.size === 0) return results;
  try {
    const [rival] = await persist(() => state.findRivals(signal));
    setAside('deferred', () => rival && waitsFor(rival));
    if (due.size > 0) await persist(() => rollout.proveWritable());
  } catch (error) {
    setAside('held', () => `nothing is deleted: ${messageOf(error)}`);
  }

  const wantedUids = new Set(rollout.manifests.map(({ key }) => state.inventory.entry(key)?.uid));
  const fresh = new Map<string, Promise<Map<string, string>>>();
  const usersWithin = (scope: string): Promise<Map<string, string>> =>
    remember(fresh, scope, () =>
      usersIn(rollout, async (manifest) =>
        canUse(manifest) && (!scope || manifest.namespace === scope) ? readObject(reader, manifest) : undefined,
      ),
    );
  const retired = await retire(
    {
      connection: session,
      inventory: state.inventory,
      bundleName: rollout.bundle.name,
      clientFor: (seenAt) => rollout.clientFor(seenAt, signal),
      persist,
      reason: 'it has left the bundle',
      whileInUse: 'deferred',
      finalizersMs: how.retries ? Infinity : FINALIZERS_MS,
      holdAll: (count) => reasonToHoldAll(rollout, count + waiting),
      holdOne: (live) => reasonToHoldOne(rollout, live),
      postponed: [...results.values()],
      findUser: async (key) =>
        canBeUsed(due.get(key)!) ? (await usersWithin(due.get(key)!.namespace)).get(key) : undefined,
      isStillWanted: ({ metadata }) => wantedUids.has(metadata.uid),
    },
    due,
  );
  for (const [key, result] of retired) if (result) results.set(key, result);
  return results;
}

/** For each key, a workload of the bundle that refers to it because of something that the operator has kept. */
async function usersIn(
  { manifests, planned }: Rollout,
  read: (manifest: Manifest) => Promise<KubeObject | undefined>,
): Promise<Map<string, string>> {
  const users = new Map<string, string>();
  await Promise.all(
    manifests.map(async (manifest) => {
      const live = planned.get(manifest.key) ?? (await read(manifest));
      if (!live) return;
      const isOperators = manifest.tier === 'suggested' && hasOptedOut(live);
      const declared = isOperators ? new Set() : referencesOf(manifest.body);
      for (const key of referencesOf(live)) if (!declared.has(key)) users.set(key, describe(manifest));
    }),
  );
  return users;
}

const waitsFor = (rival: string): string => `it stays until the instance ${rival} has this revision too`;

/** What is known without a request, so that waiting costs none. */
function reasonToDefer({ session, results }: Rollout, { reasonToWait }: Pruning): (key: string) => string | undefined {
  if (!session.options.prune) return () => '--no-prune is set';
  const [rival] = session.command === 'run' ? session.state.election.rivals() : [];
  if (rival) return () => waitsFor(rival.id);
  // What is about to be pruned may be the conversion webhook that a migration needs, or what a recreation replaces.
  const unfinished = [...results.values()].find(({ outcome, isUnfinished }) => outcome === 'deferred' && isUnfinished);
  if (unfinished) return () => `it stays until ${describe(unfinished)} is as the bundle has it`;
  return (key) => reasonToWait?.(key);
}

function reasonToHoldAll({ session, manifests, results }: Rollout, count: number): string | undefined {
  const lacking = manifests.find(({ key }) => isFailure(results.get(key)?.outcome ?? 'failed'));
  if (lacking) return `it stays until the whole bundle is ensured, which ${describe(lacking)} is not`;
  const baseline = session.state.inventory.snapshot?.head.baseline ?? 0;
  if (session.options.allowMassPrune || !isMassPrune(count, baseline)) return undefined;
  return `${count} objects would be deleted from a bundle of ${baseline}: if that is meant, pass --allow-mass-prune`;
}

function reasonToHoldOne({ dependencies, bundle }: Rollout, live: KubeObject): string | undefined {
  if (live.kind === 'Namespace' && live.metadata.name === bundle.stateNamespace)
    return "it holds the bundle's inventory";
  const [content] = dependencies.contentsOf(live);
  return content && `deleting it would delete ${describe(content)}, which is still in the bundle`;
}
