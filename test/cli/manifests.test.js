import { gzipSync } from 'node:zlib';
import { parseAllDocuments } from 'yaml';
import { containerOf, memory, podSpecOf } from '../support/kubelet.js';
import { namespace, objectsIn, range, withMetadata } from '../support/objects.js';
import { namespacesAskedFor } from '../support/printed.js';
import { kubeEnsure, settings, writeFiles } from '../support/product.js';
import { expectRefusal } from '../support/refusal.js';

const { configMap, deployment, job, make, secret } = objectsIn('default');
const FILES = { 'bundle.yaml': [settings('shop')], 'mandatory/a.yaml': [configMap('a')] };
const fileOf = (objects) => `${writeFiles({ 'app.yaml': objects })}/app.yaml`;

async function print(flags = [], files = FILES) {
  const result = await kubeEnsure(['manifests', writeFiles(files), ...flags, '-o', 'json']);
  const items = result.report?.items ?? [];
  return { ...result, items, workload: items.at(-1), ofKind: (wanted) => items.filter(({ kind }) => kind === wanted) };
}

test('the same input gives the same bytes wherever it lies, and YAML says what JSON says', async () => {
  const [first, second] = await Promise.all([1, 2].map(() => kubeEnsure(['manifests', writeFiles(FILES)])));
  expect({ code: first.code, isSame: first.stdout === second.stdout, stderr: first.stderr }).toEqual({
    code: 0,
    isSame: true,
    stderr: expect.stringMatching(/^.*kubectl create namespace kube-ensure"}\n$/),
  });
  expect(parseAllDocuments(first.stdout).map((document) => document.toJS())).toEqual((await print()).items);
});

test('Secrets are immutable, and named after their content', async () => {
  const [first, second] = await Promise.all([print(), print([], { ...FILES, 'b.yaml': [configMap('b')] })]);
  const [[bundle, program], [otherBundle, sameProgram]] = [first, second].map(({ ofKind }) => ofKind('Secret'));
  expect({ bundle, program }).toMatchObject({ bundle: { immutable: true }, program: { immutable: true } });
  expect(otherBundle.metadata.name).not.toBe(bundle.metadata.name);
  expect(sameProgram).toEqual(program);
  expect((await print(['--image', 'mine:1'])).ofKind('Secret')).toEqual([bundle]);
});

test("RBAC is named after its release, and has the revision of that release's Secret", async () => {
  const changed = { ...FILES, 'mandatory/a.yaml': [configMap('a', { key: 'changed' })] };
  const outputs = await Promise.all([print(), print([], changed), print(['--any-name'])]);
  expect(new Set(outputs.map(({ ofKind }) => ofKind('Role')[0].metadata.name)).size).toBe(3);
  for (const { ofKind } of outputs) {
    const [{ metadata }] = ofKind('Secret');
    expect(metadata.labels['kube-ensure.io/revision']).toMatch(/^[\da-f]{16}$/);
    for (const binding of ofKind('RoleBinding')) expect(binding.metadata.labels).toMatchObject(metadata.labels);
  }
});

test("it says when the output holds a Secret's values, and does not show them", async () => {
  const { stdout, stderr } = await print([], { ...FILES, 's.yaml': [secret('token', { key: 'hunter2' })] });
  expect(stderr).toContain('the output holds the values of Secret default/token');
  expect(stdout + stderr).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
});

test.each([
  [
    [],
    [
      'run',
      '/etc/kube-ensure',
      '--listen=:8080',
      '--allow-downgrade',
      '--wait',
      '--adopt',
      '--deadline=20m',
      '--interval=90s',
    ],
  ],
  [
    ['--form', 'job'],
    ['once', '/etc/kube-ensure', '--wait', '--adopt', '--deadline=20m'],
  ],
])('with %j, the flags carry over', async (flags, args) => {
  const { workload } = await print([
    ...flags,
    '--wait',
    '--adopt',
    '--interval',
    '90s',
    '--deadline',
    '20m',
    '--kubeconfig',
    'x',
  ]);
  const container = containerOf(podSpecOf(workload));
  expect(container.args).toEqual(args);
  expect(container.startupProbe?.failureThreshold ?? Infinity).toBeGreaterThan(1200);
});

test("the longest name gives a Job's name that fits a label", async () =>
  expect((await print(['--name', 'a'.repeat(63), '--form', 'job'])).workload.metadata.name).toHaveLength(63));

test('Namespaces are printed only on request, and else standard error has the command', async () => {
  const files = {
    ...FILES,
    'b.yaml': [objectsIn('lacked').configMap('b'), namespace('own'), objectsIn('own').configMap('c')],
  };
  const [plain, asked] = await Promise.all([print([], files), print(['--create-namespace'], files)]);
  const names = ({ ofKind }) => ofKind('Namespace').map(({ metadata }) => metadata.name);
  const needed = ['kube-ensure', 'lacked', 'own'];
  expect([names(plain), names(asked), namespacesAskedFor(plain)]).toEqual([[], needed, needed]);
  expect(asked.logs).toMatchObject([{ level: 'warn', msg: expect.stringContaining('for a first install') }]);
  const declined = await print(['--create-namespace=false'], files);
  expect([names(declined), declined.stderr]).toEqual([[], '']);
});

test('the memory limit also fits the release before, whose objects are read to be pruned', async () => {
  const previous = writeFiles({
    'a.yaml': range(20).map((index) => configMap(`c${index}`, { key: 'x'.repeat(2 ** 19) })),
  });
  const limits = (await Promise.all([print(), print(['--previous', previous])])).map(({ workload }) =>
    memory.limitOf(podSpecOf(workload)),
  );
  expect(limits).toEqual([256, 320]);
});

describe('--inject', () => {
  const cronJob = make('batch/v1', 'CronJob', 'app', {
    spec: { schedule: '@daily', jobTemplate: { spec: job('app').spec } },
  });
  const pod = make('v1', 'Pod', 'app', { spec: job('app').spec.template.spec });

  test.each([deployment('app'), job('app'), cronJob, pod])(
    '$kind keeps what it has, and gets an account',
    async (host) => {
      const { workload, ofKind, stderr } = await print(['--inject', fileOf([host])]);
      expect(workload).toMatchObject(host);
      expect(podSpecOf(workload)).toMatchObject({
        serviceAccountName: 'kube-ensure-shop',
        initContainers: [{ restartPolicy: 'Always' }],
      });
      expect(ofKind('RoleBinding')[0].subjects).toMatchObject([{ namespace: 'default', name: 'kube-ensure-shop' }]);
      expect(stderr).toContain('names no ServiceAccount');
    },
  );

  test('injecting into its own output replaces the injection', async () => {
    const first = await print([
      '--inject',
      fileOf([withMetadata(deployment('app'), { namespace: undefined })]),
      '-n',
      'apps',
    ]);
    expect(first.workload.metadata.namespace).toBe('apps');
    expect((await print(['--inject', fileOf(first.items), '-n', 'apps'])).items).toEqual(first.items);
  });

  test("another bundle's injection is not replaced", async () => {
    const { items } = await print(['--inject', fileOf([deployment('app')])]);
    expectRefusal(await print(['--inject', fileOf(items), '--name', 'other']), /it keeps the bundle shop already/);
  });

  test("a chart's test Pod is left out, and its Secret is warned of", async () => {
    const hook = withMetadata(pod, { annotations: { 'helm.sh/hook': 'test' } });
    const { ofKind, stderr } = await print([
      '--inject',
      fileOf([deployment('app'), hook, secret('theirs', { a: 'b' })]),
    ]);
    expect({ pods: ofKind('Pod'), stderr }).toEqual({
      pods: [],
      stderr: expect.stringContaining('values of Secret default/theirs'),
    });
  });

  test("the workload's own text comes back as text", async () => {
    const values = [
      'yes',
      '0o644',
      '1e3',
      '1_000',
      '<<',
      '',
      'a\u0085b\u2028',
      ' two\nlines\n\n',
      '~',
      '0x1F',
      '12:30',
    ];
    const host = deployment('app', {}, { args: values });
    const { stdout } = await kubeEnsure(['manifests', writeFiles(FILES), '--inject', fileOf([host])]);
    const again = await print(['--inject', `${writeFiles({ 'a.yaml': stdout })}/a.yaml`]);
    expect(podSpecOf(again.workload).containers[0].args).toEqual(values);
  });
});

test.each([
  [['--form', 'sidecar'], /needs --inject FILE/],
  [['--form', 'job', '--inject', 'x'], /a workload of its own/],
  [['--form', 'job', '--replicas', '2'], /--replicas is for/],
  [['--form', 'sidcar'], /did you mean sidecar/],
  [['--previous', '-', '--previous', '-'], /standard input can be read only once/],
  [['--memory', '512'], /like 512Mi/],
  [['--image', 'a b'], /name an image/],
  [['--inject', 'no-such-file.yaml'], /no-such-file.yaml: cannot be read/],
  [['--inject', fileOf([configMap('a')])], /there is no workload in it/],
  [['--inject', fileOf([job('a'), job('b')])], /app.yaml:4: Job default\/b: a second workload/],
  [['--inject', fileOf([make('apps/v1', 'Deployment', 'a')])], /app.yaml:2: .*it has no containers/],
])('%j is refused', async (flags, message) =>
  expectRefusal(await kubeEnsure(['manifests', writeFiles(FILES), ...flags]), message),
);

test('it needs a path', async () => expectRefusal(await kubeEnsure(['manifests', '--name', 'shop']), /which bundle\?/));

describe('a packed bundle has the limits of a folder', () => {
  const HEAD = '{"format":1}\n';
  const lineOf = (object) => `${JSON.stringify({ source: 'a.yaml:1', object })}\n`;
  // Gzip members may follow each other, so a few megabytes stand for gigabytes.
  const repeated = (text, times) => Buffer.concat([gzipSync(HEAD), ...Array(times).fill(gzipSync(text))]);
  const hook = withMetadata(configMap('hook', { key: 'x'.repeat(2 ** 21) }), {
    annotations: { 'helm.sh/hook': 'test' },
  });

  test.each([
    ['4 GiB in one line', () => repeated('x'.repeat(2 ** 24), 256), /larger than 3 MiB/],
    ['4 GiB of empty lines', () => repeated('\n'.repeat(2 ** 24), 256), /is damaged/],
    ['4 GiB of objects', () => repeated(lineOf(hook), 2048), /larger than 256 MiB/],
    [
      'too many objects',
      () =>
        repeated(
          range(1000)
            .map((index) => lineOf(configMap(`c${index}`)))
            .join(''),
          51,
        ),
      /more than 50,000/,
    ],
    [
      'deep nesting',
      () => gzipSync(HEAD + lineOf({ a: 0 }).replace('0}', `${'['.repeat(600)}${']'.repeat(600)}}`)),
      /more than 500 deep/,
    ],
    ['a later format', () => gzipSync('{"format":2}\n'), /packed by a later kube-ensure/],
    ['nothing', () => Buffer.alloc(0), /is damaged/],
  ])('%s', async (_name, bytesOf, message) => {
    const folder = writeFiles({ 'kube-ensure-bundle-0a.1-of-1': bytesOf() });
    expectRefusal(await kubeEnsure(['validate', folder], { nodeFlags: ['--max-old-space-size=128'] }), message);
  });
});
