import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { expectRepaired } from '../support/sidecar.js';

const cluster = useCluster();

// Few enough edits of each object that its repairs are not slowed down as a fight.
const OBJECTS = 600;
const ROUNDS = 5;
const EDITORS = 8;

test('3,000 repairs leave 200 records in the history, and no value of a Secret', async () => {
  const s = await cluster.scenario();
  const objects = Array.from({ length: OBJECTS }, (_, index) => s.configMap(`c${index}`));
  const [shipped, edited] = ['shipped-password', 'edited-password'].map((text) => btoa(text));
  const secret = { ...s.configMap('password'), kind: 'Secret', data: { key: shipped } };
  s.ship([...objects, secret]);
  const instance = await (await s.run()).ready();

  for (let round = 0; round < ROUNDS; round += 1) {
    const left = [...objects];
    const edit = async () => {
      while (left.length > 0) await expectRepaired(cluster, left.pop());
    };
    await Promise.all(Array.from({ length: EDITORS }, edit));
  }
  await cluster.api.patch(secret, { data: { key: edited } });
  await eventually(async () => expect((await cluster.api.get(secret)).data).toEqual(secret.data));
  const history = (...words) => kubeEnsure(['history', ...words, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
  await eventually(async () => expect((await history()).report.records[0].name).toBe('password'));
  await instance.stop('SIGTERM');

  const { records } = (await history()).report;
  const countOf = (wanted) => records.filter(({ type, kind }) => type === 'overwritten' && kind === wanted).length;
  expect([countOf('ConfigMap'), countOf('Secret')]).toEqual([200, 1]);
  const stored = await cluster.api.get({
    ...s.head,
    metadata: { ...s.head.metadata, name: `${s.head.metadata.name}.history` },
  });
  expect(JSON.stringify(stored).length).toBeLessThan(512 * 1024);
  const shown = (await history(records[0].id)).stdout;
  expect(shown).toContain('/data');
  for (const value of [shipped, edited, atob(shipped), atob(edited)]) expect(shown).not.toContain(value);
}, 600_000);
