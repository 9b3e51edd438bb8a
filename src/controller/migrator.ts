import { retry } from '../kube/retry.ts';
import { ClusterError, PausedError } from '../model/errors.ts';
import { isCrd } from '../model/object.ts';
import { generationIdOf } from '../reconcile/crd.ts';
import { failureOf, type Result } from '../reconcile/result.ts';
import { SupersededError } from '../state/store.ts';
import { scopeOf, type Scope } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { Controller } from './controller.ts';
import type { ControllerOptions } from './options.ts';
import type { Status } from './statuses.ts';

type MigratorOptions = Pick<
  ControllerOptions,
  'clusterFor' | 'inventory' | 'peers' | 'pauses' | 'reporter' | 'shouldRetry' | 'intervalMs' | 'signal'
>;

const isBlocked = ({ result }: Status): boolean => result?.wait?.on === 'migration';

/** Migrates the objects of the bundle's CRDs, and then has the controller write each CRD as the bundle has it. */
export class Migrator {
  private readonly controller: Controller;
  private readonly options: MigratorOptions;
  private readonly running = new Map<Status, Scope>();

  constructor(controller: Controller, options: MigratorOptions) {
    this.controller = controller;
    this.options = options;
  }

  /** Migrates the CRDs that are to lose a version. One that cannot be is settled as deferred or failed. */
  async migrateBlocked(): Promise<void> {
    const migrations = [...this.controller.statuses.values()].filter(isBlocked).map(async (status) => {
      const unfinished = await this.migrate(status, this.options.signal);
      if (unfinished) this.controller.settle(status, unfinished);
    });
    await Promise.all(migrations);
  }

  /**
   * Migrates in the background, also after a plain change of storage version, so that a later release can drop the old
   * one.
   */
  keepMigrating(): void {
    const { controller } = this;
    controller.on('settled', this.wakeUp);
    controller.on('result', (status) => {
      if (isCrd(status.manifest) && controller.isSettled) this.start(status);
    });
    controller.on('desired', () => {
      for (const [status, scope] of this.running)
        if (controller.statuses.get(status.manifest.key) !== status) scope.end();
    });
    this.wakeUp();
  }

  /** Checks again whether a migration can start. */
  readonly wakeUp = (): void => {
    if (this.controller.isSettled) for (const status of this.controller.statuses.values()) this.start(status);
  };

  private start(status: Status): void {
    const { signal, reporter, intervalMs } = this.options;
    if (this.running.has(status) || !(isBlocked(status) || status.result?.hasMixedStorage)) return;
    const scope = scopeOf(signal);
    this.running.set(status, scope);
    void this.migrate(status, scope.signal).then(async (unfinished) => {
      if (unfinished?.outcome === 'failed' && !scope.signal.aborted) {
        reporter.recordBackgroundFailure(unfinished);
        // A migration reads every object, so a failed one is retried only once an interval.
        await clock.pause(intervalMs, scope.signal);
      }
      scope.end();
      this.running.delete(status);
    });
  }

  /** Gives a result if the migration is left undone. It never rejects. */
  private async migrate(status: Status, signal: AbortSignal): Promise<Result | undefined> {
    const { shouldRetry, reporter } = this.options;
    const onRetry = (error: Error): void => {
      if (!(error instanceof SupersededError)) reporter.warn(`${status.manifest.name}: ${error.message}; trying again`);
    };
    try {
      const objection = await retry(() => this.attempt(status, signal), { signal, shouldRetry, onRetry });
      return objection === undefined ? undefined : { ...status.result!, outcome: 'deferred', reason: objection };
    } catch (error) {
      return error instanceof PausedError
        ? { ...status.result!, outcome: 'deferred', reason: error.message }
        : failureOf(status.manifest, error);
    }
  }

  /** Gives the reason if this instance may not migrate. */
  private async attempt(status: Status, signal: AbortSignal): Promise<string | undefined> {
    const { controller } = this;
    const { clusterFor, peers, inventory } = this.options;
    const { manifest } = status;
    this.options.pauses.check();
    const objection = await peers.findObjectionToMigration(signal);
    if (objection) return objection;
    await inventory.checkWritable(controller.desired);

    const cluster = clusterFor(() => controller.desired.release.revision, signal);
    const checkAgreement = async (hash: string): Promise<void> => {
      await cluster.checkServed(manifest);
      await peers.checkStorageVersion(manifest.name, hash);
    };
    const crd = await cluster.migrate(manifest, (hash) => retry(() => checkAgreement(hash), { signal }));
    // An instance that has joined meanwhile may still want the version.
    const lateObjection = await peers.findObjectionToMigration(signal);
    if (lateObjection) return lateObjection;
    signal.throwIfAborted();
    await controller.reconcileWith(status, { migrated: crd && isBlocked(status) ? generationIdOf(crd) : undefined });
    if (isBlocked(status)) throw new ClusterError('terminal', 'the CRD changed during its migration: run it again');
    return undefined;
  }
}
