import { declaredContentOf } from '../../src/policy/compare/content.ts';
import { changeBetween } from '../../src/policy/overlay/narrow.ts';
import { load, overlay } from '../support/overlays.js';
import { judge } from '../support/trials/judge.js';
import { merged } from '../support/trials/merged.js';
import { trialsIn } from '../support/trials/trials.js';

const { trials, leftOut } = trialsIn(process.env.KUBE_ENSURE_RELEASES);

test('an exported edit gives on the next release what the merge gives, and is refused where that conflicts', () => {
  const all = [...trials, ...leftOut].map((trial) => ({ ...trial, merge: merged(trial) }));
  const unlike = all.filter(({ old, ours, next, merge }) => {
    const change = changeBetween(declaredContentOf(old), declaredContentOf(ours));
    const { object, problems } = load(next, overlay(change ? [{ target: next.kind, ...change }] : []));
    if (merge.complained) return !problems?.every((problem) => problem.includes('conflict at'));
    return judge({ object, complained: problems }, load(merge.object).object) !== 'right';
  });
  expect(all.filter(({ merge }) => merge.complained)).not.toEqual([]);
  expect(unlike.map(({ title }) => title)).toEqual([]);
});
