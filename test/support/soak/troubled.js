import assert from 'node:assert/strict';
import { startHungWebhook } from '../hung-webhook.js';
import { IGNORE, mandatory, namespace, objectsIn, range, selecting, SWITCH, withMetadata } from '../objects.js';

/**
 * Objects behind a webhook that hangs, and the copy of a tenant who misbehaves. This part comes last, and its trouble
 * ends only when all the others have converged.
 */
export async function troubledObjects({ cluster, api, random, serial, track }, bundle) {
  let value = 'first';
  const slow = () => range(64).map((index) => mandatory(objectsIn('slow').configMap(`slow${index}`, { key: value })));
  const guard = () => objectsIn('rogue').configMap('guard', { key: value });
  await api.create(namespace('slow'));
  await api.create(withMetadata(namespace('rogue'), { labels: { rogue: '' } }));
  const webhook = await startHungWebhook({ ...cluster, track }, 'slow', 10);

  const unlessRefused = (error) => assert.ok([404, 409, 422].includes(error.status), error.message);
  const change = (patch) => api.patch(guard(), patch).catch(unlessRefused);
  const data = { key: 'open' };
  const mischiefs = [
    () => change({ data, immutable: true }),
    () => change({ data, metadata: { annotations: { [SWITCH]: 'false', [IGNORE]: '/data' } } }),
    () =>
      change({
        data,
        metadata: { labels: { [`bundle.kube-ensure.io/${bundle}`]: null, 'bundle.kube-ensure.io/x': 'mandatory' } },
      }),
    () => change({ metadata: { finalizers: ['tenant.test/stay'] } }),
    () => api.delete(guard()),
  ];

  return {
    expected: {},
    manifests: () => [...slow(), selecting('rogue', mandatory(guard()))],
    kept: () => [...slow(), guard()],
    release: () => (value = `v${serial()}`),
    upheavals: { 'webhook hangs': () => (webhook.hang(), true) },
    moves: { "a tenant's mischiefs": () => random.chance(0.3) && random.pick(mischiefs)() },
    checkSafety() {},
    async checkConverged(view) {
      webhook.recover();
      const { finalizers } = view.get(guard())?.metadata ?? {};
      if (finalizers) await change({ metadata: { finalizers: null } });
      assert.equal(finalizers, undefined);
      [...slow(), guard()].forEach(view.hasData);
    },
    remember() {},
  };
}
