import { isCopy, type Entry } from '../../model/bundle.ts';
import { describe } from '../../model/object.ts';
import { isChange, isFailure } from '../../model/outcome.ts';
import { hasOwnFinalizer, mayRunController, needsController } from '../../policy/prune/prune.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { groupBy } from '../../util/collections.ts';
import { deferred, held, waitingFor, type Observed, type Obsolete, type PrunePass } from './context.ts';

/** The guards for an object that must outlast another obsolete one. */

/** A copy never holds up another tenant's. */
const mayNeed = (other: Entry, entry: Entry): boolean =>
  !isCopy(other) || !isCopy(entry) || other.namespace === entry.namespace;

/** Outside its namespace, a copy needs only the controller that finalizes it. A tenant's finalizer holds nothing. */
function needsToFinish(key: string, entry: Entry, pass: PrunePass): boolean {
  const [other, live] = [pass.obsolete.get(key)!, pass.observed.get(key)];
  if (!isCopy(other) || other.namespace === entry.namespace) return true;
  return !isCopy(entry) && (!live || hasOwnFinalizer(live));
}

export function awaitsCustomResource({ entry }: Obsolete, pass: PrunePass): Obstacle | undefined {
  if (!mayRunController(entry)) return undefined;
  const byScope = pass.once('deferred resources', () => {
    const resources = [...pass.obsolete].filter(([key, other]) => pass.results.get(key) && needsController(other));
    return groupBy(
      resources.map(([, other]) => other),
      (other) => (isCopy(other) ? other.namespace : ''),
    );
  });
  const candidates = isCopy(entry) ? [byScope.get(''), byScope.get(entry.namespace)] : [...byScope.values()];
  const resource = candidates.find(Boolean)?.[0];
  return resource && deferred(`it stays until ${describe(resource)} is gone`);
}

/** Objects that are `after` this one are pruned in an earlier stage, so their results are known by now. */
export async function awaitsFollowers({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  const followers = (pass.order.followers.get(key) ?? []).filter((other) => mayNeed(pass.obsolete.get(other)!, entry));
  await pass.awaitGone(followers);
  const pending = followers
    .filter((other) => !pass.terminating.has(other) || needsToFinish(other, entry, pass))
    .map((other) => pass.results.get(other))
    .find((result) => result && !isChange(result.outcome));
  return pending && waitingFor(pending, `it stays until ${describe(pending)}, which is after it, is gone`);
}

export async function awaitsFinalizers({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (pass.order.stages.get(key)! < 0) return undefined;
  const stuck = await pass.once('finalizers', async () => {
    if (![...pass.due].some((other) => mayRunController(pass.obsolete.get(other)!))) return [];
    const resources = [...pass.obsolete].filter(([, other]) => needsController(other)).map(([other]) => other);
    await pass.awaitGone(resources);
    return resources.filter((other) => isFailure(pass.results.get(other)?.outcome ?? 'pruned'));
  });
  const resource = stuck.find((other) => needsToFinish(other, entry, pass));
  return resource === undefined
    ? undefined
    : held(`it stays until ${describe(pass.obsolete.get(resource)!)} is gone, which may need it`);
}
