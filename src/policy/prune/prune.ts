import type { Entry } from '../../model/bundle.ts';
import { definitionOf } from '../../model/crd.ts';
import { isCustom, stageOf, STAGES, traitsOf } from '../../model/kinds.ts';
import { APF_SWITCH, BASE, CONFLICTS, isMerge, labelOf, MERGE, parseSwitch, SWITCH } from '../../model/names.ts';
import {
  bareReference,
  groupKindOf,
  groupOf,
  isCrd,
  isNamespace,
  keyIn,
  keyOf,
  type Kind,
  type KubeObject,
  type Reference,
} from '../../model/object.ts';
import { groupBy } from '../../util/collections.ts';
import { sortTopologically } from '../../util/graph.ts';
import { isBuiltIn } from '../apf.ts';
import { baseAnnotationOf, baseIdOf } from '../compare/base.ts';
import { conflictsOf } from '../merge/conflicts.ts';
import { reaches } from '../fields/field-set.ts';
import { partyOf } from '../fields/managers.ts';
import type { Marks } from '../fields/marks.ts';
import { rivalOwners, parseManagedFields } from '../fields/ownership.ts';
import { isKnownUnedited, matchesAsRestored } from '../compare/recorded.ts';
import { hasOptedOut, manifestsProtection, operatorsProtection } from './protection.ts';
import { lostInRollback } from '../rollback.ts';

/** What becomes of an object that has left the bundle, as far as the object itself decides it. */
type PruneDecision =
  | { action: 'delete' | 'unpatch' }
  /** `marks` are the labels and annotations to write when it is orphaned. */
  | { action: 'orphan'; reason: string; marks: Marks };

// Up to this many deletions are never a mass prune, however small the bundle.
const MAX_SMALL_PRUNE = 5;
// Dropping every object is a mass prune from this many on.
const MIN_WHOLE_BUNDLE = 3;
// An entry need not list every orphan: one that still exists is enough to keep the object.
const MAX_ORPHANS = 20;
// A fraction of a stage, so small that even the longest `after` chain does not reach the stage before.
const JUST_BEFORE = 2 ** -20;

export const isContainer = (kind: Kind): boolean => isCrd(kind) || isNamespace(kind);

/** Its finalizers may need a controller of the bundle. A CRD waits for those of its objects. */
export const needsController = (kind: Kind): boolean => isCustom(kind) || isCrd(kind);

/** Whether a custom resource has a finalizer of its own controller: one in its API's domain that no person added. */
export function hasOwnFinalizer({ apiVersion, metadata }: KubeObject): boolean {
  const domain = groupOf(apiVersion).split('.').slice(-2).join('.');
  const byPeople = (metadata.managedFields ?? []).filter((entry) => partyOf(entry) === 'person');
  return ((metadata.finalizers ?? []) as string[]).some(
    (name) =>
      domain.includes('.') &&
      name.includes(domain) &&
      !byPeople.some(({ fieldsV1 }) => reaches(fieldsV1, ['f:metadata', 'f:finalizers', `v:${JSON.stringify(name)}`])),
  );
}

/** Workloads, and what they cannot run without. */
export function mayRunController({ apiVersion, kind }: Kind): boolean {
  const group = groupOf(apiVersion);
  if (group === '') return ['Namespace', 'ServiceAccount', 'Pod', 'ReplicationController'].includes(kind);
  return ['apps', 'rbac.authorization.k8s.io', 'apiregistration.k8s.io'].includes(group);
}

/**
 * Lower stages are pruned first. It is the order of an install backwards, except that what needs a controller goes
 * while that still runs. Those stages are negative.
 */
export function pruneStageOf(kind: Kind): number {
  if (traitsOf(kind).stage === 'interceptors' && kind.kind !== 'APIService') return -3;
  if (needsController(kind)) return isCrd(kind) ? -1 : -2;
  return STAGES.length - stageOf(kind);
}

export interface PruneOrder {
  /** By key. Lower ones go first. */
  stages: Map<string, number>;
  /** By key, the objects that are `after` it, and so must be gone before it goes. */
  followers: Map<string, string[]>;
}

/** An object goes in its kind's stage, or else just before the earliest of what it is `after`. */
export function pruneOrderOf(obsolete: ReadonlyMap<string, Entry>): PruneOrder {
  const namesakes = groupBy(obsolete.keys(), (key) => keyIn(key, '*'));
  const targetsOf = (key: string): string[] =>
    (obsolete.get(key)!.after ?? [])
      .flatMap((target) => namesakes.get(target) ?? (obsolete.has(target) ? target : keyIn(target, '')))
      .filter((target) => target !== key && obsolete.has(target));
  const order: PruneOrder = { stages: new Map(), followers: new Map() };
  for (const key of sortTopologically(obsolete.keys(), targetsOf).sorted) {
    let stage = pruneStageOf(obsolete.get(key)!);
    for (const target of targetsOf(key).filter((other) => order.stages.has(other))) {
      stage = Math.min(stage, order.stages.get(target)! - JUST_BEFORE);
      if (!order.followers.has(target)) order.followers.set(target, []);
      order.followers.get(target)!.push(key);
    }
    order.stages.set(key, stage);
  }
  return order;
}

/** Remembers an orphan on the entry of something that it needs, which a later release may drop. */
export function withOrphan(entry: Entry, orphan: Reference): Entry {
  const others = (entry.orphans ?? []).filter((other) => keyOf(other) !== keyOf(orphan));
  return { ...entry, orphans: [...others, bareReference(orphan)].slice(-MAX_ORPHANS) };
}

/** Whether deleting a Namespace or a CRD deletes the other object. */
export function contains(container: KubeObject, other: Reference): boolean {
  if (isCrd(container)) return definitionOf(container).groupKind === groupKindOf(other);
  return isNamespace(container) && container.metadata.name === other.namespace;
}

export const versionIdOf = ({ metadata }: KubeObject): string => `${metadata.uid}/${metadata.resourceVersion}`;

/** `reasonToKeep` is one that the object itself does not show. `renamed` are those whose edits another object now has. */
export function decidePrune(
  entry: Entry,
  live: KubeObject,
  bundleName: string,
  reasonToKeep?: string,
  renamed?: ReadonlySet<string | undefined>,
): PruneDecision {
  const { labels = {}, annotations = {} } = live.metadata;
  const isOn = parseSwitch(annotations[SWITCH]) === true;
  const orphan = (reason: string, switches: Marks['annotations'] = {}): PruneDecision => ({
    action: 'orphan',
    reason,
    marks: {
      labels: { [labelOf(bundleName)]: null },
      annotations: { ...switches, ...withoutMerge(entry, live, bundleName) },
      owner: undefined,
    },
  });

  if (reasonToKeep) return orphan(reasonToKeep);
  // A restore from backup gives the same object a new UID.
  const isRestored = (): boolean => isOn && matchesAsRestored(entry, live);
  if (entry.uid !== undefined && entry.uid !== live.metadata.uid && !isRestored())
    return orphan('somebody else has created it anew');
  if (labels[labelOf(bundleName)] === undefined) return orphan("it does not have the bundle's label");
  if (hasOptedOut(live)) return orphan('the operator has opted out');
  const rolledBack = lostInRollback(entry, live);
  if (rolledBack) return orphan('the operator has taken it over, and rolled it back', rolledBack);
  const operators = operatorsProtection(live);
  if (operators) return orphan(operators);
  if (
    isMerge(annotations[SWITCH]) &&
    !renamed?.has(versionIdOf(live)) &&
    !isKnownUnedited({ entry, live, ownership: parseManagedFields(live, bundleName, entry) })
  )
    return orphan(`it has ${entry.edits ? '' : 'changed, and may have '}the operator's edits, which ${MERGE} keeps`);

  if (entry.mode === 'patch' || labels[labelOf(bundleName)] === 'patch') {
    return entry.prune === false ? orphan(manifestsProtection(entry, live)!) : { action: 'unpatch' };
  }
  if (rivalOwners(live, bundleName).length > 0) return orphan('another bundle claims it');
  if (isBuiltIn(live) && isOn && entry.prune !== false) {
    return orphan('handed back to kube-apiserver', { [APF_SWITCH]: 'true', [SWITCH]: null });
  }
  const manifests = manifestsProtection(entry, live);
  if (manifests) return orphan(manifests);
  return isOn ? { action: 'delete' } : orphan('its switch is missing or invalid');
}

/** The base that an orphan under `merge` or `false` takes along. None if it is another object, or another bundle's. */
export function baseOfOrphan(entry: Entry, live: KubeObject, bundleName: string): string | undefined {
  const { annotations = {}, uid } = live.metadata;
  if (entry.mode === 'patch' || rivalOwners(live, bundleName).length > 0) return undefined;
  if (!isMerge(annotations[SWITCH]) && !hasOptedOut(live) && !lostInRollback(entry, live)) return undefined;
  return entry.uid === uid ? baseIdOf({ live, bundleName, entry }, entry.mode) : annotations[BASE];
}

/** Another bundle that keeps the object must not inherit a patch's conflicts. */
function withoutMerge(entry: Entry, live: KubeObject, bundleName: string): Marks['annotations'] {
  if (entry.mode !== 'patch' || !(entry.after || isMerge(live.metadata.annotations?.[SWITCH]))) return {};
  const { others } = conflictsOf(live, bundleName, entry);
  const base = baseAnnotationOf(bundleName, entry.mode);
  const ours = Object.keys(live.metadata.annotations ?? {}).filter((key) => key.startsWith(base));
  return { ...Object.fromEntries(ours.map((key) => [key, null])), [CONFLICTS]: others.join(',') || null };
}

/** `baseline` is the size of the inventory when pruning last completed. */
export function isMassPrune(count: number, baseline: number): boolean {
  return count > MAX_SMALL_PRUNE && count > baseline / 2;
}

/** `dropped` counts all that have left the bundle, also those that would be orphaned. */
export function isWholeBundle(dropped: number, baseline: number): boolean {
  return baseline >= MIN_WHOLE_BUNDLE && dropped >= baseline;
}
