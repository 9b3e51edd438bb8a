import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { addBaseImage, BASE_IMAGE, NODE_RELEASE } from '../support/base-image.js';
import { createImageStore } from '../support/image-store.js';
import { containerOf, layOutVolumes, podSpecOf } from '../support/kubelet.js';
import { mandatory } from '../support/objects.js';
import { applyPrinted } from '../support/printed.js';
import { eventually, freePort } from '../support/processes.js';
import { bytesOf, runContainer } from '../support/runtime.js';
import { useCluster } from '../support/scenario.js';

const IMAGE = 'kube-ensure:test';
const INSPECT = fs.readFileSync(new URL('inspect.js', import.meta.url), 'utf8');

const images = {};
beforeAll(async () => {
  const store = createImageStore();
  await addBaseImage(store);
  await store.make(IMAGE);
  for (const name of [BASE_IMAGE, IMAGE]) images[name] = await store.unpack(name);
}, 400_000);

const cluster = useCluster();

/** Applies what `manifests` prints, and runs the container of the workload as the cluster then has it. */
async function deploy(s, flags) {
  const { report } = await applyPrinted(cluster, ['manifests', s.folder, ...flags, '-o', 'json']);
  const workload = await cluster.api.get(report.items.find(({ kind }) => ['Deployment', 'Job'].includes(kind)));
  const pod = podSpecOf(workload);
  const container = containerOf(pod);
  const volumes = await layOutVolumes(cluster, workload.metadata.namespace, pod, container);
  // As a kubelet leaves them by default. Scratch folders are for their owner alone.
  execFileSync('chmod', ['-R', 'a+rX', ...volumes.map(({ folder }) => folder)]);

  const address = `127.0.0.1:${await freePort()}`;
  const args = container.args.map((word) => word.replace(/^--listen=.*/, `--listen=${address}`));
  const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: cluster.port };
  const running = cluster.track(
    runContainer({
      image: images[container.image.replace('docker.io/library/', '')],
      pod,
      container: { ...container, args },
      volumes,
      env,
    }),
  );
  const probe = ({ httpGet }) =>
    fetch(`http://${address}${httpGet.path}`).then(
      ({ status }) => status,
      () => `no answer:\n${running.output.stderr}`,
    );
  return { ...running, container, probe };
}

/** The users that created an object, by the server's audit log. */
function creatorsOf({ metadata }) {
  const lines = fs.readFileSync(`${cluster.folder}/audit-${cluster.port}.log`, 'utf8').split('\n').slice(0, -1);
  const creations = lines
    .map((line) => JSON.parse(line))
    .filter(({ responseStatus }) => responseStatus?.code === 201)
    .filter(({ objectRef }) => objectRef?.namespace === metadata.namespace && objectRef.name === metadata.name);
  return new Set(creations.map(({ user }) => user.username));
}

test('the image is not root where a pod names no user', () => {
  expect(images[IMAGE].config.User).toBe('65532:65532');
});

describe.each([
  { form: 'the image', flags: ['--image', IMAGE], command: ['node', '/opt/kube-ensure/dist/kube-ensure.cjs', 'run'] },
  { form: 'the program on the Node.js image', flags: [], command: ['node', '-e', expect.stringContaining('digest')] },
])('$form', ({ flags, command }) => {
  test('keeps a bundle in place within the restrictions of its pod, and ends on SIGTERM', async () => {
    const s = await cluster.scenario();
    const kept = mandatory(s.configMap('kept'));
    s.ship([kept]);
    const { container, probe, exec, signal, exited, output } = await deploy(s, flags);

    for (const name of ['startupProbe', 'readinessProbe', 'livenessProbe'])
      await eventually(async () => expect(await probe(container[name])).toBe(200));

    expect(JSON.parse(await exec('node', '--input-type=module', '--eval', INSPECT))).toEqual({
      command,
      node: NODE_RELEASE,
      uid: 65532,
      gid: 65532,
      capabilities: [0, 0, 0],
      noNewPrivileges: true,
      writing: ['EROFS', 'EROFS'],
      memoryLimit: bytesOf(container.resources.limits.memory),
    });

    const { uid } = (await cluster.api.get(kept)).metadata;
    await cluster.api.delete(kept);
    const back = await eventually(async () => {
      const live = await cluster.api.get(kept);
      expect(live?.data).toEqual({ key: 'shipped' });
      return live;
    });
    expect(back.metadata.uid).not.toBe(uid);
    await eventually(() =>
      expect(creatorsOf(kept)).toEqual(new Set([`system:serviceaccount:kube-ensure:kube-ensure-${s.name}`])),
    );

    // The first process gets no default action for a signal, so only its own handler can end it.
    await signal('TERM');
    expect(await exited).toBe(0);
    // Such as a warning of Node.js itself.
    expect(output.stderr.split('\n').filter((line) => line && !line.startsWith('{'))).toEqual([]);
  });

  test('installs a bundle as a Job', async () => {
    const s = await cluster.scenario();
    s.ship([s.configMap('installed')]);
    const { exited, output } = await deploy(s, [...flags, '--form', 'job']);
    expect({ code: await exited, ...output }).toMatchObject({ code: 0 });
    expect((await cluster.api.get(s.configMap('installed'))).data).toEqual({ key: 'shipped' });
  });
});
