import { isCrd } from '../model/object.ts';
import type { Side } from '../policy/merge/merge-object.ts';
import { withLeftovers } from './base.ts';
import { updateCrd } from './crd.ts';
import type { Attempt } from './request.ts';
import type { Result } from './result.ts';
import { update, type Update } from './update.ts';

/** Updates an object to the manifest's content, keeping no edits. */
export function follow(attempt: Attempt, decision: Update, base: Side | undefined): Promise<Result> {
  const target = withLeftovers(attempt, decision, base);
  const complete = target === decision ? decision : { ...target, drift: 'likely' as const };
  return isCrd(attempt.manifest) ? updateCrd(attempt, complete) : update(attempt, complete);
}
