import fc from 'fast-check';
import { mergeRelease } from '../../src/policy/merge/merge.ts';
import { formatPointer } from '../../src/util/pointer.ts';

/** Merges three values of one field. `take` is the side that settles every conflict. */
export function mergeField(field, sides, { take, schema = [{ [`f:${field}`]: {} }] } = {}) {
  const maps = sides.map((side) => (side === undefined ? {} : { [field]: side }));
  const { value, conflicts } = mergeRelease(maps, schema, { take: () => take });
  return { value: value[field], conflicts: conflicts.map((path) => formatPointer(path.slice(1))) };
}

/** The laws that hold for every kind of value, and `check` for those of this kind. `sides` gives three versions. */
export function testLaws(field, sides, check, { numRuns = 300, ...options } = {}) {
  test(`any three versions of ${field} merge by the laws`, () =>
    fc.assert(
      fc.property(sides, ([base, ours, theirs]) => {
        const merge = (three, take) => mergeField(field, three, { ...options, take });
        expect(merge([base, base, theirs])).toEqual({ value: theirs, conflicts: [] });
        expect(merge([base, ours, base])).toEqual({ value: ours, conflicts: [] });
        const { value, conflicts } = merge([base, ours, theirs]);
        expect(merge([theirs, value, theirs])).toEqual({ value, conflicts: [] });
        for (const take of ['ours', 'theirs']) {
          const settled = merge([base, ours, theirs], take);
          expect(settled).toEqual({ value: conflicts.length > 0 ? settled.value : value, conflicts: [] });
        }
        check({ base, ours, theirs, value, conflicts, again: merge([base, value, theirs]).value });
      }),
      { seed: 1, numRuns },
    ));
}

/** Three maps of these keys. Each side changes, removes or adds a few. */
export function threeMaps(keys, value) {
  const map = fc.dictionary(fc.constantFrom(...keys), value, { minKeys: 1, noNullPrototype: true });
  const changes = fc.array(fc.tuple(fc.constantFrom(...keys), fc.option(value, { nil: undefined })), { maxLength: 3 });
  const changed = (base, made) =>
    Object.fromEntries(Object.entries({ ...base, ...Object.fromEntries(made) }).filter(([, it]) => it !== undefined));
  return fc
    .tuple(map, changes, changes)
    .map(([base, ours, theirs]) => [base, changed(base, ours), changed(base, theirs)]);
}

/** The contract's rule for one level of a map, which knows nothing of how the map is written. */
export function mergedByKey([base, ours, theirs]) {
  const same = (left, right) => JSON.stringify(left) === JSON.stringify(right);
  const keys = Object.keys({ ...ours, ...theirs });
  const entries = keys.map((key) => [key, same(base[key], ours[key]) ? theirs[key] : ours[key]]);
  const isContested = (key) =>
    ![
      [base, ours],
      [base, theirs],
      [ours, theirs],
    ].some(([a, b]) => same(a[key], b[key]));
  return { map: Object.fromEntries(entries.filter(([, it]) => it !== undefined)), hasConflict: keys.some(isContested) };
}
