import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { namespace, object, objectsIn } from '../support/objects.js';
import { eventually, freePort, scratchFolder } from '../support/processes.js';
import { EXECUTABLE, launch, ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

test("platform: the README's commands do what it says", async () => {
  const cwd = path.join(ROOT, 'examples/platform');
  const [, script] = /```sh\n([^]*?)```/.exec(fs.readFileSync(path.join(cwd, 'README.md'), 'utf8'));
  const bin = scratchFolder();
  fs.symlinkSync(EXECUTABLE, path.join(bin, 'kube-ensure'));
  const env = { PATH: [bin, cluster.bin, process.env.PATH].join(':'), KUBECONFIG: cluster.kubeconfig, HOME: bin };
  const { stdout } = await promisify(execFile)('sh', ['-ec', script], { cwd, env });

  const upgrade = '1 created, 4 updated, 1 pruned, 1 operator-owned, 5 unchanged';
  expect(stdout.match(/^.*platform: .*$/gm)).toEqual([
    'platform: 11 created',
    `Plan for platform: ${upgrade}; 1 behind. Nothing was written.`,
    `platform: ${upgrade}; 1 behind`,
    `platform: ${upgrade}`,
    'platform: 1 created, 4 updated, 1 pruned, 1 deferred, 1 operator-owned, 5 unchanged; 1 behind',
    'platform: 6 created, 2 deferred, 1 operator-owned, 10 unchanged; 1 behind',
    'platform: 19 objects, nothing needs attention',
    'platform: 15 pruned, 2 orphaned',
  ]);
  expect(stdout).toMatch(/compute: operator-owned, and missing this[^]*?-\s+pods: "200"\n\+\s+pods: "80"/);
  expect((await cluster.api.get(objectsIn('team-a').make('v1', 'ResourceQuota', 'compute'))).spec.hard.pods).toBe(
    '200',
  );
});

test('storage-capacity: the scheduler follows what is published, and the owner takes it all along', async () => {
  const { api } = cluster;
  const here = objectsIn('local-storage');
  const foreign = here.make('storage.k8s.io/v1', 'CSIStorageCapacity', 'foreign', {
    storageClassName: 'other',
    capacity: '1Gi',
  });
  cluster.track(cluster.startScheduler());
  cluster.track(cluster.startControllers('garbagecollector'));
  for (const item of [namespace('local-storage'), here.deployment('driver'), foreign]) await api.create(item);
  for (const name of ['node-1', 'node-2']) {
    const node = object('v1', 'Node', name, {
      metadata: { labels: { 'kubernetes.io/hostname': name } },
      status: { capacity: { pods: '10' } },
    });
    await api.create(node);
    await api.patch(node, { spec: { taints: null } });
  }

  const pools = writeFiles({ 'node-1/fast/quota': '500', 'node-2/fast/quota': '20', 'node-2/bulk/quota': '30' });
  const port = await freePort();
  const executable = path.join(ROOT, 'examples/storage-capacity/publisher.js');
  const run = cluster.track(
    launch([pools, String(port), '0.2'], { executable, env: { KUBECONFIG: cluster.kubeconfig } }),
  );
  const metrics = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const published = (...sizes) =>
    eventually(async () =>
      expect((await api.list(foreign)).map(({ capacity }) => capacity).sort()).toEqual(['1Gi', ...sizes].sort()),
    );
  const counted = (desired, current, obsolete) =>
    eventually(async () => {
      const text = await metrics();
      for (const [state, count] of Object.entries({ desired, current, obsolete })) {
        expect(text).toContain(`kube_ensure_objects{state="${state}",bundle="storage-capacity"} ${count}\n`);
      }
    });

  async function nodeChosenFor(name) {
    const claim = here.claim(name, { storageClassName: 'fast', resources: { requests: { storage: '100Mi' } } });
    await api.create(claim);
    await api.create(
      here.make('v1', 'Pod', name, {
        spec: {
          containers: [{ name: 'a', image: 'a' }],
          volumes: [{ name: 'v', persistentVolumeClaim: { claimName: name } }],
        },
      }),
    );
    return eventually(async () =>
      (await api.get(claim)).metadata.annotations['volume.kubernetes.io/selected-node'].toString(),
    );
  }

  await published('500Mi', '20Mi', '30Mi');
  await counted(6, 6, 0);
  expect(await nodeChosenFor('first')).toBe('node-1');

  const requests = await cluster.recordRequests();
  writeFiles({ 'node-1/fast/volume': '', 'node-2/fast/quota': '900' }, pools);
  fs.truncateSync(path.join(pools, 'node-1/fast/volume'), 450 * 2 ** 20);
  await published('50Mi', '900Mi', '30Mi');
  expect(await nodeChosenFor('second')).toBe('node-2');
  expect(
    (await requests()).filter(({ resource, isRead }) => resource === 'csistoragecapacities' && !isRead),
  ).toHaveLength(2);

  fs.renameSync(path.join(pools, 'node-2/bulk'), path.join(scratchFolder(), 'bulk'));
  await counted(5, 5, 1);
  await published('50Mi', '900Mi');
  await counted(5, 5, 0);

  writeFiles({ 'node-2/fast/quota': 'plenty' }, pools);
  await eventually(async () => expect(await metrics()).toMatch(/^storage_capacity_failed_scans_total [1-9]/m));
  await counted(5, 5, 0);
  writeFiles({ 'node-2/fast/quota': '800' }, pools);
  await published('50Mi', '800Mi');

  await api.delete(here.deployment('driver'));
  await eventually(() => expect(run.logged(/its owner .* is gone/)).toHaveLength(2));
  await published();
  expect(await run.stop('SIGTERM')).toBe(0);
});
