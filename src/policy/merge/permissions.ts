import { groupBy, unique } from '../../util/collections.ts';
import { isObject, type Json, type JsonObject } from '../../util/json.ts';
import { isText } from './kind.ts';

/** RBAC rules as the single permissions that they grant. */

const FIELDS = ['apiGroups', 'resources', 'resourceNames', 'nonResourceURLs', 'verbs'] as const;
type Field = (typeof FIELDS)[number];

export type Rule = Partial<Record<Field, string[]>>;
/** A rule with one value in each of its fields. */
export type Permission = Partial<Record<Field, string>>;

export function isRule(value: Json): value is JsonObject & Rule {
  const isField = ([key, list]: [string, unknown]): boolean =>
    FIELDS.includes(key as Field) && (list === null || (Array.isArray(list) && list.every(isText)));
  return isObject(value) && Array.isArray(value.verbs) && Object.entries(value).every(isField);
}

const valuesOf = (rule: Rule, field: Field): (string | undefined)[] =>
  rule[field]?.length ? rule[field] : [undefined];

export const sizeOf = (rule: Rule): number => FIELDS.reduce((size, field) => size * valuesOf(rule, field).length, 1);

export const lengthOf = (rule: Rule): number => FIELDS.reduce((sum, field) => sum + (rule[field]?.length ?? 0), 0);

function combine(valuesIn: (field: Field) => (string | undefined)[]): Permission[] {
  return FIELDS.reduce<Permission[]>(
    (partial, field) => {
      const values = valuesIn(field);
      return partial.flatMap((permission) => values.map((value) => ({ ...permission, [field]: value })));
    },
    [{}],
  );
}

export const permissionsOf = (rule: Rule): Permission[] => combine((field) => valuesOf(rule, field));

export const idOf = (permission: Permission): string => JSON.stringify(FIELDS.map((field) => permission[field]));

/** Whether one value of a field stands for at least what another does. */
function includes(field: Field, wide: string | undefined, narrow: string | undefined): boolean {
  if (wide === narrow) return true;
  if (field === 'resourceNames') return wide === undefined;
  if (wide === undefined || narrow === undefined) return false;
  if (field === 'nonResourceURLs') return wide.endsWith('*') && narrow.startsWith(wide.slice(0, -1));
  return wide === '*' || (field === 'resources' && wide.startsWith('*/') && narrow.endsWith(wide.slice(1)));
}

export const grants = (rules: readonly Rule[], permission: Permission): boolean =>
  rules.some((rule) =>
    FIELDS.every((field) => valuesOf(rule, field).some((value) => includes(field, value, permission[field]))),
  );

/** The parts of a permission that the rules grant. */
export function partsGranted(rules: readonly Rule[], permission: Permission): Permission[] {
  const overlaps = (field: Field, value: string | undefined): boolean =>
    includes(field, value, permission[field]) || includes(field, permission[field], value);
  return rules
    .filter((rule) => FIELDS.every((field) => valuesOf(rule, field).some((value) => overlaps(field, value))))
    .flatMap((rule) =>
      combine((field) =>
        valuesOf(rule, field)
          .filter((value) => overlaps(field, value))
          .map((value) => (includes(field, value, permission[field]) ? permission[field] : value)),
      ),
    );
}

/** Few rules that grant just these permissions. */
export function rulesFor(permissions: readonly Permission[]): Rule[] {
  let rules = permissions.map((permission): Rule => {
    const fields = FIELDS.filter((field) => permission[field] !== undefined);
    return Object.fromEntries(fields.map((field) => [field, [permission[field]]]));
  });
  for (const field of ['verbs', 'resourceNames', 'resources', 'nonResourceURLs', 'apiGroups'] as const) {
    const restOf = (rule: Rule): string =>
      JSON.stringify(FIELDS.map((it) => (it === field ? rule[it] === undefined : rule[it]?.toSorted())));
    rules = [...groupBy(rules, restOf).values()].map((alike) =>
      alike[0]![field] ? { ...alike[0], [field]: unique(alike.flatMap((rule) => rule[field]!)) } : alike[0]!,
    );
  }
  return rules;
}
