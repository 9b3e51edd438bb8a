import { groupBy, unique } from '../../../util/collections.ts';
import { isEqual, type Json, type Path } from '../../../util/json.ts';
import { isFlag, parseCommandLines, spell, type Argument } from '../command-line.ts';
import { areAll, conflictBetween, isText, mapSides, mergeTrivially } from '../kind.ts';
import type { Kind, Merged, Place, Sides } from '../kind.ts';
import { identify } from '../list-items.ts';
import { mergeOrder } from '../order.ts';
import { asLists, orAbsent } from './list.ts';
import { asMaps, mergeWithGroup } from './map.ts';

/** A command line is merged flag by flag, in any spelling and position. */

/** Stands between `command` and `args`. No argument can have a NUL. */
const ARGS = '\0args';
const PAIRS = /^[\w./-]+=[^=,]*(,[\w./-]+=[^=,]*)*$/;

const areWords = (list: Json[]): list is string[] => list.every(isText);

function asWords(sides: Sides): Sides<string[]> | undefined {
  const lists = asLists(sides);
  return lists && areAll(lists, areWords) ? lists : undefined;
}

export const mergeFlags: Kind = (sides, place) => {
  const lines = asWords(sides);
  if (!lines?.some((words) => words.some(isFlag))) return undefined;
  const merged = mergeWords(lines, place, (at) => [...place.path, at], place.path.at(-1) === 'command');
  return merged && { value: orAbsent(merged.value, sides), conflicts: merged.conflicts };
};

/** A container's `command` and `args` are one command line, and a flag may be in either. */
export const mergeCommandLine: Kind = (sides, place) => {
  const maps = asMaps(sides, place);
  const [commands, args] = ['command', 'args'].map((field) => maps && asWords(mapSides(maps, (map) => map[field])));
  if (!maps || !commands?.some((words) => words.length > 0) || !args?.some((words) => words.length > 0))
    return undefined;
  const pathIn = (words: string[], at: number): Path => {
    const end = words.indexOf(ARGS);
    return at < end ? ['command', at] : ['args', at - end - 1];
  };
  const lines = mapSides(commands, (command, side) => [...command, ARGS, ...args[side]!]);
  const trivial = mergeTrivially(lines);
  const pathOf = (at: number): Path => [...place.path, ...(at < 0 ? [] : pathIn(lines[1], at))];
  const merged = trivial ? undefined : mergeWords(lines, place, pathOf, true);
  if (!merged) return undefined;

  const end = merged.value.indexOf(ARGS);
  const fields = Object.entries({ command: merged.value.slice(0, end), args: merged.value.slice(end + 1) });
  const differing = fields.filter(([field, words]) => !isEqual(words, maps[2][field] ?? [])).map(([field]) => [field]);
  return mergeWithGroup(maps, place, ['command', 'args'], () => ({
    value: Object.fromEntries(fields.filter(([, words]) => words.length > 0)),
    conflicts: merged.conflicts.flatMap(([at]) => (at === undefined ? differing : [pathIn(merged.value, Number(at))])),
  }));
};

/** `pathOf` says where a word of the operator's is. Undefined if the merge would take too long. */
function mergeWords(
  lines: Sides<string[]>,
  outer: Place,
  pathOf: (at: number) => Path,
  hasProgram: boolean,
): (Merged & { value: string[] }) | undefined {
  // What is not in the operator's command line can only be named by the whole of it.
  const takeWhole: Place['take'] = () => outer.take(pathOf(-1)) ?? takeLists(outer);
  const place = { ...outer, take: takeWhole };
  const [base, ours, theirs] = parseCommandLines(lines, ARGS) as [Argument[], Argument[], Argument[]];
  if (hasProgram && runsSomethingElse(base, ours))
    return conflictBetween(lines[1], lines[2], place) as Merged & { value: string[] };
  const byId = identifyArguments([base, ours, theirs]);
  if (!byId) return undefined;

  const { order, conflicts } = mergeOrder(
    mapSides(byId, (side) => [...side.keys()]),
    place,
  );
  const value: string[] = [];
  for (const id of order) {
    const flags = mapSides(byId, (side) => side.get(id));
    const [old, mine, wanted] = flags;
    const sides = mine?.words.map((_word, index) => outer.take(pathOf(mine.at + index)));
    const take = sides ? () => sides.find((side) => side) : takeWhole;
    const values = mapSides(flags, (flag) => flag?.value);
    const merged = mergeValue(values, { ...place, take, path: [...place.path, (mine ?? wanted)!.name], schema: [] });
    const spelt = mine && !isEqual(mine.words, old?.words) ? [mine, wanted] : [wanted, mine];
    const words = !isText(merged.value)
      ? []
      : (spelt.find((flag) => flag?.value === merged.value)?.words ?? spell((spelt[0] ?? spelt[1])!, merged.value));
    if (merged.conflicts.length > 0) conflicts.push(words.length > 0 ? [value.length + words.length - 1] : []);
    value.push(...words);
  }
  return { value, conflicts };
}

const takeLists = ({ take, path }: Place): ReturnType<Place['take']> =>
  take([...path, 'args']) ?? take([...path, 'command']);

/** As with `sleep infinity`: the release's new flags are not for that program. */
function runsSomethingElse(base: Argument[], ours: Argument[]): boolean {
  const programOf = ({ name, value }: Argument): string => name || value.slice(value.lastIndexOf('/') + 1);
  const [before, after] = [base, ours].map((line) => line.filter(({ value }) => value !== ARGS).map(programOf));
  const hasOwn = ours[0] !== undefined && ours[0].name === '' && ours[0].value !== ARGS;
  return hasOwn && before!.length > 0 && !before!.some((word) => after!.includes(word));
}

/** A flag that a side repeats is a list of values, and so are the arguments that are no flags. */
function identifyArguments(lines: Sides<Argument[]>): Sides<Map<string, Argument>> | undefined {
  const keyOf = ({ name, value }: Argument): string => (value === ARGS ? ARGS : name);
  const groups = mapSides(lines, (line) => groupBy(line, keyOf));
  const ids = new Map<Argument, string>();
  for (const key of unique(lines.flat().map(keyOf))) {
    const flags = mapSides(groups, (group) => group.get(key) ?? []);
    const isList = key === '' || flags.some((side) => side.length > 1);
    const found = isList ? identify([{}], ...mapSides(flags, (side) => side.map(({ value }) => value)))?.ids : [];
    if (!found) return undefined;
    for (const [side, list] of flags.entries())
      for (const [at, flag] of list.entries()) ids.set(flag, `${key} ${found[side]?.[at] ?? ''}`);
  }
  return mapSides(lines, (line) => new Map(line.map((flag) => [ids.get(flag)!, flag])));
}

/** A value such as `a=1,b=2` is a map. */
function mergeValue(values: Sides<string | undefined>, place: Place): Merged {
  const merged = place.merge(values, place);
  const isMap = values.every((value) => value === undefined || PAIRS.test(value));
  if (!isMap || mergeTrivially(values)) return merged;
  const maps = mapSides(values, (text) =>
    (text?.split(',') ?? []).map((pair) => ({ name: pair.split('=')[0]!, text: pair })),
  );
  const { value, conflicts } = place.merge(maps, place);
  return { value: (value as { text: string }[]).map(({ text }) => text).join(',') || undefined, conflicts };
}
