// Usage: node test/bench/bench.js [PART...]. It needs Linux and GNU time; docs/performance.md has the method.
import { startControlPlane } from '../support/control-plane.js';
import { benchApply } from './apply.js';
import { benchMerge } from './merge.js';
import { benchNamespaces } from './namespaces.js';
import { benchLimits, benchMemory, benchMigration, benchRepair } from './others.js';

const PAIR = ['kube-ensure', 'kubectl'];
const PARTS = {
  19: (cluster) => benchApply(cluster, { count: 19, rounds: 5, repeats: 3, tools: [...PAIR, 'helm'] }),
  1000: (cluster) => benchApply(cluster, { count: 1000, rounds: 5, tools: [...PAIR, 'helm', 'floor'] }),
  remote: (cluster) => benchApply(cluster, { count: 1000, rounds: 3, delayMs: 20, tools: PAIR }),
  10000: (cluster) => benchApply(cluster, { count: 10_000, rounds: 3, tools: [...PAIR, 'floor'] }),
  50000: (cluster) => benchApply(cluster, { count: 50_000, rounds: 1, tools: ['kube-ensure'] }),
  merge: benchMerge,
  namespaces: benchNamespaces,
  repair: benchRepair,
  memory: benchMemory,
  migration: benchMigration,
  limits: benchLimits,
};

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = wanted.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) {
  console.error(`There is no part "${unknown}". The parts are: ${Object.keys(PARTS).join(' ')}`);
  process.exit(2);
}
for (const name of wanted) {
  // The audit log is how requests are counted, so it is on where they are.
  const cluster = await startControlPlane({ audit: /^(\d+|remote|merge|namespaces)$/.test(name) });
  await PARTS[name](cluster).finally(() => cluster.stop());
}
