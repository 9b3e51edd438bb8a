import { diffArrays } from 'diff';

/** The most lines that a text may have. */
export const MAX_LINES = 100_000;
/**
 * The most lines that one side may add and remove, not counting those that only it or only the base has. A little
 * past this, git stops looking for the shortest diff, so its result cannot be predicted.
 */
export const MAX_EDIT_LENGTH = 500;
/** The most comparisons of two lines in one merge. */
export const MAX_COMPARISONS = 10_000_000;

/** A text, with one number for each distinct line. */
type Lines = number[];
/** For each line of the base, its index in the other text, or -1 if it is gone. */
type Alignment = Int32Array;
type Equals = (a: number | undefined, b: number | undefined) => boolean;

class TooMuchEffort extends Error {}

/**
 * Merges by line as `git merge-file` does, or returns undefined for a conflict. Two texts can have several shortest
 * diffs, and git's choice among them is arbitrary, so a merge that depends on the choice is a conflict too.
 */
export function mergeText(base: string, ours: string, theirs: string): string | undefined {
  if (ours === base || ours === theirs) return theirs;
  if (theirs === base) return ours;

  const texts = [base, ours, theirs];
  // To git, a text with a NUL is binary and has no lines.
  if (texts.some((text) => text.includes('\0'))) return undefined;
  const split = texts.map((text) => (text ? text.split(/(?<=\n)/, MAX_LINES + 1) : []));
  if (split.some((lines) => lines.length > MAX_LINES)) return undefined;
  const numbers = new Map<string, number>();
  const numberOf = (line: string): number => numbers.get(line) ?? numbers.set(line, numbers.size).size - 1;
  const [baseLines = [], ourLines = [], theirLines = []] = split.map((lines) => lines.map(numberOf));

  let comparisons = 0;
  const equals: Equals = (a, b) => {
    if (++comparisons > MAX_COMPARISONS) throw new TooMuchEffort();
    return a === b;
  };
  try {
    const toOurs = alignments(baseLines, ourLines, equals);
    const toTheirs = alignments(baseLines, theirLines, equals);
    const pairs = toOurs.flatMap((a) => toTheirs.map((b) => [a, b] as const));
    let merged: Lines | undefined;
    for (const [a, b] of [[common(toOurs), common(toTheirs)] as const, ...pairs]) {
      const next = mergeAligned(ourLines, theirLines, a, b);
      if (!next || (merged && !isSame(merged, next))) return undefined;
      merged = next;
    }
    const distinct = [...numbers.keys()];
    return merged?.map((line) => distinct[line]).join('');
  } catch (error) {
    if (error instanceof TooMuchEffort) return undefined;
    throw error;
  }
}

const isSame = (a: Lines, b: Lines): boolean => a.length === b.length && a.every((line, i) => line === b[i]);

/** What all the alignments agree on. */
const common = (all: Alignment[]): Alignment =>
  all.reduce((a, b) => a.map((index, i) => (index === b[i] ? index : -1)));

/** Between two lines that both sides kept, only one side may have changed anything, or both alike. */
function mergeAligned(ours: Lines, theirs: Lines, toOurs: Alignment, toTheirs: Alignment): Lines | undefined {
  const merged: Lines = [];
  let [start, ourStart, theirStart] = [0, 0, 0];
  for (let end = 0; end <= toOurs.length; end++) {
    const ourEnd = toOurs[end] ?? ours.length;
    const theirEnd = toTheirs[end] ?? theirs.length;
    if (ourEnd < 0 || theirEnd < 0) continue;
    if (ourEnd > ourStart || theirEnd > theirStart) {
      const [our, their] = [ours.slice(ourStart, ourEnd), theirs.slice(theirStart, theirEnd)];
      const isUntouched = (part: Lines, to: Alignment): boolean =>
        part.length === end - start && !to.subarray(start, end).includes(-1);
      const part = isUntouched(our, toOurs) ? their : isUntouched(their, toTheirs) || isSame(our, their) ? our : null;
      if (!part) return undefined;
      for (const line of part) merged.push(line);
    }
    const kept = ours[ourEnd];
    if (kept !== undefined) merged.push(kept);
    [start, ourStart, theirStart] = [end + 1, ourEnd + 1, theirEnd + 1];
  }
  return merged;
}

/** The shortest diffs found from either end and in either direction, which break ties in opposite ways. */
function alignments(base: Lines, side: Lines, equals: Equals): Alignment[] {
  const shorter = Math.min(base.length, side.length);
  let [head, tail] = [0, 0];
  while (head < shorter && base[head] === side[head]) head++;
  while (head + tail < shorter && base.at(-1 - tail) === side.at(-1 - tail)) tail++;
  const [inBase, inSide] = [candidates(base, side, head, tail), candidates(side, base, head, tail)];
  const allChanged = ({ length }: Lines): Uint8Array => new Uint8Array(length).fill(1, head, length - tail);

  return [0, 1, 2, 3].map((variant) => {
    const inOrder = (indexes: number[]): number[] => (variant < 2 ? indexes : indexes.toReversed());
    const old = { lines: base, indexes: inOrder(inBase), changed: allChanged(base) };
    const now = { lines: side, indexes: inOrder(inSide), changed: allChanged(side) };
    const [from, to] = variant % 2 ? [now, old] : [old, now];
    const parts = diffArrays(from.indexes, to.indexes, {
      comparator: (i, j) => equals(from.lines[i], to.lines[j]),
      maxEditLength: MAX_EDIT_LENGTH,
    });
    if (!parts) throw new TooMuchEffort();
    let [i, j] = [0, 0];
    for (const { added, removed, count } of parts) {
      if (!added && !removed) {
        for (const index of from.indexes.slice(i, i + count)) from.changed[index] = 0;
        for (const index of to.indexes.slice(j, j + count)) to.changed[index] = 0;
      }
      if (!added) i += count;
      if (!removed) j += count;
    }
    slide(base, old.changed, now.changed, equals);
    slide(side, now.changed, old.changed, equals);
    let next = -1;
    return Int32Array.from(old.changed, (isChanged) => (isChanged ? -1 : (next = now.changed.indexOf(0, next + 1))));
  });
}

/**
 * The indexes, between the common head and tail, of the lines that may be matched. Like git, this leaves out a
 * frequent line, such as a blank one, amid lines that the other text lacks. The numbers are git's.
 */
function candidates(lines: Lines, other: Lines, head: number, tail: number): number[] {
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
  return matches.flatMap((count, i) => (count === 0 || (count >= many && isAmidUnmatched(i)) ? [] : head + i));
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
