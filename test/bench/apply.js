import path from 'node:path';
import pLimit from 'p-limit';
import { objectPath } from '../support/api.js';
import { findHelm } from '../support/binaries.js';
import { namespace, range } from '../support/objects.js';
import { scratchFolder } from '../support/processes.js';
import { EXECUTABLE, writeFiles } from '../support/product.js';
import { asFiles, baseline, median, printTable, startDelay, timed } from './measure.js';

/** Each takes a fresh namespace's objects, and gives the function that applies them. */
function toolsFor(cluster, kubeconfig) {
  // One home for all runs, so that kubectl and helm have their discovery caches warm.
  const env = { KUBECONFIG: kubeconfig, HOME: scratchFolder() };
  const kubectl = path.join(cluster.bin, 'kubectl');
  return {
    'kube-ensure'(name, objects) {
      const folder = writeFiles(asFiles(objects));
      return () => timed(process.execPath, [EXECUTABLE, 'once', folder, '--name', name], { env });
    },
    kubectl(_name, objects) {
      const folder = writeFiles(asFiles(objects));
      return () => timed(kubectl, ['apply', '--server-side', '-f', folder], { env });
    },
    helm(name, objects) {
      const folder = writeFiles({
        'Chart.yaml': 'apiVersion: v2\nname: bench\nversion: 1.0.0\n',
        ...asFiles(objects, 'templates'),
      });
      return () => timed(findHelm(), ['upgrade', '--install', name, folder, '-n', name], { env });
    },
    /** Requests that are ready to go, sixteen at a time: what the server alone takes. */
    floor: (_name, objects) => async () => {
      const startedAt = performance.now();
      await pLimit(16).map(objects, (item) =>
        cluster.api.send('PATCH', `${objectPath(item)}?fieldManager=floor`, item, 'application/apply-patch+yaml'),
      );
      return { seconds: (performance.now() - startedAt) / 1000 };
    },
  };
}

/** Creates and then re-applies `count` objects with each tool in turn, `rounds` times over. */
export async function benchApply(cluster, { count, rounds, repeats = 1, delayMs = 0, tools: names }) {
  const delay = delayMs > 0 ? await startDelay(cluster.port, delayMs) : undefined;
  const tools = toolsFor(cluster, cluster.writeKubeconfig(delay?.port ?? cluster.port));
  const samples = [];
  async function sample(work, tool, apply) {
    const requests = await cluster.recordRequests();
    const measured = await apply();
    samples.push({ work, tool, ...measured, requests: tool === 'floor' ? count : (await requests()).length });
  }
  async function prepare(tool, tag, size) {
    const name = `${tool}-${count}-${delayMs}-${tag}`;
    await cluster.api.create(namespace(name));
    return tools[tool](name, baseline(name, size));
  }

  for (const tool of names) await (await prepare(tool, 'warm-up', 4))();
  for (const round of range(rounds)) {
    const order = round % 2 === 0 ? names : names.toReversed();
    const applies = new Map();
    for (const tool of order) applies.set(tool, await prepare(tool, round, count));
    for (const tool of order) await sample('created', tool, applies.get(tool));
    for (const tool of range(delay ? 0 : repeats).flatMap(() => order))
      if (tool !== 'floor') await sample('already there', tool, applies.get(tool));
  }
  delay?.stop();

  const rows = ['already there', 'created'].flatMap((work) => {
    const of = (tool, field) =>
      samples.filter((item) => item.work === work && item.tool === tool).map((item) => item[field]);
    const ratio = (tool) =>
      median(of(tool, 'seconds').map((seconds, index) => seconds / of('kubectl', 'seconds')[index]));
    return names
      .filter((tool) => of(tool, 'seconds').length > 0)
      .map((tool) => [
        `${count}, ${work}${delay ? `, ${delayMs} ms away` : ''}`,
        tool,
        median(of(tool, 'seconds')).toFixed(2),
        names.includes('kubectl') ? ratio(tool).toFixed(2) : '-',
        median(of(tool, 'requests')),
        tool === 'floor' ? '-' : median(of(tool, 'mib')).toFixed(0),
      ]);
  });
  printTable(['Work', 'Tool', 'Seconds', 'Ratio to kubectl', 'Requests', 'Peak MiB'], rows);
}
