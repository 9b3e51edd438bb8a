/** A command line as flags with their values, and the other arguments. */

export interface Argument {
  /** Without its dashes. Empty for an argument that is no flag. */
  name: string;
  /** `true` for a flag with no value. */
  value: string;
  /** As it is written, and the index of its first word. */
  words: string[];
  at: number;
}

const FLAG = /^(--?[A-Za-z][^=\s]*)(=|\s+|$)/;
/** As in `-v5` and `-Xmx512m`. */
const WITH_NUMBER = /^(-[A-Za-z]+)()(?=\d[^=\s]*$)/;

const flagIn = (word: string): RegExpExecArray | null => WITH_NUMBER.exec(word) ?? FLAG.exec(word);
export const isFlag = (word: string): boolean => flagIn(word) !== null;
const mayTakeValue = (word: string | undefined): boolean => word !== undefined && flagIn(word)?.[1] === word;

/** A word after `--flag` is its value, unless some version has that word on its own, or the flag as a switch. */
export function parseCommandLines(lines: readonly string[][], separator?: string): Argument[][] {
  const isWord = (word: string | undefined): word is string =>
    word !== undefined && word !== '--' && word !== separator && !isFlag(word);
  const alone = new Set(
    lines.flatMap((words) => words.filter((word, at) => isWord(word) && !mayTakeValue(words[at - 1]))),
  );
  const switches = new Set(
    lines.flatMap((words) =>
      words.flatMap((word, at) => {
        const isBare = mayTakeValue(word) && (!isWord(words[at + 1]) || alone.has(words[at + 1]!));
        return isBare ? word : (/^(.+)=(true|false)$/.exec(word)?.[1] ?? []);
      }),
    ),
  );
  const isValueOf = (flag: string, word: string | undefined): word is string =>
    isWord(word) && !alone.has(word) && (!switches.has(flag) || /^(true|false|\d+)$/.test(word));
  return lines.map((words) => {
    const parsed: Argument[] = [];
    for (let at = 0; at < words.length; at += parsed.at(-1)!.words.length) {
      const [word, next] = [words[at]!, words[at + 1]];
      const [prefix = '', flag = ''] = flagIn(word) ?? [];
      const name = flag.replace(/^--?/, '').replaceAll('_', '-');
      if (!mayTakeValue(word)) parsed.push({ name, value: word.slice(prefix.length), words: [word], at });
      else if (isValueOf(word, next)) parsed.push({ name, value: next, words: [word, next], at });
      else parsed.push({ name, value: 'true', words: [word], at });
    }
    return parsed;
  });
}

/** The argument with another value, in the same spelling. */
export function spell({ words: [first = '', second], name, value: old }: Argument, value: string): string[] {
  if (second !== undefined) return [first, value];
  return [name && mayTakeValue(first) ? `${first}=${value}` : first.slice(0, first.length - old.length) + value];
}
