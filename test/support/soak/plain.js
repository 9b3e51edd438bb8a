import { directed, namespace, objectsIn, range, SWITCH, withMetadata } from '../objects.js';
import { unlessMissing } from './checks.js';

/** Mandatory and suggested objects: an edit is undone, unless the operator has opted a suggested one out. */
export async function plainObjects({ api, random, serial }, bundle, count) {
  const { configMap } = objectsIn(bundle);
  const newSlot = (index) => ({ name: `m${serial()}`, tier: index % 2 ? 'suggested' : 'mandatory', value: 'first' });
  const slots = range(count).map(newSlot);
  const manifestOf = ({ name, tier, value }) => directed(configMap(name, { key: value }), { tier });

  await api.create(namespace(bundle));
  // It has the bundle's label and no entry in the inventory, so it is not the bundle's to prune.
  const stranger = await api.create(
    withMetadata(configMap('stranger'), {
      labels: { [`bundle.kube-ensure.io/${bundle}`]: 'suggested' },
      annotations: { [SWITCH]: 'true' },
    }),
  );
  const expected = {
    /** What the operator owns: it must keep its UID and value, in the bundle or out of it. */
    owned: new Map([['stranger', stranger]]),
    /** The UID of each object in the bundle, until the operator deletes it. */
    uids: new Map(),
  };
  const free = () => random.pick(slots.filter(({ name }) => !expected.owned.has(name)));
  const patch = (name, change) => api.patch(configMap(name), change).catch(unlessMissing);

  return {
    expected,
    strangers: [stranger],
    manifests: () => slots.map(manifestOf),
    release() {
      for (const slot of range(10).map(() => random.pick(slots))) slot.value = `v${serial()}`;
      for (const index of range(2).map(() => random.below(count))) slots[index] = newSlot(index);
    },
    moves: {
      edits: () => patch(free().name, { data: { key: 'edited' } }),
      'added keys': () => patch(free().name, { data: { added: 'x' } }),
      deletions() {
        const { name } = free();
        expected.uids.delete(name);
        return api.delete(configMap(name));
      },
      async 'opt-outs'() {
        const { name, tier } = free();
        const data = { key: `mine-${serial()}` };
        const live = await patch(name, { metadata: { annotations: { [SWITCH]: 'false' } }, data });
        if (live && tier === 'suggested') expected.owned.set(name, live);
        return live;
      },
      'opt-ins'() {
        const slot = random.pick(slots.filter(({ name }) => expected.owned.has(name)));
        return expected.owned.delete(slot?.name) && api.annotate(configMap(slot.name), { [SWITCH]: 'true' });
      },
    },
    checkSafety(view) {
      for (const left of expected.owned.values()) view.isAsLeft(left);
      for (const { name } of slots) if (expected.uids.has(name)) view.hasUid(configMap(name), expected.uids.get(name));
    },
    checkConverged(view) {
      for (const slot of slots) if (!expected.owned.has(slot.name)) view.hasData(manifestOf(slot));
    },
    remember(view) {
      expected.uids = new Map(slots.map(({ name }) => [name, view.get(configMap(name)).metadata.uid]));
    },
  };
}
