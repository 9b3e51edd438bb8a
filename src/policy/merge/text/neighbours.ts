import { diffArrays } from 'diff';
import type { Side } from '../kind.ts';
import { firstWordOf, indentOf, isBlankOrComment, isContinuedBy, isSectionHeader } from './outline.ts';

/** Merges changes that touch each other, which git takes for a conflict even if they are to different lines. */

/** A line of a merged text. One that only one side has added knows its index there. */
export interface Line {
  text: string;
  added?: { side: Side; index: number };
}

/** Replaces the base's lines from `start` up to `end`. */
export interface Hunk {
  start: number;
  end: number;
  lines: Line[];
}

export interface Rules {
  /** Whose change stands where both changed a line. */
  winner: Side;
  /** Whose lines come first where both added some in one place. */
  first: Side;
}

const MAX_SPLIT_LINES = 200;

const textsOf = ({ lines }: Hunk): string[] => lines.map(({ text }) => text);
const isAddition = ({ start, end }: Hunk): boolean => start === end;

export function mergeNeighbours(
  base: readonly string[],
  { start, end }: Pick<Hunk, 'start' | 'end'>,
  hunks: Record<Side, Hunk[]>,
  { winner, first }: Rules,
): { lines: Line[]; hasConflict: boolean } {
  const [winning, losing] = [winner, winner === 'ours' ? 'theirs' : 'ours'].map((side) =>
    hunks[side as Side].flatMap((hunk) => split(base, hunk)),
  ) as [Hunk[], Hunk[]];
  let hasConflict = false;
  const kept = losing.filter((hunk) => {
    const same = winning.findIndex((other) => covers(other, hunk) || covers(hunk, other));
    if (same >= 0) {
      const longer = covers(winning[same]!, hunk) ? winning[same]! : hunk;
      winning[same] = { ...longer, lines: longer.lines.map(({ text }) => ({ text })) };
      return false;
    }
    const clashes = winning.some((other) => clash(hunk, other));
    hasConflict ||= clashes;
    return !clashes;
  });

  const lines: Line[] = [];
  const keep = (from: number, to: number): void => base.slice(from, to).forEach((text) => lines.push({ text }));
  const inOrder = first === winner ? [...winning, ...kept] : [...kept, ...winning];
  let at = start;
  for (const hunk of inOrder.sort((left, right) => left.start - right.start || left.end - right.end)) {
    keep(at, hunk.start);
    for (const line of hunk.lines) lines.push(line);
    at = hunk.end;
  }
  keep(at, end);
  return { lines, hasConflict };
}

/** Whether it is the same change, or the same addition with more lines before or after. */
function covers(hunk: Hunk, other: Hunk): boolean {
  if (hunk.start !== other.start || hunk.end !== other.end) return false;
  const [text, part] = [hunk, other].map((it) => `\n${textsOf(it).join('')}`) as [string, string];
  return text === part || (isAddition(hunk) && !textsOf(other).every(isBlankOrComment) && text.includes(part));
}

function clash(hunk: Hunk, other: Hunk): boolean {
  if (hunk.start < other.end && other.start < hunk.end) return true;
  if (hunk.start > other.end || other.start > hunk.end) return false;
  // Side by side, two lines that start alike may be two values of one setting.
  const subjectsOf = (it: Hunk, subjectOf: (line: string) => string): string[] => {
    const lines = textsOf(it).filter((line) => !isBlankOrComment(line) && /\w/.test(line));
    const untilSection = lines.slice(0, lines.findIndex(isSectionHeader) + 1 || undefined);
    return untilSection.filter((line) => indentOf(line) <= indentOf(lines[0]!)).map(subjectOf);
  };
  const subjectOf = isAddition(hunk) && isAddition(other) ? firstWordOf : (line: string): string => line.trim();
  const subjects = new Set(subjectsOf(hunk, subjectOf));
  return subjectsOf(other, subjectOf).some((subject) => subjects.has(subject));
}

/** Cuts a hunk around each line that is plainly an old one with another value. */
function split(base: readonly string[], hunk: Hunk): Hunk[] {
  const [removed, added] = [base.slice(hunk.start, hunk.end), textsOf(hunk)];
  if (Math.max(removed.length, added.length) > MAX_SPLIT_LINES) return [hunk];
  const [before, after] = [removed, added].map((lines) =>
    lines.map((line) => `${indentOf(line)} ${firstWordOf(line)}`),
  ) as [string[], string[]];
  const isLineByLine = before.join('\n') === after.join('\n');
  const isOnce = (keys: string[], key: string): boolean => keys.indexOf(key) === keys.lastIndexOf(key);

  const cuts = [[0, 0]];
  let [from, to] = [0, 0];
  for (const change of diffArrays(before, after)) {
    for (const key of change.value) {
      if (!change.added && !change.removed && (isLineByLine || (isOnce(before, key) && isOnce(after, key)))) {
        cuts.push([from, to]);
        const goesOn = isContinuedBy(added[to]!, added[to + 1]) || isContinuedBy(removed[from]!, removed[from + 1]);
        if (!goesOn) cuts.push([from + 1, to + 1]);
      }
      if (!change.added) from += 1;
      if (!change.removed) to += 1;
    }
  }
  return [...cuts, [from, to]].slice(1).flatMap(([end = 0, lastLine], index) => {
    const [start = 0, firstLine] = cuts[index]!;
    const part = { start: hunk.start + start, end: hunk.start + end, lines: hunk.lines.slice(firstLine, lastLine) };
    return isAddition(part) && part.lines.length === 0 ? [] : [part];
  });
}
