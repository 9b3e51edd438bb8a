import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { fixturePath, loadObjects, readFixture } from '../support/fixtures.js';
import { CONFLICTS, optional, range, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { mispredicted } from '../support/outcomes.js';
import { kubeEnsure, ROOT, writeFiles } from '../support/product.js';
import { createScenario, useCluster } from '../support/scenario.js';

// What earlier builds stored must open whole. test/fixtures/README.md describes the fixtures.

const cluster = useCluster();
const HOUR_MS = 3_600_000;
const isLease = ({ kind }) => kind === 'Lease';
const namesOf = (objects) => objects.map(({ name }) => name).sort();
const changes = ({ outcomes }) => Object.fromEntries(Object.entries(outcomes).filter(([, is]) => is !== 'unchanged'));
const text = (first, last) => `${first}\nsecond\nthird\nfourth\n${last}\n`;

/** Puts a fixture in the cluster. Its commands run a minute after it was captured, so its pause is in force. */
async function open(name) {
  const objects = readFixture(name, 'cluster');
  const [settings, ...manifests] = readFixture(name, 'bundle');
  // Commands would wait to see whether its instance is alive.
  await loadObjects(
    cluster,
    objects.filter((object) => !isLease(object)),
  );
  const s = createScenario(cluster, 'shop');
  s.ship(manifests, settings);
  let now = Math.max(...objects.map(({ metadata }) => Date.parse(metadata.creationTimestamp))) + 60_000;

  const command = (...words) =>
    kubeEnsure([...words, '--name', 'shop', '--kubeconfig', cluster.kubeconfig, '--deadline', '60s', '-o', 'json'], {
      nodeFlags: ['--require', path.join(ROOT, 'test/support/skewed-clock.cjs')],
      env: { CLOCK_SKEW_MS: String(now - Date.now()) },
    });

  async function succeed(...words) {
    const result = await command(...words);
    expect({ words, code: result.code, output: result.code && result.stdout + result.stderr }).toEqual({
      words,
      code: 0,
      output: 0,
    });
    return result;
  }

  return {
    ...s,
    command,
    succeed,
    objects,
    stored: objects.find(({ metadata }) => metadata.name === s.head.metadata.name).data,
    wait: (ms) => void (now += ms),
    dataOf: async (configMap) => (await cluster.api.get(s.configMap(configMap)))?.data,

    /** Ships the next release: other data for these ConfigMaps, or null to drop one. */
    release(data) {
      const next = manifests.flatMap((manifest) => {
        const change = data[manifest.metadata.name];
        return change === null ? [] : change ? { ...manifest, data: { ...manifest.data, ...change } } : manifest;
      });
      s.ship(next, { ...settings, version: '3.0.0' });
    },

    async once() {
      const plan = await succeed('plan', s.folder);
      const result = await succeed('once', s.folder);
      expect(mispredicted(plan.report.objects, result.report.objects)).toEqual([]);
      return result;
    },
  };
}

const OPTED_OUT = { 'ConfigMap/theirs': 'operator-owned' };
/** The outcomes of a pass with nothing to do, other than `unchanged`. */
const AT_REST = {
  2601885: OPTED_OUT,
  '2601885-parts': OPTED_OUT,
  f9fe010: { ...OPTED_OUT, 'ConfigMap/paused': 'deferred', 'Gadget/gadget': 'deferred' },
  'f9fe010-parts': OPTED_OUT,
};

test('every fixture is tested', () => {
  const folders = fs.readdirSync(fixturePath(), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(namesOf(folders)).toEqual(Object.keys(AT_REST).sort());
});

describe.each(Object.keys(AT_REST))('the inventory of %s', (name) => {
  test('has every object, and the same bundle touches none', async () => {
    const s = await open(name);
    const requests = await cluster.recordRequests();
    const status = await s.succeed('status');
    const { revision, version } = s.stored;
    expect(status.report).toMatchObject({ revision, version, warnings: [] });
    expect(namesOf(status.report.objects)).toEqual(
      namesOf(
        readFixture(name, 'bundle')
          .slice(1)
          .map(({ metadata }) => metadata),
      ),
    );
    const unusual = status.report.objects.filter(({ owner, drift }) => owner !== 'bundle' || drift !== 'none');
    expect(namesOf(unusual)).toEqual(
      Object.keys(AT_REST[name])
        .map((key) => key.split('/')[1])
        .sort(),
    );

    const result = await s.succeed('once', s.folder);
    expect({ revision: result.report.revision, changes: changes(result) }).toEqual({
      revision,
      changes: AT_REST[name],
    });
    // A later build may store more. A dry run would mean that a stored fingerprint no longer matches.
    const touches = ({ isRead, uri }) => !isRead && !uri.includes('/namespaces/kube-ensure/');
    expect((await requests()).filter(touches)).toEqual([]);
    const complaints = [...status.logs, ...result.logs].filter(({ level }) => level !== 'info');
    expect(complaints.filter(({ msg }) => !/shop\/(paused|disputed)\b/.test(msg))).toEqual([]);

    const later = await cluster.recordRequests();
    await s.succeed('once', s.folder);
    expect((await later()).filter(({ isRead }) => !isRead)).toEqual([]);
  });

  test('lets the next release update and prune, and keeps the opt-out', async () => {
    const s = await open(name);
    s.release({ core: { key: 'three' }, theirs: { key: 'three' }, goes: null });
    const theirs = await s.dataOf('theirs');
    expect(changes(await s.once())).toEqual({
      ...AT_REST[name],
      'ConfigMap/core': 'updated',
      // Pruning goes on beside a paused object that has the current release.
      'ConfigMap/goes': 'pruned',
    });
    expect(await Promise.all(['core', 'theirs', 'goes'].map(s.dataOf))).toEqual([{ key: 'three' }, theirs, undefined]);

    const oldShards = s.stored.shards.split(',').filter(Boolean);
    expect(oldShards.length > 1).toBe(name.endsWith('-parts'));
    expect((await cluster.api.list(s.head)).filter(({ metadata }) => oldShards.includes(metadata.name))).toEqual([]);
  });
});

test.each(['2601885-parts', 'f9fe010'])('the inventory of %s grows into format 2, and back', async (name) => {
  const s = await open(name);
  const [settings, ...manifests] = readFixture(name, 'bundle');
  const before = (await s.inventory()).entries.map(({ name: entry, uid }) => `${entry} ${uid}`);
  async function release(version, objects, ...flags) {
    s.ship([...manifests, ...objects], { ...settings, version });
    const result = await s.succeed('once', s.folder, ...flags);
    const { format, entries } = await s.inventory();
    expect(entries.map(({ name: entry, uid }) => `${entry} ${uid}`)).toEqual(expect.arrayContaining(before));
    return [format, entries.length - before.length, changes(result)];
  }
  // Their kind is not served, so they take entries and no requests.
  const many = range(1000).map((index) => optional(s.make('absent.test/v1', 'Absent', `a${index}`)));
  await release('3.0.0', [...many, s.configMap('dropped')]);
  const { shards } = await s.inventory();
  expect(shards).not.toBe('');

  expect(await release('3.1.0', [...many, s.configMap('added')])).toMatchObject([
    '2',
    1001,
    { 'ConfigMap/added': 'created', 'ConfigMap/dropped': 'pruned', ...AT_REST[name] },
  ]);
  expect((await s.inventory()).shards).toBe(shards);
  expect((await s.succeed('list')).report.bundles).toMatchObject([{ objects: before.length + 1001, warnings: [] }]);
  expect(await release('3.2.0', [], '--allow-mass-prune')).toMatchObject(['1', 0, { 'ConfigMap/added': 'pruned' }]);
  expect((await cluster.api.list(s.head)).filter(({ metadata }) => metadata.name === shards)).toEqual([]);
});

describe.each(['2601885', 'f9fe010'])('what %s stored', (name) => {
  test('keeps the settings of objects whose manifests are gone', async () => {
    const s = await open(name);
    s.wait(3 * HOUR_MS);
    await s.succeed('remove');
    const left = await cluster.api.list(s.configMap(''));
    const byName = Object.fromEntries(left.map(({ metadata, data }) => [metadata.name, data]));
    expect(byName).toMatchObject({ precious: { key: 'shipped' }, theirs: { key: 'one', size: 'large' } });
    expect([byName.shared, byName.core, byName.goes]).toEqual([{ foreign: 'kept' }, undefined, undefined]);
    expect(await cluster.api.list(s.head, 'labelSelector=kube-ensure.io/bundle')).toEqual([]);
  });

  test('lets edits be undone, but not those of an ignored field or beside a patch', async () => {
    const s = await open(name);
    await cluster.api.patch(s.secret('creds'), { stringData: { password: 'edited' } });
    for (const edited of ['tuned', 'shared']) await cluster.api.patch(s.configMap(edited), { data: { key: 'edited' } });
    await cluster.api.patch(s.configMap('shared'), { data: { ours: 'edited' } });
    await cluster.api.delete(s.role('reader'));
    expect(changes(await s.once())).toEqual({
      ...AT_REST[name],
      'Secret/creds': 'updated',
      'ConfigMap/tuned': 'updated',
      'ConfigMap/shared': 'updated',
      'Role/reader': 'created',
    });
    expect((await cluster.api.get(s.secret('creds'))).data).toEqual({ password: btoa('password-two') });
    expect(await Promise.all(['tuned', 'shared'].map(s.dataOf))).toEqual([
      { key: 'two', size: 'large' },
      { ours: 'two', foreign: 'kept', key: 'edited' },
    ]);
  });

  test('has a Lease that counts as an instance, and holds pruning back while it is renewed', async () => {
    const s = await open(name);
    const lease = s.objects.find(isLease);
    await loadObjects(cluster, [lease]);
    const renew = () =>
      cluster.api.patch(lease, { spec: { renewTime: new Date().toISOString().replace('Z', '000Z') } });
    let renewal;
    const timer = setInterval(() => (renewal = renew()), 200);
    cluster.track({ stop: () => (clearInterval(timer), renewal) });

    const { revision, version } = s.stored;
    expect((await s.succeed('status')).report).toMatchObject({
      enforced: true,
      instances: [{ id: lease.spec.holderIdentity, revision, version, selected: true }],
    });
    s.release({ core: { key: 'three' }, goes: null });
    expect((await s.succeed('once', s.folder)).outcomes).toMatchObject({
      'ConfigMap/core': 'updated',
      'ConfigMap/goes': 'deferred',
    });
    expect(await s.dataOf('goes')).toEqual({ key: 'shipped' });
  });
});

describe('what f9fe010 stored besides', () => {
  test('status and diff show the edits, the conflict and what an opt-out lacks', async () => {
    const s = await open('f9fe010');
    const status = await s.succeed('status');
    expect(['merged', 'disputed', 'worker', 'theirs', 'copy'].map(status.of)).toMatchObject([
      { edits: ['/data/text'] },
      { attention: 'conflict', conflicts: ['/data/key'] },
      { edits: [expect.stringContaining('/containers/0/env')] },
      { owner: 'operator', behind: true },
      { namespace: 'tenant', namespaceSelector: 'tenant' },
    ]);

    const diff = await s.succeed('diff');
    const lines = (unified) => unified.match(/^[-+] .*/gm)?.map((line) => line.replace(/ +/, '')) ?? [];
    const sides = (name) => ({ edits: lines(diff.of(name).edits), missing: lines(diff.of(name).missing) });
    expect(diff.report).toMatchObject({ ok: true, unknown: [] });
    expect(['merged', 'disputed', 'theirs'].map(sides)).toEqual([
      { edits: ['-first', '+mine'], missing: [] },
      { edits: ['-key: one', '+key: mine'], missing: ['-key: one', '+key: two'] },
      { edits: ['-size: small', '+size: large'], missing: ['-key: one', '+key: two'] },
    ]);
    expect(['web', 'front', 'creds', 'widget', 'copy', 'follower'].filter(diff.of)).toEqual([]);
  });

  test('the next release is merged from the stored bases, and the conflict lasts', async () => {
    const s = await open('f9fe010');
    await cluster.api.annotate(s.configMap('theirs'), { [SWITCH]: 'merge' });
    s.release({ merged: { text: text('first', 'three') }, disputed: { other: 'three' }, copy: { key: 'three' } });
    await s.once();
    expect(await Promise.all(['merged', 'disputed', 'theirs'].map(s.dataOf))).toEqual([
      { text: text('mine', 'three') },
      { key: 'mine', other: 'three' },
      { key: 'two', size: 'large' },
    ]);
    expect(switchOf(await cluster.api.get(s.configMap('disputed')), CONFLICTS)).toBe('/data/key');
    const copy = s.objects.find(({ metadata }) => metadata.name === 'copy');
    expect(await cluster.api.get(copy)).toMatchObject({ metadata: { uid: copy.metadata.uid }, data: { key: 'three' } });
  });

  test('a base that outlived its revision is merged from', async () => {
    const s = await open('f9fe010-parts');
    await cluster.api.annotate(s.configMap('theirs'), { [SWITCH]: 'merge' });
    expect((await s.once()).of('theirs').conflicts ?? []).toEqual([]);
    expect(await s.dataOf('theirs')).toEqual({ key: 'v11', size: 'large' });
  });

  test('the history has every record, keeps them beside new ones, and they can be undone', async () => {
    const s = await open('f9fe010');
    const records = readFixture('f9fe010', 'history');
    const idOf = (type) => records.find((record) => record.type === type).id;
    expect((await s.succeed('history')).report.records).toMatchObject(records);
    expect((await s.succeed('history', idOf('conflict'))).stdout).toMatch(/mine.*two|two.*mine/);

    s.release({ core: { key: 'three' } });
    await s.once();
    expect((await s.succeed('history')).report.records).toMatchObject([{ version: '3.0.0' }, ...records]);

    for (const type of ['overwritten', 'deleted', 'pruned']) await s.succeed('undo', idOf(type));
    await s.once();
    expect(await Promise.all(['overwritten', 'deleted', 'retired'].map(s.dataOf))).toEqual([
      { key: 'mine' },
      { key: 'mine' },
      { key: 'shipped' },
    ]);
  });

  test.each([
    ['its time has passed', (s) => s.wait(2 * HOUR_MS)],
    ['it is resumed', (s) => s.succeed('resume', 'configmap/paused')],
  ])('the pause holds until %s', async (_, end) => {
    const s = await open('f9fe010');
    s.release({ core: { key: 'three' } });
    await s.once();
    expect((await s.succeed('status')).report.pauses).toMatchObject(JSON.parse(s.stored.pauses));
    expect(await s.dataOf('paused')).toEqual({ key: 'hot-fix' });

    await end(s);
    expect((await s.once()).outcomes['ConfigMap/paused']).toBe('updated');
    expect(await s.dataOf('paused')).toEqual({ key: 'shipped' });
  });

  test('install upgrades what the manifests of f9fe010 installed where it is, and rollback returns to it', async () => {
    const s = await open('f9fe010');
    const [secret] = readFixture('f9fe010', 'packed');
    const { labels, namespace } = secret.metadata;
    const deployment = withMetadata(s.deployment('kube-ensure-shop'), { labels, namespace });
    const own = { ...labels, 'app.kubernetes.io/component': 'deployment' };
    const volumes = [
      { name: 'kube-ensure-bundle', projected: { sources: [{ secret: { name: secret.metadata.name } }] } },
    ];
    const spec = { containers: [{ name: 'kube-ensure', image: 'node:26-alpine' }], volumes };
    deployment.spec = { selector: { matchLabels: own }, template: { metadata: { labels: own }, spec } };
    for (const object of [secret, deployment]) await cluster.api.apply(object, 'kubectl');
    const before = (await s.succeed('history')).report.records.map(({ id }) => id);

    s.release({ core: { key: 'next' } });
    const { report } = await s.succeed('install', s.folder, '--detach');
    const deployments = await cluster.api.list(
      { ...deployment, metadata: {} },
      'labelSelector=app.kubernetes.io/instance=shop',
    );
    expect(deployments.map(({ metadata }) => [metadata.namespace, metadata.generation])).toEqual([['kube-ensure', 2]]);
    expect((await s.succeed('history')).report.records.map(({ id }) => id)).toEqual(expect.arrayContaining(before));
    expect(report.objects.filter(({ edits }) => edits)).not.toEqual([]);
    expect((await s.succeed('rollback', '--detach')).report.revision).toBe(s.stored.revision);
  });

  test.each(['f9fe010', 'f9fe010-parts'])('the packed bundle of %s is the selected revision', async (name) => {
    const s = await open(name);
    const files = readFixture(name, 'packed').flatMap(({ data }) => Object.entries(data));
    const mounted = writeFiles(Object.fromEntries(files.map(([file, bytes]) => [file, Buffer.from(bytes, 'base64')])));
    const result = await s.succeed('once', mounted);
    expect({ revision: result.report.revision, changes: changes(result) }).toEqual({
      revision: s.stored.revision,
      changes: AT_REST[name],
    });
  });
});

test('an inventory whose entries have no UIDs opens whole', async () => {
  const s = await cluster.scenario('format-1');
  await s.install([s.configMap('stays'), s.configMap('goes'), s.configMap('precious')]);
  const { data, objects } = JSON.parse(fs.readFileSync(fixturePath('inventory-format-1.json')));
  await cluster.api.patch(s.head, {
    data,
    binaryData: { 'objects.json.gz': gzipSync(JSON.stringify(objects)).toString('base64') },
  });

  expect((await s.status()).report).toMatchObject({
    version: '1.0.0',
    objects: [{ name: 'goes' }, { name: 'precious' }, { name: 'stays', drift: 'none' }],
  });
  s.ship([s.configMap('stays')], { version: '1.0.0' });
  expect((await s.once()).outcomes).toEqual({
    'ConfigMap/stays': 'unchanged',
    'ConfigMap/goes': 'pruned',
    'ConfigMap/precious': 'orphaned',
  });
});

test('the default bundle has the revision that 2601885 gave it', async () => {
  expect((await kubeEnsure(['validate', '-o', 'json'])).report.revision).toBe('ffa30c5a1b4906dc');
});
