import { isObject, type Json, type JsonObject, type Path } from '../util/json.ts';

/** The items of a List, and of the Lists in it, each with its path. Any other value is its own only item. */
export function* itemsOf(value: Json, at: Path = []): Generator<[Json, Path], void, void> {
  if (!isObject(value) || !isList(value)) return yield [value, at];
  // A typed list, as the API serves it, leaves the type off its items.
  const kind = (value.kind as string).slice(0, -'List'.length);
  for (const [index, item] of ((value.items ?? []) as Json[]).entries()) {
    const isUntyped = kind && isObject(item) && !item.kind && !item.apiVersion;
    yield* itemsOf(isUntyped ? { ...item, apiVersion: value.apiVersion, kind } : item, [...at, 'items', index]);
  }
}

function isList({ kind, items }: JsonObject): boolean {
  return typeof kind === 'string' && kind.endsWith('List') && (Array.isArray(items) || items === null);
}
