import assert from 'node:assert/strict';
import { scratchFolder, sleep } from '../processes.js';
import { kubeEnsure, launchRun, settings, writeFiles } from '../product.js';
import { startProxy } from '../proxy.js';

/** A bundle made of `parts`, and `count` instances of `run`, each with its own files and its own proxy. */
export async function startFleet({ cluster, random, track, intervalMs }, name, parts, count) {
  const write = ({ folder }) =>
    writeFiles({ 'bundle.yaml': [settings(name), ...parts.flatMap((part) => part.manifests())] }, folder);

  const instances = [];
  while (instances.length < count) {
    const proxy = track(await startProxy(cluster));
    const instance = track({
      folder: scratchFolder(),
      proxy,
      async start() {
        const flags = ['--kubeconfig', proxy.kubeconfig, '--interval', `${intervalMs / 1000}s`];
        instance.run = await launchRun([instance.folder, ...flags, '--request-timeout', '5s']);
      },
      stop: () => instance.run?.stop(),
    });
    instances.push(instance);
    write(instance);
    await instance.start();
    await instance.run.ready(120_000);
  }

  const printed = await kubeEnsure(['manifests', instances[0].folder, '-o', 'json']);
  const [{ resources }] = printed.report.items.at(-1).spec.template.spec.containers;

  return {
    limitMib: parseInt(resources.limits.memory),
    name,
    parts,
    instances,
    /** The instances get the files at different times, as in a rolling upgrade. */
    async ship() {
      for (const instance of instances) await sleep(random.below(700), write(instance));
    },
    checkAlive() {
      for (const { run } of instances)
        assert.equal(run.exitCode ?? run.signalCode, null, run.output.stderr.slice(-2000));
    },
  };
}
