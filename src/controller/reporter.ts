import { describe } from '../model/object.ts';
import { isChange, isFailure, totals } from '../model/outcome.ts';
import type { EventRecorder, EventSpec } from '../observe/events.ts';
import type { Logger } from '../observe/log.ts';
import type { Meter } from '../observe/meter.ts';
import { Repeats } from '../observe/repeats.ts';
import { describeSelection, type Selection } from '../policy/selection.ts';
import type { Result } from '../reconcile/result.ts';
import { waitAtMost } from '../util/async.ts';
import type { HistoryWriter } from './history/writer.ts';
import {
  eventOf,
  explainConflicts,
  fieldsOf,
  levelOf,
  listDifferences,
  describeWithSource,
  type Verbosity,
} from './messages.ts';

export interface ReporterOptions {
  logger: Logger;
  meter: Meter;
  events: EventRecorder | undefined;
  history?: HistoryWriter;
  /** What is logged above the debug level. A command that prints a table need not log it as well. */
  logs: Verbosity;
  /** Called with each result that differs from the object's previous one. */
  onResult: (key: string, result: Result) => void;
}

// Longer than a healthy server needs for a burst of Events, and short enough not to be noticed otherwise.
const DRAIN_MS = 500;
const MAX_RETRY_REASONS = 20;

/** Turns results into log lines, Events and metrics. */
export class Reporter {
  private readonly options: ReporterOptions;
  private readonly previous = new Map<string, Pick<Result, 'outcome' | 'reason' | 'isMutated'>>();
  private readonly warned = new Map<string, string[]>();
  private readonly conflicts = new Map<string, string[]>();
  private readonly retryReasons = new Set<string>();
  private readonly holds = new Repeats();
  private readonly warnings = new Repeats();

  constructor(options: ReporterOptions) {
    this.options = options;
  }

  /** Skips a result that repeats the object's previous one. */
  record(key: string, result: Result): void {
    const { outcome, reason, isMutated } = result;
    const { logger, meter, onResult } = this.options;
    const previous = this.previous.get(key);
    if (isChange(outcome) || outcome === 'failed') meter.onWrite?.(outcome);
    if (!isChange(outcome) && outcome === previous?.outcome && reason === previous.reason) return;
    if (outcome === 'pruned') this.recordHistory(result);
    if (outcome === 'pruned' || outcome === 'orphaned') this.forget(key);
    else this.previous.set(key, { outcome, reason, isMutated });

    if (outcome !== 'unchanged') this.announce(result);
    else if (result.hasMissedRelease || (isMutated && !previous?.isMutated))
      logger.warn(fieldsOf(result), `${describe(result)}: ${reason}`);
    onResult(key, result);
  }

  /** Reports a write at once, without waiting for the object to be ready. */
  recordWrite(key: string, result: Result, elapsedMs: number): void {
    const { logger, meter, logs } = this.options;
    if (result.unconfirmedChange && logs !== 'failures') {
      const message = `${describe(result)}: a restore did not complete, and may have changed this`;
      logger.warn({ diff: listDifferences(result.unconfirmedChange) }, message);
    }
    this.recordHistory(result);
    this.warnOfAnnotations(key, result);
    this.warnOfConflicts(key, result);
    if (isChange(result.outcome)) this.record(key, result);
    if (result.isRepair) meter.onRepair?.(elapsedMs / 1000);
  }

  /** Reports a failure of background work. It does not replace the object's own result. */
  recordBackgroundFailure(failure: Result): void {
    this.options.meter.onWrite?.(failure.outcome);
    this.announce(failure);
  }

  forget(key: string): void {
    this.previous.delete(key);
    this.warned.delete(key);
    this.conflicts.delete(key);
  }

  /** Says why startup takes a while, once for each cause. */
  retrying(result: Result): void {
    if (this.retryReasons.has(result.reason) || this.retryReasons.size >= MAX_RETRY_REASONS) return;
    this.retryReasons.add(result.reason);
    this.options.logger.info(fieldsOf(result), `${describeWithSource(result)}: ${result.reason}; trying again`);
  }

  throttled(result: Result): void {
    const rival = result.overwrote?.join(', ') || 'somebody';
    const what = result.hasWritten ? 'it back, so its repairs are slowed down' : 'it, so it is checked less often';
    this.options.logger.warn({}, `${describe(result)}: ${rival} keeps changing ${what}`);
  }

  progress(done: number, total: number): void {
    this.options.meter.onProgress?.({ activity: 'ensuring', done, total });
  }

  /** Skips a message that repeats the previous one. */
  warn(message: string): void {
    if (!this.warnings.isRepeat(message)) this.options.logger.warn({}, message);
  }

  error(message: string): void {
    this.options.logger.error({}, message);
  }

  /** An install or an upgrade is one Event, on the inventory. */
  rolledOut(
    inventory: EventSpec['about'],
    release: Selection,
    results: readonly Result[],
    isNewRevision: boolean,
  ): void {
    const { logger, logs, events, history } = this.options;
    const message = `${describeSelection(release)}: ${totals(results)}`;
    if (logs === 'changes') logger.info({}, message);
    const isNews = results.some(
      ({ outcome, isRepair }) => (outcome === 'created' || outcome === 'updated') && !isRepair,
    );
    if (!isNews && !isNewRevision) return;
    events?.record({ about: inventory, type: 'Normal', reason: 'Applied', message });
    history?.recordApplied(release);
  }

  async drain(): Promise<void> {
    const { events, history } = this.options;
    await Promise.all([events && waitAtMost(DRAIN_MS, events.drained()), history?.drain()]);
  }

  private recordHistory({ change, unconfirmedChange }: Result): void {
    const historyInput = change?.historyInput ?? unconfirmedChange?.historyInput;
    if (historyInput) this.options.history?.record(historyInput);
  }

  private warnOfAnnotations(key: string, result: Result): void {
    const { warnings = [] } = result;
    const { logger, events } = this.options;
    for (const { message, isNew } of warnings.filter((warning) => !this.warned.get(key)?.includes(warning.message))) {
      logger.warn(fieldsOf(result), `${describe(result)}: ${message}`);
      if (isNew) events?.record({ about: result, type: 'Warning', reason: 'InvalidAnnotation', message });
    }
    if (warnings.length > 0)
      this.warned.set(
        key,
        warnings.map(({ message }) => message),
      );
    else this.warned.delete(key);
  }

  private warnOfConflicts(key: string, result: Result): void {
    const { conflicts = [], newConflicts = [] } = result;
    const { logger, events } = this.options;
    if (newConflicts.length > 0)
      events?.record({ about: result, type: 'Warning', reason: 'Conflict', message: explainConflicts(newConflicts) });
    const isKnown =
      newConflicts.length === 0 && conflicts.every((pointer) => this.conflicts.get(key)?.includes(pointer));
    if (!isKnown)
      logger.warn({ ...fieldsOf(result), conflicts }, `${describe(result)}: ${explainConflicts(conflicts)}`);
    if (conflicts.length > 0) this.conflicts.set(key, conflicts);
    else this.conflicts.delete(key);
  }

  private announce(result: Result): void {
    const { outcome, reason, change } = result;
    const { logger, logs, events, history } = this.options;
    if (logs === 'failures' && outcome !== 'failed') return;
    // A merge keeps the operator's edits, so it needs no diff to recover them from.
    const fields = {
      ...fieldsOf(result),
      ...(outcome === 'updated' && change && !result.edits && { diff: listDifferences(change) }),
    };
    if (isFailure(outcome)) {
      // One cause can hold thousands of objects, so only the first is logged as an error.
      const isKnownHold = outcome === 'held' && this.holds.isRepeat(reason);
      logger[isKnownHold ? 'debug' : 'error'](fields, `${describeWithSource(result)}: ${reason}`);
    } else {
      logger[levelOf(result, logs)](fields, `${describe(result)} ${outcome}: ${reason}`);
    }

    const event = eventOf(result, Boolean(history));
    if (event) events?.record(event);
  }
}
