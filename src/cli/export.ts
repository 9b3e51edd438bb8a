import { API_VERSION } from '../bundle/settings.ts';
import { exportEdits } from '../commands/export.ts';
import { parseObjectNames } from '../commands/object-names.ts';
import { describe } from '../model/object.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';
import { locate } from './locate.ts';
import { asYaml } from './yaml.ts';

export async function exportOverlay(invocation: Invocation): Promise<number> {
  const { logger, flags } = invocation;
  const names = parseObjectNames(invocation.operands);
  const location = await locate(invocation, names);
  const scope = { names, namespace: flags.namespace };
  const { ok, objects, unknown } = await exportEdits(location, scope, invocation.access(), invocation.options()).catch(
    failAs(invocation, { bundle: location.name }),
  );
  const notes = objects.flatMap((object) => (object.note ? `${describe(object)}: ${object.note}` : []));
  const failures = unknown.map(
    (object) => `${describe(object)}: it may have edits, which are left out: ${object.reason}`,
  );
  for (const note of notes) logger.warn({}, note);
  for (const failure of failures) logger.error({}, failure);

  const entries = objects.flatMap(({ target, change }) => (change ? { target, ...change } : []));
  const overlay = { apiVersion: API_VERSION, kind: 'Overlay', metadata: { name: 'edits' }, objects: entries };
  invocation.print(overlay, () => asYaml([...notes, ...failures], [overlay]));
  return ok ? EXIT.done : EXIT.failed;
}
