import assert from 'node:assert/strict';
import { mandatory, objectsIn, range } from '../objects.js';
import { eventually } from '../processes.js';
import { kubeEnsure } from '../product.js';

/** Mandatory objects that the operator pauses: an edit holds until `resume`, and is undone then. */
export function pausedObjects({ cluster, api, random, serial }, bundle, instanceCount) {
  const { configMap } = objectsIn(bundle);
  const names = range(6).map((index) => `pausable${index}`);
  let value = 'first';
  /** Each paused object, as the operator left it. */
  const expected = { held: new Map(), uids: new Map() };
  const manifestOf = (name) => mandatory(configMap(name, { key: value }));

  async function command(words, some) {
    const where = ['-n', bundle, '--name', bundle, '--kubeconfig', cluster.kubeconfig, '-o', 'json'];
    const { code, stderr, report } = await kubeEnsure([...words, ...some.map((name) => `configmap/${name}`), ...where]);
    assert.equal(code, 0, stderr);
    return report;
  }
  const edit = async (name) =>
    expected.held.set(name, await api.patch(configMap(name), { data: { key: `hot-fix-${serial()}` } }));

  async function resume(some) {
    if (some.length === 0) return false;
    for (const name of some) expected.held.delete(name);
    assert.equal((await command(['resume'], some)).resumed, true, `the pause of ${some} was gone`);
    return true;
  }

  return {
    expected,
    manifests: () => names.map(manifestOf),
    release: () => (value = `v${serial()}`),
    upheavals: {
      async pauses() {
        const some = [...new Set(range(2).map(() => random.pick(names)))];
        // A pause binds only the instances that have confirmed it, and one may still be getting over a fault.
        await eventually(async () => {
          const { instances } = await command(['pause', '--for', '24h', '--reason', 'soak'], some);
          assert.equal(instances.filter(({ seen }) => seen).length, instanceCount, JSON.stringify(instances));
        }, 120_000);
        for (const name of some) await edit(name);
        return true;
      },
      resumes: () => resume([...expected.held.keys()]),
    },
    moves: {
      'edits under a pause': () => expected.held.size > 0 && edit(random.pick([...expected.held.keys()])),
    },
    checkSafety(view) {
      for (const left of expected.held.values()) view.isAsLeft(left);
      for (const [name, uid] of expected.uids) view.hasUid(configMap(name), uid);
    },
    checkConverged(view) {
      for (const name of names) if (!expected.held.has(name)) view.hasData(manifestOf(name));
    },
    remember(view) {
      expected.uids = new Map(names.map((name) => [name, view.get(configMap(name)).metadata.uid]));
    },
    windDown: () => resume([...expected.held.keys()]),
  };
}
