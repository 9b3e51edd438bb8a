import { SWITCH } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

test('a base is found although another instance has just moved it to a newer snapshot', async () => {
  const s = await cluster.scenario();
  const shipped = (key) => s.configMap('a', { key, tuned: 'shipped' });
  await s.install([shipped('one')]);
  const [old] = await s.storedManifests();
  await cluster.api.patch(shipped(), { metadata: { annotations: { [SWITCH]: 'merge' } }, data: { tuned: 'mine' } });
  s.ship([shipped('two')]);
  const proxy = await cluster.proxy();
  const hasMoved = proxy.before(
    ({ method, url }) => method === 'GET' && url.includes(old.metadata.name),
    async () => {
      const { namespace, labels } = old.metadata;
      const name = old.metadata.name.replace(/-\w+-1-of-1$/, '-00000000-1-of-1');
      await cluster.api.create({ ...old, apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace, labels } });
      await cluster.api.delete({ ...s.head, metadata: old.metadata });
    },
  );
  const { of } = await s.onceAlone('--kubeconfig', proxy.kubeconfig);
  expect([hasMoved(), of('a').conflicts ?? []]).toEqual([true, []]);
  expect((await cluster.api.get(shipped())).data).toEqual({ key: 'two', tuned: 'mine' });
});

test('manifests that a restore of etcd has taken back are stored again', async () => {
  const s = await cluster.scenario();
  const expectStored = (count) => eventually(async () => expect(await s.storedManifests()).toHaveLength(count));
  s.ship([s.configMap('a', { key: 'one' })]);
  await (await s.run()).ready();
  await expectStored(1);
  // etcd may answer a write before it is in its files.
  await cluster.api.create(s.configMap('flushes'));
  const restore = await cluster.backUpEtcd();
  s.ship([s.configMap('a', { key: 'two' })]);
  await expectStored(2);
  await eventually(async () => expect((await s.inventory()).manifests.split(',')).toHaveLength(2));
  await restore();
  await expectStored(2);
});
