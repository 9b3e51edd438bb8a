import { gunzipSync, gzipSync } from 'node:zlib';
import { directed, IGNORE, mandatory, object, range, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

const cluster = useCluster();
const RBAC = 'rbac.authorization.k8s.io/v1';
const CONTAINER = '/spec/template/spec/containers/0';
const KEY = 'records.json.gz';

const asText = (command, s, ...words) =>
  kubeEnsure([command, '--name', s.name, '--kubeconfig', cluster.kubeconfig, '--deadline', '30s', ...words]);
const asJson = (command, s, ...words) => asText(command, s, '-o', 'json', ...words);
const records = async (s, ...words) => (await asJson('history', s, ...words)).report.records;
const lines = (all) => all.map(({ type, name }) => `${type} ${name}`.trim());
const storeOf = (s) => withMetadata(s.head, { name: `kube-ensure-${s.name}.history` });
const storedText = async (s) =>
  gunzipSync(Buffer.from((await cluster.api.get(storeOf(s))).binaryData[KEY], 'base64')).toString();
const stored = async (s) => JSON.parse(await storedText(s));
const idOf = async (s, type, name) =>
  (await stored(s)).findLast((record) => record.type === type && record.name === name).id;
const containerOf = async (target) => (await cluster.api.get(target)).spec.template.spec.containers[0];
const warnings = ({ logs }) => logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg);

async function release(s, objects, settings, ...flags) {
  s.ship(objects, settings);
  const result = await s.onceAlone(...flags);
  expect(result).toMatchObject({ code: 0 });
  return result;
}

async function expectRefused(s, id, pattern) {
  const requests = await cluster.recordRequests();
  const { code, report } = await asJson('undo', s, id);
  expect({ code, reason: report.reason }).toEqual({ code: 1, reason: expect.stringMatching(pattern) });
  expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
}

test('undo brings back an edit that a release overwrote, and nothing of the old release', async () => {
  const s = await cluster.scenario();
  const web = (image, args) => s.deployment('web', {}, { image, args, workingDir: '/shipped' });
  await release(s, [web('app:1', ['--a=1'])], { version: '1.0.0' });
  await cluster.api.patch(web(), [
    { op: 'add', path: `${CONTAINER}/env`, value: [{ name: 'DEBUG', value: '1' }] },
    { op: 'add', path: `${CONTAINER}/args/-`, value: '--mine' },
    { op: 'remove', path: `${CONTAINER}/workingDir` },
  ]);
  await release(s, [web('app:2', ['--a=2'])], { version: '2.0.0' });
  await s.expectAtRest();

  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list'] }];
  await cluster.api.create(object(RBAC, 'ClusterRole', 'reader', { rules }));
  const binding = { roleRef: { kind: 'ClusterRole', name: 'reader' }, subjects: [{ kind: 'User', name: 'reader' }] };
  await cluster.api.create(object(RBAC, 'ClusterRoleBinding', 'reader', binding));
  await eventually(() => cluster.kubectl('auth', 'can-i', '--as', 'reader', 'list', 'configmaps'));
  const all = await records(s, '--as', 'reader');
  expect(all).toMatchObject([
    { type: 'applied', version: '2.0.0' },
    { type: 'overwritten', kind: 'Deployment', namespace: s.name, name: 'web', manager: 'kubectl-edit' },
    { type: 'applied', version: '1.0.0' },
  ]);
  const { id } = all[1];
  const [list, one] = await Promise.all([asText('history', s), asText('history', s, id, '--as', 'reader')]);
  expect(one.stdout).toContain(`kube-ensure undo ${id} --name ${s.name}`);
  expect(one.stdout).toMatch(/^- +- --mine$/m);
  expect(one.stdout).not.toMatch(/app:1|--a=1/);
  expect(`${list.stdout}${one.stdout}`.split('\n').filter((line) => line.length > 80)).toEqual([]);

  const requests = await cluster.recordRequests();
  expect((await asJson('undo', s, id)).report).toMatchObject({ outcome: 'updated', keptBy: 'merge' });
  expect((await asJson('undo', s, id)).report).toMatchObject({ outcome: 'unchanged' });
  expect((await requests()).filter(({ isRead }) => !isRead)).toHaveLength(1);
  expect(switchOf(await cluster.api.get(web()))).toBe('merge');

  await release(s, [web('app:3', ['--a=2'])], { version: '3.0.0' });
  const merged = await containerOf(web());
  expect(merged).toMatchObject({ image: 'app:3', args: ['--a=2', '--mine'], env: [{ name: 'DEBUG', value: '1' }] });
  expect(merged.workingDir).toBeUndefined();
  await cluster.api.annotate(web(), { [SWITCH]: 'true' });
  await s.onceAlone();
  expect((await containerOf(web())).env).toBeUndefined();

  const mistyped = await asText('undo', s, `${id.slice(0, -1)}x`);
  expect(mistyped).toMatchObject({ code: 2, stderr: expect.stringContaining(`did you mean ${id}`) });
  expect(await s.remove()).toMatchObject({ code: 0 });
  expect(await cluster.api.get(storeOf(s))).toBeUndefined();
});

test('undo refuses a mandatory object until it is paused, and a field that has changed again', async () => {
  const s = await cluster.scenario();
  const [fixed, again, mine] = [mandatory(s.configMap('fixed')), s.configMap('again'), s.configMap('mine')];
  const secret = s.secret('secret', { password: 'shipped-value' });
  await release(s, [fixed, again, mine, secret, s.secret('dropped', { password: 'dropped-value' })]);
  for (const target of [fixed, again, mine]) await cluster.api.patch(target, { data: { key: 'edited' } });
  await cluster.api.patch(secret, { stringData: { password: 'edited-value' } });
  await release(s, [fixed, again, mine, secret]);

  const values = ['shipped-value', 'edited-value', 'dropped-value'].flatMap((value) => [value, btoa(value)]);
  const text = await storedText(s);
  expect(values.filter((value) => text.includes(value))).toEqual([]);
  expect(JSON.parse(text).find(({ name }) => name === 'secret')).toMatchObject({ fields: ['/data/password'] });

  const events = await cluster.api.list({ apiVersion: 'v1', kind: 'Event', metadata: { namespace: s.name } });
  const messageOf = (name) => events.find(({ involvedObject }) => involvedObject.name === name).message;
  expect(messageOf('fixed')).toMatch(/by kubectl-edit: \/data\/key\. .*kube-ensure pause/);
  expect(messageOf('again')).toMatch(/\/data\/key\. .*autoupdate-spec=merge/);

  await cluster.api.patch(again, { data: { key: 'third' } });
  await expectRefused(s, await idOf(s, 'overwritten', 'again'), /changed again since, at \/data\/key/);

  await cluster.api.annotate(mine, { [SWITCH]: 'false' });
  expect((await asJson('undo', s, await idOf(s, 'overwritten', 'mine'))).report.keptBy).toBe('opt-out');
  expect(await cluster.api.get(mine)).toMatchObject({
    data: { key: 'edited' },
    metadata: { annotations: { [SWITCH]: 'false' } },
  });

  const id = await idOf(s, 'overwritten', 'fixed');
  await expectRefused(s, id, /mandatory.*kube-ensure pause --for 2h configmap\/fixed/);
  expect(await asText('pause', s, '--for', '1h', 'cm/fixed')).toMatchObject({ code: 0 });
  expect((await asJson('undo', s, id)).report).toMatchObject({ outcome: 'updated', keptBy: 'pause' });
  expect((await cluster.api.get(fixed)).data).toEqual({ key: 'edited' });
});

test("a pruned object comes back as nobody's, and never over another", async () => {
  const s = await cluster.scenario();
  const service = withMetadata(s.service('service', { type: 'NodePort' }), { labels: { app: 'a' } });
  const [headless, job, taken] = [s.service('headless', { clusterIP: 'None' }), s.job('job'), s.configMap('taken')];
  await cluster.api.create(s.configMap('owner'));
  await release(s, [service, headless, job, taken, s.configMap('stays')], {}, '--owner', `configmap/${s.name}/owner`);
  expect((await cluster.api.get(service)).metadata.ownerReferences).toHaveLength(1);
  const { clusterIP } = (await cluster.api.get(service)).spec;
  await release(s, [s.configMap('stays')]);
  await cluster.api.create(s.service('squatter', { clusterIP }));

  for (const name of ['service', 'headless', 'job'])
    expect((await asJson('undo', s, await idOf(s, 'pruned', name))).report).toMatchObject({ outcome: 'created' });
  expect((await asJson('undo', s, await idOf(s, 'pruned', 'service'))).report).toMatchObject({ outcome: 'unchanged' });
  const { labels, annotations, ownerReferences } = (await cluster.api.get(service)).metadata;
  expect({ labels, annotations, ownerReferences }).toEqual({ labels: { app: 'a' } });
  expect((await cluster.api.get(headless)).spec.clusterIP).toBe('None');
  await s.expectAtRest();

  await cluster.api.create(s.configMap('taken', { key: 'another' }));
  await expectRefused(s, await idOf(s, 'pruned', 'taken'), /exists again/);
});

test('an adoption, a recreation, a conflict and a deletion are recorded, and a plain release is not', async () => {
  const s = await cluster.scenario();
  const job = (name, image) => directed(s.job(name, {}, { image }), { recreate: 'true' });
  const merged = (key) => directed(s.configMap('merged', { key }), { 'autoupdate-spec': 'merge' });
  const ship = (n) => [
    ...[s.configMap('adopted'), s.configMap('gone'), s.configMap('plain', { key: `v${n}` })],
    ...[job('edited', `app:${n}`), job('unedited', `app:${n}`), merged(`v${n}`)],
  ];
  await cluster.api.create(s.configMap('adopted', { key: 'theirs' }), 'helm');
  await release(s, ship(1), {}, '--adopt');
  await cluster.api.patch(job('edited'), { spec: { activeDeadlineSeconds: 77 } });
  await cluster.api.patch(merged(), { data: { key: 'mine' } });
  await cluster.api.annotate(s.configMap('gone'), { [SWITCH]: 'false' });
  await release(s, ship(2));
  await cluster.api.delete(s.configMap('gone'));
  await release(s, ship(2));

  const all = await stored(s);
  expect(lines(all).sort()).toEqual([
    ...['applied', 'applied', 'conflict merged', 'deleted gone', 'overwritten adopted', 'overwritten edited'],
  ]);
  expect(Object.fromEntries(all.map((record) => [record.name, record]))).toMatchObject({
    adopted: { manager: 'helm', before: { data: { key: 'theirs' } } },
    edited: { fields: ['/spec/activeDeadlineSeconds'] },
    merged: { manager: 'kubectl-edit', before: { '/data/key': 'mine' }, after: { '/data/key': 'v2' } },
    gone: { omitted: 'unseen' },
  });
});

test('two instances record each event once, through a fight, a deletion and a stop', async () => {
  const s = await cluster.scenario();
  const [calm, fought, mine] = ['calm', 'fought', 'mine'].map((name) => s.configMap(name));
  s.ship([calm, fought, mine]);
  const runs = await Promise.all(range(2).map(async () => (await s.run()).ready()));
  await cluster.api.patch(mine, { metadata: { annotations: { [SWITCH]: 'false' } }, data: { key: 'precious' } });
  for (const run of runs) await eventually(() => expect(run.logged(/mine operator-owned/)).toHaveLength(1));
  await cluster.api.delete(mine);
  for (let round = 0; round < 4; round += 1) await expectRepaired(cluster, fought);
  await eventually(async () => expect(lines(await stored(s))).toContain('deleted mine'));
  await expectRepaired(cluster, calm);
  await eventually(() => expect(runs.flatMap((run) => run.logged(/calm updated/))).toHaveLength(1));
  await Promise.all(runs.map((run) => run.stop('SIGTERM')));

  const fight = range(4).map(() => 'overwritten fought');
  expect(lines(await stored(s)).sort()).toEqual(['applied', 'deleted mine', 'overwritten calm', ...fight]);
  expect(await asText('undo', s, await idOf(s, 'deleted', 'mine'))).toMatchObject({ code: 0 });
  expect((await cluster.api.get(mine)).data).toEqual({ key: 'precious' });
  expect(switchOf(await cluster.api.get(mine))).toBe('false');
});

test.each(['run', 'once'])('undo of a deletion brings back what the operator had set, under %s', async (command) => {
  const s = await cluster.scenario();
  const SET = {
    off: { [SWITCH]: 'false' },
    merged: { [SWITCH]: 'merge' },
    ignored: { [SWITCH]: 'true', [IGNORE]: '/data/key' },
    kept: { [SWITCH]: 'true', 'kube-ensure.io/prune': 'false' },
  };
  const names = Object.keys(SET);
  await release(
    s,
    names.map((name) => s.configMap(name)),
  );
  for (const name of names) await cluster.api.annotate(s.configMap(name), SET[name]);
  await cluster.api.patch(s.configMap('ignored'), { metadata: { labels: { team: 'a' } }, data: { key: 'mine' } });
  const run = command === 'run' ? await (await s.run()).ready() : void (await s.onceAlone());
  for (const name of names) await cluster.api.delete(s.configMap(name));
  if (!run) await s.onceAlone();
  await eventually(async () => expect((await stored(s)).filter(({ type }) => type === 'deleted')).toHaveLength(4));
  await run?.stop('SIGTERM');

  const reports = {};
  for (const name of names) reports[name] = (await asJson('undo', s, await idOf(s, 'deleted', name))).report;
  expect(reports).toMatchObject({ off: { keptBy: 'opt-out' }, merged: { keptBy: 'merge' } });
  expect(reports.ignored.lost).toEqual(run ? undefined : expect.stringMatching(/no running instance saw/));
  await s.onceAlone();
  for (const name of names)
    expect((await cluster.api.get(s.configMap(name))).metadata.annotations).toMatchObject(SET[name]);
  const { data, metadata } = await cluster.api.get(s.configMap('ignored'));
  expect([data.key, metadata.labels.team]).toEqual(run ? ['mine', 'a'] : ['shipped', undefined]);
  await s.expectAtRest();
});

test('an edit is recorded with its manager although another write interrupts the restore', async () => {
  const s = await cluster.scenario();
  const web = (image) => s.deployment('web', {}, { image });
  await release(s, [web('app:1')]);
  await cluster.api.patch(web(), { spec: { minReadySeconds: 7 } });
  const proxy = await cluster.proxy();
  let patches = 0;
  proxy.intercept = async ({ method, url }) => {
    if (method === 'PATCH' && url.includes('/deployments/web') && ++patches === 2)
      await cluster.api.patch(web(), { status: { observedGeneration: 1 } }, { subresource: 'status' });
  };
  s.ship([web('app:2')]);
  expect(await kubeEnsure(['once', s.folder, '--kubeconfig', proxy.kubeconfig])).toMatchObject({ code: 0 });
  expect(patches).toBeGreaterThan(2);
  expect((await stored(s)).filter(({ name }) => name)).toMatchObject([
    { manager: 'kubectl-edit', fields: ['/spec/minReadySeconds'] },
  ]);
});

test('a tampered history controls no terminal, a damaged one starts anew, and --no-history keeps none', async () => {
  const s = await cluster.scenario();
  const target = s.configMap('a');
  const edit = () => cluster.api.patch(target, { data: { key: 'edited' } });
  await release(s, [target], {}, '--no-history');
  await edit();
  await release(s, [target], {}, '--no-history');
  expect(await cluster.api.get(storeOf(s))).toBeUndefined();
  expect((await asText('history', s)).stdout).toBe(`${s.name}: nothing has been recorded\n`);

  await edit();
  await release(s, [target]);
  const [sound] = await stored(s);
  const evil = '\x1b[2J\x9b\r\u202e';
  const texts = { kind: evil, name: evil, manager: evil, fields: [evil], before: { [evil]: evil } };
  const write = (bytes) => cluster.api.patch(storeOf(s), { binaryData: { [KEY]: bytes.toString('base64') } });
  await write(gzipSync(JSON.stringify([{ ...sound, ...texts }, null, { ...sound, fields: 7 }, { id: evil }])));
  const commands = [['history'], ['history', sound.id], ['undo', sound.id], ['undo', 'x']];
  const results = await Promise.all(commands.map(([name, ...words]) => asText(name, s, '--log-format=text', ...words)));
  expect(results.map(({ code }) => code)).toEqual([0, 0, 1, 2]);
  for (const { stdout, stderr } of results)
    expect(
      [...evil].filter((character) => !'[2J'.includes(character) && (stdout + stderr).includes(character)),
    ).toEqual([]);

  await write(Buffer.from('garbage'));
  await edit();
  expect(warnings(await release(s, [target]))).toContainEqual(expect.stringMatching(/history .* was damaged/));
  expect(lines(await stored(s))).toEqual(['overwritten a']);

  await cluster.api.patch(storeOf(s), { data: { format: '2' } });
  await edit();
  expect(warnings(await release(s, [target]))).toContainEqual(expect.stringMatching(/format "2"/));
  expect(await stored(s)).toHaveLength(1);
});
