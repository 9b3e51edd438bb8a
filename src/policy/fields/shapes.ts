import { childOf, isEmpty, isObject, setKey, textAt, type Json, type JsonObject, type Path } from '../../util/json.ts';

/** Comparing and combining documents without their schema. Lists are matched by `name` where they can be. */

/** For each item of `list`, the index of its counterpart in `other`, or -1. */
export function pairItems(list: readonly Json[], other: readonly Json[]): number[] {
  const names = namesOf(list);
  const otherNames = names && namesOf(other);
  if (names && otherNames) return [...names.keys()].map((name) => otherNames.get(name) ?? -1);
  return list.map((_item, index) => (index < other.length ? index : -1));
}

function namesOf(list: readonly Json[]): Map<string | undefined, number> | undefined {
  if (list.length > 0 && childOf(list[0], 'name') === undefined) return undefined;
  const names = new Map(list.map((item, index) => [textAt(item, ['name']), index]));
  return names.size === list.length && !names.has(undefined) ? names : undefined;
}

/** The paths in a document that a pointer's tokens name. */
export function expand(root: Json | undefined, tokens: readonly string[], above: Path = []): Path[] {
  const [token, ...rest] = tokens;
  if (root === undefined) return [];
  if (token === undefined) return [above];
  const steps = Array.isArray(root) ? [...root.keys()].filter((index) => namesItem(token, index)) : [token];
  return steps.flatMap((step) => expand(childOf(root, step), rest, [...above, step]));
}

export function namesItem(token: string, index: number): boolean {
  return token === '*' || token === String(index);
}

/** Whether `path` is what the tokens name, or inside it. */
export function isWithin(path: Path, tokens: readonly string[]): boolean {
  return tokens.every((token, at) => (typeof path[at] === 'number' ? namesItem(token, path[at]) : token === path[at]));
}

/** What `other` has where `path` leads in `root`. */
export function counterpartAt(root: Json | undefined, path: Path, other: Json | undefined): Json | undefined {
  const [step, ...rest] = path;
  if (step === undefined || other === undefined) return other;
  const otherStep = Array.isArray(root) && Array.isArray(other) ? pairItems(root, other)[Number(step)] : step;
  return counterpartAt(childOf(root, step), rest, childOf(other, otherStep ?? -1));
}

/** Whether `live` shows everything in `declared`. Only a hint: it misses additions, and "0.5" differs from "500m". */
export function seemsIncluded(declared: Json | undefined, live: Json | undefined): boolean {
  if (declared === null || declared === undefined) return true;
  if (live === undefined) return !declared || isEmpty(declared);
  if (Array.isArray(declared)) {
    return (
      Array.isArray(live) && pairItems(declared, live).every((at, index) => seemsIncluded(declared[index], live[at]))
    );
  }
  if (!isObject(declared)) return declared === live;
  return isObject(live) && Object.keys(declared).every((key) => seemsIncluded(declared[key], childOf(live, key)));
}

/** Close to what an apply does, for when the server cannot be asked. */
export function mergeInto(live: Json | undefined, declared: Json): Json {
  if (Array.isArray(declared) && Array.isArray(live) && namesOf(declared) && namesOf(live)) {
    const pairs = pairItems(declared, live);
    const merged = declared.map((item, index) => mergeInto(live[pairs[index]!], item));
    return [...merged, ...live.filter((_item, index) => !pairs.includes(index))];
  }
  if (!isObject(declared) || !isObject(live)) return declared;
  const merged: JsonObject = { ...live };
  for (const [key, value] of Object.entries(declared)) {
    if (value !== undefined && value !== null) setKey(merged, key, mergeInto(childOf(live, key), value));
  }
  return merged;
}
