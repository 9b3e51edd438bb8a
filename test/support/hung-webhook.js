import assert from 'node:assert';
import { collectionPath } from './api.js';
import { objectsIn, validatingWebhook } from './objects.js';
import { eventually } from './processes.js';
import { startWebhook } from './proxy.js';

const PROBE = 'webhook-probe';

/** A webhook for the ConfigMaps of one namespace. From `hang` to `recover` it answers nothing, and `held` counts those. */
export async function startHungWebhook(cluster, where, timeoutSeconds = 30) {
  let gate, open;
  const webhook = {
    held: 0,
    hang: () => void (gate ??= new Promise((resolve) => (open = resolve))),
    recover() {
      open?.();
      [gate, webhook.held] = [undefined, 0];
    },
  };
  const { clientConfig } = cluster.track(
    await startWebhook(cluster, async ({ name }) => {
      if (name === PROBE) return { allowed: false, status: { message: PROBE } };
      if (gate) webhook.held += 1;
      await gate;
      return { allowed: true };
    }),
  );
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': where } };
  await cluster.api.create(validatingWebhook(where, clientConfig, {}, { timeoutSeconds, namespaceSelector }));
  const probe = objectsIn(where).configMap(PROBE);
  await eventually(() =>
    assert.rejects(cluster.api.send('POST', `${collectionPath(probe)}?dryRun=All`, probe), /denied the request/),
  );
  return webhook;
}
