import { PassThrough } from 'node:stream';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Registry } from 'prom-client';
import * as library from '../../dist/index.js';
import { mandatory, range, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

const { createBundle, ensure, InputError, keep, loadBundle, plan, remove, StartupError, status } = library;
const cluster = useCluster({ concurrent: true });
const GRACE_MS = 10_000;

function kubeConfigOf(file) {
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(file);
  return kubeConfig;
}

const access = () => ({ kubeConfig: kubeConfigOf(cluster.kubeconfig) });
const bundleOf = (s, objects, settings) => createBundle(objects, { name: s.name, ...settings });
const valued = (s, key, settings) => bundleOf(s, [s.configMap('a', { key })], settings);
const expectValue = (s, key) =>
  eventually(async () => expect((await cluster.api.get(s.configMap('a'))).data).toEqual({ key }));

/** Starts `keep`, and waits for its startup. Unless the options have their own, `send` feeds its updates. */
async function startKeeping(bundle, options) {
  const stopping = new AbortController();
  const updates = new PassThrough({ objectMode: true });
  const registry = options?.registry ?? new Registry();
  const [results, errors] = [[], []];
  const logger = { debug() {}, info() {}, warn() {}, error: (_fields, message) => errors.push(message) };
  const onResult = (object) => results.push(object);
  let done;
  const report = await new Promise((onReady, reject) => {
    done = keep(bundle, {
      ...access(),
      signal: stopping.signal,
      updates,
      registry,
      logger,
      onResult,
      onReady,
      ...options,
    });
    done.catch(reject);
  });
  cluster.track({ stop: () => (stopping.abort(), done.catch(() => {})) });
  return {
    report,
    results,
    errors,
    done,
    send: (update) => updates.write(update),
    stop: () => (stopping.abort(), done),
    async metric(name, labels = {}) {
      const { values } = await registry.getSingleMetric(`kube_ensure_${name}`).get();
      const wanted = Object.entries({ bundle: bundle.name, ...labels });
      return values.find((series) => wanted.every(([key, value]) => series.labels[key] === value))?.value;
    },
  };
}

test('it exports what the manual lists', () => {
  expect(Object.keys(library).sort().join(' ')).toBe(
    'InputError StartupError createBundle ensure keep loadBundle plan remove status',
  );
});

test.concurrent('plans, ensures and keeps, with the given logger and signal', async () => {
  const s = await cluster.scenario();
  const bundle = await loadBundle(s.ship([s.configMap('a')]));
  const warnings = [];
  const logger = { debug() {}, info() {}, error() {}, warn: (_fields, message) => warnings.push(message) };
  const options = { kubeConfig: kubeConfigOf(cluster.kubeconfig), logger };

  expect((await plan(bundle, options)).objects).toMatchObject([
    { outcome: 'created', diff: expect.stringContaining('+  key: shipped') },
  ]);
  expect(await ensure(bundle, options)).toMatchObject({ ok: true, objects: [{ outcome: 'created' }] });
  await expect(ensure(bundle, { ...options, concurrency: 0 })).rejects.toThrow('concurrency');

  const stopping = new AbortController();
  let keeping;
  await new Promise((onReady) => (keeping = keep(bundle, { ...options, signal: stopping.signal, onReady })));
  await expectRepaired(cluster, s.configMap('a'));
  await eventually(() => expect(warnings).toEqual([expect.stringContaining('reverts an edit')]));
  stopping.abort();
  await keeping;
  expect(await s.leases()).toEqual([]);
});

test.concurrent("an abort rejects with the signal's reason, even in a hung request", async () => {
  const s = await cluster.scenario();
  const proxy = await cluster.proxy();
  const stopping = new AbortController();
  proxy.intercept = ({ url }) => url.includes('/stuck') && (stopping.abort(new Error('enough')), 'hang');
  const ensuring = ensure(await loadBundle(s.ship([s.configMap('stuck')])), {
    kubeConfig: kubeConfigOf(proxy.kubeconfig),
    signal: stopping.signal,
  });
  await expect(ensuring).rejects.toThrow('enough');
});

test.concurrent('a bundle from code takes over from the same one in files, without a write', async () => {
  const s = await cluster.scenario();
  const proxy = await cluster.proxy();
  const objects = [s.configMap('a'), s.secret('b', { password: 'hunter2' })];
  s.ship(objects);
  const { revision } = (await s.onceAlone()).report;
  const report = await ensure(bundleOf(s, objects), { kubeConfig: kubeConfigOf(proxy.kubeconfig) });
  expect(report).toMatchObject({ ok: true, revision, objects: [{ outcome: 'unchanged' }, { outcome: 'unchanged' }] });
  expect(proxy.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
});

test.concurrent("a NetworkPolicy written to client-node's types admits only whom it names", async () => {
  const s = await cluster.scenario();
  const from = [{ podSelector: { matchLabels: { app: 'web' } } }];
  const policy = s.make('networking.k8s.io/v1', 'NetworkPolicy', 'p', {
    spec: { podSelector: {}, ingress: [{ _from: from }] },
  });
  expect(await ensure(bundleOf(s, [policy]), access())).toMatchObject({ ok: true });
  expect((await cluster.api.get(policy)).spec.ingress).toEqual([{ from }]);
});

test.concurrent(
  'fed a bundle every second, keep writes each change once, prunes meanwhile, and counts it all',
  async () => {
    const s = await cluster.scenario();
    const steady = range(3).map((index) => s.configMap(`steady-${index}`));
    const release = (count, ...more) => bundleOf(s, [s.configMap('a', { key: `${count}` }), ...steady, ...more]);
    const results = [];
    const onResult = (object) => results.push({ ...object, at: performance.now() });
    const outcomesOf = (wanted) => results.filter(({ name }) => name === wanted).map(({ outcome }) => outcome);
    const registry = new Registry();
    const keeping = await startKeeping(release(0, s.configMap('dropped')), { registry, onResult });
    expect(keeping.report).toMatchObject({
      ok: true,
      bundle: s.name,
      objects: range(5).map(() => ({ outcome: 'created' })),
    });

    const requests = await cluster.recordRequests();
    const droppedAt = performance.now();
    let changes = 0;
    while (changes < 15 || (changes < 60 && !outcomesOf('dropped').includes('pruned'))) {
      keeping.send(release(++changes));
      // On a slow machine, a change that is overtaken by the next would rightly never be written.
      await Promise.all([sleep(1000), expectValue(s, `${changes}`)]);
    }
    expect(outcomesOf('dropped').at(-1)).toBe('pruned');
    expect(results.find(({ outcome }) => outcome === 'pruned').at - droppedAt).toBeGreaterThanOrEqual(GRACE_MS);
    expect(await cluster.api.get(s.configMap('dropped'))).toBeUndefined();

    await eventually(async () =>
      expect({
        reported: outcomesOf('a').filter((outcome) => outcome === 'updated').length,
        updated: await keeping.metric('writes_total', { outcome: 'updated' }),
        pruned: await keeping.metric('writes_total', { outcome: 'pruned' }),
        current: await keeping.metric('objects', { state: 'current' }),
        obsolete: await keeping.metric('objects', { state: 'obsolete' }),
      }).toEqual({ reported: changes, updated: changes, pruned: 1, current: 4, obsolete: 0 }),
    );
    const writes = (await requests()).filter(
      ({ uri, isRead, dryRun }) => uri.includes(`/namespaces/${s.name}/configmaps`) && !isRead && !dryRun,
    );
    expect(writes.map(({ name }) => name).sort()).toEqual([...range(changes).map(() => 'a'), 'dropped']);
    expect(outcomesOf('steady-0').filter((outcome) => outcome !== 'unchanged')).toEqual(['created']);
    expect(outcomesOf('steady-0').length).toBeLessThanOrEqual(2);
    expect(registry.getMetricsAsArray().filter(({ name }) => !name.startsWith('kube_ensure_'))).toEqual([]);
    expect(keeping.errors).toEqual([]);
    await keeping.stop();
  },
);

test.concurrent('two bundles share a registry, and the gauges of one that stops go', async () => {
  const [one, other, registry] = [await cluster.scenario(), await cluster.scenario(), new Registry()];
  const first = await startKeeping(valued(one, '1'), { registry });
  const second = await startKeeping(bundleOf(other, [other.configMap('a'), other.configMap('b')]), { registry });
  const desired = async () => ({
    first: await first.metric('objects', { state: 'desired' }),
    second: await second.metric('objects', { state: 'desired' }),
  });
  expect(await desired()).toEqual({ first: 1, second: 2 });
  await first.stop();
  expect(await desired()).toEqual({ first: undefined, second: 2 });
  await second.stop();
});

/** Only the server knows that this kind has no namespaces, so createBundle takes the two for different objects. */
async function twiceFor(s) {
  const crd = widgetCrd('twice.kube.test', undefined, undefined, { scope: 'Cluster' });
  const widget = s.make('twice.kube.test/v1', 'Widget', 'w');
  await cluster.api.create(crd);
  await eventually(() => cluster.api.send('GET', '/apis/twice.kube.test/v1/widgets'));
  return bundleOf(s, [s.configMap('a', { key: 'bad' }), widget, withMetadata(widget, { namespace: 'default' })]);
}

test.concurrent.each([
  ['is no Bundle', (s) => [s.configMap('a', { key: 'bad' })]],
  ['has another name', (s) => valued(s, 'bad', { name: 'another' })],
  ['has another namespace', (s) => valued(s, 'bad', { namespace: 'another' })],
  ['has another stateNamespace', (s) => valued(s, 'bad', { stateNamespace: 'another' })],
  ['names an object twice', twiceFor],
])('an update that %s is logged, and the last good one stays in force', async (_, badFor) => {
  const s = await cluster.scenario();
  const keeping = await startKeeping(bundleOf(s, [s.configMap('a')]));
  keeping.send(await badFor(s));
  await eventually(async () => expect(await keeping.metric('bundle_valid')).toBe(0));
  expect(keeping.errors).toHaveLength(1);
  await expectRepaired(cluster, s.configMap('a'));

  keeping.send(valued(s, 'good'));
  await expectValue(s, 'good');
  await eventually(async () => expect(await keeping.metric('bundle_valid')).toBe(1));
  await keeping.stop();
});

test.concurrent('when the updates end, the last bundle stays in force', async () => {
  const s = await cluster.scenario();
  async function* updates() {
    yield valued(s, 'second');
    yield valued(s, 'shipped');
  }
  const keeping = await startKeeping(valued(s, 'first'), { updates: updates() });
  await expectValue(s, 'shipped');
  await expectRepaired(cluster, s.configMap('a'));
  await keeping.stop();
});

test.concurrent('when the updates throw, keep stops and rejects with that error', async () => {
  const s = await cluster.scenario();
  const [updates, error] = [new PassThrough({ objectMode: true }), new Error('the source is gone')];
  const keeping = await startKeeping(valued(s, 'first'), { updates });
  updates.destroy(error);
  await expect(keeping.done).rejects.toBe(error);
  expect({ leases: await s.leases(), objects: await s.configMapNames() }).toEqual({ leases: [], objects: ['a'] });
});

test.concurrent('an abort closes the updates, and does not wait for one that never comes', async () => {
  const s = await cluster.scenario();
  const calls = [];
  const never = (name) => () => (calls.push(name), new Promise(() => {}));
  const updates = { [Symbol.asyncIterator]: () => ({ next: never('next'), return: never('return') }) };
  const keeping = await startKeeping(valued(s, 'first'), { updates });
  await eventually(() => expect(calls).toEqual(['next']));
  await keeping.stop();
  expect(calls).toEqual(['next', 'return']);
});

test.concurrent('callbacks that throw or reject are logged, and stop nothing', async () => {
  const s = await cluster.scenario();
  const [stopping, errors] = [new AbortController(), []];
  const keeping = keep(valued(s, 'shipped'), {
    ...access(),
    signal: stopping.signal,
    logger: { debug() {}, info() {}, warn() {}, error: (_fields, message) => errors.push(message) },
    onResult: () => Promise.reject(new Error('from onResult')),
    onReady() {
      throw new Error('from onReady');
    },
  });
  cluster.track({ stop: () => (stopping.abort(), keeping) });
  await eventually(() => expect(errors.join()).toContain('from onReady'));
  expect(errors.join()).toContain('from onResult');
  await expectRepaired(cluster, s.configMap('a'));
});

test.concurrent('a failed startup rejects with a StartupError that has the report', async () => {
  const s = await cluster.scenario();
  const bundle = bundleOf(s, [s.configMap('good'), mandatory(s.configMap('bad', { 'not a key': '' }))]);
  const error = await startKeeping(bundle).catch((error) => error);
  expect(error).toBeInstanceOf(StartupError);
  expect(error.report).toMatchObject({ ok: false, bundle: s.name, revision: bundle.revision });
  expect(error.report.objects.find(({ name }) => name === 'bad')).toMatchObject({
    outcome: 'failed',
    source: 'objects[1]',
  });
});

test.concurrent('status gives what the command prints, for a Bundle, a name or a location', async () => {
  const s = await cluster.scenario();
  const bundle = valued(s, 'first');
  await ensure(bundle, access());
  const { report } = await s.status();
  expect(report.objects).toMatchObject([{ name: 'a', drift: 'none' }]);
  for (const subject of [bundle, s.name, { name: s.name }, { name: s.name, stateNamespace: 'kube-ensure' }]) {
    expect(await status(subject, access())).toEqual(report);
  }
  await expect(status('Not/A Name', access())).rejects.toBeInstanceOf(InputError);
});

test.concurrent.each([
  [false, 'pruned', []],
  [true, 'orphaned', ['a']],
])('remove with keepObjects %s reports the objects as %s', async (keepObjects, outcome, left) => {
  const s = await cluster.scenario();
  const bundle = valued(s, 'first');
  await ensure(bundle, access());
  expect(await remove(bundle, { ...access(), keepObjects })).toMatchObject({
    ok: true,
    objects: [{ name: 'a', outcome }],
  });
  expect({ left: await s.configMapNames(), inventory: await cluster.api.get(s.head) }).toEqual({ left });
});
