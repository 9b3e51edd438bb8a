import { unique } from '../../util/collections.ts';
import { childOf, isEqual, isObject, setKey, sortKeys, stringifyJson } from '../../util/json.ts';
import type { Json, JsonObject, Value } from '../../util/json.ts';
import { imageIn, nameOfField } from '../merge/mirrors.ts';
import { mergeChange, type Change } from './change.ts';
import { keyFieldsOf, keyValueOf } from './keys.ts';
import { withoutNulls } from './set.ts';

/** The smallest `was` and `set` that turn one content into another. Undefined if they are the same. */
export function changeBetween(manifest: JsonObject, edited: JsonObject): Change | undefined {
  const [before, after] = [manifest, edited].map((side) => sortKeys(withoutNulls(side)) as JsonObject);
  if (isEqual(before, after)) return undefined;
  for (const hasContext of [false, true]) {
    const [was, set] = narrow(before, after, undefined, hasContext) as [JsonObject, JsonObject];
    const { value, conflicts } = mergeChange(manifest, { was, set });
    if (conflicts.length === 0 && isEqual(withoutNulls(value), after)) return { was, set };
  }
  return { was: before!, set: after! };
}

type Pair = [was: Value, set: Value];

/** The context is the other items' names, which give an order, and the images that have not been mirrored. */
function narrow(before: Value, after: Value, field: string | undefined, hasContext: boolean): Pair | undefined {
  if (isEqual(before, after) && !(hasContext && hasImage(before, field))) return undefined;
  if (isObject(before) && isObject(after)) return narrowMap(before, after, [], hasContext);
  const keys = Array.isArray(before) && Array.isArray(after) && keyFieldsOf(field, [...before, ...after]);
  if (!keys) return [before, after ?? null];

  const idOf = (item: Json): string => stringifyJson(keys.map((key) => keyValueOf(item, key) ?? null));
  const [olds, news] = [before, after].map((list) => new Map(list.map((item) => [idOf(item), item as JsonObject])));
  if (olds!.size < before.length || news!.size < after.length) return [before, after];
  const sideOf = (side: 0 | 1): Json[] =>
    [...(side === 0 ? olds! : news!)].flatMap(([id, item]) => {
      const [old, wanted] = [olds!.get(id), news!.get(id)];
      if (!old || !wanted) return [item];
      return isEqual(old, wanted) && !hasContext ? [] : [narrowMap(old, wanted, keys, hasContext)[side]];
    });
  return [sideOf(0), sideOf(1)];
}

function narrowMap(
  before: JsonObject,
  after: JsonObject,
  keys: string[],
  hasContext: boolean,
): [JsonObject, JsonObject] {
  const [was, set]: [JsonObject, JsonObject] = [{}, {}];
  for (const key of unique([...keys, ...Object.keys({ ...before, ...after }).sort()])) {
    const [old, wanted] = [childOf(before, key), childOf(after, key)];
    const field = nameOfField(before, key);
    const pair = keys.includes(key) ? [old, wanted] : narrow(old, wanted, field, hasContext);
    if (pair?.[0] !== undefined) setKey(was, key, pair[0]);
    if (pair?.[1] !== undefined) setKey(set, key, pair[1]);
  }
  return [was, set];
}

function hasImage(value: Value, field: string | undefined): boolean {
  if (Array.isArray(value)) return value.some((item) => hasImage(item, undefined));
  if (isObject(value)) return Object.entries(value).some(([key, child]) => hasImage(child, nameOfField(value, key)));
  return imageIn(value, field) !== undefined;
}
