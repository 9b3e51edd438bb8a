import type { DesiredSet } from '../../desired/desired-set.ts';
import { hasCode } from '../../kube/api-error.ts';
import type { Entry } from '../../model/bundle.ts';
import type { KubeObject, Reference } from '../../model/object.ts';
import type { PruneOrder } from '../../policy/prune/prune.ts';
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

export type CheckResult = Obstacle | undefined | Promise<Obstacle | undefined>;

/**
 * `reading` guards stop anything from being done. `pruning` ones let an object be orphaned, and `deleting` ones also
 * let a patch be removed.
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

export const resultsOf = ({ results }: PrunePass): Result[] =>
  [...results.values()].filter((result) => result !== undefined);

/** One that may not be read is taken to pass the test. */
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
