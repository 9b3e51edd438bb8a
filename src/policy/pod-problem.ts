import { conditionOf } from '../model/crd.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { isObject, objectsAt, textAt, tryParseJson, valueAt, type JsonObject } from '../util/json.ts';
import { readinessOf } from './readiness.ts';

/** Why kube-ensure's own pods do not run, and what to do about it. */

const MAX_MESSAGE = 400;
const STARTING = ['ContainerCreating', 'PodInitializing'];

const shortened = (text = ''): string => {
  const line = text.trim().replace(/\s+/g, ' ').replace(/\.$/, '');
  return line.length > MAX_MESSAGE ? `${line.slice(0, MAX_MESSAGE)}…` : line;
};

export const isOver = ({ metadata, status }: KubeObject): boolean =>
  metadata.deletionTimestamp !== undefined || ['Succeeded', 'Failed'].includes(textAt(status, ['phase']) ?? '');

/** Undefined unless something is seen to be wrong. Pods that were ended or replaced say nothing of the workload. */
export function problemOf(workload: KubeObject | undefined, pods: readonly KubeObject[]): string | undefined {
  const readiness = workload && readinessOf(workload);
  if (readiness?.state === 'ready') return undefined;
  const telling = pods.filter((pod) => !isOver(pod) || readiness?.state === 'failed');
  const ofPod = telling.map(problemOfPod).find(Boolean);
  if (ofPod || !workload || !readiness) return ofPod;
  const name = describe(referenceTo(workload));
  const refusal = conditionOf(workload, 'ReplicaFailure');
  if (refusal?.status === 'True') {
    const message = shortened(textAt(refusal, ['message']));
    const wayOut = message.includes('PodSecurity')
      ? `label the namespace ${workload.metadata.namespace} with a Pod Security level that admits them`
      : 'change that rule, or fit the pods to it with --pod-spec';
    return `${name} may not create its pods (${message}): ${wayOut}`;
  }
  return readiness.state === 'failed' ? `${name}: ${shortened(readiness.reason)}` : undefined;
}

/** How a rollout stands that has no known problem. Undefined if it is complete. */
export function progressOf(workload: KubeObject, pods: readonly KubeObject[]): string | undefined {
  const readiness = readinessOf(workload);
  if (readiness.state === 'ready') return undefined;
  const pod = pods.find((it) => !isOver(it) && readinessOf(it).state !== 'ready');
  if (!pod) return `${describe(referenceTo(workload))}: ${readiness.reason}`;
  const isRunning = textAt(pod.status, ['phase']) === 'Running';
  const command = `kubectl -n ${pod.metadata.namespace} ${isRunning ? 'logs' : 'describe pod'} ${pod.metadata.name}`;
  return `${describe(referenceTo(pod))} ${isRunning ? 'is not ready yet' : 'is Pending'}: see \`${command}\``;
}

function problemOfPod(pod: KubeObject): string | undefined {
  const name = describe(referenceTo(pod));
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') {
    // What the scheduler says of preemption only repeats it.
    const message = shortened(textAt(scheduled, ['message'])?.replace(/ (no new claims|preemption:).*/s, ''));
    return `${name} cannot be scheduled (${message}): ${wayToSchedule(pod, message)}`;
  }
  const containers = ['initContainerStatuses', 'containerStatuses'].flatMap((field) => objectsAt(pod.status, [field]));
  const problem = containers.map(problemOfContainer).find(Boolean);
  return problem && `${name} ${problem}`;
}

function wayToSchedule(pod: KubeObject, message: string): string {
  const network = 'if the node lacks a pod network, install with --host-network';
  if (message.includes('free ports')) return "install with --host-network, which claims none of the node's ports";
  if (message.includes('Insufficient')) return 'make room on a node, or ask for less with --memory or --pod-spec';
  if (!message.includes('taint')) return 'add a node that fits, or fit the pod to one with --pod-spec';
  return valueAt(pod.spec, ['hostNetwork']) === true
    ? 'add a toleration with --pod-spec'
    : `${network}; else add a toleration with --pod-spec`;
}

function problemOfContainer(container: JsonObject): string | undefined {
  const reason = textAt(container, ['state', 'waiting', 'reason']);
  const message = shortened(textAt(container, ['state', 'waiting', 'message']));
  if (reason?.includes('Image')) {
    const wayOut = "name a mirror under an Overlay's images, or give --image, or a pull secret with --pod-spec";
    return `cannot pull ${textAt(container, ['image'])} (${reason}${message && `: ${message}`}): ${wayOut}`;
  }
  const ended = valueAt(container, [reason === 'CrashLoopBackOff' ? 'lastState' : 'state', 'terminated']);
  if (textAt(ended, ['reason']) === 'OOMKilled') return 'has run out of memory: give it more with --memory';
  if (isObject(ended) && ended.exitCode !== 0)
    return `has exited with code ${Number(ended.exitCode)}: ${lastWordsOf(textAt(ended, ['message'])) || 'see its log'}`;
  return reason && !STARTING.includes(reason) ? `cannot start (${reason}${message && `: ${message}`})` : undefined;
}

/** The kubelet keeps the end of a failed container's log. */
function lastWordsOf(log = ''): string {
  const last = log.trim().split('\n').at(-1)!;
  return shortened(textAt(tryParseJson(last), ['msg']) ?? last);
}
