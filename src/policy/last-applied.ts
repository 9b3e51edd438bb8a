import type { Entry, Manifest } from '../model/bundle.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { childOf, isEqual, isObject } from '../util/json.ts';
import { baseIdOf, fingerprintIn } from './base.ts';
import { fieldPathOf, reaches } from './field-set.ts';
import { stringDataKeysOf, surveyOwnership } from './ownership.ts';
import { hasOptedOut } from './protection.ts';
import { seemsIncluded } from './shapes.ts';

export interface Facts {
  bundleName: string;
  manifest: Manifest;
  entry: Entry | undefined;
  live: KubeObject | undefined;
  /** The manifest before this one, if this process has had it. */
  applied: Manifest | undefined;
}

/** The fingerprint of the manifest that the object last followed. */
export function lastAppliedOf({ bundleName, manifest, entry, live }: Facts): string | undefined {
  const id = live ? baseIdOf(live, bundleName, manifest.mode, entry) : entry?.manifest;
  return id && fingerprintIn(id);
}

/** Whether ensuring the object would create it for the first time, or move it to a new manifest. */
export function wouldMove(facts: Facts): boolean {
  const { manifest, live } = facts;
  if (live && manifest.tier === 'suggested' && hasOptedOut(live)) return false;
  return lastAppliedOf(facts) !== manifest.fingerprint || (isSecret(manifest) && hasNewValues(facts));
}

/** A Secret's fingerprint leaves its values out. A key that we manage still has the value that we last applied. */
function hasNewValues({ bundleName, manifest, live, applied }: Facts): boolean {
  const { data } = manifest.body;
  if (!isObject(data) || (live && seemsIncluded(data, live.data))) return false;
  if (applied) return !isEqual(applied.body.data, data);
  if (!live) return false;
  const { ours } = surveyOwnership(live, bundleName, manifest.mode);
  const isOurs = (key: string): boolean =>
    reaches(ours, fieldPathOf('data', key)) && !stringDataKeysOf(live).includes(key);
  return Object.keys(data).some((key) => isOurs(key) && data[key] !== childOf(live.data, key));
}
