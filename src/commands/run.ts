import type { Source } from '../bundle/source.ts';
import type { Controller } from '../controller/controller.ts';
import type { InventoryWriter } from '../controller/inventory-writer.ts';
import { Manager, type Runnable } from '../controller/manager.ts';
import { placeOf } from '../controller/messages.ts';
import { Migrator } from '../controller/migrator.ts';
import type { Startup } from '../controller/options.ts';
import { Pruner } from '../controller/prune/pruner.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Bundle } from '../model/bundle.ts';
import { ClusterError, isRetryable, messageOf } from '../model/errors.ts';
import { isFailure, type ObjectReport, type Report } from '../model/outcome.ts';
import type { Stats } from '../observe/meter.ts';
import { explainVerdict, type Selection } from '../policy/selection.ts';
import { reportOf, type Result } from '../reconcile/result.ts';
import { SupersededError } from '../state/store.ts';
import { scopeOf, unlessAborted, waitAtMost } from '../util/async.ts';
import { countOf } from '../util/text.ts';
import type { Options } from './options.ts';
import { buildReport } from './report.ts';
import { mayBeCreatedAlone, Session } from './session.ts';

export interface Listeners {
  onReady?: (report: Report) => void;
  onResult?: (object: ObjectReport) => void;
}

/** Startup did not get the mandatory objects into place. */
export class StartupError extends ClusterError {
  override readonly name = 'StartupError';
  readonly report: Report;

  constructor(report: Report, cause: Error) {
    super('terminal', cause.message, { cause });
    this.report = report;
  }
}

// Leaves the rest of the 2 s in which a SIGTERM is promised an exit.
const SHUTDOWN_MS = 1000;
// Pruning comes back later, and other objects may fall due meanwhile.
const FINALIZERS_MS = 5000;

/** One running instance: `run`, and the library's `keep`. */
export class Instance {
  isReady = false;
  private readonly bundle: Bundle;
  private readonly source: Source;
  private readonly listeners: Listeners;
  private readonly session: Session;
  private manager: Manager | undefined;
  private startup: Startup | undefined;
  private active:
    { controller: Controller; inventory: InventoryWriter; isCreateOnly: boolean; onPauses: () => void } | undefined;
  private lastSuccessAt: Date | undefined;

  constructor(bundle: Bundle, source: Source, access: Access, options: Options, listeners: Listeners = {}) {
    this.bundle = bundle;
    this.source = source;
    this.listeners = listeners;
    this.session = new Session(bundle, access, options, {
      dryRun: false,
      keepsLease: true,
      logs: 'changes',
      // After a change of revision, the manager brings a new desired set or stops the controller.
      shouldRetry: (error) => isRetryable(error) || error instanceof SupersededError,
      onResult: (_key, result) => listeners.onResult?.(reportOf(result)),
    });
  }

  /** Resolves when the signal ends it. Rejects only if startup fails, or the source does. */
  async run(): Promise<void> {
    const { options } = this.session;
    const life = scopeOf(options.signal);
    const deadline = this.session.startDeadline();
    this.startup = { deadline: deadline.signal, wait: options.wait, awaits: 'mandatory' };
    try {
      const report = await unlessAborted(this.start(deadline.signal, life), life.signal);
      this.startup = undefined;
      this.isReady = true;
      deadline.end();
      options.logger.info({}, 'ready');
      this.listeners.onReady?.(report);
      await unlessAborted(new Promise(() => {}), life.signal);
    } catch (error) {
      if (!options.signal?.aborted) throw error;
    } finally {
      const { active } = this;
      life.end();
      deadline.end();
      const { state, reporter, cache } = this.session;
      cache.cover([]);
      const saving = active && !active.isCreateOnly && active.inventory.saveAtExit(active.controller.desired);
      await waitAtMost(SHUTDOWN_MS, Promise.allSettled([saving, state.withdraw(), reporter.drain()]));
      this.session.close();
    }
  }

  stats(): Stats {
    const { manager, active } = this;
    const { manifests } =
      (active && !active.isCreateOnly ? active.controller.desired : manager?.desired) ?? this.bundle;
    const { pauses } = this.session.state.inventory;
    const objects = { desired: manifests.length, current: 0, obsolete: 0, operator_owned: 0, failed: 0 };
    let conflicts = 0;
    for (const { manifest, result } of active?.controller.statuses.values() ?? []) {
      // Nobody looks at a paused object, and its conflicts are still there.
      const recorded = result?.isPaused ? active?.inventory.entry(manifest.key)?.conflicts : undefined;
      conflicts += (result?.conflicts ?? Object.keys(recorded ?? {})).length;
      if (result?.outcome === 'operator-owned') objects.operator_owned += 1;
      else if (result && result.outcome !== 'deferred') objects[isFailure(result.outcome) ? 'failed' : 'current'] += 1;
    }
    const obsolete =
      active && !active.isCreateOnly ? [...active.inventory.obsolete(active.controller.desired).keys()] : [];
    objects.obsolete = obsolete.length;
    return {
      release: manager?.desired.release ?? this.bundle,
      isReady: this.isReady,
      objects,
      conflicts,
      paused: [...manifests.map(({ key }) => key), ...obsolete].filter((key) => pauses.of(key)).length,
      isStandby: manager !== undefined && manager.verdict.role !== 'enforce',
      waitingFor: manager?.verdict.role === 'standby' ? manager.verdict.waitingFor.id : undefined,
      isBundleValid: manager?.isBundleValid ?? true,
      queueDepth: active?.controller.queue.depth ?? 0,
      lastSuccessAt: active?.controller.lastSuccessAt ?? this.lastSuccessAt,
    };
  }

  private async start(deadline: AbortSignal, life: ReturnType<typeof scopeOf>): Promise<Report> {
    let results: Result[] = [];
    try {
      results = await this.startManager(deadline, life);
      checkMandatory(results);
      // Whoever waits for readiness then finds the release in the history.
      await this.session.history?.flush();
      return this.reportOf(results);
    } catch (error) {
      throw error instanceof ClusterError ? new StartupError(this.reportOf(results, error), error) : error;
    }
  }

  /** Gives the results of the first rollout. */
  private async startManager(deadline: AbortSignal, life: ReturnType<typeof scopeOf>): Promise<Result[]> {
    const { session, source, bundle } = this;
    const { state, cache, options } = session;
    const { logger } = options;
    const { signal } = life;
    const timing = session.watch((key, live) => {
      this.active?.controller.notice(key);
      this.active?.controller.observe(key, live);
    });
    cache.namespaces.on('change', () => this.active?.controller.noticeNamespaces());
    state.inventory.pauses.on('change', () => this.active?.onPauses());
    const { desired, verdict } = await session.join(bundle, deadline);
    return new Promise((onApplied, fail) => {
      const manager = new Manager(bundle, desired, {
        ...{ state, source, logger, signal, onApplied },
        resolve: (update) => session.resolve(update, signal),
        start: (higher) => this.startController(higher, signal),
        onError: (error) => (this.startup ? fail(error) : signal.aborted || logger.error({}, messageOf(error))),
      });
      this.manager = manager;
      void state.watch(timing, manager.changes.notify);
      void manager.keepVoting(verdict);
      manager.keepLoading().catch((error: unknown) => life.end(error));
    });
  }

  private startController(higher: Selection | undefined, parent: AbortSignal): Runnable {
    const { session } = this;
    const scope = scopeOf(parent);
    const { controller, parts } = session.createController(higher, () => this.startup, scope.signal);
    const { inventory, intervalMs } = parts;
    this.active = {
      controller,
      inventory,
      isCreateOnly: higher !== undefined,
      onPauses: () => controller.noticePauses(),
    };
    void controller.keepResyncing();
    const stop = (): void => {
      this.lastSuccessAt = controller.lastSuccessAt ?? this.lastSuccessAt;
      this.active = undefined;
      scope.end();
      session.cache.cover([]);
    };
    if (higher)
      return { stop, reconsider: () => {}, apply: (desired) => controller.apply(desired.only(mayBeCreatedAlone)) };

    const migrator = new Migrator(controller, parts);
    const pruner = new Pruner(controller, {
      ...{ ...parts, reason: 'it has left the bundle', whileInUse: 'deferred', finalizersMs: FINALIZERS_MS },
      without: session.liftedGuards,
      mayComeBack: (key) => this.manager!.mayComeBack(key),
    });
    this.active.onPauses = () => {
      controller.noticePauses();
      migrator.wakeUp();
      pruner.wakeUp();
    };
    controller.once('settled', () => {
      migrator.keepMigrating();
      void pruner.keepPruning(controller);
      void inventory.keepSaving(() => controller.desired, intervalMs, scope.signal);
    });
    return {
      stop,
      async apply(desired) {
        const results = await controller.apply(desired);
        if (results) session.announce(controller.desired, results);
        return results;
      },
      reconsider() {
        for (const { manifest, result } of controller.statuses.values()) {
          const isLost = result !== undefined && !inventory.entry(manifest.key);
          if (isLost || result?.next.state === 'blocked') controller.notice(manifest.key);
        }
        migrator.wakeUp();
        pruner.wakeUp();
      },
    };
  }

  private reportOf(results: readonly Result[], failure?: Error): Report {
    const verdict = this.manager?.verdict ?? { role: 'enforce' };
    const desired = this.active && !this.active.isCreateOnly ? this.active.controller.desired : this.manager?.voted;
    const standby = verdict.role === 'enforce' ? undefined : explainVerdict(verdict);
    const bundle = desired ? { ...desired.release, manifests: desired.manifests } : this.bundle;
    return buildReport(bundle, results.map(reportOf), { failure, standby, allowStandby: true });
  }
}

/** Startup fails for a mandatory object. A suggested one is left to the loop. */
function checkMandatory(results: readonly Result[]): void {
  const [first, ...others] = results.filter(({ outcome, tier }) => isFailure(outcome) && tier === 'mandatory');
  if (!first) return;
  const rest = others.length > 0 ? ` (and ${countOf(others.length, 'other')})` : '';
  throw new ClusterError('terminal', `a mandatory object cannot be ensured: ${placeOf(first)}: ${first.reason}${rest}`);
}
