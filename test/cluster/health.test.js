import { widgetCrd } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

const setStatus = (object, status) =>
  cluster.api.patch(object, { status }, { manager: 'controller', subresource: 'status' });

test('a stuck rollout, a failed Job and Stalled need attention, without --wait', async () => {
  const s = await cluster.scenario();
  const [deployment, job, widget] = [
    s.deployment('d'),
    s.job('j'),
    s.make('health.test/v1', 'Widget', 'w', { spec: {} }),
  ];
  await s.install([widgetCrd('health.test'), deployment, job, widget]);
  expect((await s.status('--exit-code')).code).toBe(0);
  const run = await (await s.run()).ready();

  const progress = async (status, reason) =>
    setStatus(deployment, {
      observedGeneration: (await cluster.api.get(deployment)).metadata.generation,
      conditions: [{ type: 'Progressing', status, reason, message: 'timed out' }],
    });
  await progress('False', 'ProgressDeadlineExceeded');
  await setStatus(job, {
    startTime: '2025-01-01T00:00:00Z',
    conditions: ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True', message: 'backoff limit' })),
  });
  await setStatus(widget, { conditions: [{ type: 'Stalled', status: 'True', message: 'bad colour' }] });

  const status = await s.status('--exit-code');
  expect([status.code, ...['d', 'j', 'w'].map(status.of)]).toMatchObject([
    3,
    ...['timed out', 'backoff limit', 'bad colour'].map((unhealthy) => ({ attention: 'unhealthy', unhealthy })),
  ]);
  expect((await s.status('-o', 'text')).stdout).toMatch(/need attention: 3 unhealthy[^]*timed out/);
  await eventually(async () => expect(await run.metric('kube_ensure_unhealthy')).toBe(3));
  await progress('True', 'NewReplicaSetAvailable');
  await eventually(async () => expect(await run.metric('kube_ensure_unhealthy')).toBe(2));
});

test('`diff` fails on a damaged inventory, as `status` does', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('c')]);
  await cluster.api.patch(s.head, { binaryData: { 'objects.json.gz': 'AAAA' } });
  const diff = await kubeEnsure(['diff', '--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
  for (const { code, report } of [diff, await s.status()])
    expect([code, report]).toMatchObject([1, { ok: false, reason: expect.stringContaining('is damaged') }]);
});
