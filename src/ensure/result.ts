import type { Tier } from '../model/bundle.ts';
import { messageOf } from '../model/errors.ts';
import type { JsonObject } from '../util/json.ts';
import type { Reference } from '../model/object.ts';
import type { ObjectReport, Outcome } from '../model/outcome.ts';

/** An object's content before and after a write, a Secret's values masked. */
export interface Change {
  before: JsonObject | undefined;
  after: JsonObject | undefined;
}

/** How one attempt at one object ended. */
export interface Result extends ObjectReport {
  uid?: string;
  error?: unknown;
  /** It undid what somebody did in the cluster, as opposed to rolling the bundle out. */
  isRepair?: boolean;
  /** It wrote, though no content changed. */
  setsMarks?: boolean;
  /** Admission stored other values than the declared ones. */
  isMutated?: boolean;
  /** The managers of the fields that it overwrote. */
  overwrote?: string[];
  /** The operator's ownership is news. */
  isTakeOver?: boolean;
  /** The rest of the work is a storage version migration. */
  awaitsMigration?: boolean;
  /** Deferred, with part of the bundle's content still to be written. */
  isUnfinished?: boolean;
  /** Dropped once it is logged or turned into a diff. */
  change?: Change;
}

type Subject = Reference & { tier: Tier; source?: string };

export function resultOf(subject: Subject, outcome: Outcome, reason: string, details?: Partial<Result>): Result {
  const { apiVersion, kind, namespace, name, tier, source } = subject;
  return { apiVersion, kind, namespace, name, tier, outcome, reason, source, ...details };
}

export function failureOf(subject: Subject, error: unknown): Result {
  return resultOf(subject, 'failed', messageOf(error), { error });
}

export function reportOf(result: Result): ObjectReport {
  const { apiVersion, kind, namespace, name, tier, outcome, reason, source, diff } = result;
  const optional = { ...(source && { source }), ...(diff !== undefined && { diff }) };
  return { apiVersion, kind, namespace, name, tier, outcome, reason, ...optional };
}
