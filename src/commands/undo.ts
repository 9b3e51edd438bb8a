import { hasCode, isStale } from '../kube/api-error.ts';
import type { Address, Client } from '../kube/client.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { ClusterError } from '../model/errors.ts';
import { OMISSIONS, type HistoryRecord } from '../model/history.ts';
import { isMerge, MERGE, SWITCH } from '../model/names.ts';
import { describe, isSecret, keyOf, type KubeObject, type Reference } from '../model/object.ts';
import { UNDO_MANAGER } from '../policy/fields/managers.ts';
import { withMarks } from '../policy/fields/marks.ts';
import { hasOptedOut } from '../policy/prune/protection.ts';
import { seemsIncluded } from '../policy/fields/shapes.ts';
import { withEdit, type Edit } from '../policy/merge/undo.ts';
import type { StateLocation } from '../state/store.ts';
import { isEmpty, isObject, mergePatchOf, type JsonObject } from '../util/json.ts';
import { findRecord, needsPause, readRecords, reportOfRecord, type RecordReport } from './history.ts';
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
  keptBy: 'merge' | 'opt-out' | 'pause' | 'nobody';
  pausedUntil?: string;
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
    const before = contentToPutBack(record, flags);
    if (record.after && needsPause(installed, record))
      throw refusal(
        `${describe(record)} is mandatory, so the edit would be overwritten again: ` +
          `first run \`${pauseCommand(record, flags)}\``,
      );
    const address = await retry(() => addressOf(installed, record));
    const client = connection.client.with({ signal, fieldManager: UNDO_MANAGER });
    const attempt = (): Promise<Done> =>
      record.after
        ? putEditBack(installed, client, address, record, { before, after: record.after }, flags)
        : createAgain(client, address, record, before, flags);
    const done = await retry(async () => {
      for (let reads = 1; ; reads += 1) {
        try {
          return await attempt();
        } catch (error) {
          if (!isStale(error) || reads === MAX_READS) throw error;
        }
      }
    });
    return { bundle: location.name, ok: true, record: reportOfRecord(record), ...done };
  });
}

export function pauseCommand(object: Reference, flags: string): string {
  const where = object.namespace ? ` -n ${object.namespace}` : '';
  return `kube-ensure pause --for 2h ${kubectlNameOf(object)}${where}${flags}`;
}

function contentToPutBack(record: HistoryRecord, flags: string): JsonObject {
  const { id, type, before, omitted } = record;
  if (type === 'applied') throw refusal(`${id} is a release, not an edit: to go back, apply the earlier bundle`);
  if (type === 'conflict')
    throw refusal(
      `${id} is a conflict, in which nothing was overwritten: \`kube-ensure diff${flags}\` shows both sides`,
    );
  if (before && !omitted && !isSecret(record)) return before;
  const why = isSecret(record) ? 'secret' : (omitted ?? 'unseen');
  const wayOut = why === 'size' && type === 'overwritten' ? "the instance's log has the values" : 'use a backup';
  throw refusal(`${describe(record)} cannot be put back, as ${OMISSIONS[why]}: ${wayOut}`);
}

/** In the record's version, as another may have other fields. */
async function addressOf({ connection }: Installed, record: HistoryRecord): Promise<Address> {
  const { apiVersion, kind, namespace, name } = record;
  const resource = await connection.discovery.findInAnyVersion(record);
  if (resource?.apiVersion === apiVersion) return { resource, namespace, name };
  throw refusal(`${describe(record)} cannot be put back, as the cluster no longer serves ${kind} in ${apiVersion}`);
}

async function putEditBack(
  { state: { inventory } }: Installed,
  client: Client,
  address: Address,
  record: HistoryRecord,
  edit: Edit,
  flags: string,
): Promise<Done> {
  const byHand = `\`kube-ensure history ${record.id}${flags}\` shows the values`;
  const live = await client.get(address);
  if (!live || live.metadata.deletionTimestamp) throw refusal(`${describe(record)} has been deleted since: ${byHand}`);
  const { object, changed } = withEdit(live, edit);
  if (changed.length > 0)
    throw refusal(`${describe(record)} has changed again since, at ${changed.join(', ')}: ${byHand}, to set by hand`);

  const key = keyOf(record);
  const tier = inventory.entry(key)?.tier;
  const keptBy = !tier ? 'nobody' : tier === 'mandatory' ? 'pause' : hasOptedOut(live) ? 'opt-out' : 'merge';
  const needsSwitch = keptBy === 'merge' && !isMerge(live.metadata.annotations?.[SWITCH]);
  const marks = { labels: {}, annotations: { [SWITCH]: MERGE }, owner: undefined };
  const patch = mergePatchOf(live, needsSwitch ? withMarks(object, marks) : object);
  if (!isEmpty(patch)) await client.patchAsRead(address, live, patch);
  const pausedUntil = keptBy === 'pause' ? inventory.pauses.of(key)?.until : undefined;
  return { outcome: isEmpty(patch) ? 'unchanged' : 'updated', keptBy, pausedUntil };
}

async function createAgain(
  client: Client,
  address: Address,
  record: HistoryRecord,
  content: JsonObject,
  flags: string,
): Promise<Done> {
  const { apiVersion, kind, namespace, name, id } = record;
  const byHand = `\`kube-ensure history ${id}${flags}\` shows what was pruned`;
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
