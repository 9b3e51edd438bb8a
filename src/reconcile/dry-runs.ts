import { ApiError, hasCode, isStale } from '../kube/api-error.ts';
import type { KubeObject } from '../model/object.ts';
import { differsOnlyByAdmission } from '../policy/fields/admission.ts';
import { mutatedFields } from '../policy/fields/mutation.ts';
import { contentFingerprint } from '../policy/fields/content.ts';
import { parseManagedFields } from '../policy/fields/ownership.ts';
import type { Target } from '../policy/fields/target.ts';
import { isEqual, type Path } from '../util/json.ts';
import type { Attempt } from './request.ts';
import { changeOf } from './result.ts';

/** The questions about an object that only a dry run can answer. */

/** Whether a repair would change nothing. One that the server would refuse is no match. */
export async function matchesBundle(attempt: Attempt, target: Target & { isSameManifest?: boolean }): Promise<boolean> {
  const repaired = await attempt.client.previewRepair(target).catch((error: unknown) => {
    if (!hasCode(error, 422) || isStale(error)) throw error;
  });
  if (!repaired) return false;
  const { before, after } = changeOf(target, repaired);
  return isEqual(before, after) || (target.isSameManifest === true && isRewrittenOnly(attempt, target, repaired));
}

/**
 * Whether the object differs only in values that admission changes on every write, as after another instance's write.
 */
function isRewrittenOnly({ bundleName, manifest, entry }: Attempt, target: Target, repaired: KubeObject): boolean {
  if (!differsOnlyByAdmission(target, repaired)) return false;
  // If the repair gives what was recorded, admission is steady, and it is the live object that is off.
  return contentFingerprint(repaired, manifest, parseManagedFields(repaired, bundleName, manifest)) !== entry?.content;
}

/** Whether a declared value that admission changed would now be stored. It asks once for each start. */
export async function admissionHasStopped(
  { client, memo }: Attempt,
  target: Target,
  mutated: Path[],
): Promise<boolean> {
  if (mutated.length === 0 || memo.isAdmissionChecked) return false;
  const repaired = await client.previewRepair(target).catch((error: unknown) => {
    if (!(error instanceof ApiError) || isStale(error)) throw error;
  });
  return repaired !== undefined && mutatedFields(target.desired.content, repaired).length < mutated.length;
}
