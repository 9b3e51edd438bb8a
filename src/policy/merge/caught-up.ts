import { diffArrays } from 'diff';
import {
  childOf,
  isEmpty,
  isEqual,
  isObject,
  setKey,
  type Json,
  type JsonObject,
  type Value,
} from '../../util/json.ts';
import { identify, MAX_CHANGED_ITEMS } from './list-items.ts';
import { mergeText } from './merge-text.ts';
import { fieldSchema, itemSchema, type Schema } from '../fields/schema.ts';

/** The base, with those of the release's changes that the live value has already. */
export function caughtUp(base: Value, live: Value, release: Value, schema: Schema): Value {
  if (isEqual(live, release)) return release;
  if (isEqual(base, release) || isEqual(base, live)) return base;
  const sides = [base, live, release];
  if (sides.every((side) => typeof side === 'string')) return caughtUpText(...(sides as [string, string, string]));

  let value = base;
  if (sides.every((side) => side === undefined || Array.isArray(side))) {
    const [old = [], mine = [], wanted = []] = sides as (Json[] | undefined)[];
    value = caughtUpList(old, mine, wanted, schema);
  } else if (sides.every((side) => side === undefined || isObject(side))) {
    const map: JsonObject = (value = {});
    for (const key of new Set([base, release].flatMap((side) => Object.keys(side ?? {})))) {
      const [old, mine, wanted] = sides.map((side) => childOf(side, key));
      const child = caughtUp(old, mine, wanted, fieldSchema(schema, key));
      if (child !== undefined) setKey(map, key, child);
    }
  }
  return isEmpty(value) && !isEmpty(base) && !isEmpty(release) ? undefined : value;
}

function caughtUpList(base: Json[], live: Json[], release: Json[], schema: Schema): Json[] {
  const identified = identify(schema, base, live, release);
  if (!identified) return base;
  const [baseIds, , releaseIds] = identified.ids as [string[], string[], string[]];
  const byId = [base, live, release].map(
    (list, side) => new Map(identified.ids[side]!.map((id, at) => [id, list[at]])),
  );
  const order = [...baseIds];
  for (const [index, id] of releaseIds.entries())
    if (!byId[0]!.has(id)) order.splice(order.indexOf(releaseIds[index - 1]!) + 1, 0, id);
  return order.flatMap((id) => {
    const [old, mine, wanted] = byId.map((items) => items.get(id));
    const isEverywhere = [old, mine, wanted].every((item) => item !== undefined);
    const item = isEverywhere ? caughtUp(old, mine, wanted, itemSchema(schema)) : isEqual(mine, wanted) ? wanted : old;
    return item === undefined ? [] : [item];
  });
}

function caughtUpText(base: string, live: string, release: string): string {
  if (mergeText(base, live, release) === live) return release;
  const linesOf = (text: string): string[] => text.split(/(?<=\n)/);
  const lines = linesOf(base);
  const [mine, wanted] = [live, release].map((text) => hunksOf(lines, linesOf(text)));
  const made = new Set(mine!.map((hunk) => JSON.stringify(hunk)));
  const shared = wanted!.filter((hunk) => made.has(JSON.stringify(hunk)));
  for (const { start, count, added } of shared.reverse()) lines.splice(start, count, added);
  return lines.join('');
}

/** None if the texts differ too much. */
function hunksOf(before: string[], after: string[]): { start: number; count: number; added: string }[] {
  const hunks = [{ start: 0, count: 0, added: '' }];
  for (const { added, removed, value } of diffArrays(before, after, { maxEditLength: MAX_CHANGED_ITEMS }) ?? []) {
    const hunk = hunks.at(-1)!;
    if (added) hunk.added += value.join('');
    else if (removed) hunk.count += value.length;
    else hunks.push({ start: hunk.start + hunk.count + value.length, count: 0, added: '' });
  }
  return hunks.filter(({ count, added }) => count > 0 || added !== '');
}
