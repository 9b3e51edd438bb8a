// The expected values are those of docs/reference/restores.md.
import fc from 'fast-check';
import { membersOf } from '../../src/policy/fields/field-set.ts';
import { parseManagedFields } from '../../src/policy/fields/ownership.ts';
import { planTakeOwnership } from '../../src/policy/fields/take-ownership.ts';
import { object, objectsIn, validatingWebhook } from '../support/objects.js';
import {
  appliedBy,
  BUNDLE,
  containers,
  createdBy,
  labelled,
  liveOf,
  MANAGER,
  manifestOf,
  patchedByBundle,
  pathOf,
  writtenBy,
} from '../support/policy.js';

const { configMap, deployment, service } = objectsIn('shop');
const settings = configMap('settings');
const web = deployment('web');
const MODES = ['default', 'exact', 'patch'];

const kept = (shipped) => liveOf(manifestOf(shipped));
const byMode = (answer) => Object.fromEntries(MODES.map((mode) => [mode, answer(mode)]));
const standings = (live, mode) =>
  parseManagedFields(live, BUNDLE, { tier: 'suggested', mode })
    .claims.map(({ standing }) => standing)
    .join();

/** The plan for a restore of `live` to the object `shipped`. */
const planOf = (live, shipped, mode = 'default', unwanted = []) =>
  planTakeOwnership(live, kept(shipped), parseManagedFields(live, BUNDLE, { tier: 'suggested', mode }), unwanted);
const removedBy = (plan) => plan?.removed.map(pathOf).sort() ?? [];
const fieldsByManager = (entries) =>
  Object.fromEntries(entries.map(({ manager, fieldsV1 }) => [manager, membersOf(fieldsV1).map(pathOf).sort()]));

describe.each([
  // The manager, then the modes default, exact and patch.
  ['kubectl', 'goes', 'goes', 'stays'],
  ['kubectl-edit', 'goes', 'goes', 'stays'],
  ['kubectl-client-side-apply', 'goes', 'goes', 'stays'],
  ['k9s', 'goes', 'goes', 'stays'],
  ['curl', 'goes', 'goes', 'stays'],
  ['before-first-apply', 'goes', 'goes', 'stays'],
  ['helm', 'stays', 'goes', 'stays'],
  ['kubectlx', 'stays', 'goes', 'stays'],
  ['kube-controller-manager', 'stays', 'goes', 'stays'],
])('a field that %s added %s by default, %s in exact mode and %s in a patch', (manager, ...fates) => {
  const live = writtenBy(manager, kept(settings), { data: { added: '1' } });
  const expected = (goes, stays) => byMode((mode) => ({ goes, stays })[fates[MODES.indexOf(mode)]]);

  test('in the survey', () => expect(byMode((mode) => standings(live, mode))).toEqual(expected('removable', 'kept')));
  test('in the plan', () => {
    expect(byMode((mode) => removedBy(planOf(live, settings, mode)))).toEqual(expected(['/data/added'], []));
  });
});

describe('in every mode', () => {
  const webhook = validatingWebhook('check', { url: 'https://check.kube.test' });
  const caBundle = { webhooks: [{ name: 'check.kube.test', clientConfig: { caBundle: 'Q0E=' } }] };
  const role = object('rbac.authorization.k8s.io/v1', 'ClusterRole', 'view', {
    aggregationRule: { clusterRoleSelectors: [] },
  });
  const replicas = { spec: { replicas: 7 } };
  const restart = { spec: { template: { metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': 'now' } } } } };

  test.each(
    [
      ['an injected caBundle', 'prevailing', webhook, 'cainjector', caBundle],
      ["a person's caBundle", 'kept', webhook, 'kubectl-edit', caBundle],
      ["an autoscaler's replicas", 'prevailing', web, 'keda', replicas],
      ["a controller's write to /scale", 'prevailing', web, 'scaler', replicas, 'scale'],
      ["Helm's caBundle", 'kept', webhook, 'helm', caBundle],
      ['oc scale', 'kept', web, 'oc', replicas, 'scale'],
      ['kubectl scale', 'kept', web, 'kubectl', replicas, 'scale'],
      ['aggregated rules', 'prevailing', role, 'clusterrole-aggregation-controller', { rules: [{ verbs: ['get'] }] }],
      ['an allocated clusterIP', 'kept', service('web'), 'allocator', { spec: { clusterIP: '10.0.0.9' } }],
      ['kubectl rollout restart', 'kept', web, 'kubectl-rollout', restart],
    ].map(([what, standing, shipped, manager, patch, subresource]) => [
      what,
      standing,
      shipped,
      writtenBy(manager, kept(shipped), patch, { subresource }),
    ]),
  )('%s stays, as %s', (_, standing, shipped, live) => {
    const found = byMode((mode) => ({ standing: standings(live, mode), plan: planOf(live, shipped, mode) }));
    expect(found).toEqual(byMode(() => ({ standing, plan: undefined })));
  });

  test.each([
    ["another bundle's patch", patchedByBundle('other', kept(web), { spec: { paused: true } })],
    ["somebody's label", labelled(kept(web), { team: 'a' })],
    ['the status', writtenBy('kubectl', kept(web), { status: { replicas: 1 } }, { subresource: 'status' })],
  ])('%s stays', (_, live) => {
    expect(byMode((mode) => removedBy(planOf(live, web, mode)))).toEqual(byMode(() => []));
  });
});

test('the survey has no fields of ours on an object that the bundle never applied', () => {
  const live = writtenBy(MANAGER, createdBy('helm', settings), { metadata: { labels: { team: 'a' } } });
  expect(parseManagedFields(live, BUNDLE, { tier: 'suggested', mode: 'default' }).ours).toBeUndefined();
});

describe('taking ownership', () => {
  test.each([
    ['nobody else has written', kept(settings)],
    ['a declared field was changed', writtenBy('kubectl-edit', kept(settings), { data: { key: 'edited' } })],
    ['a dropped field is ours alone', labelled(kept(configMap('settings', { key: '1', old: '1' })), { team: 'a' })],
  ])('is not needed if %s', (_, live) => expect(planOf(live, settings, 'exact')).toBeUndefined());

  test("moves an added field to our manager, and leaves the rest of the other's entry", () => {
    const edit = { metadata: { labels: { team: 'a' } }, data: { key: 'edited', added: '1' } };
    const live = writtenBy('kubectl-edit', kept(settings), edit);
    const before = fieldsByManager(live.metadata.managedFields);
    expect(fieldsByManager(planOf(live, settings).managedFields)).toEqual({
      [MANAGER]: ['/data/added', ...before[MANAGER]],
      'kubectl-edit': ['/data/key', '/metadata/labels/team'],
    });
  });

  test('removes an added list item whole', () => {
    const live = writtenBy('kubectl-edit', kept(web), containers({ name: 'debug', image: 'sh' }));
    const item = '/spec/template/spec/containers/debug';
    expect(removedBy(planOf(live, web))).toEqual([item, `${item}/image`, `${item}/name`]);
  });

  test("leaves a person's field that a controller has applied too", () => {
    const added = { data: { added: '1' } };
    const live = appliedBy('operator', writtenBy('kubectl-edit', kept(settings), added), added);
    expect(removedBy(planOf(live, settings))).toEqual([]);
  });

  test.each([
    ['goes, though whoever created the object shares it', 'Update', 'default', ['/data/old']],
    ['stays while a controller applies it', 'Apply', 'default', []],
    ["stays its creator's under a patch", 'Update', 'patch', []],
  ])('a field that the manifest no longer has %s', (_, operation, mode, removed) => {
    const before = configMap('settings', { key: 'shipped', old: '1' });
    const adopted = appliedBy(MANAGER, createdBy('installer', before, { operation }), before);
    expect(removedBy(planOf(adopted, settings, mode))).toEqual(removed);
  });

  test('takes a mark that must go, whoever set it', () => {
    const live = labelled(kept(settings), { 'bundle.kube-ensure.io/other': 'suggested', team: 'a' });
    const plan = planOf(live, settings, 'default', [['f:metadata', 'f:labels', 'f:bundle.kube-ensure.io/other']]);
    expect(removedBy(plan)).toEqual(['/metadata/labels/bundle.kube-ensure.io/other']);
  });

  test("never takes another manager's metadata, and leaves no field without a manager", () => {
    const map = fc.dictionary(fc.constantFrom('key', 'a', 'b'), fc.constantFrom('1', '2'));
    const write = fc.record({
      manager: fc.constantFrom('kubectl', 'kubectl-edit', 'helm', 'before-first-apply', 'kube-ensure/other'),
      operation: fc.constantFrom('Update', 'Apply'),
      patch: fc.record({ data: map, metadata: fc.record({ labels: map, annotations: map }) }),
    });
    const othersMetadata = (entries) =>
      entries
        .filter(({ manager, fieldsV1 }) => manager !== MANAGER && fieldsV1['f:metadata'])
        .map(({ manager, operation, fieldsV1 }) => ({ manager, operation, metadata: fieldsV1['f:metadata'] }));
    const allFields = (entries) => new Set(entries.flatMap(({ fieldsV1 }) => membersOf(fieldsV1).map(pathOf)));

    let plans = 0;
    const property = fc.property(fc.array(write, { maxLength: 4 }), fc.constantFrom(...MODES), (writes, mode) => {
      const live = writes.reduce(
        (object, { manager, operation, patch }) => writtenBy(manager, object, patch, { operation }),
        kept(settings),
      );
      const plan = planOf(live, settings, mode);
      if (!plan) return;
      plans++;
      expect(othersMetadata(plan.managedFields)).toEqual(othersMetadata(live.metadata.managedFields));
      expect(removedBy(plan).filter((path) => !['/data/a', '/data/b'].includes(path))).toEqual([]);
      expect(allFields(plan.managedFields)).toEqual(allFields(live.metadata.managedFields));
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
    expect(plans).toBeGreaterThan(50);
  });
});
