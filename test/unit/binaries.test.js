import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { findBinaries, NEWEST } from '../support/binaries.js';
import { scratchFolder } from '../support/processes.js';
import { writeFiles } from '../support/product.js';

const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl'];
const folder = writeFiles(Object.fromEntries(PROGRAMS.map((name) => [`controller-tools/envtest/${name}`, name])));
const bytes = execFileSync('tar', ['-czf', '-', '-C', folder, 'controller-tools']);
const sha512 = createHash('sha512').update(bytes).digest('hex');
const withoutConda = () => ({ PATH: scratchFolder(), XDG_CACHE_HOME: scratchFolder() });
const server = http.createServer((request, response) =>
  request.url === '/envtest.tar.gz' ? response.end(bytes) : response.writeHead(404).end(),
);
const urlOf = (name) => `http://127.0.0.1:${server.address().port}/${name}`;

beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());

test('without conda, the archive is downloaded, checked, unpacked and then found in the cache', async () => {
  const env = withoutConda();
  const bin = await findBinaries(NEWEST, { env, archive: { url: urlOf('envtest.tar.gz'), sha512 } });
  expect(fs.readdirSync(bin)).toEqual(PROGRAMS);
  expect(await findBinaries(NEWEST, { env, archive: { url: urlOf('gone') } })).toBe(bin);
});

test.each([
  ['envtest.tar.gz', /expected SHA-512[^]*KUBEBUILDER_ASSETS/],
  ['gone', /404[^]*Install micromamba/],
])('a bad download of %s fails, says how to get the binaries, and leaves nothing', async (name, message) => {
  const env = withoutConda();
  await expect(findBinaries(NEWEST, { env, archive: { url: urlOf(name), sha512: '00' } })).rejects.toThrow(message);
  expect(fs.existsSync(path.join(env.XDG_CACHE_HOME, 'kube-ensure', NEWEST))).toBe(false);
});

test('KUBEBUILDER_ASSETS comes first, and must be complete', async () => {
  const given = path.join(folder, 'controller-tools/envtest');
  expect(await findBinaries(NEWEST, { env: { KUBEBUILDER_ASSETS: given } })).toBe(given);
  await expect(findBinaries(NEWEST, { env: { KUBEBUILDER_ASSETS: folder } })).rejects.toThrow('lacks etcd');
});
