import type { KubeObject } from '../model/object.ts';
import { comparedContentOf } from '../policy/compare/content.ts';
import type { Target } from '../policy/fields/target.ts';
import { isEqual, type JsonObject } from '../util/json.ts';
import type { Attempt } from './request.ts';
import { changeOf, withHistoryInput, type Change, type HistoryInput, type Result } from './result.ts';

/**
 * What the history needs to find out whether a write overwrote an edit. A repair first takes the edited fields from
 * their managers, so if it broke off there, only the read from before still tells whose they were.
 */

export function changeForHistory(attempt: Attempt, target: Target, written: KubeObject): Change {
  const { interrupted } = attempt;
  const contentIn = ({ live }: Target): JsonObject => comparedContentOf(live, [target.desired.content]);
  const first = interrupted && isEqual(contentIn(interrupted), contentIn(target)) ? interrupted : target;
  return { ...changeOf(target, written), historyInput: historyInputOf(attempt, first, written) };
}

/** Another instance may have finished our repair, without knowing what it overwrote. */
export function afterInterruption(attempt: Attempt, live: KubeObject | undefined, result: Result): Result {
  const { interrupted } = attempt;
  if (!interrupted || !live || result.outcome !== 'unchanged' || result.edits) return result;
  const historyInput = historyInputOf(attempt, interrupted, live);
  return { ...result, change: withHistoryInput(undefined, historyInput) };
}

function historyInputOf({ manifest }: Attempt, target: Target, written: KubeObject): HistoryInput {
  return { type: 'overwritten', manifest, target, written };
}
