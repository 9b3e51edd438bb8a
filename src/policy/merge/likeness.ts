import { childOf, isObject, type Json } from '../../util/json.ts';

/** How alike two items of a list without keys are. */

/** The fields that name an item, the likeliest first. An `id` is often just its number in the list. */
const NAMES = ['name', 'alert', 'record', 'key', 'title'];
const OTHER_NAME = /^[a-z]+(_name|Name)$/;

/** Of a text, what stands before its `=`. */
export function nameOf(item: Json): string | undefined {
  if (typeof item === 'string') return /^[^=\s]+(?==)/.exec(item)?.[0];
  if (!isObject(item)) return undefined;
  const isName = (field: string): boolean => typeof childOf(item, field) === 'string' && item[field] !== '';
  const field = NAMES.find(isName) ?? Object.keys(item).find((key) => OTHER_NAME.test(key) && isName(key));
  return field && `${field} ${item[field] as string}`;
}

/** An item's values, each with its field. Of a text, its words. */
export function leavesOf(item: Json): Set<string> {
  if (typeof item === 'string') return new Set(item.match(/\w+/g));
  const leaves = new Set<string>();
  function visit(value: Json | undefined, field: string): void {
    if (Array.isArray(value)) for (const child of value) visit(child, field);
    else if (isObject(value)) for (const key in value) visit(value[key], `${field}/${key}`);
    else leaves.add(`${field} ${String(value)}`);
  }
  visit(item, '');
  return leaves;
}

export interface Likeness {
  shared: number;
  /** The share of both items' values that they have in common. */
  ofBoth: number;
  /** The same, of the smaller item's. */
  ofSmaller: number;
}

export function likenessOf(left: Set<string>, right: Set<string>): Likeness {
  let shared = 0;
  for (const leaf of left) if (right.has(leaf)) shared += 1;
  const [total, smaller] = [left.size + right.size, Math.min(left.size, right.size)];
  return { shared, ofBoth: total === 0 ? 1 : (2 * shared) / total, ofSmaller: smaller === 0 ? 1 : shared / smaller };
}
