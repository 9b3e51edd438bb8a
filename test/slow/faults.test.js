import { mandatory, objectsIn, range } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectQuiet, expectRepaired } from '../support/sidecar.js';

// Without the watch cache, a compaction of etcd is felt at once.
const cluster = useCluster({ flags: ['--watch-cache=false'] });

async function startBehindProxy(flags = []) {
  const s = await cluster.scenario();
  const objects = range(20).map((index) => mandatory(s.configMap(`m${index}`)));
  s.ship(objects);
  const proxy = await cluster.proxy();
  const run = await (await s.run(['--interval', '1h', ...flags], { kubeconfig: proxy.kubeconfig })).ready();
  await eventually(() => expect(proxy.requests.filter(({ isOpen }) => isOpen)).toHaveLength(3));
  return { s, objects, proxy, run };
}

async function expectRecovered(run, objects) {
  for (const wanted of objects)
    await eventually(async () => expect((await cluster.api.get(wanted))?.data).toEqual(wanted.data), 60_000);
  await expectRepaired(cluster, objects[0], 60_000);
  expect(await run.isReady()).toBe(true);
  await expectQuiet(cluster);
}

test('the API server killed and restarted', async () => {
  const { objects, proxy, run } = await startBehindProxy();
  const before = proxy.requests.length;
  await cluster.kill();
  await sleep(3000);
  expect(await run.isReady()).toBe(true);
  expect(proxy.requests.length - before).toBeLessThan(50);
  await cluster.start();
  await cluster.api.delete(objects[1]);
  await expectRecovered(run, objects);
});

test('every connection black-holed', async () => {
  const { objects, proxy, run } = await startBehindProxy(['--request-timeout', '3s']);
  proxy.blackHole();
  await cluster.api.delete(objects[1]);
  await expectRecovered(run, objects);
});

test('only the watches black-holed', async () => {
  const { objects, proxy, run } = await startBehindProxy(['--interval', '2s']);
  proxy.blackHole('watches');
  await cluster.api.delete(objects[1]);
  await expectRecovered(run, objects);
});

test('410 after a compaction', async () => {
  const { objects, proxy, run } = await startBehindProxy(['--interval', '2s', '--log-level', 'debug']);
  proxy.intercept = async ({ isWatch }) => void (isWatch && (await compacted));
  proxy.blackHole('watches');
  const compacted = (async () => {
    await cluster.api.delete(objects[1]);
    await cluster.api.patch(objects[2], { data: { key: 'damaged' } });
    await cluster.compact();
  })();
  await eventually(() => expect(run.logged(/cannot watch configmaps: .*too old/)).not.toEqual([]));
  await expectRecovered(run, objects);
});

test.each([429, 500])('a burst of %i', async (status) => {
  const { objects, proxy, run } = await startBehindProxy();
  proxy.intercept = () => ({ status, headers: status === 429 ? { 'retry-after': '1' } : {} });
  const before = proxy.requests.length;
  await Promise.all(objects.map((wanted) => cluster.api.delete(wanted)));
  proxy.cut();
  await sleep(4000);
  expect(await run.isReady()).toBe(true);
  expect(proxy.requests.length - before).toBeLessThan(250);
  proxy.intercept = () => undefined;
  await expectRecovered(run, objects);
});

test('RBAC revoked and granted again, with one watch for each namespace', async () => {
  const [s, other] = [await cluster.scenario(), await cluster.scenario()];
  const objects = [s.configMap('a'), objectsIn(other.name).configMap('b')];
  s.ship(objects);
  const { stdout } = await kubeEnsure([
    'rbac',
    s.folder,
    '--service-account',
    `${s.name}/keeper`,
    '--create-namespace',
  ]);
  const rbac = `${writeFiles({ 'rbac.yaml': stdout })}/rbac.yaml`;
  await cluster.kubectl('apply', '-f', rbac);
  const proxy = await cluster.proxy();
  const run = await (
    await s.run(['--interval', '3s', '--as', `system:serviceaccount:${s.name}:keeper`], {
      kubeconfig: proxy.kubeconfig,
    })
  ).ready();
  await eventually(() =>
    expect(proxy.requests.filter(({ isOpen, url }) => isOpen && url.includes('labelSelector=bundle'))).toHaveLength(2),
  );

  await cluster.kubectl('delete', 'rolebindings', '-A', '-l', `app.kubernetes.io/instance=${s.name}`);
  await eventually(() => expect(run.logged(/cannot renew the Lease/)).not.toEqual([]));
  const before = proxy.requests.length;
  await cluster.api.delete(objects[1]);
  await sleep(4000);
  expect([await run.isReady(), await cluster.api.get(objects[1])]).toEqual([true, undefined]);
  expect(proxy.requests.length - before).toBeLessThan(80);

  await cluster.kubectl('apply', '-f', rbac);
  await expectRecovered(run, objects);
});

test('a repair that fails while startup still waits for another object does not fail the startup', async () => {
  const s = await cluster.scenario();
  const [early, late] = ['early', 'late'].map((name) => mandatory(s.configMap(name)));
  s.ship([early, late]);
  const proxy = await cluster.proxy();
  const refused = new Set(['late']);
  proxy.intercept = ({ isWrite, url }) =>
    isWrite && [...refused].some((name) => url.includes(`/configmaps/${name}?`)) && { status: 500 };
  const run = await s.run([], { kubeconfig: proxy.kubeconfig });
  await eventually(async () => expect(await cluster.api.get(early)).toBeDefined());

  await eventually(() => expect(run.logged(/late: injected 500; trying again/)).toHaveLength(1));
  refused.add('early');
  await cluster.api.delete(early);
  await eventually(() => expect(run.logged(/early: injected 500/)).not.toHaveLength(0));
  refused.delete('late');
  await run.ready();
  expect(run.logged(/: 2 created$/)).toHaveLength(1);

  refused.clear();
  await eventually(async () => expect(await cluster.api.get(early)).toBeDefined());
});
