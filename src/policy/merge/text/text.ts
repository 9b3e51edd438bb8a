import { parse as parseToml } from 'smol-toml';
import { clean, conflictBetween, type Merged, type Place, type Sides } from '../kind.ts';
import { withoutDuplicates } from './duplicates.ts';
import { mergeLines } from './lines.ts';

/** A text with a conflict stays the operator's as a whole: nothing here can tell that half of a change would work. */
export function mergeText(texts: Sides<string>, place: Place): Merged {
  const [base, ours, theirs] = texts;
  const side = place.take(place.path);
  // Two files that were each written from nothing are no two parts of one.
  const byLine = base === '' ? undefined : mergeLines(texts, side ?? 'ours');
  if (!byLine) return conflictBetween(ours, theirs, place);
  const { lines, hasConflict } = withoutDuplicates(byLine.lines, String(place.path.at(-1)), side ?? 'ours');
  const text = lines.map((line) => line.text).join('');
  const isUnsettled = !side && (byLine.hasConflict || hasConflict);
  // TOML has several ways to write one key.
  const isBroken = (): boolean => isToml(ours) && isToml(theirs) && !isToml(text);
  return isUnsettled || isBroken() ? conflictBetween(ours, theirs, place) : clean(text);
}

function isToml(text: string): boolean {
  try {
    parseToml(text, { integersAsBigInt: 'asNeeded' });
    return true;
  } catch {
    return false;
  }
}
