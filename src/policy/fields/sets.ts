import type { SetItems } from '../../model/bundle.ts';
import { groupKindOf, type KubeObject } from '../../model/object.ts';
import { podSpecPathOf } from '../../model/pod-spec.ts';
import { fingerprint, isEmpty, isObject, sortKeys, stringifyJson, textAt, valueAt } from '../../util/json.ts';
import type { Json, Path } from '../../util/json.ts';
import type { Observed } from './observed.ts';
import { locate, reaches, withField, type FieldPath } from './field-set.ts';
import { partyOf } from './managers.ts';
import { isExactAt } from './ownership.ts';
import { expand, seemsIncluded } from './shapes.ts';

/**
 * Some lists are sets to the people who use them, but one value to the server: whoever writes one replaces it, and
 * becomes the manager of all its items. So the inventory records whose each item is.
 */

const IN_CONTAINER = ['envFrom', 'securityContext/capabilities/add', 'securityContext/capabilities/drop'];
const IN_POD_SPEC = [
  ...['tolerations', 'readinessGates', 'securityContext/supplementalGroups', 'securityContext/sysctls'],
  ...['dnsConfig/nameservers', 'dnsConfig/searches', 'dnsConfig/options'],
  ...['containers', 'initContainers'].flatMap((list) => IN_CONTAINER.map((field) => `${list}/*/${field}`)),
];

/** Lists that limit network traffic are not here: an item that stayed would let in what the manifest keeps out. */
const IN_KIND = new Map(
  Object.entries({
    ServiceAccount: ['imagePullSecrets'],
    Node: ['spec/taints'],
    'Role.rbac.authorization.k8s.io': ['rules'],
    'ClusterRole.rbac.authorization.k8s.io': ['rules', 'aggregationRule/clusterRoleSelectors'],
    'RoleBinding.rbac.authorization.k8s.io': ['subjects'],
    'ClusterRoleBinding.rbac.authorization.k8s.io': ['subjects'],
    'RuntimeClass.node.k8s.io': ['scheduling/tolerations'],
    'StorageClass.storage.k8s.io': ['mountOptions'],
  }),
);

/** The fields that tell an item from the others, where that is not all of them. */
const KEYS = new Map<unknown, string[]>([
  ['f:subjects', ['kind', 'namespace', 'name']],
  ['f:taints', ['key', 'effect']],
  ['f:sysctls', ['name']],
  ['f:options', ['name']],
]);

/** The sets that an object has. */
export function setsIn(object: KubeObject): FieldPath[] {
  const podSpec = podSpecPathOf(object)?.join('/');
  const fields = podSpec ? IN_POD_SPEC.map((field) => `${podSpec}/${field}`) : IN_KIND.get(groupKindOf(object));
  const stepsTo = (path: Path): FieldPath =>
    path.map((step, at) =>
      typeof step === 'string'
        ? `f:${step}`
        : `k:${JSON.stringify({ name: textAt(object, [...path.slice(0, at + 1), 'name']) })}`,
    );
  // The control plane fills in the rules of an aggregated role.
  return (fields ?? [])
    .filter((field) => field !== 'rules' || !object.aggregationRule)
    .flatMap((field) => expand(object, field.split('/')))
    .map(stepsTo);
}

export function itemsAt(object: KubeObject, set: FieldPath): Json[] {
  const path = locate(object, set);
  const list = path && valueAt(object, path);
  return Array.isArray(list) ? list : [];
}

function idOf(item: Json, set: FieldPath): string {
  const keys = KEYS.get(set.at(-1));
  // The server leaves out what is empty.
  const counts = ([key, value]: [string, Json | undefined]): boolean =>
    (keys?.includes(key) ?? true) && value !== '' && value !== null && !isEmpty(value);
  const identity = isObject(item) ? Object.fromEntries(Object.entries(item).filter(counts)) : item;
  return fingerprint(stringifyJson(sortKeys(identity))).slice(0, 10);
}

/** The declared content, with the items that others have put into its sets; and whose each item then is. */
export function withOthersItems(
  declared: KubeObject,
  observed: Observed,
): { content: KubeObject; sets: Record<string, SetItems> | undefined } {
  const { live, ownership, entry } = observed;
  if (ownership.mode === 'exact') return { content: declared, sets: undefined };
  const isPatch = ownership.mode === 'patch';
  const all = new Map([...setsIn(live), ...setsIn(declared)].map((set) => [set.join('/'), set]));
  const sets: Record<string, SetItems> = {};
  let content = declared;

  for (const [name, set] of all) {
    const wanted = itemsAt(declared, set);
    const isDeclared = locate(declared, set) !== undefined;
    const container = set.slice(0, set.findLastIndex((step) => step.startsWith('k:')) + 1);
    const isDropped = !isDeclared && entry?.sets?.[name] !== undefined && (isPatch || locate(declared, container));
    // An empty list asks for no items at all.
    if (wanted.length === 0 && !isDropped) continue;

    const present = itemsAt(live, set).map((item) => ({ item, id: idOf(item, set) }));
    const byId = new Map(wanted.map((item) => [idOf(item, set), item]));
    const ours = [...byId.keys()];
    const others = othersAmong(
      present.map(({ id }) => id),
      ours,
      set,
      observed,
    );
    // A list that is no longer declared is sent for as long as we manage it, or the apply would remove it.
    if (!isDeclared && !reaches(ownership.ours, set) && others.length === present.length) continue;
    if (isDeclared || others.length > 0) sets[name] = { ours, ...(others.length > 0 && { others }) };
    if (others.length === 0 && (isDeclared || reaches(ownership.ours, set))) continue;

    const staying = present
      .filter(({ id }) => byId.has(id) || others.includes(id))
      .map(({ item, id }) => (seemsIncluded(byId.get(id), item) ? item : byId.get(id)!));
    const added = [...byId].filter(([id]) => !present.some((other) => other.id === id)).map(([, item]) => item);
    content = withField(content, set, [...staying, ...added]);
  }
  return { content, sets: isEmpty(sets) ? undefined : sets };
}

/** Those of a set's present items that are somebody else's, and stay. */
function othersAmong(present: string[], declared: string[], set: FieldPath, observed: Observed): string[] {
  const { live, ownership, entry } = observed;
  const recorded = entry?.sets?.[set.join('/')];
  const isOurList = reaches(ownership.ours, set);
  const hasAll = (ids: string[]): boolean => ids.every((id) => present.includes(id));
  const wasOthers = (id: string): boolean => recorded?.others?.includes(id) ?? false;
  const isNew = (id: string): boolean => !recorded?.ours.includes(id) && !declared.includes(id);

  if (ownership.mode === 'patch') {
    // Without a record, a list that an earlier manifest wrote has only that manifest's items.
    if (isOurList && entry?.manifest && !entry.sets && !hasAll(declared)) return [];
    const isFirstWrite = !recorded && !isOurList;
    return present.filter((id) => isFirstWrite || wasOthers(id) || isNew(id));
  }
  if (isExactAt(locate(live, set) ?? [], live, ownership)) return [];
  const claims = ownership.claims.filter(({ steps }) => steps.join('/') === set.join('/'));
  const isControllers = claims.every(
    (claim) => claim.standing !== 'removable' && !claim.isCopied && partyOf(claim.entry) === 'controller',
  );
  // A changed item looks like an added one, but for the one that it has replaced.
  const isAppendedTo = claims.length > 0 && isControllers && hasAll(recorded?.ours ?? declared);
  return present.filter((id) => !declared.includes(id) && (wasOthers(id) || (isAppendedTo && isNew(id))));
}
