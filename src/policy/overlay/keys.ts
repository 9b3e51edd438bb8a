import { childOf, isEqual, isObject, type Json, type JsonObject, type Value } from '../../util/json.ts';
import type { Schema } from '../fields/schema.ts';
import { leavesOf, likenessOf, nameOf } from '../merge/likeness.ts';
import { QUALIFIERS } from '../merge/list-items.ts';

/** What tells a list's items apart, where there is no server to say so. */

const NAME = ['name'];
const KEYS = new Map<unknown, string[][]>([
  ['ports', [NAME, ['containerPort', 'protocol'], ['port', 'protocol']]],
  ['volumeMounts', [['mountPath'], NAME]],
  ['volumeDevices', [['devicePath'], NAME]],
  ['hostAliases', [['ip']]],
  ['topologySpreadConstraints', [['topologyKey']]],
  ['subjects', [['name', 'kind', 'namespace']]],
  ['limits', [['type']]],
]);
/** An item with no name is often known by one of these. */
const ADDRESSES = ['host', 'port', 'path'];
const ALIKE = 0.75;

/** Undefined unless every item has the first of them. */
export function keyFieldsOf(field: string | number | undefined, items: readonly Json[]): string[] | undefined {
  return (KEYS.get(field) ?? [NAME]).find(([key]) => items.every((item) => childOf(item, key!) !== undefined));
}

export const keyValueOf = (item: Json, field: string): Value =>
  childOf(item, field) ?? (field === 'protocol' ? 'TCP' : undefined);

/** The index of the item that a partial one stands for, or -1. */
export function indexOfCounterpart(list: readonly Json[], partial: Json, field: string | number | undefined): number {
  const indexesOf = (test: (item: Json) => boolean): number[] => list.flatMap((item, at) => (test(item) ? at : []));
  const hasKeys = (keys: string[]) => (item: Json) =>
    keys.every((key) => keyValueOf(partial, key) === undefined || keyValueOf(partial, key) === keyValueOf(item, key));
  const choices = (KEYS.get(field) ?? [NAME]).filter(([key]) => childOf(partial, key!) !== undefined);
  const name = nameOf(partial);
  const address = ADDRESSES.filter((key) => ['string', 'number'].includes(typeof childOf(partial, key)));
  let found: number[];
  // One volume may be mounted twice, while a port that is given a name is still the same port.
  if (choices.length > 0)
    found = (field === 'ports' ? choices : choices.slice(0, 1)).flatMap((keys) => indexesOf(hasKeys(keys)));
  else if (name !== undefined) found = indexesOf((item) => nameOf(item) === name && hasKeys(QUALIFIERS)(item));
  else if (address.length > 0) found = indexesOf(hasKeys(address));
  else if (!isObject(partial)) return list.findIndex((item) => isEqual(item, partial));
  else {
    const selected = indexesOf((item) => isSelectedBy(partial, item));
    return selected.length === 1 ? selected[0]! : likeliest(list, [...list.keys()], partial, ALIKE);
  }
  return found.length > 1 ? likeliest(list, found, partial, 0) : (found[0] ?? -1);
}

/** In `{type: a, options: {...}}`, the single values say which item is meant, and the rest what changes in it. */
function isSelectedBy(partial: JsonObject, item: Json): boolean {
  const fields = Object.entries(partial);
  const selectors = fields.filter(([, value]) => typeof value !== 'object');
  const hasOtherName = ([key, value]: [string, Value]): boolean =>
    childOf(value, 'name') !== undefined && childOf(value, 'name') !== childOf(childOf(item, key), 'name');
  const fits = selectors.every(([key, value]) => childOf(item, key) === value) && !fields.some(hasOtherName);
  return fits && selectors.length > 0 && selectors.length < fields.length;
}

function likeliest(list: readonly Json[], indexes: number[], partial: Json, least: number): number {
  const leaves = leavesOf(partial);
  const scored = indexes.map((at) => ({ at, score: likenessOf(leaves, leavesOf(list[at]!)).ofBoth }));
  return scored.filter(({ score }) => score > least).sort((left, right) => right.score - left.score)[0]?.at ?? -1;
}

/** The schema that a server would most likely give these values, as far as they reach. */
export function guessSchema(values: readonly Value[], field?: string): Schema {
  const set: JsonObject = {};
  const items = values.flatMap((value) => (Array.isArray(value) ? value : []));
  if (items.length > 0) {
    const keys = keyFieldsOf(field, items);
    const step = keys ? `k:${JSON.stringify(Object.fromEntries(keys.map((key) => [key, ''])))}` : 'i:0';
    set[step] = guessSchema(items)[0];
  }
  const maps = values.filter(isObject);
  for (const key of new Set(maps.flatMap((map) => Object.keys(map)))) {
    const children = maps.map((map) => childOf(map, key)).filter((child) => typeof child === 'object');
    // Of a list that is empty here, the manifest's items tell more.
    if (children.some((child) => child && Object.keys(child).length > 0))
      set[`f:${key}`] = guessSchema(children, key)[0];
  }
  return [set];
}
