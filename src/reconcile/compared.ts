import { observedOf } from '../policy/compare/observed.ts';
import { comparedDigestOf } from '../policy/compare/recorded.ts';
import type { Decision } from '../policy/decide.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import { isEqual } from '../util/json.ts';
import type { Attempt } from './request.ts';
import { masked, type Result } from './result.ts';

type Executed = Extract<Decision, { action: 'update' | 'merge' | 'leave' }>;

/** Says in the result what the object lacks of the release, and caches that in its entry. */
export function withComparison(attempt: Attempt, decision: Executed, result: Result): Result {
  const { bundleName, manifest, revision, client, diffs } = attempt;
  const { comparison, withheld, behind, action } = decision;
  const isDone = action === 'leave' || result.outcome === 'updated' || result.outcome === 'unchanged';
  const before = result.entry ?? attempt.entry;
  if (!isDone || !before) return result;
  const isIgnoring = ignoredTokens(manifest, decision.live).length > 0;
  if (action !== 'leave' && !isIgnoring && withheld.length === 0 && !before.withheld && !before.compared)
    return behind ? { ...result, behindBecause: behind } : result;

  const entry = { ...before, withheld: withheld.length > 0 ? withheld : undefined };
  if (action !== 'leave' && !isIgnoring) entry.compared = undefined;
  else if (comparison || action !== 'leave') {
    const observed = observedOf(client.written ?? decision.live, manifest, { bundleName, entry, digestKey: undefined });
    entry.compared = { of: comparedDigestOf(observed, manifest, revision), lacks: behind !== undefined };
  }
  const shown = diffs && action !== 'leave' && comparison && !isEqual(comparison.repaired, comparison.release);
  const ignored = shown && masked(decision.live, { before: comparison.repaired, after: comparison.release });
  return { ...result, entry, behindBecause: behind, ...(ignored && { keptByIgnore: ignored }) };
}
