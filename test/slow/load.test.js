// A slow or noisy object costs only itself. How long things take is for the benchmark: here they only have to come first.
import { startHungWebhook } from '../support/hung-webhook.js';
import { after, directed, mandatory, namespace, objectsIn, range, selecting } from '../support/objects.js';
import { SWITCH, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const dataOf = async (target) => (await cluster.api.get(target))?.data;
const merged = (target) => directed(target, { 'autoupdate-spec': 'merge' });

/** Each gives the 64 objects of a release, and `hang`, which gives a function that counts the requests that hang. */
const HANGS = {
  async 'a webhook'(s) {
    const where = `${s.name}-slow`;
    await cluster.api.create(namespace(where));
    const webhook = await startHungWebhook(cluster, where);
    return {
      objects: (key) => range(64).map((index) => objectsIn(where).configMap(`a${index}`, { key })),
      hang: () => (webhook.hang(), () => webhook.held),
    };
  },
  async 'an aggregated API'(s, proxy) {
    const group = `${s.name}.kube.test`;
    await cluster.api.create(widgetCrd(group));
    const places = range(8).map((index) => `${s.name}-${index}`);
    for (const where of places) await cluster.api.create(namespace(where));
    return {
      objects: (colour) =>
        range(64).map((index) =>
          objectsIn(places[index % 8]).make(`${group}/v1`, 'Widget', `a${index}`, { spec: { colour } }),
        ),
      hang() {
        let held = 0;
        proxy.intercept = ({ url }) => url.startsWith(`/apis/${group}/`) && ((held += 1), 'hang');
        return () => held;
      },
    };
  },
};

test.concurrent.each(Object.keys(HANGS))('repairs and upgrades pass 64 objects that hang on %s', async (cause) => {
  const s = await cluster.scenario();
  const proxy = await cluster.proxy();
  const { objects, hang } = await HANGS[cause](s, proxy);
  const vital = mandatory(s.configMap('vital'));
  const ship = (key) => s.ship([...objects(key).map(mandatory), vital, s.configMap('zz', { key })]);
  ship('one');
  const run = await (await s.run(['--request-timeout', '5m'], { kubeconfig: proxy.kubeconfig })).ready();

  const held = hang();
  ship('two');
  await eventually(() => expect(held()).toBeGreaterThanOrEqual(8));
  await cluster.api.delete(vital);
  await eventually(async () => expect(await dataOf(vital)).toEqual(vital.data));
  await eventually(async () => expect(await dataOf(s.configMap('zz'))).toEqual({ key: 'two' }));
  // So none of the hung requests has timed out yet.
  expect(run.logs().filter(({ level, object }) => level !== 'info' && object?.name !== 'vital')).toEqual([]);
  await run.stop();
});

test.concurrent('a fight over a merged object is slowed, and its writes do not grow with the bundle', async () => {
  const s = await cluster.scenario();
  const proxy = await cluster.proxy();
  for (const index of range(11))
    await cluster.api.create(withMetadata(namespace(`${s.name}-${index}`), { labels: { [s.name]: '' } }));
  const noisy = merged(s.configMap('noisy'));
  s.ship([noisy, ...range(100).map((index) => selecting(s.name, s.configMap(`copy-${index}`)))]);
  const run = await (await s.run([], { kubeconfig: proxy.kubeconfig })).ready(120_000);
  await eventually(async () => expect((await s.inventory()).entries.filter(({ uid }) => !uid)).toEqual([]));

  const isOfInventory = ({ isWrite, url }) => isWrite && url.includes('/kube-ensure/configmaps');
  proxy.requests.length = 0;
  for (let change = 0; run.logged(/keeps changing it/).length === 0; change += 1) {
    expect(change).toBeLessThan(100);
    await sleep(100, await cluster.api.patch(noisy, { data: { key: `change-${change}` } }));
  }
  const sizes = proxy.requests.filter(isOfInventory).map(({ body }) => body.length);
  const { shards } = await s.inventory();
  const shard = await cluster.api.get(withMetadata(s.head, { name: shards }));
  expect(sizes.length).toBeGreaterThan(0);
  expect(Math.max(...sizes)).toBeLessThan(shard.binaryData['objects.json.gz'].length / 2);
  expect((await dataOf(noisy)).key).toMatch(/^change-/);
  await run.stop();
});

test.concurrent('an object catches up on 9 releases without having all their manifests in memory', async () => {
  const s = await cluster.scenario();
  const small = (release) => s.configMap('small', { key: `${release}`, tuned: 'shipped' });
  const dashboards = range(30).map((index) =>
    s.configMap(`dashboard-${index}`, { json: `${index} panel`.repeat(30_000) }),
  );
  for (const release of range(10)) {
    s.ship([small(release), ...dashboards]);
    expect((await s.onceAlone()).code).toBe(0);
    if (release === 0)
      await cluster.api.patch(small(0), { metadata: { annotations: { [SWITCH]: 'false' } }, data: { tuned: 'mine' } });
  }
  await cluster.api.annotate(small(0), { [SWITCH]: 'merge' });
  // The ten releases have 70 MB.
  const nodeFlags = ['--max-old-space-size=60'];
  expect((await kubeEnsure(['once', s.folder, '--kubeconfig', s.kubeconfig], { nodeFlags })).code).toBe(0);
  expect(await dataOf(small(0))).toEqual({ key: '9', tuned: 'mine' });
});

test.concurrent('a new tenant gets the last applied manifest of a mandatory copy that waits', async () => {
  const s = await cluster.scenario();
  const addTenant = (name) =>
    cluster.api.create(withMetadata(namespace(`${s.name}-${name}`), { labels: { [s.name]: '' } }));
  const copyIn = (name) => objectsIn(`${s.name}-${name}`).configMap('policy');
  const gate = (key) => s.deployment('gate', {}, { image: `app:${key}` });
  const ship = (key) =>
    s.ship([
      gate(key),
      mandatory(after(`Deployment/${s.name}/gate`, selecting(s.name, s.configMap('policy', { key })))),
    ]);
  const makeReady = (generation) =>
    eventually(async () => {
      expect((await cluster.api.get(gate()))?.metadata.generation).toBe(generation);
      const status = {
        observedGeneration: generation,
        replicas: 1,
        updatedReplicas: 1,
        readyReplicas: 1,
        availableReplicas: 1,
      };
      await cluster.api.patch(gate(), { status }, { subresource: 'status' });
    });
  const expectCopy = (name, key) => eventually(async () => expect(await dataOf(copyIn(name))).toEqual({ key }));

  await addTenant('old');
  ship('one');
  const run = await s.run();
  await makeReady(1);
  await expectCopy('old', 'one');
  ship('two');
  await eventually(async () => expect((await cluster.api.get(gate())).metadata.generation).toBe(2));
  await addTenant('new');
  await expectCopy('new', 'one');
  await makeReady(2);
  for (const name of ['old', 'new']) await expectCopy(name, 'two');
  await run.stop();
});

test.concurrent('every merge finishes when every third request gets 429', async () => {
  const s = await cluster.scenario();
  const release = (key) =>
    range(5).map((index) => merged(s.configMap(`m${index}`, { key, tuned: 'shipped', spare: key })));
  await s.install(release('one'));
  for (const target of release('one')) await cluster.api.patch(target, { data: { tuned: 'mine', spare: null } });
  const proxy = await cluster.proxy();
  let count = 0;
  proxy.intercept = () => ++count % 3 === 0 && { status: 429 };
  s.ship(release('two'));
  expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig, '--concurrency', '1')).code).toBe(0);
  for (const target of release('two')) expect(await dataOf(target)).toEqual({ key: 'two', tuned: 'mine' });
});
