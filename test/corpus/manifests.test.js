import path from 'node:path';
import { memory, podSpecOf, startPod } from '../support/kubelet.js';
import { applyPrinted } from '../support/printed.js';
import { kubeEnsure } from '../support/product.js';
import { createScenario, useCluster } from '../support/scenario.js';

const cluster = useCluster();

test('a pod keeps kube-prometheus on its own token, within the memory limit that was printed', async () => {
  const bundle = [
    path.resolve(process.env.KUBE_ENSURE_CORPUS, 'kube-prometheus'),
    '--name',
    'monitoring',
    '-o',
    'json',
  ];
  const { report } = await applyPrinted(cluster, ['manifests', ...bundle]);
  const spec = podSpecOf(report.items.at(-1));
  const pod = await startPod(cluster, 'kube-ensure', spec, memory);
  await pod.started();
  const status = await createScenario(cluster, 'monitoring').status();
  expect(status.report).toMatchObject({
    healthy: true,
    revision: (await kubeEnsure(['validate', ...bundle])).report.revision,
  });
  expect(await pod.stop('SIGTERM')).toBe(0);
  expect(memory.peakOf(pod)).toBeLessThan(memory.limitOf(spec));
});
