import type { Entry, Manifest } from '../model/bundle.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { isEqual } from '../util/json.ts';
import { baseIdOf, fingerprintIn } from './compare/base.ts';
import { hasOptedOut } from './prune/protection.ts';
import { seemsIncluded } from './fields/shapes.ts';

export interface Facts {
  bundleName: string;
  revision: string;
  manifest: Manifest;
  entry: Entry | undefined;
  live: KubeObject | undefined;
  /** The manifest before this one, if this process has had it. */
  applied: Manifest | undefined;
}

/** The fingerprint of the manifest that the object last followed. */
export function lastAppliedOf({ bundleName, manifest, entry, live }: Facts): string | undefined {
  const id = live ? baseIdOf({ live, bundleName, entry }, manifest.mode) : entry?.manifest;
  return id && fingerprintIn(id);
}

/** Whether ensuring the object would create it for the first time, or move it to a new manifest. */
export function wouldMove(facts: Facts): boolean {
  const { manifest, live } = facts;
  if (live && manifest.tier === 'suggested' && hasOptedOut(live)) return false;
  return lastAppliedOf(facts) !== manifest.fingerprint || (isSecret(manifest) && hasNewValues(facts));
}

/** A Secret's fingerprint leaves its values out. In doubt they are new, as an edit looks just like old values. */
function hasNewValues({ revision, manifest, entry, live, applied }: Facts): boolean {
  const { data } = manifest.body;
  if (entry?.revision === revision || (live && seemsIncluded(data, live.data))) return false;
  return !applied || !isEqual(applied.body.data, data);
}
