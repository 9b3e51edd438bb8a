import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { findNode } from './binaries.js';
import { scratchFolder } from './processes.js';

export const NODE_RELEASE = '26';
export const BASE_IMAGE = `node:${NODE_RELEASE}-alpine`;

const librariesOf = (program) => execFileSync('ldd', [program], { encoding: 'utf8' }).match(/\/\S+(?= \(0x)/g);

/**
 * Adds a stand-in for the official Node.js image to a store, so that no registry of images is needed.
 * It has conda-forge's Node.js and npm where the official image has them, and this system's shell and C library.
 */
export async function addBaseImage(store) {
  const root = scratchFolder();
  const node = findNode(NODE_RELEASE);
  const home = path.resolve(node, '../..');
  const inImage = (file) => path.join(root, path.normalize(file).replace(home, '/usr/local'));
  const copy = (file, to = inImage(file)) => fs.cpSync(fs.realpathSync(file), to, { recursive: true });

  const programs = [node, '/bin/sh', '/usr/bin/env'];
  for (const file of new Set([...programs, ...programs.flatMap(librariesOf)])) copy(file);
  copy(path.join(home, 'lib/node_modules/npm'));
  fs.symlinkSync('../lib/node_modules/npm/bin/npm-cli.js', inImage('/usr/local/bin/npm'));
  for (const folder of ['/etc', '/root', '/tmp', '/usr/local/etc']) fs.mkdirSync(inImage(folder));
  fs.chmodSync(inImage('/tmp'), 0o1777);
  fs.chmodSync(root, 0o755);
  fs.writeFileSync(inImage('/etc/passwd'), 'root:x:0:0:root:/root:/bin/sh\n');

  // `npm ci` in the build must reach the registry in the way that npm does outside.
  const registry = execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim();
  const npmrc = [`registry=${registry}`, 'audit=false', 'fund=false', 'update-notifier=false'];
  if (process.env.NODE_EXTRA_CA_CERTS) {
    copy(process.env.NODE_EXTRA_CA_CERTS, inImage('/etc/npm-ca.crt'));
    npmrc.push('cafile=/etc/npm-ca.crt');
  }
  fs.writeFileSync(inImage('/usr/local/etc/npmrc'), npmrc.join('\n'));

  await store.add(BASE_IMAGE, root, ['--env=PATH=/usr/local/bin:/usr/bin:/bin', '--cmd=node']);
}
