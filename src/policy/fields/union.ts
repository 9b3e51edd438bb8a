import { childOf, isEmpty, isEqual, isObject, objectsAt, startsWith, valueAt, type Path } from '../../util/json.ts';
import type { KubeObject } from '../../model/object.ts';
import { locate } from './field-set.ts';
import { bundleBehind, type Claim, type Ownership } from './ownership.ts';
import { counterpartAt } from './shapes.ts';

/** `spec.containers[0].env` as a path. */
function parseFieldPath(field: string): Path {
  return [...field.matchAll(/\[([^\]]*)\]|[^.[]+/g)].map(([whole, inBrackets]) =>
    inBrackets === undefined ? whole : /^\d+$/.test(inBrackets) ? Number(inBrackets) : inBrackets,
  );
}

/**
 * The undeclared fields that may be why the server refused an apply: the other member of a union, such as
 * `rollingUpdate` beside `type: Recreate`, which an apply cannot remove when it is a default or a controller's.
 */
export function fieldsInTheWay(
  live: KubeObject,
  desired: KubeObject,
  refusedFields: string[],
  { claims }: Ownership,
): Path[] {
  const isFilledIn = (path: Path): boolean => claims.some((claim) => claim.isFilledIn && startsWith(path, claim.path));
  const isUndeclared = (path: Path): boolean =>
    valueAt(live, path) !== undefined && counterpartAt(live, path, desired) === undefined && !isFilledIn(path);

  return refusedFields
    .map(parseFieldPath)
    .filter((path) => path.length > 1 && path[0] !== 'metadata' && path[0] !== 'status')
    .flatMap((path) => {
      const items = itemsInTheWay(live, desired, path, claims);
      if (items.length > 0) return items;
      // An apply that takes the last field out of a map leaves null, not the empty map.
      if (isUndeclared(path) || isEmpty(counterpartAt(live, path, desired))) return [path];
      const parentPath = path.slice(0, -1);
      const parent = valueAt(live, parentPath);
      // The fields directly under `spec` are too many to be one union.
      if (parentPath.length < 2 || !isObject(parent)) return [];
      const isSuspect = (sibling: Path): boolean =>
        isObject(valueAt(live, sibling)) || claims.some((claim) => startsWith(claim.path, sibling));
      const siblings = Object.keys(parent).map((key) => [...parentPath, key]);
      return siblings.filter((sibling) => isUndeclared(sibling) && isSuspect(sibling));
    });
}

/**
 * When somebody changes the key of a list item, as a port's number, an apply adds the declared item beside it. The
 * server then refuses the name that both have, or lack.
 */
function itemsInTheWay(live: KubeObject, desired: KubeObject, refused: Path, claims: Claim[]): Path[] {
  const [index, field] = refused.slice(-2);
  if (typeof index !== 'number' || typeof field !== 'string') return [];
  const list = refused.slice(0, -2);
  const declared = objectsAt(counterpartAt(live, list, desired), []).map((item) => childOf(item, field));
  const added = claims.filter(
    ({ entry, steps, path }) =>
      path.length === list.length + 1 &&
      startsWith(path, list) &&
      !locate(desired, steps) &&
      !bundleBehind(entry, live),
  );
  return added
    .map(({ path }) => path)
    .filter((path) => declared.some((value) => isEqual(value, valueAt(live, [...path, field]))));
}
