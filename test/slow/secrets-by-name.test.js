import { directed, mandatory, namespace, objectsIn, range, selecting, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const VALUES = { key: 'value' };

async function expectRepaired(secret) {
  await cluster.api.patch(secret, { stringData: { key: 'damaged' } });
  await eventually(async () => expect((await cluster.api.get(secret)).data).toEqual({ key: btoa('value') }));
}

/** Starts `run` under the printed RBAC. With so long an interval, only a watch can bring a repair. */
async function keep(s, objects, ...flags) {
  s.ship(objects);
  const as = await s.grant(...flags);
  const proxy = await cluster.proxy();
  await (await s.run([...as, '--interval', '1h'], { kubeconfig: proxy.kubeconfig })).ready();
  const watches = () => proxy.requests.filter(({ isOpen, url }) => isOpen && /\/secrets\?.*watch=true/.test(url));
  return {
    expectWatches: (count) => eventually(() => expect(watches()).toHaveLength(count)),
    mayList: (...where) =>
      cluster.kubectl('get', 'secrets', ...where, ...as).then(
        () => true,
        ({ stderr }) => !stderr.includes('Forbidden'),
      ),
  };
}

test('an optional Secret opens no other Secret to the account, and each is still watched', async () => {
  const s = await cluster.scenario();
  const elsewhere = objectsIn(`${s.name}-optional`);
  await cluster.api.create(namespace(`${s.name}-optional`));
  const secrets = [s.secret('own', VALUES), directed(elsewhere.secret('optional', VALUES), { optional: 'true' })];
  const { expectWatches, mayList } = await keep(s, secrets);
  expect([await mayList('-A'), await mayList('-n', s.name), await mayList('-n', 'kube-ensure')]).toEqual([
    false,
    false,
    false,
  ]);
  await expectWatches(2);
  for (const secret of secrets) await expectRepaired(secret);
});

test("a template's copies share one watch", async () => {
  const s = await cluster.scenario();
  const addTenant = (index) =>
    cluster.api.create(withMetadata(namespace(`${s.name}-${index}`), { labels: { [s.name]: '' } }));
  await Promise.all(range(30).map(addTenant));
  const { expectWatches, mayList } = await keep(s, [selecting(s.name, objectsIn('').secret('pull', VALUES))]);
  expect(await mayList('-A')).toBe(false);
  await addTenant(30);
  const copy = objectsIn(`${s.name}-30`).secret('pull', VALUES);
  await eventually(async () => expect(await cluster.api.get(copy)).toBeDefined());
  await expectRepaired(copy);
  await expectWatches(1);
});

test.each([
  [[], 200],
  [['--any-name'], 1],
])('with %j, 220 Secrets take %i watches, and the mandatory one has one', async (flags, count) => {
  const s = await cluster.scenario();
  const last = mandatory(s.secret('z', VALUES));
  const secrets = [...range(219).map((index) => s.secret(`s${index}`, VALUES)), last];
  const { expectWatches, mayList } = await keep(s, secrets, ...flags);
  expect(await cluster.api.list(last)).toHaveLength(220);
  expect(await mayList('-n', s.name)).toBe(flags.length > 0);
  await expectWatches(count);
  await expectRepaired(last);
});
