import { distance } from 'fastest-levenshtein';

const CONTROL_CHARACTERS = /[\p{Control}\p{Bidi_Control}\u2028\u2029]/gu;

export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** One line that can neither move a terminal's cursor nor forge another line. */
export function printable(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (character) => (character === '\n' ? '\\n' : unicodeEscape(character)));
}

/** The same for JSON text, which keeps its value and its lines. JSON itself escapes only the ASCII controls. */
export function printableJson(json: string): string {
  return json.replace(CONTROL_CHARACTERS, (character) => (character === '\n' ? character : unicodeEscape(character)));
}

/** Quotes a user's text, cut short if it is long. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}

/** The way out of a misspelling: the nearest choice if one is near, else all of them. */
export function suggest(word: string, choices: readonly string[]): string {
  const nearest = nearestTo(word, choices);
  return nearest ? `did you mean ${nearest}?` : `use one of ${choices.join(', ')}`;
}

export function nearestTo(word: string, choices: readonly string[]): string | undefined {
  const typed = word.slice(0, 100).toLowerCase();
  const scored = choices.map((choice) => ({ choice, score: distance(typed, choice.toLowerCase()) }));
  const [best] = scored.sort((left, right) => left.score - right.score);
  return best && best.score <= Math.max(2, typed.length / 3) ? best.choice : undefined;
}

export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** By code unit, so that an order does not depend on the machine's locale. */
export function compareText(left: string, right: string): number {
  return left < right ? -1 : Number(left > right);
}
