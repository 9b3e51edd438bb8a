import { object, widgetCrd } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { changedLines, releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release } = releasesOn(cluster);

beforeAll(async () => {
  await cluster.kubectl('create', 'clusterrole', 'reader', '--verb=get,list', '--resource=*.*');
  const binding = { roleRef: { kind: 'ClusterRole', name: 'reader' }, subjects: [{ kind: 'User', name: 'reader' }] };
  await cluster.api.create(object('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', 'reader', binding));
  await eventually(() => cluster.kubectl('auth', 'can-i', '--as', 'reader', 'list', 'configmaps'));
});

const policy = (s, spec) =>
  s.make('networking.k8s.io/v1', 'NetworkPolicy', 'deny', { spec: { podSelector: {}, ...spec } });

function crd(s, enabled) {
  const built = widgetCrd(`${s.name}.kube.test`);
  built.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties = { enabled };
  return built;
}

function suspendedJob(s, pod) {
  const job = s.job('task', { suspend: true });
  Object.assign(job.spec.template.spec, pod);
  return job;
}

test.concurrent.each([
  [
    'drops Egress from policyTypes',
    policy,
    { policyTypes: ['Ingress', 'Egress'], egress: [] },
    { policyTypes: ['Ingress'] },
    '-- Egress',
  ],
  ['sets default: false in a CRD', crd, { type: 'boolean' }, { type: 'boolean', default: false }, '+default: false'],
  [
    'gives a PVC its first storageClassName',
    (s, spec) => s.claim('data', spec),
    {},
    { storageClassName: 'fast' },
    '+storageClassName: fast',
  ],
  ['gives a suspended Job a nodeSelector', suspendedJob, {}, { nodeSelector: { pool: 'batch' } }, '+pool: batch'],
])('a plan without the right to dry runs shows the update when a release %s', async (_, make, before, after, line) => {
  const s = await cluster.scenario();
  const next = make(s, after);
  const { name } = next.metadata;
  await release(s, [make(s, before)]);

  s.ship([next]);
  const plan = await s.plan('--as', 'reader', '--exit-code');
  expect({ code: plan.code, predicted: plan.report.predicted, ...plan.of(name) }).toMatchObject({
    code: 3,
    predicted: true,
    outcome: 'updated',
  });
  expect(changedLines(plan.of(name).diff)).toContain(line);
  expect((await release(s, [next])).of(name).outcome).toBe('updated');

  const again = await s.plan('--as', 'reader', '--exit-code');
  expect([again.code, again.of(name).outcome]).toEqual([0, 'unchanged']);
});
