import type { Entry, Manifest, StoredManifest } from '../../model/bundle.ts';
import { IGNORE } from '../../model/names.ts';
import { isSecret, keyOf, type Autoscaler, type KubeObject } from '../../model/object.ts';
import { childOf, isEqual, isObject, setKey, startsWith, valueAt, without, type Value } from '../../util/json.ts';
import { withValueAt, type Json, type JsonObject, type Path } from '../../util/json.ts';
import { parsePointer } from '../../util/pointer.ts';
import { baseBodyOf, SECRET_MAPS } from './base.ts';
import { caughtUp } from './caught-up.ts';
import { desiredOf } from '../fields/desired.ts';
import { editsOf, pointersOf } from './edits.ts';
import { ignoredTokens } from '../fields/ignore.ts';
import { counterpartsOf } from './list-pairs.ts';
import { restoreLocally } from '../predict/local-restore.ts';
import { partyOf } from '../fields/managers.ts';
import { mergeableContentOf } from './merge-object.ts';
import { managersOf, type Claim, type Ownership } from '../fields/ownership.ts';
import { overlaps, unconfirmedFields, type Tokens } from './provenance.ts';
import { fieldSchema, itemSchema, schemaOf, type Schema } from '../fields/schema.ts';
import { expand, isWithin } from '../fields/shapes.ts';

/** Tells an object's edits from what it lacks of the bundle, by the stored manifests alone. */

export interface Subject {
  entry: Entry;
  live: KubeObject;
  ownership: Ownership;
  autoscaler: Autoscaler;
  crd?: KubeObject;
}

/** A stored manifest, under the ID that names it as a base. */
export interface Version extends StoredManifest {
  id: string;
}

export const asVersion = (stored: StoredManifest): Version => ({ ...stored, id: stored.fingerprint });

interface Versions {
  release: Version;
  /** Absent if there is none, or it is not stored. */
  base?: Version;
  /** The base from before the conflicts. */
  conflictBase?: Version;
}

export interface Comparison {
  edits: { before: JsonObject; after: JsonObject };
  missing: { before: JsonObject; after: JsonObject };
}

export interface Addition {
  /** A JSON Pointer. */
  field: string;
  manager: string;
}

/** No Secret can have this value. */
const NOT_STORED = '(not stored)';

/** A stored manifest as the entry's object would be kept by it. */
export function manifestOf(entry: Entry, { body, fingerprint, mode, ignore }: StoredManifest): Manifest {
  const { apiVersion, kind, namespace, name, tier } = entry;
  return {
    apiVersion,
    kind,
    namespace,
    name,
    tier,
    key: keyOf(entry),
    fingerprint,
    mode,
    ignore,
    source: '',
    recreate: false,
    createdAsOperators: false,
    shipsMerge: false,
    body: { ...body, metadata: { ...body.metadata, namespace: namespace || undefined } },
  };
}

/** Pointers to what a restore to the base would undo. */
export function editedFields(subject: Subject, base: Version): string[] {
  const { entry, live, ownership, crd } = subject;
  const declared = desiredOf(usable(subject, base), subject).content;
  const unconfirmed = unconfirmedFor(subject, base);
  const restored = restoreLocally({ live, ownership, crd, unconfirmed, declared, followed: declared });
  const [before, after] = [restored, live].map((object) => mergeableContentOf(object, [declared]));
  const ignored = ignoredTokens(entry, live);
  const paths = editsOf(before, after, schemaOf(live)).map(({ path }) => path);
  return pointersOf(paths.filter((path) => !ignored.some((tokens) => isWithin(path, tokens))));
}

/** Undefined if the object is as the release has it. Ignored fields are compared like any others. */
export function compare(subject: Subject, versions: Versions, conflicts: readonly string[]): Comparison | undefined {
  const { entry, live, ownership, crd } = subject;
  const base = versions.base ?? versions.release;
  const followed = declaredBy(subject, base);
  const declared = declaredBy(subject, versions.release);
  const earlier = versions.conflictBase && declaredBy(subject, versions.conflictBase);
  const declarations = [followed, declared, earlier ?? followed];
  const unconfirmed = versions.base && unconfirmedFor(subject, base);
  const restoredTo = (content: KubeObject, isCarriedOver: (path: Path) => boolean): JsonObject =>
    mergeableContentOf(
      restoreLocally({ live, ownership, crd, unconfirmed, followed, declared: content, isCarriedOver }),
      declarations,
    );

  // We write an ignored field as we find it. If nobody else has written it, it is an earlier release's, and no edit.
  const ignored = ignoredTokens({ ...entry, ignore: versions.release.ignore }, live);
  const isIgnored = (path: Path): boolean => ignored.some((tokens) => overlaps(path, tokens));
  const isEditedToo = (path: Path): boolean =>
    isIgnored(path) && ownership.claims.some((claim) => startsWith(claim.path, path));
  const isBaseLost = !versions.base && !isSecret(live);
  const release = restoredTo(declared, (path) => isBaseLost || isIgnored(path));
  const present = mergeableContentOf(live, declarations);
  if (isEqual(present, release)) return undefined;

  // In a conflict the base has moved on, although the field has not.
  const schema = schemaOf(live);
  const old = restoredTo(followed, isEditedToo);
  const atConflicts = (from: JsonObject): JsonObject =>
    conflicts.reduce<Value>(
      (into, pointer) => graft(into, from, present, parsePointer(pointer)!, schema),
      old,
    ) as JsonObject;
  const origin = earlier && atConflicts(restoredTo(earlier, isEditedToo));
  const had = caughtUp(origin ?? atConflicts(present), present, release, schema);
  return {
    edits: { before: origin ?? old, after: present },
    missing: { before: (had ?? {}) as JsonObject, after: release },
  };
}

/** The same object, as if what stays only because of its field manager were an edit like any other. */
export function withAdditionsAsEdits(subject: Subject): Subject {
  const { entry, ownership } = subject;
  if (ownership.mode !== 'default') return subject;
  const claims = ownership.claims.map((claim): Claim =>
    claim.standing === 'kept' && !claim.isFilledIn && !claim.isCopied ? { ...claim, standing: 'removable' } : claim,
  );
  // The recorded fingerprints leave those additions out.
  const unrecorded = { ...entry, content: undefined, restored: undefined, sets: undefined };
  return { ...subject, entry: unrecorded, ownership: { ...ownership, claims } };
}

/** What others have added to the object, and a repair leaves in it. */
export function additionsTo(subject: Subject, base: Version): Addition[] {
  const { live, ownership, entry } = subject;
  const edits = editedFields(subject, base);
  return editedFields(withAdditionsAsEdits(subject), base)
    .filter((field) => !edits.includes(field))
    .flatMap((field) => {
      const paths = expand(live, parsePointer(field)!);
      const isAt = ({ path }: Claim): boolean => paths.some((at) => startsWith(path, at) || startsWith(at, path));
      const managers = managersOf(live, paths, ownership.manager);
      // Once we have written a set, the server no longer knows who added to it.
      const isInSet = entry.sets !== undefined && paths.some((path) => typeof path.at(-1) === 'number');
      const isKept = ownership.claims.some((claim) => claim.standing === 'kept' && isAt(claim));
      return isKept || isInSet ? [{ field, manager: managers.join(', ') || 'a controller' }] : [];
    });
}

/** Whether the release has changed an ignored field since `base`, and the object has some other value there. */
export function lacksIgnoredChange(subject: Subject, release: Version, base: Version): boolean {
  const { entry, live } = subject;
  const comparison = compare(subject, { release, base }, []);
  if (!comparison) return false;
  const ignored = ignoredTokens({ ...entry, ignore: release.ignore }, live);
  const { before, after } = comparison.missing;
  return ignored.some((tokens) => !isEqual(valuesAt(before, tokens), valuesAt(after, tokens)));
}

const valuesAt = (object: JsonObject, tokens: Tokens): Json =>
  expand(object, tokens).map((path) => valueAt(object, path) ?? null);

function unconfirmedFor({ entry, live, ownership }: Subject, base: Version): Tokens[] | undefined {
  return entry.manifest === base.id ? unconfirmedFields(entry, live, ownership) : undefined;
}

function usable({ entry, live, ownership }: Subject, version: Version): Manifest {
  const manifest = manifestOf(entry, version);
  const inLiveVersion = { body: { ...manifest.body, apiVersion: live.apiVersion } };
  let body = baseBodyOf(manifest.body, version.id, inLiveVersion, live, ownership);
  if (!isSecret(live)) return { ...manifest, body };

  // The type is not stored, and cannot change.
  body = { ...body, type: live.type };
  const isCopied =
    !live.metadata.managedFields || (!ownership.ours && ownership.claims.some((claim) => claim.isCopied));
  // A key that another has written counts as changed, unless that was only a copy, as from a backup.
  const isWritten = (path: Path): boolean =>
    ownership.claims.some((claim) => !claim.isCopied && isEqual([...claim.path], [...path]));
  for (const map of SECRET_MAPS) {
    for (const [key, value] of Object.entries(valueAt(body, map) ?? {})) {
      const path = [...map, key];
      const actual = valueAt(live, path);
      if (value !== '' || actual === '') continue;
      body = withValueAt(body, path, (isCopied && !isWritten(path) ? actual : undefined) ?? NOT_STORED);
    }
  }
  return { ...manifest, body };
}

/** As if nothing were ignored, but for what the bundle itself leaves to a controller. */
function declaredBy(subject: Subject, version: Version): KubeObject {
  const { live, ownership } = subject;
  const isControllers = (pointer: string): boolean =>
    expand(live, parsePointer(pointer) ?? []).some((path) =>
      ownership.claims.some(
        (claim) => startsWith(claim.path, path) && ['controller', 'autoscaler'].includes(partyOf(claim.entry)),
      ),
    );
  const manifest = { ...usable(subject, version), ignore: version.ignore.filter(isControllers) };
  return desiredOf(manifest, { ...subject, live: without(live, [['metadata', 'annotations', IGNORE]]) }).content;
}

/** `into`, with what `from` has where the tokens lead in `live`, but for the changes from there that `live` has too. */
function graft(into: Value, from: Value, live: Value, [token, ...rest]: Tokens, schema: Schema): Value {
  if (token === undefined || into === undefined || from === undefined) return caughtUp(from, live, into, schema);
  if (Array.isArray(into) && Array.isArray(from) && Array.isArray(live)) {
    const index = Number(token);
    if (live[index] === undefined) return into;
    const [at, origin] = [into, from].map((list) => counterpartsOf(schema, list, live).indexOf(index)) as [
      number,
      number,
    ];
    const item = graft(into[at], from[origin], live[index], rest, itemSchema(schema));
    return into.toSpliced(at < 0 ? index : at, at < 0 ? 0 : 1, ...(item === undefined ? [] : [item]));
  }
  if (!isObject(into) || !isObject(from)) return into;
  const [own, other, actual] = [into, from, live].map((side) => childOf(side, token));
  const child = graft(own, other, actual, rest, fieldSchema(schema, token));
  const result = { ...into };
  if (child === undefined) delete result[token];
  else setKey(result, token, child);
  return result;
}
