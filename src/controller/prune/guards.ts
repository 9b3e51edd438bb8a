import type { DesiredSet } from '../../desired/desired-set.ts';
import { hasCode } from '../../kube/api-error.ts';
import type { Entry, Manifest } from '../../model/bundle.ts';
import { definitionOf, servedApiVersion } from '../../model/crd.ts';
import { describe, isCrd, keyIn, referenceTo, type KubeObject, type Reference } from '../../model/object.ts';
import { isChange, isFailure } from '../../model/outcome.ts';
import { labelsOfNamespace, matcherOf } from '../../model/selector.ts';
import { describePause } from '../../policy/pause.ts';
import { hasOptedOut, strangersProtection } from '../../policy/prune/protection.ts';
import {
  contains,
  isContainer,
  isMassPrune,
  mayRunController,
  needsController,
  type PruneOrder,
} from '../../policy/prune/prune.ts';
import { canBeUsed, canUse, referencesOf, usersOf } from '../../policy/prune/references.ts';
import type { Cluster } from '../../reconcile/cluster/cluster.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import type { Result } from '../../reconcile/result.ts';
import type { Pauses } from '../../state/pauses.ts';
import type { Status } from '../statuses.ts';

export interface Obsolete {
  key: string;
  entry: Entry;
}

export interface Observed extends Obsolete {
  live: KubeObject;
}

/** What the guards know of one pass over the obsolete objects. */
export interface PrunePass {
  cluster: Cluster;
  pauses: Pick<Pauses, 'of' | 'track'>;
  desired(): DesiredSet;
  obsolete: ReadonlyMap<string, Entry>;
  /** The objects that have been read, and those among them that nothing in themselves keeps. */
  observed: ReadonlyMap<string, KubeObject>;
  due: ReadonlySet<string>;
  /** So far. Undefined for an object that is gone. */
  results: ReadonlyMap<string, Result | undefined>;
  /** As the pass began: a desired object that is not ensured, and one that waits for a migration, a recreation or a pause. */
  failed: Status | undefined;
  blocked: Status | undefined;
  /** The number of entries when pruning last completed. */
  baseline: number;
  /** What becomes of an object that another one still uses. After `remove`, nobody would come back for it. */
  whileInUse: 'deferred' | 'orphaned';
  isInGracePeriod(key: string): boolean;
  findRival(): Promise<string | undefined>;
  checkWritable(): Promise<void>;
  order: PruneOrder;
  /** Waits until those of these objects that were deleted are gone, and holds those that stay. */
  awaitGone(keys: readonly string[]): Promise<void>;
  /** Fresh, once for the pass. */
  readNamespace(name: string): Promise<KubeObject | undefined>;
  /** Works something out once for the pass. */
  once<T>(name: string, work: () => T): T;
}

type Verdict = Obstacle | undefined | Promise<Obstacle | undefined>;

/**
 * `reading` guards stop anything from being done. `pruning` ones let an object be orphaned, and `deleting` ones also
 * let a patch be removed.
 */
export type Guard = { name: string } & (
  | { before: 'reading'; check: (object: Obsolete, pass: PrunePass) => Verdict }
  | { before: 'pruning' | 'deleting'; check: (object: Observed, pass: PrunePass) => Verdict }
);

const deferred = (reason: string): Obstacle => ({ outcome: 'deferred', reason });
const held = (reason: string): Obstacle => ({ outcome: 'held', reason });
const orphaned = (reason: string): Obstacle => ({ outcome: 'orphaned', reason });
const inUse = (user: string | undefined, { whileInUse }: PrunePass): Obstacle | undefined =>
  user === undefined ? undefined : { outcome: whileInUse, reason: `${user} still uses it` };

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
    // Past the deadline, the next guards would blame the server for the time that an object has used up.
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

const resultsOf = ({ results }: PrunePass): Result[] => [...results.values()].filter((result) => result !== undefined);

function awaitsBundle(_: Obsolete, { failed }: PrunePass): Obstacle | undefined {
  return failed && held(`it stays until the whole bundle is ensured, which ${describe(failed.manifest)} is not`);
}

function awaitsCustomResource({ entry }: Obsolete, pass: PrunePass): Verdict {
  const resource = pass.once('deferred resource', () => resultsOf(pass).find(needsController));
  return resource && mayRunController(entry) ? deferred(`it stays until ${describe(resource)} is gone`) : undefined;
}

async function awaitsRival(_: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const rival = await pass.once('rival', () => pass.findRival());
  return rival === undefined ? undefined : deferred(`it stays until the instance ${rival} has this revision too`);
}

function exceedsBudget(pass: PrunePass): Obstacle | undefined {
  // What was put off, or could not be read, may be due as well.
  const count = pass.due.size + resultsOf(pass).filter(({ uid }) => uid === undefined).length;
  if (!isMassPrune(count, pass.baseline)) return undefined;
  return held(
    `${count} objects would be deleted from a bundle of ${pass.baseline}: if that is meant, pass --allow-mass-prune`,
  );
}

/** The list of namespaces may be old or incomplete. */
async function isStillSelected({ key, entry }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const templates = pass.desired().templates.filter((template) => keyIn(template.key, entry.namespace) === key);
  const namespace = templates.length > 0 ? await pass.readNamespace(entry.namespace) : undefined;
  const labels = namespace && labelsOfNamespace(namespace.metadata);
  const isSelected = labels && templates.some(({ namespaceSelector }) => matcherOf(namespaceSelector!)(labels));
  return isSelected
    ? held('its namespace matches the selector, although the list of namespaces did not show it')
    : undefined;
}

/** What is `after` it goes in an earlier stage, so those results are known. */
async function awaitsFollowers({ key }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  const followers = pass.order.followers.get(key) ?? [];
  await Promise.all(followers.map((other) => pass.once(`gone ${other}`, () => pass.awaitGone([other]))));
  const pending = followers
    .map((other) => pass.results.get(other))
    .find((result) => result && !isChange(result.outcome));
  const wait = pending?.outcome === 'deferred' ? deferred : held;
  return pending && wait(`it stays until ${describe(pending)}, which is after it, is gone`);
}

function awaitsFinalizers({ key }: Observed, pass: PrunePass): Verdict {
  if (pass.order.stages.get(key)! < 0) return undefined;
  return pass.once('finalizers', async () => {
    if (![...pass.due].some((key) => mayRunController(pass.obsolete.get(key)!))) return undefined;
    await pass.awaitGone([...pass.obsolete].filter(([, entry]) => needsController(entry)).map(([other]) => other));
    const resource = resultsOf(pass).find((result) => isFailure(result.outcome) && needsController(result));
    return resource && held(`it stays until ${describe(resource)} is gone, which may need it`);
  });
}

function holdsInventory({ entry: { kind, name } }: Observed, pass: PrunePass): Verdict {
  const isStateNamespace = kind === 'Namespace' && name === pass.desired().release.stateNamespace;
  return isStateNamespace ? held("it holds the bundle's inventory") : undefined;
}

function holdsDesiredObject({ live }: Observed, pass: PrunePass): Verdict {
  const content = isContainer(live) ? pass.desired().manifests.find((manifest) => contains(live, manifest)) : undefined;
  return content && held(`deleting it would delete ${describe(content)}, which is still in the bundle`);
}

/** Contents are pruned in an earlier stage, unless `after` has moved the container up. */
function holdsObsoleteObject({ live }: Observed, pass: PrunePass): Verdict {
  if (!isContainer(live)) return undefined;
  const later = [...pass.obsolete].find(([key, entry]) => !pass.results.has(key) && contains(live, entry))?.[1];
  if (later) return held(`it stays until ${describe(later)}, which it holds, has been pruned`);
  const staying = resultsOf(pass).filter((result) => result.outcome !== 'pruned' && contains(live, result));
  const orphan = staying.find(({ outcome }) => outcome === 'orphaned');
  if (orphan) return orphaned(`deleting it would delete ${describe(orphan)}, which stays`);
  const [pending] = staying;
  const wait = pending?.outcome === 'deferred' ? deferred : held;
  return pending && wait(`it stays until ${describe(pending)}, which it holds, has been pruned`);
}

async function holdsProtectedObject({ entry, live }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (!isContainer(live)) return undefined;
  if (isCrd(live) && !servedApiVersion(definitionOf(live)))
    return orphaned('it serves no version in which to look for its objects');
  const orphan = await findOrphan(entry, pass, () => true);
  if (orphan) return orphaned(`deleting it would delete ${describe(orphan)}, which was orphaned`);
  const protectionOf = (content: KubeObject): string | undefined =>
    content.metadata.deletionTimestamp ? undefined : strangersProtection(content, pass.desired().release.name);
  const content = await pass.cluster.findIn(live, (candidate) => protectionOf(candidate) !== undefined);
  return (
    content && orphaned(`deleting it would delete ${describe(referenceTo(content))}, which ${protectionOf(content)}`)
  );
}

async function usedByOrphan({ key, entry }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const orphan = isContainer(entry) ? undefined : await findOrphan(entry, pass, (live) => referencesOf(live).has(key));
  return inUse(orphan && describe(orphan), pass);
}

/** One that may not be read is taken to pass the test. */
async function findOrphan(
  { orphans = [] }: Entry,
  { cluster }: PrunePass,
  test: (live: KubeObject) => boolean,
): Promise<Reference | undefined> {
  for (const orphan of orphans) {
    try {
      const live = await cluster.read(orphan);
      if (live && !live.metadata.deletionTimestamp && test(live)) return orphan;
    } catch (error) {
      if (hasCode(error, 403)) return orphan;
      throw error;
    }
  }
  return undefined;
}

async function usedByCachedWorkload({ key }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const users = pass.once('cached users', () =>
    usersAmong(pass.desired().manifests, (manifest) => pass.cluster.peek(manifest)),
  );
  return inUse((await users).get(key), pass);
}

async function usedByWorkload({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (!canBeUsed(entry)) return undefined;
  const isNear = (manifest: Manifest): boolean =>
    (!entry.namespace || manifest.namespace === entry.namespace) && canUse(manifest);
  const users = pass.once(`users in ${entry.namespace}`, () =>
    usersAmong(pass.desired().manifests.filter(isNear), (manifest) => pass.cluster.read(manifest)),
  );
  return inUse((await users).get(key), pass);
}

/** For each key, a desired object that refers to it because of something that the operator has kept. */
async function usersAmong(
  manifests: readonly Manifest[],
  read: (manifest: Manifest) => KubeObject | undefined | Promise<KubeObject | undefined>,
): Promise<Map<string, string>> {
  const lives = await Promise.all(manifests.map(async (manifest) => read(manifest)));
  const users = new Map<string, string>();
  for (const [index, manifest] of manifests.entries()) {
    const live = lives[index];
    if (!live) continue;
    const declared = manifest.tier === 'suggested' && hasOptedOut(live) ? new Set() : referencesOf(manifest.body);
    for (const key of referencesOf(live)) if (!declared.has(key)) users.set(key, describe(manifest));
  }
  return users;
}

/** By one that has left the bundle too, but stays in the cluster for now or for good. */
async function usedByObsoleteObject({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  const { users, unread } = await pass.once(`staying at stage ${pass.order.stages.get(key)}`, async () => {
    const { observed, results, due } = pass;
    const stays = (other: string): boolean =>
      results.has(other) ? (results.get(other)?.outcome ?? 'pruned') !== 'pruned' : !due.has(other);
    const unobserved = [...results].flatMap(([other, result]) =>
      result && !observed.has(other) && result.kind !== 'ConfigMap' ? [result] : [],
    );
    const postponed = await Promise.all(
      unobserved.filter(({ outcome }) => outcome === 'deferred').map((result) => pass.cluster.read(result)),
    );
    const staying = [...[...observed].filter(([other]) => stays(other)).map(([, live]) => live), ...postponed];
    return {
      users: usersOf(
        staying.filter((live) => live !== undefined),
        observed,
      ),
      unread: unobserved.find(({ outcome }) => isFailure(outcome)),
    };
  });
  if (users.has(key) || !unread || !canBeUsed(entry)) return inUse(users.get(key), pass);
  return held(`it stays until ${describe(unread)}, which may use it, has been pruned`);
}
