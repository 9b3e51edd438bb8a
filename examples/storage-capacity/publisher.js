// Usage: node publisher.js POOLS [PORT] [SECONDS]
// Keeps one CSIStorageCapacity in the cluster for each folder POOLS/NODE/CLASS, and serves /metrics on PORT.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeConfig } from '@kubernetes/client-node';
import { createBundle, keep } from 'kube-ensure';
import { pino } from 'pino';
import { Counter, Registry } from 'prom-client';

const MIB = 2 ** 20;
const DRIVER = 'folders.example.com';
const SETTINGS = { name: 'storage-capacity', namespace: 'local-storage', defaultTier: 'mandatory' };

const DRIVER_OBJECTS = [
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'CSIDriver',
    metadata: { name: DRIVER },
    // storageCapacity makes the scheduler look at CSIStorageCapacity objects.
    spec: { attachRequired: false, storageCapacity: true },
  },
  ...['fast', 'bulk'].map((name) => ({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name },
    provisioner: DRIVER,
    volumeBindingMode: 'WaitForFirstConsumer',
  })),
];

/** @type {(folder: string) => string[]} */
const foldersIn = (folder) =>
  fs
    .readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => name);

/**
 * The file system's free space, or less if the pool has a file `quota` with a size in MiB.
 * @type {(pool: string) => number}
 */
function freeMib(pool) {
  const { bavail, bsize } = fs.statfsSync(pool);
  const quotaFile = path.join(pool, 'quota');
  const quota = fs.existsSync(quotaFile) ? Number(fs.readFileSync(quotaFile, 'utf8')) : Infinity;
  if (Number.isNaN(quota)) throw new Error(`${quotaFile} must hold a number of MiB`);
  const volumes = fs.readdirSync(pool, { recursive: true }).filter((name) => name !== 'quota');
  const used = volumes.reduce((sum, name) => sum + fs.lstatSync(path.join(pool, name)).size, 0);
  const free = Math.max(0, Math.floor(Math.min(bavail * bsize, quota * MIB - used) / MIB));
  // Two digits are enough to schedule by, and keep every small write on the disk from becoming one to the cluster.
  return free - (free % 10 ** Math.max(0, String(free).length - 2));
}

/** @type {(node: string, storageClass: string, mib: number) => object} */
const capacityOf = (node, storageClass, mib) => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'CSIStorageCapacity',
  // The node and the class are immutable, so they make the name.
  metadata: { name: `pool-${createHash('sha256').update(`${node}/${storageClass}`).digest('hex').slice(0, 12)}` },
  storageClassName: storageClass,
  nodeTopology: { matchLabels: { 'kubernetes.io/hostname': node } },
  capacity: `${mib}Mi`,
});

/** @type {(pools: string) => import('kube-ensure').Bundle} */
function scan(pools) {
  const capacities = foldersIn(pools).flatMap((node) =>
    foldersIn(path.join(pools, node)).map((storageClass) =>
      capacityOf(node, storageClass, freeMib(path.join(pools, node, storageClass))),
    ),
  );
  return createBundle([...DRIVER_OBJECTS, ...capacities], SETTINGS);
}

const [pools, port = '8080', seconds = '10'] = process.argv.slice(2);
if (!pools || !/^\d+$/.test(port) || !(Number(seconds) > 0)) {
  console.error('usage: node publisher.js POOLS [PORT] [SECONDS]');
  process.exit(2);
}

const logger = pino(process.stderr);
const registry = new Registry();
const failedScans = new Counter({
  name: 'storage_capacity_failed_scans_total',
  help: 'Times that the pools could not be read.',
  registers: [registry],
});
const server = http.createServer(async (request, response) => {
  if (request.url !== '/metrics') response.writeHead(404).end();
  else response.setHeader('content-type', registry.contentType).end(await registry.metrics());
});
server.listen(Number(port), '127.0.0.1');

const stopping = new AbortController();
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stopping.abort());

/** An error that left this generator would stop `keep`, so a failed scan is only logged. */
async function* updates() {
  for (;;) {
    await sleep(Number(seconds) * 1000, undefined, { signal: stopping.signal });
    try {
      yield scan(pools);
    } catch (error) {
      failedScans.inc();
      logger.error(`the last figures stay in force: ${error.message}`);
    }
  }
}

try {
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromDefault();
  await keep(scan(pools), {
    kubeConfig,
    updates: updates(),
    owner: 'Deployment/local-storage/driver',
    // Whole nodes come and go.
    allowMassPrune: true,
    signal: stopping.signal,
    registry,
    logger,
  });
} catch (error) {
  logger.error(error.message);
  process.exitCode = 1;
} finally {
  stopping.abort();
  server.close().closeAllConnections();
}
