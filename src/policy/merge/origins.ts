import { diffArrays } from 'diff';
import { groupBy } from '../../util/collections.ts';
import { isObject, type Json } from '../../util/json.ts';
import { leavesOf, likenessOf, nameOf } from './likeness.ts';

/** Which item of a changed list without keys is which of the original. */

/** A diff is quadratic in the number of changes. */
export const MAX_CHANGED_ITEMS = 2000;
const MAX_PAIRS = 40_000;
const MAX_COMPARED_VALUES = 5_000_000;

/** A list, and each of its items as canonical JSON. */
export interface Items {
  values: Json[];
  texts: string[];
}

export interface Origins {
  /** For each item, the index of the original that it is, or takes the place of; -1 for a new one. */
  origins: number[];
  /** The items that only take the place of their original, and are not like it. */
  replacements: Set<number>;
}

/** Items that were removed, and those that were added in their place. */
interface Hunk {
  removed: number[];
  added: number[];
}

interface Candidate {
  origin: number;
  index: number;
  score: number;
}

/** Undefined if the lists differ too much. `isNew` tells an item that is an addition, whatever it stands beside. */
export function originsOf(original: Items, changed: Items, isNew: (text: string) => boolean): Origins | undefined {
  const changes = diffArrays(original.texts, changed.texts, { maxEditLength: MAX_CHANGED_ITEMS });
  if (!changes) return undefined;
  const origins = changed.texts.map(() => -1);
  const hunks: Hunk[] = [{ removed: [], added: [] }];
  let [from, to] = [0, 0];
  for (const { added, removed, count } of changes) {
    if (!added && !removed) hunks.push({ removed: [], added: [] });
    for (let done = 0; done < count; done += 1) {
      if (removed) hunks.at(-1)!.removed.push(from++);
      else if (added) hunks.at(-1)!.added.push(to++);
      else origins[to++] = from++;
    }
  }

  const taken = new Set<number>();
  const isFree = (origin: number, index: number): boolean => origins[index] === -1 && !taken.has(origin);
  function pair(origin: number, index: number): void {
    origins[index] = origin;
    taken.add(origin);
  }
  const leftIn = (all: Hunk[]): Hunk => ({
    removed: all.flatMap(({ removed }) => removed).filter((origin) => !taken.has(origin)),
    added: all.flatMap(({ added }) => added).filter((index) => origins[index] === -1),
  });
  function pairUnique(keyOf: (items: Items, index: number) => string | undefined): void {
    const { removed, added } = leftIn(hunks);
    const before = groupBy(removed, (origin) => keyOf(original, origin));
    for (const [key, indexes] of groupBy(added, (index) => keyOf(changed, index)))
      if (key !== undefined && indexes.length === 1 && before.get(key)?.length === 1)
        pair(before.get(key)![0]!, indexes[0]!);
  }
  pairUnique(({ texts }, index) => texts[index]);
  pairUnique(({ values }, index) => nameOf(values[index]!));

  const open = (): Hunk[] =>
    hunks
      .map((hunk) => leftIn([hunk]))
      .map(({ removed, added }) => ({ removed, added: added.filter((index) => !isNew(changed.texts[index]!)) }));
  const replacements = new Set<number>();
  const candidates = alikePairs(original.values, changed.values, open());
  for (const [at, { origin, index, score }] of candidates.entries()) {
    if (!isFree(origin, index)) continue;
    pair(origin, index);
    // If another pair is as likely, an edit must not be carried over to what may be the wrong item.
    for (let next = at + 1; candidates[next]?.score === score; next += 1) {
      const rival = candidates[next]!;
      if (rival.origin === origin ? origins[rival.index] === -1 : rival.index === index && !taken.has(rival.origin))
        replacements.add(index);
    }
  }
  // Taking a replacement for a removal and an addition would let two replacements of one item both in.
  for (const { removed, added } of open())
    for (const [at, index] of added.slice(0, removed.length).entries()) {
      pair(removed[at]!, index);
      replacements.add(index);
    }
  return { origins, replacements };
}

/** The pairs that may be one item, the likeliest first. An item that has moved, or has another name, needs more in common. */
function alikePairs(original: Json[], changed: Json[], hunks: Hunk[]): Candidate[] {
  const describe = (list: Json[], side: keyof Hunk): Described[] =>
    hunks.flatMap((hunk) =>
      hunk[side].map((index, at) => ({ index, at, hunk, name: nameOf(list[index]!), leaves: leavesOf(list[index]!) })),
    );
  const [removed, added] = [describe(original, 'removed'), describe(changed, 'added')];
  const values = removed.reduce((sum, { leaves }) => sum + leaves.size, 0) * added.length;
  if (removed.length * added.length > MAX_PAIRS || values > MAX_COMPARED_VALUES) return [];
  const isOnlyItem = original.length === 1 && changed.length === 1 && isObject(original[0]) && isObject(changed[0]);

  const [inRemoved, inAdded] = [removed, added].map(distinctiveLeaves) as [Set<string>, Set<string>];
  const marks = removed.map(({ leaves }) => [...leaves].filter((leaf) => inRemoved.has(leaf) && inAdded.has(leaf)));

  const candidates = removed.flatMap((old, which) =>
    added.flatMap((item): Candidate[] => {
      const { shared, ofBoth, ofSmaller } = likenessOf(old.leaves, item.leaves);
      const isInPlace = old.hunk === item.hunk;
      const isAlike =
        old.name !== item.name
          ? shared >= 4 && ofBoth >= 0.8
          : old.name !== undefined ||
            (isInPlace ? ofSmaller >= 0.5 || isOnlyItem : ofBoth > 0.5 && isObject(changed[item.index]));
      const isAtSameOffset = isInPlace && old.at === item.at && old.hunk.removed.length === old.hunk.added.length;
      // Where the items are much the same, one value that only these two have says more than the rest.
      const likeness = ofBoth + Number(marks[which]!.some((leaf) => item.leaves.has(leaf))) / 5;
      const score = likeness + (Number(isInPlace) + Number(isAtSameOffset)) / 100 + Number(old.name === item.name);
      return isAlike ? [{ origin: old.index, index: item.index, score }] : [];
    }),
  );
  return candidates.sort((left, right) => right.score - left.score);
}

/** The values that only one of the items has. */
function distinctiveLeaves(items: Described[]): Set<string> {
  const isOnce = new Map<string, boolean>();
  for (const { leaves } of items) for (const leaf of leaves) isOnce.set(leaf, !isOnce.has(leaf));
  return new Set([...isOnce.keys()].filter((leaf) => isOnce.get(leaf)));
}

interface Described {
  index: number;
  hunk: Hunk;
  /** Its place in the hunk. */
  at: number;
  name: string | undefined;
  leaves: Set<string>;
}
