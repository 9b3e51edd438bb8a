import fc from 'fast-check';
import { differences, isEqual, sortKeys } from '../../src/util/json.ts';

// Few keys and values, so that two documents are often equal.
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, 0, '', 'a', 1n),
    fc.array(tie('json'), { maxLength: 2 }),
    fc
      .array(fc.tuple(fc.constantFrom('', 'a', 'b', '2', '10', '__proto__', 'toString'), tie('json')), { maxLength: 3 })
      .map(Object.fromEntries),
  ),
}));
const check = (property) => fc.assert(property, { seed: 1, numRuns: 2000 });
const textOf = (value) => JSON.stringify(value, (_key, item) => (typeof item === 'bigint' ? `${item}n` : item));

function sortedCopy(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(sortedCopy);
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, sortedCopy(value[key])]));
}

// Stored fingerprints depend on this order.
test('sortKeys orders every map as a plain sorted copy does, and leaves its input alone', () => {
  check(
    fc.property(json, (value) => {
      const before = textOf(value);
      const sorted = textOf(sortKeys(value));
      expect({ sorted, input: textOf(value) }).toEqual({ sorted: textOf(sortedCopy(value)), input: before });
    }),
  );
});

test('isEqual holds just when there are no differences', () => {
  check(
    fc.property(json, json, (left, right) => {
      expect(isEqual(left, right)).toBe(differences(left, right).length === 0);
      expect(isEqual(left, sortedCopy(left))).toBe(true);
    }),
  );
  expect([isEqual({ a: undefined }, {}), isEqual({}, { a: undefined }), isEqual([], {})]).toEqual([true, true, false]);
});
