import { parse as parseToml } from 'smol-toml';
import { groupBy } from '../../../util/collections.ts';
import { clean, conflictBetween, type Merged, type Place, type Sides } from '../kind.ts';
import { withoutDuplicates } from './duplicates.ts';
import { mergeLines } from './lines.ts';
import { settingsOf } from './outline.ts';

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
  const isBroken = (): boolean => (isToml(ours) && isToml(theirs) && !isToml(text)) || hasMovedKey(texts, text);
  return isUnsettled || isBroken() ? conflictBetween(ours, theirs, place) : clean(text);
}

/** Whether a header of one side's has come between a key of the other's and its own section. */
function hasMovedKey([, ours, theirs]: Sides<string>, merged: string): boolean {
  const written = groupBy(
    [ours, theirs].flatMap((text) => settingsOf(text.split('\n'))),
    ({ line }) => line,
  );
  const lines = merged.split('\n');
  const headers = new Set(['', ...lines.map((line) => line.trim())]);
  const pairs = new Set([...written.values()].flat().map(({ section, line }) => `${section}\n${line}`));
  return settingsOf(lines).some(
    ({ section, line }) =>
      !pairs.has(`${section}\n${line}`) && written.get(line)?.every((it) => headers.has(it.section)),
  );
}

function isToml(text: string): boolean {
  try {
    parseToml(text, { integersAsBigInt: 'asNeeded' });
    return true;
  } catch {
    return false;
  }
}
