import { LayeredMap } from '../../src/util/layered-map.ts';
import { objectsIn, range, selecting } from '../support/objects.js';
import { seededRandom } from '../support/random.js';
import { desiredOf } from '../support/scripted.js';

const { configMap, role } = objectsIn('n0');

test.each(range(10))('a LayeredMap is a Map, and leaves its earlier versions alone (seed %i)', (seed) => {
  const random = seededRandom(seed);
  const versions = [[new LayeredMap(), new Map()]];
  for (const step of range(200)) {
    const [layered, plain] = versions.at(-1);
    const [key, value] = [random.below(20), random.chance(0.4) ? null : step];
    const next = new Map(plain).set(key, value);
    if (value === null) next.delete(key);
    const changed = layered.with([[key, value]]);
    versions.push([random.chance(0.1) ? changed.flattened() : changed, next]);
  }
  const contentOf = (map) =>
    [
      map.size,
      [...map.keys()].sort().join(),
      range(20)
        .map((key) => map.get(key) ?? '-')
        .join(),
    ].join();
  expect(versions.map(([layered]) => contentOf(layered))).toEqual(versions.map(([, plain]) => contentOf(plain)));
});

test.each(range(10))('copies that follow the namespaces step by step are those made at once (seed %i)', (seed) => {
  const random = seededRandom(seed);
  const empty = desiredOf([
    configMap('a'),
    selecting('x', configMap('a')),
    selecting('y', configMap('a')),
    selecting('x,!y', role('b')),
  ]);
  const namespaces = Object.assign(new Map(), { changed: [] });
  const linesOf = (manifests) =>
    manifests.map(({ key, namespaceId, fault }) => `${key} ${namespaceId} ${fault}`).sort();
  let desired = empty.withNamespaces(namespaces);
  let additions = 0;
  for (const step of range(100)) {
    for (const name of range(1 + random.below(2)).map(() => `n${random.below(12)}`)) {
      const labels = random.pick([{}, { x: '' }, { y: '' }, { x: '', y: '' }]);
      if (random.chance(0.3)) namespaces.delete(name);
      else namespaces.set(name, { labels, uid: (random.chance(0.8) && namespaces.get(name)?.uid) || `${step}` });
      namespaces.changed.push(name);
    }
    const next = desired.withNamespaces(namespaces);
    expect(linesOf(next.manifests)).toEqual(linesOf(empty.withNamespaces(new Map(namespaces)).manifests));
    const added = next.addedSince(desired);
    if (added) expect(linesOf([...desired.manifests, ...added])).toEqual(linesOf(next.manifests));
    additions += Number(added !== undefined);
    desired = next;
  }
  expect(additions).toBeGreaterThan(0);
});
