import type { Directives } from '../../model/bundle.ts';
import { textAt } from '../../util/json.ts';
import { traitsOf } from '../../model/kinds.ts';
import { APF_SWITCH, IGNORE, LABEL_PREFIX, MANAGER_PREFIX, parseBool, PRUNE } from '../../model/names.ts';
import { STATE_LABEL, SWITCH } from '../../model/names.ts';
import { groupKindOf, type KubeObject } from '../../model/object.ts';
import { splitPointers } from '../../util/pointer.ts';
import { isApf, isBuiltIn } from '../apf.ts';
import { releasedNameOf } from '../fields/ownership.ts';
import { isEphemeralClaim } from './data.ts';

/** The annotations and labels with which other tools are told never to delete an object. */
const KEEP_MARKERS: [key: string, value: RegExp][] = [
  ['helm.sh/resource-policy', /^\s*keep\s*$/i],
  ['argocd.argoproj.io/sync-options', /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/i],
  ['kustomize.toolkit.fluxcd.io/prune', /^\s*disabled\s*$/i],
  ['cli-utils.sigs.k8s.io/on-remove', /^\s*keep\s*$/i],
  ['client.lifecycle.config.k8s.io/deletion', /^\s*detach\s*$/i],
  ['kapp.k14s.io/delete-strategy', /^\s*orphan\s*$/i],
  ['resources.gardener.cloud/keep-object', /^(1|t|true)$/i],
];

/** Kubernetes copies the labels or annotations of a workload or Service to these. */
const CARRIES_COPIES = ['ReplicaSet', 'ControllerRevision', 'Endpoints', 'EndpointSlice'];

/** These mean nothing without the rest of their namespace, and the control plane or `rbac` makes many of them. */
const SERVES_NAMESPACE = [
  ...['ServiceAccount', 'Endpoints', 'LimitRange', 'ResourceQuota'],
  ...['EndpointSlice.discovery', 'Lease.coordination', 'NetworkPolicy.networking'].map((kind) => `${kind}.k8s.io`),
  ...['rbac.authorization.k8s.io', 'authorization.openshift.io'].flatMap((group) => [
    `Role.${group}`,
    `RoleBinding.${group}`,
  ]),
];

/** The ConfigMaps that are published to every namespace. */
const CA_BUNDLES = ['kube-root-ca.crt', 'openshift-service-ca.crt', 'istio-ca-root-cert'];

export const HOLDS_DATA = 'holds data';

export function keepMarkerOf({ metadata: { annotations = {}, labels = {} } }: KubeObject): string | undefined {
  return KEEP_MARKERS.find(([key, value]) => value.test(annotations[key] ?? '') || value.test(labels[key] ?? ''))?.[0];
}

/** Whether deleting it also deletes stored data. */
export function holdsData(object: KubeObject): boolean {
  const deletesClaims = textAt(object.spec, ['persistentVolumeClaimRetentionPolicy', 'whenDeleted']) === 'Delete';
  return deletesClaims || traitsOf(object).holdsData === true;
}

export function hasOptedOut(live: KubeObject): boolean {
  const { [SWITCH]: ours, [APF_SWITCH]: servers } = live.metadata.annotations ?? {};
  // On a built-in with a spec of our own, the server's switch is off because we turned it off.
  const serversCounts = isApf(live) && !(isBuiltIn(live) && ours !== undefined);
  return parseBool(ours) === false || (serversCounts && parseBool(servers) === false);
}

/** Why the live object's annotations forbid a deletion. Anything in `prune` but a clear yes is taken as a no. */
export function operatorsProtection(live: KubeObject): string | undefined {
  const { annotations = {} } = live.metadata;
  if (splitPointers(annotations[IGNORE]).length > 0) return `the operator has taken over fields with ${IGNORE}`;
  const prune = annotations[PRUNE];
  if (prune !== undefined && parseBool(prune) !== true) return `the operator has set ${PRUNE}`;
  const marker = keepMarkerOf(live);
  return marker && `its ${marker} says to keep it`;
}

/** Why the kind or the manifest forbids a deletion. */
export function manifestsProtection({ prune }: Directives, object: KubeObject): string | undefined {
  if (isBuiltIn(object)) return 'it is built into kube-apiserver';
  if (prune === false) return `its manifest had ${PRUNE}: "false", or the like`;
  if (holdsData(object) && !prune) return `this ${object.kind} holds data, and its manifest had no ${PRUNE}: "true"`;
  return undefined;
}

/** Why an object that is not in the inventory must not go with its Namespace or CRD. Its metadata is enough. */
export function unlistedProtection(live: KubeObject, bundleName: string): string | undefined {
  const { labels = {}, annotations = {}, managedFields = [], ownerReferences = [] } = live.metadata;
  if (CARRIES_COPIES.includes(live.kind) && (ownerReferences.length > 0 || live.kind === 'Endpoints')) return undefined;
  if (hasOptedOut(live) || operatorsProtection(live)) return 'is marked to stay';
  if (traitsOf(live).holdsData && !isEphemeralClaim(live) && parseBool(annotations[PRUNE]) !== true) return HOLDS_DATA;
  if (managedFields.some(({ manager }) => manager?.startsWith(releasedNameOf(MANAGER_PREFIX)))) return 'was orphaned';
  const isBundles = ([key, value]: [string, string]): boolean =>
    (key === STATE_LABEL && value !== bundleName) || (key.startsWith(LABEL_PREFIX) && value !== 'patch');
  // Operators copy a resource's labels to what they make for it.
  return !ownerReferences.some(({ controller }) => controller) && Object.entries(labels).some(isBundles)
    ? 'belongs to a bundle'
    : undefined;
}

/** Whether nothing would make an object in a Namespace again, though it is not in the inventory. */
export function isIrreplaceable(live: KubeObject, bundleName: string): boolean {
  const { name, labels = {}, annotations = {}, ownerReferences = [] } = live.metadata;
  const groupKind = groupKindOf(live);
  const isIssued =
    (groupKind === 'ConfigMap' && CA_BUNDLES.includes(name)) ||
    (groupKind === 'Secret' && 'kubernetes.io/service-account.name' in annotations);
  const mayGo = parseBool(annotations[PRUNE]) === true || labels[STATE_LABEL] === bundleName;
  return !isIssued && !mayGo && ownerReferences.length === 0 && !SERVES_NAMESPACE.includes(groupKind);
}
