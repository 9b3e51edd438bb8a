import { range } from '../support/objects.js';
import { freePort } from '../support/processes.js';
import { EXECUTABLE, writeFiles } from '../support/product.js';
import { startProxy } from '../support/proxy.js';
import { asFiles, baseline, printTable, timed, timedProduct } from './measure.js';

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
      await timedProduct({ kubeconfig }, ['once', '--deadline', '2s'], { expected: 1 }),
    );
  }
  hung.stop();
  printTable(['Work', 'Seconds', 'Peak MiB'], rows);
}
