import { directed, IGNORE, object, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const get = (target) => cluster.api.get(target);
const imageOf = async (target) => (await get(target)).spec.template.spec.containers[0].image;
const recreating = (target) => directed(target, { recreate: 'true' });

describe('kubectl rollout undo', () => {
  beforeAll(() => void cluster.startControllers('deployment-controller'));
  const REPLICA_SETS = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };

  async function afterBadRelease() {
    const s = await cluster.scenario();
    const web = (image) => s.deployment('web', {}, { image });
    for (const [index, image] of ['good:1', 'bad:2'].entries()) {
      await s.install([web(image)]);
      await eventually(async () =>
        expect(await cluster.api.list({ ...REPLICA_SETS, metadata: { namespace: s.name } })).toHaveLength(index + 1),
      );
    }
    const kubectl = (...words) => cluster.kubectl('-n', s.name, ...words);
    return { s, web: web(), kubectl };
  }

  test.each([
    ['false', 'a pass has seen', 'false'],
    ['merge', 'a pass has seen', 'merge'],
    ['merge', 'no pass has seen', 'false'],
  ])('hands back no Deployment set to %s, which %s', async (value, seen, expected) => {
    const { s, web, kubectl } = await afterBadRelease();
    await cluster.api.annotate(web, { [SWITCH]: value });
    if (seen === 'a pass has seen') await s.once();
    await kubectl('rollout', 'undo', 'deployment/web');
    expect(switchOf(await get(web))).toBe('true');

    await s.once();
    expect([await imageOf(web), switchOf(await get(web))]).toEqual(['good:1', expected]);
    await kubectl('annotate', '--overwrite', 'deployment/web', `${SWITCH}=true`);
    await s.once();
    expect(await imageOf(web)).toBe('bad:2');
  });

  test('takes no ignore away, though the operator can', async () => {
    const { s, web, kubectl } = await afterBadRelease();
    await cluster.api.annotate(web, { [IGNORE]: '/spec/template/spec/containers/*/image' });
    await s.once();
    await kubectl('rollout', 'undo', 'deployment/web');
    await s.once();
    expect(await imageOf(web)).toBe('good:1');
    await cluster.api.annotate(web, { [IGNORE]: null });
    await s.once();
    expect(await imageOf(web)).toBe('bad:2');
  });

  test('does not get an opted-out Deployment pruned', async () => {
    const { s, web, kubectl } = await afterBadRelease();
    await cluster.api.annotate(web, { [SWITCH]: 'false' });
    await kubectl('rollout', 'undo', 'deployment/web');
    expect((await s.install([s.configMap('stays')])).of('web').outcome).toBe('orphaned');
  });

  test('is undone like any edit if the operator has set nothing', async () => {
    const { s, web, kubectl } = await afterBadRelease();
    await kubectl('rollout', 'undo', 'deployment/web');
    await s.once();
    expect([await imageOf(web), switchOf(await get(web))]).toEqual(['bad:2', 'true']);
  });
});

describe('a recreation', () => {
  const storageClass = (s, type) =>
    recreating(
      object('storage.k8s.io/v1', 'StorageClass', s.name, { provisioner: 'kube.test/disk', parameters: { type } }),
    );
  const metadata = { labels: { team: 'a' }, annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } };

  test('keeps the labels and annotations that others added, also through the next release', async () => {
    const s = await cluster.scenario();
    await s.install([withMetadata(storageClass(s, 'one'), { labels: { dropped: 'yes' } })]);
    await cluster.api.patch(storageClass(s), { metadata });
    for (const type of ['two', 'three']) {
      await s.install([storageClass(s, type)]);
      const live = await get(storageClass(s));
      expect(live).toMatchObject({ metadata, parameters: { type } });
      expect(live.metadata.labels.dropped).toBeUndefined();
      await s.expectAtRest();
    }
  });

  test('keeps them with two instances', async () => {
    const s = await cluster.scenario();
    s.ship([storageClass(s, 'one')]);
    await Promise.all([1, 2].map(async () => (await s.run()).ready()));
    await cluster.api.patch(storageClass(s), { metadata });
    s.ship([storageClass(s, 'two')]);
    await eventually(async () =>
      expect(await get(storageClass(s))).toMatchObject({ metadata, parameters: { type: 'two' } }),
    );
  });
});

test.each([true, false])('a Pod that is debugged and resized is left as it is (recreate: %s)', async (recreate) => {
  const s = await cluster.scenario();
  const resources = (cpu) => ({ requests: { cpu }, limits: { cpu: '2' } });
  const spec = { containers: [{ name: 'main', image: 'app:1', resources: resources('100m') }] };
  const pod = directed(s.make('v1', 'Pod', 'tool', { spec }), { recreate: String(recreate), tier: 'mandatory' });
  await s.install([pod]);
  const { uid } = (await get(pod)).metadata;
  await cluster.kubectl('-n', s.name, 'debug', 'tool', '--image', 'busybox', '--profile', 'general');
  const resize = [{ op: 'replace', path: '/spec/containers/0/resources/requests/cpu', value: '200m' }];
  await cluster.api.patch(pod, resize, { subresource: 'resize', manager: 'kubectl-patch' });

  expect((await s.once()).of('tool')).toMatchObject({ outcome: 'unchanged', prevailing: [{ field: resize[0].path }] });
  await s.expectAtRest();
  expect((await s.status()).report.healthy).toBe(true);
  await s.install([withMetadata(pod, { labels: { release: 'two' } })]);
  expect(await get(pod)).toMatchObject({
    metadata: { uid, labels: { release: 'two' } },
    spec: { containers: [{ resources: resources('200m') }], ephemeralContainers: [{ image: 'busybox' }] },
  });
});

describe('a hook that only an install runs', () => {
  const hook = (s, name, image, events = 'post-install') =>
    withMetadata(s.job(name, {}, { image }), { annotations: { 'helm.sh/hook': events } });

  test('runs for no later release, also if it is deleted or renamed', async () => {
    const s = await cluster.scenario();
    const release = (image, name = 'seed') => [
      hook(s, name, image),
      hook(s, 'migrate', image, 'post-install,pre-upgrade'),
    ];
    await s.install(release('app:1'));
    const { outcomes, of } = await s.install(release('app:2'));
    expect(outcomes).toEqual({ 'Job/seed': 'unchanged', 'Job/migrate': 'updated' });
    expect(of('seed').reason).toContain('an install hook runs only once');
    expect(await imageOf(hook(s, 'seed'))).toBe('app:1');
    await s.expectAtRest();

    await cluster.api.delete(hook(s, 'seed'));
    await s.install(release('app:3'));
    await s.install(release('app:3', 'seed-3'));
    expect((await cluster.api.list(hook(s, 'seed'))).map(({ metadata }) => metadata.name)).toEqual(['migrate']);
    expect((await s.status()).report.healthy).toBe(true);
  });

  test('runs again with a new manifest if it has failed', async () => {
    const s = await cluster.scenario();
    await s.install([hook(s, 'seed', 'app:1')]);
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True' }));
    const status = { conditions, startTime: new Date().toISOString() };
    await cluster.api.patch(hook(s, 'seed'), { status }, { subresource: 'status' });
    expect((await s.install([hook(s, 'seed', 'app:2')])).outcomes).toEqual({ 'Job/seed': 'updated' });
    expect(await imageOf(hook(s, 'seed'))).toBe('app:2');
  });
});

test('a volume that has grown, by hand or by a release, keeps its size', async () => {
  const s = await cluster.scenario();
  const expandable = { provisioner: 'kube.test/disk', allowVolumeExpansion: true };
  await cluster.api.create(object('storage.k8s.io/v1', 'StorageClass', s.name, expandable));
  const size = (storage) => ({ resources: { requests: { storage } } });
  const claim = (storage) => s.claim('data', { storageClassName: s.name, ...size(storage) });
  const prevailing = [{ field: '/spec/resources/requests/storage', party: 'volume expansion' }];
  await s.install([claim('1Gi')]);
  await cluster.api.patch(
    claim(),
    { status: { phase: 'Bound', capacity: { storage: '1Gi' } } },
    { subresource: 'status' },
  );

  await eventually(() => cluster.api.patch(claim(), { spec: size('2Gi') }));
  expect((await s.install([claim('1Gi')])).of('data')).toMatchObject({ outcome: 'unchanged', prevailing });
  expect((await s.install([claim('3Gi')])).of('data').outcome).toBe('updated');
  expect((await s.install([claim('1Gi')])).of('data')).toMatchObject({ outcome: 'unchanged', prevailing });
  expect((await get(claim())).spec).toMatchObject(size('3Gi'));
  await s.expectAtRest();
  expect((await s.status()).report).toMatchObject({ healthy: true, objects: [{ prevailing }] });
});
