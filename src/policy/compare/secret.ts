import { createHmac } from 'node:crypto';
import type { Manifest, Withheld } from '../../model/bundle.ts';
import type { KubeObject } from '../../model/object.ts';
import { isEqual, textAt, tryParseJson, valueAt, type JsonObject, type Path } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import type { Digests, Observed } from '../fields/observed.ts';
import { writersOf } from './writers.ts';

/**
 * A Secret's values are in no stored manifest. Digests in an annotation stand for those of its base. Their key is the
 * inventory's UID, so whoever sees only the Secret's metadata, or only the inventory, cannot try passwords on them.
 */

/** Where a Secret has keys whose values are not stored. */
const SECRET_MAPS = [['data'], ['metadata', 'labels'], ['metadata', 'annotations']];

const LENGTH = 8;
// All annotations together may have 256 KiB.
const MAX_KEYS = 1000;
/** No key of a Secret can have a value that starts so. */
const NOT_STORED = '(not stored)';

export const pathsIn = (secret: JsonObject): Path[] =>
  SECRET_MAPS.flatMap((map) => Object.keys(valueAt(secret, map) ?? {}).map((key) => [...map, key]));

const digestOf = (key: string, path: Path, value?: string): string =>
  createHmac('sha256', key)
    .update(JSON.stringify([path, value]))
    .digest('base64url')
    .slice(0, LENGTH);

/** Undefined if the annotation is missing, or was made with none of these keys. */
export function digestsIn(annotation: string | undefined, keys: readonly (string | undefined)[]): Digests | undefined {
  const byName = tryParseJson(annotation ?? '');
  const key = keys.find((it) => it !== undefined && textAt(byName, ['key']) === digestOf(it, []));
  return key === undefined ? undefined : { key, byName: byName as JsonObject };
}

const recordedAt = (digests: Digests | undefined, path: Path): string | undefined =>
  digests && textAt(digests.byName, [digestOf(digests.key, path)]);

/** The annotation for a Secret that has followed this manifest, but for the withheld fields. */
export function digestsOf(
  declared: KubeObject,
  key: string,
  withheld: readonly Withheld[],
  earlier?: Digests,
): string | null {
  const dropped = withheld
    .map(({ field }) => parsePointer(field)!)
    .filter((path) => valueAt(declared, path) === undefined);
  const paths = [...pathsIn(declared), ...dropped];
  const entries = paths.map((path) => {
    const name = digestOf(key, path);
    const before = isAmong(withheld, path)
      ? ((earlier?.key === key && recordedAt(earlier, path)) || '').slice(-LENGTH).padEnd(LENGTH, '-')
      : '';
    return [name, digestOf(key, path, textAt(declared, path)) + before];
  });
  return paths.length > MAX_KEYS ? null : JSON.stringify({ key: digestOf(key, []), ...Object.fromEntries(entries) });
}

/** The annotation of a base that has the live values at these pointers. Undefined if digests cannot say that. */
export function digestsOfLiveValues({ live, digests }: Observed, pointers: readonly string[]): string | undefined {
  const paths = pointers.map((pointer) => parsePointer(pointer)!);
  if (!digests || !paths.every((path) => SECRET_MAPS.some((map) => isEqual(map, path.slice(0, -1))))) return undefined;
  const entries = paths.map((path) => [digestOf(digests.key, path), digestOf(digests.key, path, textAt(live, path))]);
  return JSON.stringify({ ...digests.byName, ...Object.fromEntries(entries) });
}

const isAmong = (withheld: readonly Withheld[], path: Path): boolean =>
  withheld.some(({ field }) => `${formatPointer(path)}/`.startsWith(`${field}/`));

/**
 * The base, with each value that the release or the object still has. Any other gets a stand-in that equals neither.
 * `keys` is the stored manifest.
 */
export function withBaseValues(
  keys: KubeObject,
  { body: declared, fingerprint }: Pick<Manifest, 'body' | 'fingerprint'>,
  { live, ownership, entry, digests }: Observed,
  withheld: readonly Withheld[],
): KubeObject {
  const writers = writersOf(live, ownership);
  const isCopy = !ownership.ours && (!live.metadata.managedFields || ownership.claims.some((it) => it.isCopied));
  const valueOf = (path: Path): string | undefined => {
    const [wanted, actual] = [textAt(declared, path), textAt(live, path)];
    const recorded = recordedAt(digests, path);
    if (recorded !== undefined) {
      const digest = isAmong(withheld, path) ? recorded.slice(-LENGTH) : recorded.slice(0, LENGTH);
      if (digest === digestOf(digests!.key, path)) return undefined;
      return [wanted, actual].find((value) => digestOf(digests!.key, path, value) === digest) ?? NOT_STORED + digest;
    }
    if (valueAt(keys, path) === undefined) return undefined;
    if (actual !== undefined && (actual === wanted || writers.of(path) === 'bundle')) return actual;
    // Without digests, only an edit that an earlier pass has seen under this manifest is known to be no more than that.
    const isNoted = entry?.operatorOwned || entry?.edits?.includes(formatPointer(path));
    if (isNoted && entry?.manifest === fingerprint && !entry.behind) return wanted;
    return isCopy && wanted === NOT_STORED ? (actual ?? NOT_STORED) : NOT_STORED;
  };
  const { metadata, data } = mapValues([keys, declared, live], valueOf);
  return {
    ...declared,
    // Once set, it cannot be taken back, so the base had it only if the object has it.
    immutable: live.immutable && declared.immutable,
    metadata: { ...declared.metadata, labels: metadata.labels, annotations: metadata.annotations },
    data,
  };
}

/** A stored manifest as the release, for a command that has no files. */
export function withLikelyValues(stored: Pick<Manifest, 'body' | 'fingerprint'>, observed: Observed): KubeObject {
  const unknown = mapValues([stored.body], () => NOT_STORED);
  const known = withBaseValues(stored.body, { ...stored, body: unknown }, observed, []);
  return mapValues([stored.body], (path) => textAt(known, path));
}

/** A Secret's keys alone. A typo can put a value anywhere else, even into a key. */
export function withBlankValues(secret: KubeObject, isHarmless: (key: string) => boolean): KubeObject {
  return mapValues([secret], (path) => (isHarmless(String(path.at(-1))) ? '' : undefined));
}

function mapValues(secrets: readonly KubeObject[], valueOf: (path: Path) => string | undefined): KubeObject {
  const [data, labels, annotations] = SECRET_MAPS.map((map) => {
    const keys = new Set(secrets.flatMap((secret) => Object.keys(valueAt(secret, map) ?? {})));
    const entries = [...keys].map((key) => [key, valueOf([...map, key])]).filter(([, value]) => value !== undefined);
    return entries.length > 0 ? (Object.fromEntries(entries) as Record<string, string>) : undefined;
  });
  const { apiVersion, kind, metadata } = secrets[0]!;
  return {
    apiVersion,
    kind,
    metadata: { name: metadata.name, namespace: metadata.namespace, labels, annotations },
    data,
  };
}
