import { isStale } from '../kube/api-error.ts';
import type { Access } from '../kube/auth/credentials.ts';
import { formatDuration } from '../model/duration.ts';
import { InputError, type ClusterError } from '../model/errors.ts';
import { bareReference, keyOf, type Reference } from '../model/object.ts';
import { describePause, indexPauses, withoutObjects, withPause, type Pause } from '../policy/pause.ts';
import { LEASE_MS, Members } from '../state/members.ts';
import { digestOfPauses } from '../state/pauses.ts';
import { UNWATCHED_MS } from '../state/state.ts';
import type { StateLocation } from '../state/store.ts';
import { waitAtMost } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import { notInstalled, withInstalled, type Installed } from './installed.ts';
import { findNamed, type Named } from './object-names.ts';
import type { Options } from './options.ts';
import { recordPause } from './pause-events.ts';

interface PauseReport {
  bundle: string;
  ok: true;
  /** Those that were named. */
  objects: Reference[];
  /** All that are in force now. */
  pauses: Pause[];
  /** The live instances. One with a `reason` has not seen the change. */
  instances: { id: string; seen: boolean; reason?: string }[];
}

const POLL_MS = 100;
// For the last write of a `once` that had not seen the pause.
const IN_FLIGHT_MS = 250;
const EVENTS_MS = 2000;

/** Returns once no live instance writes to the objects any more, but for those that the report names. */
export function pause(
  location: StateLocation,
  request: Named & { forMs: number; reason: string | undefined },
  access: Access,
  options: Options,
): Promise<PauseReport> {
  return withInstalled(location, access, options, async (installed) => {
    const objects = await findTargets(installed, location, request);
    // Round the start up to a whole second, so that the pause is neither shorter than asked nor over the limit.
    const start = Math.ceil(clock.wallTime().getTime() / 1000) * 1000;
    const timeAt = (time: number): string => new Date(time).toISOString().replace('.000Z', 'Z');
    const added = { since: timeAt(start), until: timeAt(start + request.forMs), reason: request.reason, objects };
    let before: Pause[] = [];
    const written = await updatePauses(installed, location, (pauses) => {
      before = pauses;
      return withPause(pauses, added);
    });
    const [earlier, now] = [before, written.pauses].map(indexPauses);
    const endOf = (held: Pause | undefined): number => Date.parse(held?.until ?? '');
    const shortened = (objects?.map(keyOf) ?? ['']).find((key) => endOf(earlier!(key)) > endOf(now!(key)));
    if (shortened !== undefined)
      options.logger.warn({}, `this shortens a pause: it was ${describePause(earlier!(shortened)!)}`);
    const [instances] = await Promise.all([
      awaitInstances(installed, written.digest),
      clock.sleep(UNWATCHED_MS + IN_FLIGHT_MS, installed.signal),
      announce(installed, objects, 'Paused', describePause(added)),
    ]);
    for (const { id, reason } of instances)
      if (reason) options.logger.warn({}, `the instance ${id} may still write to what is paused: ${reason}`);
    return { bundle: location.name, ok: true, objects: objects ?? [], pauses: written.pauses, instances };
  });
}

/** `resumed` is false if nothing of that was paused. */
export function resume(
  location: StateLocation,
  request: Named,
  access: Access,
  options: Options,
): Promise<Omit<PauseReport, 'instances'> & { resumed: boolean }> {
  return withInstalled(location, access, options, async (installed) => {
    const objects = await findTargets(installed, location, request);
    let ended: (Reference[] | undefined)[] = [];
    const written = await updatePauses(installed, location, (pauses) => {
      const whole = objects && pauses.find((other) => !other.objects);
      if (whole) throw new InputError(`the whole bundle is ${describePause(whole)}: name no object to resume it`);
      const isPaused = (object: Reference): boolean => installed.state.inventory.pauses.of(keyOf(object)) !== undefined;
      ended = (objects ? [objects.filter(isPaused)] : pauses.map((other) => other.objects)).filter(
        (some) => some?.length !== 0,
      );
      return objects ? withoutObjects(pauses, objects) : [];
    });
    await Promise.all(ended.map((some) => announce(installed, some, 'Resumed', 'the pause was ended early')));
    return {
      bundle: location.name,
      ok: true,
      resumed: ended.length > 0,
      objects: objects ?? [],
      pauses: written.pauses,
    };
  });
}

/** Undefined for the whole bundle. */
async function findTargets(
  { state, connection, retry }: Installed,
  location: StateLocation,
  { names, namespace }: Named,
): Promise<Reference[] | undefined> {
  const { inventory } = state;
  if (!inventory.snapshot) throw notInstalled(location);
  if (names.length === 0) return undefined;
  const paused = inventory.pauses.inForce
    .flatMap(({ objects = [] }) => objects)
    .filter((object) => !inventory.entry(keyOf(object)));
  const found = await retry(() =>
    findNamed([...inventory.entries().values(), ...paused], names, namespace, connection.discovery),
  );
  return found.map(bareReference);
}

/** A compare-and-swap, which also drops the pauses that are over or garbled. */
async function updatePauses(
  { state: { inventory }, retry }: Installed,
  location: StateLocation,
  edit: (pauses: Pause[]) => Pause[],
): Promise<{ pauses: Pause[]; digest: string }> {
  for (;;) {
    const { snapshot } = inventory;
    if (!snapshot) throw notInstalled(location);
    const pauses = edit(inventory.pauses.inForce);
    const text = pauses.length > 0 ? JSON.stringify(pauses) : undefined;
    const write = (): Promise<boolean> =>
      inventory.store.writePauses(snapshot, text).then(
        () => true,
        (error: ClusterError) => (isStale(error) ? false : Promise.reject(error)),
      );
    if (text === snapshot.pauses || (await retry(write))) return { pauses, digest: digestOfPauses(text) };
    await retry(() => inventory.refresh());
  }
}

/**
 * Waits for each instance to confirm the pauses on its Lease. One that takes a whole lease duration is dead or cut off.
 */
async function awaitInstances({ state, signal, retry }: Installed, digest: string): Promise<PauseReport['instances']> {
  const members = new Members(clock.now);
  for (const endAt = clock.now() + LEASE_MS; ; await clock.sleep(POLL_MS, signal)) {
    const records = await retry(() => state.leases.list());
    members.seeAll(records);
    // Somebody else may have paused or resumed since.
    await retry(() => state.inventory.refresh());
    const hasSeen = (seen: string): boolean =>
      [digest, digestOfPauses(state.inventory.snapshot?.pauses)].includes(seen);
    if (clock.now() < endAt && records.some(({ pauses }) => !hasSeen(pauses))) continue;

    return records.map(({ id, pauses }) => {
      if (hasSeen(pauses)) return { id, seen: true };
      const reason = !members.hasRenewed(id)
        ? `it has not renewed its Lease for ${formatDuration(LEASE_MS)}, and is probably gone`
        : `it has not confirmed the pause in ${formatDuration(LEASE_MS)}`;
      return { id, seen: false, reason };
    });
  }
}

function announce(
  { connection, state }: Installed,
  objects: Reference[] | undefined,
  reason: 'Paused' | 'Resumed',
  message: string,
): Promise<void> {
  const events = connection.createEventRecorder();
  recordPause(events, state.inventory, objects, reason, message);
  return waitAtMost(EVENTS_MS, events.drained());
}
