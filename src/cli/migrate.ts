import { migrate as migrateResource } from '../commands/migrate.ts';
import { InputError } from '../model/errors.ts';
import { countOf, printable } from '../util/text.ts';
import { EXIT } from './exit.ts';
import { failAs, type Invocation } from './invocation.ts';

export async function migrate(invocation: Invocation): Promise<number> {
  const [name] = invocation.operands;
  if (!name) throw new InputError('which resource? Name it like deployments.apps');
  const options = invocation.options(invocation.progressMeter());
  const { resource, migrated } = await migrateResource(name, invocation.access(), options).catch(
    failAs(invocation, { resource: name }),
  );
  invocation.print({ resource, ok: true, migrated }, () => [
    printable(`${resource}: migrated ${countOf(migrated, 'object')}`),
  ]);
  return EXIT.done;
}
