// What pruning must not take along. Where it matters, an administrator plans, and the account of `rbac` acts.
import { all, CONTAINERS, statesOf } from '../support/deletion.js';
import { directed, namespace, object, objectsIn, widgetCrd, withMetadata } from '../support/objects.js';
import { mispredicted } from '../support/outcomes.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ audit: false });
const consenting = (target) => directed(target, { prune: 'true' });
const states = (s, targets) => statesOf(cluster, s, targets);
const fill = (target, data = { generated: 'c2VjcmV0' }) => cluster.api.patch(target, { data }, { manager: 'issuer' });

async function install(s, objects, ...flags) {
  s.ship([s.configMap('stays'), ...objects]);
  expect(await s.onceAlone(...flags)).toMatchObject({ code: 0 });
}

/** Gives the result of `once`, or of `remove`, under the RBAC of the installed release. */
async function retire(s, command = 'once') {
  const account = await s.grant();
  s.ship([s.configMap('stays')]);
  const plan = await (command === 'once' ? s.plan('--allow-mass-prune') : s.remove('--dry-run'));
  const result = await (command === 'once' ? s.onceAlone('--allow-mass-prune', ...account) : s.remove(...account));
  expect(mispredicted(plan.report.objects, result.report.objects)).toEqual([]);
  return result;
}

async function createOwned(owner, dependent) {
  const { apiVersion, kind, metadata } = await cluster.api.get(owner);
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
  await cluster.api.create(withMetadata(dependent, { ownerReferences }));
  return dependent;
}

async function define(group, kind) {
  const plural = `${kind.toLowerCase()}s`;
  const crd = withMetadata(widgetCrd(group, undefined, undefined, { names: { kind, plural } }), {
    name: `${plural}.${group}`,
    annotations: { 'api-approved.kubernetes.io': 'unapproved, for a test' },
  });
  await cluster.api.create(crd);
  await eventually(() => cluster.api.list(object(`${group}/v1`, kind, '')));
}

const groupSnapshot = (inner, name) => inner.make('groupsnapshot.storage.k8s.io/v1', 'VolumeGroupSnapshot', name);
const clusterRole = (name) => object('rbac.authorization.k8s.io/v1', 'ClusterRole', name, { rules: [] });

beforeAll(() => define('groupsnapshot.storage.k8s.io', 'VolumeGroupSnapshot'));

test('a Namespace with prune: "true" stays if it has anything that a release could not bring back', async () => {
  const s = await cluster.scenario();
  const CONTENTS = {
    claim: (inner) => inner.claim('data'),
    secret: (inner) => inner.secret('theirs', { password: 'x' }),
    snapshot: (inner) => groupSnapshot(inner, 'nightly'),
    database: (inner) => inner.statefulSet('db'),
    marked: (inner) => directed(inner.role('theirs'), { prune: 'false' }),
    stock: (inner) => inner.configMap('kube-root-ca.crt'),
  };
  const namespaces = Object.keys(CONTENTS).map((name) => consenting(namespace(`${s.name}-${name}`)));
  await install(s, namespaces);
  for (const [name, build] of Object.entries(CONTENTS)) await cluster.api.create(build(objectsIn(`${s.name}-${name}`)));
  expect(await retire(s)).toMatchObject({ code: 0 });
  expect(await states(s, namespaces)).toEqual({
    ...all(namespaces, 'let go'),
    ...all(namespaces.slice(-1), 'deleted'),
  });
});

test('a look that is forbidden, or that fails, holds the deletion', async () => {
  const s = await cluster.scenario();
  const targets = [CONTAINERS.Namespace(s).container, s.configMap('old')];
  await install(s, targets);
  s.ship([s.configMap('stays')]);
  const proxy = await cluster.proxy();
  proxy.intercept = ({ url }) => url.includes('/groupsnapshot.') && { status: 503 };
  const down = await s.onceAlone('--kubeconfig', proxy.kubeconfig, '--deadline', '3s');
  expect(down).toMatchObject({ code: 1, outcomes: all(targets, 'held') });

  const rules = [
    {
      apiGroups: ['', 'coordination.k8s.io'],
      resources: ['configmaps', 'namespaces', 'leases', 'events'],
      verbs: ['*'],
    },
  ];
  await cluster.api.create({ ...clusterRole(s.name), rules });
  await cluster.kubectl('create', 'clusterrolebinding', s.name, `--clusterrole=${s.name}`, `--user=${s.name}`);
  const { of } = await s.onceAlone('--as', s.name);
  const held = { outcome: 'held', reason: expect.stringContaining('cannot list resource "persistentvolumeclaims"') };
  expect(targets.map(({ metadata }) => of(metadata.name))).toMatchObject([held, held]);
  expect(await states(s, targets)).toEqual(all(targets, 'kept'));
});

test.each(['once', 'remove'])('%s orphans whatever owns data, unless its manifest consents', async (command) => {
  const s = await cluster.scenario();
  const widget = (name) => s.make(`${s.name}.kube.test/v1`, 'Widget', name);
  const [direct, chained, map, role] = [widget('direct'), widget('chained'), s.configMap('map'), clusterRole(s.name)];
  const { container: crd, inside } = CONTAINERS.CRD(s);
  const orphans = [direct, chained, map, role, crd, groupSnapshot(s, 'nightly')];
  const pruned = [consenting(widget('marked')), widget('plain'), s.job('scratch')];
  await install(s, [widgetCrd(`${s.name}.kube.test`), ...orphans, ...pruned]);
  await createOwned(direct, s.claim('direct'));
  await createOwned(await createOwned(chained, s.statefulSet('db')), s.claim('data-db-0'));
  await createOwned(map, groupSnapshot(s, 'of-map'));
  await createOwned(role, namespace(`${s.name}-owned`));
  await cluster.api.create(inside('theirs'));
  await createOwned(inside('theirs'), s.claim('theirs'));
  await createOwned(pruned[0], s.claim('marked'));
  const pod = s.make('v1', 'Pod', 'scratch-x', { spec: s.job('scratch').spec.template.spec });
  await createOwned(await createOwned(pruned[2], pod), s.claim('scratch-x-tmp'));

  const { code, of } = await retire(s, command);
  expect({ code, ...(await states(s, [...orphans, ...pruned])) }).toEqual({
    code: 0,
    ...all(orphans, 'let go'),
    ...all(pruned, 'deleted'),
  });
  expect(of('chained').reason).toContain(`PersistentVolumeClaim ${s.name}/data-db-0`);
});

test('an owner that may not be read holds a workload, and anything else goes without its dependents', async () => {
  const s = await cluster.scenario();
  await define(`${s.name}.kube.test`, 'Database');
  const [map, web] = [s.configMap('map'), s.deployment('web')];
  await install(s, [map, web]);
  await createOwned(await createOwned(map, s.make(`${s.name}.kube.test/v1`, 'Database', 'db')), s.claim('data'));
  const account = await s.grant();
  s.ship([s.configMap('stays')]);
  const { of } = await s.onceAlone(...account);
  expect(of('web')).toMatchObject({
    outcome: 'held',
    reason: expect.stringContaining('cannot get resource "databases"'),
  });
  expect((await cluster.api.get(map)).metadata.finalizers).toEqual(['orphan']);
});

test.each(['once', 'remove'])('%s orphans a Secret or ConfigMap with keys that no manifest had', async (command) => {
  const s = await cluster.scenario();
  const placeholder = directed(s.secret('placeholder', { generated: '' }), { ignore: '/data' });
  const orphans = [s.secret('empty'), s.configMap('map'), placeholder];
  const token = {
    ...withMetadata(s.secret('token'), { annotations: { 'kubernetes.io/service-account.name': 'robot' } }),
    type: 'kubernetes.io/service-account-token',
  };
  const pruned = [token, consenting(s.secret('marked')), s.configMap('edited', { generated: 'x' })];
  await install(s, [...orphans, ...pruned]);
  for (const target of [...orphans, ...pruned]) await fill(target, target === token ? { token: 'eA==' } : undefined);
  expect(await retire(s, command)).toMatchObject({ code: 0 });
  expect(await states(s, [...orphans, ...pruned])).toEqual({ ...all(orphans, 'let go'), ...all(pruned, 'deleted') });
});

test('neither a recreation nor --owner gets round this', async () => {
  const s = await cluster.scenario();
  const release = (type, image) =>
    [
      { ...directed(s.secret('filled', { generated: '' }), { ignore: '/data' }), type },
      s.job('job', {}, { image }),
    ].map((it) => directed(it, { recreate: 'true' }));
  const [secret, job] = release('kube.test/a', 'app:1');
  const { container: crd, inside } = CONTAINERS.CRD(s);
  const flags = ['--owner', `Namespace/${s.name}`];
  await install(s, [secret, job, crd, inside('w')], ...flags);
  await fill(secret);
  await createOwned(job, s.claim('results'));
  await install(s, [secret, job, crd, inside('w')], ...flags);
  for (const target of [secret, inside('w')])
    expect((await cluster.api.get(target)).metadata.ownerReferences).toBeUndefined();

  s.ship([s.configMap('stays'), ...release('kube.test/b', 'app:2'), crd, inside('w')]);
  expect((await s.onceAlone()).outcomes).toMatchObject(all([secret, job], 'held'));
  expect((await cluster.api.get(secret)).data).toEqual({ generated: 'c2VjcmV0' });
});

test('what rbac grants for this lists no Secret outside a Namespace that may be pruned', async () => {
  const s = await cluster.scenario();
  s.ship([directed(CONTAINERS.Namespace(s).container, { optional: 'true' }), clusterRole('x'), s.deployment('web')]);
  await cluster.api.create(namespace(`${s.name}-inner`));
  const account = await s.grant();
  const mayList = (...where) =>
    cluster.kubectl('get', 'secrets', ...where, ...account).then(
      () => true,
      () => false,
    );
  await eventually(async () => expect(await mayList('-n', `${s.name}-inner`)).toBe(true));
  expect([await mayList('-A'), await mayList('-n', s.name)]).toEqual([false, false]);
});
