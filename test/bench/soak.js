// Usage: node test/bench/soak.js [MINUTES] [SEED]
import assert from 'node:assert/strict';
import { startControlPlane } from '../support/control-plane.js';
import { range } from '../support/objects.js';
import { soak } from '../support/soak/soak.js';
import { median, memoryMib, printTable } from './measure.js';

const [minutes = 20, seed = 1] = process.argv.slice(2).map(Number);
assert.ok(minutes > 0 && minutes <= 24 * 60 && Number.isInteger(seed), 'usage: soak.js [MINUTES] [SEED]');

/** `slack` is how much a median may grow, beyond 15%. */
const COLUMNS = [
  { field: 'mib', title: 'Resident MiB', slack: 10 },
  { field: 'sockets', title: 'Active sockets', slack: 10 },
  { field: 'files', title: 'Open files', slack: 10 },
  { field: 'timers', title: 'Timers', slack: 10 },
  { field: 'storedObjects', title: 'Stored objects', slack: 2 },
  { field: 'storedKib', title: 'Stored KiB', slack: 10 },
];

const samples = [];
let peakMib = 0;
function onRound(sample, upheavals, instances) {
  peakMib = Math.max(peakMib, ...instances.map(({ run }) => memoryMib(run.pid, 'VmHWM')));
  samples.push(sample);
  const figures = Object.entries(sample).map(([name, value]) => `${name} ${value.toFixed(0)}`);
  console.error(`${figures.join(', ')} (${upheavals.join(', ')})`);
}
function onFailure(logs) {
  for (const [index, log] of logs.entries())
    console.error(`\nThe log of instance ${index + 1} ends:\n${log.slice(-5000)}`);
}

const cluster = await startControlPlane({ audit: false });
const tally = await soak(cluster, {
  seed,
  count: 1000,
  durationMs: minutes * 60_000,
  roundMs: 10_000,
  intervalMs: 10_000,
  // The stored manifests grow until there are 10 revisions.
  warmUpReleases: 10,
  onRound,
  onFailure,
}).finally(() => cluster.stop());
const counts = Object.entries(tally).map(([name, count]) => `${count} ${name}`);
console.log(`Every invariant held through ${counts.join(', ')}.`);

const quarters = range(4).map((index) =>
  samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4),
);
const medians = quarters.map((quarter) =>
  COLUMNS.map(({ field }) => Math.round(median(quarter.map((sample) => sample[field])))),
);
printTable(
  ['Quarter', ...COLUMNS.map(({ title }) => title)],
  medians.map((values, index) => [index + 1, ...values]),
);
const { limitMib } = samples[0];
console.log(
  `\nThe peak of any instance was ${peakMib.toFixed(0)} MiB, and \`manifests\` prints a limit of ${limitMib}.`,
);
assert.ok(peakMib < limitMib, 'the peak is above the limit');
// The first quarter is warm-up.
for (const [index, { title, slack }] of COLUMNS.entries())
  assert.ok(medians[3][index] <= 1.15 * medians[1][index] + slack, `${title} grew`);
