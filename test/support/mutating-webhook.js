import assert from 'node:assert';
import { collectionPath } from './api.js';
import { object, withMetadata } from './objects.js';
import { eventually } from './processes.js';
import { startWebhook } from './proxy.js';

const PROBE = 'webhook-probe';

/**
 * Puts a mutating webhook in force for the kind and the namespace of `sample`. `mutate` gets the object under review and
 * gives a JSON Patch. The result's `remove` resolves once the server has stopped calling the webhook.
 */
export async function startMutatingWebhook(cluster, sample, mutate, operations = ['CREATE', 'UPDATE']) {
  const { namespace } = sample.metadata;
  const { clientConfig } = cluster.track(
    await startWebhook(cluster, (review) =>
      review.name === PROBE
        ? { allowed: false, status: { message: PROBE } }
        : { allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(mutate(review.object))) },
    ),
  );
  const path = collectionPath(sample);
  const configuration = object('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', namespace, {
    webhooks: [
      {
        name: 'mutate.kube.test',
        clientConfig,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 30,
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
        rules: [{ apiGroups: ['*'], apiVersions: ['*'], operations, resources: [path.split('/').at(-1)] }],
      },
    ],
  });
  const probe = () => cluster.api.send('POST', `${path}?dryRun=All`, withMetadata(sample, { name: PROBE }));

  await cluster.api.create(configuration);
  await eventually(() => assert.rejects(probe(), /denied the request/));
  return {
    async remove() {
      await cluster.api.delete(configuration);
      await eventually(probe);
    },
  };
}
