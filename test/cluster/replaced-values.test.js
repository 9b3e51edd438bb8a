import { createHash, randomBytes } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { directed, mandatory, namespace, objectsIn, range, selecting } from '../support/objects.js';
import { SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure, launch } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const outputs = [];

async function command(name, s, ...words) {
  const result = await kubeEnsure([name, '--name', s.name, '--kubeconfig', cluster.kubeconfig, ...words]);
  outputs.push(result.stdout, result.stderr);
  return result;
}

const storeOf = (s) => objectsIn('kube-ensure').secret(`kube-ensure-${s.name}.replaced`);
const records = async (s, ...words) =>
  (await command('history', s, '-o', 'json', ...words)).report.records.filter(({ kind }) => kind === 'Secret');
const undo = async (s, { id }) => (await command('undo', s, id, '-o', 'json')).report;
const large = (kib) => randomBytes(kib << 9).toString('hex');

async function valuesOf(secret) {
  const live = await cluster.api.get(secret);
  return live && Object.fromEntries(Object.entries(live.data ?? {}).map(([key, value]) => [key, atob(value)]));
}

async function release(s, objects, ...flags) {
  const result = await s.install(objects, '--log-level', 'debug', ...flags);
  outputs.push(result.stdout, result.stderr, result.plan.stdout, result.plan.stderr);
  return result;
}

test('each write that takes a value out of a Secret has a record, and undo puts the value back', async () => {
  const s = await cluster.scenario();
  const { api } = cluster;
  const old = (name) => `old-value-of-${name}`;
  const secret = (name, password) => s.secret(name, { password: password ?? old(name) });
  const frozen = (password) => directed({ ...secret('recreated', password), immutable: true }, { recreate: 'true' });
  const merged = (password) => directed(secret('merged', password), { 'autoupdate-spec': 'merge' });
  const patch = (name, password) => directed(secret(name, password), { mode: 'patch' });
  await api.create(secret('adopted'), 'helm');
  await api.create(secret('patched'));
  await api.create(s.secret('unpatched', { other: 'theirs' }));
  await api.create(secret('unmanaged'));
  await api.patch(secret('unmanaged'), { metadata: { managedFields: [{}] } });
  const repaired = secret('repaired', 'shipped');
  await release(s, [secret('released'), repaired, merged(), frozen(), secret('pruned'), patch('unpatched')]);
  await api.patch(repaired, { stringData: { password: old('repaired') } });
  await api.patch(merged(), { stringData: { mine: 'stays' } });
  const next = [
    ...[secret('released', 'new'), repaired, merged('new'), frozen('new'), secret('adopted', 'new')],
    ...[patch('patched', 'new'), s.secret('unmanaged', { other: 'new' })],
  ];
  await release(s, next, '--adopt');
  await s.expectAtRest();

  const all = await records(s);
  expect(all.map(({ type, name, undoable }) => `${name} ${type} ${undoable}`).sort()).toEqual([
    ...['adopted overwritten true', 'merged overwritten true', 'patched overwritten true', 'pruned pruned true'],
    ...['recreated overwritten true', 'released overwritten true', 'repaired overwritten true'],
    ...['unmanaged overwritten true', 'unpatched pruned true'],
  ]);
  await command('history', s, all[0].id);
  const results = await Promise.all(all.map((record) => undo(s, record)));
  expect(results.filter(({ ok }) => !ok)).toEqual([]);
  await release(s, next);
  for (const { name } of all) expect(await valuesOf(secret(name))).toMatchObject({ password: old(name) });
  await s.expectAtRest();

  const [configMaps, events] = await Promise.all(
    ['ConfigMap', 'Event'].map((kind) => api.list({ apiVersion: 'v1', kind })),
  );
  const unpacked = configMaps
    .flatMap(({ binaryData = {} }) => Object.values(binaryData))
    .map((text) => gunzipSync(Buffer.from(text, 'base64')).toString());
  const seen = [...outputs, ...unpacked, JSON.stringify([configMaps, events])].join('\n');
  const digest = (text) => createHash('sha256').update(text).digest('hex').slice(0, 12);
  const forms = all.flatMap(({ name }) => [old(name), btoa(old(name))]).flatMap((text) => [text, digest(text)]);
  expect(forms.filter((text) => seen.includes(text))).toEqual([]);
});

test('the first password outlasts many renders, under the printed RBAC, and undo keeps what it replaces', async () => {
  const s = await cluster.scenario();
  const render = (n) => [s.secret('db', { password: `render-${n}` })];
  s.ship(render(0));
  const account = await s.grant();
  await eventually(async () => expect((await s.onceAlone(...account)).code).toBe(0));
  for (const n of range(12)) {
    s.ship(render(n + 1));
    expect((await s.onceAlone(...account)).code).toBe(0);
  }
  const all = await records(s);
  expect(all.map(({ undoable }) => undoable)).toEqual([...range(9).map(() => true), false, false, true]);
  expect((await undo(s, all.at(-2))).reason).toMatch(/no values are kept/);
  expect(await undo(s, all.at(-1))).toMatchObject({ outcome: 'updated', keptBy: 'merge' });
  await release(s, render(13));
  expect(await valuesOf(s.secret('db'))).toEqual({ password: 'render-0' });
  const [conflict, replacedByUndo] = await records(s);
  expect(conflict.type).toBe('conflict');
  await undo(s, replacedByUndo);
  expect(await valuesOf(s.secret('db'))).toEqual({ password: 'render-12' });
});

test('kill -9 at the write loses nothing, and a write that was refused has no record', async () => {
  const s = await cluster.scenario();
  await release(s, [s.secret('db', { password: 'first' })]);
  s.ship([s.secret('db', { password: 'second' })]);
  const proxy = await cluster.proxy();
  const isTheWrite = ({ isWrite, url }) => isWrite && url.includes('/secrets/db');
  proxy.intercept = (request) => (isTheWrite(request) ? { status: 400 } : undefined);
  expect((await kubeEnsure(['once', s.folder, '--kubeconfig', proxy.kubeconfig])).code).toBe(1);
  expect(await records(s)).toEqual([]);

  const child = launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig]);
  proxy.intercept = (request) => void (isTheWrite(request) && child.kill('SIGKILL'));
  expect(await child.exited).toBe('SIGKILL');
  await proxy.drained();
  expect(await valuesOf(s.secret('db'))).toEqual({ password: 'second' });
  const [record, ...others] = await records(s);
  expect(others).toEqual([]);
  await undo(s, record);
  expect(await valuesOf(s.secret('db'))).toEqual({ password: 'first' });
});

test('a value that cannot be saved stays, unless --no-history is given', async () => {
  const s = await cluster.scenario();
  await release(s, [s.secret('db', { password: 'first' }), s.secret('dropped', { password: 'first' })]);
  await cluster.api.create({
    ...withMetadata(storeOf(s), { labels: { 'kube-ensure.io/bundle': s.name } }),
    stringData: { format: '2' },
  });
  const cause = expect.stringMatching(/cannot be kept in the Secret .*format "2".*--no-history/);
  s.ship([s.secret('db', { password: 'first' })]);
  expect((await s.once()).of('dropped')).toMatchObject({ outcome: 'failed', reason: cause });
  s.ship([s.secret('db', { password: 'second' })]);
  expect((await s.once()).of('db')).toMatchObject({ outcome: 'failed', reason: cause });
  for (const name of ['db', 'dropped']) expect(await valuesOf(s.secret(name))).toEqual({ password: 'first' });

  expect((await s.once('--no-history')).outcomes).toEqual({ 'Secret/db': 'updated', 'Secret/dropped': 'pruned' });
  expect(await valuesOf(storeOf(s))).toEqual({ format: '2' });
});

test("a tenant neither prevents a repair with a huge value, nor pushes out others' values", async () => {
  const s = await cluster.scenario();
  const [theirs, suggested] = [mandatory(s.secret('theirs', { key: 'shipped' })), s.secret('suggested', { key: 'a' })];
  await release(s, [s.secret('db', { password: 'first' }), theirs, suggested]);
  await release(s, [s.secret('db', { password: 'second' }), theirs, suggested]);
  for (const kib of [300, 300, 600, 660, 1000]) {
    await cluster.api.patch(theirs, { stringData: { key: `small-${kib}`, huge: large(kib) } });
    expect((await s.onceAlone()).outcomes['Secret/theirs']).toBe('updated');
    expect(await valuesOf(theirs)).toEqual({ key: 'shipped' });
  }
  const all = await records(s);
  expect(all[0]).toMatchObject({ name: 'theirs', fields: ['/data/key'], undoable: true });
  await undo(s, all.at(-1));
  expect(await valuesOf(s.secret('db'))).toEqual({ password: 'first' });

  await cluster.api.patch(suggested, { stringData: { key: large(1000) } });
  expect((await s.once()).of('suggested')).toMatchObject({
    outcome: 'failed',
    reason: expect.stringMatching(/too large/),
  });
  expect((await valuesOf(suggested)).key).toHaveLength(1000 << 10);
});

test("a rotation of a template stores the value once, in few requests, and pushes out nobody's edit", async () => {
  const s = await cluster.scenario();
  const names = range(240).map((index) => `tenant-${index}`);
  await Promise.all(
    names.map((name) => cluster.api.create(withMetadata(namespace(name), { labels: { rotated: 'yes' } }))),
  );
  const [first, second] = [large(4), large(4)];
  const ship = (token) => s.ship([selecting('rotated', s.secret('pull', { token })), s.configMap('edited')]);
  ship(first);
  await s.onceAlone();
  await cluster.api.patch(s.configMap('edited'), { data: { key: 'mine' } });
  await s.onceAlone();
  ship(second);
  const requests = await cluster.recordRequests();
  expect((await s.onceAlone()).code).toBe(0);
  expect((await requests()).filter(({ name }) => name?.endsWith('.replaced')).length).toBeLessThan(names.length / 3);
  expect(JSON.stringify((await cluster.api.get(storeOf(s))).data).length).toBeLessThan(8 << 10);

  const all = (await command('history', s, '-o', 'json')).report.records;
  expect(all.filter(({ undoable }) => undoable)).toHaveLength(names.length + 1);
  expect((await command('history', s)).stdout).toContain('235 more are of other copies');
  await undo(
    s,
    all.find((record) => record.namespace === names[7]),
  );
  const tokens = await Promise.all([7, 8].map((index) => valuesOf(objectsIn(names[index]).secret('pull'))));
  expect(tokens).toEqual([{ token: first }, { token: second }]);
});

test("an operator's Secret that somebody deleted comes back, and so does one after remove", async () => {
  const s = await cluster.scenario();
  const [mine, shipped] = [s.secret('mine', { password: 'shipped' }), s.secret('shipped', { password: 'generated' })];
  await release(s, [mine, shipped]);
  await cluster.api.patch(mine, {
    metadata: { annotations: { [SWITCH]: 'false' } },
    stringData: { password: 'precious' },
  });
  const run = await (await s.run()).ready();
  await cluster.api.delete(mine);
  await eventually(() => expect(run.logged(/mine created/)).toHaveLength(1));
  await run.stop('SIGTERM');
  expect(await undo(s, (await records(s))[0])).toMatchObject({ record: { type: 'deleted' }, keptBy: 'opt-out' });
  expect([await valuesOf(mine), switchOf(await cluster.api.get(mine))]).toEqual([{ password: 'precious' }, 'false']);

  const removed = await s.remove();
  expect(removed).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`delete secret kube-ensure-${s.name}.replaced`),
  });
  expect(await valuesOf(shipped)).toBeUndefined();
  expect(await undo(s, (await records(s))[0])).toMatchObject({ outcome: 'created' });
  expect(await valuesOf(shipped)).toEqual({ password: 'generated' });
});
