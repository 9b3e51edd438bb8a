import { childOf, tryParseJson, type Json, type Path } from '../../util/json.ts';
import { countLines } from './decode.ts';
import * as limits from '../limits.ts';
import { pastedFault } from './pasted.ts';
import { isItemsKey, parsePlainYaml, type PlainYaml } from './plain.ts';
import { Problem } from '../problem.ts';
import { parseYaml, type ParsedYaml } from './full.ts';

/** One YAML document or JSON value of a file. */
export interface Document {
  /** Throws a Problem. */
  parse(): Json;
  /** The line in the file of an offset, or of a value once it is parsed. */
  lineOf(at: number | Path): number;
  /** For one that is refused: a cause that the parser and the checks see only the effects of. */
  cause?(): Problem | undefined;
}

const LARGE_TEXT = 64 << 10;
const SEPARATOR = /^---[^\n]*/gm;
const DIRECTIVES = /^(?:[ \t]*(?:#.*)?\r?\n)*%YAML/;
// Go's library refuses control characters, and takes U+0085, U+2028, U+2029 and a lone CR for line breaks.
// eslint-disable-next-line no-control-regex
const UNPRINTABLE = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u2028\u2029\ufffe\uffff]/;

export function splitDocuments(text: string): Iterable<Document> {
  return (/^\s*\{/.test(text) && splitJson(text)) || splitYaml(text);
}

/** As kubectl does it: at lines that start with `---`, before any parsing. */
function* splitYaml(text: string): Generator<Document> {
  if (text.includes('\r') && !text.includes('\n')) {
    yield broken('its lines end in a lone CR: save it with LF or CRLF', 1);
    return;
  }
  let start = 0;
  let line = 1;
  for (const { index, 0: separator } of text.matchAll(SEPARATOR)) {
    const before = text.slice(start, index);
    if (!DIRECTIVES.test(before.slice(0, 2000)) || /^[^\s#%]/m.test(before)) yield yamlDocument(before, line);
    line += countLines(text, start, index);
    if (!/^---\s*(#.*)?\s*$/.test(separator)) yield broken('only a comment may follow "---" on its line', line);
    start = index + separator.length + 1;
    line += 1;
  }
  yield yamlDocument(text.slice(start), line);
}

function broken(message: string, line: number): Document {
  return {
    parse: () => {
      throw new Problem(message);
    },
    lineOf: () => line,
  };
}

function yamlDocument(written: string, firstLine: number): Document {
  // kubectl ends the last line, which shows in a block scalar.
  const text = (written.endsWith('\n') ? written : `${written}\n`).replaceAll('\r\n', '\n');
  const lineAt = lineCounter(text, firstLine);
  let plain: PlainYaml | undefined;
  let full: ParsedYaml | undefined;

  /** The shortcut knows only where objects start. The place of a value is wanted only for an error. */
  function offsetOf(path: Path): number {
    const objectStart = (isItemsKey(path[0]) ? plain?.itemStarts[Number(path[1])] : undefined) ?? plain?.start ?? 0;
    const isObject = path.length === 0 || (path.length === 2 && isItemsKey(path[0]));
    if (plain && (isObject || text.length > limits.MAX_TOKENS / 2)) return objectStart;
    return (full ??= parseYaml(text)).offsetOf(path);
  }

  return {
    parse() {
      const unprintable = UNPRINTABLE.exec(text);
      if (unprintable) {
        throw new Problem(
          'a control character or an unusual line break: write it as an escape in double quotes',
          unprintable.index,
        );
      }
      plain = parsePlainYaml(text);
      const { value } = plain ?? (full = parseYaml(text));
      // A name that is a slice of the text keeps all of it in memory, which would double a large ConfigMap.
      return text.length > LARGE_TEXT && childOf(value, 'data') ? structuredClone(value) : value;
    },
    lineOf: (at) => lineAt(typeof at === 'number' ? at : offsetOf(at)),
    cause: () => pastedFault(text),
  };
}

/** Counts on from the last answer, so that the items of a long List cost one pass. */
function lineCounter(text: string, firstLine: number): (offset: number) => number {
  let known = { offset: 0, line: firstLine };
  return (wanted) => {
    const offset = Math.min(wanted, text.length - 1);
    const from = offset >= known.offset ? known : { offset: 0, line: firstLine };
    known = { offset, line: from.line + countLines(text, from.offset, offset) };
    return known.line;
  };
}

/** JSON values one after another. Undefined if the text is anything else: YAML can start with a brace too. */
function splitJson(text: string): Document[] | undefined {
  const documents: Document[] = [];
  const lineAt = lineCounter(text, 1);
  let [depth, start, end, tokens] = [0, 0, 0, 0];
  let items: number[] = [];
  let isInItems = false;

  for (let at = 0; at < text.length; at += 1) {
    const character = text[at];
    if (character === '"') {
      if (depth === 1) isInItems = isItemsKey(/^"(\w+)"/.exec(text.slice(at, at + 10))?.[1]);
      for (at += 1; at < text.length && text[at] !== '"'; at += 1) if (text[at] === '\\') at += 1;
    } else if (character === ',') {
      tokens += 1;
    } else if (character === '{' || character === '[') {
      if (depth === 0 && text.slice(end, at).trim() !== '') return undefined;
      if (depth === 0) [start, items, tokens] = [at, [], 0];
      if (depth === 2 && isInItems) [tokens] = [0, items.push(lineAt(at))];
      if (++depth > limits.MAX_DEPTH) return [broken(limits.TOO_DEEP, lineAt(at))];
    } else if ((character === '}' || character === ']') && --depth === 0) {
      end = at + 1;
      const value = tryParseJson(text.slice(start, end));
      if (value === undefined) return undefined;
      const [line, itemLines] = [items.length > 0 ? 1 + countLines(text, 0, start) : lineAt(start), items];
      const lineOf = (place: number | Path): number =>
        (typeof place !== 'number' && isItemsKey(place[0]) && itemLines[Number(place[1])]) || line;
      documents.push({ parse: () => value, lineOf });
    }
    if (tokens > limits.MAX_OBJECT_BYTES / 2) return [broken(limits.OBJECT_TOO_LARGE, lineAt(at))];
    if (Math.max(documents.length, items.length) > limits.MAX_OBJECTS + 1) {
      return [broken(limits.TOO_MANY_OBJECTS, lineAt(at))];
    }
  }
  return text.slice(end).trim() === '' ? documents : undefined;
}
