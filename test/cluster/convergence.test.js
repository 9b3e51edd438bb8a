import assert from 'node:assert';
import { collectionPath } from '../support/api.js';
import { mandatory, object, widgetCrd } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { settings, writeFiles } from '../support/product.js';
import { expectFailure, releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

// The tests run side by side, so each counts its requests at a proxy of its own and not in the shared audit log.
const cluster = useCluster({ concurrent: true });
const releases = releasesOn(cluster);
const { expectAtRest } = releases;

// Longer than a test may take, so a command that waits for it fails its test.
const NO_DEADLINE = ['--deadline', '1h'];
const EVERY_SECOND = ['--interval', '1s'];

const groupOf = (s) => `${s.name}.kube.test`;
const widgetIn = (s, spec = { colour: 'red' }) => s.make(`${groupOf(s)}/v1`, 'Widget', 'widget', { spec });
const warningsIn = (logs) => logs.filter(({ level }) => level === 'warn').map((line) => JSON.stringify(line));
const created = (wanted) => eventually(async () => assert.ok(await cluster.api.get(wanted)));
const setStatus = (wanted, status) => cluster.api.patch(wanted, { status }, { subresource: 'status', manager: 'test' });

async function installCrd(crd, sample) {
  await cluster.api.create(crd);
  await eventually(() => cluster.api.list(sample));
}

const apply = (s, objects, ...flags) => releases.release(s, objects, {}, ...flags);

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
