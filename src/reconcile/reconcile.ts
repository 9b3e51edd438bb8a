import { ApiError, hasCode, isStale } from '../kube/api-error.ts';
import { AbsentError, ClusterError, PausedError } from '../model/errors.ts';
import { traitsOf } from '../model/kinds.ts';
import { IGNORE } from '../model/names.ts';
import { isCrd, type KubeObject } from '../model/object.ts';
import { redactMessage } from '../observe/redact.ts';
import { isApf } from '../policy/apf.ts';
import { decide } from '../policy/decide.ts';
import { TERMINATING } from '../policy/situation.ts';
import { lostInRollback, recordOfAnnotations } from '../policy/rollback.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import * as clock from '../util/clock.ts';
import type { ObjectClient } from './cluster/cluster.ts';
import { withComparison } from './compared.ts';
import { updateCrd } from './crd.ts';
import { create } from './create.ts';
import { hold } from './hold.ts';
import { leave } from './leave.ts';
import { merge } from './merge.ts';
import { checkCrd, explainNotFound, explainUnserved } from './needs.ts';
import { observe } from './observe.ts';
import { afterInterruption } from './overwritten.ts';
import { createRenamed } from './renamed.ts';
import type { Attempt, Request, Settings } from './request.ts';
import { failureOf, resultOf, type Change, type Result } from './result.ts';
import { resultIfAsSeen, withSeen } from './seen.ts';
import { explainTaken } from './taken.ts';
import { update } from './update.ts';
import { withWarnings } from './warnings.ts';
import { withCarriedMetadata } from './recreate.ts';

type Action = (attempt: Attempt, live: KubeObject | undefined) => Promise<Result>;

// Conflicts are ordinary, as when a controller writes a status. Past this many in a row, backing off is kinder.
const MAX_READS = 5;
const REPLACEMENT_MS = 5000;

/** The one path from a manifest to the cluster: read, decide, act. It never throws, as a failure is a result too. */
export async function reconcile(request: Request, settings: Settings): Promise<Result> {
  return (await resultIfAsSeen(request, settings)) ?? run(request, settings, ensure);
}

async function ensure(attempt: Attempt, found: KubeObject | undefined): Promise<Result> {
  if (!found) {
    const created = awaitReplacement(attempt) ?? (await withCarriedMetadata(attempt, await act(attempt, found)));
    return withAnnotations(attempt, found, created);
  }
  const annotations = lostInRollback(attempt.entry, found);
  const live = annotations ? await attempt.client.patchMetadata(found, { annotations }) : found;
  const acted = await withCarriedMetadata(attempt, await act(attempt, live));
  const result = withAnnotations(attempt, live, withWarnings(attempt, live, acted));
  if (live.metadata.deletionTimestamp) return whileTerminating(attempt, result);
  const isTakenOver =
    result.outcome === 'operator-owned' ||
    result.edits !== undefined ||
    (result.tier === 'suggested' && live.metadata.annotations?.[IGNORE] !== undefined);
  if (isTakenOver || attempt.memo.takenOver)
    result.memo = { ...result.memo, takenOver: isTakenOver ? { lastSeen: live } : undefined };
  return result;
}

function withAnnotations(attempt: Attempt, found: KubeObject | undefined, acted: Result): Result {
  const { entry: before, client } = attempt;
  const result = withSeen(attempt, found, acted);
  const entry = result.entry ?? before;
  const live = client.written ?? found;
  if (!entry || !live) return result;
  const record = recordOfAnnotations(entry, live);
  return (record.annotations ?? entry.annotations) ? { ...result, entry: { ...entry, ...record } } : result;
}

/** It has been repaired if need be, but is about to go. A tenant's finalizer is no failure of the bundle. */
function whileTerminating({ manifest }: Attempt, result: Result): Result {
  const isRepaired = result.outcome === 'updated';
  if (manifest.namespaceSelector !== undefined && (isRepaired || result.outcome === 'unchanged'))
    return isRepaired ? result : { ...result, outcome: 'deferred', reason: TERMINATING };
  const failure = failureOf(manifest, new AbsentError('waiting', TERMINATING));
  return isRepaired ? { ...result, next: failure.next } : { ...failure, entry: result.entry };
}

/** For an instance with a lower version than the selected one, whose entries the selected one will put right. */
export function createIfMissing(request: Request, settings: Settings): Promise<Result> {
  return run(request, settings, async (attempt, live) => {
    if (live) return resultOf(attempt.manifest, 'deferred', 'a higher version is selected');
    await attempt.recordCreation();
    return { ...(await act(attempt, live)), entry: undefined };
  });
}

async function run(request: Request, settings: Settings, action: Action): Promise<Result> {
  const { manifest, needs, cluster } = request;
  let client: ObjectClient | undefined;
  let unconfirmedChange: Change | undefined;
  let result: Result;
  try {
    checkCrd(needs);
    client = await cluster.open(manifest).catch((error: unknown) => {
      throw explainUnserved(needs, manifest, error);
    });
    const onUnconfirmed = (change: Change): void => void (unconfirmedChange = change);
    result = await readAndAct(Object.assign({ client, onUnconfirmed }, request, settings), action);
  } catch (error) {
    result = failureOf(manifest, await explainTaken(request, explainNotFound(needs, manifest, error)));
  }
  return Object.assign(result, { hasWritten: client?.hasWritten, unconfirmedChange });
}

/** Reads again after a conflict, so that whatever landed in between, such as an opt-out, is decided on. */
async function readAndAct(attempt: Attempt, action: Action): Promise<Result> {
  const { client, manifest, isRetry } = attempt;
  // Without a watch, what was listed before a failure may be just what the retry is waiting to see change.
  let live = await client.cached({ current: isRetry });
  let isGuess = !live && !isRetry && isLikelyMissing(attempt);
  if (!live && !isGuess) live = await client.get();

  for (let reads = 1; ; reads += 1, isGuess = false) {
    attempt.precondition?.(live);
    try {
      return afterInterruption(attempt, live, await action(attempt, live));
    } catch (error) {
      const actedOn = live;
      const hasChanged = isStale(error) || (live !== undefined && hasCode(error, 404));
      // The guess may have been wrong, and an object that exists may need no write at all.
      const mayExist = isGuess && error instanceof ApiError && error.errorClass !== 'transient';
      if ((hasChanged || mayExist) && reads < MAX_READS) {
        live = await client.get();
        if (hasChanged || live) continue;
      }
      if (error instanceof ApiError) error.message = redactMessage(error.message, [manifest.body, actedOn]);
      throw error;
    }
  }
}

/** `kubectl replace --force` deletes and creates. Creating the object in between would make it fail, and lose the opt-out. */
function awaitReplacement({ manifest, memo }: Attempt): Result | undefined {
  if (!memo.takenOver) return undefined;
  const { missingSince = clock.now() } = memo.takenOver;
  const afterMs = missingSince + REPLACEMENT_MS - clock.now();
  const details = {
    next: { state: 'again', afterMs },
    memo: { takenOver: { ...memo.takenOver, missingSince } },
  } as const;
  return afterMs > 0
    ? resultOf(manifest, 'deferred', "it was the operator's, who may be replacing it", details)
    : undefined;
}

/** A creation cannot overwrite, so for an object that is new to the bundle, trying one is cheaper than asking first. */
function isLikelyMissing({ manifest, entry }: Attempt): boolean {
  if (hasAlreadyRun(manifest, entry)) return true;
  return (
    !entry?.uid && !entry?.manifest && manifest.mode !== 'patch' && !isApf(manifest) && !traitsOf(manifest).backends
  );
}

async function act(attempt: Attempt, live: KubeObject | undefined): Promise<Result> {
  const { manifest, owner, client } = attempt;
  const decision = decide(await observe(attempt, live));
  // A reference to an owner that is gone would have the garbage collector delete the object.
  const wanted = 'marks' in decision ? decision.marks.owner : undefined;
  if (
    owner &&
    'marks' in decision &&
    wanted &&
    !live?.metadata.ownerReferences?.some(({ uid }) => uid === wanted.uid)
  ) {
    const exists = await owner.existsSince(client.seenAt);
    if (!exists && !live) return resultOf(manifest, 'deferred', `its owner ${owner.text} is gone`);
    decision.marks.owner = exists ? owner.known?.reference : undefined;
  }
  switch (decision.action) {
    case 'create':
      return (await createRenamed(attempt)) ?? withComparison(attempt, decision, await create(attempt, decision.marks));
    case 'update':
      return withComparison(attempt, decision, await (isCrd(manifest) ? updateCrd : update)(attempt, decision));
    case 'merge':
      return withComparison(attempt, decision, await merge(attempt, decision));
    case 'hold':
      return withComparison(attempt, decision, await hold(attempt, decision));
    case 'leave':
      return withComparison(attempt, decision, await leave(attempt, decision));
    case 'skip':
      return resultOf(manifest, 'unchanged', decision.reason);
    case 'wait':
      throw new AbsentError('waiting', decision.reason);
    case 'pause':
      throw new PausedError(decision.reason);
    case 'refuse':
      throw new ClusterError('terminal', decision.reason);
  }
}
