import { history as readHistory, describeRecord, type HistoryReport, type RecordReport } from '../commands/history.ts';
import { pauseCommand, undo as undoRecord, type UndoReport } from '../commands/undo.ts';
import { InputError } from '../model/errors.ts';
import { MERGE, SWITCH } from '../model/names.ts';
import * as clock from '../util/clock.ts';
import { groupBy } from '../util/collections.ts';
import { countOf, printable } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { flagsFor, locate } from './locate.ts';
import { paintDiff } from './render.ts';
import { headline, table, wrap, type Paint } from './terminal.ts';

// What 80 columns leave for an object and its manager.
const ROOM = 51;
const MIN_MANAGER = 8;
// Of the copies of a template that lost the same values.
const MAX_COPIES = 5;

export async function history(invocation: Invocation): Promise<number> {
  const [id] = invocation.operands;
  const location = await locate(invocation);
  const report = await readHistory(location, id, invocation.access(), invocation.options()).catch(
    failAs(invocation, { bundle: location.name }),
  );
  const flags = flagsFor(invocation, location);
  invocation.print(report, (paint) =>
    id === undefined ? renderList(paint, report, flags) : renderRecord(paint, report.records[0]!, flags),
  );
  return EXIT.done;
}

export async function undo(invocation: Invocation): Promise<number> {
  const [id] = invocation.operands;
  if (!id) throw new InputError('which record? `kube-ensure history` lists their IDs');
  const location = await locate(invocation);
  const request = { id, flags: flagsFor(invocation, location) };
  const report = await undoRecord(location, request, invocation.access(), invocation.options()).catch(
    failAs(invocation, { bundle: location.name }),
  );
  invocation.print(report, (paint) => renderUndo(paint, report));
  return EXIT.done;
}

function renderList(paint: Paint, { bundle, records }: HistoryReport, flags: string): string[] {
  if (records.length === 0) return headline(paint, `${bundle}: nothing has been recorded`);
  const cellOf = (record: RecordReport): string =>
    record.type === 'applied' && record.version ? `version ${record.version}` : describeRecord(record);
  const widest = Math.max(...records.map((record) => printable(cellOf(record)).length));
  const room = Math.max(MIN_MANAGER, ROOM - widest);
  const copies = groupBy(records, ({ values, id }) => values ?? id);
  const hidden = new Set([...copies.values()].flatMap((some) => some.slice(MAX_COPIES)));
  const rows = records
    .filter((record) => !hidden.has(record))
    .map((record) => {
      const manager = printable(record.manager) || '-';
      const by = manager.length > room ? `${manager.slice(0, room - 1)}…` : manager;
      const cells = [record.id, ageOf(record), record.type, cellOf(record), by];
      return { cells, style: record.undoable ? ('yellow' as const) : undefined };
    });
  return [
    ...headline(paint, `${bundle}: ${countOf(records.length, 'record')}, newest first`),
    `  See one:      kube-ensure history ID${flags}`,
    ...(records.some(({ undoable }) => undoable) ? [`  Put it back:  kube-ensure undo ID${flags}`] : []),
    '',
    ...table(paint, ['ID', 'AGE', 'TYPE', 'OBJECT', 'MANAGER'], rows),
    ...(hidden.size > 0
      ? wrap(`${hidden.size} more are of other copies of these Secrets: -o json lists them all.`, '')
      : []),
  ];
}

function renderRecord(paint: Paint, record: RecordReport, flags: string): string[] {
  const {
    id,
    time,
    type,
    manager,
    fields = [],
    omitted,
    undoable,
    needsPause,
    diff,
    values,
    annotations = {},
  } = record;
  const by = manager && ` by ${manager}`;
  const happened = {
    applied: 'was applied',
    overwritten: values && !manager ? 'had values replaced' : `had an edit${by} overwritten`,
    conflict: `kept an edit${by} that conflicts with a release`,
    pruned: values ? 'had values pruned' : fields.length > 0 ? "had a patch's fields pruned" : 'was pruned',
    deleted: 'was deleted with what the operator had set, and created as shipped',
  }[type];
  const steps = [...(needsPause ? [pauseCommand(record, flags)] : []), `kube-ensure undo ${id}${flags}`];
  const legend =
    type === 'conflict'
      ? "The operator's value (-), and the release's (+):"
      : 'What was lost (-), and what took its place (+):';
  return [
    ...headline(paint, `${describeRecord(record)} ${happened}`),
    `  ${ageOf(record)} ago, at ${time.replace(/\.\d+Z/, 'Z')}`,
    ...fields.map((pointer) => printable(`  ${pointer}`)),
    ...Object.entries(annotations).map(([key, value]) => printable(`  ${key}=${value}`)),
    ...(omitted ? wrap(`There is no diff, as ${omitted}.`, '') : []),
    ...(values && !undoable ? ['They were too large to keep, or have made room for newer ones.'] : []),
    ...(undoable ? [needsPause ? 'It is mandatory. To put it back for a while:' : 'To put it back:'] : []),
    ...(undoable ? steps.map((step) => printable(`  ${step}`)) : []),
    ...(diff ? ['', legend, ...paintDiff(paint, diff).slice(2)] : []),
  ];
}

function renderUndo(paint: Paint, { record, outcome, keptBy, pausedUntil, lost }: UndoReport): string[] {
  const what = lost ? 'its annotations' : record.values ? 'its values' : 'the edit';
  const done = { created: 'is created again', updated: `has ${what} back`, unchanged: 'is back already' }[outcome];
  const future = {
    merge: `Its ${SWITCH} is ${MERGE}, so edits stay, and releases are applied around them.`,
    'opt-out': `Its ${SWITCH} is false, so it gets no releases.`,
    annotations: 'It follows the bundle, as far as its annotations allow.',
    pause: `It is mandatory, so the edit is overwritten again when the pause ends, at ${pausedUntil}.`,
    nobody: 'It is not in the bundle, so kube-ensure neither keeps nor prunes it.',
  }[keptBy];
  return [
    ...headline(paint, `${describeRecord(record)} ${done}`),
    ...wrap(lost ? `Its content is not back, as ${lost}. ${future}` : future, ''),
  ];
}

function ageOf({ time }: RecordReport): string {
  const seconds = Math.max(0, (clock.wallTime().getTime() - Date.parse(time)) / 1000);
  const units: [string, number][] = [
    ['d', 86_400],
    ['h', 3600],
    ['m', 60],
  ];
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}
