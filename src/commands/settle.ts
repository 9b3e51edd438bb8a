import { resolvedDraft } from '../controller/history/drafts.ts';
import { ApiError, isStale } from '../kube/api-error.ts';
import type { Entry, Manifest } from '../model/bundle.ts';
import { ClusterError, isTransient, messageOf } from '../model/errors.ts';
import type { HistoryRecord } from '../model/history.ts';
import { CONFLICTS } from '../model/names.ts';
import { describe, isSecret, type KubeObject, type Reference } from '../model/object.ts';
import type { Outcome } from '../model/outcome.ts';
import { redactMessage } from '../observe/redact.ts';
import { digestsAnnotationOf } from '../policy/compare/base.ts';
import { comparedContentOf } from '../policy/compare/content.ts';
import type { Settlement } from '../policy/compare/resolution.ts';
import { digestsOfLiveValues } from '../policy/compare/secret.ts';
import { isMark } from '../policy/fields/content.ts';
import { retained } from '../policy/history/retention.ts';
import { conflictsOf } from '../policy/merge/conflicts.ts';
import type { Side } from '../policy/merge/kind.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import { reconcile } from '../reconcile/reconcile.ts';
import { errorOf, type Result } from '../reconcile/result.ts';
import { newRecordId } from '../state/history.ts';
import { OtherBundles } from '../state/other-bundles.ts';
import type { StateLocation } from '../state/store.ts';
import * as clock from '../util/clock.ts';
import { isEmpty, isEqual, type Json } from '../util/json.ts';
import type { Installed } from './installed.ts';
import type { Reader } from './reader.ts';

/** The writes of `resolve`. */

/** An object in conflict, as it was read when the conflicts were found. */
export interface Subject extends Installed {
  location: StateLocation;
  revision: string;
  reader: Reader;
  cluster: Cluster;
  entry: Entry;
  live: KubeObject;
}

export interface Settled {
  /** `updated`, `unchanged` if its content is, or `deferred` if the release has yet to go in. */
  outcome: Outcome;
  /** What it still waits for. */
  reason?: string;
  /** Those that are left. */
  conflicts: string[];
  /** The ID of the history's record of the operator's values. */
  record?: string;
}

const CHANGED = 'it has changed meanwhile, so look at `kube-ensure diff` again';
const NEXT_PASS = "the release's values are not stored, so `run` or the next `once` writes them";

export const refusal = (object: Reference, why: string): ClusterError =>
  new ClusterError('terminal', `${describe(object)} is not resolved: ${why}`);

export const changedMeanwhile = (object: Reference): ClusterError => refusal(object, CHANGED);

/** Reconciles the object with its conflicts settled. With `isWaiting`, the manifest is an earlier release's. */
export async function settleByMerge(
  subject: Subject,
  manifest: Manifest,
  settlement: Settlement,
  isWaiting: boolean,
): Promise<Settled> {
  const { state, cluster, entry, retry } = subject;
  const record = await recordEdit(subject, manifest, settlement);
  const { result, mayHaveWritten, recorded } = await reconcileSettled(subject, manifest, settlement);
  const { outcome, reason, conflicts = [], behindBecause, wait } = result;
  const isStillHeld = wait?.on === 'conflict' && settlement.resolution.side === 'ours';
  if (outcome !== 'updated' && outcome !== 'unchanged' && !isStillHeld) {
    const kept = record ? `; the history's record ${record.id} has your values` : '';
    if (mayHaveWritten) throw new ClusterError('terminal', `${describe(entry)} may not be resolved: ${reason}${kept}`);
    if (record) await state.history.withdraw(record).catch(warning(subject, 'the history'));
    throw refusal(entry, reason);
  }

  const problem = isWaiting ? entry.problem : wait && { outcome, reason };
  const behind = isWaiting ? entry.behind : behindBecause;
  await saveEntry(subject, recorded, { ...(result.entry ?? recorded), problem, behind });
  if (record) {
    // `undo` must know the release's values as the server has stored them.
    const complete = async (): Promise<unknown> => {
      const written = await (await cluster.open(manifest)).get();
      const draft = written && resolvedDraft(subject.location.name, subject.live, manifest, settlement, written);
      return draft && state.history.append([{ ...record, before: draft.before, after: draft.after }]);
    };
    await retry(complete).catch(warning(subject, 'the history'));
  }
  return { outcome: problem ? 'deferred' : outcome, reason: problem?.reason, conflicts, record: record?.id };
}

/** Saves the operator's values before the write that replaces them. Undefined if none go. */
async function recordEdit(
  { connection, state, location, entry, live, retry }: Subject,
  manifest: Manifest,
  settlement: Settlement,
): Promise<HistoryRecord | undefined> {
  const draft = connection.options.history && resolvedDraft(location.name, live, manifest, settlement);
  if (!draft) return undefined;
  const id = newRecordId();
  // Another command may be settling the same object, and must not take this record for its own.
  const record = { ...draft, id, event: draft.event + id, time: clock.wallTime().toISOString() };
  const unkept = (why: string): ClusterError =>
    refusal(entry, `your values cannot be kept for \`undo\`: ${why}; pass --no-history to give them up`);
  if (retained([record])[0]!.omitted) throw unkept('they are too large for the history');
  const all = await retry(() => state.history.append([record])).catch((error: unknown) => {
    throw error instanceof ClusterError ? unkept(error.message) : error;
  });
  const saved = all.find(({ event, omitted }) => event === record.event && !omitted);
  if (!saved) throw unkept('the history is full');
  return saved;
}

/** `recorded` is the entry that the inventory has by now. */
async function reconcileSettled(
  { connection, state, signal, retry, location, revision, cluster, entry, live }: Subject,
  manifest: Manifest,
  { resolution }: Settlement,
): Promise<{ result: Result; mayHaveWritten: boolean; recorded: Entry }> {
  // A new status does not change a conflict.
  const basisOf = (object: KubeObject): Json => [
    object.metadata.uid ?? '',
    comparedContentOf(object, [manifest.body]),
    Object.entries(object.metadata.annotations ?? {}).filter(([key]) => isMark(key)),
  ];
  const changed = new ClusterError('terminal', CHANGED);
  let recorded = entry;
  let mayHaveWritten = false;
  const request = {
    ...{
      manifest,
      resolution,
      revision,
      entry,
      cluster,
      needs: [],
      memo: {},
      isRetry: true,
      manifests: () => [manifest],
    },
    findObsolete: () => [],
    findRival: () => state.peers.findRival(signal),
    storedManifests: () => Promise.resolve(state.manifests),
    precondition(now: KubeObject | undefined) {
      if (!now || !isEqual(basisOf(now), basisOf(live))) throw changed;
    },
    recordCreation: () => Promise.reject(new ClusterError('terminal', 'it would have to be recreated')),
    async recordAhead(fields: Partial<Entry>) {
      const next = { ...recorded, ...fields };
      if (!(await state.inventory.replaceEntry(revision, recorded, next))) throw changed;
      recorded = next;
    },
  };
  const settings = {
    ...{ bundleName: location.name, adopt: false, owner: undefined, diffs: false },
    otherBundles: new OtherBundles(connection.client, location),
    digestKey: () => state.inventory.uid,
  };
  const result = await retry(async () => {
    const tried = await reconcile(request, settings);
    const error = errorOf(tried);
    // A refused merge may have written its annotations, but no content.
    mayHaveWritten ||= isTransient(error) || (tried.hasWritten === true && tried.outcome !== 'operator-owned');
    if (isTransient(error)) throw error;
    return tried;
  });
  return { result, mayHaveWritten, recorded };
}

/**
 * For an object whose release is not stored, as a Secret's values never are. The operator's value is in it already. To
 * give that up, it becomes the base's, and the next pass saves and replaces it like any value that a release changes.
 */
export async function settleByAnnotation(subject: Subject, side: Side, pointers: readonly string[]): Promise<Settled> {
  const { reader, cluster, entry, live, retry } = subject;
  const { own, others } = conflictsOf(live, reader.bundleName, entry);
  const conflicts = own.filter((pointer) => !pointers.includes(pointer));
  const annotations: Record<string, string | null> = { [CONFLICTS]: [...others, ...conflicts].join(',') || null };
  if (side === 'theirs') {
    const digests = isSecret(entry) && digestsOfLiveValues(reader.observedOf(entry, live), pointers);
    if (!digests) throw refusal(entry, "the release's values are not stored: set the fields to them by hand");
    annotations[digestsAnnotationOf(reader.bundleName, entry.mode)] = digests;
  }
  await retry(async () => {
    const client = await cluster.open({ ...entry, apiVersion: live.apiVersion });
    // The read also has the write check the selected revision and the pauses again.
    await client.get();
    await client.patchMetadata(live, { annotations });
  }).catch((error: unknown) => {
    if (!(error instanceof ApiError)) throw error;
    throw isStale(error) ? changedMeanwhile(entry) : refusal(entry, redactMessage(error.message, [live]));
  });

  const left = Object.fromEntries(Object.entries(entry.conflicts ?? {}).filter(([it]) => conflicts.includes(it)));
  const problem = side === 'theirs' ? { outcome: 'deferred', reason: NEXT_PASS } : entry.problem;
  const isIgnoring = entry.withheld?.some(({ conflict }) => conflict === undefined);
  const behind = conflicts.length > 0 ? 'conflict' : problem ? 'waiting' : isIgnoring ? 'ignore' : undefined;
  await saveEntry(subject, entry, { ...entry, problem, behind, conflicts: isEmpty(left) ? undefined : left });
  return problem ? { outcome: 'deferred', reason: problem.reason, conflicts } : { outcome: 'unchanged', conflicts };
}

/** An instance that has recorded the object since knows better. */
async function saveEntry(subject: Subject, expected: Entry, next: Entry): Promise<void> {
  const { state, revision, retry } = subject;
  await retry(() => state.inventory.replaceEntry(revision, expected, next)).catch(warning(subject, 'the inventory'));
}

/** For a failure that leaves the outcome as it is. */
const warning =
  ({ connection, entry }: Subject, what: string) =>
  (error: unknown): void =>
    connection.options.logger.warn({}, `${describe(entry)}: cannot update ${what}: ${messageOf(error)}`);
