import { directed, mandatory, namespace, object, objectsIn, optional, widgetCrd } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

async function scenario() {
  const s = await cluster.scenario();
  const group = `${s.name}.kube.test`;
  const elsewhere = `${s.name}-other`;
  const target = s.configMap('target', { theirs: 'x' });
  return Object.assign(s, {
    group,
    needed: [widgetCrd(group), namespace(elsewhere), target],
    wanted: [
      s.make(`${group}/v1`, 'Widget', 'widget', { spec: { colour: 'red' } }),
      objectsIn(elsewhere).configMap('guest'),
      directed(s.configMap('target', { ours: 'y' }), { mode: 'patch' }),
    ],
  });
}

const outcomesOf = (outcome) => ({ 'Widget/widget': outcome, 'ConfigMap/guest': outcome, 'ConfigMap/target': outcome });

test('what cannot exist is deferred: nothing fails, pruning goes on, and status and diff are content', async () => {
  const s = await scenario();
  await s.install([s.configMap('dropped'), s.configMap('stays')]);
  const result = await s.install([s.configMap('stays'), ...s.wanted.map(optional)], '--wait');
  expect(result.outcomes).toEqual({
    ...outcomesOf('deferred'),
    'ConfigMap/dropped': 'pruned',
    'ConfigMap/stays': 'unchanged',
  });
  expect(result.of('widget').reason).toBe(`it is optional, and the server has no Widget in ${s.group}/v1`);
  expect(await s.status('--exit-code')).toMatchObject({ code: 0, outcomes: outcomesOf('deferred') });
  const diff = await kubeEnsure(['diff', '--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
  expect(diff.report).toMatchObject({ ok: true, objects: [] });

  for (const needed of s.needed) await cluster.api.create(needed);
  await eventually(() => cluster.api.send('GET', `/apis/${s.group}/v1`));
  expect((await s.status('--exit-code')).of('widget').attention).toBe('missing');
  expect((await s.once()).outcomes).toMatchObject({ ...outcomesOf('created'), 'ConfigMap/target': 'updated' });
  await s.expectAtRest();
});

test('under run, it appears with what it needs, and goes with it, any number of times', async () => {
  const s = await scenario();
  s.ship(s.wanted.map(optional).map(mandatory));
  cluster.track(cluster.startControllers('namespace'));
  const run = await (await s.run(['--interval', '1s', ...(await s.grant())])).ready();
  const current = (count) =>
    eventually(async () => expect(await run.metric('kube_ensure_objects', 'state="current"')).toBe(count));

  for (let round = 0; round < 2; round += 1) {
    for (const needed of s.needed) await cluster.api.create(needed);
    await current(3);
    expect((await cluster.api.get(s.wanted[0])).spec).toEqual({ colour: 'red' });
    for (const needed of s.needed) await cluster.api.delete(needed);
    await eventually(async () => {
      for (const needed of s.needed) expect(await cluster.api.get(needed)).toBeUndefined();
    });
    await current(0);
  }
  expect(run.logs().filter(({ level, msg }) => level === 'error' || msg.includes('cannot watch'))).toEqual([]);
  expect((await s.status('--exit-code')).code).toBe(0);
});

test('a group whose discovery fails is not absent: the object fails, and nothing is pruned', async () => {
  const s = await scenario();
  await s.install([s.configMap('dropped'), s.configMap('stays')]);
  const service = object('apiregistration.k8s.io/v1', 'APIService', `v1.${s.group}`, {
    spec: {
      ...{ group: s.group, version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true },
      service: { namespace: s.name, name: 'down' },
    },
  });
  await cluster.api.create(service);
  await eventually(async () => expect((await cluster.api.request('GET', `/apis/${s.group}/v1`)).status).toBe(503));
  s.ship([s.configMap('stays'), optional(s.wanted[0])]);
  const result = await s.onceAlone('--deadline', '2s');
  await cluster.api.delete(service);
  expect({ code: result.code, widget: result.of('widget').outcome }).toEqual({ code: 1, widget: 'failed' });
  expect(await s.configMapNames()).toEqual(['dropped', 'stays']);
});

test('an optional object that the server refuses still fails', async () => {
  const s = await scenario();
  s.ship([optional(s.make('v1', 'ConfigMap', 'bad', { dataa: {} }))]);
  expect(await s.once()).toMatchObject({ code: 1, outcomes: { 'ConfigMap/bad': 'failed' } });
});
