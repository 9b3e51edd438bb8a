import { childOf, isEmpty, isEqual, isObject, setKey } from '../../util/json.ts';
import type { Json, JsonObject, Path, Value } from '../../util/json.ts';
import { fieldSchema, itemSchema, type Schema } from '../fields/schema.ts';
import { isText } from './kind.ts';
import { identify } from './list-items.ts';
import { mergeValues } from './merge.ts';

/** The base, with those of the release's changes that the live value has already. */
export function caughtUp(base: Value, live: Value, release: Value, schema: Schema, path: Path = []): Value {
  if (isEqual(live, release)) return release;
  if (isEqual(base, release) || isEqual(base, live)) return base;
  const sides = [base, live, release];
  if (sides.every(isText)) return caughtUpByMerging(base, live, release, schema, path);

  let value = base;
  if (sides.every((side) => side === undefined || Array.isArray(side))) {
    const [old = [], mine = [], wanted = []] = sides as (Json[] | undefined)[];
    value = caughtUpList(old, mine, wanted, schema, path) ?? caughtUpByMerging(base, live, release, schema, path);
  } else if (sides.every((side) => side === undefined || isObject(side))) {
    const map: JsonObject = (value = {});
    for (const key of new Set([base, release].flatMap((side) => Object.keys(side ?? {})))) {
      const [old, mine, wanted] = sides.map((side) => childOf(side, key));
      const child = caughtUp(old, mine, wanted, fieldSchema(schema, key), [...path, key]);
      if (child !== undefined) setKey(map, key, child);
    }
  }
  return isEmpty(value) && !isEmpty(base) && !isEmpty(release) ? undefined : value;
}

/** Undefined for a list without keys. */
function caughtUpList(base: Json[], live: Json[], release: Json[], schema: Schema, path: Path): Json[] | undefined {
  const identified = identify(schema, base, live, release);
  if (!identified?.isKeyed) return undefined;
  const [baseIds, , releaseIds] = identified.ids as [string[], string[], string[]];
  const byId = [base, live, release].map(
    (list, side) => new Map(identified.ids[side]!.map((id, at) => [id, list[at]])),
  );
  const order = [...baseIds];
  for (const [index, id] of releaseIds.entries())
    if (!byId[0]!.has(id)) order.splice(order.indexOf(releaseIds[index - 1]!) + 1, 0, id);
  return order.flatMap((id, index) => {
    const [old, mine, wanted] = byId.map((items) => items.get(id));
    const isEverywhere = [old, mine, wanted].every((item) => item !== undefined);
    if (isEverywhere) return [caughtUp(old, mine, wanted, itemSchema(schema), [...path, index])!];
    const item = isEqual(mine, wanted) ? wanted : old;
    return item === undefined ? [] : [item];
  });
}

/** Works for whatever the merge knows: finds the changes that are missing, and takes them out of the release. */
function caughtUpByMerging(base: Value, live: Value, release: Value, schema: Schema, path: Path): Value {
  const options = { path, take: () => 'theirs' as const };
  const complete = mergeValues([base, live, release], schema, options).value;
  if (isEqual(complete, live)) return release;
  const withMissing = mergeValues([live, base, complete], schema, options).value;
  const { value, conflicts } = mergeValues([withMissing, release, base], schema, { path });
  return conflicts.length > 0 || isEqual(value, release) ? base : value;
}
