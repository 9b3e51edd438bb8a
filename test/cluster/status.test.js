import { gzipSync } from 'node:zlib';
import { CONFLICTS, IGNORE, mandatory, namespace, object, range, SWITCH } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const RBAC = 'rbac.authorization.k8s.io';

async function grant(user, resources, where) {
  const rules = [{ apiGroups: ['*'], resources, verbs: ['get', 'list'] }];
  await cluster.api.create(object(`${RBAC}/v1`, 'ClusterRole', user, { rules }));
  const binding = { roleRef: { kind: 'ClusterRole', name: user }, subjects: [{ kind: 'User', name: user }] };
  const kind = where ? 'RoleBinding' : 'ClusterRoleBinding';
  await cluster.api.create(object(`${RBAC}/v1`, kind, user, { ...binding, metadata: { namespace: where } }));
  await eventually(() =>
    cluster.kubectl('auth', 'can-i', '--as', user, 'list', 'configmaps', '-n', where ?? 'default'),
  );
}
beforeAll(() => grant('reader', ['*']));

/** As an account that may only get and list. */
const text = (command, ...words) =>
  kubeEnsure([command, '--kubeconfig', cluster.kubeconfig, '--as', 'reader', ...words]);
const json = (...words) => text(...words, '-o', 'json');
const check = (s, ...words) => json('status', '--name', s.name, '--exit-code', ...words);
const concerns = ({ report }) =>
  Object.fromEntries(
    report.objects.filter(({ attention }) => attention).map(({ name, attention }) => [name, attention]),
  );
const tooWide = ({ stdout }) =>
  stdout.split('\n').filter((line) => line.length > 80 && !line.includes('kubectl annotate'));

async function release(s, objects, settings, ...flags) {
  s.ship(objects, settings);
  return s.onceAlone(...flags);
}

test.concurrent('what needs attention comes first, among 126 objects', async () => {
  const s = await cluster.scenario();
  const fine = range(120).map((index) => s.configMap(`fine-${index}`));
  const objects = (value) => [
    ...fine,
    ...['missing', 'merged'].map((name) => s.configMap(name)),
    mandatory(s.configMap('drifted')),
    s.configMap('conflicted', { key: value }),
    s.job('ran', { ttlSecondsAfterFinished: 0 }),
  ];
  await release(s, [...objects('1'), s.service('failing')]);
  for (const name of ['merged', 'conflicted'])
    await cluster.api.patch(s.configMap(name), {
      metadata: { annotations: { [SWITCH]: 'merge' } },
      data: { key: 'x' },
    });
  await cluster.kubectl('delete', 'job', 'ran', '-n', s.name);
  expect(await check(s)).toMatchObject({ code: 0, report: { healthy: true, enforced: false, pauses: [] } });

  await release(s, [...objects('2'), s.service('failing', { type: 'Wrong' })]);
  await cluster.api.delete(s.configMap('missing'));
  await cluster.api.patch(s.configMap('drifted'), { data: { key: 'x' } });
  const found = await check(s);
  expect(concerns(found)).toEqual({
    failing: 'failed',
    missing: 'missing',
    conflicted: 'conflict',
    drifted: 'drifted',
  });
  expect(found.code).toBe(3);
  expect(found.of('failing')).toMatchObject({ outcome: 'failed', reason: expect.stringContaining('Wrong') });
  expect(await check(s, 'cm/merged', 'job/ran')).toMatchObject({
    code: 0,
    report: { objects: [{ edits: ['/data/key'] }, { drift: 'missing', hasRun: true }] },
  });

  const shown = await text('status', '--name', s.name);
  expect(shown.code).toBe(0);
  expect(shown.stdout).toMatch(
    /^\S+ 4 of 126 objects need attention:\s+1 failed.*Nobody enforces.*?\n\nfailed: Service/s,
  );
  expect(tooWide(shown)).toEqual([]);
  expect((await json('list')).report.bundles).toContainEqual(
    expect.objectContaining({ bundle: s.name, objects: 126, instances: 0, attention: { failed: 1, conflict: 1 } }),
  );
});

test.concurrent('an object that has left the bundle and is held shows', async () => {
  const s = await cluster.scenario();
  const all = range(8).map((index) => s.configMap(`m${index}`));
  await release(s, all);
  await release(s, all.slice(0, 1));
  const { code, of } = await check(s);
  expect([code, of('m7')]).toMatchObject([3, { outcome: 'held', reason: expect.stringContaining('mass-prune') }]);
  expect((await text('status', '--name', s.name)).stdout).toMatch(/\nheld: .* and 2\s+others\n/s);
});

test.concurrent('an object is behind only if a change of the bundle is kept from it', async () => {
  const s = await cluster.scenario();
  const cases = {
    // The annotation, the operator's value, whether the release changes that field, and the verdict.
    out: [SWITCH, undefined, true, true],
    'out-edited': [SWITCH, 'x', false, false],
    'out-both': [SWITCH, 'x', true, true],
    'out-alike': [SWITCH, '2', true, false],
    ignored: [IGNORE, undefined, true, true],
    'ignored-edited': [IGNORE, 'x', false, false],
    'ignored-both': [IGNORE, 'x', true, true],
    'ignored-removed': [IGNORE, null, true, true],
    'ignored-alike': [IGNORE, '2', true, false],
  };
  const objects = (value, other) =>
    Object.entries(cases).map(([name, [annotation, , changes]]) =>
      s.configMap(name, { key: changes ? value : '1', other: annotation === IGNORE ? other : '' }),
    );
  const verdicts = async () => {
    const { code, report } = await check(s);
    expect(code).toBe(0);
    return Object.fromEntries(report.objects.map(({ name, behind }) => [name, behind]));
  };
  await release(s, objects('1', 'a'));
  for (const [name, [annotation, key]] of Object.entries(cases)) {
    const annotations = { [annotation]: annotation === SWITCH ? 'false' : '/data/key' };
    await cluster.api.patch(s.configMap(name), { metadata: { annotations }, data: { key } });
  }
  expect(Object.values(await verdicts())).toEqual(Object.keys(cases).map(() => false));
  for (const other of ['b', 'c']) {
    await release(s, objects('2', other));
    expect(await verdicts()).toEqual(Object.fromEntries(Object.entries(cases).map(([name, row]) => [name, row[3]])));
  }
  await cluster.api.patch(s.configMap('ignored'), { data: { other: 'x' } });
  expect((await check(s)).of('ignored')).toMatchObject({ ignore: ['/data/key'], attention: 'drifted' });
});

test.concurrent('pauses show, a garbled one warns, and no text controls the terminal', async () => {
  const s = await cluster.scenario();
  await release(s, [s.configMap('a'), s.configMap('b')]);
  const hostile = '\u001b[2J\u009b\u202e\nforged';
  const at = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
  const a = { apiVersion: 'v1', kind: 'ConfigMap', namespace: s.name, name: 'a' };
  const pause = { since: at(0), until: at(1), reason: hostile, objects: [a] };
  const { entries } = await s.inventory();
  entries[1].problem = { outcome: 'failed', reason: `${hostile} ${'and so on '.repeat(30)}` };
  await cluster.api.patch(s.head, {
    data: { version: hostile, pauses: JSON.stringify([pause, { since: at(0), until: at(48) }]) },
    binaryData: { 'objects.json.gz': gzipSync(JSON.stringify(entries)).toString('base64') },
  });
  await cluster.api.annotate(s.configMap('b'), { [IGNORE]: `/data/${hostile}`, [CONFLICTS]: `/data/${hostile}` });

  const { report, of } = await check(s);
  expect(report).toMatchObject({ pauses: [pause], warnings: [expect.stringContaining('more than 24h')] });
  expect([of('a').outcome, of('b').outcome]).toEqual(['deferred', 'failed']);
  const status = ['status', '--name', s.name];
  const outputs = await Promise.all([text(...status), text('list'), json(...status), json('list')]);
  for (const { stdout } of outputs) {
    expect(stdout).toContain('24h');
    for (const hidden of ['\u001b', '\u009b', '\u202e', '\nforged']) expect(stdout).not.toContain(hidden);
  }
  expect(tooWide(outputs[0])).toEqual([]);
});

test.concurrent('a Lease counts only if somebody renews it, whatever its clock says', async () => {
  const s = await cluster.scenario();
  await release(s, [s.configMap('a')]);
  const { revision } = await s.inventory();
  const timeAt = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().replace('Z', '000Z');
  const lease = (id, hours) =>
    object('coordination.k8s.io/v1', 'Lease', `kube-ensure-${s.name}.${id}`, {
      metadata: {
        namespace: 'kube-ensure',
        labels: { 'kube-ensure.io/bundle': s.name },
        annotations: { 'kube-ensure.io/revision': id === 'slow' ? 'another' : revision },
      },
      spec: { renewTime: timeAt(hours) },
    });
  for (const [id, hours] of Object.entries({ past: -1, future: 1, slow: -1 }))
    await cluster.api.create(lease(id, hours));
  const renewing = setInterval(() => cluster.api.patch(lease('slow', -1), { spec: { renewTime: timeAt(-1) } }), 1000);
  const [status, list] = await Promise.all([check(s), json('list')]).finally(() => clearInterval(renewing));
  expect(status.report).toMatchObject({ enforced: false, instances: [{ id: 'slow', selected: false }] });
  expect(list.report.bundles.find(({ bundle }) => bundle === s.name)).toMatchObject({ instances: 1, enforced: false });
  for (const left of await s.leases()) await cluster.api.delete({ ...lease('', 0), metadata: left.metadata });

  await (await s.run()).ready();
  expect((await check(s)).report).toMatchObject({ enforced: true, instances: [{ selected: true }] });
});

test.concurrent('what cannot be read is never healthy', async () => {
  const s = await cluster.scenario();
  await release(s, [s.configMap('a'), s.secret('b', { key: 'value' })]);
  await grant('no-secrets', ['configmaps', 'leases']);
  const { code, report, of } = await check(s, '--as', 'no-secrets');
  expect([code, report.healthy, of('b').unknown]).toEqual([1, false, expect.stringContaining('forbidden')]);
  await cluster.api.patch(s.head, { binaryData: { 'objects.json.gz': 'AAAA' } });
  expect(await check(s)).toMatchObject({ code: 1, report: { ok: false, reason: expect.stringContaining('damaged') } });
});

test.concurrent('bundles are listed, and found without --name', async () => {
  const [dns, proxy] = [await cluster.scenario('coredns'), await cluster.scenario('proxy')];
  await cluster.api.create(namespace('state'));
  const there = ['--state-namespace', 'state'];
  const bundleOf = async (...words) => (await json('status', ...there, ...words)).report?.bundle;
  const refusal = async (...words) => {
    const { code, stderr } = await text('status', ...words);
    return `${code} ${stderr}`;
  };
  expect(await refusal(...there)).toMatch(/^2 .*state has no bundle/);
  await release(dns, [dns.deployment('dns')], { version: '1.2.0' }, ...there);
  expect(await bundleOf()).toBe('coredns');
  await release(proxy, [proxy.configMap('a'), proxy.configMap('gone')], {}, ...there);
  await cluster.api.delete(proxy.configMap('gone'));

  const state = (name, bundle, data) =>
    object('v1', 'ConfigMap', `kube-ensure-${name}`, {
      metadata: { namespace: 'state', labels: { 'kube-ensure.io/bundle': bundle } },
      data,
    });
  expect(await cluster.api.get(state('proxy.history', 'proxy'))).toBeDefined();
  await cluster.api.create(state('large.1-ab', 'large'));
  await cluster.api.create(state('large', 'large', { format: '1', revision: 'r', shards: 'kube-ensure-large.1-ab' }));
  await cluster.api.create(state('newer', 'newer', { format: '3' }));
  await cluster.api.create(state('broken', 'broken'));
  await grant('local', ['configmaps', 'leases'], 'state');

  const requests = await cluster.recordRequests();
  const { code, report } = await json('list', ...there, '--as', 'local');
  expect(JSON.stringify(await requests())).not.toMatch(/kube-ensure-(proxy|coredns)\./);
  expect([code, ...report.bundles.map(({ bundle, attention, warnings }) => [bundle, attention, ...warnings])]).toEqual([
    0,
    ['broken', undefined, expect.stringContaining('damaged')],
    ['coredns', {}],
    ['large', undefined, expect.stringContaining('damaged')],
    ['newer', undefined, expect.stringContaining('upgrade')],
    ['proxy', {}],
  ]);
  expect((await json('list', '-A')).report.bundles).toContainEqual(
    expect.objectContaining({ bundle: 'coredns', stateNamespace: 'state', version: '1.2.0', objects: 1 }),
  );
  expect(tooWide(await text('list', ...there))).toEqual([]);

  expect(await Promise.all([bundleOf('deploy/dns', '-n', 'coredns'), bundleOf('cm/gone')])).toEqual([
    'coredns',
    'proxy',
  ]);
  expect(
    await Promise.all([
      refusal(...there),
      refusal(...there, 'deploy/dns', 'cm/a'),
      refusal(...there, 'deploy/dsn'),
      refusal(...there, '--name', 'cordns', '--as', 'local'),
      refusal('--name', 'coredns'),
      refusal('--as', 'local'),
    ]),
  ).toEqual(
    [
      /^2 .*which bundle\? Pass --name broken, or --name coredns/,
      /^2 .*Pass --name coredns, or --name proxy\n/,
      /^2 .*did you mean deployment.apps\/dns -n coredns/,
      /^1 .*did you mean --name coredns\?/,
      /^1 .*did you mean --name coredns --state-namespace state\?/,
      /^2 .*Name it with --name/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});
