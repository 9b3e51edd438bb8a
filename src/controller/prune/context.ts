import type { DesiredSet } from '../../desired/desired-set.ts';
import { hasCode } from '../../kube/api-error.ts';
import type { Entry, Manifest } from '../../model/bundle.ts';
import type { KubeObject, Reference } from '../../model/object.ts';
import type { PruneOrder } from '../../policy/prune/prune.ts';
import type { Cluster } from '../../reconcile/cluster/cluster.ts';
import type { Dependents } from '../../reconcile/dependents.ts';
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

/** Copies are under their namespace, as they hold up pruning only there. The rest are under the empty string. */
export type ByScope = ReadonlyMap<string, readonly Status[]>;

/** What the guards know of one pass over the obsolete objects. */
export interface PrunePass {
  cluster: Cluster;
  pauses: Pick<Pauses, 'of' | 'track'>;
  desired(): DesiredSet;
  obsolete: ReadonlyMap<string, Entry>;
  /** The objects that have been read. */
  observed: ReadonlyMap<string, KubeObject>;
  /** The keys of those among them that `decidePrune` would not orphan. */
  due: ReadonlySet<string>;
  /** The results so far. Undefined for an object that is gone. */
  results: ReadonlyMap<string, Result | undefined>;
  /** The keys of those that were deleted, and still waited for finalizers when `awaitGone` gave up. */
  terminating: ReadonlySet<string>;
  /** The keys of those to delete without their dependents, as not all of these can be seen. */
  sparingDependents: Set<string>;
  dependents: Dependents;
  /** The desired objects that were not ensured when the pass began. */
  failed: ByScope;
  /** The desired objects that were waiting for a migration, a recreation, a pause or `after` when the pass began. */
  blocked: ByScope;
  /** Those that were waiting for a conflict. That can take months, so only a new one counts as `blocked` too. */
  waitingForConflict: readonly Manifest[];
  /** How many objects have left the bundle since pruning last completed. */
  dropped: number;
  /** The number of entries when pruning last completed. */
  baseline: number;
  /** The outcome for an object that another one still uses. `remove` orphans it, as no later pass will come. */
  whileInUse: 'deferred' | 'orphaned';
  isInGracePeriod(key: string): boolean;
  /** The manifest that the object last followed, if that is still stored. */
  lastManifestOf(entry: Entry): Promise<KubeObject | undefined>;
  findRival(): Promise<string | undefined>;
  checkWritable(): Promise<void>;
  order: PruneOrder;
  /** Waits until those of these objects that were deleted are gone, and holds those that stay. */
  awaitGone(keys: readonly string[]): Promise<void>;
  /** Reads from the server, once per pass. */
  readNamespace(name: string): Promise<KubeObject | undefined>;
  /** Memoizes `work` under `name` for this pass. */
  once<T>(name: string, work: () => T): T;
}

export type CheckResult = Obstacle | undefined | Promise<Obstacle | undefined>;

/**
 * `before` says when a guard runs. `reading`: before the object is read, so it can stop any action. `pruning`: before a
 * deletion or the removal of a patch, but not before orphaning. `deleting`: before a deletion only.
 */
export type Guard = { name: string } & (
  | { before: 'reading'; check: (object: Obsolete, pass: PrunePass) => CheckResult }
  | { before: 'pruning' | 'deleting'; check: (object: Observed, pass: PrunePass) => CheckResult }
);

export const deferred = (reason: string): Obstacle => ({ outcome: 'deferred', reason });
export const held = (reason: string): Obstacle => ({ outcome: 'held', reason });
export const orphaned = (reason: string): Obstacle => ({ outcome: 'orphaned', reason });

/** Waiting for an object that is only deferred is no failure. */
export const waitingFor = (pending: Result, reason: string): Obstacle =>
  pending.outcome === 'deferred' ? deferred(reason) : held(reason);

/** The first of these that holds up the pruning of the entry. */
export const affecting = ({ namespace }: Entry, statuses: ByScope): Status | undefined =>
  (statuses.get('') ?? statuses.get(namespace))?.[0];

/** Whether an obsolete object is still there after this pass, as far as that is known yet. */
export const stays = (key: string, { results, due }: PrunePass): boolean =>
  results.has(key) ? (results.get(key)?.outcome ?? 'pruned') !== 'pruned' : !due.has(key);

export const resultsOf = ({ results }: PrunePass): Result[] =>
  [...results.values()].filter((result) => result !== undefined);

/**
 * The first of an entry's orphans that exists and passes the test. Fails closed: a forbidden read counts as a match.
 */
export async function findOrphan(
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
