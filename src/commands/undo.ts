import { ApiError, hasCode, isStale, tolerate } from '../kube/api-error.ts';
import type { Address, Client } from '../kube/client.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Tier } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { OMISSIONS, type HistoryRecord } from '../model/history.ts';
import { IGNORE, isMerge, MERGE, SWITCH } from '../model/names.ts';
import { describe, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { redactMessage } from '../observe/redact.ts';
import { UNDO_MANAGER } from '../policy/fields/managers.ts';
import { withMarks } from '../policy/fields/marks.ts';
import { hasOptedOut } from '../policy/prune/protection.ts';
import { seemsIncluded } from '../policy/fields/shapes.ts';
import { withEdit } from '../policy/history/undo.ts';
import { withValues } from '../policy/history/replaced-values.ts';
import type { StateLocation } from '../state/store.ts';
import { isEmpty, isObject, mergePatchOf, type JsonObject } from '../util/json.ts';
import { findRecord, hasContent, needsPause, readRecords, reportOfRecord } from './history.ts';
import type { FoundRecord, RecordReport } from './history.ts';
import { withInstalled, type Installed } from './installed.ts';
import { kubectlNameOf } from './object-names.ts';
import type { Options } from './options.ts';

export interface UndoReport {
  bundle: string;
  ok: true;
  record: RecordReport;
  /** `unchanged` if it was back already. */
  outcome: 'updated' | 'created' | 'unchanged';
  /** What keeps it from being overwritten again. With `nobody`, the bundle does not have the object. */
  keptBy: 'merge' | 'opt-out' | 'pause' | 'annotations' | 'nobody';
  pausedUntil?: string;
  /** Why only the operator's annotations are back, and not the content. */
  lost?: string;
}

type Done = Omit<UndoReport, 'bundle' | 'ok' | 'record'>;

// A controller may write the status between the read and the write.
const MAX_READS = 5;

const refusal = (message: string): ClusterError => new ClusterError('terminal', message);

/** `flags` name the bundle in the commands that a refusal suggests. */
export function undo(
  location: StateLocation,
  { id, flags }: { id: string; flags: string },
  access: Access,
  options: Options,
): Promise<UndoReport> {
  return withInstalled(location, access, options, async (installed) => {
    const { connection, signal, retry } = installed;
    const record = findRecord(await readRecords(installed, location), id);
    const lost = whyNoContent(record, flags);
    const whole = record.replaced?.isWhole
      ? record.replaced.content
      : record.after || record.type !== 'pruned'
        ? undefined
        : record.before;
    // A Secret that the bundle has again takes its old values like an edit.
    const isCreation = whole && !(record.replaced && installed.state.inventory.entry(keyOf(record)));
    if (!isCreation && !lost && hasContent(record) && needsPause(installed, record))
      throw refusal(
        `${describe(record)} is mandatory, so the edit would be overwritten again: ` +
          `first run \`${pauseCommand(record, flags)}\``,
      );
    const address = await retry(() => addressOf(installed, record));
    const client = connection.client.with({ signal, fieldManager: UNDO_MANAGER });
    const attempt = (): Promise<Done> =>
      isCreation
        ? createAgain(client, address, record, whole, flags)
        : putEditBack(installed, client, address, record, flags);
    const done = await retry(async () => {
      for (let reads = 1; ; reads += 1) {
        try {
          return await attempt();
        } catch (error) {
          if (isStale(error) && reads < MAX_READS) continue;
          if (error instanceof ApiError && record.replaced) {
            const secret = { ...record.replaced.content, apiVersion: 'v1', kind: 'Secret', metadata: { name: '' } };
            error.message = redactMessage(error.message, [secret]);
          }
          throw error;
        }
      }
    });
    return { bundle: location.name, ok: true, record: reportOfRecord(record), ...done, lost };
  });
}

export function pauseCommand(object: Reference, flags: string): string {
  const where = object.namespace ? ` -n ${object.namespace}` : '';
  return `kube-ensure pause --for 2h ${kubectlNameOf(object)}${where}${flags}`;
}

/** Undefined if the record has all that was lost. Throws if it has nothing to put back. */
function whyNoContent(record: FoundRecord, flags: string): string | undefined {
  const { id, type, omitted, values, unreadable, annotations } = record;
  if (type === 'applied') throw refusal(`${id} is a release, not an edit: to go back, apply the earlier bundle`);
  if (type === 'conflict')
    throw refusal(
      `${id} is a conflict, in which nothing was overwritten: \`kube-ensure diff${flags}\` shows both sides, and \`kube-ensure resolve\` takes one`,
    );
  if (values && unreadable) throw refusal(`the values of ${describe(record)} cannot be read: ${unreadable}`);
  if (hasContent(record) || (annotations && !omitted)) return undefined;
  const why = omitted === 'secret' ? 'no values are kept for this record' : OMISSIONS[omitted ?? 'unseen'];
  if (annotations) return why;
  const wayOut = omitted === 'size' && type === 'overwritten' ? "the instance's log has the values" : 'use a backup';
  throw refusal(`${describe(record)} cannot be put back, as ${why}: ${wayOut}`);
}

/** In the record's version, as another may have other fields. */
async function addressOf({ connection }: Installed, record: HistoryRecord): Promise<Address> {
  const { apiVersion, kind, namespace, name } = record;
  const resource = await connection.discovery.findInAnyVersion(record);
  if (resource?.apiVersion === apiVersion) return { resource, namespace, name };
  throw refusal(`${describe(record)} cannot be put back, as the cluster no longer serves ${kind} in ${apiVersion}`);
}

async function putEditBack(
  { state: { inventory, replacedValues } }: Installed,
  client: Client,
  address: Address,
  record: FoundRecord,
  flags: string,
): Promise<Done> {
  const { before = {}, after = {}, replaced } = record;
  const byHand = replaced ? 'create it first' : `\`kube-ensure history ${record.id}${flags}\` shows the values`;
  const live = await client.get(address);
  if (!live || live.metadata.deletionTimestamp) throw refusal(`${describe(record)} has been deleted since: ${byHand}`);
  // A Secret's present values are saved in their turn, so it may have changed again.
  const { object, changed } = replaced
    ? { object: withValues(live, replaced.content), changed: [] }
    : withEdit(live, { before, after });
  if (changed.length > 0)
    throw refusal(`${describe(record)} has changed again since, at ${changed.join(', ')}: ${byHand}, to set by hand`);

  const key = keyOf(record);
  const tier = inventory.entry(key)?.tier;
  const directed = withAnnotations(object, record, tier === 'suggested');
  const keptBy = keeperOf(directed, tier, inventory.pauses.of(key) !== undefined);
  const patch = mergePatchOf(live, directed);
  if (replaced) await replacedValues.save({ type: 'overwritten', live, next: directed, shipped: directed });
  if (replaced && live.immutable && patch.data) await recreate(client, address, directed);
  else if (!isEmpty(patch)) await client.patchAsRead(address, live, patch);
  const pausedUntil = keptBy === 'pause' ? inventory.pauses.of(key)?.until : undefined;
  return { outcome: isEmpty(patch) ? 'unchanged' : 'updated', keptBy, pausedUntil };
}

/** With the annotations that it had, unless it has been given others since, and with what keeps the edit. */
function withAnnotations(object: KubeObject, record: FoundRecord, isSuggested: boolean): KubeObject {
  const { [SWITCH]: was, ...others } = record.annotations ?? {};
  const present = object.metadata.annotations ?? {};
  const annotations = { ...others, ...present };
  if (isSuggested && !hasOptedOut(object)) {
    const needsMerge = hasContent(record) && !others[IGNORE] && !isMerge(present[SWITCH]);
    const wanted = was ?? (needsMerge ? MERGE : undefined);
    if (wanted !== undefined) annotations[SWITCH] = wanted;
  }
  return withMarks(object, { labels: {}, annotations, owner: undefined });
}

function keeperOf(object: KubeObject, tier: Tier | undefined, isPaused: boolean): Done['keptBy'] {
  if (!tier) return 'nobody';
  if (tier === 'mandatory') return isPaused ? 'pause' : 'annotations';
  if (hasOptedOut(object)) return 'opt-out';
  return isMerge(object.metadata.annotations?.[SWITCH]) ? 'merge' : 'annotations';
}

/** An immutable Secret takes other values in no other way. */
async function recreate(client: Client, address: Address, secret: KubeObject): Promise<void> {
  const { resource, namespace } = address;
  const { name, labels, annotations, ownerReferences, finalizers = [] } = secret.metadata;
  if (!isEmpty(finalizers))
    throw refusal(
      `Secret ${namespace}/${name} is immutable, and its finalizers keep it from being recreated: remove them`,
    );
  const body = { ...secret, metadata: { name, namespace, labels, annotations, ownerReferences } };
  // The server validates before it finds that the name is taken.
  await client.with({ dryRun: true }).post({ resource, namespace }, body).catch(tolerate(409));
  await client.delete(address, secret);
  await client.post({ resource, namespace }, body);
}

async function createAgain(
  client: Client,
  address: Address,
  record: HistoryRecord,
  content: JsonObject,
  flags: string,
): Promise<Done> {
  const { apiVersion, kind, namespace, name, id } = record;
  const byHand = record.values ? 'delete it first' : `\`kube-ensure history ${id}${flags}\` shows what was pruned`;
  const metadata = { ...(isObject(content.metadata) && content.metadata), name, namespace: namespace || undefined };
  const body: KubeObject = { ...content, apiVersion, kind, metadata };
  const live = await client.get(address);
  if (live?.metadata.deletionTimestamp)
    throw refusal(`${describe(record)} is still terminating: try again once it is gone`);
  if (live) {
    const isOurWork = live.metadata.managedFields?.some(({ manager }) => manager === UNDO_MANAGER);
    if (isOurWork && seemsIncluded(body, live)) return { outcome: 'unchanged', keptBy: 'nobody' };
    throw refusal(`${describe(record)} exists again, and is left as it is: ${byHand}`);
  }
  await client.post({ resource: address.resource, namespace }, body).catch((error: unknown) => {
    if (!hasCode(error, 404) || !error.missingNamespace) throw error;
    throw refusal(`the namespace ${namespace} is gone: create it, or undo its pruning, first`);
  });
  return { outcome: 'created', keptBy: 'nobody' };
}
