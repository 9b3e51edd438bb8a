import type { Access } from '../kube/auth/credentials.ts';
import type { Client } from '../kube/client.ts';
import { ClusterError, isTransient } from '../model/errors.ts';
import { managerOf } from '../model/names.ts';
import { State } from '../state/state.ts';
import type { StateLocation } from '../state/store.ts';
import { findVisibleBundles, suggestBundles } from './bundles.ts';
import { Connection } from './connection.ts';
import type { Options } from './options.ts';

export interface Connected {
  connection: Connection;
  signal: AbortSignal;
  /** Retries transient errors until the deadline. */
  retry: <T>(attempt: () => Promise<T>) => Promise<T>;
}

/** A bundle as the cluster knows it, for the commands that have no files. */
export interface Installed extends Connected {
  state: State;
}

export async function withConnection<T>(
  access: Access,
  options: Options,
  writes: { fieldManager?: string },
  work: (connected: Connected) => Promise<T>,
): Promise<T> {
  const connection = new Connection(access, options, writes);
  const deadline = connection.startDeadline();
  const { signal } = deadline;
  try {
    return await work({ connection, signal, retry: (attempt) => connection.retry(attempt, signal, isTransient) });
  } finally {
    deadline.end();
    connection.close();
  }
}

/** If `work` throws `notInstalled`, the error gets the names that may have been meant. */
export function withInstalled<T>(
  location: StateLocation,
  access: Access,
  options: Options,
  work: (installed: Installed) => Promise<T>,
): Promise<T> {
  return withConnection(access, options, { fieldManager: managerOf(location.name) }, async (connected) => {
    const { client } = connected.connection;
    const state = openState(client, location, options);
    try {
      await connected.retry(() => state.inventory.refresh());
      return await work({ ...connected, state });
    } catch (error) {
      if (!(error instanceof NotInstalledError)) throw error;
      if (state.inventory.snapshot?.isDamaged) throw damaged(location);
      const visible = await findVisibleBundles(client.with({ signal: connected.signal }), location.stateNamespace);
      throw notInstalled(location, suggestBundles(location, visible));
    } finally {
      state.inventory.pauses.stop();
    }
  });
}

/** The state of a bundle, for a command that has no revision and takes no part in the election. */
export function openState(client: Client, { name, stateNamespace }: StateLocation, options: Options): State {
  return new State(
    client,
    { name, stateNamespace, revision: '' },
    { ...options, keepsLease: false, createNamespace: async () => {} },
  );
}

class NotInstalledError extends ClusterError {}

export function notInstalled(
  { name, stateNamespace }: StateLocation,
  wayOut = 'check --name and --state-namespace',
): ClusterError {
  return new NotInstalledError(
    'terminal',
    `the namespace ${stateNamespace} has no inventory of a bundle named ${name}, which its first run creates: ${wayOut}`,
  );
}

export function damaged({ name }: StateLocation): ClusterError {
  return new ClusterError(
    'terminal',
    `the inventory of ${name} is damaged, so its objects are not known: \`once\` or \`run\` rebuilds it`,
  );
}
