import { distance } from 'fastest-levenshtein';
import type { Access } from '../kube/auth/credentials.ts';
import { InputError } from '../model/errors.ts';
import { OMISSIONS, type HistoryRecord } from '../model/history.ts';
import { describe, keyOf } from '../model/object.ts';
import { describeSelection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { quote } from '../util/text.ts';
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

const MAX_SUGGESTIONS = 3;

export function history(
  location: StateLocation,
  id: string | undefined,
  access: Access,
  options: Options,
): Promise<HistoryReport> {
  return withInstalled(location, access, options, async (installed) => {
    const all = await readRecords(installed, location);
    if (id === undefined) return { bundle: location.name, ok: true, records: all.map(reportOfRecord) };
    const record = findRecord(all, id);
    const details = { diff: diffOf(record), needsPause: needsPause(installed, record) };
    return { bundle: location.name, ok: true, records: [{ ...reportOfRecord(record), ...details }] };
  });
}

/** Newest first. */
export async function readRecords(
  { state, retry, connection }: Installed,
  location: StateLocation,
): Promise<HistoryRecord[]> {
  const { records, isDamaged, object } = await retry(() => state.history.read());
  if (!object && !state.inventory.snapshot) throw notInstalled(location);
  if (isDamaged) connection.options.logger.warn({}, 'the history is damaged, so records are missing');
  return records.toReversed();
}

export function findRecord(records: readonly HistoryRecord[], id: string): HistoryRecord {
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

export function reportOfRecord(record: HistoryRecord): RecordReport {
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
    undoable: type !== 'applied' && type !== 'conflict' && !omitted && record.before !== undefined,
  };
}

function diffOf({ before, after }: HistoryRecord): string {
  return unifiedDiff({ before, after }, { from: 'cluster', to: 'bundle', namesFields: true });
}
