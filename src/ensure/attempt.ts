import type { Address, Client } from '../kube/client.ts';
import type { Entry, Manifest } from '../model/bundle.ts';
import type { Path } from '../util/json.ts';
import type { KubeObject } from '../model/object.ts';
import { isSecret } from '../model/object.ts';
import { MATCHES } from '../model/outcome.ts';
import { formatPointer } from '../util/pointer.ts';
import { maskValues } from '../observe/redact.ts';
import { digestsOfReplaced, mutatedFields } from '../policy/admission.ts';
import { contentFingerprint, contentOf } from '../policy/content.ts';
import type { Target } from '../policy/target.ts';
import { desiredOf } from '../policy/desired.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import { keepMarkerOf } from '../policy/protection.ts';
import { canUse } from '../policy/references.ts';
import type { Change, Result } from './result.ts';
import type { Rollout } from './rollout.ts';
import * as clock from '../util/clock.ts';

/** One try at one object, on one sighting of it. */
export interface Attempt {
  rollout: Rollout;
  manifest: Manifest;
  entry: Entry | undefined;
  address: Address;
  /** Its writes are fenced against a change of revision since the sighting. */
  client: Client;
}

/** `previous` is the entry that it replaces. */
export function newEntry(manifest: Manifest, previous?: Entry): Entry {
  const { apiVersion, kind, namespace, name, tier, mode, ignore } = manifest;
  const prune = keepMarkerOf(manifest.body) ? false : manifest.prune;
  return { apiVersion, kind, namespace, name, tier, mode, ignore, prune, orphans: previous?.orphans };
}

/**
 * Remembers what the server made of the manifest, so that the next look needs no request. Gives the declared fields
 * that admission changed.
 */
export function confirm(attempt: Attempt, live: KubeObject, details?: Partial<Entry>): Path[] {
  const { rollout, manifest, address, client } = attempt;
  const { session, bundle } = rollout;
  const { uid } = live.metadata;
  const ownership = surveyOwnership(live, bundle.name, manifest.mode);
  const mutated = mutatedFields(desiredOf(manifest, live, ownership).content, live);
  if (client.options.dryRun) {
    if (canUse(manifest)) rollout.planned.set(manifest.key, live);
    return mutated;
  }
  const content = contentFingerprint(live, manifest, ownership);
  const values = digestsOfReplaced(manifest.body, uid, mutated);
  const entry = {
    ...newEntry(manifest, attempt.entry),
    uid,
    manifest: manifest.fingerprint,
    content,
    values,
    ...details,
  };
  session.mirror.note(address.resource, manifest, { live, seenAt: clock.now() });
  if (!rollout.caretakerOf) session.state.inventory.note(manifest.key, entry);
  if (mutated.length > 0) rollout.admissionChecked.add(manifest.key);
  return mutated;
}

export function withAdmission(result: Result, mutated: readonly Path[]): Result {
  if (mutated.length === 0) return result;
  const fields = [...mutated.slice(0, 3).map(formatPointer), ...(mutated.length > 3 ? ['…'] : [])].join(', ');
  const note = `admission changed the declared ${fields}`;
  return { ...result, isMutated: true, reason: result.reason === MATCHES ? note : `${result.reason}; ${note}` };
}

/** From an object to its restored form. Both sides cover the same labels and annotations. */
export function changeOf({ live, desired, ownership }: Target, restored: KubeObject): Change {
  const [before, after] = [live, restored].map((object) => contentOf(object, ownership.ours, desired.content));
  return masked(live, { before, after });
}

export function masked(object: KubeObject, change: Change): Change {
  if (!isSecret(object)) return change;
  const [before, after] = maskValues(change.before ?? {}, change.after ?? {});
  return { before, after };
}
