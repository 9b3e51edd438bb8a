import fs from 'node:fs';
import path from 'node:path';
import { object } from './objects.js';
import { eventually, freePort, scratchFolder, start } from './processes.js';
import { EXECUTABLE, launch, mountConfigMap } from './product.js';

/** What a kubelet does for one container, without being one. */

const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

export const podSpecOf = ({ spec }) => (spec.jobTemplate ?? { spec }).spec.template?.spec ?? spec;
export const containerOf = (spec) =>
  [...(spec.initContainers ?? []), ...spec.containers].find(({ name }) => name === 'kube-ensure');

/** Lays the container's volumes out from the objects in the cluster, its token among them. Gives `mountPath` and `folder` of each. */
export async function layOutVolumes(cluster, namespace, spec, container = containerOf(spec)) {
  const tokens = `/api/v1/namespaces/${namespace}/serviceaccounts/${spec.serviceAccountName}/token`;
  const token = async () => (await cluster.api.send('POST', tokens, { spec: {} })).status.token;
  async function dataOf(kind, name, decode) {
    const live = await cluster.api.get(object('v1', kind, name, { metadata: { namespace } }));
    if (!live) throw new Error(`the pod cannot start: there is no ${kind} ${namespace}/${name}`);
    return Object.fromEntries(Object.entries(live.data ?? {}).map(([key, value]) => [key, decode(value)]));
  }
  async function filesOf({ projected, secret, configMap, serviceAccountToken, emptyDir }) {
    if (emptyDir) return {};
    if (projected) return Object.assign({}, ...(await Promise.all(projected.sources.map(filesOf))));
    if (secret) return dataOf('Secret', secret.name ?? secret.secretName, (value) => Buffer.from(value, 'base64'));
    if (serviceAccountToken) return { [serviceAccountToken.path]: await token() };
    // No controller runs to publish it.
    if (configMap.name === 'kube-root-ca.crt') return { 'ca.crt': cluster.serving.cert };
    return dataOf('ConfigMap', configMap.name, String);
  }

  const mounts = [];
  for (const { name, mountPath } of container.volumeMounts) {
    const files = await filesOf(spec.volumes.find((volume) => volume.name === name));
    mounts.push({ mountPath, folder: mountConfigMap(files) });
  }
  if (spec.automountServiceAccountToken !== false && !mounts.some(({ mountPath }) => mountPath === TOKEN_PATH))
    mounts.push({
      mountPath: TOKEN_PATH,
      folder: mountConfigMap({ token: await token(), 'ca.crt': cluster.serving.cert }),
    });
  return mounts;
}

/** Runs the container's own command, with its paths under `root` and its port on loopback. */
export async function startContainer(cluster, container, root, { nodeFlags } = {}) {
  const port = await freePort();
  const [program, ...words] = [...(container.command ?? ['node', EXECUTABLE]), ...container.args].map((word) =>
    word === EXECUTABLE
      ? word
      : word
          .replaceAll('$$', '$')
          .replace(/(?<=^|=)\//, `${root}/`)
          .replace(/(?<=--listen=)[^/]*$/, `127.0.0.1:${port}`),
  );
  expect(program).toBe('node');
  const env = {
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: `${cluster.port}`,
    ...Object.fromEntries((container.env ?? []).map(({ name, value }) => [name, value])),
    KUBE_ENSURE_SERVICE_ACCOUNT_DIR: root + TOKEN_PATH,
  };
  const child = cluster.track(launch(words.slice(1), { executable: words[0], env, nodeFlags }));

  /** The status that a probe gets. It must name the port that the container listens on. */
  async function probe({ httpGet, exec }) {
    if (exec) {
      const probing = start(
        process.execPath,
        exec.command.slice(1).map((word) => word.replace(/^\//, `${root}/`)),
      );
      return (await probing.exited) === 0 ? 200 : 503;
    }
    const number = container.ports?.find(({ name }) => name === httpGet.port)?.containerPort ?? httpGet.port;
    expect(container.args).toContain(`--listen=${httpGet.host ?? ''}:${number}`);
    return (await fetch(`http://127.0.0.1:${port}${httpGet.path}`)).status;
  }
  /** Waits until a pod's other containers would start, and every probe passes. */
  async function started() {
    const probes = [container.startupProbe, container.readinessProbe, container.livenessProbe].filter(Boolean);
    if (probes.length === 0) await child.exited;
    await eventually(async () => {
      for (const each of child.exitCode === null ? probes : []) expect(await probe(each)).toBe(200);
    }, 120_000);
    expect({ code: child.exitCode, stderr: child.output.stderr }).toMatchObject({ code: probes.length > 0 ? null : 0 });
  }
  return Object.assign(child, { started, probe });
}

/** Starts kube-ensure's container of a pod. `change` may tamper with the volumes first. */
export async function startPod(cluster, namespace, spec, { change, ...options } = {}) {
  const root = rootWith(await layOutVolumes(cluster, namespace, spec));
  await change?.(root);
  return Object.assign(await startContainer(cluster, containerOf(spec), root, options), { root });
}

/** The status of a dry-run creation of the pod, in a namespace that enforces the restricted level. */
export async function admit(cluster, spec) {
  const metadata = { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } };
  await cluster.api.apply(object('v1', 'Namespace', 'restricted', { metadata }), 'test');
  const pod = object('v1', 'Pod', 'pod', { spec });
  return (
    await cluster.api.request('POST', '/api/v1/namespaces/restricted/pods?dryRun=All&fieldValidation=Strict', pod)
  ).status;
}

/** Node.js flags with which a process prints its peak memory as it ends, and the way to read that and the limit in MiB. */
export const memory = {
  nodeFlags: ['--import', 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))'],
  peakOf: ({ output }) => Number(output.stdout.trim().split('\n').at(-1)) / 1024,
  limitOf: (spec) => Number(/^(\d+)Mi$/.exec(containerOf(spec).resources.limits.memory)[1]),
};

/** A folder that stands for the container's root, with the volumes linked in. */
export function rootWith(mounts) {
  const root = scratchFolder();
  for (const { mountPath, folder } of mounts) {
    fs.mkdirSync(path.dirname(root + mountPath), { recursive: true });
    fs.symlinkSync(folder, root + mountPath);
  }
  return root;
}
