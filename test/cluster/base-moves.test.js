import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { BASE, directed, SWITCH } from '../support/objects.js';
import { createScenario, useCluster } from '../support/scenario.js';

const cluster = useCluster();
const BASE_MANIFEST = `${BASE}-manifest`;

const release = (s, version) =>
  directed(s.configMap('c', { mine: 'shipped', version }), { 'autoupdate-spec': 'merge' });
const liveOf = (s) => cluster.api.get(s.configMap('c'));

async function installAndEdit() {
  const s = await cluster.scenario();
  await s.install([release(s, '1'), s.configMap('other')]);
  await cluster.api.patch(s.configMap('c'), { data: { mine: 'edited' } });
  return s;
}

async function expectMerged(s, result, version) {
  expect([result.code, result.of('c').outcome, result.of('c').conflicts]).toEqual([0, 'updated', undefined]);
  expect((await liveOf(s)).data).toEqual({ mine: 'edited', version });
}

test.each(['merge', 'false'])('an object under %s has its base after `remove`', async (value) => {
  const s = await installAndEdit();
  await cluster.api.annotate(s.configMap('c'), { [SWITCH]: value, [BASE]: null });
  const { manifest } = (await s.inventory()).entries.find(({ name }) => name === 'c');
  expect((await s.remove()).of('c').outcome).toBe('orphaned');
  expect(await s.storedManifests()).toEqual([]);
  expect((await liveOf(s)).metadata.annotations[BASE]).toBe(manifest);

  await cluster.api.annotate(s.configMap('c'), { [SWITCH]: 'merge' });
  s.ship([release(s, '2')]);
  await expectMerged(s, await s.once(), '2');
  await s.expectAtRest();
});

test('a conflict has its earlier base after `remove`, so a release that takes the change back ends it', async () => {
  const s = await installAndEdit();
  await cluster.api.patch(s.configMap('c'), { data: { version: 'mine' } });
  await s.install([release(s, '2'), s.configMap('other')]);
  await s.remove();
  expect((await s.once()).of('c')).toMatchObject({ behind: true, conflicts: ['/data/version'] });
  const { behind, conflicts } = (await s.install([release(s, '1'), s.configMap('other')])).of('c');
  expect([behind, conflicts, (await liveOf(s)).data]).toEqual([
    undefined,
    undefined,
    { mine: 'edited', version: 'mine' },
  ]);
});

test('a base whose content does not have its fingerprint is not believed', async () => {
  const s = await installAndEdit();
  await s.remove();
  const base = JSON.parse(gunzipSync(Buffer.from((await liveOf(s)).metadata.annotations[BASE_MANIFEST], 'base64')));
  base[0].body.data.mine = 'edited';
  await cluster.api.annotate(s.configMap('c'), { [BASE_MANIFEST]: gzipSync(JSON.stringify(base)).toString('base64') });
  s.ship([release(s, '2')]);
  expect((await s.once()).code).toBe(0);
  expect((await liveOf(s)).data.mine).toBe('edited');
});

test('a Secret, a large manifest and an object that follows the bundle are orphaned without it', async () => {
  const s = await cluster.scenario();
  const large = s.configMap('large', { key: randomBytes(100_000).toString('hex') });
  const objects = [s.secret('secret', { key: 'value' }), large, s.configMap('plain'), s.configMap('small')];
  await s.install(objects);
  for (const index of [0, 1, 3]) await cluster.api.annotate(objects[index], { [SWITCH]: 'false' });
  expect((await s.remove('--keep-objects')).code).toBe(0);
  const lives = await Promise.all(objects.map(cluster.api.get));
  expect(lives.map(({ metadata }) => BASE_MANIFEST in metadata.annotations)).toEqual([false, false, false, true]);
});

test.each(['kube-ensure', 'elsewhere'])('a renamed bundle in %s finds the base', async (stateNamespace) => {
  const s = await installAndEdit();
  const renamed = createScenario(cluster, `${s.name}-renamed`);
  renamed.ship([release(s, '2')], { stateNamespace });
  await expectMerged(s, await renamed.once('--adopt'), '2');
  await renamed.expectAtRest();
});

test('a renamed bundle keeps the base of a conflict, after the old bundle is gone', async () => {
  const s = await installAndEdit();
  await cluster.api.patch(s.configMap('c'), { data: { version: 'mine' } });
  const renamed = createScenario(cluster, `${s.name}-renamed`);
  renamed.ship([release(s, '2')]);
  expect((await renamed.once('--adopt')).of('c').conflicts).toEqual(['/data/version']);
  await s.remove();

  const bases = async () =>
    (await renamed.storedManifests()).flatMap(({ binaryData }) =>
      JSON.parse(gunzipSync(Buffer.from(binaryData['manifests.json.gz'], 'base64'))).bases.map(({ body }) => body.data),
    );
  expect(await bases()).toEqual([{ mine: 'shipped', version: '1' }]);
  await renamed.expectAtRest();
  await renamed.install([release(s, '2'), s.configMap('new')]);
  expect(await bases()).toEqual([{ mine: 'shipped', version: '1' }]);
  expect(await renamed.storedManifests()).toHaveLength(2);
});
