import { isTemplate, type Bundle, type Manifest } from '../../model/bundle.ts';
import { groupBy, unique } from '../../util/collections.ts';
import type { JsonObject } from '../../util/json.ts';
import { inventoryNameOf, PLACEHOLDER, SYSTEM_NAMESPACES } from '../../model/names.ts';
import { groupKindOf, isNamespace, isSecret, keyOf, namespaceNamed, type KubeObject } from '../../model/object.ts';
import { compareText } from '../../util/text.ts';
import { grantsFor, hasUnknownParams, RBAC_GROUP, replacedValuesGrant, stateGrants, type Grant } from './grants.ts';
import { resourcesOf } from './resources.ts';

export interface RbacRequest {
  bundle: Bundle;
  serviceAccount: { namespace: string; name: string };
  /** The objects of the release before, which must stay within reach to be pruned. */
  previous: readonly Manifest[];
  /** For bundles whose objects come and go. */
  anyName: boolean;
  history: boolean;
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

// Even with the longest names, this many entries fit in one ConfigMap.
const MAX_UNSHARDED = 2000;

/** The least that lets `run` and `once` keep this bundle, and `remove` take it away. */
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
    ...stateGrants(bundle, anyName || manifests.length > MAX_UNSHARDED || manifests.some(isTemplate), request.history),
    ...(request.history && manifests.some(isSecret) ? [replacedValuesGrant(bundle)] : []),
    ...(owner ? [{ ...owner, verbs: ['get'] }] : []),
  ];
  const byNamespace = [...groupBy(grants, ({ namespace }) => namespace)].sort(([left], [right]) =>
    compareText(left, right),
  );
  const namespaces = unique([...byNamespace.map(([namespace]) => namespace), request.serviceAccount.namespace]);
  return {
    objects: [
      ...namespaces.flatMap((name) => namespaceFor(name, bundle)),
      ...byNamespace.flatMap(([namespace, all]) => roleAndBinding(request, namespace, all)),
    ],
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

/**
 * A Role needs its namespace first. One that the bundle has too is marked, or it would pass for the operator's. The
 * switch would not do for that: applying the output again would undo an opt-out.
 */
function namespaceFor(name: string, { name: bundleName, manifests, stateNamespace }: Bundle): KubeObject[] {
  const manifest = manifests.find(({ key, mode }) => key === keyOf(namespaceNamed(name)) && mode !== 'patch');
  const isSystem = SYSTEM_NAMESPACES.includes(name);
  if (isSystem || (!manifest && name !== stateNamespace)) return [];
  const annotations = manifest && !manifest.createdAsOperators ? { [PLACEHOLDER]: bundleName } : undefined;
  return [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } }];
}

function roleAndBinding({ bundle, serviceAccount }: RbacRequest, namespace: string, grants: Grant[]): KubeObject[] {
  const kind = namespace ? 'Role' : 'ClusterRole';
  const metadata = { name: inventoryNameOf(bundle.name), namespace: namespace || undefined };
  const apiVersion = `${RBAC_GROUP}/v1`;
  return [
    { apiVersion, kind, metadata, rules: rulesOf(grants) },
    {
      apiVersion,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: RBAC_GROUP, kind, name: metadata.name },
      subjects: [{ kind: 'ServiceAccount', ...serviceAccount }],
    },
  ];
}

/** One rule for each resource and set of verbs. */
function rulesOf(grants: Grant[]): JsonObject[] {
  const byResource = [...groupBy(grants, ({ group, resource }) => `${group} ${resource}`)].sort(([left], [right]) =>
    compareText(left, right),
  );
  return byResource.flatMap(([, all]) => {
    const byName = groupBy(all, ({ name }) => name);
    const verbsOf = (name: string | undefined): string[] =>
      unique((byName.get(name) ?? []).flatMap(({ verbs }) => verbs)).sort();
    const unnamed = verbsOf(undefined);
    const names = [...byName.keys()].filter((name) => name !== undefined).sort();
    const named = groupBy(names, (name) =>
      verbsOf(name)
        .filter((verb) => !unnamed.includes(verb))
        .join(),
    );
    const rule = { apiGroups: [all[0]!.group], resources: [all[0]!.resource] };
    return [
      ...(unnamed.length > 0 ? [{ ...rule, verbs: unnamed }] : []),
      ...[...named].flatMap(([verbs, resourceNames]) =>
        verbs ? [{ ...rule, verbs: verbs.split(','), resourceNames }] : [],
      ),
    ];
  });
}
