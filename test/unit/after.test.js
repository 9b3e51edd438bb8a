import fc from 'fast-check';
import { loadBundle } from '../../src/bundle/load.ts';
import { DesiredSet } from '../../src/desired/desired-set.ts';
import { pruneOrderOf, pruneStageOf } from '../../src/policy/prune/prune.ts';
import { readinessOf } from '../../src/policy/readiness.ts';
import { newEntry } from '../../src/reconcile/entry.ts';
import { after, directed, namespace, objectsIn, optional, range, selecting } from '../support/objects.js';
import { validatingWebhook, widgetCrd, withMetadata } from '../support/objects.js';
import { writeFiles } from '../support/product.js';
import { advance, bundleOf, scriptedController, useFakeClock } from '../support/scripted.js';

const { configMap, deployment, job, make, service } = objectsIn('apps');
const other = objectsIn('other');
const webhook = validatingWebhook('webhook', { service: { namespace: 'apps', name: 'server' } });
const widget = make('kube.test/v1', 'Widget', 'widget');
const aftersOf = (objects) =>
  Object.fromEntries(bundleOf(objects).manifests.flatMap(({ name, after }) => (after ? [[name, after]] : [])));

describe('names', () => {
  const JOB = ['Job.batch/apps/migrate'];
  test.each([
    'Job/migrate',
    'job/migrate',
    'jobs/migrate',
    'Job.batch/migrate',
    'jobs.batch/apps/migrate',
    ' Job/migrate,\n',
  ])('%j', (text) =>
    expect(aftersOf([job('migrate'), other.job('migrate'), after(text, deployment('app'))])).toEqual({ app: JOB }),
  );

  test('one in another namespace needs none if it is the only one', () =>
    expect(aftersOf([job('migrate'), after('Job/migrate', other.deployment('app'))])).toEqual({ app: JOB }));

  test('what needs a waiting Namespace, CRD or backend is after it', () =>
    expect(
      aftersOf([
        ...[other.job('first'), after('Job/first', namespace('apps')), after('Job/first', widgetCrd('kube.test'))],
        ...[widget, service('server'), webhook],
      ]),
    ).toMatchObject({
      widget: ['CustomResourceDefinition.apiextensions.k8s.io//widgets.kube.test', 'Namespace//apps'],
      webhook: ['Service/apps/server'],
    }));

  test('a chain may be long', () => {
    const chain = range(12_000).map((index) => after(`ConfigMap/c${index + 1}`, configMap(`c${index}`)));
    expect(Object.keys(aftersOf([...chain, configMap('c12000')])).length).toBe(12_000);
  });
});

test.each([
  [
    'an unknown name',
    [job('migrate'), after('Job/migrat', configMap('a'))],
    /no "Job\/migrat": did you mean Job\/apps\/migrate\?/,
  ],
  ['a short name', [deployment('app'), after('deploy/app', configMap('a'))], /did you mean Deployment\/apps\/app\?/],
  ['a name without a kind', [job('migrate'), after('migrate', configMap('a'))], /write KIND\/NAME/],
  ['no name', [after(' ', configMap('a'))], /it names nothing/],
  [
    'two that fit',
    [job('j'), other.job('j'), after('Job/j', namespace('x'))],
    /names 2 objects: say which, like Job\/apps\/j/,
  ],
  ['itself', [after('ConfigMap/a', configMap('a'))], /cycle.*ConfigMap apps\/a -> ConfigMap apps\/a/],
  [
    'a cycle',
    [after('Job/j', configMap('a')), after('ConfigMap/a', job('j'))],
    /cycle.*apps\/a -> Job apps\/j -> ConfigMap/,
  ],
  ['a cycle through a Namespace', [configMap('a'), after('ConfigMap/a', namespace('apps'))], /cycle/],
  [
    'a cycle through a backend',
    [service('server'), webhook, after('ValidatingWebhookConfiguration/webhook', deployment('server'))],
    /cycle/,
  ],
  [
    'a cycle of templates',
    [selecting('t', after('Job/j', configMap('a'))), selecting('t', after('ConfigMap/a', job('j')))],
    /cycle/,
  ],
  ['a bad selector', [selecting('tier in gold', configMap('a'))], /"tier in gold" is no requirement/],
  ['an empty selector', [selecting('', configMap('a'))], /it is empty/],
  ['a selector beside a namespace', [directed(configMap('a'), { 'namespace-selector': 't' })], /both a namespace and/],
  ['a selector on a Namespace', [selecting('t', namespace('a'))], /cluster-scoped/],
  [
    'a selector on a cluster-scoped custom kind',
    [widgetCrd('kube.test', undefined, undefined, { scope: 'Cluster' }), selecting('t', widget)],
    /cluster-scoped/,
  ],
  ['one template twice', [selecting('t', configMap('a')), selecting('t', configMap('a'))], /defined twice/],
  ["a template with the inventory's name", [selecting('t', configMap('kube-ensure-test'))], /inventory/],
  ['a condition with a value', [directed(job('j'), { ready: 'Ready=True' })], /name the type of one condition/],
  ['a flag for a condition', [directed(job('j'), { ready: 'true' })], /name the type of one condition/],
  ['a word for a flag', [directed(job('j'), { optional: 'maybe' })], /use "true" or "false"/],
])('%s is refused, with its place', async (_name, objects, message) => {
  const { problems } = await loadBundle(writeFiles({ 'a.yaml': objects }), { name: 'test' }).catch((error) => error);
  expect(problems).toEqual([expect.stringMatching(message)]);
  expect(problems[0]).toMatch(/a\.yaml:\d+: /);
});

test("the line is the annotation's", async () => {
  const text =
    'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\n    kube-ensure.io/after: Job/none\n';
  await expect(loadBundle(writeFiles({ 'a.yaml': text }), { name: 'test' })).rejects.toThrow(/a\.yaml:6: ConfigMap/);
});

test('each direction changes the revision', () => {
  const variants = [
    ...[
      configMap('a'),
      optional(configMap('a')),
      after('Job/j', configMap('a')),
      directed(configMap('a'), { ready: 'A' }),
    ],
    ...['x', 'y'].map((selector) => selecting(selector, configMap('a'))),
  ];
  expect(new Set(variants.map((variant) => bundleOf([job('j'), variant]).revision)).size).toBe(variants.length);
});

describe('copies', () => {
  const activeOf = (namespaces) => new Map(Object.entries(namespaces).map(([name, labels]) => [name, { labels }]));
  const setOf = (objects, namespaces) => {
    const bundle = bundleOf(objects);
    return new DesiredSet(bundle, bundle.manifests).withNamespaces(namespaces && activeOf(namespaces));
  };
  const template = selecting('tenant', configMap('a'));

  test('every copy is wanted until the namespaces are known', () => {
    const wanted = (desired) => ['ConfigMap/x/a', 'ConfigMap/y/a', 'ConfigMap/x/b'].filter((key) => desired.wants(key));
    expect(wanted(setOf([template]))).toEqual(['ConfigMap/x/a', 'ConfigMap/y/a']);
    expect(wanted(setOf([template], { x: { tenant: '' }, y: {} }))).toEqual(['ConfigMap/x/a']);
  });

  test('a namespace that does not match gives the same set', () => {
    const desired = setOf([template], { x: { tenant: '' } });
    expect(desired.withNamespaces(activeOf({ x: { tenant: '1' }, y: {} }))).toBe(desired);
  });

  test('they count towards the limit', () => {
    const tenants = (count) => Object.fromEntries(range(count).map((index) => [`t${index}`, { tenant: '' }]));
    const templates = range(10).map((index) => selecting('tenant', configMap(`c${index}`)));
    expect(setOf(templates, tenants(5000)).manifests.length).toBe(50_000);
    expect(() => setOf([...templates, job('j')], tenants(5000))).toThrow(/objects\[9\].*more than 50,000 objects/);
  });

  test('in a part of the set, none takes the place of a manifest that is left out', () => {
    const desired = setOf([template, withMetadata(configMap('a'), { namespace: 'x' })], { x: { tenant: '' } });
    expect(desired.only(({ namespaceSelector }) => namespaceSelector).manifests).toEqual([]);
  });
});

test('whatever the kinds, an object is pruned before all that it is after, and no later than its kind', () => {
  const kinds = [
    configMap,
    deployment,
    job,
    (name) => make('kube.test/v1', 'Widget', name),
    (name) => validatingWebhook(name, {}),
  ];
  const node = fc.record({ kind: fc.nat(kinds.length - 1), targets: fc.array(fc.nat(), { maxLength: 3 }) });
  const property = fc.property(fc.array(node, { minLength: 1, maxLength: 12 }), (nodes) => {
    const plain = nodes.map(({ kind }, index) => kinds[kind](`n${index}`));
    const objects = plain.map((manifest, index) => {
      const names = nodes[index].targets.map((target) => `${plain[target % index]?.kind}/n${target % index}`);
      return index > 0 && names.length > 0 ? after(names.join(), manifest) : manifest;
    });
    const entries = new Map(bundleOf(objects).manifests.map((manifest) => [manifest.key, newEntry(manifest)]));
    const { stages, followers } = pruneOrderOf(entries);
    for (const [key, entry] of entries) {
      expect(stages.get(key)).toBeLessThanOrEqual(pruneStageOf(entry));
      for (const target of entry.after ?? []) {
        expect(stages.get(key)).toBeLessThan(stages.get(target));
        expect(followers.get(target)).toContain(key);
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test.each([
  [widget, [{ type: 'Ready', status: 'True' }], 'Synced', 'pending'],
  [
    widget,
    [
      { type: 'Synced', status: 'True' },
      { type: 'Ready', status: 'False' },
    ],
    'synced',
    'ready',
  ],
  [widget, [{ type: 'Synced', status: 'False' }], 'Synced', 'pending'],
  [widget, [{ type: 'Synced', status: 'True', observedGeneration: 1 }], 'Synced', 'pending'],
  [job('j'), [{ type: 'Failed', status: 'True' }], 'Complete', 'failed'],
  [deployment('d'), [{ type: 'Available', status: 'True' }], 'Available', 'ready'],
])('a named condition decides (%#)', (manifest, conditions, type, state) =>
  expect(
    readinessOf({ ...withMetadata(manifest, { generation: 2 }), status: { conditions } }, undefined, type).state,
  ).toBe(state),
);

describe('scheduling', () => {
  useFakeClock();
  const objects = [
    job('migrate'),
    after('Job/migrate', configMap('first')),
    after('ConfigMap/first', configMap('second')),
  ];

  function start(script) {
    const live = { migrate: job('migrate'), first: configMap('first') };
    const open = async ({ name }) => ({ cached: async () => live[name], get: async () => live[name] });
    const s = scriptedController({ ...script, cluster: () => ({ open, isNamespaced: async () => true }) });
    const end = (type) => {
      live.migrate = { ...live.migrate, status: { conditions: [{ type, status: 'True', message: 'so it is' }] } };
      s.controller.observe('Job.batch/apps/migrate', live.migrate);
    };
    return { ...s, end, applied: s.apply(objects) };
  }
  const outcomesOf = ({ value }) => Object.fromEntries(value.map(({ name, outcome }) => [name, outcome]));

  test('a startup waits, and the chain goes on the moment that the Job completes', async () => {
    const s = start({ deadlineMs: 300_000 });
    await advance(100_000);
    expect({ names: s.names(), state: s.applied.state }).toEqual({ names: ['migrate'], state: 'pending' });
    s.end('Complete');
    await advance(10);
    expect({ names: s.names(), state: s.applied.state }).toEqual({
      names: ['migrate', 'first', 'second'],
      state: 'resolved',
    });
  });

  test('a failure reaches the end of the chain at once, with its cause', async () => {
    const s = start({ deadlineMs: 300_000 });
    await advance(1000);
    s.end('Failed');
    await advance(10);
    expect(outcomesOf(s.applied)).toEqual({ migrate: 'created', first: 'failed', second: 'failed' });
    expect(s.statusOf('second').result.reason).toBe(
      'it waits for ConfigMap apps/first, which waits for Job apps/migrate, which has failed: so it is',
    );
  });

  test.each([{}, { deadlineMs: 300_000, awaits: 'mandatory' }])(
    'with %j, a suggested object is deferred meanwhile',
    async (script) => {
      const s = start(script);
      await advance(10);
      expect(outcomesOf(s.applied)).toEqual({ migrate: 'created', first: 'deferred', second: 'deferred' });
      s.end('Complete');
      await advance(10);
      expect(s.names()).toEqual(['migrate', 'first', 'second']);
    },
  );
});
