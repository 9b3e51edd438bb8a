import type { Access } from '../kube/credentials.ts';
import { ClusterError, isTransient } from '../model/errors.ts';
import { managerOf } from '../model/names.ts';
import { State } from '../state/state.ts';
import type { StateLocation } from '../state/store.ts';
import { Connection } from './connection.ts';
import type { Options } from './options.ts';

/** A bundle as the cluster knows it, for the commands that have no files. */
export interface Installed {
  connection: Connection;
  state: State;
  signal: AbortSignal;
  /** Retries passing faults until the deadline. */
  retry: <T>(attempt: () => Promise<T>) => Promise<T>;
}

export async function withInstalled<T>(
  location: StateLocation,
  access: Access,
  options: Options,
  work: (installed: Installed) => Promise<T>,
): Promise<T> {
  const connection = new Connection(access, options, { fieldManager: managerOf(location.name) });
  const deadline = connection.startDeadline();
  const { signal } = deadline;
  const state = new State(
    connection.client,
    { name: location.name, stateNamespace: location.stateNamespace, revision: '' },
    { ...options, keepsLease: false, createNamespace: async () => {} },
  );
  const retry: Installed['retry'] = (attempt) => connection.retry(attempt, signal, isTransient);
  try {
    await retry(() => state.inventory.refresh());
    return await work({ connection, state, signal, retry });
  } finally {
    deadline.end();
    state.inventory.pauses.stop();
    connection.close();
  }
}

export function notInstalled({ name, stateNamespace }: StateLocation): ClusterError {
  return new ClusterError(
    'terminal',
    `the namespace ${stateNamespace} has no inventory of a bundle named ${name}: check --name and --state-namespace`,
  );
}
