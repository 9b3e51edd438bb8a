import { waitAtMost } from '../util/async.ts';
import { differences, stringifyJson } from '../util/json.ts';
import { describe, type Reference } from '../model/object.ts';
import { isChange, isFailure, totals } from '../model/outcome.ts';
import { formatPointer } from '../util/pointer.ts';
import type { EventRecorder, EventSpec } from '../observe/events.ts';
import type { Options } from './options.ts';
import type { Change, Result } from './result.ts';

// Longer than a healthy server needs for a burst of Events, and short enough not to be noticed otherwise.
const DRAIN_MS = 500;
const MAX_COMPLAINTS = 20;

const EVENT_REASONS: Partial<Record<Result['outcome'], string>> = {
  pruned: 'Pruned',
  orphaned: 'Orphaned',
  failed: 'Failed',
  held: 'Held',
};

/** Turns results into log lines, Events and metrics. */
export class Journal {
  private readonly command: string;
  private readonly options: Options;
  private readonly events: EventRecorder | undefined;
  private readonly complaints = new Set<string>();
  private lastHold = '';

  constructor(command: string, options: Options, events?: EventRecorder) {
    this.command = command;
    this.options = options;
    this.events = events;
  }

  /** Says nothing of a result that only repeats the one before. */
  record(result: Result, previous?: Result): void {
    const { outcome, reason, change } = result;
    const { logger, meter } = this.options;
    if (result.isMutated && !previous?.isMutated && !isChange(outcome))
      logger.warn(fieldsOf(result), `${describe(result)}: ${reason}`);
    if (outcome === 'unchanged' || (this.command === 'plan' && outcome !== 'failed')) return;
    if (isChange(outcome) || outcome === 'failed') meter.onWrite?.(outcome);
    if (!isChange(outcome) && outcome === previous?.outcome && reason === previous.reason) return;

    const fields = { ...fieldsOf(result), ...(outcome === 'updated' && change && { diff: listDifferences(change) }) };
    // A command that prints a table need not log it as well, unless something was overwritten.
    const isRoutine = this.command === 'run' ? outcome === 'created' : outcome !== 'updated';
    // One cause can hold ten thousand objects.
    const isKnownHold = outcome === 'held' && reason === this.lastHold;
    if (outcome === 'held') this.lastHold = reason;
    if (isFailure(outcome)) logger[isKnownHold ? 'debug' : 'error'](fields, `${placeOf(result)}: ${reason}`);
    else
      logger[result.isRepair || result.isMutated || result.overwrote?.length ? 'warn' : isRoutine ? 'debug' : 'info'](
        fields,
        `${describe(result)} ${outcome}: ${reason}`,
      );

    const eventReason = result.isRepair ? 'Repaired' : result.isTakeOver ? 'TakenOver' : EVENT_REASONS[outcome];
    const type = result.isRepair || isFailure(outcome) ? 'Warning' : 'Normal';
    if (eventReason) this.event({ about: result, type, reason: eventReason, message: reason });
  }

  /** Says why startup takes a while, once for each cause. */
  retrying(result: Result): void {
    if (this.complaints.has(result.reason) || this.complaints.size >= MAX_COMPLAINTS) return;
    this.complaints.add(result.reason);
    this.options.logger.info(fieldsOf(result), `${placeOf(result)}: ${result.reason}; trying again`);
  }

  /** For a restore that broke off, or whose answer was lost: it may have overwritten an edit all the same. */
  mayHaveOverwritten(subject: Reference, change: Change): void {
    const message = `${describe(subject)}: a restore did not complete, and may have changed this`;
    this.options.logger.warn({ diff: listDifferences(change) }, message);
  }

  /** An install or an upgrade is one Event, on the inventory. */
  rolledOut(inventory: EventSpec['about'], revision: string, results: readonly Result[]): void {
    const message = `${revision}: ${totals(results)}`;
    if (this.command === 'run') this.options.logger.info({}, message);
    const isNews = results.some(
      ({ outcome, isRepair }) => (outcome === 'created' || outcome === 'updated') && !isRepair,
    );
    if (isNews) this.event({ about: inventory, type: 'Normal', reason: 'Applied', message });
  }

  async drain(): Promise<void> {
    if (this.events) await waitAtMost(DRAIN_MS, this.events.drained());
  }

  private event(happening: EventSpec): void {
    if (this.command !== 'plan') this.events?.record(happening);
  }
}

export function placeOf(result: Result): string {
  return result.source ? `${result.source}: ${describe(result)}` : describe(result);
}

function fieldsOf({ kind, namespace, name, outcome }: Result): object {
  return { object: { kind, namespace, name }, outcome };
}

/** Each value in full, so that an overwritten edit can be put back from the log. */
function listDifferences({ before, after }: Change): string {
  const line = (sign: string, pointer: string, value: unknown): string[] =>
    value === undefined ? [] : [`${sign} ${pointer}: ${stringifyJson(value)}`];
  return differences(before, after)
    .flatMap((change) => [
      ...line('-', formatPointer(change.path), change.before),
      ...line('+', formatPointer(change.path), change.after),
    ])
    .join('\n');
}
