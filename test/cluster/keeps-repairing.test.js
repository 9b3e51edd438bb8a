import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { startControlPlane } from '../support/control-plane.js';
import { mandatory, namespace, object, range, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { launch, ROOT, writeFiles } from '../support/product.js';
import { startProxy } from '../support/proxy.js';
import { createScenario, useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

// The tests mostly wait, so they run side by side, each with its own bundle.
const cluster = useCluster({ concurrent: true });
const EVERY_SECOND = ['--interval', '1s'];

/** Deletes a ConfigMap and then edits it, and waits each time for the bundle's data to be back. */
async function expectKept(wanted) {
  await cluster.api.delete(wanted);
  await eventually(async () => expect((await cluster.api.get(wanted))?.data).toEqual(wanted.data));
  await expectRepaired(cluster, wanted);
}

async function installCrd(crd, sample) {
  await cluster.api.create(crd);
  await eventually(() => cluster.api.list(sample));
}

test.concurrent(
  'after a restore of etcd that broke no connection, a paused instance and one behind a proxy both repair',
  async () => {
    // A restore would take the other tests' objects away.
    const own = { ...cluster.track(await startControlPlane({ audit: false })), track: cluster.track };
    const { api } = own;
    const proxy = cluster.track(await startProxy(own));
    async function start(name, kubeconfig) {
      await api.create(namespace(name));
      const s = createScenario(own, name);
      const kept = mandatory(s.configMap('kept'));
      s.ship([kept]);
      // A request that timed out during a slow restore would bring a new list by itself.
      const run = await s.run(['--interval', '2s', '--request-timeout', '5m'], { kubeconfig });
      return { kept, run: await run.ready() };
    }
    const [paused, proxied] = await Promise.all([start('paused'), start('proxied', proxy.kubeconfig)]);
    const both = (action) => Promise.all([paused, proxied].map(action));

    const restore = await own.backUpEtcd();
    const filler = await api.create(object('v1', 'ConfigMap', 'filler', { metadata: { namespace: 'default' } }));
    for (const count of range(1000)) await api.patch(filler, { data: { count: String(count) } });
    // This brings their watches up to a version that the backup has not reached.
    await both(({ kept }) => expectRepaired(own, kept));

    paused.run.kill('SIGSTOP');
    proxy.blackHole('watches');
    let release;
    const released = new Promise((resolve) => (release = resolve));
    proxy.intercept = () => released;
    // Long enough for a watch to count as idle, and so to be resumed with no error.
    await Promise.all([restore(), sleep(6000)]);
    expect(await api.get(filler)).toBeUndefined();
    paused.run.kill('SIGCONT');
    release();

    await both(({ kept }) => api.delete(kept));
    await eventually(
      async () =>
        expect({ paused: (await api.get(paused.kept))?.data, proxied: (await api.get(proxied.kept))?.data }).toEqual({
          paused: paused.kept.data,
          proxied: proxied.kept.data,
        }),
      60_000,
    );
    await both(({ kept }) => expectRepaired(own, kept));
    await both(({ run }) => run.stop());
    await own.stop();
  },
  300_000,
);

test.concurrent(
  'a reload that names a cluster-scoped object under two namespaces leaves the last bundle in force',
  async () => {
    const s = await cluster.scenario();
    const group = `${s.name}.kube.test`;
    const widget = object(`${group}/v1`, 'Widget', 'twice', { spec: { colour: 'red' } });
    await installCrd(widgetCrd(group, undefined, undefined, { scope: 'Cluster' }), widget);
    const [kept, changed] = ['shipped', 'changed'].map((key) => mandatory(s.configMap('kept', { key })));
    s.ship([kept]);
    const run = await (await s.run(EVERY_SECOND)).ready();
    const expectValid = (value) =>
      eventually(async () => expect(await run.metric('kube_ensure_bundle_valid')).toBe(value));
    await expectValid(1);
    const { revision } = await s.inventory();

    s.ship([changed, ...['one', 'two'].map((where) => withMetadata(widget, { namespace: where }))]);
    await eventually(() => expect(run.output.stderr).toMatch(/defined twice/));
    await expectKept(kept);
    await expectValid(0);
    expect({ revision: (await s.inventory()).revision, widget: await cluster.api.get(widget) }).toEqual({ revision });

    s.ship([changed, widget]);
    await expectValid(1);
    await eventually(async () => expect((await cluster.api.get(widget))?.spec).toEqual(widget.spec));
    await expectKept(changed);
    await run.stop();
  },
);

const stored = (entries) => ({
  binaryData: { 'objects.json.gz': gzipSync(JSON.stringify(entries)).toString('base64') },
});
const withFields = (fields) => (entries) => stored(entries.map((entry) => ({ ...entry, ...fields })));

test.concurrent.each([
  ['its data is emptied', () => ({ data: null })],
  ['its namespace is edited', () => ({ data: { namespace: 'elsewhere' } })],
  ['its format is garbled', () => ({ data: { format: 'one' } })],
  ['its revision and version are garbled', () => ({ data: { revision: '%\n?', version: 'one.two' } })],
  ['its shards do not exist', () => ({ data: { shards: 'missing.1-00000000,missing.1-11111111' } })],
  ['its shards are no names', () => ({ data: { shards: '%,,a/b' } })],
  ['its entries are no list', () => stored({ entries: 1 })],
  ['its entries are no objects', () => stored([null, 1, 'text', []])],
  ['its entries name no object', () => stored([{}, { kind: 1, apiVersion: [], name: {} }])],
  ['its entries have fields of the wrong type', withFields({ ignore: 1, tier: {}, mode: [], uid: 1, content: 1 })],
  ['its entries ignore what is no pointer', withFields({ ignore: [1, null] })],
])('run keeps a mandatory object, and deletes nothing, when the inventory is damaged: %s', async (_, damage) => {
  const s = await cluster.scenario();
  const [kept, bystander] = [mandatory(s.configMap('kept')), s.configMap('bystander')];
  // With a default namespace in use, the inventory records it.
  s.ship([kept, withMetadata(bystander, { namespace: undefined })]);
  const run = await (await s.run([...EVERY_SECOND, '--namespace', s.name])).ready();
  const entries = await eventually(async () => {
    const { entries } = await s.inventory();
    expect(entries).toMatchObject([{ uid: expect.any(String) }, { uid: expect.any(String) }]);
    return entries;
  });
  const before = await cluster.api.get(bystander);

  await cluster.api.patch(s.head, damage(entries));
  await expectRepaired(cluster, kept);
  await expectKept(kept);
  // By now the vote and a periodic pass have met the damage too.
  await sleep(2000);
  await expectKept(kept);
  expect({ bystander: await cluster.api.get(bystander), isReady: await run.isReady() }).toEqual({
    bystander: before,
    isReady: true,
  });
  await run.stop();
});

async function installed() {
  const s = await cluster.scenario();
  const kept = mandatory(s.configMap('kept'));
  s.ship([withMetadata(kept, { namespace: undefined })]);
  expect((await s.onceAlone('--namespace', s.name)).code).toBe(0);
  await cluster.api.delete(kept);
  return { s, kept };
}

test.concurrent('once rebuilds an inventory that has our label and no data', async () => {
  const { s, kept } = await installed();
  await cluster.api.patch(s.head, { data: null });
  const { code } = await s.onceAlone('--namespace', s.name);
  expect({ code, data: (await cluster.api.get(kept))?.data }).toEqual({ code: 0, data: kept.data });
  expect(await s.inventory()).toMatchObject({ format: '1', namespace: s.name, entries: [{ name: 'kept' }] });
});

test.concurrent.each([
  ['another default namespace', { flags: ['--namespace', 'default'] }, /--namespace/],
  ['an inventory in a newer format', { change: { data: { format: '2' } } }, /upgrade/],
  [
    "somebody else's ConfigMap under the inventory's name",
    {
      change: [
        { op: 'remove', path: '/metadata/labels' },
        { op: 'remove', path: '/binaryData' },
        { op: 'replace', path: '/data', value: { theirs: 'x' } },
      ],
    },
    /not an inventory/,
  ],
])('once still refuses %s, and writes nothing', async (_, { flags, change = {} }, message) => {
  const { s, kept } = await installed();
  const head = await cluster.api.patch(s.head, change);
  const { code, stderr } = await s.onceAlone(...(flags ?? ['--namespace', s.name]));
  expect({
    code,
    stderr,
    head: await cluster.api.get(s.head),
    kept: await cluster.api.get(kept),
    elsewhere: await cluster.api.get(withMetadata(kept, { namespace: 'default' })),
  }).toEqual({ code: 2, stderr: expect.stringMatching(message), head });
});

const nest = (depth, wrap = (inner) => ({ a: inner })) => range(depth).reduce(wrap, 'bottom');

// The server needs half a minute to work out the managedFields of 2,500 levels, so only a lesser depth has them.
test.concurrent.each([
  ['2,500 maps deep', 'atomic', { colour: nest(2500) }],
  ['2,500 lists deep', 'atomic', { colour: nest(2500, (inner) => [inner]) }],
  ['600 maps deep in a declared field', 'granular', { colour: nest(600) }],
  ['600 maps deep in an added field', 'granular', { added: nest(600) }],
])('an edit that nests a mandatory custom resource %s is reverted', async (_, mapType, spec) => {
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const crd = widgetCrd(group);
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec = {
    type: 'object',
    'x-kubernetes-preserve-unknown-fields': true,
    'x-kubernetes-map-type': mapType,
  };
  const widget = mandatory(s.make(`${group}/v1`, 'Widget', 'deep', { spec: { colour: 'red' } }));
  await installCrd(crd, widget);
  s.ship([widget]);
  const run = await (await s.run(EVERY_SECOND)).ready();

  await cluster.api.patch(widget, { spec });
  await eventually(async () => {
    // As text, since jest's own comparison is recursive.
    const live = JSON.stringify((await cluster.api.get(widget)).spec).slice(0, 100);
    expect({ live, overflows: run.logged(/call stack/).length }).toEqual({ live: '{"colour":"red"}', overflows: 0 });
  }, 90_000);
  await run.stop();
});

const THROWING_LOGGER = `
import { keep, loadBundle } from ${JSON.stringify(pathToFileURL(path.join(ROOT, 'dist', 'index.js')))};

const { folder, cluster, user, from } = JSON.parse(process.argv[2]);
let isBroken = from === 'the start';
function log() {
  if (!isBroken) return;
  console.log('throwing');
  throw new Error('the logger is broken');
}
const stopping = new AbortController();
process.once('SIGTERM', () => stopping.abort());
await keep(await loadBundle(folder), {
  kubeConfig: { getCurrentCluster: () => cluster, getCurrentUser: () => user },
  logger: { debug: log, info: log, warn: log, error: log },
  signal: stopping.signal,
  onReady() {
    isBroken = true;
    console.log('ready');
  },
});
`;

test.concurrent.each(['the start', 'readiness'])(
  'the library goes on when its logger throws from %s on',
  async (from) => {
    const s = await cluster.scenario();
    const kept = mandatory(s.configMap('kept'));
    const input = {
      from,
      folder: s.ship([kept]),
      cluster: { name: 'test', server: `https://127.0.0.1:${cluster.port}`, caFile: cluster.serving.certFile },
      user: { name: 'test', token: cluster.tokens.product },
    };
    const executable = path.join(writeFiles({ 'program.mjs': THROWING_LOGGER }), 'program.mjs');
    const program = cluster.track(launch([JSON.stringify(input)], { executable }));
    const repairs = async () => {
      await eventually(() => expect(program.output.stdout).toContain('ready'));
      await expectKept(kept);
      await expectKept(kept);
      return program.stop('SIGTERM');
    };
    const code = await Promise.race([repairs(), program.exited]);
    expect({ code, ...program.output }).toEqual({ code: 0, stdout: expect.stringContaining('throwing'), stderr: '' });
  },
);
