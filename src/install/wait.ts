import type { Installed } from '../commands/installed.ts';
import { liveInstances } from '../commands/instances.ts';
import { listIfAllowed } from '../commands/pods.ts';
import { bundleSecretOf, podSpecOf } from '../deploy/inject.ts';
import { PODS } from '../kube/resources.ts';
import { DeadlineError } from '../kube/retry.ts';
import { ClusterError } from '../model/errors.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { podSpecPathOf } from '../model/pod-spec.ts';
import { selectorOf } from '../model/selector.ts';
import { problemOf, progressOf } from '../policy/pod-problem.ts';
import { readinessOf } from '../policy/readiness.ts';
import { describeSelection } from '../policy/selection.ts';
import * as clock from '../util/clock.ts';
import { valueAt } from '../util/json.ts';
import { read } from './own-objects.ts';

const POLL_MS = 250;
const SLOWEST_POLL_MS = 2000;
// A pod is unschedulable for a moment in many a good install.
const NOTEWORTHY_MS = 5000;

export interface Pending {
  reason: string;
  /** It will not pass by itself, or may not. */
  isProblem?: boolean;
}

/** Asks until nothing is pending. At the deadline, the last reason is the error. */
export async function until(
  { connection, signal }: Pick<Installed, 'connection' | 'signal'>,
  activity: string,
  check: () => Promise<Pending | undefined>,
): Promise<void> {
  const { logger, meter } = connection.options;
  const startedAt = clock.now();
  const told = new Set<string>();
  let last: Pending | undefined;
  try {
    while ((last = await check())) {
      const waitedMs = clock.now() - startedAt;
      meter.onWaiting?.(`${activity} (${Math.round(waitedMs / 1000)}s)`);
      // What the kubelet says, in brackets, changes with each try.
      const gist = last.reason.split(' (')[0]!;
      if (last.isProblem && waitedMs > NOTEWORTHY_MS && !told.has(gist)) {
        told.add(gist);
        logger.warn({}, `still waiting: ${last.reason}`);
      }
      await clock.sleep(Math.min(POLL_MS + waitedMs / 20, SLOWEST_POLL_MS), signal);
    }
  } catch (error) {
    const isLate = signal.reason instanceof DeadlineError && last !== undefined;
    throw isLate ? new ClusterError('terminal', `the deadline has passed: ${last!.reason}`) : error;
  }
}

/** Until the workload has rolled out, and no instance has another revision. */
export function awaitRollout(installed: Installed, workload: KubeObject, revision: string): Promise<void> {
  const { connection, state, retry } = installed;
  const name = describe(referenceTo(workload));
  const secret = bundleSecretOf(podSpecOf(workload));
  const labels = valueAt(workload, [...podSpecPathOf(workload)!.slice(0, -1), 'metadata', 'labels']) as Record<
    string,
    string
  >;
  const ownPods = { resource: PODS, namespace: workload.metadata.namespace, labelSelector: selectorOf(labels) };

  async function failedObject(): Promise<string | undefined> {
    await retry(() => state.inventory.refresh());
    const entries = state.inventory.selection?.revision === revision ? [...state.inventory.entries().values()] : [];
    const entry = entries.find(({ problem }) => problem?.outcome === 'failed');
    return entry && `${describe(entry)} has failed: ${entry.problem!.reason}`;
  }

  return until(installed, 'waiting for the pods', async () => {
    const live = await read(installed, workload);
    if (!live) return { reason: `${name} has been deleted: install again`, isProblem: true };
    if (bundleSecretOf(podSpecOf(live)) !== secret)
      throw new ClusterError(
        'terminal',
        `${name} has been given another release meanwhile: see \`kube-ensure status\``,
      );
    const { state: readiness } = readinessOf(live);
    if (readiness === 'ready') {
      const rival = (await liveInstances(installed, state.leases)).find((instance) => instance.revision !== revision);
      return rival && { reason: `the instance ${rival.id} still has ${describeSelection(rival)}: stop it` };
    }
    const pods = (await retry(() => listIfAllowed(connection.client, ownPods))).filter(
      ({ spec }) => bundleSecretOf(spec) === secret,
    );
    const problem = problemOf(live, pods);
    if (readiness === 'failed') throw new ClusterError('terminal', problem!);
    const cause = problem ?? (await failedObject());
    return cause ? { reason: cause, isProblem: true } : { reason: progressOf(live, pods)! };
  });
}
