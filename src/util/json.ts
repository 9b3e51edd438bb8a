import { hash, randomUUID } from 'node:crypto';
import { groupBy } from './collections.ts';

/** Integers beyond 2^53 are bigints, because the server keeps all 64 bits. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}

/** What is at a path, if anything. */
export type Value = Json | undefined;

/** Where a value sits in a document: map keys and list indexes. */
export type Path = readonly (string | number)[];

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function childOf(value: Json | undefined, step: string | number): Json | undefined {
  if (Array.isArray(value)) return typeof step === 'number' ? value[step] : undefined;
  return isObject(value) && Object.hasOwn(value, step) ? value[step] : undefined;
}

export function valueAt(root: Json | undefined, path: Path): Json | undefined {
  let value = root;
  for (let at = 0; at < path.length && value !== undefined; at += 1) value = childOf(value, path[at]!);
  return value;
}

/** The maps in a list that may be missing or malformed. */
export function objectsAt(root: Json | undefined, path: Path): JsonObject[] {
  const list = valueAt(root, path);
  return Array.isArray(list) ? list.filter(isObject) : [];
}

export function textAt(root: Json | undefined, path: Path): string | undefined {
  const value = valueAt(root, path);
  return typeof value === 'string' ? value : undefined;
}

/** Assignment that is safe for a key named `__proto__`. */
export function setKey(target: JsonObject, key: string, value: Json | undefined): void {
  if (key !== '__proto__') target[key] = value;
  else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}

export function startsWith(path: Path, prefix: Path): boolean {
  return prefix.length <= path.length && prefix.every((step, index) => step === path[index]);
}

/** A copy without the given paths, nor the containers that their removal empties. Untouched parts are shared. */
export function without<T extends Json>(root: T, paths: readonly Path[], depth = 0): T {
  if (paths.length === 0 || typeof root !== 'object' || root === null) return root;
  const byStep = groupBy(paths, (path) => path[depth]);
  const entries = Array.isArray(root) ? [...root.entries()] : Object.entries(root);
  const remaining = entries.flatMap(([step, value]): [string | number, Json | undefined][] => {
    const below = byStep.get(step);
    if (!below || value === undefined) return [[step, value]];
    if (below.some((path) => path.length === depth + 1)) return [];
    const rest = without(value, below, depth + 1);
    return isEmpty(rest) && !isEmpty(value) ? [] : [[step, rest]];
  });
  return (Array.isArray(root) ? remaining.map(([, value]) => value) : Object.fromEntries(remaining)) as T;
}

export function isEmpty(value: Json | undefined): boolean {
  return typeof value === 'object' && value !== null && Object.keys(value).length === 0;
}

export interface Difference {
  path: Path;
  before: Json | undefined;
  after: Json | undefined;
}

/** Lists of different lengths differ as a whole, so that each difference can be put back by hand. */
export function differences(before: Json | undefined, after: Json | undefined, path: Path = []): Difference[] {
  if (before === after) return [];
  if (isObject(before) && isObject(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    return [...keys].flatMap((key) => differences(childOf(before, key), childOf(after, key), [...path, key]));
  }
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return before.flatMap((item, index) => differences(item, after[index], [...path, index]));
  }
  return [{ path, before, after }];
}

export function isEqual(left: Json | undefined, right: Json | undefined): boolean {
  if (left === right) return true;
  if (Array.isArray(left) && Array.isArray(right))
    return left.length === right.length && left.every((item, index) => isEqual(item, right[index]));
  if (!isObject(left) || !isObject(right)) return false;
  for (const key in left) if (!isEqual(left[key], childOf(right, key))) return false;
  for (const key in right) if (right[key] !== undefined && !Object.hasOwn(left, key)) return false;
  return true;
}

/** An integer as the server holds it: exact within 64 bits, a float beyond. */
export function toInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) || BigInt.asIntN(64, value) !== value ? Number(value) : value;
}

// Node.js 20 cannot read or write a number's source text, so large integers pass through strings that no input holds.
const BIGINT_MARK = `bigint-${randomUUID()}:`;
const MAY_HOLD_BIGINT = /[:,[]\s*-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

// The server accepts 10,000 levels, which would overflow the stack. A manifest has at most 500.
const MAX_DEPTH = 520;
/** Stands for a value that was nested too deep to be read. It must never be written back. */
export const TOO_DEEP = '(kube-ensure: nested too deep to read)';

export function parseJson(text: string): Json {
  const hasBigints = MAY_HOLD_BIGINT.test(text);
  const mark = (token: string): string => (/^-?[1-9]\d{15,18}$/.test(token) ? `"${BIGINT_MARK}${token}"` : token);
  const root = [JSON.parse(hasBigints ? text.replace(STRING_OR_NUMBER, mark) : text) as Json];

  function revive(parent: JsonObject, depth: number): void {
    for (const key in parent) {
      const value = parent[key];
      if (typeof value === 'object' && value !== null) {
        if (depth < MAX_DEPTH) revive(value as JsonObject, depth + 1);
        // In managedFields, an empty set means the field as a whole.
        else setKey(parent, key, /^([fkvi]:|\.$)/.test(key) ? {} : TOO_DEEP);
      } else if (hasBigints && typeof value === 'string' && value.startsWith(BIGINT_MARK)) {
        setKey(parent, key, toInteger(BigInt(value.slice(BIGINT_MARK.length))));
      }
    }
  }
  revive(root as unknown as JsonObject, 0);
  return root[0]!;
}

/** Undefined if it is not JSON. */
export function tryParseJson(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    const mark = (_key: string, item: unknown): unknown => (typeof item === 'bigint' ? BIGINT_MARK + item : item);
    return JSON.stringify(value, mark, indent).replace(new RegExp(`"${BIGINT_MARK}(-?\\d+)"`, 'g'), '$1');
  }
}

/** Parts that are in order already, as generated CRDs are, are shared. */
export function sortKeys(value: Json | undefined): Json | undefined {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map(sortKeys) as Json[];
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  let copy = value;
  let previous = '';
  let isInOrder = true;
  for (const key in value) {
    const child = sortKeys(value[key]);
    if (child !== value[key]) {
      if (copy === value) copy = { ...value };
      setKey(copy, key, child);
    }
    isInOrder &&= previous <= key;
    previous = key;
  }
  if (isInOrder) return copy;
  const sorted: JsonObject = {};
  for (const key of Object.keys(copy).sort()) setKey(sorted, key, copy[key]);
  return sorted;
}

/** 96 bits of SHA-256: too many to forge, few enough to store two for each object. */
export function fingerprint(text: string): string {
  return hash('sha256', text, 'hex').slice(0, 24);
}

/** A copy with another value at the path, whose containers must exist. Untouched parts are shared. */
export function withValueAt<T extends Json>(root: T, [step, ...rest]: Path, value: Json): T {
  if (step === undefined) return value as T;
  const child = withValueAt(childOf(root, step) ?? null, rest, value);
  return (Array.isArray(root) ? root.with(step as number, child) : { ...(root as JsonObject), [step]: child }) as T;
}

/** The JSON merge patch (RFC 7386) from one to the other. */
export function mergePatchOf(before: JsonObject, after: JsonObject): JsonObject {
  const patch: JsonObject = {};
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [old, wanted] = [childOf(before, key), childOf(after, key)];
    if (!isEqual(old, wanted))
      setKey(patch, key, isObject(old) && isObject(wanted) ? mergePatchOf(old, wanted) : (wanted ?? null));
  }
  return patch;
}
