import {
  directed,
  IGNORE,
  mandatory,
  namespace,
  object,
  objectsIn,
  range,
  SWITCH,
  widgetCrd,
} from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const RBAC = 'rbac.authorization.k8s.io';
const READER = ['--as', 'reader'];

async function grant(name, rules) {
  await cluster.api.create(object(`${RBAC}/v1`, 'ClusterRole', name, { rules }));
  const binding = { roleRef: { kind: 'ClusterRole', name }, subjects: [{ kind: 'User', name }] };
  await cluster.api.create(object(`${RBAC}/v1`, 'ClusterRoleBinding', name, binding));
  await eventually(() => cluster.kubectl('auth', 'can-i', '--as', name, 'list', 'configmaps'));
}
beforeAll(() => grant('reader', [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }]));

const asText = async (...words) => (await kubeEnsure([...words, '--kubeconfig', cluster.kubeconfig])).stdout;

/** The lines that a diff adds and removes, without their indentation. */
const changed = (text = '') =>
  text
    .split('\n')
    .slice(2)
    .filter((line) => /^[-+]/.test(line))
    .map((line) => line[0] + line.slice(1).trim());
const digest = ({ report }) =>
  Object.fromEntries(report.objects.map(({ name, outcome, diff }) => [name, [outcome, ...changed(diff)]]));

async function release(s, objects, settings, ...flags) {
  s.ship(objects, settings);
  expect(await s.onceAlone(...flags)).toMatchObject({ code: 0 });
}

test.each([[[]], [['--no-history']]])('get and list predict what dry runs show, after once %j', async (flags) => {
  const s = await cluster.scenario();
  const group = `${s.name}.example.com`;
  const patched = s.configMap('patched', { theirs: '1' });
  await cluster.api.create(patched);
  await cluster.api.create(s.configMap('foreign', { key: 'theirs' }));
  const bundle = (n) => [
    s.deployment(
      'web',
      {},
      { image: `app:${n}`, resources: { limits: { cpu: 0.5 } }, ...(n === 1 && { args: ['-v'] }) },
    ),
    s.service('respelt', { ports: [{ name: 'http', port: 80, ...(n === 2 && { protocol: 'TCP' }) }] }),
    mandatory(s.configMap('drifted')),
    s.configMap('owned', { key: `${n}` }),
    directed(s.configMap('merged', { ours: `${n}`, theirs: '1' }), { 'autoupdate-spec': 'merge' }),
    s.secret('secret', { password: `hunter${n}`, same: 'hunter' }),
    directed(s.job('job', {}, { image: `app:${n}` }), { recreate: 'true' }),
    widgetCrd(group, n === 1 ? { v1: ['colour'] } : { v2: ['colour', 'size'] }),
    s.make(`${group}/v${n}`, 'Widget', 'widget', { spec: { colour: 'red', ...(n === 2 && { size: 'big' }) } }),
    ...(n === 1
      ? [s.configMap('old'), s.configMap('kept'), directed(s.configMap('patched', { ours: '1' }), { mode: 'patch' })]
      : [namespace(`${s.name}-new`), objectsIn(`${s.name}-new`).configMap('inside'), s.configMap('foreign')]),
    ...(n === 2 ? range(20).map((index) => s.configMap(`new-${index}`)) : []),
  ];
  await release(s, bundle(1), {}, ...flags);
  await cluster.api.patch(s.configMap('drifted'), { data: { key: 'edited', added: '1' } });
  await cluster.api.patch(s.configMap('merged'), { data: { theirs: 'edited' } });
  for (const name of ['owned', 'kept']) await cluster.api.annotate(s.configMap(name), { [SWITCH]: 'false' });
  s.ship(bundle(2));

  const privileged = await s.plan();
  const requests = await cluster.recordRequests();
  const predicted = await s.plan(...READER);
  const refused = (await requests()).filter(({ code }) => code === 403);
  expect(privileged.outcomes).toMatchObject({
    ...{ 'Deployment/web': 'updated', 'Service/respelt': 'unchanged', 'Job/job': 'updated' },
    ...{ 'ConfigMap/old': 'pruned', 'ConfigMap/patched': 'pruned', 'ConfigMap/kept': 'orphaned' },
  });
  // Only the server knows that the Job must be recreated, and what its new labels are.
  const [expected, actual] = [privileged, predicted].map((plan) => ({ ...digest(plan), job: plan.of('job').outcome }));
  expect(actual).toEqual(expected);
  expect([privileged.report.predicted, predicted.report.predicted, predicted.code]).toEqual([undefined, true, 0]);
  expect(predicted.logs.filter(({ msg }) => msg.includes('predicted locally'))).toHaveLength(1);
  expect(predicted.stdout).not.toMatch(/hunter|aHVudGVy/);
  // One for each of the two namespaces.
  expect(refused.filter(({ resource }) => resource === 'configmaps')).toHaveLength(2);
});

test('a prediction fails what cannot work, and shows the rest beside what may not be read', async () => {
  const s = await cluster.scenario();
  await grant('no-secrets', [
    {
      apiGroups: ['', 'apps', 'coordination.k8s.io'],
      resources: ['configmaps', 'namespaces', 'deployments', 'leases', 'persistentvolumeclaims', 'pods', 'replicasets'],
      verbs: ['get', 'list'],
    },
  ]);
  await release(s, [
    s.secret('secret', { a: '1' }),
    s.secret('old-secret', { a: '1' }),
    s.configMap('old'),
    s.deployment('web'),
  ]);
  s.ship([s.secret('secret', { a: '2' }), s.deployment('web', {}, { image: 'app:2' })]);
  const partial = await s.plan('--as', 'no-secrets');
  expect(partial.code).toBe(1);
  expect(digest(partial)).toEqual({
    ...{ secret: ['failed'], 'old-secret': ['held'] },
    ...{ old: ['pruned', '-data:', '-key: shipped'], web: ['updated', '-- image: app:1', '+- image: app:2'] },
  });
  expect(partial.of('secret').reason).toMatch(/^not compared, as this account may not read it: .*secrets/);

  const { spec } = s.deployment('other');
  s.ship([s.deployment('web', spec), objectsIn('nowhere').configMap('lost')]);
  const [privileged, predicted] = [await s.plan(), await s.plan(...READER)];
  expect(privileged.outcomes).toMatchObject({ 'Deployment/web': 'failed', 'ConfigMap/lost': 'failed' });
  // A missing namespace can be seen. That a selector cannot change would be a guess.
  expect(predicted.outcomes).toMatchObject({ 'Deployment/web': 'updated', 'ConfigMap/lost': 'failed' });
  expect(predicted.of('lost').reason).toBe(privileged.of('lost').reason);
});

test('plan shows what ignore keeps from an object, but no value of a Secret', async () => {
  const s = await cluster.scenario();
  const bundle = (n) => [
    s.configMap('quiet', { key: `${n}` }),
    s.configMap('both', { key: `${n}`, other: `${n}` }),
    s.secret('secret', { key: `hunter${n}` }),
    directed(s.deployment('agrees', { replicas: 2 }), { ignore: '/spec' }),
  ];
  await release(s, bundle(1));
  for (const target of bundle(1).slice(0, 3)) await cluster.api.annotate(target, { [IGNORE]: '/data/key' });
  s.ship(bundle(2));
  const plan = await s.plan('--exit-code');
  expect(digest(plan)).toEqual({
    quiet: ['unchanged', '-key: "1"', '+key: "2"'],
    both: ['updated', '-other: "1"', '+other: "2"'],
    secret: ['unchanged', '-key: "*** (before)"', '+key: "*** (after)"'],
    agrees: ['unchanged'],
  });
  expect(plan.of('quiet').ignored).toBe(plan.of('quiet').diff);
  expect(changed(plan.of('both').ignored)).toEqual(['-key: "1"', '+key: "2"']);
  const text = await asText('plan', s.folder);
  expect(text.split('\n')[0]).toBe('Plan: 1 updated, 3 unchanged; 3 behind');
  expect(text.match(/: ignore keeps this from it\n--- live/g)).toHaveLength(3);
  expect(text + plan.stdout).not.toMatch(/hunter|aHVudGVy/);
});

test('below a higher version, outcomes stay, and the diffs are of what selecting this one would do', async () => {
  const s = await cluster.scenario();
  await release(s, [s.configMap('changed'), s.configMap('old')], { version: '2.0.0' });
  s.ship([s.configMap('changed', { key: 'other' }), mandatory(s.configMap('missing'))], { version: '1.0.0' });
  const plan = await s.plan();
  expect(plan.code).toBe(3);
  expect(digest(plan)).toEqual({
    missing: ['created', '+data:', '+key: shipped'],
    changed: ['deferred', '-key: shipped', '+key: other'],
    old: ['deferred', '-data:', '-key: shipped'],
  });
  expect(await asText('plan', s.folder)).toMatch(
    /^Plan, once this revision is selected: 1 created, 1 updated, 1 pruned\n/,
  );
});

test('beside a running instance, plan and remove --dry-run show it all, and write nothing', async () => {
  const s = await cluster.scenario();
  const from = s.ship([s.configMap('changed'), s.configMap('old')], { version: '1.0.0' }, writeFiles({}));
  await (await s.run([], { from })).ready();
  const next = [s.configMap('changed', { key: 'other' })];
  s.ship(next, { version: '1.0.0' });
  const higher = s.ship(next, { version: '2.0.0' }, writeFiles({}));
  const requests = await cluster.recordRequests();
  const [standby, upgrade, removal] = await Promise.all([
    s.plan(...READER),
    kubeEnsure(['plan', higher, '--kubeconfig', cluster.kubeconfig, '-o', 'json']),
    s.remove('--dry-run'),
  ]);
  const old = ['deferred', '-data:', '-key: shipped'];
  expect([standby.code, digest(standby)]).toEqual([3, { changed: ['deferred', '-key: shipped', '+key: other'], old }]);
  expect([upgrade.code, digest(upgrade)]).toEqual([0, { changed: ['updated', '-key: shipped', '+key: other'], old }]);
  expect(upgrade.of('old').whenSelected.outcome).toBe('pruned');
  expect([removal.code, digest(removal)]).toEqual([0, { changed: ['pruned'], old: ['pruned'] }]);
  expect(removal.report.refusal).toMatch(/is running/);
  const isWrite = ({ isRead, dryRun, resource }) => !isRead && !dryRun && resource === 'configmaps';
  expect((await requests()).filter(isWrite)).toEqual([]);
});

test('remove --dry-run gives the outcomes of remove, also to a reader and in a pause', async () => {
  const s = await cluster.scenario();
  const inner = objectsIn(`${s.name}-inner`);
  await release(s, [s.configMap('goes'), namespace(`${s.name}-inner`), inner.configMap('stays')]);
  await cluster.api.annotate(inner.configMap('stays'), { [SWITCH]: 'false' });
  await asText('pause', '--name', s.name, '--for', '1h');
  const requests = await cluster.recordRequests();
  const [privileged, predicted] = [await s.remove('--dry-run'), await s.remove('--dry-run', ...READER)];
  const text = await asText('remove', '--name', s.name, '--dry-run');
  expect((await requests()).filter(({ isRead, dryRun }) => !isRead && !dryRun)).toEqual([]);
  expect(text).toMatch(/^Dry run: 1 pruned, 2 orphaned\n`remove` would be refused now: .*paused/);
  expect([privileged.report.predicted, predicted.report.predicted]).toEqual([undefined, true]);

  await asText('resume', '--name', s.name);
  const { objects } = (await s.remove()).report;
  expect([privileged.report.objects, predicted.report.objects]).toEqual([objects, objects]);
});
