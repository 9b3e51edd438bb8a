import { CONFLICTS, directed, SWITCH, switchOf } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { changedLines, MERGES, releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release, plannedRelease, records, expectAtRest } = releasesOn(cluster);

const CONTAINER = '/spec/template/spec/containers/0';
const FORBIDDEN = { status: 403, body: { reason: 'Forbidden' } };

const asText = (s, verb, ...words) =>
  kubeEnsure([verb, '--name', s.name, '--kubeconfig', cluster.kubeconfig, ...words]);
const command = (s, ...words) => asText(s, ...words, '-o', 'json');
const resolve = (s, name, side, ...flags) => command(s, 'resolve', name, '--take', side, ...flags);

const dataOf = async (target) => (await cluster.api.get(target)).data;
const containerOf = async (target) => (await cluster.api.get(target)).spec.template.spec.containers[0];
const user = (s, version, name = 'config', container = {}) =>
  s.deployment('web', {}, { image: `app:${version}`, envFrom: [{ configMapRef: { name } }], ...container });

async function edit(target, change) {
  const live = await cluster.api.get(target);
  Object.assign(live.spec.template.spec.containers[0], change);
  await cluster.api.replace(live);
}

/** A ConfigMap whose keys are all in conflict. */
async function inConflict(keys = ['a']) {
  const s = await cluster.scenario();
  const config = (value) => s.configMap('config', Object.fromEntries(keys.map((key) => [key, value])));
  await release(s, [config('1')], MERGES);
  await cluster.api.patch(config(''), { data: config('mine').data });
  await release(s, [config('2')], MERGES);
  return { s, config };
}

test.concurrent(
  'each field takes its own side at once, with the rest of its text, and undo brings one back',
  async () => {
    const s = await cluster.scenario();
    const text = (first, last) => [first, 'b', 'c', last, ''].join('\n');
    const config = (value) => s.configMap('config', { kept: value, taken: value });
    await release(s, [config(text('old', 'y')), user(s, 1)], MERGES);
    await cluster.api.patch(config(), { data: config(text('mine', 'y')).data });
    const result = await plannedRelease(s, [config(text('new', 'z')), user(s, 2)], MERGES);
    expect(changedLines(result.plan.of('config').conflictDiff)).toEqual(['-mine', '+new', '-mine', '+new']);
    for (const name of ['config', 'web']) expect(result.of(name).reason).toContain('kube-ensure resolve');

    const [stray, waiting] = await Promise.all([
      resolve(s, 'cm/config', 'mine', '--field', '/data/other'),
      resolve(s, 'deploy/web', 'release'),
    ]);
    expect(stray).toMatchObject({ code: 2, stderr: expect.stringMatching(/other.*: \/data\/kept, \/data\/taken/) });
    expect(waiting).toMatchObject({ code: 0, report: { resolved: [], reason: expect.stringContaining('waits for') } });

    expect((await resolve(s, 'cm/config', 'mine', '--field', '/data/kept')).report).toEqual({
      ...{ bundle: s.name, ok: true, take: 'mine', outcome: 'updated' },
      object: { apiVersion: 'v1', kind: 'ConfigMap', namespace: s.name, name: 'config' },
      ...{ resolved: ['/data/kept'], conflicts: ['/data/taken'] },
    });
    expect(await dataOf(config())).toEqual({ kept: text('mine', 'z'), taken: text('mine', 'y') });
    const taken = await asText(s, 'resolve', 'cm/config', '--take', 'release');
    expect(await dataOf(config())).toEqual({ kept: text('mine', 'z'), taken: text('new', 'z') });
    const status = (await s.status()).of('config');
    expect([status.edits, status.conflicts, status.behind]).toEqual([['/data/kept'], undefined, undefined]);

    expect((await command(s, 'undo', /undo (\w+)/.exec(taken.stdout)[1])).code).toBe(0);
    const next = await s.onceAlone();
    expect(next.report.objects.filter(({ behind }) => behind)).toEqual([]);
    expect(await dataOf(config())).toEqual(config(text('mine', 'z')).data);
    expect((await containerOf(user(s, 2))).image).toBe('app:2');
  },
);

test.concurrent('a held workload goes in whole, once the last conflict about what it runs is settled', async () => {
  const s = await cluster.scenario();
  const fields = (v) => ({
    image: `app:${v}`,
    command: [`/bin/app${v}`],
    resources: { limits: { cpu: `0.${v}` } },
  });
  const web = (v) => s.deployment('web', {}, { ...fields(v), workingDir: `/v${v}` });
  await release(s, [web(1)], MERGES);
  await edit(web(1), fields(7));
  const { plan } = await plannedRelease(s, [web(2)], MERGES);
  expect(changedLines(plan.of('web').conflictDiff)).toEqual(expect.arrayContaining(['-image: app:7', '+image: app:2']));

  const image = ['--field', `${CONTAINER}/image`];
  const half = await resolve(s, 'deploy/web', 'release', ...image);
  expect(half).toMatchObject({ code: 1, report: { ok: false, reason: expect.stringContaining('/command/0') } });
  expect((await resolve(s, 'deploy/web', 'mine', ...image)).report.outcome).toBe('deferred');
  expect((await expectAtRest(s)).of('web').conflicts).toHaveLength(2);
  expect((await containerOf(web(1))).workingDir).toBe('/v1');

  const { report } = await resolve(s, 'deploy/web', 'release');
  expect(report).toMatchObject({ outcome: 'updated', conflicts: [] });
  const released = { image: 'app:7', workingDir: '/v2' };
  expect(await containerOf(web(1))).toMatchObject({
    ...{ ...released, command: ['/bin/app2'] },
    resources: { limits: { cpu: '200m' } },
  });
  expect((await expectAtRest(s)).of('web').behind).toBeUndefined();
  expect((await command(s, 'undo', report.record)).code).toBe(0);
  expect(await containerOf(web(1))).toMatchObject({
    ...{ ...released, command: ['/bin/app7'] },
    resources: { limits: { cpu: '700m' } },
  });
});

test.concurrent('a workload that waits stays on its last release, and run lets it go on in the end', async () => {
  const s = await cluster.scenario();
  const all = (v, level) => [
    s.configMap('config', { level }),
    user(s, v, 'config', { args: [`--v=${Math.min(v, 2)}`] }),
  ];
  await release(s, all(1, '1'), MERGES);
  await edit(user(s, 1), { args: ['--v=7'] });
  await cluster.api.patch(s.configMap('config'), { data: { level: 'mine' } });
  await release(s, all(2, '1'), MERGES);
  s.ship(all(3, '3'), MERGES);
  await (await s.run(['--interval', '1h'])).ready();

  expect((await resolve(s, 'deploy/web', 'release')).report.resolved).toEqual([`${CONTAINER}/args/0`]);
  expect(await containerOf(user(s, 1))).toMatchObject({ image: 'app:2', args: ['--v=2'] });
  expect((await resolve(s, 'cm/config', 'release')).code).toBe(0);
  await eventually(async () => expect((await containerOf(user(s, 1))).image).toBe('app:3'));
  expect(await dataOf(s.configMap('config'))).toEqual({ level: '3' });
});

test.concurrent("a Secret takes the release's value with the next pass, and no value is shown", async () => {
  const s = await cluster.scenario();
  const secret = (value) => s.secret('key', { kept: value, taken: value });
  const values = async () => Object.values(await dataOf(secret())).map(atob);
  await release(s, [secret('hunter1')], MERGES);
  await cluster.api.patch(secret(), { data: { kept: btoa('hunter7'), taken: btoa('hunter7') } });
  const { plan } = await plannedRelease(s, [secret('hunter2')], MERGES);
  expect(plan.of('key').conflictDiff).toContain('*** (after)');

  const taken = await resolve(s, 'secret/key', 'release', '--field', '/data/taken');
  const kept = await resolve(s, 'secret/key', 'mine');
  expect([taken.report.outcome, kept.report.resolved]).toEqual(['deferred', ['/data/kept']]);
  expect((await s.status()).of('key')).toMatchObject({ behind: true, behindBecause: 'waiting' });
  const next = await s.onceAlone();
  expect([next.of('key').behind, await values()]).toEqual([undefined, ['hunter7', 'hunter2']]);

  const [record] = await records(s, 'overwritten');
  const undone = await command(s, 'undo', record.id);
  expect(await values()).toEqual(['hunter7', 'hunter7']);
  const state = await cluster.api.list(s.head, `labelSelector=kube-ensure.io/bundle=${s.name}`);
  const said = [plan, taken, kept, next, undone].flatMap(({ stdout, stderr }) => [stdout, stderr]);
  expect(JSON.stringify([said, record, state])).not.toMatch(/hunter|aHVudGVy/);
});

test.concurrent('nothing is settled that has changed meanwhile, may not be written, or is paused', async () => {
  const { s, config } = await inConflict();
  const proxy = await cluster.proxy();
  const take = (...flags) => resolve(s, 'cm/config', 'release', '--kubeconfig', proxy.kubeconfig, ...flags);
  const refused = (pattern) => ({ code: 1, report: { ok: false, reason: expect.stringMatching(pattern) } });
  const writes = (name) => (request) => request.isWrite && request.url.includes(name);

  proxy.before(writes('/configmaps/config'), () => cluster.api.patch(config(), { data: { a: 'newer' } }));
  expect(await take()).toMatchObject(refused(/changed meanwhile/));
  proxy.intercept = (request) => (writes('/configmaps/config')(request) ? FORBIDDEN : undefined);
  expect(await take()).toMatchObject(refused(/not resolved: .*403/));
  proxy.intercept = (request) => (writes('history')(request) ? FORBIDDEN : undefined);
  expect(await take()).toMatchObject(refused(/--no-history/));
  expect([await dataOf(config()), await records(s, 'overwritten')]).toEqual([{ a: 'newer' }, []]);

  await command(s, 'pause', '--for', '1h');
  expect(await take('--no-history')).toMatchObject(refused(/paused.*resume/));
  await command(s, 'resume');
  expect((await take('--no-history')).code).toBe(0);
  expect(await dataOf(config())).toEqual({ a: '2' });
});

test.concurrent('a conflict whose base is gone takes either side', async () => {
  const { s, config } = await inConflict(['a', 'b']);
  const { revision } = await s.inventory();
  for (const part of await s.storedManifests())
    if (!part.metadata.name.includes(revision)) await cluster.api.delete({ ...s.head, metadata: part.metadata });
  expect((await resolve(s, 'cm/config', 'release', '--field', '/data/a')).report.conflicts).toEqual(['/data/b']);
  expect((await resolve(s, 'cm/config', 'mine')).report.conflicts).toEqual([]);
  expect((await expectAtRest(s)).of('config').behind).toBeUndefined();
  expect(await dataOf(config())).toEqual({ a: '2', b: 'mine' });
});

test.concurrent("the release's side can end a merge that the server refuses", async () => {
  const s = await cluster.scenario();
  const sized = (requests, limits) => ({ resources: { requests: { memory: requests }, limits: { memory: limits } } });
  await release(s, [s.deployment('web', {}, sized('1Gi', '4Gi'))], MERGES);
  await edit(s.deployment('web'), sized('1Gi', '2Gi'));
  await release(s, [s.deployment('web', {}, sized('3Gi', '6Gi'))], MERGES);
  expect((await resolve(s, 'deploy/web', 'mine')).report.reason).toMatch(/not resolved: .*the server refuses/);
  expect((await resolve(s, 'deploy/web', 'release')).report.outcome).toBe('updated');
  expect(await containerOf(s.deployment('web'))).toMatchObject(sized('3Gi', '6Gi'));
  expect((await s.status('--exit-code')).code).toBe(0);
});

test.concurrent("one copy of a template is resolved, and no other namespace's", async () => {
  const [s, other] = await Promise.all([cluster.scenario(), cluster.scenario()]);
  const selector = { 'namespace-selector': `kubernetes.io/metadata.name in (${s.name},${other.name})` };
  const template = (a) => directed({ ...s.configMap('config', { a }), metadata: { name: 'config' } }, selector);
  const copies = [s, other].map((where) => where.configMap('config'));
  await release(s, [template('1')], MERGES);
  for (const copy of copies) await cluster.api.patch(copy, { data: { a: 'mine' } });
  await release(s, [template('2')], MERGES);

  const [unnamed, sideless] = await Promise.all([
    resolve(s, 'cm/config', 'release'),
    asText(s, 'resolve', 'cm/config'),
  ]);
  expect(unnamed).toMatchObject({ code: 2, stderr: expect.stringContaining(`-n ${other.name}`) });
  expect(sideless).toMatchObject({ code: 2, stderr: expect.stringContaining('--take mine or --take release') });
  expect((await resolve(s, 'cm/config', 'release', '-n', other.name)).code).toBe(0);
  expect(await Promise.all(copies.map(dataOf))).toEqual([{ a: 'mine' }, { a: '2' }]);
  await expectAtRest(s);
});

test.concurrent("an edit moves with kustomize's hash, and a conflict there holds the workload back", async () => {
  const s = await cluster.scenario();
  const names = ['config-2b4c5d6f7g', 'config-8h9k2m4t5b', 'config-6c7d8f9g2h'];
  const secret = (at, data) => s.secret(names[at].replace('config', 'key'), data);
  const all = (at, data) => [s.configMap(names[at], data), secret(at, data), user(s, at, names[at])];
  await release(s, all(0, { a: '1', b: '1', c: '1' }));
  const merging = { annotations: { [SWITCH]: 'merge' } };
  await cluster.api.patch(s.configMap(names[0]), { metadata: merging, data: { a: 'mine', c: null, added: 'mine' } });
  await cluster.api.patch(secret(0), { metadata: merging, data: { a: btoa('mine') } });

  const moved = await plannedRelease(s, all(1, { a: '1', b: '2', c: '1' }));
  expect(moved.of(names[1])).toMatchObject({ outcome: 'created', reason: expect.stringContaining(names[0]) });
  expect(await dataOf(s.configMap(names[1]))).toEqual({ a: 'mine', b: '2', added: 'mine' });
  expect(await dataOf(secret(1))).toEqual({ a: btoa('mine'), b: btoa('2'), c: btoa('1') });
  await expectAtRest(s);

  const result = await plannedRelease(s, all(2, { a: '3', b: '3', c: '1' }));
  expect([result.of(names[2]).conflicts, result.of('web').outcome]).toEqual([['/data/a'], 'deferred']);
  expect(switchOf(await cluster.api.get(secret(2)), CONFLICTS)).toBe('/data/a');
  expect((await s.status('--exit-code')).code).toBe(3);
  expect((await resolve(s, `cm/${names[2]}`, 'release')).code).toBe(0);
  expect(await dataOf(s.configMap(names[2]))).toEqual({ a: '3', b: '3', added: 'mine' });
  expect((await s.onceAlone()).of('web').outcome).toBe('updated');
});

test.concurrent('a rollback to an earlier hash takes the latest edits along, and leaves no orphan', async () => {
  const s = await cluster.scenario();
  const versions = [
    s.configMap('config-2b4c5d6f7g', { a: '1', b: '1' }),
    s.configMap('config-8h9k2m4t5b', { a: '1', b: '2' }),
  ];
  await release(s, [versions[0]], MERGES);
  await cluster.api.patch(versions[0], { data: { a: 'first' } });
  expect((await plannedRelease(s, [versions[1]], MERGES)).of(versions[0].metadata.name).outcome).toBe('pruned');
  await cluster.api.patch(versions[1], { data: { a: 'second' } });
  await plannedRelease(s, [versions[0]], MERGES);
  expect(await dataOf(versions[0])).toEqual({ a: 'second', b: '1' });
});

test.concurrent(
  'a conflict about a flag that is gone with its whole list is settled by the name of the list',
  async () => {
    const s = await cluster.scenario();
    const web = (...args) => s.deployment('web', {}, { args });
    await release(s, [web('--a=1', '--b')], MERGES);
    await edit(web(), { args: ['--b'] });
    expect((await release(s, [web('--a=2')], MERGES)).of('web').conflicts).toEqual([`${CONTAINER}/args`]);
    expect((await resolve(s, 'deploy/web', 'release', '--field', CONTAINER)).code).toBe(0);
    expect((await containerOf(web())).args).toEqual(['--a=2']);
  },
);
