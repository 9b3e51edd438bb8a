import { unique } from '../../../util/collections.ts';
import { childOf, isEmpty, isObject, setKey, type JsonObject, type Path } from '../../../util/json.ts';
import { isPlainMap } from '../../fields/schema.ts';
import { inside, mapSides, type Kind, type Merged, type Place, type Sides } from '../kind.ts';

/** A map is merged key by key. If one side has removed it, that is a conflict, unless absent only means empty. */
export const mergeMap: Kind = (sides, place) => {
  const maps = asMaps(sides, place);
  if (!maps) return undefined;
  const [, ours, theirs] = sides;
  const value: JsonObject = {};
  const conflicts: Path[] = [];
  for (const key of unique([ours, theirs].flatMap((side) => Object.keys(side ?? {})))) {
    const children = mapSides(maps, (map) => childOf(map, key));
    const merged = place.merge(children, inside(place, key));
    if (merged.value !== undefined) setKey(value, key, merged.value);
    for (const path of merged.conflicts) conflicts.push([key, ...path]);
  }
  return { value: isEmpty(value) && !(ours && theirs) ? undefined : value, conflicts };
};

export function asMaps(sides: Sides, { path }: Place): Sides<JsonObject> | undefined {
  const [, ours, theirs] = sides;
  const areMaps = sides.every((side) => side === undefined || side === null || isObject(side));
  return areMaps && ((ours && theirs) || isPlainMap(path.at(-1)))
    ? mapSides(sides, (side) => (side ?? {}) as JsonObject)
    : undefined;
}

/** Merges some fields together, by `mergeGroup`, and the others as usual. */
export function mergeWithGroup(
  maps: Sides<JsonObject>,
  place: Place,
  fields: readonly string[],
  mergeGroup: (group: Sides<JsonObject>) => Merged,
): Merged {
  const partOf = (isIn: boolean): Sides<JsonObject> =>
    mapSides(maps, (map) => Object.fromEntries(Object.entries(map).filter(([key]) => fields.includes(key) === isIn)));
  const [rest, group] = [place.merge(partOf(false), place), mergeGroup(partOf(true))];
  return {
    value: { ...(rest.value as JsonObject), ...(group.value as JsonObject) },
    conflicts: [...rest.conflicts, ...group.conflicts],
  };
}
