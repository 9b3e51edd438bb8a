import { sleep } from '../support/processes.js';
import { keepBaseline, median, printTable, quantile, watchFromNow } from './measure.js';

/** From sending the damaging request to seeing the repair on a watch of our own. */
export async function benchRepair(cluster) {
  const { objects, run } = await keepBaseline(cluster, 'repair', 1000);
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
