import { hasCode, isStale } from '../kube/api-error.ts';
import { preconditionsOf, type Address, type Client } from '../kube/client.ts';
import type { Entry } from '../model/bundle.ts';
import { groupBy } from '../model/collections.ts';
import { stageOf, STAGES, traitsOf } from '../model/kinds.ts';
import { labelOf, managerOf } from '../model/names.ts';
import { describe, type KubeObject } from '../model/object.ts';
import { redactMessage } from '../observe/redact.ts';
import { contentOf } from '../policy/content.ts';
import { released } from '../policy/fold.ts';
import { marksPatch, type Marks } from '../policy/marks.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import { contains, decideFate, isMarkedToStay, type Fate } from '../policy/prune.ts';
import { masked } from './attempt.ts';
import type { Connection } from './connection.ts';
import { failureOf, resultOf, type Result } from './result.ts';

export interface Retirement {
  connection: Connection;
  bundleName: string;
  /** Why the objects go. */
  reason: string;
  keepObjects?: boolean;
  clientFor: (seenAt: number) => Client;
  /** Runs one request, or tries it until it works. */
  persist: <T>(attempt: () => Promise<T>) => Promise<T>;
  /** Why no deletion may go ahead, given how many are due. */
  holdAll: (count: number) => string | undefined;
  holdOne?: (live: KubeObject) => string | undefined;
  /** Whether the object is in the bundle after all, under another name for the same thing. */
  isStillWanted?: (live: KubeObject) => boolean;
}

interface Found {
  /** Why this Namespace or CRD must stay for the sake of what is in it. */
  shelters?: string;
  address: Address;
  live: KubeObject;
  seenAt: number;
}

/**
 * The one path out of the cluster, for pruning and for `remove`. Gives a result for each key, or undefined where
 * nothing was left to retire.
 */
export async function retire(
  how: Retirement,
  entries: ReadonlyMap<string, Entry>,
): Promise<Map<string, Result | undefined>> {
  const results = new Map<string, Result | undefined>();
  // A version that has stopped being served would make its objects look deleted.
  for (const { apiVersion } of entries.values()) how.connection.discovery.forget(apiVersion);
  const present: { key: string; entry: Entry; found: Found }[] = [];
  await Promise.all(
    [...entries].map(async ([key, entry]) => {
      try {
        const found = await how.persist(() => find(how, entry));
        if (found) present.push({ key, entry, found });
        else results.set(key, undefined);
      } catch (error) {
        results.set(key, refusalOf(entry, error));
      }
    }),
  );

  for (const { found } of present) found.shelters = reasonToShelter(found.live, present);
  const due = present.filter(({ entry, found }) => fateOf(how, entry, found).action !== 'orphan');
  // What could not be looked at may be due as well.
  const hold = how.holdAll(due.length + [...results.values()].filter(Boolean).length);
  // A shelter is let go before its contents are, or after a crash nothing would tell of them.
  const stages = [...groupBy(present, ({ entry, found }) => (found.shelters ? STAGES.length : stageOf(entry)))].sort(
    ([left], [right]) => right - left,
  );
  for (const [, stage] of stages) {
    await Promise.all(
      stage.map(async ({ key, entry, found }) => {
        let sighting: Found | undefined = found;
        const attempt = async (): Promise<Result | undefined> => {
          const current = sighting ?? (await find(how, entry));
          sighting = undefined;
          return current && retireOne(how, entry, { ...current, shelters: found.shelters }, hold);
        };
        const withSecondLook = (): Promise<Result | undefined> =>
          attempt().catch((error: unknown) =>
            isStale(error) || hasCode(error, 404) ? attempt() : Promise.reject(error as Error),
          );
        results.set(key, await how.persist(withSecondLook).catch((error) => refusalOf(entry, error, found.live)));
      }),
    );
  }
  return results;
}

function fateOf({ bundleName, keepObjects }: Retirement, entry: Entry, { live, shelters }: Found): Fate {
  const fate = decideFate(entry, live, bundleName, keepObjects ? 'let go with --keep-objects' : undefined);
  return fate.action === 'delete' && shelters ? decideFate(entry, live, bundleName, shelters) : fate;
}

function reasonToShelter(
  container: KubeObject,
  present: readonly { entry: Entry; found: Found }[],
): string | undefined {
  if (!traitsOf(container).holdsData) return undefined;
  const precious = present.find(({ entry, found }) => contains(container, entry) && isMarkedToStay(entry, found.live));
  return precious && `deleting it would delete ${describe(precious.entry)}, which is marked to stay`;
}

async function find({ connection, clientFor, isStillWanted }: Retirement, entry: Entry): Promise<Found | undefined> {
  const resource = await connection.discovery.findInAnyVersion(entry);
  if (!resource) return undefined;
  const address = { resource, namespace: entry.namespace, name: entry.name };
  const live = await clientFor(-Infinity).get(address);
  if (!live || live.metadata.deletionTimestamp || isStillWanted?.(live)) return undefined;
  return { address, live, seenAt: performance.now() };
}

async function retireOne(how: Retirement, entry: Entry, found: Found, hold: string | undefined): Promise<Result> {
  const { address, live, seenAt } = found;
  const { bundleName } = how;
  const client = how.clientFor(seenAt);
  const fate = fateOf(how, entry, found);
  const { uid } = live.metadata;

  async function letGo(object: KubeObject, marks: Marks): Promise<void> {
    const manager = managerOf(bundleName);
    const managedFields = released(object, manager);
    const metadata = marksPatch(object, marks, manager);
    const isManaged = object.metadata.managedFields?.some((fields) => fields.manager === manager);
    if (metadata || isManaged)
      await client.patchAsRead(address, object, { metadata: { ...metadata, ...(isManaged && { managedFields }) } });
  }

  if (fate.action === 'orphan') {
    await letGo(live, fate.marks);
    return resultOf(entry, 'orphaned', fate.reason, { uid });
  }
  const held = hold ?? (fate.action === 'delete' ? how.holdOne?.(live) : undefined);
  if (held) return resultOf(entry, 'held', held, { uid });

  const { ours } = surveyOwnership(live, bundleName, entry.mode);
  const before = contentOf(live, ours);
  if (fate.action === 'delete') {
    await client.delete(address, live);
    return resultOf(entry, 'pruned', how.reason, {
      uid,
      change: masked(live, { before, after: undefined }),
    });
  }

  const unlabelled: Marks = { labels: { [labelOf(bundleName)]: null }, annotations: {}, owner: undefined };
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
    return resultOf(entry, 'pruned', `${how.reason}, so the patch's fields go`, {
      uid,
      change,
    });
  } catch (error) {
    if (!hasCode(error, 400, 422) || isStale(error)) throw error;
    await letGo(live, unlabelled);
    const reason = `the server refuses to remove the patch's fields: ${redactMessage(error.message, [live])}`;
    return resultOf(entry, 'orphaned', reason, { uid });
  }
}

function refusalOf(entry: Entry, error: unknown, live?: KubeObject): Result {
  const failure = failureOf(entry, error);
  const reason = `cannot prune it: ${redactMessage(failure.reason, [live])}`;
  return { ...failure, outcome: hasCode(error, 403) ? 'held' : 'failed', reason };
}
