import type { ObjectName } from '../commands/object-names.ts';
import type { StateLocation } from '../state/store.ts';
import type { Invocation } from './invocation.ts';

/** The bundle that a command without files is about. */
export function locate(invocation: Invocation, names: readonly ObjectName[] = []): Promise<StateLocation> {
  void names;
  return Promise.resolve(invocation.location);
}
