import { object, objectsIn, withMetadata } from '../support/objects.js';
import { createScenario, useCluster } from '../support/scenario.js';

const cluster = useCluster();

async function expectRefused(s, first, ...flags) {
  const requests = await cluster.recordRequests();
  for (const command of [s.plan, s.onceAlone]) {
    const { code, stderr } = await command(...flags);
    expect([code, stderr]).toEqual([2, expect.stringContaining(`pass --state-namespace ${first},`)]);
  }
  const run = await s.run(flags);
  expect(await run.exited).toBe(2);
  expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
}

test('a state namespace that is left off is refused, until the first inventory is deleted', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('c')], '--state-namespace', 'first');
  s.ship([s.configMap('renamed')]);
  await expectRefused(s, 'first');

  await cluster.api.delete(withMetadata(s.head, { namespace: 'first' }));
  await s.install([s.configMap('c', { key: 'new' })]);
  await expectRefused(s, 'kube-ensure', '--state-namespace', 'first');
});

test('the RBAC that was printed for the wrong state namespace is enough to find the first inventory', async () => {
  const s = await cluster.scenario();
  const role = object('rbac.authorization.k8s.io/v1', 'ClusterRole', s.name);
  await s.install([role], '--state-namespace', 'first');
  await expectRefused(s, 'first', ...(await s.grant()));
});

test('an account with no ClusterRole finds the inventory beside the objects, and rebuilds a lost one', async () => {
  const s = await cluster.scenario();
  const home = ['--state-namespace', s.name];
  s.ship([s.configMap('c')]);
  const account = await s.grant(...home);
  await s.install([s.configMap('c')], ...home, ...account);
  await expectRefused(s, s.name, ...account);

  await cluster.api.delete(withMetadata(s.head, { namespace: s.name }));
  expect((await s.install([s.configMap('c', { key: 'new' })], ...home, ...account)).of('c').outcome).toBe('updated');
});

test('installs of one name for different tenants stay separate', async () => {
  const tenants = [await cluster.scenario(), await cluster.scenario()];
  for (const { name } of tenants) {
    const s = createScenario(cluster, 'shared-name');
    expect((await s.install([objectsIn(name).configMap('c')], '--state-namespace', name)).of('c').outcome).toBe(
      'created',
    );
  }
});

test("a tenant's ConfigMap that looks like an inventory stops no first install", async () => {
  const [s, tenant] = [await cluster.scenario(), await cluster.scenario()];
  const labels = { 'kube-ensure.io/bundle': s.name };
  await cluster.api.create(withMetadata(s.head, { namespace: tenant.name, labels }));
  expect((await s.install([s.configMap('c')])).of('c').outcome).toBe('created');
});
