import { hasCode, isStale } from '../kube/api-error.ts';
import type { Propagation } from '../kube/client.ts';
import type { Entry } from '../model/bundle.ts';
import { BASE, BASE_MANIFEST, labelOf, managerOf } from '../model/names.ts';
import { keyOf, namespaceNamed, type KubeObject } from '../model/object.ts';
import { redactMessage } from '../observe/redact.ts';
import { contentOf } from '../policy/fields/content.ts';
import { marksPatch, type Marks } from '../policy/fields/marks.ts';
import { parseManagedFields } from '../policy/fields/ownership.ts';
import { baseIdsOf } from '../policy/compare/base.ts';
import { baseOfOrphan, decidePrune } from '../policy/prune/prune.ts';
import { referencesOf } from '../policy/prune/references.ts';
import { released, withoutManager } from '../policy/fields/take-ownership.ts';
import { encodeBases } from '../state/base-annotation.ts';
import type { StoredManifests } from '../state/manifests.ts';
import { unique } from '../util/collections.ts';
import type { JsonObject } from '../util/json.ts';
import type { ObjectClient } from './cluster/cluster.ts';
import { failureOf, masked, resultOf, type Next, type Result } from './result.ts';
import { withWhatIsOthers } from '../policy/fields/desired.ts';
import { earlierValueOf, savedAndDue } from '../policy/fields/replaced.ts';

/** Why an object is not pruned. */
export interface Obstacle {
  outcome: 'deferred' | 'held' | 'orphaned';
  reason: string;
  next?: Next;
  isPaused?: boolean;
  pod?: Result['pod'];
}

/** An object that has left the bundle. */
export interface PruneRequest {
  bundleName: string;
  entry: Entry;
  client: ObjectClient;
  findStored: StoredManifests['find'];
  /** Why it goes. */
  reason: string;
  /** Why it is orphaned, whatever the object itself shows. */
  reasonToKeep: string | undefined;
  /** The `renamedFrom` of the desired objects. */
  renamed: ReadonlySet<string | undefined>;
  /** Asked just before the write. */
  findObstacle: (live: KubeObject, action: 'delete' | 'unpatch') => Promise<Obstacle | undefined>;
  /** Asked after `findObstacle`. */
  propagation: () => Propagation;
}

/** Deletes, unpatches or orphans one object. Undefined if nothing is left to prune. It never throws. */
export async function prune(request: PruneRequest, live: KubeObject): Promise<Result | undefined> {
  try {
    return await act(request, live).catch(async (error: unknown) => {
      if (!isStale(error) && !hasCode(error, 404)) throw error;
      return act(request, await request.client.get());
    });
  } catch (error) {
    return pruneFailureOf(request.entry, error, live);
  }
}

export function pruneFailureOf(entry: Entry, error: unknown, live?: KubeObject): Result {
  const failure = failureOf(entry, error);
  if (failure.isPaused) return failure;
  const reason = `cannot prune it: ${redactMessage(failure.reason, [live])}`;
  return { ...failure, outcome: hasCode(error, 403) ? 'held' : 'failed', reason, uid: live?.metadata.uid };
}

async function act(request: PruneRequest, live: KubeObject | undefined): Promise<Result | undefined> {
  if (!live || live.metadata.deletionTimestamp) return undefined;
  const { bundleName, entry, client, reason } = request;
  const { uid } = live.metadata;
  const decision = decidePrune(entry, live, bundleName, request.reasonToKeep, request.renamed);
  if (decision.action === 'orphan') return orphan(request, live, decision.reason, decision.marks);

  const obstacle = await request.findObstacle(live, decision.action);
  if (obstacle?.outcome === 'orphaned') return orphan(request, live, obstacle.reason);
  if (obstacle) return resultOf(entry, obstacle.outcome, obstacle.reason, { uid, ...obstacle });

  const ownership = parseManagedFields(live, bundleName, entry);
  const { ours } = ownership;
  const before = contentOf(live, ours);
  const declared = { ...live, metadata: { name: entry.name, ...(before.metadata as JsonObject) } };
  const historyInput = { type: 'pruned', live, declared } as const;
  if (decision.action === 'delete') {
    await client.delete(live, { propagation: request.propagation() });
    return resultOf(entry, 'pruned', reason, {
      uid,
      change: { ...masked(live, { before, after: undefined }), historyInput },
    });
  }
  try {
    const { apiVersion, kind, metadata } = live;
    const nothing = { apiVersion, kind, metadata: { name: metadata.name, namespace: metadata.namespace } };
    const savedValues = savedAndDue(nothing, entry.replaced).length > 0 ? await client.savedValues() : undefined;
    const observed = { bundleName, live, entry, savedValues, ownership: { ...ownership, mode: 'patch' as const } };
    const { content } = withWhatIsOthers(nothing, observed);
    const isLost = entry.replaced?.some((one) => earlierValueOf(one, observed) === undefined);
    const back = isLost
      ? ', but for those whose earlier values are no longer kept'
      : ', and what they replaced comes back';
    const unpatched = await client.unapply(live, content);
    await disown(request, unpatched, unlabelled(bundleName), withoutManager);
    const change = {
      ...masked(live, { before, after: contentOf(unpatched, ours) }),
      historyInput: { ...historyInput, unpatched },
    };
    return resultOf(entry, 'pruned', `${reason}, so the patch's fields go${entry.replaced ? back : ''}`, {
      uid,
      change,
    });
  } catch (error) {
    if (!hasCode(error, 400, 422) || isStale(error)) throw error;
    return orphan(
      request,
      live,
      `the server refuses to remove the patch's fields: ${redactMessage(error.message, [live])}`,
    );
  }
}

async function orphan(
  request: PruneRequest,
  live: KubeObject,
  reason: string,
  marks = unlabelled(request.bundleName),
): Promise<Result> {
  const { entry } = request;
  await disown(request, await withBase(request, live), marks);
  const orphanNeeds = [keyOf(namespaceNamed(entry.namespace)), ...referencesOf(live)];
  return resultOf(entry, 'orphaned', reason, { uid: live.metadata.uid, orphanNeeds });
}

/**
 * Gives an orphan what it needs to be merged when it comes back, even after the stored manifests are gone. It is a write
 * of its own, as it would leave our field manager on the object if it came with the one that lets go.
 */
async function withBase(
  { bundleName, entry, client, findStored }: PruneRequest,
  live: KubeObject,
): Promise<KubeObject> {
  const id = baseOfOrphan(entry, live, bundleName);
  if (id === undefined) return live;
  const { annotations } = live.metadata;
  const ids = unique(baseIdsOf({ ...entry, manifest: id }));
  const found = await Promise.all(ids.map((fingerprint) => findStored({ ...entry, annotations }, fingerprint)));
  const bases = found.filter((stored) => stored !== undefined);
  const manifests = encodeBases(bases, annotations);
  if (annotations?.[BASE] === id && annotations[BASE_MANIFEST] === manifests) return live;
  return client
    .patchMetadata(live, { annotations: { [BASE]: id, [BASE_MANIFEST]: manifests ?? null } })
    .catch((error: unknown) => {
      // The object may be at the server's size limit, or admission may forbid the annotations.
      if (isStale(error) || !hasCode(error, 400, 403, 413, 422)) throw error;
      return live;
    });
}

function unlabelled(bundleName: string): Marks {
  return { labels: { [labelOf(bundleName)]: null }, annotations: {}, owner: undefined };
}

/** Takes our label and field manager off, and leaves every value. */
async function disown(
  { bundleName, client }: PruneRequest,
  live: KubeObject,
  marks: Marks,
  letGo = released,
): Promise<void> {
  const manager = managerOf(bundleName);
  const patch = marksPatch(live, marks, manager);
  const isManaged = live.metadata.managedFields?.some((fields) => fields.manager === manager);
  if (patch || isManaged)
    await client.patchMetadata(live, { ...patch, ...(isManaged && { managedFields: letGo(live, manager) }) });
}
