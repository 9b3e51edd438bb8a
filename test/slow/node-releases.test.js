import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { cacheFolder, installFromConda } from '../support/binaries.js';
import { mandatory } from '../support/objects.js';
import { eventually, freePort, scratchFolder, start } from '../support/processes.js';
import { ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

// The oldest that is supported, and the one in the pod's image.
const RELEASES = ['20.19', '26'];

const homeOf = (release) => path.join(cacheFolder(), `node-${release}`);
const nodeOf = (release) => path.join(homeOf(release), 'bin', 'node');
const hasConda = process.env.PATH.split(path.delimiter).some((folder) =>
  ['micromamba', 'mamba', 'conda'].some((name) => fs.existsSync(path.join(folder, name))),
);

// Only the general parser reads anchors.
const ANCHORED = (namespace) => `apiVersion: v1
kind: ConfigMap
metadata: {name: anchored, namespace: ${namespace}}
data:
  first: &value shared
  second: *value
`;

const cluster = useCluster();
let executable;

// A copy, so that no node_modules is in reach.
beforeAll(() => {
  const copy = scratchFolder();
  fs.cpSync(path.join(ROOT, 'dist'), path.join(copy, 'dist'), { recursive: true });
  executable = path.join(copy, 'dist', 'kube-ensure.cjs');
});

for (const release of RELEASES) {
  const isSkipped = !fs.existsSync(nodeOf(release)) && !hasConda && process.env.CI !== 'true';
  if (isSkipped) {
    process.stderr.write(`Skipped on Node.js ${release}: there is no micromamba, mamba or conda to install it with\n`);
  }

  (isSkipped ? test.skip : test)(
    `the package as built here ensures and repairs on Node.js ${release}`,
    async () => {
      const node = nodeOf(release);
      if (!fs.existsSync(node)) installFromConda(homeOf(release), [`nodejs=${release}`]);
      expect(execFileSync(node, ['--version'], { encoding: 'utf8' })).toContain(`v${release}.`);

      const s = await cluster.scenario();
      const kept = mandatory(s.configMap('kept'));
      s.ship([kept, s.secret('secret', { key: 'value' })]);
      writeFiles({ 'anchored.yaml': ANCHORED(s.name) }, s.folder);
      const launch = (...words) => {
        const args = [executable, ...words, s.folder, '--kubeconfig', cluster.kubeconfig];
        const child = cluster.track(start(node, args, { env: {} }));
        child.printed = { stdout: '', stderr: '' };
        for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (child.printed[name] += text));
        return child;
      };
      const finish = async (child) => ({ code: await child.exited, ...child.printed });

      expect(await finish(launch('plan'))).toEqual({
        code: 0,
        stdout: expect.stringContaining('+  second: shared'),
        stderr: '',
      });
      expect(await finish(launch('once'))).toEqual({
        code: 0,
        stdout: expect.stringContaining('3 created'),
        stderr: '',
      });
      expect((await cluster.api.get(s.configMap('anchored'))).data).toEqual({ first: 'shared', second: 'shared' });

      const address = `127.0.0.1:${await freePort()}`;
      const run = launch('run', '--listen', address);
      await eventually(async () => expect((await fetch(`http://${address}/readyz`)).status).toBe(200));
      await cluster.api.patch(kept, { data: { key: 'edited' } });
      await eventually(async () => {
        expect((await cluster.api.get(kept)).data).toEqual({ key: 'shipped' });
        expect(run.printed.stderr).toContain('kept updated: reverts');
        expect(await (await fetch(`http://${address}/metrics`)).text()).toMatch(/^kube_ensure_\w+\{.*updated.*\} 1$/m);
      });
      expect(await run.stop('SIGTERM')).toBe(0);
      // Such as a warning of Node.js itself.
      expect(run.printed.stderr.split('\n').filter((line) => line && !line.startsWith('{'))).toEqual([]);
    },
    400_000,
  );
}
