import type { Address, Client } from '../kube/client.ts';
import type { Entry, Manifest } from '../model/bundle.ts';
import type { KubeObject } from '../model/object.ts';
import { isSecret } from '../model/object.ts';
import { maskValues } from '../observe/redact.ts';
import { contentFingerprint, contentOf } from '../policy/content.ts';
import type { Target } from '../policy/decide.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import type { Change } from './result.ts';
import type { Rollout } from './rollout.ts';

/** One try at one object, on one sighting of it. */
export interface Attempt {
  rollout: Rollout;
  manifest: Manifest;
  entry: Entry | undefined;
  address: Address;
  /** Its writes are fenced against a change of revision since the sighting. */
  client: Client;
}

export function newEntry({ apiVersion, kind, namespace, name, tier, mode, ignore, prune }: Manifest): Entry {
  return { apiVersion, kind, namespace, name, tier, mode, ignore, prune };
}

/** Remembers that the server found this object to match the manifest, so that the next look needs no request. */
export function confirm(
  { rollout, manifest, address, client }: Attempt,
  live: KubeObject,
  details?: Partial<Entry>,
): void {
  if (client.manner.dryRun) return;
  const { session, bundle } = rollout;
  const content = contentFingerprint(live, manifest, surveyOwnership(live, bundle.name, manifest.mode));
  const entry = { ...newEntry(manifest), uid: live.metadata.uid, manifest: manifest.fingerprint, content, ...details };
  session.mirror.note(address.resource, manifest, { live, seenAt: performance.now() });
  if (!rollout.caretakerOf) session.state.inventory.note(manifest.key, entry);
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
