import { EventEmitter } from 'node:events';
import { DesiredSet } from '../desired/desired-set.ts';
import { afterDeadline, DeadlineError } from '../kube/retry.ts';
import { isCopy, type Manifest } from '../model/bundle.ts';
import { messageOf, retryAfterMsOf } from '../model/errors.ts';
import { isCrd, type KubeObject } from '../model/object.ts';
import { isChange, isFailure, MATCHES } from '../model/outcome.ts';
import { isForConflict, type Wait } from '../model/wait.ts';
import type { Request } from '../reconcile/request.ts';
import { editsIn, errorOf, failureOf, resultOf, type Memo, type Result } from '../reconcile/result.ts';
import { SupersededError } from '../state/store.ts';
import { unlessAborted } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import { endWait, examine, isAwaited, mayWait, resultOfWait, unchecked } from './after.ts';
import { behindCauseOf } from './behind.ts';
import type { ControllerOptions } from './options.ts';
import { FIRST_PASS_LANE, WorkQueue } from './queue.ts';
import { crdPollMs, RateLimiter, WriteLimiter } from './rate-limiter.ts';
import { Reconciler } from './reconciler.ts';
import { Resolver } from './resolver.ts';
import { Rollouts, type Rollout } from './rollout.ts';
import { Stages } from './stages.ts';
import { stateOf, Statuses, type Status } from './statuses.ts';
import type { View } from './view.ts';

interface Events {
  /** There is a new desired set. */
  desired: [];
  result: [status: Status];
  /** The rollout has ended, or a periodic pass begins. */
  settled: [];
}

/** The queue's key for adding the changed objects to the inventory. */
const PREPARE = '';
/** The queue's key for updating the copies, so that a burst of namespace events costs one update. */
const SYNC_COPIES = '*';
// A new CRD is served within 100 ms, or after 5 s where there are several API servers.
const ESTABLISH_MS = 10_000;
// A tenant can make its copy fail for good, and must not keep the others waiting until the deadline.
const COPY_PATIENCE_MS = 5000;
// Shorter waits are routine, and not worth a log line.
const QUIET_MS = 1000;

/** Watch events go before a rollout and the periodic pass. Within each, mandatory objects go first. */
const laneOf = ({ tier }: Manifest, cause: 'event' | 'pass'): number =>
  (cause === 'event' ? 0 : FIRST_PASS_LANE) + Number(tier !== 'mandatory');

/** Takes the objects of a desired set through one queue, and keeps the status of each. */
export class Controller extends EventEmitter<Events> {
  desired = new DesiredSet({ name: '', stateNamespace: '', revision: '' }, []);
  readonly statuses = new Statuses();
  readonly queue: WorkQueue;
  lastSuccessAt: Date | undefined;
  private readonly options: ControllerOptions;
  private readonly stages = new Stages((status) => this.release(status));
  private readonly resolver: Resolver;
  private readonly reconciler: Reconciler;
  private readonly limiter: RateLimiter;
  private readonly writeLimiter: WriteLimiter;
  private readonly rollouts: Rollouts;
  private readonly unprepared = new Set<Status>();
  private prepareError: unknown;

  constructor(options: ControllerOptions) {
    super();
    const { concurrency, intervalMs, reporter, signal } = options;
    this.options = options;
    this.limiter = new RateLimiter(intervalMs);
    this.writeLimiter = new WriteLimiter(intervalMs);
    this.rollouts = new Rollouts({
      deadline: () => options.startup()?.deadline,
      onExpired: (rollout, reason) => this.expire(rollout, reason),
      onSucceeded: () => this.noteSettled(),
    });
    this.resolver = new Resolver({
      signal,
      namespaces: options.namespaces,
      desired: () => this.desired,
      onChange: (desired) => this.setDesired(desired),
      onError: (message) => reporter.warn(message),
    });
    const { statuses, resolver, writeLimiter } = this;
    this.reconciler = new Reconciler(options, { desired: () => this.desired, statuses, resolver, writeLimiter });
    const work = async (key: string): Promise<void> => {
      if (key === SYNC_COPIES) return this.resolver.syncCopies();
      return key === PREPARE ? this.prepare() : this.process(key);
    };
    this.queue = new WorkQueue(concurrency, work, (error) => reporter.error(messageOf(error)));
    signal.addEventListener('abort', () => this.stop());
  }

  /** No object is being rolled out or waited for. */
  get isSettled(): boolean {
    return !this.rollouts.current && !this.statuses.find(({ wait }) => wait?.on === 'readiness');
  }

  /**
   * Enqueues the objects that differ from the previous desired set, and waits for their final results. Returns a result
   * for every object, or undefined if another revision was applied meanwhile.
   */
  async apply(desired: DesiredSet): Promise<Result[] | undefined> {
    this.options.signal.throwIfAborted();
    const rollout = this.setDesired(this.resolver.complete(desired));
    await rollout.ended;
    if (this.desired.release.revision !== desired.release.revision) return undefined;
    return [...this.statuses.values()].map(
      ({ manifest, result }) =>
        rollout.results.get(manifest.key) ??
        (result && !isChange(result.outcome)
          ? result
          : resultOf(manifest, 'unchanged', result?.behindBecause ? result.reason : MATCHES, {
              ...editsIn(result),
              behindBecause: result?.behindBecause,
            })),
    );
  }

  /** Reconciles an object again with these fields added to its memo, and waits for its final result. */
  async reconcileWith(status: Status, memo: Memo): Promise<void> {
    this.options.signal.throwIfAborted();
    if (!this.isCurrent(status)) return;
    const rollout = this.rollouts.begin();
    status.memo = { ...status.memo, ...memo };
    rollout.pending.add(status.manifest.key);
    this.notice(status.manifest.key);
    await rollout.ended;
  }

  /** The live object may have changed. */
  notice(key: string): void {
    const status = this.statuses.get(key);
    if (!status) return;
    status.noticedAt ??= clock.now();
    if (status.wait?.on !== 'stage') this.queue.add(key, laneOf(status.manifest, 'event'));
  }

  /** A watch event may show that an object is ready, so this wakes the objects that are `after` it. */
  observe(key: string, live: KubeObject | undefined): void {
    if (!this.desired.edgesTo(key).some(({ type }) => type === 'after')) return;
    if (live) this.options.inventory.recordFinished(this.desired.get(key)!, live);
    this.wakeDependents(key, false);
  }

  noticeNamespaces(): void {
    this.queue.add(SYNC_COPIES);
  }

  /** Ignores the change if no rollout is under way, as `once` would not wait for a second one. */
  noticeNamespacesInRollout(): void {
    if (this.rollouts.current) this.resolver.syncCopies();
  }

  /** A pause has begun or ended. */
  noticePauses(): void {
    for (const { manifest, result } of this.statuses.values())
      if (result?.isPaused || this.options.pauses.of(manifest.key)) this.notice(manifest.key);
  }

  /** Enqueues every object each interval, until the signal ends. An unchanged object costs no request. */
  async keepResyncing(): Promise<void> {
    const { intervalMs, signal } = this.options;
    for (await clock.pause(intervalMs, signal); !signal.aborted; await clock.pause(intervalMs, signal)) {
      this.writeLimiter.sweep(clock.now());
      if (this.rollouts.current && this.options.startup()) continue;
      this.noteSettled();
      for (const { manifest } of this.statuses.values()) this.queue.add(manifest.key, laneOf(manifest, 'pass'));
    }
  }

  /** Records an object's final result, so that the rollout stops waiting for it. */
  settle(status: Status, final: Result): void {
    const { key } = status.manifest;
    const behindBecause = behindCauseOf(final, status.manifest, this.options.inventory.entry(key));
    const result = behindBecause ? { ...final, behindBecause } : final;
    // The reconciler has already reported a change.
    if (!isChange(result.outcome)) this.options.reporter.record(key, result);
    this.options.inventory.recordOutcome(key, result);
    this.setResult(status, result);
    const rollout = this.rollouts.awaiting(key);
    if (rollout) {
      rollout.results.set(key, status.result!);
      this.options.reporter.progress(rollout.results.size, this.statuses.size);
      this.rollouts.leave(key);
    }
    this.emit('result', status);
  }

  private setDesired(desired: DesiredSet): Rollout {
    const rollout = this.rollouts.begin();
    // The work for a new namespace must not grow with the number of the others.
    const added = desired.addedSince(this.desired);
    const { changed, replaced } = added ? this.statuses.add(added) : this.statuses.update(this.desired, desired);
    this.desired = desired;
    const cluster = this.reconciler.clusterOf(desired);
    if (added) cluster.cacheMore(added);
    else cluster.cache([...desired.manifests, ...desired.templates]);
    for (const status of replaced) {
      const { key } = status.manifest;
      this.unprepared.delete(status);
      this.stages.done(status);
      rollout.pending.delete(key);
      rollout.results.delete(key);
      this.limiter.forget(key);
      this.writeLimiter.forget(key);
    }
    for (const status of changed) {
      rollout.pending.add(status.manifest.key);
      this.unprepared.add(status);
    }
    // The new set may have dropped the dependency that an object is waiting for.
    for (const { manifest, result, wait } of added ? [] : this.statuses.values())
      if (wait?.on === 'after' || (!result && !wait)) this.queue.add(manifest.key, laneOf(manifest, 'pass'));
    rollout.pending.add(PREPARE);
    this.queue.add(PREPARE);
    this.emit('desired');
    return rollout;
  }

  /** Adds objects to the inventory before they are created, so that a crash leaks nothing. */
  private async prepare(): Promise<void> {
    const { desired } = this;
    const { inventory, reporter, signal } = this.options;
    const statuses = [...this.unprepared];
    const manifests = statuses.map(({ manifest }) => manifest);
    try {
      await inventory.expect(desired, manifests, this.reconciler.clusterOf(desired));
    } catch (error) {
      if (signal.aborted) return;
      if (this.options.startup() && !this.options.shouldRetry(error)) return this.rollouts.end(error);
      if (!(error instanceof SupersededError)) reporter.warn(`${messageOf(error)}; trying again`);
      this.prepareError = error;
      return this.retryLater(PREPARE, error, this.limiter.whenUrgent(PREPARE));
    }
    if (signal.aborted) return;
    this.prepareError = undefined;
    this.limiter.forget(PREPARE);
    for (const status of statuses) this.unprepared.delete(status);
    this.stages.add(statuses);
    if (this.desired === desired) this.rollouts.leave(PREPARE);
  }

  private release(status: Status): void {
    status.wait = undefined;
    if (this.isCurrent(status)) this.queue.add(status.manifest.key, laneOf(status.manifest, 'pass'));
    else this.stages.done(status);
  }

  private async process(key: string): Promise<void> {
    const { inventory, startup, signal } = this.options;
    const status = this.statuses.get(key);
    if (!status || status.wait?.on === 'stage') return;
    if (!status.result && this.statuses.awaitedBy(status.manifest, this.desired)) return;
    const throttledMs = this.writeLimiter.waitMs(key, clock.now());
    if (throttledMs > 0) return this.queue.addAfter(throttledMs, key, laneOf(status.manifest, 'event'));

    const request = this.reconciler.requestFor(status);
    const { statuses, rollouts } = this;
    const view = { inventory, statuses, rollouts, desired: () => this.desired, startup: startup() };
    if (!mayWait(status, view) || !(await this.keepWaiting(status, request, view))) await this.ensure(status, request);
    if (!signal.aborted) this.stages.done(status);
  }

  private async ensure(status: Status, request: Request): Promise<void> {
    const isOnlyWaiting = status.wait?.on === 'readiness' && status.noticedAt === undefined;
    const latest = isOnlyWaiting ? undefined : await this.reconciler.reconcile(status, request);
    // The watch event for our own write must not replace the result of that write.
    const result =
      status.wait?.on === 'readiness' && (!latest || latest.outcome === 'unchanged') ? status.result : latest;
    const unready = result && !isFailure(result.outcome) ? await this.checkReady(request, result) : undefined;
    if (result && this.isLatestTry(status, request)) this.schedule(status, result, unready);
  }

  /** False if the manifest or the memo was replaced during this try: another try follows, and gives the result. */
  private isLatestTry(status: Status, request: Request): boolean {
    return !this.options.signal.aborted && this.isCurrent(status) && request.memo === status.memo;
  }

  /** Keeps an object as it was last applied while it waits for another. False if it may move. */
  private async keepWaiting(status: Status, request: Request, view: View): Promise<boolean> {
    const { pauses, reporter, signal } = this.options;
    const { manifest } = request;
    const waiting = pauses.of(manifest.key)
      ? undefined
      : await unlessAborted(examine(status, request, view), signal).catch(unchecked);
    const kept = waiting?.previous && (await this.reconciler.reconcile(status, waiting.previous));
    if (!this.isLatestTry(status, request)) return true;
    if (!waiting) {
      endWait(status);
      return false;
    }

    const { wait } = waiting;
    const result = resultOfWait(request, wait, kept, view);
    if (status.wait?.on !== 'after') this.wakeDependents(manifest.key, true);
    // It had a result and no wait, so the end of the conflict would not have woken it during this try.
    if (status.wait?.on !== 'after' && status.result && isForConflict(wait)) this.queue.add(manifest.key);
    status.wait = result.outcome === 'deferred' || result.outcome === 'failed' ? wait : undefined;
    if (status.wait && isAwaited(manifest, wait, view)) {
      this.queue.addAfter(Math.min(wait.recheckMs ?? Infinity, this.limiter.whenUrgent(manifest.key)), manifest.key);
      if (wait.state === 'unready') reporter.retrying(result);
      return true;
    }
    if (isChange(result.outcome)) reporter.record(manifest.key, result);
    if (wait.recheckMs && result.outcome === 'deferred') this.queue.addAfter(wait.recheckMs, manifest.key);
    this.schedule(status, result, undefined);
    return true;
  }

  private async checkReady(request: Request, result: Result): Promise<{ error: unknown } | undefined> {
    const { checkReady, startup, signal } = this.options;
    const wait = startup()?.wait === true && this.rollouts.awaiting(request.manifest.key) !== undefined;
    if (!wait && !isCrd(request.manifest)) return undefined;
    return unlessAborted(checkReady(request, result, wait), signal).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
  }

  /** Decides whether and when an object is tried again. A terminal failure waits for the periodic pass. */
  private schedule(status: Status, result: Result, unready: { error: unknown } | undefined): void {
    const { shouldRetry, startup, reporter } = this.options;
    const { manifest } = status;
    const error = unready?.error ?? errorOf(result);
    const outcome = error === undefined || isFailure(result.outcome) ? result : failureOf(manifest, error);
    if (error === undefined || !shouldRetry(error)) {
      this.limiter.forget(manifest.key);
      if (result.next.state === 'again') this.queue.addAfter(result.next.afterMs, manifest.key);
      // Without an event, a second try would only report as unchanged what this one has written.
      if (error === undefined && status.noticedAt === undefined && status.wait?.on !== 'after' && !result.isPaused)
        this.queue.cancelRerun(manifest.key);
      return this.settle(status, outcome);
    }

    const rollout = startup() && this.rollouts.awaiting(manifest.key);
    const since = status.wait?.on === 'readiness' ? status.wait.since : clock.now();
    const isNearlyReady = unready && stateOf(status) !== 'failed' && clock.now() - since < ESTABLISH_MS;
    // During startup, and while a CRD is being established, a failure is not final and is retried quickly.
    status.failingSince ??= clock.now();
    const isGivenUp = isCopy(manifest) && !unready && clock.now() - status.failingSince > COPY_PATIENCE_MS;
    const isUrgent = (rollout !== undefined && !isGivenUp) || isNearlyReady === true;
    const backOff = (): number =>
      isUrgent ? this.limiter.whenUrgent(manifest.key) : this.limiter.when(manifest.key, clock.now());
    const delayMs = isNearlyReady && isCrd(manifest) ? crdPollMs(clock.now() - since) : backOff();
    this.retryLater(manifest.key, error, delayMs, laneOf(manifest, 'pass'));
    // The manager is about to bring a new desired set, or to stop us.
    if (error instanceof SupersededError) return;
    if (!isUrgent) return this.settle(status, outcome);
    this.setResult(status, result, unready && { on: 'readiness', error, since });
    if (rollout && clock.now() - rollout.startedAt > QUIET_MS) reporter.retrying(outcome);
  }

  private retryLater(key: string, error: unknown, delayMs: number, lane = 0): void {
    this.queue.addAfter(Math.max(retryAfterMsOf(error), delayMs), key, lane);
  }

  private setResult(status: Status, result: Result, unready?: Wait): void {
    const before = stateOf(status);
    if (!status.result || isChange(result.outcome)) status.changedAt = clock.now();
    if (status.wait?.on !== 'after' && result.entry) status.memo.applied = undefined;
    status.result = result.change || result.entry ? { ...result, change: undefined, entry: undefined } : result;
    if (unready || status.wait?.on === 'readiness') status.wait = unready;
    this.wakeDependents(status.manifest.key, stateOf(status) !== before || result.outcome === 'created');
  }

  private wakeDependents(key: string, hasNewState: boolean): void {
    for (const manifest of this.statuses.dependentsToWake(key, this.desired, hasNewState))
      this.queue.add(manifest.key, laneOf(manifest, 'pass'));
  }

  private isCurrent(status: Status): boolean {
    return this.statuses.get(status.manifest.key) === status;
  }

  /** At the deadline, whatever is still pending fails with its last cause. */
  private expire({ pending }: Rollout, reason: unknown): void {
    if (pending.has(PREPARE) || !(reason instanceof DeadlineError))
      return this.rollouts.end(afterDeadline(reason, this.prepareError));
    const failures = [...pending].map((key) => {
      const status = this.statuses.get(key)!;
      const cause = this.statuses.lastCauseOf(status, this.desired);
      return { status, failure: failureOf(status.manifest, afterDeadline(reason, cause)) };
    });
    for (const { status, failure } of failures) this.settle(status, failure);
  }

  private noteSettled(): void {
    if (!this.statuses.find((status) => stateOf(status) !== 'ready')) this.lastSuccessAt = clock.wallTime();
    this.emit('settled');
  }

  private stop(): void {
    this.queue.stop();
    this.stages.stop();
    this.rollouts.expire();
    this.rollouts.end(this.options.signal.reason);
  }
}
