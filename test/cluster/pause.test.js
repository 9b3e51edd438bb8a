import { mandatory, namespace, objectsIn, range } from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

const cluster = useCluster({ concurrent: true });
const command = (s, ...words) => kubeEnsure([...words, '--name', s.name, '--kubeconfig', s.kubeconfig, '-o', 'json']);
const pause = async (s, ...words) => {
  const result = await command(s, 'pause', '--for', '1h', ...words);
  expect(result.code).toBe(0);
  return result;
};
const keyOf = async (target) => (await cluster.api.get(target))?.data.key;

test.concurrent('`once` neither writes, creates nor deletes what is paused, and goes on with the rest', async () => {
  const s = await cluster.scenario();
  const [edited, deleted, dropped, other] = ['edited', 'deleted', 'dropped', 'other'].map((name) =>
    mandatory(s.configMap(name)),
  );
  await s.install([edited, deleted, dropped, other, s.configMap('gone')]);
  await pause(s, '--reason', 'hot-fix', 'cm/edited', 'configmap/deleted', 'configmaps/dropped');
  for (const target of [edited, other]) await cluster.api.patch(target, { data: { key: 'mine' } });
  await cluster.api.delete(deleted);

  const result = await s.install([edited, deleted, other]);
  expect(result.outcomes).toEqual({
    ...{ 'ConfigMap/edited': 'deferred', 'ConfigMap/deleted': 'deferred', 'ConfigMap/dropped': 'deferred' },
    ...{ 'ConfigMap/other': 'updated', 'ConfigMap/gone': 'pruned' },
  });
  expect(result.of('edited').reason).toMatch(/^paused until 2.*Z \("hot-fix"\)$/);
  expect(await Promise.all([edited, deleted, dropped].map(keyOf))).toEqual(['mine', undefined, 'shipped']);
  await s.expectAtRest();
  expect(await s.remove()).toMatchObject({ code: 1, report: { reason: expect.stringContaining('resume it first') } });

  expect((await command(s, 'resume', 'cm/edited')).report).toMatchObject({
    resumed: true,
    pauses: [{ objects: [{}, {}] }],
  });
  expect((await s.once()).outcomes).toMatchObject({ 'ConfigMap/edited': 'updated', 'ConfigMap/deleted': 'deferred' });
  await command(s, 'resume');
  expect((await s.once()).outcomes).toMatchObject({ 'ConfigMap/deleted': 'created', 'ConfigMap/dropped': 'pruned' });
  expect((await s.events()).filter((event) => /^(Paused|Resumed) edited/.test(event))).toEqual([
    'Paused edited',
    'Resumed edited',
  ]);
});

test.concurrent('what a release drops stays while a paused object has not got that release', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('paused'), s.configMap('old')]);
  await pause(s, 'cm/paused');
  expect((await s.install([s.configMap('paused', { key: 'new' })])).outcomes).toEqual({
    'ConfigMap/paused': 'deferred',
    'ConfigMap/old': 'deferred',
  });
});

test.concurrent('what needs a paused Namespace that is missing is deferred too, and startup succeeds', async () => {
  const s = await cluster.scenario();
  const space = namespace(`${s.name}-inner`);
  await s.install([space]);
  await pause(s, `ns/${space.metadata.name}`);
  await cluster.api.delete(space);
  await cluster.api.send('PUT', `/api/v1/namespaces/${space.metadata.name}/finalize`, {
    ...(await cluster.api.get(space)),
    spec: {},
  });
  const inside = mandatory(objectsIn(space.metadata.name).configMap('inside'));
  s.ship([space, inside]);
  await (await s.run()).ready();
  expect(await keyOf(inside)).toBeUndefined();
  await command(s, 'resume');
  await eventually(async () => expect(await keyOf(inside)).toBe('shipped'));
});

test.concurrent('no write lands after `pause` has returned, under a stream of edits and with slow writes', async () => {
  const s = await cluster.scenario();
  const targets = range(40).map((index) => mandatory(s.configMap(`c${index}`)));
  s.ship(targets);
  const proxy = await cluster.proxy();
  const runs = await Promise.all(range(2).map(async () => (await s.run([], { kubeconfig: proxy.kubeconfig })).ready()));
  const isObjectWrite = ({ isWrite, url }) => isWrite && url.includes(`/namespaces/${s.name}/configmaps/`);
  // Longer than `pause` waits in any case.
  proxy.intercept = (request) => (isObjectWrite(request) ? sleep(2500) : undefined);

  let isEditing = true;
  const editing = (async () => {
    for (let count = 0; isEditing; count += 1, await sleep(60))
      await cluster.api.patch(targets[count % targets.length], { data: { key: `edit ${count}` } });
  })();
  await eventually(() => expect(proxy.requests.filter(isObjectWrite).length).toBeGreaterThan(2 * targets.length + 5));
  const { report } = await pause(s);
  const requests = await cluster.recordRequests();
  expect(report.instances.map(({ seen }) => seen)).toEqual([true, true]);
  await sleep(3000);
  isEditing = false;
  await editing;
  expect(
    (await requests()).filter(({ isRead, uri }) => !isRead && uri.includes(`/namespaces/${s.name}/configmaps`)),
  ).toEqual([]);
  for (const run of runs) expect(await run.metric('kube_ensure_paused')).toBe(targets.length);

  proxy.intercept = () => undefined;
  await command(s, 'resume');
  await eventually(async () => expect(new Set(await Promise.all(targets.map(keyOf)))).toEqual(new Set(['shipped'])));
});

test.concurrent('a `once` that is under way stops writing', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('first')]);
  s.ship([s.configMap('first'), ...range(200).map((index) => s.configMap(`c${index}`))]);
  const proxy = await cluster.proxy();
  proxy.intercept = ({ isWrite }) => (isWrite ? sleep(100) : undefined);
  const once = s.onceAlone('--kubeconfig', proxy.kubeconfig, '--concurrency', '1');
  await eventually(async () => expect(await s.configMapNames()).toContain('c1'));
  await pause(s);
  const names = await s.configMapNames();
  expect((await once).code).toBe(0);
  expect({ names: await s.configMapNames(), isCutShort: names.length < 200 }).toEqual({ names, isCutShort: true });
});

test.concurrent('it warns of an instance that does not answer', async () => {
  const s = await cluster.scenario();
  s.ship([s.configMap('a')]);
  const run = await (await s.run()).ready();
  run.kill('SIGSTOP');
  const { report, logs } = await pause(s);
  expect(report.instances).toMatchObject([{ seen: false, reason: expect.stringContaining('probably gone') }]);
  expect(logs.filter(({ level }) => level === 'warn')).toHaveLength(1);

  // It reads the inventory before it writes.
  await cluster.api.patch(s.configMap('a'), { data: { key: 'mine' } });
  run.kill('SIGCONT');
  await eventually(async () => expect(await run.metric('kube_ensure_paused')).toBe(1));
  expect(await keyOf(s.configMap('a'))).toBe('mine');
});

test.concurrent('a pause outlives the inventory while an instance runs', async () => {
  const s = await cluster.scenario();
  const [paused, other] = ['paused', 'other'].map((name) => mandatory(s.configMap(name)));
  s.ship([paused, other]);
  await Promise.all(range(2).map(async () => (await s.run()).ready()));
  await pause(s, 'cm/paused');
  await cluster.api.patch(paused, { data: { key: 'mine' } });
  const { pauses } = (await cluster.api.get(s.head)).data;
  await cluster.api.delete(s.head);
  await eventually(async () => expect((await s.inventory()).entries).toHaveLength(2));
  await expectRepaired(cluster, other);
  expect({ pauses: (await s.inventory()).pauses, key: await keyOf(paused) }).toEqual({ pauses, key: 'mine' });
  await command(s, 'resume');
  await eventually(async () => expect(await keyOf(paused)).toBe('shipped'));
});

test.concurrent('the history has what a paused object held when it was deleted, also after a new release', async () => {
  const s = await cluster.scenario();
  const target = s.configMap('a');
  s.ship([target, s.configMap('witness')]);
  await (await s.run()).ready();
  await pause(s, 'cm/a');
  await cluster.api.patch(target, { data: { mine: 'precious' } });
  // Events of one kind arrive in order.
  await expectRepaired(cluster, s.configMap('witness'));
  await cluster.api.delete(target);
  s.ship([s.configMap('a', { key: 'new' }), s.configMap('witness', { key: 'new' })]);
  await eventually(async () => expect(await keyOf(s.configMap('witness'))).toBe('new'));
  await command(s, 'resume');
  await eventually(async () => {
    const { id } = (await command(s, 'history')).report.records.find(({ type }) => type === 'deleted');
    expect((await command(s, 'history', id)).report.records[0].diff).toContain('precious');
  });
});

test.concurrent('a garbled or overlong pause pauses nothing, and says so', async () => {
  const s = await cluster.scenario();
  const target = mandatory(s.configMap('a'));
  s.ship([target]);
  const run = await (await s.run()).ready();
  const overlong = JSON.stringify([{ since: new Date().toISOString(), until: '2999-01-01T00:00:00Z' }]);
  for (const [pauses, problem] of [
    ['[{"until":\u001b[2J', /not a JSON list/],
    [overlong, /more than 24h/],
  ]) {
    await cluster.api.patch(s.head, { data: { pauses } });
    await eventually(() => expect(run.logged(problem)).toHaveLength(1));
    await expectRepaired(cluster, target);
  }
  await command(s, 'resume');
  expect((await cluster.api.get(s.head)).data).not.toHaveProperty('pauses');
});

test.concurrent.each([
  [['pause'], /Pass --for/],
  [['pause', '--for', '25h'], /1s to 24h/],
  [['pause', '--for', '1h', 'cm/setings'], /did you mean configmap\/settings/],
  [['resume', '-n', 'other'], /-n needs objects/],
  [['once', '--dry-run'], /once has no --dry-run/],
])('%j is refused, and nothing is written', async (words, message) => {
  const s = await cluster.scenario();
  s.ship([s.configMap('settings')]);
  await s.onceAlone();
  const requests = await s.recordRequests();
  expect(await command(s, ...words)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
});
