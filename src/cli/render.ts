import { resolveCommand } from '../commands/object-names.ts';
import { PREDICTED } from '../commands/report.ts';
import { describe, type Reference } from '../model/object.ts';
import {
  behindCauseOf,
  MATCHES,
  OUTCOMES,
  totals,
  type ObjectReport,
  type Outcome,
  type Report,
} from '../model/outcome.ts';
import { printable } from '../util/text.ts';
import { onceSelected, renderFindings } from './plan-summary.ts';
import { headline, table, wrap, type Paint, type Style } from './terminal.ts';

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

export function renderReport(paint: Paint, report: Report): string[] {
  return [...renderTable(paint, report), paint('bold', printable(summaryOf(report)))];
}

export function renderPlan(paint: Paint, report: Report): string[] {
  return [...renderDetails(paint, report, 'Plan'), ...renderPlanSummary(paint, report)];
}

export function renderDryRun(paint: Paint, report: Report, title: string): string[] {
  return [...renderDetails(paint, report, title), closingOf(paint, report, title)];
}

/** The totals come first, then the objects, and then their diffs. */
function renderDetails(paint: Paint, report: Report, title: string): string[] {
  const isAhead = report.standby && report.objects.some(({ whenSelected }) => whenSelected);
  const ahead = report.objects.map(onceSelected);
  const shown = isAhead ? { ...report, objects: ahead } : report;
  const body = [
    ...renderTable(paint, shown),
    ...shown.objects.flatMap((object, index) => renderDiffs(paint, ahead[index]!, object.outcome)),
  ];
  const waiting = report.objects.some(({ whenSelected }) => whenSelected);
  const notes = [
    report.refusal && `\`remove\` would be refused now: ${report.refusal}.`,
    isAhead && `For now: ${totals(report.objects)}; ${report.reason}.`,
    !isAhead &&
      waiting &&
      'The diffs of deferred objects show what happens once this revision is selected, and every instance has it.',
    report.predicted && `${PREDICTED}.`,
  ].flatMap((note) => (note ? wrap(note, '') : []));
  const heading = `${title}${isAhead ? ', once this revision is selected' : ''}: ${totals(shown.objects)}`;
  const opening = [...headline(paint, heading), ...notes, ''];
  return [...(body.length + notes.length > 0 ? opening : []), ...body];
}

/** The totals, and what a reviewer has to decide on. */
export function renderPlanSummary(paint: Paint, report: Report): string[] {
  return [closingOf(paint, report, 'Plan'), ...renderFindings(paint, report)];
}

function closingOf(paint: Paint, report: Report, title: string): string {
  const predicted = report.predicted ? ' (predicted)' : '';
  return paint('bold', printable(`${title} for ${summaryOf(report)}${predicted}. Nothing was written.`));
}

function summaryOf({ bundle, objects, standby, reason }: Report): string {
  return `${bundle}: ${objects.length > 0 ? totals(objects) : 'nothing was changed'}${standby ? ` (${reason})` : ''}`;
}

function renderTable(paint: Paint, report: Report): string[] {
  const isOnlyBehind = (object: ObjectReport): boolean => object.outcome === 'unchanged' && !!behindCauseOf(object);
  const isQuiet = (object: ObjectReport): boolean =>
    object.outcome === 'unchanged' && !behindCauseOf(object) && (object.reason === MATCHES || !!object.edits);
  const unchanged = report.objects.filter(isQuiet).length;
  // What holds for the whole bundle has been logged once, and need not stand on every row.
  const shown = report.objects.filter(
    (object) => object.reason !== report.reason && (!isQuiet(object) || unchanged <= MAX_UNCHANGED_ROWS),
  );
  const rows = shown
    .sort((left, right) => OUTCOMES.indexOf(left.outcome) - OUTCOMES.indexOf(right.outcome))
    .map((object) => ({
      cells: [
        isOnlyBehind(object) ? 'behind' : object.outcome,
        describe(object),
        object.tier,
        object.reason === MATCHES ? '' : object.reason,
      ],
      style: isOnlyBehind(object) ? 'yellow' : STYLES[object.outcome],
    }));
  return rows.length > 0 ? [...table(paint, ['OUTCOME', 'OBJECT', 'TIER', 'REASON'], rows), ''] : [];
}

/** `listed` is the outcome that the table gives. */
function renderDiffs(paint: Paint, object: ObjectReport, listed: Outcome): string[] {
  const { outcome, reason, diff, ignored, conflictDiff } = object;
  const section = (heading: string, text: string | undefined): string[] =>
    text ? [paint('bold', printable(`${describe(object)}: ${heading}`)), ...paintDiff(paint, text), ''] : [];
  const isLeft = outcome === 'operator-owned' || outcome === 'deferred';
  const what = `${outcome === listed ? '' : `${listed}, then `}${outcome}`;
  return [
    ...section(`${what}, ${isLeft ? 'and missing this from the bundle' : reason}`, diff === ignored ? '' : diff),
    ...section('ignore keeps this from it', ignored),
    ...section("in conflict, the operator's value (-) and the release's (+)", conflictDiff),
  ];
}

export function paintDiff(paint: Paint, diff: string): string[] {
  const lines = diff.trimEnd().split('\n');
  return lines.map((line) => paint(DIFF_STYLES[line[0] ?? ''], line));
}

/** The ways out of the conflicts, with the commands for one of the objects. */
export function renderResolution(object: Reference, flags: string): string[] {
  const start = printable(`    ${resolveCommand(object)}${flags}`);
  const command = (side: string): string[] =>
    start.length <= 65 ? [`${start} --take ${side}`] : [`${start} \\`, `      --take ${side}`];
  return [
    'To resolve a conflict, do one of these:',
    '  Keep your value, once it has what you want of the change:',
    ...command('mine'),
    "  Take the release's value. `undo` brings yours back:",
    ...command('release'),
  ];
}
