import type { JsonObject } from '../util/json.ts';

export interface ManagedFieldsEntry extends JsonObject {
  manager?: string;
  operation?: string;
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsV1?: JsonObject;
}

export interface OwnerReference extends JsonObject {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
}

export interface Metadata extends JsonObject {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
}

export interface KubeObject extends JsonObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

export interface Kind {
  apiVersion: string;
  kind: string;
}

/** Names one object. `namespace` is empty for a cluster-scoped one. */
export interface Reference extends Kind {
  namespace: string;
  name: string;
}

/** The HorizontalPodAutoscaler that targets a workload. `unknown`: nobody has looked, or may. */
export type Autoscaler = { name: string } | 'none' | 'unknown';

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

export function versionOf(apiVersion: string): string {
  return apiVersion.slice(apiVersion.indexOf('/') + 1);
}

// It is asked for dozens of times for each object, mostly to look something up.
const groupKinds = new Map<string, { apiVersion: string; groupKind: string }>();

/** `Deployment.apps`, or just `Secret` in the core group. */
export function groupKindOf({ apiVersion, kind }: Kind): string {
  const known = groupKinds.get(kind);
  if (known && known.apiVersion === apiVersion) return known.groupKind;
  const group = groupOf(apiVersion);
  const groupKind = group ? `${kind}.${group}` : kind;
  groupKinds.set(kind, { apiVersion, groupKind });
  return groupKind;
}

/** An object's identity, which leaves the version out. */
export function keyOf(reference: Reference): string {
  return `${groupKindOf(reference)}/${reference.namespace}/${reference.name}`;
}

/** The same key for another namespace, or with `*` for any. */
export function keyIn(key: string, namespace: string): string {
  return `${key.slice(0, key.indexOf('/'))}/${namespace}${key.slice(key.lastIndexOf('/'))}`;
}

export function referenceTo({ apiVersion, kind, metadata }: KubeObject): Reference {
  return { apiVersion, kind, namespace: metadata.namespace ?? '', name: metadata.name };
}

/** Drops every other field, for a reference that is stored or printed. */
export function bareReference({ apiVersion, kind, namespace, name }: Reference): Reference {
  return { apiVersion, kind, namespace, name };
}

export function namespaceNamed(name: string): Reference {
  return { apiVersion: 'v1', kind: 'Namespace', namespace: '', name };
}

export function describe({ kind, namespace, name }: Reference): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

export function isNamespace(kind: Kind): boolean {
  return groupKindOf(kind) === 'Namespace';
}

export function isSecret({ apiVersion, kind }: Kind): boolean {
  return kind === 'Secret' && apiVersion === 'v1';
}

export function isCrd(kind: Kind): boolean {
  return groupKindOf(kind) === 'CustomResourceDefinition.apiextensions.k8s.io';
}

/** The name without the hash that kustomize's generators add to that of a ConfigMap or Secret. */
export function unhashedNameOf({ kind, name }: Pick<Reference, 'kind' | 'name'>): string {
  return kind === 'ConfigMap' || kind === 'Secret' ? name.replace(/-[24-9bcdfghkmt]{10}$/, '-') : name;
}
