import { locate as findBundle } from '../commands/locate.ts';
import type { ObjectName } from '../commands/object-names.ts';
import { hasUsualStateNamespace } from '../model/names.ts';
import type { StateLocation } from '../state/store.ts';
import { failAs, type Invocation } from './invocation.ts';

/** The bundle that a command without files is about. With `--name`, that costs no request. */
export async function locate(invocation: Invocation, names: readonly ObjectName[] = []): Promise<StateLocation> {
  const { name, namespace } = invocation.flags;
  if (name !== undefined) return invocation.location;
  return findBundle(
    invocation.flags.stateNamespace,
    { names, namespace },
    invocation.access(),
    invocation.options(),
  ).catch(failAs(invocation, {}));
}

/** What a suggested command needs to find the same bundle. */
export function flagsFor({ flags }: Invocation, { name, stateNamespace }: StateLocation): string {
  const elsewhere = hasUsualStateNamespace({ name, stateNamespace }) ? '' : ` --state-namespace ${stateNamespace}`;
  return `${flags.name === undefined ? '' : ` --name ${name}`}${elsewhere}`;
}
