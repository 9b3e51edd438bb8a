import { isImageField, looksLikeImage, mirroredImage, parseImage } from '../../model/image.ts';
import type { Image, Mirrors } from '../../model/image.ts';
import { childOf, isEqual, isObject, type Json, type JsonObject, type Value } from '../../util/json.ts';
import { fieldSchema, itemSchema, type Schema } from '../fields/schema.ts';
import { isText, type Sides } from './kind.ts';
import { mirrorsIn } from './kinds/image.ts';
import { counterpartsOf } from './list-items.ts';

/**
 * The sides, with the operator's mirrors in what the release adds, which could not be pulled from elsewhere. They are
 * also put into what it removes, as a mirror alone is no reason to keep a container.
 */
export function withMirrors(sides: Sides<JsonObject>, schema: Schema): Sides<JsonObject> {
  const [base, ours, theirs] = sides;
  if (isEqual(base, ours) || isEqual(base, theirs)) return sides;
  const mirrors = new Map<string, string>();
  mapChanged(ours, [base], schema, (mine, [old], field) => {
    const [before, after] = [old, mine].map((value) => imageIn(value, field)?.image);
    if (before && after) for (const [from, to] of mirrorsIn(before, after)) mirrors.set(from, mirrors.get(from) ?? to);
    return mine;
  });
  if (mirrors.size === 0) return sides;

  const added = mapChanged(theirs, [base, ours], schema, (wanted, [old, mine], field) =>
    old === undefined && mine === undefined ? mirrored(wanted, field, mirrors) : wanted,
  );
  const removed = mapChanged(base, [theirs, ours], schema, (old, [wanted, mine], field) =>
    wanted === undefined && mine === mirrored(old, field, mirrors) ? mine : old,
  );
  return [removed as JsonObject, ours, added as JsonObject];
}

type Change = (text: string, counterparts: Value[], field: string | undefined) => string;

/** Changes each text in which a value differs from the first of the others. */
function mapChanged(value: Json, others: Value[], schema: Schema, change: Change, field?: string): Json {
  if (isEqual(value, others[0])) return value;
  if (isText(value)) return change(value, others, field);
  if (Array.isArray(value)) {
    const places = others.map((other) => (Array.isArray(other) ? counterpartsOf(schema, value, other) : []));
    return value.map((item, index) => {
      const counterparts = others.map((other, which) => childOf(other, places[which]![index] ?? -1));
      return mapChanged(item, counterparts, itemSchema(schema), change);
    });
  }
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, child]) => {
    const name = nameOfField(value, key);
    const counterparts = others.map((other) => childOf(other, key));
    return [key, child && mapChanged(child, counterparts, fieldSchema(schema, key), change, name)] as const;
  });
  return Object.fromEntries(entries);
}

/** A variable's value goes by the variable's name. */
export const nameOfField = (map: JsonObject, key: string): string =>
  key === 'value' && isText(map.name) ? map.name : key;

/** The image that is a whole value, or a flag's. */
export function imageIn(value: Value, field: string | undefined): { prefix: string; image: Image } | undefined {
  if (!isText(value)) return undefined;
  const [prefix = '', flag] = /^(--?[\w.-]+)=/.exec(value) ?? [];
  const image = parseImage(value.slice(prefix.length));
  return image && (isImageField(flag ?? field) || looksLikeImage(image)) ? { prefix, image } : undefined;
}

function mirrored(text: string, field: string | undefined, mirrors: Mirrors): string {
  const found = imageIn(text, field);
  return found ? found.prefix + mirroredImage(text.slice(found.prefix.length), mirrors) : text;
}
