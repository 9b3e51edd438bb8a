import { createHash } from 'node:crypto';
import {
  directed,
  IGNORE,
  namespace,
  object,
  objectsIn,
  range,
  SWITCH,
  validatingWebhook,
  widgetCrd,
  withMetadata,
} from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const get = (target) => cluster.api.get(target);
const maps = (s, count, prefix = 'm') => range(count).map((index) => s.configMap(`${prefix}${index}`));
const count = ({ report }, outcome) => report.objects.filter((item) => item.outcome === outcome).length;

test("only what is still plainly the bundle's is deleted; the rest is let go with its values", async () => {
  const s = await cluster.scenario();
  const { api } = cluster;
  const actions = {
    'opted-out': (target) => api.annotate(target, { [SWITCH]: 'false' }),
    'no-switch': (target) => api.annotate(target, { [SWITCH]: null }),
    ignored: (target) => api.annotate(target, { [IGNORE]: '/data/key' }),
    marked: (target) => api.annotate(target, { 'kube-ensure.io/prune': 'false' }),
    unlabelled: (target) => api.patch(target, { metadata: { labels: { [s.label]: null } } }),
    'made-anew': async (target) => {
      await api.delete(target);
      const marks = { labels: { [s.label]: 'suggested' }, annotations: { [SWITCH]: 'true' } };
      await api.create(withMetadata({ ...target, data: { key: 'theirs' } }, marks));
    },
  };
  const orphans = [
    ...Object.keys(actions).map((name) => s.configMap(name)),
    directed(s.configMap('precious'), { prune: 'false' }),
  ];
  await s.install([s.configMap('stays'), s.configMap('goes'), s.configMap('gone'), ...orphans]);
  for (const [name, act] of Object.entries(actions)) await act(s.configMap(name));
  await api.delete(s.configMap('gone'));
  await api.create(
    withMetadata(s.configMap('stranger'), { labels: { [s.label]: 'suggested' }, annotations: { [SWITCH]: 'true' } }),
  );

  const { outcomes } = await s.install([s.configMap('stays')]);
  expect(outcomes).toEqual({
    'ConfigMap/stays': 'unchanged',
    'ConfigMap/goes': 'pruned',
    ...Object.fromEntries(orphans.map(({ metadata }) => [`ConfigMap/${metadata.name}`, 'orphaned'])),
  });
  for (const orphan of orphans) {
    const { data, metadata } = await get(orphan);
    expect([data, metadata.labels]).toEqual([{ key: metadata.name === 'made-anew' ? 'theirs' : 'shipped' }, undefined]);
    expect(metadata.managedFields.map(({ manager }) => manager)).not.toContain(`kube-ensure/${s.name}`);
  }
  expect(await s.configMapNames()).toContain('stranger');
  expect((await s.inventory()).entries.map(({ name }) => name)).toEqual(['stays']);
  await s.expectAtRest();

  await s.install([s.configMap('stays'), s.configMap('precious', { other: 'x' })]);
  expect((await get(s.configMap('precious'))).data).toEqual({ other: 'x' });
});

test('what holds data is deleted only if marked, and never from under the bundle', async () => {
  const s = await cluster.scenario();
  const volume = object('v1', 'PersistentVolume', s.name, {
    spec: { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/data' } },
  });
  const [marked, used] = ['marked', 'used'].map((name) => directed(namespace(`${s.name}-${name}`), { prune: 'true' }));
  const inside = objectsIn(`${s.name}-used`).configMap('inside');
  await s.install([
    namespace(`${s.name}-plain`),
    widgetCrd(`${s.name}.kube.test`),
    s.claim('data'),
    volume,
    marked,
    used,
    inside,
  ]);
  s.ship([inside]);
  expect((await s.once()).outcomes).toEqual({
    [`Namespace/${s.name}-plain`]: 'orphaned',
    [`CustomResourceDefinition/widgets.${s.name}.kube.test`]: 'orphaned',
    'PersistentVolumeClaim/data': 'orphaned',
    [`PersistentVolume/${s.name}`]: 'orphaned',
    [`Namespace/${s.name}-marked`]: 'pruned',
    [`Namespace/${s.name}-used`]: 'held',
    'ConfigMap/inside': 'unchanged',
  });
});

test('a rename leaves no gap, an empty bundle is refused, and --no-prune defers', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('old')]);
  s.ship([s.configMap('new', { 'not a key': 'x' })]);
  expect(await s.once()).toMatchObject({ code: 1, outcomes: { 'ConfigMap/new': 'failed', 'ConfigMap/old': 'held' } });
  s.ship([]);
  expect(await s.onceAlone()).toMatchObject({ code: 2, stderr: expect.stringContaining('no objects') });
  expect((await s.install([s.configMap('new')], '--no-prune')).of('old').outcome).toBe('deferred');
  expect((await s.once()).of('old').outcome).toBe('pruned');
});

test('a change of API version is no change of identity', async () => {
  const s = await cluster.scenario();
  const scaler = (version) =>
    s.make(`autoscaling/${version}`, 'HorizontalPodAutoscaler', 'web', {
      spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
    });
  await s.install([scaler('v1')]);
  expect((await s.install([scaler('v2')])).outcomes).toEqual({ 'HorizontalPodAutoscaler/web': 'unchanged' });
  await s.expectAtRest();
});

test.each([
  [6, 1, 'pruned'],
  [12, 6, 'pruned'],
  [11, 5, 'held'],
])('going from %i objects to %i, the rest are %s', async (before, after, outcome) => {
  const s = await cluster.scenario();
  await s.install(maps(s, before));
  s.ship(maps(s, after));
  expect(count(await s.once(), outcome)).toBe(before - after);
});

test('the wrong folder cannot raise the budget by adding objects of its own', async () => {
  const s = await cluster.scenario();
  await s.install(maps(s, 8));
  s.ship(maps(s, 30, 'other'));
  for (const run of [await s.once(), await s.once()]) expect([run.code, count(run, 'held')]).toEqual([1, 8]);
  expect(count(await s.once('--allow-mass-prune'), 'pruned')).toBe(8);
});

test('a prune without the permission is held', async () => {
  const s = await cluster.scenario();
  const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'create', 'patch'] }];
  await cluster.api.create(object('rbac.authorization.k8s.io/v1', 'ClusterRole', s.name, { rules }));
  await cluster.kubectl('create', 'clusterrolebinding', s.name, `--clusterrole=${s.name}`, `--user=${s.name}`);
  await s.install(maps(s, 2), '--as', s.name);
  s.ship(maps(s, 1));
  expect((await s.once('--as', s.name)).of('m1')).toMatchObject({
    outcome: 'held',
    reason: expect.stringContaining('cannot delete'),
  });
});

test('objects whose CRD has been deleted are forgotten', async () => {
  const s = await cluster.scenario();
  const crd = widgetCrd(`${s.name}.kube.test`);
  await s.install([crd, s.make(`${s.name}.kube.test/v1`, 'Widget', 'w'), s.configMap('a')]);
  await cluster.api.delete(crd);
  await eventually(async () => expect(await get(crd)).toBeUndefined());
  expect((await s.install([s.configMap('a')])).outcomes).toEqual({ 'ConfigMap/a': 'unchanged' });
  expect((await s.inventory()).entries).toHaveLength(1);
});

describe('the inventory', () => {
  test.each([
    ['lost', (s) => cluster.api.delete(s.head)],
    ['damaged', (s) => cluster.api.patch(s.head, { binaryData: { 'objects.json.gz': btoa('junk') } })],
  ])('is rebuilt when %s, and deletes nothing', async (_state, harm) => {
    const s = await cluster.scenario();
    await s.install(maps(s, 2));
    await harm(s);
    expect((await s.install(maps(s, 1))).outcomes).toEqual({ 'ConfigMap/m0': 'unchanged' });
    expect(await s.configMapNames()).toEqual(['m0', 'm1']);
    await s.expectAtRest();
  });

  test.each([
    [{ data: { format: '2' } }, [], /format "2".*upgrade kube-ensure/],
    [{ data: { format: null }, metadata: { labels: null } }, [], /is not an inventory/],
    [{}, ['-n', 'elsewhere'], /default namespace default, not elsewhere/],
  ])('with %j and flags %j is refused before anything is written', async (change, flags, message) => {
    const s = await cluster.scenario();
    await s.install(maps(s, 1));
    await cluster.api.patch(s.head, change);
    s.ship(maps(s, 2));
    const requests = await cluster.recordRequests();
    expect(await s.onceAlone(...flags)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
    expect(await (await s.run(flags)).exited).toBe(2);
    expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
  });

  test('spills into immutable shards when large, and collects them', async () => {
    const s = await cluster.scenario();
    // Pointers are stored as they are, so long random ones make a large inventory of few objects.
    const noise = (seed) => createHash('shake256', { outputLength: 100_000 }).update(seed).digest('hex');
    const heavy = maps(s, 9).map((map) => directed(map, { ignore: `/${noise(map.metadata.name)}` }));
    const shards = async () =>
      (await cluster.api.list(s.head, `labelSelector=kube-ensure.io/bundle=${s.name}`))
        .filter(({ immutable, binaryData }) => immutable && binaryData['objects.json.gz'])
        .map(({ metadata }) => metadata.name);
    await s.install(heavy);
    const inventory = await s.inventory();
    expect(inventory.entries).toHaveLength(9);
    expect(await shards()).toEqual(inventory.shards.split(',').sort());
    expect(await shards()).toHaveLength(2);
    await s.expectAtRest();

    expect(count(await s.install(heavy.slice(0, 5)), 'pruned')).toBe(4);
    expect(await shards()).toEqual([]);
  });

  test("that the bundle's own dead webhook blocks is mended by the corrected bundle", async () => {
    const s = await cluster.scenario();
    const hook = (rule) => validatingWebhook(s.name, { url: 'https://127.0.0.1:1/' }, rule);
    const isBlocked = async () =>
      (await cluster.api.request('POST', `/api/v1/namespaces/${s.name}/configmaps?dryRun=All`, s.configMap('probe')))
        .status === 500;
    await s.install([s.role('old'), s.configMap('a')]);
    s.ship([s.role('old'), s.configMap('a'), hook()]);
    await s.onceAlone('--deadline', '4s');
    await eventually(async () => expect(await isBlocked()).toBe(true));

    s.ship([s.role('new'), s.configMap('a'), hook()]);
    const stuck = await s.onceAlone('--deadline', '5s');
    expect(stuck).toMatchObject({ code: 1, outcomes: { 'Role/new': 'created', 'Role/old': 'held' } });
    expect(stuck.of('old').reason).toMatch(/cannot write the inventory.*check.kube.test/);

    s.ship([s.role('new'), s.configMap('a', { key: 'two' }), hook({ resources: ['nothings'] })]);
    expect(await s.onceAlone()).toMatchObject({
      code: 0,
      outcomes: { 'ConfigMap/a': 'updated', 'Role/old': 'pruned' },
    });
    await s.expectAtRest();
  });
});

test.each(['once', 'remove'])(
  '%s deletes no Namespace or CRD around an object that the operator has kept',
  async (command) => {
    const s = await cluster.scenario();
    const group = `${s.name}.kube.test`;
    const containers = [namespace(`${s.name}-inner`), widgetCrd(group)].map((item) =>
      directed(item, { prune: 'true' }),
    );
    const contents = [objectsIn(`${s.name}-inner`).configMap('theirs'), s.make(`${group}/v1`, 'Widget', 'theirs')];
    await s.install([...containers, ...contents, s.configMap('a')]);
    for (const item of contents) await cluster.api.annotate(item, { [SWITCH]: 'false' });
    s.ship([s.configMap('a')]);
    expect(count(await s[command](), 'orphaned')).toBe(4);
    await s[command]();
    for (const item of [...containers, ...contents])
      expect((await get(item)).metadata.deletionTimestamp).toBeUndefined();
  },
);
