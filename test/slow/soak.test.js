import { useCluster } from '../support/scenario.js';
import { soak } from '../support/soak.js';

const cluster = useCluster({ audit: false });

test('a short soak keeps every invariant', async () => {
  const tally = await soak(cluster, { seed: 7, count: 200, durationMs: 0, roundMs: 3000 });
  expect(Object.keys(tally)).toEqual(
    expect.arrayContaining(['release', 'kill', 'faults', 'restart', 'optOut', 'delete', 'mergeEdit', 'mergeEditLine']),
  );
}, 400_000);
