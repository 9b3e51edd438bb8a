import type { Propagation } from '../../kube/client.ts';
import type { Namespaces } from '../../kube/namespaces.ts';
import { isCopy, type Entry } from '../../model/bundle.ts';
import { ClusterError, messageOf } from '../../model/errors.ts';
import { namespaceNamed, type KubeObject } from '../../model/object.ts';
import { decidePrune, pruneOrderOf } from '../../policy/prune/prune.ts';
import type { ObjectClient } from '../../reconcile/cluster/cluster.ts';
import { Dependents } from '../../reconcile/dependents.ts';
import { prune, pruneFailureOf, type Obstacle, type PruneRequest } from '../../reconcile/prune.ts';
import { failureOf, resultOf, type Result } from '../../reconcile/result.ts';
import * as clock from '../../util/clock.ts';
import { groupBy } from '../../util/collections.ts';
import type { Guard, Observed, PrunePass } from './context.ts';

export interface PassOptions extends Omit<
  PrunePass,
  | 'observed'
  | 'due'
  | 'results'
  | 'once'
  | 'order'
  | 'awaitGone'
  | 'readNamespace'
  | 'terminating'
  | 'sparingDependents'
  | 'dependents'
  | 'dropped'
> {
  /** Absent where there is no bundle. */
  namespaces?: Pick<Namespaces, 'active' | 'note'>;
  guards: readonly Guard[];
  findStored: PruneRequest['findStored'];
  renamed: PruneRequest['renamed'];
  /** Why the objects go. */
  reason: string;
  /** How long to wait for finalizers, at most. */
  finalizersMs: number;
  /** The UIDs of the desired objects. An obsolete entry may name one of them under another key. */
  desiredUids: ReadonlySet<string | undefined>;
}

/** A result for each key, or undefined where nothing was left to prune. */
export type PruneResults = Map<string, Result | undefined>;

interface Found extends Observed {
  client: ObjectClient;
}

const FINALIZER_POLL_MS = 250;
// A tenant can keep a copy terminating for ever, so copies are waited for only while some keep going.
const COPY_PATIENCE_MS = 5000;

/** One pass over the obsolete objects: asks the guards, reads what is left, and prunes it stage by stage. */
export async function prunePass(options: PassOptions): Promise<PruneResults> {
  const { cluster, guards, reason, findStored, renamed } = options;
  const bundleName = options.desired().release.name;
  const results: PruneResults = new Map();
  const observed = new Map<string, KubeObject>();
  const due = new Set<string>();
  const found = new Map<string, Found>();
  const terminating = new Set<string>();
  const waits = new Map<string, Promise<void>>();
  const known = new Map<string, unknown>();
  const once = <T>(name: string, work: () => T): T => {
    if (!known.has(name)) known.set(name, work());
    return known.get(name) as T;
  };
  const readNamespace = (name: string): Promise<KubeObject | undefined> =>
    once(`namespace ${name}`, async () => {
      const live = await cluster.read(namespaceNamed(name));
      if (live?.metadata.uid) options.namespaces?.note(name, live);
      return live;
    });

  const left = new Map(options.obsolete);
  const forgotten = await inDeletedNamespaces(options, readNamespace);
  for (const key of forgotten) if (left.delete(key)) results.set(key, undefined);
  const pass: PrunePass = {
    ...options,
    results,
    observed,
    due,
    once,
    readNamespace,
    baseline: options.baseline - forgotten.length,
    order: pruneOrderOf(left),
    terminating,
    sparingDependents: new Set(),
    dependents: new Dependents(cluster),
    dropped: [...left.values()].filter(({ problem }) => !problem?.pod).length,
    async awaitGone(keys) {
      const fresh = keys.filter((key) => !waits.has(key)).flatMap((key) => found.get(key) ?? []);
      const wait = awaitGone(fresh, results, options).then((stuck) => stuck.forEach((key) => terminating.add(key)));
      for (const { key } of fresh) waits.set(key, wait);
      await Promise.all(keys.flatMap((key) => waits.get(key) ?? []));
    },
  };

  const reasonsToKeep = new Map<string, string>();
  for (const guard of guards.filter((candidate) => candidate.before === 'reading')) {
    const obstacles = await Promise.all(
      [...left].map(([key, entry]) => failingClosed(() => guard.check({ key, entry }, pass))),
    );
    for (const [index, [key, entry]] of [...left].entries()) {
      const obstacle = obstacles[index];
      if (obstacle?.outcome === 'orphaned') reasonsToKeep.set(key, reasonsToKeep.get(key) ?? obstacle.reason);
      else if (obstacle && left.delete(key))
        results.set(key, resultOf(entry, obstacle.outcome, obstacle.reason, obstacle));
    }
  }

  async function read(key: string, entry: Entry): Promise<void> {
    const client = await cluster.openInAnyVersion(entry);
    const live = await client?.get();
    if (!client || !live || options.desiredUids.has(live.metadata.uid)) return void results.set(key, undefined);
    found.set(key, { key, entry, live, client });
    observed.set(key, live);
    const stays = decidePrune(entry, live, bundleName, reasonsToKeep.get(key), renamed).action === 'orphan';
    if (live.metadata.deletionTimestamp) results.set(key, undefined);
    else if (!stays) due.add(key);
  }
  // A version that has stopped being served would make its objects look deleted.
  cluster.rediscover(left.values());
  await Promise.all(
    [...left].map(([key, entry]) => read(key, entry).catch((error) => results.set(key, pruneFailureOf(entry, error)))),
  );

  async function findObstacle(object: Observed, action: 'delete' | 'unpatch'): Promise<Obstacle | undefined> {
    for (const guard of guards) {
      if (guard.before === 'reading' || (guard.before === 'deleting' && action !== 'delete')) continue;
      const obstacle = await failingClosed(() => guard.check(object, pass));
      if (obstacle) return obstacle;
    }
    return undefined;
  }
  const stages = groupBy(
    [...found.values()].filter(({ key }) => !results.has(key)),
    ({ key }) => pass.order.stages.get(key)!,
  );
  for (const [, stage] of [...stages].sort(([first], [second]) => first - second)) {
    const pruning = stage.map(async ({ key, entry, live, client }) => {
      const request = { bundleName, entry, client, reason, findStored, renamed, reasonToKeep: reasonsToKeep.get(key) };
      const guarded = {
        ...request,
        findObstacle: (now: KubeObject, action: 'delete' | 'unpatch') =>
          findObstacle({ key, entry, live: now }, action),
        propagation: (): Propagation => (pass.sparingDependents.has(key) ? 'Orphan' : 'Background'),
      };
      results.set(key, await options.pauses.track(prune(guarded, live)));
    });
    await Promise.all(pruning);
  }
  return results;
}

/** The keys of the copies whose namespace is gone or terminating. Each is read, as the cached list may be stale. */
async function inDeletedNamespaces(
  { obsolete, namespaces }: PassOptions,
  readNamespace: PrunePass['readNamespace'],
): Promise<string[]> {
  const doubtful = [...obsolete].filter(
    ([, entry]) => entry.namespaceSelector !== undefined && !namespaces?.active?.has(entry.namespace),
  );
  const areGone = await Promise.all(
    doubtful.map(([, { namespace }]) =>
      readNamespace(namespace).then(
        (live) => !live || live.metadata.deletionTimestamp !== undefined,
        () => false,
      ),
    ),
  );
  return doubtful.filter((_, index) => areGone[index]).map(([key]) => key);
}

async function failingClosed(check: () => ReturnType<Guard['check']>): Promise<Obstacle | undefined> {
  try {
    return await check();
  } catch (error) {
    return { outcome: 'held', reason: `nothing is deleted: ${messageOf(error)}`, next: { state: 'failed', error } };
  }
}

/** Gives the keys of those that stay. */
async function awaitGone(
  found: Found[],
  results: PruneResults,
  { cluster, finalizersMs }: PassOptions,
): Promise<string[]> {
  const { signal } = cluster;
  const wasDeleted = ({ key, entry }: Found): boolean =>
    entry.mode !== 'patch' && (results.get(key)?.outcome ?? 'pruned') === 'pruned';
  let left = found.filter(wasDeleted);
  let progressAt = clock.now();
  for (const endAt = clock.now() + finalizersMs; left.length > 0; await clock.pause(FINALIZER_POLL_MS, signal)) {
    const areThere = await Promise.all(left.map(({ client, live }) => client.isTerminating(live).catch(() => true)));
    if (areThere.includes(false)) progressAt = clock.now();
    left = left.filter((_, index) => areThere[index]);
    const isStalled = left.every(({ entry }) => isCopy(entry)) && clock.now() - progressAt > COPY_PATIENCE_MS;
    if (left.length === 0 || isStalled || signal.aborted || clock.now() > endAt) break;
  }
  for (const { key, entry, live } of left) {
    const finalizers = (live.metadata.finalizers as string[] | undefined)?.join(', ') ?? 'its finalizers';
    const error = new ClusterError('waiting', `it is terminating, and waits for ${finalizers}`);
    results.set(key, { ...failureOf(entry, error), outcome: 'held' });
  }
  return left.map(({ key }) => key);
}
