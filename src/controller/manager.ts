import { warnOfLeftOut } from '../bundle/left-out.ts';
import type { Source } from '../bundle/source.ts';
import type { DesiredSet } from '../desired/desired-set.ts';
import type { Bundle } from '../model/bundle.ts';
import { InputError, messageOf, retryAfterMsOf } from '../model/errors.ts';
import { hasUsualStateNamespace } from '../model/names.ts';
import { inStateNamespace } from '../state/location.ts';
import type { Logger } from '../observe/log.ts';
import { describeSelection, explainVerdict, type Selection, type Verdict } from '../policy/selection.ts';
import type { Result } from '../reconcile/result.ts';
import type { State } from '../state/state.ts';
import { backoffMs, Notifier, waitAtMost } from '../util/async.ts';
import * as clock from '../util/clock.ts';

/** A controller, with its pruner and migrator. */
export interface Runnable {
  /** As `Controller.apply`. */
  apply(desired: DesiredSet): Promise<Result[] | undefined>;
  /** The other instances, or the stored inventory, have changed. */
  reconsider(): void;
  stop(): void;
}

interface ManagerOptions {
  state: State;
  source: Source;
  resolve: (bundle: Bundle) => Promise<DesiredSet>;
  /** With `higher`, it may only create what is missing, as that version is selected. */
  start: (higher: Selection | undefined) => Runnable;
  /** With no results on a standby. */
  onApplied: (results: Result[]) => void;
  onError: (error: Error) => void;
  logger: Logger;
  signal: AbortSignal;
}

// Looking costs no request unless a renewal is due or a Lease has expired.
const TICK_MS = 1000;
const MAX_PROBLEMS_LOGGED = 20;

/** Votes for the source's newest good bundle, and has a controller running exactly while the vote calls for one. */
export class Manager {
  /** The newest good bundle. */
  desired: DesiredSet;
  voted: DesiredSet;
  verdict: Verdict = { role: 'enforce' };
  isBundleValid = true;
  readonly changes = new Notifier();
  private readonly options: ManagerOptions;
  private readonly first: Pick<Bundle, 'name' | 'namespace' | 'stateNamespace'>;
  private isResolving = false;
  private applying: Promise<unknown> = Promise.resolve();
  private running: { runnable: Runnable; higher: Selection | undefined; desired?: DesiredSet } | undefined;
  private circumstances = '';
  private lastWarning = '';

  constructor({ name, namespace, stateNamespace }: Bundle, desired: DesiredSet, options: ManagerOptions) {
    this.first = { name, namespace, stateNamespace };
    this.desired = this.voted = desired;
    this.options = options;
  }

  /** Whether the source may still want an object that the controller's desired set lacks. */
  mayComeBack(key: string): boolean {
    // Once the controller has the set, only its own version has the current copies.
    const { desired } = this;
    const isWanted =
      desired !== this.running?.desired && (desired.wants(key) || desired.release.emptyFiles !== undefined);
    return !this.isBundleValid || this.options.source.isChanging || this.isResolving || isWanted;
  }

  /** Acts on the first verdict, and on all that follow until the signal ends. It never rejects. */
  async keepVoting(first: Verdict): Promise<void> {
    const { state, signal } = this.options;
    this.act(first, this.voted);
    for (let failures = 0; !signal.aborted;) {
      await this.changes.wait(TICK_MS, signal);
      try {
        signal.throwIfAborted();
        if (this.voted !== this.desired) {
          // A source that is faster than the cluster must not keep every rollout from ending.
          await waitAtMost(TICK_MS, this.applying, signal);
          signal.throwIfAborted();
          this.voted = this.desired;
          state.election.vote(this.voted.release);
        }
        const verdict = await state.election.step();
        signal.throwIfAborted();
        this.act(verdict, this.voted);
        const { lease } = state.election.obstacles;
        this.warn(lease ? `cannot renew the Lease: ${lease.message}` : '');
        failures = 0;
      } catch (error) {
        // The controller goes on with what it has, so a broken state stops no repair.
        if (!signal.aborted) this.warn(`cannot take part in the vote: ${messageOf(error)}`);
        await clock.pause(Math.max(retryAfterMsOf(error), backoffMs(++failures, 250, 4000)), signal);
      }
    }
  }

  /** Rejects only if the source does. */
  async keepLoading(): Promise<void> {
    const { source, logger, signal } = this.options;
    for await (const update of source.updates(signal)) {
      this.isResolving = true;
      try {
        await this.accept(update);
        this.isBundleValid = true;
      } catch (error) {
        if (signal.aborted) return;
        this.isBundleValid = false;
        const problems = error instanceof InputError ? error.problems : [messageOf(error)];
        for (const problem of problems.slice(0, MAX_PROBLEMS_LOGGED))
          logger.error({}, `the bundle does not load, so the last good one stays in force: ${problem}`);
      }
      this.isResolving = false;
    }
  }

  private async accept(loaded: Bundle | InputError): Promise<void> {
    const { resolve, logger } = this.options;
    if (loaded instanceof InputError) throw loaded;
    const isFound = loaded.isStateNamespaceAssumed && hasUsualStateNamespace(this.first);
    const bundle = isFound ? inStateNamespace(loaded, this.first.stateNamespace) : loaded;
    const moved = (['name', 'namespace', 'stateNamespace'] as const).find(
      (field) => bundle[field] !== this.first[field],
    );
    if (moved) throw new InputError(`the Bundle's ${moved} has changed to ${bundle[moved]}, which needs a restart`);
    warnOfLeftOut(logger, bundle);
    const { revision, emptyFiles } = this.desired.release;
    if (bundle.revision === revision && bundle.emptyFiles?.join() === emptyFiles?.join()) {
      if (!this.isBundleValid) logger.info({}, 'the bundle loads again');
      return;
    }
    this.desired = await resolve(bundle);
    logger.info({}, `the bundle has changed to ${describeSelection(bundle)}`);
    this.changes.notify();
  }

  private act(verdict: Verdict, desired: DesiredSet): void {
    const { state, logger, start, onApplied, onError } = this.options;
    const higher = verdict.role === 'create-only' ? verdict.selected : undefined;
    if (explainVerdict(verdict) !== explainVerdict(this.verdict))
      logger[higher ? 'warn' : 'info']({}, explainVerdict(verdict));
    this.verdict = verdict;

    if (this.running && (verdict.role === 'standby' || this.running.higher?.revision !== higher?.revision)) {
      this.running.runnable.stop();
      this.running = undefined;
      // Another revision has taken over, and our unsaved entries must not overwrite its own.
      state.inventory.discardUnsaved();
    }
    if (verdict.role === 'standby') return onApplied([]);

    const running = (this.running ??= { runnable: start(higher), higher });
    if (running.desired !== desired) {
      running.desired = desired;
      this.applying = running.runnable.apply(desired).then(
        (results) => {
          if (results) onApplied(results);
        },
        (error: Error) => {
          if (this.running === running) onError(error);
        },
      );
    }
    const members = state.election.members.live().map(({ id, revision }) => `${id} ${revision}`);
    const circumstances = [state.inventory.snapshot?.object.metadata.uid, state.inventory.losses, ...members].join();
    if (circumstances !== this.circumstances) running.runnable.reconsider();
    this.circumstances = circumstances;
  }

  private warn(message: string): void {
    if (message && message !== this.lastWarning) this.options.logger.warn({}, message);
    this.lastWarning = message;
  }
}
