import { InventoryWriter } from '../controller/inventory-writer.ts';
import type { GuardName } from '../controller/prune-guards.ts';
import { Pruner } from '../controller/pruner.ts';
import { Reporter } from '../controller/reporter.ts';
import { Statuses } from '../controller/statuses.ts';
import { DesiredSet } from '../desired/desired-set.ts';
import { isStale } from '../kube/api-error.ts';
import { InformerCache } from '../kube/cache.ts';
import type { Access } from '../kube/credentials.ts';
import { ClusterError } from '../model/errors.ts';
import { labelOf } from '../model/names.ts';
import { isFailure, type ObjectReport, type Report } from '../model/outcome.ts';
import { describePause, subjectOfPause } from '../policy/pause.ts';
import { ApiCluster } from '../reconcile/api-cluster.ts';
import type { Cluster } from '../reconcile/cluster.ts';
import { reportOf } from '../reconcile/result.ts';
import type { StateLocation, Stored } from '../state/store.ts';
import { notInstalled, withInstalled, type Installed } from './installed.ts';
import type { Options } from './options.ts';
import { buildReport } from './report.ts';

/** There is no bundle to compare with, and a dead webhook of its own must not keep it from being removed. */
const LIFTED: GuardName[] = [
  'no-prune',
  'grace-period',
  'mass-prune',
  'one-revision',
  'inventory-writable',
  'holds-inventory',
];

/** Prunes every object of a bundle, and then its state. What could not be pruned stays in the inventory. */
export async function remove(
  location: StateLocation,
  access: Access,
  options: Options,
  keepObjects: boolean,
): Promise<Report> {
  const objects: ObjectReport[] = [];
  let revision = '';
  const failure = await withInstalled(location, access, options, (installed) => {
    revision = installed.state.inventory.selection?.revision ?? '';
    return removeInstalled(installed, new DesiredSet({ ...location, revision }, []), keepObjects, objects);
  }).then(
    () => undefined,
    (error: unknown) => {
      options.signal?.throwIfAborted();
      if (!(error instanceof ClusterError)) throw error;
      options.logger.error({}, error.message);
      return error;
    },
  );
  return buildReport({ name: location.name, revision, manifests: [] }, objects, { failure });
}

async function removeInstalled(
  installed: Installed,
  nothing: DesiredSet,
  keepObjects: boolean,
  objects: ObjectReport[],
): Promise<void> {
  const { connection, state, signal, retry } = installed;
  const { logger, meter, intervalMs } = connection.options;
  const { release } = nothing;
  const running = await retry(() => state.peers.findRival(signal));
  if (running)
    throw new ClusterError(
      'terminal',
      `the instance ${running} is running, and would put everything back: stop it first`,
    );
  const { pauses } = state.inventory;
  const [pause] = pauses.inForce;
  if (pause) throw new ClusterError('terminal', `${subjectOfPause(pause)} ${describePause(pause)}: resume it first`);
  const found = state.inventory.snapshot;
  const deleteManifests = await retry(() => state.prepareRemoval());
  if (!found) {
    logger.warn({}, notInstalled(release).message);
    return retry(deleteManifests);
  }

  const cache = new InformerCache(connection.client, labelOf(release.name), logger);
  const cluster = new ApiCluster(connection.clusterApi(state, cache, () => release.revision, signal));
  const reporter = new Reporter({
    ...{ logger, meter, events: undefined, logs: 'overwrites' },
    onResult: (_key, result) => objects.push(reportOf(result)),
  });
  await new Pruner(
    { desired: nothing, statuses: new Statuses() },
    {
      ...{ reporter, signal, intervalMs, pauses, peers: state.peers, inventory: new InventoryWriter(state, logger) },
      ...{ reason: 'the bundle is removed', whileInUse: 'orphaned', finalizersMs: Infinity },
      without: keepObjects ? LIFTED : [...LIFTED, 'keep-objects'],
      clusterFor: () => cluster,
    },
  ).prune();
  // After the deadline the entries stay, and the next `remove` finds that their objects are gone.
  if (signal.aborted && objects.some(({ outcome }) => isFailure(outcome))) return;
  const isGone = await deleteInventory(
    installed,
    found,
    cluster,
    objects.filter(({ outcome }) => outcome === 'orphaned'),
    labelOf(release.name),
  );
  if (isGone) await retry(deleteManifests);
}

/** Every change is a compare-and-swap on what was `found` at the start, so that a `once` meanwhile keeps its entries. */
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
  // A `once` that only took orphans back had no need to write the inventory. From here on it has.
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
