import { BASE, directed, IGNORE, object, priorityLevel, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const TRUE = ['1', 't', 'T', 'true', 'True', 'TRUE'];
const FALSE = ['0', 'f', 'F', 'false', 'False', 'FALSE'];
const SPELLINGS = [...TRUE, ...FALSE, undefined, '', 'yes', 'tRUE', ' true'];
const withSwitch = (target, text) => withMetadata(target, { annotations: { [SWITCH]: text } });

test('the whole table: tier, switch spelling, generation and drift', async () => {
  const s = await cluster.scenario();
  const policy = (name, app) =>
    s.make('networking.k8s.io/v1', 'NetworkPolicy', name, { spec: { podSelector: { matchLabels: { app } } } });
  const rows = ['mandatory', 'suggested']
    .flatMap((tier) =>
      SPELLINGS.flatMap((text) =>
        [1, 2, 'none'].flatMap((generation) => [false, true].map((drift) => ({ tier, text, generation, drift }))),
      ),
    )
    .map((row, index) => ({
      ...row,
      build: (value) =>
        row.generation === 'none' ? s.configMap(`o${index}`, { app: value }) : policy(`o${index}`, value),
    }));
  for (const { build, text, generation, drift } of rows) {
    const value = drift ? 'edited' : 'shipped';
    await cluster.api.create(withSwitch(build(generation === 2 ? 'first' : value), text));
    if (generation === 2) await cluster.api.patch(build(), { spec: build(value).spec });
  }

  const { of } = await s.install(rows.map(({ build, tier }) => directed(build('shipped'), { tier })));

  for (const { build, ...row } of rows) {
    const { tier, text, generation, drift } = row;
    const isUnedited = generation === 1 || (!drift && (generation === 'none' || text === undefined));
    const follows = tier === 'mandatory' || TRUE.includes(text) || (!FALSE.includes(text) && isUnedited);
    const live = await cluster.api.get(build());
    expect({
      row,
      outcome: of(live.metadata.name).outcome,
      value: (live.data ?? live.spec.podSelector.matchLabels).app,
      text: switchOf(live),
      label: live.metadata.labels[s.label],
    }).toEqual({
      row,
      outcome: follows ? (drift ? 'updated' : 'unchanged') : 'operator-owned',
      value: drift && !follows ? 'edited' : 'shipped',
      text: (follows ? TRUE : FALSE).includes(text) ? text : String(follows),
      label: tier,
    });
  }
  await s.expectAtRest();
});

test.each(['mandatory', 'suggested'])('a missing %s object comes back, even after an opt-out', async (tier) => {
  const s = await cluster.scenario();
  const wanted = directed(s.configMap('a'), { tier });
  await s.install([wanted]);
  await cluster.api.annotate(wanted, { [SWITCH]: 'false' });
  await s.once();
  await cluster.api.delete(wanted);

  expect((await s.once()).outcomes).toEqual({ 'ConfigMap/a': 'created' });
  const live = await cluster.api.get(wanted);
  const base = tier === 'suggested' && { [BASE]: expect.any(String) };
  expect(live.metadata.annotations).toEqual({ [SWITCH]: 'true', ...base });
  expect(live.metadata.managedFields.map(({ manager }) => manager)).toEqual([`kube-ensure/${s.name}`]);
});

test('without a switch or a generation, the inventory tells an old release from an edit', async () => {
  const s = await cluster.scenario();
  const release = (key) => [
    s.configMap('old', { key }),
    s.configMap('edited', { key }),
    s.secret('old-secret', { key }),
    s.secret('edited-secret', { key }),
  ];
  await s.install(release('one'));
  for (const wanted of release('one')) await cluster.api.annotate(wanted, { [SWITCH]: null });
  await cluster.api.patch(s.configMap('edited'), { data: { key: 'mine' } });
  await cluster.api.patch(s.secret('edited-secret'), { stringData: { key: 'mine' } });

  expect((await s.install(release('two'))).outcomes).toEqual({
    'ConfigMap/old': 'updated',
    'ConfigMap/edited': 'operator-owned',
    'Secret/old-secret': 'updated',
    'Secret/edited-secret': 'operator-owned',
  });
});

test("a PriorityClass's generation of 1 does not count as unedited", async () => {
  const s = await cluster.scenario();
  const wanted = object('scheduling.k8s.io/v1', 'PriorityClass', s.name, { value: 1, description: 'shipped' });
  await s.install([wanted]);
  await cluster.api.replace({ ...wanted, description: 'mine' });

  expect((await s.once()).of(s.name).outcome).toBe('operator-owned');
  expect((await cluster.api.get(wanted)).description).toBe('mine');
});

test("a manifest can create an object as the operator's, who can hand it back", async () => {
  const s = await cluster.scenario();
  const wanted = (key) => directed(s.configMap('a', { key }), { 'autoupdate-spec': 'false' });
  await s.install([wanted('one')]);
  await s.expectAtRest();
  const { of, plan } = await s.install([wanted('two')]);
  expect(of('a').outcome).toBe('operator-owned');
  expect(plan.of('a').diff).toContain('-  key: one\n+  key: two');

  await cluster.api.annotate(wanted(), { [SWITCH]: 'true' });
  await s.once();
  expect((await cluster.api.get(wanted())).data.key).toBe('two');
});

test('--adopt takes only what the bundle never kept, and never an opt-out', async () => {
  const s = await cluster.scenario();
  const [kept, foreign, optedOut] = ['kept', 'foreign', 'opted-out'].map((name) => s.configMap(name));
  await s.install([kept]);
  await cluster.api.replace({ ...kept, data: { key: 'mine' } });
  await cluster.api.create({ ...foreign, data: { key: 'mine', extra: 'x' } });
  await cluster.api.create(withSwitch({ ...optedOut, data: { key: 'mine' } }, 'false'));

  expect((await s.install([kept, foreign, optedOut], '--adopt')).outcomes).toEqual({
    'ConfigMap/kept': 'operator-owned',
    'ConfigMap/foreign': 'updated',
    'ConfigMap/opted-out': 'operator-owned',
  });
  expect((await cluster.api.get(foreign)).data).toEqual({ key: 'shipped' });
});

test('what a restore overwrites is in the log and the plan, with its manager', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('a')]);
  await cluster.api.patch(s.configMap('a'), { data: { key: 'mine', added: 'two\nlines' } });

  const { logs, plan } = await s.once();
  expect(logs.find(({ diff }) => diff).diff).toBe(
    '- /data/added: "two\\nlines"\n- /data/key: "mine"\n+ /data/key: "shipped"',
  );
  expect(plan.of('a').reason).toBe('reverts an edit by kubectl-edit');
});

describe('between our read and our write', () => {
  const writeTo = (name, nth = 1) => {
    let count = 0;
    return ({ isWrite, url }) => isWrite && url.includes(`/${name}?`) && ++count === nth;
  };

  test.each([
    ['the apply', { key: 'mine' }, 1],
    ['the fold of added fields', { key: 'mine', added: 'x' }, 1],
    ['the apply after the fold', { key: 'mine', added: 'x' }, 2],
  ])('an opt-out that lands before %s survives', async (_step, data, nth) => {
    const s = await cluster.scenario();
    const wanted = s.configMap('contested');
    await s.install([wanted]);
    await cluster.api.patch(wanted, { data });
    const proxy = await cluster.proxy();
    const happened = proxy.before(writeTo('contested', nth), () => cluster.api.annotate(wanted, { [SWITCH]: 'false' }));

    const { of } = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
    expect(happened()).toBe(true);
    expect(of('contested').outcome).toBe('operator-owned');
    expect(await cluster.api.get(wanted)).toMatchObject({ data, metadata: { annotations: { [SWITCH]: 'false' } } });
  });

  test.each(['missing', 'there'])("an operator's new object is not overwritten where ours was %s", async (before) => {
    const s = await cluster.scenario();
    const wanted = s.configMap('contested');
    if (before === 'there') await s.install([s.configMap('contested', { key: 'old' })]);
    s.ship([wanted]);
    const proxy = await cluster.proxy();
    proxy.before(writeTo('contested'), async () => {
      await cluster.api.delete(wanted);
      await cluster.api.create({ ...wanted, data: { key: 'mine' } });
    });

    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).of('contested').outcome).toBe('operator-owned');
    expect((await cluster.api.get(wanted)).data.key).toBe('mine');
  });

  test('a deletion is followed by a creation, not by a half-made object', async () => {
    const s = await cluster.scenario();
    await s.install([s.configMap('contested', { key: 'old' })]);
    s.ship([s.configMap('contested')]);
    const proxy = await cluster.proxy();
    proxy.before(writeTo('contested'), () => cluster.api.delete(s.configMap('contested')));
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).of('contested').outcome).toBe('created');
  });

  test('an opt-out stops a prune', async () => {
    const s = await cluster.scenario();
    await s.install([s.configMap('stays'), s.configMap('contested')]);
    s.ship([s.configMap('stays')]);
    const proxy = await cluster.proxy();
    proxy.before(writeTo('contested'), () => cluster.api.annotate(s.configMap('contested'), { [SWITCH]: 'false' }));
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).of('contested').outcome).toBe('orphaned');
    expect(await s.configMapNames()).toEqual(['contested', 'stays']);
  });

  test('an edit is logged even if the answer to its restore is lost', async () => {
    const s = await cluster.scenario();
    await s.install([s.configMap('contested')]);
    await cluster.api.patch(s.configMap('contested'), { data: { key: 'precious' } });
    const proxy = await cluster.proxy();
    const isFirst = writeTo('contested');
    proxy.intercept = (request) => (isFirst(request) ? 'lose-reply' : undefined);

    const { code, stderr } = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
    expect(code).toBe(0);
    expect(stderr).toContain('precious');
  });
});

describe('ignore', () => {
  const containersOf = async (target) => (await cluster.api.get(target)).spec.template.spec.containers;

  test('in the manifest: set on creation, then left alone', async () => {
    const s = await cluster.scenario();
    const release = (image, arg) =>
      directed(s.deployment('web', { replicas: 2 }, { image, args: [arg] }), {
        tier: 'mandatory',
        ignore: '/spec/replicas, /spec/template/spec/containers/*/image',
      });
    await s.install([release('app:1', 'one')]);
    await cluster.kubectl('-n', s.name, 'scale', 'deployment/web', '--replicas=5');
    await s.expectAtRest();

    await s.install([release('app:2', 'two')]);
    expect((await cluster.api.get(release())).spec.replicas).toBe(5);
    expect(await containersOf(release())).toMatchObject([{ image: 'app:1', args: ['two'] }]);
  });

  test('on the live object: the other fields keep following, and removing it hands the field back', async () => {
    const s = await cluster.scenario();
    const release = (value) => s.configMap('a', { taken: value, gone: value, other: value });
    await s.install([release('one')]);
    await cluster.api.patch(release(), {
      metadata: { annotations: { [IGNORE]: '/data/taken,/data/gone,/data/added' } },
      data: { taken: 'mine', gone: null, added: 'mine', stray: 'x' },
    });
    await s.install([release('two')]);
    expect((await cluster.api.get(release())).data).toEqual({ taken: 'mine', added: 'mine', other: 'two' });
    await s.expectAtRest();

    await cluster.api.annotate(release(), { [IGNORE]: null });
    await s.once();
    expect((await cluster.api.get(release())).data).toEqual(release('two').data);
  });

  test('follows a list item by name when the operator has put another before it', async () => {
    const s = await cluster.scenario();
    const wanted = s.deployment('web');
    await s.install([wanted]);
    await cluster.api.patch(wanted, {
      metadata: { annotations: { [IGNORE]: '/spec/template/spec/containers/*/image' } },
      spec: {
        template: {
          spec: {
            containers: [
              { name: 'debug', image: 'shell' },
              { name: 'main', image: 'app:mine' },
            ],
          },
        },
      },
    });
    await s.once();
    expect(await containersOf(wanted)).toMatchObject([{ name: 'main', image: 'app:mine' }]);
  });

  test('reaches into a list that the server treats as one value', async () => {
    const s = await cluster.scenario();
    const release = (resource) => s.role('r', [{ apiGroups: [''], resources: [resource], verbs: ['get'] }]);
    await s.install([release('pods')]);
    await cluster.api.annotate(release(), { [IGNORE]: '/rules/0/verbs' });
    await cluster.api.patch(release(), [{ op: 'add', path: '/rules/0/verbs/-', value: 'list' }]);
    await s.install([release('services')]);
    expect((await cluster.api.get(release())).rules).toEqual([
      { apiGroups: [''], resources: ['services'], verbs: ['get', 'list'] },
    ]);
  });

  test('has no effect on a mandatory object, nor on one that becomes mandatory', async () => {
    const s = await cluster.scenario();
    const wanted = priorityLevel(s.name);
    await s.install([wanted]);
    await cluster.api.patch(wanted, {
      metadata: { annotations: { [IGNORE]: '/spec' } },
      spec: { limited: { nominalConcurrencyShares: 99 } },
    });
    expect((await s.once()).of(s.name).outcome).toBe('unchanged');
    expect((await s.install([directed(wanted, { tier: 'mandatory' })])).of(s.name).outcome).toBe('updated');
  });

  test('that cannot be read leaves the whole object alone, and says why', async () => {
    const s = await cluster.scenario();
    await s.install([s.configMap('a')]);
    await cluster.api.patch(s.configMap('a'), {
      metadata: { annotations: { [IGNORE]: 'data.key' } },
      data: { key: 'mine' },
    });
    expect((await s.once()).of('a')).toMatchObject({
      outcome: 'operator-owned',
      reason: expect.stringContaining('"data.key"'),
    });
  });
});

test('an annotation that the operator has pinned outlasts its removal from the bundle', async () => {
  const s = await cluster.scenario();
  await s.install([withMetadata(s.configMap('a'), { annotations: { pinned: 'x', other: 'x' } })]);
  await cluster.api.annotate(s.configMap('a'), { [IGNORE]: '/metadata/annotations/pinned' });
  await s.install([s.configMap('a')]);
  expect(Object.keys((await cluster.api.get(s.configMap('a'))).metadata.annotations)).toEqual([
    SWITCH,
    BASE,
    `${BASE}-withheld`,
    IGNORE,
    'pinned',
  ]);
});

test('an edit is logged even if its restore breaks off after the first write', async () => {
  const s = await cluster.scenario();
  await s.install([s.deployment('web')]);
  await cluster.api.patch(s.deployment('web'), [
    { op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'precious' },
  ]);
  s.ship([s.deployment('web', { strategy: { type: 'Recreate' } })]);
  const proxy = await cluster.proxy();
  proxy.before(
    ({ isWrite, method }) =>
      isWrite && method === 'PATCH' && proxy.requests.some((request) => request.method === 'PUT'),
    () => cluster.api.patch(s.deployment('web'), { status: { replicas: 1 } }, { subresource: 'status' }),
  );
  expect(await s.onceAlone('--kubeconfig', proxy.kubeconfig)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('precious'),
  });
});

test('a once that has been replaced midway neither overwrites nor takes the selection back', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('contested', { key: 'first' })]);
  s.ship([s.configMap('contested', { key: 'slow' })]);
  const proxy = await cluster.proxy();
  let quick;
  proxy.before(
    ({ isWrite, url }) => isWrite && url.includes('/contested'),
    async () => (quick = await s.install([s.configMap('contested', { key: 'quick' })])),
  );
  expect(await s.onceAlone('--kubeconfig', proxy.kubeconfig)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('another revision'),
  });
  expect([(await s.inventory()).revision, (await cluster.api.get(s.configMap('contested'))).data.key]).toEqual([
    quick.report.revision,
    'quick',
  ]);
});
