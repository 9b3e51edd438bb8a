import { inventoryNameOf, PREFIX, REVISION_LABEL } from '../../model/names.ts';
import type { KubeObject } from '../../model/object.ts';
import { selectorOf } from '../../model/selector.ts';
import { groupBy, unique } from '../../util/collections.ts';
import { fingerprint } from '../../util/json.ts';
import { compareText } from '../../util/text.ts';
import { RBAC_GROUP, type Grant } from './grants.ts';

export interface Holder {
  bundleName: string;
  serviceAccount: { namespace: string; name: string };
  /** Set where the roles belong to one release, and are to be cleared away with its Secrets. */
  revision?: string;
}

type Rule = { apiGroups: string[]; resources: string[]; verbs: string[]; resourceNames?: string[] };

/** The same on all the roles and bindings that were printed together. */
export const DIGEST_LABEL = `${PREFIX}rbac`;
// A client-side apply copies the object into an annotation, which may have 256 KiB.
const MAX_ROLE_BYTES = 200_000;
// Of 253 characters each, this many fit in a role.
const MAX_RULE_NAMES = 750;

/** On everything that is printed for a bundle. */
export const labelsFor = (bundleName: string): Record<string, string> => ({
  'app.kubernetes.io/name': 'kube-ensure',
  'app.kubernetes.io/instance': bundleName,
});

export const selectorFor = (bundleName: string): string => selectorOf(labelsFor(bundleName));

/**
 * Roles and their bindings, named after their content. An upgrade thus adds to the account's rights, and takes away
 * none that a prune, a rollback or a pod of the release before still needs.
 */
export function rolesFor(grants: Grant[], { bundleName, serviceAccount, revision }: Holder): KubeObject[] {
  const roles = sortedGroups(grants, ({ namespace }) => namespace).flatMap((all) =>
    splitBySize(rulesOf(all)).map((rules, index) => ({ namespace: all[0]!.namespace, rules, index })),
  );
  const digest = fingerprint(JSON.stringify([roles, serviceAccount, revision])).slice(0, 10);
  const labels = { ...labelsFor(bundleName), [DIGEST_LABEL]: digest, ...(revision && { [REVISION_LABEL]: revision }) };
  const apiVersion = `${RBAC_GROUP}/v1`;
  return roles.flatMap(({ namespace, rules, index }) => {
    const kind = namespace ? 'Role' : 'ClusterRole';
    const name = `${inventoryNameOf(bundleName)}-${digest}${index > 0 ? `-${index + 1}` : ''}`;
    const metadata = { name, namespace: namespace || undefined, labels };
    return [
      { apiVersion, kind, metadata, rules },
      {
        apiVersion,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: RBAC_GROUP, kind, name },
        subjects: [{ kind: 'ServiceAccount', ...serviceAccount }],
      },
    ];
  });
}

/** One rule for each resource and set of verbs, unless it has too many names. */
function rulesOf(grants: Grant[]): Rule[] {
  return sortedGroups(grants, ({ group, resource }) => `${group} ${resource}`).flatMap((all) => {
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
      ...[...named].flatMap(([verbs, some]) =>
        verbs ? splitNames(some).map((resourceNames) => ({ ...rule, verbs: verbs.split(','), resourceNames })) : [],
      ),
    ];
  });
}

function splitNames(names: string[]): string[][] {
  return Array.from({ length: Math.ceil(names.length / MAX_RULE_NAMES) }, (_, index) =>
    names.slice(index * MAX_RULE_NAMES, (index + 1) * MAX_RULE_NAMES),
  );
}

function splitBySize(rules: Rule[]): Rule[][] {
  const parts: Rule[][] = [];
  let roomBytes = 0;
  for (const rule of rules) {
    const bytes = Buffer.byteLength(JSON.stringify(rule));
    if (bytes > roomBytes) {
      parts.push([]);
      roomBytes = MAX_ROLE_BYTES;
    }
    parts.at(-1)!.push(rule);
    roomBytes -= bytes;
  }
  return parts;
}

function sortedGroups(grants: Grant[], keyOf: (grant: Grant) => string): Grant[][] {
  return [...groupBy(grants, keyOf)].sort(([left], [right]) => compareText(left, right)).map(([, all]) => all);
}
