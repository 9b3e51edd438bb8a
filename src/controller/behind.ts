import type { BehindCause, Entry, Manifest } from '../model/bundle.ts';
import { AbsentError } from '../model/errors.ts';
import { isSecret } from '../model/object.ts';
import { isFailure } from '../model/outcome.ts';
import { errorOf, type Result } from '../reconcile/result.ts';

/** Why an object lacks a change of its manifest, also if a wait or a failure kept it from being compared. */
export function behindCauseOf(result: Result, manifest: Manifest, entry: Entry | undefined): BehindCause | undefined {
  const hasFailed = isFailure(result.outcome);
  if (result.behindBecause || !(result.wait || result.isPaused || hasFailed)) return result.behindBecause;
  if (!entry || errorOf(result) instanceof AbsentError) return undefined;
  if (entry.operatorOwned) return entry.behind;
  if (!(result.uid ?? entry.uid)) return undefined;
  // A Secret's values are not in the fingerprint.
  const lacksManifest = entry.manifest !== manifest.fingerprint || (hasFailed && isSecret(manifest));
  return result.wait || lacksManifest ? 'waiting' : entry.behind;
}
