import { mapSides, type Side, type Sides } from '../kind.ts';
import { alignAll, UNSURE, type Alignment } from './alignment.ts';
import { mergeNeighbours, type Hunk, type Line } from './neighbours.ts';
import { firstWordOf, parentsOf } from './outline.ts';

/** The most lines that a text may have. */
export const MAX_LINES = 50_000;

interface MergedLines {
  lines: Line[];
  /** If so, the winner's lines stand there. */
  hasConflict: boolean;
}

/** One side's text, and where the base's lines are in it. */
interface Aligned {
  side: Side;
  lines: string[];
  to: Alignment;
}

/** The base's lines between two that both sides kept. */
interface Region {
  start: number;
  end: number;
}

/** Merges as `git merge-file` does, and also changes to neighbouring lines. Undefined for a binary or too large a text. */
export function mergeLines(texts: Sides<string>, winner: Side): MergedLines | undefined {
  if (texts.some((text) => text.includes('\0'))) return undefined;
  const split = mapSides(texts, (text) => (text ? text.split(/(?<=\n)/, MAX_LINES + 1) : []));
  if (split.some((lines) => lines.length > MAX_LINES)) return undefined;
  const numbers = new Map<string, number>();
  const numberOf = (line: string): number => numbers.get(line) ?? numbers.set(line, numbers.size).size - 1;
  const [numbered, ...others] = mapSides(split, (lines) => lines.map(numberOf));
  const [toOurs, toTheirs] = alignAll(numbered, others) ?? [];
  if (!toOurs || !toTheirs) return undefined;

  const [base] = split;
  const ours: Aligned = { side: 'ours', lines: split[1], to: toOurs };
  const theirs: Aligned = { side: 'theirs', lines: split[2], to: toTheirs };
  const regions: Region[] = [];
  for (let [start, end] = [0, 0]; end <= base.length; end += 1) {
    if ((toOurs[end] ?? 0) < 0 || (toTheirs[end] ?? 0) < 0) continue;
    regions.push({ start, end });
    start = end + 1;
  }

  const attempt = (first: Side | undefined): MergedLines | undefined => {
    const merged: MergedLines = { lines: [], hasConflict: false };
    const joined: number[] = [];
    for (const region of regions) {
      const { lines, hasConflict, areJoined } = mergeRegion(base, region, ours, theirs, winner, first);
      if (areJoined) joined.push(...lines.map((_line, index) => merged.lines.length + index));
      for (const line of lines) merged.lines.push(line);
      if (region.end < base.length) merged.lines.push({ text: base[region.end]! });
      merged.hasConflict ||= hasConflict;
    }
    return keepsParents(merged.lines, joined, { ours: ours.lines, theirs: theirs.lines }) ? merged : undefined;
  };
  return attempt('theirs') ?? attempt('ours') ?? attempt(undefined);
}

/** With no `first`, neighbouring changes are a conflict. */
function mergeRegion(
  base: string[],
  region: Region,
  ours: Aligned,
  theirs: Aligned,
  winner: Side,
  first: Side | undefined,
): MergedLines & { areJoined?: boolean } {
  const hunks = { ours: hunksIn(region, ours), theirs: hunksIn(region, theirs) };
  const only = (side: Side): MergedLines =>
    mergeNeighbours(base, region, { ours: [], theirs: [], [side]: hunks[side] }, { winner: side, first: side });
  if (hunks.ours.length === 0 || hunks.theirs.length === 0) return only(hunks.ours.length > 0 ? 'ours' : 'theirs');

  const [mine, wanted] = [only('ours'), only('theirs')].map(({ lines }) => lines.map(({ text }) => text));
  const unsure = new Set(
    base
      .slice(region.start, region.end)
      .filter((_, i) => [ours, theirs].some(({ to }) => to[region.start + i] === UNSURE)),
  );
  // If such a line is there twice, git may match it with one on our side and the other on theirs, and conflict.
  const choices = mine!.filter((line) => unsure.has(line));
  if (mine!.join('') === wanted!.join('') && new Set(choices).size === choices.length)
    return { lines: mine!.map((text) => ({ text })), hasConflict: false };
  if (!first) return { ...only(winner), hasConflict: true };
  const merged = mergeNeighbours(base, region, hunks, { winner, first });
  return { ...merged, hasConflict: merged.hasConflict || unsure.size > 0, areJoined: true };
}

function hunksIn({ start, end }: Region, { side, lines, to }: Aligned): Hunk[] {
  const hunks: Hunk[] = [];
  let [from, next] = [start, start === 0 ? 0 : to[start - 1]! + 1];
  for (let at = start; at <= end; at += 1) {
    const kept = to[at] ?? lines.length;
    if (kept < 0) continue;
    const added = lines.slice(next, kept).map((text, offset) => ({ text, added: { side, index: next + offset } }));
    if (at > from || added.length > 0) hunks.push({ start: from, end: at, lines: added });
    [from, next] = [at + 1, kept + 1];
  }
  return hunks;
}

/** Whether each of these lines is still in the block or section that its author put it in. */
function keepsParents(merged: Line[], indexes: number[], sides: Record<Side, string[]>): boolean {
  if (indexes.length === 0) return true;
  const [inMerged, ours, theirs] = [merged.map(({ text }) => text), sides.ours, sides.theirs].map((lines) =>
    parentsOf(lines).map((parent) => firstWordOf(lines[parent] ?? '')),
  );
  return indexes.every((index) => {
    const { added } = merged[index]!;
    return !added || inMerged![index] === (added.side === 'ours' ? ours : theirs)![added.index];
  });
}
