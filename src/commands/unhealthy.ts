import type { Entry } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { reportedFailureOf } from '../policy/readiness.ts';
import type { ObjectStatus } from './object-status.ts';
import type { Reader } from './reader.ts';

/** The failure that an object's own status reports. `observed` already says so if the object cannot be read. */
export async function findUnhealthy(reader: Reader, entry: Entry, observed: ObjectStatus): Promise<string | undefined> {
  if (observed.owner === 'other') return undefined;
  if (observed.drift === 'missing') return entry.finished === 'failed' ? 'it failed, and has been deleted' : undefined;
  try {
    const live = reader.cache.peek(entry) ?? (await reader.live(entry));
    return live && reportedFailureOf(live);
  } catch (error) {
    if (error instanceof ClusterError && observed.unknown !== undefined) return undefined;
    throw error;
  }
}
