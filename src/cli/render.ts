import type { Status } from '../commands/status.ts';
import { describe } from '../model/object.ts';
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
  const lines = object.diff.trimEnd().split('\n');
  return [paint('bold', printable(heading)), ...lines.map((line) => paint(DIFF_STYLES[line[0] ?? ''], line)), ''];
}

export function renderStatus(paint: Paint, status: Status): string[] {
  const objects = status.objects.map((object) => ({
    cells: [describe(object), object.tier, object.owner, object.drift],
    style:
      object.owner === 'operator' ? STYLES['operator-owned'] : object.drift === 'none' ? undefined : STYLES.updated,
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
    '',
    ...table(paint, ['OBJECT', 'TIER', 'OWNER', 'DRIFT'], objects),
    'Drift is what has changed since an object was last ensured. `kube-ensure plan` compares with the files.',
    '',
    ...(instances.length > 0
      ? table(paint, ['INSTANCE', 'REVISION', 'VERSION', 'ROLE', 'RENEWED'], instances)
      : ['No instance is running.']),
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
