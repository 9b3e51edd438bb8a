import { objectsIn, range } from '../objects.js';
import { unlessMissing } from './checks.js';

/** Objects that an Overlay changes. It changes on its own too, and then drops another one of them. */
export function overlaidObjects(world, where) {
  const { api, random, serial } = world;
  const { configMap } = objectsIn(where);
  const names = range(6).map((index) => `overlaid${index}`);
  let [value, site, dropped] = ['first', 'first', names[0]];
  const objectOf = (name, cidr) => configMap(name, { key: value, 'net.json': `{"range":"${cidr}","mtu":"${value}"}` });
  const entryOf = (name) => ({
    target: `ConfigMap/${where}/${name}`,
    ...(name === dropped
      ? { drop: true }
      : { was: { data: { 'net.json': { range: 'vendor' } } }, set: { data: { 'net.json': { range: site } } } }),
  });
  const kept = () => names.filter((name) => name !== dropped).map((name) => objectOf(name, site));

  return {
    expected: {},
    manifests: () => [
      ...names.map((name) => objectOf(name, 'vendor')),
      { apiVersion: 'kube-ensure.io/v1', kind: 'Overlay', objects: names.map(entryOf) },
    ],
    kept,
    release: () => (value = `v${serial()}`),
    upheavals: {
      async 'changes of the Overlay'() {
        [site, dropped] = [`site-${serial()}`, random.pick(names)];
        await world.ship();
        return true;
      },
    },
    moves: {
      'edits under the Overlay': () =>
        random.chance(0.3) && api.patch(random.pick(kept()), { data: { 'net.json': '{}' } }).catch(unlessMissing),
    },
    checkSafety() {},
    checkConverged: (view) => kept().forEach(view.hasData),
    remember() {},
  };
}
