import { execFile, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { cacheFolder } from './binaries.js';
import { ROOT } from './product.js';

const COMMIT = '260188568b251b578a4208e6497622295119442e';

/** Why release 0.1.0 cannot be built here, if so. */
export function whyNoOldRelease() {
  const { status, stderr, error } = spawnSync('git', ['cat-file', '-t', COMMIT], { cwd: ROOT, encoding: 'utf8' });
  if (status === 0) return undefined;
  return `its commit ${COMMIT.slice(0, 7)} is not here (${error?.message ?? stderr.trim()}); use a full clone`;
}

/** The folder of release 0.1.0, built from this repository's history with its own lock file. */
export async function buildOldRelease() {
  // That release ships bytecode, which only the Node.js that made it can run.
  const home = path.join(cacheFolder(), `0.1.0-${COMMIT.slice(0, 7)}-node-${process.version}-${process.arch}`);
  if (fs.existsSync(home)) return home;

  // It gets its name only when it is whole, so an interrupted build is never used.
  fs.mkdirSync(cacheFolder(), { recursive: true });
  const partial = fs.mkdtempSync(`${home}.partial-`);
  // npm's own variables would tie the install to this checkout.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name)),
  );
  const run = (command, args, cwd = partial) => promisify(execFile)(command, args, { cwd, env });
  try {
    await run('git', ['archive', '--output', path.join(partial, 'source.tar'), COMMIT], ROOT);
    await run('tar', ['-xf', 'source.tar']);
    await run('npm', ['ci', '--include=dev', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund']);
    await run(process.execPath, ['build.js']);
    fs.renameSync(partial, home);
  } catch (error) {
    // Another test run may have finished first.
    if (!fs.existsSync(home)) throw error;
  } finally {
    fs.rmSync(partial, { recursive: true, force: true });
  }
  return home;
}
