import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { directed, mandatory, namespace, objectsIn, range, SWITCH, switchOf, widgetCrd } from '../support/objects.js';
import { EXECUTABLE, kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const run = promisify(execFile);
const asText = (...args) => kubeEnsure([...args, '--kubeconfig', cluster.kubeconfig, '--log-format', 'text']);

/** Runs the executable on a pseudo-terminal, which python3 provides on Linux and macOS alike. */
async function onTerminal(args, env) {
  const script = 'import pty, sys; pty.spawn(sys.argv[1:])';
  const running = run('python3', ['-c', script, process.execPath, EXECUTABLE, ...args], {
    env: { PATH: process.env.PATH, KUBECONFIG: cluster.kubeconfig, ...env },
  });
  running.child.stdin.end();
  return (await running).stdout;
}

test('the table has what changed first and the totals last, and JSON has the documented shape', async () => {
  const s = await cluster.scenario();
  const { report } = await s.install([s.configMap('a')]);
  expect(report).toEqual({
    ...{ bundle: s.name, revision: expect.stringMatching(/^[\da-f]{16}$/), ok: true, standby: false },
    objects: [
      {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        namespace: s.name,
        name: 'a',
        tier: 'suggested',
        outcome: 'created',
        reason: 'new',
        source: expect.any(String),
      },
    ],
  });
  s.ship([s.configMap('a'), mandatory(s.configMap('b'))]);
  expect((await asText('once', s.folder)).stdout.split('\n')).toEqual([
    'OUTCOME    OBJECT          TIER       REASON',
    `created    ConfigMap ${s.name}/b  mandatory  new`,
    `unchanged  ConfigMap ${s.name}/a  suggested`,
    '',
    `${s.name}: 1 created, 1 unchanged`,
    '',
  ]);
});

describe('plan', () => {
  test('works before the Namespace and the CRD exist, and still finds a bad manifest', async () => {
    const s = await cluster.scenario();
    const inner = objectsIn(`${s.name}-new`);
    s.ship([
      namespace(`${s.name}-new`),
      widgetCrd('plan.kube.test'),
      inner.make('plan.kube.test/v1', 'Widget', 'w', { spec: { colour: 'red' } }),
      inner.configMap('bad', { 'a b': '' }),
    ]);
    const { plan } = await s.once();
    expect([plan.code, plan.of('bad').outcome]).toEqual([1, 'failed']);
    expect(plan.of('w').diff).toBe('--- live\n+++ bundle\n@@ -0,0 +1,2 @@\n+spec:\n+  colour: red\n');
  });

  test("--exit-code tells whether anything would change, and the cluster's text cannot drive the terminal", async () => {
    const s = await cluster.scenario();
    await s.install([s.configMap('a')]);
    expect((await s.plan('--exit-code')).code).toBe(0);
    await cluster.api.patch(s.configMap('a'), { data: { key: 'x\u001b[2J\u009b\u202e' } });
    expect([(await s.plan('--exit-code')).code, (await s.plan()).code]).toEqual([3, 0]);

    const [coloured, plain] = [
      await onTerminal(['plan', s.folder]),
      await onTerminal(['plan', s.folder], { NO_COLOR: '1' }),
    ];
    expect(coloured).toContain('\u001b[32m+  key: shipped');
    expect(plain).toContain('reverts an edit by kubectl-edit');
    for (const character of ['\u001b[3', '\u001b[2J', '\u009b', '\u202e']) expect(plain).not.toContain(character);
  });
});

test('long work shows a bar on a terminal', async () => {
  const s = await cluster.scenario();
  s.ship(range(4).map((index) => s.configMap(`m${index}`)));
  const proxy = await cluster.proxy();
  proxy.intercept = () => new Promise((resolve) => setTimeout(resolve, 150));
  expect(await onTerminal(['once', s.folder, '--kubeconfig', proxy.kubeconfig])).toMatch(/ensuring \[#+-*\] \d\/4/);
});

test('status shows tier, owner and drift, and its kubectl lines work', async () => {
  const s = await cluster.scenario();
  const odd = s.role("it's odd");
  await s.install([mandatory(s.configMap('edited')), s.configMap('deleted'), s.secret('secret', { a: 'b' }), odd]);
  await cluster.api.patch(s.configMap('edited'), { data: { key: 'mine' } });
  await cluster.api.patch(s.secret('secret'), { stringData: { a: 'mine' } });
  await cluster.api.delete(s.configMap('deleted'));
  const shell = (line) =>
    run('sh', ['-c', line], {
      env: { PATH: `${cluster.bin}:${process.env.PATH}`, KUBECONFIG: cluster.adminKubeconfig, HOME: cluster.folder },
    });

  await shell((await s.status()).of("it's odd").command);
  const { report, of } = await s.status();
  expect(report.objects.map(({ name, tier, owner, drift }) => `${name}: ${tier} ${owner} ${drift}`)).toEqual([
    'deleted: suggested bundle missing',
    'edited: mandatory bundle changed',
    "it's odd: suggested operator none",
    'secret: suggested bundle changed',
  ]);
  expect((await asText('status', '--name', s.name)).stdout).toContain(
    `overwrites its edits:\n  ${of("it's odd").command}`,
  );
  await shell(of("it's odd").command);
  expect(switchOf(await cluster.api.get(odd))).toBe('true');
  expect(await s.status('--name', 'unknown')).toMatchObject({ code: 1, report: { ok: false } });
});

test.each([
  [[], ['opted-out', 'precious']],
  [['--keep-objects'], [...range(8).map((index) => `m${index}`), 'opted-out', 'precious']],
])('remove %j leaves %j, and no state', async (flags, left) => {
  const s = await cluster.scenario();
  await s.install([
    ...range(8).map((index) => s.configMap(`m${index}`)),
    s.configMap('opted-out'),
    directed(s.configMap('precious'), { prune: 'false' }),
  ]);
  await cluster.api.annotate(s.configMap('opted-out'), { [SWITCH]: 'false' });
  expect((await s.remove(...flags)).code).toBe(0);
  expect(await s.configMapNames()).toEqual(left);
  expect([await cluster.api.list(s.configMap(''), `labelSelector=${s.label}`), await cluster.api.get(s.head)]).toEqual([
    [],
    undefined,
  ]);
  expect((await s.remove()).code).toBe(0);
});

test('a forgotten path does not replace a bundle with the stock one', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('a')]);
  for (const command of ['once', 'run']) {
    expect(await asText(command, '--name', s.name)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no path was given'),
    });
  }
  await s.expectAtRest();
});

test('status names the owner that the next pass will find', async () => {
  const [s, other] = [await cluster.scenario(), await cluster.scenario()];
  await s.install([s.configMap('typo'), s.configMap('garbled')]);
  await cluster.api.patch(s.configMap('typo'), {
    metadata: { annotations: { [SWITCH]: 'flase' } },
    data: { key: 'mine' },
  });
  await cluster.api.annotate(s.configMap('garbled'), { 'kube-ensure.io/ignore': 'data.key' });
  expect((await s.status()).report.objects.map(({ owner }) => owner)).toEqual(['operator', 'operator']);

  other.ship([s.configMap('typo')]);
  await other.once();
  expect((await other.status()).of('typo')).toMatchObject({ owner: 'other' });
});

test('a changed tier, a misspelt tier folder and a misspelt opt-out are pointed out', async () => {
  const s = await cluster.scenario();
  await s.install([mandatory(s.configMap('a')), s.configMap('b')]);
  await cluster.api.patch(s.configMap('b'), {
    metadata: { annotations: { 'kube-ensure.io/autoupdate': 'false' } },
    data: { key: 'mine' },
  });
  s.ship([s.configMap('b')]);
  writeFiles({ 'mandatroy/a.yaml': [s.configMap('a')] }, s.folder);
  const { stdout, stderr } = await asText('plan', s.folder);
  expect(stdout).toMatch(/"kube-ensure.io\/autoupdate" has no effect[^]*is no longer mandatory/);
  expect(stderr).toContain('did you mean mandatory?');
});
