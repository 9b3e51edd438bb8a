import fc from 'fast-check';
import { editsOf } from '../../src/policy/merge/edits.ts';
import { MAX_CHANGED_ITEMS } from '../../src/policy/merge/origins.ts';
import { mergeValues } from '../../src/policy/merge/merge.ts';
import { formatPointer } from '../../src/util/pointer.ts';
import { range } from '../support/objects.js';

const SCHEMA = [
  { 'f:env': { 'k:{"name":"a"}': {} }, 'f:set': { 'v:"a"': {} }, 'f:ports': { 'k:{"port":1,"protocol":"TCP"}': {} } },
];
const _ = undefined;

function merge(base, ours, theirs) {
  const { value, conflicts } = mergeValues([base, ours, theirs], SCHEMA);
  return { value, conflicts: conflicts.map(formatPointer) };
}

const env = (text) => text.split(' ').map((pair) => ({ name: pair.split('=')[0], value: pair.split('=')[1] }));
const rule = (resource, ...verbs) => ({ resources: [resource], verbs });
const words = (text) => text.split(' ');

test.each([
  ['only the release changed it', 'a', 1, 1, 2, 2],
  ['only the operator did', 'a', 1, 3, 1, 3],
  ['both did alike', 'a', 1, 2, 2, 2],
  ['both did otherwise', 'a', 1, 3, 2, 3, ''],
  ['the release removed what the operator changed', 'a', 1, 3, _, 3, ''],
  ['the operator removed what the release changed', 'probe', { port: 1 }, _, { port: 1, path: '/' }, _, ''],
  ['both added it', 'a', _, 3, 2, 3, ''],
  ['it has another type', 'a', { b: 1 }, [1], { b: 2 }, [1], ''],
  ['different fields of a map', 'a', { b: 1, c: 1 }, { b: 3, c: 1 }, { b: 1, d: 2 }, { b: 3, d: 2 }],
  ['both added a map', 'a', _, { b: 3 }, { c: 2 }, { b: 3, c: 2 }],
  ['the operator emptied a plain map', 'labels', { b: 1 }, _, { b: 1, c: 2 }, { c: 2 }],
  ['the release emptied a list', 'list', [1], [1, 3], _, [3]],
  ['different lines', 'a', 'a\nb\nc\n', 'x\nb\nc\n', 'a\nb\ny\n', 'x\nb\ny\n'],
  ['adjacent lines', 'a', 'a\nb\nc\n', 'x\nb\nc\n', 'a\ny\nc\n', 'x\ny\nc\n'],
  ['items of a keyed list', 'env', env('a=1 b=1'), env('a=3 b=1 c=3'), env('d=2 a=1 b=2'), env('d=2 a=3 b=2 c=3')],
  ['one keyed item', 'env', env('a=1'), env('a=3'), env('d=2 a=2'), env('d=2 a=3'), '/1/value'],
  ['a keyed item that the operator removed', 'env', env('a=1 b=1'), env('b=1'), env('a=2 b=2'), env('b=2'), ''],
  ['one key that both added', 'env', _, env('a=3'), env('a=2'), env('a=3'), '/0/value'],
  ["the operator's order", 'env', env('a=1 b=1'), env('b=1 a=1'), env('a=2 c=2 b=1'), env('b=1 a=2 c=2')],
  ['two new orders', 'set', words('a b c'), words('b a c'), words('a c b'), words('b a c'), ''],
  ['a key twice', 'env', env('a=1'), env('a=1 a=3'), env('a=1 b=2'), env('a=1 b=2 a=3')],
  ['two additions in one place', 'list', [1], [1, 3], [1, 2], [1, 2, 3]],
  ['adjacent items', 'list', words('--a=1 --b=1'), words('--a=3 --b=1'), words('--a=1 --b=2'), words('--a=3 --b=2')],
  ['equal values of new flags', 'list', words('-a'), words('-a -b on'), words('-a -c on'), words('-a -c on -b on')],
  ['the same addition in two places', 'list', words('-a'), words('-b on -a'), words('-a -b on'), words('-a -b on')],
  [
    'an addition beside a removal',
    'list',
    [rule('a'), rule('b')],
    [rule('a'), rule('b'), rule('mine')],
    [rule('a')],
    [rule('a'), rule('mine')],
  ],
  ['an item that the operator removed and the release moved', 'list', [1, 2, 3], [2, 3], [2, 3, 1], [2, 3]],
])('%s', (_title, field, base, ours, theirs, value, ...conflicts) => {
  const wrap = (side) => (side === undefined ? {} : { [field]: side });
  expect(merge(wrap(base), wrap(ours), wrap(theirs))).toEqual({
    value: wrap(value),
    conflicts: conflicts.map((pointer) => `/${field}${pointer}`),
  });
});

test('a list with too many changes is a conflict', () => {
  const base = range(MAX_CHANGED_ITEMS + 1);
  const ours = base.map((item) => `mine ${item}`);
  expect(merge({ list: base }, { list: ours }, { list: [...base, -1] })).toEqual({
    value: { list: ours },
    conflicts: ['/list'],
  });
});

describe('for any edits and any release', () => {
  const SLOTS = range(6);
  /** Each slot of each field is left, changed or removed, or gets a new neighbour. */
  const changes = fc.array(
    fc.record({
      field: fc.constantFrom('map', 'env', 'list', 'text'),
      slot: fc.constantFrom(...SLOTS),
      how: fc.constantFrom('change', 'remove', 'add'),
    }),
    { maxLength: 5 },
  );

  function documentOf(author, made) {
    const itemsOf = (field) =>
      SLOTS.flatMap((slot) => {
        const did = (how) =>
          made.some((change) => change.field === field && change.slot === slot && change.how === how);
        const added = did('add') ? [[`${author}${slot}`, author]] : [];
        return [...(did('remove') ? [] : [[`s${slot}`, did('change') ? author : 'base']]), ...added];
      });
    return {
      map: Object.fromEntries(itemsOf('map')),
      env: itemsOf('env').map(([name, value]) => ({ name, value })),
      list: itemsOf('list').map(([name, value]) => `--${name}=${value}`),
      text: itemsOf('text')
        .map(([name, value]) => `${name} ${value}\n`)
        .join(''),
    };
  }
  const itemsIn = ({ map, env, list, text }) => [
    ...Object.entries(map).map((pair) => `map ${pair.join(' ')}`),
    ...env.map(({ name, value }) => `env ${name} ${value}`),
    ...list.map((flag) => `list ${flag.slice(2).replace('=', ' ')}`),
    ...text
      .split('\n')
      .slice(0, -1)
      .map((line) => `text ${line}`),
  ];
  const base = documentOf('base', []);
  const check = (property) =>
    fc.assert(
      fc.property(changes, changes, (edits, release) => {
        const [ours, theirs] = [documentOf('mine', edits), documentOf('new', release)];
        property({ ours, theirs, ...merge(base, ours, theirs) });
      }),
      { seed: 1, numRuns: 500 },
    );

  test('with no edits the result is the release, and with no new release the live object', () =>
    check(({ ours, theirs }) => {
      expect(merge(base, base, theirs)).toEqual({ value: theirs, conflicts: [] });
      expect(merge(base, ours, base)).toEqual({ value: ours, conflicts: [] });
    }));

  test('an edit is never lost', () =>
    check(({ ours, value }) => {
      const [before, mine, after] = [base, ours, value].map(itemsIn);
      expect(after).toEqual(expect.arrayContaining(mine.filter((item) => !before.includes(item))));
      expect(after.filter((item) => before.includes(item) && !mine.includes(item))).toEqual([]);
    }));

  test('the release comes in wherever no conflict is reported', () =>
    check(({ theirs, value, conflicts }) => {
      const isClean = (item) => !conflicts.some((pointer) => pointer.startsWith(`/${item.split(' ')[0]}`));
      const [before, wanted, after] = [base, theirs, value].map((side) => itemsIn(side).filter(isClean));
      expect(after).toEqual(expect.arrayContaining(wanted.filter((item) => !before.includes(item))));
      expect(after.filter((item) => before.includes(item) && !wanted.includes(item))).toEqual([]);
    }));

  test('merging twice changes nothing', () =>
    check(({ theirs, value }) => expect(merge(theirs, value, theirs)).toEqual({ value, conflicts: [] })));

  test('an operator who has made the changes of the release by hand gets no item twice', () =>
    check(({ theirs, value }) =>
      expect(itemsIn(merge(base, value, theirs).value).sort()).toEqual(itemsIn(value).sort()),
    ));

  test('each conflict is an edit of the result, so that it stays in sight', () =>
    check(({ theirs, value, conflicts }) => {
      const edits = editsOf(theirs, value, SCHEMA).map(({ path }) => formatPointer(path));
      expect(
        conflicts.filter((conflict) => !edits.some((edit) => edit.startsWith(conflict) || conflict.startsWith(edit))),
      ).toEqual([]);
    }));
});
