import type { KubeObject } from '../model/object.ts';
import { baseIdOf } from '../policy/merge/base.ts';
import { mergeableContentOf } from '../policy/merge/merge-object.ts';
import type { Target } from '../policy/fields/target.ts';
import { isEqual, type JsonObject } from '../util/json.ts';
import type { Attempt } from './request.ts';
import { changeOf, withEvidence, type Change, type Evidence, type Result } from './result.ts';

/**
 * What the history needs to find out whether a write overwrote an edit. A restore first takes the edited fields from
 * their managers, so if it broke off there, only the read from before still tells whose they were.
 */

export function changeWithEvidence(attempt: Attempt, target: Target, written: KubeObject): Change {
  const { interrupted } = attempt;
  const contentIn = ({ live }: Target): JsonObject => mergeableContentOf(live, [target.desired.content]);
  const first = interrupted && isEqual(contentIn(interrupted), contentIn(target)) ? interrupted : target;
  return { ...changeOf(target, written), evidence: evidenceOf(attempt, first, written) };
}

/** Another instance may have finished our restore, without knowing what it overwrote. */
export function afterInterruption(attempt: Attempt, live: KubeObject | undefined, result: Result): Result {
  const { interrupted } = attempt;
  if (!interrupted || !live || result.outcome !== 'unchanged' || result.edits) return result;
  const evidence = evidenceOf(attempt, interrupted, live);
  return { ...result, change: withEvidence(undefined, evidence) };
}

function evidenceOf({ bundleName, manifest, entry }: Attempt, target: Target, written: KubeObject): Evidence {
  const baseId = baseIdOf(target.live, bundleName, manifest.mode, entry);
  return { type: 'overwritten', manifest, baseId, target, written };
}
