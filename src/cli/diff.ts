import { diff as readDiff, type Diff, type ObjectDiff } from '../commands/diff.ts';
import { parseObjectNames } from '../commands/object-names.ts';
import { describe } from '../model/object.ts';
import { describeSelection } from '../policy/selection.ts';
import { countOf, printable } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { flagsFor, locate } from './locate.ts';
import { paintDiff, renderResolution } from './render.ts';
import { joinSections, table, wrap, type Paint } from './terminal.ts';

export async function diff(invocation: Invocation): Promise<number> {
  const names = parseObjectNames(invocation.operands);
  const location = await locate(invocation, names);
  const { namespace } = invocation.flags;
  const found = await readDiff(location, { names, namespace }, invocation.access(), invocation.options()).catch(
    failAs(invocation, { bundle: location.name }),
  );
  const flags = flagsFor(invocation, location);
  invocation.print(found, (paint) => render(paint, found, names.length === 0 ? namespace : undefined, flags));
  return found.ok ? EXIT.done : EXIT.failed;
}

function render(paint: Paint, found: Diff, namespace: string | undefined, flags: string): string[] {
  const { bundle, compared, objects, unknown } = found;
  const among = `${countOf(compared, 'object')}${namespace ? ` in ${namespace}` : ''}`;
  const verdict =
    objects.length > 0
      ? `${objects.length} of ${among} ${objects.length === 1 ? 'differs' : 'differ'} from`
      : `${among} ${compared === 1 ? 'matches' : 'match'}`;
  const headlines = [
    ...(unknown.length > 0 ? [`${countOf(unknown.length, 'object')} could not be compared, and may differ`] : []),
    ...(compared > 0 || unknown.length === 0 ? [`${verdict} ${describeSelection(found)}`] : []),
  ];
  const rows = objects.map((object) => ({
    cells: [
      describe(object),
      countLines(object.edits),
      countLines(object.missing),
      `${object.conflicts?.length ?? '-'}`,
    ],
    style: object.conflicts && ('red' as const),
  }));
  const conflicted = objects.find(({ conflicts }) => conflicts);
  const sections = [
    headlines.map((line) => paint('bold', printable(`${bundle}: ${line}`))),
    objects.length > 1 ? table(paint, ['OBJECT', 'EDITS', 'MISSING', 'CONFLICTS'], rows) : [],
    unknown.flatMap((object) => [
      paint('bold', printable(`${describe(object)}: not compared`)),
      ...wrap(object.reason),
    ]),
    ...objects.map((object) => renderObject(paint, object)),
    conflicted ? renderResolution(conflicted, flags) : [],
  ];
  return joinSections(sections);
}

function renderObject(paint: Paint, object: ObjectDiff): string[] {
  const { reason, edits, missing, conflicts = [] } = object;
  // The headings stand for the diff's first two lines.
  const part = (heading: string, text: string): string[] =>
    text ? ['', heading, ...paintDiff(paint, text).slice(2)] : [];
  return [
    paint('bold', printable(describe(object))),
    ...wrap(reason),
    ...conflicts.map((pointer) => paint('red', printable(`  in conflict: ${pointer}`))),
    ...part('Edits made in the cluster:', edits),
    ...part('Changes in the bundle that it lacks:', missing),
  ];
}

function countLines(text: string): string {
  const lines = text.split('\n').slice(2);
  const counts = ['+', '-'].map((sign) => `${sign}${lines.filter((line) => line.startsWith(sign)).length}`);
  return text ? counts.join(' ') : '-';
}
