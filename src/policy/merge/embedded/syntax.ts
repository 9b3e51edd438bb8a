import { parseTree, type Node as JsonNode, type ParseError } from 'jsonc-parser';
import { isAlias, isCollection, isMap, isScalar, parseAllDocuments, type ParsedNode } from 'yaml';
import type { Json } from '../../../util/json.ts';

/** A JSON or YAML file's values, each with its place in the text. */

export interface Syntax {
  text: string;
  isJson: boolean;
  documents: Node[];
  hasAnchors: boolean;
}

export interface Node {
  value: Json;
  start: number;
  end: number;
  /** Of a map or a list. */
  entries?: Entry[];
  /** It is laid out by indentation, not with brackets. */
  isBlock?: boolean;
  /** Of an alias. */
  target?: Node;
}

/** From its key or dash to the end of its value. In a block, a comment on its last line is part of it. */
export interface Entry {
  key?: string;
  start: number;
  end: number;
  node: Node;
}

/** Starts the text that stands for an alias, or for a value with a tag. */
export const OPAQUE = '\u{F8FF}kube-ensure:';

export const MAX_DEPTH = 100;
/** Counted by line ends, commas and brackets. The `yaml` package needs kilobytes of memory for each value. */
export const MAX_YAML_VALUES = 15_000;
const MAX_JSON_VALUES = 50_000;

/** A line with a quote may be the end of a string, with values after it. */
const COMMENT_LINES = /(?<![^\n]) *#[^\n\r"']*\n/g;
/** yq writes this before each `<<`. */
const MERGE_TAG = '!!merge ';

const sizeOf = (text: string): number => text.split(/[\n,[{]|- (?=- )/, MAX_JSON_VALUES + 1).length;

class Unreadable extends Error {}

/** Undefined unless it is made of maps or lists, has no key twice, and is within the limits. */
export function parseSyntax(text: string, mayBeYaml: boolean): Syntax | undefined {
  if (sizeOf(text) > MAX_JSON_VALUES) return undefined;
  const isYaml = (): boolean => mayBeYaml && sizeOf(text.replace(COMMENT_LINES, '')) <= MAX_YAML_VALUES;
  try {
    const json = /^\s*[[{]/.test(text) ? readJson(text) : undefined;
    const anchors = new Map<string, Node>();
    const documents = json ? [json] : isYaml() ? readYaml(text, anchors) : undefined;
    const isStructured = documents?.every(({ value }) => typeof value === 'object');
    return isStructured
      ? { text, isJson: json !== undefined, documents: documents!, hasAnchors: anchors.size > 0 }
      : undefined;
  } catch (error) {
    // The parsers recurse, so deep nesting overflows the stack.
    if (error instanceof Unreadable || error instanceof RangeError) return undefined;
    throw error;
  }
}

function collection(start: number, end: number, entries: Entry[], isKeyed: boolean, isBlock = false): Node {
  if (isKeyed && new Set(entries.map(({ key }) => key)).size < entries.length) throw new Unreadable();
  const value = isKeyed
    ? Object.fromEntries(entries.map(({ key, node }) => [key!, node.value]))
    : entries.map(({ node }) => node.value);
  return { value, start, end, entries, isBlock };
}

function readJson(text: string): Node | undefined {
  function convert({ type, offset: start, length, children, value }: JsonNode, depth: number): Node {
    if (depth > MAX_DEPTH) throw new Unreadable();
    const end = start + length;
    if (!children) return { start, end, value: type === 'number' ? numberIn(text.slice(start, end)) : (value as Json) };
    const entries = children.map((child): Entry => {
      const [key, item] = type === 'object' ? child.children! : [undefined, child];
      const node = convert(item, depth + 1);
      return { key: key?.value as string | undefined, start: child.offset, end: node.end, node };
    });
    return collection(start, end, entries, type === 'object');
  }
  const errors: ParseError[] = [];
  const root = parseTree(text, errors);
  return root && errors.length === 0 ? convert(root, 0) : undefined;
}

/** A file's reader may keep more than the server's 64 bits. */
const exactly = (integer: bigint): Json => (Number.isSafeInteger(Number(integer)) ? Number(integer) : integer);
const numberIn = (source: string): Json => (/^-?\d+$/.test(source) ? exactly(BigInt(source)) : Number(source));

function readYaml(text: string, anchors: Map<string, Node>): Node[] {
  const endOfLine = (at: number): number => (text.includes('\n', at) ? text.indexOf('\n', at) : text.length);

  function convert(node: ParsedNode | null, at: number, depth: number): Node {
    if (depth > MAX_DEPTH) throw new Unreadable();
    if (!node) return { value: null, start: at, end: at };
    const converted = read(node, depth);
    if (node.anchor) anchors.set(node.anchor, converted);
    return converted;
  }

  function read(node: ParsedNode, depth: number): Node {
    const [start] = node.range;
    const end = start + text.slice(start, node.range[1]).trimEnd().length;
    if (isAlias(node)) {
      if (!anchors.has(node.source)) throw new Unreadable();
      return { value: `${OPAQUE}*${node.source}`, start, end, target: anchors.get(node.source) };
    }
    if (!isCollection(node)) {
      const value = typeof node.value === 'bigint' ? exactly(node.value) : (node.value as Json);
      const isOpaque = node.tag !== undefined || (typeof value === 'number' && !Number.isFinite(value));
      return { value: isOpaque ? `${OPAQUE}${node.tag ?? ''} ${node.source}` : value, start, end };
    }

    const isBlock = !node.flow;
    const tokens = node.srcToken?.type === 'block-seq' ? node.srcToken.items : [];
    const dashes = tokens.flatMap(({ start: before }) => before.filter(({ type }) => type === 'seq-item-ind'));
    const entryOf = (key: string | undefined, from: number, child: Node): Entry => ({
      ...{ key, start: from, node: child },
      end: isBlock ? endOfLine(child.end) : child.end,
    });
    const entries = isMap(node)
      ? node.items.map(({ key, value }) => {
          const tagAt = key.range[0] - MERGE_TAG.length;
          const isTaggedMerge = isScalar(key) && key.tag !== undefined && text.startsWith(`${MERGE_TAG}<<`, tagAt);
          if (!isScalar(key) || key.anchor || (key.tag && !isTaggedMerge)) throw new Unreadable();
          const child = convert(value, key.range[1], depth + 1);
          return isTaggedMerge ? entryOf('<<', tagAt, child) : entryOf(String(key.value), key.range[0], child);
        })
      : node.items.map((item, index) => {
          const child = convert(item, start, depth + 1);
          return entryOf(undefined, dashes[index]?.offset ?? child.start, child);
        });
    return isBlock
      ? collection(entries[0]!.start, entries.at(-1)!.end, entries, isMap(node), true)
      : collection(start, end, entries, isMap(node));
  }

  const options = { intAsBigInt: true, uniqueKeys: false, keepSourceTokens: true, prettyErrors: false };
  const documents = parseAllDocuments(text, { ...options, logLevel: 'silent' }).map(({ errors, contents, range }) => {
    if (errors.length > 0) throw new Unreadable();
    const root = convert(contents, range[1], 0);
    return root.value === null ? { ...root, value: {} } : root;
  });
  return documents.length > 0 ? documents : [{ value: {}, start: text.length, end: text.length }];
}
