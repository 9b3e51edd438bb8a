import fs from 'node:fs';
import path from 'node:path';
import { scratchFolder } from '../support/processes.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ audit: false });
let s, executable, token;

beforeAll(async () => {
  // A copy, so that nothing can come from node_modules.
  const copy = scratchFolder();
  fs.cpSync(path.join(ROOT, 'dist'), copy, { recursive: true });
  executable = path.join(copy, 'kube-ensure.cjs');

  s = await cluster.scenario();
  s.ship([s.configMap('a')]);
  await cluster.kubectl('-n', s.name, 'create', 'serviceaccount', 'a');
  const binding = ['--clusterrole=cluster-admin', `--serviceaccount=${s.name}:a`];
  await cluster.kubectl('create', 'clusterrolebinding', 'a', ...binding);
  token = (await cluster.kubectl('-n', s.name, 'create', 'token', 'a')).trim();
});

test.each([
  ['oidc', () => ({ 'id-token': token })],
  ['gcp', () => ({ 'access-token': token, expiry: '2999-01-01T00:00:00Z' })],
  ['tokenFile', () => ({ tokenFile: path.join(writeFiles({ token }), 'token') })],
])('the auth provider %s gives the token', async (name, config) => {
  const kubeconfig = cluster.writeKubeconfig(cluster.port, { 'auth-provider': { name, config: config() } });
  const args = ['once', s.folder, '--kubeconfig', kubeconfig, '--deadline', '30s', '-o', 'json'];
  expect(await kubeEnsure(args, { executable })).toMatchObject({ code: 0, report: { ok: true } });
});
