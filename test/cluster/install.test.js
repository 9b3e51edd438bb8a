// With pods that run.
import { installsOn } from '../support/installs.js';
import { podSpecOf } from '../support/kubelet.js';
import { startNode, UNREACHABLE } from '../support/node.js';
import { mandatory, namespace, object, objectsIn, SWITCH, withMetadata } from '../support/objects.js';
import { applyPrinted } from '../support/printed.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

let node;
afterAll(() => node?.stop());
const cluster = useCluster({ concurrent: true, audit: true });
beforeAll(async () => void (node = await startNode(cluster)));
const { command, succeed, install, madeFor, homeOf, revisionsOf } = installsOn(cluster);

const ONE = ['--replicas', '1'];
const fileOf = (content) => `${writeFiles({ 'a.yaml': [content] })}/a.yaml`;
const dataOf = async (target) => (await cluster.api.get(target))?.data;

test.concurrent('a bundle is installed, kept, upgraded, rolled back and uninstalled', async () => {
  const s = await cluster.scenario();
  const elsewhere = objectsIn(`${s.name}-new`);
  const v1 = [s.configMap('a', { v: '1' }), elsewhere.configMap('dropped')];
  const first = await install(s, v1, ...ONE);
  expect(first.outcomes).toEqual({ 'ConfigMap/a': 'created', 'ConfigMap/dropped': 'created' });
  const validated = await kubeEnsure(['validate', s.folder, '-o', 'json']);
  expect(validated.report.revision).toBe(first.report.revision);
  await cluster.api.delete(v1[0]);
  await eventually(async () => expect(await dataOf(v1[0])).toEqual({ v: '1' }));

  const listed = await kubeEnsure(['list', '--kubeconfig', s.kubeconfig, '-o', 'json']);
  expect(listed.report.bundles).toContainEqual(
    expect.objectContaining({ bundle: s.name, stateNamespace: homeOf(s).metadata.name }),
  );
  const status = (await s.status()).report;
  expect([status.enforced, status.podProblems, status.objects.filter(({ attention }) => attention)]).toEqual([
    true,
    undefined,
    [],
  ]);
  expect((await s.plan('--exit-code')).code).toBe(0);

  const second = await install(s, [s.configMap('a', { v: '2' })], ...ONE);
  expect(second.outcomes).toEqual({ 'ConfigMap/a': 'updated', 'ConfigMap/dropped': 'pruned' });
  expect([await dataOf(v1[0]), await cluster.api.get(v1[1])]).toEqual([{ v: '2' }, undefined]);
  const back = await succeed(s, 'rollback');
  expect([back.report.revision, back.outcomes]).toEqual([
    first.report.revision,
    { 'ConfigMap/a': 'updated', 'ConfigMap/dropped': 'created' },
  ]);

  await cluster.api.create(elsewhere.configMap('theirs'));
  const gone = await succeed(s, 'uninstall');
  expect(gone.report.objects.filter(({ outcome }) => outcome !== 'pruned')).toMatchObject([
    { outcome: 'orphaned', name: `${s.name}-new`, reason: expect.stringContaining('theirs') },
  ]);
  expect([await madeFor(s), await s.configMapNames()]).toEqual([[], []]);
  expect((await cluster.api.get(homeOf(s)))?.status.phase ?? 'Terminating').toBe('Terminating');
});

test.concurrent(
  'on the host network, two replicas share the node, and so does a port that was patched in',
  async () => {
    const s = await cluster.scenario();
    await install(s, [s.configMap('a', { v: '1' })], ...ONE);
    const [deployment] = await madeFor(s, 'Deployment');
    const patch = { spec: { replicas: 2, template: { spec: { hostNetwork: true } } } };
    await cluster.api.patch(deployment, patch, { manager: 'kubectl-patch' });
    await eventually(async () => {
      const { code, report } = await s.status('--exit-code');
      expect([code, report.podProblems]).toEqual([3, [expect.stringMatching(/cannot be scheduled.*--host-network/)]]);
    });
    await install(s, [s.configMap('a', { v: '2' })]);
    const spec = podSpecOf(await cluster.api.get(deployment));
    expect(spec.containers[0]).not.toHaveProperty('ports');
    expect(spec.containers[0].env).toContainEqual({ name: 'KUBERNETES_SERVICE_PORT', value: `${cluster.port}` });
    expect((await s.status('--exit-code')).report).toMatchObject({ healthy: true, instances: [{}, {}] });
    await cluster.api.delete(deployment);
  },
);

test.concurrent('rollback returns to the flags that worked, and passes over those that did not', async () => {
  const s = await cluster.scenario();
  const imageNow = async () => podSpecOf((await madeFor(s, 'Deployment'))[0]).containers[0].image;
  await install(s, [s.configMap('a')], ...ONE, '--detach');
  const image = await imageNow();
  expect(
    (await command(s, 'install', s.folder, ...ONE, '--image', `${UNREACHABLE}/x:1`, '--deadline', '5s')).code,
  ).toBe(1);
  await succeed(s, 'rollback', '--detach');
  expect(await imageNow()).toBe(image);
  expect((await command(s, 'rollback', '--detach')).report.reason).toMatch(/no earlier release/);
});

test.concurrent('a Job runs again for a release that it has run before', async () => {
  const s = await cluster.scenario();
  const uids = [];
  for (const v of ['1', '2', '2']) {
    await install(s, [s.configMap('a', { v })], '--form', 'job');
    const jobs = await madeFor(s, 'Job');
    expect([jobs.map(({ status }) => status.succeeded), await dataOf(s.configMap('a'))]).toEqual([[1], { v }]);
    uids.push(jobs[0].metadata.uid);
  }
  expect(new Set(uids).size).toBe(3);
});

test.concurrent(
  'an init container that stands by for a sidecar shows in status, and install delivers its release',
  async () => {
    const s = await cluster.scenario();
    const host = [
      '--inject',
      fileOf(s.deployment('app')),
      '--pod-spec',
      fileOf({ tolerations: [{ operator: 'Exists' }] }),
    ];
    await install(s, [s.configMap('a', { v: '1' })], ...host);
    s.ship([s.configMap('a', { v: '2' })]);
    const flags = [s.folder, ...host, '--form', 'init-container'];
    await applyPrinted(cluster, ['manifests', ...flags, '--state-namespace', homeOf(s).metadata.name]);
    await eventually(async () =>
      expect((await s.status()).report.podProblems).toEqual([expect.stringContaining('not the selected one')]),
    );
    await succeed(s, 'install', ...flags);
    expect([await dataOf(s.configMap('a')), (await s.status('--exit-code')).code]).toEqual([{ v: '2' }, 0]);
    expect((await command(s, 'uninstall')).report.reason).toMatch(
      /has kube-ensure in it: apply your workload without it/,
    );
  },
);

test.concurrent.each([
  [
    'cannot be scheduled',
    () => ['--pod-spec', fileOf({ tolerations: [] })],
    /cannot be scheduled \(.*taint.*\): .*add a toleration with --pod-spec/,
  ],
  [
    'cannot pull its image',
    () => ['--image', `${UNREACHABLE}/x:1`],
    /cannot pull unreachable.test\/x:1 \(ImagePullBackOff.*\): name a mirror/,
  ],
])('a pod that %s is the cause that install and status give', async (_title, flagsOf, cause) => {
  const s = await cluster.scenario();
  await install(s, [s.configMap('a')], ...flagsOf(), ...ONE, '--detach');
  await eventually(async () => expect((await s.status()).report.podProblems).toEqual([expect.stringMatching(cause)]));
  const { code, report } = await command(s, 'install', s.folder, ...flagsOf(), ...ONE, '--deadline', '5s');
  expect([code, report.reason]).toEqual([1, expect.stringMatching(cause)]);
});

test.concurrent(
  'before the first pod has run, status names the pods, and install takes them over where they are',
  async () => {
    const s = await cluster.scenario();
    s.ship([s.configMap('a')]);
    await applyPrinted(cluster, ['manifests', s.folder, ...ONE, '--image', `${UNREACHABLE}/x:1`]);
    await eventually(async () =>
      expect((await s.status()).report.reason).toMatch(/has not been applied yet: Pod kube-ensure\/\S+ cannot pull/),
    );
    await succeed(s, 'install', s.folder, ...ONE);
    expect((await madeFor(s, 'Deployment')).map(({ metadata }) => metadata.namespace)).toEqual(['kube-ensure']);
    await succeed(s, 'uninstall');
    expect([await madeFor(s), (await cluster.api.get(namespace('kube-ensure'))).status.phase]).toEqual([[], 'Active']);
  },
);

test.concurrent(
  'an upgrade that skips a release and shrinks the RBAC prunes it all, and two at once do no harm',
  async () => {
    const s = await cluster.scenario();
    const priority = mandatory(object('scheduling.k8s.io/v1', 'PriorityClass', s.name, { value: 1 }));
    const kept = withMetadata(s.configMap('kept'), { annotations: { [SWITCH]: 'merge' } });
    await install(s, [kept, priority, s.secret('key', { a: 'b' })], ...ONE);
    await install(s, [kept, priority], '--detach', '--image', `${UNREACHABLE}/x:1`, ...ONE);
    s.ship([kept]);
    const [last] = await Promise.all([1, 2].map(() => succeed(s, 'install', s.folder, ...ONE)));
    expect(await Promise.all([priority, s.secret('key')].map(cluster.api.get))).toEqual([undefined, undefined]);
    expect(await revisionsOf(s, 'Role')).toContain(last.report.revision);
    const status = (await s.status()).report;
    expect([status.enforced, status.podProblems, status.objects.filter(({ attention }) => attention)]).toEqual([
      true,
      undefined,
      [],
    ]);
    const { report } = await succeed(s, 'uninstall');
    expect(report.objects.filter(({ outcome }) => outcome === 'orphaned').map(({ kind }) => kind)).toEqual([
      'Secret',
      'Namespace',
    ]);
  },
);
