import type { Access } from '../kube/credentials.ts';
import { ClusterError } from '../model/errors.ts';
import { isFailure, OUTCOMES, type Report } from '../model/outcome.ts';
import { Deposed, type Home } from '../state/store.ts';
import { notInstalled, withInstalled, type Installed } from './installed.ts';
import { Journal } from './journal.ts';
import type { Options } from './options.ts';
import { reportOf, type Result } from './result.ts';
import { retire } from './retire.ts';

/** Prunes every object of a bundle, and then its state. What could not be pruned stays in the inventory. */
export async function removeBundle(
  home: Home,
  access: Access,
  options: Options,
  keepObjects: boolean,
): Promise<Report> {
  const report: Report = { bundle: home.name, revision: '', ok: true, standby: false, objects: [] };
  const journal = new Journal('remove', options);
  const onResult = (result: Result): void => {
    journal.record(result);
    report.objects.push(reportOf(result));
  };
  try {
    await withInstalled(home, access, options, async (installed) => {
      report.revision = installed.state.inventory.selection?.revision ?? '';
      report.ok = await remove(installed, home, keepObjects, onResult);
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
  home: Home,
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
    connection.options.logger.warn({}, notInstalled(home).message);
    return true;
  }

  const revision = inventory.selection?.revision;
  const results = await retire(
    {
      connection,
      persist,
      keepObjects,
      reason: 'the bundle is removed',
      bundleName: home.name,
      holdAll: () => undefined,
      clientFor: (seenAt) =>
        connection.client.with({ signal, beforeWrite: () => election.fence(revision ?? '', seenAt) }),
    },
    inventory.entries(),
  );
  for (const [key, result] of results) {
    if (result) onResult(result);
    if (!result || !isFailure(result.outcome)) inventory.note(key, null);
  }

  const isComplete = [...results.values()].every((result) => !result || !isFailure(result.outcome));
  await persist(async () => {
    await inventory.refresh();
    if (!inventory.snapshot) return;
    if (inventory.selection?.revision !== revision) throw new Deposed();
    await (isComplete ? inventory.store.delete(inventory.snapshot) : inventory.save(revision, () => false));
  });
  return isComplete;
}
