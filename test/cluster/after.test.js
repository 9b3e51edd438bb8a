import { deletes } from '../support/deletion.js';
import { after, directed, mandatory, namespace, objectsIn, optional, selecting } from '../support/objects.js';
import { SWITCH, validatingWebhook, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { startWebhook } from '../support/proxy.js';
import { useCluster } from '../support/scenario.js';
import { expectQuiet } from '../support/sidecar.js';

const cluster = useCluster();
const NOW = '2026-01-01T00:00:00Z';

/** No Job controller runs, so the tests end a Job as it would. */
async function finish(job, how = 'Complete') {
  const types = how === 'Complete' ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
  const conditions = types.map((type) => ({ type, status: 'True', message: `it says ${how}` }));
  const status = { conditions, startTime: NOW, ...(how === 'Complete' && { completionTime: NOW }) };
  await eventually(async () => {
    const live = await cluster.api.get(job);
    expect(live.spec.template.spec.containers[0].image).toBe(job.spec.template.spec.containers[0].image);
  });
  await cluster.api.patch(job, { status }, { subresource: 'status', manager: 'kube-controller-manager' });
}

/** Release N is a migration, and a Deployment after it, both with the image `app:N`. */
async function migrating(jobSpec) {
  const s = await cluster.scenario();
  const job = (release) => directed(s.job('migrate', jobSpec, { image: `app:${release}` }), { recreate: 'true' });
  const app = (release) => after('Job/migrate', s.deployment('app', {}, { image: `app:${release}` }));
  const image = async () => (await cluster.api.get(app(1)))?.spec.template.spec.containers[0].image;
  return Object.assign(s, {
    ...{ migration: job, app, image },
    release: (release) => [job(release), app(release), s.configMap(`settings-${release}`)],
    expectImage: (wanted) => eventually(async () => expect(await image()).toBe(wanted)),
    damage: () =>
      cluster.api.patch(app(1), [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'hack' }]),
    async installFirst() {
      s.ship(s.release(1));
      const [result] = await Promise.all([s.onceAlone(), finish(job(1))]);
      expect(result.code).toBe(0);
    },
    expectProblem: (name, outcome, reason) =>
      eventually(async () => {
        const { problem } = (await s.inventory()).entries.find((entry) => entry.name === name);
        expect(problem).toEqual({ outcome, reason: expect.stringMatching(reason) });
      }),
  });
}

test('once: a Deployment keeps its old image while the Job runs or has failed, and is repaired meanwhile', async () => {
  const s = await migrating();
  s.ship(s.release(1));
  expect((await s.plan()).outcomes).toMatchObject({ 'Job/migrate': 'created', 'Deployment/app': 'created' });
  const early = await s.onceAlone('--deadline', '2s');
  expect(early.of('app')).toMatchObject({
    outcome: 'failed',
    reason: expect.stringMatching(/Job .*migrate.*not completed.*deadline/),
  });
  expect(await s.image()).toBeUndefined();
  await s.installFirst();
  await s.expectAtRest();

  s.ship(s.release(2));
  expect((await s.onceAlone('--deadline', '2s')).of('settings-1').reason).toMatch(/which Deployment .*app is not/);
  await s.damage();
  const running = s.onceAlone();
  await s.expectImage('app:1');
  await finish(s.migration(2), 'Failed');
  expect((await running).outcomes).toMatchObject({ 'Deployment/app': 'failed', 'ConfigMap/settings-1': 'held' });

  await cluster.api.delete(s.app(1));
  const failed = await s.once();
  expect(failed.of('app').reason).toBe(`it waits for Job ${s.name}/migrate, which has failed: it says Failed`);
  expect({ code: failed.code, image: await s.image() }).toEqual({ code: 1, image: 'app:1' });
  expect((await s.status()).of('app')).toMatchObject({ attention: 'failed', reason: failed.of('app').reason });

  s.ship(s.release(3));
  expect((await s.plan()).outcomes).toMatchObject({ 'Deployment/app': 'updated', 'ConfigMap/settings-1': 'pruned' });
  const [fixed] = await Promise.all([s.onceAlone(), finish(s.migration(3))]);
  expect(fixed.outcomes).toMatchObject({ 'Deployment/app': 'updated', 'ConfigMap/settings-1': 'pruned' });
  expect(await s.image()).toBe('app:3');
  await s.expectAtRest();
});

test('an object is behind while a wait, a pause or a refused write keeps the release from it', async () => {
  const s = await migrating();
  const settings = (data) => s.configMap('settings', data);
  const command = (...words) => kubeEnsure([...words, '--name', s.name, '--kubeconfig', cluster.kubeconfig]);
  const causesIn = (objects, field) =>
    Object.fromEntries(objects.flatMap((object) => (object[field] ? [[object.name, object[field]]] : [])));
  async function expectBehind(result, causes) {
    const reported = ['migrate', 'app', 'settings', 'same', 'new'].flatMap((name) => result.of(name) ?? []);
    expect(causesIn(reported, 'behindBecause')).toEqual(causes);
    expect(causesIn((await s.inventory()).entries, 'behind')).toEqual(causes);
  }
  s.ship([s.migration(1), s.app(1), settings({ key: '1' }), s.configMap('same')]);
  await Promise.all([s.onceAlone(), finish(s.migration(1))]);

  // What does not exist yet is not behind.
  const others = [s.migration(2), s.app(2), s.configMap('same'), after('Job/migrate', s.configMap('new'))];
  s.ship([...others, settings({ 'not a key': '2' })]);
  const [refused] = await Promise.all([s.onceAlone(), finish(s.migration(2), 'Failed')]);
  await expectBehind(refused, { app: 'waiting', settings: 'waiting' });

  s.ship([...others.with(0, s.migration(3)), settings({ key: '2' })]);
  await command('pause', 'configmap/settings', 'configmap/same', '--for', '1h');
  const [paused] = await Promise.all([s.onceAlone(), finish(s.migration(3))]);
  await expectBehind(paused, { settings: 'waiting' });

  await command('resume');
  await expectBehind(await s.once(), {});
  await s.expectAtRest();
});

test('run: two instances hold it back, repair it, rest, and then move it with one write', async () => {
  const s = await migrating();
  await s.installFirst();
  const runs = await Promise.all([s.run(), s.run()].map(async (run) => (await run).ready()));
  s.ship(s.release(2));
  await s.expectProblem('app', 'deferred', /waits for Job .*migrate, which is not ready: it has not completed/);
  await s.damage();
  await s.expectImage('app:1');
  expect((await s.inventory()).entries.find(({ name }) => name === 'app').behind).toBe('waiting');

  await Promise.all(runs.map((run) => run.stop('SIGTERM')));
  await Promise.all([s.run(), s.run()].map(async (run) => (await run).ready()));
  await cluster.api.delete(s.app(1));
  await s.expectImage('app:1');
  await s.expectProblem('settings-1', 'deferred', /stays until Deployment/);

  const { generation } = (await cluster.api.get(s.app(1))).metadata;
  await finish(s.migration(2));
  await s.expectImage('app:2');
  await eventually(async () => expect(await s.configMapNames()).toEqual(['settings-2']), 60_000);
  await expectQuiet(cluster);
  expect((await cluster.api.get(s.app(1))).metadata.generation).toBe(generation + 1);
});

test('an object that moved just before a crash is not taken back when what it was after stops being ready', async () => {
  const s = await migrating();
  await s.installFirst();
  s.ship(s.release(2));
  await s.onceAlone('--deadline', '4s');
  const { data, binaryData } = await cluster.api.get(s.head);
  await finish(s.migration(2));
  await s.onceAlone();
  await cluster.api.patch(s.head, { data, binaryData });
  await cluster.api.delete(s.migration(2));
  const result = await s.onceAlone();
  expect({ code: result.code, image: await s.image() }).toEqual({ code: 0, image: 'app:2' });
});

test("run is not ready while a mandatory object waits; an operator's object waits for nothing", async () => {
  const s = await migrating();
  await s.installFirst();
  await cluster.api.annotate(s.app(1), { [SWITCH]: 'false' });
  s.ship([...s.release(2), mandatory(after('Job/migrate', s.configMap('late')))]);
  const run = await s.run();
  await eventually(() => expect(run.logged(/ConfigMap .*late: it waits for Job/).length).toBe(1));
  expect(await run.isReady()).toBe(false);
  await finish(s.migration(2), 'Failed');
  expect(await run.exited).toBe(1);
  expect((await s.once()).outcomes).toMatchObject({ 'Deployment/app': 'operator-owned', 'ConfigMap/late': 'failed' });
});

test.each([
  ['Complete', 0, 'app:1'],
  ['Failed', 1, undefined],
])('a Job that ends as %s and deletes itself at once still counts as that', async (how, code, image) => {
  const s = await migrating({ ttlSecondsAfterFinished: 0 });
  s.ship(s.release(1));
  const running = s.onceAlone();
  await eventually(async () => expect(await cluster.api.get(s.migration(1))).toBeDefined());
  await finish(s.migration(1), how);
  await cluster.api.delete(s.migration(1));
  expect({ code: (await running).code, image: await s.image() }).toEqual({ code, image });
  s.ship([s.migration(1), s.app(1), after('Job/migrate', s.configMap('later'))]);
  expect((await s.once()).code).toBe(code);
});

test("a Secret's new values wait too, and a merged object keeps its edits through the wait", async () => {
  const s = await migrating();
  const release = (number) => [
    s.migration(number),
    after('Job/migrate', s.secret('password', { key: `v${number}` })),
    after(
      'Job/migrate',
      directed(s.configMap('merged', { key: `v${number}`, other: 'a' }), { 'autoupdate-spec': 'merge' }),
    ),
  ];
  const values = async () => [
    atob((await cluster.api.get(s.secret('password'))).data.key),
    (await cluster.api.get(s.configMap('merged'))).data,
  ];
  s.ship(release(1));
  await Promise.all([s.onceAlone(), finish(s.migration(1))]);
  await cluster.api.patch(s.configMap('merged'), { data: { other: 'mine' } });
  const run = await (await s.run()).ready();
  s.ship(release(2));
  await s.expectProblem('password', 'deferred', /waits for Job/);
  await cluster.api.patch(s.secret('password'), { data: { key: btoa('hack') } });
  await eventually(async () => expect(await values()).toEqual(['v1', { key: 'v1', other: 'mine' }]));
  await run.stop('SIGTERM');

  expect((await s.onceAlone('--deadline', '2s')).code).toBe(1);
  expect(await values()).toEqual(['v1', { key: 'v1', other: 'mine' }]);
  await cluster.api.patch(s.secret('password'), { data: { key: btoa('hack') } });
  expect((await s.onceAlone('--deadline', '2s')).of('password').outcome).toBe('failed');
  expect((await values())[0]).toBe('hack');
  await finish(s.migration(2));
  await s.once();
  expect(await values()).toEqual(['v2', { key: 'v2', other: 'mine' }]);

  // Once it has the release, it is repaired whatever becomes of the Job.
  for (const gone of [s.migration(2), s.secret('password')]) await cluster.api.delete(gone);
  expect({ code: (await s.once()).code, value: (await values())[0] }).toEqual({ code: 0, value: 'v2' });
});

test('a custom resource after its own mutating webhook is mutated on first install, and remove goes backwards', async () => {
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const patch = btoa(JSON.stringify([{ op: 'add', path: '/spec/size', value: 'defaulted' }]));
  const { clientConfig } = cluster.track(
    await startWebhook(cluster, () => ({ allowed: true, patchType: 'JSONPatch', patch })),
  );
  const webhook = {
    ...validatingWebhook(s.name, clientConfig, { apiGroups: [group], resources: ['widgets'], operations: ['CREATE'] }),
    kind: 'MutatingWebhookConfiguration',
  };
  const widget = s.make(`${group}/v1`, 'Widget', 'widget', {
    metadata: { finalizers: ['kube.test/slow'] },
    spec: { colour: 'red' },
  });
  const last = s.configMap('last');
  await s.install([
    widgetCrd(group, { v1: ['colour', 'size'] }),
    after('widget/widget', last),
    after(`MutatingWebhookConfiguration/${s.name}`, widget),
    webhook,
  ]);
  expect((await cluster.api.get(widget)).spec).toEqual({ colour: 'red', size: 'defaulted' });

  const proxy = await cluster.proxy();
  const remove = (...flags) => s.remove('--kubeconfig', proxy.kubeconfig, ...flags);
  const deleted = () =>
    proxy.requests.flatMap((request) => [last, widget, webhook].filter((it) => deletes(request, it)));
  expect((await remove('--deadline', '2s')).of(s.name)).toMatchObject({
    outcome: 'held',
    reason: expect.stringMatching(/Widget .*widget, which is after it, is gone/),
  });
  expect(deleted()).toEqual([last, widget]);
  await cluster.api.patch(widget, { metadata: { finalizers: null } });
  expect((await remove()).code).toBe(0);
  expect(deleted()).toEqual([last, widget, webhook]);
});

test('a webhook is ready when its backend is', async () => {
  const s = await cluster.scenario();
  const webhook = validatingWebhook(
    s.name,
    { service: { namespace: s.name, name: 'server' } },
    { apiGroups: ['none.kube.test'] },
  );
  s.ship([
    s.service('server'),
    s.deployment('server'),
    webhook,
    after(`ValidatingWebhookConfiguration/${s.name}`, s.configMap('late')),
  ]);
  expect((await s.onceAlone('--deadline', '3s')).of('late').reason).toMatch(
    /waits for Deployment .*server, which is not ready/,
  );
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  await cluster.api.patch(s.deployment('server'), { status }, { subresource: 'status' });
  expect((await s.once()).of('late').outcome).toBe('created');
});

test('an unknown kind is waited for, and `ready` names the condition, for after and for --wait', async () => {
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const widget = directed(s.make(`${group}/v1`, 'Widget', 'widget'), { ready: 'Synced', after: 'ConfigMap/operator' });
  s.ship([s.configMap('operator'), widget, after('Widget/widget', s.configMap('user'))]);
  expect(await s.plan()).toMatchObject({
    code: 0,
    outcomes: { 'Widget/widget': 'created', 'ConfigMap/user': 'created' },
  });
  const running = s.onceAlone();
  await eventually(async () => expect(await s.configMapNames()).toEqual(['operator']));
  await cluster.api.create(widgetCrd(group));
  const show = (type, status) =>
    cluster.api.patch(widget, { status: { conditions: [{ type, status }] } }, { subresource: 'status' });
  await eventually(() => show('Ready', 'True'));
  const waiting = await s.onceAlone('--wait', '--deadline', '2s');
  expect(waiting.of('widget').reason).toMatch(/no Synced condition yet/);
  expect(await s.configMapNames()).toEqual(['operator']);
  await show('Synced', 'True');
  expect((await running).outcomes).toMatchObject({ 'Widget/widget': 'created', 'ConfigMap/user': 'created' });
});

test('what is in a Namespace that waits, waits too; what is after an absent optional object holds no pruning', async () => {
  const s = await migrating();
  await s.install([s.configMap('dropped')]);
  const absent = optional(s.make('absent.kube.test/v1', 'Widget', 'absent'));
  const result = await s.install([absent, after('Widget/absent', s.configMap('follower'))]);
  expect(result.outcomes).toEqual({
    'Widget/absent': 'deferred',
    'ConfigMap/follower': 'deferred',
    'ConfigMap/dropped': 'pruned',
  });
  expect((await s.status('--exit-code')).code).toBe(0);

  const inner = objectsIn(`${s.name}-inner`).configMap('inner');
  s.ship([s.migration(1), after('Job/migrate', namespace(`${s.name}-inner`)), inner]);
  const [{ code, outcomes }] = await Promise.all([s.onceAlone(), finish(s.migration(1))]);
  expect({ code, inner: outcomes['ConfigMap/inner'] }).toEqual({ code: 0, inner: 'created' });
});

test('a copy is after the copy in its own namespace', async () => {
  const s = await migrating();
  const [a, b] = ['a', 'b'].map((tenant) => `${s.name}-${tenant}`);
  for (const name of [a, b]) await cluster.api.create(withMetadata(namespace(name), { labels: { [s.name]: '' } }));
  s.ship([selecting(s.name, s.migration(1)), selecting(s.name, s.app(1)), after('Deployment/app', s.configMap('all'))]);
  const [result] = await Promise.all([
    s.onceAlone('--deadline', '10s'),
    finish(withMetadata(s.migration(1), { namespace: a })).then(() =>
      finish(withMetadata(s.migration(1), { namespace: b }), 'Failed'),
    ),
  ]);
  expect(result.outcomes).toMatchObject({
    [`Deployment.apps/${a}/app`]: 'created',
    [`Deployment.apps/${b}/app`]: 'failed',
    'ConfigMap/all': 'failed',
  });
});

describe('with tenants', () => {
  async function tenants(jobSpec) {
    const s = await migrating(jobSpec);
    cluster.track(cluster.startControllers('namespace'));
    const tenant = (name) => withMetadata(namespace(`${s.name}-${name}`), { labels: { [s.name]: '' } });
    return Object.assign(s, {
      tenant,
      of: (name, manifest) => withMetadata(manifest, { namespace: `${s.name}-${name}` }),
    });
  }

  test('a namespace that was created anew between two runs starts from nothing', async () => {
    const s = await tenants({ ttlSecondsAfterFinished: 0 });
    s.ship([s.migration(1), s.app(1)].map((manifest) => selecting(s.name, manifest)));
    await cluster.api.create(s.tenant('a'));
    await Promise.all([s.onceAlone(), finish(s.of('a', s.migration(1)))]);
    await cluster.api.delete(s.tenant('a'));
    await eventually(() => cluster.api.create(s.tenant('a')), 60_000);
    expect((await s.onceAlone('--deadline', '2s')).outcomes).toEqual({
      'Job/migrate': 'created',
      'Deployment/app': 'failed',
    });
    expect(await cluster.api.get(s.of('a', s.app(1)))).toBeUndefined();
  });

  test('a waiting once gives no Secret to a namespace that has stopped matching, nor waits for a deleted one', async () => {
    const s = await tenants();
    const secret = after('Job/migrate', s.secret('token', { key: 'value' }));
    for (const name of ['stays', 'leaves', 'goes']) await cluster.api.create(s.tenant(name));
    s.ship([s.migration(1), secret].map((manifest) => selecting(s.name, manifest)));
    const running = s.onceAlone();
    await eventually(async () =>
      expect(
        (await cluster.api.list(withMetadata(s.migration(1), { namespace: '' }), `labelSelector=${s.label}`)).length,
      ).toBe(3),
    );
    await cluster.api.patch(s.tenant('leaves'), { metadata: { labels: { [s.name]: null } } });
    await cluster.api.delete(s.tenant('goes'));
    for (const name of ['leaves', 'stays']) await finish(s.of(name, s.migration(1)));
    const { code, report } = await running;
    expect({ code, secrets: report.objects.filter(({ kind }) => kind === 'Secret') }).toMatchObject({
      code: 0,
      secrets: [{ namespace: `${s.name}-stays`, outcome: 'created' }],
    });
    expect(await cluster.api.get(s.of('leaves', secret))).toBeUndefined();
  });
});
