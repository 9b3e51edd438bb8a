import { hasCode, isAdmissionFailure, type ApiError } from '../kube/api-error.ts';
import { ClusterError } from '../model/errors.ts';
import { PRUNE, RECREATE } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { isBuiltIn } from '../policy/apf.ts';
import { withMarks } from '../policy/fields/marks.ts';
import { holdsData, operatorsProtection } from '../policy/prune/protection.ts';
import type { Target } from '../policy/fields/target.ts';
import { unique } from '../util/collections.ts';
import { isEmpty, textAt, valueAt, type JsonObject } from '../util/json.ts';
import { explainOwnedData } from './dependents.ts';
import { confirmed } from './entry.ts';
import { changeForHistory } from './overwritten.ts';
import type { Attempt } from './request.ts';
import { resultOf, type Result } from './result.ts';
import { isTakenByItself } from './taken.ts';
import { isRepairedByRecreation, othersKeysIn, othersMetadataOf } from '../policy/recreate.ts';

/** After a 422, which may mean an invalid manifest, a conflict with an added field, or an immutable field. */
export async function recreateIfImmutable(attempt: Attempt, target: Target, refusal: ApiError): Promise<Result> {
  const { manifest } = attempt;
  const { live } = target;
  // A policy that forbids an update must not be got round by a deletion.
  if (manifest.mode === 'patch' || isBuiltIn(live) || isAdmissionFailure(refusal.message)) throw refusal;
  // Another object has the address, and would have it still.
  if (refusal.message.includes('already allocated')) throw refusal;

  const replacement = withMarks(manifest.body, target.marks);
  const isValid = await isAcceptedAnew(attempt, target.live, replacement);
  if (!isValid && (manifest.recreate || !/immutable|cannot change|may not be changed/.test(refusal.message)))
    throw refusal;
  if (await isAcceptedInPlace(attempt, live, replacement)) {
    const wayOut = 'the manifest is valid by itself, but conflicts with a field that somebody added: remove that field';
    throw new ClusterError('terminal', `${refusal.message}; ${wayOut}`, { cause: refusal });
  }
  return recreate(attempt, target, unique(refusal.causes.flatMap(({ field }) => field ?? [])).join(', ') || 'a field');
}

/** For an immutable field that differs, though the server does not say so. */
export async function recreateIfValid(attempt: Attempt, target: Target, field: string): Promise<Result> {
  if (attempt.manifest.recreate)
    await isAcceptedAnew(attempt, target.live, withMarks(attempt.manifest.body, target.marks));
  return recreate(attempt, target, field);
}

/** Deletes the object and creates it again, if that is asked for and safe. */
async function recreate(attempt: Attempt, target: Target, fields: string): Promise<Result> {
  const { manifest, client } = attempt;
  const { live } = target;
  const replacement = withMarks(manifest.body, target.marks);
  const fail = (wayOut: string): never => {
    throw new ClusterError('terminal', `${fields} cannot be changed: ${wayOut}`);
  };
  const isUnbound = live.kind === 'PersistentVolumeClaim' && textAt(live.status, ['phase']) !== 'Bound';
  const orWait = isUnbound ? ', or, if it only grows, wait until it is bound' : '';
  if (holdsData(live))
    fail(`this ${manifest.kind} holds data, so ${RECREATE} does not apply; replace it by hand${orWait}`);
  const isRepair = isRepairedByRecreation(manifest, target);
  if (!manifest.recreate && !isRepair) fail(`set ${RECREATE}: "true" to delete the object and create it again`);
  const finalizers = (live.metadata.finalizers as string[] | undefined)?.join(', ');
  if (live.metadata.deletionTimestamp ?? (!manifest.recreate && finalizers)) {
    const obstacle = finalizers ? `it has the finalizer ${finalizers}` : 'it is terminating';
    throw new ClusterError('waiting', `${fields} cannot be changed, and it cannot be recreated while ${obstacle}`);
  }
  // Whoever has put a mandatory object beyond repair could as well mark it to stay.
  const marker = isRepair ? undefined : operatorsProtection(live);
  const protection =
    manifest.prune === false
      ? `its manifest has ${PRUNE}: "false"`
      : (marker ?? othersKeysIn(manifest, target) ?? (await explainOwnedData(attempt.cluster, live)));
  if (protection)
    return resultOf(manifest, 'held', `${fields} cannot be changed, and it is not recreated: ${protection}`);
  const rival = await attempt.findRival();
  if (rival) {
    const reason = `it is recreated once the instance ${rival} has this revision too`;
    return resultOf(manifest, 'deferred', reason, { wait: { on: 'peers' } });
  }

  await attempt.recordCreation(live);
  // In the memo at once, as another instance may be the one that creates it.
  attempt.memo.carried = { uid: live.metadata.uid, metadata: othersMetadataOf(target) };
  await client.delete(live, { replacement });
  const created = await client.create(replacement).catch((error: unknown) => {
    attempt.onUnconfirmed(changeForHistory(attempt, target, replacement));
    throw error;
  });
  const reason = `recreated, as ${fields} cannot be changed`;
  const change = changeForHistory(attempt, target, created);
  return confirmed(
    attempt,
    created,
    resultOf(manifest, 'updated', reason, {
      change,
      recreated: true,
      isRepair: isRepair && target.entry?.manifest === manifest.fingerprint,
    }),
  );
}

/** Puts others' labels and annotations on the object that has taken the place of the one that had them. */
export async function withCarriedMetadata({ client, memo }: Attempt, result: Result): Promise<Result> {
  const { carried } = memo;
  if (!carried) return result;
  const live = isEmpty(carried.metadata) ? undefined : await client.get();
  if (live && live.metadata.uid !== carried.uid) {
    const lacking = Object.entries(carried.metadata).map(([field, map]): [string, JsonObject] => [
      field,
      Object.fromEntries(Object.entries(map).filter(([key]) => valueAt(live.metadata, [field, key]) === undefined)),
    ]);
    await client.patchMetadata(live, Object.fromEntries(lacking));
  }
  memo.carried = undefined;
  return result;
}

/** The server validates before it finds that the name is taken, so 409 means valid. Undefined if we may not ask. */
async function isAcceptedAnew(
  { client, manifest }: Attempt,
  live: KubeObject,
  replacement: KubeObject,
): Promise<boolean | undefined> {
  try {
    await client.previewCreate(replacement);
    return true;
  } catch (error) {
    if (hasCode(error, 409)) return true;
    if (hasCode(error, 403) && !manifest.recreate) return undefined;
    if (hasCode(error, 422) && isTakenByItself(error, live)) return true;
    throw error;
  }
}

function isAcceptedInPlace({ client }: Attempt, live: KubeObject, replacement: KubeObject): Promise<boolean> {
  return client.previewReplace({ ...replacement, metadata: live.metadata }).then(
    () => true,
    (error: unknown) => (hasCode(error, 400, 403, 422) ? false : Promise.reject(error as Error)),
  );
}
