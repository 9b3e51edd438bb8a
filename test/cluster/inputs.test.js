import fs from 'node:fs';
import path from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { ensure, keep, loadBundle, plan } from '../../dist/index.js';
import { range, SWITCH, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually, start } from '../support/processes.js';
import { EXECUTABLE, kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const hook = (object, events) => withMetadata(object, { annotations: { 'helm.sh/hook': events } });
const leftOutIn = (logs) => logs.filter(({ level, msg }) => level === 'warn' && msg.startsWith('left out'));

describe("a chart's hooks", () => {
  test('the uninstaller is never created, and an upgrade replaces the upgrade Job', async () => {
    const s = await cluster.scenario();
    const release = (image) => [
      hook(s.job('uninstall'), 'pre-delete'),
      hook(s.job('migrate', {}, { image }), 'post-install,pre-upgrade'),
    ];
    const installed = await s.install(release('app:1'));
    expect(installed.outcomes).toEqual({ 'Job/migrate': 'created' });
    for (const { logs } of [installed, installed.plan])
      expect(leftOutIn(logs)).toMatchObject([{ msg: expect.stringContaining(`Job ${s.name}/uninstall`) }]);
    expect((await s.install(release('app:2'))).of('migrate').reason).toMatch(/^recreated/);
    expect((await cluster.api.list(s.job(''))).map(({ metadata }) => metadata.name)).toEqual(['migrate']);
  });

  test('run warns at its start, and of a hook that a reload brings', async () => {
    const s = await cluster.scenario();
    const objects = [s.configMap('a'), hook(s.job('uninstall'), 'pre-delete')];
    s.ship(objects);
    const run = await (await s.run()).ready();
    s.ship([...objects, hook(s.job('check'), 'test')]);
    await eventually(() =>
      expect(leftOutIn(run.logs()).map(({ msg }) => msg.match(/uninstall|check/g))).toEqual([
        ['uninstall'],
        ['uninstall', 'check'],
      ]),
    );
    expect(await cluster.api.list(s.job(''))).toEqual([]);
  });

  test('the library warns through its logger', async () => {
    const s = await cluster.scenario();
    s.ship([s.configMap('a'), hook(s.job('uninstall'), 'pre-delete')]);
    const bundle = await loadBundle(s.folder);
    const kubeConfig = new KubeConfig();
    kubeConfig.loadFromFile(cluster.kubeconfig);
    for (const call of [plan, ensure, keep]) {
      const warnings = [];
      const logger = { debug() {}, info() {}, error() {}, warn: (_fields, message) => warnings.push(message) };
      const stopping = new AbortController();
      await call(bundle, { kubeConfig, logger, signal: stopping.signal, onReady: () => stopping.abort() });
      expect(warnings).toEqual([expect.stringContaining(`Job ${s.name}/uninstall`)]);
    }
    expect(await cluster.api.list(s.job(''))).toEqual([]);
  });
});

describe('a mistyped Secret', () => {
  // What follows `metadata.name`.
  const TYPOS = [
    'stringdata:\n  password: hunter2',
    'stringdata: {password:hunter2}',
    'Data:\n  password: aHVudGVyMg==',
    'spec:\n  stringData:\n    password: hunter2',
    'stringData:\npassword: hunter2',
    'password:hunter2: x',
    'stringData: {"password:hunter2": ""}',
    'stringData: {"password=\\"hunter2\\e": ""}',
    '  password: hunter2',
    '  password:hunter2: x',
    '  stringData:\n    password: hunter2',
    '  labels:\n    password: hunter2',
    '  labels:\n    password: hunter2!',
    '  labels:\n    password:hunter2: x',
    '  annotations:\n    password: hunter2',
    '  annotations:\n    password=hunter2: x',
    `  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"a":"hunter2"}}'`,
    `  annotations:\n    kapp.k14s.io/original: '{"stringData":{"a":"hunter2"}}'`,
    '  finalizers: [password:hunter2]',
    '  finalizers: [hunter2]',
    '  finalizers: [hunter2, hunter2]',
    '  finalizers: {password: hunter2}',
    '  ownerReferences: [{password:hunter2}]',
    '  ownerReferences: [{uid: a, name: hunter2}]',
    '  generateName: password:hunter2',
    'type: Opaque\n  password:hunter2',
    'type:\n  password: hunter2',
    'immutable: hunter2',
    'immutable:\n  - a; hunter2',
  ];
  const textOf = (s, typos, head = 'apiVersion: v1\nkind: Secret') =>
    typos
      .map((typo, index) => `---\n${head}\nmetadata:\n  namespace: ${s.name}\n  name: s${index}\n${typo}\n`)
      .join('');
  const leaksIn = (text) => text.split('\n').filter((line) => /hunter2|aHVudGVy/.test(line));

  test.each([
    ['new', undefined],
    ['installed', {}],
    ['immutable', { immutable: true }],
    ['opted out', { metadata: { annotations: { [SWITCH]: 'false' } } }],
  ])('that is %s shows no value in a diff, a log, a report or an Event', async (_state, patch) => {
    const s = await cluster.scenario();
    if (patch) {
      const secrets = TYPOS.map((_typo, index) => s.secret(`s${index}`, { password: 'old-hunter2' }));
      await s.install(secrets);
      await Promise.all(secrets.map((secret) => cluster.api.patch(secret, patch)));
    }
    s.ship([]);
    writeFiles({ 'secrets.yaml': textOf(s, TYPOS) }, s.folder);
    const runs = [await s.plan('--log-level', 'debug'), await s.onceAlone('--log-level', 'debug')];
    const events = await cluster.api.list(s.make('v1', 'Event', ''));
    for (const { report } of runs) expect(report.objects).toHaveLength(TYPOS.length);
    expect(leaksIn(runs.map(({ stdout, stderr }) => stdout + stderr).join('\n'))).toEqual([]);
    expect(leaksIn(events.map(({ message }) => message).join('\n'))).toEqual([]);
    // The mistake itself still shows.
    expect(JSON.stringify(runs[0].of('s0'))).toContain('stringdata');
  });

  test.each([
    'apiVersion: v1\nkind: secret',
    'apiVersion: v1\nkind: Secrets',
    'apiVersion: v2\nkind: Secret',
    'apiVersion: core/v1\nkind: Secret',
    'apiVersion: apps/v1\nkind: Secret',
  ])('that starts with %j shows no value', async (head) => {
    const s = await cluster.scenario();
    s.ship([]);
    writeFiles({ 'secrets.yaml': textOf(s, ['stringData: {password: hunter2}'], head) }, s.folder);
    const { outcomes, stdout, stderr } = await s.plan('--log-level', 'debug');
    expect({ outcomes: Object.values(outcomes), leaks: leaksIn(stdout + stderr) }).toEqual({
      outcomes: ['failed'],
      leaks: [],
    });
  });

  test('that does not load shows no value in the errors', async () => {
    const typos = [
      'stringData: {password:hunter2}',
      'stringData: {password: a,hunter2}',
      'data: {password:aHVudGVyMg==}',
      'data: {password:hunter2: x}',
      'stringData:\n  password=hunter2: 1',
      '  labels: {password:hunter2}',
      '  annotations: {hunter2}',
      '  annotations:\n    kube-ensure.io/tier: mandatory\n      password:hunter2',
      '    password:hunter2',
      '    password:hunter2/x',
    ];
    const heads = [
      'apiVersion: v1\nkind: Secret\n  password:hunter2',
      'apiVersion: v1\n  password:hunter2\nkind: Secret',
    ];
    const s = { name: 'default' };
    const files = [
      ...typos.map((typo) => textOf(s, [typo])),
      ...heads.map((head) => textOf(s, [''], head)),
      ...['kind: secret', 'Kind: Secret', 'kind: Secert'].map((kind) =>
        textOf(s, ['  labels: {password:hunter2}'], `apiVersion: v1\n${kind}`),
      ),
      'apiVersion: kube-ensure.io/v1\nkind: Secret\npassword:hunter2: x\n',
    ];
    const folder = writeFiles(Object.fromEntries(files.map((text, index) => [`f${index}.yaml`, text])));
    const { code, stderr } = await kubeEnsure(['validate', folder]);
    expect({ code, leaks: leaksIn(stderr) }).toEqual({ code: 2, leaks: [] });
    expect(new Set(stderr.match(/f\d+\.yaml:/g)).size).toBe(files.length);
  });
});

describe('out of file descriptors', () => {
  function limited(most, args) {
    const script = `ulimit -n ${most}; exec "$@"`;
    const child = cluster.track(start('sh', ['-c', script, 'sh', process.execPath, EXECUTABLE, ...args]));
    child.stdout.resume();
    child.errors = '';
    child.stderr.setEncoding('utf8').on('data', (text) => (child.errors += text));
    return child;
  }

  function expectLimitNamed({ errors }) {
    expect(errors).not.toMatch(/^\s+at /m);
    expect(errors).toContain('limit on open files (ulimit -n)');
  }

  let s;
  beforeAll(async () => {
    s = await cluster.scenario();
    const groups = range(80).map((index) => `g${index}.kube.test`);
    s.ship(groups.flatMap((group) => [widgetCrd(group), s.make(`${group}/v1`, 'Widget', 'a')]));
    expect((await s.onceAlone()).code).toBe(0);
  });

  test('80 watches under a limit of 80 give a message that names the limit', async () => {
    const run = limited(80, ['run', s.folder, '--kubeconfig', cluster.kubeconfig]);
    await eventually(() => expect(run.errors).toMatch(/open files|EMFILE/));
    await run.stop('SIGTERM');
    expectLimitNamed(run);
  });

  test('so does a credential plugin that cannot be started', async () => {
    const kubeConfig = new KubeConfig();
    kubeConfig.loadFromFile(cluster.kubeconfig);
    const config = JSON.parse(kubeConfig.exportConfig());
    const apiVersion = 'client.authentication.k8s.io/v1';
    const status = { token: kubeConfig.getCurrentUser().token, expirationTimestamp: '2000-01-01T00:00:00Z' };
    const args = [JSON.stringify({ apiVersion, kind: 'ExecCredential', status })];
    for (const entry of config.users) entry.user = { exec: { apiVersion, command: 'echo', args } };
    const file = path.join(writeFiles({}), 'kubeconfig');
    fs.writeFileSync(file, JSON.stringify(config));
    const run = limited(80, ['run', s.folder, '--kubeconfig', file]);
    await eventually(() => expect(run.errors).toMatch(/plugin echo cannot be run/));
    await run.stop('SIGTERM');
    expectLimitNamed(run);
  });
});
