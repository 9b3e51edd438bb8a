import { diffArrays } from 'diff';

/** Which lines of a text are which of its base, as git finds them. */

/**
 * The most lines that one side may add and remove, not counting those that only it or only the base has. A little
 * past this, git stops looking for the shortest diff, so its result cannot be predicted.
 */
export const MAX_EDIT_LENGTH = 500;
/** The most comparisons of two lines in one merge. */
const MAX_COMPARISONS = 10_000_000;

/** A text, with one number for each distinct line. */
type Lines = number[];
/** For each line of the base, its index in the other text, or GONE, or UNSURE. */
export type Alignment = Int32Array;
/** For each line of two texts, whether a diff keeps it. */
type Kept = [boolean[], boolean[]];
/** One shortest diff, as it was found and after its changes slid. */
type Diff = { found: Alignment; slid: Alignment };
type Equals = (a: number | undefined, b: number | undefined) => boolean;

const GONE = -1;
export const UNSURE = -2;

class TooMuchEffort extends Error {}

/**
 * Two texts can have several shortest diffs, and git's choice among them is arbitrary, so a line that depends on the
 * choice counts as changed. Undefined if it would take too long.
 */
export function alignAll(base: Lines, sides: Lines[]): Alignment[] | undefined {
  let comparisons = 0;
  const equals: Equals = (a, b) => {
    if (++comparisons > MAX_COMPARISONS) throw new TooMuchEffort();
    return a === b;
  };
  try {
    return sides.map((side) => certain(diffs(base, side, equals), side));
  } catch (error) {
    if (error instanceof TooMuchEffort) return undefined;
    throw error;
  }
}

/** What all the alignments agree on. */
const common = (all: Alignment[]): Alignment =>
  all.reduce((a, b) => a.map((index, i) => (index === b[i] ? index : GONE)));

/**
 * The matches that git finds too, whichever shortest diff it starts from. A stretch where the diffs differ counts as
 * changed throughout, unless they all slide to the same single change.
 */
function certain(all: Diff[], side: Lines): Alignment {
  const fixed = common(all.flatMap(({ found, slid }) => [found, slid]));
  const agreed = common(all.map(({ slid }) => slid));
  let [start, changes, last, sideLast] = [0, 0, -1, -1];
  for (let i = 0; i <= agreed.length; i++) {
    const index = agreed[i] ?? side.length;
    if (index < 0 && all.some(({ slid }) => slid[i] !== GONE)) changes = Infinity;
    if (index < 0) continue;
    if (i > last + 1 || index > sideLast + 1) changes++;
    [last, sideLast] = [i, index];
    if (fixed[i] === GONE) continue;
    if (changes > 1) agreed.fill(UNSURE, start, i);
    [start, changes] = [i + 1, 0];
  }
  return agreed;
}

/** A shortest diff, and the two between which all the others lie. */
function diffs(base: Lines, side: Lines, equals: Equals): Diff[] {
  const [inBase, inSide] = [candidates(base, side), candidates(side, base)];
  const [from, to] = [inBase.map((i) => base[i] ?? -1), inSide.map((i) => side[i] ?? -1)];
  const parts = diffArrays(from, to, { comparator: equals, maxEditLength: MAX_EDIT_LENGTH });
  if (!parts) throw new TooMuchEffort();
  const shortest: Kept = [
    parts.flatMap(({ added, removed, value }) => (added ? [] : value.map(() => !removed))),
    parts.flatMap(({ added, removed, value }) => (removed ? [] : value.map(() => !added))),
  ];
  const matches = shortest[0].filter(Boolean).length;
  const [toKept, fromKept] = outermost(to, from, matches, equals);

  const changedLines = ({ length }: Lines, indexes: number[], kept: boolean[]): Uint8Array => {
    const changed = new Uint8Array(length).fill(1);
    indexes.forEach((index, i) => (changed[index] = kept[i] ? 0 : 1));
    return changed;
  };
  return [shortest, outermost(from, to, matches, equals), [fromKept, toKept] as const].map((kept) => {
    const [baseChanged, sideChanged] = [changedLines(base, inBase, kept[0]), changedLines(side, inSide, kept[1])];
    const found = align(baseChanged, sideChanged);
    slide(base, baseChanged, sideChanged, equals);
    slide(side, sideChanged, baseChanged, equals);
    return { found, slid: align(baseChanged, sideChanged) };
  });
}

/** Of all the diffs with this many matches, which must be the most, the one that removes latest and adds earliest. */
function outermost(from: Lines, to: Lines, matches: number, equals: Equals): Kept {
  let [removed, added] = [from.length - matches, to.length - matches];
  // reach[r][a] is how many lines can match from the top with r lines removed and a added.
  const reach: number[][] = [];
  for (let r = 0; r <= removed; r++) {
    const row: number[] = (reach[r] = []);
    for (let a = 0; a <= added; a++) {
      let count = Math.max(reach[r - 1]?.[a] ?? 0, row.at(-1) ?? 0);
      while (count < matches && equals(from[count + r], to[count + a])) count++;
      row.push(count);
    }
  }
  const kept: Kept = [from.map(() => false), to.map(() => false)];
  for (let left = matches; left > 0;) {
    const [i, j] = [left - 1 + removed, left - 1 + added];
    if ((reach[removed - 1]?.[added] ?? 0) >= left) removed--;
    else if (from[i] !== to[j]) added--;
    else [kept[0][i], kept[1][j], left] = [true, true, left - 1];
  }
  return kept;
}

function align(baseChanged: Uint8Array, sideChanged: Uint8Array): Alignment {
  let last = -1;
  return new Int32Array(baseChanged).map((isChanged) => (isChanged ? GONE : (last = sideChanged.indexOf(0, last + 1))));
}

/**
 * The indexes of the lines that may be matched. Like git, between the common head and tail this leaves out a frequent
 * line, such as a blank one, amid lines that the other text lacks. The numbers are git's.
 */
function candidates(lines: Lines, other: Lines): number[] {
  const shorter = Math.min(lines.length, other.length);
  let [head, tail] = [0, 0];
  while (head < shorter && lines[head] === other[head]) head++;
  while (head + tail < shorter && lines.at(-1 - tail) === other.at(-1 - tail)) tail++;
  const counts = new Map<number, number>();
  for (const line of other) counts.set(line, (counts.get(line) ?? 0) + 1);
  const matches = lines.slice(head, lines.length - tail).map((line) => counts.get(line) ?? 0);
  const many = 2 ** Math.ceil(lines.length.toString(2).length / 2);

  const isAmidUnmatched = (at: number): boolean => {
    let [unmatched, frequent] = [0, 2];
    for (const step of [-1, 1]) {
      const before = unmatched;
      for (let distance = 1; distance <= 100; distance++) {
        const count = matches[at + step * distance];
        if (count === 0) unmatched++;
        else if (count !== undefined && count >= many) frequent++;
        else break;
      }
      if (unmatched === before) return false;
    }
    return unmatched > 3 * frequent;
  };
  return [...lines.keys()].filter((i) => {
    const count = matches[i - head];
    return count === undefined || (count > 0 && !(count >= many && isAmidUnmatched(i - head)));
  });
}

/**
 * Moves each run of changed lines that could as well be elsewhere to where git puts it: joined with the runs that it
 * can reach, and then as far down as it still faces a change in the other text, or else as far down as it goes.
 */
function slide(lines: Lines, changed: Uint8Array, otherChanged: Uint8Array, equals: Equals): void {
  // A place is the number of unchanged lines before it, which is the same in both texts.
  const otherPlaces = new Set<number>();
  let place = 0;
  for (const isChanged of otherChanged) {
    if (isChanged) otherPlaces.add(place);
    else place++;
  }
  place = 0;
  for (let start = 0; start < lines.length; start++, place++) {
    if (!changed[start]) continue;
    let end = start;
    while (changed[end]) end++;
    const up = (): void => {
      [changed[--start], changed[--end]] = [1, 0];
      while (changed[start - 1]) start--;
      place--;
    };
    let facing: number | undefined;
    for (let size = 0; size !== end - start;) {
      size = end - start;
      while (equals(lines[start - 1], lines[end - 1])) up();
      facing = otherPlaces.has(place) ? place : undefined;
      while (equals(lines[start], lines[end])) {
        [changed[start++], changed[end++]] = [0, 1];
        while (changed[end]) end++;
        if (otherPlaces.has(++place)) facing = place;
      }
    }
    while (facing !== undefined && place > facing) up();
    start = end;
  }
}
