import { eventually, sleep } from './processes.js';

/** Edits a ConfigMap, and waits for the bundle's data to be back. */
export async function expectRepaired({ api }, wanted, timeoutMs) {
  await api.patch(wanted, { data: { key: 'damaged' } });
  await eventually(async () => expect((await api.get(wanted)).data).toEqual(wanted.data), timeoutMs);
}

const isRenewal = ({ verb, resource }) => verb === 'patch' && resource === 'leases';
const isRoutine = (request) => request.verb === 'watch' || isRenewal(request);
const pathOf = ({ uri }) => uri.split('?')[0];
// A silent watch is renewed no more often than this.
const WATCH_MS = 5000;

/**
 * The running instances come to rest and stay there. Once their work has paused, they get one chance: for three more
 * seconds, and until a renewal shows that one is alive, the server sees only Lease renewals and a few new watches.
 * It takes a cluster, or a scenario to count that one's requests alone.
 */
export async function expectQuiet({ recordRequests }) {
  await eventually(async () => {
    const requests = await recordRequests();
    await sleep(2000);
    expect((await requests()).filter((request) => !isRoutine(request))).toEqual([]);
  });

  const startedAt = performance.now();
  const requests = await recordRequests();
  await sleep(3000);
  const seen = await eventually(async () => {
    const all = await requests();
    expect({ hasRenewed: all.some(isRenewal) }).toEqual({ hasRenewed: true });
    return all;
  });
  const alike = (request) => seen.filter((other) => other.verb === request.verb && pathOf(other) === pathOf(request));
  // A watch that failed earlier may still be backing off, and starts again with one list.
  const isLateList = (request) => request.verb === 'list' && alike(request).length === 1;
  expect(seen.filter((request) => !isRoutine(request) && !isLateList(request))).toEqual([]);

  const instances = new Set(seen.filter(isRenewal).map(({ name }) => name)).size;
  const most = instances * (2 + (performance.now() - startedAt) / WATCH_MS);
  expect(seen.filter((request) => isRoutine(request) && alike(request).length > most)).toEqual([]);
}

/** Returns when a grace period that began after the call is over, as another bundle's pruned object shows. */
export async function outlastGrace(cluster) {
  const s = await cluster.scenario();
  const [stays, witness] = [s.configMap('stays'), s.configMap('witness')];
  s.ship([stays, witness]);
  const run = await (await s.run()).ready();
  expect(await s.configMapNames()).toEqual(['stays', 'witness']);
  s.ship([stays]);
  await eventually(async () => expect(await s.configMapNames()).toEqual(['stays']), 100_000);
  await run.stop('SIGTERM');
}
