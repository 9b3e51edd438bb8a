import { startMutatingWebhook } from '../support/mutating-webhook.js';
import { CONFLICTS, IGNORE, mandatory, object, SWITCH, widgetCrd } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const MERGES = { autoupdate: 'merge' };
const RBAC = 'rbac.authorization.k8s.io';
const CONTAINER = '/spec/template/spec/containers/0';

const asText = (command, s, ...words) =>
  kubeEnsure([command, '--name', s.name, '--kubeconfig', cluster.kubeconfig, '--deadline', '30s', ...words]);
const diff = (s, ...words) => asText('diff', s, '-o', 'json', ...words);

/** The lines that a diff adds and removes, without their indentation. */
const changed = (text) =>
  text
    .split('\n')
    .slice(2)
    .filter((line) => /^[-+]/.test(line))
    .map((line) => line[0] + line.slice(1).trim());

async function changes(s, ...words) {
  const { code, report, stderr } = await diff(s, ...words);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return Object.fromEntries(report.objects.map(({ name, edits, missing }) => [name, [edits, missing].map(changed)]));
}

async function release(s, objects, settings, ...flags) {
  s.ship(objects, settings);
  expect(await s.onceAlone(...flags)).toMatchObject({ code: 0 });
}

const web = (s, container, spec) =>
  s.deployment('web', spec, {
    args: ['--a=1'],
    ports: [{ containerPort: 80 }],
    env: [{ name: 'NODE', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }],
    resources: { limits: { cpu: 0.5, memory: '1024Mi' } },
    livenessProbe: { tcpSocket: { port: 80 } },
    securityContext: { allowPrivilegeEscalation: false },
    stdin: false,
    ...container,
  });

test('edits stand apart from what an opted-out object lacks, for an account that may only get and list', async () => {
  const s = await cluster.scenario();
  const binding = s.make(`${RBAC}/v1`, 'RoleBinding', 'binding', {
    roleRef: { kind: 'Role', name: 'role' },
    subjects: [{ kind: 'User', name: 'ann' }],
  });
  const others = [s.role('role'), binding, s.service('service'), s.configMap('gone')];
  await release(s, [web(s, {}, { replicas: 2 }), ...others]);
  for (const target of [web(s), ...others]) await cluster.api.annotate(target, { [SWITCH]: 'false' });
  await cluster.api.patch(web(s), [
    { op: 'replace', path: `${CONTAINER}/resources/limits/memory`, value: '2Gi' },
    { op: 'remove', path: `${CONTAINER}/livenessProbe` },
    { op: 'remove', path: `${CONTAINER}/securityContext/allowPrivilegeEscalation` },
    { op: 'add', path: `${CONTAINER}/args/-`, value: '--b' },
  ]);
  await cluster.api.patch(
    web(s),
    { spec: { replicas: 7 } },
    { manager: 'kube-controller-manager', subresource: 'scale' },
  );
  await cluster.api.patch(web(s), { spec: { minReadySeconds: 3 } }, { manager: 'some-controller' });
  await cluster.api.patch(others[0], [{ op: 'add', path: '/rules/0/resourceNames', value: ['one'] }]);
  await cluster.api.patch(binding, [
    { op: 'add', path: '/subjects/0', value: { kind: 'ServiceAccount', name: 'bot' } },
  ]);
  const resources = { limits: { cpu: '500m', memory: '1Gi' } };
  const next = { image: 'app:2', args: ['--a=1', '--b'], resources, ports: [{ containerPort: 80, protocol: 'TCP' }] };
  await release(s, [web(s, next, { replicas: 3 }), ...others]);
  await cluster.api.delete(others[3]);

  const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }];
  await cluster.api.create(object(`${RBAC}/v1`, 'ClusterRole', 'reader', { rules }));
  const subjects = [{ kind: 'User', name: 'reader' }];
  const roleRef = { kind: 'ClusterRole', name: 'reader' };
  await cluster.api.create(object(`${RBAC}/v1`, 'ClusterRoleBinding', 'reader', { roleRef, subjects }));
  await eventually(() => cluster.kubectl('auth', 'can-i', '--as', 'reader', 'list', 'pods'));
  const requests = await cluster.recordRequests();
  expect(await changes(s, '--as', 'reader')).toEqual({
    web: [
      [
        ...[
          '+minReadySeconds: 3',
          '+- --b',
          '-livenessProbe:',
          '-tcpSocket:',
          '-port: 80',
          '-memory: 1024Mi',
          '-securityContext:',
        ],
        ...['-allowPrivilegeEscalation: false', '+memory: 2Gi', '+securityContext: {}'],
      ],
      ['-image: app:1', '+image: app:2'],
    ],
    role: [['+resourceNames:', '+- one'], []],
    binding: [['+- kind: ServiceAccount', '+name: bot'], []],
    gone: [[], ['+apiVersion: v1', '+data:', '+key: shipped', '+kind: ConfigMap']],
  });
  expect((await requests()).filter(({ verb }) => !['get', 'list'].includes(verb))).toEqual([]);
});

test('defaults are no edits in a copy of an object, nor in the lists of a custom resource', async () => {
  const s = await cluster.scenario();
  const crd = widgetCrd('diff.test');
  const part = { type: 'object', properties: { id: { type: 'string' }, weight: { type: 'integer', default: 1 } } };
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.parts = { type: 'array', items: part };
  const widget = s.make('diff.test/v1', 'Widget', 'widget', { spec: { parts: [{ id: 'a' }, { id: 'b' }] } });
  await release(s, [crd, widget, web(s)]);
  expect(await changes(s)).toEqual({});

  await cluster.api.patch(widget, [{ op: 'replace', path: '/spec/parts/1/id', value: 'c' }]);
  const { metadata, ...content } = await cluster.api.get(web(s));
  const { name, namespace, labels, annotations } = metadata;
  content.spec.template.spec.containers[0].workingDir = '/mine';
  await cluster.api.delete(web(s));
  await cluster.api.create({ ...content, metadata: { name, namespace, labels, annotations } });
  const expected = { web: [['+workingDir: /mine'], []], widget: [['-- id: b', '+- id: c'], []] };
  expect(await changes(s)).toEqual(expected);
  await cluster.api.patch(web(s), { metadata: { managedFields: [{}] } });
  expect(await changes(s)).toEqual(expected);
});

test('a conflict shows both sides until it is resolved, in diff and in status', async () => {
  const s = await cluster.scenario();
  const text = (first, upstream, last) => [first, 'b', 'c', 'd', upstream, 'e', 'f', 'g', last, ''].join('\n');
  const ship = (file, memory) =>
    release(s, [s.configMap('dns', { file }), web(s, { resources: { limits: { memory } } })], MERGES);
  await ship(text('a', 'forward old', 'z'), '1Gi');
  await cluster.api.patch(s.configMap('dns'), { data: { file: text('a', 'forward mine', 'z') } });
  await cluster.api.patch(web(s), [{ op: 'replace', path: `${CONTAINER}/resources/limits/memory`, value: '3Gi' }]);
  expect((await s.status()).of('dns')).toMatchObject({ owner: 'bundle', drift: 'changed', edits: ['/data/file'] });
  await ship(text('a', 'forward new', 'z'), '2Gi');
  await ship(text('later', 'forward new', 'z'), '2Gi');
  expect(await changes(s)).toEqual({
    dns: [
      ['-forward old', '+forward mine'],
      ['-a', '+later', '-forward old', '+forward new'],
    ],
    web: [
      ['-memory: 1Gi', '+memory: 3Gi'],
      ['-memory: 1Gi', '+memory: 2Gi'],
    ],
  });
  const requests = await cluster.recordRequests();
  const pointers = { edits: ['/data/file'], conflicts: ['/data/file'] };
  expect((await s.status()).of('dns')).toMatchObject({ owner: 'bundle', drift: 'none', ...pointers });
  expect(JSON.stringify(await requests())).not.toContain('.manifests-');
  expect((await diff(s)).of('dns').conflicts).toEqual(['/data/file']);

  const [shown, status] = [(await asText('diff', s)).stdout, (await asText('status', s)).stdout];
  expect(shown).toMatch(new RegExp(`^${s.name}: 2 of 2 objects differ`));
  expect(shown.split('\n').filter((line) => line.length > 80)).toEqual([]);
  for (const output of [shown, status])
    expect(output).toMatch(/\/data\/file.*kube-ensure resolve configmap\/dns .*--take mine/s);

  // With the earlier base gone, each side is shown against the other.
  const { revision } = (await s.status()).report;
  for (const part of await s.storedManifests())
    if (!part.metadata.name.includes(revision)) await cluster.api.delete({ ...s.head, metadata: part.metadata });
  expect((await changes(s, 'cm/dns')).dns).toEqual([
    ['-later', '+a', '-forward new', '+forward mine'],
    ['-a', '+later', '-forward mine', '+forward new'],
  ]);
  await cluster.api.annotate(s.configMap('dns'), { [CONFLICTS]: null });
  expect((await changes(s, 'cm/dns')).dns).toEqual([['-later', '+a', '-forward new', '+forward mine'], []]);
  expect((await s.status()).of('dns')).not.toHaveProperty('conflicts');
});

test('ignored fields and drift show, and neither a Secret nor a control character does', async () => {
  const s = await cluster.scenario();
  const objects = (value) => [
    s.configMap('ignoring', { mine: '1', theirs: value, other: value }),
    mandatory(s.configMap('drifted')),
    s.secret('secret', { same: 'hunter1', changed: 'hunter2', removed: 'hunter3' }),
  ];
  await release(s, objects('1'));
  await cluster.api.annotate(s.configMap('ignoring'), { [IGNORE]: '/data/mine,/data/theirs' });
  await cluster.api.patch(s.configMap('ignoring'), { data: { mine: 'x' } });
  await release(s, objects('2'));
  await cluster.api.patch(s.configMap('drifted'), { data: { key: '\u001b[2J\u009b' } });
  await cluster.api.annotate(s.configMap('drifted'), { [CONFLICTS]: '/data/\u001b[2J' });
  await cluster.api.patch(s.secret('secret'), {
    data: { changed: btoa('hunter4'), added: btoa('hunter5'), removed: null },
  });
  const found = await changes(s);
  expect(found.ignoring).toEqual([
    ['-mine: "1"', '+mine: x'],
    ['-theirs: "1"', '+theirs: "2"'],
  ]);
  expect(found.secret).toEqual([
    ['-changed: "*** (before)"', '-removed: "***"', '+added: "***"', '+changed: "*** (after)"'],
    [],
  ]);
  expect(found.drifted[0]).toHaveLength(2);
  for (const command of ['diff', 'status']) {
    const { stdout } = await asText(command, s);
    for (const hidden of ['\u001b', '\u009b', 'hunter', btoa('hunter')]) expect(stdout).not.toContain(hidden);
  }
});

test('objects are named as kubectl names them', async () => {
  const s = await cluster.scenario();
  const elsewhere = object('v1', 'ConfigMap', 'twin', { metadata: { namespace: 'default' } });
  await release(s, [web(s), s.configMap('twin'), elsewhere]);
  await cluster.api.patch(web(s), { spec: { paused: true } });
  const forms = [['deploy/web', '-n', s.name], ['deployments.apps/web'], ['Deployment', 'web'], ['deploy.v1.apps/web']];
  for (const { report } of await Promise.all(forms.map((words) => diff(s, ...words))))
    expect(report).toMatchObject({ compared: 1, objects: [{ name: 'web' }] });
  expect((await diff(s, 'cm/twin', '-n', 'default')).report).toMatchObject({ compared: 1, objects: [] });

  const mistakes = [['deploy/wbe'], ['deplyo/web'], ['web'], ['deploy/web', '-n', 'default']];
  for (const result of await Promise.all(mistakes.map((words) => diff(s, ...words))))
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(`mean deployment.apps/web -n ${s.name}`) });
  expect(await diff(s, 'cm/twin')).toMatchObject({ code: 2, stderr: expect.stringContaining('twin -n default') });
  expect(await diff(s, 'cm/')).toMatchObject({ code: 2, stderr: expect.stringContaining('KIND/NAME') });
});

test('what cannot be compared is never said to match', async () => {
  const s = await cluster.scenario();
  await release(s, [s.configMap('a')], {}, '--no-history');
  expect(await diff(s)).toMatchObject({
    code: 1,
    report: { ok: false, reason: expect.stringContaining('not stored') },
  });

  await release(s, [s.configMap('a'), s.secret('hidden', { key: 'value' })]);
  await cluster.kubectl('create', 'clusterrole', 'maps', '--verb=get,list', '--resource=configmaps');
  await cluster.kubectl('create', 'clusterrolebinding', 'maps', '--clusterrole=maps', '--user=maps');
  await eventually(() => cluster.kubectl('auth', 'can-i', '--as', 'maps', 'list', 'configmaps'));
  expect(await diff(s, '--as', 'maps')).toMatchObject({
    code: 1,
    report: { ok: false, compared: 1, objects: [], unknown: [{ name: 'hidden' }] },
  });
});

test("admission's values are no edits, before a merge or after it", async () => {
  const s = await cluster.scenario();
  await startMutatingWebhook(cluster, web(s), ({ spec }) => [
    {
      op: 'replace',
      path: `${CONTAINER}/image`,
      value: spec.template.spec.containers[0].image.replace(/^app/, 'mirror/app'),
    },
    { op: 'add', path: '/spec/template/spec/tolerations', value: [{ key: 'admitted', operator: 'Exists' }] },
  ]);
  await release(s, [web(s)], MERGES);
  expect(await changes(s)).toEqual({});
  await cluster.api.patch(web(s), { spec: { paused: true } });
  expect(await changes(s)).toEqual({ web: [['+paused: true'], []] });

  await release(s, [web(s, { image: 'app:2', readinessProbe: { tcpSocket: { port: 80 } } })], MERGES);
  await cluster.api.patch(web(s), { spec: { minReadySeconds: 3 } });
  expect(await changes(s)).toEqual({ web: [['+minReadySeconds: 3', '+paused: true'], []] });
  expect((await s.status()).of('web').edits.sort()).toEqual(['/spec/minReadySeconds', '/spec/paused']);
});
