import { range } from './objects.js';

const SNIPPETS = [
  ...' \n\t:-#"\'[]{},|>&*!%@`?~\\/.01',
  ...[
    ': ',
    '- ',
    '\n  ',
    '\n- ',
    ' #',
    '\n\n',
    '---\n',
    '...\n',
    '\r\n',
    '<<: ',
    '&a ',
    '*a',
    '|-\n',
    '|+\n',
    'null',
    '[]',
    '{}',
    'yes',
    '__proto__',
    'é',
    '\u00a0',
    '\ufeff',
    '\u0000',
  ],
];

/** A few of the slips that hands, merges and half-written files make. */
export function mutate(random, original) {
  return range(1 + random.below(3)).reduce((text) => {
    const at = random.below(text.length + 1);
    const lines = text.split('\n');
    const line = random.below(lines.length);
    const edits = [
      () => text.slice(0, at) + random.pick(SNIPPETS) + text.slice(at),
      () => text.slice(0, at) + random.pick(SNIPPETS) + text.slice(at + 1),
      () => text.slice(0, at) + text.slice(at + 1 + random.below(6)),
      () => text.slice(0, Math.max(at, random.below(text.length))),
      () => lines.toSpliced(line, 1).join('\n'),
      () => lines.toSpliced(line, 0, random.pick(lines)).join('\n'),
      () => lines.with(line, ' '.repeat(random.below(8)) + lines[line].trimStart()).join('\n'),
      () => lines.with(line, lines[line].replace(/:.*/, `: ${random.pick(SNIPPETS)}`)).join('\n'),
    ];
    return random.pick(edits)();
  }, original);
}
