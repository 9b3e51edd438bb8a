import fc from 'fast-check';
import { parse as parseToml } from 'smol-toml';
import { parse, stringify } from 'yaml';
import { caughtUp } from '../../../src/policy/merge/caught-up.ts';
import { mergedByKey, mergeField, testLaws, threeMaps } from '../../support/merging.js';

/** `|` is a line end. */
const text = (lines) => `${lines.replaceAll('|', '\n')}\n`;
const check =
  (name) =>
  (_title, ...rest) => {
    const [base, ours, theirs, value] = rest.slice(0, 4).map(text);
    expect(mergeField(name, [base, ours, theirs])).toEqual({ value, conflicts: rest.slice(4) });
  };

describe('YAML', () => {
  test.each([
    [
      'both add a key, lines apart',
      'a: 1|b: 1|c: 1',
      'k: mine|a: 1|b: 1|c: 1',
      'a: 1|b: 1|c: 2|k: new',
      'k: mine|a: 1|b: 1|c: 2',
      '',
    ],
    ['both add it alike', 'a: 1|b: 1|c: 1', 'k: 1|a: 1|b: 1|c: 1', 'a: 1|b: 1|c: 1|k: 1', 'k: 1|a: 1|b: 1|c: 1'],
    [
      "both sides' comments stay",
      'a: 1|b: 1',
      '# why|a: 3 # mine|b: 1',
      'a: 1|b: 1|# new|c: 2',
      '# why|a: 3 # mine|b: 1|# new|c: 2',
    ],
    [
      'a comment beside a value that the release changes',
      'a: 1|b: 1',
      'a:   1 # mine|b: 1',
      'a: "2"|b: 1',
      'a:   "2" # mine|b: 1',
    ],
    [
      'a comment above a key that it removes',
      'a: 1|b: 1|c: 1',
      'a: 1|# mine|b:  1|c: 1',
      'a: 1|c: 1',
      'a: 1|# mine|c: 1',
    ],
    [
      "the operator's indentation",
      'm:|  a: 1|  l:|  - x',
      'm:|    a: 3|    l:|      - x',
      'm:|  a: 1|  # new|  n:|    o: 2|  l:|  - x|  - y',
      'm:|    a: 3|    # new|    n:|      o: 2|    l:|      - x|      - y',
    ],
    [
      'numbers in brackets',
      'm: {a: 1, v: 1.9, p: 0644}',
      'm: {a: 2, v: 1.9, p: 0644}',
      'm: {a: 1, v: 1.10, p: 0755}',
      'm: {a: 2, v: 1.10, p: 0755}',
    ],
    [
      'an integer beyond 64 bits',
      '{"a":1,"n":12345678901234567890}',
      '{"a":2,"n":12345678901234567890}',
      '{"a":1,"n":12345678901234567891}',
      '{"a":2,"n":12345678901234567891}',
    ],
    [
      'one line of brackets',
      'l: [a, b]|m: {x: 1}',
      'l: [a, b, c]|m: {x: 3}',
      'l: [b]|m: {x: 1, z: 2}',
      'l: [b, c]|m: {x: 3, "z": 2}',
    ],
    [
      'the first key of an item',
      'l:|- a: 1|  b: 1|  c: 1',
      'l:|  - a: 1|    b: 1|    c: 3',
      'l:|- b: 1|  c: 1',
      'l:|  - b: 1|    c: 3',
    ],
    [
      'items by name',
      '- job_name: a|  t: 1|- job_name: b|  t: 1',
      '- job_name: a|  t: 3|- job_name: b|  t: 1',
      '- job_name: b|  t: 1|- job_name: a|  t: 1|  u: 2',
      '- job_name: b|  t: 1|- job_name: a|  t: 3|  u: 2',
    ],
    [
      'an image',
      'image: busybox|a: 1',
      'image: m.io/busybox|a: 1',
      'image: busybox:2|a: 1',
      'image: m.io/busybox:2|a: 1',
    ],
    ['a file of comments alone', '# a: 1', '# a: 1|a: 3', '# a: 1|a: 2|b: 2', '# a: 1|a: 3|b: 2', ''],
    ['an anchor', 'a: &x {k: 1}|b: *x', 'a: &x {k: 3}|b: *x', 'a: &x {k: 1}|b: *x|c: *x', 'a: &x {k: 3}|b: *x|c: *x'],
    [
      'an anchor that the release removes',
      'a: &x 1|m: 1|b: 1',
      'a: &x 1|m: 1|b: *x',
      'm: 1|b: 1',
      'a: &x 1|m: 1|b: *x',
      '',
    ],
    [
      'aliases that a tool has written out',
      'a: &x {k: 1, m: 1}|b: *x|c:|  <<: *x|  m: 5',
      'a:|  k: 1|  m: 1|b:|  k: 1|  m: 3|c:|  k: 1|  m: 5',
      'a: &x {k: 2, m: 1}|b: *x|c:|  <<: *x|  m: 5|d: *x',
      'a:|  k: 2|  m: 1|b:|  k: 2|  m: 3|c:|  k: 2|  m: 5|d:|  k: 2|  m: 1',
    ],
    ['an anchor that is new in a rewritten file', 'a: 1|m: 1', 'a:  1|m:  3', 'a: &x 1|b: *x|m: 1', 'a:  1|b: 1|m:  3'],
    [
      'a comment in an item that the release moves',
      '- name: a|  t: 1|  u: 1|- name: b|  v: 1|  w: 1|  x: 1',
      '- name: a|  t: 1|  u: 1|  # mine|  k: 3|- name: b|  v: 1|  w: 1|  x: 1',
      '- name: b|  v: 1|  w: 1|  x: 1|- name: a|  t: 1|  u: 1',
      '- name: b|  v: 1|  w: 1|  x: 1|- name: a|  t: 1|  u: 1|  # mine|  k: 3',
    ],
    [
      'the tag that yq gives to <<',
      'd: &d {k: 1}|x:|  <<: *d|  a: 1',
      'd: &d {k: 1}|x:|    !!merge <<: *d|    a: 3',
      'd: &d {k: 1}|x:|  <<: *d|  a: 1|  n: 2',
      'd: &d {k: 1}|x:|    !!merge <<: *d|    a: 3|    n: 2',
    ],
    ['several documents', 'a: 1|k: 1|---|b: 1', 'a: 3|k: 1|---|b: 1', 'a: 1|k: 2|---|b: 2', 'a: 3|k: 2|---|b: 2'],
    [
      'a large number',
      'a: 9007199254740992|b: 1',
      'b: 3|a:  9007199254740992',
      'a: 9007199254740993|b: 1',
      'b: 3|a:  9007199254740993',
    ],
  ])('%s', check('config.yaml'));

  test('a file of one line is known by its name', () => {
    const sides = ['a: 1', 'a: 3', 'b: 2'];
    expect(mergeField('x.yaml', ['', ...sides.slice(1)])).toEqual({ value: 'b: 2\na: 3', conflicts: [] });
    expect(mergeField('note', sides)).toEqual({ value: 'a: 3', conflicts: [''] });
  });

  test('comments do not make a file too large to merge by key', () => {
    const comments = '# one, two, three|'.repeat(4000);
    check('f.yaml')('', ...['a: 1', 'a:  1 # mine', 'a: 2', 'a:  2 # mine'].map((line) => comments + line));
  });

  test('a text inside it is merged by line', () => {
    const file = (first, second, indent) => stringify({ script: `${first}\n${second}\n` }, { indent });
    const { value } = mergeField('f', [file('a', 'b', 2), file('mine', 'b', 4), file('a', 'new', 2)]);
    expect(parse(value)).toEqual({ script: 'mine\nnew\n' });
  });

  test('a key in conflict keeps its base, and the others move on', () => {
    const [base, live, release] = ['a: 1|b: 1', 'b: 2|a: mine', 'a: 2|b: 2'].map(text);
    expect(caughtUp(base, live, release, [])).toBe(text('a: 1|b: 2'));
  });
});

describe('JSON', () => {
  test.each([
    [
      'rewritten by jq',
      '{"a":1,"l":[1]}',
      '{|  "a": 3,|  "l": [|    1|  ]|}',
      '{"a":1,"l":[1,2],"m":{"x":2}}',
      '{|  "a": 3,|  "l": [|    1,|    2|  ],|  "m": {|    "x": 2|  }|}',
    ],
    ['made compact', '{|  "a": 1,|  "b": 1|}', '{"a":3,"b":1}', '{|  "a": 1,|  "c": [2]|}', '{"a":3,"c":[2]}'],
    [
      'both add a last key',
      '{|\t"a": 1|}',
      '{|\t"a": 1,|\t"m": 3|}',
      '{|\t"a": 1,|\t"n": 2|}',
      '{|\t"a": 1,|\t"n": 2,|\t"m": 3|}',
    ],
    [
      'each removes one of the last two',
      '{|"a": 1,|"b": 1,|"c": 1|}',
      '{|"a": 1,|"b": 1|}',
      '{|"a": 1,|"c": 1|}',
      '{|"a": 1|}',
    ],
    ['a key named __proto__', '{"a":1}', '{"a":3}', '{"a":1,"__proto__":{"x":2}}', '{"a":3,"__proto__":{"x":2}}'],
  ])('%s', check('config.json'));
});

describe('other text', () => {
  test.each([
    [
      'a change below an addition',
      '.:53 {|  errors|  cache 30|}',
      '.:53 {|  errors|  cache 5|}',
      '.:53 {|  errors|  ready|  cache 30|}',
      '.:53 {|  errors|  ready|  cache 5|}',
    ],
    ['a line between two that the release changes', 'a 1|b 1', 'a 1|mine|b 1', 'a 2|b 2', 'a 2|mine|b 2'],
    [
      'a line after one that becomes a block',
      's {|  health|}',
      's {|  health|  log|}',
      's {|  health {|    x 5s|  }|}',
      's {|  health {|    x 5s|  }|  log|}',
    ],
    [
      'one directive, lines apart',
      's {|  a|  b|}',
      's {|  cache 5|  a|  b|}',
      's {|  a|  b|  cache 9|}',
      's {|  cache 5|  a|  b|}',
      '',
    ],
    [
      'the same directive, lines apart',
      's {|  a|  b|}',
      's {|  ready|  a|  b|}',
      's {|  a|  b|  ready|}',
      's {|  ready|  a|  b|}',
    ],
    [
      'one directive, once with a block',
      's {|  a|  b|}',
      's {|  to . x|  a|  b|}',
      's {|  a|  b|  to . y {|    n 1|  }|}',
      's {|  to . x|  a|  b|}',
      '',
    ],
    [
      'two blocks for different things',
      's {|  a|  b|}',
      's {|  at /x {|  }|  a|  b|}',
      's {|  a|  b|  at /y {|  }|}',
      's {|  at /x {|  }|  a|  b|  at /y {|  }|}',
    ],
    [
      'a new header above a new key',
      '[a]|x = 1|y = 1',
      '[a]|x = 1|y = 1|k = 1',
      '[a]|x = 1|[b]|y = 1',
      '[a]|x = 1|y = 1|k = 1',
      '',
    ],
    [
      'a key in a renamed section',
      '[a]|x = 1|y = 1',
      '[a]|x = 1|y = 1|k = 1',
      '[b]|x = 1|y = 1',
      '[b]|x = 1|y = 1|k = 1',
    ],
    ['two values in one place', 'a|b', 'a|max 1|b', 'a|max 2|b', 'a|max 1|b', ''],
    [
      'one key in a section',
      '[s]|a = 1|b = 1',
      '[s]|k = 3|a = 1|b = 1',
      '[s]|a = 1|b = 1|k = 2',
      '[s]|k = 3|a = 1|b = 1',
      '',
    ],
    [
      'one key in two sections',
      '[s]|a=1|[t]|b=1',
      '[s]|a=1|k=3|[t]|b=1',
      '[s]|a=1|[t]|b=1|k=2',
      '[s]|a=1|k=3|[t]|b=1|k=2',
    ],
    ['a key stays in its section', '[s]|a=1', '[s]|a=1|k=3', '[s]|a=1|[t]|k=2', '[s]|a=1|k=3|[t]|k=2'],
    [
      'a key in a section that the release drops',
      '[s]|a=1|[t]|b=1',
      '[s]|a=1|[t]|b=1|k=3',
      '[s]|a=1',
      '[s]|a=1|[t]|b=1|k=3',
      '',
    ],
    ['one section twice', 'a=1|[s]|b=1', 'a=1|[n]|x=3|[s]|b=1', 'a=1|[s]|b=1|[n]|y=2', 'a=1|[n]|x=3|[s]|b=1', ''],
    [
      'one key, written in two ways',
      'x=1|y=1|[s]|b=1',
      'n.k=3|x=1|y=1|[s]|b=1',
      'x=1|y=1|[s]|b=1|[n]|k=2',
      'n.k=3|x=1|y=1|[s]|b=1',
      '',
    ],
    ['an exported variable', 'A=1|B=1', 'export K=3|A=1|B=1', 'A=1|B=1|K=2', 'export K=3|A=1|B=1', ''],
    ['a key that may be repeated', 'E=1|a=1', 'E=1|E=3|a=1', 'E=1|a=1|E=2', 'E=1|E=3|a=1|E=2'],
  ])('%s', check('file'));

  test('nor does a directive of a .conf file', () =>
    check('x.conf')('', 'a 1|b 1', 'max 3|a 1|b 1', 'a 1|b 1|max 2', 'max 3|a 1|b 1', ''));

  test('a property needs no equals sign', () =>
    check('x.properties')('', 'a 1|b 1', 'k 3|a 1|b 1', 'a 1|b 1|k:2', 'k 3|a 1|b 1', ''));

  test.each([
    ['ours', 'top|forward mine|cache 5|loop|new'],
    ['theirs', 'top|forward x {|  max 9|}|cache 5|loop|new'],
  ])('to settle a conflict for %s leaves the other changes in', (take, value) => {
    const sides = [
      'top|forward x|cache 30|loop',
      'top|forward mine|cache 5|loop',
      'top|forward x {|  max 9|}|cache 30|loop|new',
    ];
    expect(mergeField('file', sides.map(text), { take })).toEqual({ value: text(value), conflicts: [] });
  });
});

describe('a file that is too much to merge by key', () => {
  const levels = Array.from({ length: 40 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n}, `.repeat(9)}]\n`).join('');

  test.each([
    ['full of aliases', (a, b) => `a: ${a}\nl0: &l0 x\n${levels}b: ${b}\n`, true],
    [
      'full of aliases that the operator took out',
      (a, b) => `a: ${a}\n${a === 3 ? '' : `l0: &l0 x\n${levels}`}b: ${b}\n`,
      false,
    ],
    ['deeply nested JSON', (a, b) => `[${a},${'['.repeat(50_000)}${']'.repeat(50_000)},${b}]`, false],
    ['deeply nested YAML', (a, b) => `a: ${a}\nm: ${'['.repeat(9000)}${']'.repeat(9000)}\nb: ${b}\n`, true],
    ['a line of half a million values', (a, b) => `[${a},${'0,'.repeat(500_000)}${b}]`, false],
  ])('%s is merged, or is one conflict', (_title, file, isMerged) => {
    const { value, conflicts } = mergeField('f.yaml', [file(1, 1), file(3, 1), file(1, 2)]);
    expect([value === file(3, isMerged ? 2 : 1), conflicts]).toEqual([true, isMerged ? [] : ['']]);
  });
});

const KEYS = ['a', 'b', 'c', 'd', 'e'];
const scalar = fc.constantFrom(1, 2, 'x', 'yes', 'a: b', 'two\nlines\n', '', true, null);
const nested = fc.oneof(
  scalar,
  fc.array(scalar, { maxLength: 2 }),
  fc.dictionary(fc.constantFrom('p', 'q'), scalar, { noNullPrototype: true }),
);
const sorted = (map) => Object.fromEntries(Object.entries(map).sort());
const layout = fc.constantFrom(
  (map) => stringify(map),
  (map) => `# top\n${stringify(sorted(map), { indent: 4, indentSeq: false })}`,
  (map) => stringify(map).replace(/^\w+:/gm, '# about $&\n$&'),
  (map) => JSON.stringify(map),
  (map) => `${JSON.stringify(sorted(map), undefined, 2)}\n`,
);

testLaws(
  'config.yaml',
  fc
    .tuple(threeMaps(KEYS, nested), layout, layout)
    .map(([[base, ours, theirs], released, edited]) => [
      released({ top: base }),
      edited({ top: ours }),
      released({ top: theirs }),
    ]),
  ({ base, ours, theirs, value, conflicts, again }) => {
    const sides = [base, ours, theirs].map((side) => parse(side).top);
    const { map, hasConflict } = mergedByKey(sides);
    const result = parse(value).top;
    if (!hasConflict) expect([result, conflicts]).toEqual([map, []]);
    for (const key of KEYS)
      if (!mergedByKey(sides.map((side) => ({ it: side[key] }))).hasConflict) expect(result[key]).toEqual(map[key]);
    expect(parse(again).top).toEqual(result);
  },
  { numRuns: 150 },
);

const settings = (map) =>
  `[s]\n${Object.entries(map)
    .map(([key, value]) => `${key} = ${value}\n`)
    .join('')}`;
const shuffled = (map, isReversed) => (isReversed ? Object.fromEntries(Object.entries(map).reverse()) : map);
testLaws(
  'config.toml',
  fc
    .tuple(threeMaps(KEYS, fc.nat(3)), fc.boolean())
    .map(([[base, ours, theirs], flip]) => [base, ours, shuffled(theirs, flip)].map(settings)),
  ({ base, ours, theirs, value, conflicts }) => {
    const read = (side) => ({ ...parseToml(side).s });
    const { map, hasConflict } = mergedByKey([base, ours, theirs].map(read));
    if (conflicts.length > 0) expect(value).toBe(ours);
    else expect([read(value), hasConflict]).toEqual([map, false]);
  },
);
