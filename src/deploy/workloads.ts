import type { KubeObject, Metadata } from '../model/object.ts';
import { fingerprint, stringifyJson, type JsonObject } from '../util/json.ts';
import { containerFor, NODE_ARCHITECTURES, startupSecondsOf, volumesFor, type ContainerRequest } from './container.ts';
import { withPodSpec } from './pod-spec.ts';

/** kube-ensure's own workloads. Each has the name and the labels of its ServiceAccount. */

const PORT = { name: 'probes', containerPort: 8080 };
const DEFAULT_PROGRESS_SECONDS = 600;
// Time to read its log. Until it is gone, applying the same release again runs nothing.
const JOB_TTL_SECONDS = 600;
// A Job's name becomes the value of a label.
const MAX_JOB_NAME = 63;

const CONTROL_PLANE_TAINTS = [
  'node-role.kubernetes.io/control-plane',
  'node-role.kubernetes.io/master',
  'CriticalAddonsOnly',
];
/** A node has these until something that a bundle may bring has started on it. */
const NEW_NODE_TAINTS = [
  'node.kubernetes.io/not-ready',
  'node.kubernetes.io/network-unavailable',
  'node.cloudprovider.kubernetes.io/uninitialized',
  'node.cilium.io/agent-not-ready',
];

function templateFor(request: ContainerRequest, { name, labels }: Metadata, more: JsonObject): JsonObject {
  const { form, hostNetwork, program, podSpec } = request;
  const architectures = {
    matchExpressions: [{ key: 'kubernetes.io/arch', operator: 'In', values: NODE_ARCHITECTURES }],
  };
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [architectures] } };
  const spec = {
    serviceAccountName: name,
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    ...(program && { affinity: { nodeAffinity } }),
    tolerations: [...CONTROL_PLANE_TAINTS, ...(hostNetwork ? NEW_NODE_TAINTS : [])].map((key) => ({
      key,
      operator: 'Exists',
    })),
    ...(hostNetwork && { hostNetwork, dnsPolicy: 'Default' }),
    ...more,
    containers: [containerFor(request, PORT)],
    volumes: volumesFor(request),
  };
  return { metadata: { labels: { ...labels, 'app.kubernetes.io/component': form } }, spec: withPodSpec(spec, podSpec) };
}

export function deploymentFor(request: ContainerRequest, metadata: Metadata): KubeObject {
  const selector = { matchLabels: { ...metadata.labels, 'app.kubernetes.io/component': request.form } };
  const spread = {
    maxSkew: 1,
    topologyKey: 'kubernetes.io/hostname',
    whenUnsatisfiable: 'ScheduleAnyway',
    labelSelector: selector,
  };
  const startupSeconds = startupSecondsOf(request.deadlineMs);
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: {
      replicas: request.replicas,
      selector,
      ...(startupSeconds > DEFAULT_PROGRESS_SECONDS / 1.5 && { progressDeadlineSeconds: 2 * startupSeconds }),
      template: templateFor(request, metadata, { topologySpreadConstraints: [spread] }),
    },
  };
}

/** A Job's template cannot change, so it is named after that. */
export function jobFor(request: ContainerRequest, metadata: Metadata): KubeObject {
  const template = templateFor(request, metadata, { restartPolicy: 'Never' });
  const suffix = `-${fingerprint(stringifyJson(template)).slice(0, 10)}`;
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { ...metadata, name: metadata.name.slice(0, MAX_JOB_NAME - suffix.length) + suffix },
    spec: { backoffLimit: 2, ttlSecondsAfterFinished: JOB_TTL_SECONDS, template },
  };
}
