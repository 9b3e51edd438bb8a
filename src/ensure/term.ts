import { Notifier, scopeOf, type Scope } from '../util/async.ts';
import type { Manifest } from '../model/bundle.ts';
import { ClusterError, isRetryable, messageOf } from '../model/errors.ts';
import { isFailure } from '../model/outcome.ts';
import type { Selection } from '../policy/selection.ts';
import { SupersededError } from '../state/store.ts';
import { converge } from './converge.ts';
import { migrateBundledCrd, reasonNotToMigrate } from './migration.ts';
import { RetryPace } from './pacing.ts';
import { obsoleteEntries, prune } from './prune.ts';
import { WorkQueue } from './queue.ts';
import { Repairs } from './repairs.ts';
import { failureOf, type Result } from './result.ts';
import { Rollout } from './rollout.ts';
import type { Session } from './session.ts';
import * as clock from '../util/clock.ts';

/** What a term needs of the instance, which outlives it. */
export interface Instance {
  /** When each obsolete object was first seen to be so. */
  goneSince: Map<string, number>;
  /** False while the bundle files are changing or broken. */
  areFilesSettled(): boolean;
  onDeposed(): void;
}

// A file that is being written lacks objects for a moment.
const GRACE_MS = 10_000;
// Gathers a burst of repairs into one write of the inventory.
const SAVE_DELAY_MS = 250;

/** A stretch of `run` in which one instance enforces one revision. */
export class Term {
  readonly rollout: Rollout;
  readonly repairs: Repairs;
  lastSuccessAt: Date | undefined;
  private readonly session: Session;
  private readonly instance: Instance;
  private readonly scope: Scope;
  private readonly chores = new Notifier();
  private readonly pace: RetryPace;
  private readonly migrations = new WorkQueue(
    1,
    (key) => this.migrate(key),
    (error) => this.session.options.logger.error({}, messageOf(error)),
  );
  /** The CRDs whose migration is queued, running or waiting for a retry. */
  private readonly migrating = new Set<string>();
  private pruneAt = 0;
  private isConverged = false;

  constructor(session: Session, caretakerOf: Selection | undefined, instance: Instance) {
    this.session = session;
    this.instance = instance;
    this.scope = scopeOf(session.options.signal);
    this.pace = new RetryPace(session.options.intervalMs);
    this.rollout = new Rollout(session, caretakerOf);
    this.repairs = new Repairs(this.rollout, this.scope.signal, (manifest, result) => this.onResult(manifest, result));
  }

  /** The first pass. At startup it insists until the deadline; later, what fails is left to the loop. */
  async begin(deadline: AbortSignal | undefined): Promise<Result[]> {
    const { session, rollout } = this;
    const scope = scopeOf(this.scope.signal);
    const endEarly = (): void => scope.end(deadline?.reason);
    if (deadline?.aborted) endEarly();
    deadline?.addEventListener('abort', endEarly);
    const { signal } = scope;
    let results: Result[];
    try {
      await session.insist(() => rollout.prepare(signal), signal);
      results = await converge(rollout, {
        signal,
        shouldRetry: deadline ? isRetryable : () => false,
        waitsForReadiness: deadline !== undefined && session.options.wait && !rollout.caretakerOf,
        onSettled: (manifest, result) => this.repairs.admit(manifest, result),
      });
    } finally {
      deadline?.removeEventListener('abort', endEarly);
      scope.end();
    }
    this.scope.signal.throwIfAborted();
    rollout.unready.clear();
    if (!rollout.caretakerOf) rollout.announce(results);
    this.noteSuccess();
    return results;
  }

  /** The periodic pass, the inventory, pruning and migrations, until the term ends. */
  async carryOn(): Promise<void> {
    const { signal } = this.scope;
    const { intervalMs } = this.session.options;
    this.isConverged = true;
    for (const manifest of this.rollout.manifests) this.queueMigration(manifest);

    for (let passAt = clock.now() + intervalMs; !signal.aborted;) {
      if (clock.now() >= passAt) {
        this.noteSuccess();
        this.repairs.passOverAll();
        passAt = clock.now() + intervalMs;
        this.pruneAt = 0;
      }
      const retryInMs = this.rollout.caretakerOf ? Infinity : await this.doChores();
      await this.chores.wait(Math.max(0, Math.min(retryInMs, passAt - clock.now())), signal);
      await clock.pause(Math.min(SAVE_DELAY_MS, intervalMs), signal);
    }
  }

  /** The instances or the stored inventory have changed, so what waited for them may go ahead. */
  reconsider(): void {
    this.pruneAt = 0;
    this.chores.notify();
    for (const manifest of this.rollout.manifests) {
      const isLost = !this.rollout.caretakerOf && !this.session.state.inventory.entry(manifest.key);
      if (isLost || this.rollout.results.get(manifest.key)?.isUnfinished) this.repairs.notice(manifest.key);
      this.queueMigration(manifest);
    }
  }

  end(): void {
    this.scope.end();
    this.repairs.queue.stop();
    this.migrations.stop();
  }

  private onResult(manifest: Manifest, result: Result): void {
    if (result.error instanceof SupersededError) this.instance.onDeposed();
    // An object that was handed back may have been the last user of something obsolete.
    if (result.outcome === 'updated' && this.instance.goneSince.size > 0) this.pruneAt = 0;
    if (this.session.state.inventory.hasUnsaved) this.chores.notify();
    this.queueMigration(manifest);
  }

  /** Gives the time until there is more to do. */
  private async doChores(): Promise<number> {
    const { rollout, session } = this;
    try {
      if (clock.now() >= this.pruneAt) await this.pruneWhatIsDue();
      if (session.state.inventory.hasUnsaved) await rollout.commit();
      this.pace.forget('');
      return this.pruneAt - clock.now();
    } catch (error) {
      if (error instanceof SupersededError) this.instance.onDeposed();
      else if (!this.scope.signal.aborted) session.options.logger.error({}, messageOf(error));
      const askedMs = error instanceof ClusterError ? error.retryAfterMs : 0;
      // Sleeping here keeps every repair from setting off another try.
      await clock.pause(Math.max(askedMs, this.pace.delayAfterFailure('', clock.now())), this.scope.signal);
      return 0;
    }
  }

  private async pruneWhatIsDue(): Promise<void> {
    const { rollout, instance } = this;
    const { goneSince } = instance;
    const { signal } = this.scope;
    const now = clock.now();
    const obsolete = obsoleteEntries(rollout);
    for (const key of goneSince.keys()) if (!obsolete.has(key)) goneSince.delete(key);
    for (const key of obsolete.keys()) if (!goneSince.has(key)) goneSince.set(key, now);

    this.pruneAt = Infinity;
    const reasonToWait = (key: string): string | undefined => {
      const dueAt = instance.areFilesSettled() ? (goneSince.get(key) ?? now) + GRACE_MS : now + 1000;
      if (dueAt <= now) return undefined;
      this.pruneAt = Math.min(this.pruneAt, dueAt);
      return 'it is pruned once it has been gone from the bundle for 10s';
    };
    const results = await prune(rollout, { signal, retries: false, reasonToWait }).catch((error: unknown) => {
      this.pruneAt = 0;
      throw error;
    });
    for (const [key, result] of results) {
      if (signal.aborted && isFailure(result.outcome)) continue;
      await rollout.settle(key, result);
      if (isRetryable(result.error)) this.pruneAt = Math.min(this.pruneAt, now + GRACE_MS);
    }
  }

  private queueMigration({ key }: Manifest): void {
    const isDue =
      this.isConverged && this.rollout.results.get(key)?.awaitsMigration && !reasonNotToMigrate(this.rollout);
    if (!isDue || this.migrating.has(key)) return;
    this.migrating.add(key);
    this.migrations.add(key);
  }

  private async migrate(key: string): Promise<void> {
    const { rollout, session } = this;
    const { signal } = this.scope;
    const manifest = rollout.dependencies.byKey.get(key)!;
    const ensureAgain = async (): Promise<void> => rollout.settle(key, await rollout.attempt(manifest, signal));
    try {
      if (rollout.results.get(key)?.awaitsMigration) await migrateBundledCrd(rollout, manifest, signal, ensureAgain);
      this.pace.forget(key);
      this.migrating.delete(key);
      this.pruneAt = 0;
      this.chores.notify();
    } catch (error) {
      if (signal.aborted) return;
      session.journal.record(failureOf(manifest, error));
      // A migration reads every object, so one that cannot pass by itself is tried only once an interval.
      const delayMs = isRetryable(error) ? this.pace.delayAfterFailure(key, clock.now()) : session.options.intervalMs;
      this.migrations.addAfter(delayMs, key);
    }
  }

  private noteSuccess(): void {
    const { manifests, results } = this.rollout;
    if (manifests.every(({ key }) => !isFailure(results.get(key)?.outcome ?? 'failed')))
      this.lastSuccessAt = clock.wallTime();
  }
}
