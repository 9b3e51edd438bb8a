import { childOf, isObject, setKey, type Json, type JsonObject, type Path, type Value } from '../../util/json.ts';
import { isFlag, parseCommandLines } from '../merge/command-line.ts';
import { isText } from '../merge/kind.ts';
import { switchedUnion } from '../merge/kinds/union.ts';
import { mergeValues } from '../merge/merge.ts';
import { isRule } from '../merge/permissions.ts';
import { changeEmbedded } from './embedded.ts';
import { OverlayFault } from './fault.ts';
import { indexOfCounterpart } from './keys.ts';

/** An Overlay's `set` with no `was`: it wins over the manifest. */

const COMMAND_LINE = ['command', 'args'];

const areWords = (value: Value): value is string[] => Array.isArray(value) && value.length > 0 && value.every(isText);
const shapeOf = (value: Json): string =>
  Array.isArray(value) ? 'a list' : isObject(value) ? 'a map' : 'a single value';

/** It changes `own` in place, so that many entries for one large object cost no more than their own size. */
export function setInto(own: JsonObject, set: JsonObject, path: Path = []): JsonObject {
  const union = Object.values(set).includes(null) ? undefined : switchedUnion(set, own, path);
  if (union?.some((field) => set[field] !== undefined)) for (const field of union) delete own[field];
  const words = commandLineOf(own, set, path);
  for (const [key, value] of Object.entries({ ...set, ...words })) {
    if (value === null || value === undefined) delete own[key];
    else setKey(own, key, Object.hasOwn(words, key) ? value : withSet(childOf(own, key), value, [...path, key]));
  }
  return own;
}

function withSet(own: Value, set: Json, path: Path): Json {
  if (own === undefined || own === null) return withoutNulls(set);
  if (isText(own) && typeof set === 'object') return changeEmbedded(own, path, (value) => withSet(value, set, path));
  if (shapeOf(own) !== shapeOf(set))
    throw new OverlayFault(`this is ${shapeOf(set)}, where the manifest has ${shapeOf(own)}: write it as that`, path);
  if (isObject(own)) return setInto(own, set as JsonObject, path);
  if (!Array.isArray(own) || !Array.isArray(set) || set.length === 0) return structuredClone(set);
  if ([...own, ...set].every(isRule) || (areWords(set) && set.some(isFlag))) return addedTo(own, set, path)!;

  const before = own.slice();
  for (const [index, item] of set.entries()) {
    const at = indexOfCounterpart(before, item, path.at(-1));
    if (at < 0) own.push(withoutNulls(item));
    else own[at] = withSet(own[at], item, [...path, index]);
  }
  return own;
}

/** As if both had been written from nothing, with `set` settling each conflict. */
const addedTo = (own: Json, set: Json, path: Path): Value =>
  mergeValues([isObject(own) ? {} : [], structuredClone(set), own], [], { take: () => 'ours', path }).value;

/** A flag may be in `command` or in `args`. A list with another program or other operands replaces the old one. */
function commandLineOf(own: JsonObject, set: JsonObject, path: Path): JsonObject {
  const wordsIn = (map: JsonObject): JsonObject =>
    Object.fromEntries(COMMAND_LINE.flatMap((field) => (areWords(map[field]) ? [[field, map[field]]] : [])));
  const [old, given] = [wordsIn(own), wordsIn(set)];
  const isMixed = COMMAND_LINE.some((field) => set[field] !== undefined && !given[field]);
  if (isMixed || Object.keys(given).length === 0 || Object.keys(old).length === 0) return {};
  const [before, after] = parseCommandLines([old, given].map((map) => Object.values(map).flat() as string[])).map(
    (line) => line.filter(({ name }) => name === '').map(({ value }) => value),
  ) as [string[], string[]];
  const [program, oldProgram] = [given, old].map(({ command }) => childOf(command, 0) as string | undefined);
  const isOtherProgram = program !== undefined && !isFlag(program) && program !== oldProgram;
  const lacking = (words: string[], others: string[]): boolean => words.some((word) => !others.includes(word));
  if (isOtherProgram || (lacking(after, before) && lacking(before.slice(oldProgram && !program ? 1 : 0), after)))
    return structuredClone(given);
  const merged = addedTo(old, given, path) as JsonObject;
  return { ...Object.fromEntries(Object.keys(given).map((field) => [field, undefined])), ...merged };
}

/** A copy with no null in any map. */
export function withoutNulls<T extends Json>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutNulls) as T;
  if (!isObject(value)) return value;
  const entries = Object.entries(value).flatMap(([key, child]) =>
    child === null || child === undefined ? [] : [[key, withoutNulls(child)]],
  );
  return Object.fromEntries(entries) as T;
}
