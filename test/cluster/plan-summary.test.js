import { directed, range, SWITCH } from '../support/objects.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

const merged = (s, value) => directed(s.configMap('merged', { key: value }), { 'autoupdate-spec': 'merge' });
const linesOf = ({ stdout }) => stdout.trimEnd().split('\n');

test('a conflict is counted, has a row among many unchanged objects, and makes `plan --exit-code` give 3', async () => {
  const s = await cluster.scenario();
  const others = range(30).map((index) => s.configMap(`c${index}`));
  await s.install([merged(s, 'one'), ...others]);
  await cluster.api.patch(merged(s), { data: { key: 'mine' } });
  await s.install([merged(s, 'two'), ...others]);

  const totals = '31 unchanged; 1 behind, 1 in conflict';
  const plan = await s.plan('--exit-code', '-o', 'text');
  expect([plan.code, linesOf(plan)[0]]).toEqual([3, `Plan: ${totals}`]);
  const once = await s.onceAlone('-o', 'text');
  expect([once.code, ...linesOf(once).slice(1)]).toEqual([
    0,
    expect.stringMatching(/^behind +ConfigMap \S+\/merged /),
    '',
    `${s.name}: ${totals}`,
  ]);
});

test('an opt-out does not make `plan --exit-code` give 3', async () => {
  const s = await cluster.scenario();
  await s.install([s.configMap('c')]);
  await cluster.api.annotate(s.configMap('c'), { [SWITCH]: 'false' });
  await s.install([s.configMap('c', { key: 'new' })]);
  expect((await s.plan('--exit-code')).code).toBe(0);
});

test('a plan ends with each conflict, deletion and overwritten edit, and --summary prints that alone', async () => {
  const s = await cluster.scenario();
  const frozen = (key) => directed({ ...s.configMap('frozen', { key }), immutable: true }, { recreate: 'true' });
  await s.install([
    merged(s, 'one'),
    frozen('one'),
    ...['dropped', 'edited', 'released'].map((name) => s.configMap(name)),
  ]);
  for (const name of ['merged', 'edited']) await cluster.api.patch(s.configMap(name), { data: { key: 'mine' } });
  s.ship([merged(s, 'two'), frozen('two'), s.configMap('edited'), s.configMap('released', { key: 'new' })]);

  const summary = linesOf(await s.plan('--summary', '-o', 'text'));
  expect(summary).toEqual([
    `Plan for ${s.name}: 3 updated, 1 pruned, 1 unchanged; 1 behind, 1 in conflict. Nothing was written.`,
    `  conflict   ConfigMap ${s.name}/merged: /data/key`,
    `  delete     ConfigMap ${s.name}/dropped: it has left the bundle`,
    expect.stringContaining(`  recreate   ConfigMap ${s.name}/frozen: `),
    `  overwrite  ConfigMap ${s.name}/edited: an edit by kubectl-edit`,
  ]);
  expect(linesOf(await s.plan('-o', 'text')).slice(-summary.length)).toEqual(summary);
  const once = await s.once();
  for (const { of } of [once.plan, once])
    expect([of('edited').overwritten, of('released').overwritten]).toEqual([['kubectl-edit'], undefined]);
});
