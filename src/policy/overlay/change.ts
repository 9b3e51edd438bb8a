import { childOf, isEqual, isObject, stringifyJson, valueAt } from '../../util/json.ts';
import type { Json, JsonObject, Path, Value } from '../../util/json.ts';
import { quote } from '../../util/text.ts';
import type { Schema } from '../fields/schema.ts';
import { pathIn } from '../merge/edits.ts';
import { parseSyntax } from '../merge/embedded/syntax.ts';
import { areAll, clean, isText, type Kind, type Side, type Sides } from '../merge/kind.ts';
import { mergeFile } from '../merge/kinds/file.ts';
import { nameOf } from '../merge/likeness.ts';
import { mergeRelease } from '../merge/merge.ts';
import { changeEmbedded } from './embedded.ts';
import { guessSchema, indexOfCounterpart, keyFieldsOf } from './keys.ts';
import { withoutNulls } from './set.ts';

/** An Overlay's entry with `was`: a three-way merge, in which the Overlay has the operator's side. */

export interface Change {
  was: JsonObject;
  set: JsonObject;
}

export interface Conflict {
  /** In the manifest, and on into an embedded file. */
  path: Path;
  /** Of `was`, `set` and the manifest, for people. The text is in quotes. */
  values: Sides<string>;
}

const MAX_LINES = 3;

/** The result shares parts with the manifest, which is not changed. */
export function mergeChange(manifest: JsonObject, change: Change): { value: JsonObject; conflicts: Conflict[] } {
  const sides: Sides<JsonObject> = [withoutNulls(change.was), withoutNulls(change.set), manifest];
  const schema = guessSchema(sides.slice(0, 2));
  const merge = (side?: Side): ReturnType<typeof mergeRelease> =>
    mergeRelease(sides, schema, { kinds: [intoEmbedded, aroundNulls, inSomeLines], take: () => side });
  const { value, conflicts } = merge();
  if (conflicts.length === 0) return { value: withoutRemoved(value, change.set, []) as JsonObject, conflicts: [] };
  const settled = [merge('ours').value, merge('theirs').value];
  return { value, conflicts: conflicts.map((path) => conflictAt(path, value, [...sides, ...settled], schema)) };
}

/** A map or a list reaches into a string. */
const intoEmbedded: Kind = ([base, ours, theirs], place) => {
  if (!isText(theirs) || typeof ours !== 'object' || isText(base)) return undefined;
  let conflicts: Path[] = [];
  const value = changeEmbedded(theirs, place.path, (content) => {
    const merged = place.merge([base, ours, content], place);
    conflicts = merged.conflicts;
    return merged.value ?? {};
  });
  return { value, conflicts };
};

/** A manifest's null is an absent field. An item that `was` only names, and `set` lacks, goes whatever is in it. */
const aroundNulls: Kind = ([base, ours, theirs], place) => {
  if (theirs === null) return place.merge([base, ours, undefined], place);
  if (ours !== undefined || !isObject(base) || !isObject(theirs)) return undefined;
  const keys = typeof place.path.at(-1) === 'number' ? keyFieldsOf(place.path.at(-2), [base]) : undefined;
  const isOnlyNamed = keys
    ? Object.keys(base).every((key) => keys.includes(key))
    : typeof place.path.at(-1) === 'number' && Object.keys(base).length === 1 && nameOf(base) !== undefined;
  return isOnlyNamed || isEqual(base, withoutNulls(theirs)) ? clean(undefined) : undefined;
};

/** `was` may have just a few lines of a text. To a merge, all the others would be the release's additions. */
const inSomeLines: Kind = (sides, place) => {
  if (!areAll(sides, isText) || !sides[0].endsWith('\n') || 2 * sides[0].length > sides[2].length) return undefined;
  const parts = `\n${sides[2]}`.split(`\n${sides[0]}`);
  const merged = parts.length === 2 ? mergeFile(sides, place) : undefined;
  return merged?.conflicts.length ? clean(parts.join(`\n${sides[1]}`).slice(1)) : merged;
};

/** `null` also removes a field that `was` does not have. */
function withoutRemoved(value: Json, set: Value, path: Path): Json {
  if (!isObject(set) && !Array.isArray(set)) return value;
  if (isEqual(set, withoutNulls(set))) return value;
  if (isText(value)) return changeEmbedded(value, path, (content) => withoutRemoved(content, set, path));
  if (Array.isArray(value) && Array.isArray(set)) {
    const partials = new Map(set.map((item) => [indexOfCounterpart(value, item, path.at(-1)), item]));
    return value.map((item, at) => withoutRemoved(item, partials.get(at), [...path, at]));
  }
  if (!isObject(value)) return value;
  const kept = Object.entries(value).filter(([key]) => childOf(set, key) !== null);
  return Object.fromEntries(
    kept.map(([key, child]) => [key, child && withoutRemoved(child, childOf(set, key), [...path, key])]),
  );
}

function conflictAt(path: Path, merged: JsonObject, versions: JsonObject[], schema: Schema): Conflict {
  const found = versions.map((version) => valueIn(version, merged, path, schema));
  const [was, set, manifest, mine, wanted] = found;
  if (!found.every(isText) || !found.some((text) => text.includes('\n')))
    return { path, values: [describe(was), describe(set), describe(manifest)] };
  // Of a long text, only the lines that are at stake.
  const linesOf = (text: Value, ...others: Value[]): string => {
    const elsewhere = new Set(others.flatMap((other) => (other as string).split('\n')));
    const lines = (text as string).split('\n').filter((line) => !elsewhere.has(line));
    const shown = lines.slice(0, MAX_LINES).map((line) => quote(line.trim()));
    return lines.length === 0 ? 'no such line' : `${shown.join(' ')}${lines.length > MAX_LINES ? ' and more' : ''}`;
  };
  return { path, values: [linesOf(was, set, manifest), linesOf(mine, wanted), linesOf(wanted, mine)] };
}

/** What one version has where the path leads in the merged one. */
function valueIn(version: Json, merged: Json, path: Path, schema: Schema): Value {
  const end = path.findIndex((_step, at) => isText(valueAt(merged, path.slice(0, at))));
  const outer = end < 0 ? path : path.slice(0, end);
  const place = pathIn(version, merged, outer, schema);
  const value = place.length < outer.length ? undefined : valueAt(version, place);
  if (end < 0 || value === undefined) return value;
  const [inner, reference] = [value, valueAt(merged, outer)!].map((it) =>
    isText(it) ? (parseSyntax(it, true)?.documents[0]!.value ?? null) : it,
  );
  return valueIn(inner!, reference!, path.slice(end), []);
}

function describe(value: Value): string {
  if (value === undefined) return 'nothing';
  if (isText(value)) return quote(value);
  const text = stringifyJson(value);
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}
