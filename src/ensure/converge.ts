import pLimit from 'p-limit';
import { DeadlineError, retry } from '../kube/retry.ts';
import { scopeOf, unlessAborted, waitAtMost } from '../util/async.ts';
import type { Manifest } from '../model/bundle.ts';
import { groupBy } from '../util/collections.ts';
import { ClusterError, isRetryable } from '../model/errors.ts';
import { stageOf, traitsOf } from '../model/kinds.ts';
import { isCrd } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { hasAlreadyRun } from '../policy/decide.ts';
import { readinessOf } from '../policy/readiness.ts';
import { checkServed } from './crd.ts';
import { failureOf, type Result } from './result.ts';
import type { Rollout } from './rollout.ts';
import * as clock from '../util/clock.ts';

export interface Convergence {
  signal: AbortSignal;
  /** Which failures are tried again here. */
  shouldRetry: (error: unknown) => boolean;
  waitsForReadiness: boolean;
  onSettled?: (manifest: Manifest, result: Result) => void;
}

// A stage waits for the one before it only while that makes progress, so a hung object holds up nothing unrelated.
const STALL_MS = 500;
// A new CRD is served within 100 ms, or after 5 s where there are several API servers.
const ESTABLISH_MS = 10_000;
// Shorter waits are routine, and not worth a log line.
const QUIET_MS = 1000;

/**
 * Takes every object of the bundle through the one path, in stages, until each has a last word, and gives those. The
 * rollout's own results may be newer by then, as repairs of the first objects do not wait for the last.
 */
export async function converge(rollout: Rollout, how: Convergence): Promise<Result[]> {
  const { options, journal, command } = rollout.session;
  const { signal, shouldRetry } = how;
  const limit = pLimit(options.concurrency);
  const firstTries = new Map<string, Promise<Result>>();
  const journeys: Promise<void>[] = [];
  const settled: Result[] = [];
  let tried = 0;

  async function tryOnce(manifest: Manifest): Promise<Result> {
    const result = await limit(() => rollout.attempt(manifest, signal));
    tried += 1;
    if (isFailure(result.outcome)) return result;
    if (how.waitsForReadiness) rollout.unready.add(manifest.key);
    if (isCrd(manifest) && command !== 'plan') await awaitEstablished(rollout, manifest, signal);
    return result;
  }

  async function tryFirst(manifest: Manifest): Promise<Result> {
    for (const { key } of rollout.dependencies.needsOf(manifest)) await firstTries.get(key);
    return tryOnce(manifest);
  }

  function insist<T>(manifest: Manifest, attempt: () => Promise<T>): Promise<T> {
    const startedAt = clock.now();
    const onRetry = (error: Error): void =>
      void (clock.now() - startedAt > QUIET_MS && journal.retrying(failureOf(manifest, error)));
    return retry(attempt, { signal, shouldRetry, onRetry });
  }

  async function complete(manifest: Manifest, first: Result): Promise<Result> {
    let result = first;
    let isFirst = true;
    const again = async (): Promise<void> => {
      if (!isFirst) result = await tryOnce(manifest);
      isFirst = false;
      if (result.outcome === 'failed') throw result.error;
    };
    if (first.outcome === 'failed') await (signal.aborted ? again() : insist(manifest, again));
    if (isFailure(result.outcome) || command === 'plan' || !(isCrd(manifest) || how.waitsForReadiness)) return result;

    // What was overwritten is logged now, whatever comes of the wait.
    await rollout.settle(manifest.key, result);
    if (isCrd(manifest)) await insist(manifest, () => unlessAborted(checkServed(rollout, manifest, signal), signal));
    if (how.waitsForReadiness) await insist(manifest, () => checkReady(rollout, manifest, result, signal));
    rollout.unready.delete(manifest.key);
    return result;
  }

  async function finish(manifest: Manifest, first: Promise<Result>): Promise<void> {
    const result = await complete(manifest, await first).catch((error) => failureOf(manifest, error));
    // Stopping is no failure; a deadline is.
    if (signal.aborted && !(signal.reason instanceof DeadlineError) && result.outcome === 'failed') return;
    await rollout.settle(manifest.key, result);
    settled.push(result);
    how.onSettled?.(manifest, result);
    options.meter.onProgress?.({ activity: 'ensuring', done: settled.length, total: rollout.manifests.length });
  }

  for (const stage of groupBy(rollout.manifests, stageOf).values()) {
    const tries = stage.map((manifest) => {
      const first = tryFirst(manifest);
      firstTries.set(manifest.key, first);
      journeys.push(finish(manifest, first));
      return first;
    });
    let isDone = false;
    const done = Promise.all(tries).then(() => (isDone = true));
    for (let before = -1; !isDone && before < tried && !signal.aborted;) {
      before = tried;
      await waitAtMost(STALL_MS, done, signal);
    }
  }
  await Promise.all(journeys);
  return settled;
}

/** Spares the custom resources a first try that is bound to fail. Whether it worked is checked later. */
async function awaitEstablished(rollout: Rollout, crd: Manifest, parent: AbortSignal): Promise<void> {
  const scope = scopeOf(parent, { afterMs: ESTABLISH_MS, reason: new Error('not yet') });
  const { signal } = scope;
  const check = (): Promise<void> => unlessAborted(checkServed(rollout, crd, signal), signal);
  await retry(check, { signal, shouldRetry: isRetryable }).catch(() => undefined);
  scope.end();
}

async function checkReady(
  { session }: Rollout,
  manifest: Manifest,
  result: Result,
  signal: AbortSignal,
): Promise<void> {
  const { client, discovery, mirror, state } = session;
  const resource = await unlessAborted(discovery.require(manifest), signal);
  // A custom resource's first condition comes a moment after the write, so only a fresh read can show it.
  const held =
    result.outcome === 'unchanged' || traitsOf(manifest).stage
      ? (await mirror.lookUp(resource, manifest))?.live
      : undefined;
  if (held && readinessOf(held).state === 'ready') return;

  const live = await client.with({ signal }).get({ resource, namespace: manifest.namespace, name: manifest.name });
  if (!live && (result.outcome === 'deferred' || hasAlreadyRun(manifest, state.inventory.entry(manifest.key)))) return;
  const readiness = live ? readinessOf(live) : { state: 'failed', reason: 'it has been deleted' };
  if ('reason' in readiness) {
    throw new ClusterError(
      readiness.state === 'failed' ? 'terminal' : 'waiting',
      `it is not ready: ${readiness.reason}`,
    );
  }
}
