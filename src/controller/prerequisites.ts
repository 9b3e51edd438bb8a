import type { DesiredSet } from '../desired/desired-set.ts';
import type { Entry } from '../model/bundle.ts';
import { AbsentError, ClusterError, isRetryable, messageOf } from '../model/errors.ts';
import { isCustom, traitsOf } from '../model/kinds.ts';
import { describe, type KubeObject } from '../model/object.ts';
import { isChange, isFailure } from '../model/outcome.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import { readinessOf, type Readiness } from '../policy/readiness.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import type { Request } from '../reconcile/request.ts';
import { errorOf } from '../reconcile/result.ts';
import * as clock from '../util/clock.ts';
import type { InventoryWriter } from './inventory-writer.ts';
import type { Startup } from './options.ts';
import type { Rollouts } from './rollout.ts';
import type { Hold, Status, Statuses } from './statuses.ts';

export interface View {
  desired: () => DesiredSet;
  statuses: Statuses;
  inventory: Pick<InventoryWriter, 'entry' | 'recordFinished'>;
  rollouts: Rollouts;
  startup: Startup | undefined;
}

export const assumesReady = ({ startup }: View): boolean => startup?.awaits === 'none';

// API servers learn of a webhook or a policy binding from a watch, and nothing shows when they have.
const ADMISSION_MS = 1000;
const UNSERVED_RECHECK_MS = 250;

/** Why an object may not move to its manifest yet. Undefined if all that it is `after` is ensured and ready. */
export async function findHold(status: Status, request: Request, view: View): Promise<Hold | undefined> {
  const targets = view
    .desired()
    .prerequisitesOf(request.manifest)
    .map(({ key }) => view.statuses.get(key)!);
  const holds = targets.flatMap((target) => holdByResult(target, view) ?? []);
  if (holds.length === 0) {
    const found = await Promise.all(targets.map((target) => holdByReadiness(target, request.cluster, view)));
    holds.push(...found.filter((hold) => hold !== undefined));
  }
  return (
    holds.find(({ state }) => state === 'failed') ??
    holds.find(({ afterMs }) => !afterMs) ??
    holds[0] ??
    holdByKind(status, request)
  );
}

function holdFor({ manifest }: Status, state: Hold['state'], why: string, more?: Partial<Hold>): Hold {
  const error = new ClusterError(
    state === 'failed' ? 'terminal' : 'waiting',
    `it waits for ${describe(manifest)}, which ${why}`,
  );
  return { state, error, ...more };
}

function holdByResult(target: Status, { rollouts }: View): Hold | undefined {
  const { manifest, result, hold, unready } = target;
  if (hold) {
    const state = rollouts.awaiting(manifest.key) ? 'pending' : hold.state;
    const cause = hold.cause ?? messageOf(hold.error).replace(/^(it )?/, (it) => (it ? '' : 'failed: '));
    return holdFor(target, state, hold.cause ? `in the end ${cause}` : cause, { cause });
  }
  if (!result || unready || rollouts.awaiting(manifest.key)) {
    const error = unready?.error ?? errorOf(result);
    return holdFor(target, 'pending', `is not ensured yet${error instanceof Error ? `: ${error.message}` : ''}`);
  }
  if (isFailure(result.outcome))
    return holdFor(target, 'failed', `${isRetryable(errorOf(result)) ? 'is failing' : 'failed'}: ${result.reason}`);
  if (result.isAbsent) return holdFor(target, 'absent', 'is optional, and does not exist');
  // A CRD that waits for a migration serves its new versions already.
  const isBlocked = result.next.state === 'blocked' && result.next.on !== 'migration';
  return isBlocked ? holdFor(target, 'deferred', `is deferred: ${result.reason}`) : undefined;
}

async function holdByReadiness(target: Status, cluster: Cluster, view: View): Promise<Hold | undefined> {
  const { manifest, result } = target;
  if (assumesReady(view) && isChange(result!.outcome)) return undefined;
  const client = await cluster.open(manifest);
  const live = (await client.cached({ current: true })) ?? (await client.get());
  if (live) view.inventory.recordFinished(manifest, live);
  const readiness = live
    ? await readinessOfLive(target, live, cluster)
    : readinessOfMissing(target, view.inventory.entry(manifest.key));
  if (readiness.state === 'failed') return holdFor(target, 'failed', `has failed: ${readiness.reason}`);
  if (readiness.state === 'pending' && result!.isPaused) return holdFor(target, 'deferred', 'is paused, and not ready');
  if (assumesReady(view)) return undefined;
  if (readiness.state === 'pending') return holdFor(target, 'waiting', `is not ready: ${readiness.reason}`);
  const afterMs = traitsOf(manifest).stage === 'interceptors' ? target.changedAt + ADMISSION_MS - clock.now() : 0;
  return afterMs > 0 ? holdFor(target, 'waiting', 'the API servers may not have taken up yet', { afterMs }) : undefined;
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
async function holdByKind({ hold }: Status, { manifest, needs, cluster }: Request): Promise<Hold | undefined> {
  if (manifest.isOptional || needs.crd) return undefined;
  try {
    await cluster.isNamespaced(manifest);
    return undefined;
  } catch (cause) {
    if (!(cause instanceof AbsentError)) throw cause;
    const unservedSince = hold?.unservedSince ?? clock.now();
    // Back off, as a mistyped kind will never be served.
    const afterMs = Math.max(UNSERVED_RECHECK_MS, (clock.now() - unservedSince) / 2);
    const error = new ClusterError('waiting', `it waits for its kind, as ${cause.message}`, { cause });
    return { state: 'waiting', error, unservedSince, afterMs };
  }
}
