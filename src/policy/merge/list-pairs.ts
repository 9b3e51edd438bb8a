import type { Json } from '../../util/json.ts';
import { identify } from './list-items.ts';
import type { Schema } from '../fields/schema.ts';
import { pairItems } from '../fields/shapes.ts';

/** For each item of a list, the index of the one that a merge would take for it in another, or -1. */
export function counterpartsOf(schema: Schema, list: Json[], other: Json[]): number[] {
  const [ids, otherIds] = identify(schema, list, other)?.ids ?? [];
  if (!ids || !otherIds) return pairItems(list, other);
  const indexes = new Map(otherIds.map((id, index) => [id, index]));
  return ids.map((id) => indexes.get(id) ?? -1);
}
