import { isCopy } from '../../model/bundle.ts';
import { describe, keyIn } from '../../model/object.ts';
import { labelsOfNamespace, matcherOf } from '../../model/selector.ts';
import { describePause } from '../../policy/pause.ts';
import { isMassPrune, isWholeBundle } from '../../policy/prune/prune.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { holdsDesiredObject, holdsInventory, holdsObsoleteObject, holdsProtectedObject } from './containers.ts';
import { affecting, deferred, held, orphaned, type Guard, type Obsolete, type PrunePass } from './context.ts';
import { boundByCopy } from './copies.ts';
import { hasAddedKeys, ownsData } from './data.ts';
import { awaitsCustomResource, awaitsFinalizers, awaitsFollowers } from './finalizers.ts';
import { usedByCachedWorkload, usedByObsoleteObject, usedByOrphan, usedByWorkload } from './in-use.ts';
import { grantsToWaiting } from './permissions.ts';
import { usedByKnownPod, usedByPod } from './pods.ts';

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
    check: awaitsRollout,
  },
  {
    name: 'grace-period',
    before: 'reading',
    check: ({ key }, pass) =>
      pass.isInGracePeriod(key)
        ? deferred('it is pruned once it has been gone for 10s from a bundle that loads')
        : undefined,
  },
  // These two come before reading, so that the wrong files orphan nothing either.
  { name: 'empty-file', before: 'reading', check: hasEmptyFile },
  { name: 'mass-prune', before: 'reading', check: dropsWholeBundle },
  {
    // If a failing object used up the deadline, name that object. Later guards would only report a time-out.
    name: 'deadline',
    before: 'reading',
    check: (object, pass) => (pass.cluster.signal.aborted ? awaitsBundle(object, pass) : undefined),
  },
  { name: 'custom-resources-first', before: 'reading', check: awaitsCustomResource },
  { name: 'used-by-cached-workload', before: 'reading', check: usedByCachedWorkload },
  { name: 'used-by-orphan', before: 'reading', check: usedByOrphan },
  { name: 'used-by-known-pod', before: 'reading', check: usedByKnownPod },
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
  { name: 'has-added-keys', before: 'deleting', check: hasAddedKeys },
  { name: 'used-by-workload', before: 'deleting', check: usedByWorkload },
  { name: 'used-by-obsolete-object', before: 'deleting', check: usedByObsoleteObject },
  { name: 'bound-by-copy', before: 'deleting', check: boundByCopy },
  { name: 'grants-to-waiting-workload', before: 'deleting', check: grantsToWaiting },
  { name: 'used-by-pod', before: 'deleting', check: usedByPod },
  { name: 'owns-data', before: 'deleting', check: ownsData },
] as const satisfies readonly Guard[];

export type GuardName = (typeof GUARDS)[number]['name'];

function awaitsRollout({ entry }: Obsolete, pass: PrunePass): Obstacle | undefined {
  const blocked = affecting(entry, pass.blocked);
  return blocked && deferred(`it stays until ${describe(blocked.manifest)} is as the bundle has it`);
}

function awaitsBundle({ entry }: Obsolete, pass: PrunePass): Obstacle | undefined {
  const failed = affecting(entry, pass.failed)?.manifest;
  const scope = failed && isCopy(failed) ? 'every copy in its namespace' : 'the whole bundle';
  return failed && held(`it stays until ${scope} is ensured, which ${describe(failed)} is not`);
}

function hasEmptyFile(_: Obsolete, pass: PrunePass): Obstacle | undefined {
  const [file] = pass.desired().release.emptyFiles ?? [];
  if (file === undefined) return undefined;
  return held(`${file} is empty, as a failed render leaves it: fill it, delete it, or put a comment in it`);
}

function dropsWholeBundle(_: Obsolete, { dropped, baseline }: PrunePass): Obstacle | undefined {
  if (!isWholeBundle(dropped, baseline)) return undefined;
  return held(`all ${baseline} objects have left the bundle: check the path, or pass --allow-mass-prune`);
}

async function awaitsRival(_: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const rival = await pass.once('rival', () => pass.findRival());
  return rival === undefined ? undefined : deferred(`it stays until the instance ${rival} has this revision too`);
}

function exceedsBudget(pass: PrunePass): Obstacle | undefined {
  // Count the objects that were not read too, as they may also be due.
  const unread = [...pass.results].filter(([, result]) => result && result.uid === undefined).map(([key]) => key);
  // What has waited for a pod was counted in an earlier pass.
  const count = [...pass.due, ...unread].filter((key) => !pass.obsolete.get(key)!.problem?.pod).length;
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
