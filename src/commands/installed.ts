import type { Access } from '../kube/auth/credentials.ts';
import type { Client } from '../kube/client.ts';
import { ClusterError, isTransient } from '../model/errors.ts';
import { managerOf } from '../model/names.ts';
import { findElsewhere } from '../state/location.ts';
import { State } from '../state/state.ts';
import type { StateLocation } from '../state/store.ts';
import { findVisibleBundles, suggestBundles } from './bundles.ts';
import { Connection } from './connection.ts';
import type { Options } from './options.ts';
import { describePods } from './pods.ts';

export interface Connected {
  connection: Connection;
  signal: AbortSignal;
  /** Retries transient errors until the deadline. */
  retry: <T>(attempt: () => Promise<T>) => Promise<T>;
}

/** A bundle as the cluster knows it, for the commands that have no files. */
export interface Installed extends Connected {
  state: State;
  /** Where it was found. */
  location: StateLocation;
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
  given: StateLocation,
  access: Access,
  options: Options,
  work: (installed: Installed) => Promise<T>,
  fieldManager = managerOf(given.name),
): Promise<T> {
  return withConnection(access, options, { fieldManager }, async (connected) => {
    const { client } = connected.connection;
    let [location, state] = [given, openState(client, given, options)];
    const isHere = (): Promise<boolean> => state.inventory.refresh().then(() => state.inventory.snapshot !== undefined);
    try {
      const elsewhere = await connected.retry(() => findElsewhere(client, given, isHere));
      if (elsewhere) [location, state] = [elsewhere, openState(client, elsewhere, options)];
      if (!state.inventory.snapshot) await connected.retry(() => state.inventory.refresh());
      return await work({ ...connected, state, location });
    } catch (error) {
      if (!(error instanceof NotInstalledError)) throw error;
      if (state.inventory.snapshot?.isDamaged) throw damaged(location);
      const pods = await describePods(client.with({ signal: connected.signal }), location);
      if (pods.length > 0)
        throw new ClusterError('terminal', `${location.name} has not been applied yet: ${pods.join('; ')}`);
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
