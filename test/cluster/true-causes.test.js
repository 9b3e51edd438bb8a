import assert from 'node:assert';
import { collectionPath } from '../support/api.js';
import {
  directed,
  IGNORE,
  mandatory,
  object,
  SWITCH,
  validatingWebhook,
  widgetCrd,
  withMetadata,
} from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { settings, writeFiles } from '../support/product.js';
import { startWebhook } from '../support/proxy.js';
import { useCluster } from '../support/scenario.js';

// The tests run side by side, so each counts its requests at a proxy of its own and not in the shared audit log.
const cluster = useCluster({ concurrent: true });

// Longer than a test may take, so a command that waits for it fails its test.
const NO_DEADLINE = ['--deadline', '1h'];
const EVERY_SECOND = ['--interval', '1s'];

const groupOf = (s) => `${s.name}.kube.test`;
const widgetIn = (s, spec = { colour: 'red' }) => s.make(`${groupOf(s)}/v1`, 'Widget', 'widget', { spec });
const warningsIn = (logs) => logs.filter(({ level }) => level === 'warn').map((line) => JSON.stringify(line));
const dryRun = (wanted) => cluster.api.send('POST', `${collectionPath(wanted)}?dryRun=All`, wanted);
const created = (wanted) => eventually(async () => assert.ok(await cluster.api.get(wanted)));
const setStatus = (wanted, status) => cluster.api.patch(wanted, { status }, { subresource: 'status', manager: 'test' });

async function installCrd(crd, sample) {
  await cluster.api.create(crd);
  await eventually(() => cluster.api.list(sample));
}

async function apply(s, objects, ...flags) {
  s.ship(objects);
  const result = await s.onceAlone(...flags);
  const failed = result.report?.objects.filter(({ outcome }) => outcome === 'failed');
  expect({ code: result.code, failed }).toEqual({ code: 0, failed: [] });
  return result;
}

/** Another `once` sends no write, no dry run and no Event. */
async function expectAtRest(s) {
  const proxy = await cluster.proxy();
  const result = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
  const writes = proxy.requests.filter(({ method }) => method !== 'GET').map(({ method, url }) => `${method} ${url}`);
  expect({ code: result.code, writes }).toEqual({ code: 0, writes: [] });
  expect(proxy.requests).not.toEqual([]);
  return result;
}

/** The object failed for a reason that names each cause, and blames neither the server nor the deadline. */
function expectFailure(result, name, ...causes) {
  expect({ code: result.code, ...result.of(name) }).toMatchObject({ code: 1, outcome: 'failed' });
  const { reason } = result.of(name);
  for (const cause of causes) expect(reason).toMatch(cause);
  expect(reason).not.toMatch(/waiting for https:/);
  return reason;
}

describe('it converges', () => {
  test.concurrent('a service account is created before its token Secret, whose file sorts first', async () => {
    const s = await cluster.scenario();
    const account = s.make('v1', 'ServiceAccount', 'robot');
    const token = s.make('v1', 'Secret', 'robot-token', {
      type: 'kubernetes.io/service-account-token',
      metadata: { annotations: { 'kubernetes.io/service-account.name': 'robot' } },
    });
    writeFiles({ 'a.yaml': [settings(s.name), token], 'b.yaml': [account] }, s.folder);
    // The token controller deletes a token whose account it does not find.
    const accountExisted = [];
    const proxy = await cluster.proxy();
    proxy.intercept = async ({ isWrite, url }) => {
      if (isWrite && url.startsWith(collectionPath(account))) await sleep(1000);
      if (isWrite && url.startsWith(collectionPath(token))) accountExisted.push(!!(await cluster.api.get(account)));
    };

    const { code, outcomes } = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
    expect({ code, outcomes, accountExisted }).toEqual({
      code: 0,
      outcomes: { 'ServiceAccount/robot': 'created', 'Secret/robot-token': 'created' },
      accountExisted: [true],
    });
  });

  test.concurrent('a Service port that an unknown manager changed is restored, named or not', async () => {
    const s = await cluster.scenario();
    const services = [
      mandatory(s.service('named')),
      mandatory(s.service('unnamed', { ports: [{ port: 80 }] })),
      s.service('suggested'),
    ];
    await apply(s, services);
    const read = async () =>
      (await cluster.api.list(services[0])).map(({ metadata, spec }) => ({ uid: metadata.uid, spec }));
    const before = await read();
    for (const service of services)
      await cluster.api.patch(service, [{ op: 'replace', path: '/spec/ports/0/port', value: 81 }], { manager: 'mesh' });

    const { outcomes } = await apply(s, services);
    expect(outcomes).toEqual({
      'Service/named': 'updated',
      'Service/unnamed': 'updated',
      'Service/suggested': 'updated',
    });
    expect(await read()).toEqual(before);
    await expectAtRest(s);
  });

  test.concurrent('a CRD whose storage version is not served is installed and upgraded', async () => {
    const s = await cluster.scenario();
    const storedAs = (storage) => {
      const crd = widgetCrd(groupOf(s), { v1: ['colour'], v2: ['colour'], v3: ['colour'] }, storage);
      crd.spec.versions[1].served = false;
      return crd;
    };
    for (const [storage, colour] of Object.entries({ v2: 'red', v3: 'green' })) {
      await apply(s, [storedAs(storage), widgetIn(s, { colour })], ...NO_DEADLINE, '--migration-settle', '0');
      expect((await cluster.api.get(widgetIn(s))).spec).toEqual({ colour });
    }
    await apply(s, [storedAs('v2'), widgetIn(s)], ...NO_DEADLINE, '--migration-settle', '0');
    await expectAtRest(s);
  });

  test.concurrent('a map in a custom resource can be emptied', async () => {
    const s = await cluster.scenario();
    const crd = widgetCrd(groupOf(s));
    crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties = {
      limit: { type: 'object', properties: { min: { type: 'integer' } } },
    };
    const [full, empty] = [{ min: 1 }, {}].map((limit) => widgetIn(s, { limit }));
    await installCrd(crd, full);
    await apply(s, [full]);
    const { uid } = (await cluster.api.get(full)).metadata;

    expect((await apply(s, [empty])).outcomes).toEqual({ 'Widget/widget': 'updated' });
    const { metadata, spec } = await cluster.api.get(empty);
    expect({ uid: metadata.uid, spec }).toEqual({ uid, spec: { limit: {} } });
    await expectAtRest(s);
  });

  test.concurrent("a dropped serviceAccountName does not come back from the server's copy of it", async () => {
    const s = await cluster.scenario();
    const [before, after] = [s.deployment('web'), s.deployment('web')];
    before.spec.template.spec.serviceAccountName = 'privileged';
    const accounts = async () => {
      const { serviceAccountName, serviceAccount } = (await cluster.api.get(after)).spec.template.spec;
      return { serviceAccountName, serviceAccount };
    };
    await apply(s, [before]);
    expect(await accounts()).toEqual({ serviceAccountName: 'privileged', serviceAccount: 'privileged' });

    expect((await apply(s, [after])).outcomes).toEqual({ 'Deployment/web': 'updated' });
    expect(await accounts()).toEqual({});
    await expectAtRest(s);
  });

  test.concurrent('a cluster-scoped object whose CRD arrives after the start has one identity', async () => {
    const s = await cluster.scenario();
    const widget = object(`${groupOf(s)}/v1`, 'Widget', 'late', { spec: { colour: 'red' } });
    s.ship([s.configMap('first'), widget]);
    const run = await s.run(EVERY_SECOND);
    await eventually(() => expect(run.output.stderr).toMatch(/no Widget/));
    await installCrd(widgetCrd(groupOf(s), undefined, undefined, { scope: 'Cluster' }), widget);
    await created(widget);
    const { uid } = (await cluster.api.get(widget)).metadata;
    await eventually(async () => expect(JSON.stringify((await s.inventory()).entries)).toContain(uid));
    await run.stop('SIGTERM');

    const { code, report } = await s.plan();
    const widgets = report.objects
      .filter(({ kind }) => kind === 'Widget')
      .map(({ namespace, outcome }) => ({ namespace, outcome }));
    expect({ code, widgets }).toEqual({ code: 0, widgets: [{ namespace: '', outcome: 'unchanged' }] });
    await apply(s, [s.configMap('first'), widget]);
    expect((await cluster.api.get(widget))?.metadata.uid).toBe(uid);
  });

  test.concurrent('a kind that has no watch is listed each interval, quietly, and repaired', async () => {
    const s = await cluster.scenario();
    const widget = mandatory(widgetIn(s));
    await installCrd(widgetCrd(groupOf(s)), widget);
    const root = `/apis/${widget.apiVersion}`;
    const discovery = await eventually(() => cluster.api.send('GET', root));
    for (const resource of discovery.resources) resource.verbs = resource.verbs.filter((verb) => verb !== 'watch');
    const proxy = await cluster.proxy();
    proxy.intercept = ({ url, isWatch }) => {
      if (url.split('?')[0] === root) return { status: 200, body: discovery };
      if (isWatch && url.startsWith(root)) return { status: 405, body: { reason: 'MethodNotAllowed' } };
    };
    const reads = () => proxy.requests.filter(({ method, url }) => method === 'GET' && /\/widgets(\?|$)/.test(url));
    s.ship([widget]);
    const run = await (await s.run(EVERY_SECOND, { kubeconfig: proxy.kubeconfig })).ready();
    const restored = () => eventually(async () => expect((await cluster.api.get(widget))?.spec).toEqual(widget.spec));

    await cluster.api.patch(widget, { spec: { colour: 'blue' } });
    await restored();
    await cluster.api.delete(widget);
    await restored();
    const seen = reads().length;
    await eventually(() => expect(reads().length).toBeGreaterThanOrEqual(seen + 5), 25_000);
    await run.stop();

    // A slow machine only makes the lists rarer.
    const lists = reads().slice(seen);
    expect(lists.length).toBeLessThanOrEqual(2 + (1.5 * (lists.at(-1).at - lists[0].at)) / 1000);
    expect({
      watches: reads().filter(({ isWatch }) => isWatch),
      warnings: warningsIn(run.logs()).filter((line) => /watch|list|405/i.test(line)),
    }).toEqual({ watches: [], warnings: [] });
  });
});

describe('a failure names its cause', () => {
  test.concurrent('a headless Service whose manifest drops clusterIP fails until it may be recreated', async () => {
    const s = await cluster.scenario();
    const service = s.service('web');
    await apply(s, [s.service('web', { clusterIP: 'None' })]);

    s.ship([service]);
    expectFailure(await s.plan(...NO_DEADLINE), 'web', /clusterIP/, /recreate/);
    expectFailure(await s.onceAlone(...NO_DEADLINE), 'web', /clusterIP/, /recreate/);
    expect((await cluster.api.get(service)).spec.clusterIP).toBe('None');

    await apply(s, [directed(service, { recreate: 'true' })]);
    expect((await cluster.api.get(service)).spec.clusterIP).toMatch(/^127\./);
  });

  test.concurrent('a CRD that a placeholder caBundle keeps from being established gives its condition', async () => {
    const s = await cluster.scenario();
    const { clientConfig } = cluster.track(await startWebhook(cluster, () => ({})));
    const webhook = { conversionReviewVersions: ['v1'], clientConfig: { ...clientConfig, caBundle: 'Cg==' } };
    const crd = widgetCrd(groupOf(s), undefined, undefined, { conversion: { strategy: 'Webhook', webhook } });
    s.ship([crd]);

    const result = await s.onceAlone('--deadline', '20s');
    const established = (await cluster.api.get(crd)).status.conditions.find(({ type }) => type === 'Established');
    expect(established).toMatchObject({ status: 'False', reason: 'InvalidCABundle' });
    expect(expectFailure(result, crd.metadata.name, established.message)).not.toMatch(/recreate/);
    expect(result.stdout + result.stderr).not.toMatch(/waiting for https:/);
  });

  test.concurrent('plan reports a webhook that is down without waiting for the deadline', async () => {
    const s = await cluster.scenario();
    const webhook = await startWebhook(cluster, () => ({ allowed: true }));
    webhook.stop();
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': s.name } };
    await cluster.api.create(validatingWebhook(s.name, webhook.clientConfig, {}, { namespaceSelector }));
    await eventually(() => assert.rejects(dryRun(s.configMap('checked')), /failed calling webhook/));
    s.ship([s.configMap('checked'), s.role('free')]);
    const proxy = await cluster.proxy();

    const plan = await s.plan('--kubeconfig', proxy.kubeconfig, ...NO_DEADLINE);
    expect(expectFailure(plan, 'checked', 'check.kube.test')).not.toMatch(/recreate|deadline/);
    expect(plan.outcomes['Role/free']).toBe('created');
    const tries = proxy.requests.filter(({ method, body }) => method !== 'GET' && body.includes('"checked"'));
    expect(tries.length).toBeLessThanOrEqual(10);
  });

  test.concurrent('plan predicts that a CRD whose plural changed clashes with the old one', async () => {
    const s = await cluster.scenario();
    const old = widgetCrd(groupOf(s));
    const renamed = withMetadata(
      widgetCrd(groupOf(s), undefined, undefined, { names: { kind: 'Widget', plural: 'widgetries' } }),
      { name: `widgetries.${groupOf(s)}` },
    );
    await apply(s, [old]);

    s.ship([renamed]);
    const plan = await s.plan(...NO_DEADLINE);
    expect(await cluster.api.get(renamed)).toBeUndefined();
    const once = await s.onceAlone(...NO_DEADLINE);
    for (const result of [plan, once])
      expect(expectFailure(result, renamed.metadata.name, /Widget/)).not.toMatch(/recreate/);
    expect(plan.outcomes).toEqual(once.outcomes);
    expect(await cluster.api.get(old)).toBeDefined();
  });

  test.concurrent(
    "the upgrade that gives a CRD another's name fails, and the one that takes it back works",
    async () => {
      const s = await cluster.scenario();
      const gadgets = (shortNames) =>
        withMetadata(
          widgetCrd(groupOf(s), undefined, undefined, { names: { kind: 'Gadget', plural: 'gadgets', shortNames } }),
          {
            name: `gadgets.${groupOf(s)}`,
          },
        );
      await apply(s, [widgetCrd(groupOf(s)), gadgets(['ga'])]);

      s.ship([widgetCrd(groupOf(s)), gadgets(['widgets'])]);
      for (const command of [s.plan, s.onceAlone])
        expectFailure(await command(...NO_DEADLINE), gadgets().metadata.name, /widgets is already in use/);
      await apply(s, [widgetCrd(groupOf(s)), gadgets(['ga'])], ...NO_DEADLINE);
    },
  );

  test.concurrent('at the deadline, the request that hangs is named', async () => {
    const s = await cluster.scenario();
    const proxy = await cluster.proxy();
    proxy.intercept = ({ url }) => (url.includes('/services') ? 'hang' : undefined);
    s.ship([s.service('web')]);
    const { code, logs } = await s.onceAlone('--kubeconfig', proxy.kubeconfig, '--deadline', '10s');
    expect({ code, warnings: warningsIn(logs) }).toEqual({
      code: 1,
      warnings: [expect.stringContaining(`GET ${collectionPath(s.service('web'))} has had no answer`)],
    });
  });

  // The address and the port are in the bands that the server allocates last, so no other test gets them.
  test.concurrent.each([
    ['a Service whose clusterIP', (s, name) => s.service(name, { clusterIP: '127.0.1.10' })],
    [
      'a Service whose nodePort',
      (s, name) => s.service(name, { type: 'NodePort', ports: [{ port: 80, nodePort: 30010 }] }),
    ],
    [
      'a PriorityClass whose globalDefault',
      (s, name) => object('scheduling.k8s.io/v1', 'PriorityClass', name, { value: 0, globalDefault: true }),
    ],
  ])('renaming %s the old one holds fails at once, and says to delete that', async (_, make) => {
    const s = await cluster.scenario();
    const [old, renamed] = ['former', 'renamed'].map((name) => make(s, name));
    // The server checks globalDefault against a cache.
    const isCached = old.kind === 'PriorityClass';
    await apply(s, [old]);
    if (isCached) await eventually(() => assert.rejects(dryRun(renamed), /former/));

    s.ship([renamed]);
    const result = await s.onceAlone(...NO_DEADLINE);
    expect(expectFailure(result, 'renamed', /former/, /delete/i)).not.toMatch(/recreate|deadline/);
    expect(result.of('former').outcome).toBe('held');
    expect(await cluster.api.get(old)).toBeDefined();

    await cluster.api.delete(old);
    await eventually(() => dryRun(renamed));
    expect((await apply(s, [renamed])).of('renamed').outcome).toBe('created');
  });
});

describe('--wait', () => {
  /** Starts `once --wait`. `expectWaiting` gives it time to end too early. */
  async function startWaiting(s, objects) {
    s.ship(objects);
    let ended;
    const result = s.onceAlone('--wait', ...NO_DEADLINE).then((value) => (ended = value));
    await created(objects.at(-1));
    return { result, expectWaiting: () => sleep(3000).then(() => expect(ended?.report).toBeUndefined()) };
  }

  test.concurrent('waits for the first status of a custom resource whose CRD has a Ready column', async () => {
    const s = await cluster.scenario();
    const crd = widgetCrd(groupOf(s));
    crd.spec.versions[0].additionalPrinterColumns = [
      { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    ];
    const widget = widgetIn(s);
    await installCrd(crd, widget);
    const { result, expectWaiting } = await startWaiting(s, [widget]);

    await expectWaiting();
    await setStatus(widget, { conditions: [{ type: 'Ready', status: 'True' }] });
    expect(await result).toMatchObject({ code: 0, outcomes: { 'Widget/widget': 'created' } });
  });

  test.concurrent('does not wait for a custom resource whose CRD has no such column', async () => {
    const s = await cluster.scenario();
    const { outcomes } = await apply(s, [widgetCrd(groupOf(s)), widgetIn(s)], '--wait', ...NO_DEADLINE);
    expect(outcomes['Widget/widget']).toBe('created');
  });

  test.concurrent('fails as soon as a Pod has failed', async () => {
    const s = await cluster.scenario();
    const pod = s.make('v1', 'Pod', 'task', { spec: s.job('task').spec.template.spec });
    const { result } = await startWaiting(s, [pod]);

    await setStatus(pod, { phase: 'Failed', reason: 'Evicted', message: 'the node ran out of memory' });
    expect(expectFailure(await result, 'task', /failed|out of memory/i)).not.toMatch(/recreate|deadline/);
  });

  test.concurrent("waits for a ReplicaSet's pods", async () => {
    const s = await cluster.scenario();
    const replicaSet = { ...s.deployment('web', { replicas: 2 }), kind: 'ReplicaSet' };
    const { result, expectWaiting } = await startWaiting(s, [replicaSet]);
    const setReady = (count) =>
      setStatus(replicaSet, {
        observedGeneration: 1,
        replicas: 2,
        fullyLabeledReplicas: 2,
        readyReplicas: count,
        availableReplicas: count,
      });

    await setReady(1);
    await expectWaiting();
    await setReady(2);
    expect(await result).toMatchObject({ code: 0, outcomes: { 'ReplicaSet/web': 'created' } });
  });
});

describe('the operator is told', () => {
  /** Objects, the operator's annotation and edit, what the advice must name, and the value that stays. */
  const mistakesIn = (s) =>
    [
      [s.configMap('untouched'), { [SWITCH]: 'no' }, 'shipped', [SWITCH, /false/], 'shipped'],
      // With no valid switch, an edited ConfigMap is the operator's.
      [s.configMap('misspelt'), { [SWITCH]: 'no' }, 'edited', [SWITCH, /false/], 'edited'],
      [mandatory(s.configMap('required')), { [SWITCH]: 'false' }, 'edited', [SWITCH, /mandatory/], 'shipped'],
      [s.configMap('pointless'), { [IGNORE]: '/data/kye' }, 'edited', [IGNORE, '/data/kye'], 'shipped'],
    ].map(([wanted, annotations, key, names, stays]) => ({ wanted, annotations, key, names, stays }));
  const edit = ({ wanted, annotations, key }) =>
    cluster.api.patch(wanted, { metadata: { annotations }, data: { key } });

  async function expectOneWarningEach(s, logs) {
    const events = await cluster.api.list(s.make('v1', 'Event', ''), 'fieldSelector=reason=InvalidAnnotation');
    for (const { wanted, names, stays } of mistakesIn(s)) {
      const { name } = wanted.metadata;
      const sent = events.filter(({ involvedObject }) => involvedObject.name === name);
      const logged = warningsIn(logs).filter((line) => line.includes(name) && line.includes(names[0]));
      expect({ name, events: sent.map(({ type }) => type), warnings: logged.length }).toEqual({
        name,
        events: ['Warning'],
        warnings: 1,
      });
      for (const text of [sent[0].message, logged[0]]) for (const named of names) expect(text).toMatch(named);
      expect({ name, ...(await cluster.api.get(wanted)).data }).toEqual({ name, key: stays });
    }
  }

  test.concurrent('what to write in place of an annotation that has no effect, by one once only', async () => {
    const s = await cluster.scenario();
    const objects = mistakesIn(s).map(({ wanted }) => wanted);
    await apply(s, objects);
    await Promise.all(mistakesIn(s).map(edit));

    await expectOneWarningEach(s, (await apply(s, objects)).logs);
    await expectAtRest(s);
  });

  test.concurrent('the same by run, and not again at each pass', async () => {
    const s = await cluster.scenario();
    s.ship(mistakesIn(s).map(({ wanted }) => wanted));
    const run = await (await s.run(EVERY_SECOND)).ready();
    for (const { wanted } of mistakesIn(s)) await created(wanted);
    await Promise.all(mistakesIn(s).map(edit));

    await eventually(() => expectOneWarningEach(s, run.logs()));
    await sleep(3000);
    await run.stop('SIGTERM');
    await expectOneWarningEach(s, run.logs());
  });

  test.concurrent('of an upgrade that changes only opted-out objects, by one Applied Event', async () => {
    const s = await cluster.scenario();
    const applied = async () =>
      (await s.events('kube-ensure')).filter((event) => event === `Applied ${s.head.metadata.name}`);
    await apply(s, [s.configMap('theirs')]);
    await cluster.api.annotate(s.configMap('theirs'), { [SWITCH]: 'false' });
    expect(await applied()).toHaveLength(1);

    const { outcomes } = await apply(s, [s.configMap('theirs', { key: 'newer' })]);
    expect(outcomes).toEqual({ 'ConfigMap/theirs': 'operator-owned' });
    expect(await applied()).toHaveLength(2);
    await expectAtRest(s);
  });
});

describe('a release', () => {
  test.concurrent("may empty a custom resource's spec", async () => {
    const s = await cluster.scenario();
    await installCrd(widgetCrd(groupOf(s)), widgetIn(s));
    await apply(s, [widgetIn(s)]);
    expect((await apply(s, [widgetIn(s, {})])).of('widget').outcome).toBe('updated');
    expect((await cluster.api.get(widgetIn(s))).spec).toEqual({});
    await expectAtRest(s);
  });

  test.concurrent('that blanks serviceAccountName is planned as the update that it is', async () => {
    const s = await cluster.scenario();
    const release = (serviceAccountName) => {
      const web = s.deployment('web');
      Object.assign(web.spec.template.spec, { serviceAccountName });
      return [web];
    };
    await apply(s, release('privileged'));
    s.ship(release(''));
    expect((await s.plan()).of('web').outcome).toBe('updated');
    expect((await apply(s, release(''))).of('web').outcome).toBe('updated');
  });

  test.concurrent("may hand a node port on, and a swap names the bundle's Service in the way", async () => {
    const s = await cluster.scenario();
    const release = (...ports) =>
      ports.map((nodePort, index) => s.service(`s${index}`, { type: 'NodePort', ports: [{ port: 80, nodePort }] }));
    await apply(s, release(30061, 30062));
    await apply(s, release(30062, 30063), '--concurrency', '1');
    s.ship(release(30063, 30062));
    expectFailure(await s.onceAlone('--deadline', '10s'), 's0', /Service .*s1 still has it/, /a free one/);
  });
});
