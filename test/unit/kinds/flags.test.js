import fc from 'fast-check';
import { mergedByKey, mergeField, testLaws, threeMaps } from '../../support/merging.js';

const words = (text) => text.split(' ').filter(Boolean);

test.each([
  [
    'both add one flag, in different places',
    '--a --b',
    '--t=mine --a --b',
    '--a --b --t=new',
    '--a --b --t=mine',
    '/2',
  ],
  ['both add it alike, in other spellings', '--a', '--a -log_dir /x', '--log-dir=/x --a', '-log_dir /x --a'],
  ['both drop a flag, and the release adds one there', '--a --old --b', '--a --b', '--a --tls --b', '--a --tls --b'],
  ['one value of a flag', '-v 1 -x', '-v 3 -x', '-v 2 -x -y', '-v 3 -x -y', '/1'],
  ['a changed flag that the release drops', '-a 1 -b 2', '-a 9 -b 2', '-b 2', '-a 9 -b 2', '/1'],
  ['a removed flag that the release changes', '-a 1 -b 2', '-b 2', '-a 3 -b 2', '-b 2', ''],
  ['a changed flag that the release moves and respells', '--a=1 --b', '--a=9 --b', '--b --a 1', '--b --a=9'],
  ['a flag with no value is true', '--a', '--a --b', '--b=true --a', '--b --a'],
  ['a number that is part of the flag', '-Xmx1g -Da=1', '-Xmx4g -Da=1', '-Xmx2g -Da=2', '-Xmx4g -Da=2', '/0'],
  ['a negative value', '--n -1 --a', '--n -2 --a', '--n -1 --b', '--n -2 --b'],
  ['a repeated flag is a list', '--s=a --s=b', '--s=a --s=b --s=mine', '--s=b --s=new', '--s=b --s=new --s=mine'],
  [
    'one key of a repeated flag',
    '-e a=1 -e b=1',
    '-e a=1 -e b=1 -e c=3',
    '-e c=2 -e a=2 -e b=1',
    '-e c=3 -e a=2 -e b=1',
    '/1',
  ],
  ['pairs are a map', '--g=a=1,b=1', '--g=a=3,b=1,c=3', '--g=a=1,d=2', '--g=a=3,d=2,c=3'],
  ['also if both add the flag', '-x', '-x --g=a=1', '-x --g=b=2', '-x --g=b=2,a=1'],
  ['one pair', '--g=a=1,b=1', '--g=a=3,b=1', '--g=a=2,b=2', '--g=a=3,b=2', '/0'],
  ['a new flag before a subcommand', 'serve --a', '--debug serve --a', 'run --a', '--debug run --a'],
  ['a removed flag before a changed subcommand', '--debug serve', 'serve', '--debug run', 'run'],
  ['an image', '--i=r.io/a:1', '--i=m.io/a:1', '--i=r.io/a:2', '--i=m.io/a:2'],
])('%s', (_title, base, ours, theirs, value, ...conflicts) =>
  expect(mergeField('args', [base, ours, theirs].map(words))).toEqual({ value: words(value), conflicts }),
);

test.each([
  ['a wrapper', 'app --a', 'tini -- app --a', 'app --a --b', 'tini -- app --a --b'],
  ['a new program', 'app --a', 'app --a --mine', 'app2 --a', 'app2 --a --mine'],
  ['two programs', 'app --a', 'mine --a', 'app2 --a', 'mine --a', '/0'],
  ['something else altogether', 'app --a', 'sleep 9', 'app --a --b', 'sleep 9', ''],
])('a command with %s', (_title, base, ours, theirs, value, ...conflicts) =>
  expect(mergeField('command', [base, ours, theirs].map(words))).toEqual({ value: words(value), conflicts }),
);

test('a script is merged by line', () => {
  const script = (...lines) => ['sh', '-c', lines.join('\n')];
  const sides = [script('a 1', 'b 1'), script('a 3', 'b 1'), script('a 1', 'b 2')];
  expect(mergeField('command', sides).value).toEqual(script('a 3', 'b 2'));
});

test.each([
  ['the release moves a changed flag', 'app --a=1|', 'app --a=9|', 'app|--a=1 --b', 'app|--a=9 --b'],
  [
    'each adds a flag to one of them',
    'app|--a',
    'app|--a --t=mine',
    'app --t=new|--a',
    'app --t=mine|--a',
    '/command/1',
  ],
])('command and args are one command line: %s', (_title, ...rest) => {
  const [base, ours, theirs, value] = rest.slice(0, 4).map((text) => {
    const [command, args] = text.split('|').map(words);
    return args.length > 0 ? { command, args } : { command };
  });
  expect(mergeField('container', [base, ours, theirs])).toEqual({ value, conflicts: rest.slice(4) });
});

const spelling = fc.constantFrom('--$=', '-$=', '--$ ');
const lineOf = (map, how) =>
  words(
    Object.entries(map)
      .map(([name, value]) => how.replace('$', name) + value)
      .join(' '),
  );
const flagsIn = (line = []) => [...line.join(' ').matchAll(/-(\w+)[= ](\w+)/g)].map((match) => match.slice(1));

testLaws(
  'args',
  fc
    .tuple(threeMaps(['a', 'b', 'c', 'd', 'e'], fc.constantFrom('x', 'y', 'z')), spelling, spelling, spelling)
    .map(([maps, ...spellings]) => maps.map((map, side) => lineOf(map, spellings[side]))),
  ({ base, ours, theirs, value, conflicts, again }) => {
    const { map, hasConflict } = mergedByKey([base, ours, theirs].map((line) => Object.fromEntries(flagsIn(line))));
    for (const line of [value, again]) expect(flagsIn(line).sort()).toEqual(Object.entries(map).sort());
    expect(conflicts.length > 0).toBe(hasConflict);
  },
);
