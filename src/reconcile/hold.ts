import { describeConflicts } from '../model/outcome.ts';
import type { Decision } from '../policy/decide.ts';
import { mergedFingerprint } from '../policy/fields/content.ts';
import { parseManagedFields } from '../policy/fields/ownership.ts';
import { newEntry } from './entry.ts';
import { setMarks } from './marks.ts';
import type { Attempt } from './request.ts';
import { resultOf, withHistoryInput, type Result } from './result.ts';

type Hold = Extract<Decision, { action: 'hold' }>;

/** Keeps a workload on its last release, and writes only its conflicts. Under `merge` there is no edit to undo. */
export async function hold(attempt: Attempt, decision: Hold): Promise<Result> {
  const { bundleName, manifest, diffs } = attempt;
  const { comparison, serverValues } = decision;
  const { edits, conflicts, newConflicts, withheld } = comparison;
  const { live, memo } = await setMarks(attempt, decision);
  const { uid } = live.metadata;
  const before = attempt.entry ?? newEntry(manifest);
  const change = diffs ? { before: comparison.arrived, after: comparison.release } : undefined;
  const pointers = Object.keys(conflicts);
  const reason = `it stays on its last release, as a conflict is about what it runs${describeConflicts(pointers)}`;
  return resultOf(manifest, 'deferred', reason, {
    ...{ uid, memo, edits, conflicts: pointers, newConflicts },
    wait: { on: 'conflict' },
    behindBecause: 'conflict',
    change:
      newConflicts.length > 0
        ? withHistoryInput(change, { type: 'conflict', live: decision.live, written: live, comparison })
        : change,
    entry: {
      ...before,
      ...{ uid, edits, conflicts, serverValues, tier: manifest.tier, operatorOwned: false, compared: undefined },
      manifest: decision.base?.id,
      content: mergedFingerprint(live, before, parseManagedFields(live, bundleName, before), edits),
      withheld: withheld.length > 0 ? withheld : undefined,
    },
  });
}
