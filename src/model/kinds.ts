import { groupKindOf, groupOf, type Kind } from './object.ts';

/** Objects go to the cluster stage by stage, and leave it in the opposite order. */
export const STAGES = ['namespaces', 'definitions', 'referenced', 'rest', 'interceptors'] as const;
type Stage = (typeof STAGES)[number];

/** All that is known of a particular kind. A kind that is not listed has none of these traits. */
interface Traits {
  /** The default is `rest`. */
  stage?: Stage;
  /** For use without a cluster; discovery has the last word. */
  clusterScoped?: boolean;
  /** Deleting it also deletes stored data. */
  holdsData?: boolean;
  /** When the mode is `exact` unless the manifest says otherwise. */
  exact?: 'always' | 'if-mandatory';
  /** It has a generation, but 1 does not show that it was never edited. */
  unreliableGeneration?: boolean;
  /** Pointers to what the server allocates. It stays, unless the manifest has a value for it. */
  allocated?: readonly string[];
  /** Pointers to what a controller injects. Its value stays, even over a declared one. */
  injected?: readonly string[];
  /** Pointers to what a webhook's own controller completes, if the manifest leaves it out. */
  completed?: readonly string[];
  /** It has `spec.replicas`, for an autoscaler to set. */
  scalable?: boolean;
  /** Where `kubectl rollout restart` leaves its mark. */
  restartable?: boolean;
  /** Pointers to the Services that the API server calls for it. */
  backends?: readonly string[];
}

const cluster = { clusterScoped: true } as const;
const referenced = { stage: 'referenced' } as const;
const rbac = { ...referenced, exact: 'if-mandatory' } as const;
const admission = { ...cluster, stage: 'interceptors', exact: 'if-mandatory' } as const;
const webhooks: Traits = {
  ...admission,
  injected: ['/webhooks/*/clientConfig/caBundle'],
  completed: ['rules', 'namespaceSelector', 'objectSelector', 'clientConfig/service/path'].map(
    (field) => `/webhooks/*/${field}`,
  ),
  backends: ['/webhooks/*/clientConfig/service'],
};
const jobLabels = ['controller-uid', 'job-name'].flatMap((name) => [name, `batch.kubernetes.io~1${name}`]);

const KINDS = new Map<string, Traits>(
  Object.entries({
    Namespace: { ...cluster, stage: 'namespaces', holdsData: true, allocated: ['/spec/finalizers'] },
    Node: { ...cluster, allocated: ['/spec/podCIDR', '/spec/podCIDRs', '/spec/providerID'] },
    ConfigMap: referenced,
    Secret: referenced,
    LimitRange: referenced,
    ResourceQuota: referenced,
    ServiceAccount: { ...referenced, injected: ['/secrets'] },
    Service: {
      ...referenced,
      allocated: ['clusterIP', 'clusterIPs', 'ipFamilies', 'healthCheckNodePort', 'ports/*/nodePort'].map(
        (field) => `/spec/${field}`,
      ),
    },
    PersistentVolume: { ...cluster, ...referenced, holdsData: true, injected: ['/spec/claimRef'] },
    PersistentVolumeClaim: {
      ...referenced,
      holdsData: true,
      allocated: ['/spec/volumeName', '/spec/storageClassName'],
    },
    Pod: { allocated: ['/spec/nodeName'] },
    ReplicationController: { scalable: true },
    'Deployment.apps': { scalable: true, restartable: true },
    'StatefulSet.apps': { scalable: true, restartable: true },
    'ReplicaSet.apps': { scalable: true },
    'DaemonSet.apps': { restartable: true },
    'Job.batch': {
      allocated: ['/spec/selector', ...jobLabels.map((label) => `/spec/template/metadata/labels/${label}`)],
    },
    'CustomResourceDefinition.apiextensions.k8s.io': {
      ...cluster,
      stage: 'definitions',
      holdsData: true,
      injected: ['/spec/conversion/webhook/clientConfig/caBundle'],
    },
    'APIService.apiregistration.k8s.io': {
      ...cluster,
      stage: 'interceptors',
      injected: ['/spec/caBundle'],
      backends: ['/spec/service'],
    },
    'Role.rbac.authorization.k8s.io': rbac,
    'ClusterRole.rbac.authorization.k8s.io': { ...cluster, ...rbac },
    'RoleBinding.rbac.authorization.k8s.io': { ...rbac, stage: 'rest' },
    'ClusterRoleBinding.rbac.authorization.k8s.io': { ...cluster, ...rbac, stage: 'rest' },
    'MutatingWebhookConfiguration.admissionregistration.k8s.io': webhooks,
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io': webhooks,
    'ValidatingAdmissionPolicy.admissionregistration.k8s.io': { ...admission, stage: 'rest' },
    'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io': admission,
    'MutatingAdmissionPolicy.admissionregistration.k8s.io': { ...admission, stage: 'rest' },
    'MutatingAdmissionPolicyBinding.admissionregistration.k8s.io': admission,
    'PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io': { ...cluster, ...referenced, exact: 'always' },
    'FlowSchema.flowcontrol.apiserver.k8s.io': { ...cluster, exact: 'always' },
    'NetworkPolicy.networking.k8s.io': { ...referenced, exact: 'if-mandatory' },
    'IngressClass.networking.k8s.io': { ...cluster, ...referenced },
    'IPAddress.networking.k8s.io': cluster,
    'ServiceCIDR.networking.k8s.io': cluster,
    'PriorityClass.scheduling.k8s.io': { ...cluster, ...referenced, unreliableGeneration: true },
    'RuntimeClass.node.k8s.io': { ...cluster, ...referenced },
    'StorageClass.storage.k8s.io': { ...cluster, ...referenced },
    'CSIDriver.storage.k8s.io': { ...cluster, ...referenced, unreliableGeneration: true },
    'CSINode.storage.k8s.io': cluster,
    'VolumeAttachment.storage.k8s.io': cluster,
    'VolumeAttributesClass.storage.k8s.io': { ...cluster, ...referenced },
    'VolumeSnapshot.snapshot.storage.k8s.io': { holdsData: true },
    'VolumeSnapshotContent.snapshot.storage.k8s.io': { holdsData: true },
    'VolumeGroupSnapshot.groupsnapshot.storage.k8s.io': { holdsData: true },
    'VolumeGroupSnapshotContent.groupsnapshot.storage.k8s.io': { holdsData: true },
    'PodCheckpoint.checkpoint.k8s.io': { ...referenced, holdsData: true },
    'Workload.scheduling.k8s.io': referenced,
    'PodGroup.scheduling.k8s.io': referenced,
    'ResourceClaim.resource.k8s.io': referenced,
    'ResourceClaimTemplate.resource.k8s.io': referenced,
    'DeviceClass.resource.k8s.io': { ...cluster, ...referenced },
    'ResourceSlice.resource.k8s.io': cluster,
    'CertificateSigningRequest.certificates.k8s.io': cluster,
    'ClusterTrustBundle.certificates.k8s.io': { ...cluster, ...referenced },
  } satisfies Record<string, Traits>),
);

export function traitsOf(kind: Kind): Traits {
  return KINDS.get(groupKindOf(kind)) ?? {};
}

export function stageOf(kind: Kind): number {
  return STAGES.indexOf(traitsOf(kind).stage ?? 'rest');
}

const BUILT_IN_GROUPS = new Set([
  '',
  'apps',
  'autoscaling',
  'batch',
  'policy',
  ...[
    'admissionregistration',
    'apiextensions',
    'apiregistration',
    'authentication',
    'authorization',
    'certificates',
    'checkpoint',
    'coordination',
    'discovery',
    'events',
    'flowcontrol.apiserver',
    'internal.apiserver',
    'lifecycle',
    'networking',
    'node',
    'rbac.authorization',
    'resource',
    'scheduling',
    'storage',
    'storagemigration',
  ].map((name) => `${name}.k8s.io`),
]);

/** Whether a CRD or an aggregated API serves the kind. */
export function isCustom({ apiVersion }: Kind): boolean {
  return !BUILT_IN_GROUPS.has(groupOf(apiVersion));
}
