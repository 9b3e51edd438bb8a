import { parseSelector, matches } from '../../src/model/selector.ts';
import { CONFLICTS, directed, mandatory, namespace, object, objectsIn, range } from '../support/objects.js';
import { selecting, SWITCH, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectQuiet, expectRepaired } from '../support/sidecar.js';

const cluster = useCluster();

/** A scenario whose tenants are the namespaces with a label of its name. */
async function tenancy(...names) {
  const s = await cluster.scenario();
  const nameOf = (tenant) => `${s.name}-${tenant}`;
  const relabel = (tenant, value) =>
    cluster.api.patch(namespace(nameOf(tenant)), { metadata: { labels: { [s.name]: value } } });
  const manifestOf = (tenant, value = 'yes') =>
    withMetadata(namespace(nameOf(tenant)), { labels: { [s.name]: value } });
  const add = (tenant, value) => cluster.api.create(manifestOf(tenant, value));
  await Promise.all(names.map((tenant) => add(tenant)));
  const copy = (tenant, data) => objectsIn(nameOf(tenant)).configMap('settings', data);
  return Object.assign(s, {
    ...{ nameOf, relabel, add, copy, manifestOf },
    template: (data, selector = s.name) => selecting(selector, s.configMap('settings', data)),
    /** By tenant, the data of its copy. */
    async copies() {
      const all = await cluster.api.list(object('v1', 'ConfigMap', ''), `labelSelector=${s.label}`);
      const own = all.filter(({ metadata }) => metadata.name === 'settings');
      return Object.fromEntries(own.map(({ metadata, data }) => [metadata.namespace.slice(s.name.length + 1), data]));
    },
    byTenant: ({ report }, field = 'outcome') =>
      Object.fromEntries(
        report.objects
          .filter(({ name }) => name === 'settings')
          .map((copied) => [copied.namespace.slice(s.name.length + 1), copied[field]]),
      ),
    diff: () => kubeEnsure(['diff', '--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', 'json']),
  });
}

const shipped = { key: 'shipped' };
const isNamespaceList = ({ url, isWatch }) => url.startsWith('/api/v1/namespaces?') && !isWatch;

test('a selector takes the namespaces that the server takes for it, and refuses what the server refuses', async () => {
  const labels = [{}, { a: '' }, { a: 'x' }, { a: 'y', b: '5' }, { b: '50', 'k.io/c': 'x' }, { constructor: 'x' }];
  for (const [index, some] of labels.entries())
    await cluster.api.create(withMetadata(namespace(`oracle-${index}`), { labels: some }));
  const all = await cluster.api.list(namespace(''));
  const selectors = [
    ...['a', '!a', '! a', 'a=', 'a=x', 'a==x', 'a = x', 'a!=x', 'a!=', 'a in (x,y)', 'a in(x, y )', 'a notin (x)'],
    ...['a in ()', 'a in (x,)', 'b>5', 'b<50', 'a,b', 'a , !b', 'a in (x,y),b>1', 'k.io/c=x', 'constructor', 'A', 'in'],
    ...['a=x,', ',a', 'a,,b', 'a=x y', 'a in x', 'a in (x', 'a=(x)', '=x', '!a=x', 'a>x', 'a>', 'a===x', 'a=!x', 'a:x'],
    ...['a="x"', '-a', 'a/b/c', 'K.io/c', '/a', `a=${'x'.repeat(64)}`, 'a in (x y)', 'a IN (x)', 'a&b', '{a: x}', 'é'],
  ];
  for (const selector of selectors) {
    const { body } = await cluster.api.request(
      'GET',
      `/api/v1/namespaces?labelSelector=${encodeURIComponent(selector)}`,
    );
    const requirements = parseSelector(selector);
    const names = (some) => some?.map(({ metadata }) => metadata.name);
    const ours =
      typeof requirements === 'string'
        ? undefined
        : all.filter(({ metadata }) => matches(requirements, metadata.labels));
    expect({ selector, names: names(ours) }).toEqual({ selector, names: names(body.items) });
  }
});

test('once keeps a copy in each namespace that matches, and the revision does not depend on them', async () => {
  const s = await tenancy('a', 'b');
  const first = await s.install([s.template()]);
  expect(s.byTenant(first)).toEqual({ a: 'created', b: 'created' });
  await s.expectAtRest();

  await s.add('c');
  await s.relabel('a', null);
  const status = await s.status('--exit-code');
  expect({ code: status.code, attention: s.byTenant(status, 'attention') }).toEqual({
    code: 3,
    attention: { c: 'missing' },
  });
  expect(s.byTenant(await s.diff(), 'reason')).toEqual({
    a: 'it is no longer selected, and is not pruned yet',
    c: 'it does not exist',
  });

  const second = await s.once();
  expect(s.byTenant(second)).toEqual({ a: 'pruned', b: 'unchanged', c: 'created' });
  expect(second.report.revision).toBe(first.report.revision);
  expect(await s.copies()).toEqual({ b: shipped, c: shipped });
  expect((await s.remove()).code).toBe(0);
  expect(await s.copies()).toEqual({});
});

test("the bundle's own Namespaces count as the release leaves them, in the same run", async () => {
  const s = await tenancy();
  expect(s.byTenant(await s.install([s.manifestOf('a'), s.manifestOf('b'), s.template()]))).toEqual({
    a: 'created',
    b: 'created',
  });
  const secret = selecting(s.name, s.secret('token', { key: 'value' }));
  const result = await s.install([namespace(s.nameOf('a')), s.manifestOf('b'), s.template(), secret]);
  expect(s.byTenant(result)).toEqual({ a: 'pruned', b: 'unchanged' });
  expect(result.report.objects.filter(({ kind }) => kind === 'Secret')).toMatchObject([{ namespace: s.nameOf('b') }]);
  await s.expectAtRest();
});

test("one tenant's opt-out or merge affects that copy alone", async () => {
  const s = await tenancy('out', 'merged', 'clash', 'plain');
  await s.install([s.template({ size: '1', mode: 'a' })]);
  const edit = (tenant, value, data) =>
    cluster.api.patch(s.copy(tenant), { metadata: { annotations: { [SWITCH]: value } }, data });
  await edit('out', 'false', { mode: 'mine' });
  await edit('merged', 'merge', { mode: 'mine' });
  await edit('clash', 'merge', { size: '9' });
  await edit('plain', 'true', { mode: 'mine' });

  await s.install([s.template({ size: '2', mode: 'a' })]);
  expect(await s.copies()).toEqual({
    out: { size: '1', mode: 'mine' },
    merged: { size: '2', mode: 'mine' },
    clash: { size: '9', mode: 'a' },
    plain: { size: '2', mode: 'a' },
  });
  expect((await cluster.api.get(s.copy('clash'))).metadata.annotations[CONFLICTS]).toBe('/data/size');
  expect(s.byTenant(await s.status(), 'behindBecause')).toEqual({ out: 'opt-out', clash: 'conflict' });
  expect(s.byTenant(await s.diff(), 'missing')).toEqual({
    out: expect.stringMatching(/\+\s+size: "2"/),
    merged: '',
    clash: expect.stringMatching(/\+\s+size: "2"/),
  });
  await s.expectAtRest();

  for (const tenant of ['out', 'merged', 'plain']) await s.relabel(tenant, null);
  expect(s.byTenant(await s.once())).toEqual({
    out: 'orphaned',
    merged: 'orphaned',
    plain: 'pruned',
    clash: 'unchanged',
  });
});

test('a manifest that names the object outright wins, and an object goes from one to the other in place', async () => {
  const s = await tenancy('a', 'b');
  await s.install([s.copy('a', { key: 'own' })]);
  const { uid } = (await cluster.api.get(s.copy('a'))).metadata;
  await s.install([s.template(), s.copy('a', { key: 'own' })]);
  expect(await s.copies()).toEqual({ a: { key: 'own' }, b: shipped });
  expect((await s.diff()).report.objects).toEqual([]);
  await s.install([s.template()]);
  expect(await cluster.api.get(s.copy('a'))).toMatchObject({ metadata: { uid }, data: shipped });
});

test('templates may share a name; a namespace that matches two of them fails, and keeps what it has', async () => {
  const s = await tenancy();
  await s.add('a', 'gold');
  await s.add('b', 'silver');
  const templates = [s.template({ key: 'gold' }, `${s.name}=gold`), s.template({ key: 'silver' }, `${s.name}=silver`)];
  await s.install(templates);
  await s.relabel('a', 'silver');
  expect(s.byTenant(await s.once())).toEqual({ a: 'updated', b: 'unchanged' });

  s.ship([...templates, s.template({ key: 'b' }, `kubernetes.io/metadata.name=${s.nameOf('b')}`)]);
  const result = await s.once();
  expect(s.byTenant(result, 'reason').b).toMatch(/the selector of .*bundle.yaml:\d+ matches its namespace too/);
  expect({ code: result.code, copies: await s.copies() }).toEqual({
    code: 1,
    copies: { a: { key: 'silver' }, b: { key: 'silver' } },
  });
});

test('unlabelling most of the namespaces is a mass prune', async () => {
  const tenants = range(8).map(String);
  const s = await tenancy(...tenants);
  await s.install([s.template()]);
  for (const tenant of tenants.slice(1)) await s.relabel(tenant, null);
  expect((await s.once()).code).toBe(1);
  expect(Object.keys(await s.copies())).toEqual(tenants);
  expect((await s.once('--allow-mass-prune')).code).toBe(0);
  expect(Object.keys(await s.copies())).toEqual(['0']);
});

test('a failed or partial list of namespaces prunes nothing, and the other objects are still ensured', async () => {
  const s = await tenancy('a', 'b');
  await s.install([s.template(), s.configMap('dropped')]);
  await cluster.api.annotate(s.copy('b'), { [SWITCH]: 'false' });
  const proxy = await cluster.proxy();
  const once = () => s.onceAlone('--kubeconfig', proxy.kubeconfig, '--deadline', '2s');
  const { items, metadata } = await cluster.api.send('GET', '/api/v1/namespaces');
  const page = (more) => ({
    status: 200,
    body: { kind: 'NamespaceList', items: items.slice(0, 1), metadata: { ...metadata, ...more } },
  });

  s.ship([s.template(), s.configMap('new')]);
  const faults = [
    () => ({ status: 500 }),
    () => ({ status: 403 }),
    ({ url }) => (url.includes('continue=') ? { status: 410 } : page({ continue: 'next' })),
  ];
  for (const fault of faults) {
    proxy.intercept = (request) => (isNamespaceList(request) ? fault(request) : undefined);
    const result = await once();
    expect({ code: result.code, reason: result.of('settings').reason }).toEqual({
      code: 1,
      reason: expect.stringContaining('cannot list the namespaces'),
    });
    expect(await s.configMapNames()).toEqual(['dropped', 'new']);
  }

  proxy.intercept = (request) => (isNamespaceList(request) ? page() : undefined);
  expect(s.byTenant(await once())).toEqual({ a: 'held', b: 'held' });
  expect(await s.copies()).toEqual({ a: shipped, b: shipped });
  expect(s.byTenant(await s.once())).toEqual({ a: 'unchanged', b: 'operator-owned' });
});

test('a namespace that starts to terminate after the list fails nothing', async () => {
  const s = await tenancy('a', 'b');
  s.ship([s.template()]);
  const proxy = await cluster.proxy();
  proxy.before(
    ({ isWrite, url }) => isWrite && url.includes(`/${s.nameOf('a')}/configmaps/`),
    () => cluster.api.delete(namespace(s.nameOf('a'))),
  );
  const result = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
  expect({ code: result.code, ...s.byTenant(result) }).toEqual({ code: 0, b: 'created' });
  expect((await s.inventory()).entries).toMatchObject([{ namespace: s.nameOf('b') }]);
});

test('a selector on a kind that only the server knows to be cluster-scoped is refused before any write', async () => {
  const s = await tenancy('a');
  await cluster.api.create(widgetCrd('wide.kube.test', undefined, undefined, { scope: 'Cluster' }));
  await eventually(() => cluster.api.send('GET', '/apis/wide.kube.test/v1'));
  s.ship([s.template(), selecting(s.name, s.make('wide.kube.test/v1', 'Widget', 'w'))]);
  const requests = await cluster.recordRequests();
  const { code, stderr } = await s.onceAlone();
  expect({ code, writes: (await requests()).filter(({ isRead }) => !isRead) }).toEqual({ code: 2, writes: [] });
  expect(stderr).toMatch(/bundle.yaml:6: Widget w: its kind is cluster-scoped/);
});

test('run, under the printed RBAC, follows namespaces with one watch for each kind, and lets them terminate', async () => {
  const tenants = range(12).map(String);
  const s = await tenancy(...tenants);
  const patch = directed(s.make('v1', 'ServiceAccount', 'default', { automountServiceAccountToken: false }), {
    mode: 'patch',
  });
  s.ship([
    mandatory(s.template()),
    selecting(s.name, s.role('reader')),
    selecting(s.name, patch),
    s.configMap('dropped'),
  ]);
  cluster.track(cluster.startControllers('namespace', 'serviceaccount'));
  const proxy = await cluster.proxy();
  const run = await (
    await s.run(['--interval', '2s', ...(await s.grant())], {
      kubeconfig: proxy.kubeconfig,
    })
  ).ready();

  await s.add('late');
  await eventually(async () => expect((await s.copies()).late).toEqual(shipped));
  await expectRepaired(cluster, s.copy('late'));
  await eventually(async () => expect(await run.metric('kube_ensure_objects', 'state="current"')).toBe(40));
  await expectQuiet(cluster);
  const watched = () =>
    proxy.requests.filter(({ isOpen }) => isOpen).map(({ url }) => url.split('?')[0].split('/').slice(-2).join('/'));
  await eventually(() =>
    expect(watched().sort()).toEqual(
      [
        'kube-ensure/configmaps',
        'kube-ensure/leases',
        'v1/configmaps',
        'v1/namespaces',
        'v1/roles',
        'v1/serviceaccounts',
      ].sort(),
    ),
  );

  const before = run.logs().length;
  s.ship([mandatory(s.template()), selecting(s.name, s.role('reader')), selecting(s.name, patch)]);
  await s.relabel('late', null);
  await Promise.all(tenants.slice(2).map((tenant) => cluster.api.delete(namespace(s.nameOf(tenant)))));
  await eventually(async () => {
    expect((await cluster.api.list(namespace(''), `labelSelector=${s.name}`)).length).toBe(2);
    expect({ copies: await s.copies(), own: await s.configMapNames() }).toEqual({
      copies: { 0: shipped, 1: shipped },
      own: [],
    });
    expect((await s.inventory()).entries.length).toBe(6);
  }, 90_000);
  expect(
    run
      .logs()
      .slice(before)
      .filter(({ level }) => level !== 'info'),
  ).toEqual([]);
  expect((await s.status('--exit-code')).code).toBe(0);
});

test('status misses the first copy of a template that has had none', async () => {
  const s = await tenancy();
  expect((await s.install([s.template()])).stderr).toMatch(/settings is copied to no namespace yet/);
  await s.add('a');
  expect(s.byTenant(await s.status(), 'attention')).toEqual({ a: 'missing' });
});

test('after a namespace was deleted, status misses nothing and once forgets its copies', async () => {
  const tenants = range(9).map(String);
  const s = await tenancy(...tenants);
  await s.install([s.template()]);
  for (const tenant of tenants.slice(2)) await cluster.api.delete(namespace(s.nameOf(tenant)));
  await s.relabel('1', null);
  expect((await s.status('--exit-code')).code).toBe(0);
  const result = await s.once();
  expect({ code: result.code, ...s.byTenant(result) }).toEqual({ code: 0, 0: 'unchanged', 1: 'pruned' });
  expect((await s.inventory()).entries.length).toBe(1);
});
