import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { outcomesOf } from './outcomes.js';
import { eventually, freePort, scratchFolder, start } from './processes.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const EXECUTABLE = path.join(ROOT, 'dist', 'kube-ensure.cjs');

// Reading Node.js's own root certificates would take a sixth of each start, and the tests' servers need none of them.
const QUICK_START = ['--use-openssl-ca', '--require', path.join(ROOT, 'test/support/code-cache.cjs')];
let codeCache;

/** Starts the built executable. It inherits neither a kubeconfig nor a home folder. */
export function launch(args, { env, input, nodeFlags, cwd, executable } = {}) {
  const isUsual = !env && !nodeFlags && !executable;
  const quick = isUsual && {
    CODE_CACHE: (codeCache ??= path.join(scratchFolder(), 'code-cache')),
    SSL_CERT_FILE: os.devNull,
  };
  const flags = isUsual ? QUICK_START : (nodeFlags ?? []);
  const child = start(process.execPath, [...flags, executable ?? EXECUTABLE, ...args], {
    cwd,
    env: { PATH: process.env.PATH, HOME: path.join(ROOT, 'no-such-home'), ...quick, ...env },
  });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  child.stdin.on('error', () => {});
  if (input?.pipe) input.pipe(child.stdin);
  else child.stdin.end(input);
  const logs = () =>
    output.stderr
      .split('\n')
      .slice(0, -1)
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line));
  return Object.assign(child, { output, logs, logged: (pattern) => logs().filter(({ msg }) => pattern.test(msg)) });
}

/** Runs it to the end. With `-o json`, `outcomes` maps `Kind/name` to its outcome. */
export async function kubeEnsure(args, options) {
  const child = launch(args, options);
  const code = await child.exited;
  const report = child.output.stdout.startsWith('{') ? JSON.parse(child.output.stdout) : undefined;
  const objects = report?.objects ?? [];
  return {
    code,
    ...child.output,
    report,
    logs: child.logs(),
    outcomes: outcomesOf(objects),
    of: (name) => objects.find((object) => object.name === name),
  };
}

/** Starts `run` with probes on a free port. */
export async function launchRun(args, options) {
  const port = await freePort();
  const child = launch(['run', ...args, '--listen', `127.0.0.1:${port}`], options);
  const get = (route) => fetch(`http://127.0.0.1:${port}${route}`);
  return Object.assign(child, {
    get,
    isReady: async () => (await get('/readyz')).status === 200,
    async ready(timeoutMs) {
      await eventually(async () => {
        if (child.exitCode === null && !(await child.isReady())) throw new Error(`not ready:\n${child.output.stderr}`);
      }, timeoutMs);
      if (child.exitCode !== null) throw new Error(`run exited with ${child.exitCode}:\n${child.output.stderr}`);
      return child;
    },
    /** The sum of the series whose line matches. */
    async metric(name, label = '') {
      const lines = (await (await get('/metrics')).text()).split('\n');
      const series = lines.filter((line) => line.startsWith(`${name}{`) && line.includes(label));
      return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    },
  });
}

/** Writes files into a folder, each replaced in one step. A list stands for a file of JSON documents. */
export function writeFiles(files, folder = scratchFolder()) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(folder, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    const text = Array.isArray(content)
      ? content
          .map(
            (item) =>
              `---\n${JSON.stringify(item).replace(/[\u007f-\uffff]/g, (unit) => (/\p{Surrogate}/u.test(unit) ? unit : `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`))}\n`,
          )
          .join('')
      : content;
    fs.writeFileSync(path.join(folder, '.partial'), text);
    fs.renameSync(path.join(folder, '.partial'), file);
  }
  return folder;
}

/** Lays files out as kubelet does for a mounted ConfigMap, and swaps them in as it does. */
export function mountConfigMap(files, folder = scratchFolder()) {
  fs.mkdirSync(folder, { recursive: true });
  const snapshot = writeFiles(files, fs.mkdtempSync(path.join(folder, '..2026_')));
  const link = path.join(folder, '..data');
  const previous = fs.existsSync(link) && fs.realpathSync(link);
  fs.symlinkSync(path.basename(snapshot), path.join(folder, '..data_tmp'));
  fs.renameSync(path.join(folder, '..data_tmp'), link);
  for (const name of fs.readdirSync(folder).filter((entry) => !entry.startsWith('..')))
    fs.unlinkSync(path.join(folder, name));
  for (const name of fs.readdirSync(snapshot)) fs.symlinkSync(path.join('..data', name), path.join(folder, name));
  if (previous) fs.rmSync(previous, { recursive: true });
  return folder;
}

export const settings = (name, rest) => ({ apiVersion: 'kube-ensure.io/v1', kind: 'Bundle', name, ...rest });
