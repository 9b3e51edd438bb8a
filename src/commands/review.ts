import { Controller } from '../controller/controller.ts';
import { Migrator } from '../controller/migrator.ts';
import type { ControllerOptions } from '../controller/options.ts';
import { Pruner, type PrunerOptions } from '../controller/prune/pruner.ts';
import { Reporter } from '../controller/reporter.ts';
import type { DesiredSet } from '../desired/desired-set.ts';
import { hasCode } from '../kube/api-error.ts';
import { isCopy } from '../model/bundle.ts';
import { ClusterError, isRetryable } from '../model/errors.ts';
import { keyOf } from '../model/object.ts';
import { isFailure, type ObjectReport, type Report } from '../model/outcome.ts';
import { silentLogger, type Logger } from '../observe/log.ts';
import { DryRunCluster, type Plan } from '../reconcile/cluster/dry-run-cluster.ts';
import { isForbidden } from '../reconcile/cluster/forbidden.ts';
import type { Request } from '../reconcile/request.ts';
import { errorOf, reportOf, resultOf, type Result } from '../reconcile/result.ts';
import type { Election } from '../state/election.ts';
import { Peers } from '../state/peers.ts';
import { unifiedDiff } from './unified-diff.ts';

/** What `plan` adds to a dry run of `once`: diffs, and a look ahead to when this revision is selected. */
export class Review {
  /** By key. One tenant's copy does not count. */
  readonly refused = new Map<string, ObjectReport>();
  private readonly logger: Logger;
  private plan: Plan | undefined;
  /** The keys of the objects that this account may not read. */
  private readonly unread = new Set<string>();
  private readonly copies = new Set<string>();
  /** By key: what happens once this revision is the only one. */
  private readonly ahead = new Map<string, ObjectReport>();

  constructor(logger: Logger) {
    this.logger = logger;
  }

  get isPredicted(): boolean {
    return this.plan?.rights.areLacking === true;
  }

  /** Makes a controller that also reports what `ignore` holds back, and lets no unreadable object block another. */
  adapt(wired: ControllerOptions): { controller: Controller; parts: ControllerOptions } {
    const parts: ControllerOptions = {
      ...wired,
      clusterFor: (revision, signal) => {
        const cluster = wired.clusterFor(revision, signal);
        if (cluster instanceof DryRunCluster) this.plan = cluster.plan;
        return cluster;
      },
      reconcile: (request) => this.reconcile(request, wired),
      checkReady: async (request, ...rest) => {
        if (!this.unread.has(request.manifest.key)) await wired.checkReady(request, ...rest);
      },
    };
    return { controller: new Controller(parts), parts };
  }

  /** An obsolete object that may not be read holds the others, so they get a second pass without it. */
  async prune(controller: Controller, options: PrunerOptions): Promise<void> {
    const before = this.unread.size;
    await new Pruner(controller, options).prune();
    if (this.unread.size === before) return;
    for (const key of [...this.unread].slice(before)) options.inventory.recordPruned(key, undefined);
    await new Pruner(controller, options).prune();
  }

  /** Plans again as if no other revision were there. What `sofar` did not defer is not asked again. */
  async lookAhead(
    desired: DesiredSet,
    sofar: Controller | undefined,
    wired: ControllerOptions,
    election: Election,
    pruning: Omit<PrunerOptions, keyof ControllerOptions>,
  ): Promise<void> {
    const onResult = (key: string, result: Result): void => void this.ahead.set(key, this.render(key, result));
    const { controller, parts } = this.adapt({
      ...wired,
      peers: new NoPeers(election, false),
      reporter: new Reporter({ logger: silentLogger, meter: {}, events: undefined, logs: 'failures', onResult }),
      reconcile: async (request) => {
        const known = sofar?.statuses.get(request.manifest.key)?.result;
        return known && known.outcome !== 'deferred' && !isFailure(known.outcome) ? known : wired.reconcile(request);
      },
    });
    try {
      await controller.apply(sofar?.desired.shipped.length === desired.shipped.length ? sofar.desired : desired);
      await new Migrator(controller, parts).migrateBlocked();
      await this.prune(controller, { ...parts, ...pruning });
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      this.logger.warn({}, `cannot tell what happens once this revision is selected: ${error.message}`);
    }
  }

  render(key: string, result: Result): ObjectReport {
    const { change, keptByIgnore, inConflict } = result;
    const ignored = keptByIgnore && unifiedDiff(keptByIgnore);
    const conflictDiff = inConflict && unifiedDiff(inConflict);
    const isUnreadable = isForbidden(errorOf(result), 'get') && result.uid === undefined;
    if (isUnreadable) this.unread.add(key);
    const diff = (change && unifiedDiff(change)) || (ignored ?? '');
    const isUnread = this.unread.has(key) && result.source !== undefined;
    const error = errorOf(result);
    const isLasting = result.outcome === 'failed' && (!isRetryable(error) || hasCode(error, 403));
    if ((isLasting || isUnread) && result.source !== undefined && !this.copies.has(key))
      this.refused.set(key, { ...reportOf(result), outcome: 'failed' });
    else this.refused.delete(key);
    return {
      ...reportOf(result),
      ...(isUnread && { outcome: 'failed' }),
      diff,
      ...(ignored && { ignored }),
      ...(conflictDiff && { conflictDiff }),
    };
  }

  /** Gives the deferred objects what the look ahead has found. Their outcomes stay. */
  complete(report: Report): Report {
    const withAhead = (object: ObjectReport, later: ObjectReport | undefined): ObjectReport => {
      if (!later || object.outcome !== 'deferred' || later.reason === object.reason) return object;
      const { outcome, reason, diff, ignored, conflictDiff, conflicts, behindBecause, overwritten, recreated } = later;
      const whenSelected = { outcome, reason, conflicts, behindBecause, overwritten, recreated };
      return { ...object, diff, ...(ignored && { ignored }), ...(conflictDiff && { conflictDiff }), whenSelected };
    };
    const left = new Map(this.ahead);
    const objects = report.objects.map((object) => {
      // Its kind may have turned out to be cluster-scoped.
      const key = left.has(keyOf(object)) ? keyOf(object) : keyOf({ ...object, namespace: '' });
      const later = left.get(key);
      left.delete(key);
      return withAhead(object, later);
    });
    const obsolete = [...left.values()].map((later) =>
      withAhead({ ...later, outcome: 'deferred', reason: report.reason ?? '' }, later),
    );
    return { ...report, objects: [...objects, ...obsolete] };
  }

  private async reconcile(request: Request, wired: ControllerOptions): Promise<Result> {
    if (isCopy(request.manifest)) this.copies.add(request.manifest.key);
    const result = await wired.reconcile(request);
    const error = errorOf(result);
    if (!isForbidden(error, 'get')) return result;
    this.unread.add(request.manifest.key);
    return resultOf(request.manifest, 'deferred', `not compared, as this account may not read it: ${error.message}`);
  }
}

/** Pretends that every other instance has this revision. */
class NoPeers extends Peers {
  override findRival(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  override findObjectionToMigration(): Promise<undefined> {
    return Promise.resolve(undefined);
  }
}
