import type { Directives, Mode, Tier } from '../../model/bundle.ts';
import { unique } from '../../util/collections.ts';
import { isEmpty, startsWith, valueAt, without, type Json, type Path } from '../../util/json.ts';
import { traitsOf } from '../../model/kinds.ts';
import { LABEL_PREFIX, labelOf, MANAGER_PREFIX, managerOf } from '../../model/names.ts';
import { groupKindOf, isSecret, type KubeObject, type ManagedFieldsEntry } from '../../model/object.ts';
import { parsePointer } from '../../util/pointer.ts';
import { fieldPathOf, fieldSetOf, locate, membersOf, reaches, type FieldSet, type FieldPath } from './field-set.ts';
import { NAMESPACE_SELECTOR, partyOf, SET_BY_MANAGER, UNKNOWN_WRITER } from './managers.ts';
import { isWithin } from './shapes.ts';
import { podSpecPathOf, runsToCompletion } from '../../model/pod-spec.ts';

/** A field of the content that somebody else manages. */
export interface Claim {
  entry: ManagedFieldsEntry;
  steps: FieldPath;
  path: Path;
  /** `removable`: it goes unless it is declared. `kept`: it stays unless it is declared. `prevailing`: it stays. */
  standing: 'removable' | 'kept' | 'prevailing';
  /** The server or a controller is expected to set it. */
  isFilledIn: boolean;
  /** Its manager only wrote a copy of the object, as in a restore from backup. Who set the value is not known. */
  isCopied: boolean;
}

/** Who manages what on a live object, from one bundle's point of view. */
export interface Ownership {
  manager: string;
  tier: Tier;
  mode: Mode;
  /** The object is being taken from an installer, whose fields become ours. */
  isAdopting: boolean;
  /** What we applied. Absent if we never did. */
  ours: FieldSet | undefined;
  claims: Claim[];
}

export const REPLICAS = ['spec', 'replicas'];
const APPARMOR = 'container.apparmor.security.beta.kubernetes.io/';
const STOPPED = ['paused', 'suspend'].map((field) => ['spec', field]);
const RESTARTED_AT = [
  'kubectl.kubernetes.io/restartedAt',
  'openshift.openshift.io/restartedAt',
  'cattle.io/timestamp',
].map((key) => ['spec', 'template', 'metadata', 'annotations', key]);
/** Required fields, which hardly anybody sets but the object's creator. */
const SET_AT_CREATION = [
  ['webhooks', '*', 'sideEffects'],
  ['spec', 'groupPriorityMinimum'],
  ['spec', 'names', 'plural'],
  ['spec', 'selector'],
];

/** The manager that holds a bundle's fields once it has let go of the object. */
export const releasedNameOf = (manager: string): string => `released-by-${manager}`;

export function isAppliedBy(manager: string, entry: ManagedFieldsEntry): boolean {
  return entry.manager === manager && entry.operation === 'Apply' && !entry.subresource;
}

/** What a manager holds, by an apply or by any other write. */
export function writtenBy(manager: string, live: KubeObject): FieldSet {
  const entries = (live.metadata.managedFields ?? []).filter((entry) => entry.manager === manager);
  return fieldSetOf(entries.flatMap(({ fieldsV1 }) => membersOf(fieldsV1)));
}

/** Whoever applies a Secret's `stringData` changes `data` without becoming its manager. */
export function stringDataKeysOf(live: KubeObject): string[] {
  const entries = isSecret(live) ? (live.metadata.managedFields ?? []) : [];
  return entries.flatMap(({ fieldsV1 }) => Object.keys(fieldsV1?.['f:stringData'] ?? {})).map((step) => step.slice(2));
}

/** The bundle behind a manager, if its label shows that it still keeps the object. */
export function bundleBehind({ manager = '' }: ManagedFieldsEntry, live: KubeObject): string | undefined {
  const name = manager.slice(MANAGER_PREFIX.length);
  return manager.startsWith(MANAGER_PREFIX) && live.metadata.labels?.[labelOf(name)] ? name : undefined;
}

/** The other bundles that own the object, as opposed to patching it. */
export function rivalOwners(live: KubeObject, bundleName: string): string[] {
  const { labels = {} } = live.metadata;
  return Object.keys(labels)
    .filter((key) => key.startsWith(LABEL_PREFIX) && key !== labelOf(bundleName) && labels[key] !== 'patch')
    .map((key) => key.slice(LABEL_PREFIX.length));
}

const tokensOf = (pointers: readonly string[] = []): string[][] => pointers.map((pointer) => parsePointer(pointer)!);

export function injectedOf(live: KubeObject): string[][] {
  const { injected, restartable } = traitsOf(live);
  const tokens = tokensOf(injected);
  if (restartable) tokens.push(...RESTARTED_AT);
  if (groupKindOf(live) === 'Pod') tokens.push(['spec', 'ephemeralContainers']);
  if (live.aggregationRule) tokens.push(['rules']);
  if (live.type === 'kubernetes.io/service-account-token')
    tokens.push(...['token', 'ca.crt', 'namespace'].map((key) => ['data', key]));
  return tokens;
}

/** Pointer tokens of the fields that are kept in every mode. */
export function filledInOf(live: KubeObject): string[][] {
  return tokensOf(traitsOf(live).allocated).concat(injectedOf(live));
}

/** Whether what is added there goes, whoever added it: it can take over the node, or stop a workload's releases. */
export function isExactAt(path: Path, live: KubeObject, { tier, mode }: Pick<Ownership, 'tier' | 'mode'>): boolean {
  if (mode !== 'default' || tier !== 'mandatory') return mode === 'exact';
  const podSpec = podSpecPathOf(live);
  if (podSpec === undefined || runsToCompletion(live)) return false;
  const isAppArmor = String(path.at(-1)).startsWith(APPARMOR);
  return isAppArmor || [podSpec, ...STOPPED].some((fields) => startsWith(path, fields));
}

/** With `adopt`, an installer's fields are removable on an object that the bundle has never applied. */
export function parseManagedFields(
  live: KubeObject,
  bundleName: string,
  { tier, mode }: Pick<Directives, 'tier' | 'mode'>,
  adopt = false,
): Ownership {
  const manager = managerOf(bundleName);
  const entries = live.metadata.managedFields ?? [];
  const ours = entries.find((entry) => isAppliedBy(manager, entry))?.fieldsV1;
  const basis = { manager, tier, mode, ours, isAdopting: adopt && ours === undefined };
  const others = entries.filter((entry) => !isAppliedBy(manager, entry) && entry.subresource !== 'status');
  return Object.assign(basis, { claims: others.flatMap((entry) => claimsOf(entry, live, basis)) });
}

function claimsOf(entry: ManagedFieldsEntry, live: KubeObject, basis: Omit<Ownership, 'claims'>): Claim[] {
  const { manager, mode, isAdopting } = basis;
  const members = membersOf(without(entry.fieldsV1 ?? {}, [['f:metadata'], ['f:status']]));
  const isCreator = (): boolean =>
    members.some((steps) => SET_AT_CREATION.some((tokens) => isWithin(locate(live, steps) ?? [], tokens)));
  const party = isAdopting && partyOf(entry) === 'controller' && isCreator() ? 'installer' : partyOf(entry);
  const bundle = entry.manager === manager ? undefined : bundleBehind(entry, live);
  const isPatch = bundle !== undefined && live.metadata.labels?.[labelOf(bundle)] === 'patch';
  const isBundle = entry.manager?.startsWith(MANAGER_PREFIX) || entry.manager === releasedNameOf(manager);
  const isController = !isBundle && (party === 'controller' || party === 'autoscaler');
  const label = fieldPathOf('metadata', 'labels', labelOf(manager.slice(MANAGER_PREFIX.length)));
  const isCopied = !isBundle && entry.operation === 'Update' && reaches(entry.fieldsV1, label);
  // A restored object was the bundle's before, so there is nothing to adopt.
  const isReplaced = party === 'installer' && isAdopting && !isCopied;
  const givesWay = isBundle || party === 'person' || party === 'distribution' || isReplaced;
  // A key of a restored Secret may be a controller's, and the only copy.
  const isRemovable = (path: Path): boolean =>
    mode !== 'patch' && !isPatch && (isExactAt(path, live, basis) || (givesWay && !(isCopied && isSecret(live))));
  // An update of the object itself cannot change these, as with a Pod's `resize`.
  const isSubresource = Boolean(entry.subresource) && entry.subresource !== 'scale';

  const { allocated, completed } = traitsOf(live);
  const isWebhooksOwn = isController && members.some((steps) => ['f:rules', 'f:caBundle'].includes(steps.at(-1)!));
  const kept = tokensOf([...(allocated ?? []), ...((isWebhooksOwn && completed) || [])]);
  const injected = [
    ...injectedOf(live),
    ...(SET_BY_MANAGER.get(entry.manager ?? '') ?? []),
    ...(isWebhooksOwn ? [NAMESPACE_SELECTOR] : []),
  ];

  return members.flatMap((steps): Claim[] => {
    const path = locate(live, steps);
    if (!path) return [];
    const isReplicas = isWithin(path, REPLICAS);
    const isScaled = entry.subresource === 'scale' || (isReplicas && party === 'autoscaler');
    const isInjected = injected.some((tokens) => isWithin(path, tokens));
    // An autoscaler may have relied on these replicas, or have set them before managedFields began.
    const isInherited =
      isReplicas && (isCopied || party === 'installer' || party === 'distribution' || entry.manager === UNKNOWN_WRITER);
    const isFilledIn =
      isSubresource || isScaled || isInjected || isInherited || kept.some((tokens) => isWithin(path, tokens));
    const prevails = isSubresource || (isController ? isScaled || isInjected : isScaled && party === 'distribution');
    const standing = prevails ? 'prevailing' : isRemovable(path) && !isFilledIn ? 'removable' : 'kept';
    return [{ entry, steps, path, standing, isFilledIn, isCopied }];
  });
}

/** The other managers of the given fields, to name whose edit a restore undoes. */
export function managersOf(live: KubeObject, paths: readonly Path[], ourManager: string): string[] {
  const touches = (steps: FieldPath, fields: FieldSet | undefined): boolean => {
    const owned = locate(live, steps);
    const isLeaf = isEmpty(valueAt(fields, steps));
    return owned !== undefined && paths.some((path) => startsWith(owned, path) || (isLeaf && startsWith(path, owned)));
  };
  const entries = (live.metadata.managedFields ?? []).filter(
    ({ manager, fieldsV1 }) => manager !== ourManager && membersOf(fieldsV1).some((steps) => touches(steps, fieldsV1)),
  );
  return unique(entries.map(({ manager = '' }) => manager));
}

/** A field that another bundle declares too. The two would write it back and forth. */
export function contestedField(
  content: KubeObject,
  live: KubeObject,
  { manager }: Ownership,
): { bundle: string; path: Path } | undefined {
  for (const entry of live.metadata.managedFields ?? []) {
    const bundle = entry.manager !== manager && entry.operation === 'Apply' && bundleBehind(entry, live);
    if (!bundle) continue;
    for (const steps of membersOf(entry.fieldsV1)) {
      const path = locate(content, steps);
      if (path && holdsValue(entry, steps, valueAt(live, locate(live, steps) ?? []))) return { bundle, path };
    }
  }
  return undefined;
}

/** Not a container that others may add to, nor part of the key by which they must name a list item. */
function holdsValue({ fieldsV1 }: ManagedFieldsEntry, steps: FieldPath, liveValue: Json | undefined): boolean {
  const [parent = '', step = ''] = ['', ...steps].slice(-2);
  const isKey = parent.startsWith('k:') && parent.includes(`${JSON.stringify(step.slice(2))}:`);
  return !isKey && step.startsWith('f:') && isEmpty(valueAt(fieldsV1, steps)) && !isEmpty(liveValue);
}
