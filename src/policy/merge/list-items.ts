import { diffArrays } from 'diff';
import { groupBy } from '../../util/collections.ts';
import { isObject, sortKeys, stringifyJson, type Json } from '../../util/json.ts';
import { itemKeyOf, type Schema } from '../fields/schema.ts';
import { pairItems } from '../fields/shapes.ts';

/** Telling which item of a changed list is which of the original. */

/** A diff is quadratic in the number of changes. */
export const MAX_CHANGED_ITEMS = 2000;
const MAX_COMPARISONS = 10_000;

interface Identified {
  /** For each list, an ID for each of its items. */
  ids: string[][];
  isKeyed: boolean;
}

const textOf = (value: Json): string => stringifyJson(sortKeys(value));

/** The first list is the original. Undefined if another differs from it too much. */
export function identify(schema: Schema, original: Json[], ...changed: Json[][]): Identified | undefined {
  const keyOf = itemKeyOf(schema, [original, ...changed].flat());
  const keys = keyOf && [original, ...changed].map((list) => list.map((item) => textOf(keyOf(item))));
  // The server lets some keyed lists have a key twice.
  if (keys?.every((list) => new Set(list).size === list.length)) return { ids: keys, isKeyed: true };

  const texts = changed.map((list) => new Set(list.map(textOf)));
  const isInAll = (text: string): boolean => texts.length > 1 && texts.every((set) => set.has(text));
  const origins = changed.map((list) => originsOf(original, list, isInAll));
  if (!origins.every((list) => list !== undefined)) return undefined;
  const ids = origins.map((list, index) => withIdsOfAdded(changed[index]!, list));
  return { ids: [original.map((_item, index) => String(index)), ...ids], isKeyed: false };
}

/** For each item, the index of the original that it is, or takes the place of; -1 for a new one. */
function originsOf(original: Json[], changed: Json[], isInAll: (text: string) => boolean): number[] | undefined {
  const [before, after] = [original.map(textOf), changed.map(textOf)];
  const changes = diffArrays(before, after, { maxEditLength: MAX_CHANGED_ITEMS });
  if (!changes) return undefined;
  const origins = after.map(() => -1);
  const hunks = [{ removed: [] as number[], added: [] as number[] }];
  let [from, to] = [0, 0];
  for (const { added, removed, count } of changes) {
    if (!added && !removed) hunks.push({ removed: [], added: [] });
    for (let done = 0; done < count; done += 1) {
      if (removed) hunks.at(-1)!.removed.push(from++);
      else if (added) hunks.at(-1)!.added.push(to++);
      else origins[to++] = from++;
    }
  }

  // An item that each list has once has only moved.
  const [places, newPlaces] = [before, after].map((texts) => groupBy(texts.keys(), (index) => texts[index]));
  for (const index of hunks.flatMap(({ added }) => added)) {
    const place = places!.get(after[index]);
    if (place?.length === 1 && newPlaces!.get(after[index])!.length === 1) origins[index] = place[0]!;
  }

  // Taking a replacement for a removal and an addition would let two replacements of one item both in.
  const taken = new Set(origins);
  for (const hunk of hunks) {
    const removed = hunk.removed.filter((index) => !taken.has(index));
    // What both sides have added is one addition, whatever it stands beside.
    const added = hunk.added.filter((index) => origins[index] === -1 && !isInAll(after[index]!));
    for (const [origin, index] of likeliestPairs(removed, added, original, changed)) {
      if (origins[index] !== -1 || taken.has(origin)) continue;
      origins[index] = origin;
      taken.add(origin);
    }
  }
  return origins;
}

function likeliestPairs(removed: number[], added: number[], original: Json[], changed: Json[]): [number, number][] {
  if (removed.length * added.length > MAX_COMPARISONS)
    return removed.slice(0, added.length).map((origin, at) => [origin, added[at]!]);
  if (removed.length * added.length <= 1)
    return removed.flatMap((origin) => added.map((index): [number, number] => [origin, index]));
  const leaves = added.map((index) => leavesOf(changed[index]));
  const scored = removed.flatMap((origin) => {
    const old = new Set(leavesOf(original[origin]));
    return added.map((index, at) => {
      const shared = leaves[at]!.filter((leaf) => old.has(leaf)).length;
      return { origin, index, score: shared / (old.size + leaves[at]!.length + 1) };
    });
  });
  return scored.sort((left, right) => right.score - left.score).map(({ origin, index }) => [origin, index]);
}

/** Of `--flag=value`, only the flag counts. */
function leavesOf(value: Json | undefined, field = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => leavesOf(item, field));
  if (isObject(value)) return Object.entries(value).flatMap(([key, item]) => leavesOf(item, `${field}/${key}`));
  return [`${field} ${String(value).split('=', 1)[0]}`];
}

/** Equal additions to two lists get the same ID. */
function withIdsOfAdded(list: Json[], origins: number[]): string[] {
  const counts = new Map<string, number>();
  return origins.map((origin, index) => {
    if (origin >= 0) return String(origin);
    const text = textOf(list[index]!);
    counts.set(text, (counts.get(text) ?? 0) + 1);
    return `${text} ${counts.get(text)}`;
  });
}

export const isFlag = (item: Json | undefined): item is string => typeof item === 'string' && item.startsWith('-');

/** A command line's flags, each with the value that follows it. */
export function groupArguments(list: Json[]): Json[][] {
  const groups: Json[][] = [];
  for (const [index, item] of list.entries()) {
    const before = list[index - 1];
    if (!isFlag(item) && isFlag(before) && !before.includes('=')) groups.at(-1)!.push(item);
    else groups.push([item]);
  }
  return groups;
}

/** Whether the items that both lists have are in another order. */
export function isReordered(original: readonly string[], changed: readonly string[]): boolean {
  const [inOriginal, inChanged] = [new Set(original), new Set(changed)];
  const before = original.filter((id) => inChanged.has(id));
  return changed.filter((id) => inOriginal.has(id)).some((id, index) => id !== before[index]);
}

/** For each item of a list, the index of the one that a merge would take for it in another, or -1. */
export function counterpartsOf(schema: Schema, list: Json[], other: Json[]): number[] {
  const [ids, otherIds] = identify(schema, list, other)?.ids ?? [];
  if (!ids || !otherIds) return pairItems(list, other);
  const indexes = new Map(otherIds.map((id, index) => [id, index]));
  return ids.map((id) => indexes.get(id) ?? -1);
}
