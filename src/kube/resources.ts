import type { Resource } from './client.ts';

const resource = (apiVersion: string, kind: string, namespaced: boolean): Resource => ({
  apiVersion,
  kind,
  namespaced,
  plural: `${kind.toLowerCase()}s`,
});

/** What kube-ensure uses for itself, which needs no discovery. */
export const CONFIG_MAPS = resource('v1', 'ConfigMap', true);
export const SECRETS = resource('v1', 'Secret', true);
export const EVENTS = resource('v1', 'Event', true);
export const NAMESPACES = resource('v1', 'Namespace', false);
export const LEASES = resource('coordination.k8s.io/v1', 'Lease', true);
export const AUTOSCALERS = resource('autoscaling/v1', 'HorizontalPodAutoscaler', true);
export const CRDS = resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition', false);
export const STORAGE_VERSIONS = resource('internal.apiserver.k8s.io/v1alpha1', 'StorageVersion', false);
export const PODS = resource('v1', 'Pod', true);
export const SERVICE_ACCOUNTS = resource('v1', 'ServiceAccount', true);
export const DEPLOYMENTS = resource('apps/v1', 'Deployment', true);
export const JOBS = resource('batch/v1', 'Job', true);

const rbac = (kind: string): Resource => resource('rbac.authorization.k8s.io/v1', kind, !kind.startsWith('Cluster'));
export const ROLES = [rbac('Role'), rbac('ClusterRole')];
export const BINDINGS = [rbac('RoleBinding'), rbac('ClusterRoleBinding')];
