import type { Json } from '../../../util/json.ts';
import { areAll, clean, mergeWhole, type Kind, type Sides } from '../kind.ts';
import { grants, idOf, isRule, lengthOf, partsGranted, permissionsOf, rulesFor, sizeOf } from '../permissions.ts';
import type { Permission, Rule } from '../permissions.ts';
import { asLists, mergeList, orAbsent } from './list.ts';

/**
 * RBAC rules are merged by permission. Field by field, a resource that one side adds to a rule would get the verbs that
 * the other adds, which nobody granted.
 */

/** Each permission is checked against each word of each rule. */
const MAX_CHECKS = 100_000_000;

const areRules = (list: Json[]): list is (Json & Rule)[] => list.every(isRule);

export const mergeRules: Kind = (sides, place) => {
  const lists = asLists(sides);
  if (!lists || !areAll(lists, areRules)) return undefined;
  const total = (count: (rule: Rule) => number): number => lists.flat().reduce((sum, rule) => sum + count(rule), 0);
  if (total(sizeOf) * total(lengthOf) > MAX_CHECKS) return mergeWhole(sides, place);

  const { granted, contested } = mergePermissions(lists);
  const side = contested.length > 0 ? place.take(place.path) : 'ours';
  const wanted = side === 'theirs' ? [...granted, ...contested] : granted;
  const byItem = mergeList(sides, { ...place, take: () => 'ours' })?.value ?? [];
  const draft = Array.isArray(byItem) && areRules(byItem) ? byItem : lists[2];
  const value = orAbsent(fitted(draft, wanted), sides);
  return side ? clean(value) : { value, conflicts: [[]] };
};

/** `contested` is what the release adds with a wildcard that would undo a removal of the operator's. */
function mergePermissions([base, ours, theirs]: Sides<Rule[]>): { granted: Permission[]; contested: Permission[] } {
  const granted = ours.flatMap(permissionsOf).filter((it) => !grants(base, it) || grants(theirs, it));
  const contested: Permission[] = [];
  for (const permission of theirs.flatMap(permissionsOf)) {
    const isRemoved = partsGranted(base, permission).some((part) => !grants(ours, part));
    granted.push(...(isRemoved ? partsGranted(ours, permission) : [permission]));
    if (isRemoved && !grants(base, permission)) contested.push(permission);
  }
  return { granted, contested };
}

/** The rules, cut down and added to until they grant just these permissions. A rule that fits stays as it is written. */
function fitted(rules: Rule[], permissions: Permission[]): Rule[] {
  const wanted = new Map(permissions.map((permission) => [idOf(permission), permission]));
  const kept = rules.flatMap((rule) => {
    const own = permissionsOf(rule);
    const allowed = own.filter((permission) => wanted.has(idOf(permission)));
    return allowed.length === own.length ? [rule] : rulesFor(allowed);
  });
  return [...kept, ...rulesFor([...wanted.values()].filter((permission) => !grants(kept, permission)))];
}
