import fc from 'fast-check';
import { loadBundle } from '../../src/bundle/load.ts';
import { parseBool } from '../../src/model/names.ts';
import { apfRowOf } from '../../src/policy/apf.ts';
import { fieldSetOf, locate, membersOf } from '../../src/policy/fields/field-set.ts';
import { overlay } from '../../src/policy/fields/ignore.ts';
import { isMassPrune } from '../../src/policy/prune/prune.ts';
import { readinessOf } from '../../src/policy/readiness.ts';
import { prunedField, withVersionsReplaced } from '../../src/policy/storage.ts';
import { followsBundle } from '../../src/policy/switch.ts';
import { flowSchema, object, priorityLevel } from '../support/objects.js';
import { ROOT } from '../support/product.js';

test.each([
  ['mandatory', 'false', 9, false, false, true],
  ['suggested', 'T', 9, false, false, true],
  ['suggested', '0', 1, true, true, false],
  ['suggested', undefined, 1, false, false, true],
  ['suggested', 'yes', 1, false, false, true],
  ['suggested', undefined, 2, false, true, false],
  ['suggested', undefined, 2, true, false, true],
  ['suggested', 'no', 2, true, false, false],
  ['suggested', undefined, undefined, false, true, true],
  ['suggested', '', undefined, false, false, false],
  ['suggested', undefined, undefined, false, undefined, undefined],
])(
  '%s, switch %j, generation %s, adopting %s, untouched %s: follows %s',
  (tier, text, generation, adopting, untouched, follows) => {
    expect(followsBundle({ tier, text, generation, adopting, untouched })).toBe(follows);
  },
);

test.each(['', 'yes', 'on', 'tRue', ' true', 'true\n', '01'])('%j is not a boolean', (text) =>
  expect(parseBool(text)).toBeUndefined(),
);

test('every object in bootstrap/ is stock, also with its defaults left out', async () => {
  const { manifests } = await loadBundle(`${ROOT}/bootstrap`);
  expect(manifests.map(({ body }) => apfRowOf(body, undefined))).toEqual(Array(19).fill('stock'));
  const terse = priorityLevel('system', {
    nominalConcurrencyShares: undefined,
    lendablePercent: 33,
    limitResponse: { type: 'Queue', queuing: { handSize: 6 } },
  });
  expect(
    [terse, priorityLevel('system'), flowSchema('endpoint-controller')].map((body) => apfRowOf(body, undefined)),
  ).toEqual(['stock', 'custom', 'other']);
});

test.each([
  [5, 0, false],
  [6, 0, true],
  [6, 12, false],
  [7, 13, true],
])('deleting %i of %i is a mass prune: %s', (count, baseline, expected) =>
  expect(isMassPrune(count, baseline)).toBe(expected),
);

describe('ignored fields', () => {
  const [a, b] = ['a', 'b'].map((name) => (v) => ({ name, v }));
  test.each([
    [{ x: 1, y: 1 }, { x: 2, y: 2 }, 'x', { x: 2, y: 1 }],
    [{ x: 1 }, {}, 'x', {}],
    [{}, { x: { y: 2, z: 2 } }, 'x/y', { x: { y: 2 } }],
    [{ x: 1 }, { x: 2 }, 'x/deeper', { x: 1 }],
    [{ l: [a(1), b(1)] }, { l: [b(2), a(3)] }, 'l/*/v', { l: [a(3), b(2)] }],
    [{ l: [a(1), b(1)] }, { l: [a(2)] }, 'l/*/v', { l: [a(2), b(1)] }],
    [{ l: [a(1)] }, { l: [a(2), b(2)] }, 'l/*/v', { l: [a(2)] }],
    [{ l: [a(1)] }, { l: [a(2), b(2)] }, 'l/1', { l: [a(1), b(2)] }],
    [{ l: [1, 2] }, { l: [3, 4] }, 'l/1', { l: [1, 4] }],
  ])('%j under %j at /%s gives %j', (declared, live, pointer, expected) =>
    expect(overlay(declared, live, pointer.split('/'))).toEqual(expected),
  );

  test('any pointer into any two documents is safe, and changes neither', () => {
    const json = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(null, 1, 'a'),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.dictionary(fc.constantFrom('a', 'name', '0'), tie('value')),
      ),
    })).value;
    const property = fc.property(
      json,
      json,
      fc.array(fc.constantFrom('a', 'name', '0', '*', '__proto__'), { maxLength: 3 }),
      (declared, live, tokens) => {
        const before = JSON.stringify([declared, live]);
        overlay(declared, live, tokens);
        expect(JSON.stringify([declared, live])).toBe(before);
        expect(overlay(live, live, tokens)).toEqual(live);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});

describe('field sets', () => {
  test('survive being taken apart', () => {
    const set = { 'f:spec': { 'f:ports': { '.': {}, 'k:{"port":80}': { '.': {}, 'f:port': {} } }, 'f:type': {} } };
    expect(fieldSetOf(membersOf(set))).toEqual(set);
  });

  test("a port without a protocol is TCP's, not UDP's", () => {
    const at = (protocol) => locate([{ port: 53 }], [`k:${JSON.stringify({ port: 53, protocol })}`]);
    expect([at('TCP'), at('UDP')]).toEqual([[0], undefined]);
  });

  test("one manager's entries in two versions are merged, not lost", () => {
    const entry = (apiVersion, field) => ({ manager: 'm', operation: 'Update', apiVersion, fieldsV1: { [field]: {} } });
    const replace = (entries) => withVersionsReplaced(entries, (version) => version === 'g/v2', 'g/v2');
    expect(replace([entry('g/v1', 'f:a'), entry('g/v2', 'f:b')])).toEqual([
      { ...entry('g/v2'), fieldsV1: { 'f:a': {}, 'f:b': {} } },
    ]);
    expect(replace([entry('g/v2', 'f:b')])).toBeUndefined();
  });
});

const PRESERVES = { 'x-kubernetes-preserve-unknown-fields': true };
test.each([
  [{ a: 1 }, { properties: { a: {} } }, undefined],
  [{ a: 1, b: 1 }, { properties: { a: {} } }, ['spec', 'b']],
  [{ any: { deep: 1 } }, PRESERVES, undefined],
  [{ a: { b: 1 } }, { ...PRESERVES, properties: { a: { type: 'object' } } }, ['spec', 'a', 'b']],
  [{ key: { b: 1 } }, { additionalProperties: { properties: { a: {} } } }, ['spec', 'key', 'b']],
  [[{ a: 1 }, { b: 1 }], { items: { properties: { a: {} } } }, ['spec', 1, 'b']],
  [{ kind: 'K', metadata: { name: 'n' } }, { 'x-kubernetes-embedded-resource': true }, undefined],
])('of the spec %j, the schema %j would lose %j', (spec, schema, lost) => {
  expect(prunedField({ metadata: { name: 'x' }, spec }, { properties: { spec: schema } })).toEqual(lost);
});

test.each([
  [
    'Deployment',
    { replicas: 2 },
    { observedGeneration: 1, replicas: 2, updatedReplicas: 2, availableReplicas: 2 },
    'pending',
  ],
  [
    'Deployment',
    { replicas: 2 },
    { observedGeneration: 2, replicas: 3, updatedReplicas: 2, availableReplicas: 3 },
    'pending',
  ],
  ['Deployment', { replicas: 0 }, { observedGeneration: 2 }, 'ready'],
  [
    'Deployment',
    {},
    { observedGeneration: 2, conditions: [{ type: 'Progressing', reason: 'ProgressDeadlineExceeded' }] },
    'failed',
  ],
  [
    'StatefulSet',
    { replicas: 3, updateStrategy: { rollingUpdate: { partition: 2 } } },
    { observedGeneration: 2, updatedReplicas: 1, readyReplicas: 3 },
    'ready',
  ],
  [
    'DaemonSet',
    { updateStrategy: { type: 'OnDelete' } },
    { observedGeneration: 2, desiredNumberScheduled: 1, numberAvailable: 1 },
    'ready',
  ],
  ['Other', {}, { conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }] }, 'pending'],
  ['Other', {}, undefined, 'ready'],
])('a %s at generation 2 with %j and %j is %s', (kind, spec, status, state) => {
  expect(readinessOf(object('apps/v1', kind, 'x', { metadata: { generation: 2 }, spec, status })).state).toBe(state);
});

const condition = (type, status) => ({ conditions: [{ type, status, message: 'the cause' }] });
const waiting = { containerStatuses: [{ name: 'main', state: { waiting: { reason: 'InvalidImageName' } } }] };
test.each([
  ['apps/v1', 'Deployment', { paused: true }, {}, 'pending', 'paused'],
  ['apps/v1', 'Deployment', {}, condition('ReplicaFailure', 'True'), 'pending', 'the cause'],
  ['batch/v1', 'Job', { suspend: true }, {}, 'pending', 'suspended'],
  ['v1', 'Pod', {}, waiting, 'pending', 'main is in InvalidImageName'],
  ['kube.test/v1', 'Widget', {}, condition('Stalled', 'True'), 'failed', 'the cause'],
  ['kube.test/v1', 'Widget', {}, condition('Reconciling', 'True'), 'pending', 'the cause'],
  ['kube.test/v1', 'Widget', {}, condition('Available', 'False'), 'pending', 'the cause'],
])('a %s %s with %j and %j is %s, and the reason has "%s"', (apiVersion, kind, spec, status, state, cause) => {
  const readiness = readinessOf(object(apiVersion, kind, 'x', { spec, status }));
  expect(readiness).toEqual({ state, reason: expect.stringContaining(cause) });
});
