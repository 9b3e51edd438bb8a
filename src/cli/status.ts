import { status as readStatus, type ObjectStatus, type Status } from '../commands/status.ts';
import { describe } from '../model/object.ts';
import { describePrevailing } from '../model/outcome.ts';
import { describeSelection } from '../policy/selection.ts';
import { countOf, printable } from '../util/text.ts';
import { EXIT, failAs } from './commands.ts';
import type { Invocation } from './invocation.ts';
import { locate } from './locate.ts';
import { renderResolution, STYLES } from './render.ts';
import { table, type Paint } from './terminal.ts';

export async function status(invocation: Invocation): Promise<number> {
  const location = await locate(invocation);
  const found = await readStatus(location, invocation.access(), invocation.options()).catch(
    failAs(invocation, { bundle: location.name }),
  );
  invocation.print({ ok: true, ...found }, (paint) => renderStatus(paint, found));
  return EXIT.done;
}

function renderStatus(paint: Paint, status: Status): string[] {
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
