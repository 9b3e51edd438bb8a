import type { Json, Path } from '../../../util/json.ts';
import { conflictBetween, inside, mapSides, mergeWhole, type Merged, type Place, type Sides } from '../kind.ts';
import { identify } from '../list-items.ts';
import { mergeOrder } from '../order.ts';

/** Puts the merged list's IDs into another order. It gets each side's items by ID. */
type Rearrange = (ids: string[], items: Sides<Map<string, Json>>) => string[];

/** The server leaves out an empty list, so taking out the last item looks like removing the field. */
export const asLists = (sides: Sides): Sides<Json[]> | undefined =>
  sides.every((side) => side === undefined || side === null || Array.isArray(side))
    ? mapSides(sides, (side) => (side ?? []) as Json[])
    : undefined;

export const orAbsent = (list: Json[], [, ours, theirs]: Sides): Json[] | undefined =>
  list.length === 0 && !(ours && theirs) ? undefined : list;

/** A list is merged item by item. Undefined also if that would take too long. */
export function mergeList(sides: Sides, place: Place, rearrange?: Rearrange): Merged | undefined {
  const lists = asLists(sides);
  const identified = lists && identify(place.schema, ...lists);
  if (!identified) return undefined;
  const ids = mapSides(lists, (_list, side) => identified.ids[side]!);
  const items = mapSides(lists, (list, side) => new Map(ids[side]!.map((id, at) => [id, list[at]!])));
  const ourIndexes = new Map(ids[1].map((id, at) => [id, at]));

  const { order, conflicts } = mergeOrder(ids, place);
  const value: Json[] = [];
  for (const id of rearrange ? rearrange(order, items) : order) {
    const parts = mapSides(items, (side) => side.get(id));
    const at = inside(place, ourIndexes.get(id) ?? -1);
    const isWhole = identified.replaced.has(id) && parts.some((part) => typeof part === 'object');
    const merged = isWhole ? mergeWhole(parts, at) : place.merge(parts, at);
    // An item that the operator removed has no index.
    const pathOf = (path: Path): Path => (merged.value === undefined ? [] : [value.length, ...path]);
    conflicts.push(...merged.conflicts.map(pathOf));
    if (merged.value !== undefined) value.push(merged.value);
  }
  // An empty list often means "all", as a NetworkPolicy's ports do, and neither side asked for that.
  const isEmptied = value.length === 0 && !identified.isKeyed && lists[1].length > 0 && lists[2].length > 0;
  return isEmptied ? conflictBetween(lists[1], lists[2], place) : { value: orAbsent(value, sides), conflicts };
}
