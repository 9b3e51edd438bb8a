import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { scratchFolder } from '../support/processes.js';
import { ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
// npm's own variables would tie the commands below to this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name)),
);
const shell = async (cwd, script) =>
  (
    await promisify(execFile)('sh', ['-ec', script], {
      cwd,
      env: { ...env, KUBECONFIG: cluster.kubeconfig, npm_config_prefer_offline: 'true' },
    })
  ).stdout;

// It ends by itself only if the library leaves no timer or socket behind.
const PROGRAM = `
import { KubeConfig } from '@kubernetes/client-node';
import { ensure, keep, loadBundle, type Report } from 'kube-ensure';

const kubeConfig = new KubeConfig();
kubeConfig.loadFromDefault();
const bundle = await loadBundle('node_modules/kube-ensure/bootstrap');
const report: Report = await ensure(bundle, { kubeConfig, deadlineMs: 60_000 });
const stopping = new AbortController();
await keep(bundle, { kubeConfig, signal: stopping.signal, onReady: () => stopping.abort() });
console.log(report.ok, report.objects.length, process.listenerCount('SIGTERM'));

// @ts-expect-error The types are real ones.
export const wrong: number = bundle.revision;
`;

let source;
beforeAll(async () => {
  source = scratchFolder();
  const isWanted = (file) => !/^(node_modules|dist|\.git)$/.test(path.relative(ROOT, file));
  fs.cpSync(ROOT, source, { recursive: true, filter: isWanted });
  await shell(
    source,
    'git init -q && git add -A && git -c user.name=test -c user.email=test@kube.test commit -qm copy',
  );
});

test('installed from a git URL, the executable works, and so does the library with its types, from CommonJS and in jest', async () => {
  const project = writeFiles({ 'package.json': '{"type":"module"}', 'program.ts': PROGRAM });
  await shell(project, `npm install git+file://${source}`);
  expect(await shell(project, 'node_modules/.bin/kube-ensure once')).toContain('apf: 19 unchanged');
  const tsc = `${ROOT}/node_modules/.bin/tsc --strict --skipLibCheck --module nodenext --types node program.ts`;
  expect(await shell(project, `${tsc} && node program.js`)).toBe('true 19 0\n');

  const manual = fs.readFileSync(path.join(ROOT, 'docs/library.md'), 'utf8');
  const recipes = [...manual.matchAll(/```js\n\/\/ (\S+\.cjs)\n([^]*?)```/g)];
  writeFiles(Object.fromEntries(recipes.map(([, name, text]) => [name, text])), project);
  expect(await shell(project, 'node list.cjs node_modules/kube-ensure/bootstrap')).toBe('19\n');
  fs.symlinkSync(path.join(ROOT, 'node_modules/.bin/jest'), path.join(project, 'node_modules/.bin/jest'));
  const [jest] = /^.*npx jest$/m.exec(manual);
  const results = await shell(project, `TEST_KUBECONFIG=$KUBECONFIG ${jest} --json`);
  expect(JSON.parse(results)).toMatchObject({ success: true, numPassedTests: 1 });
}, 400_000);

test("installed globally from the tarball, by the README's line, it has only what it needs and works", async () => {
  const [line] = /^.*npm install -g .*$/m.exec(fs.readFileSync(path.join(ROOT, 'README.md'), 'utf8'));
  const prefix = scratchFolder();
  await shell(source, `export npm_config_prefix=${prefix}; ${line}`);
  const installed = fs.readdirSync(path.join(prefix, 'lib/node_modules/kube-ensure'));
  expect(installed).toEqual([
    'CHANGELOG.md',
    'CONTRIBUTING.md',
    'README.md',
    'bootstrap',
    'deploy',
    'dist',
    'docs',
    'examples',
    'node_modules',
    'package.json',
  ]);
  const links = [...fs.readFileSync(path.join(ROOT, 'README.md'), 'utf8').matchAll(/\]\(([^)#]+)/g)].map(
    ([, link]) => link,
  );
  expect(links.filter((link) => !fs.existsSync(path.join(prefix, 'lib/node_modules/kube-ensure', link)))).toEqual([]);
  expect(await shell(prefix, 'bin/kube-ensure manifests lib/node_modules/kube-ensure/bootstrap')).toContain(
    'launch.cjs: ',
  );
  expect(await shell(prefix, 'bin/kube-ensure once')).toContain('apf: 19 unchanged');
}, 400_000);
