import { newEntry } from '../reconcile/entry.ts';
import type { Request } from '../reconcile/request.ts';
import type { Result } from '../reconcile/result.ts';

/** Completes the result of an object that was not looked at, as it is paused. */
export function whilePaused(result: Result, { manifest, entry, memo, cluster }: Request): Result {
  const lastSeen = cluster.peek(manifest) ?? memo.takenOver?.lastSeen;
  return {
    ...result,
    // What a release drops may still be needed by an object that has not got that release.
    next: entry?.manifest === manifest.fingerprint ? result.next : { state: 'blocked', on: 'pause' },
    // A lost inventory gets it back.
    entry: entry ? undefined : newEntry(manifest),
    conflicts: Object.keys(entry?.conflicts ?? {}),
    // For the history, in case somebody deletes it. Nobody is about to replace it when the pause ends.
    memo: { takenOver: lastSeen && { lastSeen, missingSince: -Infinity } },
  };
}
