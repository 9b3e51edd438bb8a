import { MAX_OBJECT_BYTES } from '../limits.ts';

/**
 * The shortcut's readers for text that may run over several lines. Each starts at `at`, in a collection at the column
 * `parent`, and gives undefined for whatever it is not sure of.
 */

export interface Text {
  value: string;
  /** Where reading goes on. */
  end: number;
}

const SPACE = 32;
const PLAIN_START = /^(?:[^-?:,[\]{}#&*!|>'"%@`\s]|-[^ ]|:\w)/;
const NOT_IN_PLAIN = /: |:$|\t/;
const BLOCK_HEADER = /([|>])(?:([1-9]?)([-+]?)|([-+])([1-9]))(?: *| +#.*)\n/y;
const ESCAPE_OR_BREAK = /\\(?:\n *|u[\da-fA-F]{4}|.)|\n[ \n]*/g;
const ESCAPES = new Map(Object.entries({ '"': '"', '\\': '\\', n: '\n', t: '\t', r: '\r', ' ': ' ' }));
// Each line adds at least a byte to the object.
const MAX_LINES = MAX_OBJECT_BYTES / 2;

export function skipSpaces(text: string, from: number): number {
  let at = from;
  while (text.charCodeAt(at) === SPACE) at += 1;
  return at;
}

function trimmed(text: string, from: number, to: number): string {
  let end = to;
  while (end > from && text.charCodeAt(end - 1) === SPACE) end -= 1;
  return text.slice(from, end);
}

/** One line break reads as a space, and each further one as itself. */
const folded = (breaks: number): string => (breaks === 1 ? ' ' : '\n'.repeat(breaks - 1));

/** It ends at the start of a line. */
export function readUnquoted(text: string, at: number, parent: number): Text | undefined {
  let end = text.indexOf('\n', at) + 1;
  const commentAt = text.slice(at, end).indexOf(' #');
  const first = trimmed(text, at, commentAt < 0 ? end - 1 : at + commentAt);
  if (!PLAIN_START.test(first) || NOT_IN_PLAIN.test(first)) return undefined;

  // Most text is one line.
  const below = skipSpaces(text, end);
  if (below - end <= parent && text[below] !== '\n') return { value: first, end };

  const pieces = [first];
  for (let next = end, breaks = 1; commentAt < 0 && next < text.length; breaks += 1) {
    const start = skipSpaces(text, next);
    const isBlank = text[start] === '\n';
    if (!isBlank && (start - next <= parent || text[start] === '#')) break;
    next = text.indexOf('\n', start) + 1;
    if (isBlank) continue;
    const line = trimmed(text, start, next - 1);
    if (NOT_IN_PLAIN.test(line) || line.includes(' #') || pieces.push(folded(breaks), line) > MAX_LINES)
      return undefined;
    [end, breaks] = [next, 0];
  }
  return { value: pieces.length > 1 ? pieces.join('') : first, end };
}

/** It ends just after the closing quote. */
export function readQuoted(text: string, at: number, parent: number): Text | undefined {
  const isDouble = text[at] === '"';
  const special = isDouble ? /\\[^]|"/g : /''?/g;
  special.lastIndex = at + 1;
  let match = special.exec(text);
  while (match && match[0].length > 1) match = special.exec(text);
  if (!match) return undefined;
  const body = text.slice(at + 1, match.index);
  if (body.length > 2 * MAX_OBJECT_BYTES || /\t| \n|\\\n *\n/.test(body)) return undefined;
  for (let end = body.indexOf('\n'); end >= 0; end = body.indexOf('\n', end + 1)) {
    const start = skipSpaces(body, end + 1);
    if (body[start] !== '\n' && start - end - 1 <= parent) return undefined;
  }

  let isSure = true;
  const read = (written: string): string => {
    if (written[0] === '\n') return folded(written.split('\n').length - 1);
    if (written[1] === '\n') return '';
    const character =
      written.length === 6 ? String.fromCharCode(parseInt(written.slice(2), 16)) : ESCAPES.get(written[1]!);
    isSure &&= character !== undefined && !/\p{Surrogate}/u.test(character);
    return character ?? '';
  };
  const value = isDouble ? body.replace(ESCAPE_OR_BREAK, read) : body.replace(/\n[ \n]*/g, read).replaceAll("''", "'");
  return isSure ? { value, end: match.index + 1 } : undefined;
}

/** A `|` or `>` block. It ends at the start of a line. */
export function readBlock(text: string, at: number, parent: number): Text | undefined {
  BLOCK_HEADER.lastIndex = at;
  const header = BLOCK_HEADER.exec(text);
  if (!header) return undefined;
  const [stated, chomping] = [header[2] || header[5], header[3] || header[4]];
  let indent = stated ? parent + Number(stated) : undefined;
  const lines: string[] = [];
  let end = BLOCK_HEADER.lastIndex;
  while (end < text.length) {
    const start = skipSpaces(text, end);
    const lineEnd = text.indexOf('\n', start);
    if (lineEnd > end) {
      if (indent === undefined && (start === lineEnd || text[start] === '\t')) return undefined;
      indent ??= start - end;
      if (indent <= parent) return undefined;
      if (start < lineEnd && start - end < indent) break;
    }
    if (lines.push(text.slice(end + (indent ?? 0), lineEnd)) > MAX_LINES) return undefined;
    end = lineEnd + 1;
  }
  let trailing = 0;
  for (; lines.at(-1) === ''; trailing += 1) lines.pop();
  if (lines.length === 0 || text[skipSpaces(text, end)] === '\t') return undefined;
  const ending = chomping === '-' ? '' : '\n'.repeat(chomping === '+' ? 1 + trailing : 1);
  const body = header[1] === '|' ? lines.join('\n') : foldBlock(lines);
  // With `+`, a large text would be copied once more when it is first read.
  return { value: [body, ending].join(''), end };
}

/** The breaks around a line that is indented further stay as they are. */
function foldBlock(lines: readonly string[]): string {
  const pieces: string[] = [];
  let [breaks, wasText] = [0, false];
  for (const line of lines) {
    if (line !== '') {
      const isText = line[0] !== ' ' && line[0] !== '\t';
      pieces.push(wasText && isText ? folded(breaks) : '\n'.repeat(breaks), line);
      [breaks, wasText] = [0, isText];
    }
    breaks += 1;
  }
  return pieces.join('');
}
