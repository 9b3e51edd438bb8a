import { DeadlineError } from '../../kube/retry.ts';
import { isCopy } from '../../model/bundle.ts';
import { isRetryable, isTransient, messageOf, retryAfterMsOf } from '../../model/errors.ts';
import { isChange, isFailure } from '../../model/outcome.ts';
import { isForConflict } from '../../model/wait.ts';
import { errorOf } from '../../reconcile/result.ts';
import { SupersededError } from '../../state/store.ts';
import { backoffMs, Notifier, scopeOf, waitAtMost } from '../../util/async.ts';
import * as clock from '../../util/clock.ts';
import { groupBy } from '../../util/collections.ts';
import type { Controller } from '../controller.ts';
import type { ControllerOptions } from '../options.ts';
import type { ByScope } from './context.ts';
import { GUARDS, type GuardName } from './guards.ts';
import { prunePass, type PassOptions, type PruneResults } from './pass.ts';
import { stateOf, type Status } from '../statuses.ts';

export interface PrunerOptions
  extends
    Pick<ControllerOptions, 'clusterFor' | 'inventory' | 'peers' | 'pauses' | 'reporter' | 'intervalMs' | 'signal'>,
    Pick<PassOptions, 'reason' | 'whileInUse' | 'finalizersMs' | 'namespaces'> {
  /** The guards that do not apply. */
  without: readonly GuardName[];
  /** True while the source of bundles is changing or broken, or has the object again. */
  mayComeBack?: (key: string) => boolean;
}

// A file that is being written lacks objects for a moment.
const GRACE_MS = 10_000;
const UNSETTLED_RECHECK_MS = 1000;
// However often the pruner is woken, passes keep this far apart.
const MIN_GAP_MS = 250;

const byScope = (statuses: Status[]): ByScope =>
  groupBy(statuses, ({ manifest }) => (isCopy(manifest) ? manifest.namespace : ''));

function longestRetryAfterMs(results: PruneResults): number {
  return [...results.values()].reduce((longest, result) => Math.max(longest, retryAfterMsOf(errorOf(result))), 0);
}

/** Decides when the objects that have left the bundle are pruned. The guards decide whether. */
export class Pruner {
  private readonly view: Pick<Controller, 'desired' | 'statuses'>;
  private readonly options: PrunerOptions;
  private readonly wakeUps = new Notifier();
  /** When each obsolete object was first seen to be so. */
  private readonly obsoleteSince = new Map<string, number>();
  /** When the next grace period ends. */
  private dueAt = Infinity;

  constructor(view: Pruner['view'], options: PrunerOptions) {
    this.view = view;
    this.options = options;
  }

  /** Prunes now, and retries transient errors until the signal ends. */
  async prune(): Promise<void> {
    const { signal } = this.options;
    let failed: PruneResults = new Map();
    for (let tries = 1; ; tries += 1) {
      const results = await this.pass(signal);
      // Report the earlier error, which says more than that the deadline has passed.
      for (const [key, earlier] of failed)
        if (errorOf(results.get(key)) instanceof DeadlineError) results.set(key, earlier);
      failed = new Map([...results].filter(([, result]) => result && isFailure(result.outcome)));
      const isOver = signal.aborted || ![...failed.values()].some((result) => isTransient(errorOf(result)));
      this.record(new Map([...results].filter(([key]) => isOver || !failed.has(key))));
      if (isOver) return;
      await clock.pause(Math.max(longestRetryAfterMs(failed), backoffMs(tries, 50, 3000)), signal);
      if (signal.aborted) return this.record(failed);
    }
  }

  /**
   * Waits for a rollout. One tenant's copy can make that last until the deadline, when it is too late to prune, so
   * what does not depend on the copy is pruned as soon as only copies are left.
   */
  async pruneDuring<T>(rollout: Promise<T>): Promise<T> {
    const { signal } = this.options;
    let isOver = false;
    const ended = Promise.allSettled([rollout]).then(() => (isOver = true));
    for (let lastCount = 0; !isOver && !signal.aborted;) {
      await waitAtMost(UNSETTLED_RECHECK_MS, ended, signal);
      const behind = [...this.view.statuses.values()].filter((status) => stateOf(status) !== 'ready');
      const areStuck = behind.every(
        ({ manifest, result, wait }) => isCopy(manifest) && (result ?? wait?.on === 'after'),
      );
      if (isOver || !areStuck || behind.length === 0 || behind.length === lastCount) continue;
      lastCount = behind.length;
      const results = await this.pass(signal);
      // The pass after the rollout reports what failed.
      this.record(new Map([...results].filter(([, result]) => !result || !isFailure(result.outcome))));
    }
    return rollout;
  }

  /** Prunes whenever something may be due, until the signal ends. */
  async keepPruning(controller: Controller): Promise<void> {
    const { signal, intervalMs, reporter } = this.options;
    let scope = scopeOf(signal);
    let podWaits = 0;
    controller.on('settled', this.wakeUp);
    // A write can unblock a prune: it may remove the last reference to an obsolete object, or end a wait.
    controller.on('result', ({ result }) => {
      if (result && isChange(result.outcome) && this.obsoleteSince.size > 0) this.wakeUp();
    });
    controller.on('desired', () => {
      const returned = [...this.obsoleteSince.keys()].filter((key) => controller.desired.wants(key));
      for (const key of returned) this.obsoleteSince.delete(key);
      if (returned.length > 0) scope.end();
    });

    for (let failures = 0; !signal.aborted; await clock.pause(Math.min(MIN_GAP_MS, intervalMs), signal)) {
      // No pause may come between the end of a rollout and the pass, or the next rollout could always begin first.
      while (!controller.isSettled && !signal.aborted) await this.wakeUps.wait(UNSETTLED_RECHECK_MS, signal);
      if (signal.aborted) return;
      scope = scopeOf(signal);
      const results: PruneResults = await this.pass(scope.signal).catch((error) => {
        reporter.error(messageOf(error));
        return new Map();
      });
      const isSuperseded = [...results.values()].some((result) => errorOf(result) instanceof SupersededError);
      const wasCutShort = scope.signal.aborted || isSuperseded;
      scope.end();
      this.record(new Map([...results].filter(([, result]) => !wasCutShort || !result || !isFailure(result.outcome))));
      failures = [...results.values()].some((result) => isRetryable(errorOf(result))) ? failures + 1 : 0;
      if (failures > 0) this.dueAt = Math.min(this.dueAt, clock.now() + backoffMs(failures, 1000, intervalMs));
      // No watch tells when a pod ends, so look again: soon at first, and then ever less often.
      podWaits = [...results.values()].some((result) => result?.pod) ? podWaits + 1 : 0;
      if (podWaits > 0) this.dueAt = Math.min(this.dueAt, clock.now() + backoffMs(podWaits, 2000, intervalMs));
      await clock.pause(longestRetryAfterMs(results), signal);
      await this.wakeUps.wait(Math.max(0, Math.min(this.dueAt - clock.now(), intervalMs)), signal);
    }
  }

  /** Asks for another pass, as something that deferred a deletion may have changed. */
  readonly wakeUp = (): void => this.wakeUps.notify();

  private async pass(signal: AbortSignal): Promise<PruneResults> {
    const { view, options, obsoleteSince } = this;
    const { inventory, peers, without } = options;
    const obsolete = inventory.obsolete(view.desired);
    this.dueAt = Infinity;
    for (const key of obsoleteSince.keys()) if (!obsolete.has(key)) obsoleteSince.delete(key);
    for (const key of obsolete.keys()) if (!obsoleteSince.has(key)) obsoleteSince.set(key, clock.now());
    if (obsolete.size === 0) return new Map();
    const statuses = [...view.statuses.values()];
    return prunePass({
      ...options,
      obsolete,
      guards: GUARDS.filter(({ name }) => !without.includes(name)),
      // A new desired set does not restart the pass, or frequent updates would starve pruning.
      desired: () => view.desired,
      cluster: options.clusterFor(() => view.desired.release.revision, signal),
      desiredUids: new Set(view.desired.manifests.map(({ key }) => inventory.entry(key)?.uid)),
      renamed: new Set(view.desired.manifests.map(({ key }) => inventory.entry(key)?.renamedFrom)),
      failed: byScope(statuses.filter((status) => stateOf(status) !== 'ready')),
      // A new object may be about to replace an obsolete one.
      blocked: byScope(statuses.filter(({ result }) => result?.wait && !(isForConflict(result.wait) && result.uid))),
      waitingForConflict: statuses.filter(({ result }) => isForConflict(result?.wait)).map(({ manifest }) => manifest),
      lastManifestOf: async (entry) =>
        entry.manifest
          ? (await (await inventory.storedManifests(view.desired)).find(entry, entry.manifest))?.body
          : undefined,
      findStored: async (...query) => (await inventory.storedManifests(view.desired)).find(...query),
      baseline: inventory.baseline,
      isInGracePeriod: (key) => this.isInGracePeriod(key),
      findRival: () => peers.findRival(signal),
      checkWritable: () => inventory.checkWritable(view.desired),
    });
  }

  private isInGracePeriod(key: string): boolean {
    const now = clock.now();
    const graceEndsAt = (this.obsoleteSince.get(key) ?? now) + GRACE_MS;
    const dueAt = this.options.mayComeBack?.(key) ? now + UNSETTLED_RECHECK_MS : graceEndsAt;
    if (dueAt > now) this.dueAt = Math.min(this.dueAt, dueAt);
    return dueAt > now;
  }

  private record(results: PruneResults): void {
    const { inventory, reporter } = this.options;
    for (const [key, result] of results) {
      if (!this.view.desired.wants(key)) inventory.recordPruned(key, result);
      if (!result) reporter.forget(key);
      else reporter.record(key, result);
    }
  }
}
