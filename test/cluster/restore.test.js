import { VERSION } from '../support/binaries.js';
import {
  directed,
  IGNORE,
  mandatory,
  object,
  priorityLevel,
  SWITCH,
  validatingWebhook,
  widgetCrd,
  withMetadata,
} from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

describe(`on ${VERSION}`, () => {
  const cluster = useCluster({ version: VERSION });
  const get = (target) => cluster.api.get(target);
  const patch = (...args) => cluster.api.patch(...args);
  const CONTAINER = '/spec/template/spec/containers/0';
  const containerOf = async (target) => (await get(target)).spec.template.spec.containers[0];

  test('a release that only adds a finalizer or an owner is applied', async () => {
    const s = await cluster.scenario();
    const { uid } = (await cluster.api.create(s.configMap('owner'))).metadata;
    const added = {
      held: { finalizers: ['kube.test/hold'] },
      owned: { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }] },
    };
    await s.install(Object.keys(added).map((name) => s.configMap(name)));
    const { of } = await s.install(Object.keys(added).map((name) => withMetadata(s.configMap(name), added[name])));
    for (const name in added) {
      expect(of(name).outcome).toBe('updated');
      expect((await get(s.configMap(name))).metadata).toMatchObject(added[name]);
    }
    await s.expectAtRest();
  });

  test('status names an autoscaler that has scaled since the last run', async () => {
    const s = await cluster.scenario();
    const web = s.deployment('web', { replicas: 2 });
    await s.install([web]);
    await patch(web, { spec: { replicas: 5 } }, { manager: 'keda' });
    expect((await s.status()).of('web').prevailing).toEqual([{ field: '/spec/replicas', party: 'keda' }]);
    await patch(web, { spec: { replicas: 2 } }, { manager: 'keda' });
    expect((await s.status()).of('web').prevailing).toBeUndefined();
  });

  test("added fields: a person's go by default, anyone's in exact mode; others' metadata stays", async () => {
    const s = await cluster.scenario();
    const objects = [s.configMap('default'), directed(s.configMap('exact'), { mode: 'exact' })];
    await s.install(objects);
    const metadata = { labels: { theirs: 'x' }, annotations: { note: 'x' }, finalizers: ['kube.test/hold'] };
    for (const target of objects) {
      for (const manager of ['kubectl', 'kubectl-patch', 'k9s', 'curl'])
        await patch(target, { metadata, data: { [manager]: 'x' } }, { manager });
      await patch(target, { data: { key: 'theirs', controller: 'x' } }, { manager: 'some-controller' });
    }
    await s.once();
    expect((await get(objects[0])).data).toEqual({ key: 'shipped', controller: 'x' });
    expect((await get(objects[1])).data).toEqual({ key: 'shipped' });
    for (const target of objects) expect((await get(target)).metadata).toMatchObject(metadata);

    await patch(objects[0], { data: { controller: 'y' } }, { manager: 'some-controller' });
    await s.expectAtRest();
  });

  test('drift that a subset comparison would miss is restored', async () => {
    const s = await cluster.scenario();
    const [role, web] = [mandatory(s.role('r')), s.deployment('web', {}, { stdin: false })];
    await s.install([role, web]);
    await patch(role, [{ op: 'add', path: '/rules/0/resourceNames', value: ['one'] }], { manager: 'some-controller' });
    await patch(web, [{ op: 'add', path: `${CONTAINER}/stdin`, value: true }], { manager: 'some-controller' });
    expect((await s.once()).outcomes).toEqual({ 'Role/r': 'updated', 'Deployment/web': 'updated' });
    expect((await get(role)).rules).toEqual(role.rules);
    expect((await containerOf(web)).stdin).toBeUndefined();
  });

  test('added list items go, and a rollout restart stays', async () => {
    const s = await cluster.scenario();
    const [web, service] = [directed(s.deployment('web'), { mode: 'exact' }), s.service('web', { type: 'NodePort' })];
    await s.install([web, service]);
    const { clusterIP, ports } = (await get(service)).spec;
    await cluster.kubectl('-n', s.name, 'rollout', 'restart', 'deployment/web');
    await s.expectAtRest();
    await cluster.kubectl('-n', s.name, 'set', 'env', 'deployment/web', 'DEBUG=1');
    await patch(web, [
      { op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'debug', image: 'shell' } },
    ]);
    await patch(service, [
      { op: 'add', path: '/spec/ports/-', value: { name: 'dns', port: 80, protocol: 'UDP', nodePort: 30053 } },
    ]);

    await s.once();
    const { metadata, spec } = (await get(web)).spec.template;
    expect(spec.containers.map(({ name, env }) => [name, env])).toEqual([['main', undefined]]);
    expect(Object.keys(metadata.annotations)).toEqual(['kubectl.kubernetes.io/restartedAt']);
    expect((await get(service)).spec).toMatchObject({ clusterIP, ports });
    await s.expectAtRest();
  });

  test("an autoscaler's replicas prevail, and a person's do not", async () => {
    const s = await cluster.scenario();
    const release = (image) =>
      [s.deployment('declared', { replicas: 2 }, { image }), s.deployment('undeclared', {}, { image })].map((d) =>
        directed(d, { mode: 'exact' }),
      );
    const scale = (manager, replicas) =>
      Promise.all(release().map((d) => patch(d, { spec: { replicas } }, { manager, subresource: 'scale' })));
    const replicas = () => Promise.all(release().map(async (d) => (await get(d)).spec.replicas));
    await s.install(release('app:1'));
    await scale('kube-controller-manager', 7);
    await s.install(release('app:2'));
    expect(await replicas()).toEqual([7, 7]);
    await scale('kube-controller-manager', 8);
    await s.expectAtRest();

    await scale('kubectl', 3);
    await s.once();
    expect(await replicas()).toEqual([2, 3]);
  });

  test('an injected caBundle prevails over a placeholder, until a person changes or removes it', async () => {
    const s = await cluster.scenario();
    const release = (timeoutSeconds) =>
      mandatory(
        validatingWebhook(
          s.name,
          { url: 'https://127.0.0.1:1/', caBundle: 'Cg==' },
          { resources: ['nothings'] },
          { timeoutSeconds },
        ),
      );
    const path = '/webhooks/0/clientConfig/caBundle';
    const inject = (manager, value) => patch(release(), [{ op: 'add', path, value: btoa(value) }], { manager });
    const caBundle = async () => atob((await get(release())).webhooks[0].clientConfig.caBundle);
    await s.install([release(1)]);
    await inject('cainjector', 'injected');
    await s.install([release(2)]);
    expect(await caBundle()).toBe('injected');
    await inject('cainjector', 'rotated');
    await s.expectAtRest();

    await patch(release(), [{ op: 'remove', path }]);
    await s.once();
    expect(await caBundle()).toBe('\n');
    await inject('kubectl-edit', 'forged');
    await s.once();
    expect(await caBundle()).toBe('\n');
  });

  test.each(['kubectl-edit', 'some-controller'])('a union that %s flipped is flipped back', async (manager) => {
    const s = await cluster.scenario();
    const [level, web] = [priorityLevel(s.name), s.deployment('web', {}, { env: [{ name: 'A', value: 'a' }] })];
    await s.install([level, web]);
    await patch(level, { spec: { limited: { limitResponse: { type: 'Queue', queuing: {} } } } }, { manager });
    await patch(
      web,
      [
        {
          op: 'replace',
          path: `${CONTAINER}/env/0`,
          value: { name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
        },
      ],
      { manager },
    );

    expect((await s.once()).code).toBe(0);
    expect((await get(level)).spec.limited.limitResponse).toEqual({ type: 'Reject' });
    expect((await containerOf(web)).env).toEqual([{ name: 'A', value: 'a' }]);
    await s.expectAtRest();
  });

  test('a union that the bundle flips needs no recreation, and later drops still work', async () => {
    const s = await cluster.scenario();
    const release = (type, container) =>
      directed(s.deployment('web', { strategy: { type } }, container), { recreate: 'true' });
    await s.install([release('RollingUpdate')]);
    const { uid } = (await get(release())).metadata;
    await s.install([release('Recreate', { args: ['new'] })]);
    expect(await get(release())).toMatchObject({ metadata: { uid }, spec: { strategy: { type: 'Recreate' } } });
    await s.install([release('Recreate')]);
    expect((await containerOf(release())).args).toBeUndefined();
  });

  test('added fields go even after managedFields was cleared', async () => {
    const s = await cluster.scenario();
    const [map, job, web] = [s.configMap('a'), s.job('job'), s.deployment('web')];
    await s.install([map, job, web]);
    for (const target of [map, job, web]) await patch(target, { metadata: { managedFields: [{}] } });
    await patch(map, { data: { added: 'x' } });
    await patch(job, { spec: { activeDeadlineSeconds: 5 } });
    await patch(web, { spec: { replicas: 9, minReadySeconds: 5 } });

    expect((await s.once()).code).toBe(0);
    expect((await get(map)).data).toEqual({ key: 'shipped' });
    expect((await get(job)).spec.activeDeadlineSeconds).toBeUndefined();
    const { replicas, minReadySeconds } = (await get(web)).spec;
    expect([replicas, minReadySeconds]).toEqual([9, undefined]);
  });

  test.each([[[]], [['--server-side']]])(
    'what the manifest drops goes from an object adopted from kubectl apply %j',
    async (flags) => {
      const s = await cluster.scenario();
      const release = (extra) =>
        withMetadata(s.configMap('a', { key: 'shipped', ...extra }), { labels: { app: 'a', ...extra } });
      await cluster.kubectl('apply', ...flags, '-f', `${writeFiles({ 'a.yaml': [release({ old: 'x' })] })}/a.yaml`);
      expect((await s.install([release({ old: 'x' })])).of('a').outcome).toBe('unchanged');
      expect((await s.install([release()])).of('a').outcome).toBe('updated');
      const { data, metadata } = await get(release());
      expect([data, metadata.labels]).toEqual([{ key: 'shipped' }, { app: 'a', [s.label]: 'suggested' }]);
    },
  );

  test('setting only the switch or the label keeps every field', async () => {
    const s = await cluster.scenario();
    await s.install([mandatory(s.configMap('a'))]);
    await patch(s.configMap('a'), { metadata: { annotations: { [SWITCH]: 'false' }, labels: { [s.label]: null } } });
    expect((await s.once()).of('a').outcome).toBe('unchanged');
    expect(await get(s.configMap('a'))).toMatchObject({
      data: { key: 'shipped' },
      metadata: { annotations: { [SWITCH]: 'true' }, labels: { [s.label]: 'mandatory' } },
    });
  });

  test('manifests that the server rewrites come to rest, with their meaning intact', async () => {
    const s = await cluster.scenario();
    const group = `${s.name}.kube.test`;
    const policy = (name, ingress) =>
      s.make('networking.k8s.io/v1', 'NetworkPolicy', name, { spec: { podSelector: {}, ingress } });
    const from = [{ from: [{ podSelector: { matchLabels: { app: 'a' } } }] }];
    const web = s.deployment('web', {}, { resources: { limits: { cpu: 0.5, memory: '1024Mi' } }, args: [] });
    web.spec.template.spec.volumes = [{ name: 'scratch', emptyDir: {} }];
    const limits = s.make('v1', 'LimitRange', 'limits', {
      spec: { limits: [{ type: 'Container', default: { cpu: '1' } }] },
    });
    const widget = s.make(`${group}/v1`, 'Widget', 'w', { metadata: { labels: {} }, spec: {} });
    await s.install([
      policy('deny', []),
      policy('allow', [{}]),
      policy('some', from),
      web,
      limits,
      widgetCrd(group),
      widget,
    ]);

    await s.expectAtRest();
    expect(
      await Promise.all(['deny', 'allow', 'some'].map(async (name) => (await get(policy(name))).spec.ingress)),
    ).toEqual([undefined, [{}], from]);
    expect((await get(limits)).spec.limits[0].default).toEqual({ cpu: '1' });
  });

  test('awkward characters, names and integers arrive exactly', async () => {
    const s = await cluster.scenario();
    const text = 'a\u007fb\u0085c\u009fd\u2028e\u2029f\ufeffg\ufffeh\uffffi😀';
    const [map, role] = [s.configMap('a', { text }), s.role('system:odd name?&#+')];
    const pod = (image) =>
      `apiVersion: v1\nkind: PodTemplate\nmetadata:\n  name: big\n  namespace: ${s.name}\n  annotations: {kube-ensure.io/ignore: /template/spec/terminationGracePeriodSeconds}\ntemplate:\n  spec: {terminationGracePeriodSeconds: 9007199254740993, containers: [{name: a, image: ${image}}]}\n`;
    for (const image of ['one', 'two']) {
      writeFiles({ 'pod.yaml': pod(image) }, s.folder);
      await s.install([map, role]);
      expect((await cluster.api.request('GET', `/api/v1/namespaces/${s.name}/podtemplates/big`)).text).toContain(
        ':9007199254740993',
      );
    }
    expect((await get(map)).data.text).toBe(text);
    expect(await get(role)).toBeDefined();
  });

  describe('an immutable field', () => {
    const job = (s, image, directions = {}) => directed(s.job('job', {}, { image }), directions);

    test('fails with the way out, and is recreated only on request and with a valid replacement', async () => {
      const s = await cluster.scenario();
      await s.install([job(s, 'app:1')]);
      const { uid } = (await get(job(s))).metadata;
      s.ship([job(s, 'app:2')]);
      expect((await s.once()).of('job')).toMatchObject({
        outcome: 'failed',
        reason: expect.stringMatching(/^spec.template cannot be changed.*kube-ensure.io\/recreate/),
      });

      s.ship([job(s, '', { recreate: 'true' })]);
      expect((await s.once()).of('job')).toMatchObject({
        outcome: 'failed',
        reason: expect.stringContaining('image: Required'),
      });
      expect((await get(job(s))).metadata.uid).toBe(uid);

      expect((await s.install([job(s, 'app:2', { recreate: 'true' })])).of('job').outcome).toBe('updated');
      expect((await get(job(s))).metadata.uid).not.toBe(uid);
      await s.expectAtRest();
    });

    test.each([{ 'kube-ensure.io/prune': 'false' }, { [IGNORE]: '/spec/parallelism' }])(
      "is held by the operator's %j",
      async (marks) => {
        const s = await cluster.scenario();
        await s.install([job(s, 'app:1')]);
        await cluster.api.annotate(job(s), marks);
        s.ship([job(s, 'app:2', { recreate: 'true' })]);
        expect((await s.once()).of('job').outcome).toBe('held');
        expect((await containerOf(job(s))).image).toBe('app:1');
      },
    );

    test('never recreates what holds data', async () => {
      const s = await cluster.scenario();
      await s.install([s.claim('data')]);
      s.ship([directed(s.claim('data', { accessModes: ['ReadWriteMany'] }), { recreate: 'true' })]);
      expect((await s.once()).of('data')).toMatchObject({
        outcome: 'failed',
        reason: expect.stringContaining('holds data'),
      });
      expect((await get(s.claim('data'))).metadata.deletionTimestamp).toBeUndefined();
    });
  });

  test('a bound claim keeps its volume in exact mode', async () => {
    const s = await cluster.scenario();
    const release = (tag) => withMetadata(directed(s.claim('data'), { mode: 'exact' }), { labels: { tag } });
    await s.install([release('one')]);
    await patch(release(), { spec: { volumeName: 'volume' } }, { manager: 'kube-controller-manager' });
    await s.install([release('two')]);
    expect((await get(release())).spec.volumeName).toBe('volume');
  });

  test('a Job that deletes itself is created once for each content', async () => {
    const s = await cluster.scenario();
    const job = (image) => s.job('job', { ttlSecondsAfterFinished: 0 }, { image });
    await s.install([job('app:1')]);
    await cluster.api.delete(job());
    expect((await s.expectAtRest()).of('job').outcome).toBe('unchanged');
    expect((await s.install([job('app:2')])).of('job').outcome).toBe('created');
  });

  test('a terminating object is not written to, and is created once it is gone', async () => {
    const s = await cluster.scenario();
    const wanted = s.configMap('dying');
    await s.install([wanted]);
    await patch(wanted, { metadata: { finalizers: ['kube.test/hold'] }, data: { key: 'mine' } });
    await cluster.api.delete(wanted);
    const requests = await cluster.recordRequests();
    const waiting = s.onceAlone();
    await eventually(async () =>
      expect(
        (await requests()).filter(({ resource, verb }) => resource === 'configmaps' && verb === 'list'),
      ).not.toEqual([]),
    );
    expect((await requests()).filter(({ name, isRead }) => name === 'dying' && !isRead)).toEqual([]);

    await patch(wanted, { metadata: { finalizers: null } });
    expect((await waiting).of('dying').outcome).toBe('created');
  });

  test('a terminating namespace is waited for, and named', async () => {
    const s = await cluster.scenario();
    await cluster.api.delete(object('v1', 'Namespace', s.name));
    s.ship([s.configMap('a')]);
    await eventually(async () => expect((await s.plan()).of('a').reason).toContain('being terminated'));
    expect((await s.onceAlone('--deadline', '3s')).of('a').reason).toMatch(/being terminated.*until the deadline/);
  });

  test('a namespace on a kind that only the server knows to be cluster-scoped is dropped', async () => {
    const s = await cluster.scenario();
    const group = `${s.name}.kube.test`;
    await cluster.api.create(widgetCrd(group, undefined, undefined, { scope: 'Cluster' }));
    await eventually(() => cluster.api.send('GET', `/apis/${group}/v1`));
    expect((await s.install([s.make(`${group}/v1`, 'Widget', 'w')])).of('w')).toMatchObject({
      outcome: 'created',
      namespace: '',
    });
    await s.expectAtRest();
  });
});
