import { annotateCommand } from '../commands/object-names.ts';
import { CONFLICTS, SWITCH } from '../model/names.ts';
import { describe, type Reference } from '../model/object.ts';
import { MATCHES, totals, type ObjectReport, type Outcome, type Report } from '../model/outcome.ts';
import { printable } from '../util/text.ts';
import { table, type Paint, type Style } from './terminal.ts';

// More unchanged rows than this would push the news off the screen; the totals still count them.
const MAX_UNCHANGED_ROWS = 25;

export const STYLES: Record<Outcome, Style | undefined> = {
  created: 'green',
  updated: 'yellow',
  pruned: 'red',
  orphaned: 'yellow',
  failed: 'red',
  held: 'red',
  deferred: 'cyan',
  'operator-owned': 'cyan',
  unchanged: 'dim',
};

const DIFF_STYLES: Record<string, Style> = { '+': 'green', '-': 'red', '@': 'cyan' };

export function renderReport(paint: Paint, report: Report, isPlan: boolean): string[] {
  const isQuiet = ({ reason, edits, conflicts }: ObjectReport): boolean =>
    reason === MATCHES || (edits !== undefined && !conflicts && reason.startsWith(MATCHES));
  const unchanged = report.objects.filter(isQuiet).length;
  // What holds for the whole bundle has been logged once, and need not stand on every row.
  const shown = report.objects.filter(
    (object) => object.reason !== report.reason && (!isQuiet(object) || unchanged <= MAX_UNCHANGED_ROWS),
  );
  const rows = shown.map((object) => ({
    cells: [object.outcome, describe(object), object.tier, object.reason === MATCHES ? '' : object.reason],
    style: STYLES[object.outcome],
  }));
  const counts = report.objects.length > 0 ? totals(report.objects) : 'nothing was changed';
  const summary = `${report.bundle}: ${counts}${report.standby ? ` (${report.reason})` : ''}`;
  return [
    ...report.objects.flatMap((object) => renderDiff(paint, object)),
    ...(rows.length > 0 ? [...table(paint, ['OUTCOME', 'OBJECT', 'TIER', 'REASON'], rows), ''] : []),
    paint('bold', printable(isPlan ? `Plan for ${summary}. Nothing was written.` : summary)),
  ];
}

function renderDiff(paint: Paint, object: ObjectReport): string[] {
  if (!object.diff) return [];
  const isLeft = object.outcome === 'operator-owned' || object.outcome === 'deferred';
  const heading = `${describe(object)}: ${object.outcome}, ${isLeft ? 'and missing this from the bundle' : object.reason}`;
  return [paint('bold', printable(heading)), ...paintDiff(paint, object.diff), ''];
}

export function paintDiff(paint: Paint, diff: string): string[] {
  const lines = diff.trimEnd().split('\n');
  return lines.map((line) => paint(DIFF_STYLES[line[0] ?? ''], line));
}

/** The ways out of the conflicts, with the commands for one of the objects. */
export function renderResolution(object: Reference): string[] {
  const command = (change: string): string[] => {
    const line = printable(annotateCommand(object, [change]));
    return line.length <= 76 ? [`    ${line}`] : [`    ${line.slice(0, -change.length)}\\`, `      ${change}`];
  };
  return [
    'To resolve a conflict, do one of these:',
    "  Give the field the bundle's value.",
    '  Keep your value, with what you want of the change, and clear the mark:',
    ...command(`${CONFLICTS}-`),
    '  Hand the object back to the bundle, which undoes all of its edits:',
    ...command(`${SWITCH}=true`),
  ];
}
