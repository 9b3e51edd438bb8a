import type { Bundle } from '../model/bundle.ts';
import { keyOf } from '../model/object.ts';
import { isFailure, OUTCOMES, type ObjectReport, type Report } from '../model/outcome.ts';
import { failureOf, reportOf, resultOf } from '../reconcile/result.ts';

export interface Ending extends Pick<Report, 'predicted' | 'refusal'> {
  /** What went wrong apart from single objects. */
  failure?: Error;
  /** Whom a standby waits for. */
  standby?: string;
  allowStandby?: boolean;
}

/** An object without a result is reported with the run's own failure, or as deferred on a standby. */
export function buildReport(
  bundle: Pick<Bundle, 'name' | 'revision' | 'manifests'>,
  reached: readonly ObjectReport[],
  { failure, standby, allowStandby = false, predicted, refusal }: Ending,
): Report {
  const keys = new Set(reached.map(keyOf));
  const unreached = bundle.manifests
    // Its kind may have turned out to be cluster-scoped.
    .filter((manifest) => !keys.has(manifest.key) && !keys.has(keyOf({ ...manifest, namespace: '' })))
    .map((manifest) =>
      reportOf(failure ? failureOf(manifest, failure) : resultOf(manifest, 'deferred', standby ?? '')),
    );
  const objects = [...reached, ...unreached].sort(
    (left, right) => OUTCOMES.indexOf(left.outcome) - OUTCOMES.indexOf(right.outcome),
  );
  const ok = !failure && !objects.some(({ outcome }) => isFailure(outcome)) && (standby === undefined || allowStandby);
  const reason = failure?.message ?? standby;
  return {
    bundle: bundle.name,
    revision: bundle.revision,
    ok,
    standby: standby !== undefined,
    ...(reason && { reason }),
    ...(predicted && { predicted }),
    ...(refusal && { refusal }),
    objects,
  };
}

export const PREDICTED =
  'RBAC forbids dry runs, so this is predicted locally, without validation, admission or new defaults';
