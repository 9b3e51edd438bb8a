import type { Bundle, Manifest } from '../model/bundle.ts';
import { groupBy, unique } from '../util/collections.ts';
import { definitionOf } from '../model/crd.ts';
import { textAt, type JsonObject } from '../util/json.ts';
import { traitsOf } from '../model/kinds.ts';
import { inventoryNameOf, PLACEHOLDER, SYSTEM_NAMESPACES } from '../model/names.ts';
import { groupKindOf, groupOf, isCrd, keyOf, namespaceNamed, type Kind, type KubeObject } from '../model/object.ts';
import { compareText } from '../util/text.ts';
import { manifestsProtection } from './protection.ts';

export interface RbacRequest {
  bundle: Bundle;
  serviceAccount: { namespace: string; name: string };
  /** The objects of the release before, which must stay within reach to be pruned. */
  previous: readonly Manifest[];
  /** For bundles whose objects come and go. */
  anyName: boolean;
  owner?: { group: string; resource: string; namespace: string; name: string };
}

/** One permission. An empty namespace is the whole cluster; no name is any name. */
interface Grant {
  namespace: string;
  group: string;
  resource: string;
  verbs: string[];
  name?: string;
}

export interface Rbac {
  objects: KubeObject[];
  /** Kinds whose resource name had to be derived from the kind. */
  guessed: string[];
}

const RBAC_GROUP = 'rbac.authorization.k8s.io';
// Even with the longest names, this many entries fit in one ConfigMap.
const MAX_UNSHARDED = 2000;
const BUILT_IN_GROUP = /^$|^(apps|batch|autoscaling|policy)$|^(?!gateway\.|snapshot\.)[a-z.]+\.k8s\.io$/;

/** Kubernetes' own rule for the kinds that it ships. A CRD may choose otherwise. */
export function guessPlural(kind: string): string {
  const name = kind.toLowerCase();
  if (name === 'endpoints') return name;
  return /(s|x|ch|sh)$/.test(name) ? `${name}es` : `${name.replace(/([^aeiou])y$/, '$1ie')}s`;
}

/** The least that lets `run` and `once` keep this bundle. */
export function rbacFor(request: RbacRequest): Rbac {
  const { bundle, previous, anyName, owner } = request;
  const manifests = [...bundle.manifests, ...previous];
  const plurals = new Map(
    manifests
      .filter(isCrd)
      .map(({ body }) => definitionOf(body))
      .map(({ groupKind, plural }) => [groupKind, plural]),
  );
  const pluralOf = (kind: Kind): string => plurals.get(groupKindOf(kind)) ?? guessPlural(kind.kind);
  const isGuessed = (kind: Kind): boolean =>
    !plurals.has(groupKindOf(kind)) && !BUILT_IN_GROUP.test(groupOf(kind.apiVersion));

  const grants = [
    ...manifests.flatMap((manifest) => grantsFor(manifest, pluralOf(manifest), anyName)),
    ...stateGrants(bundle, anyName || manifests.length > MAX_UNSHARDED),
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
    guessed: unique(manifests.filter(isGuessed).map(groupKindOf)),
  };
}

function grantsFor(manifest: Manifest, resource: string, anyName: boolean): Grant[] {
  const { namespace, body, kind } = manifest;
  const group = groupOf(manifest.apiVersion);
  const name = anyName ? undefined : manifest.name;
  const isOwned = manifest.mode !== 'patch';
  const canGo =
    isOwned && (anyName ? !traitsOf(manifest).holdsData || manifest.prune : !manifestsProtection(manifest, body));
  const verbs = ['get', 'patch', ...(isOwned ? ['create', 'update'] : []), ...(canGo ? ['delete'] : [])];
  const grants: Grant[] = [
    { namespace, group, resource, verbs, name },
    // A replacement is checked with a POST, which carries no name.
    { namespace, group, resource, verbs: ['list', 'watch', ...(manifest.recreate ? ['create'] : [])] },
    { namespace: namespace || 'default', group: '', resource: 'events', verbs: ['create'] },
  ];

  if (group === RBAC_GROUP && kind.endsWith('Role'))
    grants.push({ namespace, group, resource, verbs: ['escalate'], name });
  if (group === RBAC_GROUP && kind.endsWith('Binding')) {
    const roles = guessPlural(textAt(body, ['roleRef', 'kind']) ?? 'Role');
    grants.push({
      namespace,
      group,
      resource: roles,
      verbs: ['bind'],
      name: name && textAt(body, ['roleRef', 'name']),
    });
  }
  if (isCrd(manifest) && isOwned) {
    // Whether a migration is due depends on what the cluster held before, which only the cluster knows.
    const definition = definitionOf(body);
    grants.push(
      { namespace: '', group, resource: `${resource}/status`, verbs: ['patch'], name },
      { namespace: '', group: definition.group, resource: definition.plural, verbs: ['get', 'list', 'patch'] },
    );
  }
  return grants;
}

function stateGrants({ name, stateNamespace: namespace }: Bundle, maySpill: boolean): Grant[] {
  const configMaps = { namespace, group: '', resource: 'configmaps' };
  return [
    { ...configMaps, verbs: ['get', 'list', 'watch', 'create', 'patch'], name: inventoryNameOf(name) },
    ...(maySpill ? [{ ...configMaps, verbs: ['get', 'list', 'create', 'patch', 'delete'] }] : []),
    {
      namespace,
      group: 'coordination.k8s.io',
      resource: 'leases',
      verbs: ['list', 'watch', 'create', 'patch', 'delete'],
    },
    { namespace, group: '', resource: 'events', verbs: ['create'] },
  ];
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
      ...{ apiVersion, kind: `${kind}Binding`, metadata },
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
