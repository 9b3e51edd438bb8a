import { randomBytes } from 'node:crypto';
import path from 'node:path';
import { namespace, objectsIn, range } from '../support/objects.js';
import { sleep } from '../support/processes.js';
import { launchRun, ROOT, writeFiles } from '../support/product.js';
import { corpusFolder } from './corpus.js';
import { asFiles, keepBaseline, median, memoryMib, printTable, timedProduct } from './measure.js';

// The default interval, so that the samples span one whole pass, after the first.
const INTERVAL_S = 60;

export async function benchMemory(cluster) {
  await benchRest(cluster);
  await benchLargeObjects(cluster);
}

/** Resident memory of `run --listen`, each second of the second interval after it has installed the bundle. */
async function benchRest(cluster) {
  const keep = async (...words) => (await launchRun([...words, '--kubeconfig', cluster.kubeconfig])).ready(300_000);
  const prometheus = corpusFolder('kube-prometheus');
  async function restart() {
    const { run, again } = await keepBaseline(cluster, 'memory-restarted', 10_000);
    await run.stop('SIGTERM');
    return again();
  }
  // The second instance finds everything there.
  const twice = ['kube-prometheus', 'kube-prometheus, already there'];
  const starts = [
    ['bootstrap/', () => keep(path.join(ROOT, 'bootstrap'))],
    ...(prometheus ? twice : []).map((name) => [name, () => keep(prometheus, '--name', 'prometheus')]),
    [1000, async () => (await keepBaseline(cluster, 'memory-small', 1000)).run],
    [10_000, async () => (await keepBaseline(cluster, 'memory-large', 10_000)).run],
    ['10000, already there', restart],
  ];
  const runs = [];
  for (const [name, start] of starts) runs.push({ name, run: await start(), samples: [] });
  await sleep(1000 * INTERVAL_S);
  for (let second = 0; second < INTERVAL_S; second += 1) {
    for (const { run, samples } of runs) samples.push(memoryMib(run.pid));
    await sleep(1000);
  }
  const rows = [];
  for (const { name, run, samples } of runs) {
    const memory = [median(samples), Math.max(...samples), memoryMib(run.pid, 'VmHWM')];
    const startedAt = performance.now();
    await run.stop('SIGTERM');
    rows.push([name, ...[...memory, performance.now() - startedAt].map((value) => value.toFixed(0))]);
  }
  printTable(['Objects kept', 'MiB at rest', 'Most at rest', 'Peak MiB', 'SIGTERM to exit, ms'], rows);
}

async function benchLargeObjects(cluster) {
  const name = 'large-objects';
  await cluster.api.create(namespace(name));
  // Just under the server's limit of 1 MiB, in lines that do not compress away.
  const text = () => `${randomBytes(760_000).toString('base64').replace(/.{76}/g, '$&\n')}\n`;
  const folder = writeFiles(
    Object.assign(
      ...range(100).map((index) => asFiles([objectsIn(name).configMap(`map-${index}`, { text: text() })], index)),
    ),
  );
  const rows = [];
  for (const [work, count] of Object.entries({ created: 1, 'already there': 7 })) {
    const samples = [];
    while (samples.length < count) samples.push(await timedProduct(cluster, ['once', folder, '--name', name]));
    const [seconds, peaks] = ['seconds', 'mib'].map((field) => samples.map((sample) => sample[field]));
    const memory = [median(peaks), Math.max(...peaks)].map((value) => value.toFixed(0));
    rows.push([`100 ConfigMaps of 1 MiB, ${work}`, median(seconds).toFixed(2), ...memory]);
  }
  printTable(['Work', 'Seconds', 'Peak MiB', 'Highest peak'], rows);
}
