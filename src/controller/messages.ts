import { MERGE, SWITCH } from '../model/names.ts';
import { describe } from '../model/object.ts';
import { isFailure, type Outcome } from '../model/outcome.ts';
import type { EventSpec } from '../observe/events.ts';
import type { Change, Result } from '../reconcile/result.ts';
import { differences, stringifyJson } from '../util/json.ts';
import { formatPointer } from '../util/pointer.ts';

/** What the logs and Events say about a result. */

export type Verbosity = 'failures' | 'overwrites' | 'changes';

const MAX_NAMED_FIELDS = 5;
// An Event is cut at 1000 characters, and must keep its last sentence.
const MAX_PART_LENGTH = 350;

const EVENT_REASONS: Partial<Record<Outcome, string>> = {
  pruned: 'Pruned',
  orphaned: 'Orphaned',
  failed: 'Failed',
  held: 'Held',
};

/** The log level of a result that is not a failure. */
export function levelOf(result: Result, logs: Verbosity): 'warn' | 'info' | 'debug' {
  const { outcome } = result;
  if (result.isRepair || result.isMutated || result.hasMissedRelease || result.overwrote?.length) return 'warn';
  const isRoutine = logs === 'changes' ? outcome === 'created' || result.isPaused : outcome !== 'updated';
  return isRoutine ? 'debug' : 'info';
}

/** Undefined if the result gets no Event. */
export function eventOf(result: Result, hasHistory: boolean): EventSpec | undefined {
  const { outcome, isRepair, isTakeOver } = result;
  const reason = isRepair ? 'Repaired' : isTakeOver ? 'TakenOver' : EVENT_REASONS[outcome];
  if (!reason) return undefined;
  const type = isRepair || isFailure(outcome) ? 'Warning' : 'Normal';
  const message = isRepair && outcome === 'updated' ? explainRepair(result, hasHistory) : result.reason;
  return { about: result, type, reason, message };
}

export function explainConflicts(pointers: readonly string[]): string {
  return (
    `the operator and a release have both changed ${pointers.join(', ')}, and the operator's value stays: ` +
    '`kube-ensure diff` shows both sides, and `kube-ensure resolve` takes one'
  );
}

export function describeWithSource(result: Result): string {
  return result.source ? `${result.source}: ${describe(result)}` : describe(result);
}

function explainRepair({ reason, change, tier }: Result, hasHistory: boolean): string {
  const fields = differences(change?.before, change?.after).map(({ path }) => formatPointer(path));
  const rest = fields.length > MAX_NAMED_FIELDS ? ` and ${fields.length - MAX_NAMED_FIELDS} more` : '';
  const clip = (text: string): string => (text.length > MAX_PART_LENGTH ? `${text.slice(0, MAX_PART_LENGTH)}…` : text);
  const wayOut =
    tier === 'mandatory'
      ? 'It is mandatory: to keep an edit for a while, first run `kube-ensure pause`.'
      : `To keep an edit, first annotate it with ${SWITCH}=${MERGE}.`;
  const named = clip(fields.slice(0, MAX_NAMED_FIELDS).join(', '));
  return `${clip(reason)}: ${named}${rest}. ${wayOut}${hasHistory ? ' `kube-ensure history` has this one.' : ''}`;
}

export function fieldsOf({ kind, namespace, name, outcome }: Result): object {
  return { object: { kind, namespace, name }, outcome };
}

/** Each value in full, so that an overwritten edit can be put back from the log. */
export function listDifferences({ before, after }: Change): string {
  const line = (sign: string, pointer: string, value: unknown): string[] =>
    value === undefined ? [] : [`${sign} ${pointer}: ${stringifyJson(value)}`];
  return differences(before, after)
    .flatMap((change) => [
      ...line('-', formatPointer(change.path), change.before),
      ...line('+', formatPointer(change.path), change.after),
    ])
    .join('\n');
}
