import type { Json, JsonObject } from '../../util/json.ts';
import { MAX_OBJECT_BYTES, MAX_OBJECTS } from '../limits.ts';
import { resolvePlain, resolvePlainKey } from './scalars.ts';

/**
 * A shortcut for the YAML that most manifests are: block maps and lists, one-line values, and `|` blocks. It is many
 * times faster than the `yaml` package, and builds no syntax tree. At anything else, errors included, it gives up and
 * the package decides. A fuzz test holds the two to the same answers.
 */

export interface PlainYaml {
  value: Json;
  /** Where the document's first key, and each of a List's `items`, starts. */
  start: number;
  itemStarts: number[];
}

const QUOTED = String.raw`"[^"\\\n\t]*(?:\\["\\nt][^"\\\n\t]*)*"|'[^'\n\t]*(?:''[^'\n\t]*)*'`;
const KEY = new RegExp(String.raw`(\w[-\w./]*|${QUOTED}):(?=[ \n])`, 'y');
const QUOTED_VALUE = new RegExp(QUOTED, 'y');
const WORD_IN_FLOW = /[\w/][-\w./]*/y;
const PLAIN_START = /^(?:[^-?:,[\]{}#&*!|>'"%@`\s]|-[^ ])/;
const LINE_END = /(?: +#[^\n]*| *)\n/y;
const LITERAL_HEADER = /\|-? *\n/y;
const MAX_KEY_LENGTH = 500;
const MAX_DEPTH = 100;
const [NEWLINE, SPACE, HASH, DASH] = [10, 32, 35, 45];

const GIVE_UP = new Error('not plain YAML');

/** `text` ends with a line break, and has no carriage return or other unprintable character. */
export function parsePlainYaml(text: string): PlainYaml | undefined {
  try {
    return new Reader(text).document();
  } catch (error) {
    // The other kind is a regular expression that ran out of stack on a huge value.
    if (error === GIVE_UP || error instanceof RangeError) return undefined;
    throw error;
  }
}

class Reader {
  private readonly text: string;
  private at = 0;
  /** The column of `at` where a line's content starts; -1 at the end of the text. */
  private indent = 0;
  private nodes = 0;
  private itemStarts: number[] = [];

  constructor(text: string) {
    this.text = text;
  }

  document(): PlainYaml {
    this.skipToContent();
    const start = this.at;
    const value = this.indent < 0 ? null : this.map(0);
    if (this.indent >= 0) throw GIVE_UP;
    return { value, start, itemStarts: this.itemStarts };
  }

  private block(depth: number, isItems = false): Json {
    return this.isAtDash() ? this.list(depth, isItems) : this.map(depth);
  }

  private map(depth: number): JsonObject {
    const { indent } = this;
    const map: JsonObject = {};
    do {
      const key = this.key(map);
      map[key] = this.value(indent, depth + 1, true, depth === 0 && key === 'items');
    } while (this.indent === indent);
    if (this.indent > indent) throw GIVE_UP;
    return map;
  }

  private list(depth: number, isItems: boolean): Json[] {
    const { indent } = this;
    const list: Json[] = [];
    do {
      const dashAt = this.at++;
      // The limit on size is for each object of a List.
      if (isItems) this.nodes = this.itemStarts.push(dashAt) > MAX_OBJECTS + 1 ? Infinity : 0;
      this.skipSpaces();
      KEY.lastIndex = this.at;
      const isMap = KEY.test(this.text);
      if (isMap) this.indent += this.at - dashAt;
      list.push(isMap ? this.map(depth + 1) : this.value(indent, depth + 1, false));
    } while (this.indent === indent && this.isAtDash());
    if (this.indent > indent) throw GIVE_UP;
    return list;
  }

  private key(map: JsonObject): string {
    const written = this.take(KEY)?.slice(0, -1);
    if (written === undefined || written.length > MAX_KEY_LENGTH) throw GIVE_UP;
    const key = written[0] === '"' || written[0] === "'" ? unquote(written) : resolvePlainKey(written);
    if (key === undefined || key === '__proto__' || Object.hasOwn(map, key)) throw GIVE_UP;
    return key;
  }

  /** What follows a key or a dash that stands in column `indent`. It ends at the content of the next line. */
  private value(indent: number, depth: number, followsKey: boolean, isItems = false): Json {
    this.count(depth);
    this.skipSpaces();
    const first = this.text[this.at];
    if (first === '\n' || first === '#') {
      this.at = this.text.indexOf('\n', this.at) + 1;
      this.skipToContent();
      const isNested = this.indent > indent || (followsKey && this.indent === indent && this.isAtDash());
      return isNested ? this.block(depth, isItems) : null;
    }
    const value = first === '|' ? this.literal(indent) : `"'[{`.includes(first!) ? this.flow(depth) : this.plain();
    if (first !== '|' && this.take(LINE_END) === undefined) throw GIVE_UP;
    this.skipToContent();
    return value;
  }

  private plain(): Json {
    let written = this.text.slice(this.at, this.text.indexOf('\n', this.at));
    const commentAt = written.indexOf(' #');
    let end = commentAt < 0 ? written.length : commentAt;
    while (written.charCodeAt(end - 1) === SPACE) end -= 1;
    written = written.slice(0, end);
    if (!PLAIN_START.test(written) || /: |:$|\t/.test(written)) throw GIVE_UP;
    this.at += end;
    return scalarOf(written);
  }

  private flow(depth: number): Json {
    this.count(depth);
    const opener = this.text[this.at];
    if (opener !== '[' && opener !== '{') {
      const written = this.take(QUOTED_VALUE) ?? this.take(WORD_IN_FLOW);
      if (written === undefined) throw GIVE_UP;
      return opener === '"' || opener === "'" ? unquote(written) : scalarOf(written);
    }
    const result: Json[] | JsonObject = opener === '[' ? [] : {};
    const closer = opener === '[' ? ']' : '}';
    for (let separator = opener as string; this.text[this.at] !== closer; separator = ',') {
      if (this.text[this.at++] !== separator) throw GIVE_UP;
      this.skipSpaces();
      if (separator === opener && this.text[this.at] === closer) break;
      const key = Array.isArray(result) ? result.length : this.key(result);
      this.skipSpaces();
      (result as Record<string | number, Json>)[key] = this.flow(depth + 1);
      this.skipSpaces();
    }
    this.at += 1;
    return result;
  }

  private literal(parentIndent: number): string {
    const chomps = this.take(LITERAL_HEADER)?.startsWith('|-');
    const lines: string[] = [];
    let indent = 0;
    while (this.at < this.text.length) {
      const line = this.text.slice(this.at, this.text.indexOf('\n', this.at));
      const spaces = line.search(/[^ ]/);
      if (lines.length === 0) indent = line[spaces] === '\t' ? -1 : spaces;
      if (chomps === undefined || indent <= parentIndent || (spaces < 0 && line !== '')) throw GIVE_UP;
      if (line !== '' && spaces < indent) break;
      this.count(0);
      lines.push(line.slice(indent));
      this.at += line.length + 1;
    }
    while (lines.at(-1) === '') lines.pop();
    if (lines.length === 0 || lines.at(-1)!.trim() === '') throw GIVE_UP;
    return lines.join('\n') + (chomps ? '' : '\n');
  }

  /** From the start of a line, past blank lines and comments. */
  private skipToContent(): void {
    while (this.at < this.text.length) {
      const lineStart = this.at;
      this.skipSpaces();
      const code = this.text.charCodeAt(this.at);
      this.indent = this.at - lineStart;
      if (code !== NEWLINE && code !== HASH) return;
      this.at = this.text.indexOf('\n', this.at) + 1;
    }
    this.indent = -1;
  }

  private skipSpaces(): void {
    while (this.text.charCodeAt(this.at) === SPACE) this.at += 1;
  }

  private isAtDash(): boolean {
    const next = this.text.charCodeAt(this.at + 1);
    return this.text.charCodeAt(this.at) === DASH && (next === SPACE || next === NEWLINE);
  }

  private take(pattern: RegExp): string | undefined {
    const start = (pattern.lastIndex = this.at);
    return pattern.test(this.text) ? this.text.slice(start, (this.at = pattern.lastIndex)) : undefined;
  }

  /** A value takes at least two bytes as JSON, so more than this many cannot fit in an object. */
  private count(depth: number): void {
    if (++this.nodes > MAX_OBJECT_BYTES / 2 || depth > MAX_DEPTH) throw GIVE_UP;
  }
}

function unquote(written: string): string {
  return written.startsWith('"') ? (JSON.parse(written) as string) : written.slice(1, -1).replaceAll("''", "'");
}

function scalarOf(written: string): Json {
  const value = resolvePlain(written);
  if (typeof value === 'number' && !Number.isFinite(value)) throw GIVE_UP;
  return value;
}
