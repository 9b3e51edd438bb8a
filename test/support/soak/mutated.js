import assert from 'node:assert/strict';
import { startMutatingWebhook } from '../mutating-webhook.js';
import { mandatory, namespace, objectsIn, range, withMetadata } from '../objects.js';
import { unlessMissing } from './checks.js';

const WHERE = 'mutated';
const { configMap } = objectsIn(WHERE);

/** Objects of which a webhook changes two declared values at every write. They are repaired, and never in a loop. */
export async function mutatedObjects({ cluster, api, random, serial, track }) {
  const busy = range(6).map((index) => `busy${index}`);
  // Neither the operator nor a release touches these, so any write after the first is one too many.
  const idle = range(3).map((index) => `idle${index}`);
  let value = 'first';
  const expected = { uids: new Map(), stamps: new Map() };
  const manifestOf = (name) =>
    mandatory(
      withMetadata(configMap(name, { key: idle.includes(name) ? 'first' : value }), {
        labels: { team: 'shipped' },
        annotations: { stamp: 'never' },
      }),
    );
  const manifests = () => [...busy, ...idle].map(manifestOf);

  let reviews = 0;
  await api.create(namespace(WHERE));
  await startMutatingWebhook({ ...cluster, track }, manifestOf('sample'), () => [
    { op: 'add', path: '/metadata/labels/team', value: 'platform' },
    { op: 'add', path: '/metadata/annotations/stamp', value: String(++reviews) },
  ]);

  return {
    expected,
    manifests,
    release: () => (value = `v${serial()}`),
    moves: {
      // Rare, since more than 10 repairs of one object in a minute count as a fight and are delayed.
      'edits behind the webhook': () =>
        random.chance(0.3) && api.patch(configMap(random.pick(busy)), { data: { key: 'edited' } }).catch(unlessMissing),
      'deletions behind the webhook'() {
        if (random.chance(0.7)) return false;
        const name = random.pick(busy);
        expected.uids.delete(name);
        return api.delete(configMap(name));
      },
    },
    checkSafety(view) {
      for (const [name, uid] of expected.uids) view.hasUid(configMap(name), uid);
      for (const [name, stamp] of expected.stamps)
        assert.equal(view.get(configMap(name)).metadata.annotations.stamp, stamp, `${name} was written again`);
    },
    checkConverged(view) {
      for (const manifest of manifests()) {
        view.hasData(manifest);
        assert.equal(view.get(manifest).metadata.labels.team, 'platform', 'the webhook was not called');
      }
    },
    remember(view) {
      const metadataOf = (name) => view.get(configMap(name)).metadata;
      expected.uids = new Map([...busy, ...idle].map((name) => [name, metadataOf(name).uid]));
      expected.stamps = new Map(idle.map((name) => [name, metadataOf(name).annotations.stamp]));
    },
  };
}
