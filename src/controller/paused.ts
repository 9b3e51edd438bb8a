import { newEntry } from '../reconcile/entry.ts';
import type { Request } from '../reconcile/request.ts';
import type { Result } from '../reconcile/result.ts';

/** Completes the result of an object that was not looked at, as it is paused. */
export function whilePaused(result: Result, { manifest, entry, memo, cluster }: Request): Result {
  const lastSeen = cluster.peek(manifest) ?? memo.takenOver?.lastSeen;
  return {
    ...result,
    // Block pruning: an object that is still on an older manifest may need an obsolete one.
    wait: entry?.manifest === manifest.fingerprint ? undefined : { on: 'pause' },
    // Add the entry again if the inventory was lost.
    entry: entry ? undefined : newEntry(manifest),
    conflicts: Object.keys(entry?.conflicts ?? {}),
    // `lastSeen` goes to the history if the object is deleted. -Infinity skips the wait for `kubectl replace`.
    memo: { takenOver: lastSeen && { lastSeen, missingSince: -Infinity } },
  };
}
