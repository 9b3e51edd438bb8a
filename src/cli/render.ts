import { annotateCommand } from '../commands/object-names.ts';
import type { ObjectStatus, Status } from '../commands/status.ts';
import { CONFLICTS, SWITCH } from '../model/names.ts';
import { describe, type Reference } from '../model/object.ts';
import { describePrevailing, MATCHES, totals, type ObjectReport, type Outcome, type Report } from '../model/outcome.ts';
import { countOf, printable } from '../util/text.ts';
import { describeSelection } from '../policy/selection.ts';
import { table, type Paint, type Style } from './terminal.ts';

// More unchanged rows than this would push the news off the screen; the totals still count them.
const MAX_UNCHANGED_ROWS = 25;

const STYLES: Record<Outcome, Style | undefined> = {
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

export function renderStatus(paint: Paint, status: Status): string[] {
  const conflicted = status.objects.filter(({ conflicts }) => conflicts);
  const hasEdits = status.objects.some(({ edits, conflicts }) => edits ?? conflicts);
  const countEdits = ({ edits, conflicts }: ObjectStatus): string =>
    [edits?.length, conflicts && countOf(conflicts.length, 'conflict')].filter(Boolean).join(', ');
  const pointers = (field: 'edits' | 'conflicts'): string[] =>
    status.objects.flatMap((object) =>
      object[field] ? [describe(object), ...object[field].map((pointer) => `  ${pointer}`)] : [],
    );
  const objects = status.objects.map((object) => ({
    cells: [describe(object), object.tier, object.owner, object.drift, ...(hasEdits ? [countEdits(object)] : [])],
    style: object.conflicts
      ? STYLES.failed
      : object.owner === 'operator'
        ? STYLES['operator-owned']
        : object.drift === 'none'
          ? undefined
          : STYLES.updated,
  }));
  const instances = status.instances.map(({ id, revision, version, selected, renewedAt }) => ({
    cells: [id, revision, version ?? '-', selected ? 'enforcing' : 'standby', renewedAt?.replace(/\.\d+/, '') ?? '-'],
  }));
  const commands = (heading: string, lines: (string | undefined)[]): string[] =>
    lines[0] ? ['', heading, ...lines.map((line) => `  ${printable(line ?? '')}`)] : [];
  const ownedBy = (owner: string): (string | undefined)[] =>
    status.objects.filter((object) => object.owner === owner && object.command).map(({ command }) => command);

  return [
    paint(
      'bold',
      printable(`${status.bundle}: ${describeSelection(status)} is selected, ${countOf(objects.length, 'object')}`),
    ),
    ...commands("In conflict, so that the operator's value has kept the bundle's change out:", pointers('conflicts')),
    ...(conflicted[0]
      ? [`\`kube-ensure diff --name ${status.bundle}\` shows both sides.`, ...renderResolution(conflicted[0])]
      : []),
    '',
    ...table(paint, ['OBJECT', 'TIER', 'OWNER', 'DRIFT', ...(hasEdits ? ['EDITS'] : [])], objects),
    'Drift is what has changed since an object was last ensured. `kube-ensure plan` compares with the files.',
    '',
    ...(instances.length > 0
      ? table(paint, ['INSTANCE', 'REVISION', 'VERSION', 'ROLE', 'RENEWED'], instances)
      : ['No instance is running.']),
    ...commands('Edits that stay under merge (`kube-ensure diff` shows them):', pointers('edits')),
    ...commands(
      "Declared values that are not the bundle's, on purpose:",
      status.objects.flatMap((object) =>
        (object.prevailing ?? []).map((field) => `${describe(object)}: ${describePrevailing(field)}`),
      ),
    ),
    ...commands('To hand an object back to the bundle, which overwrites its edits:', ownedBy('operator')),
    ...commands('To take a suggested object over (-o json has the line for each):', ownedBy('bundle').slice(0, 1)),
  ];
}
