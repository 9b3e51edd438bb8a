import { range } from './objects.js';

const WORDS = [
  'a',
  'two words',
  'é',
  '1',
  'yes',
  '-',
  '- b',
  '#c',
  'd#e',
  'f:g',
  'h:',
  "it''s",
  '[i',
  '}',
  '*j',
  '---',
  '...',
  '?',
  '%',
  ':k',
  '|',
  '\u00a0',
];
const ESCAPES = ['\\n', '\\t', '\\"', '\\\\', '\\ ', '\\u00e9', '\\r', '\\'];
const HEADERS = ['|', '|-', '|+', '>', '>-', '>+', '|2', '|2-', '>+2', '|1', '| ', '>1', '|1 # note', '>- #'];

/** The value of a key at the column `parent`, as text over several lines in any style. Not every one is valid. */
export function multiLineText(random, parent) {
  const style = random.pick(['', '', '"', "'", 'block', 'block']);
  const words = style === '"' ? [...WORDS, ...ESCAPES] : WORDS;
  const indent = () => ' '.repeat(parent + random.pick([2, 2, 2, 2, 2, 1, 3, 4]));
  const content = () =>
    range(1 + random.below(3))
      .map(() => random.pick(words))
      .join(random.pick([' ', ' ', '  ', '']));
  const odd = () => random.pick(['', '', '', ' ', indent(), `${indent()}\t${content()}`, `${indent()}${content()} `]);
  const lines = range(1 + random.below(4)).map(() => (random.chance(0.25) ? odd() : indent() + content()));
  if (style === 'block') return ` ${random.pick(HEADERS)}\n${lines.join('\n')}${random.pick(['', '', '\n', '\n\n'])}`;
  return `${random.pick([' ', ' ', `\n${indent()}`])}${style}${content()}\n${lines.join('\n')}${style}`;
}

/** `kN`, at the column 2, with such a text as its value, in a list, or in a map in a list. */
export function multiLineEntry(random, index) {
  const [start, parent] = random.pick([
    ['', 2],
    ['', 2],
    ['\n  -', 2],
    ['\n    -', 4],
    ['\n  - inner:', 4],
  ]);
  return `  k${index}:${start}${multiLineText(random, parent)}`;
}
