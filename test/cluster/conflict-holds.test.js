import { CONFLICTS, directed, IGNORE, SWITCH, switchOf } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { MERGES, releasesOn } from '../support/releases.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const { release, plannedRelease, diff, records, expectAtRest } = releasesOn(cluster);

const BASE = 'kube-ensure.io/base';
const CONTAINER = '/spec/template/spec/containers/0';
const WAITS = { outcome: 'deferred', behind: true };

const podOf = ({ spec }) => spec.template.spec;
const containerOf = async (target) => podOf(await cluster.api.get(target)).containers[0];
const imageOf = async (target) => (await containerOf(target)).image;

function workload(s, name, container, pod) {
  const built = s.deployment(name);
  Object.assign(podOf(built).containers[0], container);
  Object.assign(podOf(built), pod);
  return built;
}

async function edit(target, change) {
  const live = await cluster.api.get(target);
  change(podOf(live).containers[0], podOf(live));
  await cluster.api.replace(live);
}

const config = (s, level, name = 'config') => ({ ...s.configMap(name), data: { level } });
const user = (s, version, name = 'web', uses = ['config']) =>
  workload(s, name, { image: `app:${version}`, envFrom: uses.map((it) => ({ configMapRef: { name: it } })) });
const editConfig = (s, level = 'mine') => cluster.api.patch(config(s), { data: { level } });

test.concurrent('only a conflict about what a workload runs keeps the rest of the release out', async () => {
  const s = await cluster.scenario();
  const CASES = {
    image: [(v) => ({ image: `app:${v}` })],
    flag: [(v) => ({ args: [`--helper-image=helper:${v}`] })],
    variable: [(v) => ({ env: [{ name: 'HELPER', value: `example.com/helper:${v}` }] })],
    program: [(v) => ({ command: [`/bin/app${v}`] })],
    init: [() => ({}), (v) => ({ initContainers: v === 2 ? undefined : [{ name: 'init', image: `init:${v}` }] })],
    'plain-flag': [(v) => ({ args: [`--level=${v}`] })],
    'plain-variable': [(v) => ({ env: [{ name: 'CACHE', value: `redis:637${v}` }] })],
    'plain-limit': [(v) => ({ resources: { limits: { memory: `${v}Gi` } } })],
  };
  const all = (v) =>
    Object.entries(CASES).map(([name, [container, pod]]) =>
      workload(s, name, { workingDir: `/v${v}`, ...container(v) }, pod?.(v)),
    );
  await release(s, all(1), MERGES);
  for (const [name, [container, pod]] of Object.entries(CASES))
    await edit(
      s.deployment(name),
      (first, spec) => Object.assign(first, container(7)) && Object.assign(spec, pod?.(7)),
    );

  const result = await plannedRelease(s, all(2), MERGES);
  for (const name of Object.keys(CASES)) {
    const { outcome, conflicts } = result.of(name);
    const { workingDir } = await containerOf(s.deployment(name));
    const expected = name.startsWith('plain') ? ['updated', '/v2'] : ['deferred', '/v1'];
    expect([name, conflicts?.length, outcome, workingDir]).toEqual([name, 1, ...expected]);
  }
  await expectAtRest(s);
});

test.concurrent('a held workload keeps its base, is reported everywhere, and goes on once declined', async () => {
  const s = await cluster.scenario();
  const web = (v, image = v) =>
    workload(s, 'web', { image: `app:${image}`, args: [`--level=${v}`], workingDir: `/v${v}` });
  const conflicts = [`${CONTAINER}/args/0`, `${CONTAINER}/image`];
  await release(s, [web(1)], MERGES);
  await edit(web(1), (container) => Object.assign(container, { image: 'app:7', args: ['--level=7'] }));
  const before = await cluster.api.get(web(1));

  // No controller runs here, so the Deployment is never ready.
  const result = await plannedRelease(s, [web(2)], MERGES, '--wait');
  const [status, differences] = await Promise.all([s.status(), diff(s)]);
  expect(result.plan.code).toBe(3);
  for (const said of [result, status]) expect(said.of('web')).toMatchObject({ ...WAITS, behindBecause: 'conflict' });
  for (const said of [result, status, differences]) {
    expect(said.of('web').conflicts.toSorted()).toEqual(conflicts);
    expect(said.of('web').reason).toContain(conflicts[1]);
  }
  const held = await cluster.api.get(web(1));
  expect([held.spec, switchOf(held, BASE)]).toEqual([before.spec, switchOf(before, BASE)]);
  expect(switchOf(held, BASE)).toBeDefined();
  await expectAtRest(s);

  // To decline one release's image is not to decline the next one's.
  await cluster.api.annotate(held, { [CONFLICTS]: conflicts[0] });
  expect((await release(s, [web(3)], MERGES)).of('web')).toMatchObject(WAITS);
  await cluster.api.annotate(held, { [CONFLICTS]: conflicts[0] });
  expect((await release(s, [web(4, 3)], MERGES)).of('web')).toMatchObject({
    outcome: 'updated',
    conflicts: [conflicts[0]],
  });
  expect(await containerOf(web(1))).toMatchObject({ image: 'app:7', args: ['--level=7'], workingDir: '/v4' });
  expect(switchOf(await cluster.api.get(held), `${BASE}-held`)).toBeUndefined();
  expect(await records(s, 'conflict')).toHaveLength(2);
  await expectAtRest(s);
});

test.concurrent('a hold ends with a rollback, with the edit, or with the object', async () => {
  const s = await cluster.scenario();
  const web = (name, v) => workload(s, name, { image: `app:${v}`, workingDir: `/v${v}` });
  const names = ['back', 'taken', 'deleted'];
  await release(
    s,
    names.map((name) => web(name, 1)),
    MERGES,
  );
  for (const name of names) await edit(web(name, 1), (container) => (container.image = 'app:7'));
  await release(
    s,
    names.map((name) => web(name, 2)),
    MERGES,
  );
  await edit(web('taken', 1), (container) => (container.image = 'app:2'));
  await cluster.api.delete(web('deleted', 1));

  const result = await plannedRelease(s, [web('back', 1), web('taken', 2), web('deleted', 2)], MERGES);
  expect(result.report.objects.filter(({ behind, conflicts }) => behind || conflicts)).toEqual([]);
  expect(await containerOf(web('back', 1))).toMatchObject({ image: 'app:7', workingDir: '/v1' });
  for (const name of names.slice(1)) expect((await containerOf(web(name, 1))).workingDir).toBe('/v2');
  expect(switchOf(await cluster.api.get(web('back', 1)), CONFLICTS)).toBeUndefined();
});

test.concurrent(
  'what uses an object in conflict, or is after it, waits and is repaired; the rest goes on',
  async () => {
    const s = await cluster.scenario();
    const secret = (v) => s.make('v1', 'Secret', 'key', { data: { key: btoa(v) } });
    const volumes = [{ name: 'all', projected: { sources: [{ secret: { name: 'key' } }] } }];
    const all = (v, ...more) => [
      ...[config(s, `${v}`), secret(v), ...more],
      directed(user(s, v, 'web', v === 1 ? ['config', 'old'] : ['config']), { 'autoupdate-spec': 'true' }),
      user(s, v, 'deleted'),
      workload(s, 'mounts', { image: `app:${v}` }, { volumes }),
      directed(user(s, v, 'vital'), { tier: 'mandatory', after: 'ConfigMap/config' }),
      directed(config(s, `${v}`, 'later'), { after: 'ConfigMap/config' }),
    ];
    await release(s, all(1, config(s, '1', 'old'), config(s, '1', 'unused')), MERGES);
    await editConfig(s);
    await cluster.api.patch(secret(1), { data: { key: btoa('mine') } });
    await edit(user(s, 1), (container) => (container.image = 'app:drift'));
    await cluster.api.delete(user(s, 1, 'deleted'));

    const result = await plannedRelease(s, all(2), MERGES);
    const [status, differences] = await Promise.all([s.status(), diff(s)]);
    expect(result.plan.code).toBe(3);
    for (const name of ['web', 'deleted', 'mounts', 'later']) {
      for (const said of [result, status]) expect(said.of(name)).toMatchObject({ name, ...WAITS });
      for (const said of [result.plan, result, status, differences])
        expect(said.of(name).reason).toMatch(/waits for .*(config|key), which is in conflict: \/data\/(level|key)/);
    }
    const images = () => Promise.all(['web', 'deleted', 'mounts', 'vital'].map((it) => imageOf(s.deployment(it))));
    expect(await images()).toEqual(['app:1', 'app:1', 'app:1', 'app:2']);
    expect([result.of('old').outcome, result.of('unused').outcome]).toEqual(['deferred', 'pruned']);
    await expectAtRest(s);

    await cluster.api.annotate(config(s), { [SWITCH]: 'false' });
    await cluster.api.annotate(secret(1), { [IGNORE]: '/data/key' });
    expect((await s.once()).of('old').outcome).toBe('pruned');
    expect(await images()).toEqual(Array(4).fill('app:2'));
  },
);

test.concurrent(
  'a new workload waits, and nothing is pruned meanwhile, unless a mandatory object needs it',
  async () => {
    const s = await cluster.scenario();
    await release(s, [config(s, '1'), user(s, 1, 'before')], MERGES);
    await editConfig(s);
    const needed = s.make('v1', 'PodTemplate', 'needed', { template: user(s, 2).spec.template });
    const vital = directed(config(s, '2', 'vital'), { tier: 'mandatory', after: 'PodTemplate/needed' });
    const result = await plannedRelease(s, [config(s, '2'), user(s, 2), needed, vital], MERGES);
    const outcomes = ['web', 'before', 'needed', 'vital'].map((name) => result.of(name).outcome);
    expect(outcomes).toEqual(['deferred', 'deferred', 'created', 'created']);
    expect((await s.status()).of('web').reason).toContain('in conflict: /data/level');

    await editConfig(s, '2');
    const next = await s.once();
    expect([next.of('web').outcome, next.of('before').outcome]).toEqual(['created', 'pruned']);
  },
);

test.concurrent('a held workload keeps its ServiceAccount and its permissions', async () => {
  const s = await cluster.scenario();
  const RBAC = 'rbac.authorization.k8s.io';
  const access = (name) => [
    s.make('v1', 'ServiceAccount', name, {}),
    s.make(`${RBAC}/v1`, 'Role', name, { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] }),
    s.make(`${RBAC}/v1`, 'RoleBinding', name, {
      roleRef: { apiGroup: RBAC, kind: 'Role', name },
      subjects: [{ kind: 'ServiceAccount', name }],
    }),
  ];
  const web = (v) => workload(s, 'web', { image: `app:${v}` }, { serviceAccountName: `v${v}` });
  const outcomesOf = ({ report }, name) => report.objects.filter((it) => it.name === name).map((it) => it.outcome);
  await release(s, [web(1), ...access('v1'), ...access('unused')], MERGES);
  await edit(web(1), (container) => (container.image = 'app:7'));
  const result = await plannedRelease(s, [web(2), ...access('v2')], MERGES, '--allow-mass-prune');
  expect(outcomesOf(result, 'v1')).toEqual(Array(3).fill('deferred'));
  expect(outcomesOf(result, 'unused')).toEqual(Array(3).fill('pruned'));

  await cluster.api.annotate(web(1), { [CONFLICTS]: null });
  expect(outcomesOf(await s.once('--allow-mass-prune'), 'v1')).toEqual(Array(3).fill('pruned'));
});

test.concurrent('run is ready while a workload waits, and lets it go on when the conflict ends', async () => {
  const s = await cluster.scenario();
  await release(s, [config(s, '1'), user(s, 1)], MERGES);
  await editConfig(s);
  await release(s, [config(s, '2'), user(s, 2)], MERGES, '--wait');
  await (await s.run(['--interval', '1h'])).ready();
  expect(await imageOf(user(s, 1))).toBe('app:1');
  await editConfig(s, '2');
  await eventually(async () => expect(await imageOf(user(s, 1))).toBe('app:2'));
});

test.concurrent('a ConfigMap that is after its own user keeps nothing waiting', async () => {
  const s = await cluster.scenario();
  const pod = (v) => s.make('v1', 'PodTemplate', 'web', { template: user(s, v).spec.template });
  const all = (v) => [directed(config(s, `${v}`), { after: 'PodTemplate/web' }), pod(v)];
  await release(s, all(1), MERGES);
  await editConfig(s);
  expect((await plannedRelease(s, all(2), MERGES)).of('web').outcome).toBe('updated');
});
