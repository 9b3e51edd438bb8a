import type { BehindCause, Entry, Prevailing, Tier } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { APF_SWITCH, IGNORE, parseBool, SWITCH } from '../model/names.ts';
import { isSecret, type KubeObject, type Reference } from '../model/object.ts';
import { apfRowInForce } from '../policy/apf.ts';
import { lacksChanges, type Comparison } from '../policy/compare/compare.ts';
import { conflictsOf } from '../policy/merge/conflicts.ts';
import { decideSwitches, isSetToMerge } from '../policy/autoupdate.ts';
import { otherOwnerOf } from '../policy/rivals.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import type { Concern, Findings } from '../policy/health.ts';
import { garbledPointer } from '../policy/fields/ignore.ts';
import { dependsOnAutoscaler, prevailingOf } from '../policy/fields/overridable.ts';
import { parseManagedFields, REPLICAS } from '../policy/fields/ownership.ts';
import { isScaledAnonymously } from '../policy/fields/replicas.ts';
import { recordedEdits } from '../policy/compare/recorded.ts';
import { unique } from '../util/collections.ts';
import { isEmpty, valueAt } from '../util/json.ts';
import { formatPointer } from '../util/pointer.ts';
import { splitPointers } from '../util/pointer.ts';
import { annotateCommand } from './object-names.ts';
import { manifestOf, Reader } from './reader.ts';
import { runsToCompletion } from '../model/pod-spec.ts';

export interface ObjectStatus extends Reference {
  tier: Tier;
  /** `other` is another bundle. */
  owner: 'bundle' | 'operator' | 'other';
  /** Against the content that the server last confirmed. `unknown`: there is none, or the object cannot be read. */
  drift: 'none' | 'changed' | 'missing' | 'unknown';
  /** What needs attention, if anything. */
  attention?: Concern;
  /** The last outcome, if it was failed, held or deferred, or a refused merge. A paused object is deferred. */
  outcome?: string;
  reason?: string;
  /** It is deferred for a pause, and nothing went wrong before that. */
  onlyPaused?: true;
  /** The failure that its own status reports. */
  unhealthy?: string;
  /** Why it cannot be told whether it is as it should be. */
  unknown?: string;
  /** Some change of the selected release is not in it. False only under an opt-out or `ignore`. */
  behind?: boolean;
  behindBecause?: BehindCause;
  /** The JSON Pointers that the bundle or the operator ignores. */
  ignore?: string[];
  /** Of the manifest that it is a copy of. */
  namespaceSelector?: string;
  /** A Job that runs once, and is gone. */
  hasRun?: true;
  prevailing?: Prevailing[];
  /** Under `merge`, JSON Pointers to the operator's edits. */
  edits?: string[];
  /** JSON Pointers to the fields in which the operator's value has kept a release's out. */
  conflicts?: string[];
  /** The kubectl line that takes a suggested object over, or hands it back. */
  command?: string;
}

/** An object's status, before what the inventory has recorded is added. */
type Observation = ObjectStatus & Pick<Findings, 'found'>;

export async function observe(reader: Reader, entry: Entry): Promise<Observation> {
  let seen: ObjectStatus = { ...statusOf(entry, undefined, reader.bundleName), drift: 'unknown' };
  try {
    const live = await reader.live(entry);
    seen = statusOf(entry, live, reader.bundleName);
    const ignore = ignoredPointers(entry, live);
    if (ignore.length > 0) seen.ignore = ignore;
    if (entry.namespaceSelector !== undefined) seen.namespaceSelector = entry.namespaceSelector;
    if (!live) return { ...seen, ...(await judgeMissing(reader, entry)) };
    if (seen.owner === 'other') return { ...seen, ...unknown('another bundle has taken it') };
    const isOptedOut = seen.owner === 'operator';
    let compared: Promise<Comparison | undefined> | undefined;
    const compare = (): Promise<Comparison | undefined> => (compared ??= compareWithRelease(reader, entry, live));
    if (!isOptedOut) seen.conflicts = await currentConflicts(entry, live, seen, compare);
    Object.assign(seen, await judgeBehind(entry, seen, compare));
    return isOptedOut ? seen : { ...seen, ...(await judgeKept(reader, entry, live, seen, compare)) };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    return { ...seen, ...unknown(error.message) };
  }
}

const unknown = (why: string): Partial<Observation> => ({ found: 'unknown', unknown: why });

function ignoredPointers({ tier, ignore }: Entry, live: KubeObject | undefined): string[] {
  return unique([...ignore, ...(tier === 'mandatory' ? [] : splitPointers(live?.metadata.annotations?.[IGNORE]))]);
}

async function judgeMissing(reader: Reader, entry: Entry): Promise<Partial<Observation>> {
  if (await reader.isExcused(entry))
    return { outcome: 'deferred', reason: 'it is optional, and cannot exist in this cluster' };
  if (!runsToCompletion(entry) || entry.manifest === undefined) return { found: 'missing' };
  const stored = (await reader.release(entry)) ?? (await reader.stored(entry, entry.manifest));
  if (!stored) return unknown('it does not exist, and may have deleted itself: its manifest is not stored');
  return hasAlreadyRun(manifestOf(entry, stored), entry) ? { hasRun: true } : { found: 'missing' };
}

type Compare = () => Promise<Comparison | undefined>;

/** One that has left the bundle is compared with what it last followed. */
async function compareWithRelease(reader: Reader, entry: Entry, live: KubeObject): Promise<Comparison | undefined> {
  const release =
    (await reader.release(entry)) ?? (entry.manifest && (await reader.stored(entry, entry.manifest, live)));
  return release ? (await reader.compare(entry, live, release)).comparison : undefined;
}

/** The annotation is as of the last pass. If the object has changed since, these are what the next pass will find. */
export async function currentConflicts(
  entry: Entry,
  live: KubeObject,
  { conflicts, drift, owner }: ObjectStatus,
  compare: Compare,
): Promise<string[] | undefined> {
  const isCurrent = drift === 'none' && !entry.operatorOwned && (conflicts !== undefined || !entry.conflicts);
  // Only a pass has the values of a Secret's release.
  if (isCurrent || owner !== 'bundle' || isSecret(entry) || !isSetToMerge(entry, live)) return conflicts;
  const comparison = await compare();
  if (!comparison?.isBaseKnown) return conflicts;
  return isEmpty(comparison.conflicts) ? undefined : Object.keys(comparison.conflicts);
}

async function judgeBehind(entry: Entry, seen: ObjectStatus, compare: Compare): Promise<Partial<ObjectStatus>> {
  const because = (cause: BehindCause): Partial<ObjectStatus> => ({ behind: true, behindBecause: cause });
  const isOptedOut = seen.owner === 'operator';
  if (!isOptedOut && (seen.conflicts || entry.problem?.outcome === 'operator-owned')) return because('conflict');
  if (entry.behind === 'waiting' && !isOptedOut) return because('waiting');
  // A cause that the last pass found may have gone since, while the change has yet to arrive.
  if (!isOptedOut && !seen.ignore && !entry.behind) return {};
  // Only a pass has the values of a Secret's release.
  if (isSecret(entry) && entry.behind && isOptedOut) return because('opt-out');
  const comparison = await compare();
  if (!comparison) return entry.behind ? because(entry.behind) : {};
  if (!lacksChanges(comparison)) return isOptedOut || seen.ignore ? { behind: false } : {};
  return because(isOptedOut ? 'opt-out' : comparison.withheld.some(({ conflict }) => !conflict) ? 'ignore' : 'waiting');
}

/** Finds the drift, or the merged edits, of an object that follows the bundle. */
async function judgeKept(
  reader: Reader,
  entry: Entry,
  live: KubeObject,
  { drift, ignore }: ObjectStatus,
  compare: Compare,
): Promise<Partial<Observation>> {
  const ownership = parseManagedFields(live, reader.bundleName, entry);
  const autoscaler = dependsOnAutoscaler(entry, live, ownership)
    ? await reader.cache.autoscalers.find(entry, undefined)
    : 'unknown';
  const prevailing = prevailingOf(entry, live, ownership, autoscaler);
  const findEdits = async (): Promise<string[] | undefined> => {
    const comparison = await compare();
    return comparison?.isBaseKnown ? comparison.edits : undefined;
  };
  const judge = async (): Promise<Partial<Observation>> => {
    if (isSetToMerge(entry, live)) {
      const edits = recordedEdits({ entry, live, ownership }) ?? (await findEdits());
      if (!edits) return unknown('its edits cannot be told: the manifest that it last followed is not stored');
      return edits.length > 0 ? { edits } : {};
    }
    if (drift === 'unknown') return entry.problem ? {} : unknown('no pass has confirmed its content yet');
    // The fingerprint leaves out replicas that may be an autoscaler's, and that can go with no change to the object.
    const mayBeScaled =
      autoscaler === 'none' || (isScaledAnonymously(live, ownership) && valueAt(live, REPLICAS) === 0);
    if (drift === 'none' && mayBeScaled && (await compare())?.edits.includes(formatPointer(REPLICAS)))
      return { drift: 'changed', found: 'drifted' };
    // A new `ignore` changes the fingerprint, although nothing may be left to undo.
    const isDrifted = drift === 'changed' && !(ignore && !entry.edits && (await findEdits())?.length === 0);
    return isDrifted ? { found: 'drifted' } : {};
  };
  return { ...(prevailing.length > 0 && { prevailing }), ...(await judge()) };
}

export function statusOf(entry: Entry, live: KubeObject | undefined, bundleName: string): ObjectStatus {
  const { apiVersion, kind, namespace, name, tier } = entry;
  const subject = { apiVersion, kind, namespace, name, tier };
  if (!live) return { ...subject, owner: 'bundle', drift: 'missing' };
  if (otherOwnerOf(live, bundleName, entry, { wasKept: entry.manifest !== undefined }))
    return { ...subject, owner: 'other', drift: 'unknown' };

  const recorded = recordedEdits({ entry, live, ownership: parseManagedFields(live, bundleName, entry) });
  const untouched = recorded?.length === 0;
  const conflicts = conflictsOf(live, bundleName, entry).own;
  const { follows } = decideSwitches(entry, live, apfRowInForce(live), { adopting: false, untouched });
  const isOperators = !follows || garbledPointer(entry, live) !== undefined;
  return {
    ...subject,
    owner: isOperators ? 'operator' : 'bundle',
    drift: entry.content === undefined ? 'unknown' : recorded ? 'none' : 'changed',
    ...(conflicts.length > 0 && !isOperators && { conflicts }),
    ...(tier === 'suggested' && { command: switchCommand(entry, live, isOperators) }),
  };
}

function switchCommand(entry: Entry, live: KubeObject, value: boolean): string {
  const annotations = live.metadata.annotations ?? {};
  const isStock = apfRowInForce(live) === 'stock';
  const isOffByServers = apfRowInForce(live) === 'other' && parseBool(annotations[APF_SWITCH]) === false;
  // The server deletes an object that is not built in once its own switch is true, so that one is only removed.
  const changes = [`${isStock ? APF_SWITCH : SWITCH}=${value}`, ...(isOffByServers ? [`${APF_SWITCH}-`] : [])];
  if (garbledPointer(entry, live) !== undefined) changes.push(`${IGNORE}-`);
  return annotateCommand(entry, changes);
}
