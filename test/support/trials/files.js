// JSON and YAML inside a string: reading it, and changing one key as a person does in an editor.
import { applyEdits, modify } from 'jsonc-parser';
import { isScalar, parseDocument } from 'yaml';

export const isMap = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
const isCollection = (value) => typeof value === 'object' && value !== null;

export function isJson(text) {
  try {
    return isCollection(JSON.parse(text));
  } catch {
    return false;
  }
}

/** Undefined unless the text is a map or a list, with no duplicate key. */
export function contentOf(text) {
  const document = parseDocument(isJson(text) ? text.replaceAll('\t', ' ') : text);
  const content = document.errors.length === 0 ? document.toJS() : undefined;
  return isCollection(content) ? content : undefined;
}

/** A list item is known by a field that tells it from the others, as its index may differ in the next release. */
function stepTo(item, items) {
  const isOwn = (key) => typeof item[key] === 'string' && items.filter((it) => it?.[key] === item[key]).length === 1;
  const key = isMap(item) ? ['name', ...Object.keys(item)].find(isOwn) : undefined;
  return key === undefined ? undefined : { key, value: item[key] };
}

/** Every value that an address can name, in the file's order. */
export function entriesOf(value, address = []) {
  const children = Array.isArray(value)
    ? value.map((item) => [stepTo(item, value), item]).filter(([step]) => step)
    : Object.entries(isMap(value) ? value : {});
  return [{ address, value }, ...children.flatMap(([step, child]) => entriesOf(child, [...address, step]))];
}

export const nameOf = (address) => `/${address.map((step) => step.value ?? step).join('/')}`;

/** The path and the value at an address. Undefined if there is none. */
export function find(content, address) {
  const path = [];
  let value = content;
  for (const step of address) {
    if (isMap(step) !== Array.isArray(value)) return undefined;
    path.push(isMap(step) ? value.findIndex((item) => item?.[step.key] === step.value) : step);
    value = value?.[path.at(-1)];
  }
  return value === undefined ? undefined : { path, value };
}

/** Sets a scalar, and leaves the rest of the text as it is. A new key goes first in its map. */
export function withKey(text, path, value) {
  if (isJson(text)) {
    const formattingOptions = { insertSpaces: true, tabSize: 2 };
    return applyEdits(text, modify(text, path, value, { formattingOptions, getInsertionIndex: () => 0 }));
  }
  const document = parseDocument(text);
  const splice = (from, to, words) => text.slice(0, from) + words + text.slice(to);
  const node = document.getIn(path, true);
  if (isScalar(node)) {
    const [from, to] = node.range;
    return splice(from, to, JSON.stringify(value) + (text[to - 1] === '\n' ? '\n' : ''));
  }
  const map = document.getIn(path.slice(0, -1), true);
  const pair = `${path.at(-1)}: ${JSON.stringify(value)}`;
  if (map.flow) return splice(map.range[0] + 1, map.range[0] + 1, map.items.length > 0 ? `${pair}, ` : pair);
  const start = map.items[0].key.range[0];
  return splice(start, start, `${pair}\n${' '.repeat(start - text.lastIndexOf('\n', start) - 1)}`);
}
