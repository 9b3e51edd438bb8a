import {
  mandatory,
  namespace,
  object,
  objectsIn,
  range,
  validatingWebhook,
  widgetCrd,
  withMetadata,
} from '../support/objects.js';
import { eventually, freePort, sleep } from '../support/processes.js';
import { kubeEnsure, launch, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

test('the state namespace is created first, from its manifest if the bundle has it', async () => {
  const s = await cluster.scenario();
  const home = withMetadata(namespace('own-state'), { labels: { team: 'a' } });
  s.ship([home, objectsIn('own-state').configMap('a')], { stateNamespace: 'own-state' });
  expect((await s.once()).outcomes).toEqual({ 'Namespace/own-state': 'created', 'ConfigMap/a': 'created' });
  expect((await s.expectAtRest()).of('own-state').outcome).toBe('unchanged');
});

test('a server that comes up late is waited for', async () => {
  const s = await cluster.scenario();
  const port = await freePort();
  s.ship([s.configMap('a')]);
  const child = cluster.track(launch(['once', s.folder, '--kubeconfig', cluster.writeKubeconfig(port)]));
  await eventually(() => expect(child.logged(/ECONNREFUSED.*trying again/)).toHaveLength(1));
  await cluster.proxy({ port });
  expect(await child.exited).toBe(0);
  expect(await s.configMapNames()).toEqual(['a']);
});

test.each(['once', 'run'].flatMap((command) => ['dead', 'hung', 'hung on a write'].map((state) => [command, state])))(
  '%s gives up at the deadline on a server that is %s, and names it',
  async (command, state) => {
    const s = await cluster.scenario();
    s.ship([mandatory(s.configMap('stuck'))]);
    const proxy = await cluster.proxy();
    proxy.intercept = ({ url }) => (state === 'hung' || url.includes('/stuck') ? 'hang' : undefined);
    if (state === 'dead') proxy.stop();

    // With no time-out for requests, only the deadline can end it.
    const flags = ['--kubeconfig', proxy.kubeconfig, '--deadline', '3s', '--request-timeout', '0', '-o', 'json'];
    const { code, logs, report } = await kubeEnsure([command, s.folder, ...flags]);
    expect(code).toBe(1);
    expect(logs.at(-1)).toMatchObject({
      level: 'error',
      msg: expect.stringMatching(new RegExp(`127.0.0.1:${proxy.port}`)),
    });
    if (command === 'once')
      expect(report).toMatchObject({ ok: false, objects: [{ name: 'stuck', outcome: 'failed' }] });
  },
);

test('what the server will never accept is sent once and named, and the rest is ensured', async () => {
  const s = await cluster.scenario();
  const quota = `apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: compute, namespace: ${s.name}}\nspec:\n  hrad: {pods: 1}\n`;
  writeFiles({ 'mandatory/quota.yaml': `# Limits\n\n${quota}` }, s.folder);
  s.ship([
    s.configMap('fine'),
    s.service('invalid', { ports: [{ port: 99999 }] }),
    s.service('twice', { ports: [{ port: 1 }, { port: 1 }] }),
    s.deployment('wrong-type', { replicas: 'two' }),
    s.make('v1', 'ConfigMapp', 'typo'),
    s.make('apps/v1beta1', 'Deployment', 'retired'),
    objectsIn('nowhere').configMap('homeless'),
  ]);
  const requests = await cluster.recordRequests();
  const { code, of, stderr } = await s.once('--deadline', '1h');

  expect(code).toBe(1);
  expect(stderr).toContain(
    `mandatory/quota.yaml:3: ResourceQuota ${s.name}/compute: spec.hrad is not a field of this kind`,
  );
  expect(of('fine').outcome).toBe('created');
  expect(of('invalid').reason).toContain('spec.ports[0].port');
  expect(of('twice').reason).toContain('duplicate entries');
  expect(of('wrong-type').reason).toMatch(/^spec.replicas: expected numeric/);
  expect(of('typo').reason).toContain('did you mean ConfigMap?');
  expect(of('retired').reason).toContain('did you mean apps/v1?');
  expect(of('homeless').reason).toContain('the namespace nowhere does not exist');
  expect(
    (await requests()).filter(({ name, isRead, dryRun }) => name === 'compute' && !isRead && !dryRun),
  ).toHaveLength(1);
});

test('403, 409, 429, 5xx and resets are retried, and Retry-After is honoured', async () => {
  const s = await cluster.scenario();
  s.ship([s.configMap('bumpy')]);
  const proxy = await cluster.proxy();
  const faults = [
    { status: 429, headers: { 'retry-after': '2' } },
    { status: 403 },
    { status: 409 },
    { status: 500 },
    { status: 503 },
    'reset',
  ];
  const isOurs = ({ url, isWrite }) => isWrite && url.includes('/bumpy');
  proxy.intercept = (request) => isOurs(request) && faults.shift();

  expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).outcomes).toEqual({ 'ConfigMap/bumpy': 'created' });
  const [first, second] = proxy.requests.filter(isOurs);
  expect(faults).toEqual([]);
  expect(second.at - first.at).toBeGreaterThan(1990);
});

test('--concurrency bounds the requests in flight', async () => {
  const s = await cluster.scenario();
  s.ship(range(30).map((index) => s.configMap(`many-${index}`)));
  const proxy = await cluster.proxy();
  let [inFlight, most] = [0, 0];
  proxy.intercept = async ({ url }) => {
    if (!url.includes('/many-')) return;
    most = Math.max(most, ++inFlight);
    await sleep(50);
    inFlight -= 1;
  };
  expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig, '--concurrency', '3')).code).toBe(0);
  expect([2, 3]).toContain(most);
});

test('run exits for a mandatory object that fails, and is ready despite a suggested one', async () => {
  const s = await cluster.scenario();
  const invalid = s.service('invalid', { ports: [{ port: 99999 }] });
  s.ship([mandatory(invalid)]);
  expect(await (await s.run()).exited).toBe(1);
  expect(await s.leases()).toEqual([]);

  s.ship([invalid, s.configMap('fine')]);
  const run = await (await s.run()).ready();
  expect(await run.metric('kube_ensure_objects', '"failed"')).toBe(1);
});

test.each([
  ['SIGTERM', 'ready'],
  ['SIGINT', 'ready'],
  ['SIGTERM', 'starting'],
])('%s while %s ends run with 0, no error and no Lease', async (signal, phase) => {
  const s = await cluster.scenario();
  s.ship([s.configMap('slow')]);
  const proxy = await cluster.proxy();
  if (phase === 'starting') proxy.intercept = ({ url }) => url.includes('/slow') && 'hang';
  const run = await s.run([], { kubeconfig: proxy.kubeconfig });
  await eventually(() => expect(proxy.requests.some(({ url }) => url.includes('/slow'))).toBe(true));
  if (phase === 'ready') await run.ready();
  else expect([(await run.get('/livez')).status, (await run.get('/readyz')).status]).toEqual([200, 503]);

  expect(await run.stop(signal)).toBe(0);
  expect(run.logs().filter(({ level }) => level !== 'info')).toEqual([]);
  expect(await s.leases()).toEqual([]);
});

describe('order', () => {
  test('namespaces, CRDs, what is referred to, the rest, and webhooks last', async () => {
    const s = await cluster.scenario();
    const inner = objectsIn(`${s.name}-inner`);
    const group = `${s.name}.kube.test`;
    const hook = validatingWebhook(
      'hook',
      { service: { namespace: `${s.name}-inner`, name: 'web' } },
      { resources: ['nothings'] },
    );
    const objects = [
      hook,
      inner.make(`${group}/v1`, 'Widget', 'w'),
      inner.deployment('web'),
      inner.service('web'),
      widgetCrd(group),
      namespace(`${s.name}-inner`),
    ];
    const requests = await cluster.recordRequests();
    await s.install(objects);

    const writes = (await requests()).filter(
      ({ isRead, dryRun, uri }) => !isRead && !dryRun && !uri.includes('/kube-ensure'),
    );
    const order = writes.map(({ resource }) => resource);
    expect(writes.map(({ code }) => code)).toEqual(Array(6).fill(201));
    expect([order[0], order.at(-1)]).toEqual(['namespaces', 'validatingwebhookconfigurations']);
    expect(order.indexOf('services')).toBeLessThan(order.indexOf('deployments'));
    await cluster.api.delete(hook);
  });

  test('a webhook is not installed if its backend failed, nor a custom resource if its CRD did', async () => {
    const s = await cluster.scenario();
    const hook = validatingWebhook(s.name, { service: { namespace: s.name, name: 'web' } });
    const crd = widgetCrd(`${s.name}.kube.test`, undefined, 'none');
    s.ship([
      hook,
      s.service('web'),
      s.deployment('web', { replicas: -1 }),
      crd,
      s.make(`${s.name}.kube.test/v1`, 'Widget', 'w'),
    ]);
    const { of } = await s.once();
    expect(of(s.name)).toMatchObject({ outcome: 'failed', reason: `it needs Deployment ${s.name}/web, which failed` });
    expect(of('w').reason).toContain('CustomResourceDefinition');
    expect(await cluster.api.get(hook)).toBeUndefined();
  });

  test('a hung object holds up no other', async () => {
    const s = await cluster.scenario();
    s.ship([namespace(`${s.name}-stuck`), s.configMap('a'), s.deployment('web')]);
    const proxy = await cluster.proxy();
    proxy.intercept = ({ url }) => url.includes('-stuck') && 'hang';
    cluster.track(launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig, '--request-timeout', '0']));
    await eventually(async () => expect(await cluster.api.get(s.deployment('web'))).toBeDefined());
  });

  test('a dead aggregated API blocks only its own group', async () => {
    const s = await cluster.scenario();
    const spec = {
      group: 'dead.kube.test',
      version: 'v1',
      groupPriorityMinimum: 100,
      versionPriority: 1,
      insecureSkipTLSVerify: true,
    };
    const apiService = object('apiregistration.k8s.io/v1', 'APIService', 'v1.dead.kube.test', {
      spec: { ...spec, service: { namespace: s.name, name: 'none' } },
    });
    await cluster.api.create(apiService);
    await eventually(async () =>
      expect((await cluster.api.request('GET', '/apis/dead.kube.test/v1')).status).toBe(503),
    );
    await s.install([s.configMap('a')]);

    s.ship([s.configMap('a'), s.configMap('b'), s.make('dead.kube.test/v1', 'Thing', 'thing')]);
    const { outcomes } = await s.onceAlone('--deadline', '6s');
    expect(outcomes).toEqual({ 'ConfigMap/a': 'unchanged', 'ConfigMap/b': 'created', 'Thing/thing': 'failed' });
    await cluster.api.delete(apiService);
  });
});

describe('--wait', () => {
  const setStatus = (target, status) =>
    eventually(() => cluster.api.patch(target, { status }, { subresource: 'status', manager: 'test-controller' }));

  test('holds startup, and the webhook, until each workload is ready', async () => {
    const s = await cluster.scenario();
    const group = `${s.name}.kube.test`;
    const widget = s.make(`${group}/v1`, 'Widget', 'widget');
    await s.install([widgetCrd(group), widget]);
    await setStatus(widget, { conditions: [{ type: 'Ready', status: 'False', message: 'warming up' }] });
    const hook = validatingWebhook(
      s.name,
      { service: { namespace: s.name, name: 'web' } },
      { resources: ['nothings'] },
    );
    const [web, agent, store, job] = [s.deployment('web'), s.daemonSet('agent'), s.statefulSet('store'), s.job('job')];
    s.ship([widgetCrd(group), widget, hook, s.service('web'), web, agent, store, job]);

    const early = await s.onceAlone('--wait', '--deadline', '5s');
    const failed = early.report.objects.filter(({ outcome }) => outcome === 'failed');
    expect(failed.map(({ name }) => name).sort()).toEqual(['agent', 'job', s.name, 'store', 'web', 'widget'].sort());
    expect(early.of('widget').reason).toContain('warming up');
    expect(await cluster.api.get(hook)).toBeUndefined();

    const waiting = s.onceAlone('--wait');
    const { generation: observedGeneration } = (await cluster.api.get(web)).metadata;
    const one = { observedGeneration, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
    const now = new Date().toISOString();
    await setStatus(web, one);
    await setStatus(store, one);
    await setStatus(agent, {
      observedGeneration,
      desiredNumberScheduled: 1,
      updatedNumberScheduled: 1,
      numberAvailable: 1,
    });
    await setStatus(job, {
      startTime: now,
      completionTime: now,
      conditions: ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' })),
    });
    await setStatus(widget, { conditions: [{ type: 'Ready', status: 'True' }] });
    expect((await waiting).code).toBe(0);
    expect(await cluster.api.get(hook)).toBeDefined();
  });

  test('ends at once for a Job that has failed', async () => {
    const s = await cluster.scenario();
    await s.install([s.job('job')]);
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True', message: 'too many tries' }));
    await setStatus(s.job('job'), { startTime: new Date().toISOString(), conditions });
    expect((await s.onceAlone('--wait', '--deadline', '1h')).of('job').reason).toBe('it is not ready: too many tries');
  });
});
