import pLimit from 'p-limit';
import { directed, namespace, objectsIn, range, selecting, withMetadata } from '../support/objects.js';
import { sleep } from '../support/processes.js';
import { launchRun, writeFiles } from '../support/product.js';
import { startProxy } from '../support/proxy.js';
import { asFiles, baseline, median, printTable, timedProduct } from './measure.js';

const TEMPLATES = 40;
// Each edit is to another object, so that the changes since the shards pile up, and the shards are rewritten.
const EDITS = 320;

/** The bytes that are sent to the state namespace for one edit of a merged object, other than Lease renewals. */
export async function benchState(cluster) {
  const rows = [];
  for (const count of [400, 40_000]) {
    const name = `state-${count}`;
    const tenants = range((count - EDITS) / TEMPLATES).map((index) =>
      withMetadata(namespace(`${name}-${index}`), { labels: { [name]: '' } }),
    );
    await pLimit(16).map([namespace(name), ...tenants], (tenant) => cluster.api.create(tenant));
    const edited = range(EDITS).map((index) =>
      directed(objectsIn(name).configMap(`edited-${index}`), { 'autoupdate-spec': 'merge' }),
    );
    const words = [
      writeFiles(asFiles([...edited, ...baseline('', TEMPLATES).map((it) => selecting(name, it))])),
      '--name',
      name,
    ];
    await timedProduct(cluster, ['once', ...words, '--deadline', '20m']);
    const proxy = await startProxy(cluster);
    const run = await (await launchRun([...words, '--kubeconfig', proxy.kubeconfig])).ready(300_000);
    await sleep(2000);

    const isOfState = ({ isWrite, url }) => isWrite && url.includes('/namespaces/kube-ensure/configmaps');
    const sizes = [];
    for (const target of edited) {
      proxy.requests.length = 0;
      await cluster.api.patch(target, { data: { key: 'mine' } });
      while (!proxy.requests.some(({ method, ...request }) => method === 'PATCH' && isOfState(request))) await sleep(5);
      sizes.push(proxy.requests.filter(isOfState).reduce((sum, { body }) => sum + body.length, 0) / 1024);
    }
    const mean = sizes.reduce((sum, size) => sum + size) / sizes.length;
    rows.push([count, ...[median(sizes), mean, Math.max(...sizes)].map((kib) => kib.toFixed(1))]);
    await run.stop();
    proxy.stop();
  }
  printTable(['Objects', 'KiB for one change, median', 'Mean', 'Most'], rows);
}
