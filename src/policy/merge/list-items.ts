import { groupBy } from '../../util/collections.ts';
import { childOf, sortKeys, stringifyJson, type Json } from '../../util/json.ts';
import { itemKeyOf, type Schema } from '../fields/schema.ts';
import { pairItems } from '../fields/shapes.ts';
import { nameOf } from './likeness.ts';
import { originsOf, type Items, type Origins } from './origins.ts';

/** Gives the items of several versions of a list IDs, so that the same item has the same one in each. */

interface Identified {
  /** For each list, an ID for each of its items. */
  ids: string[][];
  isKeyed: boolean;
  /** The IDs under which the lists have items that are not alike. Their fields must not be mixed. */
  replaced: Set<string>;
}

/** Items of one name that differ in one of these are different items, as subjects and tolerations are. */
export const QUALIFIERS = ['kind', 'namespace', 'effect'];

const textOf = (value: Json): string => stringifyJson(sortKeys(value));

/** The first list is the original. Undefined if another differs from it too much. */
export function identify(schema: Schema, original: Json[], ...changed: Json[][]): Identified | undefined {
  const keyOf = itemKeyOf(schema, [original, ...changed].flat());
  const keys = keyOf && [original, ...changed].map((list) => list.map((item) => textOf(keyOf(item))));
  // The server lets some keyed lists have a key twice.
  if (keys?.every((list) => new Set(list).size === list.length))
    return { ids: keys, isKeyed: true, replaced: new Set() };

  const [before, ...lists] = [original, ...changed].map((values) => ({ values, texts: values.map(textOf) }));
  const texts = lists.map((list) => new Set(list.texts));
  const isInAll = (text: string): boolean => texts.length > 1 && texts.every((set) => set.has(text));
  const found = lists.map((list) => originsOf(before!, list, isInAll));
  if (!found.every((side) => side !== undefined)) return undefined;

  const replaced = new Set<string>();
  const sides = found.map((side, which) => withoutUnrelated(before!, lists[which]!, side, found[1 - which]));
  for (const { origins, replacements } of sides) for (const index of replacements) replaced.add(String(origins[index]));
  const ids = idsOf(before!, lists, sides);
  for (const id of ids.flat()) if (id.startsWith('+')) replaced.add(id);
  return { ids: [original.map((_item, index) => String(index)), ...ids], isKeyed: false, replaced };
}

/** A replacement is a removal and an addition if the other side removed the item too, or it has another name. */
function withoutUnrelated(original: Items, list: Items, side: Origins, other: Origins | undefined): Origins {
  if (!other) return side;
  const inOther = new Map(other.origins.map((origin, index) => [origin, index]));
  const isUnrelated = (index: number): boolean => {
    const origin = side.origins[index]!;
    const at = inOther.get(origin);
    if (at === undefined) return true;
    return !other.replacements.has(at) && nameOf(original.values[origin]!) !== nameOf(list.values[index]!);
  };
  const unrelated = new Set([...side.replacements].filter(isUnrelated));
  return {
    origins: side.origins.map((origin, index) => (unrelated.has(index) ? -1 : origin)),
    replacements: new Set([...side.replacements].filter((index) => !unrelated.has(index))),
  };
}

/** Additions to two lists get the same ID if they are equal, or have a name that no other item has. */
function idsOf(original: Items, lists: Items[], sides: Origins[]): string[][] {
  const fullNameOf = (item: Json): string | undefined =>
    nameOf(item) && textOf([nameOf(item)!, ...QUALIFIERS.map((field) => childOf(item, field) ?? null)]);
  const namesakes = [original, ...lists].map(({ values }) => groupBy(values, fullNameOf));
  const isUnique = (name: string): boolean => namesakes.every((groups) => (groups.get(name)?.length ?? 0) <= 1);
  return sides.map(({ origins }, which) => {
    const { values, texts } = lists[which]!;
    const counts = new Map<string, number>();
    return origins.map((origin, index) => {
      if (origin >= 0) return String(origin);
      const name = fullNameOf(values[index]!);
      const text = name !== undefined && isUnique(name) ? `named ${name}` : texts[index]!;
      counts.set(text, (counts.get(text) ?? 0) + 1);
      return `+${text} ${counts.get(text)}`;
    });
  });
}

/** For each item of a list, the index of the one that a merge would take for it in another, or -1. */
export function counterpartsOf(schema: Schema, list: Json[], other: Json[]): number[] {
  // Most lists have one item. Without keys, the other's can only be the same one or its replacement.
  if (list.length === 1 && other.length === 1 && !itemKeyOf(schema, [...list, ...other])) return [0];
  const [ids, otherIds] = identify(schema, list, other)?.ids ?? [];
  if (!ids || !otherIds) return pairItems(list, other);
  const indexes = new Map(otherIds.map((id, index) => [id, index]));
  return ids.map((id) => indexes.get(id) ?? -1);
}
