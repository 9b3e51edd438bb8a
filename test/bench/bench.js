// Usage: node test/bench/bench.js [PART...]. It needs Linux and GNU time; docs/performance.md has the method.
import { startControlPlane } from '../support/control-plane.js';
import { benchApply } from './apply.js';
import { benchCorpus } from './corpus.js';
import { benchEdits } from './edits.js';
import { benchHangs } from './hangs.js';
import { benchLimits } from './limits.js';
import { benchMemory } from './memory.js';
import { benchMerge } from './merge.js';
import { benchMigration } from './migration.js';
import { benchNamespaces } from './namespaces.js';
import { benchRepair } from './repair.js';
import { benchState } from './state.js';

/** The audit log is how requests are counted, so it is on where they are. */
function onServer(bench, { audit = false } = {}) {
  return async () => {
    const cluster = await startControlPlane({ audit });
    await bench(cluster).finally(() => cluster.stop());
  };
}
const apply = (options) => onServer((cluster) => benchApply(cluster, options), { audit: true });

const PAIR = ['kube-ensure', 'kubectl'];
const PARTS = {
  edits: onServer(benchEdits),
  corpus: benchCorpus,
  19: apply({ count: 19, rounds: 15, repeats: 2, tools: [...PAIR, 'helm'] }),
  1000: apply({ count: 1000, rounds: 5, tools: [...PAIR, 'helm', 'floor'] }),
  remote: apply({ count: 1000, rounds: 3, delayMs: 20, tools: PAIR }),
  10000: apply({ count: 10_000, rounds: 3, tools: [...PAIR, 'floor'] }),
  50000: apply({ count: 50_000, rounds: 1, tools: ['kube-ensure'] }),
  merge: onServer(benchMerge, { audit: true }),
  namespaces: benchNamespaces,
  state: onServer(benchState),
  repair: onServer(benchRepair),
  hangs: onServer(benchHangs),
  memory: onServer(benchMemory),
  migration: onServer(benchMigration),
  limits: onServer(benchLimits),
};

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = wanted.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) {
  console.error(`There is no part "${unknown}". The parts are: ${Object.keys(PARTS).join(' ')}`);
  process.exit(2);
}
for (const name of wanted) await PARTS[name]();
