import { withMarks, type Marks } from '../policy/fields/marks.ts';
import { confirmed } from './entry.ts';
import { checkBackends, checkServiceAccount } from './needs.ts';
import type { Attempt } from './request.ts';
import { changeOfCreation, resultOf, withHistoryInput, type Result } from './result.ts';

export async function create(attempt: Attempt, marks: Marks): Promise<Result> {
  const { manifest, entry, needs, client, diffs, memo } = attempt;
  const { body } = manifest;
  checkServiceAccount(needs);
  checkBackends(needs, 'create');
  const created = await client.create(withMarks(body, marks));

  const isRepair = (entry?.uid ?? entry?.manifest) !== undefined;
  const change = diffs ? changeOfCreation(body) : undefined;
  const reason = isRepair ? 'it had been deleted' : 'new';
  const result = confirmed(attempt, created, resultOf(manifest, 'created', reason, { isRepair, change }));
  if (memo.takenOver ?? entry?.edits ?? entry?.annotations ?? entry?.operatorOwned) {
    const historyInput = { type: 'deleted', manifest, entry, created, lastSeen: memo.takenOver?.lastSeen } as const;
    result.change = withHistoryInput(change, historyInput);
    result.memo = { ...result.memo, takenOver: undefined };
  }
  if (manifest.createdAsOperators) result.entry!.operatorOwned = true;
  return result;
}
