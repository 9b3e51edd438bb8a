import type { Entry, Manifest } from '../model/bundle.ts';
import type { KubeObject } from '../model/object.ts';
import { MATCHES } from '../model/outcome.ts';
import { digestsOfReplaced, mutatedFields } from '../policy/admission.ts';
import { contentFingerprint } from '../policy/content.ts';
import { desiredOf } from '../policy/desired.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import { keepMarkerOf } from '../policy/protection.ts';
import type { Path } from '../util/json.ts';
import { formatPointer } from '../util/pointer.ts';
import type { Attempt } from './request.ts';
import type { Result } from './result.ts';

const MAX_NAMED_FIELDS = 3;

/** `previous` is the entry that it replaces. */
export function newEntry(manifest: Manifest, previous?: Entry): Entry {
  const { apiVersion, kind, namespace, name, tier, mode, ignore } = manifest;
  const prune = keepMarkerOf(manifest.body) ? false : manifest.prune;
  return { apiVersion, kind, namespace, name, tier, mode, ignore, prune, orphans: previous?.orphans };
}

/** Gives the result an entry with what the server made of the manifest, so that the next look needs no request. */
export function confirmed(attempt: Attempt, live: KubeObject, result: Result): Result {
  const { bundleName, manifest } = attempt;
  const { uid } = live.metadata;
  const ownership = surveyOwnership(live, bundleName, manifest.mode);
  const mutated = mutatedFields(desiredOf(manifest, live, ownership).content, live);
  const entry = Object.assign(newEntry(manifest, attempt.entry), {
    uid,
    manifest: manifest.fingerprint,
    content: contentFingerprint(live, manifest, ownership),
    values: digestsOfReplaced(manifest.body, uid, mutated),
  });
  return withMutations(Object.assign(result, { uid, entry }), mutated);
}

/** Names the declared fields that admission changed. */
export function withMutations(result: Result, mutated: readonly Path[]): Result {
  if (mutated.length === 0) return result;
  const fields = mutated.slice(0, MAX_NAMED_FIELDS).map(formatPointer).join(', ');
  const note = `admission changed the declared ${fields}${mutated.length > MAX_NAMED_FIELDS ? ', …' : ''}`;
  const reason = result.reason === MATCHES ? note : `${result.reason}; ${note}`;
  return { ...result, reason, isMutated: true, memo: { ...result.memo, isAdmissionChecked: true } };
}
