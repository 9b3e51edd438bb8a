import { judge } from '../support/trials/judge.js';
import { merged } from '../support/trials/merged.js';
import { trialsIn } from '../support/trials/trials.js';

const { trials } = trialsIn(process.env.KUBE_ENSURE_RELEASES);
const titlesOf = (some) => some.map(({ title }) => title);

test('at least 99% of the usual edits come through an upgrade, and none goes wrong silently', () => {
  const judged = trials.map((trial) => ({ ...trial, verdict: judge(merged(trial), trial.right) }));
  const missed = judged.filter(({ verdict }) => verdict !== 'right');
  expect(trials).not.toEqual([]);
  expect(titlesOf(missed.filter(({ verdict }) => verdict === 'silently wrong'))).toEqual([]);
  expect(missed.length > trials.length / 100 ? titlesOf(missed) : []).toEqual([]);
});

test('the judge accepts neither a lost edit nor a lost release', () => {
  const passes = (object, right) => judge({ object }, right) === 'right';
  const needingBoth = trials.filter(({ edit }) => edit.kind !== 'flag added by both');
  expect(titlesOf(needingBoth.filter(({ next, right }) => passes(next, right)))).toEqual([]);
  const withNews = needingBoth.filter(({ old, next }) => !passes(old, next));
  expect(titlesOf(withNews.filter(({ ours, right }) => passes(ours, right)))).toEqual([]);
});
