import { isTemplate, type Bundle, type Manifest } from '../../model/bundle.ts';
import { unique } from '../../util/collections.ts';
import { SYSTEM_NAMESPACES } from '../../model/names.ts';
import { groupKindOf, isNamespace, isSecret, type KubeObject } from '../../model/object.ts';
import { grantsFor, hasUnknownParams, inventorySearchGrant, replacedValuesGrant, stateGrants } from './grants.ts';
import { resourcesOf } from './resources.ts';
import { rolesFor, type Holder } from './roles.ts';

export interface RbacRequest extends Omit<Holder, 'bundleName'> {
  bundle: Bundle;
  /** The objects of earlier releases whose own RBAC is not in the cluster, so that they can be pruned. */
  previous: readonly Manifest[];
  /** For bundles whose objects come and go. */
  anyName: boolean;
  history: boolean;
  /** An OpenShift SecurityContextConstraints that the pod needs. */
  constraint?: string;
  owner?: { group: string; resource: string; namespace: string; name: string };
}

export interface Rbac {
  objects: KubeObject[];
  /** Namespaces that may not exist, so that what is needed in them is in the ClusterRole. */
  widened: string[];
  /** Kinds whose resource name had to be derived from the kind. */
  guessed: string[];
  /** Those of them that are in the ClusterRole because their scope is not known. */
  unscoped: string[];
  /** Policy bindings with parameters, whose policy is not in the bundle. */
  unknownParams: string[];
}

// An inventory gets shards above 1,000 entries, and in an upgrade it has those of two releases.
const MAX_UNSHARDED = 500;
// A template gets an entry for each namespace, and a patch's entry has the values that it replaced.
const mayGrow = (manifest: Manifest): boolean => isTemplate(manifest) || manifest.mode === 'patch';

/** What lets `run` and `once` keep this bundle, and `remove` take it away. */
export function rbacFor(request: RbacRequest): Rbac {
  const { bundle, previous, anyName, owner } = request;
  const manifests = [...bundle.manifests, ...previous];
  const resourceOf = resourcesOf(manifests);
  const context = { manifests, resourceOf, anyName, ownerNamespace: owner?.namespace };
  const doubtful = doubtfulNamespaces(manifests, [bundle.stateNamespace, request.serviceAccount.namespace]);
  const grants = [
    ...manifests
      .flatMap((manifest) => grantsFor(manifest, context))
      .map((grant) => (doubtful.has(grant.namespace) ? { ...grant, namespace: '' } : grant)),
    ...stateGrants(bundle, anyName || manifests.length > MAX_UNSHARDED || manifests.some(mayGrow), request.history),
    ...(request.history && manifests.some(isSecret) ? [replacedValuesGrant(bundle)] : []),
    ...(owner ? [{ ...owner, verbs: ['get'] }] : []),
  ];
  if (request.constraint) {
    const constraints = { group: 'security.openshift.io', resource: 'securitycontextconstraints', verbs: ['use'] };
    grants.push({ ...constraints, namespace: request.serviceAccount.namespace, name: request.constraint });
  }
  // It alone is not worth a ClusterRole, which a namespace's administrator could not apply.
  if (grants.some(({ namespace }) => namespace === '')) grants.push(inventorySearchGrant(bundle));
  return {
    objects: rolesFor(grants, { ...request, bundleName: bundle.name }),
    widened: [...doubtful].sort(),
    guessed: unique(manifests.filter((manifest) => resourceOf(manifest).isGuessed).map(groupKindOf)),
    unscoped: unique(manifests.filter((manifest) => resourceOf(manifest).scope === 'unknown').map(groupKindOf)),
    unknownParams: unique(
      manifests.filter((manifest) => hasUnknownParams(manifest, manifests)).map(({ name }) => name),
    ),
  };
}

/** The namespaces that hold only optional objects. A Role could not be applied where they are absent. */
function doubtfulNamespaces(manifests: readonly Manifest[], certain: string[]): Set<string> {
  const doubtful = new Set(manifests.filter(({ isOptional }) => isOptional).map(({ namespace }) => namespace));
  for (const name of ['', ...SYSTEM_NAMESPACES, ...certain]) doubtful.delete(name);
  for (const manifest of manifests) {
    if (isNamespace(manifest) && manifest.mode !== 'patch') doubtful.delete(manifest.name);
    else if (!manifest.isOptional) doubtful.delete(manifest.namespace);
  }
  return doubtful;
}
