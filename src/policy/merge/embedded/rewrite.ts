import { stringify } from 'yaml';
import { childOf, isEmpty, isEqual, isObject, stringifyJson, type Json } from '../../../util/json.ts';
import { counterpartsOf } from '../list-items.ts';
import { orderOf } from '../order.ts';
import type { Entry, Node, Syntax } from './syntax.ts';

/** Changes a file's text until it has other values. What stays is not touched, so neither are comments and layout. */

interface Files {
  own: Syntax;
  /** New values are written as this one writes them, with their comments. */
  donor?: Syntax;
}

/** An entry of the new map or list, and its counterparts. */
interface Wanted {
  key?: string;
  value: Json;
  own?: Entry;
  donor?: Entry;
}

/** Undefined if the number of documents would change. The caller must check the result by parsing it. */
export function rewrite(own: Syntax, documents: Json[], donor?: Syntax): string | undefined {
  if (documents.length !== own.documents.length) return undefined;
  return own.documents.reduceRight((text, node, index) => {
    const value = documents[index]!;
    const replacement =
      rewriteNode({ own, donor }, node, value, donor?.documents[index]) ?? newDocument(own, node, value);
    return text.slice(0, node.start) + replacement + text.slice(node.end);
  }, own.text);
}

function newDocument({ text, isJson }: Syntax, { start, end }: Node, value: Json): string {
  if (isJson) return inFlow(text, start, value);
  const yaml = inBlock(value);
  return start < end ? yaml : `${columnAt(text, start) > 0 ? '\n' : ''}${yaml}${text[end] === '\n' ? '' : '\n'}`;
}

/** Undefined if it cannot be changed in place, and the entry around it must be written anew. */
function rewriteNode(files: Files, node: Node, value: Json, donor: Node | undefined): string | undefined {
  const { text } = files.own;
  if (isEqual(node.value, value)) return text.slice(node.start, node.end);
  const entries = node.entries ?? [];
  const isSameShape = Array.isArray(value) ? Array.isArray(node.value) : isObject(value) && isObject(node.value);
  if (!isSameShape || entries.length === 0 || isEmpty(value)) return undefined;

  const [head, tail] = [text.slice(node.start, entries[0]!.start), text.slice(entries.at(-1)!.end, node.end)];
  const gaps = new Map(entries.slice(1).map((entry, at) => [entry, text.slice(entries[at]!.end, entry.start)]));
  const column = columnAt(text, entries[0]!.start);
  const lineStart = `\n${' '.repeat(column)}`;
  const flowGap = head.includes('\n') ? `,${/\n[^\n]*$/.exec(head)![0]}` : /[,:] /.test(text) ? ', ' : ',';
  const wanted = entriesFor(node, value, donor);
  const kept = new Set(wanted.map(({ own }) => own));
  // The comments above an entry that goes stay, above the next one.
  const commentsBefore = (own: Entry): string => {
    let comments = '';
    for (let at = entries.indexOf(own) - 1; at > 0 && !kept.has(entries[at]); at -= 1)
      comments = (/^[^]*#.*/.exec(gaps.get(entries[at]!)!)?.[0] ?? '') + comments;
    return comments;
  };

  const parts = wanted.map((entry, index) => {
    const { own } = entry;
    if (!node.isBlock)
      return (index === 0 ? '' : ((own && gaps.get(own)) ?? flowGap)) + flowEntry(files, entry, entries[0]!);
    const gap = own
      ? (entries.length > kept.size - 1 ? commentsBefore(own) : '') + (gaps.get(own) ?? lineStart)
      : donorsComments(files, entry.donor)
          .map((line) => lineStart + line)
          .join('') + lineStart;
    return (index === 0 ? gap.trimStart() : gap) + blockEntry(files, entry, column, donor?.isBlock);
  });
  return head + parts.join('') + tail;
}

/** A map keeps its order, and gets a new key behind the one that precedes it in the donor. */
function entriesFor({ entries = [], value: old }: Node, value: Json, donor: Node | undefined): Wanted[] {
  if (Array.isArray(value)) {
    const [own, donors] = [old, donor?.value].map((list) =>
      Array.isArray(list) ? counterpartsOf([], value, list) : [],
    );
    return value.map((item, at) => ({ value: item, own: entries[own![at]!], donor: donor?.entries?.[donors![at]!] }));
  }
  const [own, donors] = [entries, donor?.entries ?? []].map((list) => new Map(list.map((it) => [it.key!, it])));
  const keys = new Set([...orderOf([[], [...own!.keys()], [...donors!.keys()]], true), ...Object.keys(value!)]);
  return [...keys].flatMap((key) => {
    const child = childOf(value, key);
    return child === undefined ? [] : [{ key, value: child, own: own!.get(key), donor: donors!.get(key) }];
  });
}

function flowEntry(files: Files, { key, value, own, donor }: Wanted, sibling: Entry): string {
  const { text } = files.own;
  const written =
    (own && rewriteNode(files, own.node, value, donor?.node)) ??
    donorsSpelling(files, donor?.node, value) ??
    inFlow(text, (own ?? sibling).start, value);
  if (own) return text.slice(own.start, own.node.start) + written;
  const colon = /:\s$/.test(text.slice(sibling.start, sibling.node.start)) ? ': ' : ':';
  return key === undefined ? written : JSON.stringify(key) + colon + written;
}

/** `1.10` and `0644` must not be written as the numbers that we read in them. */
function donorsSpelling({ own, donor }: Files, node: Node | undefined, value: Json): string | undefined {
  if (!donor || !node || typeof value === 'string' || value === null || !isEqual(node.value, value)) return undefined;
  const written = donor.text.slice(node.start, node.end);
  return node.isBlock || written.includes('\n') || (own.isJson && (!donor.isJson || node.entries))
    ? undefined
    : written;
}

function blockEntry(files: Files, { key, value, own, donor }: Wanted, column: number, isDonorBlock = false): string {
  const { text } = files.own;
  const [isDonated, donorText] = [isDonorBlock && isEqual(donor?.node.value, value), files.donor?.text ?? ''];
  if (own) {
    const [lead, old] = [text.slice(own.start, own.node.start), text.slice(own.node.start, own.node.end)];
    const line = isDonated ? donorText.slice(donor!.node.start, donor!.node.end) : inBlock(value);
    // A tag stands before the value, and may be what has changed.
    const isPlain =
      !lead.includes('!') && !(isDonated && donorText.slice(donor!.start, donor!.node.start).includes('!'));
    const isOneLine =
      isPlain && old !== '' && line !== '' && !`${lead}${old}${line}`.includes('\n') && !own.node.isBlock;
    const written =
      rewriteNode(files, own.node, value, donor?.node) ?? (isOneLine && typeof value !== 'object' ? line : undefined);
    if (written !== undefined) return lead + written + text.slice(own.node.end, own.end);
  }
  if (isDonated) return indented(donorText.slice(donor!.start, donor!.end), column - columnAt(donorText, donor!.start));
  return indented(inBlock(key === undefined ? [value] : { [key]: value }), column);
}

/** The comment lines right above an entry of the donor, unless the file has them already. */
function donorsComments({ own, donor }: Files, entry: Entry | undefined): string[] {
  if (!donor || !entry || donor.isJson) return [];
  const lines: string[] = [];
  for (let end = donor.text.lastIndexOf('\n', entry.start); end > 0;) {
    const start = donor.text.lastIndexOf('\n', end - 1);
    const line = donor.text.slice(start + 1, end);
    if (line.search(/\S/) !== columnAt(donor.text, entry.start) || !line.trim().startsWith('#')) break;
    lines.unshift(line.trim());
    end = start;
  }
  return lines.every((line) => own.text.includes(line)) ? [] : lines;
}

const columnAt = (text: string, at: number): number => (at === 0 ? 0 : at - text.lastIndexOf('\n', at - 1) - 1);

/** Moves every line but the first. */
const indented = (text: string, by: number): string =>
  text.replace(/\n( *)(?=[^\n])/g, (_all, spaces: string) => `\n${' '.repeat(Math.max(0, spaces.length + by))}`);

// YAML 1.1 quotes more, such as `yes`, and most programs in a cluster read that version.
export const inBlock = (value: Json): string =>
  stringify(value, { lineWidth: 0, compat: 'yaml-1.1', aliasDuplicateObjects: false }).replace(/\n$/, '');

/** As JSON, indented as the line at `at` is, if that is the first thing on it. */
function inFlow(text: string, at: number, value: Json): string {
  const lead = text.slice(at - columnAt(text, at), at);
  const step = /\n( +|\t)\S/.exec(text)?.[1];
  if (lead.trim() !== '' || step === undefined) return stringifyJson(value);
  return stringifyJson(value, 1).replace(/\n( *)/g, (_all, depth: string) => `\n${lead}${step.repeat(depth.length)}`);
}
