import fs from 'node:fs';
import path from 'node:path';
import { mandatory, namespace, object, objectsIn, range, SWITCH, widgetCrd } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { mountConfigMap, settings, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectQuiet, expectRepaired, outlastGrace } from '../support/sidecar.js';

const cluster = useCluster({ concurrent: true });
// With no periodic pass to fall back on, only a watch can cause a repair.
const NO_PASS = ['--interval', '1h'];

test.concurrent(
  'edits, deletions and a removed label are repaired from the watch, and show in Events and metrics',
  async () => {
    const s = await cluster.scenario();
    const [a, b] = [mandatory(s.configMap('a')), s.configMap('b')];
    s.ship([a, b]);
    const run = await (await s.run(NO_PASS)).ready();

    await expectRepaired(cluster, a);
    await cluster.api.delete(a);
    await eventually(async () => expect(await cluster.api.get(a)).toBeDefined());
    await cluster.api.patch(a, { metadata: { labels: { [s.label]: null } } });
    await eventually(async () =>
      expect((await cluster.api.get(a)).metadata.labels).toEqual({ [s.label]: 'mandatory' }),
    );
    await cluster.api.patch(b, { metadata: { annotations: { [SWITCH]: 'false' } }, data: { key: 'mine' } });

    await eventually(async () => expect(await s.events()).toEqual(['Repaired a', 'Repaired a', 'TakenOver b']));
    expect((await s.events('kube-ensure')).filter((event) => event.endsWith(s.name))).toEqual([
      `Applied kube-ensure-${s.name}`,
    ]);
    expect((await cluster.api.get(b)).data.key).toBe('mine');

    const metrics = await (await run.get('/metrics')).text();
    const lines = [
      ['objects{state="desired",', 2],
      ['objects{state="current",', 1],
      ['objects{state="operator_owned",', 1],
      ['writes_total{outcome="created",', 3],
      ['writes_total{outcome="updated",', 1],
      ['repair_duration_seconds_count{', 2],
      ['queue_depth{', 0],
      ['bundle_valid{', 1],
      ['standby{', 0],
      ['migrated_objects_total{', 0],
    ];
    for (const [start, value] of lines)
      expect(metrics).toContain(`\nkube_ensure_${start}bundle="${s.name}"} ${value}\n`);
    expect(metrics).toMatch(/kube_ensure_requests_total\{verb="watch",code="200".*\n[^]*kube_ensure_migrated/);
    expect(await run.metric('process_resident_memory_bytes')).toBeGreaterThan(0);
    expect(await run.metric('kube_ensure_last_success_timestamp_seconds')).toBeGreaterThan(0);
    expect((await run.get('/other')).status).toBe(404);
  },
);

test.concurrent('at rest, and for status updates and its own writes, it sends only renewals and watches', async () => {
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const web = s.deployment('web');
  s.ship([
    web,
    s.secret('s', { a: 'b' }),
    s.configMap('a'),
    objectsIn('default').configMap(s.name),
    widgetCrd(group),
    s.make(`${group}/v1`, 'Widget', 'w'),
  ]);
  await (await s.run(['--interval', '1s'])).ready();
  await expectQuiet(s);

  let requests = await s.recordRequests();
  const others = async () =>
    (await requests()).filter(({ verb, resource }) => verb !== 'watch' && !(verb === 'patch' && resource === 'leases'));
  for (const replicas of range(8)) {
    await cluster.api.patch(web, { status: { replicas } }, { subresource: 'status', manager: 'controller' });
    await sleep(1000);
  }
  expect(await others()).toEqual([]);
  expect((await requests()).filter(({ resource }) => resource === 'leases')).not.toEqual([]);

  requests = await s.recordRequests();
  await expectRepaired(cluster, s.configMap('a'));
  await eventually(async () => expect(await s.events()).toEqual(['Repaired a']));
  await sleep(2000);
  expect(
    (await others()).map(({ verb, resource, name }) => `${verb} ${resource === 'events' ? resource : name}`),
  ).toEqual([
    `get kube-ensure-${s.name}`,
    'patch a',
    'create events',
    `get kube-ensure-${s.name}.history`,
    `patch kube-ensure-${s.name}.history`,
  ]);
});

test.concurrent('the periodic pass repairs what no watch reports', async () => {
  const s = await cluster.scenario();
  s.ship([s.configMap('a')]);
  const proxy = await cluster.proxy();
  proxy.intercept = ({ isWatch }) => isWatch && { status: 403 };
  await (await s.run(['--interval', '1s'], { kubeconfig: proxy.kubeconfig })).ready();
  await expectRepaired(cluster, s.configMap('a'));
});

test.concurrent('a rival controller is damped, and named once', async () => {
  const s = await cluster.scenario();
  const [contested, calm] = [s.configMap('contested'), s.configMap('calm')];
  s.ship([contested, calm]);
  const run = await (await s.run(['--interval', '4s'])).ready();
  const fightUntil = async (isOver) => {
    while (!isOver())
      await Promise.all([
        cluster.api.patch(contested, { data: { key: 'theirs' } }, { manager: 'rival-operator' }),
        sleep(20),
      ]);
  };
  await fightUntil(() => run.logged(/keeps changing/).length > 0);
  const end = performance.now() + 5000;
  await fightUntil(() => performance.now() > end);

  expect(run.logged(/rival-operator keeps changing it back/)).toHaveLength(1);
  expect(run.logged(/contested updated/).length).toBeLessThan(16);
  await expectRepaired(cluster, calm);
  await eventually(async () => expect((await cluster.api.get(contested)).data.key).toBe('shipped'));
  expect(await run.isReady()).toBe(true);
});

test.concurrent(
  "a mounted ConfigMap's link swap is picked up; pruning waits, and watches follow the kinds",
  async () => {
    const s = await cluster.scenario();
    const files = (...objects) => ({
      'bundle.yaml': [settings(s.name)],
      ...Object.fromEntries(objects.map((item) => [`${item.metadata.name}.yaml`, [item]])),
    });
    const folder = mountConfigMap(files(s.configMap('a'), s.role('old')));
    const proxy = await cluster.proxy();
    const run = await (await s.run(NO_PASS, { from: folder, kubeconfig: proxy.kubeconfig })).ready();

    const swappedAt = performance.now();
    mountConfigMap(files(s.configMap('a', { key: 'two' }), s.service('new')), folder);
    await eventually(async () => expect(await run.metric('kube_ensure_objects', '"obsolete"')).toBe(1));
    await eventually(async () => expect(await cluster.api.get(s.role('old'))).toBeUndefined());
    expect(proxy.requests.find(({ method }) => method === 'DELETE').at - swappedAt).toBeGreaterThan(10_000);
    expect((await cluster.api.get(s.configMap('a'))).data.key).toBe('two');

    const watched = proxy.requests
      .filter(({ isOpen, url }) => isOpen && url.includes(`/${s.name}/`))
      .map(({ url }) => /(\w+)\?/.exec(url)[1]);
    expect(watched.sort()).toEqual(['configmaps', 'services']);
    await eventually(async () => expect((await s.inventory()).entries).toHaveLength(2));
    await eventually(async () => expect(await s.events()).toEqual(['Pruned old']));
  },
);

test.concurrent(
  'a half-written file deletes nothing, and a broken one leaves the last good bundle in force',
  async () => {
    const s = await cluster.scenario();
    s.ship([s.configMap('a')]);
    const rest = { 'rest.yaml': [s.configMap('b')] };
    writeFiles(rest, s.folder);
    const run = await (await s.run(NO_PASS)).ready();
    const { uid } = (await cluster.api.get(s.configMap('b'))).metadata;

    fs.truncateSync(path.join(s.folder, 'rest.yaml'));
    await eventually(async () => expect(await run.metric('kube_ensure_objects', '"obsolete"')).toBe(1));
    writeFiles({ 'rest.yaml': 'kind: [' }, s.folder);
    await eventually(() => expect(run.logged(/last good one stays in force: .*rest.yaml:1/)).toHaveLength(1));
    expect({ valid: await run.metric('kube_ensure_bundle_valid'), ready: await run.isReady() }).toEqual({
      valid: 0,
      ready: true,
    });
    await expectRepaired(cluster, s.configMap('a'));
    await outlastGrace(cluster);

    writeFiles(rest, s.folder);
    await eventually(async () => expect(await run.metric('kube_ensure_objects', '"current"')).toBe(2));
    expect((await cluster.api.get(s.configMap('b'))).metadata.uid).toBe(uid);
    expect(await run.metric('kube_ensure_bundle_valid')).toBe(1);
    await expectQuiet(s);
  },
);

test.concurrent('a deleted CRD, Namespace or inventory comes back, with all that was in it', async () => {
  const controllers = cluster.track(cluster.startControllers('namespace'));
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const inner = objectsIn(`${s.name}-inner`);
  const objects = [
    namespace(`${s.name}-inner`),
    widgetCrd(group),
    inner.configMap('a'),
    s.make(`${group}/v1`, 'Widget', 'w', { spec: { colour: 'red' } }),
  ];
  s.ship(objects);
  const run = await (await s.run(NO_PASS)).ready();
  const uids = () => Promise.all(objects.map(async (item) => (await cluster.api.get(item)).metadata.uid));
  const before = await uids();

  await Promise.all(objects.slice(0, 2).map((item) => cluster.api.delete(item)));
  await eventually(async () => expect((await uids()).filter((uid) => before.includes(uid))).toEqual([]), 90_000);
  await controllers.stop();
  await cluster.api.patch(objects[3], { spec: { colour: 'blue' } });
  await eventually(async () => expect((await cluster.api.get(objects[3])).spec.colour).toBe('red'));

  await cluster.api.delete(s.head);
  await eventually(async () =>
    expect((await s.inventory()).entries.map(({ uid }) => uid).sort()).toEqual((await uids()).sort()),
  );
  expect(await run.isReady()).toBe(true);
  await expectQuiet(s);
});

test.concurrent('a fight over the label alone is damped too', async () => {
  const s = await cluster.scenario();
  s.ship([s.configMap('a')]);
  const run = await (await s.run(NO_PASS)).ready();
  await eventually(async () => {
    await cluster.api.patch(s.configMap('a'), { metadata: { labels: { [s.label]: null } } });
    expect(run.logged(/keeps changing it back/)).toHaveLength(1);
  });
});

test.concurrent('a cluster-scoped kind that is installed after the start is watched like any other', async () => {
  const s = await cluster.scenario();
  const widget = object(`${s.name}.kube.test/v1`, 'Widget', 'late', { spec: { colour: 'red' } });
  s.ship([widget]);
  await (await s.run(['--interval', '1s'])).ready();
  await cluster.api.create(widgetCrd(`${s.name}.kube.test`, undefined, undefined, { scope: 'Cluster' }));
  await eventually(async () => expect(await cluster.api.get(widget)).toBeDefined());
  await expectQuiet(s);
});
