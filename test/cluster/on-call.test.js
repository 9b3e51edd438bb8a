// The night that docs/on-call.md is for, with kubectl and the executable alone.
import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { mandatory } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

test('a hot-fix is undone, found again, held through a restart and a release, and let go', async () => {
  const s = await cluster.scenario('agents');
  const release = (version, image) =>
    s.ship([mandatory(s.daemonSet('agent', {}, { image })), s.configMap('settings', { version })], {
      version,
      warnOnEdit: true,
    });
  const startBoth = () => Promise.all([1, 2].map(async () => (await s.run()).ready()));
  const kubectl = (...words) =>
    promisify(execFile)(path.join(cluster.bin, 'kubectl'), [
      `--kubeconfig=${cluster.adminKubeconfig}`,
      `--cache-dir=${cluster.folder}/kubectl`,
      '-n',
      'agents',
      ...words,
    ]);
  const get = async (name, field) => (await kubectl('get', name, '-o', `jsonpath={${field}}`)).stdout;
  const image = () => get('ds/agent', '.spec.template.spec.containers[0].image');
  const run = (...words) => kubeEnsure([...words, '--kubeconfig', cluster.adminKubeconfig]);

  release('1.0.0', 'agent:1');
  const instances = await startBoth();
  expect((await run('list')).stdout).toMatch(/agents .*1\.0\.0/);
  // The server takes a moment to load a new policy.
  await eventually(async () =>
    expect((await kubectl('set', 'image', 'ds/agent', 'main=x', '--dry-run=server')).stderr).toContain('Warning'),
  );

  expect((await kubectl('set', 'image', 'ds/agent', 'main=agent:hot-fix')).stderr).toMatch(
    /Warning:.*kube-ensure pause/,
  );
  await eventually(async () => expect(await image()).toBe('agent:1'));
  const record = await eventually(async () => {
    const [newest] = (await run('history', '-o', 'json')).report.records;
    expect(newest).toMatchObject({ type: 'overwritten', kind: 'DaemonSet', name: 'agent', manager: 'kubectl-set' });
    return newest;
  });
  expect((await run('history', record.id)).stdout).toContain('agent:hot-fix');
  const refused = await run('undo', record.id);
  expect({ isRefused: refused.code !== 0, stderr: refused.stderr }).toEqual({
    isRefused: true,
    stderr: expect.stringContaining('pause'),
  });

  expect(await run('pause', '--for', '2h', '--reason', 'incident 7', 'ds/agent', '-n', 'agents')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('2 of 2 running instances'),
  });
  expect((await run('undo', record.id)).code).toBe(0);
  expect(await image()).toBe('agent:hot-fix');

  await Promise.all(instances.map((instance) => instance.stop('SIGTERM')));
  await startBoth();
  release('1.1.0', 'agent:2');
  await eventually(async () => expect(await get('cm/settings', '.data.version')).toBe('1.1.0'));
  expect((await run('status')).stdout).toContain('incident 7');
  expect(await image()).toBe('agent:hot-fix');

  // The two hours, cut short.
  await run('pause', '--for', '2s', '--reason', 'incident 7', 'ds/agent');
  await eventually(async () => expect(await image()).toBe('agent:2'));
  await eventually(async () => expect((await run('status', '--exit-code')).code).toBe(0));
  await eventually(async () =>
    expect(await s.events()).toEqual(expect.arrayContaining(['Paused agent', 'Repaired agent', 'Resumed agent'])),
  );
});
