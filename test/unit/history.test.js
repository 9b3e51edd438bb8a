import { jest } from '@jest/globals';
import { HistoryWriter } from '../../src/controller/history/writer.ts';
import { ClusterError } from '../../src/model/errors.ts';
import { retained } from '../../src/policy/history/retention.ts';
import { stringifyJson } from '../../src/util/json.ts';
import { range } from '../support/objects.js';

let serial = 0;
const record = (type, name, rest) => ({
  ...{ id: (++serial).toString(16).padStart(6, '0'), time: new Date(serial * 1000).toISOString(), type },
  ...{ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'a', name, manager: 'kubectl', before: { data: {} }, ...rest },
});
const sized = (kib) => ({ before: { data: { key: 'x'.repeat(kib << 10) } } });
const oneByOne = (records) => records.reduce((kept, next) => retained([...kept, next]), []);

function repairOf(name, kind = 'ConfigMap') {
  const metadata = { name, namespace: 'a', uid: name, resourceVersion: String(++serial) };
  const [live, written] = ['edited', 'shipped'].map((key) => ({ apiVersion: 'v1', kind, metadata, data: { key } }));
  const target = { live, desired: { content: written }, ownership: { ours: {} } };
  return { type: 'overwritten', manifest: { fingerprint: 'f' }, baseId: 'f', target, written };
}

function writerTo(append) {
  const warn = jest.fn();
  const writer = new HistoryWriter({ bundleName: 'b', history: { append }, manifests: { warn }, logger: { warn } });
  return { writer, warn };
}

test("10,000 repairs leave a bounded history with the others' records in it, also if it cannot be written meanwhile", async () => {
  const batches = [];
  let isDown = true;
  const { writer, warn } = writerTo(async (batch) => {
    batches.push(batch);
    if (isDown) throw new ClusterError('terminal', 'refused');
  });
  const others = range(20).map((index) => `other-${index}`);
  for (const name of others) writer.record(repairOf(name));
  for (let round = 0; round < 10; round += 1) {
    for (let repair = 0; repair < 1000; repair += 1) writer.record(repairOf('fought'));
    await writer.drain();
  }
  expect(warn).toHaveBeenCalledWith('cannot write the history: refused', expect.any(String));
  isDown = false;
  await writer.drain();
  writer.stop();
  expect(Math.max(...batches.map(({ length }) => length))).toBe(200);
  expect(batches.at(-1).map(({ name }) => name)).toEqual([...others, ...range(180).map(() => 'fought')]);
});

test('a drain outlasts a passing fault, and nothing is kept of what may be a Secret', async () => {
  const append = jest.fn().mockRejectedValueOnce(new ClusterError('transient', 'busy'));
  const { writer, warn } = writerTo(append);
  for (const kind of ['Secrets', 'secret']) writer.record(repairOf(kind, kind));
  await writer.drain();
  expect(warn).not.toHaveBeenCalled();
  expect(append.mock.calls[1][0]).toMatchObject([{ omitted: 'secret' }, { omitted: 'secret' }]);
  expect(stringifyJson(append.mock.calls)).not.toMatch(/edited|shipped/);
});

test('neither a mass prune, nor releases, nor a fight over the same object push an edit out', () => {
  const edit = record('overwritten', 'a', sized(20));
  const kept = oneByOne([
    edit,
    ...range(300).map((index) => record('pruned', `p${index}`, sized(10))),
    ...range(100).map((index) => record('applied', '', { revision: `r${index}` })),
    ...range(100).map((index) => record('conflict', `c${index}`, sized(10))),
    ...range(300).map(() => record('overwritten', 'a', { manager: 'rival', ...sized(100) })),
  ]);
  expect(kept[0]).toBe(edit);
  expect(kept.at(-1).before).toBeDefined();
  expect(stringifyJson(kept).length).toBeLessThan(900 << 10);
});

test('a full history still takes a few edits of one object', () => {
  const recent = () => range(3).map(() => record('overwritten', 'recent'));
  const kept = oneByOne([...range(200).map((index) => record('overwritten', `old${index}`)), ...recent()]);
  expect(kept.filter(({ name }) => name === 'recent')).toHaveLength(3);
});

test('a record that is too large says so', () => {
  const [kept] = retained([record('overwritten', 'a', sized(300))]);
  expect(kept).toMatchObject({ name: 'a', before: undefined, omitted: 'size' });
});

test('two reports of one event are one record, and a rollback is another', () => {
  const applied = ['a', 'a', 'b', 'b', 'a'].map((revision) => record('applied', '', { revision }));
  expect(retained(applied).map(({ revision }) => revision)).toEqual(['a', 'b', 'a']);
  const twice = ['', 'kubectl'].map((manager) => record('overwritten', 'a', { event: 'e', manager }));
  expect(retained(twice)).toMatchObject([{ id: twice[0].id, manager: 'kubectl' }]);
});
