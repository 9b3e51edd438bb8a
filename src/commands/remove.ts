import { InventoryWriter } from '../controller/inventory-writer.ts';
import type { GuardName } from '../controller/prune/guards.ts';
import { Pruner, type PrunerOptions } from '../controller/prune/pruner.ts';
import { Reporter } from '../controller/reporter.ts';
import { Statuses } from '../controller/statuses.ts';
import { DesiredSet, type Release } from '../desired/desired-set.ts';
import { isStale } from '../kube/api-error.ts';
import { InformerCache } from '../kube/cache.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { ClusterError } from '../model/errors.ts';
import { labelOf } from '../model/names.ts';
import { isFailure, type ObjectReport, type Report } from '../model/outcome.ts';
import { explainPause } from '../policy/pause.ts';
import { ApiCluster } from '../reconcile/cluster/api-cluster.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import { DryRunCluster, Plan } from '../reconcile/cluster/dry-run-cluster.ts';
import { reportOf, type Result } from '../reconcile/result.ts';
import type { StateLocation, Stored } from '../state/store.ts';
import { notInstalled, openState, withInstalled, type Installed } from './installed.ts';
import type { Options } from './options.ts';
import { buildReport, PREDICTED, type Ending } from './report.ts';

/** There is no bundle to compare with, and a dead webhook of its own must not keep it from being removed. */
const LIFTED: GuardName[] = [
  'no-prune',
  'grace-period',
  'mass-prune',
  'one-revision',
  'inventory-writable',
  'holds-inventory',
];

export interface Removal {
  keepObjects?: boolean;
  dryRun?: boolean;
}

/** Filled in along the way, so that a failure still gives a report. */
interface Progress extends Ending {
  objects: ObjectReport[];
}

/** Prunes every object of a bundle, and then its state. What could not be pruned stays in the inventory. */
export async function remove(
  location: StateLocation,
  access: Access,
  options: Options,
  removal: Removal,
): Promise<Report> {
  const progress: Progress = { objects: [] };
  let revision = '';
  const failure = await withInstalled(location, access, options, (installed) => {
    revision = installed.state.inventory.selection?.revision ?? '';
    const empty = new DesiredSet({ ...installed.location, revision }, []);
    const work = (subject: Installed): Promise<void> =>
      removeInstalled(subject, empty, removal.keepObjects ?? false, progress);
    return removal.dryRun ? asDryRun(installed, work) : work(installed);
  }).then(
    () => undefined,
    (error: unknown) => {
      options.signal?.throwIfAborted();
      if (!(error instanceof ClusterError)) throw error;
      options.logger.error({}, error.message);
      return error;
    },
  );
  if (progress.predicted) options.logger.warn({}, PREDICTED);
  return buildReport({ name: location.name, revision, manifests: [] }, progress.objects, { ...progress, failure });
}

/** The state needs a dry-run client too, as looking for running instances deletes expired Leases. */
async function asDryRun(installed: Installed, work: (installed: Installed) => Promise<void>): Promise<void> {
  const { client, options } = installed.connection;
  const state = openState(client.with({ dryRun: true }), installed.location, options);
  try {
    await installed.retry(() => state.inventory.refresh());
    await work({ ...installed, state });
  } finally {
    state.inventory.pauses.stop();
  }
}

async function findRefusal({ state, signal, retry }: Installed): Promise<string | undefined> {
  const running = await retry(() => state.peers.findRival(signal));
  if (running) return `the instance ${running} is running, and would put everything back: stop it first`;
  const [pause] = state.inventory.pauses.inForce;
  return pause && `${explainPause(pause)}: resume it first`;
}

async function removeInstalled(
  installed: Installed,
  empty: DesiredSet,
  keepObjects: boolean,
  progress: Progress,
): Promise<void> {
  const { connection, state, signal, retry } = installed;
  const { release } = empty;
  const { objects } = progress;
  const { isDryRun } = state;
  const refusal = await findRefusal(installed);
  if (refusal && !isDryRun) throw new ClusterError('terminal', refusal);
  progress.refusal = refusal;
  const found = state.inventory.snapshot;
  const deleteManifests = await retry(() => state.prepareRemoval());
  if (!found) {
    connection.options.logger.warn({}, notInstalled(release).message);
    return isDryRun ? undefined : retry(deleteManifests);
  }

  const cluster = clusterOf(installed, release);
  await pruneAll(installed, cluster, empty, keepObjects, (result) => objects.push(reportOf(result)));
  if (cluster instanceof DryRunCluster && cluster.plan.rights.areLacking) progress.predicted = true;
  if (isDryRun) return;
  // After the deadline the entries stay, and the next `remove` finds that their objects are gone.
  if (signal.aborted && objects.some(({ outcome }) => isFailure(outcome))) return;
  const orphans = objects.filter(({ outcome }) => outcome === 'orphaned');
  if (await deleteInventory(installed, found, cluster, orphans, labelOf(release.name))) await retry(deleteManifests);
}

function clusterOf({ connection, state, signal }: Installed, release: Release): Cluster {
  const cache = new InformerCache(connection.client, labelOf(release.name), connection.options.logger);
  const api = connection.clusterApi(state, cache, () => release.revision, signal);
  return state.isDryRun
    ? new DryRunCluster({ ...api, client: api.client.with({ dryRun: true }) }, new Plan(release.stateNamespace))
    : new ApiCluster(api);
}

/** Against an empty desired set, every object in the inventory is obsolete. */
function pruneAll(
  { connection, state, signal }: Installed,
  cluster: Cluster,
  empty: DesiredSet,
  keepObjects: boolean,
  onResult: (result: Result) => void,
): Promise<void> {
  const { logger, meter, intervalMs } = connection.options;
  const { isDryRun } = state;
  const reporter = new Reporter({
    logger,
    meter,
    events: undefined,
    logs: isDryRun ? 'failures' : 'overwrites',
    onResult: (_key, result) => onResult(result),
  });
  const options: PrunerOptions = {
    reporter,
    signal,
    intervalMs,
    pauses: state.inventory.pauses,
    peers: state.peers,
    inventory: new InventoryWriter(state, logger),
    reason: 'the bundle is removed',
    whileInUse: 'orphaned',
    finalizersMs: Infinity,
    without: [...LIFTED, ...(keepObjects ? [] : ['keep-objects' as const]), ...(isDryRun ? ['paused' as const] : [])],
    clusterFor: () => cluster,
  };
  return new Pruner({ desired: empty, statuses: new Statuses() }, options).prune();
}

/**
 * False if entries are left. Every change is a compare-and-swap on what was `found` at the start, so that a concurrent
 * `once` keeps its entries.
 */
async function deleteInventory(
  { state: { inventory }, retry }: Installed,
  found: Stored,
  cluster: Cluster,
  orphans: ObjectReport[],
  label: string,
): Promise<boolean> {
  const left = inventory.entries();
  let expected = found;
  const store = (entries: Stored['entries']): Promise<void> =>
    retry(async () => {
      await inventory.refresh();
      if (!(await inventory.replace(expected, entries))) throw appliedMeanwhile();
      expected = inventory.snapshot!;
    });

  if (left.size > 0 || orphans.length > 0) await store(left);
  // A concurrent `once` may have adopted the orphans again without writing the inventory, so check their labels.
  const lives = await retry(() => Promise.all(orphans.map((orphan) => cluster.read(orphan))));
  if (lives.some((live) => live?.metadata.labels?.[label] !== undefined)) {
    await store(found.entries);
    throw appliedMeanwhile();
  }
  if (left.size > 0) return false;
  await retry(() =>
    inventory.store
      .delete(expected)
      .catch((error: Error) => Promise.reject(isStale(error) ? appliedMeanwhile() : error)),
  );
  return true;
}

function appliedMeanwhile(): ClusterError {
  return new ClusterError(
    'terminal',
    'the bundle was applied again meanwhile, so its inventory stays: remove it again',
  );
}
