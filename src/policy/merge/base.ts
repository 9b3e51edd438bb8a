import type { Entry, Manifest, Mode } from '../../model/bundle.ts';
import { BASE, managerOf } from '../../model/names.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { fingerprint, isEmpty, startsWith, valueAt, type JsonObject } from '../../util/json.ts';
import { isMark } from '../fields/content.ts';
import { fieldPathOf, locate, membersOf, reaches, type FieldPath, type FieldSet } from '../fields/field-set.ts';
import { mutatedFields } from '../fields/mutation.ts';
import { stringDataKeysOf, writtenBy, type Ownership } from '../fields/ownership.ts';
import { bridgeOf } from '../storage.ts';
import { sharing } from '../fields/take-ownership.ts';

/**
 * An object's base is the manifest that it last followed. Under `merge` or `after`, an annotation names it, in the same
 * write as the content, so that a crash cannot leave them out of step. Until there is one, the inventory entry names
 * it.
 */

/** Several bundles may patch one object. */
export function baseAnnotationOf(bundleName: string, mode: Mode): string {
  return mode === 'patch' ? `${BASE}-${fingerprint(bundleName).slice(0, 8)}` : BASE;
}

/** `kubectl rollout undo` puts an old annotation back, so one that another has written counts only on a copy. */
export function annotatedBaseOf(
  live: KubeObject,
  bundleName: string,
  mode: Mode,
  entry: Entry | undefined,
): string | undefined {
  const key = baseAnnotationOf(bundleName, mode);
  const id = live.metadata.annotations?.[key];
  if (id === undefined || id === entry?.manifest || !entry?.manifest || entry.uid !== live.metadata.uid) return id;
  return reaches(writtenBy(managerOf(bundleName), live), fieldPathOf('metadata', 'annotations', key)) ? id : undefined;
}

export function baseIdOf(
  live: KubeObject,
  bundleName: string,
  mode: Mode,
  entry: Entry | undefined,
): string | undefined {
  return annotatedBaseOf(live, bundleName, mode, entry) ?? entry?.manifest;
}

/** Halfway through a CRD's upgrade, the ID also names the versions that are still to go. */
export const fingerprintIn = (baseId: string): string => baseId.split('+')[0]!;

/** The stored manifests that an entry needs. */
export function baseIdsOf({ manifest, conflictBase }: Entry): string[] {
  return [manifest, conflictBase].filter((id) => typeof id === 'string').map(fingerprintIn);
}

/** A stored manifest as it can be applied in place of the present one. */
export function baseBodyOf(
  stored: KubeObject,
  baseId: string,
  manifest: Pick<Manifest, 'body'>,
  live: KubeObject,
  ownership: Ownership,
): KubeObject {
  const { apiVersion, metadata } = manifest.body;
  const body = { ...stored, apiVersion, metadata: { ...stored.metadata, namespace: metadata.namespace } };
  if (isSecret(body)) return withLikelyValues(body, manifest.body, live, writtenBy(ownership.manager, live));
  return baseId.includes('+') ? bridgeOf(body, live) : body;
}

/** Where a Secret has keys whose values are not stored. */
export const SECRET_MAPS = [['data'], ['metadata', 'labels'], ['metadata', 'annotations']];

function mapValues(secret: KubeObject, change: (map: string[], key: string) => string | undefined): KubeObject {
  const [data, labels, annotations] = SECRET_MAPS.map((map) => {
    const entries = Object.keys(valueAt(secret, map) ?? {}).map((key) => [key, change(map, key)] as const);
    const kept = entries.filter((entry): entry is [string, string] => entry[1] !== undefined);
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  });
  const {
    apiVersion,
    kind,
    metadata: { name, namespace },
  } = secret;
  return { apiVersion, kind, metadata: { name, namespace, labels, annotations }, data };
}

/** A Secret's keys alone. A typo can put a value anywhere else, even into a key. */
export function withBlankValues(secret: KubeObject, isHarmless: (key: string) => boolean): KubeObject {
  return mapValues(secret, (_map, key) => (isHarmless(key) ? '' : undefined));
}

/** Guesses a Secret's base values, which are not stored: the live value if we manage the key, else the declared one. */
function withLikelyValues(base: KubeObject, declared: KubeObject, live: KubeObject, ours: FieldSet): KubeObject {
  const applied = stringDataKeysOf(live);
  const { metadata, data } = mapValues(base, (map, key) => {
    const isOurs = reaches(ours, fieldPathOf(...map, key)) && !(map[0] === 'data' && applied.includes(key));
    const source = isOurs ? live : declared;
    return (valueAt(source, [...map, key]) as string | undefined) ?? '';
  });
  const { labels, annotations } = metadata;
  return {
    ...declared,
    // Once set, it cannot be taken back, so the base had it only if the object has it.
    immutable: live.immutable && declared.immutable,
    metadata: { ...declared.metadata, labels, annotations },
    data,
  };
}

/** A key of a Secret that has the manifest's value again, as after a restore, follows releases only if we manage it. */
export function withUneditedKeysHeld(object: KubeObject, declared: KubeObject, manager: string): KubeObject {
  if (!isSecret(object)) return object;
  const ours = writtenBy(manager, object);
  const fields = SECRET_MAPS.flatMap((map) => Object.keys(valueAt(declared, map) ?? {}).map((key) => [...map, key]))
    .filter((path) => valueAt(object, path) === valueAt(declared, path))
    .map((path) => fieldPathOf(...path))
    .filter((steps) => !reaches(ours, steps));
  return fields.length > 0
    ? { ...object, metadata: { ...object.metadata, managedFields: sharing(object, manager, fields) } }
    : object;
}

/** The fields that an apply of ours holds, but for our own marks. */
export function appliedFields(ours: FieldSet | undefined): FieldPath[] {
  return membersOf(ours).filter(
    ([field, map, key = '']) => field !== 'f:metadata' || (map !== 'f:ownerReferences' && !isMark(key.slice(2))),
  );
}

/** Whether our last apply can have been of this content. After a crash, the inventory may name an earlier manifest. */
export function mayHaveApplied(content: KubeObject, live: KubeObject, { ours }: Ownership): boolean {
  const differing = mutatedFields(content, live);
  return appliedFields(ours).every((steps) => {
    const path = locate(live, steps);
    if (!path) return true;
    const isLeaf = isEmpty(valueAt(ours, steps));
    return locate(content, steps) && !(isLeaf && differing.some((field) => startsWith(field, path)));
  });
}

/** Whether an apply by itself may leave behind what the manifest has dropped, as we no longer hold it by an apply. */
export function hasLostTrack(live: KubeObject, { manager, mode, ours }: Ownership): boolean {
  return mode !== 'patch' && (!ours || appliedFields(writtenBy(manager, live)).some((steps) => !reaches(ours, steps)));
}

/** `applied` is what an apply of the base would hold. */
export function leftoverFields(
  base: JsonObject,
  applied: FieldSet | undefined,
  content: KubeObject,
  live: KubeObject,
  { ours, claims }: Ownership,
): FieldPath[] {
  const isFilledIn = (steps: FieldPath): boolean =>
    claims.some((claim) => claim.isFilledIn && startsWith(steps, claim.steps));
  return appliedFields(applied).filter((steps) => {
    const declaredAt = locate(base, steps);
    // An empty map declares nothing of what others have put into it.
    const isValue = declaredAt && !isEmpty(valueAt(base, declaredAt));
    return isValue && !reaches(ours, steps) && !locate(content, steps) && locate(live, steps) && !isFilledIn(steps);
  });
}
