import type { Access } from '../kube/auth/credentials.ts';
import { RestoreDetector } from '../kube/restore-detector.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { keyOf } from '../model/object.ts';
import { concernOf, countConcerns, isUnconfirmed, problemOf, type Counts } from '../policy/health.ts';
import { indexPauses, readPauses, type Pause } from '../policy/pause.ts';
import type { Selection } from '../policy/selection.ts';
import { Leases } from '../state/leases.ts';
import { Store, type StateLocation } from '../state/store.ts';
import * as clock from '../util/clock.ts';
import { findBundles, findUsualBundles } from './bundles.ts';
import { damaged, withConnection, type Connected } from './installed.ts';
import { liveInstances } from './instances.ts';
import type { Options } from './options.ts';

/** What could not be read is absent, and `warnings` says why. */
export interface Listed extends Partial<Selection> {
  bundle: string;
  stateNamespace: string;
  /** The number of live instances, and whether one of them has the selected revision. */
  instances?: number;
  enforced?: boolean;
  objects?: number;
  /** What the last pass recorded. The objects themselves are not read, so drift is not among it. */
  attention?: Counts;
  pauses?: Pause[];
  warnings: string[];
}

/** The bundles, from their inventories and Leases. */
export function list(
  { stateNamespace, allNamespaces }: { stateNamespace?: string; allNamespaces?: boolean },
  access: Access,
  options: Options,
): Promise<Listed[]> {
  return withConnection(access, options, {}, async (connected) => {
    const { client } = connected.connection;
    const locations = await connected.retry(() =>
      allNamespaces ? findBundles(client, undefined) : findUsualBundles(client, stateNamespace),
    );
    const bundles = await Promise.all(locations.map((location) => summarise(connected, location)));
    return bundles.filter((bundle) => bundle !== undefined);
  });
}

/** Undefined if it has just been removed. */
async function summarise(connected: Connected, location: StateLocation): Promise<Listed | undefined> {
  const { name: bundle, stateNamespace } = location;
  const leases = new Leases(connected.connection.client, location, new RestoreDetector());
  const failures: string[] = [];
  const note = (error: unknown): undefined => {
    if (!(error instanceof ClusterError || error instanceof InputError)) throw error;
    failures.push(error.message);
  };
  const [recorded, live] = await Promise.all([
    readInventory(connected, location).catch(note),
    liveInstances(connected, leases).catch(note),
  ]);
  if (recorded === null) return undefined;
  return {
    bundle,
    stateNamespace,
    ...recorded,
    instances: live?.length,
    enforced: recorded && live?.some(({ revision }) => revision === recorded.revision),
    warnings: [...failures, ...(recorded?.warnings ?? [])],
  };
}

async function readInventory(
  { connection, retry }: Connected,
  location: StateLocation,
): Promise<Omit<Listed, 'bundle' | 'stateNamespace'> | null> {
  const stored = await retry(() => new Store(connection.client, location).read());
  if (!stored) return null;
  const { head, entries, isDamaged } = stored;
  const { pauses, problems } = readPauses(stored.pauses, clock.wallTime());
  const known = { ...head.selection, pauses };
  if (isDamaged) return { ...known, warnings: [damaged(location).message, ...problems] };

  const pauseOf = indexPauses(pauses);
  const concerns = [...entries.values()].map((entry) =>
    concernOf({
      outcome: problemOf(entry, pauseOf(keyOf(entry)))?.outcome,
      conflicts: Object.keys((!entry.operatorOwned && entry.conflicts) || {}),
      found: isUnconfirmed(entry) ? 'unknown' : undefined,
    }),
  );
  return { ...known, objects: entries.size, attention: countConcerns(concerns), warnings: problems };
}
