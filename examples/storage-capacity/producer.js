// Usage: node producer.js POOLS OUT [SECONDS]
// Writes one CSIStorageCapacity into OUT for each folder POOLS/NODE/CLASS. It never talks to the cluster.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const MIB = 2 ** 20;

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

/** @type {(node: string, storageClass: string, mib: number) => { metadata: { name: string } }} */
const capacityOf = (node, storageClass, mib) => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'CSIStorageCapacity',
  // The node and the class are immutable, so they make the name.
  metadata: { name: `pool-${createHash('sha256').update(`${node}/${storageClass}`).digest('hex').slice(0, 12)}` },
  storageClassName: storageClass,
  nodeTopology: { matchLabels: { 'kubernetes.io/hostname': node } },
  capacity: `${mib}Mi`,
});

/** @type {(pools: string, out: string) => void} */
function publish(pools, out) {
  const wanted = new Map();
  for (const node of foldersIn(pools)) {
    for (const storageClass of foldersIn(path.join(pools, node))) {
      const capacity = capacityOf(node, storageClass, freeMib(path.join(pools, node, storageClass)));
      wanted.set(`${capacity.metadata.name}.json`, `${JSON.stringify(capacity, undefined, 2)}\n`);
    }
  }
  for (const [name, text] of wanted) {
    const file = path.join(out, name);
    if (fs.existsSync(file) && fs.readFileSync(file, 'utf8') === text) continue;
    // kube-ensure skips hidden files, so it never sees half of one.
    fs.writeFileSync(path.join(out, '.partial'), text);
    fs.renameSync(path.join(out, '.partial'), file);
  }
  for (const name of fs.readdirSync(out)) {
    if (/^pool-[\da-f]{12}\.json$/.test(name) && !wanted.has(name)) fs.rmSync(path.join(out, name));
  }
}

const [pools, out, seconds = '10'] = process.argv.slice(2);
if (!pools || !out || !(Number(seconds) > 0)) {
  console.error('usage: node producer.js POOLS OUT [SECONDS]');
  process.exit(2);
}
fs.mkdirSync(out, { recursive: true });
for (;;) {
  try {
    publish(pools, out);
  } catch (error) {
    console.error(`the last figures stay in force: ${error.message}`);
  }
  await sleep(Number(seconds) * 1000);
}
