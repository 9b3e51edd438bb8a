import { groupBy } from '../../../util/collections.ts';
import type { Side } from '../kind.ts';
import type { Line } from './neighbours.ts';
import { directiveOf, isBlankOrComment, isContinuedBy, isSectionHeader, keyOf, parentsOf } from './outline.ts';

/** Where both sides have added one key in different places, only one of them stays. Two values are a conflict. */
export function withoutDuplicates(
  lines: Line[],
  fileName: string,
  winner: Side,
): { lines: Line[]; hasConflict: boolean } {
  const texts = lines.map(({ text }) => text);
  const parents = parentsOf(texts);
  const groupsBy = (nameOf: typeof keyOf): number[][] => {
    const groups = groupBy(texts.keys(), (index) => {
      const name = nameOf(texts[index]!, texts[parents[index]!], fileName);
      return name && `${parents[index]} ${name}`;
    });
    groups.delete(undefined);
    return [...groups.values()];
  };

  /** The line, and the added lines that are part of it. */
  function extentOf(start: number): number[] {
    const extent = [start];
    const isInside = (index: number): boolean =>
      extent.includes(parents[index]!) ||
      (isContinuedBy(texts[start]!, undefined) &&
        /^\s*[\])}]/.test(texts[index]!) &&
        extent.length === index - start) ||
      /\\\s*$/.test(texts[index - 1]!) ||
      (isSectionHeader(texts[start]!) && isBlankOrComment(texts[index]!));
    for (let index = start + 1; lines[index]?.added?.side === lines[start]!.added!.side && isInside(index); index += 1)
      extent.push(index);
    return extent;
  }

  const dropped = new Set<number>();
  let hasConflict = false;
  for (const places of [keyOf, directiveOf].flatMap(groupsBy)) {
    const sides = places.map((index) => lines[index]!.added?.side);
    // A key that one side has twice may be repeated.
    if (places.length !== 2 || !sides.includes('ours') || !sides.includes('theirs')) continue;
    const [ours, theirs] = ['ours', 'theirs'].map((side) => extentOf(places[sides.indexOf(side as Side)]!));
    const valueOf = (extent: number[]): string =>
      extent
        .map((index) => texts[index]!.trim().replace(/\s*=\s*/, '='))
        .join('\n')
        .trim();
    const isSame = valueOf(ours!) === valueOf(theirs!);
    hasConflict ||= !isSame;
    for (const index of isSame || winner === 'ours' ? theirs! : ours!) dropped.add(index);
  }
  return { lines: lines.filter((_line, index) => !dropped.has(index)), hasConflict };
}
