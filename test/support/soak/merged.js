import assert from 'node:assert/strict';
import { CONFLICTS, directed, objectsIn, range, SWITCH, switchOf } from '../objects.js';
import { kubeEnsure } from '../product.js';
import { unlessMissing } from './checks.js';

/**
 * A `merge` object's data. Releases change `key`, `contested` and the last line of `text`. The operator changes
 * `contested`, the first line, and the rest, so only `contested` can conflict.
 */
function mergedData(value, { line = 'shipped', ...fields } = {}) {
  const text = `${line}\nbetween\n${value}\n`;
  const data = { key: value, contested: value, tuned: 'shipped', optional: 'shipped', text, ...fields };
  return Object.fromEntries(Object.entries(data).filter(([, item]) => item !== null));
}

/** Objects under `merge`: no edit is ever lost, and every release arrives. */
export function mergedObjects({ cluster, api, random, serial }, where, count) {
  const { configMap } = objectsIn(where);
  const newSlot = () => ({ name: `merged${serial()}`, value: 'first' });
  const slots = range(count).map(newSlot);
  const expected = {
    /** The operator's edits to each object: they must stay, in the bundle or out of it. */
    edits: new Map(),
    optedOut: new Set(),
    uids: new Map(),
  };
  const record = (name, edit) => expected.edits.set(name, { ...expected.edits.get(name), ...edit });

  return {
    expected,
    manifests: () =>
      slots.map(({ name, value }) => directed(configMap(name, mergedData(value)), { 'autoupdate-spec': 'merge' })),
    release() {
      for (const slot of slots)
        if (random.chance(expected.edits.get(slot.name)?.contested ? 0.9 : 0.5)) slot.value = `v${serial()}`;
      slots[random.below(count)] = newSlot();
    },
    upheavals: {
      async resolutions() {
        const isOpen = (live) =>
          switchOf(live, CONFLICTS) &&
          switchOf(live) === 'merge' &&
          slots.some(({ name }) => name === live.metadata.name);
        const open = (await api.list(configMap(''))).filter(isOpen).slice(0, 2);
        for (const [index, { metadata, data }] of open.entries()) {
          const take = ['release', 'mine'][index];
          const words = ['resolve', `configmap/${metadata.name}`, '-n', where, '--name', where, '--take', take];
          const { code, stderr } = await kubeEnsure([...words, '--kubeconfig', cluster.kubeconfig]);
          assert.equal(code, 0, stderr);
          const live = await api.get(configMap(metadata.name));
          assert.deepEqual(
            [switchOf(live, CONFLICTS), live.data.contested],
            [undefined, index ? data.contested : data.key],
          );
          if (take === 'release') delete expected.edits.get(metadata.name).contested;
        }
        return open.length > 0;
      },
    },
    moves: {
      async 'merged edits'() {
        const { name } = random.pick(slots);
        const hasNone = ![...expected.edits.values()].some(({ contested }) => contested);
        const field = hasNone ? 'contested' : random.pick(['contested', 'tuned', 'added', 'optional']);
        const data = { [field]: field === 'optional' ? null : `mine-${serial()}` };
        return (await api.patch(configMap(name), { data }).catch(unlessMissing)) && record(name, data);
      },
      async 'merged lines'() {
        const { name } = random.pick(slots);
        const line = `mine-${serial()}`;
        const live = await api.get(configMap(name));
        if (!live) return false;
        // As with `kubectl edit`, the write fails if a release has come in since the read.
        const written = await api
          .replace({ ...live, data: { ...live.data, text: live.data.text.replace(/.*/, line) } })
          .catch((error) => assert.equal(error.status, 409, error.message));
        return written && record(name, { line });
      },
      async 'switches to or from merge'() {
        const { name } = random.pick(slots);
        const value = expected.optedOut.delete(name) ? 'merge' : 'false';
        const live = await api.annotate(configMap(name), { [SWITCH]: value }).catch(unlessMissing);
        if (live && value === 'false') expected.optedOut.add(name);
        return live;
      },
      'deletions under merge'() {
        // Rarer than the edits, so that most of those meet a release.
        if (random.chance(0.7)) return false;
        const { name } = random.pick(slots);
        for (const known of Object.values(expected)) known.delete(name);
        return api.delete(configMap(name));
      },
    },
    checkSafety(view) {
      const { edits, uids } = expected;
      for (const { name } of slots) if (uids.has(name)) view.hasUid(configMap(name), uids.get(name));
      for (const name of new Set([...edits.keys(), ...slots.map((slot) => slot.name)])) {
        const live = view.get(configMap(name));
        assert.ok(live || !edits.has(name), `${name} was deleted with its edits`);
        if (!live) continue;
        // Whichever release it has by now, it has the whole of that one.
        view.hasData(configMap(name, mergedData(live.data.key, edits.get(name))));
        const possible = [undefined, edits.get(name)?.contested && '/data/contested'];
        assert.ok(possible.includes(switchOf(live, CONFLICTS)), `${name} has conflicts: ${switchOf(live, CONFLICTS)}`);
      }
    },
    checkConverged(view) {
      for (const { name, value } of slots)
        if (!expected.optedOut.has(name)) assert.deepEqual([name, view.get(configMap(name))?.data.key], [name, value]);
    },
    remember(view) {
      expected.uids = new Map(slots.map(({ name }) => [name, view.get(configMap(name)).metadata.uid]));
    },
    /** Each object catches up with what it has missed, and every edit to `contested` meets a release. */
    async windDown() {
      for (const slot of slots) {
        if (expected.optedOut.delete(slot.name)) await api.annotate(configMap(slot.name), { [SWITCH]: 'merge' });
        slot.value = 'last';
      }
    },
    checkEnd(view) {
      for (const { name } of slots)
        if (expected.edits.get(name)?.contested)
          assert.equal(switchOf(view.get(configMap(name)), CONFLICTS), '/data/contested', name);
    },
  };
}
