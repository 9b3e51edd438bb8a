import { describe, keyIn } from '../../model/object.ts';
import { isChange, isFailure } from '../../model/outcome.ts';
import { labelsOfNamespace, matcherOf } from '../../model/selector.ts';
import { describePause } from '../../policy/pause.ts';
import { isMassPrune, mayRunController, needsController } from '../../policy/prune/prune.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { holdsDesiredObject, holdsInventory, holdsObsoleteObject, holdsProtectedObject } from './containers.ts';
import {
  deferred,
  held,
  orphaned,
  resultsOf,
  waitingFor,
  type Guard,
  type Observed,
  type Obsolete,
  type PrunePass,
  type CheckResult,
} from './context.ts';
import { usedByCachedWorkload, usedByObsoleteObject, usedByOrphan, usedByWorkload } from './in-use.ts';

/**
 * An object is deleted only if `decidePrune` allows it, and none of these objects. A guard that cannot find out holds
 * the deletion. Those that cost no request come first, as an object can stay deferred for months.
 */
export const GUARDS = [
  {
    name: 'paused',
    before: 'reading',
    check: ({ key }, { pauses }) => {
      const pause = pauses.of(key);
      return pause && { ...deferred(describePause(pause)), isPaused: true };
    },
  },
  { name: 'no-prune', before: 'reading', check: () => deferred('--no-prune is set') },
  { name: 'keep-objects', before: 'reading', check: () => orphaned('let go with --keep-objects') },
  {
    // What is about to be pruned may be the conversion webhook that a migration needs, or what a recreation replaces.
    name: 'rollout-complete',
    before: 'reading',
    check: (_, { blocked }) =>
      blocked && deferred(`it stays until ${describe(blocked.manifest)} is as the bundle has it`),
  },
  {
    name: 'grace-period',
    before: 'reading',
    check: ({ key }, pass) =>
      pass.isInGracePeriod(key)
        ? deferred('it is pruned once it has been gone for 10s from a bundle that loads')
        : undefined,
  },
  {
    // If a failing object used up the deadline, name that object. Later guards would only report a time-out.
    name: 'deadline',
    before: 'reading',
    check: (object, pass) => (pass.cluster.signal.aborted ? awaitsBundle(object, pass) : undefined),
  },
  { name: 'custom-resources-first', before: 'reading', check: awaitsCustomResource },
  { name: 'used-by-cached-workload', before: 'reading', check: usedByCachedWorkload },
  { name: 'used-by-orphan', before: 'reading', check: usedByOrphan },
  { name: 'namespace-not-selected', before: 'reading', check: isStillSelected },
  { name: 'one-revision', before: 'reading', check: awaitsRival },
  {
    name: 'inventory-writable',
    before: 'reading',
    check: (_, pass) => pass.once('writable', () => pass.checkWritable()).then(() => undefined),
  },
  { name: 'bundle-ensured', before: 'pruning', check: awaitsBundle },
  { name: 'mass-prune', before: 'pruning', check: (_, pass) => pass.once('mass', () => exceedsBudget(pass)) },
  { name: 'finalizers', before: 'pruning', check: awaitsFinalizers },
  { name: 'followers-first', before: 'pruning', check: awaitsFollowers },
  { name: 'holds-inventory', before: 'deleting', check: holdsInventory },
  { name: 'holds-desired-object', before: 'deleting', check: holdsDesiredObject },
  { name: 'holds-obsolete-object', before: 'deleting', check: holdsObsoleteObject },
  { name: 'holds-protected-object', before: 'deleting', check: holdsProtectedObject },
  { name: 'used-by-workload', before: 'deleting', check: usedByWorkload },
  { name: 'used-by-obsolete-object', before: 'deleting', check: usedByObsoleteObject },
] as const satisfies readonly Guard[];

export type GuardName = (typeof GUARDS)[number]['name'];

function awaitsBundle(_: Obsolete, { failed }: PrunePass): Obstacle | undefined {
  return failed && held(`it stays until the whole bundle is ensured, which ${describe(failed.manifest)} is not`);
}

function awaitsCustomResource({ entry }: Obsolete, pass: PrunePass): CheckResult {
  const resource = pass.once('deferred resource', () => resultsOf(pass).find(needsController));
  return resource && mayRunController(entry) ? deferred(`it stays until ${describe(resource)} is gone`) : undefined;
}

async function awaitsRival(_: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const rival = await pass.once('rival', () => pass.findRival());
  return rival === undefined ? undefined : deferred(`it stays until the instance ${rival} has this revision too`);
}

function exceedsBudget(pass: PrunePass): Obstacle | undefined {
  // Count the objects that were not read too, as they may also be due.
  const count = pass.due.size + resultsOf(pass).filter(({ uid }) => uid === undefined).length;
  if (!isMassPrune(count, pass.baseline)) return undefined;
  return held(
    `${count} objects would be deleted from a bundle of ${pass.baseline}: if that is meant, pass --allow-mass-prune`,
  );
}

/** Reads a copy's namespace again, as the cached list may be stale or incomplete. */
async function isStillSelected({ key, entry }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const templates = pass.desired().templates.filter((template) => keyIn(template.key, entry.namespace) === key);
  const namespace = templates.length > 0 ? await pass.readNamespace(entry.namespace) : undefined;
  const labels = namespace && labelsOfNamespace(namespace.metadata);
  const isSelected =
    labels &&
    templates.some(({ namespaceSelector }) =>
      matcherOf(namespaceSelector!, pass.desired().release.stateNamespace)(labels),
    );
  return isSelected
    ? held('its namespace matches the selector, although the list of namespaces did not show it')
    : undefined;
}

/** Objects that are `after` this one are pruned in an earlier stage, so their results are known by now. */
async function awaitsFollowers({ key }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  const followers = pass.order.followers.get(key) ?? [];
  await Promise.all(followers.map((other) => pass.once(`gone ${other}`, () => pass.awaitGone([other]))));
  const pending = followers
    .map((other) => pass.results.get(other))
    .find((result) => result && !isChange(result.outcome));
  return pending && waitingFor(pending, `it stays until ${describe(pending)}, which is after it, is gone`);
}

function awaitsFinalizers({ key }: Observed, pass: PrunePass): CheckResult {
  if (pass.order.stages.get(key)! < 0) return undefined;
  return pass.once('finalizers', async () => {
    if (![...pass.due].some((key) => mayRunController(pass.obsolete.get(key)!))) return undefined;
    await pass.awaitGone([...pass.obsolete].filter(([, entry]) => needsController(entry)).map(([other]) => other));
    const resource = resultsOf(pass).find((result) => isFailure(result.outcome) && needsController(result));
    return resource && held(`it stays until ${describe(resource)} is gone, which may need it`);
  });
}
