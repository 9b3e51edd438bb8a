import { isCustom } from '../../model/kinds.ts';
import { groupKindOf, groupOf, type Kind, type KubeObject } from '../../model/object.ts';

/** Where to look for data that the garbage collector would delete with its owner. `rbac` grants the same looks. */

const kindsOf = (apiVersion: string, ...kinds: string[]): Kind[] => kinds.map((kind) => ({ apiVersion, kind }));

const NAMESPACED = [
  ...kindsOf('v1', 'PersistentVolumeClaim'),
  ...kindsOf('snapshot.storage.k8s.io/v1', 'VolumeSnapshot'),
  ...kindsOf('groupsnapshot.storage.k8s.io/v1', 'VolumeGroupSnapshot'),
  ...kindsOf('checkpoint.k8s.io/v1alpha1', 'PodCheckpoint'),
];

const CLUSTER_SCOPED = [
  ...kindsOf('v1', 'PersistentVolume', 'Namespace'),
  ...kindsOf('apiextensions.k8s.io/v1', 'CustomResourceDefinition'),
  ...kindsOf('snapshot.storage.k8s.io/v1', 'VolumeSnapshotContent'),
  ...kindsOf('groupsnapshot.storage.k8s.io/v1', 'VolumeGroupSnapshotContent'),
];

/** The kinds of data that an object in this namespace can own. A cluster-scoped one can own anything. */
export const dataKindsIn = (namespace: string): Kind[] => (namespace ? NAMESPACED : [...NAMESPACED, ...CLUSTER_SCOPED]);

/** The built-in kinds that run pods. They are also the usual links in a chain of owners. */
export const WORKLOADS = [
  ...kindsOf('v1', 'Pod', 'ReplicationController'),
  ...kindsOf('apps/v1', 'Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet'),
  ...kindsOf('batch/v1', 'CronJob', 'Job'),
];

export const isWorkload = (kind: Kind): boolean =>
  WORKLOADS.some(
    (workload) => workload.kind === kind.kind && groupOf(workload.apiVersion) === groupOf(kind.apiVersion),
  );

/** Whether a controller makes objects for it, which would be left running if they did not go with it. */
export const hasController = (kind: Kind): boolean =>
  isCustom(kind) || isWorkload(kind) || groupKindOf(kind) === 'Service';

/** A generic ephemeral volume's claim is named POD-VOLUME. A StatefulSet's, which a pod may own too, is VOLUME-POD. */
export function isEphemeralClaim(object: KubeObject): boolean {
  const { name, ownerReferences = [] } = object.metadata;
  return (
    groupKindOf(object) === 'PersistentVolumeClaim' &&
    ownerReferences.some(
      (owner) =>
        groupKindOf(owner) === 'Pod' &&
        owner.controller === true &&
        name.startsWith(`${owner.name}-`) &&
        !name.endsWith(`-${owner.name}`),
    )
  );
}
