import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { objectsIn, range } from '../support/objects.js';
import { EXECUTABLE, kubeEnsure, launch, ROOT, writeFiles } from '../support/product.js';
import { expectRefusal } from '../support/refusal.js';

const COMMANDS = [
  'once',
  'run',
  'plan',
  'validate',
  'rbac',
  'manifests',
  'list',
  'status',
  'diff',
  'resolve',
  'pause',
  'resume',
  'history',
  'undo',
  'remove',
  'migrate',
];
const { configMap } = objectsIn('default');

const helps = {};
beforeAll(() => Promise.all(COMMANDS.map(async (command) => (helps[command] = await kubeEnsure([command, '--help'])))));

test('--version is the package version, and every command has help with examples', async () => {
  expect((await kubeEnsure(['--version'])).stdout.trim()).toBe(
    JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'))).version,
  );
  for (const command of COMMANDS)
    expect(helps[command]).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`Examples:\n  kube-ensure ${command}`),
    });
});

test('--version after a command alone prints the version', async () =>
  expect(await kubeEnsure(['once', '--version'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/),
  }));

test.each(['--help', '-h'])('%s among other arguments shows the help, and is exit 2', async (flag) =>
  expect(await kubeEnsure(['once', '.', '--name', 'x', flag])).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('Usage: kube-ensure once'),
    stderr: expect.stringContaining('nothing was done'),
  }),
);

describe('standard output', () => {
  const RBAC = ['rbac', '--service-account', 'a/b', '--log-level=warn'];
  const inShell = (script, args) =>
    spawnSync('sh', ['-c', script, 'sh', process.execPath, EXECUTABLE, ...args], {
      cwd: writeFiles({}),
      encoding: 'utf8',
    });
  const withFullDevice = fs.existsSync('/dev/full') ? test : test.skip;

  withFullDevice.each([[RBAC], [['validate', '-o', 'json']], [['--version']], [['--help']]])(
    'that is full makes %j exit 1',
    (args) =>
      expect(inShell('"$@" > /dev/full', args)).toMatchObject({
        status: 1,
        stderr: 'error: cannot write to standard output: no space left on device\n',
      }),
  );

  withFullDevice('that is full does not matter if nothing is written to it', () =>
    expect(inShell('"$@" > /dev/full', ['status'])).toMatchObject({
      status: 2,
      stderr: expect.not.stringContaining('standard output'),
    }),
  );

  test('that fills up halfway is exit 1', () =>
    expect(inShell('ulimit -f 1; "$@" > rbac.yaml', RBAC)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('cannot write to standard output'),
    }));

  test('that nobody reads any more is harmless', async () => {
    const child = launch(RBAC);
    child.stdout.destroy();
    expect({ code: await child.exited, stderr: child.output.stderr }).toEqual({ code: 0, stderr: '' });
  });

  test('is written to its end for a slow reader', () => {
    const folder = writeFiles({ 'a.yaml': range(2000).map((index) => configMap(`a${index}`)) });
    const { stdout } = inShell('"$@" | (sleep 1; cat)', ['validate', folder, '-o', 'json']);
    expect(JSON.parse(stdout).objects).toHaveLength(2000);
  });
});

test('docs/reference/commands.md names every flag', () => {
  const manual = fs.readFileSync(path.join(ROOT, 'docs/reference/commands.md'), 'utf8');
  expect(
    Object.values(helps)
      .flatMap(({ stdout }) => stdout.match(/--[a-z-]+/g))
      .filter((flag) => !manual.includes(flag)),
  ).toEqual([]);
});

test.concurrent.each([
  [[], {}, /Usage/],
  [['onec'], {}, /Did you mean once/],
  [['once', '--dedline', '5m'], {}, /Did you mean --deadline/],
  [
    ['once', '--deadline', '5min', '-o', 'jsno'],
    {},
    /--deadline: .*did you mean 5m\?\n.*--output: .*did you mean json\?/,
  ],
  [['run'], { KUBE_ENSURE_INTERVAL: '0s' }, /KUBE_ENSURE_INTERVAL/],
  [['run', '--listen', '8080'], {}, /HOST:PORT/],
  [['once', '--name', 'a,b=c'], {}, /lower-case/],
  [['once', '--owner', 'web'], {}, /KIND\/NAMESPACE\/NAME/],
  [['once', 'nowhere'], {}, /nowhere: cannot be read: no such file/],
  [['once'], {}, /no credentials/],
  [['once'], { KUBECONFIG: '/nowhere' }, /no credentials/],
  [['once', '--kubeconfig', '/nowhere'], {}, /cannot read the kubeconfig/],
  [['once', '-', '--name', 'x', '--version', '1.2.0'], {}, /--version .* takes no other arguments/],
  [['once', '.', '-V'], {}, /--version .* takes no other arguments/],
  [['--version', 'remove', '--name', 'x'], {}, /--version .* takes no other arguments/],
  [['once', '--version=1.2.0'], {}, /unknown option/],
  [['remove'], {}, /--name/],
  [['rbac'], {}, /--service-account/],
])('%j with %j is exit 2', async (args, env, message) => expectRefusal(await kubeEnsure(args, { env }), message));

test('a bundle comes from the paths, else the variable, else the package; only validate needs no name', async () => {
  const folder = writeFiles({ 'a.yaml': [configMap('a')] });
  const env = { KUBE_ENSURE_BUNDLE: folder, KUBE_ENSURE_OUTPUT: 'json' };
  const both = await kubeEnsure(['validate', '-', folder, '-n=x', '--wait=false'], {
    env,
    input: JSON.stringify(configMap('b')),
  });
  expect(both.report.objects.map(({ name }) => name)).toEqual(['b', 'a']);
  expect((await kubeEnsure(['validate'], { env })).report.objects).toHaveLength(1);
  expect((await kubeEnsure(['validate'])).stdout).toMatch(/^apf is valid: 19 objects \(4 mandatory, 15 suggested\)/);
  expectRefusal(await kubeEnsure(['once', folder]), /has no name: pass --name/);
});

test("a file's name cannot write to the terminal", async () => {
  const { stderr } = await kubeEnsure(['validate', writeFiles({ 'a\u001b[2J\n.yaml': 'kind: x' })]);
  expect(stderr).toContain('a\\u001b[2J\\n.yaml:1');
});

test('the executable is ASCII, since one other character doubles the memory that its text takes', () => {
  expect(fs.readFileSync(EXECUTABLE, 'utf8').match(/.{20}\P{ASCII}/gu)).toBeNull();
});
