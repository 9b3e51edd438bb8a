import type { Json, JsonObject } from '../../util/json.ts';
import { MAX_OBJECT_BYTES, MAX_OBJECTS } from '../limits.ts';
import { readBlock, readQuoted, readUnquoted, skipSpaces } from './plain-text.ts';
import { resolvePlain, resolvePlainKey } from './scalars.ts';

/**
 * A shortcut for the YAML that most manifests are: block maps and lists, text, and one-line flow collections. It is many
 * times faster than the `yaml` package, and builds no syntax tree. At anything else, errors included, it gives up and
 * the package decides. A fuzz test holds the two to the same answers.
 */

export interface PlainYaml {
  value: Json;
  /** Where the document's first key, and each item under `isItemsKey`, starts. */
  start: number;
  itemStarts: number[];
}

const QUOTED = String.raw`"[^"\\\n\t]*(?:\\["\\nt][^"\\\n\t]*)*"|'[^'\n\t]*(?:''[^'\n\t]*)*'`;
const KEY = new RegExp(String.raw`(\w[-\w./]*|${QUOTED}):(?=[ \n])`, 'y');
const QUOTED_VALUE = new RegExp(QUOTED, 'y');
const WORD_IN_FLOW = /[\w/][-\w./]*/y;
const LINE_END = /(?: +#[^\n]*| *)\n/y;
const MAX_KEY_LENGTH = 500;
const MAX_DEPTH = 100;
const [NEWLINE, SPACE, HASH, DASH] = [10, 32, 35, 45];

/** A List's items and an Overlay's entries may be many, and each has a line of its own in reports. */
export const isItemsKey = (key: unknown): boolean => key === 'items' || key === 'objects';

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

  private map(depth: number): JsonObject {
    const { indent } = this;
    const map: JsonObject = {};
    do {
      const key = this.key(map);
      map[key] = this.value(indent, depth + 1, true, depth === 0 && isItemsKey(key));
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
      const isMap = this.isAtKey();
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
    if (this.text[this.at] !== '\n' && this.text[this.at] !== '#') return this.leaf(indent, depth);
    const nextLine = (this.at = this.text.indexOf('\n', this.at) + 1);
    this.skipToContent();
    if (this.isAtDash())
      return this.indent > indent || (followsKey && this.indent === indent) ? this.list(depth, isItems) : null;
    if (this.indent <= indent) return null;
    if (this.isAtKey()) return this.map(depth);
    if (this.at - this.indent !== nextLine || '|>'.includes(this.text[this.at]!)) throw GIVE_UP;
    return this.leaf(indent, depth);
  }

  /** A scalar, or a collection in brackets. */
  private leaf(indent: number, depth: number): Json {
    const first = this.text[this.at];
    let value: Json;
    if (first === '"' || first === "'" || first === '[' || first === '{') {
      value = first === '[' || first === '{' ? this.flow(depth) : this.read(readQuoted, indent);
      if (this.take(LINE_END) === undefined) throw GIVE_UP;
    } else if (first === '|' || first === '>') value = this.read(readBlock, indent);
    else value = scalarOf(this.read(readUnquoted, indent));
    this.skipToContent();
    return value;
  }

  private read(reader: typeof readBlock, indent: number): string {
    const text = reader(this.text, this.at, indent);
    if (!text) throw GIVE_UP;
    this.at = text.end;
    return text.value;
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
    this.at = skipSpaces(this.text, this.at);
  }

  private isAtKey(): boolean {
    KEY.lastIndex = this.at;
    return KEY.test(this.text);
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
