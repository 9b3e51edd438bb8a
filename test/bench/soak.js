// Usage: node test/bench/soak.js [MINUTES] [SEED]
import assert from 'node:assert/strict';
import { startControlPlane } from '../support/control-plane.js';
import { range } from '../support/objects.js';
import { soak } from '../support/soak.js';
import { median, printTable } from './measure.js';

const [minutes = 20, seed = 1] = process.argv.slice(2).map(Number);
assert.ok(minutes > 0 && minutes <= 24 * 60 && Number.isInteger(seed), 'usage: soak.js [MINUTES] [SEED]');

const samples = [];
function onRound(sample) {
  samples.push(sample);
  console.error(
    Object.entries(sample)
      .map(([name, value]) => `${name} ${value.toFixed(0)}`)
      .join(', '),
  );
}
const cluster = await startControlPlane({ audit: false });
const tally = await soak(cluster, {
  seed,
  count: 1000,
  durationMs: minutes * 60_000,
  roundMs: 10_000,
  onRound,
}).finally(() => cluster.stop());
console.log(`Every invariant held through: ${JSON.stringify(tally)}`);

const FIELDS = ['mib', 'sockets', 'files', 'timers'];
const quarters = range(4).map((index) =>
  samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4),
);
const medians = quarters.map((quarter) =>
  FIELDS.map((field) => Math.round(median(quarter.map((sample) => sample[field])))),
);
printTable(
  ['Quarter', 'Resident MiB', 'Active sockets', 'Open files', 'Timers'],
  medians.map((values, index) => [index + 1, ...values]),
);
// The first quarter is warm-up.
for (const [index, field] of FIELDS.entries())
  assert.ok(medians[3][index] <= 1.15 * medians[1][index] + 10, `${field} grew`);
