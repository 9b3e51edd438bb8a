import { unique } from '../../util/collections.ts';
import {
  childOf,
  isEqual,
  isObject,
  valueAt,
  without,
  withValueAt,
  type JsonObject,
  type Path,
  type Value,
} from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import { identify } from './list-items.ts';
import { isReordered } from './order.ts';
import { fieldSchema, isPlainMap, itemSchema, type Schema } from '../fields/schema.ts';

/** Keeps an annotation and an inventory entry small. */
const MAX_POINTERS = 50;

export interface Edit {
  /** In the edited document. */
  path: Path;
  /** It names a list that has lost items, or has them in another order. The items themselves may be as they were. */
  isShallow?: boolean;
}

/** Where a document differs from the original. Lists are compared as a merge would, item by item. */
export function editsOf(original: Value, edited: Value, schema: Schema, path: Path = []): Edit[] {
  if (original === edited) return [];
  const isMap = (side: Value): boolean => isObject(side) || (side === undefined && isPlainMap(path.at(-1)));
  if (isMap(original) && isMap(edited)) {
    return unique([edited, original].flatMap((side) => Object.keys(side ?? {}))).flatMap((key) =>
      editsOf(childOf(original, key), childOf(edited, key), fieldSchema(schema, key), [...path, key]),
    );
  }
  if (isEqual(original, edited)) return [];
  const identified =
    Array.isArray(original) && original.length > 0 && Array.isArray(edited) && identify(schema, original, edited);
  if (!identified) return [{ path }];

  const [before, after] = identified.ids as [string[], string[]];
  const indexes = new Map(before.map((id, index) => [id, index]));
  const ofItems = itemSchema(schema);
  const inItems = after.flatMap((id, index): Edit[] => {
    const [old, item] = [childOf(original, indexes.get(id) ?? -1), childOf(edited, index)];
    if (identified.isKeyed) return editsOf(old, item, ofItems, [...path, index]);
    return isEqual(old, item) ? [] : [{ path: [...path, index] }];
  });
  const hasLostItems = after.filter((id) => indexes.has(id)).length < before.length;
  return hasLostItems || isReordered(before, after) ? [{ path, isShallow: true }, ...inItems] : inItems;
}

/**
 * Where a place in one document is in another, whose list items may have moved. It ends at a list that lacks the item.
 */
export function pathIn(to: Value, from: Value, [step, ...rest]: Path, schema: Schema): Path {
  if (step === undefined) return [];
  if (!Array.isArray(from)) {
    const key = String(step);
    return [key, ...pathIn(childOf(to, key), childOf(from, key), rest, fieldSchema(schema, key))];
  }
  const [before, after] = (Array.isArray(to) && identify(schema, from, to)?.ids) || [];
  const index = after?.indexOf(before![Number(step)]!) ?? -1;
  return index < 0 ? [] : [index, ...pathIn(childOf(to, index), from[Number(step)], rest, itemSchema(schema))];
}

/** If there are too many pointers, their parents replace them. */
export function pointersOf(paths: readonly Path[]): string[] {
  for (let depth = paths.reduce((most, path) => Math.max(most, path.length), 0); ; depth -= 1) {
    const pointers = unique(paths.map((path) => formatPointer(path.slice(0, depth))));
    if (pointers.length <= MAX_POINTERS || depth === 1) return pointers;
  }
}

/** `into`, with what `from` has where the path leads in `reference`. */
export function withFieldOf<T extends JsonObject>(from: Value, into: T, reference: Value, at: Path, schema: Schema): T {
  const [path, origin] = [pathIn(into, reference, at, schema), pathIn(from, reference, at, schema)];
  if (path.length < at.length) return into;
  if (origin.length < at.length) return without(into, [path.slice(0, origin.length + 1)]);
  const value = valueAt(from, origin);
  return value === undefined ? without(into, [path]) : withValueAt(into, path, value);
}
