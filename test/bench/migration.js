import pLimit from 'p-limit';
import { namespace, objectsIn, range, widgetCrd } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { median, printTable, timedProduct } from './measure.js';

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
    return timedProduct(cluster, ['migrate', resource, '--migration-settle', '0']);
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
