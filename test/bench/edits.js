// How many usual edits come through real upgrades. docs/performance.md has the method.
import { spawnSync } from 'node:child_process';
import { parseDocument, stringify } from 'yaml';
import { scratchFolder } from '../support/processes.js';
import { kubeEnsure, settings, writeFiles } from '../support/product.js';
import { judge, VERDICTS } from '../support/trials/judge.js';
import { editLive, rightAsStored, sideOf } from '../support/trials/server.js';
import { trialsIn } from '../support/trials/trials.js';
import { printTable } from './measure.js';

/** Installs every trial's old release, edits it, and upgrades it. `apply` gives its complaints by object name. */
async function upgradeOnServer({ api }, trials, prefix, apply) {
  const refused = await apply(sideOf(trials, 'old', prefix));
  if (refused.size > 0) throw new Error(`The old releases were not installed:\n${[...refused].join('\n')}`);
  await editLive(api, trials, prefix);
  const next = sideOf(trials, 'next', prefix);
  const complaints = await apply(next);
  const read = async (object) => ({ object: await api.get(object), complained: complaints.get(object.metadata.name) });
  return Promise.all(next.map(read));
}

const withKubeEnsure = (cluster, trials) =>
  upgradeOnServer(cluster, trials, 'ensured', async (objects) => {
    const folder = writeFiles({ 'all.yaml': [settings('edits', { autoupdate: 'merge' }), ...objects] });
    const flags = ['--kubeconfig', cluster.kubeconfig, '--deadline', '10m', '-o', 'json'];
    const { report, stderr } = await kubeEnsure(['once', folder, ...flags]);
    if (!report?.objects) throw new Error(stderr);
    const complaints = report.objects
      .filter((it) => it.conflicts?.length || it.behind || ['failed', 'deferred'].includes(it.outcome))
      .map(({ name, conflicts, reason, outcome }) => [name, conflicts?.join(' ') || reason || outcome]);
    return new Map(complaints);
  });

const withKubectl = (cluster, trials) =>
  upgradeOnServer(cluster, trials, 'applied', async (objects) => {
    const folder = writeFiles({ 'all.yaml': objects });
    const done = await cluster.kubectl('apply', '-f', folder, '-o', 'name').catch(({ stdout }) => stdout);
    const applied = new Set(done.split('\n').map((line) => line.split('/')[1]));
    const refused = objects.map(({ metadata }) => metadata.name).filter((name) => !applied.has(name));
    return new Map(refused.map((name) => [name, 'refused']));
  });

/** All three sides are printed alike, so git meets no difference that is only one of layout. */
function withGit(trial, cwd) {
  const sides = ['ours', 'old', 'next'];
  writeFiles(Object.fromEntries(sides.map((side) => [side, stringify(trial[side], { lineWidth: 0 })])), cwd);
  const { status, stdout, error } = spawnSync('git', ['merge-file', '-p', ...sides], { cwd, encoding: 'utf8' });
  if (error) throw error;
  if (status !== 0) return { complained: 'conflict' };
  const document = parseDocument(stdout);
  return { object: document.errors.length === 0 ? document.toJS() : undefined };
}

/** Each tool's results, with their trials and verdicts. */
async function tryTools(cluster, trials) {
  const stored = await rightAsStored(cluster.api, trials);
  const written = trials.map(({ right }) => right);
  const judged = (results, rights) =>
    results.map((result, at) => ({ ...trials[at], ...result, verdict: judge(result, rights[at]) }));
  const folder = scratchFolder();
  return {
    'kube-ensure': judged(await withKubeEnsure(cluster, trials), stored),
    '`kubectl apply`': judged(await withKubectl(cluster, trials), stored),
    '`git merge-file`': judged(
      trials.map((trial) => withGit(trial, folder)),
      written,
    ),
  };
}

export async function benchEdits(cluster) {
  if (!process.env.KUBE_ENSURE_RELEASES) return console.log('\nSet KUBE_ENSURE_RELEASES to measure the part "edits".');
  const { trials, leftOut, unedited } = trialsIn(process.env.KUBE_ENSURE_RELEASES);
  const tools = await tryTools(cluster, trials);

  const counts = (results) => VERDICTS.map((wanted) => results.filter(({ verdict }) => verdict === wanted).length);
  printTable(
    [`${trials.length} trials`, 'Right', 'Needless conflict', 'Silently wrong'],
    Object.entries(tools).map(([tool, results]) => [tool, ...counts(results)]),
  );
  printTable(
    ['Edit', 'Trials', 'Left out', ...Object.keys(tools)],
    [...new Set(trials.map(({ edit }) => edit.kind))].map((kind) => {
      const ofKind = (some) => some.filter(({ edit }) => edit.kind === kind);
      const cells = Object.values(tools).map((results) => counts(ofKind(results)).join(' / '));
      return [kind, ofKind(trials).length, ofKind(leftOut).length, ...cells];
    }),
  );
  console.log(`\nChanged objects that no edit applies to: ${unedited.length}.`);
  for (const { verdict, title, complained = '' } of tools['kube-ensure'])
    if (verdict !== 'right') console.log(`${verdict}: ${title} ${complained}`);
}
