import { gunzipSync } from 'node:zlib';
import {
  APF_SWITCH,
  BASE,
  CONFLICTS,
  directed,
  mandatory,
  object,
  range,
  SWITCH,
  switchOf,
  widgetCrd,
  withMetadata,
} from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const MERGES = { autoupdate: 'merge' };
const CONTAINER = '/spec/template/spec/containers/0';
const containerOf = (live) => live.spec.template.spec.containers[0];
const dataOf = async (target) => (await cluster.api.get(target)).data;
const decoded = (data) => Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));

async function installed(build, settings = MERGES) {
  const s = await cluster.scenario();
  const objects = build(s);
  s.upgrade = async (next, ...flags) => {
    s.ship(next, settings);
    const result = await s.once(...flags);
    expect({ code: result.code, errors: result.logs.filter(({ level }) => level === 'error') }).toEqual({
      code: 0,
      errors: [],
    });
    return result;
  };
  await s.upgrade(objects);
  return [s, ...objects];
}

describe('the switch', () => {
  test("a shipped merge replaces our own true, and not the operator's true or false", async () => {
    const [s, ...objects] = await installed(
      (s) => [...['ours', 'true', 'false'].map((name) => s.configMap(name)), mandatory(s.configMap('mandatory'))],
      {},
    );
    for (const target of [objects[1], objects[2]]) await cluster.api.annotate(target, { [SWITCH]: 'false' });
    await cluster.api.annotate(objects[1], { [SWITCH]: 'true' });
    await cluster.api.annotate(objects[3], { [SWITCH]: 'merge' });
    const switches = () => Promise.all(objects.map(async (target) => switchOf(await cluster.api.get(target))));

    s.ship(objects, MERGES);
    await s.once();
    expect(await switches()).toEqual(['merge', 'true', 'false', 'true']);
    await s.expectAtRest();

    s.ship(objects);
    await s.once();
    expect(await switches()).toEqual(['merge', 'true', 'false', 'true']);
  });

  test('true undoes the edits, and takes the conflicts off', async () => {
    const [s, settings] = await installed((s) => [s.configMap('a', { key: '1' })]);
    await cluster.api.patch(settings, { data: { key: 'mine', added: 'mine' } });
    await s.upgrade([s.configMap('a', { key: '2', other: '2' })]);
    await cluster.api.annotate(settings, { [SWITCH]: 'true' });
    await s.upgrade([s.configMap('a', { key: '2' })]);
    const live = await cluster.api.get(settings);
    expect({ data: live.data, annotations: live.metadata.annotations }).toEqual({
      data: { key: '2' },
      annotations: { [SWITCH]: 'true', [BASE]: (await s.inventory()).entries[0].manifest },
    });
    await s.expectAtRest();
  });

  test("on a built-in APF object it turns the server's switch off", async () => {
    const level = object('flowcontrol.apiserver.k8s.io/v1', 'PriorityLevelConfiguration', 'workload-high');
    const { spec } = await cluster.api.get(level);
    const [s] = await installed(() => [{ ...level, spec }], {});
    await cluster.api.patch(level, {
      metadata: { annotations: { [SWITCH]: 'merge' } },
      spec: { limited: { nominalConcurrencyShares: 77 } },
    });
    expect((await s.once()).of('workload-high').edits).toEqual(['/spec/limited/nominalConcurrencyShares']);
    expect((await cluster.api.get(level)).metadata.annotations).toMatchObject({
      [SWITCH]: 'merge',
      [APF_SWITCH]: 'false',
    });
    await s.expectAtRest();
  });
});

describe('a release', () => {
  const web = (s, container, spec) =>
    s.deployment('web', spec, {
      args: ['--a=1', '--b=1'],
      resources: { limits: { cpu: '0.5', memory: '1Gi' } },
      ...container,
    });

  test('goes in around edits to fields, keyed lists and other lists, in one write', async () => {
    const [s, target] = await installed((s) => [web(s, { env: [{ name: 'A', value: '1' }] })]);
    await cluster.api.patch(target, [
      { op: 'replace', path: `${CONTAINER}/resources/limits/memory`, value: '2Gi' },
      { op: 'add', path: `${CONTAINER}/env/-`, value: { name: 'MINE', value: 'x' } },
      { op: 'add', path: `${CONTAINER}/args/-`, value: '--mine' },
      { op: 'replace', path: '/spec/revisionHistoryLimit', value: 3 },
    ]);
    const requests = await cluster.recordRequests();
    const result = await s.upgrade([
      web(s, { image: 'app:2', env: [{ name: 'B', value: '2' }], args: ['--a=2', '--b=1', '--c'] }),
    ]);
    expect(
      (await requests()).filter(({ resource, isRead, dryRun }) => resource === 'deployments' && !isRead && !dryRun),
    ).toHaveLength(1);

    const live = await cluster.api.get(target);
    expect(containerOf(live)).toMatchObject({
      image: 'app:2',
      args: ['--a=2', '--b=1', '--c', '--mine'],
      env: [
        { name: 'B', value: '2' },
        { name: 'MINE', value: 'x' },
      ],
      resources: { limits: { cpu: '500m', memory: '2Gi' } },
    });
    const edits = [
      '/spec/revisionHistoryLimit',
      ...['args/3', 'env/1', 'resources/limits/memory'].map((field) => `${CONTAINER}/${field}`),
    ];
    expect(result.of('web').edits.toSorted()).toEqual(edits);
    expect(result.plan.of('web').diff).toMatch(/^\+ +image: app:2$/m);
    expect((await s.expectAtRest()).of('web')).toMatchObject({ outcome: 'unchanged', edits: result.of('web').edits });
  });

  test('overwrites neither a label nor a field that others had added before it came to declare them', async () => {
    const [s, target] = await installed((s) => [s.configMap('a', { key: '1' })]);
    await cluster.api.patch(
      target,
      { metadata: { labels: { team: 'mine' } }, data: { added: 'mine' } },
      { manager: 'python-requests' },
    );
    const result = await s.upgrade([
      withMetadata(s.configMap('a', { key: '2', added: '2' }), { labels: { team: 'b' } }),
    ]);
    expect(result.of('a').conflicts).toEqual(['/metadata/labels/team', '/data/added']);
    expect(await dataOf(target)).toEqual({ key: '2', added: 'mine' });
  });

  test("leaves an autoscaler's replicas and a controller's fields, which are no edits", async () => {
    const [s, target] = await installed((s) => [web(s, {}, { replicas: 2 })]);
    await cluster.api.patch(
      target,
      { spec: { replicas: 7 } },
      { manager: 'kube-controller-manager', subresource: 'scale' },
    );
    await cluster.api.patch(
      target,
      [{ op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'proxy', image: 'proxy:1' } }],
      { manager: 'injector' },
    );
    const result = await s.upgrade([web(s, { image: 'app:2' }, { replicas: 3 })]);
    expect(result.of('web').edits).toBeUndefined();
    const { spec } = await cluster.api.get(target);
    expect({ replicas: spec.replicas, images: spec.template.spec.containers.map(({ image }) => image) }).toEqual({
      replicas: 7,
      images: ['app:2', 'proxy:1'],
    });
  });

  test('gets a real node port, and not the one that a dry run made up', async () => {
    const service = (s, name, ...ports) =>
      s.service(name, { type: 'NodePort', ports: ports.map((port) => ({ name: `p${port}`, port })) });
    const [s, ...targets] = await installed((s) => ['a', 'b'].map((name) => service(s, name, 80)));
    for (const target of targets) await cluster.api.patch(target, { spec: { publishNotReadyAddresses: true } });
    const result = await s.upgrade(['a', 'b'].map((name) => service(s, name, 80, 81)));
    for (const name of ['a', 'b'])
      expect(result.of(name)).toMatchObject({ outcome: 'updated', edits: ['/spec/publishNotReadyAddresses'] });
    await s.expectAtRest();
  });

  test('that the server refuses leaves the object as it is, and comes in once it can', async () => {
    const [s, target] = await installed((s) => [web(s)]);
    await cluster.api.patch(target, [{ op: 'replace', path: `${CONTAINER}/resources/limits/memory`, value: '100Mi' }]);
    const next = web(s, {
      image: 'app:2',
      resources: { limits: { cpu: '0.5', memory: '1Gi' }, requests: { memory: '500Mi' } },
    });
    const before = await cluster.api.get(target);
    expect((await s.upgrade([next])).of('web')).toMatchObject({
      outcome: 'operator-owned',
      reason: expect.stringContaining('must be less than or equal'),
    });
    expect(await cluster.api.get(target)).toEqual(before);
    expect(await s.status('--exit-code')).toMatchObject({
      code: 3,
      report: { objects: [{ attention: 'conflict', reason: expect.stringContaining('must be less than or equal') }] },
    });

    await cluster.api.patch(target, [{ op: 'replace', path: `${CONTAINER}/resources/limits/memory`, value: '600Mi' }]);
    await s.upgrade([next]);
    expect(await s.status('--exit-code')).toMatchObject({ code: 0, report: { healthy: true } });
    expect(containerOf(await cluster.api.get(target))).toMatchObject({
      image: 'app:2',
      resources: { limits: { memory: '600Mi' }, requests: { memory: '500Mi' } },
    });
  });

  test('recreates an object only if it has no edits', async () => {
    const jobs = (s, image) =>
      ['plain', 'edited'].map((name) => directed(s.job(name, {}, { image }), { recreate: 'true' }));
    const [s, , edited] = await installed((s) => jobs(s, 'app:1'));
    await cluster.api.patch(edited, { spec: { parallelism: 3 } });
    expect((await s.upgrade(jobs(s, 'app:2'))).outcomes).toEqual({
      'Job/plain': 'updated',
      'Job/edited': 'operator-owned',
    });
    expect((await cluster.api.get(edited)).spec.parallelism).toBe(3);
  });

  test('migrates a CRD without edits, and keeps a version that the operator has added to another', async () => {
    const crds = (s, versions) => ['plain', 'edited'].map((name) => widgetCrd(`${name}.${s.name}.test`, versions));
    const [s, plain, edited] = await installed((s) => crds(s, { v1: ['a'] }));
    const mine = { ...edited.spec.versions[0], name: 'v9', storage: false };
    await cluster.api.patch(edited, [{ op: 'add', path: '/spec/versions/-', value: mine }]);
    const result = await s.upgrade(
      [crds(s, { v2: ['a'] })[0], crds(s, { v1: ['a', 'b'] })[1]],
      '--migration-settle',
      '0',
    );
    expect(Object.values(result.outcomes)).toEqual(['updated', 'updated']);
    const versionsOf = async (crd) => (await cluster.api.get(crd)).spec.versions.map(({ name }) => name);
    expect({ plain: await versionsOf(plain), edited: await versionsOf(edited) }).toEqual({
      plain: ['v2'],
      edited: ['v1', 'v9'],
    });
    await s.expectAtRest();
  });

  test('merges into a patch', async () => {
    const patch = (s, text) => directed(s.configMap('theirs', { text }), { mode: 'patch' });
    const s = await cluster.scenario();
    const target = await cluster.api.create(s.configMap('theirs', { own: 'x' }), 'somebody');
    await s.install([patch(s, 'a\nb\nc\n')]);
    await cluster.api.patch(target, {
      metadata: { annotations: { [SWITCH]: 'merge' } },
      data: { text: 'mine\nb\nc\n' },
    });
    await s.install([patch(s, 'a\nb\nd\n')]);
    expect(await dataOf(target)).toEqual({ own: 'x', text: 'mine\nb\nd\n' });
    await s.expectAtRest();
  });

  test('merges a Secret by who manages each key, and stores none of its values', async () => {
    const secret = (s, data) => withMetadata(s.secret('a', data), { annotations: { note: 'hunter2-note' } });
    const [s, target] = await installed((s) => [
      secret(s, { plain: 'hunter2-1', edited: 'hunter2-1', removed: 'hunter2-1', dropped: 'hunter2-1' }),
    ]);
    await cluster.api.patch(target, { data: { edited: btoa('mine'), added: btoa('mine'), removed: null } });
    for (const value of ['hunter2-2', 'hunter2-3']) {
      const result = await s.upgrade([secret(s, { plain: value, edited: value, removed: value, fresh: value })]);
      expect(decoded(await dataOf(target))).toEqual({ plain: value, edited: 'mine', added: 'mine', fresh: value });
      expect(result.of('a').edits.toSorted()).toEqual(['/data/added', '/data/edited', '/data/removed']);
      await s.expectAtRest();
    }
    const stored = (await s.storedManifests()).map(({ binaryData }) =>
      gunzipSync(Buffer.from(binaryData['manifests.json.gz'], 'base64')).toString(),
    );
    expect(stored).toHaveLength(3);
    expect(stored.join()).not.toMatch(new RegExp(`hunter2|${btoa('hunter')}`));
  });
});

describe('a conflict', () => {
  async function inConflict() {
    const [s, target] = await installed((s) => [s.configMap('a', { key: '1', other: '1' })]);
    await cluster.api.patch(target, { data: { key: 'mine' } });
    return [s, target, await s.upgrade([s.configMap('a', { key: '2', other: '2' })])];
  }

  test("keeps the operator's value, lets the rest in, and stays in sight through later releases", async () => {
    const [s, target, result] = await inConflict();
    expect(result.of('a')).toMatchObject({ outcome: 'updated', edits: ['/data/key'], conflicts: ['/data/key'] });
    expect(result.logs.filter(({ level }) => level === 'warn')).toEqual([
      expect.objectContaining({ conflicts: ['/data/key'] }),
    ]);
    await s.upgrade([s.configMap('a', { key: '2', other: '3' })]);
    expect((await s.expectAtRest()).of('a').conflicts).toEqual(['/data/key']);
    const live = await cluster.api.get(target);
    expect({ data: live.data, conflicts: switchOf(live, CONFLICTS) }).toEqual({
      data: { key: 'mine', other: '3' },
      conflicts: '/data/key',
    });
    expect(await s.events()).toEqual(['Conflict a']);
  });

  test.each([
    ['takes it out of the annotation', { metadata: { annotations: { [CONFLICTS]: null } } }, 'mine'],
    ["gives the field the manifest's value", { data: { key: '2' } }, '2'],
    ['sets the switch to true', { metadata: { annotations: { [SWITCH]: 'true' } } }, '2'],
  ])('ends when the operator %s', async (_, change, key) => {
    const [s, target] = await inConflict();
    const run = await (await s.run()).ready();
    expect(await run.metric('kube_ensure_conflicts')).toBe(1);
    await cluster.api.patch(target, change);
    await eventually(async () => {
      const live = await cluster.api.get(target);
      expect({
        key: live.data.key,
        conflicts: switchOf(live, CONFLICTS),
        gauge: await run.metric('kube_ensure_conflicts'),
      }).toEqual({ key, gauge: 0 });
    });
  });

  test('follows its item when a release puts another before it', async () => {
    const web = (s, ...env) => s.deployment('web', {}, { env: env.map(([name, value]) => ({ name, value })) });
    const [s, target] = await installed((s) => [web(s, ['A', '1'])]);
    await cluster.api.patch(target, [{ op: 'replace', path: `${CONTAINER}/env/0/value`, value: 'mine' }]);
    await s.upgrade([web(s, ['A', '2'])]);
    expect((await s.upgrade([web(s, ['FIRST', '1'], ['A', '2'])])).of('web').conflicts).toEqual([
      `${CONTAINER}/env/1/value`,
    ]);
  });
});

describe('under faults', () => {
  const release = (s, value) => s.configMap('a', { key: value, other: 'shipped' });
  const isWriteOf =
    (name) =>
    ({ isWrite, url }) =>
      isWrite && url.includes(`/configmaps/${name}?`);

  test.each([
    ['with edits already', { first: 'mine' }],
    ['with none so far', {}],
  ])('an edit that lands between the read and the write of an object %s survives', async (_, earlier) => {
    const [s, target] = await installed((s) => [release(s, '1')]);
    await cluster.api.patch(target, { data: earlier });
    const proxy = await cluster.proxy();
    const hasRun = proxy.before(isWriteOf('a'), () => cluster.api.patch(target, { data: { other: 'mine' } }));
    s.ship([release(s, '2')], MERGES);
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).code).toBe(0);
    expect({ hasRun: hasRun(), data: await dataOf(target) }).toEqual({
      hasRun: true,
      data: { ...earlier, key: '2', other: 'mine' },
    });
  });

  test.each([
    ['merge', MERGES],
    ['true', {}],
  ])("a release's value does not pass for an edit when its write under %s was never recorded", async (_, settings) => {
    const [s, target] = await installed((s) => [release(s, '1')], settings);
    if (settings === MERGES) await cluster.api.patch(target, { data: { other: 'mine' } });
    const proxy = await cluster.proxy();
    let isWritten = false;
    proxy.intercept = (request) => {
      isWritten ||= isWriteOf('a')(request);
      return isWritten && isWriteOf(s.head.metadata.name)(request) ? { status: 422 } : undefined;
    };
    s.ship([release(s, '2')], settings);
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).code).toBe(1);
    await cluster.api.patch(target, { metadata: { annotations: { [SWITCH]: 'merge' } }, data: { other: 'mine' } });

    expect((await s.upgrade([release(s, '3')])).of('a').conflicts).toBeUndefined();
    expect(await dataOf(target)).toEqual({ key: '3', other: 'mine' });
  });

  test('a failed read of the stored manifests is not taken for their absence', async () => {
    const [s, target] = await installed((s) => [release(s, '1')]);
    await cluster.api.patch(target, { data: { other: 'mine' } });
    const proxy = await cluster.proxy();
    let failures = 0;
    proxy.intercept = ({ method, url }) =>
      method === 'GET' && url.includes('.manifests-') && ++failures < 3 ? { status: 500 } : undefined;
    s.ship([release(s, '2')], MERGES);
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).code).toBe(0);
    expect(await dataOf(target)).toEqual({ key: '2', other: 'mine' });
  });

  test('the base outlives the inventory', async () => {
    const [s, target] = await installed((s) => [release(s, '1')]);
    await cluster.api.patch(target, { data: { other: 'mine' } });
    await cluster.api.delete(s.head);
    await s.upgrade([release(s, '2')]);
    expect(await dataOf(target)).toEqual({ key: '2', other: 'mine' });
  });
});

describe('stored manifests', () => {
  test('are those of the last 10 revisions and the bases in use, and go with the bundle', async () => {
    const release = (s, number) => [s.configMap('a', { key: String(number), other: 'shipped' })];
    const [s, target] = await installed((s) => release(s, 0), {});
    await cluster.api.patch(target, { metadata: { annotations: { [SWITCH]: 'false' } }, data: { other: 'mine' } });
    for (const number of range(12)) {
      s.ship(release(s, number + 1));
      await s.onceAlone();
    }
    expect(await s.storedManifests()).toHaveLength(10);
    const requests = await cluster.recordRequests();
    await s.expectAtRest();
    expect((await requests()).filter(({ uri }) => /\.manifests-|kube-ensure\/configmaps\?/.test(uri))).toEqual([]);

    await cluster.api.annotate(target, { [SWITCH]: 'merge' });
    await s.once();
    expect(await dataOf(target)).toEqual({ key: '12', other: 'mine' });
    expect((await s.remove()).outcomes).toEqual({ 'ConfigMap/a': 'orphaned' });
    expect(await s.storedManifests()).toEqual([]);
  });

  test("keep an opted-out object's base, also if its last upgrade never reached the inventory", async () => {
    const release = (s, number) => [s.configMap('a', { key: `${number}`, text: `shipped\nbetween\n${number}\n` })];
    const [s, target] = await installed((s) => release(s, 0));
    const proxy = await cluster.proxy();
    let isWritten = false;
    proxy.intercept = ({ isWrite, url }) => {
      isWritten ||= isWrite && url.includes('/configmaps/a?');
      return isWritten && isWrite && url.includes(`/${s.head.metadata.name}?`) ? { status: 422 } : undefined;
    };
    s.ship(release(s, 1), MERGES);
    expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).code).toBe(1);
    const edit = { metadata: { annotations: { [SWITCH]: 'false' } }, data: { text: 'mine\nbetween\n1\n' } };
    await cluster.api.patch(target, edit);
    for (const number of range(11)) {
      s.ship(release(s, number + 2), MERGES);
      await s.onceAlone();
    }

    await cluster.api.annotate(target, { [SWITCH]: 'merge' });
    await s.once();
    expect(await dataOf(target)).toEqual({ key: '12', text: 'mine\nbetween\n12\n' });
  });

  test('with --no-history there are none: an unedited object follows, and nothing of an edited one is overwritten', async () => {
    const s = await cluster.scenario();
    const release = (key) => ['plain', 'edited'].map((name) => s.configMap(name, { key, other: 'shipped' }));
    s.ship(release('1'), MERGES);
    await s.once('--no-history');
    const [plain, edited] = release('1');
    await cluster.api.patch(edited, { data: { other: 'mine' } });
    s.ship(release('2'), MERGES);
    const result = await s.once('--no-history');
    expect({ plain: await dataOf(plain), edited: await dataOf(edited), stored: await s.storedManifests() }).toEqual({
      plain: { key: '2', other: 'shipped' },
      edited: { key: '1', other: 'mine' },
      stored: [],
    });
    expect(result.of('edited')).toMatchObject({ behind: true, conflicts: ['/data/key', '/data/other'] });
    const warnings = result.logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg);
    expect(warnings).toContainEqual(expect.stringContaining('is not stored'));
    await s.expectAtRest('--no-history');
  });

  test.each([
    ['true', {}, {}],
    ['merge', MERGES, { mine: 'x' }],
  ])('let a dropped field go from an object that was restored from a backup, under %s', async (_, settings, edit) => {
    const [s, target] = await installed(
      (s) => [withMetadata(s.configMap('a', { key: '1', dropped: '1' }), { labels: { dropped: '1' } })],
      settings,
    );
    const {
      metadata: { name, namespace, labels, annotations },
      ...rest
    } = await cluster.api.get(target);
    await cluster.api.delete(target);
    await cluster.api.create({ ...rest, metadata: { name, namespace, labels, annotations } }, 'velero-server');
    await cluster.api.patch(target, { data: edit });
    await s.upgrade([s.configMap('a', { key: '2' })]);
    const live = await cluster.api.get(target);
    expect({ data: live.data, labels: live.metadata.labels }).toEqual({
      data: { key: '2', ...edit },
      labels: { [s.label]: 'suggested' },
    });
    await s.expectAtRest();
  });
});

test('dropped from the bundle, an object with edits is orphaned, and one without is pruned', async () => {
  const names = ['plain', 'edited', 'reverted', 'just-edited'];
  const labelled = (s, name, value) => withMetadata(s.configMap(name), { labels: { team: value } });
  const [s, stays, ...targets] = await installed((s) => [
    s.configMap('stays'),
    ...names.map((name) => labelled(s, name, '1')),
  ]);
  for (const target of targets.slice(1)) await cluster.api.patch(target, { data: { key: 'mine' } });
  const release = [stays, ...names.map((name) => labelled(s, name, '2'))];
  await s.upgrade(release);
  for (const target of targets.slice(2)) await cluster.api.patch(target, { data: { key: 'shipped' } });
  await s.upgrade(release);
  await cluster.api.patch(targets[3], { metadata: { labels: { team: 'mine' } } });

  await s.upgrade([stays]);
  expect(await s.configMapNames()).toEqual(['edited', 'just-edited', 'stays']);
});

test('a missing object is created as shipped', async () => {
  const [s, target] = await installed((s) => [s.configMap('a')]);
  await cluster.api.patch(target, { data: { key: 'mine' } });
  await s.once();
  await cluster.api.delete(target);
  expect((await s.once()).of('a')).not.toHaveProperty('edits');
  const live = await cluster.api.get(target);
  expect({ data: live.data, annotations: live.metadata.annotations }).toEqual({
    data: target.data,
    annotations: { [SWITCH]: 'merge', [BASE]: expect.any(String) },
  });
});

describe('as operators really work', () => {
  const web = (s, image, env = []) =>
    s.deployment('web', {}, { image, env: env.map(([name, value]) => ({ name, value })) });
  async function restoreFromBackup(target, manager) {
    const { metadata, ...rest } = await cluster.api.get(target);
    await cluster.api.delete(target);
    const { name, namespace, labels, annotations } = metadata;
    await cluster.api.create({ ...rest, metadata: { name, namespace, labels, annotations } }, manager);
  }

  test("an apply of a Secret's stringData is an edit", async () => {
    const secrets = (s) => ['changed', 'added'].map((name) => s.secret(name, { a: '1' }));
    const [s, stays, changed, added] = await installed((s) => [s.configMap('stays'), ...secrets(s)]);
    await cluster.api.apply({ ...changed, stringData: { a: 'mine' } }, 'kubectl');
    await cluster.api.apply({ ...added, stringData: { b: 'mine' } }, 'kubectl');
    const result = await s.once();
    expect([result.of('changed').edits, result.of('added').edits]).toEqual([['/data/a'], ['/data/b']]);
    expect(decoded(await dataOf(changed))).toEqual({ a: 'mine' });
    await s.expectAtRest();
    expect((await s.upgrade([stays])).outcomes).toMatchObject({
      'Secret/changed': 'orphaned',
      'Secret/added': 'orphaned',
    });
  });

  test('a rollback that brings an old base annotation back, as `rollout undo` does, is an edit', async () => {
    const [s, target] = await installed((s) => [web(s, 'app:1')]);
    const { metadata, spec } = await cluster.api.get(target);
    await s.upgrade([web(s, 'app:2')]);
    await cluster.api.patch(
      target,
      { metadata: { annotations: metadata.annotations }, spec: { template: spec.template } },
      { manager: 'kubectl' },
    );
    expect((await s.once()).of('web')).toMatchObject({ outcome: 'unchanged', edits: [`${CONTAINER}/image`] });
    await s.expectAtRest();
  });

  test('what the operator had added is still an edit after a restore from backup', async () => {
    const [s, stays, ...targets] = await installed((s) => [
      s.configMap('stays'),
      web(s, 'app:1'),
      s.secret('a', { a: '1' }),
      s.service('plain'),
    ]);
    await cluster.api.patch(targets[0], [
      { op: 'add', path: `${CONTAINER}/env`, value: [{ name: 'MINE', value: 'x' }] },
    ]);
    await cluster.api.patch(targets[1], { data: { mine: btoa('x') } });
    for (const target of targets) await restoreFromBackup(target, 'velero');
    const result = await s.once();
    expect(['web', 'a', 'plain'].map((name) => result.of(name).edits)).toEqual([
      [`${CONTAINER}/env`],
      ['/data/mine'],
      undefined,
    ]);

    await s.upgrade([stays, targets[0], s.secret('a', { a: '2' })]);
    expect(decoded(await dataOf(targets[1]))).toEqual({ a: '2', mine: 'x' });
    expect((await s.upgrade([stays])).outcomes).toMatchObject({ 'Deployment/web': 'orphaned', 'Secret/a': 'orphaned' });
  });

  test('an edit that the server would not let a restore undo brings no false conflict', async () => {
    const ports = (...numbers) =>
      numbers.map((port) => ({ name: `p${port}`, port, targetPort: 8000 + numbers.length }));
    const set = (s, storage, pod) => {
      const built = s.statefulSet('db', {
        volumeClaimTemplates: [
          { metadata: { name: 'data' }, spec: s.claim('data', { resources: { requests: { storage } } }).spec },
        ],
      });
      Object.assign(built.spec.template.spec, pod);
      return built;
    };
    const [s, service, db] = await installed((s) => [s.service('a', { ports: ports(80) }), set(s, '1Gi')]);
    await cluster.api.patch(service, { spec: { type: 'NodePort' } });
    const { labels, annotations } = (await cluster.api.get(db)).metadata;
    await cluster.api.delete(db);
    await cluster.api.create(withMetadata(set(s, '9Gi'), { labels, annotations }));
    const result = await s.upgrade([
      s.service('a', { ports: ports(80, 81) }),
      set(s, '1Gi', { terminationGracePeriodSeconds: 99 }),
    ]);
    expect(result.report.objects.map(({ outcome, conflicts }) => ({ outcome, conflicts }))).toEqual([
      { outcome: 'updated' },
      { outcome: 'updated' },
    ]);
    expect(result.of('db').edits).toEqual(['/spec/volumeClaimTemplates/0']);
    expect((await cluster.api.get(db)).spec.template.spec.terminationGracePeriodSeconds).toBe(99);
    expect((await cluster.api.get(service)).spec).toMatchObject({ type: 'NodePort', ports: ports(80, 81) });
  });

  test("a CRD's new default is no edit, and its printer column no obstacle to a new field", async () => {
    const release = (s, fields, spec) => {
      const crd = widgetCrd(`${s.name}.test`, { v1: fields });
      Object.assign(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.size ?? {}, {
        default: 'small',
      });
      return [crd, s.make(`${s.name}.test/v1`, 'Widget', 'a', { spec })];
    };
    const [s, crd, widget] = await installed((s) => release(s, ['colour'], { colour: 'red' }));
    await cluster.api.patch(crd, [
      {
        op: 'add',
        path: '/spec/versions/0/additionalPrinterColumns',
        value: [{ name: 'C', type: 'string', jsonPath: '.spec.colour' }],
      },
    ]);
    const result = await s.upgrade(release(s, ['colour', 'size'], { colour: 'red', size: 'large' }));
    expect(result.of('a')).not.toHaveProperty('edits');
    expect((await cluster.api.get(widget)).spec).toEqual({ colour: 'red', size: 'large' });
  });

  test('a conflict follows an item that the operator moves', async () => {
    const [s, target] = await installed((s) => [
      web(s, 'app:1', [
        ['A', '1'],
        ['B', '1'],
      ]),
    ]);
    await cluster.api.patch(target, [{ op: 'replace', path: `${CONTAINER}/env/0/value`, value: 'mine' }]);
    await s.upgrade([
      web(s, 'app:1', [
        ['A', '2'],
        ['B', '1'],
      ]),
    ]);
    await cluster.api.patch(target, [{ op: 'move', from: `${CONTAINER}/env/0`, path: `${CONTAINER}/env/1` }]);
    expect((await s.once()).of('web').conflicts).toEqual([`${CONTAINER}/env/1/value`]);
  });

  test('a new patch goes into an object that merges already, and overwrites nothing', async () => {
    const s = await cluster.scenario();
    const target = await cluster.api.create(
      withMetadata(s.configMap('a', { key: 'mine' }), { annotations: { [SWITCH]: 'merge' } }),
    );
    const result = await s.install([directed(s.configMap('a', { key: '1', added: '1' }), { mode: 'patch' })]);
    expect({ data: await dataOf(target), conflicts: result.of('a').conflicts }).toEqual({
      data: { key: 'mine', added: '1' },
      conflicts: ['/data/key'],
    });
    await s.install([s.configMap('other')]);
    expect((await cluster.api.get(target)).metadata.annotations).toEqual({ [SWITCH]: 'merge' });
  });

  test('`run` still has the base after somebody has deleted the stored manifests', async () => {
    const [s, target] = await installed((s) => [s.configMap('a', { key: '1' })]);
    await cluster.api.patch(target, { data: { mine: 'x' } });
    await (await s.run()).ready();
    for (const stored of await s.storedManifests()) await cluster.api.delete({ ...s.head, metadata: stored.metadata });
    s.ship([s.configMap('a', { key: '2' })], MERGES);
    await eventually(async () => expect(await dataOf(target)).toEqual({ key: '2', mine: 'x' }));
  });
});
