// What `install` writes. No pod runs here.
import { installsOn, RBAC } from '../support/installs.js';
import { podSpecOf } from '../support/kubelet.js';
import { namespace, object, objectsIn, range, selecting, withMetadata } from '../support/objects.js';
import { kubeEnsure, launch } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { command, succeed, install, madeFor, homeOf, revisionsOf } = installsOn(cluster);

const writesOf = async (requests) => (await requests()).filter(({ isRead, dryRun }) => !isRead && !dryRun);

test.concurrent('it keeps the Secrets of 5 releases and the RBAC of 2, and rollback needs no more', async () => {
  const s = await cluster.scenario();
  const revisions = [];
  for (const v of range(6))
    revisions.push((await install(s, [s.configMap(`v${v}`)], '--detach', '--replicas', `${v + 1}`)).report.revision);
  expect(await revisionsOf(s, 'Secret')).toEqual(revisions.slice(-5).sort());
  expect(await revisionsOf(s, 'RoleBinding')).toEqual(revisions.slice(-2).sort());

  expect((await command(s, 'rollback', '--to', revisions[0])).stderr).toMatch(
    `is not among the releases that are kept: name one of revision ${revisions[5]}`,
  );
  await succeed(s, 'rollback', '--detach', '--to', revisions[1].slice(0, 8));
  expect([await s.configMapNames(), (await madeFor(s, 'Deployment'))[0].spec.replicas]).toEqual([['v1'], 2]);
  expect(await revisionsOf(s, 'Role')).toEqual([revisions[1], revisions[5]].sort());
  expect((await succeed(s, 'rollback', '--detach')).report.revision).toBe(revisions[5]);
});

test.concurrent('killed at each of its writes in turn, it still ends in the same cluster', async () => {
  const [clean, cut] = [await cluster.scenario('clean'), await cluster.scenario('cut')];
  const releasesOf = (s) => [
    [s.configMap('a'), objectsIn(`${s.name}-new`).configMap('b')],
    [s.configMap('a', { v: '2' })],
  ];
  for (const objects of releasesOf(clean)) await install(clean, objects, '--detach');

  const proxy = await cluster.proxy();
  let kills = 0;
  for (const objects of releasesOf(cut)) {
    cut.ship(objects);
    const reached = new Set();
    for (let code; code !== 0; kills += 1) {
      const child = launch(['install', cut.folder, '--detach', '--kubeconfig', proxy.kubeconfig]);
      proxy.intercept = ({ isWrite, method, url }) => {
        // Stored manifests have random names.
        const write = `${method} ${url.replace(/\.manifests-[^?]*/, '')}`;
        if (!isWrite || reached.has(write)) return undefined;
        reached.add(write);
        child.kill('SIGKILL');
        return 'reset';
      };
      code = await child.exited;
      expect([0, 'SIGKILL']).toContain(child.signalCode ?? code);
    }
  }
  async function shapeOf(s) {
    const made = (await madeFor(s)).map(({ kind, metadata }) =>
      [kind, metadata.namespace, metadata.annotations?.['kube-ensure.io/installs'].match(/"number":\d+/g)].join(' '),
    );
    const { outcomes } = await s.plan();
    return JSON.stringify([
      made.sort(),
      outcomes,
      await cluster.api.list(objectsIn(`${s.name}-new`).configMap('')),
    ]).replaceAll(s.name, 'NAME');
  }
  expect(kills).toBeGreaterThan(20);
  expect(await shapeOf(cut)).toBe(await shapeOf(clean));
});

test.concurrent.each([
  ['an invalid object', (s) => [s.configMap('a'), s.deployment('web', { replicas: -1 })], [], /would refuse 1 object/],
  [
    'one in a namespace that is still to come',
    (s) => [objectsIn(`${s.name}-new`).deployment('web', { replicas: -1 })],
    [],
    /would refuse 1 object/,
  ],
  [
    'a caller who may not',
    (s) => [s.configMap('a')],
    ['--as', 'nobody'],
    /"nobody" cannot get .*get that permission, or have an administrator/,
  ],
])('%s changes nothing', async (_title, objectsOf, flags, reason) => {
  const s = await cluster.scenario();
  s.ship(objectsOf(s));
  const requests = await s.recordRequests();
  const { code, report } = await command(s, 'install', s.folder, ...flags);
  expect([code, report.reason, await writesOf(requests)]).toEqual([1, expect.stringMatching(reason), []]);
});

test.concurrent('a namespace that exists is not changed, and one that the bundle has is its own', async () => {
  const s = await cluster.scenario();
  const before = await cluster.api.create(withMetadata(homeOf(s), { labels: { mine: 'yes' } }));
  const own = withMetadata(namespace(`${s.name}-own`), { labels: { a: 'b' } });
  const { outcomes } = await install(
    s,
    [own, objectsIn(own.metadata.name).configMap('a')],
    '--detach',
    '--host-network',
  );
  expect(Object.values(outcomes)).toEqual(['created', 'created']);
  const { report } = await succeed(s, 'uninstall');
  expect(report.objects.filter(({ kind }) => kind === 'Namespace')).toMatchObject([
    { name: own.metadata.name, outcome: 'orphaned' },
  ]);
  expect(await cluster.api.get(homeOf(s))).toEqual(before);
});

test.concurrent("one bundle's account can reach nothing of another's state, and its templates stay out", async () => {
  const [one, other] = [await cluster.scenario(), await cluster.scenario()];
  await install(other, [other.configMap('a')], '--detach');
  const everywhere = selecting(`kube-ensure.io/bundle=${other.name}`, object('v1', 'ServiceAccount', 'copy'));
  const { outcomes } = await install(one, [one.configMap('a'), one.secret('b'), everywhere], '--detach');
  expect(outcomes).not.toHaveProperty('ServiceAccount/copy');
  const user = `system:serviceaccount:kube-ensure-${one.name}:kube-ensure-${one.name}`;
  async function allowedIn({ name }) {
    const asked = ['configmaps', 'secrets', 'leases'].flatMap((resource) =>
      ['get', 'list', 'watch', 'create', 'patch', 'update', 'delete'].map(async (verb) => {
        const group = resource === 'leases' ? 'coordination.k8s.io' : '';
        const resourceAttributes = {
          namespace: `kube-ensure-${name}`,
          name: `kube-ensure-${name}`,
          group,
          resource,
          verb,
        };
        const { status } = await cluster.api.send('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', {
          spec: { user, resourceAttributes },
        });
        return status.allowed ? `${verb} ${resource}` : [];
      }),
    );
    return (await Promise.all(asked)).flat();
  }
  expect(await allowedIn(one)).toContain('patch configmaps');
  expect(await allowedIn(other)).toEqual([]);
});

test.concurrent(
  'run and once find the state in its own namespace, and uninstall spares what rbac printed',
  async () => {
    const s = await cluster.scenario();
    await install(s, [s.configMap('a')], '--detach');
    await s.grant('--state-namespace', homeOf(s).metadata.name);
    expect((await s.expectAtRest()).outcomes).toEqual({ 'ConfigMap/a': 'unchanged' });
    const run = await (await s.run()).ready();
    expect(
      (await kubeEnsure(['status', 'cm/a', '-n', s.name, '--kubeconfig', s.kubeconfig, '-o', 'json'])).report.enforced,
    ).toBe(true);
    await run.stop('SIGTERM');
    expect(await cluster.api.get(s.head)).toBeUndefined();
    await succeed(s, 'uninstall', '--keep-objects');
    expect(await s.configMapNames()).toEqual(['a']);
    expect(
      (await madeFor(s)).filter(
        ({ metadata }) => !metadata.labels['kube-ensure.io/rbac'] && metadata.name !== 'keeper',
      ),
    ).toEqual([]);
    expect(await madeFor(s, 'Role')).not.toEqual([]);
  },
);

describe('on OpenShift', () => {
  test('the pod names no user, and may use the host network', async () => {
    const group = 'security.openshift.io';
    const names = { plural: 'securitycontextconstraints', kind: 'SecurityContextConstraints' };
    const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
    const crd = object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${names.plural}.${group}`, {
      spec: { group, names, scope: 'Cluster', versions },
    });
    await cluster.api.create(crd);
    await cluster.kubectl('wait', '--for=condition=Established', `crd/${crd.metadata.name}`);
    const s = await cluster.scenario();
    await install(s, [s.configMap('a')], '--detach', '--host-network');
    expect(podSpecOf((await madeFor(s, 'Deployment'))[0]).containers[0].securityContext).not.toHaveProperty(
      'runAsUser',
    );
    const roles = await cluster.api.list({
      apiVersion: RBAC,
      kind: 'Role',
      metadata: { namespace: homeOf(s).metadata.name },
    });
    expect(roles[0].rules).toContainEqual(
      expect.objectContaining({ verbs: ['use'], resourceNames: ['hostnetwork-v2'] }),
    );
  });
});
