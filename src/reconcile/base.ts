import { hasCode, isAdmissionFailure, isStale, type ApiError } from '../kube/api-error.ts';
import type { StoredManifest } from '../model/bundle.ts';
import type { KubeObject } from '../model/object.ts';
import {
  annotatedBaseOf,
  baseBodyOf,
  baseIdOf,
  fingerprintIn,
  hasLostTrack,
  leftoverFields,
  mayHaveApplied,
} from '../policy/merge/base.ts';
import { desiredOf } from '../policy/fields/desired.ts';
import type { Side } from '../policy/merge/merge-object.ts';
import { surveyOwnership } from '../policy/fields/ownership.ts';
import { replicasUnlessAutoscaled } from '../policy/fields/replicas.ts';
import type { Target } from '../policy/fields/target.ts';
import type { Attempt } from './request.ts';

/** The manifest that an object last followed, in the present manifest's API version. */
export interface Base {
  id: string;
  body: KubeObject;
  /** It was written for another API version, whose fields may differ. */
  isConverted: boolean;
}

/** Undefined if the base is unknown, or its manifest is not stored. */
export async function findBase(
  attempt: Pick<Attempt, 'bundleName' | 'manifest' | 'entry' | 'storedManifests'>,
  { live, ownership }: Target,
): Promise<Base | undefined> {
  const { bundleName, manifest, entry } = attempt;
  const stored = await attempt.storedManifests();
  const baseOf = (id: string, { body }: StoredManifest): Base => ({
    id,
    body: baseBodyOf(body, id, manifest, live, ownership),
    isConverted: body.apiVersion !== manifest.apiVersion,
  });
  const id = baseIdOf(live, bundleName, manifest.mode, entry);
  if (id === undefined && manifest.mode === 'patch' && !ownership.ours) {
    const { apiVersion, kind, name, namespace } = manifest;
    // A patch that was never applied has declared nothing so far.
    return {
      id: '',
      body: { apiVersion, kind, metadata: { name, namespace: namespace || undefined } },
      isConverted: false,
    };
  }
  const found =
    id && (fingerprintIn(id) === manifest.fingerprint ? manifest : await stored.find(manifest, fingerprintIn(id)));
  const recorded = found ? baseOf(id, found) : undefined;
  const isCertain = annotatedBaseOf(live, bundleName, manifest.mode, entry) !== undefined;
  if (isCertain || !ownership.ours || (id && !recorded)) return recorded;

  const fits = ({ body }: Base): boolean =>
    mayHaveApplied(desiredOf({ ...manifest, body }, { live, ownership, entry }).content, live, ownership);
  if (recorded && fits(recorded)) return recorded;
  for await (const other of stored.versionsOf(manifest)) {
    const candidate = baseOf(other.fingerprint, other);
    if (fits(candidate)) return candidate;
  }
  return recorded;
}

/** Whether validation or admission rejected the content, so that a retry cannot help. */
export function isRefusal(error: unknown): error is ApiError {
  return !isStale(error) && (hasCode(error, 400, 422) || (hasCode(error, 403) && isAdmissionFailure(error.message)));
}

/** Undefined if the server refuses the restore. */
export function previewOf({ client }: Attempt, target: Target): Promise<Side | undefined> {
  return client.previewRestore(target).then(
    (restored) => ({ declared: target.desired.content, restored }),
    (error: unknown) => (isRefusal(error) ? undefined : Promise.reject(error as Error)),
  );
}

/** A restore to the base. Undefined if that has fields of another API version, and so cannot be compared. */
export async function previewBase(
  attempt: Attempt,
  target: Target,
  base: Base,
): Promise<{ declared: KubeObject; side?: Side } | undefined> {
  const { live, ownership } = target;
  const manifest = { ...attempt.manifest, body: base.body };
  const isScaled = replicasUnlessAutoscaled(manifest, live, ownership) !== undefined;
  const autoscaler = isScaled ? await attempt.cluster.autoscalerOf(manifest) : undefined;
  const desired = desiredOf(manifest, { ...target, autoscaler });
  try {
    return { declared: desired.content, side: await previewOf(attempt, { ...target, desired }) };
  } catch (error) {
    // It has a field that its kind no longer has.
    if (!hasCode(error, 500) || error.errorClass !== 'terminal') throw error;
    return base.isConverted ? undefined : { declared: desired.content };
  }
}

/** Also removes the fields that the base declared and `managedFields` no longer lists as ours, as after a backup. */
export function withLeftovers<T extends Target>(
  { bundleName, manifest }: Attempt,
  target: T,
  base: Side | undefined,
): T {
  const { live, desired, ownership } = target;
  if (!base || !hasLostTrack(live, ownership)) return target;
  const applied = surveyOwnership(base.restored, bundleName, manifest).ours;
  const leftovers = leftoverFields(base.declared, applied, desired.content, live, ownership);
  return leftovers.length > 0
    ? { ...target, desired: { ...desired, unwanted: [...desired.unwanted, ...leftovers] } }
    : target;
}

/** The base, if a restore to a new manifest needs it to know what to remove. */
export async function baseForRestore(attempt: Attempt, target: Target): Promise<Side | undefined> {
  const { manifest, entry } = attempt;
  if (!entry?.manifest || entry.manifest === manifest.fingerprint || !hasLostTrack(target.live, target.ownership))
    return undefined;
  const base = await findBase(attempt, target);
  return base && (await previewBase(attempt, target, base))?.side;
}
