import type { Access } from '../kube/auth/credentials.ts';
import type { Entry, Prevailing, Tier } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { APF_SWITCH, IGNORE, parseBool, SWITCH } from '../model/names.ts';
import { groupKindOf, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { apfRowInForce } from '../policy/apf.ts';
import { baseIdOf } from '../policy/merge/base.ts';
import { editedFields, manifestOf } from '../policy/merge/comparison.ts';
import { conflictsOf } from '../policy/merge/conflicts.ts';
import { decideSwitches, hasAlreadyRun } from '../policy/decide.ts';
import { isSetToMerge } from '../policy/merge/decide-merge.ts';
import { concernOf, problemOf, type Concern, type Findings } from '../policy/health.ts';
import { garbledPointer } from '../policy/fields/ignore.ts';
import { dependsOnAutoscaler, prevailingOf } from '../policy/fields/overridable.ts';
import { rivalOwners, surveyOwnership } from '../policy/fields/ownership.ts';
import type { Pause } from '../policy/pause.ts';
import { recordedEdits } from '../policy/merge/provenance.ts';
import type { Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { unique } from '../util/collections.ts';
import { splitPointers } from '../util/pointer.ts';
import { isBehind } from './behind.ts';
import { findExpected } from './expected.ts';
import { damaged, notInstalled, withInstalled } from './installed.ts';
import { liveInstances } from './instances.ts';
import { annotateCommand, findNamed, type Named } from './object-names.ts';
import type { Options } from './options.ts';
import { Reader } from './reader.ts';

export interface ObjectStatus extends Reference {
  tier: Tier;
  /** `other` is another bundle. */
  owner: 'bundle' | 'operator' | 'other';
  /** Against the content that the server last confirmed. `unknown`: there is none, or the object cannot be read. */
  drift: 'none' | 'changed' | 'missing' | 'unknown';
  /** What needs attention, if anything. */
  attention?: Concern;
  /** The last outcome, if it was failed, held or deferred. A paused object is deferred. */
  outcome?: string;
  reason?: string;
  /** Why it cannot be told whether it is as it should be. */
  unknown?: string;
  /** The bundle has changed something that an opt-out or `ignore` keeps from it. Absent if not known. */
  behind?: boolean;
  /** The JSON Pointers that the bundle or the operator ignores. */
  ignore?: string[];
  /** Of the manifest that it is a copy of. */
  namespaceSelector?: string;
  /** A Job that has deleted itself, as its manifest asks. */
  hasRun?: true;
  prevailing?: Prevailing[];
  /** Under `merge`, JSON Pointers to the operator's edits. */
  edits?: string[];
  /** JSON Pointers to the fields in which the operator's value has kept a release's out. */
  conflicts?: string[];
  /** The kubectl line that takes a suggested object over, or hands it back. */
  command?: string;
}

export interface Status extends Selection {
  bundle: string;
  /** Every object could be judged, and none needs attention. */
  healthy: boolean;
  /** A live instance has the selected revision. */
  enforced: boolean;
  pauses: Pause[];
  warnings: string[];
  instances: (Selection & { id: string; selected: boolean; renewedAt: string | undefined })[];
  objects: ObjectStatus[];
}

/** An object's status, before what the inventory has recorded is added. */
type Sighting = ObjectStatus & Pick<Findings, 'found'>;

/** How a bundle stands, from the cluster alone. */
export function status(location: StateLocation, access: Access, options: Options, named?: Named): Promise<Status> {
  return withInstalled(location, access, options, async (installed) => {
    const { connection, state, retry } = installed;
    const { selection, snapshot, pauses } = state.inventory;
    if (!selection) throw notInstalled(location);
    if (snapshot?.isDamaged) throw damaged(location);
    const { entries: all, releases, warnings } = await findExpected(installed);
    const entries = named?.names.length
      ? await retry(() => findNamed(all, named.names, named.namespace, connection.discovery))
      : all;
    const reader = new Reader(installed, location.name, entries, releases);

    const [sightings, live] = await Promise.all([
      retry(() => Promise.all(entries.map((entry) => look(reader, entry)))),
      liveInstances(installed, state.leases),
    ]);
    const objects = sightings.map(({ found, ...object }, index): ObjectStatus => {
      const problem = problemOf(entries[index]!, pauses.of(keyOf(object)));
      const attention = concernOf({ found, outcome: problem?.outcome, conflicts: object.conflicts });
      return { ...object, ...(attention && { attention }), ...problem };
    });
    const instances = live.map(({ id, revision, version, renewedAt }) => ({
      ...{ id, revision, version },
      selected: revision === selection.revision,
      renewedAt,
    }));
    const unaware = pauses.inForce.length > 0 ? live.filter((record) => record.pauses === undefined) : [];
    return {
      ...{ bundle: location.name, ...selection },
      healthy: objects.every(({ attention }) => !attention),
      enforced: instances.some(({ selected }) => selected),
      pauses: pauses.inForce,
      warnings: [
        ...warnings,
        ...pauses.problems,
        ...unaware.map(({ id }) => `the instance ${id} may write to what is paused: its release knows no pauses`),
      ],
      instances,
      objects,
    };
  });
}

async function look(reader: Reader, entry: Entry): Promise<Sighting> {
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
    const behind = isOptedOut || seen.ignore ? await isBehind(reader, entry, live, isOptedOut) : undefined;
    if (behind !== undefined) seen.behind = behind;
    return isOptedOut ? seen : { ...seen, ...(await judgeKept(reader, entry, live, seen)) };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    return { ...seen, ...unknown(error.message) };
  }
}

const unknown = (why: string): Partial<Sighting> => ({ found: 'unknown', unknown: why });

function ignoredPointers({ tier, ignore }: Entry, live: KubeObject | undefined): string[] {
  return unique([...ignore, ...(tier === 'mandatory' ? [] : splitPointers(live?.metadata.annotations?.[IGNORE]))]);
}

async function judgeMissing(reader: Reader, entry: Entry): Promise<Partial<Sighting>> {
  if (await reader.isExcused(entry))
    return { outcome: 'deferred', reason: 'it is optional, and cannot exist in this cluster' };
  if (groupKindOf(entry) !== 'Job.batch' || entry.manifest === undefined) return { found: 'missing' };
  const stored = (await reader.release(entry)) ?? (await reader.version(entry, entry.manifest));
  if (!stored) return unknown('it does not exist, and may have deleted itself: its manifest is not stored');
  return hasAlreadyRun(manifestOf(entry, stored), entry) ? { hasRun: true } : { found: 'missing' };
}

/** For an object that follows the bundle. */
async function judgeKept(
  reader: Reader,
  entry: Entry,
  live: KubeObject,
  { drift, ignore }: ObjectStatus,
): Promise<Partial<Sighting>> {
  const ownership = surveyOwnership(live, reader.bundleName, entry.mode);
  const autoscaler = dependsOnAutoscaler(entry, live, ownership)
    ? await reader.cache.autoscalers.find(entry, undefined)
    : 'unknown';
  const prevailing = prevailingOf(entry, live, ownership, autoscaler);
  const findEdits = async (): Promise<string[] | undefined> => {
    const base = await reader.version(entry, baseIdOf(live, reader.bundleName, entry.mode, entry));
    return base && editedFields(await reader.subject(entry, live, [base]), base);
  };
  const judge = async (): Promise<Partial<Sighting>> => {
    if (isSetToMerge(entry, live)) {
      const edits = recordedEdits(entry, live, ownership) ?? (await findEdits());
      if (!edits) return unknown('its edits cannot be told: the manifest that it last followed is not stored');
      return edits.length > 0 ? { edits } : {};
    }
    if (drift === 'unknown') return entry.problem ? {} : unknown('no pass has confirmed its content yet');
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
  if (entry.mode !== 'patch' && rivalOwners(live, bundleName).length > 0)
    return { ...subject, owner: 'other', drift: 'unknown' };

  const recorded = recordedEdits(entry, live, surveyOwnership(live, bundleName, entry.mode));
  const untouched = recorded?.length === 0;
  const conflicts = conflictsOf(live, bundleName, entry).own;
  const { follows } = decideSwitches(entry, live, apfRowInForce(live), { adopting: false, untouched });
  const isOperators = !follows || garbledPointer(entry, live) !== undefined;
  return {
    ...subject,
    owner: isOperators ? 'operator' : 'bundle',
    drift: entry.content === undefined ? 'unknown' : recorded ? 'none' : 'changed',
    ...(conflicts.length > 0 && { conflicts }),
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
