import type { Entry, Manifest } from '../model/bundle.ts';
import { AbsentError, isRetryable } from '../model/errors.ts';
import { isCustom, traitsOf } from '../model/kinds.ts';
import type { KubeObject } from '../model/object.ts';
import { isChange, isFailure } from '../model/outcome.ts';
import { errorOfWait, isForConflict, waitBehind, waitOf, type AfterWait } from '../model/wait.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import { readinessOf, type Readiness } from '../policy/readiness.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import { needOf } from '../reconcile/needs.ts';
import type { Request } from '../reconcile/request.ts';
import { errorOf } from '../reconcile/result.ts';
import * as clock from '../util/clock.ts';
import { waitForConflict } from './conflicts.ts';
import type { Status } from './statuses.ts';
import type { View } from './view.ts';

export const assumesReady = ({ startup }: View): boolean => startup?.awaits === 'none';

// API servers learn of a webhook or a policy binding from a watch, and nothing shows when they have.
const ADMISSION_MS = 1000;
const UNSERVED_RECHECK_MS = 250;

export function prerequisitesOf(manifest: Manifest, { desired, statuses }: View): Status[] {
  const edges = desired().edgesFrom(manifest);
  return edges.flatMap(({ type, to }) => (type === 'after' ? statuses.get(to.key)! : []));
}

/**
 * Why an object may not move to its manifest yet. Undefined if all that it is `after` is ensured and ready, and there is
 * no wait among `forUsed`.
 */
export async function findWait(
  status: Status,
  request: Request,
  view: View,
  forUsed: readonly AfterWait[],
): Promise<AfterWait | undefined> {
  const heedsConflicts = request.manifest.tier !== 'mandatory';
  // What a conflict keeps from being created will not become ready.
  const targets = prerequisitesOf(request.manifest, view).filter(
    ({ wait, result }) => heedsConflicts || !isForConflict(wait) || !result || result.uid !== undefined,
  );
  let waits = [
    ...targets.flatMap(
      (target) => waitForResult(target, view) ?? (heedsConflicts ? waitForConflict(target, view) : undefined) ?? [],
    ),
    ...forUsed,
  ];
  if (waits.length === 0) {
    const found = await Promise.all(targets.map((target) => waitForReadiness(target, request.cluster, view)));
    waits = found.filter((wait) => wait !== undefined);
  }
  return (
    waits.find(({ state }) => state === 'failed') ??
    waits.find((wait) => !wait.recheckMs && !isForConflict(wait)) ??
    waits[0] ??
    waitForKind(status, request)
  );
}

function waitForResult({ manifest: target, result, wait }: Status, { rollouts }: View): AfterWait | undefined {
  const isPending = rollouts.awaiting(target.key) !== undefined;
  if (wait?.on === 'after' && !isForConflict(wait)) return waitBehind(target, wait, isPending ? 'pending' : wait.state);
  if (!result || wait?.on === 'readiness' || isPending) {
    const error = errorOfWait(wait) ?? errorOf(result);
    return waitOf('pending', { is: 'unensured', target, detail: error instanceof Error ? error.message : undefined });
  }
  const detail = result.reason;
  if (isFailure(result.outcome))
    return waitOf('failed', { is: isRetryable(errorOf(result)) ? 'failing' : 'failed', target, detail });
  if (result.isAbsent) return waitOf('absent', { is: 'absent', target });
  // A CRD that waits for a migration serves its new versions already.
  if (result.wait && result.wait.on !== 'migration' && !isForConflict(result.wait))
    return waitOf('deferred', { is: 'deferred', target, detail });
  return undefined;
}

async function waitForReadiness(status: Status, cluster: Cluster, view: View): Promise<AfterWait | undefined> {
  const { manifest: target, result } = status;
  if (assumesReady(view) && isChange(result!.outcome)) return undefined;
  const client = await cluster.open(target);
  const live = (await client.cached({ current: true })) ?? (await client.get());
  if (live) view.inventory.recordFinished(target, live);
  const readiness = live
    ? await readinessOfLive(status, live, cluster)
    : readinessOfMissing(status, view.inventory.entry(target.key));
  if (readiness.state === 'failed') return waitOf('failed', { is: 'unhealthy', target, detail: readiness.reason });
  if (readiness.state === 'pending' && result!.isPaused) return waitOf('deferred', { is: 'paused', target });
  if (assumesReady(view)) return undefined;
  if (readiness.state === 'pending') return waitOf('unready', { is: 'unready', target, detail: readiness.reason });
  const leftMs = traitsOf(target).stage === 'interceptors' ? status.changedAt + ADMISSION_MS - clock.now() : 0;
  return leftMs > 0 ? waitOf('unready', { is: 'propagating', target }, leftMs) : undefined;
}

async function readinessOfLive({ manifest }: Status, live: KubeObject, cluster: Cluster): Promise<Readiness> {
  if (live.metadata.deletionTimestamp && manifest.kind !== 'Job')
    return { state: 'pending', reason: 'it is terminating' };
  const crd = isCustom(manifest) ? await cluster.crdOf(manifest) : undefined;
  return readinessOf(live, crd, manifest.ready ?? (manifest.kind === 'APIService' ? 'Available' : undefined));
}

/** A Job that has deleted itself may have failed, so only its recorded outcome counts. */
function readinessOfMissing({ manifest }: Status, entry: Entry | undefined): Readiness {
  if (!hasAlreadyRun(manifest, entry)) return { state: 'pending', reason: 'it does not exist' };
  if (entry?.finished === 'ready') return { state: 'ready' };
  const what = entry?.finished ? 'it has deleted itself since' : 'it deleted itself before it was seen to complete';
  return { state: 'failed', reason: `${what}, and runs again when its manifest changes` };
}

/** Waits for the object's kind to be served, as a dependency may be the controller that installs its CRD. */
async function waitForKind({ wait }: Status, { manifest, needs, cluster }: Request): Promise<AfterWait | undefined> {
  if (manifest.isOptional || needOf(needs, 'crd')) return undefined;
  try {
    await cluster.isNamespaced(manifest);
    return undefined;
  } catch (error) {
    if (!(error instanceof AbsentError)) throw error;
    const since = wait?.on === 'after' && wait.cause.is === 'unserved' ? wait.cause.since : clock.now();
    // Back off, as a mistyped kind will never be served.
    const recheckMs = Math.max(UNSERVED_RECHECK_MS, (clock.now() - since) / 2);
    return waitOf('unready', { is: 'unserved', error, since }, recheckMs);
  }
}
