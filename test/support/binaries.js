import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

export const NEWEST = '1.34';
export const OLDEST = '1.29';
/** For the suites that jest.config.js runs on both. */
export const VERSION = globalThis.ON_OLDEST ? OLDEST : NEWEST;

const CONDA_VERSIONS = { [NEWEST]: '1.34.3', [OLDEST]: '1.29.4' };
// Addresses and hashes as published in kubernetes-sigs/controller-tools, envtest-releases.yaml.
const ARCHIVES = JSON.parse(fs.readFileSync(new URL('envtest-archives.json', import.meta.url), 'utf8'));
const PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;

export const cacheFolder = (env = process.env) =>
  path.join(env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache'), 'kube-ensure');

const isComplete = (folder) =>
  ['etcd', 'kube-apiserver', 'kubectl'].every((name) => fs.existsSync(path.join(folder, name)));

/** The folder that holds etcd, kube-apiserver and kubectl of one Kubernetes minor version. */
export async function findBinaries(version, { env = process.env, archive = ARCHIVES[version]?.[PLATFORM] } = {}) {
  const given = env.KUBEBUILDER_ASSETS;
  if (given && !isComplete(given))
    throw new Error(`KUBEBUILDER_ASSETS (${given}) lacks etcd, kube-apiserver or kubectl`);
  // The given binaries are the main ones, whatever their version; they stand for the oldest only if they are it.
  if (given && (version === NEWEST || reportsVersion(given, version))) return given;

  const home = path.join(cacheFolder(env), version);
  const bin = path.join(home, 'bin');
  if (isComplete(bin)) return bin;

  const pinned = CONDA_VERSIONS[version];
  const routes = [
    () => installFromConda(home, [`kubernetes-server=${pinned}`, `kubernetes-client=${pinned}`, 'etcd'], env),
    () => installFromArchive(home, archive),
  ];
  const failures = [];
  for (const install of routes) {
    try {
      await install();
      if (isComplete(bin)) return bin;
    } catch (error) {
      failures.push(`  ${error.message}`);
    }
    fs.rmSync(home, { recursive: true, force: true });
  }
  throw new Error(
    `Cannot get a Kubernetes ${version} control plane:\n${failures.join('\n')}\n` +
      `Install micromamba, or put etcd, kube-apiserver and kubectl in ${bin} or in a folder named by KUBEBUILDER_ASSETS.`,
  );
}

function findFromConda(folder, program, spec) {
  const home = path.join(cacheFolder(), folder);
  const file = path.join(home, 'bin', program);
  if (!fs.existsSync(file)) installFromConda(home, [spec]);
  return file;
}

export const findHelm = () => findFromConda('helm', 'helm', 'kubernetes-helm');
export const findRunc = () => findFromConda('runc', 'runc', 'runc=1.4');
export const findNode = (release) => findFromConda(`node-${release}`, 'node', `nodejs=${release}`);

/** `prometheus` or `promtool`. They come from Debian's package, as conda-forge's has no promtool. */
export function findPrometheus(program) {
  const unpacked = path.join(cacheFolder(), 'prometheus/usr/bin', program);
  const found = [unpacked, program].find((command) => !spawnSync(command, ['--version']).error);
  if (!found) throw new Error(`${program} is not on PATH: install Prometheus, or unpack it as .ci/run does`);
  return found;
}

function reportsVersion(folder, version) {
  return execFileSync(path.join(folder, 'kube-apiserver'), ['--version'], { encoding: 'utf8' }).includes(
    `v${version}.`,
  );
}

export function installFromConda(home, packages, env = process.env) {
  const tool = ['micromamba', 'mamba', 'conda'].find((name) => !spawnSync(name, ['--version'], { env }).error);
  if (!tool) throw new Error('none of micromamba, mamba and conda is on PATH');
  process.stderr.write(`Installing ${packages.join(' ')} with ${tool}\n`);
  const options = ['-q', '-y', '-p', home, '--override-channels', '-c', 'conda-forge'];
  const { status, stderr } = spawnSync(tool, ['create', ...options, ...packages], { env, encoding: 'utf8' });
  if (status !== 0) throw new Error(`${tool} failed: ${stderr.trim()}`);
}

async function installFromArchive(home, archive) {
  if (!archive) throw new Error(`there is no envtest archive for ${PLATFORM}`);
  const response = await fetch(archive.url).catch((error) => ({ status: error.cause?.message ?? error.message }));
  if (!response.ok) throw new Error(`cannot download ${archive.url}: ${response.status}`);
  const bytes = Buffer.from(await response.arrayBuffer());
  if (createHash('sha512').update(bytes).digest('hex') !== archive.sha512) {
    throw new Error(`${archive.url} does not have the expected SHA-512`);
  }
  const unpacked = path.join(home, 'unpacked');
  fs.mkdirSync(unpacked, { recursive: true });
  execFileSync('tar', ['-xzf', '-', '-C', unpacked, '--strip-components=2'], { input: bytes });
  fs.renameSync(unpacked, path.join(home, 'bin'));
}
