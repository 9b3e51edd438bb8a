import { childOf, isEmpty, isEqual, isObject, setKey } from '../../util/json.ts';
import type { Json, JsonObject, Path, Value } from '../../util/json.ts';
import { fieldSchema, isPlainMap, itemKeyOf, itemSchema, type Schema } from '../fields/schema.ts';
import { counterpartsOf } from '../merge/list-items.ts';

/** One place in which a live object is not as its manifest declares. */
export interface Deviation {
  /** In the live object. For a list item that is gone, or a changed order, that of the list and one more step. */
  path: Path;
  declared: Value;
  live: Value;
  /** What the release declares there. */
  release: Value;
  /** `live` has the places of the declared items. */
  isOrder?: true;
}

interface Place extends Deviation {
  schema: Schema;
}

type Judge = (deviation: Deviation) => boolean;

/**
 * The manifest, with those deviations of the live object that count. A live object has defaults, other spellings and
 * others' additions. Without them it can be compared and merged with manifests.
 */
export function asManifest(
  sides: { declared: JsonObject; live: JsonObject; release: JsonObject },
  schema: Schema,
  counts: Judge,
): JsonObject {
  return visitMap({ ...sides, path: [], schema }, counts);
}

function visit(place: Place, counts: Judge): Value {
  const { declared, live, path } = place;
  if (isEqual(declared, live)) return declared;
  const hasNone = declared === undefined || declared === null;
  // The server leaves out an empty map of labels, so one that has lost its last key is still compared key by key.
  const isMap = isObject(live) ? hasNone || isObject(declared) : !live && isObject(declared) && isPlainMap(path.at(-1));
  const isList = Array.isArray(live) && (Array.isArray(declared) || (hasNone && live.every(isObject)));
  const isBare = isEmpty(live ?? declared) && (hasNone || live === undefined);
  if (isBare || !(isMap || isList)) return counts(place) ? live : declared;
  const value = isMap ? visitMap(place, counts) : visitList(place, counts);
  return isEmpty(value) && (hasNone || live === undefined) ? (hasNone ? declared : undefined) : value;
}

function visitMap({ declared, live, release, path, schema }: Place, counts: Judge): JsonObject {
  const map: JsonObject = {};
  for (const key of new Set([live, declared].flatMap((side) => Object.keys(side ?? {})))) {
    const place = {
      declared: childOf(declared, key),
      live: childOf(live, key),
      release: childOf(release, key),
      path: [...path, key],
      schema: fieldSchema(schema, key),
    };
    const value = visit(place, counts);
    if (value !== undefined) setKey(map, key, value);
  }
  return map;
}

function visitList(place: Place, counts: Judge): Json[] {
  const { path, schema } = place;
  const [declared, live, release] = [place.declared, place.live, place.release].map((side) =>
    Array.isArray(side) ? side : [],
  ) as [Json[], Json[], Json[]];
  const places = counterpartsOf(schema, declared, live);
  const placesOfRelease = place.release === place.declared ? places : counterpartsOf(schema, release, live);
  const [origins, releaseOrigins] = [places, placesOfRelease].map((it) => new Map(it.map((at, i) => [at, i])));
  const [isKeyed, ofItems] = [itemKeyOf(schema, live) !== undefined, itemSchema(schema)];

  const items = live.map((item, at): Value => {
    const [old, wanted] = [declared[origins!.get(at)!], release[releaseOrigins!.get(at)!]];
    const inItem = { declared: old, live: item, release: wanted, path: [...path, at], schema: ofItems };
    if (old !== undefined) return visit(inItem, counts);
    const isAdded = isKeyed && isObject(item) ? !isEmpty(visitMap(inItem, counts)) : counts(inItem);
    if (!isAdded) return undefined;
    // An added item stays whole, as its defaults cannot be told from the rest, unless the release has the same one.
    const isTheReleases = wanted !== undefined && isEqual(visit({ ...inItem, declared: wanted }, counts), wanted);
    return isTheReleases ? wanted : item;
  });

  const kept = places.filter((at) => at >= 0);
  const order = {
    path: [...path, 'order'],
    declared: undefined,
    live: kept,
    release: undefined,
    isOrder: true,
  } as const;
  const sorted = kept.toSorted((left, right) => left - right);
  if (!isEqual(kept, sorted) && !counts(order)) {
    const inOrder = kept.map((at) => items[at]);
    for (const [index, at] of sorted.entries()) items[at] = inOrder[index];
  }
  const list = items.filter((item) => item !== undefined);
  for (const [index, item] of declared.entries()) {
    const gone = { path: [...path, 'gone'], declared: item, live: undefined, release: undefined };
    if (places[index]! < 0 && !counts(gone)) list.splice(index, 0, item);
  }
  return list;
}
