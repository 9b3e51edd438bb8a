import { allowanceFor, MAX_BYTES, withReplaced } from '../../src/policy/history/replaced-values.ts';
import { range } from '../support/objects.js';
import { seededRandom } from '../support/random.js';

let serial = 0;
const replaced = (namespace, name, value, manager = '') => ({
  ...{ id: String(++serial), time: new Date(serial * 1000).toISOString(), type: 'overwritten' },
  ...{ name, namespaces: [namespace], manager, content: { data: { key: value } } },
});
const sized = (kib) => String(++serial).padEnd(kib << 10, 'x');
const add = (all, one, allowance = allowanceFor()) => withReplaced(all, one, allowance)?.all ?? all;
const addAll = (all, some) => some.reduce((kept, one) => add(kept, one), all);

test.each([1, 2, 3])("one Secret's edits, of any size and number, push out no other values (seed %i)", (seed) => {
  const random = seededRandom(seed);
  const others = range(100).map((index) => replaced('platform', `s${index}`, sized(1 + random.below(8))));
  let all = addAll([], [...others, replaced('tenant', 'pull', 'released')]);
  for (let edits = 0; edits < 200; edits += 1) {
    all = add(all, replaced('tenant', 'pull', sized(random.pick([1, 20, 100, 300, 1000])), `manager-${edits}`));
    expect(JSON.stringify(all).length).toBeLessThan(MAX_BYTES + all.length + 2);
  }
  expect(all.slice(0, 100)).toEqual(others);
});

test('once it is full, the largest makes room, and what the bundle ships may be large', () => {
  const small = range(100).map((index) => replaced('a', `s${index}`, sized(8)));
  const full = addAll([], [...small, replaced('tenant', 'hog', sized(80))]);
  const next = replaced('a', 'next', sized(8));
  expect(add(full, next)).toEqual([...small, next]);
  const large = replaced('a', 'truststore', sized(200));
  expect(withReplaced(full, large, allowanceFor())).toBeUndefined();
  expect(add(full, large, allowanceFor(large.content)).at(-1)).toBe(large);
});

test("copies share their values, and a copy's own edits take them from no other", () => {
  const rotations = range(3).flatMap((n) => ['a', 'b'].map((namespace) => replaced(namespace, 'pull', `v${n}`)));
  const shared = addAll([], [...rotations, replaced('a', 'pull', 'v2')]);
  expect(shared.map(({ namespaces }) => namespaces.join())).toEqual(['a,b', 'a,b', 'a,b']);
  const edits = (manager) => range(30).map((n) => replaced('a', 'pull', `edit${n}`, manager));
  expect(addAll(shared, edits('kubectl')).slice(0, 3)).toEqual(shared);
  expect(
    addAll(shared, edits(''))
      .slice(0, 3)
      .map(({ namespaces }) => namespaces.join()),
  ).toEqual(['a,b', 'b', 'b']);
});
