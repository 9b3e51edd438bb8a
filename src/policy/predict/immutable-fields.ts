import { groupKindOf, type KubeObject } from '../../model/object.ts';
import { isEqual, valueAt } from '../../util/json.ts';

const inSpec = (...fields: string[]): string[] => fields.map((field) => `spec.${field}`);

/** What kube-apiserver lets no update change, for when it cannot be asked. */
const IMMUTABLE: Record<string, string[]> = {
  'Deployment.apps': inSpec('selector'),
  'DaemonSet.apps': inSpec('selector'),
  'ReplicaSet.apps': inSpec('selector'),
  'StatefulSet.apps': inSpec('selector', 'serviceName', 'volumeClaimTemplates', 'podManagementPolicy'),
  'Job.batch': inSpec('selector', 'template', 'completionMode', 'podFailurePolicy', 'backoffLimitPerIndex'),
  PersistentVolumeClaim: inSpec('accessModes', 'storageClassName', 'volumeMode', 'selector', 'dataSource'),
  PersistentVolume: inSpec('volumeMode', 'csi', 'hostPath', 'local', 'nfs'),
  ResourceQuota: inSpec('scopes'),
  Secret: ['type'],
  'RoleBinding.rbac.authorization.k8s.io': ['roleRef'],
  'ClusterRoleBinding.rbac.authorization.k8s.io': ['roleRef'],
  'StorageClass.storage.k8s.io': ['provisioner', 'parameters', 'reclaimPolicy', 'volumeBindingMode'],
  'CSIDriver.storage.k8s.io': inSpec('attachRequired', 'volumeLifecycleModes'),
  'CSIStorageCapacity.storage.k8s.io': ['storageClassName', 'nodeTopology'],
  'PriorityClass.scheduling.k8s.io': ['value', 'preemptionPolicy'],
  'RuntimeClass.node.k8s.io': ['handler'],
  'IngressClass.networking.k8s.io': inSpec('controller'),
  'EndpointSlice.discovery.k8s.io': ['addressType'],
  'CustomResourceDefinition.apiextensions.k8s.io': inSpec('scope', 'names.kind'),
};

/** The immutable fields in which the two differ, as the server names fields. */
export function changedImmutableFields(live: KubeObject, wanted: KubeObject): string[] {
  const kind = groupKindOf(live);
  const isSealed = (kind === 'ConfigMap' || kind === 'Secret') && live.immutable === true;
  const hasAddress = kind === 'Service' && [live, wanted].every(({ spec }) => valueAt(spec, ['clusterIP']));
  return [
    ...(Object.hasOwn(IMMUTABLE, kind) ? IMMUTABLE[kind]! : []),
    ...(isSealed ? ['immutable', 'data', 'binaryData'] : []),
    ...(hasAddress ? inSpec('clusterIP') : []),
  ].filter((field) => !isEqual(valueAt(live, field.split('.')), valueAt(wanted, field.split('.'))));
}
