import { buildOldRelease, whyNoOldRelease } from '../support/old-release.js';
import { useCluster } from '../support/scenario.js';
import { soak } from '../support/soak/soak.js';

const obstacle = whyNoOldRelease();
if (obstacle) process.stderr.write(`\nSKIPPED: the soak has no instance of release 0.1.0: ${obstacle}\n\n`);

let oldRelease;
beforeAll(async () => void (oldRelease = obstacle ? undefined : await buildOldRelease()), 600_000);
const cluster = useCluster({ audit: false });

test('a short soak goes through every kind of event, and keeps every invariant', async () => {
  const tally = await soak(cluster, {
    seed: 7,
    count: 200,
    durationMs: 0,
    roundMs: 2500,
    intervalMs: 3000,
    oldRelease,
  });
  expect(Object.keys(tally).filter((name) => tally[name] > 0)).toEqual(
    expect.arrayContaining([
      ...['releases', 'kills', 'spells of network faults', 'API server restarts', 'etcd restores'],
      ...['pauses', 'resumes', 'opt-outs', 'deletions', 'merged edits', 'merged lines', 'edits behind the webhook'],
      ...['namespaces created', 'namespaces deleted', 'namespaces unlabelled'],
      ...(oldRelease ? ['repairs by 0.1.0 alone'] : []),
    ]),
  );
}, 600_000);
