import type { HistoryRecord } from '../../model/history.ts';
import type { KubeObject } from '../../model/object.ts';
import { groupBy } from '../../util/collections.ts';
import { fingerprint, isEqual, setKey, stringifyJson, valueAt, type JsonObject, type Path } from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import { isMark } from '../fields/content.ts';
import { managersOf } from '../fields/ownership.ts';
import { pathsIn } from '../compare/secret.ts';

/** Which values a write takes out of a Secret, and which of those are kept. */

/** What one write took out of a Secret. The copies of a template that lost the same values share one. */
export interface Replaced {
  id: string;
  time: string;
  type: 'overwritten' | 'pruned' | 'deleted';
  name: string;
  namespaces: string[];
  /** The other field managers of the values, comma-separated. */
  manager: string;
  /** Only the values that went, unless it `isWhole`. */
  content: JsonObject;
  isWhole?: boolean;
}

/** Before compression. A Secret holds 1 MiB. */
export const MAX_BYTES = 900 << 10;
const MAX_PER_SECRET = 10;
const SMALL_BYTES = 32 << 10;

const bytesOf = (value: unknown): number => Buffer.byteLength(stringifyJson(value));

/** Every value in `data` that goes, and the labels and annotations that go and are somebody else's. */
export function replacedPaths(live: KubeObject, next: KubeObject | undefined, ourManager: string): Path[] {
  return pathsIn(live).filter(
    (path) =>
      valueAt(live, path) !== valueAt(next, path) &&
      (path[0] === 'data' || (!isMark(String(path[2])) && managersOf(live, [path], ourManager).length > 0)),
  );
}

/** A copy of `into` with the values that `from` has at the paths. */
export function withValues<T extends JsonObject>(into: T, from: JsonObject, paths = pathsIn(from)): T {
  const copy = structuredClone(into);
  for (const path of paths) {
    const map = path.slice(0, -1).reduce<JsonObject>((parent, step) => (parent[step] ??= {}) as JsonObject, copy);
    setKey(map, String(path.at(-1)), valueAt(from, path));
  }
  return copy;
}

/** How many bytes of a Secret may push out others'. It goes by what the bundle ships, which no tenant can change. */
export const allowanceFor = (shipped: KubeObject | undefined): number => SMALL_BYTES + 2 * bytesOf(shipped?.data ?? {});

/** As many of the values as always have room, the smallest first. */
export function smallValuesOf(content: JsonObject): JsonObject {
  const sized = pathsIn(content).map((path) => ({ path, bytes: bytesOf([path, valueAt(content, path)]) }));
  let total = 0;
  const small = sized
    .sort((left, right) => left.bytes - right.bytes)
    .filter(({ bytes }) => (total += bytes) < SMALL_BYTES / 2)
    .map(({ path }) => path);
  return withValues({}, content, small);
}

const sizes = new WeakMap<Replaced, number>();

function bytesIn(all: readonly Replaced[]): number {
  return all.reduce((sum, one) => sum + (sizes.get(one) ?? sizes.set(one, bytesOf(one)).get(one)!), 0);
}

/** Of several, oldest first. The very first stays longest, as it is the password that a database was set up with. */
const nextToGo = (some: readonly Replaced[]): Replaced | undefined => some[some.length > 2 ? 1 : 0];

/**
 * All that is kept once `added` is, oldest first, and the one among them that has its values. Undefined if there is no
 * room. `added` is of one namespace.
 */
export function withReplaced(
  stored: readonly Replaced[],
  added: Replaced,
  allowance: number,
): { all: readonly Replaced[]; kept: Replaced } | undefined {
  const namespace = added.namespaces[0]!;
  const isOwn = ({ name, namespaces }: Replaced): boolean => name === added.name && namespaces.includes(namespace);
  const alike = stored.filter(
    ({ name, type, content }) => name === added.name && type === added.type && isEqual(content, added.content),
  );
  const known = alike.find(isOwn);
  if (known) return { all: stored, kept: known };
  const shared = alike.find(({ manager }) => manager === added.manager);
  const kept = shared ? { ...added, id: shared.id, namespaces: [...shared.namespaces, namespace] } : added;

  let others = stored.filter((one) => one !== shared);
  // Edits are counted apart, so that they do not push out what a release replaced.
  const earlier = others.filter((one) => isOwn(one) && !one.manager === !added.manager);
  if (earlier.length >= MAX_PER_SECRET) {
    const going = nextToGo(earlier)!;
    const namespaces = going.namespaces.filter((other) => other !== namespace);
    others = others.flatMap((one) => (one !== going ? one : namespaces.length > 0 ? { ...one, namespaces } : []));
  }

  const size = bytesOf(added.content);
  while (bytesIn([...others, kept]) > MAX_BYTES) {
    const bySecret = groupBy(others, ({ name, namespaces }) => `${namespaces.length > 1 ? '' : namespaces[0]}/${name}`);
    const own = bySecret.get(`${namespace}/${added.name}`) ?? [];
    const largest = [...bySecret.values()].reduce((most, some) => (bytesIn(some) > bytesIn(most) ? some : most), []);
    // Beyond its allowance, a Secret makes room at its own cost, or at that of one that takes even more.
    const giver = own.length > 0 && bytesIn(own) + size > allowance ? own : largest;
    const going = nextToGo(giver);
    if (!going || (giver !== own && size > allowance && size >= bytesIn(largest))) return undefined;
    others = others.filter((one) => one !== going);
  }
  return { all: [...others, kept], kept };
}

/** Its record for one namespace, with no values. Every instance and command comes to the same ID. */
export function recordOf({ id, time, type, name, manager, content }: Replaced, namespace: string): HistoryRecord {
  const event = fingerprint(`${id} ${namespace}`);
  const fields = pathsIn(content).slice(0, 10).map(formatPointer);
  const reference = { apiVersion: 'v1', kind: 'Secret', namespace, name };
  return { id: event.slice(0, 6), time, type, ...reference, manager, event, fields, omitted: 'secret', values: id };
}
