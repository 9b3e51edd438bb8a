import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { parseAllDocuments } from 'yaml';
import { admit, memory, podSpecOf, startPod } from '../support/kubelet.js';
import { range, withMetadata } from '../support/objects.js';
import { applyPrinted } from '../support/printed.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure, settings, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { commandsUnder, shell } from '../support/shell.js';
import { expectRepaired } from '../support/sidecar.js';

const cluster = useCluster();

/** Applies what `manifests` prints, and gives the workload as the cluster has it. */
async function deploy(folder, ...flags) {
  const { stdout } = await applyPrinted(cluster, ['manifests', folder, ...flags]);
  return cluster.api.get(parseAllDocuments(stdout).at(-1).toJS());
}

const start = (workload, options) => startPod(cluster, workload.metadata.namespace, podSpecOf(workload), options);

function hostFor(s, pod) {
  const securityContext = {
    ...{ runAsNonRoot: true, allowPrivilegeEscalation: false },
    ...{ seccompProfile: { type: 'RuntimeDefault' }, capabilities: { drop: ['ALL'] } },
  };
  const workload = s.deployment('app', {}, { securityContext, ports: [{ containerPort: 10270 }] });
  Object.assign(workload.spec.template.spec, pod);
  return `${writeFiles({ 'app.yaml': [s.make('v1', 'ServiceAccount', 'app'), workload] })}/app.yaml`;
}

test.each(
  [
    ['deployment', []],
    ['deployment', ['--image', 'kube-ensure:test']],
    ['job', []],
    ['sidecar', [], { serviceAccountName: 'app', automountServiceAccountToken: false }],
    ['init-container', [], { serviceAccountName: 'app' }],
    ['init-container', ['--image', 'kube-ensure:test'], {}],
  ].map(([form, flags, pod]) => ({ form, flags, pod })),
)('$form $flags is restricted, and keeps the bundle as the folder has it', async ({ form, flags, pod }) => {
  const s = await cluster.scenario();
  const folder = writeFiles({
    'bundle.yaml': [settings(s.name)],
    'mandatory/a.yaml': [s.configMap('a'), s.secret('token', { key: 'value' })],
    'more/suggested/b.yaml': [s.configMap('b')],
    'c.yaml': [withMetadata(s.configMap('c'), { namespace: undefined })],
  });
  const overrides = ['-n', s.name, '--default-tier', 'mandatory', '--bundle-version', '1.2.3'];
  const workload = await deploy(
    folder,
    '--form',
    form,
    ...flags,
    ...overrides,
    ...(pod ? ['--inject', hostFor(s, pod)] : []),
  );
  expect(await admit(cluster, podSpecOf(workload))).toBe(201);

  const requests = await cluster.recordRequests();
  const child = await start(workload);
  await child.started();
  if (child.exitCode === null) await expectRepaired(cluster, s.configMap('a'));
  expect(await child.stop('SIGTERM')).toBe(0);
  expect((await requests()).filter(({ code }) => code === 403)).toEqual([]);
  const { revision, entries } = await s.inventory();
  expect(revision).toBe((await kubeEnsure(['validate', folder, ...overrides, '-o', 'json'])).report.revision);
  expect(Object.fromEntries(entries.map(({ name, tier }) => [name, tier]))).toEqual({
    ...{ a: 'mandatory', token: 'mandatory' },
    ...{ b: 'suggested', c: 'mandatory' },
  });
});

test('a bundle in several parts is kept within the printed memory; a missing or damaged part prunes nothing', async () => {
  const s = await cluster.scenario();
  const large = range(6).map((index) =>
    s.configMap(`large-${index}`, { key: randomBytes(400_000).toString('base64') }),
  );
  s.ship(large);
  const job = await deploy(s.folder, '--form', 'job');
  expect(podSpecOf(job).volumes[0].projected.sources).toHaveLength(4);
  const child = await start(job, memory);
  await child.started();
  expect(memory.peakOf(child)).toBeLessThan(memory.limitOf(podSpecOf(job)));
  expect((await cluster.api.get(large[5])).data).toEqual(large[5].data);

  const flip = (file) => fs.writeFileSync(file, fs.readFileSync(file).fill(0, 1000, 1010));
  for (const [volume, ending, damage, message] of [
    ['etc', '.4-of-4', fs.rmSync, /part 4 of 4 of the packed bundle is missing: run `kube-ensure manifests` again/],
    ['etc', '.4-of-4', (file) => fs.truncateSync(file, 100), /the packed bundle is damaged/],
    ['etc', '.2-of-4', flip, /the packed bundle is damaged/],
    ['opt', 'kube-ensure.cjs.gz', flip, /the program does not match its digest/],
    ['opt', 'launch.cjs', (file) => fs.writeFileSync(file, 'process.exit(0)'), /the program does not match its digest/],
  ]) {
    const change = (root) => {
      const folder = path.join(root, volume, 'kube-ensure/..data');
      damage(
        path.join(
          folder,
          fs.readdirSync(folder).find((name) => name.endsWith(ending)),
        ),
      );
    };
    const broken = await start(job, { change });
    expect({ code: await broken.exited, lines: broken.output.stderr.trim().split('\n') }).toEqual({
      code: 2,
      lines: [expect.stringMatching(message)],
    });
  }
  expect(await s.configMapNames()).toHaveLength(6);
});

test('the next Job applies while the last is still there, and prunes', async () => {
  const s = await cluster.scenario();
  const first = s.ship([s.configMap('stays'), s.configMap('dropped')]);
  await (await start(await deploy(first, '--form', 'job'))).started();
  const second = s.ship([s.configMap('stays')], {}, writeFiles({}));
  await (await start(await deploy(second, '--form', 'job'))).started();
  expect(await s.configMapNames()).toEqual(['stays']);
});

test('dumps can be injected into, release after release, and an apply of the original undoes it', async () => {
  const s = await cluster.scenario();
  const fileOf = (manifest) => `${writeFiles({ 'a.yaml': [manifest] })}/a.yaml`;
  const apply = (manifest) => cluster.kubectl('apply', '--server-side', '-f', fileOf(manifest));
  const revise = (number) =>
    cluster.api.patch(
      s.deployment('app'),
      { metadata: { annotations: { 'deployment.kubernetes.io/revision': number } } },
      { manager: 'controller' },
    );
  await apply(s.deployment('app'));
  const dump = await revise('1');
  for (const release of ['2', '3']) {
    await deploy(s.ship([s.configMap(release)]), '--inject', fileOf(dump));
    await revise(release);
  }
  await apply(s.deployment('app'));
  expect(podSpecOf(await cluster.api.get(dump))).toEqual(podSpecOf(dump));

  const job = await cluster.api.create(s.job('job'));
  await cluster.api.delete(job);
  expect(podSpecOf(await deploy(s.folder, '--inject', fileOf(job))).initContainers).toHaveLength(1);
});

test("the manual's commands upgrade and roll back what manifests printed, and uninstall takes it away", async () => {
  const s = await cluster.scenario('platform');
  cluster.track(cluster.startControllers('deployment', 'garbagecollector'));
  const release = (number) => ({
    [`v${number}/bundle.yaml`]: [
      settings('platform', { version: `${number}.0.0` }),
      s.configMap('a', { v: `${number}` }),
    ],
  });
  const cwd = writeFiles({ ...release(1), ...release(2) });
  const [upgrade, rollBack] = commandsUnder('docs/deploy.md', 'Print the manifests instead')
    .trim()
    .split('\n')
    .slice(-2);
  let pod;
  async function rollOut(v) {
    const next = await start(await cluster.api.get(deployment));
    await next.started();
    await pod?.stop('SIGTERM');
    pod = next;
    await eventually(async () => expect((await cluster.api.get(s.configMap('a'))).data).toEqual({ v }));
  }
  const deployment = await deploy(`${cwd}/v1`);
  await rollOut('1');
  await shell(cluster, cwd, upgrade);
  await rollOut('2');
  await shell(cluster, cwd, rollBack);
  await rollOut('1');

  await pod.stop('SIGTERM');
  await shell(cluster, cwd, commandsUnder('docs/deploy.md', 'Uninstall'));
  const kinds = 'deployments,secrets,sa,cm,roles,rolebindings,clusterroles,clusterrolebindings';
  expect(await cluster.kubectl('get', kinds, '-A', '-o', 'name')).not.toContain('platform');
  expect(await s.configMapNames()).toEqual([]);
});
