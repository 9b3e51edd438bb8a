import type { Entry, Manifest, Tier } from '../model/bundle.ts';
import { AbsentError, messageOf, PausedError } from '../model/errors.ts';
import { isSecret, type KubeObject, type Metadata, type Reference } from '../model/object.ts';
import type { ObjectReport, Outcome } from '../model/outcome.ts';
import type { Wait } from '../model/wait.ts';
import { maskValues } from '../observe/redact.ts';
import { contentOf } from '../policy/fields/content.ts';
import type { Comparison } from '../policy/compare/compare.ts';
import type { Target } from '../policy/fields/target.ts';
import type { JsonObject } from '../util/json.ts';

/** An object's content before and after a write, a Secret's values masked. */
export interface Change {
  before: JsonObject | undefined;
  after: JsonObject | undefined;
  /** Set if the write may have overwritten somebody else's content. */
  historyInput?: HistoryInput;
}

/** What the history makes a record of, later. Nothing in it is masked, so it must reach no log or report. */
export type HistoryInput =
  | { type: 'overwritten'; manifest: Manifest; target: Target; written: KubeObject }
  | { type: 'conflict'; live: KubeObject; written: KubeObject; comparison: Comparison }
  /** For a patch, `unpatched` is the object afterwards, and `declared` has the patch's labels and annotations. */
  | { type: 'pruned'; live: KubeObject; declared: KubeObject; unpatched?: KubeObject }
  | {
      type: 'deleted';
      manifest: Manifest;
      entry: Entry | undefined;
      lastSeen: KubeObject | undefined;
      created: KubeObject;
    };

export type Next =
  | { state: 'done' }
  /** Whether it is retried depends on the class of the error. */
  | { state: 'failed'; error: unknown }
  | { state: 'again'; afterMs: number };

/** The object as it was when the server last refused its merge. */
export interface RefusedMerge {
  content: string;
  at: number;
  comparison: Comparison;
  reason: string;
}

/** What one reconcile of an object passes to the next, for as long as its manifest and this process stay the same. */
export interface Memo {
  /** Admission has been seen to change a declared value. */
  isAdmissionChecked?: boolean;
  /** The patch of our label or switch that admission undid. */
  refusedMarks?: { uid: string | undefined; patch: JsonObject };
  /** The operator has taken over the object, or fields of it; and since when it has been missing. */
  takenOver?: { lastSeen?: KubeObject; missingSince?: number };
  refusedMerge?: RefusedMerge;
  /** The UID and generation of a CRD whose dropped versions are no longer in use. */
  migrated?: string;
  /** The manifest that the object follows while this one waits for another. */
  applied?: Manifest;
  /** Under a watch: with just these three, it needed nothing. */
  seen?: { manifest: Manifest; live: KubeObject; entry: Entry };
  /** The labels and annotations that others had on an object that is being recreated. */
  carried?: { uid: string | undefined; metadata: Pick<Metadata, 'labels' | 'annotations'> };
}

/** All that came of reconciling one object. */
export interface Result extends Omit<ObjectReport, 'behind' | 'overwritten'> {
  next: Next;
  /** Why part of the manifest is still to be written. It can keep obsolete objects from being pruned. */
  wait?: Wait;
  /** Of a CRD: discovery has shown that already. */
  isServed?: true;
  /** The new inventory entry. Absent if it stays as it is. */
  entry?: Entry;
  memo?: Memo;
  uid?: string;
  hasWritten?: boolean;
  change?: Change;
  /** In a plan: from the object to what it would be if nothing were ignored. */
  keptByIgnore?: Change;
  /** In a plan: from the operator's side of its conflicts to the release's. */
  inConflict?: Change;
  /** What a write that broke off, or whose answer was lost, may have changed all the same. */
  unconfirmedChange?: Change;
  /** Its reason says no more than that it matches the bundle. */
  isMatch?: boolean;
  /** It undid what somebody did in the cluster, as opposed to rolling the bundle out. */
  isRepair?: boolean;
  /** The managers of the fields that it overwrote. */
  overwrote?: string[];
  /** It is deferred for a pause, its own or that of an object that it needs. */
  isPaused?: boolean;
  /** It is optional, and deferred as it cannot exist in this cluster. */
  isAbsent?: boolean;
  /** Admission stored other values than the declared ones. */
  isMutated?: boolean;
  /** The operator has taken it over since the last result. */
  isTakeOver?: boolean;
  /** Those of its conflicts that this write has added. */
  newConflicts?: string[];
  /** Its edits have kept the whole release out. */
  hasMissedRelease?: boolean;
  /** About the operator's annotations. */
  warnings?: { message: string; isNew: boolean }[];
  /** A CRD has objects in several versions. */
  hasMixedStorage?: boolean;
  /** The keys of what an orphan is in, or uses. */
  orphanNeeds?: string[];
  /** The pod that still uses it. */
  pod?: Pick<Reference, 'namespace' | 'name'>;
}

type Subject = Reference & { tier: Tier; source?: string; isOptional?: boolean };

const DONE: Next = { state: 'done' };

export function resultOf(subject: Subject, outcome: Outcome, reason: string, details?: Partial<Result>): Result {
  const { apiVersion, kind, namespace, name, tier, source } = subject;
  return { apiVersion, kind, namespace, name, tier, outcome, reason, source, next: DONE, ...details };
}

export function failureOf(subject: Subject, error: unknown): Result {
  if (error instanceof PausedError) return resultOf(subject, 'deferred', error.message, { isPaused: true });
  if (error instanceof AbsentError && subject.isOptional)
    return resultOf(subject, 'deferred', `it is optional, and ${error.summary}`, { isAbsent: true });
  return resultOf(subject, 'failed', messageOf(error), { next: { state: 'failed', error } });
}

export function errorOf(result: Result | undefined): unknown {
  return result?.next.state === 'failed' ? result.next.error : undefined;
}

export function reportOf(result: Result): ObjectReport {
  const { apiVersion, kind, namespace, name, tier, outcome, reason, source, prevailing, behindBecause } = result;
  return {
    apiVersion,
    kind,
    namespace,
    name,
    tier,
    outcome,
    reason,
    ...(source && { source }),
    ...(prevailing && { prevailing }),
    ...editsIn(result),
    ...(outcome === 'updated' &&
      (result.isRepair || result.overwrote?.length) && { overwritten: result.overwrote ?? [] }),
    ...(result.recreated && { recreated: true }),
    ...(behindBecause && { behind: true, behindBecause }),
  };
}

export function editsIn(result: Result | undefined): Pick<Result, 'edits' | 'conflicts'> {
  const { edits, conflicts } = result ?? {};
  return { ...(edits?.length && { edits }), ...(conflicts?.length && { conflicts }) };
}

/** From an object to its repaired form. Both sides cover the same labels and annotations. */
export function changeOf({ live, desired, ownership }: Target, repaired: KubeObject): Change {
  const [before, after] = [live, repaired].map((object) => contentOf(object, ownership.ours, desired.content));
  return masked(live, { before, after });
}

/** From nothing to the manifest's content. */
export function changeOfCreation(body: KubeObject): Change {
  return masked(body, { before: undefined, after: contentOf(body, undefined, body) });
}

/** The history needs its input even where there is no diff to show. */
export function withHistoryInput(change: Change | undefined, historyInput: HistoryInput): Change {
  return { before: undefined, after: undefined, ...change, historyInput };
}

export function masked(object: KubeObject, change: Change): Change {
  if (!isSecret(object)) return change;
  const [before, after] = maskValues(change.before ?? {}, change.after ?? {});
  return { before, after };
}
