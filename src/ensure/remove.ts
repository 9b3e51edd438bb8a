import { isStale } from '../kube/api-error.ts';
import type { Access } from '../kube/credentials.ts';
import { ClusterError } from '../model/errors.ts';
import { labelOf } from '../model/names.ts';
import { isFailure, OUTCOMES, type Report } from '../model/outcome.ts';
import type { StateLocation, Stored } from '../state/store.ts';
import { readObject } from './dependents.ts';
import { notInstalled, withInstalled, type Installed } from './installed.ts';
import { Journal } from './journal.ts';
import type { Options } from './options.ts';
import { reportOf, type Result } from './result.ts';
import { retire } from './retire.ts';

/** Prunes every object of a bundle, and then its state. What could not be pruned stays in the inventory. */
export async function removeBundle(
  location: StateLocation,
  access: Access,
  options: Options,
  keepObjects: boolean,
): Promise<Report> {
  const report: Report = { bundle: location.name, revision: '', ok: true, standby: false, objects: [] };
  const journal = new Journal('remove', options);
  const onResult = (result: Result): void => {
    journal.record(result);
    report.objects.push(reportOf(result));
  };
  try {
    await withInstalled(location, access, options, async (installed) => {
      report.revision = installed.state.inventory.selection?.revision ?? '';
      report.ok = await remove(installed, location, keepObjects, onResult);
    });
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    options.logger.error({}, error.message);
    Object.assign(report, { ok: false, reason: error.message });
  }
  report.objects.sort((left, right) => OUTCOMES.indexOf(left.outcome) - OUTCOMES.indexOf(right.outcome));
  return report;
}

async function remove(
  { connection, state, signal, persist }: Installed,
  location: StateLocation,
  keepObjects: boolean,
  onResult: (result: Result) => void,
): Promise<boolean> {
  const { inventory, election } = state;
  const [running] = await persist(() => state.findRivals(signal));
  if (running)
    throw new ClusterError(
      'terminal',
      `the instance ${running} is running, and would put everything back: stop it first`,
    );
  if (!inventory.snapshot) {
    connection.options.logger.warn({}, notInstalled(location).message);
    return true;
  }

  const found = inventory.snapshot;
  const revision = inventory.selection?.revision;
  const results = await retire(
    {
      connection,
      inventory,
      persist,
      keepObjects,
      reason: 'the bundle is removed',
      bundleName: location.name,
      whileInUse: 'orphaned',
      finalizersMs: Infinity,
      holdAll: () => undefined,
      clientFor: (seenAt) =>
        connection.client.with({ signal, beforeWrite: () => election.fence(revision ?? '', seenAt) }),
    },
    inventory.entries(),
  );
  const reported = [...results.values()].filter((result) => result !== undefined);
  reported.forEach(onResult);
  // After the deadline the entries stay, and the next `remove` finds that their objects are gone.
  if (signal.aborted && reported.some(({ outcome }) => isFailure(outcome))) return false;

  const left = inventory.entries();
  const orphans = reported.filter(({ outcome }) => outcome === 'orphaned');
  const reader = { client: connection.client.with({ signal }), discovery: connection.discovery };
  let expected = found;
  // Every change is a compare-and-swap on what was read at the start, so that a `once` meanwhile keeps its entries.
  async function store(entries: Stored['entries']): Promise<void> {
    await persist(async () => {
      await inventory.refresh();
      if (!(await inventory.replace(expected, entries))) throw appliedMeanwhile();
      expected = inventory.snapshot!;
    });
  }

  if (left.size > 0 || orphans.length > 0) await store(left);
  // A `once` that only took orphans back had no need to write the inventory. From here on it has.
  const lives = await persist(() => Promise.all(orphans.map((orphan) => readObject(reader, orphan))));
  if (lives.some((live) => live?.metadata.labels?.[labelOf(location.name)] !== undefined)) {
    await store(found.entries);
    throw appliedMeanwhile();
  }
  if (left.size > 0) return false;
  await persist(() =>
    inventory.store
      .delete(expected)
      .catch((error: unknown) => Promise.reject(isStale(error) ? appliedMeanwhile() : (error as Error))),
  );
  return true;
}

function appliedMeanwhile(): ClusterError {
  return new ClusterError(
    'terminal',
    'the bundle was applied again meanwhile, so its inventory stays: remove it again',
  );
}
