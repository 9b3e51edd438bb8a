import { inspect } from 'node:util';
import { V1NetworkPolicyIngressRule } from '@kubernetes/client-node/dist/gen/models/V1NetworkPolicyIngressRule.js';
import { V1ObjectMeta } from '@kubernetes/client-node/dist/gen/models/V1ObjectMeta.js';
import { createBundle } from '../../src/bundle/create.ts';
import { loadBundle } from '../../src/bundle/load.ts';
import { InputError } from '../../src/model/errors.ts';
import { writeFiles } from '../support/product.js';

const NAME = { name: 'x' };
const make = (apiVersion, kind, name, rest) => ({ apiVersion, kind, metadata: { name }, ...rest });
const configMap = (name, data = { a: 'b' }) => make('v1', 'ConfigMap', name, { data });
const widget = (spec) => make('example.com/v1', 'Widget', 'w', { spec });
const secret = (password) => make('v1', 'Secret', 's', { stringData: { password } });
const specOf = (object) => createBundle([object], NAME).objects[0].object.spec;

function problemsOf(objects, settings = NAME) {
  try {
    createBundle(objects, settings);
  } catch (error) {
    if (error instanceof InputError) return error.problems;
    throw error;
  }
  return [];
}

test.each([
  ['plain objects', [configMap('a'), make('v1', 'Namespace', 'n')]],
  ['a Secret', [secret('one')]],
  [
    'Lists',
    [
      { apiVersion: 'v1', kind: 'List', items: [configMap('a')] },
      { apiVersion: 'v1', kind: 'ConfigMapList', items: [{ metadata: { name: 'b' } }] },
    ],
  ],
  [
    'a hook and directions',
    [
      { ...configMap(), metadata: { name: 'hook', annotations: { 'helm.sh/hook': 'test' } } },
      { ...configMap(), metadata: { name: 'a', annotations: { 'kube-ensure.io/tier': 'suggested' } } },
    ],
  ],
])('the bundle is the same as from files: %s', async (_, objects) => {
  const settings = { name: 'x', version: '1.2.3', namespace: 'n', stateNamespace: 's', defaultTier: 'mandatory' };
  const document = { apiVersion: 'kube-ensure.io/v1', kind: 'Bundle', ...settings };
  const summary = (bundle) => ({
    revision: bundle.revision,
    leftOut: bundle.leftOut.length,
    objects: bundle.objects.map((object) => ({ ...object, source: '' })),
  });
  const loaded = await loadBundle(writeFiles({ 'a.yaml': [document, ...objects] }));
  expect(summary(createBundle(objects.values(), settings))).toEqual(summary(loaded));
});

test("a Secret's value enters the revision", () => {
  expect(createBundle([secret('one')], NAME).revision).not.toBe(createBundle([secret('two')], NAME).revision);
});

test('neither the input nor `objects` can alter a bundle', () => {
  const input = configMap('a');
  const bundle = createBundle([input], NAME);
  input.data.a = 'changed';
  const object = { ...configMap(), metadata: { name: 'a', namespace: 'default' } };
  const reference = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'default', name: 'a' };
  expect(bundle.objects).toEqual([{ ...reference, tier: 'suggested', mode: 'default', source: 'objects[0]', object }]);
  expect(() => (bundle.objects[0].object.data.a = 'changed')).toThrow(TypeError);
  expect(() => bundle.objects.pop()).toThrow('Cannot delete');
  expect(() => (bundle.objects = [])).toThrow(TypeError);
  expect(bundle.manifests[0].body).toEqual(object);
  expect(input.metadata).toEqual({ name: 'a' });
});

test('logging a bundle does not show `objects`', () => {
  const bundle = createBundle([secret('one')], NAME);
  expect(bundle.objects).toHaveLength(1);
  expect(JSON.stringify(bundle) + inspect(bundle, { depth: null })).not.toMatch(/objects"?:/);
});

test('instances, Dates, undefined fields and shared parts are taken as JSON takes them', () => {
  const shared = { a: 1 };
  const spec = { at: new Date(0), none: undefined, zero: -0, twice: [shared, shared], empty: null };
  const metadata = Object.assign(new V1ObjectMeta(), { name: 'w', labels: undefined });
  expect(specOf({ ...widget(spec), metadata })).toStrictEqual(
    specOf(JSON.parse(JSON.stringify({ ...widget(spec), metadata }))),
  );
  expect(specOf(widget({ small: 1n, large: 2n ** 62n }))).toEqual({ small: 1, large: 2n ** 62n });
});

describe("client-node's names for fields", () => {
  const peers = [{ podSelector: {} }];
  const policy = (rule) => make('networking.k8s.io/v1', 'NetworkPolicy', 'p', { spec: { ingress: [rule] } });

  test('are translated in an instance, wherever it is', () => {
    const rule = Object.assign(new V1NetworkPolicyIngressRule(), { _from: peers });
    expect(specOf(widget({ rule }))).toEqual({ rule: { from: peers } });
  });

  test('are translated in plain objects of the kinds that have them', () => {
    expect(specOf(policy({ _from: peers }))).toEqual({ ingress: [{ from: peers }] });
    const limits = make('v1', 'LimitRange', 'l', { spec: { limits: [{ _default: { cpu: '1' } }] } });
    expect(specOf(limits)).toEqual({ limits: [{ default: { cpu: '1' } }] });
    const devices = [{ attributes: { _int: { _int: 1 } } }];
    expect(specOf(make('resource.k8s.io/v1', 'ResourceSlice', 'r', { spec: { devices } }))).toEqual({
      devices: [{ attributes: { _int: { int: 1 } } }],
    });
  });

  test("are translated in a schema, but not in the user's properties and defaults", () => {
    const versions = (openAPIV3Schema) => [{ name: 'v1', schema: { openAPIV3Schema } }];
    const written = { properties: { ref: { items: { _default: { _enum: 1 }, x_kubernetes_map_type: 'atomic' } } } };
    const sent = { properties: { ref: { items: { default: { _enum: 1 }, 'x-kubernetes-map-type': 'atomic' } } } };
    const spec = { versions: versions(written) };
    expect(specOf(make('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'c', { spec }))).toEqual({
      versions: versions(sent),
    });
  });

  test('stay as they are in other kinds', () => {
    expect(specOf(widget({ ingress: [{ _from: 1 }] }))).toEqual({ ingress: [{ _from: 1 }] });
  });

  test("are refused beside the API's name", () => {
    const both = { _from: peers, from: [] };
    for (const rule of [both, Object.assign(new V1NetworkPolicyIngressRule(), both)]) {
      expect(problemsOf([policy(rule)])).toEqual([expect.stringMatching(/^objects\[0\].spec.ingress\[0\]: .* both/)]);
    }
  });
});

const cycle = {};
cycle.self = cycle;

test.each([
  ['NaN', NaN, 'value: it is NaN'],
  ['Infinity', Infinity, 'value: it is Infinity'],
  ['a function', () => {}, 'value: it is a function'],
  ['a symbol', Symbol('s'), 'value: it is a symbol'],
  ['a Map', new Map([['a', 1]]), 'value: it is of the type Map'],
  ['a Promise', Promise.resolve(), 'value: it is a Promise: await it'],
  ['a Buffer', Buffer.from('a'), 'value: it is bytes'],
  ['an invalid Date', new Date(NaN), 'value: it is an invalid Date'],
  ['undefined in a list', [1, undefined], 'value[1]: it is undefined'],
  ['a cycle', cycle, 'value.self: it contains itself'],
])('%s is refused with its place', (_, value, message) => {
  expect(problemsOf([configMap('a'), widget({ value })])).toEqual([
    expect.stringContaining(`objects[1].spec.${message}`),
  ]);
});

test('every problem is listed', () => {
  const list = { apiVersion: 'v1', kind: 'List', items: [configMap('b', {}), configMap('')] };
  expect(problemsOf([configMap('a'), null, [], list, configMap('a')], { name: 'x', version: '1' })).toEqual([
    'settings: version cannot be "1": use a semantic version, like 1.4.0',
    'objects[1]: expected an object with apiVersion and kind',
    'objects[2]: expected an object with apiVersion and kind',
    'objects[3].items[1]: metadata.name is missing',
    'objects[4]: ConfigMap default/a: it is defined twice; the first is at objects[0]',
  ]);
});

function* endless(make) {
  for (let index = 0; ; index += 1) yield make(index);
}
const nested = (depth) => (depth === 0 ? {} : { a: nested(depth - 1) });

test.each([
  ['no objects', [], NAME, 'the bundle has no objects'],
  ['one object in place of a list', configMap('a'), NAME, 'objects must be an array'],
  ['no settings', [configMap('a')], null, 'the bundle has no name'],
  ['a misspelt setting', [configMap('a')], { name: 'x', namespce: 'a' }, '"namespce" is not a field'],
  ['a large object', [configMap('a', { a: 'a'.repeat(3 << 20) })], NAME, 'larger than 3 MiB'],
  ['deep nesting', [widget(nested(600))], NAME, 'more than 500 deep'],
  ['endless objects', endless((index) => configMap(`c${index}`)), NAME, 'more than 50,000 objects'],
  ['endless nonsense', endless(() => 1), NAME, 'too many problems'],
])('%s is refused', (_, objects, settings, message) => {
  expect(problemsOf(objects, settings).at(-1)).toContain(message);
});
