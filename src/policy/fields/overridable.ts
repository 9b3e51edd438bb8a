import type { Entry, Manifest, Prevailing } from '../../model/bundle.ts';
import { IGNORE } from '../../model/names.ts';
import { isSecret, type Autoscaler, type KubeObject } from '../../model/object.ts';
import { fingerprint, isEmpty, isEqual, stringifyJson, valueAt, type Json } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import { ignoredTokens } from './ignore.ts';
import { SET_BY_MANAGER } from './managers.ts';
import { injectedOf, REPLICAS, type Ownership } from './ownership.ts';
import { describeAutoscaler, isScaledAnonymously } from './replicas.ts';
import { expand, isWithin } from './shapes.ts';
import { VOLUME_EXPANSION } from '../../model/outcome.ts';
import { sizeFieldOf } from './volume-size.ts';

/** `status` has no manifests. The inventory holds just enough of them for it to see whose values prevail. */

const OVERRIDABLE = [REPLICAS, ...[...SET_BY_MANAGER.values()].flat()];

const digestOf = (value: Json | undefined): string => fingerprint(stringifyJson(value ?? null));

/** By pointer, digests of the declared values over which a controller's may prevail. */
export function overridableOf({ body }: Manifest, live: KubeObject, prevailing: Prevailing[]): Entry['overridable'] {
  // No fast hash of a Secret's values is stored.
  if (isSecret(live)) return undefined;
  const known = prevailing.filter(({ party }) => party !== IGNORE).map(({ field }) => parsePointer(field)!);
  const declared = OVERRIDABLE.concat(injectedOf(live), known)
    .filter(([field]) => body[field!] !== undefined)
    .flatMap((tokens) => expand(body, tokens))
    .map((path) => ({ path, value: valueAt(body, path) }))
    .filter(({ value }) => value !== null && value !== '' && !isEqual(value, []));
  if (declared.length === 0) return undefined;
  return Object.fromEntries(declared.map(({ path, value }) => [formatPointer(path), digestOf(value)]));
}

/** Whether `prevailingOf` needs to know the object's HPA. */
export function dependsOnAutoscaler(entry: Entry, live: KubeObject, ownership: Ownership): boolean {
  return entry.overridable?.[formatPointer(REPLICAS)] !== undefined && isScaledAnonymously(live, ownership);
}

/** The declared values that a controller has overridden, and the pointers that are ignored. */
export function prevailingOf(
  entry: Entry,
  live: KubeObject,
  ownership: Ownership,
  autoscaler: Autoscaler,
): Prevailing[] {
  const ignored = ignoredTokens(entry, live);
  const overridden = Object.entries(entry.overridable ?? {}).flatMap(([field, digest]) => {
    const [path] = expand(live, parsePointer(field)!);
    if (!path || digestOf(valueAt(live, path)) === digest || ignored.some((tokens) => isWithin(path, tokens)))
      return [];
    if (isEqual([...path], sizeFieldOf(live))) return [{ field, party: VOLUME_EXPANSION }];
    if (isWithin(path, REPLICAS) && isScaledAnonymously(live, ownership) && autoscaler !== 'unknown')
      return autoscaler === 'none' ? [] : [{ field, party: describeAutoscaler(autoscaler) }];
    const claim = ownership.claims.find(
      ({ standing, path: claimed, entry: { fieldsV1 }, steps }) =>
        standing === 'prevailing' && formatPointer(claimed) === field && isEmpty(valueAt(fieldsV1, steps)),
    );
    return claim ? [{ field, party: claim.entry.manager ?? 'an unnamed manager' }] : [];
  });
  return [...overridden, ...ignored.map((tokens) => ({ field: formatPointer(tokens), party: IGNORE }))];
}
