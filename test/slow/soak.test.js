import { useCluster } from '../support/scenario.js';
import { soak } from '../support/soak/soak.js';

const cluster = useCluster({ audit: false });

test('a short soak goes through every kind of event, and keeps every invariant', async () => {
  const tally = await soak(cluster, { seed: 7, count: 200, durationMs: 0, roundMs: 2500, intervalMs: 3000 });
  expect(Object.keys(tally).filter((name) => tally[name] > 0)).toEqual(
    expect.arrayContaining([
      ...['releases', 'kills', 'spells of network faults', 'API server restarts', 'etcd restores'],
      ...['pauses', 'resumes', 'opt-outs', 'deletions', 'merged edits', 'merged lines', 'edits behind the webhook'],
      ...['resolutions', 'changes of the Overlay', 'webhook hangs', "a tenant's mischiefs"],
      ...['namespaces created', 'namespaces deleted', 'namespaces unlabelled'],
    ]),
  );
}, 600_000);
