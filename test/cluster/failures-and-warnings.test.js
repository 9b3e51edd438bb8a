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
import { startWebhook } from '../support/proxy.js';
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
const warningsIn = (logs) => logs.filter(({ level }) => level === 'warn').map((line) => JSON.stringify(line));
const dryRun = (wanted) => cluster.api.send('POST', `${collectionPath(wanted)}?dryRun=All`, wanted);
const created = (wanted) => eventually(async () => assert.ok(await cluster.api.get(wanted)));

const apply = (s, objects, ...flags) => releases.release(s, objects, {}, ...flags);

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

  test.concurrent("a release may hand a node port on, and a swap names the bundle's Service in the way", async () => {
    const s = await cluster.scenario();
    const release = (...ports) =>
      ports.map((nodePort, index) => s.service(`s${index}`, { type: 'NodePort', ports: [{ port: 80, nodePort }] }));
    await apply(s, release(30061, 30062));
    await apply(s, release(30062, 30063), '--concurrency', '1');
    s.ship(release(30063, 30062));
    expectFailure(await s.onceAlone('--deadline', '10s'), 's0', /Service .*s1 still has it/, /a free one/);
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
