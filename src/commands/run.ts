import type { Source } from '../bundle/source.ts';
import { Manager, type Runnable } from '../controller/manager.ts';
import { describeWithSource } from '../controller/messages.ts';
import type { Startup } from '../controller/options.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Bundle, Manifest } from '../model/bundle.ts';
import { ClusterError, isRetryable, messageOf } from '../model/errors.ts';
import { isFailure, type ObjectReport, type Report } from '../model/outcome.ts';
import type { Stats } from '../observe/meter.ts';
import { reportedFailureOf } from '../policy/readiness.ts';
import { explainVerdict, type Selection } from '../policy/selection.ts';
import { reportOf, type Result } from '../reconcile/result.ts';
import { SupersededError } from '../state/store.ts';
import { scopeOf, unlessAborted, waitAtMost, type Scope } from '../util/async.ts';
import { countOf } from '../util/text.ts';
import { startController, type ActiveController } from './active-controller.ts';
import type { Options } from './options.ts';
import { buildReport } from './report.ts';
import { Session } from './session.ts';
import type { DesiredSet } from '../desired/desired-set.ts';
import { keyOf } from '../model/object.ts';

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

/** One running instance: `run`, and the library's `keep`. */
export class Instance {
  isReady = false;
  private bundle: Bundle;
  private readonly source: Source;
  private readonly listeners: Listeners;
  private readonly openSession: () => Session;
  private session: Session;
  private manager: Manager | undefined;
  private startup: Startup | undefined;
  private active: ActiveController | undefined;
  private lastSuccessAt: Date | undefined;

  constructor(bundle: Bundle, source: Source, access: Access, options: Options, listeners: Listeners = {}) {
    this.bundle = bundle;
    this.source = source;
    this.listeners = listeners;
    this.openSession = () =>
      new Session(this.bundle, access, options, {
        dryRun: false,
        keepsLease: true,
        logs: 'changes',
        // After a change of revision, the manager brings a new desired set or stops the controller.
        shouldRetry: (error) => isRetryable(error) || error instanceof SupersededError,
        onResult: (_key, result) => listeners.onResult?.(reportOf(result)),
      });
    this.session = this.openSession();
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
      const { enforcing } = this;
      life.end();
      deadline.end();
      const { state, reporter, cache } = this.session;
      cache.cover([]);
      const saving = enforcing?.inventory.saveAtExit(enforcing.controller.desired);
      await waitAtMost(SHUTDOWN_MS, Promise.allSettled([saving, state.withdraw(), reporter.drain()]));
      this.session.close();
    }
  }

  stats(): Stats {
    const { manager, active, enforcing } = this;
    const { manifests } = enforcing?.controller.desired ?? manager?.desired ?? this.bundle;
    const { pauses } = this.session.state.inventory;
    const obsolete = enforcing ? [...enforcing.inventory.obsolete(enforcing.controller.desired).keys()] : [];
    const { current, operatorOwned, failed, conflicts } = countResults(active);
    return {
      release: manager?.desired.release ?? this.bundle,
      isReady: this.isReady,
      objects: { desired: manifests.length, current, obsolete: obsolete.length, operator_owned: operatorOwned, failed },
      conflicts,
      unhealthy: enforcing ? manifests.filter((manifest) => this.isUnhealthy(manifest)).length : 0,
      paused: [...manifests.map(({ key }) => key), ...obsolete].filter((key) => pauses.of(key)).length,
      isStandby: manager !== undefined && manager.verdict.role !== 'enforce',
      waitingFor: manager?.verdict.role === 'standby' ? manager.verdict.waitingFor.id : undefined,
      isBundleValid: manager?.isBundleValid ?? true,
      queueDepth: active?.controller.queue.depth ?? 0,
      lastSuccessAt: active?.controller.lastSuccessAt ?? this.lastSuccessAt,
    };
  }

  /** The watches bring each change of a status, so this takes no request. */
  private isUnhealthy(manifest: Manifest): boolean {
    const { cache, state } = this.session;
    const live = cache.peek(manifest);
    return live ? reportedFailureOf(live) !== undefined : state.inventory.entry(manifest.key)?.finished === 'failed';
  }

  /** The active controller, unless it only creates missing objects. */
  private get enforcing(): ActiveController | undefined {
    return this.active?.isCreateOnly ? undefined : this.active;
  }

  private async start(deadline: AbortSignal, life: Scope): Promise<Report> {
    let results: Result[] = [];
    try {
      const elsewhere = await this.session.findElsewhere(this.bundle, deadline);
      if (elsewhere) {
        this.session.close();
        this.bundle = elsewhere;
        this.session = this.openSession();
      }
      results = await this.startManager(deadline, life);
      checkMandatory(results, this.active?.controller.desired);
      // Whoever waits for readiness then finds the release in the history.
      await this.session.history?.flush();
      return this.reportOf(results);
    } catch (error) {
      throw error instanceof ClusterError ? new StartupError(this.reportOf(results, error), error) : error;
    }
  }

  /** Gives the results of the first rollout. */
  private async startManager(deadline: AbortSignal, life: Scope): Promise<Result[]> {
    const { session, source, bundle } = this;
    const { state, cache, options } = session;
    const { logger } = options;
    const { signal } = life;
    const timing = session.watch((key, live) => {
      this.active?.controller.notice(key);
      this.active?.controller.observe(key, live);
    });
    cache.namespaces.on('change', () => this.active?.controller.noticeNamespaces());
    state.inventory.pauses.on('change', () => this.active?.noticePauses());
    const { desired, verdict } = await session.join(bundle, deadline);
    return new Promise((onApplied, fail) => {
      const manager = new Manager(bundle, desired, {
        state,
        source,
        logger,
        signal,
        onApplied,
        resolve: (update) => session.resolve(update, signal),
        start: (higher) => this.startController(higher, signal),
        onError: (error) => {
          if (this.startup) fail(error);
          else if (!signal.aborted) logger.error({}, messageOf(error));
        },
      });
      this.manager = manager;
      void state.watch(timing, manager.changes.notify);
      void manager.keepVoting(verdict);
      manager.keepLoading().catch((error: unknown) => life.end(error));
    });
  }

  private startController(higher: Selection | undefined, signal: AbortSignal): Runnable {
    const active = startController(this.session, {
      higher,
      startup: () => this.startup,
      mayComeBack: (key) => this.manager!.mayComeBack(key),
      onStop: () => {
        this.lastSuccessAt = active.controller.lastSuccessAt ?? this.lastSuccessAt;
        this.active = undefined;
      },
      signal,
    });
    this.active = active;
    return active;
  }

  private reportOf(results: readonly Result[], failure?: Error): Report {
    const verdict = this.manager?.verdict ?? { role: 'enforce' };
    const desired = this.enforcing?.controller.desired ?? this.manager?.voted;
    const standby = verdict.role === 'enforce' ? undefined : explainVerdict(verdict);
    const bundle = desired ? { ...desired.release, manifests: desired.manifests } : this.bundle;
    return buildReport(bundle, results.map(reportOf), { failure, standby, allowStandby: true });
  }
}

function countResults(
  active: ActiveController | undefined,
): Record<'current' | 'operatorOwned' | 'failed' | 'conflicts', number> {
  const counts = { current: 0, operatorOwned: 0, failed: 0, conflicts: 0 };
  for (const { manifest, result } of active?.controller.statuses.values() ?? []) {
    // A paused object is not read, so its conflicts come from the inventory.
    const recorded = result?.isPaused ? active?.inventory.entry(manifest.key)?.conflicts : undefined;
    counts.conflicts += (result?.conflicts ?? Object.keys(recorded ?? {})).length;
    if (result?.outcome === 'operator-owned') counts.operatorOwned += 1;
    else if (result && result.outcome !== 'deferred') counts[isFailure(result.outcome) ? 'failed' : 'current'] += 1;
  }
  return counts;
}

/** Startup fails for a mandatory object. A suggested one, or one tenant's copy, is retried in the background. */
function checkMandatory(results: readonly Result[], desired: DesiredSet | undefined): void {
  const isCopy = (result: Result): boolean =>
    result.namespace !== '' && desired?.get(keyOf(result))?.namespaceSelector !== undefined;
  const [first, ...others] = results.filter(
    (result) => isFailure(result.outcome) && result.tier === 'mandatory' && !isCopy(result),
  );
  if (!first) return;
  const rest = others.length > 0 ? ` (and ${countOf(others.length, 'other')})` : '';
  throw new ClusterError(
    'terminal',
    `a mandatory object cannot be ensured: ${describeWithSource(first)}: ${first.reason}${rest}`,
  );
}
