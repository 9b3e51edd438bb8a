import { isEqual, type Path, type Value } from '../../util/json.ts';
import { fieldSchema, itemSchema, type Schema } from '../fields/schema.ts';

/** As in git, `ours` is the operator's side, and `theirs` the release's. */
export type Side = 'ours' | 'theirs';
export type Sides<T = Value> = readonly [base: T, ours: T, theirs: T];

export interface Merged {
  value: Value;
  /** Where in `value` the operator's side stands although the release changed it too. */
  conflicts: Path[];
}

/** Where a value is, and what holds for the whole merge. */
export interface Place {
  /** In the operator's side. An item that is not in it has the index -1. */
  path: Path;
  schema: Schema;
  /** The side that settles a conflict at this path. With none, it stays a conflict. */
  take: (path: Path) => Side | undefined;
  /** Merges any value, so that a kind need not know what its parts are. */
  merge: (sides: Sides, place: Place) => Merged;
}

/** Merges one kind of value that both sides have changed. Undefined if the value is not of that kind. */
export type Kind = (sides: Sides, place: Place) => Merged | undefined;

export const mapSides = <T, U>([base, ours, theirs]: Sides<T>, change: (side: T, index: number) => U): Sides<U> => [
  change(base, 0),
  change(ours, 1),
  change(theirs, 2),
];

export const areAll = <T, U extends T>(sides: Sides<T>, test: (side: T) => side is U): sides is Sides<U> =>
  sides.every(test);

export const isText = (value: unknown): value is string => typeof value === 'string';

export function inside(place: Place, step: string | number): Place {
  const schema = isText(step) ? fieldSchema(place.schema, step) : itemSchema(place.schema);
  return { ...place, schema, path: [...place.path, step] };
}

export const clean = (value: Value): Merged => ({ value, conflicts: [] });

/** Undefined if the sides have changed the value in different ways. */
export function mergeTrivially([base, ours, theirs]: Sides): Merged | undefined {
  if (isEqual(base, ours)) return clean(theirs);
  return isEqual(base, theirs) || isEqual(ours, theirs) ? clean(ours) : undefined;
}

/** The value of whichever side settles the conflict, or else the operator's. */
export function conflictBetween(ours: Value, theirs: Value, { take, path }: Place): Merged {
  const side = take(path);
  return { value: side === 'theirs' ? theirs : ours, conflicts: side ? [] : [[]] };
}

export const mergeWhole = (sides: Sides, place: Place): Merged =>
  mergeTrivially(sides) ?? conflictBetween(sides[1], sides[2], place);
