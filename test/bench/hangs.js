import { startHungWebhook } from '../support/hung-webhook.js';
import { mandatory, namespace, objectsIn, range, widgetCrd } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { launchRun, writeFiles } from '../support/product.js';
import { startProxy } from '../support/proxy.js';
import { asFiles, median, printTable, quantile, watchFromNow } from './measure.js';

const SAMPLES = 100;
const GROUP = 'hangs.kube.test';

/** The repair of a deleted ConfigMap, before and while a release's 64 other objects hang. */
export async function benchHangs(cluster) {
  const started = [];
  const track = (thing) => (started.push(thing), thing);
  const [calm, slow] = ['calm', 'slow'].map(objectsIn);
  for (const name of ['calm', 'slow']) await cluster.api.create(namespace(name));
  await cluster.api.create(widgetCrd(GROUP));
  const webhook = await startHungWebhook({ ...cluster, track }, 'slow');
  const proxy = track(await startProxy(cluster));
  const causes = {
    'a webhook': [(name, key) => slow.configMap(name, { key }), webhook.hang],
    'an aggregated API': [
      (name, colour) => slow.make(`${GROUP}/v1`, 'Widget', name, { spec: { colour } }),
      () => (proxy.intercept = ({ url }) => url.startsWith(`/apis/${GROUP}/`) && 'hang'),
    ],
  };

  let onRepair;
  const watch = await watchFromNow(cluster, calm.configMap(''), ({ type }) => type === 'ADDED' && onRepair?.());
  async function timeRepairs(maps) {
    const times = [];
    for (const map of maps) {
      const startedAt = performance.now();
      await Promise.all([new Promise((resolve) => (onRepair = resolve)), cluster.api.delete(map)]);
      times.push(performance.now() - startedAt);
      await sleep(50);
    }
    return times;
  }

  const rows = [];
  for (const [index, [cause, [make, hang]]] of Object.entries(causes).entries()) {
    const maps = range(SAMPLES).map((number) => mandatory(calm.configMap(`map-${index}-${number}`)));
    const files = (key) => asFiles([...range(64).map((number) => mandatory(make(`hangs-${number}`, key))), ...maps]);
    const folder = writeFiles(files('one'));
    const run = await (await launchRun([folder, '--name', `hangs-${index}`, '--kubeconfig', proxy.kubeconfig])).ready();
    await timeRepairs(maps);
    const usual = await timeRepairs(maps);
    hang();
    proxy.requests.length = 0;
    writeFiles(files('two'), folder);
    await eventually(() => proxy.requests.find(({ url }) => url.includes('/hangs-')).url);
    const hung = await timeRepairs(maps);
    const figures = [usual, hung].flatMap((times) => [median(times), quantile(times, 0.99)]);
    rows.push([cause, ...figures.map((ms) => ms.toFixed(1)), (median(hung) / median(usual)).toFixed(2)]);
    await run.stop();
    webhook.recover();
  }
  watch.destroy();
  await Promise.all(started.map((thing) => thing.stop()));
  printTable(
    ['64 objects hang on', 'Usual median ms', '99th percentile', 'Median meanwhile', '99th percentile', 'Ratio'],
    rows,
  );
}
