import { isTemplate, type Bundle, type Manifest } from '../../model/bundle.ts';
import { definitionOf } from '../../model/crd.ts';
import { isCustom, traitsOf } from '../../model/kinds.ts';
import { historyNameOf, inventoryNameOf, replacedValuesNameOf } from '../../model/names.ts';
import { groupKindOf, groupOf, isCrd, isSecret, type Kind } from '../../model/object.ts';
import { textAt, valueAt, type Json } from '../../util/json.ts';
import { manifestsProtection } from '../prune/protection.ts';
import { pruneGrants } from './prune-grants.ts';
import { guessPlural, type ResourceOf } from './resources.ts';

/** One permission. An empty namespace is the whole cluster; no name is any name. */
export interface Grant {
  namespace: string;
  group: string;
  resource: string;
  verbs: string[];
  name?: string;
}

interface GrantContext {
  manifests: readonly Manifest[];
  resourceOf: ResourceOf;
  anyName: boolean;
  /** Of `--owner`. It is empty for a cluster-scoped one. */
  ownerNamespace: string | undefined;
}

export const RBAC_GROUP = 'rbac.authorization.k8s.io';
const ADMISSION_GROUP = 'admissionregistration.k8s.io';

type Check = (manifest: Manifest, context: GrantContext) => Grant[];

/** What the API server authorizes when an object of the kind is written, besides the write itself. */
const CHECKS = new Map<string, Check>([
  [`Role.${RBAC_GROUP}`, escalate],
  [`ClusterRole.${RBAC_GROUP}`, escalate],
  [`RoleBinding.${RBAC_GROUP}`, bind],
  [`ClusterRoleBinding.${RBAC_GROUP}`, bind],
  [`ValidatingAdmissionPolicy.${ADMISSION_GROUP}`, readParamKind],
  [`MutatingAdmissionPolicy.${ADMISSION_GROUP}`, readParamKind],
  [`ValidatingAdmissionPolicyBinding.${ADMISSION_GROUP}`, readParams],
  [`MutatingAdmissionPolicyBinding.${ADMISSION_GROUP}`, readParams],
  ['ClusterTrustBundle.certificates.k8s.io', attest],
  ['Route.route.openshift.io', setHost],
  ['BuildConfig.build.openshift.io', useBuildStrategy],
]);

export function grantsFor(manifest: Manifest, context: GrantContext): Grant[] {
  return [
    keep,
    readRelated,
    watchNamespaces,
    migrate,
    setOwners,
    pruneGrants,
    CHECKS.get(groupKindOf(manifest)),
  ].flatMap((grants) => grants?.(manifest, context) ?? []);
}

export function stateGrants({ name, stateNamespace: namespace }: Bundle, maySpill: boolean, history: boolean): Grant[] {
  const configMaps = { namespace, group: '', resource: 'configmaps' };
  return [
    { ...configMaps, verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'], name: inventoryNameOf(name) },
    ...(history ? [{ ...configMaps, verbs: ['get', 'list', 'create', 'delete'] }] : []),
    ...(history ? [{ ...configMaps, verbs: ['patch'], name: historyNameOf(name) }] : []),
    ...(maySpill ? [{ ...configMaps, verbs: ['get', 'list', 'create', 'delete'] }] : []),
    {
      namespace,
      group: 'coordination.k8s.io',
      resource: 'leases',
      verbs: ['list', 'watch', 'create', 'patch', 'delete'],
    },
    { namespace, group: '', resource: 'events', verbs: ['create'] },
  ];
}

/** To find the bundle's inventory in another state namespace. */
export function inventorySearchGrant({ name }: Bundle): Grant {
  return { namespace: '', group: '', resource: 'configmaps', verbs: ['get', 'list'], name: inventoryNameOf(name) };
}

export function replacedValuesGrant({ name, stateNamespace: namespace }: Bundle): Grant {
  const verbs = ['get', 'create', 'patch', 'delete'];
  return { namespace, group: '', resource: 'secrets', verbs, name: replacedValuesNameOf(name) };
}

/** Whether it is a policy binding with parameters of a kind that the bundle does not tell. */
export function hasUnknownParams(manifest: Manifest, manifests: readonly Manifest[]): boolean {
  return (
    CHECKS.get(groupKindOf(manifest)) === readParams &&
    Boolean(valueAt(manifest.body.spec, ['paramRef'])) &&
    paramKindsOf(manifest, manifests).length === 0
  );
}

function targetOf(
  object: Kind & { namespace: string; name: string },
  { resourceOf, anyName }: GrantContext,
): Omit<Grant, 'verbs'> {
  const { group, resource, scope } = resourceOf(object);
  const namespace = scope === 'Namespaced' ? object.namespace : '';
  return { namespace, group, resource, name: anyName ? undefined : object.name };
}

function keep(manifest: Manifest, context: GrantContext): Grant[] {
  const target = targetOf(manifest, context);
  const isOwned = manifest.mode !== 'patch';
  const canGo =
    isOwned &&
    (context.anyName ? !traitsOf(manifest).holdsData || manifest.prune : !manifestsProtection(manifest, manifest.body));
  const eventsIn = {
    Namespaced: [manifest.namespace],
    Cluster: ['default'],
    unknown: [manifest.namespace, 'default'],
  }[context.resourceOf(manifest).scope];
  return [
    { ...target, verbs: ['get', 'patch', ...(isOwned ? ['create', 'update'] : []), ...(canGo ? ['delete'] : [])] },
    // A list shows values, so Secrets are listed one by one, with a field selector.
    { ...target, verbs: ['list', 'watch'], name: isSecret(manifest) ? target.name : undefined },
    // A replacement is checked with a POST, which carries no name.
    ...(manifest.recreate ? [{ ...target, verbs: ['create'], name: undefined }] : []),
    ...eventsIn.map((namespace) => ({ namespace, group: '', resource: 'events', verbs: ['create'] })),
  ];
}

/** An autoscaler decides whose the replicas are, and a CRD's printer columns what `--wait` waits for. */
function readRelated(manifest: Manifest, { resourceOf }: GrantContext): Grant[] {
  const { group, resource, isGuessed } = resourceOf(manifest);
  const autoscalers = { namespace: manifest.namespace, group: 'autoscaling', resource: 'horizontalpodautoscalers' };
  const crds = { namespace: '', group: 'apiextensions.k8s.io', resource: 'customresourcedefinitions' };
  return [
    ...(traitsOf(manifest).scalable ? [{ ...autoscalers, verbs: ['list', 'watch'] }] : []),
    ...(isGuessed ? [{ ...crds, verbs: ['get'], name: `${resource}.${group}` }] : []),
  ];
}

/** A template has no namespace, so all of its other grants hold in every one. */
function watchNamespaces(manifest: Manifest): Grant[] {
  return isTemplate(manifest)
    ? [{ namespace: '', group: '', resource: 'namespaces', verbs: ['get', 'list', 'watch'] }]
    : [];
}

/** Whether a migration is due depends on what the cluster held before, which only the cluster knows. */
function migrate(manifest: Manifest, context: GrantContext): Grant[] {
  if (!isCrd(manifest) || manifest.mode === 'patch') return [];
  const target = targetOf(manifest, context);
  const { group, plural } = definitionOf(manifest.body);
  return [
    { ...target, resource: `${target.resource}/status`, verbs: ['patch'] },
    { namespace: '', group, resource: plural, verbs: ['get', 'list', 'patch'] },
  ];
}

/** OwnerReferencesPermissionEnforcement asks for `delete` on any change of the references, also to take one off. */
function setOwners(manifest: Manifest, context: GrantContext): Grant[] {
  const declared = manifest.body.metadata.ownerReferences ?? [];
  const places = ['', isTemplate(manifest) ? (context.ownerNamespace ?? '') : manifest.namespace];
  const mayGetOwner = manifest.mode !== 'patch' && places.some((it) => it === context.ownerNamespace);
  const finalizers = declared.flatMap((reference) => {
    const kind = kindAt(reference);
    if (!kind || valueAt(reference, ['blockOwnerDeletion']) !== true) return [];
    const owner = targetOf({ ...kind, namespace: manifest.namespace, name: reference.name }, context);
    return [{ ...owner, resource: `${owner.resource}/finalizers`, verbs: ['update'] }];
  });
  return mayGetOwner || declared.length > 0
    ? [{ ...targetOf(manifest, context), verbs: ['delete'] }, ...finalizers]
    : [];
}

/** It covers an `aggregationRule` too. */
function escalate(manifest: Manifest, context: GrantContext): Grant[] {
  return [{ ...targetOf(manifest, context), verbs: ['escalate'] }];
}

/** A patch need not have a `roleRef`, and then the role may be any. */
function bind({ namespace, body }: Manifest, { anyName }: GrantContext): Grant[] {
  const kind = textAt(body, ['roleRef', 'kind']);
  const name = anyName ? undefined : textAt(body, ['roleRef', 'name']);
  const resources = kind ? [guessPlural(kind)] : ['clusterroles', ...(namespace ? ['roles'] : [])];
  return resources.map((resource) => ({ namespace, group: RBAC_GROUP, resource, verbs: ['bind'], name }));
}

/**
 * The server asks about the name `*`, which RBAC takes literally, so this opens no real object. While a custom kind
 * is not served, as in a first `plan`, it asks about the resource `*` as well.
 */
function readParamKind({ body }: Manifest, { resourceOf }: GrantContext): Grant[] {
  const kind = kindAt(valueAt(body.spec, ['paramKind']));
  if (!kind) return [];
  const { group, resource } = resourceOf(kind);
  return [{ namespace: '', group, resource: isCustom(kind) ? '*' : resource, verbs: ['get'], name: '*' }];
}

function readParams(binding: Manifest, { manifests, resourceOf, anyName }: GrantContext): Grant[] {
  const paramRef = valueAt(binding.body.spec, ['paramRef']);
  if (!paramRef) return [];
  const namespace = textAt(paramRef, ['namespace']) ?? '';
  const name = textAt(paramRef, ['name']) || undefined;
  const kinds = paramKindsOf(binding, manifests);
  // With neither a kind nor a name, the only rule that is sure to fit would let the holder read everything.
  if (kinds.length === 0) return name ? [{ namespace, group: '*', resource: '*', verbs: ['get'], name }] : [];
  return kinds.map((kind) => ({
    namespace,
    group: groupOf(kind.apiVersion),
    resource: resourceOf(kind).resource,
    // For a selector, servers ask for one or the other, by version.
    verbs: name ? ['get'] : ['get', 'list'],
    name: anyName ? undefined : name,
  }));
}

function attest({ body }: Manifest): Grant[] {
  const name = textAt(body.spec, ['signerName']);
  return name ? [{ namespace: '', group: 'certificates.k8s.io', resource: 'signers', verbs: ['attest'], name }] : [];
}

/** OpenShift asks without a name, for a host, a subdomain or a certificate: `create` to set it, `update` to change it. */
function setHost(manifest: Manifest, context: GrantContext): Grant[] {
  if (!['host', 'subdomain', 'tls'].some((field) => valueAt(manifest.body.spec, [field]))) return [];
  const target = targetOf(manifest, context);
  return [{ ...target, resource: 'routes/custom-host', verbs: ['create', 'update'], name: undefined }];
}

function useBuildStrategy(manifest: Manifest, context: GrantContext): Grant[] {
  return ['docker', 'source', 'custom', 'jenkinsPipeline']
    .filter((type) => valueAt(manifest.body.spec, ['strategy', `${type}Strategy`]))
    .map((type) => `builds/${type.toLowerCase()}`)
    .map((resource) => ({ ...targetOf(manifest, context), resource, verbs: ['create'], name: undefined }));
}

/** One for each release that has the binding's policy. */
function paramKindsOf(binding: Manifest, manifests: readonly Manifest[]): Kind[] {
  const policyName = textAt(binding.body.spec, ['policyName']);
  return manifests
    .filter(({ kind, name }) => `${kind}Binding` === binding.kind && name === policyName)
    .flatMap(({ body }) => kindAt(valueAt(body.spec, ['paramKind'])) ?? []);
}

function kindAt(value: Json | undefined): Kind | undefined {
  const [apiVersion, kind] = ['apiVersion', 'kind'].map((field) => textAt(value, [field]));
  return apiVersion && kind ? { apiVersion, kind } : undefined;
}
