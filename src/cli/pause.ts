import { parseObjectNames, type Named } from '../commands/object-names.ts';
import * as commands from '../commands/pause.ts';
import { InputError } from '../model/errors.ts';
import { describePause, explainPause, subjectOfPause } from '../policy/pause.ts';
import { countOf } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { locate } from './locate.ts';
import { headline, wrap } from './terminal.ts';

function namedBy({ operands, flags: { namespace } }: Invocation): Named {
  const names = parseObjectNames(operands);
  if (names.length === 0 && namespace !== undefined)
    throw new InputError(
      '-n needs objects, like ds/agent, or deploy for all of a kind: leave it out for the whole bundle',
    );
  return { names, namespace };
}

export async function pause(invocation: Invocation): Promise<number> {
  const { for: forMs, reason } = invocation.flags;
  if (forMs === undefined) throw new InputError('for how long? Pass --for, like --for 2h; the most is 24h');
  const named = namedBy(invocation);
  const location = await locate(invocation, named.names);
  const report = await commands
    .pause(location, { ...named, forMs, reason }, invocation.access(), invocation.options())
    .catch(failAs(invocation, { bundle: location.name }));
  const { bundle, pauses, instances } = report;
  const unseen = instances.filter(({ seen }) => !seen);
  const seen =
    instances.length === 0
      ? 'No instance is running.'
      : `${instances.length - unseen.length} of ${countOf(instances.length, 'running instance')} confirmed it.`;
  invocation.print(report, (paint) => [
    ...headline(paint, `${bundle}: ${explainPause(pauses.at(-1)!)}`),
    seen,
    ...unseen.flatMap(({ id, reason }) => wrap(`${id} may still write: ${reason}`).map((line) => paint('red', line))),
    ...pauses.slice(0, -1).flatMap((other) => wrap(`Also, ${explainPause(other)}.`, '')),
    'After that, edits are undone as usual. `kube-ensure resume` ends it early.',
  ]);
  return EXIT.done;
}

export async function resume(invocation: Invocation): Promise<number> {
  const named = namedBy(invocation);
  const location = await locate(invocation, named.names);
  const report = await commands
    .resume(location, named, invocation.access(), invocation.options())
    .catch(failAs(invocation, { bundle: location.name }));
  const { bundle, objects, pauses, resumed } = report;
  const subject = objects.length > 0 ? subjectOfPause({ objects }) : 'everything is';
  const summary = resumed ? `${subject} resumed` : objects.length > 0 ? `${subject} not paused` : 'nothing is paused';
  invocation.print(report, (paint) => [
    ...headline(paint, `${bundle}: ${summary}`),
    ...pauses.flatMap((other) => wrap(`${subjectOfPause(other)} still ${describePause(other)}`)),
  ]);
  return EXIT.done;
}
