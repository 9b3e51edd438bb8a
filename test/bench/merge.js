import assert from 'node:assert/strict';
import pLimit from 'p-limit';
import { CONFLICTS, namespace, objectsIn, range, switchOf } from '../support/objects.js';
import { EXECUTABLE, settings, writeFiles } from '../support/product.js';
import { asFiles, baseline, median, printTable, timed } from './measure.js';

/** A bundle under `merge`, and a `once` of it that is timed and has its requests counted. */
async function bundleIn(cluster, name) {
  await cluster.api.create(namespace(name));
  const folder = writeFiles({ 'bundle.yaml': [settings(name, { autoupdate: 'merge' })] });
  return {
    ship: (objects) => writeFiles(asFiles(objects), folder),
    async once() {
      const requests = await cluster.recordRequests();
      const measured = await timed(process.execPath, [EXECUTABLE, 'once', folder, '--kubeconfig', cluster.kubeconfig]);
      const seen = await requests();
      const dryRuns = seen.filter(({ dryRun }) => dryRun).length;
      const reads = seen.filter(({ isRead }) => isRead).length;
      return { ...measured, reads, dryRuns, writes: seen.length - reads - dryRuns };
    },
  };
}

function rowOf(work, samples) {
  const middle = (field) => median(samples.map((sample) => sample[field]));
  return [work, middle('seconds').toFixed(2), ...['reads', 'dryRuns', 'writes'].map(middle), middle('mib').toFixed(0)];
}

async function repeat(times, measure) {
  const samples = [];
  for (const round of range(times)) samples.push(await measure(round));
  return samples;
}

/** The operator edits one label of every object, and each release changes another. */
async function benchObjects(cluster, count) {
  const { ship, once } = await bundleIn(cluster, 'merge');
  const objects = baseline('merge', count);
  const upgrade = (release) => {
    ship(
      objects.map((item) => ({
        ...item,
        metadata: { ...item.metadata, labels: { ...item.metadata.labels, release } },
      })),
    );
    return once();
  };
  await upgrade('first');
  const rows = [
    rowOf(`${count} without edits, at rest`, await repeat(5, once)),
    rowOf(`${count} without edits, all upgraded`, await repeat(3, (round) => upgrade(`plain-${round}`))),
  ];
  await pLimit(16).map(objects, (item) => cluster.api.patch(item, { metadata: { labels: { team: 'mine' } } }));
  rows.push(
    rowOf(`${count} with new edits`, [await once()]),
    rowOf(`${count} with edits, at rest`, await repeat(5, once)),
    rowOf(`${count} with edits, all upgraded`, await repeat(3, (round) => upgrade(`edited-${round}`))),
  );
  const merged = await Promise.all(
    objects.slice(0, 4).map((kind) => cluster.api.list(kind, 'labelSelector=team=mine,release=edited-2')),
  );
  assert.equal(merged.flat().length, count);
  return rows;
}

/** Each side changes 100 lines, spread over the text. */
async function benchText(cluster, name, lineCount, { isEdited, conflicts }) {
  const { ship, once } = await bundleIn(cluster, name);
  const step = lineCount / 100;
  const textOf = (theirs, mine) =>
    range(lineCount)
      .map((line) => `k${line}=${{ 0: theirs, [step / 2]: mine }[line % step] ?? 'x'}\n`)
      .join('');
  const holding = (text) => objectsIn(name).configMap('text', { text });
  const mine = isEdited ? 'mine' : 'x';
  ship([holding(textOf('first', 'x'))]);
  await once();
  await cluster.api.patch(holding(), { data: { text: textOf('first', mine) } });
  const samples = await repeat(5, (round) => (ship([holding(textOf(round, 'x'))]), once()));
  const live = await cluster.api.get(holding());
  assert.equal(switchOf(live, CONFLICTS), conflicts);
  assert.ok(live.data.text === textOf(conflicts ? 'first' : 4, mine), `${name} has the wrong text`);
  return rowOf(
    `A text of ${lineCount} lines, ${conflicts ? 'in conflict' : isEdited ? 'merged' : 'without edits'}`,
    samples,
  );
}

export async function benchMerge(cluster) {
  printTable(
    ['Work under merge', 'Seconds', 'Reads', 'Dry runs', 'Writes', 'Peak MiB'],
    [
      ...(await benchObjects(cluster, 1000)),
      await benchText(cluster, 'plain-text', 20_000, { isEdited: false }),
      await benchText(cluster, 'long-text', 20_000, { isEdited: true }),
      // A text of over 50,000 lines is not merged.
      await benchText(cluster, 'too-long-text', 60_000, { isEdited: true, conflicts: '/data/text' }),
    ],
  );
}
