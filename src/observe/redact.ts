import { isEqual, isObject, type Json, type JsonObject } from '../util/json.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { nearestTo } from '../util/text.ts';

/** A typo can put a Secret's value anywhere in its manifest, so only what is known to be harmless is shown. */

const MASK = '***';
const QUOTED = /"(?:[^"\\]|\\.)*"/gs;
const HARMLESS_METADATA =
  /^(app|app\.kubernetes\.io\/[-a-z]+|helm\.sh\/[-a-z]+|kubernetes\.io\/service-account\.(name|uid))$/;

/** Any other character in a key or a name suggests that a value has run into it, as in `{password:VALUE}`. */
export const isPlainName = (text: string): boolean => /^[-\w./]*$/.test(text);

/** Whether a document is a Secret, or may have been meant as one. */
export function mayBeSecret(document: JsonObject): boolean {
  const { kind } = document;
  if (typeof kind !== 'string' || !/^[-a-z\d]+$/i.test(kind)) return true;
  return nearestTo(kind, ['Secret']) !== undefined || Object.keys(document).some((key) => /^string.?data$/i.test(key));
}

/** Our own words about such a document, in which all of its text is in quotes. */
export function redactQuotes(message: string): string {
  return message.replace(QUOTED, (quoted) => (isPlainName(quoted.slice(1, -1)) ? quoted : MASK));
}

/** The server's words about a Secret, without its values. */
export function redactMessage(message: string, objects: readonly (KubeObject | undefined)[]): string {
  const secrets = objects.filter((object) => object !== undefined).filter(isSecret);
  if (secrets.length === 0) return message;
  const safe = message
    // Admission may quote a value in part or in any encoding, so none of its own text is passed on.
    .replace(
      /(denied (?:the )?request|an error on the server)(?::| \().*/s,
      '$1 (its message is withheld, as this is a Secret)',
    )
    // What follows these is a part of the manifest in Go's notation, whose end cannot be told.
    .replace(/(, got|[dD]uplicate entries for key|(?:Invalid|Unsupported|Duplicate) value:(?! ")) .*/s, `$1 ${MASK}`)
    .replace(new RegExp(`((?:Invalid|Unsupported|Duplicate) value:) ${QUOTED.source}`, 'gs'), `$1 ${MASK}`);
  const encoded = secrets.flatMap(({ data }) => (isObject(data) ? Object.values(data) : []) as string[]);
  const plain = encoded.map((value) => Buffer.from(value, 'base64').toString());
  const values = [...encoded, ...plain].filter(Boolean).map((value) => ({ value, isShort: value.length < 6 }));
  const keys = secrets.flatMap(strayKeysOf).map((value) => ({ value, isShort: value.length < 3 }));
  return [...values, ...keys]
    .flatMap(({ value, isShort }) =>
      [value, JSON.stringify(value).slice(1, -1)].map((text) => (isShort ? `"${text}"` : text)),
    )
    .sort((left, right) => right.length - left.length)
    .reduce((text, value) => text.replaceAll(value, MASK), safe);
}

/** The keys that may hold a value, at the depths that the server reads. */
function strayKeysOf({ metadata, data, ...rest }: KubeObject): string[] {
  const owners = metadata.ownerReferences ?? [];
  const keys = [rest, data, metadata, metadata.labels, metadata.annotations]
    .flatMap((map) => Object.keys(map ?? {}))
    .filter((key) => !isPlainName(key));
  const ownersKeys = owners.flatMap((owner) =>
    Object.keys(owner).filter((key) => !isPlainName(key) || owner[key] === null),
  );
  return [...keys, ...ownersKeys];
}

/** Two versions of a Secret's content, with masks that differ just where the values do. */
export function maskValues(before: JsonObject, after: JsonObject): [JsonObject, JsonObject] {
  return [maskMap(before, after, 'before', []), maskMap(after, before, 'after', [])];
}

function maskMap(map: JsonObject, other: JsonObject, note: string, path: string[]): JsonObject {
  const strayKeys = Object.keys({ ...map, ...other })
    .filter((key) => !isPlainName(key))
    .sort();
  const entries = Object.entries(map).map(([key, value]): [string, Json | undefined] => {
    const counterpart = Object.hasOwn(other, key) ? other[key] : undefined;
    const at = [...path, key];
    if (isObject(value) && hasHarmlessKeys(at))
      return [key, maskMap(value, isObject(counterpart) ? counterpart : {}, note, at)];
    const mask = counterpart !== undefined && !isEqual(counterpart, value) ? `${MASK} (${note})` : MASK;
    if (!isPlainName(key)) return [`${MASK} (key ${strayKeys.indexOf(key) + 1})`, mask];
    return [key, isHarmless(at, value) ? value : mask];
  });
  return Object.fromEntries(entries);
}

function hasHarmlessKeys([field, inner, ...rest]: string[]): boolean {
  if (inner === undefined) return field === 'data' || field === 'metadata';
  return field === 'metadata' && (inner === 'labels' || inner === 'annotations') && rest.length === 0;
}

function isHarmless([field, inner, key = '']: string[], value: Json | undefined): boolean {
  if (field === 'immutable') return typeof value === 'boolean';
  if (typeof value !== 'string' || !isPlainName(value)) return false;
  return field === 'metadata' ? HARMLESS_METADATA.test(key) : field === 'type' && inner === undefined;
}
