import type { Conflicts, Manifest, Withheld } from '../../model/bundle.ts';
import { IGNORE } from '../../model/names.ts';
import { isCrd, isSecret, type KubeObject } from '../../model/object.ts';
import { isEqual, startsWith, without, type Json, type JsonObject, type Path } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import { withAdmittedValues } from '../fields/admission.ts';
import { desiredOf } from '../fields/desired.ts';
import { ignoredTokens, overlay } from '../fields/ignore.ts';
import { partyOf } from '../fields/managers.ts';
import type { Observed } from '../fields/observed.ts';
import { schemaOf, type Schema } from '../fields/schema.ts';
import { expand } from '../fields/shapes.ts';
import { caughtUp } from '../merge/caught-up.ts';
import { conflictsOf, unresolved } from '../merge/conflicts.ts';
import { editsOf, pathIn, pointersOf, withFieldOf } from '../merge/edits.ts';
import { mergeValues } from '../merge/merge.ts';
import { comparedContentOf, declaredContentOf } from './content.ts';
import { editedBase } from './edited.ts';

/** How an object differs from its manifests. Every side is in a manifest's terms, without the server's defaults. */
export interface Comparison {
  /** The manifest that the object last followed. If there is none, the release. */
  base: JsonObject;
  isBaseKnown: boolean;
  /** The base with the operator's edits, which is the object as it is. */
  edited: JsonObject;
  release: JsonObject;
  /** The release with the object's ignored fields, which is what a repair gives. */
  repaired: JsonObject;
  /** The same with the edits. In a conflict, the operator's value stands. */
  merged: JsonObject;
  /** The base with those of the release's changes that the object has. The rest is what it lacks. */
  arrived: JsonObject;
  /** Pointers to the edits in the merged object. */
  edits: string[];
  conflicts: Conflicts;
  /** Those of them that the object's annotation does not list yet. */
  newConflicts: string[];
  /** The release's changes that `ignore` keeps out, and those that a conflict does. */
  withheld: { byIgnore: Withheld[]; byConflict: Withheld[] };
  /** The live content, and what tells its list items apart. */
  live: JsonObject;
  schema: Schema;
}

/** The server takes a CRD's versions for one value, and then a printer column would conflict with any new field. */
const VERSIONS_BY_NAME = { 'f:spec': { 'f:versions': { 'k:{"name":""}': {} } } };

export function compare(observed: Observed, manifest: Manifest): Comparison {
  const { live: object, base: followed } = observed;
  const schema = [...schemaOf(object), ...(isCrd(object) ? [VERSIONS_BY_NAME] : [])];
  const next = declaredBy(manifest, observed);
  const last = followed ? declaredBy({ ...manifest, body: followed.body }, observed) : next;
  const live = comparedContentOf(object, [last, next]);
  const ignored = ignoredTokens(manifest, object);
  const sides = { base: declaredContentOf(last), live, release: declaredContentOf(next) };
  const { base, edited, release } = editedBase(observed, sides, schema, ignored);

  const withIgnored = (content: JsonObject, from: JsonObject): JsonObject =>
    ignored.reduce<Json | undefined>((into, tokens) => overlay(into, from, tokens), content) as JsonObject;
  const merging = mergeValues(base, edited, release, schema);
  const [merged, repaired] = [withIgnored(merging.value as JsonObject, edited), withIgnored(release, edited)];
  const listed = conflictsOf(object, observed.bundleName, observed.entry).own;
  const baseless = listed
    .filter((pointer) => !followed?.withheld.some(({ conflict }) => conflict === pointer))
    .map((pointer) => pathIn(merged, live, parsePointer(pointer)!, schema));
  // Where a conflict's base is lost, the release's whole value is missing.
  const origin = baseless.reduce((into, path) => withFieldOf(edited, into, merged, path, schema), base);
  const arrived = followed ? ((caughtUp(origin, edited, release, schema) ?? {}) as JsonObject) : edited;

  const edits = editsOf(repaired, merged, schema);
  // With no base, nobody knows whose a difference is.
  const found = followed ? merging.conflicts : edits.map(({ path }) => path);

  // Pointers name the fields of the object as it will be, where the server may have list items of its own.
  const stored = withChanges({ edited, live, schema }, merged);
  const pathsIn = (to: JsonObject) => (path: Path) => pathIn(to, merged, path, schema);
  const unsettled = unresolved([...baseless, ...found], edits).map((pointer) => parsePointer(pointer)!);
  const conflicts = Object.fromEntries(
    unsettled.map((path) => [formatPointer(pathsIn(stored)(path)), formatPointer(pathsIn(release)(path))]),
  );
  const latest = followed?.latest ?? last;
  const isFound = (path: Path): boolean => found.some((at) => overlap(at, path));
  const withheldAt = (path: Path, conflict?: string): Withheld[] => {
    const inBase = pathIn(latest, release, path, schema);
    const earlier = followed?.withheld.find(({ field }) => overlap(parsePointer(field)!, inBase));
    const id = earlier?.base ?? followed?.id;
    return id === undefined ? [] : [{ field: formatPointer(path), base: id, conflict }];
  };
  const byIgnore = followed ? editsOf(withIgnored(release, arrived), release, schema) : [];
  return {
    ...{ base, edited, release, repaired, merged, arrived, live, schema, conflicts },
    isBaseKnown: followed !== undefined,
    edits: pointersOf(edits.map(({ path }) => pathsIn(stored)(path))),
    newConflicts: unsettled.filter((path) => !isListed(path)).map((path) => formatPointer(pathsIn(stored)(path))),
    withheld: {
      byIgnore: pointersOf(byIgnore.map(({ path }) => path)).flatMap((field) => withheldAt(parsePointer(field)!)),
      byConflict: unsettled
        .filter(isFound)
        .flatMap((path) => withheldAt(pathsIn(release)(path), formatPointer(pathsIn(stored)(path)))),
    },
  };

  function isListed(path: Path): boolean {
    const inBase = pathIn(latest, merged, path, schema);
    const wasWithheld = followed?.withheld.some((it) => it.conflict && overlap(parsePointer(it.field)!, inBase));
    return wasWithheld || baseless.some((at) => overlap(at, path));
  }
}

/** Whether the object as it is lacks some change of the release. */
export const lacksChanges = ({ arrived, release }: Comparison): boolean => !isEqual(arrived, release);

/** The live content, changed as the manifest `next` differs from the edited one. The server's values stay. */
export function withChanges(
  { edited, live, schema }: Pick<Comparison, 'edited' | 'live' | 'schema'>,
  next: JsonObject,
): JsonObject {
  return (mergeValues(edited, next, live, schema).value ?? {}) as JsonObject;
}

function overlap(left: Path, right: Path): boolean {
  const [one, other] = [left.map(String), right.map(String)];
  return startsWith(one, other) || startsWith(other, one);
}

/** What the manifest asks of this object if nothing is ignored, but for what the bundle leaves to a controller. */
function declaredBy(manifest: Manifest, observed: Observed): KubeObject {
  const { live, ownership } = observed;
  const isControllers = (pointer: string): boolean =>
    expand(live, parsePointer(pointer) ?? []).some((path) =>
      ownership.claims.some(
        (claim) => startsWith(claim.path, path) && ['controller', 'autoscaler'].includes(partyOf(claim.entry)),
      ),
    );
  const whole = { ...manifest, ignore: manifest.ignore.filter(isControllers) };
  const unignored = { ...observed, live: without(live, [['metadata', 'annotations', IGNORE]]) };
  const { content } = withAdmittedValues(desiredOf(whole, unignored), whole, observed);
  // A Secret's type is not stored, and cannot change.
  return isSecret(live) ? { type: live.type, ...content } : content;
}
