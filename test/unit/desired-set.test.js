import { jest } from '@jest/globals';
import { resolve } from '../../src/desired/resolve.ts';
import { scopeOf } from '../../src/util/async.ts';
import { namespace, objectsIn, validatingWebhook, widgetCrd } from '../support/objects.js';
import { advance, bundleOf, desiredOf, never, track, transient, useFakeClock } from '../support/scripted.js';

const { configMap, deployment, job, make, service } = objectsIn('apps');
const widget = make('kube.test/v1', 'Widget', 'widget');
const gadget = make('other.test/v1', 'Gadget', 'gadget');
const GADGET = 'Gadget.other.test';
const [NAMESPACED, CLUSTER_SCOPED] = [`${GADGET}/apps/gadget`, `${GADGET}//gadget`];
const webhook = validatingWebhook('webhook', { service: { namespace: 'apps', name: 'server' } });
const labelsOf = (manifests) => manifests.map(({ kind, name }) => `${kind}/${name}`);

useFakeClock();

describe('needs', () => {
  test.each([
    ['nothing that is not in the bundle', widget, [namespace('other')], []],
    [
      'its Namespace and its CRD',
      widget,
      [namespace('apps'), widgetCrd('kube.test'), widgetCrd('other.test')],
      ['Namespace/apps', 'CustomResourceDefinition/widgets.kube.test'],
    ],
    [
      "a webhook's Service and the workloads that it selects, except Jobs",
      webhook,
      [service('server'), deployment('server'), deployment('x'), job('server'), objectsIn('x').deployment('server')],
      ['Service/server', 'Deployment/server'],
    ],
    [
      'only the Service, if that has no selector',
      webhook,
      [service('server', { selector: undefined }), deployment('server')],
      ['Service/server'],
    ],
    ['no workload without the Service', webhook, [deployment('server')], []],
  ])('an object needs %s', (_, object, others, needs) => {
    const desired = desiredOf([object, ...others]);
    const manifest = desired.manifests.find(({ kind }) => kind === object.kind);
    expect(labelsOf(desired.edgesFrom(manifest).map(({ to }) => to))).toEqual(needs);
    const needed = desired.manifests.filter(({ key }) => desired.edgesTo(key).some(({ from }) => from === manifest));
    expect(labelsOf(needed).sort()).toEqual([...needs].sort());
  });

  test('a part of a set needs nothing that was left out', () => {
    const part = desiredOf([namespace('apps'), configMap('a')]).only(({ name }) => name === 'a');
    expect(part.manifests.map((manifest) => part.edgesFrom(manifest))).toEqual([[]]);
  });
});

describe('keys', () => {
  const wanted = (desired) => [NAMESPACED, CLUSTER_SCOPED].filter((key) => desired.wants(key));

  test.each([
    [true, NAMESPACED, 'apps'],
    [false, CLUSTER_SCOPED, undefined],
  ])('both possible keys are wanted until the scope is known (namespaced: %s)', (namespaced, key, where) => {
    const before = desiredOf([gadget], [GADGET]);
    const after = before.withScopes(new Map([[GADGET, namespaced]]));
    expect({ before: wanted(before), after: wanted(after) }).toEqual({
      before: [NAMESPACED, CLUSTER_SCOPED],
      after: [key],
    });
    expect(after.get(key).body.metadata.namespace).toBe(where);
    expect(before.get(NAMESPACED).body.metadata.namespace).toBe('apps');
    expect(after.release).toEqual(before.release);
  });

  test('two manifests that turn out to be one object are refused, with both places', () => {
    const desired = desiredOf([gadget, objectsIn('other').make('other.test/v1', 'Gadget', 'gadget')], [GADGET]);
    expect(() => desired.withScopes(new Map([[GADGET, false]]))).toThrow(/objects\[1\].*defined twice.*objects\[0\]/);
  });

  test.each([
    ['namespaced', async () => ({ namespaced: true }), [NAMESPACED], true],
    ['cluster-scoped', async () => ({ namespaced: false }), [CLUSTER_SCOPED], true],
    ['not served', async () => undefined, [NAMESPACED, CLUSTER_SCOPED], false],
    ['behind a failing API', () => Promise.reject(transient('down')), [NAMESPACED, CLUSTER_SCOPED], false],
    ['behind a hung API', never, [NAMESPACED, CLUSTER_SCOPED], false],
  ])('a kind that is %s holds up no other for more than a second', async (_, answer, keys, isResolved) => {
    const find = async ({ kind }) => (kind === 'Gadget' ? answer() : { namespaced: true });
    const resolving = track(resolve(bundleOf([gadget, configMap('a')]), { find }, scopeOf().signal));
    await advance(1000);
    const desired = resolving.value;
    expect(wanted(desired)).toEqual(keys);
    expect({ gadget: desired.isResolved(gadget), other: desired.isResolved(configMap('a')) }).toEqual({
      gadget: isResolved,
      other: true,
    });
  });

  test('the server is asked once for a kind, and not for one that the bundle defines', async () => {
    const find = jest.fn(async () => ({ namespaced: true }));
    const bundle = bundleOf([widgetCrd('kube.test'), widget, configMap('a'), configMap('b')]);
    expect((await resolve(bundle, { find }, scopeOf().signal)).isResolved(widget)).toBe(true);
    expect(find.mock.calls.map(([{ kind }]) => kind)).toEqual(['ConfigMap']);
  });

  test('a stop ends the wait for the server', async () => {
    const scope = scopeOf();
    const resolving = resolve(bundleOf([gadget]), { find: never }, scope.signal);
    scope.end(new Error('stopped'));
    await expect(resolving).rejects.toThrow('stopped');
  });
});
