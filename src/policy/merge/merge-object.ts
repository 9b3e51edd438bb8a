import type { Conflicts } from '../../model/bundle.ts';
import { traitsOf } from '../../model/kinds.ts';
import { isCrd, type KubeObject } from '../../model/object.ts';
import { childOf, isEqual, isObject, startsWith, valueAt, withValueAt, without } from '../../util/json.ts';
import type { Json, JsonObject, Path } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import { unresolved } from './conflicts.ts';
import { isMark } from '../fields/content.ts';
import { editsOf, pathIn, pointersOf } from './edits.ts';
import { fieldSetOf, locate, membersOf, reaches } from '../fields/field-set.ts';
import { counterpartsOf } from './list-pairs.ts';
import { mergeValues } from './merge.ts';
import { mutatedFields } from '../fields/mutation.ts';
import { isAppliedBy, managersOf, stringDataKeysOf, type Ownership } from '../fields/ownership.ts';
import { fieldSchema, itemSchema, schemaOf, type Schema } from '../fields/schema.ts';
import { counterpartAt, expand } from '../fields/shapes.ts';
import { withoutFields } from '../fields/take-ownership.ts';

/** A manifest, and the live object as a restore to it would leave it: with defaults, and with what others keep. */
export interface Side {
  declared: KubeObject;
  restored: KubeObject;
}

interface MergeRequest {
  live: KubeObject;
  ownership: Ownership;
  base: Side;
  release: Side;
  /** The pointers that were in conflict before. */
  conflicts: Conflicts;
}

export interface MergedObject {
  /** The live object with the merged content. */
  object: KubeObject;
  /** Pointers to where that differs from the release. */
  edits: string[];
  conflicts: Conflicts;
  /** Those of them that this release has caused. */
  newConflicts: string[];
}

/** The server takes a CRD's versions for one value, and then a printer column would conflict with any new field. */
const VERSIONS_BY_NAME = { 'f:spec': { 'f:versions': { 'k:{"name":""}': {} } } };
const MAPS = ['labels', 'annotations'] as const;
const LISTS = ['finalizers', 'ownerReferences'] as const;

/** Merges a release into a live object. An edit is whatever a restore to the base would undo. */
export function mergeObject(request: MergeRequest): MergedObject {
  const { live, ownership, base, release } = request;
  const schema = [...schemaOf(live, base.restored, release.restored), ...(isCrd(live) ? [VERSIONS_BY_NAME] : [])];
  const declarations = [base.declared, release.declared];
  const contentIn = (side: Side): JsonObject =>
    mergeableContentOf(withoutOthers(withoutFilledIn(side, live, schema), side.declared, ownership), [side.declared]);
  const ours = mergeableContentOf(live, declarations);
  const [old, theirs] = withoutAdmission(request, contentIn(base), ours, contentIn(release), schema);

  const merged = mergeValues(old, ours, theirs, schema);
  const content = merged.value as KubeObject;
  const bare = withoutOthers(content, release.declared, ownership);
  const edits = editsOf(theirs, bare, schema).map((edit) => ({
    ...edit,
    path: pathIn(content, bare, edit.path, schema),
  }));
  // The operator may have moved a list item since, which its place in the base shows.
  const earlier = Object.entries(request.conflicts).map(([pointer, inBase]) => {
    const tokens = parsePointer(pointer)!;
    const moved = inBase ? pathIn(ours, old, parsePointer(inBase)!, schema) : [];
    return pathIn(content, ours, moved.length === tokens.length ? moved : tokens, schema);
  });
  const inRelease = (pointer: string): string => formatPointer(pathIn(theirs, content, parsePointer(pointer)!, schema));
  return {
    object: withContent(live, ours, content),
    edits: pointersOf(edits.map(({ path }) => path)),
    conflicts: Object.fromEntries(
      unresolved([...earlier, ...merged.conflicts], edits).map((pointer) => [pointer, inRelease(pointer)]),
    ),
    newConflicts: unresolved(merged.conflicts, edits),
  };
}

const idOf = (item: Json): Json | undefined => (isObject(item) ? item.uid : item);
const itemsIn = (object: JsonObject, list: string): Json[] => (valueAt(object, ['metadata', list]) ?? []) as Json[];

/** All but the status, and of the metadata what one of the manifests declares. */
export function mergeableContentOf(object: KubeObject, declarations: readonly KubeObject[]): JsonObject {
  const metadata: JsonObject = {};
  for (const map of MAPS) {
    const entries = Object.entries(object.metadata[map] ?? {}).filter(
      ([key]) => !isMark(key) && declarations.some((declared) => childOf(declared.metadata[map], key) !== undefined),
    );
    if (entries.length > 0) metadata[map] = Object.fromEntries(entries);
  }
  for (const list of LISTS) {
    const ids = declarations.flatMap((declared) => itemsIn(declared, list).map(idOf));
    const items = itemsIn(object, list).filter((item) => ids.includes(idOf(item)));
    if (items.length > 0) metadata[list] = items;
  }
  const fields = Object.entries(object).filter(([key]) => !['apiVersion', 'kind', 'metadata', 'status'].includes(key));
  return Object.fromEntries([
    ...(Object.keys(metadata).length > 0 ? [['metadata', metadata] as const] : []),
    ...fields,
  ]);
}

function withContent(live: KubeObject, before: JsonObject, after: JsonObject): KubeObject {
  const metadata = { ...live.metadata };
  for (const map of MAPS) {
    const others = Object.entries(metadata[map] ?? {}).filter(
      ([key]) => valueAt(before, ['metadata', map, key]) === undefined,
    );
    const wanted = valueAt(after, ['metadata', map]) as Record<string, string> | undefined;
    if (metadata[map] ?? wanted) metadata[map] = { ...Object.fromEntries(others), ...wanted };
  }
  for (const list of LISTS) {
    const [old, wanted] = [itemsIn(before, list), itemsIn(after, list)];
    if (!isEqual(old, wanted))
      (metadata as JsonObject)[list] = [...itemsIn(live, list).filter((item) => !old.includes(item)), ...wanted];
  }
  return { ...after, apiVersion: live.apiVersion, kind: live.kind, metadata, status: live.status };
}

/**
 * What a dry run shows, though neither the manifest nor the live object has it: a new default, admission's addition, or
 * a made-up port. The server sets it again where it is due, and the operator has not removed it.
 */
function withoutFilledIn({ declared, restored }: Side, live: KubeObject, schema: Schema): KubeObject {
  function find(
    value: Json | undefined,
    wanted: Json | undefined,
    actual: Json | undefined,
    at: Schema,
    path: Path,
  ): Path[] {
    if (actual === undefined) return wanted === undefined ? [path] : [];
    if (Array.isArray(value) && Array.isArray(actual)) {
      const [inWanted, inActual] = [wanted, actual].map((list) =>
        counterpartsOf(at, value, Array.isArray(list) ? list : []),
      );
      const ofItems = itemSchema(at);
      return value.flatMap((item, i) =>
        find(item, childOf(wanted, inWanted![i]!), actual[inActual![i]!], ofItems, [...path, i]),
      );
    }
    if (!isObject(value) || isEqual(value, actual)) return [];
    return Object.keys(value).flatMap((key) =>
      find(value[key], childOf(wanted, key), childOf(actual, key), fieldSchema(at, key), [...path, key]),
    );
  }
  const allocated = (traitsOf(live).allocated ?? [])
    .flatMap((pointer) => expand(restored, parsePointer(pointer)!))
    .filter((path) => [declared, live].every((other) => counterpartAt(restored, path, other) === undefined));
  // Nor does a restore remove a key that was added through `stringData`.
  const added = stringDataKeysOf(live).filter((key) => childOf(declared.data, key) === undefined);
  const filledIn = find({ ...restored, metadata: undefined, status: undefined }, declared, live, schema, []);
  return without(restored, [...filledIn, ...allocated, ...added.map((key) => ['data', key])]);
}

/** What controllers have added is no edit, as a restore leaves it. Even so, no release may overwrite it. */
function withoutOthers(object: KubeObject, declared: KubeObject, { claims }: Ownership): KubeObject {
  const edited = fieldSetOf(claims.filter(({ standing }) => standing === 'removable').map(({ steps }) => steps));
  const added = claims.filter(
    ({ standing, isFilledIn, isCopied, steps }) =>
      standing === 'kept' && !isFilledIn && !isCopied && !locate(declared, steps) && !reaches(edited, steps),
  );
  return withoutFields(
    object,
    added.map(({ steps }) => steps),
  );
}

/**
 * Admission may answer each dry run differently. Whoever edits a value becomes its manager, so one that nobody has
 * touched since our apply is no edit: the base gets the live value there, and so does a release that left it.
 */
function withoutAdmission(
  { live, ownership, base, release }: MergeRequest,
  old: JsonObject,
  ours: JsonObject,
  theirs: JsonObject,
  schema: Schema,
): [JsonObject, JsonObject] {
  if (!ownership.ours) return [old, theirs];
  const managedFields = live.metadata.managedFields!.filter((entry) => !isAppliedBy(ownership.manager, entry));
  const others = { ...live, metadata: { ...live.metadata, managedFields } };
  const isScalar = (value: Json | undefined): boolean => value !== undefined && typeof value !== 'object';
  const untouched = editsOf(old, ours, schema)
    .map(({ path }) => ({ path, inOld: pathIn(old, ours, path, schema) }))
    .filter(
      ({ path, inOld }) =>
        isScalar(valueAt(ours, path)) && isScalar(valueAt(old, inOld)) && managersOf(others, [path], '').length === 0,
    );
  if (untouched.length === 0) return [old, theirs];

  const applied = membersOf(ownership.ours).map((steps) => locate(live, steps));
  const mutated = mutatedFields(base.declared, old as KubeObject);
  for (const { path, inOld } of untouched) {
    const declared = counterpartAt(live, path, base.declared);
    const isAdmitted = declared === undefined || mutated.some((field) => startsWith(inOld, field));
    const isChanged = declared !== counterpartAt(live, path, release.declared);
    const isApplied = applied.some((field) => field?.length === path.length && startsWith(path, field));
    if (!isAdmitted && !(isApplied && isChanged)) continue;
    old = withValueAt(old, inOld, valueAt(ours, path)!);
    const inTheirs = pathIn(theirs, ours, path, schema);
    if (!isChanged && isScalar(valueAt(theirs, inTheirs))) theirs = withValueAt(theirs, inTheirs, valueAt(ours, path)!);
  }
  return [old, theirs];
}
