import fc from 'fast-check';
import { mergeField, testLaws } from '../../support/merging.js';

const [A, B] = ['a', 'b'].map((digit) => `sha256:${digit.repeat(64)}`);

test.each([
  ['a mirror', 'reg.io/x/app:1', 'mirror:5000/x/app:1', 'reg.io/x/app:2', 'mirror:5000/x/app:2'],
  ['a mirror of a short name', 'busybox', 'm.io/busybox', 'busybox:2', 'm.io/busybox:2'],
  ['a name that the release writes out', 'x/app:1', 'm.io/x/app:1', 'docker.io/x/app:2', 'm.io/x/app:2'],
  ['digests', `r.io/app:1@${A}`, `m.io/app:1@${A}`, `r.io/app:2@${B}`, `m.io/app:2@${B}`],
  ['a digest that the mirror leaves out', `r.io/app:1@${A}`, 'm.io/app:1', `r.io/app:2@${B}`, 'm.io/app:2'],
  ['a move within a mirrored registry', 'r.io/x/app:1', 'm.io/k/x/app:1', 'r.io/y/app:2', 'm.io/k/y/app:2'],
  ['a mirror that has the registry in its path', 'r.io/app:1', 'm.io/r.io/app:1', 's.io/app:2', 'm.io/s.io/app:2'],
  ['a move to another registry', 'r.io/app:1', 'm.io/app:1', 's.io/app:2', 'm.io/app:1', ''],
  ['a mirror under another name', 'r.io/app:1', 'm.io/x:1', 'r.io/app:2', 'm.io/x:2'],
  ['another program', 'redis:7', 'valkey/valkey:7', 'redis:8', 'valkey/valkey:7', ''],
  [
    'a tag, where the release has another program',
    'r.io/app:1',
    'r.io/app:1-fix',
    's.io/other:1',
    'r.io/app:1-fix',
    '',
  ],
  ['two tags', 'r.io/app:1', 'm.io/app:3', 'r.io/app:2', 'm.io/app:3', ''],
  ['a pinned digest', 'r.io/app:1', `r.io/app:1@${A}`, 'r.io/app:2', `r.io/app:1@${A}`, ''],
])('%s', (_title, base, ours, theirs, value, ...conflicts) =>
  expect(mergeField('image', [base, ours, theirs])).toEqual({ value, conflicts }),
);

test("to take the release's tag keeps the mirror", () =>
  expect(mergeField('image', ['r.io/a:1', 'm.io/a:3', 'r.io/a:2'], { take: 'theirs' }).value).toBe('m.io/a:2'));

test.each([
  ['r.io/app:1', 'm.io/app:1', 'r.io/app:2', []],
  ['x/app:v1.0', 'y/app:v1.0', 'x/app:v1.1', []],
  ['redis:6379', 'cache:6379', 'redis:6380', ['']],
  ['kube-system/dns:53', 'mine/dns:53', 'kube-system/dns:54', ['']],
  ['http://a.io/x:1', 'http://b.io/x:1', 'http://a.io/x:2', ['']],
])('in any other field, %s, %s and %s have the conflicts %j', (base, ours, theirs, conflicts) =>
  expect(mergeField('value', [base, ours, theirs]).conflicts).toEqual(conflicts),
);

describe('containers', () => {
  const containers = (text) => text.split(' ').map((pair) => ({ name: pair.split('=')[0], image: pair.split('=')[1] }));

  test.each([
    [
      'a new one gets the mirror of its registry',
      'a=r.io/x/a:1',
      'a=m.io/x/a:1',
      'a=r.io/x/a:1 b=r.io/b:1',
      'a=m.io/x/a:1 b=m.io/b:1',
    ],
    ['but not that of another', 'a=r.io/a:1', 'a=m.io/a:1', 'a=r.io/a:1 b=s.io/b:1', 'a=m.io/a:1 b=s.io/b:1'],
    ['a fork is of one repository', 'a=x/a:1', 'a=me/a:1', 'a=x/a:1 b=x/b:1 c=x/a:1', 'a=me/a:1 b=x/b:1 c=me/a:1'],
    [
      'one that was not mirrored stays so',
      'a=r.io/a:1 b=r.io/a:1',
      'a=m.io/a:1 b=r.io/a:1',
      'a=r.io/a:2 b=r.io/a:2',
      'a=m.io/a:2 b=r.io/a:2',
    ],
    [
      'a mirror does not keep one that the release drops',
      'a=r.io/a:1 b=r.io/b:1',
      'a=m.io/a:1 b=m.io/b:1',
      'a=r.io/a:2',
      'a=m.io/a:2',
    ],
  ])('%s', (_title, ...texts) => {
    const [base, ours, theirs, value] = texts.map(containers);
    expect(mergeField('containers', [base, ours, theirs], { schema: [] })).toEqual({ value, conflicts: [] });
  });

  test('flags and variables follow too', () => {
    const pod = (registry, tag, extra) => [
      {
        name: 'a',
        args: [`--helper=${registry}/helper:${tag}`, '--other', `${registry}/other:${tag}`],
        env: ['OLD', ...extra].map((name) => ({ name, value: `${registry}/${name.toLowerCase()}:${tag}` })),
      },
    ];
    expect(
      mergeField('containers', [pod('r.io', 1, []), pod('m.io', 1, []), pod('r.io', 2, ['NEW'])], { schema: [] }),
    ).toEqual({
      value: pod('m.io', 2, ['NEW']),
      conflicts: [],
    });
  });
});

const image = fc.tuple(fc.constantFrom('r.io/app', 'm.io/app', 'n.io/app'), fc.constantFrom(':1', ':2', `:3@${A}`));
testLaws(
  'image',
  fc.tuple(image, image, image).map((sides) => sides.map((parts) => parts.join(''))),
  ({ base, ours, theirs, value, conflicts, again }) => {
    const [old, mine, wanted] = [base, ours, theirs].map((text) => /([^:]*)(.*)/.exec(text).slice(1));
    const parts = [0, 1].map((part) => (old[part] === mine[part] ? wanted : mine)[part]);
    expect([value, again]).toEqual([conflicts.length > 0 ? ours : parts.join(''), value]);
  },
);
