import fc from 'fast-check';
import { mergedByKey, mergeField, testLaws, threeMaps } from '../../support/merging.js';

const check =
  (field, schema) =>
  (_title, base, ours, theirs, value, ...conflicts) =>
    expect(mergeField(field, [base, ours, theirs], { schema })).toEqual({ value, conflicts });

describe('a list without keys', () => {
  const alert = (name, severity, rest) => ({
    alert: name,
    expr: `${name} > 1`,
    for: '5m',
    labels: { severity },
    ...rest,
  });
  const [warning, critical] = [alert('Full', 'warning'), alert('Full', 'critical')];
  const [mine, expr] = [{ for: '1h' }, { expr: 'new' }];
  const scrape = (port, rest) => ({ port, interval: '30s', path: '/metrics', ...rest });
  const ports = (...numbers) => numbers.map((port) => ({ port }));
  const common = { a: 1, b: 1, c: 1, d: 1, e: 1 };

  test.each([
    [
      'items are paired by name, wherever they are',
      [warning, alert('B')],
      [{ ...warning, ...mine }, alert('B')],
      [alert('B'), alert('C'), { ...warning, ...expr }],
      [alert('B'), alert('C'), { ...warning, ...mine, ...expr }],
    ],
    [
      'namesakes by likeness',
      [warning, critical],
      [warning, { ...critical, ...mine }],
      [critical, warning].map((it) => ({ ...it, ...expr })),
      [
        { ...critical, ...mine, ...expr },
        { ...warning, ...expr },
      ],
    ],
    [
      'items with no name by likeness',
      [scrape('a'), scrape('b')],
      [scrape('a'), scrape('b', { interval: '1s' })],
      [scrape('new'), scrape('a'), scrape('b', { scheme: 'https' })],
      [scrape('new'), scrape('a'), scrape('b', { interval: '1s', scheme: 'https' })],
    ],
    [
      'items that are much the same by the value that tells them apart',
      [
        { ...common, x: 1, y: 1 },
        { ...common, path: '/b' },
      ],
      [
        { ...common, x: 1, y: 1 },
        { ...common, path: '/b', ...mine },
      ],
      [common, { ...common, path: '/b', a: 2 }],
      [common, { ...common, path: '/b', a: 2, ...mine }],
    ],
    [
      "an edit does not go to the item that takes its item's place",
      [warning],
      [{ ...warning, ...mine }],
      [alert('B', 'warning')],
      [alert('B', 'warning'), { ...warning, ...mine }],
      '/1',
    ],
    [
      'both add one name',
      [],
      [{ key: 'a', value: 'mine' }],
      [{ key: 'a', operator: 'Exists' }],
      [{ key: 'a', value: 'mine' }],
      '/0',
    ],
    [
      'with other effects',
      [],
      [{ key: 'a', effect: 'NoExecute' }],
      [{ key: 'a', effect: 'NoSchedule' }],
      [
        { key: 'a', effect: 'NoSchedule' },
        { key: 'a', effect: 'NoExecute' },
      ],
    ],
    ['both drop an item, and the release adds another there', ['a', 'old'], ['a'], ['a', 'new'], ['a', 'new']],
    ['two removals do not leave the empty list that means all', ports(1, 2), ports(1), ports(2), ports(1), ''],
  ])('%s', check('list'));

  const listOf = (map) => Object.entries(map).map(([name, time]) => alert(name, 'warning', { for: time }));
  const pairsOf = (list) => list.map((item) => [item.alert, item.for]);
  testLaws(
    'alerts',
    threeMaps(['A', 'B', 'C', 'D', 'E'], fc.constantFrom('1m', '2m', '3m')).map((maps) => maps.map(listOf)),
    ({ base, ours, theirs, value, conflicts, again }) => {
      const { map, hasConflict } = mergedByKey([base, ours, theirs].map((list) => Object.fromEntries(pairsOf(list))));
      if (conflicts.length === 0) expect(pairsOf(value).sort()).toEqual(Object.entries(map).sort());
      expect(new Set(value.map((item) => item.alert)).size).toBe(value.length);
      expect([conflicts.length > 0 || !hasConflict, pairsOf(again).sort()]).toEqual([true, pairsOf(value).sort()]);
    },
  );
});

describe('env', () => {
  const env = (text) => text.split(' ').map((pair) => ({ name: pair.split('=')[0], value: pair.split('=')[1] }));
  const secret = { name: 'T', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } };

  test.each([
    [
      'a variable follows those that it refers to',
      env('A=1 B=1'),
      env('A=1 B=1 C=$(A)'),
      env('B=$(D) A=1').toSpliced(0, 0, ...env('D=2')),
      env('D=2 B=$(D) A=1 C=$(A)'),
    ],
    [
      'also where the release moves those',
      env('A=1 B=1'),
      env('A=1 B=$(A)'),
      env('B=1 C=2 A=2'),
      env('A=2 B=$(A) C=2'),
    ],
    [
      'a reference to a later one stays text',
      env('A=$(B) B=1'),
      env('A=$(B) B=3'),
      env('A=$(B) B=1 C=2'),
      env('A=$(B) B=3 C=2'),
    ],
    [
      'value and valueFrom are one value',
      env('A=1'),
      env('A=1 T=mine'),
      [...env('A=2'), secret],
      env('A=2 T=mine'),
      '/1',
    ],
  ])('%s', check('env', []));

  const listOf = (map) =>
    Object.entries(map).map(([name, value]) => (value === 'from' ? { ...secret, name } : { name, value }));
  testLaws(
    'env',
    threeMaps(['A', 'B', 'C', 'D'], fc.constantFrom('1', '2', 'from', '$(A)')).map((maps) => maps.map(listOf)),
    ({ base, ours, theirs, value, conflicts }) => {
      const byName = (list) => Object.fromEntries(list.map((item) => [item.name, item]));
      const { map, hasConflict } = mergedByKey([base, ours, theirs].map(byName));
      expect([byName(value), value.length, conflicts.length > 0]).toEqual([map, Object.keys(map).length, hasConflict]);
    },
    { schema: [] },
  );
});

describe('fields that exclude each other', () => {
  const [http, tcp, exec] = [{ httpGet: { port: 1 } }, { tcpSocket: { port: 1 } }, { exec: { command: ['x'] } }];
  const rolling = (rollingUpdate) => ({ type: 'RollingUpdate', rollingUpdate });

  test.each([
    ['readinessProbe', http, tcp, { ...exec, periodSeconds: 2 }, { ...tcp, periodSeconds: 2 }, ''],
    ['readinessProbe', http, { ...http, periodSeconds: 9 }, tcp, { ...tcp, periodSeconds: 9 }],
    [
      'readinessProbe',
      http,
      { httpGet: { port: 9 } },
      { httpGet: { port: 1, path: '/' } },
      { httpGet: { port: 9, path: '/' } },
    ],
    ['strategy', undefined, { type: 'Recreate' }, { rollingUpdate: { maxSurge: 1 } }, { type: 'Recreate' }, ''],
    ['strategy', rolling(), rolling({ maxSurge: 1 }), { type: 'Recreate' }, rolling({ maxSurge: 1 }), ''],
    [
      'strategy',
      undefined,
      rolling({ maxSurge: 1 }),
      rolling({ maxUnavailable: 0 }),
      rolling({ maxSurge: 1, maxUnavailable: 0 }),
    ],
    ['spec', { a: 1 }, { a: 1, minAvailable: 1 }, { a: 2, maxUnavailable: 1 }, { a: 2, minAvailable: 1 }, ''],
    [
      'volumes',
      [{ name: 'v', emptyDir: {} }],
      [{ name: 'v', nfs: { path: '/' } }],
      [{ name: 'v', secret: {} }],
      [{ name: 'v', nfs: { path: '/' } }],
      '/0',
    ],
    ['data', {}, { value: 'a' }, { valueFrom: 'b' }, { value: 'a', valueFrom: 'b' }],
  ])('%s: %j, %j and %j', (field, ...rest) => check(field, [])('', ...rest));
});

describe('what the release renames', () => {
  const container = (name, rest) => ({ name, image: 'r.io/app:1', ...rest });
  const pod = (...containers) => ({ containers });
  const limit = { resources: { limits: { memory: '1Gi' } } };
  const mounting = (name, source, ...others) => ({
    containers: [
      container('app', { volumeMounts: [{ name, mountPath: '/x' }] }),
      ...others.map((it) => container(it, { volumeMounts: [{ name, mountPath: '/y' }] })),
    ],
    volumes: [{ name, emptyDir: source }],
  });
  const shell = (name, script, rest) => container(name, { image: 'sh', command: [script], ...rest });

  test.each([
    [
      'a container keeps its edit',
      pod(container('a')),
      pod(container('a', limit)),
      pod(container('b', { image: 'r.io/app:2' })),
      pod(container('b', { image: 'r.io/app:2', ...limit })),
    ],
    [
      'not if it has another image',
      pod(container('a')),
      pod(container('a', limit)),
      pod(container('b', { image: 'other' })),
      pod(container('b', { image: 'other' }), container('a', limit)),
      '/containers/1',
    ],
    [
      'nor if it runs something else',
      pod(container('a'), shell('x', 'one')),
      pod(container('a'), shell('x', 'one', limit)),
      pod(container('a'), shell('y', 'two')),
      pod(container('a'), shell('y', 'two'), shell('x', 'one', limit)),
      '/containers/2',
    ],
    [
      'nor if either of two could be it',
      pod(container('a')),
      pod(container('a', limit)),
      pod(container('b'), container('c')),
      pod(container('b'), container('c'), container('a', limit)),
      '/containers/2',
    ],
    [
      "a volume keeps its edit, and the operator's mounts follow it",
      mounting('a', {}),
      mounting('a', { medium: 'Memory' }, 'mine'),
      mounting('b', {}),
      mounting('b', { medium: 'Memory' }, 'mine'),
    ],
  ])('%s', check('spec', []));
});
