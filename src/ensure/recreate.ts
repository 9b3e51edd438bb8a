import { hasCode, isAdmissionFailure, type ApiError } from '../kube/api-error.ts';
import { unique } from '../model/collections.ts';
import { ClusterError } from '../model/errors.ts';
import { traitsOf } from '../model/kinds.ts';
import { PRUNE, RECREATE } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { isBuiltIn } from '../policy/apf.ts';
import type { Target } from '../policy/decide.ts';
import { withMarks } from '../policy/marks.ts';
import { operatorsProtection } from '../policy/prune.ts';
import { changeOf, confirm, type Attempt } from './attempt.ts';
import { resultOf, type Result } from './result.ts';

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
  if (traitsOf(manifest).holdsData)
    fail(`a ${manifest.kind} holds data, so ${RECREATE} does not apply; replace it by hand`);
  if (!manifest.recreate) fail(`set ${RECREATE}: "true" to delete the object and create it again`);
  if (await isAcceptedInPlace(attempt, live, replacement))
    fail('it conflicts with a field that somebody added; remove that field');

  const protection = manifest.prune === false ? `its manifest has ${PRUNE}: "false"` : operatorsProtection(live);
  if (protection)
    return resultOf(manifest, 'held', `${fields} cannot be changed, and it is not recreated: ${protection}`);
  const [rival] = await rollout.session.state.findRivals(client.manner.signal);
  if (rival)
    return resultOf(manifest, 'deferred', `it is recreated once the instance ${rival} has this revision too`, {
      isUnfinished: true,
    });

  let created = replacement;
  if (!client.manner.dryRun) {
    await rollout.enter(manifest);
    await client.delete(address, live);
    created = await client.applyIfAbsent(address, replacement).catch((error: unknown) => {
      rollout.session.journal.mayHaveOverwritten(manifest, changeOf(target, replacement));
      throw error;
    });
    confirm(attempt, created);
  }
  const details = { change: changeOf(target, created), uid: created.metadata.uid };
  return resultOf(manifest, 'updated', `recreated, as ${fields} cannot be changed`, details);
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
