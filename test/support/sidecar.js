import { eventually, sleep } from './processes.js';

/** Edits a ConfigMap, and waits for the bundle's data to be back. */
export async function expectRepaired({ api }, wanted, timeoutMs) {
  await api.patch(wanted, { data: { key: 'damaged' } });
  await eventually(async () => expect((await api.get(wanted)).data).toEqual(wanted.data), timeoutMs);
}

/** Waits for two seconds in which the server sees nothing but Lease renewals and a few new watches. */
export function expectQuiet(cluster) {
  return eventually(async () => {
    const requests = await cluster.recordRequests();
    await sleep(2000);
    const seen = await requests();
    expect(
      seen.filter(({ verb, resource }) => verb !== 'watch' && !(verb === 'patch' && resource === 'leases')),
    ).toEqual([]);
    expect(seen.length).toBeLessThan(12);
  });
}
