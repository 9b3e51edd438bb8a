import { byAge } from '../policy/selection.ts';
import { RENEW_MS } from '../state/election.ts';
import type { Leases } from '../state/leases.ts';
import { LEASE_MS, type LeaseRecord } from '../state/members.ts';
import { LEASE_POLL_MS } from '../state/peers.ts';
import * as clock from '../util/clock.ts';
import type { Connected } from './installed.ts';

// Long enough for one renewal, even a late one.
const WATCH_MS = 1.5 * RENEW_MS;
const AHEAD_MS = 1000;

/**
 * The instances that are running, the oldest first. A Lease that looks old may belong to a dead instance or to one
 * with a skewed clock, so it counts only if we see it renewed.
 */
export async function liveInstances({ connection, signal, retry }: Connected, leases: Leases): Promise<LeaseRecord[]> {
  let records = await retry(() => leases.list());
  const isRecent = ({ renewedAt = '' }: LeaseRecord): boolean => {
    const ageMs = clock.wallTime().getTime() - Date.parse(renewedAt);
    return ageMs > -AHEAD_MS && ageMs < LEASE_MS;
  };
  const doubted = new Map(records.filter((record) => !isRecent(record)).map(({ id, renewedAt }) => [id, renewedAt]));
  const isSilent = ({ id, renewedAt }: LeaseRecord): boolean => doubted.has(id) && doubted.get(id) === renewedAt;
  for (const id of doubted.keys())
    connection.options.logger.info({}, `waiting to see whether the instance ${id} is alive`);
  for (const endAt = clock.now() + WATCH_MS; records.some(isSilent) && clock.now() < endAt;) {
    await clock.sleep(LEASE_POLL_MS, signal);
    records = await retry(() => leases.list());
  }
  return records.filter((record) => !isSilent(record)).sort(byAge);
}
