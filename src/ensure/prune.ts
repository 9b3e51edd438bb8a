import { retry } from '../kube/retry.ts';
import type { Entry } from '../model/bundle.ts';
import { ClusterError, messageOf } from '../model/errors.ts';
import { describe, type KubeObject } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { isMassPrune } from '../policy/prune.ts';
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

export const isTransient = (error: unknown): boolean =>
  error instanceof ClusterError && error.persistence === 'transient';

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
  try {
    const [rival] = await persist(() => state.findRivals(signal));
    setAside('deferred', () => rival && waitsFor(rival));
    if (due.size > 0) await persist(() => rollout.proveWritable());
  } catch (error) {
    setAside('held', () => `nothing is deleted: ${messageOf(error)}`);
  }

  const wantedUids = new Set(rollout.manifests.map(({ key }) => state.inventory.entry(key)?.uid));
  const retired = await retire(
    {
      connection: session,
      bundleName: rollout.bundle.name,
      clientFor: (seenAt) => rollout.clientFor(seenAt, signal),
      persist,
      reason: 'it has left the bundle',
      holdAll: (count) => reasonToHoldAll(rollout, count + results.size),
      holdOne: (live) => reasonToHoldOne(rollout, live),
      isStillWanted: ({ metadata }) => wantedUids.has(metadata.uid),
    },
    due,
  );
  for (const [key, result] of retired) {
    if (result) results.set(key, result);
    if (!result || !isFailure(result.outcome)) state.inventory.note(key, null);
  }
  return results;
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
