import { objectsIn } from '../objects.js';

const { make } = objectsIn('kube-ensure');
const KINDS = [make('v1', 'ConfigMap'), make('v1', 'Secret'), make('coordination.k8s.io/v1', 'Lease')];

/** The ConfigMaps, Secrets and Leases of the state namespace, where nobody but kube-ensure writes. */
export async function readStoredState(api) {
  const [configMaps, secrets, leases] = await Promise.all(KINDS.map((kind) => api.list(kind)));
  return { configMaps, secrets, leases };
}

/** What must stay flat: the resources of one instance, and the stored state of all. */
export async function measureFootprint(api, { instances: [{ run }], limitMib }) {
  const stored = Object.values(await readStoredState(api)).flat();
  return {
    mib: (await run.metric('process_resident_memory_bytes')) / 2 ** 20,
    limitMib,
    sockets: await run.metric('nodejs_active_resources', '"TCPSocketWrap"'),
    files: await run.metric('process_open_fds'),
    timers: await run.metric('nodejs_active_resources', '"Timeout"'),
    storedObjects: stored.length,
    storedKib: Buffer.byteLength(JSON.stringify(stored)) / 1024,
  };
}
