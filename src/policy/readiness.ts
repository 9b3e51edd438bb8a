import { conditionOf, definitionOf } from '../model/crd.ts';
import { isCustom } from '../model/kinds.ts';
import { objectsAt, textAt, valueAt } from '../util/json.ts';
import { groupKindOf, type KubeObject } from '../model/object.ts';

export type Readiness = { state: 'ready' } | { state: 'pending' | 'failed'; reason: string };

const READY: Readiness = { state: 'ready' };
const pending = (reason: string): Readiness => ({ state: 'pending', reason });

/** With a `type`, that condition decides, though a failure is still one. */
export function readinessOf(live: KubeObject, crd?: KubeObject, type?: string): Readiness {
  const usual = usualReadinessOf(live, crd);
  if (type === undefined) return usual;
  // As in `kubectl wait`, the letter case does not matter.
  const condition = objectsAt(live.status, ['conditions']).find(
    (candidate) => textAt(candidate, ['type'])?.toLowerCase() === type.toLowerCase(),
  );
  const observed = condition?.observedGeneration ?? valueAt(live.status, ['observedGeneration']);
  const isOutdated = typeof observed === 'number' && observed < (live.metadata.generation ?? 0);
  if (condition?.status === 'True' && !isOutdated) return READY;
  if (usual.state === 'failed') return usual;
  if (!condition) return pending(`it has no ${type} condition yet`);
  if (isOutdated) return pending('its controller has not seen it yet');
  const message = textAt(condition, ['message']);
  return pending(`its ${type} condition is ${textAt(condition, ['status'])}${message ? `: ${message}` : ''}`);
}

/** Why its status says that it has failed: a rollout past its deadline, a failed Job or Pod, or `Stalled`. */
export function reportedFailureOf(live: KubeObject): string | undefined {
  const readiness = live.status === undefined ? READY : readinessOf(live);
  return readiness.state === 'failed' ? readiness.reason : undefined;
}

/** Whether a workload has rolled out, by the rules of `kubectl rollout status`. Other kinds go by a Ready condition. */
function usualReadinessOf(live: KubeObject, crd: KubeObject | undefined): Readiness {
  const count = (field: string): number => Number(valueAt(live.status, [field]) ?? 0);
  const isTrue = (type: string): boolean => conditionOf(live, type)?.status === 'True';
  const explain = (type: string): string => textAt(conditionOf(live, type), ['message']) ?? `see its ${type} condition`;
  const replicas = Number(valueAt(live.spec, ['replicas']) ?? 1);
  const updatesItself = textAt(live.spec, ['updateStrategy', 'type']) !== 'OnDelete';
  const isBehind = count('observedGeneration') < (live.metadata.generation ?? 0);

  const rollout = (...needs: [have: number, want: number, what: string][]): Readiness => {
    if (isBehind) return pending('its controller has not seen it yet');
    const short = needs.find(([have, want]) => have < want);
    if (!short) return READY;
    const cause = isTrue('ReplicaFailure')
      ? `: ${explain('ReplicaFailure')}`
      : valueAt(live.spec, ['paused']) === true
        ? ', and its rollout is paused'
        : '';
    return pending(`${short[0]} of ${short[1]} pods are ${short[2]}${cause}`);
  };

  switch (groupKindOf(live)) {
    case 'Deployment.apps':
      if (!isBehind && conditionOf(live, 'Progressing')?.reason === 'ProgressDeadlineExceeded') {
        return { state: 'failed', reason: explain('Progressing') };
      }
      return rollout(
        [count('updatedReplicas'), Math.max(replicas, count('replicas')), 'up to date'],
        [count('availableReplicas'), replicas, 'available'],
      );
    case 'DaemonSet.apps':
      return rollout(
        [count('updatedNumberScheduled'), updatesItself ? count('desiredNumberScheduled') : 0, 'up to date'],
        [count('numberAvailable'), count('desiredNumberScheduled'), 'available'],
      );
    case 'StatefulSet.apps': {
      const partition = Number(valueAt(live.spec, ['updateStrategy', 'rollingUpdate', 'partition']) ?? 0);
      return rollout(
        [count('updatedReplicas'), updatesItself ? replicas - partition : 0, 'up to date'],
        [count('readyReplicas'), replicas, 'ready'],
      );
    }
    case 'ReplicaSet.apps':
    case 'ReplicationController':
      return rollout([count('availableReplicas'), replicas, 'available']);
    case 'Job.batch':
      if (isTrue('Failed')) return { state: 'failed', reason: explain('Failed') };
      if (isTrue('Complete')) return READY;
      return pending(valueAt(live.spec, ['suspend']) === true ? 'it is suspended' : 'it has not completed');
    case 'Pod':
      if (textAt(live.status, ['phase']) === 'Succeeded') return READY;
      if (textAt(live.status, ['phase']) === 'Failed')
        return {
          state: 'failed',
          reason: `it has failed: ${textAt(live.status, ['message']) ?? textAt(live.status, ['reason']) ?? 'see its containers'}`,
        };
      return isTrue('Ready') ? READY : pending(whyPodWaits(live) ?? 'it is not Ready');
    default: {
      const ready = conditionOf(live, 'Ready');
      const observed = ready?.observedGeneration ?? valueAt(live.status, ['observedGeneration']);
      const isOutdated = typeof observed === 'number' && observed < (live.metadata.generation ?? 0);
      if (ready && isOutdated) return pending('its controller has not seen it yet');
      // As in kstatus, which many controllers follow.
      if (isTrue('Stalled') && !isOutdated) return { state: 'failed', reason: explain('Stalled') };
      if (!ready && isTrue('Reconciling')) return pending(explain('Reconciling'));
      if (!ready && isCustom(live) && conditionOf(live, 'Available')?.status === 'False')
        return pending(explain('Available'));
      if (!ready) return crd && showsReady(crd) ? pending('it has no Ready condition yet') : READY;
      return isTrue('Ready') ? READY : pending(explain('Ready'));
    }
  }
}

function whyPodWaits({ status }: KubeObject): string | undefined {
  const containers = ['initContainerStatuses', 'containerStatuses'].flatMap((field) => objectsAt(status, [field]));
  const waiting = containers.find((container) => textAt(container, ['state', 'waiting', 'reason']));
  return waiting && `container ${textAt(waiting, ['name'])} is in ${textAt(waiting, ['state', 'waiting', 'reason'])}`;
}

/** A printer column for the condition shows that one is to come. */
function showsReady(crd: KubeObject): boolean {
  const columns = definitionOf(crd).versions.flatMap((version) => objectsAt(version, ['additionalPrinterColumns']));
  return columns.some((column) =>
    /conditions\[.*@\.type\s*==\s*\\?["']Ready\\?["']/.test(textAt(column, ['jsonPath']) ?? ''),
  );
}
