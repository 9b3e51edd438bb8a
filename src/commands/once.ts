import type { Controller } from '../controller/controller.ts';
import { Migrator } from '../controller/migrator.ts';
import type { ControllerOptions } from '../controller/options.ts';
import { Pruner, type PrunerOptions } from '../controller/prune/pruner.ts';
import type { DesiredSet } from '../desired/desired-set.ts';
import { ApiError, isAdmissionFailure } from '../kube/api-error.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { isTemplate, type Bundle } from '../model/bundle.ts';
import { ClusterError, isRetryable, isTransient } from '../model/errors.ts';
import type { ObjectReport, Report } from '../model/outcome.ts';
import { explainVerdict, type Selection } from '../policy/selection.ts';
import { reportOf, type Result } from '../reconcile/result.ts';
import { waitAtMost } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { Options } from './options.ts';
import { buildReport, PREDICTED, type Ending } from './report.ts';
import type { Review } from './review.ts';
import { isSafeInCreateOnlyMode, Session, type SessionOptions } from './session.ts';

// After the deadline, what was done is still worth recording, if that is quick.
const LAST_SAVE_MS = 300;
const PLAN_PATIENCE_MS = 5000;

/** Trouble in the cluster is in the report. */
export function once(bundle: Bundle, access: Access, options: Options): Promise<Report> {
  return runUntilSettled(bundle, access, options, { dryRun: false, logs: 'overwrites', shouldRetry: isRetryable });
}

/** `once` in dry runs. It tells how things stand, and does not wait for anybody to change them. */
export async function plan(bundle: Bundle, access: Access, options: Options): Promise<Report> {
  return (await rehearse(bundle, access, options, [])).report;
}

/** A plan for when these namespaces exist too. `refused` are the objects that no later try would get in. */
export async function rehearse(
  bundle: Bundle,
  access: Access,
  options: Options,
  comingNamespaces: readonly string[],
): Promise<{ report: Report; refused: ObjectReport[] }> {
  const { Review } = await import('./review.ts');
  const review = new Review(options.logger);
  const how = { dryRun: true, logs: 'failures', shouldRetry: retriesOfPlan(), comingNamespaces } as const;
  const report = await runUntilSettled(bundle, access, { ...options, wait: false }, how, review);
  return { report, refused: [...review.refused.values()] };
}

/** An answer that stays the same, as when a webhook or an aggregated API is down, is how things stand. */
function retriesOfPlan(): (error: unknown) => boolean {
  const firstSeen = new Map<string, number>();
  return (error) => {
    if (!isTransient(error) || !(error instanceof ApiError)) return isTransient(error);
    if (isAdmissionFailure(error.message) || error.message.includes('conversion webhook')) return false;
    if (!firstSeen.has(error.message)) firstSeen.set(error.message, clock.now());
    const isPassing = error.code < 500 && !error.message.includes('initializing');
    return isPassing || clock.now() - firstSeen.get(error.message)! < PLAN_PATIENCE_MS;
  };
}

/** Meanwhile a namespace may stop matching, and a Job may end and delete itself. Only a watch shows that in time. */
function mayWaitLong({ manifests }: Bundle, { wait }: Options): boolean {
  return manifests.some((manifest) => manifest.after !== undefined || (wait && isTemplate(manifest)));
}

async function runUntilSettled(
  bundle: Bundle,
  access: Access,
  options: Options,
  how: Pick<SessionOptions, 'dryRun' | 'logs' | 'shouldRetry' | 'comingNamespaces'>,
  review?: Review,
): Promise<Report> {
  const reports = new Map<string, ObjectReport>();
  const onResult = (key: string, result: Result): void =>
    void reports.set(key, review?.render(key, result) ?? reportOf(result));
  const session = new Session(bundle, access, options, { ...how, keepsLease: false, onResult });
  const deadline = session.startDeadline();
  const { signal } = deadline;
  const ending: Ending = { allowStandby: options.allowStandby };
  let final: (() => DesiredSet) | undefined;
  let reached: Controller | undefined;
  let elsewhere: Bundle | undefined;
  const awaits = how.dryRun ? 'none' : 'all';
  const wire = (higher: Selection | undefined): { controller: Controller; parts: ControllerOptions } =>
    session.createController(higher, () => ({ deadline: signal, wait: options.wait, awaits }), signal);
  const pruning: Omit<PrunerOptions, keyof ControllerOptions> = {
    without: [...session.liftedGuards, 'grace-period'],
    reason: 'it has left the bundle',
    whileInUse: 'deferred',
    finalizersMs: Infinity,
  };

  async function settle(): Promise<void> {
    elsewhere = await session.findElsewhere(bundle, signal);
    if (elsewhere) return;
    if (!how.dryRun && mayWaitLong(bundle, options)) {
      session.watch((key, live) => reached?.observe(key, live));
      session.cache.namespaces.on('change', () => reached?.noticeNamespacesInRollout());
    }
    const { desired, verdict } = await session.join(bundle, signal);
    final = () => desired;
    if (verdict.role !== 'enforce') options.logger.warn({}, (ending.standby = explainVerdict(verdict)));
    const controller =
      verdict.role === 'standby'
        ? undefined
        : await ensure(desired, verdict.role === 'create-only' ? verdict.selected : undefined);
    const isWaiting = verdict.role !== 'enforce' || session.state.election.rivals().length > 0;
    if (review && isWaiting)
      await review.lookAhead(desired, controller, wire(undefined).parts, session.state.election, pruning);
  }

  async function ensure(desired: DesiredSet, higher: Selection | undefined): Promise<Controller> {
    const wired = wire(higher);
    const { controller, parts } = review?.adapt(wired.parts) ?? wired;
    reached = controller;
    if (!higher) final = () => controller.desired;
    const pruner = new Pruner(controller, { ...parts, ...pruning });
    const rollout = controller.apply(higher ? desired.only(isSafeInCreateOnlyMode) : desired);
    await (higher || review ? rollout : pruner.pruneDuring(rollout));
    if (higher) return controller;
    await new Migrator(controller, parts).migrateBlocked();
    options.signal?.throwIfAborted();
    session.announce(
      controller.desired,
      [...controller.statuses.values()].map(({ result }) => result!),
    );

    await (review?.prune(controller, { ...parts, ...pruning }) ?? pruner.prune());
    void session.history?.flush();
    const save = (): Promise<void> =>
      parts.inventory.save(controller.desired).then(() => parts.inventory.storeManifests(controller.desired));
    await (signal.aborted ? atMost(LAST_SAVE_MS, save()) : session.retry(save, signal, how.shouldRetry));
    return controller;
  }

  try {
    await settle().catch((error: unknown) => {
      options.signal?.throwIfAborted();
      if (!(error instanceof ClusterError)) throw error;
      ending.failure = error;
      options.logger.error({}, error.message);
    });
    options.signal?.throwIfAborted();
    await session.reporter.drain();
  } finally {
    deadline.end();
    session.close();
  }
  if (elsewhere) return runUntilSettled(elsewhere, access, options, how, review);
  const manifests = final?.().manifests ?? bundle.manifests;
  const desired = (reached?.desired.manifests ?? []).flatMap(({ key }) => reports.get(key) ?? []);
  if (review?.isPredicted) {
    ending.predicted = true;
    options.logger.warn({}, PREDICTED);
  }
  const report = buildReport(
    { ...bundle, manifests },
    [...desired, ...[...reports.values()].filter(({ source }) => !source)],
    ending,
  );
  return review?.complete(report) ?? report;
}

/** Rejects if the work fails in time. */
async function atMost(limitMs: number, work: Promise<void>): Promise<void> {
  let failure: Error | undefined;
  await waitAtMost(
    limitMs,
    work.catch((error: Error) => (failure = error)),
  );
  if (failure) throw failure;
}
