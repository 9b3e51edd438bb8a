import { Controller } from '../controller/controller.ts';
import { HistoryWriter } from '../controller/history/writer.ts';
import { CreateOnlyInventoryWriter, InventoryWriter } from '../controller/inventory-writer.ts';
import { ManifestWriter } from '../controller/manifest-writer.ts';
import type { ControllerOptions, Startup } from '../controller/options.ts';
import type { GuardName } from '../controller/prune/guards.ts';
import { Reporter, type ReporterOptions } from '../controller/reporter.ts';
import type { DesiredSet } from '../desired/desired-set.ts';
import { resolve } from '../desired/resolve.ts';
import { hasCode, tolerate } from '../kube/api-error.ts';
import { InformerCache } from '../kube/cache.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Watching } from '../kube/informer.ts';
import { NAMESPACES } from '../kube/resources.ts';
import type { Bundle, Manifest } from '../model/bundle.ts';
import { labelOf, managerOf } from '../model/names.ts';
import { describe, keyOf, namespaceNamed } from '../model/object.ts';
import { decide } from '../policy/decide.ts';
import { runsOnce } from '../policy/runs-once.ts';
import { withMarks } from '../policy/fields/marks.ts';
import { explainPause } from '../policy/pause.ts';
import type { Selection, Verdict } from '../policy/selection.ts';
import { ApiCluster } from '../reconcile/cluster/api-cluster.ts';
import { DryRunCluster, Plan } from '../reconcile/cluster/dry-run-cluster.ts';
import { Owner } from '../reconcile/owner.ts';
import { checkReady } from '../reconcile/ready.ts';
import { createIfMissing, reconcile } from '../reconcile/reconcile.ts';
import type { Result } from '../reconcile/result.ts';
import { findElsewhere } from '../state/location.ts';
import { mayBeInstalled, refuseSecondInventory } from '../state/second-inventory.ts';
import { State } from '../state/state.ts';
import { Connection } from './connection.ts';
import type { Options } from './options.ts';
import { recordPause } from './pause-events.ts';
import { OtherBundles } from '../state/other-bundles.ts';

export interface SessionOptions extends Pick<ReporterOptions, 'logs' | 'onResult'> {
  dryRun: boolean;
  /** A dry run takes these for existing. */
  comingNamespaces?: readonly string[];
  keepsLease: boolean;
  shouldRetry: (error: unknown) => boolean;
}

/**
 * A Job that runs once is not missing, and an old one must not run against a newer release. Nor can an old
 * release tell whether what an object is `after` is ready.
 */
export const isSafeInCreateOnlyMode = (manifest: Manifest): boolean =>
  manifest.tier === 'mandatory' && !runsOnce(manifest) && !manifest.after;

/** The parts that `once`, `plan` and `run` share, wired together for one bundle name. */
export class Session extends Connection {
  readonly state: State;
  readonly cache: InformerCache;
  readonly reporter: Reporter;
  private readonly how: SessionOptions;
  private readonly bundleName: string;
  private readonly owner: Owner | undefined;
  readonly history: HistoryWriter | undefined;
  private readonly otherBundles: OtherBundles;
  private readonly plan: Plan | undefined;
  /** The key of the state namespace, if the bundle has it and it was created ahead of the other objects. */
  private createdEarly: string | undefined;

  constructor(bundle: Bundle, access: Access, options: Options, how: SessionOptions) {
    super(access, options, { fieldManager: managerOf(bundle.name), dryRun: how.dryRun });
    const { logger, meter, allowDowngrade } = options;
    const { name, stateNamespace } = bundle;
    this.how = how;
    this.bundleName = name;
    this.plan = how.dryRun ? new Plan(stateNamespace, ...(how.comingNamespaces ?? [])) : undefined;
    this.owner = options.owner === undefined ? undefined : new Owner(options.owner, this);
    this.otherBundles = new OtherBundles(this.client, bundle);
    this.cache = new InformerCache(this.client, labelOf(name), logger);
    const namespace = bundle.manifests.find(({ key }) => key === keyOf(namespaceNamed(stateNamespace)));
    const createNamespace = (): Promise<void> => this.createStateNamespace(stateNamespace, namespace);
    this.state = new State(this.client, bundle, {
      allowDowngrade,
      logger,
      keepsLease: how.keepsLease,
      createNamespace,
    });
    const events = how.dryRun ? undefined : this.createEventRecorder();
    const { history, manifests, replacedValues } = this.state;
    const keepsHistory = options.history && !how.dryRun;
    this.history = keepsHistory
      ? new HistoryWriter({ bundleName: name, history, manifests, replacedValues, logger })
      : undefined;
    replacedValues.onReplaced = (record) => this.history?.recordReplaced(record);
    this.reporter = new Reporter({
      logger,
      meter,
      events,
      history: this.history,
      logs: how.logs,
      onResult: how.onResult,
    });
    const { pauses } = this.state.inventory;
    pauses.on('change', (ended) => {
      for (const problem of pauses.problems) logger.warn({}, problem);
      for (const pause of pauses.inForce) logger.warn({}, explainPause(pause));
      for (const pause of ended) {
        logger.info({}, `the pause until ${pause.until} is over`);
        recordPause(events, this.state.inventory, pause.objects, 'Resumed', `the pause until ${pause.until} is over`);
      }
    });
  }

  override close(): void {
    this.state.inventory.pauses.stop();
    this.history?.stop();
    super.close();
  }

  /** The guards that the flags lift. */
  get liftedGuards(): GuardName[] {
    const { prune, allowMassPrune } = this.options;
    return [
      'keep-objects',
      ...(prune ? ['no-prune' as const] : []),
      ...(allowMassPrune ? ['mass-prune' as const] : []),
    ];
  }

  resolve(bundle: Bundle, signal: AbortSignal): Promise<DesiredSet> {
    return resolve(bundle, this.discovery, signal, this.cache.namespaces);
  }

  /** Has the informer cache watch what it lists from now on. */
  watch(onChange: Watching['onChange']): Watching {
    const { intervalMs } = this.options;
    // No change goes unnoticed for much longer than an interval, even on a dead connection. Bookmarks come each minute.
    const idleMs = Math.min(Math.max(1.5 * intervalMs, 5000), 90_000);
    return (this.cache.watching = { idleMs, intervalMs, restores: this.state.restores, onChange });
  }

  /** If it is found, it needs a session of its own. */
  findElsewhere(bundle: Bundle, signal: AbortSignal): Promise<Bundle | undefined> {
    const { election, inventory } = this.state;
    const isHere = (): Promise<boolean> => election.open().then(() => inventory.snapshot !== undefined);
    return this.retry(() => findElsewhere(this.client, bundle, isHere), signal, this.how.shouldRetry);
  }

  /** Resolves the bundle, and only then votes for it. */
  async join(bundle: Bundle, signal: AbortSignal): Promise<{ desired: DesiredSet; verdict: Verdict }> {
    const { owner, state } = this;
    const { shouldRetry } = this.how;
    if (this.history) this.history.deadline = signal;
    if (owner) await this.retry(() => owner.require(), signal, shouldRetry);
    await this.retry(() => this.openState(bundle), signal, shouldRetry);
    const desired = await this.resolve(bundle, signal);
    return { desired, verdict: await this.retry(() => state.join(signal), signal, shouldRetry) };
  }

  /** With `higher`, the version that is selected, it only creates missing objects. */
  createController(
    higher: Selection | undefined,
    startup: () => Startup | undefined,
    signal: AbortSignal,
  ): { controller: Controller; parts: ControllerOptions } {
    const { state, reporter, plan, owner, bundleName } = this;
    const { logger, adopt, concurrency, intervalMs, history } = this.options;
    const manifests = history && !plan ? new ManifestWriter(state) : undefined;
    const settings = {
      bundleName,
      adopt,
      owner,
      otherBundles: this.otherBundles,
      digestKey: () => state.inventory.uid,
      diffs: this.how.dryRun,
    };
    const parts: ControllerOptions = {
      reporter,
      startup,
      signal,
      concurrency,
      intervalMs,
      peers: state.peers,
      shouldRetry: this.how.shouldRetry,
      pauses: state.inventory.pauses,
      namespaces: this.cache.namespaces,
      inventory: higher ? new CreateOnlyInventoryWriter(state, logger) : new InventoryWriter(state, logger, manifests),
      reconcile: async (request) =>
        this.withEarlyCreation(await (higher ? createIfMissing : reconcile)(request, settings)),
      checkReady: (request, result, wait) => checkReady(request, result, wait && !higher),
      clusterFor: (revision, scope) => {
        const api = this.clusterApi(state, this.cache, () => higher?.revision ?? revision(), scope);
        return plan ? new DryRunCluster(api, plan) : new ApiCluster(api);
      },
    };
    const controller = new Controller(parts);
    controller.on('desired', () => owner?.forget());
    return { controller, parts };
  }

  announce({ release, manifests, templates }: DesiredSet, results: readonly Result[]): void {
    this.reporter.rolledOut(this.state.inventory.reference, release, results, this.state.claimed === release.revision);
    this.state.claimed = undefined;
    const copied = new Set(manifests.map(({ source }) => source));
    for (const template of templates.filter(({ source }) => !copied.has(source)))
      this.options.logger.info({}, `${template.source}: ${describe(template)} is copied to no namespace yet`);
  }

  /** An account that may not read this state namespace may have been given the wrong one. */
  private async openState(bundle: Bundle): Promise<void> {
    await this.state.election.open().catch(async (error: unknown) => {
      if (hasCode(error, 403)) await refuseSecondInventory(this.client, bundle);
      throw error;
    });
    if (!this.state.inventory.snapshot && (await mayBeInstalled(this.client, this.discovery, bundle)))
      await refuseSecondInventory(this.client, bundle);
  }

  /** A bare namespace would look like somebody else's to a bundle that has it too, so then the manifest is used. */
  private async createStateNamespace(name: string, manifest: Manifest | undefined): Promise<void> {
    const { bundleName } = this;
    const decision = manifest && decide({ bundleName, manifest, revision: '', entry: undefined, adopt: false });
    const isBundled = decision?.action === 'create';
    const body = isBundled
      ? withMarks(manifest!.body, decision.marks)
      : { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    const created = await this.client.applyIfAbsent({ resource: NAMESPACES, name }, body).catch(tolerate(409));
    if (created && isBundled) this.createdEarly = manifest!.key;
  }

  private withEarlyCreation(result: Result): Result {
    if (this.createdEarly === undefined || result.outcome !== 'unchanged' || keyOf(result) !== this.createdEarly)
      return result;
    this.createdEarly = undefined;
    return { ...result, outcome: 'created', reason: 'new' };
  }
}
