import type { Manifest } from '../../model/bundle.ts';
import { isObject, objectsAt, textAt, type Json, type JsonObject } from '../../util/json.ts';
import { describe, groupKindOf, keyOf, referenceTo, type Kind, type KubeObject } from '../../model/object.ts';
import { hasOptedOut, holdsData, operatorsProtection } from './protection.ts';

// A CronJob's pod spec is five levels down. Custom resources embed theirs at about the same depth.
const MAX_POD_SPEC_DEPTH = 8;

const byField = (table: Record<string, string[]>): [string, string][] =>
  Object.entries(table).flatMap(([groupKind, fields]) => fields.map((field): [string, string] => [field, groupKind]));

const CLUSTER_SCOPED = {
  'PriorityClass.scheduling.k8s.io': ['priorityClassName'],
  'RuntimeClass.node.k8s.io': ['runtimeClassName'],
  'ClusterTrustBundle.certificates.k8s.io': ['clusterTrustBundle'],
  'StorageClass.storage.k8s.io': ['storageClassName'],
  'VolumeAttributesClass.storage.k8s.io': ['volumeAttributesClassName'],
  'GMSACredentialSpec.windows.k8s.io': ['gmsaCredentialSpecName'],
};

/** The kind that a pod spec refers to under each of these keys, as `{name}` or as a plain name. */
const KIND_BY_FIELD = new Map(
  byField({
    ConfigMap: ['configMap', 'configMapRef', 'configMapKeyRef'],
    Secret: ['secret', 'secretName', 'secretRef', 'secretKeyRef', 'nodePublishSecretRef', 'imagePullSecrets'],
    ServiceAccount: ['serviceAccount', 'serviceAccountName'],
    PersistentVolumeClaim: ['claimName'],
    'ResourceClaim.resource.k8s.io': ['resourceClaimName'],
    'ResourceClaimTemplate.resource.k8s.io': ['resourceClaimTemplateName'],
    'Workload.scheduling.k8s.io': ['workloadRef'],
    'PodGroup.scheduling.k8s.io': ['podGroupName'],
    'PodCheckpoint.checkpoint.k8s.io': ['restoreFrom'],
    ...CLUSTER_SCOPED,
  }),
);

function podSpecsOf(value: Json | undefined, depth = 0): JsonObject[] {
  if (typeof value !== 'object' || value === null || depth > MAX_POD_SPEC_DEPTH) return [];
  if (isObject(value) && objectsAt(value, ['containers']).length > 0) return [value];
  return Object.values(value).flatMap((child) => podSpecsOf(child, depth + 1));
}

export const hasPodSpec = ({ spec = null, template = null }: KubeObject): boolean =>
  podSpecsOf([spec, template]).length > 0;

export const canBeUsed = (kind: Kind): boolean => [...KIND_BY_FIELD.values()].includes(groupKindOf(kind));

/** Whether the live object of this manifest could have references. A patch shows too little of it to tell. */
export function canUse({ body, mode }: Manifest): boolean {
  const isToken = body.type === 'kubernetes.io/service-account-token';
  return mode === 'patch' || isToken || body.kind === 'ServiceAccount' || hasPodSpec(body);
}

/** The keys of the objects without which this one stops working, or is deleted. */
export function referencesOf(object: KubeObject): Set<string> {
  const { namespace = '', annotations, ownerReferences = [] } = object.metadata;
  const keys = new Set<string>();

  function visit(value: Json | undefined, groupKind?: string): void {
    const name = typeof value === 'string' ? value : textAt(value, ['name']);
    if (groupKind && name) keys.add(`${groupKind}/${groupKind in CLUSTER_SCOPED ? '' : namespace}/${name}`);
    if (Array.isArray(value)) for (const item of value) visit(item, groupKind);
    else if (isObject(value)) for (const field in value) visit(value[field], KIND_BY_FIELD.get(field));
  }
  visit(podSpecsOf([object.spec ?? null, object.template ?? null]));

  if (object.kind === 'ServiceAccount') visit(object.imagePullSecrets, 'Secret');
  // The token controller deletes a token whose account is gone.
  if (object.kind === 'Secret') visit(annotations?.['kubernetes.io/service-account.name'], 'ServiceAccount');
  // The garbage collector deletes what has lost its owner.
  const isProtected = holdsData(object) || hasOptedOut(object) || operatorsProtection(object) !== undefined;
  for (const owner of isProtected ? ownerReferences : []) {
    for (const scope of [namespace, '']) keys.add(keyOf({ ...owner, namespace: scope }));
  }
  return keys;
}

/** For each key that a staying object needs, who needs it. What is needed stays too, with all that it needs. */
export function usersOf(staying: Iterable<KubeObject>, leaving: ReadonlyMap<string, KubeObject>): Map<string, string> {
  const users = new Map<string, string>();
  const queue = [...staying];
  for (const user of queue) {
    for (const key of referencesOf(user)) {
      const needed = !users.has(key) && leaving.get(key);
      if (!needed) continue;
      users.set(key, describe(referenceTo(user)));
      queue.push(needed);
    }
  }
  return users;
}
