import { hasCode, isAdmissionFailure, type ApiError } from '../kube/api-error.ts';
import { unique } from '../util/collections.ts';
import { ClusterError } from '../model/errors.ts';
import type { Path } from '../util/json.ts';
import { PRUNE, RECREATE } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { isBuiltIn } from '../policy/apf.ts';
import type { Target } from '../policy/target.ts';
import { withMarks } from '../policy/marks.ts';
import { holdsData, operatorsProtection } from '../policy/protection.ts';
import { changeOf, confirm, withAdmission, type Attempt } from './attempt.ts';
import { resultOf, type Result } from './result.ts';
import * as clock from '../util/clock.ts';

// Time for another instance to record an object that it has just created.
const PEER_RECORDS_MS = 1000;

/** After a 422, which may mean an invalid manifest or an immutable field: explains it, or deletes and creates. */
export async function recreate(attempt: Attempt, target: Target, refusal: ApiError): Promise<Result> {
  const { rollout, manifest, address, client } = attempt;
  const { live } = target;
  // A policy that forbids an update must not be got round by a deletion.
  if (manifest.mode === 'patch' || isBuiltIn(live) || isAdmissionFailure(refusal.message)) throw refusal;

  const replacement = withMarks(manifest.body, target.marks);
  const isValid = await isAcceptedAnew(attempt, replacement);
  if (!isValid && (manifest.recreate || !/immutable|cannot change|may not be changed/.test(refusal.message)))
    throw refusal;

  const fields = unique(refusal.causes.flatMap(({ field }) => field ?? [])).join(', ') || 'a field';
  const fail = (wayOut: string): never => {
    throw new ClusterError('terminal', `${fields} cannot be changed: ${wayOut}`, { cause: refusal });
  };
  if (holdsData(live)) fail(`this ${manifest.kind} holds data, so ${RECREATE} does not apply; replace it by hand`);
  if (!manifest.recreate) fail(`set ${RECREATE}: "true" to delete the object and create it again`);
  if (await isAcceptedInPlace(attempt, live, replacement))
    fail('it conflicts with a field that somebody added; remove that field');

  const protection = manifest.prune === false ? `its manifest has ${PRUNE}: "false"` : operatorsProtection(live);
  if (protection)
    return resultOf(manifest, 'held', `${fields} cannot be changed, and it is not recreated: ${protection}`);
  const [rival] = await rollout.session.state.findRivals(client.options.signal);
  if (rival)
    return resultOf(manifest, 'deferred', `it is recreated once the instance ${rival} has this revision too`, {
      isUnfinished: true,
    });

  let created = replacement;
  let mutated: Path[] = [];
  if (!client.options.dryRun) {
    await checkNotJustCreated(attempt, live);
    await rollout.enter(manifest);
    await client.delete(address, live);
    created = await client.applyIfAbsent(address, replacement).catch((error: unknown) => {
      rollout.session.journal.mayHaveOverwritten(manifest, changeOf(target, replacement));
      throw error;
    });
    mutated = confirm(attempt, created);
    await shareCreation(attempt, mutated);
  }
  const details = { change: changeOf(target, created), uid: created.metadata.uid };
  return withAdmission(resultOf(manifest, 'updated', `recreated, as ${fields} cannot be changed`, details), mutated);
}

/** Without the entry, other instances would take what admission made of a new object for a reason to recreate it. */
export async function shareCreation({ rollout, manifest }: Attempt, mutated: readonly Path[]): Promise<void> {
  if (manifest.recreate && mutated.length > 0 && !rollout.caretakerOf) await rollout.commit().catch(() => undefined);
}

async function checkNotJustCreated({ rollout, manifest, entry, client }: Attempt, live: KubeObject): Promise<void> {
  const { inventory } = rollout.session.state;
  if (entry?.uid === live.metadata.uid) return;
  await clock.sleep(PEER_RECORDS_MS, client.options.signal);
  await inventory.refresh();
  if (inventory.entry(manifest.key)?.uid === live.metadata.uid)
    throw new ClusterError('transient', 'another instance has just created it');
}

/** The server validates before it finds that the name is taken, so 409 means valid. Undefined if we may not ask. */
async function isAcceptedAnew(
  { client, address, manifest }: Attempt,
  replacement: KubeObject,
): Promise<boolean | undefined> {
  try {
    await client.with({ dryRun: true }).post({ resource: address.resource, namespace: address.namespace }, replacement);
    return true;
  } catch (error) {
    if (hasCode(error, 409)) return true;
    if (hasCode(error, 403) && !manifest.recreate) return undefined;
    throw error;
  }
}

function isAcceptedInPlace({ client, address }: Attempt, live: KubeObject, replacement: KubeObject): Promise<boolean> {
  return client
    .with({ dryRun: true })
    .replace(address, { ...replacement, metadata: live.metadata })
    .then(
      () => true,
      (error: unknown) => (hasCode(error, 422) ? false : Promise.reject(error as Error)),
    );
}
