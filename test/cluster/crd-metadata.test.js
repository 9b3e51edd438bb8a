// `once` tells from a CRD's metadata that it is unchanged. That shortcut must miss no edit.
import { directed, mandatory, widgetCrd, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const FIELDS = '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties';
const EDIT = [{ op: 'replace', path: `${FIELDS}/colour/type`, value: 'integer' }];

async function installed() {
  const s = await cluster.scenario();
  const crdWith = (...fields) => mandatory(widgetCrd(`${s.name}.kube.test`, { v1: fields }));
  const crd = crdWith('colour');
  await s.install([crd]);
  const fields = async () =>
    (await cluster.api.get(crd)).spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
  async function expectRepaired() {
    expect((await s.once()).of(crd.metadata.name).outcome).toBe('updated');
    expect((await fields()).colour).toEqual({ type: 'string' });
  }
  return { s, crd, crdWith, fields, expectRepaired };
}

test('an unchanged CRD is not read whole, and each kind of change is seen', async () => {
  const { s, crd, crdWith, fields, expectRepaired } = await installed();
  const proxy = await cluster.proxy();
  await s.expectAtRest('--kubeconfig', proxy.kubeconfig);
  const reads = proxy.requests.filter(({ url }) => url.includes('/customresourcedefinitions'));
  expect(reads.map(({ accept }) => accept)).toEqual([expect.stringContaining('PartialObjectMetadataList')]);

  await cluster.api.patch(crd, EDIT);
  await expectRepaired();
  // An edit under our own manager's name changes no owner.
  await cluster.api.patch(crd, EDIT, { manager: `kube-ensure/${s.name}` });
  await expectRepaired();
  await cluster.api.patch(crd, { metadata: { labels: { [s.label]: null } } });
  await s.once();
  expect((await cluster.api.get(crd)).metadata.labels).toEqual({ [s.label]: 'mandatory' });
  await cluster.api.delete(crd);
  await eventually(async () => expect(await cluster.api.get(crd)).toBeUndefined());
  expect((await s.once()).of(crd.metadata.name).outcome).toBe('created');
  await s.install([directed(crdWith('colour', 'size'), { tier: 'suggested' })]);
  expect(Object.keys(await fields())).toEqual(['colour', 'size']);
  await s.expectAtRest();
});

test('a restore of etcd that hands a generation out again hides no edit', async () => {
  const { s, crd, crdWith, fields, expectRepaired } = await installed();
  // etcd may answer a write before it is in its files.
  await cluster.api.create(s.configMap('flushes'));
  const restore = await cluster.backUpEtcd();
  await s.install([crdWith('colour', 'size')]);
  const { generation } = (await cluster.api.get(crd)).metadata;
  await restore();

  const edited = await eventually(() => cluster.api.patch(crd, EDIT, { manager: `kube-ensure/${s.name}` }));
  expect(edited.metadata.generation).toBe(generation);
  await expectRepaired();
  expect(Object.keys(await fields())).toEqual(['colour', 'size']);
});

test('an inventory from a backup is not believed', async () => {
  const { s, crd, expectRepaired } = await installed();
  const asBackedUp = (live) => withMetadata(live, { uid: undefined, resourceVersion: undefined });
  const [head, live] = await Promise.all([s.head, crd].map(cluster.api.get));
  async function restore(backup) {
    await cluster.api.delete(backup);
    await eventually(() => cluster.api.create(asBackedUp(backup), 'velero'));
  }

  await restore(head);
  const proxy = await cluster.proxy();
  expect((await s.onceAlone('--kubeconfig', proxy.kubeconfig)).code).toBe(0);
  const isWhole = ({ url, accept }) => url.includes('/customresourcedefinitions') && !accept.includes('Partial');
  expect(proxy.requests.some(isWhole)).toBe(true);

  // It has generation 1 again, with the same labels and annotations.
  live.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.colour.type = 'integer';
  await restore(live);
  await restore(head);
  await expectRepaired();
});
