import { hasCode } from '../../kube/api-error.ts';
import { isTransient, messageOf, retryAfterMsOf } from '../../model/errors.ts';
import type { Draft, HistoryRecord } from '../../model/history.ts';
import { describe, isSecret } from '../../model/object.ts';
import type { Logger } from '../../observe/log.ts';
import { baseIdFor, findBase, withheldOf } from '../../policy/compare/base.ts';
import type { Base } from '../../policy/fields/observed.ts';
import { recordOf } from '../../policy/history/replaced-values.ts';
import { retained } from '../../policy/history/retention.ts';
import type { Selection } from '../../policy/selection.ts';
import type { HistoryInput } from '../../reconcile/result.ts';
import { newRecordId, type History } from '../../state/history.ts';
import type { StoredManifests } from '../../state/manifests.ts';
import type { ReplacedValues } from '../../state/replaced-values.ts';
import { backoffMs, waitAtMost } from '../../util/async.ts';
import * as clock from '../../util/clock.ts';
import { countOf } from '../../util/text.ts';
import { draftOf } from './drafts.ts';

export interface HistoryWriterOptions {
  bundleName: string;
  history: Pick<History, 'append'>;
  manifests: Pick<StoredManifests, 'find' | 'warn'>;
  replacedValues: Pick<ReplacedValues, 'save'>;
  logger: Logger;
}

// The first record is there before anybody can ask for it. Those that follow are gathered.
const FIRST_MS = 50;
const BETWEEN_MS = 1000;
const MAX_BACKOFF_MS = 60_000;
const RETRY_FORBIDDEN_MS = 600_000;
// A fault that has outlasted so many tries is worth a warning.
const QUIET_FAILURES = 5;
// Each look-up holds an object in memory.
const MAX_LOOKUPS = 200;
// Evicting looks at every record, which is too much work for each one of a mass prune.
const EVICT_EVERY = 10;
// At the end: always the first, and the second if the deadline allows.
const DRAIN_MS = 900;
const PATIENT_DRAIN_MS = 10_000;

/** Makes records and saves them in batches. All of it happens after the write that a record is about. */
export class HistoryWriter {
  /** A drain goes on for longer until this ends. */
  deadline: AbortSignal | undefined;
  private readonly options: HistoryWriterOptions;
  private readonly drafting = new Set<Promise<void>>();
  private unsaved: HistoryRecord[] = [];
  private saving: Promise<unknown> | undefined;
  private timer: clock.Timer | undefined;
  private nextSaveAt = -Infinity;
  private failures = 0;
  private lookups = 0;
  private added = 0;
  private isRefused = false;
  private isStopped = false;

  constructor(options: HistoryWriterOptions) {
    this.options = options;
  }

  record(historyInput: HistoryInput): void {
    const { bundleName, logger } = this.options;
    const time = clock.wallTime();
    const work: Promise<void> = clock
      .nextTurn()
      .then(() => this.findBase(historyInput))
      .then((base) => this.withSavedValues(draftOf(bundleName, historyInput, base), historyInput))
      .then((draft) => this.add(draft, time))
      .catch((error: unknown) => logger.warn({}, `cannot make a record for the history: ${messageOf(error)}`))
      .finally(() => this.drafting.delete(work));
    this.drafting.add(work);
  }

  recordReplaced(record: HistoryRecord): void {
    this.add(record, clock.wallTime());
  }

  recordApplied({ revision, version }: Selection): void {
    const nothing = { apiVersion: '', kind: '', namespace: '', name: '', manager: '' };
    this.add({ type: 'applied', ...nothing, revision, version }, clock.wallTime());
  }

  /** Saves what there is now, if that is quick. */
  flush(): Promise<void> {
    return waitAtMost(DRAIN_MS, this.saveAll());
  }

  /** Saves what is left, or says that it could not. */
  async drain(): Promise<void> {
    const work = this.saveAll();
    await Promise.all([waitAtMost(DRAIN_MS, work), waitAtMost(PATIENT_DRAIN_MS, work, this.deadline)]);
    const left = this.unsaved.length + this.drafting.size;
    if (left > 0 && !this.isRefused) this.warn(`${countOf(left, 'record')} could not be saved in time`);
  }

  stop(): void {
    this.isStopped = true;
    clock.clearTimer(this.timer);
  }

  /** Only a write that brought a release too needs it. */
  private async findBase(historyInput: HistoryInput): Promise<Base | undefined> {
    if (historyInput.type !== 'overwritten' || this.lookups >= MAX_LOOKUPS) return undefined;
    const { manifest, target } = historyInput;
    const isAtBase = baseIdFor(target, manifest) === manifest.fingerprint;
    if ((isAtBase && withheldOf(target, manifest.mode).length === 0) || isSecret(manifest)) return undefined;
    const reference = { ...manifest, annotations: target.live.metadata.annotations };
    this.lookups += 1;
    return findBase(target, manifest, (id) => this.options.manifests.find(reference, id))
      .catch(() => undefined)
      .finally(() => (this.lookups -= 1));
  }

  /** The values of a Secret that somebody else has deleted are only in memory by now, so its creation does not wait. */
  private async withSavedValues(draft: Draft | undefined, historyInput: HistoryInput): Promise<Draft | undefined> {
    if (!draft || historyInput.type !== 'deleted' || !historyInput.lastSeen || !isSecret(draft)) return draft;
    const { lastSeen: live, created: next } = historyInput;
    for (let failures = 1; ; failures += 1) {
      try {
        const kept = await this.options.replacedValues.save({ type: 'deleted', live, next, shipped: next });
        return kept ? { ...draft, ...recordOf(kept, draft.namespace) } : draft;
      } catch (error) {
        if (!isTransient(error) || failures === QUIET_FAILURES) {
          this.options.logger.warn({}, `${describe(draft)} was deleted by somebody else: ${messageOf(error)}`);
          return draft;
        }
        await new Promise<void>((wake) => clock.setTimer(wake, backoffMs(failures, 200, MAX_BACKOFF_MS)).unref());
      }
    }
  }

  private add(draft: Draft | undefined, time: Date): void {
    if (!draft) return;
    this.unsaved = [...this.unsaved, { id: newRecordId(), ...draft, time: time.toISOString() }];
    if (++this.added % EVICT_EVERY === 0) this.unsaved = retained(this.unsaved);
    this.schedule();
  }

  private schedule(): void {
    if (this.timer || this.saving || this.isStopped || this.unsaved.length === 0) return;
    this.timer = clock.setTimer(() => void this.save(), Math.max(FIRST_MS, this.nextSaveAt - clock.now())).unref();
  }

  private async saveAll(): Promise<void> {
    while (this.drafting.size > 0) await Promise.all(this.drafting);
    while (this.unsaved.length > 0 && !this.isStopped) {
      await this.save();
      if (this.isRefused) return;
      if (this.failures > 0)
        await new Promise<void>((wake) => clock.setTimer(wake, this.nextSaveAt - clock.now()).unref());
    }
  }

  private save(): Promise<unknown> {
    clock.clearTimer(this.timer);
    this.timer = undefined;
    return (this.saving ??= this.append((this.unsaved = retained(this.unsaved)))
      .then((waitMs) => (this.nextSaveAt = clock.now() + waitMs))
      .finally(() => {
        this.saving = undefined;
        this.schedule();
      }));
  }

  /** Gives the time until the next try. */
  private async append(batch: HistoryRecord[]): Promise<number> {
    try {
      await this.options.history.append(batch);
      const saved = new Set(batch);
      this.unsaved = this.unsaved.filter((record) => !saved.has(record));
      [this.failures, this.isRefused] = [0, false];
      return BETWEEN_MS;
    } catch (error) {
      this.failures += 1;
      this.isRefused = !isTransient(error) || this.failures >= QUIET_FAILURES;
      if (this.isRefused && !this.isStopped) this.warn(messageOf(error));
      if (hasCode(error, 403)) return RETRY_FORBIDDEN_MS;
      return Math.max(
        retryAfterMsOf(error),
        isTransient(error) ? backoffMs(this.failures, 50, MAX_BACKOFF_MS) : MAX_BACKOFF_MS,
      );
    }
  }

  /** What stops the history mostly stops the stored manifests too, so the two share one warning. */
  private warn(problem: string): void {
    this.options.manifests.warn(`cannot write the history: ${problem}`, 'what is overwritten is only in this log');
  }
}
