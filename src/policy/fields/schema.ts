import type { KubeObject } from '../../model/object.ts';
import { childOf, isObject, parseJson, type Json } from '../../util/json.ts';
import type { FieldSet } from './field-set.ts';

/** What the `managedFields` of some objects tell of one field's schema: which of the lists in it are keyed, and how. */
export type Schema = readonly FieldSet[];

/** Absent means empty in these, while the absence of any other map can have a meaning of its own. */
const PLAIN_MAPS = new Set<unknown>([
  'metadata',
  'labels',
  'annotations',
  'data',
  'binaryData',
  'nodeSelector',
  'matchLabels',
  'limits',
  'requests',
]);

export const isPlainMap = (field: string | number | undefined): boolean => PLAIN_MAPS.has(field);

export function schemaOf(...objects: KubeObject[]): Schema {
  return objects.flatMap(({ metadata }) => metadata.managedFields ?? []).map(({ fieldsV1 }) => fieldsV1 ?? {});
}

export function fieldSchema(schema: Schema, key: string): Schema {
  return schema.map((set) => childOf(set, `f:${key}`)).filter(isObject);
}

export function itemSchema(schema: Schema): Schema {
  return schema.flatMap((set) => Object.values(set)).filter(isObject);
}

/** What tells a list's items apart. Undefined for a list that the server treats as one value. */
export function itemKeyOf(schema: Schema, items: readonly Json[] = []): ((item: Json) => Json) | undefined {
  const nameOf = (item: Json): Json => childOf(item, 'name') ?? null;
  // No manager tells of a list that is empty in the object, or of any in one that has lost its managers.
  if (schema.length === 0 && items.length > 0 && items.every(nameOf)) return nameOf;
  const step = schema.flatMap((set) => Object.keys(set)).find((key) => /^[kv]:/.test(key));
  if (step === undefined) return undefined;
  if (step.startsWith('v:')) return (item) => item;
  const fields = Object.keys(parseJson(step.slice(2)) ?? {});
  return (item) => fields.map((field) => childOf(item, field) ?? (field === 'protocol' ? 'TCP' : null));
}
