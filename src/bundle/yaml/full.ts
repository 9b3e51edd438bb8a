import { isUtf8 } from 'node:buffer';
import { Composer, isAlias, isMap, isNode, isScalar, isSeq, Lexer, Parser } from 'yaml';
import type { CST, Document, Node, Scalar as ScalarNode, YAMLMap } from 'yaml';
import { isObject, setKey, type Json, type JsonObject, type Path } from '../../util/json.ts';
import * as limits from '../limits.ts';
import { Problem } from '../problem.ts';
import { textOf } from './scalar-text.ts';
import { resolvePlain, resolvePlainKey } from './scalars.ts';

const TAG_PREFIX = 'tag:yaml.org,2002:';
const TEMPLATE = 'this looks like an unrendered template: render it first, or quote the braces';

// The package's own messages quote the text, which may be a Secret's.
const SYNTAX_HINTS: Record<string, string> = {
  BAD_DQ_ESCAPE: 'an unknown escape in double quotes; use single quotes to keep a backslash',
  BAD_INDENT: 'the indentation does not line up',
  BAD_SCALAR_START: 'a value cannot start with this character; quote it',
  BLOCK_AS_IMPLICIT_KEY: 'a value holds ": ", or the indentation is off; quote the value or line it up',
  MISSING_CHAR: 'a closing quote, bracket, colon or dash is missing',
  MULTILINE_IMPLICIT_KEY: 'a key runs over several lines; check for a missing colon, or the indentation',
  TAB_AS_INDENT: 'a tab is used as indentation; use spaces',
};

export interface ParsedYaml {
  value: Json;
  /** The offset of a value, or of the nearest one around it. */
  offsetOf(path: Path): number;
}

/** One YAML document, with the meaning that kubectl gives it. */
export function parseYaml(text: string): ParsedYaml {
  const composer = new Composer({
    schema: 'failsafe',
    uniqueKeys: false,
    merge: false,
    resolveKnownTags: false,
    keepSourceTokens: true,
  });
  const [document, another] = composer.compose(tokenise(text), true, text.length);
  const [error] = document!.errors;
  if (error) {
    const hint = SYNTAX_HINTS[error.code] ?? `unexpected text (${error.code.toLowerCase().replaceAll('_', ' ')})`;
    const isTemplate = /^[^"'#\n]*\{[{%]/m.test(text) && lineAt(text, error.pos[0]).includes('{');
    throw new Problem(isTemplate ? TEMPLATE : `invalid YAML: ${hint}`, error.pos[0]);
  }
  if (another?.contents && another.contents.range[1] > another.contents.range[0]) {
    throw new Problem('kubectl would drop what follows "...": put "---" before it', another.contents.range[0]);
  }
  return { value: convert(document!.contents, text), offsetOf: (path) => offsetOf(document!, path) };
}

function lineAt(text: string, offset: number): string {
  return text.slice(text.lastIndexOf('\n', offset) + 1).split('\n', 1)[0]!;
}

/** The limits are checked token by token, before the tree can fill the heap. */
function* tokenise(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > limits.MAX_TOKENS) throw new Problem(limits.TOO_MANY_TOKENS, 0);
    yield* parser.next(lexeme);
    if (parser.stack.length > limits.MAX_DEPTH + 2) throw new Problem(limits.TOO_DEEP, parser.offset);
  }
  yield* parser.end();
}

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.findLast(({ key }) => isScalar(key) && key.value === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const marker = pair?.key ?? node;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

/** Where the last of duplicate keys wins, two files joined without a separator would lose an object, to be pruned. */
function checkSingleObject({ items }: YAMLMap): void {
  const [kind, metadata] = ['kind', 'metadata'].map(
    (name) => items.map(({ key }) => key).filter((key) => isScalar(key) && key.value === name)[1] as Node | undefined,
  );
  if (kind && metadata) throw new Problem('a second object starts here: put "---" before it', kind.range?.[0]);
}

function convert(root: unknown, source: string): Json {
  const anchors = new Map<string, Node>();
  // An alias means the anchor that stood before it, however often the alias itself is expanded later.
  const targets = new Map<Node, Node>();
  let aliasDepth = 0;
  let expandedBytes = 0;

  const fail = (message: string, node: unknown): never => {
    throw new Problem(message, (isNode(node) && node.range?.[0]) || 0);
  };

  function enter(node: Node): Node {
    if (aliasDepth > 0) {
      expandedBytes += 2 + (isScalar(node) ? String(node.value).length : 0);
      if (expandedBytes > limits.MAX_OBJECT_BYTES) fail(limits.ALIASES_TOO_LARGE, node);
    } else if (node.anchor) anchors.set(node.anchor, node);
    if (!isAlias(node)) return node;
    const target = targets.get(node) ?? anchors.get(node.source);
    if (!target) return fail('an alias has no anchor before it: quote a value that starts with *', node);
    targets.set(node, target);
    return target;
  }

  function valueOf(node: unknown, depth: number): Json {
    if (!isNode(node)) return null;
    const target = enter(node);
    if (target !== node) {
      aliasDepth += 1;
      const value = valueOf(target, depth);
      aliasDepth -= 1;
      return value;
    }
    if (isScalar(node)) return scalarOf(node);
    if (depth >= limits.MAX_DEPTH) fail(limits.TOO_DEEP, node);
    if (node.tag && node.tag !== TAG_PREFIX + (isSeq(node) ? 'seq' : 'map')) unknownTag(node);
    return isSeq(node) ? node.items.map((item) => valueOf(item, depth + 1)) : mapOf(node as YAMLMap, depth + 1);
  }

  function mapOf(node: YAMLMap, depth: number): JsonObject {
    const map: JsonObject = {};
    if (depth === 1) checkSingleObject(node);
    for (const { key, value } of node.items) {
      if (!isScalar(key) || key.type !== 'PLAIN' || key.value !== '<<') {
        setKey(map, keyOf(key, node), valueOf(value, depth));
        continue;
      }
      // A merge overrides the keys before it, and in a list of merges the first wins.
      for (const merged of [valueOf(value, depth)].flat().reverse()) {
        if (!isObject(merged)) return fail('"<<" merges only a map or a list of maps', key);
        for (const [name, item] of Object.entries(merged)) setKey(map, name, item);
      }
    }
    return map;
  }

  function keyOf(written: unknown, parent: YAMLMap): string {
    const key = isNode(written) ? enter(written) : written;
    if (!isScalar(key)) return fail(parent.flow && isMap(key) ? TEMPLATE : 'a key must be a string', written);
    const isPlain = key.type === 'PLAIN' && !key.tag;
    const name = isPlain ? resolvePlainKey(String(key.value)) : scalarOf(key);
    return typeof name === 'string' ? name : fail('this key is not a string: quote it', written);
  }

  function scalarOf(node: ScalarNode): Json {
    const text = textOf(node, source);
    const tag = node.tag?.replace(TAG_PREFIX, '!!');
    if (tag === '!!str' || (!tag && node.type !== 'PLAIN')) {
      return /\p{Surrogate}/u.test(text) ? fail('an escape names half of a character: use \\U', node) : text;
    }
    if (tag === '!!binary') {
      const bytes = Buffer.from(text, 'base64');
      const isValid = bytes.toString('base64') === text.replaceAll('\n', '') && isUtf8(bytes);
      return isValid
        ? bytes.toString()
        : fail('!!binary must be base64 of UTF-8 text: drop the tag to keep it as written', node);
    }
    const value = resolvePlain(text);
    if (typeof value === 'number' && !Number.isFinite(value)) fail('JSON has no such number: quote it', node);
    const fits: Record<string, boolean> = {
      '!!null': value === null,
      '!!bool': typeof value === 'boolean',
      '!!int': typeof value === 'bigint' || (Number.isSafeInteger(value) && !/^[^xX]*[.eE]|^[-+]?0\d*[89]/.test(text)),
      '!!float': typeof value === 'number',
    };
    return !tag || fits[tag] === true ? value : unknownTag(node);
  }

  function unknownTag(node: Node): never {
    return fail(
      'a tag that is unknown or does not fit its value: remove it, or quote a value that starts with !',
      node,
    );
  }

  return valueOf(root, 0);
}
