import { CONFLICTS, directed, IGNORE, SWITCH, switchOf, widgetCrd } from '../support/objects.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

test('the pointers in `ignore` may be separated in any usual way, by the bundle or by the operator', async () => {
  const s = await cluster.scenario();
  const lists = [
    '/data/a\n/data/b\n',
    '/data/a\r\n/data/b',
    '/data/a /data/b',
    '/data/a; /data/b',
    '/data/a,\n /data/b',
  ];
  const release = (tag) =>
    lists.flatMap((ignore, index) => {
      const data = { a: tag, b: tag, c: tag };
      return [directed(s.configMap(`bundle-${index}`, data), { ignore }), s.configMap(`operator-${index}`, data)];
    });
  await s.install(release('one'));
  for (const [index, list] of lists.entries())
    await cluster.api.annotate(s.configMap(`operator-${index}`), { [IGNORE]: list });
  for (const object of release('one')) await cluster.api.patch(object, { data: { a: 'mine', b: 'mine', c: 'mine' } });

  await s.install(release('two'));
  const live = await cluster.api.list(s.configMap(''));
  expect(live.map(({ data }) => data)).toEqual(release('two').map(() => ({ a: 'mine', b: 'mine', c: 'two' })));
  await s.expectAtRest();
});

test('a conflict on a key with a separator in it lasts', async () => {
  const s = await cluster.scenario();
  const keys = ['two\nlines', 'ends;', 'two words'];
  const crd = widgetCrd(`${s.name}.kube.test`, { v1: keys });
  const widget = (index, value) =>
    s.make(`${s.name}.kube.test/v1`, 'Widget', `w${index}`, { spec: { [keys[index]]: value } });
  const widgets = (value) => keys.map((_, index) => directed(widget(index, value), { 'autoupdate-spec': 'merge' }));
  await s.install([crd, ...widgets('one')]);
  for (const object of widgets('mine')) await cluster.api.patch(object, { spec: object.spec });
  await s.install([crd, ...widgets('two')]);
  await s.expectAtRest();
  const live = await cluster.api.list(widget(0));
  expect(live.map(({ spec }) => spec)).toEqual(widgets('mine').map(({ spec }) => spec));
  expect(live.map((object) => switchOf(object, CONFLICTS))).toEqual(['/spec', '/spec', '/spec/two words']);
});

test('a tier folder may be in any letter case', async () => {
  const s = await cluster.scenario();
  const folders = { a: 'Mandatory', b: 'MANDATORY/inner', c: 'MANDATORY/Suggested' };
  for (const [name, folder] of Object.entries(folders))
    writeFiles({ [`${folder}/x.yaml`]: [s.configMap(name)] }, s.folder);
  expect((await s.install([])).logs.filter(({ level }) => level === 'warn')).toEqual([]);
  for (const name of Object.keys(folders))
    await cluster.api.patch(s.configMap(name), {
      metadata: { annotations: { [SWITCH]: 'false' } },
      data: { key: 'mine' },
    });
  expect((await s.once()).outcomes).toEqual({
    'ConfigMap/a': 'updated',
    'ConfigMap/b': 'updated',
    'ConfigMap/c': 'operator-owned',
  });
});

test('control characters are escaped in logs and results, and JSON keeps their value', async () => {
  const CONTROLS = '\x7f\x85\x9b\u061c\u200e\u200f\u2028\u2029\u202a\u202e\u2066\u2069';
  const s = await cluster.scenario();
  writeFiles({ [`${CONTROLS}.yaml`]: [s.configMap('a')] }, s.folder);
  await s.install([]);
  await cluster.api.patch(s.configMap('a'), { data: { key: CONTROLS } });

  const printed = [];
  async function run(format, ...words) {
    const flags = ['--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', format, '--log-format', format];
    const result = await kubeEnsure([...words, ...flags, '--log-level', 'debug']);
    printed.push({ words, format, raw: [...CONTROLS].filter((it) => (result.stdout + result.stderr).includes(it)) });
    return result;
  }
  for (const format of ['text', 'json'])
    for (const words of [['status'], ['diff'], ['plan', s.folder], ['validate', CONTROLS]]) await run(format, ...words);
  const once = await run('json', 'once', s.folder);
  const { records } = (await run('json', 'history')).report;
  for (const format of ['text', 'json']) await run(format, 'history', records.find(({ name }) => name === 'a').id);

  expect(printed.filter(({ raw }) => raw.length > 0)).toEqual([]);
  expect(once.of('a').source).toContain(CONTROLS);
  expect(once.logs.find(({ diff }) => diff).diff).toContain(CONTROLS);
});
