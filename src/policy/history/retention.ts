import type { HistoryRecord, RecordType } from '../../model/history.ts';
import { keyOf } from '../../model/object.ts';
import { groupBy } from '../../util/collections.ts';
import { stringifyJson } from '../../util/json.ts';
import { compareText } from '../../util/text.ts';

/** Which records a history keeps. */

interface Quota {
  count: number;
  bytes: number;
}

const EDITS: Quota = { count: 200, bytes: 512 << 10 };
/** A quota for each type, so that none evicts another. Together they fit one ConfigMap even if they do not compress. */
const QUOTAS: Record<RecordType, Quota> = {
  overwritten: EDITS,
  deleted: EDITS,
  pruned: { count: 100, bytes: 300 << 10 },
  conflict: { count: 50, bytes: 64 << 10 },
  applied: { count: 30, bytes: 16 << 10 },
};
// The records of saved values have their own too, as a rotation of one template makes thousands.
const VALUES: Quota = { count: 150, bytes: 64 << 10 };
// An object with more records than this loses its own oldest first. Otherwise the oldest of all goes.
const MIN_KEPT_PER_OBJECT = 3;

const sizes = new WeakMap<HistoryRecord, number>();

function sizeOf(record: HistoryRecord): number {
  if (!sizes.has(record)) sizes.set(record, Buffer.byteLength(stringifyJson(record)));
  return sizes.get(record)!;
}

const bytesIn = (records: HistoryRecord[]): number => records.reduce((sum, record) => sum + sizeOf(record), 0);
const hasContent = ({ before, after }: HistoryRecord): boolean => Boolean(before ?? after);
const byTime = (left: HistoryRecord, right: HistoryRecord): number => compareText(left.time, right.time);

function withoutContent(record: HistoryRecord): HistoryRecord {
  return { ...record, before: undefined, after: undefined, omitted: 'size' };
}

/** Oldest first, each event once, and within the quotas. */
export function retained(records: readonly HistoryRecord[]): HistoryRecord[] {
  // Of duplicates, keep the one that names a manager, but under the first ID, which a user may already have seen.
  const events = [...groupBy(records, ({ event, id }) => event ?? id).values()].map((same) =>
    same.length === 1 ? same[0]! : { ...(same.findLast(({ manager }) => manager) ?? same.at(-1)!), id: same[0]!.id },
  );
  return [...groupBy(events.sort(byTime), ({ type, values }) => (values ? VALUES : QUOTAS[type]))]
    .flatMap(([quota, some]) => within(quota, some.filter(isNews)))
    .sort(byTime);
}

/** Every instance records an applied revision, so repeats are dropped. */
function isNews({ type, revision }: HistoryRecord, index: number, all: HistoryRecord[]): boolean {
  return type !== 'applied' || index === 0 || all[index - 1]!.revision !== revision;
}

function within({ count, bytes }: Quota, records: HistoryRecord[]): HistoryRecord[] {
  const kept = records.map((record) =>
    sizeOf(record) > bytes / 2 && hasContent(record) ? withoutContent(record) : record,
  );
  const drop = (record: HistoryRecord): unknown => kept.splice(kept.indexOf(record), 1);
  // By manager too, so that a controller's fight does not push out a person's edit of the same object.
  const largest = (weigh: (group: HistoryRecord[]) => number): HistoryRecord[] =>
    [...groupBy(kept, (record) => `${keyOf(record)} ${record.manager}`).values()].reduce((most, group) =>
      weigh(group) > weigh(most) ? group : most,
    );

  while (kept.length > count) {
    const group = largest(({ length }) => length);
    drop(group.length > MIN_KEPT_PER_OBJECT ? group[0]! : kept[0]!);
  }
  while (bytesIn(kept) > bytes) {
    const group = largest(bytesIn);
    const bulky = kept.findIndex((record) => hasContent(record) && sizeOf(record) > bytes / count);
    if (group.length > 1) drop(group[0]!);
    else if (bulky >= 0) kept[bulky] = withoutContent(kept[bulky]!);
    else drop(kept[0]!);
  }
  return kept;
}
