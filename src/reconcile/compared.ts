import { observedOf } from '../policy/compare/observed.ts';
import { comparedDigestOf } from '../policy/compare/recorded.ts';
import { sidesOfConflicts } from '../policy/compare/resolution.ts';
import type { Compared, Decision } from '../policy/decide.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import { isEqual } from '../util/json.ts';
import type { Attempt } from './request.ts';
import { masked, type Result } from './result.ts';

type Executed = Pick<Decision, 'action'> & Partial<Compared>;

/** Says in the result what the object lacks of the release, and caches that in its entry. */
export function withComparison(attempt: Attempt, decision: Executed, result: Result): Result {
  const { manifest, diffs } = attempt;
  const { live, comparison } = decision;
  const isShown = diffs && live && comparison && result.conflicts?.length;
  const inConflict = isShown ? masked(live, sidesOfConflicts(decision as Compared, manifest, comparison)) : undefined;
  return withWithheld(attempt, decision, inConflict ? { ...result, inConflict } : result);
}

function withWithheld(attempt: Attempt, decision: Executed, result: Result): Result {
  const { bundleName, manifest, revision, client, diffs } = attempt;
  const { comparison, withheld = [], behind, action } = decision;
  const live = client.written ?? decision.live;
  const isDone = action === 'leave' || ['created', 'updated', 'unchanged'].includes(result.outcome);
  const before = result.entry ?? attempt.entry;
  if (!isDone || !before || !live) return result;
  const isIgnoring = ignoredTokens(manifest, live).length > 0;
  if (action !== 'leave' && !isIgnoring && withheld.length === 0 && !before.withheld && !before.compared)
    return behind ? { ...result, behindBecause: behind } : result;

  const entry = { ...before, withheld: withheld.length > 0 ? withheld : undefined };
  if (action !== 'leave' && !isIgnoring) entry.compared = undefined;
  else if (comparison || action !== 'leave') {
    const observed = observedOf(live, manifest, { bundleName, entry, digestKey: undefined });
    entry.compared = { of: comparedDigestOf(observed, manifest, revision), lacks: behind !== undefined };
  }
  const shown = diffs && action !== 'leave' && comparison && !isEqual(comparison.repaired, comparison.release);
  const ignored = shown && masked(live, { before: comparison.repaired, after: comparison.release });
  return { ...result, entry, behindBecause: behind, ...(ignored && { keptByIgnore: ignored }) };
}
