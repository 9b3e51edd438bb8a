import { isCopy, type Entry, type Manifest } from '../model/bundle.ts';
import { AbsentError, ClusterError, messageOf } from '../model/errors.ts';
import { isSecret, keyIn, type KubeObject } from '../model/object.ts';
import { isChange, isFailure } from '../model/outcome.ts';
import { errorOfWait, isForConflict, waitOf, type AfterWait } from '../model/wait.ts';
import { lastAppliedOf, wouldMove, type Facts } from '../policy/last-applied.ts';
import * as clock from '../util/clock.ts';
import type { Request } from '../reconcile/request.ts';
import { changeOfCreation, failureOf, resultOf, type Result } from '../reconcile/result.ts';
import { doubtfulAmongUsed, isIndispensable, waitsForUsed } from './conflicts.ts';
import { assumesReady, findWait, prerequisitesOf } from './prerequisites.ts';
import type { Status } from './statuses.ts';
import type { View } from './view.ts';

/** While an object waits for what it is `after` or uses, it is reconciled against its previous manifest. */

interface Waiting {
  wait: AfterWait;
  /** The request that reconciles the object against its previous manifest. */
  previous?: Request;
}

// A kind that is still not served after this long is a failure.
const UNSERVED_MS = 60_000;
// In a first install none has been applied, and each would look at all the others.
const MAX_SIBLINGS = 16;

/** False for most objects, and then nothing is read to find out. */
export const mayWait = ({ manifest, wait }: Status, view: View): boolean =>
  manifest.after !== undefined || wait?.on === 'after' || doubtfulAmongUsed(manifest, view).length > 0;

/** Undefined if the object has its manifest already, or may move to it. */
export async function examine(status: Status, request: Request, view: View): Promise<Waiting | undefined> {
  const facts = await readIfMoving(request, view);
  if (!facts) return undefined;
  const { manifest, cluster } = request;
  const isNew = lastAppliedOf(facts) === undefined;
  const forUsed = isNew && isIndispensable(manifest, view) ? [] : await waitsForUsed(manifest, cluster, view);
  const wait = await findWait(status, request, view, forUsed).catch((error: unknown) => unchecked(error).wait);
  if (!wait) return undefined;
  // In a plan the dependency gets its result soon, and a repair in the meantime would show as a false change.
  if (assumesReady(view) && wait.state === 'pending') return { wait };
  const previous = await asLastApplied(request, facts);
  // A deleted workload must come back, if need be from the only manifest that there is.
  const isLost = !isNew && !facts.live && !previous;
  return isLost && !manifest.after && isForConflict(wait) ? undefined : { wait, previous };
}

/** Fails closed: if the dependencies cannot be checked, the object keeps waiting. */
export const unchecked = (error: unknown): Waiting => ({ wait: waitOf('failed', { is: 'unknown', error }) });

export function endWait(status: Status): void {
  if (status.wait?.on !== 'after') return;
  // These were about the previous manifest, which the object followed while it waited.
  Object.assign(status.memo, { refusedMerge: undefined, isAdmissionChecked: undefined });
  status.wait = undefined;
}

/** Whether a waiting object gets no final result yet. */
export function isAwaited(manifest: Manifest, { state }: AfterWait, { startup, rollouts }: View): boolean {
  const { key, tier } = manifest;
  // A tenant can keep what its copy is after from ever being ready.
  const isVital = tier === 'mandatory' && !isCopy(manifest);
  const isNeeded = startup?.awaits === 'all' || (startup?.awaits === 'mandatory' && (isVital || startup.wait));
  return state === 'pending' || (state === 'unready' && isNeeded && rollouts.awaiting(key) !== undefined);
}

/** A new tenant gets a mandatory copy as the others have it, unless it is after something in its own namespace. */
function entryOfSibling(manifest: Manifest, { inventory, desired }: View): Entry | undefined {
  const isNear = (key: string): boolean => key === keyIn(key, manifest.namespace);
  if (!isCopy(manifest) || manifest.tier !== 'mandatory' || !manifest.after || manifest.after.some(isNear))
    return undefined;
  let looks = MAX_SIBLINGS;
  for (const { key } of desired().siblingsOf(manifest)) {
    const entry = inventory.entry(key);
    if (entry?.manifest) return entry;
    if (--looks === 0) break;
  }
  return undefined;
}

async function readIfMoving(request: Request, view: View): Promise<Facts | undefined> {
  const { manifest, entry, memo, cluster } = request;
  const { name: bundleName, revision } = view.desired().release;
  if (entry?.manifest === manifest.fingerprint && !isSecret(manifest)) return undefined;
  const read = async (): Promise<KubeObject | undefined> => {
    const client = await cluster.open(manifest);
    return (await client.cached()) ?? ((entry?.uid ?? entry?.manifest) ? client.get() : undefined);
  };
  const live = await read().catch((error: unknown) => {
    if (!(error instanceof AbsentError)) throw error;
    return undefined;
  });
  const known = live || entry?.manifest ? entry : (entryOfSibling(manifest, view) ?? entry);
  const facts = { bundleName, revision, manifest, entry: known, live, applied: memo.applied };
  return wouldMove(facts) ? facts : undefined;
}

async function asLastApplied(request: Request, facts: Facts): Promise<Request | undefined> {
  const fingerprint = lastAppliedOf(facts);
  if (fingerprint === undefined) return undefined;
  const manifest = facts.applied?.fingerprint === fingerprint ? facts.applied : await findStored(request, fingerprint);
  if (!manifest) return undefined;
  request.memo.applied = manifest;
  return {
    ...request,
    // Keep `after`, or the write would remove the object's base annotation.
    manifest: { ...manifest, after: request.manifest.after, source: request.manifest.source },
    precondition: (live) => {
      const now = { ...facts, live };
      // Another instance may have ended the wait first. Its write must not be reverted as an edit.
      if (live && (!wouldMove(now) || lastAppliedOf(now) !== fingerprint))
        throw new ClusterError('transient', 'it has just moved on from the manifest that it last followed');
    },
  };
}

async function findStored(
  { manifest, entry, storedManifests }: Request,
  fingerprint: string,
): Promise<Manifest | undefined> {
  // A Secret's values are not stored.
  const stored = isSecret(manifest) ? undefined : await (await storedManifests()).find(manifest, fingerprint);
  if (!stored || stored.isInherited) return undefined;
  const { body, mode, ignore } = stored;
  const tier = entry?.tier ?? manifest.tier;
  return {
    ...manifest,
    apiVersion: body.apiVersion,
    fingerprint,
    tier,
    mode,
    ignore,
    body: { ...body, metadata: { ...body.metadata, namespace: manifest.body.metadata.namespace } },
    shipsMerge: manifest.shipsMerge && tier === 'suggested',
    createdAsOperators: manifest.createdAsOperators && tier === 'suggested',
  };
}

/** `kept` is what came of keeping it as it was last applied. */
export function resultOfWait(
  { manifest, entry }: Request,
  wait: AfterWait,
  kept: Result | undefined,
  view: View,
): Result {
  if (kept && (isFailure(kept.outcome) || kept.outcome === 'operator-owned')) return kept;
  const { uid = entry?.uid, edits, conflicts } = kept ?? {};
  const { state, cause } = wait;
  const error = errorOfWait(wait);
  if (cause.is === 'unserved' && assumesReady(view)) return predictUnserved(manifest, error, view);
  const isOverdue = cause.is === 'unserved' && clock.now() - cause.since > UNSERVED_MS;
  if (state === 'failed' || isOverdue) return { ...failureOf(manifest, error), uid, edits, conflicts };
  const isAbsent = state === 'absent' && entry?.manifest === undefined;
  // Pruning heeds the wait: the object may still need, or be about to replace, an obsolete one.
  const result = resultOf(
    manifest,
    'deferred',
    messageOf(error),
    isAbsent ? { isAbsent } : { uid, edits, conflicts, wait },
  );
  // A deleted object that was the operator's comes back only with a later try.
  return kept?.next.state === 'again' ? { ...result, next: kept.next } : result;
}

/** A plan starts no controller that could define the kind. If it changes a dependency, assume that this would. */
function predictUnserved(manifest: Manifest, error: unknown, view: View): Result {
  const isChanged = prerequisitesOf(manifest, view).some(({ result }) => result && isChange(result.outcome));
  if (!isChanged) return failureOf(manifest, error);
  const change = changeOfCreation(manifest.body);
  return resultOf(manifest, 'created', 'new, and not checked, as its kind is not served yet', { change });
}
