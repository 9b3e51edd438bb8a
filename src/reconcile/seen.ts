import { isCrd, type KubeObject } from '../model/object.ts';
import { MATCHES } from '../model/outcome.ts';
import { isPlain, keepsVersion, seenDigestOf } from '../policy/compare/seen.ts';
import type { Attempt, Request, Settings } from './request.ts';
import { resultOf, type Result } from './result.ts';

/** The result for an object that is as when it last needed nothing. Undefined if it has to be compared. */
export async function resultIfAsSeen(request: Request, { owner, digestKey }: Settings): Promise<Result | undefined> {
  const { manifest, entry, memo, cluster, isRetry, resolution } = request;
  if (!entry?.uid || entry.problem || entry.behind || !isPlain(entry)) return undefined;
  const isKnown = cluster.isWatching ? memo.seen?.manifest === manifest && memo.seen.entry === entry : entry.seen;
  if (!isKnown || owner || isRetry || resolution) return undefined;
  // The usual path meets the same error, and reports it.
  const live = await cluster.listed(manifest).catch(() => undefined);
  const isAsSeen =
    live && (cluster.isWatching ? live === memo.seen?.live : seenDigestOf(live, manifest, digestKey()) === entry.seen);
  return isAsSeen ? resultOf(manifest, 'unchanged', MATCHES, { uid: entry.uid, isServed: true }) : undefined;
}

/** Notes that the object needs nothing more. */
export function withSeen(attempt: Attempt, found: KubeObject | undefined, result: Result): Result {
  const { manifest, entry: before, client, cluster, owner } = attempt;
  const { entry = before, outcome, reason, next, wait, prevailing, isMutated, behindBecause, warnings } = result;
  const live = client.written ?? found;
  if (!entry || !live || !keepsVersion(live)) return result;
  const isKept = ['created', 'updated', 'unchanged'].includes(outcome) && !live.metadata.deletionTimestamp;
  const isDone = isKept && next.state === 'done' && !wait;
  const isQuiet = isDone && isPlain(entry) && !prevailing && !isMutated && !behindBecause && !warnings && !owner;
  if (cluster.isWatching) {
    const isAtRest = isQuiet && entry === before && !client.written && reason === MATCHES;
    return isAtRest ? { ...result, memo: { ...result.memo, seen: { manifest, live, entry } } } : result;
  }
  // A digest is no reason to write the inventory at rest, unless an outdated one would cost a second list each time.
  if (!client.written && !(isCrd(live) && before?.seen)) return result;
  const seen = isQuiet ? seenDigestOf(live, manifest, attempt.digestKey()) : undefined;
  return seen === entry.seen ? result : { ...result, entry: { ...entry, seen } };
}
