import { parseObjectNames } from '../commands/object-names.ts';
import type { ObjectStatus } from '../commands/object-status.ts';
import { status as readStatus, type Status } from '../commands/status.ts';
import { describe } from '../model/object.ts';
import { describePrevailing } from '../model/outcome.ts';
import { CONCERNS, countConcerns, describeCounts } from '../policy/health.ts';
import { explainPause } from '../policy/pause.ts';
import { describeSelection } from '../policy/selection.ts';
import { groupBy } from '../util/collections.ts';
import { countOf, printable } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { flagsFor, locate } from './locate.ts';
import { renderResolution } from './render.ts';
import { hanging, joinSections, table, wrap, type Paint, type Style } from './terminal.ts';

// A longer table would push the answer off the screen, so it leaves out what is as shipped.
const MAX_PLAIN_ROWS = 20;
const MAX_NAMED = 5;

export async function status(invocation: Invocation): Promise<number> {
  const { namespace, exitCode } = invocation.flags;
  const names = parseObjectNames(invocation.operands);
  const location = await locate(invocation, names);
  const found = await readStatus(location, invocation.access(), invocation.options(), { names, namespace }).catch(
    failAs(invocation, { bundle: location.name }),
  );
  invocation.print({ ok: true, ...found }, (paint) =>
    render(paint, found, names.length > 0, flagsFor(invocation, location)),
  );
  if (!exitCode || found.healthy) return EXIT.done;
  const isKnown = found.objects.some(({ attention }) => attention && attention !== 'unknown');
  return isKnown || found.podProblems ? EXIT.differs : EXIT.failed;
}

const section = (heading: string, lines: string[]): string[] => (lines.length > 0 ? [heading, ...lines] : []);

function render(paint: Paint, status: Status, isNamed: boolean, flags: string): string[] {
  const rank = (object: ObjectStatus): number =>
    object.attention ? CONCERNS.indexOf(object.attention) : CONCERNS.length + Number(isPlain(object, status));
  const objects = status.objects.toSorted((left, right) => rank(left) - rank(right));
  const conflicted = objects.find(({ conflicts }) => conflicts);
  const each = (textsOf: (object: ObjectStatus) => string[] | undefined): string[] =>
    objects.flatMap((object) =>
      (textsOf(object) ?? []).flatMap((text) => hanging(`${describe(object)}: ${text}`, '  ')),
    );
  const commands = (owner: string, most: number): string[] =>
    objects
      .filter((object) => object.owner === owner && object.command)
      .slice(0, most)
      .map(({ command }) => `  ${printable(command!)}`);
  const instances = status.instances.map(({ id, revision, version, selected }) => ({
    cells: [id, revision, version ?? '-', selected ? 'enforcing' : 'standby'],
  }));

  const sections = [
    renderSummary(paint, status),
    ...renderProblems(paint, objects),
    conflicted ? ['`kube-ensure diff` shows both sides of a conflict.', ...renderResolution(conflicted, flags)] : [],
    renderTable(paint, objects, status, isNamed),
    instances.length > 0 ? table(paint, ['INSTANCE', 'REVISION', 'VERSION', 'ROLE'], instances) : [],
    section(
      'Edits that stay under merge (`kube-ensure diff` shows them):',
      each(({ edits }) => edits && [edits.join(', ')]),
    ),
    section(
      'Ignored fields:',
      each(({ ignore }) => ignore && [ignore.join(', ')]),
    ),
    section(
      "Declared values that are not the bundle's, on purpose:",
      each(({ prevailing }) => prevailing?.map(describePrevailing)),
    ),
    section('To hand an object back to the bundle, which overwrites its edits:', commands('operator', MAX_NAMED)),
    section('To take a suggested object over (-o json has the line for each object):', commands('bundle', 1)),
  ];
  return joinSections(sections);
}

function renderSummary(paint: Paint, status: Status): string[] {
  const { bundle, objects, instances, pauses, warnings, podProblems = [] } = status;
  const concerns = objects.flatMap(({ attention }) => attention ?? []);
  const among = countOf(objects.length, 'object');
  const verdict =
    concerns.length === 0
      ? [`${bundle}: ${among},`, status.healthy ? 'nothing needs attention' : 'but its pods need attention']
      : [
          `${bundle}: ${concerns.length} of ${among} ${concerns.length === 1 ? 'needs' : 'need'} attention:`,
          describeCounts(countConcerns(concerns)),
        ];
  const headlines = verdict.join(' ').length <= 78 ? [verdict.join(' ')] : verdict;
  const enforcing = instances.filter(({ selected }) => selected).length;
  const enforcement = status.enforced
    ? `${countOf(enforcing, 'instance')} ${enforcing === 1 ? 'enforces' : 'enforce'} ${describeSelection(status)}.`
    : `Nobody enforces ${describeSelection(status)}: no instance ${instances.length > 0 ? 'has it' : 'is running'}.`;
  const behind = objects.filter((object) => object.behind).length;
  const painted = (style: Style | undefined, text: string): string[] => hanging(text).map((line) => paint(style, line));
  return [
    ...headlines.flatMap((line) => painted('bold', line)),
    ...painted(status.enforced ? undefined : 'yellow', enforcement),
    ...podProblems.flatMap((problem) => painted('red', `${problem}.`)),
    ...pauses.flatMap((pause) => painted('yellow', `Pause: ${explainPause(pause)}.`)),
    ...warnings.flatMap((warning) => painted('red', `Warning: ${warning}.`)),
    ...(behind > 0 ? painted(undefined, `Behind the release: ${countOf(behind, 'object')}.`) : []),
  ];
}

function explain(object: ObjectStatus): string[] {
  const { attention, outcome, reason, conflicts, unknown, unhealthy, onlyPaused: isPaused } = object;
  const afterPause = isPaused ? ', which is undone when the pause ends' : '';
  const found = {
    missing: 'it does not exist',
    drifted: `it has changed since it was last ensured${afterPause}: \`kube-ensure diff\` shows how`,
  }[attention as string];
  return [
    found,
    !isPaused && reason !== undefined && (outcome === stateLabelOf(object) ? reason : `${outcome}: ${reason}`),
    unhealthy !== undefined && `its status reports a failure: ${unhealthy}`,
    conflicts && `the operator's value has kept the bundle's change out of ${conflicts.join(', ')}`,
    unknown,
  ].filter((line) => typeof line === 'string');
}

/** Objects with one cause are named together. */
function renderProblems(paint: Paint, objects: ObjectStatus[]): string[][] {
  const explained = objects
    .map((object) => ({ object, state: stateLabelOf(object), lines: explain(object) }))
    .filter(({ lines }) => lines.length > 0);
  return [...groupBy(explained, ({ state, lines }) => JSON.stringify([state, lines])).values()].map((group) => {
    const { object, state, lines } = group[0]!;
    const names = group.slice(0, MAX_NAMED).map((member) => describe(member.object));
    const others = group.length > MAX_NAMED ? ` and ${countOf(group.length - MAX_NAMED, 'other')}` : '';
    return [
      ...hanging(`${state}: ${names.join(', ')}${others}`).map((line) => paint(styleOf(object) ?? 'bold', line)),
      ...lines.flatMap((line) => wrap(line, '    ')),
    ];
  });
}

function stateLabelOf(object: ObjectStatus): string {
  const { attention, outcome, behind, edits, hasRun, owner } = object;
  if (attention) return attention;
  if (object.onlyPaused) return 'paused';
  return (
    outcome ?? (behind ? 'behind' : edits ? 'merged' : hasRun ? 'has run' : owner === 'bundle' ? 'ok' : 'opted out')
  );
}

function isPlain(object: ObjectStatus, status: Status): boolean {
  const state = stateLabelOf(object);
  return state === 'ok' || (state === 'paused' && status.pauses.some(({ objects }) => !objects));
}

function styleOf({ attention, behind }: ObjectStatus): Style | undefined {
  return attention ? 'red' : behind ? 'yellow' : undefined;
}

function renderTable(paint: Paint, objects: ObjectStatus[], status: Status, isNamed: boolean): string[] {
  const isWhole = isNamed || objects.length <= MAX_PLAIN_ROWS;
  const shown = isWhole ? objects : objects.filter((object) => !isPlain(object, status));
  const rows = shown.map((object) => ({
    cells: [stateLabelOf(object), object.tier, object.owner, describe(object)],
    style: styleOf(object),
  }));
  const hidden = objects.length - shown.length;
  return [
    ...(rows.length > 0 ? table(paint, ['STATE', 'TIER', 'OWNER', 'OBJECT'], rows) : []),
    ...(hidden > 0
      ? [`Not shown: ${countOf(hidden, 'object')} with nothing to report. Name a kind, or use -o json.`]
      : []),
  ];
}
