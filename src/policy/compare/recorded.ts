import type { Entry, Manifest } from '../../model/bundle.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { childOf, fingerprint, stringifyJson, valueAt } from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import { contentFingerprint, mergedFingerprint, restoredFingerprint } from '../fields/content.ts';
import { ignoredTokens } from '../fields/ignore.ts';
import type { Observed } from '../fields/observed.ts';
import { stringDataKeysOf } from '../fields/ownership.ts';
import { expand } from '../fields/shapes.ts';
import { baseIdOf, digestsAnnotationOf, withheldOf } from './base.ts';
import { digestsOf } from './secret.ts';

/** The fingerprints in an entry are the cache of its last comparison, so that there is no request at rest. */

type Recorded = Pick<Observed, 'live' | 'ownership' | 'entry'>;

/** The edits that were last found, if the object has not changed since. */
export function recordedEdits({ entry, live, ownership }: Recorded): string[] | undefined {
  if (entry?.content === undefined) return undefined;
  const { content, edits } = entry;
  if (edits) return content === mergedFingerprint(live, entry, ownership, edits) ? edits : undefined;
  return content === contentFingerprint(live, entry, ownership) ? [] : undefined;
}

/** Whether it has the recorded content, leaving aside `managedFields`, which a restore from backup loses. */
export function matchesAsRestored(entry: Entry, live: KubeObject): boolean {
  return restoredFingerprint(live, entry) === (entry.restored ?? entry.content);
}

/** Whether it is certain to have no edits, without its manifest. */
export function isKnownUnedited(recorded: Recorded): boolean {
  const { entry, live, ownership } = recorded;
  if (!entry || stringDataKeysOf(live).length > 0) return false;
  // Only the managers tell whether a Secret's values were edited.
  return ownership.ours ? recordedEdits(recorded)?.length === 0 : !isSecret(live) && matchesAsRestored(entry, live);
}

/** Whether a Secret has followed this manifest's values, and differs from them in just these edits. */
export function hasRecordedValues(observed: Observed, { body, mode }: Manifest, edits: readonly string[]): boolean {
  const { live, bundleName, digestKey, digests } = observed;
  const isAsNoted = ([key, value]: [string, unknown]): boolean =>
    edits.includes(formatPointer(['data', key])) !== (value === childOf(live.data, key));
  const expected = digestKey && digestsOf(body, digestKey, withheldOf(observed, mode), digests);
  const annotation = live.metadata.annotations?.[digestsAnnotationOf(bundleName, mode)] ?? null;
  return Object.entries(body.data ?? {}).every(isAsNoted) && (!digestKey || annotation === expected);
}

/** A digest of all that decides whether an opt-out or `ignore` keeps a change from the object. */
export function comparedDigestOf(observed: Observed, manifest: Manifest, revision: string): string {
  const { live, ownership } = observed;
  const withheld = withheldOf(observed, manifest.mode);
  const ignored = ignoredTokens(manifest, live);
  const values = withheld.length > 0 ? ignored.flatMap((tokens) => expand(live, tokens)) : [];
  // No fast hash of a Secret's values is stored.
  const content = isSecret(live)
    ? [revision, live.metadata.resourceVersion]
    : [contentFingerprint(live, manifest, ownership), values.map((path) => valueAt(live, path))];
  return fingerprint(stringifyJson([manifest.fingerprint, baseIdOf(observed, manifest.mode), withheld, content]));
}
