// What makes pruning wait, and how far that reaches.
import fs from 'node:fs';
import path from 'node:path';
import { packBundle } from '../../src/deploy/pack.ts';
import { all, statesOf } from '../support/deletion.js';
import { after, namespace, object, objectsIn, range, selecting } from '../support/objects.js';
import { widgetCrd, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const states = (s, targets) => statesOf(cluster, s, targets);
const exists = async (target) => (await cluster.api.get(target)) !== undefined;

describe('a ConfigMap that a release renames', () => {
  const release = (s, hash) => [
    s.configMap(`settings-${hash}`),
    s.deployment('web', {}, { envFrom: [{ configMapRef: { name: `settings-${hash}` } }] }),
    s.service('web'),
  ];
  const podOf = (s, hash, name, labels = { app: 'web' }) =>
    s.make('v1', 'Pod', name, { metadata: { labels }, spec: release(s, hash)[1].spec.template.spec });
  const finish = ({ metadata }) =>
    cluster.kubectl(
      'patch',
      'pod',
      metadata.name,
      '-n',
      metadata.namespace,
      '--subresource=status',
      '-p',
      '{"status":{"phase":"Failed"}}',
    );

  test.concurrent("is deferred until no pod of the bundle's workloads uses it", async () => {
    const s = await cluster.scenario();
    await s.install(release(s, 'aaa'));
    const account = await s.grant();
    const [old, stranger] = [podOf(s, 'aaa', 'web-old'), podOf(s, 'aaa', 'stranger', {})];
    for (const pod of [old, stranger]) await cluster.api.create(pod);
    expect((await s.install(release(s, 'bbb'))).of('settings-aaa').outcome).toBe('deferred');
    expect((await s.once(...account)).of('settings-aaa').reason).toBe(`Pod ${s.name}/web-old still uses it`);

    // What piles up behind a stuck rollout is no mass deletion.
    for (const [hash, next] of [
      ['bbb', 'ccc'],
      ['ccc', 'ddd'],
    ]) {
      await cluster.api.create(podOf(s, hash, `web-${hash}`));
      await s.install(release(s, next));
    }
    await finish(old);
    expect((await s.once()).outcomes).toMatchObject({
      'ConfigMap/settings-aaa': 'pruned',
      'ConfigMap/settings-bbb': 'deferred',
    });
    expect(new Set(Object.values((await s.remove()).outcomes))).toEqual(new Set(['pruned']));
  });

  test.concurrent('goes by itself under run, which meanwhile reads only the pod', async () => {
    const s = await cluster.scenario();
    await s.install(release(s, 'aaa'));
    const [old, pod] = [s.configMap('settings-aaa'), podOf(s, 'aaa', 'web-old')];
    await cluster.api.create(pod);
    s.ship(release(s, 'bbb'));
    const proxy = await cluster.proxy();
    await (await s.run([], { kubeconfig: proxy.kubeconfig })).ready();
    const looks = () =>
      proxy.requests.filter(({ url }) => url.includes('/pods')).map(({ url }) => url.split('?')[0].split('/').pop());
    await eventually(() => expect(looks()).toContain('web-old'));
    expect(looks().filter((last) => last === 'pods')).toHaveLength(1);
    expect(await exists(old)).toBe(true);
    await finish(pod);
    await eventually(async () => expect(await exists(old)).toBe(false));
  });
});

describe('an empty file', () => {
  async function emptied() {
    const s = await cluster.scenario();
    const chart = [s.configMap('chart'), s.claim('data')];
    writeFiles({ 'chart.yaml': chart }, s.folder);
    await s.install([s.configMap('stays')]);
    const write = (text) => fs.writeFileSync(path.join(s.folder, 'chart.yaml'), text);
    write('');
    return { s, chart, write };
  }
  const HELD = { outcome: 'held', reason: expect.stringContaining('chart.yaml is empty') };

  test.concurrent('holds pruning, also when packed, while a comment does not', async () => {
    const { s, chart, write } = await emptied();
    expect((await s.once('--allow-mass-prune')).of('chart')).toMatchObject(HELD);
    const { bundle, partsFor } = await packBundle([s.folder], {});
    const parts = partsFor('kube-ensure');
    const folder = writeFiles({});
    for (const [name, bytes] of Object.entries(parts[0].files)) fs.writeFileSync(path.join(folder, name), bytes);
    fs.renameSync(s.folder, `${s.folder}.files`);
    fs.renameSync(folder, s.folder);
    const packed = await s.once();
    expect([packed.of('chart'), packed.report.revision]).toMatchObject([HELD, bundle.revision]);
    expect(await states(s, chart)).toEqual(all(chart, 'kept'));

    fs.rmSync(s.folder, { recursive: true });
    fs.renameSync(`${s.folder}.files`, s.folder);
    write('# Nothing is enabled.\n');
    expect((await s.once()).outcomes).toMatchObject({ 'ConfigMap/chart': 'pruned' });
  });

  test.concurrent('holds it in run, until the file is deleted', async () => {
    const { s, chart } = await emptied();
    await (await s.run()).ready();
    await eventually(async () =>
      expect((await s.inventory()).entries.find(({ name }) => name === 'chart').problem).toMatchObject(HELD),
    );
    fs.rmSync(path.join(s.folder, 'chart.yaml'));
    await eventually(async () => expect(await exists(chart[0])).toBe(false));
  });
});

test.concurrent('dropping every object of a small bundle is a mass deletion, however often it is tried', async () => {
  const s = await cluster.scenario();
  const objects = [s.claim('data'), ...range(4).map((index) => s.configMap(`m${index}`))];
  await s.install(objects);
  s.ship([s.configMap('other')]);
  for (const result of [await s.once(), await s.once()])
    expect(result).toMatchObject({ code: 1, outcomes: all(objects, 'held') });
  expect((await s.once('--allow-mass-prune')).of('m0').outcome).toBe('pruned');
});

describe("one tenant's copy", () => {
  async function withTenants() {
    const s = await cluster.scenario();
    const [bad, good] = ['bad', 'good'].map((name) => objectsIn(`${s.name}-${name}`));
    for (const name of ['bad', 'good'])
      await cluster.api.create(withMetadata(namespace(`${s.name}-${name}`), { labels: { tenant: s.name } }));
    return { s, bad, good, each: (target) => selecting(`tenant=${s.name}`, target) };
  }
  const addFinalizer = (target, name, manager) =>
    cluster.api.patch(target, { metadata: { finalizers: [name] } }, { manager });

  test.concurrent(
    'that waits until the deadline holds pruning in its namespace, and of the role that it is bound to',
    async () => {
      const { s, bad, good, each } = await withTenants();
      const role = object('rbac.authorization.k8s.io/v1', 'ClusterRole', s.name, { rules: [] });
      const binding = (inner) =>
        inner.make(role.apiVersion, 'RoleBinding', 'old', {
          roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: s.name },
        });
      await s.install([each(s.configMap('stays')), each(binding(s)), role, s.configMap('central')]);
      await addFinalizer(bad.configMap('stays'), 'example.com/hold', 'kubectl-edit');
      await cluster.api.delete(bad.configMap('stays'));
      s.ship([each(s.configMap('stays'))]);
      await s.onceAlone('--deadline', '6s');
      const targets = [binding(bad), role, binding(good), s.configMap('central')];
      expect(await Promise.all(targets.map(exists))).toEqual([true, true, false, false]);
    },
  );

  test.concurrent.each([
    ["a tenant's", 'example.com/hold', false],
    ["its controller's", 'kube.test/cleanup', true],
  ])(
    'with %s finalizer holds no other tenant, and holds the operator only if it needs that',
    async (_, finalizer, holdsOperator) => {
      const { s, bad, good, each } = await withTenants();
      const widget = (inner) => inner.make(`${s.name}.kube.test/v1`, 'Widget', 'w');
      const crd = widgetCrd(`${s.name}.kube.test`);
      const ready = s.configMap('first');
      await s.install([
        crd,
        ready,
        each(after('ConfigMap/first', widget(s))),
        each(s.role('old')),
        s.deployment('operator'),
      ]);
      await addFinalizer(widget(bad), finalizer, 'some-client');
      s.ship([crd]);
      await s.onceAlone('--allow-mass-prune', '--deadline', '15s');
      const targets = [bad.role('old'), good.role('old'), widget(good), ready, s.deployment('operator')];
      expect(await Promise.all(targets.map(exists))).toEqual([true, false, false, holdsOperator, holdsOperator]);
    },
  );
});
