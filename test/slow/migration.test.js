import { object, range, validatingWebhook, widgetCrd } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { kubeEnsure, launch } from '../support/product.js';
import { startWebhook } from '../support/proxy.js';
import { useCluster } from '../support/scenario.js';

const STORAGE_VERSION_API = [
  '--feature-gates=StorageVersionAPI=true',
  '--runtime-config=internal.apiserver.k8s.io/v1alpha1=true',
];
const cluster = useCluster({ flags: STORAGE_VERSION_API, hostname: 'first' });
let second;
beforeAll(async () => void (second = await cluster.addServer({ flags: STORAGE_VERSION_API, hostname: 'second' })));
const QUICK = ['--migration-settle', '1s'];
const FIELDS = ['colour', 'size'];

/** A bundle with one CRD at v1, and widgets that their own manager has applied. */
async function installed(count = 5, versions = { v1: FIELDS }, storage = 'v1') {
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const crd = (...args) => widgetCrd(group, ...args);
  const widget = (version, index, spec) => s.make(`${group}/${version}`, 'Widget', `w${index}`, { spec });
  // With two API servers, a new CRD can take five seconds. This one is only the starting point.
  s.ship([crd(versions, storage)]);
  expect((await s.onceAlone()).code).toBe(0);
  await Promise.all(
    range(count).map((index) =>
      cluster.api.apply(widget('v1', index, { colour: `c${index}`, size: 'L' }), 'their-tool'),
    ),
  );
  const live = () => cluster.api.get(crd());
  return {
    ...s,
    ...{ group, crd, widget, live, crdName: `widgets.${group}` },
    storedVersions: async () => (await live()).status.storedVersions,
    versions: async () => (await live()).spec.versions.map(({ name }) => name),
    inEtcd: async () =>
      [
        ...new Set(
          (await cluster.readEtcd(`/registry/${group}/`)).map((text) => /"apiVersion":"[^"]*\/(\w+)"/.exec(text)[1]),
        ),
      ].sort(),
    expectWhole: async (version) =>
      expect((await cluster.api.list(widget(version, 0))).map(({ spec }) => spec.colour).sort()).toEqual(
        range(count)
          .map((index) => `c${index}`)
          .sort(),
      ),
  };
}

async function expectUpgraded(s) {
  expect([await s.versions(), await s.storedVersions(), await s.inEtcd()]).toEqual([['v2'], ['v2'], ['v2']]);
}

test('a dropped version leaves etcd and managedFields, and its manager can still apply', async () => {
  const s = await installed();
  const own = s.make(`${s.group}/v2`, 'Widget', 'own', { spec: { colour: 'own' } });
  const { outcomes } = await s.install([s.crd({ v2: FIELDS }), own], ...QUICK);
  expect(outcomes).toEqual({ [`CustomResourceDefinition/${s.crdName}`]: 'updated', 'Widget/own': 'created' });
  await expectUpgraded(s);
  expect((await cluster.api.apply(s.widget('v2', 0, { colour: 'new' }), 'their-tool')).spec).toEqual({ colour: 'new' });
  await s.expectAtRest();
});

test('a version that was served but never stored is cleared from managedFields, with no wait', async () => {
  const s = await installed(3, { v1: FIELDS, v2: FIELDS }, 'v2');
  await s.install([s.crd({ v2: FIELDS })], '--migration-settle', '1h');
  await expectUpgraded(s);
  expect((await cluster.api.apply(s.widget('v2', 0, { colour: 'new' }), 'their-tool')).spec).toEqual({ colour: 'new' });
});

test('with no migration due, a schema may lose a field, which stays in etcd', async () => {
  const s = await installed(1);
  expect((await s.install([s.crd({ v1: ['colour'] })])).of(s.crdName).outcome).toBe('updated');
  expect(await cluster.readEtcd(`/registry/${s.group}/`)).toEqual([expect.stringContaining('"size":"L"')]);
});

test('with a client writing through another server all along, no write is lost or left behind', async () => {
  const s = await installed(20);
  const written = new Map();
  let isOver = false;
  const writing = (async () => {
    for (let turn = 0; !isOver; turn += 1) {
      // Half of the writes create, and each goes through whichever version the server takes.
      const index = turn % 2 === 0 ? turn % 20 : 100 + turn;
      const apply = (version) => second.api.apply(s.widget(version, index, { colour: `t${turn}` }), 'their-tool');
      await eventually(() => apply('v2').catch(() => apply('v1')));
      written.set(`w${index}`, `t${turn}`);
      await sleep(10);
    }
  })();
  s.ship([s.crd({ v2: FIELDS })]);
  const { code } = await s.onceAlone('--migration-settle', '3s');
  isOver = true;
  await writing;

  expect(code).toBe(0);
  await expectUpgraded(s);
  const found = Object.fromEntries(
    (await cluster.api.list(s.widget('v2', 0))).map(({ metadata, spec }) => [metadata.name, spec.colour]),
  );
  expect(found).toMatchObject(Object.fromEntries(written));
});

test("a conversion webhook's renamed field arrives, though the last release has no webhook", async () => {
  const s = await installed();
  const convert = (item, apiVersion) => ({
    ...item,
    apiVersion,
    spec: item.spec && {
      size: item.spec.size,
      [apiVersion.endsWith('v2') ? 'hue' : 'colour']: item.spec.hue ?? item.spec.colour,
    },
  });
  const { clientConfig } = cluster.track(
    await startWebhook(cluster, ({ objects, desiredAPIVersion }) => ({
      result: { status: 'Success' },
      convertedObjects: objects.map((item) => convert(item, desiredAPIVersion)),
    })),
  );
  const conversion = { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } };
  await s.install([s.crd({ v1: FIELDS, v2: ['hue', 'size'] }, 'v1', { conversion })]);
  await s.install([s.crd({ v2: ['hue', 'size'] })], ...QUICK);

  await expectUpgraded(s);
  expect((await s.live()).spec.conversion).toEqual({ strategy: 'None' });
  expect((await cluster.api.get(s.widget('v2', 3))).spec).toEqual({ hue: 'c3', size: 'L' });
});

describe('nothing is trimmed, and a rerun finishes,', () => {
  const isCrdWrite = ({ isWrite, url }) => isWrite && /customresourcedefinitions\/[^/]+\?/.test(url);
  const isRewrite = ({ isWrite, url }) => isWrite && url.includes('/widgets/w2');
  const isTrim = ({ isWrite, url }) => isWrite && url.includes('/status');

  async function expectRerunFinishes(s, stored) {
    expect(await s.storedVersions()).toEqual(stored);
    await s.expectWhole('v1');
    expect((await s.onceAlone(...QUICK)).code).toBe(0);
    await expectUpgraded(s);
    await s.expectWhole('v2');
  }

  test.each([
    ['the first CRD', isCrdWrite, 1, ['v1']],
    ['a rewrite', isRewrite, 1, ['v1', 'v2']],
    ['the trim', isTrim, 1, ['v1', 'v2']],
    ['the final CRD, when all is migrated', isCrdWrite, 2, ['v2']],
  ])('after kill -9 before %s', async (_step, matches, nth, stored) => {
    const s = await installed();
    s.ship([s.crd({ v2: FIELDS })]);
    const proxy = await cluster.proxy();
    let count = 0;
    const child = launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig, ...QUICK]);
    proxy.intercept = (request) => matches(request) && ++count === nth && child.kill('SIGKILL') && 'reset';
    expect(await child.exited).toBe('SIGKILL');
    await proxy.drained();
    await expectRerunFinishes(s, stored);
  });

  test('after a webhook rejected one object', async () => {
    const s = await installed();
    let isStrict = true;
    const webhook = cluster.track(
      await startWebhook(cluster, ({ name }) => ({
        allowed: !isStrict || name !== 'w2',
        status: { message: 'not this one' },
      })),
    );
    await cluster.api.create(
      validatingWebhook(s.name, webhook.clientConfig, { apiGroups: [s.group], resources: ['widgets'] }),
    );
    await eventually(() => expect(cluster.api.patch(s.widget('v1', 2), {})).rejects.toThrow('not this one'));
    s.ship([s.crd({ v2: FIELDS })]);
    expect((await s.onceAlone(...QUICK)).of(s.crdName)).toMatchObject({
      outcome: 'failed',
      reason: expect.stringMatching(/Widget \S+w2: .*not this one/),
    });
    isStrict = false;
    await expectRerunFinishes(s, ['v1', 'v2']);
  });

  test('after the storage version was changed back midway', async () => {
    const s = await installed();
    s.ship([s.crd({ v2: FIELDS })]);
    const proxy = await cluster.proxy();
    proxy.before(isRewrite, () => cluster.api.patch(s.crd(), { spec: s.crd({ v2: FIELDS, v1: FIELDS }, 'v1').spec }));
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig, ...QUICK)).of(s.crdName).reason).toContain(
      'changed during its migration',
    );
    await expectRerunFinishes(s, ['v1', 'v2']);
  });

  test.each([[{ v2: ['colour'] }], [{ v1: FIELDS, v2: ['colour'] }], [{ v1: ['colour'], v2: FIELDS }]])(
    'after %j would have lost a field',
    async (versions) => {
      const s = await installed();
      s.ship([s.crd(versions)]);
      expect((await s.once(...QUICK)).of(s.crdName)).toMatchObject({
        outcome: 'failed',
        reason: expect.stringContaining(`would lose spec.size of Widget ${s.name}/w0`),
      });
      expect((await s.live()).metadata.generation).toBe(1);

      await Promise.all(range(5).map((index) => cluster.api.patch(s.widget('v1', index), { spec: { size: null } })));
      s.ship([s.crd({ v2: ['colour'] })]);
      await expectRerunFinishes(s, ['v1']);
    },
  );

  test.each([[{ v2: FIELDS }], [{ v1: FIELDS, v2: FIELDS }]])(
    'after %j would have lost a field that only the storage version itself had',
    async (versions) => {
      const s = await installed();
      await s.install([s.crd({ v1: FIELDS, v2: [...FIELDS, 'shape'] })]);
      await eventually(() => cluster.api.patch(s.widget('v2', 3), { spec: { shape: 'round' } }));
      s.ship([s.crd(versions)]);
      expect((await s.once(...QUICK)).of(s.crdName)).toMatchObject({
        outcome: 'failed',
        reason: expect.stringContaining(`would lose spec.shape of Widget ${s.name}/w3`),
      });
      expect((await cluster.api.get(s.widget('v2', 3))).spec.shape).toBe('round');

      await cluster.api.patch(s.widget('v2', 3), { spec: { shape: null } });
      s.ship([s.crd({ v2: FIELDS })]);
      await expectRerunFinishes(s, ['v1', 'v2']);
    },
  );
});

describe('in run', () => {
  test('the oldest instance migrates in the background, once every server has reported, and again after a restart', async () => {
    const s = await installed();
    s.ship([s.crd({ v1: FIELDS, v2: FIELDS })]);
    const interrupted = await (await s.run(['--migration-settle', '1h'])).ready();
    await eventually(() => expect(interrupted.logged(/waiting 60m for writes in flight/)).toHaveLength(1));
    // Leases are dated to the second.
    await sleep(1100);
    const oldest = await (await s.run(QUICK)).ready();
    await sleep(1100);

    const proxy = await cluster.proxy({ upstream: second.port });
    let lag;
    const lagging = new Promise((resolve) => (lag = resolve));
    proxy.intercept = ({ url }) => (url === `/apis/${s.group}/v2` ? lagging : undefined);
    const youngest = await s.run(QUICK, { kubeconfig: proxy.kubeconfig });
    await eventually(async () => expect(await s.leases()).toHaveLength(3));
    await interrupted.stop('SIGTERM');
    await sleep(4000);
    expect([await s.storedVersions(), await s.inEtcd()]).toEqual([['v1', 'v2'], ['v1']]);

    lag();
    await eventually(async () => expect([await s.storedVersions(), await s.inEtcd()]).toEqual([['v2'], ['v2']]));
    expect(
      await Promise.all([oldest, youngest].map((run) => run.metric('kube_ensure_migrated_objects_total'))),
    ).toEqual([5, 0]);

    s.ship([s.crd({ v2: FIELDS })]);
    await eventually(() => expectUpgraded(s));
  });

  test('a migration is forgotten when its CRD is deleted', async () => {
    const s = await installed();
    s.ship([s.crd({ v2: FIELDS })]);
    const run = await (await s.run(['--migration-settle', '3s', '--interval', '1s'])).ready();
    await eventually(() => expect(run.logged(/for writes in flight/)).toHaveLength(1));
    await cluster.api.delete(s.crd());
    await eventually(async () => expect(await s.versions()).toEqual(['v2']));
    await sleep(6000);
    expect(run.logged(/for writes in flight/)).toHaveLength(1);
    expect([
      await run.metric('kube_ensure_migrated_objects_total'),
      await run.metric('kube_ensure_objects', '"current"'),
    ]).toEqual([0, 1]);
  });
});

describe('migrate', () => {
  const migrate = (name, ...flags) =>
    kubeEnsure(['migrate', name, '--kubeconfig', cluster.kubeconfig, '-o', 'json', ...QUICK, ...flags]);

  test('pages through a custom resource past an expired token, and logs its progress', async () => {
    const s = await installed(520);
    await s.install([s.crd({ v1: FIELDS, v2: FIELDS })]);
    const proxy = await cluster.proxy();
    let hasExpired = false;
    proxy.intercept = ({ url }) => {
      const token = new URL(url, 'https://kube.test').searchParams.get('continue');
      if (token && !hasExpired) return ((hasExpired = true), { status: 410, body: { metadata: { continue: token } } });
    };
    const { report, stderr } = await migrate(s.crdName, '--kubeconfig', proxy.kubeconfig);
    expect([report, hasExpired]).toEqual([{ resource: s.crdName, ok: true, migrated: 520 }, true]);
    expect(stderr).toMatch(/migrating widgets: \d+ of \d+/);
    expect([await s.storedVersions(), await s.inEtcd()]).toEqual([['v2'], ['v2']]);
  });

  test('lets another tool drop the old version, and the managers still apply', async () => {
    const s = await installed();
    await s.install([s.crd({ v1: FIELDS, v2: FIELDS })]);
    expect((await migrate(s.crdName)).code).toBe(0);
    const reapply = async (version, index) =>
      (await cluster.api.apply(s.widget(version, index, { colour: 'new' }), 'their-tool')).spec;
    expect(await reapply('v1', 0)).toEqual({ colour: 'new' });

    await cluster.api.apply(s.crd({ v2: FIELDS }), 'kubectl');
    await eventually(async () => expect(await cluster.api.get(s.widget('v1', 1))).toBeUndefined());
    expect(await reapply('v2', 1)).toEqual({ colour: 'new' });
  });

  test('of a built-in resource waits while the servers disagree, and fails if they come to', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(s.deployment('web'));
    const record = object('internal.apiserver.k8s.io/v1alpha1', 'StorageVersion', 'apps.deployments');
    const agreed = await eventually(async () => {
      const { status } = await cluster.api.get(record);
      expect(status.storageVersions).toHaveLength(2);
      return status;
    });
    // Both servers are one release, so the entry of an older one is written for it.
    const older = {
      ...agreed.storageVersions[1],
      encodingVersion: 'apps/v1beta2',
      decodableVersions: ['apps/v1', 'apps/v1beta2'],
    };
    const setStatus = (status) => cluster.api.patch(record, { status }, { subresource: 'status' });
    const disagree = () =>
      setStatus({ commonEncodingVersion: null, storageVersions: [agreed.storageVersions[0], older] });
    await disagree();

    const requests = await cluster.recordRequests();
    const child = cluster.track(launch(['migrate', 'deployments.apps', '--kubeconfig', cluster.kubeconfig]));
    await eventually(() => expect(child.logged(/disagree.*apps\/v1beta2/)).toHaveLength(1));
    await sleep(1000);
    expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
    await setStatus(agreed);
    expect([await child.exited, child.output.stdout]).toEqual([0, 'deployments.apps: migrated 1 object\n']);

    const proxy = await cluster.proxy();
    proxy.before(({ isWrite }) => isWrite, disagree);
    expect(await migrate('deployments.apps', '--kubeconfig', proxy.kubeconfig)).toMatchObject({
      code: 1,
      report: { reason: expect.stringContaining('changed during') },
    });
    expect((await migrate('nothings.apps')).code).toBe(2);
  });
});
