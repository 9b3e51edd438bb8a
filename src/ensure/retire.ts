import { hasCode, isStale } from '../kube/api-error.ts';
import { preconditionsOf, type Address, type Client } from '../kube/client.ts';
import type { Entry } from '../model/bundle.ts';
import { groupBy } from '../util/collections.ts';
import { ClusterError } from '../model/errors.ts';
import { labelOf, managerOf } from '../model/names.ts';
import { describe, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { redactMessage } from '../observe/redact.ts';
import { contentOf } from '../policy/content.ts';
import { released } from '../policy/take-ownership.ts';
import { marksPatch, type Marks } from '../policy/marks.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import { contains, decidePrune, isContainer, mayRunController, needsController } from '../policy/prune.ts';
import { pruneStageOf, withOrphan, type PruneDecision } from '../policy/prune.ts';
import { canBeUsed, referencesOf, usersOf } from '../policy/references.ts';
import type { Inventory } from '../state/inventory.ts';
import { masked } from './attempt.ts';
import type { Connection } from './connection.ts';
import { findOrphanNeeding, findProtectedContent, readObject } from './dependents.ts';
import { failureOf, resultOf, type Result } from './result.ts';
import * as clock from '../util/clock.ts';

export interface Retirement {
  connection: Connection;
  inventory: Inventory;
  bundleName: string;
  /** Why the objects go. */
  reason: string;
  keepObjects?: boolean;
  /** What becomes of an object that another one still uses. After `remove`, nobody would come back for it. */
  whileInUse: 'deferred' | 'orphaned';
  /** How long to wait for finalizers, at most. */
  finalizersMs: number;
  clientFor: (seenAt: number) => Client;
  /** Runs one request, or tries it until it works. */
  persist: <T>(attempt: () => Promise<T>) => Promise<T>;
  /** Why no deletion may go ahead, given how many are due. */
  holdAll: (count: number) => string | undefined;
  holdOne?: (live: KubeObject) => string | undefined;
  /** What has left the bundle too, and is not due. */
  postponed?: Reference[];
  /** Describes an object of the bundle that uses this one. */
  findUser?: (key: string) => Promise<string | undefined>;
  /** Whether the object is in the bundle after all, under another name for the same thing. */
  isStillWanted?: (live: KubeObject) => boolean;
}

interface Found {
  key: string;
  entry: Entry;
  address: Address;
  live: KubeObject;
  seenAt: number;
}

/** A result for each key, or undefined where nothing was left to retire. */
type Results = Map<string, Result | undefined>;
type Obstacle = { outcome: 'deferred' | 'held' | 'orphaned'; reason: string };

const FINALIZER_POLL_MS = 250;

/** The one path out of the cluster, for pruning and for `remove`. The caller saves the inventory. */
export async function retire(how: Retirement, entries: ReadonlyMap<string, Entry>): Promise<Results> {
  const results: Results = new Map();
  // A version that has stopped being served would make its objects look deleted.
  for (const { apiVersion } of entries.values()) how.connection.discovery.forget(apiVersion);
  const present: Found[] = [];
  await Promise.all(
    [...entries].map(async ([key, entry]) => {
      try {
        const found = await how.persist(() => find(how, key, entry));
        if (found) present.push(found);
        else results.set(key, undefined);
      } catch (error) {
        results.set(key, refusalOf(entry, error));
      }
    }),
  );

  const due = present.filter(
    (found) => !found.live.metadata.deletionTimestamp && fateOf(how, found).action !== 'orphan',
  );
  // What could not be looked at may be due as well.
  const unread = [...results.values()].filter((result) => result !== undefined);
  let hold = how.holdAll(due.length + unread.length);
  const stages = [...groupBy(present, ({ live }) => pruneStageOf(live))].sort(([left], [right]) => left - right);
  const unfinished: Found[] = [];
  for (const [, stage] of stages) {
    if (
      !hold &&
      due.some((found) => !results.has(found.key) && mayRunController(found.live)) &&
      !stage.some(goesFirst)
    ) {
      hold = await awaitFinalizers(how, unfinished.splice(0), results);
    }
    let users: Promise<Map<string, string>> | undefined;
    const findUser = async (key: string): Promise<string | undefined> =>
      (await (users ??= findLeavingUsers(how, present, results))).get(key);
    await Promise.all(
      stage.map(async (found) => {
        const result = await retireWithSecondLook(
          how,
          found,
          (current) => obstacleTo(how, current, results, findUser),
          hold,
        );
        results.set(found.key, result);
        if (needsController(found.live)) unfinished.push(found);
      }),
    );
  }

  for (const [key, result] of results) {
    if (!result || result.outcome === 'pruned' || result.outcome === 'orphaned') how.inventory.note(key, null);
  }
  return results;
}

const goesFirst = ({ live }: Found): boolean => pruneStageOf(live) < 0;

function fateOf({ bundleName, keepObjects }: Retirement, { entry, live }: Found): PruneDecision {
  return decidePrune(entry, live, bundleName, keepObjects ? 'let go with --keep-objects' : undefined);
}

async function find(how: Retirement, key: string, entry: Entry): Promise<Found | undefined> {
  const resource = await how.connection.discovery.findInAnyVersion(entry);
  if (!resource) return undefined;
  const address = { resource, namespace: entry.namespace, name: entry.name };
  const live = await how.clientFor(-Infinity).get(address);
  if (!live || how.isStillWanted?.(live)) return undefined;
  return { key, entry, address, live, seenAt: clock.now() };
}

/** Who needs what, among the objects that have left the bundle but stay in the cluster for now or for good. */
async function findLeavingUsers(how: Retirement, present: Found[], results: Results): Promise<Map<string, string>> {
  const reader = { client: how.clientFor(-Infinity), discovery: how.connection.discovery };
  const postponed = (how.postponed ?? []).filter(({ kind }) => kind !== 'ConfigMap');
  const lives = await Promise.all(postponed.map((reference) => how.persist(() => readObject(reader, reference))));
  const stays = (found: Found): boolean =>
    results.has(found.key)
      ? (results.get(found.key)?.outcome ?? 'pruned') !== 'pruned'
      : fateOf(how, found).action === 'orphan';
  const staying = [...present.filter(stays).map(({ live }) => live), ...lives.filter((live) => live !== undefined)];
  return usersOf(staying, new Map(present.map(({ key, live }) => [key, live])));
}

/** Waits until custom resources are gone, and says why their controller must stay if they are not. */
async function awaitFinalizers(how: Retirement, resources: Found[], results: Results): Promise<string | undefined> {
  const client = how.clientFor(-Infinity);
  const { signal, dryRun } = client.options;
  const isDeleted = ({ key }: Found): boolean => (results.get(key)?.outcome ?? 'pruned') === 'pruned';
  let left = dryRun ? [] : resources.filter(isDeleted);
  for (const endAt = clock.now() + how.finalizersMs; left.length > 0; await clock.pause(FINALIZER_POLL_MS, signal)) {
    const now = await Promise.all(left.map(({ address, live }) => client.get(address, 'metadata').catch(() => live)));
    left = left.filter(({ live }, index) => now[index]?.metadata.uid === live.metadata.uid);
    if (left.length === 0 || signal.aborted || clock.now() > endAt) break;
  }
  for (const { key, entry, live } of left) {
    const finalizers = (live.metadata.finalizers as string[] | undefined)?.join(', ') ?? 'its finalizers';
    const error = new ClusterError('waiting', `it is terminating, and waits for ${finalizers}`);
    results.set(key, { ...failureOf(entry, error), outcome: 'held' });
  }
  const blocking = [...results.values()].find(
    (result) => result && isFailure(result.outcome) && needsController(result),
  );
  return blocking && `it stays until ${describe(blocking)} is gone, which may need it`;
}

/** What speaks against a deletion, beyond the object itself. It is asked just before, when its dependents are done with. */
async function obstacleTo(
  how: Retirement,
  { key, live }: Found,
  results: Results,
  findUser: (key: string) => Promise<string | undefined>,
): Promise<Obstacle | undefined> {
  const reader = { client: how.clientFor(-Infinity), discovery: how.connection.discovery };
  const held = how.holdOne?.(live);
  if (held) return { outcome: 'held', reason: held };
  const entry = how.inventory.entry(key)!;

  if (isContainer(live)) {
    const takes = (subject: string): Obstacle => ({
      outcome: 'orphaned',
      reason: `deleting it would delete ${subject}`,
    });
    const contents = [...how.inventory.entries()].filter(([, other]) => contains(live, other));
    const outcomeOf = (other: string): string =>
      results.has(other) ? (results.get(other)?.outcome ?? 'pruned') : 'deferred';
    const orphan = contents.find(([other]) => outcomeOf(other) === 'orphaned')?.[1];
    if (orphan) return takes(`${describe(orphan)}, which stays`);
    const pending = contents.find(([other]) => outcomeOf(other) !== 'pruned');
    if (pending) {
      const outcome = outcomeOf(pending[0]) === 'deferred' ? 'deferred' : 'held';
      return { outcome, reason: `it stays until ${describe(pending[1])}, which it holds, has been pruned` };
    }
    const earlier = await findOrphanNeeding(reader, key, entry, live);
    if (earlier) return takes(`${describe(earlier)}, which was orphaned`);
    const pruned = new Set(
      [...results.values()].filter((result) => result?.outcome === 'pruned').map((result) => result?.uid),
    );
    const stranger = await findProtectedContent(
      reader,
      how.bundleName,
      live,
      reader.client.options.dryRun ? pruned : new Set(),
    );
    return stranger ? takes(stranger) : undefined;
  }

  const orphan = await findOrphanNeeding(reader, key, entry);
  const user = orphan ? describe(orphan) : ((await how.findUser?.(key)) ?? (await findUser(key)));
  const unread = [...results.values()].find((other) => other?.error && !other.uid && other.kind !== 'ConfigMap');
  if (!user && unread && canBeUsed(live))
    return { outcome: 'held', reason: `it stays until ${describe(unread)}, which may use it, has been pruned` };
  return user ? { outcome: how.whileInUse, reason: `${user} still uses it` } : undefined;
}

async function retireWithSecondLook(
  how: Retirement,
  first: Found,
  findObstacle: (found: Found) => Promise<Obstacle | undefined>,
  hold: string | undefined,
): Promise<Result | undefined> {
  let sighting: Found | undefined = first;
  const attempt = async (): Promise<Result | undefined> => {
    const current = sighting ?? (await find(how, first.key, first.entry));
    sighting = undefined;
    return current && !current.live.metadata.deletionTimestamp
      ? retireOne(how, current, findObstacle, hold)
      : undefined;
  };
  const withSecondLook = (): Promise<Result | undefined> =>
    attempt().catch((error: unknown) =>
      isStale(error) || hasCode(error, 404) ? attempt() : Promise.reject(error as Error),
    );
  // A hold needs no request, so it is reported after the deadline too.
  if (hold && !first.live.metadata.deletionTimestamp && fateOf(how, first).action !== 'orphan') {
    return resultOf(first.entry, 'held', hold, { uid: first.live.metadata.uid });
  }
  return how.persist(withSecondLook).catch((error) => refusalOf(first.entry, error, first.live));
}

async function retireOne(
  how: Retirement,
  found: Found,
  findObstacle: (found: Found) => Promise<Obstacle | undefined>,
  hold: string | undefined,
): Promise<Result> {
  const { entry, address, live, seenAt } = found;
  const { bundleName, inventory } = how;
  const client = how.clientFor(seenAt);
  const fate = fateOf(how, found);
  const { uid } = live.metadata;
  const unlabelled: Marks = { labels: { [labelOf(bundleName)]: null }, annotations: {}, owner: undefined };

  async function letGo(object: KubeObject, marks: Marks): Promise<void> {
    const manager = managerOf(bundleName);
    const managedFields = released(object, manager);
    const metadata = marksPatch(object, marks, manager);
    const isManaged = object.metadata.managedFields?.some((fields) => fields.manager === manager);
    if (metadata || isManaged)
      await client.patchAsRead(address, object, { metadata: { ...metadata, ...(isManaged && { managedFields }) } });
  }

  async function orphan(reason: string, marks = unlabelled): Promise<Result> {
    await letGo(live, marks);
    const namespace = keyOf({ apiVersion: 'v1', kind: 'Namespace', namespace: '', name: entry.namespace });
    for (const key of [namespace, ...referencesOf(live)]) {
      const needed = inventory.entry(key);
      if (needed) inventory.note(key, withOrphan(needed, entry));
    }
    return resultOf(entry, 'orphaned', reason, { uid });
  }

  if (fate.action === 'orphan') return orphan(fate.reason, fate.marks);
  if (hold) return resultOf(entry, 'held', hold, { uid });

  const { ours } = surveyOwnership(live, bundleName, entry.mode);
  const before = contentOf(live, ours);
  if (fate.action === 'delete') {
    const obstacle = await findObstacle(found);
    if (obstacle?.outcome === 'orphaned') return orphan(obstacle.reason);
    if (obstacle) return resultOf(entry, obstacle.outcome, obstacle.reason, { uid });
    await client.delete(address, live);
    return resultOf(entry, 'pruned', how.reason, { uid, change: masked(live, { before, after: undefined }) });
  }

  const { apiVersion, kind, metadata } = live;
  const nothing = {
    apiVersion,
    kind,
    metadata: { name: metadata.name, namespace: metadata.namespace, ...preconditionsOf(live) },
  };
  try {
    const unpatched = await client.apply(address, nothing);
    await letGo(unpatched, unlabelled);
    const change = masked(live, { before, after: contentOf(unpatched, ours) });
    return resultOf(entry, 'pruned', `${how.reason}, so the patch's fields go`, { uid, change });
  } catch (error) {
    if (!hasCode(error, 400, 422) || isStale(error)) throw error;
    return orphan(`the server refuses to remove the patch's fields: ${redactMessage(error.message, [live])}`);
  }
}

function refusalOf(entry: Entry, error: unknown, live?: KubeObject): Result {
  const failure = failureOf(entry, error);
  const reason = `cannot prune it: ${redactMessage(failure.reason, [live])}`;
  return { ...failure, outcome: hasCode(error, 403) ? 'held' : 'failed', reason };
}
