import { distance } from 'fastest-levenshtein';
import { tolerate } from '../kube/api-error.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { SECRETS } from '../kube/resources.ts';
import { InputError, isTransient, messageOf } from '../model/errors.ts';
import { OMISSIONS, type HistoryRecord } from '../model/history.ts';
import { describe, keyOf } from '../model/object.ts';
import { pathsIn } from '../policy/compare/secret.ts';
import { recordOf, withValues, type Replaced } from '../policy/history/replaced-values.ts';
import { describeSelection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { groupBy } from '../util/collections.ts';
import { fingerprint, isEqual } from '../util/json.ts';
import { compareText, quote } from '../util/text.ts';
import { notInstalled, withInstalled, type Installed } from './installed.ts';
import type { Options } from './options.ts';
import { unifiedDiff } from './unified-diff.ts';

export interface RecordReport extends Omit<HistoryRecord, 'event' | 'before' | 'after' | 'omitted'> {
  /** Why it has no content. */
  omitted?: string;
  /** Whether it holds something that `undo` can put back. */
  undoable: boolean;
  /** The rest is there only if it was asked for by ID. */
  diff?: string;
  /** The object is mandatory and not paused. */
  needsPause?: boolean;
}

export interface HistoryReport {
  bundle: string;
  ok: true;
  /** Newest first. */
  records: RecordReport[];
}

/** A record, with what is kept of a Secret for it. */
export interface FoundRecord extends HistoryRecord {
  replaced?: Replaced;
  /** Why nobody can tell whether its values are still kept. */
  unreadable?: string;
  /** Only the saved values tell of it, so the write that they were saved for may not have happened. */
  isUnconfirmed?: boolean;
}

const MAX_SUGGESTIONS = 3;

export function history(
  location: StateLocation,
  id: string | undefined,
  access: Access,
  options: Options,
): Promise<HistoryReport> {
  return withInstalled(location, access, options, async (installed) => {
    const all = await readRecords(installed, location);
    if (id === undefined)
      return { bundle: location.name, ok: true, records: (await withoutUnwritten(installed, all)).map(reportOfRecord) };
    const record = findRecord(all, id);
    const details = { diff: diffOf(record), needsPause: needsPause(installed, record) };
    return { bundle: location.name, ok: true, records: [{ ...reportOfRecord(record), ...details }] };
  });
}

/** Newest first. */
export async function readRecords(
  { state, retry, connection }: Installed,
  location: StateLocation,
): Promise<FoundRecord[]> {
  const { records, isDamaged, object } = await retry(() => state.history.read());
  const { all, unreadable } = await retry(() =>
    state.replacedValues.read().then(
      ({ all }) => ({ all, unreadable: undefined }),
      (error: Error) => (isTransient(error) ? Promise.reject(error) : { all: [], unreadable: messageOf(error) }),
    ),
  );
  if (!object && !state.inventory.snapshot && all.length === 0) throw notInstalled(location);
  if (isDamaged) connection.options.logger.warn({}, 'the history is damaged, so records are missing');

  const found = new Map<string, FoundRecord>(
    records.map((record) => [record.event ?? record.id, { ...record, unreadable }]),
  );
  const ids = new Set(records.map(({ id }) => id));
  for (const replaced of all) {
    for (const namespace of replaced.namespaces) {
      const record = recordOf(replaced, namespace);
      const known = found.get(record.event!);
      while (!known && ids.has(record.id)) record.id = fingerprint(record.id).slice(0, 6);
      ids.add(record.id);
      found.set(record.event!, { ...(known ?? { ...record, isUnconfirmed: true }), replaced });
    }
  }
  return [...found.values()].sort((left, right) => compareText(left.time, right.time)).reverse();
}

/** Without the unconfirmed records whose values are still in their Secret. */
async function withoutUnwritten({ connection, retry }: Installed, records: FoundRecord[]): Promise<FoundRecord[]> {
  const doubted = records.filter(({ isUnconfirmed }) => isUnconfirmed);
  const checks = [...groupBy(doubted, ({ name }) => name)].map(async ([name, some]) => {
    const namespace = some.every((record) => record.namespace === some[0]!.namespace) ? some[0]!.namespace : undefined;
    const collection = { resource: SECRETS, namespace, fieldSelector: `metadata.name=${name}` };
    const list = await retry(() => connection.client.list(collection).catch(tolerate(403)));
    const lives = new Map(list?.items.map((live) => [live.metadata.namespace, live]));
    return some.filter((record) => {
      const live = lives.get(record.namespace);
      return live && isEqual(withValues(live, record.replaced!.content), live);
    });
  });
  const unwritten = new Set((await Promise.all(checks)).flat());
  return records.filter((record) => !unwritten.has(record));
}

export function findRecord(records: readonly FoundRecord[], id: string): FoundRecord {
  const typed = id.slice(0, 40).toLowerCase();
  const found = records.find((record) => record.id === typed);
  if (found) return found;
  const scoreOf = (other: string): number => (other.startsWith(typed) ? 0 : distance(typed, other));
  const sorted = records.toSorted((left, right) => scoreOf(left.id) - scoreOf(right.id));
  const nearest = sorted
    .filter((record) => scoreOf(record.id) <= scoreOf(sorted[0]!.id) + 1)
    .slice(0, MAX_SUGGESTIONS)
    .map((record) => `${record.id} (${record.type} ${describeRecord(record)})`);
  const wayOut = nearest.length > 0 ? `did you mean ${nearest.join(', or ')}?` : 'it is empty';
  throw new InputError(`the history has no record ${quote(id)}: ${wayOut}`);
}

export function describeRecord(record: Omit<RecordReport, 'undoable'>): string {
  const { type, revision = '', version } = record;
  return type === 'applied' ? describeSelection({ revision, version }) : describe(record);
}

export function needsPause({ state: { inventory } }: Installed, record: HistoryRecord): boolean {
  const key = keyOf(record);
  return inventory.entry(key)?.tier === 'mandatory' && !inventory.pauses.of(key);
}

export function reportOfRecord(record: FoundRecord): RecordReport {
  const { id, time, type, apiVersion, kind, namespace, name, manager, revision, version, fields, omitted } = record;
  return {
    id,
    time,
    type,
    apiVersion,
    kind,
    namespace,
    name,
    manager,
    revision,
    version,
    fields,
    omitted: omitted && OMISSIONS[omitted],
    values: record.values,
    annotations: record.annotations,
    undoable: hasContent(record) || record.annotations !== undefined,
  };
}

export function hasContent({ type, before, omitted, values, replaced, unreadable }: FoundRecord): boolean {
  if (values) return replaced ? pathsIn(replaced.content).length > 0 : unreadable !== undefined;
  return type !== 'applied' && type !== 'conflict' && !omitted && before !== undefined;
}

function diffOf({ before, after }: HistoryRecord): string {
  return unifiedDiff({ before, after }, { from: 'cluster', to: 'bundle', namesFields: true });
}
