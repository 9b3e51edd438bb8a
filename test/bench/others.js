import path from 'node:path';
import pLimit from 'p-limit';
import { namespace, objectsIn, range, widgetCrd } from '../support/objects.js';
import { eventually, freePort, sleep } from '../support/processes.js';
import { EXECUTABLE, launchRun, ROOT, writeFiles } from '../support/product.js';
import { startProxy } from '../support/proxy.js';
import { asFiles, baseline, median, memoryMib, printTable, quantile, timed, watchFromNow } from './measure.js';

const product = (cluster, args, options) =>
  timed(process.execPath, [EXECUTABLE, ...args, '--kubeconfig', cluster.kubeconfig], options);

async function keep(cluster, name, count, flags = []) {
  await cluster.api.create(namespace(name));
  const objects = baseline(name, count);
  const run = await launchRun([
    writeFiles(asFiles(objects)),
    '--name',
    name,
    '--kubeconfig',
    cluster.kubeconfig,
    ...flags,
  ]);
  return { objects, run: await run.ready(300_000) };
}

/** From sending the damaging request to seeing the repair on a watch of our own. */
export async function benchRepair(cluster) {
  const { objects, run } = await keep(cluster, 'repair', 1000);
  const maps = objects.filter(({ kind }) => kind === 'ConfigMap');
  let onRepair;
  const watch = await watchFromNow(cluster, maps[0], ({ type, object }) => {
    if (type !== 'DELETED' && object.data.key === 'shipped') onRepair();
  });

  const rows = [];
  for (const [name, damage] of Object.entries({
    edit: (map) => cluster.api.patch(map, { data: { key: 'damaged' } }),
    deletion: (map) => cluster.api.delete(map),
  })) {
    const times = [];
    for (const map of maps) {
      const startedAt = performance.now();
      await Promise.all([new Promise((resolve) => (onRepair = resolve)), damage(map)]);
      times.push(performance.now() - startedAt);
      await sleep(20);
    }
    rows.push([name, times.length, median(times).toFixed(1), quantile(times, 0.99).toFixed(1)]);
  }
  watch.destroy();
  await run.stop();
  printTable(['Damage, 1000 objects kept', 'Samples', 'Median ms', '99th percentile ms'], rows);
}

/** Resident memory of `run --listen`, after it has installed the bundle and then made several periodic passes. */
export async function benchMemory(cluster) {
  const flags = ['--interval', '10s'];
  const starts = {
    'bootstrap/': async () =>
      (await launchRun([path.join(ROOT, 'bootstrap'), '--kubeconfig', cluster.kubeconfig, ...flags])).ready(),
    1000: async () => (await keep(cluster, 'memory-small', 1000, flags)).run,
    10000: async () => (await keep(cluster, 'memory-large', 10_000, flags)).run,
  };
  const runs = [];
  for (const [name, startRun] of Object.entries(starts)) runs.push([name, await startRun()]);
  await sleep(45_000);
  const rows = [];
  for (const [name, run] of runs) {
    const memory = ['VmRSS', 'VmHWM'].map((field) => memoryMib(run.pid, field).toFixed(0));
    const startedAt = performance.now();
    await run.stop('SIGTERM');
    rows.push([name, ...memory, (performance.now() - startedAt).toFixed(0)]);
  }
  printTable(['Objects kept', 'MiB at rest', 'Peak MiB', 'SIGTERM to exit, ms'], rows);
}

/** Both ways take fresh objects from v1 to v2. The last row shows that more objects take no more memory. */
export async function benchMigration(cluster) {
  let serial = 0;
  async function prepare(count) {
    const [name, group] = [`migrate-${++serial}`, `m${serial}.kube.test`];
    const widgets = (version) =>
      range(count).map((index) =>
        objectsIn(name).make(`${group}/${version}`, 'Widget', `w${index}`, { spec: { colour: 'red' } }),
      );
    const storeAs = (storage) =>
      cluster.api.apply(widgetCrd(group, { v1: ['colour'], v2: ['colour'] }, storage), 'bench');
    await cluster.api.create(namespace(name));
    await storeAs('v1');
    await eventually(() => cluster.api.send('GET', `/apis/${group}/v1/widgets`));
    await pLimit(16).map(widgets('v1'), (widget) => cluster.api.create(widget));
    await storeAs('v2');
    await sleep(3000);
    return { resource: `widgets.${group}`, widgets: widgets('v2') };
  }
  async function migrate(count) {
    const { resource } = await prepare(count);
    return product(cluster, ['migrate', resource, '--migration-settle', '0']);
  }
  async function patchInTurn(count) {
    const { widgets } = await prepare(count);
    const startedAt = performance.now();
    for (const widget of widgets) await cluster.api.patch(widget, {});
    return { seconds: (performance.now() - startedAt) / 1000 };
  }

  const [ours, inTurn] = [[], []];
  while (ours.length < 3) {
    ours.push(await migrate(10_000));
    inTurn.push(await patchInTurn(10_000));
  }
  const larger = await migrate(30_000);
  const middle = (samples, field, digits) => median(samples.map((sample) => sample[field])).toFixed(digits);
  const speedUp = median(ours.map(({ seconds }, round) => inTurn[round].seconds / seconds));
  printTable(
    ['Way', 'Objects', 'Seconds', 'Times as fast', 'Peak MiB'],
    [
      ['one patch after another', 10_000, middle(inTurn, 'seconds', 1), '1.00', '-'],
      ['kube-ensure migrate', 10_000, middle(ours, 'seconds', 1), speedUp.toFixed(2), middle(ours, 'mib', 0)],
      ['kube-ensure migrate', 30_000, larger.seconds.toFixed(1), '-', larger.mib.toFixed(0)],
    ],
  );
}

/** Reading bundles, refusing hostile ones under a 512 MiB heap, and keeping the deadline. */
export async function benchLimits(cluster) {
  const head = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';
  const wide = (keys, anchor = '') => ({
    'a.yaml': `${head}data: ${anchor}\n${range(keys)
      .map((index) => `  key-${index}: value\n`)
      .join('')}`,
  });
  const bomb = range(30).map((level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}]\n`);
  const cases = [
    ...[1, 1000, 10_000].map((count) => [`validate ${count} objects`, asFiles(baseline('a', count)), 0]),
    ...[2000, 20_000].map((keys) => [`validate a map of ${keys} keys, with an anchor`, wide(keys, '&a'), 0]),
    ['refuse an alias bomb', { 'a.yaml': `${head}a0: &a0 []\n${bomb.join('')}` }, 2],
    ['refuse deep nesting', { 'a.yaml': `${head}x: ${'['.repeat(1e6)}` }, 2],
    ['refuse a 60 MB document', { 'a.yaml': `${head}x: [${'[],'.repeat(2e7)}]` }, 2],
  ];
  const rows = [];
  const add = (name, { seconds, mib }) => rows.push([name, seconds.toFixed(2), mib.toFixed(0)]);
  const heap = '--max-old-space-size=512';
  for (const [name, files, expected] of cases)
    add(name, await timed(process.execPath, [heap, EXECUTABLE, 'validate', writeFiles(files)], { expected }));
  add(
    'refuse an endless standard input',
    await timed('sh', ['-c', `yes | "$0" ${heap} "$1" validate -`, process.execPath, EXECUTABLE], { expected: 2 }),
  );

  const hung = await startProxy(cluster);
  hung.intercept = () => 'hang';
  for (const [name, kubeconfig] of [
    ['dead', cluster.writeKubeconfig(await freePort())],
    ['hung', hung.kubeconfig],
  ]) {
    add(
      `give up on a ${name} server, with --deadline 2s`,
      await product({ kubeconfig }, ['once', '--deadline', '2s'], { expected: 1 }),
    );
  }
  hung.stop();
  printTable(['Work', 'Seconds', 'Peak MiB'], rows);
}
