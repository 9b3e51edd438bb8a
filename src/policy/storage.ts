import { groupBy } from '../util/collections.ts';
import { definitionOf, type DefinedVersion, type Definition } from '../model/crd.ts';
import { childOf, isObject, valueAt, type Json, type JsonObject, type Path } from '../util/json.ts';
import type { KubeObject, ManagedFieldsEntry } from '../model/object.ts';
import { fieldSetOf, membersOf } from './fields/field-set.ts';

/** The versions that the live CRD has and the bundle's does not. */
export function droppedVersions(desired: KubeObject, live: KubeObject): DefinedVersion[] {
  const kept = definitionOf(desired).versions.map(({ name }) => name);
  return kept.length === 0 ? [] : definitionOf(live).versions.filter(({ name }) => !kept.includes(name));
}

/** The first half of an upgrade: the bundle's CRD, still with the dropped versions and their way of being converted. */
export function bridgeOf(desired: KubeObject, live: KubeObject): KubeObject {
  const old = droppedVersions(desired, live).map((version) => ({ ...version, storage: false }));
  const spec: JsonObject = { ...(desired.spec as JsonObject), versions: [...definitionOf(desired).versions, ...old] };
  if (definitionOf(live).convertsByWebhook) spec.conversion = valueAt(live.spec, ['conversion']);
  return { ...desired, spec };
}

const openApiSchemaOf = (version: DefinedVersion | undefined): Json | undefined =>
  valueAt(version, ['schema', 'openAPIV3Schema']);

const PRESERVES = 'x-kubernetes-preserve-unknown-fields';
const ALWAYS_KEPT = ['apiVersion', 'kind', 'metadata'];

function schemaOfField(schema: Json | undefined, key: string): Json | undefined {
  const additional = childOf(schema, 'additionalProperties');
  return valueAt(schema, ['properties', key]) ?? (additional === true ? {} : additional || undefined);
}

/** The first field of a value that the server would prune under this schema. */
export function prunedField(
  value: Json | undefined,
  schema: Json | undefined,
  path: Path = [],
  preserving = false,
): Path | undefined {
  const preserves = preserving || childOf(schema, PRESERVES) === true;
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      const lost = prunedField(item, childOf(schema, 'items'), [...path, index], preserves);
      if (lost) return lost;
    }
  } else if (isObject(value)) {
    const isResource = path.length === 0 || childOf(schema, 'x-kubernetes-embedded-resource') === true;
    for (const [key, item] of Object.entries(value)) {
      if (isResource && ALWAYS_KEPT.includes(key)) continue;
      const field = schemaOfField(schema, key);
      const lost = field ? prunedField(item, field, [...path, key]) : preserves ? undefined : [...path, key];
      if (lost) return lost;
    }
  }
  return undefined;
}

/** The first field that a migration under `next` would drop: an object is pruned as it is read, and as it is stored. */
export function lostField(value: Json, storedAs: string, next: Definition): Path | undefined {
  return next.versions
    .filter(({ name }) => name === storedAs || name === next.storage?.name)
    .map((version) => prunedField(value, openApiSchemaOf(version)))
    .find(Boolean);
}

/** A field that some object stored in this version could have, and would lose. */
export function fieldAtRisk(version: DefinedVersion, next: Definition): Path | undefined {
  return lostField(fullestValue(openApiSchemaOf(version)), version.name, next);
}

/** Whether `next` takes a field out of the schema of a version that objects are stored in. */
export function narrowsStoredVersion(live: Definition, next: Definition): boolean {
  return live.versions.some((version) => {
    const successor =
      live.storedVersions.includes(version.name) && next.versions.find(({ name }) => name === version.name);
    return successor && prunedField(fullestValue(openApiSchemaOf(version)), openApiSchemaOf(successor));
  });
}

/** A value with every field that the schema allows. */
function fullestValue(schema: Json | undefined): Json {
  if (childOf(schema, 'items')) return [fullestValue(childOf(schema, 'items'))];
  const properties = Object.entries((childOf(schema, 'properties') ?? {}) as JsonObject);
  const additional = childOf(schema, 'additionalProperties');
  if (additional || childOf(schema, PRESERVES)) properties.push(['*', additional]);
  return properties.length > 0
    ? Object.fromEntries(properties.map(([key, field]) => [key, fullestValue(field)]))
    : null;
}

/**
 * `managedFields` with every version that is not kept replaced; undefined if there is none. An entry that names a
 * version which is gone makes every later apply fail.
 */
export function withVersionsReplaced(
  entries: readonly ManagedFieldsEntry[],
  isKept: (apiVersion: string) => boolean,
  replacement: string,
): ManagedFieldsEntry[] | undefined {
  if (entries.every(({ apiVersion = '' }) => isKept(apiVersion))) return undefined;
  const renamed = entries.map((entry) =>
    isKept(entry.apiVersion ?? '') ? entry : { ...entry, apiVersion: replacement },
  );
  // The server keeps one entry for each of these, and would drop the fields of the others.
  const twins = groupBy(renamed, (entry) =>
    [entry.manager, entry.operation, entry.apiVersion, entry.subresource].join(),
  );
  return [...twins.values()].map((group) => ({
    ...group.at(-1),
    fieldsV1: fieldSetOf(group.flatMap(({ fieldsV1 }) => membersOf(fieldsV1))),
  }));
}
