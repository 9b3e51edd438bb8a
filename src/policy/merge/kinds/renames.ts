import { imageNameOf, parseImage } from '../../../model/image.ts';
import { isEmpty, isEqual, isObject, objectsAt, textAt, type Json, type JsonObject } from '../../../util/json.ts';
import { areAll, isText, type Kind } from '../kind.ts';
import { leavesOf, likenessOf } from '../likeness.ts';

/** A container or volume that the release renames is merged as the same one, if there is no doubt which it was. */

const CONTAINERS = ['containers', 'initContainers'];
const MOUNTS = ['volumeMounts', 'volumeDevices'];

type Renames = Map<Json | undefined, Json | undefined>;

export const followRenames: Kind = (sides, place) => {
  if (!areAll(sides, isObject) || !sides.every((side) => Array.isArray(side.containers))) return undefined;
  const [base, ours, theirs] = sides;
  const isOnlyOne = [base, theirs].every((pod) => objectsAt(pod, ['containers']).length === 1);
  const renames = new Map<string, Renames>();
  for (const list of [...CONTAINERS, 'volumes']) {
    const isSame = (old: JsonObject, item: JsonObject): boolean =>
      list === 'volumes'
        ? isSameVolume(base, old, theirs, item)
        : isSameContainer(old, item, isOnlyOne && list === 'containers');
    renames.set(list, renamesIn(objectsAt(base, [list]), objectsAt(ours, [list]), objectsAt(theirs, [list]), isSame));
  }
  if ([...renames.values()].every(({ size }) => size === 0)) return undefined;
  return place.merge([renamed(base, renames), renamed(ours, renames), theirs], place);
};

function renamesIn(
  base: JsonObject[],
  ours: JsonObject[],
  theirs: JsonObject[],
  isSame: (old: JsonObject, item: JsonObject) => boolean,
): Renames {
  const notIn = (list: JsonObject[], others: JsonObject[]): JsonObject[] =>
    list.filter(({ name }) => isText(name) && !others.some((other) => other.name === name));
  const added = notIn(theirs, [...base, ...ours]);
  const pairs = notIn(base, theirs).flatMap((old) =>
    added.filter((item) => isSame(old, item)).map((item) => [old.name, item.name] as const),
  );
  const isCertain = ([from, to]: (typeof pairs)[number]): boolean =>
    pairs.filter((other) => other[0] === from || other[1] === to).length === 1;
  return new Map(pairs.filter(isCertain));
}

/** One image, such as a shell's, may run different things. */
function isSameContainer(old: JsonObject, item: JsonObject, isOnlyOne: boolean): boolean {
  const [before, after] = [old, item].map((container) => parseImage(textAt(container, ['image']) ?? ''));
  if (!before || !after || imageNameOf(before) !== imageNameOf(after)) return false;
  const workOf = ({ command = [], args = [] }: JsonObject): Set<string> => leavesOf([command, args]);
  return isOnlyOne || likenessOf(workOf(old), workOf(item)).ofBoth > 0.75;
}

function isSameVolume(base: JsonObject, old: JsonObject, theirs: JsonObject, item: JsonObject): boolean {
  const pathsOf = (pod: JsonObject, { name }: JsonObject): Json[] =>
    CONTAINERS.flatMap((list) => objectsAt(pod, [list]))
      .flatMap((container) => objectsAt(container, ['volumeMounts']))
      .flatMap((mount) => (mount.name === name ? [mount.mountPath ?? ''] : []));
  const [before, after] = [pathsOf(base, old), pathsOf(theirs, item)];
  const isSameSource = isEqual({ ...old, name: '' }, { ...item, name: '' }) && !Object.values(old).some(isEmpty);
  return isSameSource || (before.length > 0 && isEqual(before, after));
}

function renamed(pod: JsonObject, renames: Map<string, Renames>): JsonObject {
  const mapItems = (map: JsonObject, list: string, change: (item: JsonObject) => JsonObject): JsonObject => {
    const items = map[list];
    return Array.isArray(items) ? { ...map, [list]: items.map((it) => (isObject(it) ? change(it) : it)) } : map;
  };
  const rename =
    (list: string) =>
    (item: JsonObject): JsonObject => ({ ...item, name: renames.get(list)!.get(item.name) ?? item.name });
  const withMounts = (container: JsonObject): JsonObject =>
    MOUNTS.reduce((into, list) => mapItems(into, list, rename('volumes')), container);
  return CONTAINERS.reduce(
    (into, list) => mapItems(into, list, (container) => withMounts(rename(list)(container))),
    mapItems(pod, 'volumes', rename('volumes')),
  );
}
