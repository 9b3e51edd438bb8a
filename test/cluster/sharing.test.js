import { directed, mandatory, object, SWITCH, switchOf, validatingWebhook, withMetadata } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { startWebhook } from '../support/proxy.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

const cluster = useCluster();
const get = (target) => cluster.api.get(target);
const asPatch = (target) => directed(target, { mode: 'patch' });

describe('two bundles', () => {
  test('keep different labels and fields of one Service, and neither writes again', async () => {
    const [owner, guest] = [await cluster.scenario(), await cluster.scenario()];
    const service = directed(withMetadata(owner.service('web'), { labels: { a: '1' } }), { mode: 'exact' });
    const spec = {
      publishNotReadyAddresses: true,
      ports: [
        { name: 'metrics', port: 9090 },
        { port: 80, appProtocol: 'http' },
      ],
    };
    await owner.install([service]);
    await guest.install([asPatch(owner.make('v1', 'Service', 'web', { metadata: { labels: { b: '2' } }, spec }))]);
    for (const s of [owner, guest, owner]) await s.expectAtRest();

    await owner.install([withMetadata(service, { labels: { a: '2' } })]);
    const live = await get(service);
    expect(live.metadata.labels).toEqual({ a: '2', b: '2', [owner.label]: 'suggested', [guest.label]: 'patch' });
    expect(live.spec.ports.map(({ port }) => port).sort()).toEqual([80, 9090]);
    expect(live.metadata.managedFields.map(({ manager }) => manager).sort()).toEqual(
      [owner, guest].map(({ name }) => `kube-ensure/${name}`).sort(),
    );

    expect((await guest.install([guest.configMap('other')])).of('web').outcome).toBe('pruned');
    const after = await get(service);
    expect(after.metadata.labels).toEqual({ a: '2', [owner.label]: 'suggested' });
    expect(after.spec.ports).toEqual([{ name: 'http', port: 80, protocol: 'TCP', targetPort: 80 }]);
  });

  test('cannot both own an object, nor declare one field, unless one adopts it for good', async () => {
    const [first, second] = [await cluster.scenario(), await cluster.scenario()];
    await first.install([first.configMap('a', { key: 'first', only: 'first' })]);
    const rival = first.configMap('a', { key: 'second' });
    for (const [manifest, text] of [
      [rival, `belongs to the bundle "${first.name}"`],
      [asPatch(rival), `"${first.name}" declares /data/key too`],
    ]) {
      second.ship([manifest]);
      expect((await second.once()).of('a')).toMatchObject({ outcome: 'failed', reason: expect.stringContaining(text) });
    }

    await second.install([rival], '--adopt');
    const { data, metadata } = await get(rival);
    expect([data, metadata.labels]).toEqual([{ key: 'second' }, { [second.label]: 'suggested' }]);
    expect((await first.once('--adopt')).of('a').reason).toContain(`"${second.name}"`);
    expect((await first.install([first.configMap('other')])).of('a').outcome).toBe('orphaned');
    await second.expectAtRest();
  });
});

describe('a patch', () => {
  test('waits for its object, writes no switch, keeps what others add, and yields only to false', async () => {
    const s = await cluster.scenario();
    const target = s.configMap('theirs', { ours: 'x' });
    s.ship([asPatch(target)]);
    expect((await s.once('--deadline', '3s')).of('theirs').reason).toContain('a patch never creates it');
    const waiting = s.onceAlone();
    await cluster.api.create({ ...target, data: { theirs: 'y' } });
    expect((await waiting).of('theirs').outcome).toBe('updated');
    expect(switchOf(await get(target))).toBeUndefined();

    await cluster.api.patch(target, {
      data: { ours: 'edited', more: 'z' },
      metadata: { annotations: { [SWITCH]: 'junk' } },
    });
    await s.once();
    expect((await get(target)).data).toEqual({ ours: 'x', theirs: 'y', more: 'z' });
    await cluster.api.patch(target, { data: { ours: 'edited' }, metadata: { annotations: { [SWITCH]: 'false' } } });
    expect((await s.once()).of('theirs').outcome).toBe('operator-owned');
  });

  test('whose fields the server will not give up is orphaned', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(s.deployment('web'));
    const spec = { template: { spec: { volumes: [{ name: 'patched', hostPath: { path: '/logs' } }] } } };
    await s.install([asPatch(s.make('apps/v1', 'Deployment', 'web', { spec })), s.configMap('a')]);
    const value = [{ name: 'patched', mountPath: '/logs' }];
    const mount = { op: 'add', path: '/spec/template/spec/containers/0/volumeMounts', value };
    await cluster.api.patch(s.deployment('web'), [mount]);
    expect((await s.install([s.configMap('a')])).of('web').outcome).toBe('orphaned');
    expect(await get(s.deployment('web'))).toMatchObject({ spec });
  });
});

describe('a Secret', () => {
  test('follows its manifest, dropped keys included, and its values appear nowhere', async () => {
    const s = await cluster.scenario();
    const values = ['first-hunter2', 'second-hunter2', 'edited-hunter2', 'dropped-hunter2'];
    const secret = s.secret('creds', { password: values[1] });
    const runs = [
      await s.install([s.secret('creds', { password: values[0], old: values[3] })], '--log-level', 'debug'),
    ];
    const before = await s.inventory();
    runs.push(await s.install([s.secret('creds', { password: values[1], old: values[3] })]));
    const after = await s.inventory();
    expect(after.entries).toEqual(before.entries);
    expect(after.revision).not.toBe(before.revision);

    await cluster.api.patch(secret, { stringData: { password: values[2] } }, { manager: `kube-ensure/${s.name}` });
    runs.push(await s.install([secret]));
    expect((await get(secret)).data).toEqual({ password: btoa(values[1]) });
    expect(runs[2].plan.of('creds').diff).toContain('*** (before)');
    await s.expectAtRest();

    const webhook = cluster.track(
      await startWebhook(cluster, ({ object: { data } }) =>
        data.password === undefined
          ? { allowed: true }
          : {
              allowed: false,
              warnings: [atob(data.password)],
              status: { message: `weak: ${atob(data.password).slice(2)}` },
            },
      ),
    );
    const hook = validatingWebhook(s.name, webhook.clientConfig, { resources: ['secrets'] });
    await cluster.api.create(hook);
    s.ship([s.secret('creds', { password: values[0] })]);
    await eventually(async () => expect((await s.plan()).code).toBe(1));
    runs.push(await s.once());
    const migration = await kubeEnsure(['migrate', 'secrets', '--kubeconfig', cluster.kubeconfig]);
    await cluster.api.delete(hook);
    expect(migration.stderr).toMatch(/^(?![^]*hunter2)[^]*denied the request/);
    expect(runs[3].of('creds').reason).toContain('denied the request');

    const events = await cluster.kubectl('get', 'events', '-A', '-o', 'json');
    const everything = [
      events,
      JSON.stringify(after),
      ...runs.flatMap((run) => [run, run.plan]).flatMap(({ stdout, stderr }) => [stdout, stderr]),
    ].join();
    for (const text of ['hunter2', ...values.map(btoa)]) expect(everything).not.toContain(text);
  });
});

describe('beside kube-controller-manager', () => {
  beforeAll(() => void cluster.startControllers('clusterrole-aggregation', 'garbagecollector'));

  test("an aggregated role's rules stay, and cost no write", async () => {
    const s = await cluster.scenario();
    const role = (name, content) =>
      mandatory(object('rbac.authorization.k8s.io/v1', 'ClusterRole', `${s.name}-${name}`, content));
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    const part = role('part', { metadata: { labels: { into: s.name } }, rules });
    const whole = (tag) =>
      role('whole', {
        metadata: { labels: { tag } },
        aggregationRule: { clusterRoleSelectors: [{ matchLabels: { into: s.name } }] },
        rules: [],
      });
    await s.install([part, whole('one')]);
    await eventually(async () => expect((await get(whole())).rules).toEqual(rules));
    await s.expectAtRest();

    const { plan } = await s.install([part, whole('two')]);
    expect(plan.of(`${s.name}-whole`).diff).not.toMatch(/^-.*pods/m);
    expect((await get(whole())).rules).toEqual(rules);

    const plain = role('whole', { rules: [{ ...rules[0], verbs: ['list'] }] });
    await s.install([part, plain]);
    expect((await get(plain)).rules).toEqual(plain.rules);
  });

  test('an owner deleted with --cascade=orphan is not given its objects back', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(s.deployment('owner'));
    s.ship([s.configMap('a')]);
    await (await s.run(['--owner', `deployment/${s.name}/owner`])).ready();
    const { uid, ownerReferences } = (await get(s.configMap('a'))).metadata;
    expect(ownerReferences).toHaveLength(1);
    // The collector can orphan only the dependents that it has seen.
    await sleep(2000);
    await cluster.kubectl('-n', s.name, 'delete', 'deployment/owner', '--cascade=orphan');
    await expectRepaired(cluster, s.configMap('a'));
    const { metadata } = await get(s.configMap('a'));
    expect([metadata.uid, metadata.ownerReferences]).toEqual([uid, undefined]);
  });

  test('--owner takes along just what could be pruned', async () => {
    const s = await cluster.scenario();
    const owner = s.deployment('owner');
    const flags = ['--owner', `Deployment/${s.name}/owner`];
    const global = object('scheduling.k8s.io/v1', 'PriorityClass', s.name, { value: 1 });
    s.ship([
      s.configMap('goes'),
      s.configMap('opted-out'),
      s.configMap('marked'),
      directed(s.configMap('precious'), { prune: 'false' }),
      s.claim('data'),
      global,
    ]);
    expect((await s.onceAlone(...flags)).report.reason).toContain('does not exist');

    await cluster.api.create(owner);
    await s.once(...flags);
    await cluster.api.annotate(s.configMap('opted-out'), { [SWITCH]: 'false' });
    await cluster.api.annotate(s.configMap('marked'), { 'kube-ensure.io/prune': 'false' });
    await s.once(...flags);
    await s.expectAtRest(...flags);

    await cluster.api.delete(owner);
    await eventually(async () => expect(await s.configMapNames()).toEqual(['marked', 'opted-out', 'precious']));
    for (const kept of [s.claim('data'), global]) expect((await get(kept)).metadata.ownerReferences).toBeUndefined();
  });
});

test('an object that another bundle has adopted comes back in the way that the error names', async () => {
  const [first, second] = [await cluster.scenario(), await cluster.scenario()];
  const shared = first.configMap('shared');
  await first.install([shared]);
  await second.install([shared, second.configMap('own')], '--adopt');
  const { reason } = (await first.once('--adopt')).of('shared');
  expect(reason).toMatch(/annotate it with kube-ensure.io\/prune=false and take it out of that one$/);

  const { metadata } = await cluster.api.annotate(shared, { 'kube-ensure.io/prune': 'false' });
  await second.install([second.configMap('own')]);
  await first.install([first.configMap('shared', { key: 'next' })]);
  expect(await cluster.api.get(shared)).toMatchObject({ metadata: { uid: metadata.uid }, data: { key: 'next' } });
});
