import { unique } from '../../util/collections.ts';
import {
  childOf,
  isEqual,
  isObject,
  setKey,
  type Json,
  type JsonObject,
  type Path,
  type Value,
} from '../../util/json.ts';
import { groupArguments, identify, isFlag, isReordered } from './list-items.ts';
import { mergeText } from './merge-text.ts';
import { fieldSchema, isPlainMap, itemKeyOf, itemSchema, type Schema } from '../fields/schema.ts';

/** The three-way merge of JSON. As in git, `ours` is the operator's side, and `theirs` the release's. */

interface Merged {
  value: Value;
  /** Where in `value` the operator's side stands although the release changed it too. */
  conflicts: Path[];
}

export function mergeValues(base: Value, ours: Value, theirs: Value, schema: Schema, field?: string): Merged {
  const sides = [base, ours, theirs];
  const trivial = mergeWhole(base, ours, theirs);
  if (trivial.conflicts.length === 0) return trivial;

  // The server leaves out empty lists and maps, so taking out the last item looks like removing the field.
  if (sides.every((side) => side === undefined || Array.isArray(side))) {
    const [old = [], mine = [], wanted = []] = sides as (Json[] | undefined)[];
    const isCommandLine = !itemKeyOf(schema) && [old, mine, wanted].some((list) => list.some(isFlag));
    const merged = isCommandLine ? mergeArguments(old, mine, wanted) : mergeLists(old, mine, wanted, schema);
    return withoutEmpty(merged ?? trivial, ours, theirs);
  }
  const areMaps = sides.every((side) => side === undefined || isObject(side));
  if (areMaps && ((ours && theirs) || isPlainMap(field)))
    return withoutEmpty(mergeMaps(base, ours, theirs, schema), ours, theirs);

  const isText = sides.every((side) => typeof side === 'string') && sides.some((side) => side.includes('\n'));
  const text = isText ? mergeText(base as string, ours as string, theirs as string) : undefined;
  return text === undefined ? trivial : { value: text, conflicts: [] };
}

function mergeWhole(base: Value, ours: Value, theirs: Value): Merged {
  if (isEqual(base, ours)) return { value: theirs, conflicts: [] };
  return { value: ours, conflicts: isEqual(base, theirs) || isEqual(ours, theirs) ? [] : [[]] };
}

function withoutEmpty({ value, conflicts }: Merged, ours: Value, theirs: Value): Merged {
  const isGone = Object.keys(value ?? {}).length === 0 && (ours === undefined || theirs === undefined);
  return { value: isGone ? undefined : value, conflicts };
}

function mergeMaps(base: Value, ours: Value, theirs: Value, schema: Schema): Merged {
  const value: JsonObject = {};
  const conflicts: Path[] = [];
  for (const key of unique([ours, theirs].flatMap((side) => Object.keys(side ?? {})))) {
    const [old, mine, wanted] = [base, ours, theirs].map((side) => childOf(side, key));
    const merged = mergeValues(old, mine, wanted, fieldSchema(schema, key), key);
    if (merged.value !== undefined) setKey(value, key, merged.value);
    for (const path of merged.conflicts) conflicts.push([key, ...path]);
  }
  return { value, conflicts };
}

/** A value without its flag, or behind another, would be a command line that neither side wrote. */
function mergeArguments(base: Json[], ours: Json[], theirs: Json[]): Merged | undefined {
  const merged = mergeLists(groupArguments(base), groupArguments(ours), groupArguments(theirs), []);
  if (!merged) return undefined;
  const groups = merged.value as Json[][];
  const itemsOf = (at: number): Path[] =>
    groups[at]!.map((_item, index) => [groups.slice(0, at).flat().length + index]);
  return {
    value: groups.flat(),
    conflicts: merged.conflicts.flatMap(([at]) => (at === undefined ? [[]] : itemsOf(Number(at)))),
  };
}

/** Undefined if it would take too long. */
function mergeLists(base: Json[], ours: Json[], theirs: Json[], schema: Schema): Merged | undefined {
  const identified = identify(schema, base, ours, theirs);
  if (!identified) return undefined;
  const [baseIds, ourIds, theirIds] = identified.ids as [string[], string[], string[]];
  const byId = [base, ours, theirs].map((list, side) => new Map(identified.ids[side]!.map((id, at) => [id, list[at]])));
  const ofItems = itemSchema(schema);

  const keepsOurOrder = isReordered(baseIds, ourIds);
  const value: Json[] = [];
  const conflicts: Path[] =
    keepsOurOrder && isReordered(baseIds, theirIds) && isReordered(ourIds, theirIds) ? [[]] : [];
  for (const id of orderOf(baseIds, ourIds, theirIds, keepsOurOrder)) {
    const [old, mine, wanted] = byId.map((items) => items.get(id));
    const merged = identified.isKeyed ? mergeValues(old, mine, wanted, ofItems) : mergeWhole(old, mine, wanted);
    // An item that the operator removed has no index.
    for (const path of merged.conflicts) conflicts.push(merged.value === undefined ? [] : [value.length, ...path]);
    if (merged.value !== undefined) value.push(merged.value);
  }
  return { value, conflicts };
}

/** One side's order, with each of the other's own items behind its predecessor. The release's additions come first. */
function orderOf(base: string[], ours: string[], theirs: string[], keepsOurOrder: boolean): string[] {
  const [leading, other] = keepsOurOrder ? [ours, theirs] : [theirs, ours];
  const [isLeading, isKnown] = [new Set(leading), new Set([...base, ...other])];
  const behind = new Map<string | undefined, string[]>([[undefined, []]]);
  let predecessor: string | undefined;
  for (const id of other) {
    if (isLeading.has(id)) behind.set((predecessor = id), []);
    else behind.get(predecessor)!.push(id);
  }

  const order: string[][] = [];
  let waiting = behind.get(undefined)!;
  for (const id of leading) {
    const isTheirAddition = !keepsOurOrder && !isKnown.has(id);
    if (!isTheirAddition) order.push(waiting);
    order.push([id]);
    if (!isTheirAddition) waiting = behind.get(id) ?? [];
  }
  return [...order, waiting].flat();
}
