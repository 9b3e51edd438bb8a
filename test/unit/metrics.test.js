import { Registry } from 'prom-client';
import { createMetrics } from '../../src/observe/metrics.ts';
import { VERSION } from '../../src/model/version.ts';

const stats = (more) => ({
  release: { revision: 'abc' },
  isReady: true,
  isStandby: false,
  isBundleValid: true,
  conflicts: 0,
  paused: 0,
  unhealthy: 0,
  queueDepth: 0,
  objects: { desired: 2 },
  ...more,
});
const samplesIn = async (registry) => (await registry.metrics()).split('\n').filter((line) => /^\w/.test(line));

test("a registry of its own has the process's metrics too, all with the bundle's label", async () => {
  const { registry, observe } = createMetrics('a');
  observe(stats);
  const samples = await samplesIn(registry);
  expect(samples).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^process_cpu_seconds_total/),
      'kube_ensure_objects{state="desired",bundle="a"} 2',
      'kube_ensure_writes_total{outcome="failed",bundle="a"} 0',
      'kube_ensure_migrated_objects_total{bundle="a"} 0',
      'kube_ensure_repair_duration_seconds_bucket{le="0.005",bundle="a"} 0',
    ]),
  );
  expect(samples.filter((line) => line.match(/bundle="a"/g)?.length !== 1)).toEqual([]);
});

test("bundles share a caller's registry, and their gauges are read at each scrape until they stop", async () => {
  const registry = new Registry();
  const depths = async () => (await samplesIn(registry)).filter((line) => line.includes('queue_depth'));
  let queueDepth = 1;
  const stop = createMetrics('a', registry).observe(() => stats({ queueDepth }));
  createMetrics('b', registry).observe(stats);
  expect(await depths()).toEqual(['kube_ensure_queue_depth{bundle="a"} 1', 'kube_ensure_queue_depth{bundle="b"} 0']);
  queueDepth = 5;
  expect(await depths()).toContain('kube_ensure_queue_depth{bundle="a"} 5');
  stop();
  expect(await depths()).toEqual(['kube_ensure_queue_depth{bundle="b"} 0']);
  expect((await samplesIn(registry)).filter((line) => !line.startsWith('kube_ensure_'))).toEqual([]);
});

test("the program's version and the bundle's show, and an earlier revision leaves no series", async () => {
  const { registry, observe } = createMetrics('a', new Registry());
  const infos = async () => (await samplesIn(registry)).filter((line) => line.includes('_info'));
  const build = `kube_ensure_build_info{version="${VERSION}",bundle="a"} 1`;
  let release = { revision: 'abc' };
  observe(() => stats({ release }));
  expect(await infos()).toEqual([build, 'kube_ensure_bundle_info{revision="abc",version="",bundle="a"} 1']);
  release = { revision: 'def', version: '1.4.0' };
  expect(await infos()).toEqual([build, 'kube_ensure_bundle_info{revision="def",version="1.4.0",bundle="a"} 1']);
});

test('a bundle that starts again counts on, unless the registry was cleared', async () => {
  const registry = new Registry();
  const repairOnce = async () => {
    const { meter } = createMetrics('a', registry);
    meter.onRepair(0.1);
    meter.onWrite('updated');
    return (await samplesIn(registry)).filter((line) => /_count|"updated"/.test(line)).map((line) => line.at(-1));
  };
  await repairOnce();
  expect(await repairOnce()).toEqual(['2', '2']);
  registry.clear();
  expect(await repairOnce()).toEqual(['1', '1']);
});
