import type { Access } from '../kube/auth/credentials.ts';
import { keyOf } from '../model/object.ts';
import { concernOf, problemOf } from '../policy/health.ts';
import type { Pause } from '../policy/pause.ts';
import type { Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';
import { findExpected } from './expected.ts';
import { notInstalled, withInstalled } from './installed.ts';
import { liveInstances } from './instances.ts';
import { findNamed, type Named } from './object-names.ts';
import { observe, type ObjectStatus } from './object-status.ts';
import type { Options } from './options.ts';
import { findPodProblems } from './pods.ts';
import { Reader } from './reader.ts';
import { findUnhealthy } from './unhealthy.ts';

export interface Status extends Selection {
  bundle: string;
  /** Every object could be judged, and neither they nor the pods need attention. */
  healthy: boolean;
  /** A live instance has the selected revision. */
  enforced: boolean;
  pauses: Pause[];
  warnings: string[];
  /** Why kube-ensure's own pods are stuck, or their release has not arrived. Absent if there is no such thing. */
  podProblems?: string[];
  instances: (Selection & { id: string; selected: boolean; renewedAt: string | undefined })[];
  objects: ObjectStatus[];
}

/** How a bundle stands, from the cluster alone. */
export function status(location: StateLocation, access: Access, options: Options, named?: Named): Promise<Status> {
  return withInstalled(location, access, options, async (installed) => {
    const { connection, state, retry } = installed;
    const { selection, pauses } = state.inventory;
    if (!selection) throw notInstalled(location);
    const { entries: all, releases, warnings } = await findExpected(installed);
    const entries = named?.names.length
      ? await retry(() => findNamed(all, named.names, named.namespace, connection.discovery))
      : all;
    const reader = new Reader(installed, location.name, entries, releases);

    const [observations, live] = await Promise.all([
      retry(() => Promise.all(entries.map((entry) => observe(reader, entry)))),
      liveInstances(installed, state.leases),
    ]);
    const failures = await retry(() =>
      Promise.all(entries.map((entry, index) => findUnhealthy(reader, entry, observations[index]!))),
    );
    const objects = observations.map(({ found, ...object }, index): ObjectStatus => {
      const problem = problemOf(entries[index]!, pauses.of(keyOf(object)));
      const unhealthy = failures[index];
      const attention = concernOf({ found, unhealthy, outcome: problem?.outcome, conflicts: object.conflicts });
      return { ...object, ...(attention && { attention }), ...(unhealthy !== undefined && { unhealthy }), ...problem };
    });
    const instances = live.map(({ id, revision, version, renewedAt }) => ({
      id,
      revision,
      version,
      selected: revision === selection.revision,
      renewedAt,
    }));
    const enforced = instances.some(({ selected }) => selected);
    const client = connection.client.with({ signal: installed.signal });
    const podProblems = await retry(() =>
      findPodProblems(client, installed.location, enforced ? undefined : selection),
    );
    return {
      bundle: location.name,
      ...selection,
      healthy: objects.every(({ attention }) => !attention) && podProblems.length === 0,
      enforced,
      ...(podProblems.length > 0 && { podProblems }),
      pauses: pauses.inForce,
      warnings: [...warnings, ...pauses.problems],
      instances,
      objects,
    };
  });
}
