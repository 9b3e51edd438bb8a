import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { findRunc } from './binaries.js';
import { start } from './processes.js';
import { writeFiles } from './product.js';

// Some of what a runtime grants unless the pod drops it.
const DEFAULT_CAPABILITIES = ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'SETGID', 'SETUID', 'NET_BIND_SERVICE', 'KILL'];

export function bytesOf(quantity) {
  const [, count, unit] = quantity.match(/^(\d+)(Ki|Mi|Gi)$/);
  return count * 1024 ** (['Ki', 'Mi', 'Gi'].indexOf(unit) + 1);
}

function valueOf({ name, value }) {
  if (value === undefined) throw new Error(`the variable ${name} needs a kubelet to give it a value`);
  return value;
}

/** Every restriction comes from the pod or the image, so one that they lack is also missing in the container. */
function runtimeConfig({ image, pod, container, volumes, env, hostname }) {
  const security = { ...pod.securityContext, ...container.securityContext };
  const [uid, gid = 0] = (image.config.User || '0').split(':').map(Number);
  const dropped = security.capabilities?.drop ?? [];
  const capabilities = DEFAULT_CAPABILITIES.filter((name) => !dropped.includes('ALL') && !dropped.includes(name))
    .concat(security.capabilities?.add ?? [])
    .map((name) => `CAP_${name}`);
  const args = container.args ?? (container.command ? [] : image.config.Cmd);
  const memory = container.resources?.limits?.memory;

  return {
    ociVersion: '1.0.2',
    hostname,
    root: { path: image.root, readonly: security.readOnlyRootFilesystem === true },
    process: {
      args: [...(container.command ?? image.config.Entrypoint ?? []), ...args],
      cwd: container.workingDir || image.config.WorkingDir || '/',
      env: [
        ...image.config.Env,
        ...Object.entries({ HOSTNAME: hostname, ...env }).map(([name, value]) => `${name}=${value}`),
        ...(container.env ?? []).map((variable) => `${variable.name}=${valueOf(variable)}`),
      ],
      user: { uid: security.runAsUser ?? uid, gid: security.runAsGroup ?? gid },
      noNewPrivileges: security.allowPrivilegeEscalation === false,
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    },
    mounts: [
      { destination: '/proc', type: 'proc', source: 'proc' },
      { destination: '/dev', type: 'tmpfs', source: 'tmpfs', options: ['nosuid', 'mode=755'] },
      { destination: '/sys', type: 'sysfs', source: 'sysfs', options: ['ro'] },
      // Node.js sizes its heap by the limit that it finds here.
      { destination: '/sys/fs/cgroup', type: 'cgroup', source: 'cgroup', options: ['ro'] },
      // A kubelet mounts Secrets and projected volumes read-only, whatever the pod says.
      ...volumes.map(({ mountPath, folder }) => ({
        destination: mountPath,
        type: 'bind',
        source: folder,
        options: ['bind', 'ro'],
      })),
    ],
    linux: {
      // The network is the host's, where the API server listens on loopback.
      namespaces: ['pid', 'mount', 'ipc', 'uts', 'cgroup'].map((type) => ({ type })),
      resources: memory && { memory: { limit: bytesOf(memory) } },
    },
  };
}

/** Runs one container of a pod with runc. It cannot outlive this process. */
export function runContainer(parts) {
  const runc = findRunc();
  const id = `kube-ensure-test-${randomUUID()}`;
  const bundle = writeFiles({ 'config.json': JSON.stringify(runtimeConfig({ ...parts, hostname: id })) });
  const command = async (...words) => (await promisify(execFile)(runc, words)).stdout;

  // Killing runc would leave the container running. This shell's standard input closes however this process ends.
  const remover = spawn('sh', ['-c', 'read -r _; exec "$0" delete --force "$1"', runc, id], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  const removed = once(remover, 'close');
  const child = start(runc, ['run', '--bundle', bundle, id], { stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));

  return {
    output,
    exited: child.exited,
    exec: (...words) => command('exec', id, ...words),
    signal: (name) => command('kill', id, name),
    async stop() {
      remover.stdin.end();
      await removed;
      await child.stop();
    },
  };
}
