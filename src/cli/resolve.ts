import { parseObjectNames } from '../commands/object-names.ts';
import { resolve as resolveConflicts, type ResolveReport } from '../commands/resolve.ts';
import { InputError } from '../model/errors.ts';
import { describe } from '../model/object.ts';
import { countOf, printable } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { flagsFor, locate } from './locate.ts';
import { headline, wrap, type Paint } from './terminal.ts';

export async function resolve(invocation: Invocation): Promise<number> {
  const { take, field: fields = [], namespace } = invocation.flags;
  const names = parseObjectNames(invocation.operands);
  const { type = '', name } = names[0] ?? {};
  if (name === undefined)
    throw new InputError('which object? Name one, like cm/coredns: `kube-ensure status` lists those in conflict');
  if (take === undefined)
    throw new InputError('whose value? Pass --take mine or --take release: `kube-ensure diff` shows both');
  const location = await locate(invocation, names);
  const request = { name: { type, name }, namespace, take, fields };
  const report = await resolveConflicts(location, request, invocation.access(), invocation.options()).catch(
    failAs(invocation, { bundle: location.name }),
  );
  invocation.print(report, (paint) => render(paint, report, flagsFor(invocation, location)));
  return EXIT.done;
}

function render(paint: Paint, report: ResolveReport, flags: string): string[] {
  const { object, take, resolved, conflicts, reason, record } = report;
  const waiting = reason ? wrap(`It is still behind: ${reason}.`, '') : [];
  if (resolved.length === 0)
    return [...headline(paint, `${describe(object)} has no conflict`), ...(reason ? wrap(reason) : [])];
  const whose = take === 'mine' ? 'keeps your side' : "takes the release's side";
  return [
    ...headline(paint, `${describe(object)} ${whose} in ${countOf(resolved.length, 'conflict')}`),
    ...resolved.map((pointer) => printable(`  ${pointer}`)),
    ...conflicts.map((pointer) => paint('red', printable(`  still in conflict: ${pointer}`))),
    ...waiting,
    ...(record ? [`To get your side back: kube-ensure undo ${record}${flags}`] : []),
    ...(conflicts.length === 0 ? ['Whatever has waited for it goes on under `run`, or with the next `once`.'] : []),
  ];
}
