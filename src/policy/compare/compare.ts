import type { Conflicts, Manifest, Withheld } from '../../model/bundle.ts';
import { IGNORE } from '../../model/names.ts';
import { isCrd, isSecret, type KubeObject } from '../../model/object.ts';
import { fingerprint, isEqual, startsWith, stringifyJson, valueAt, without } from '../../util/json.ts';
import type { JsonObject, Path } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import { withAdmittedValues } from '../fields/admission.ts';
import { desiredOf } from '../fields/desired.ts';
import { ignoredTokens, withIgnored } from '../fields/ignore.ts';
import { partyOf } from '../fields/managers.ts';
import type { Observed } from '../fields/observed.ts';
import { schemaOf, type Schema } from '../fields/schema.ts';
import { expand, isWithin } from '../fields/shapes.ts';
import { caughtUp } from '../merge/caught-up.ts';
import { conflictsOf, unresolved } from '../merge/conflicts.ts';
import { editsOf, pathIn, pointersOf, withFieldOf } from '../merge/edits.ts';
import type { Place, Side } from '../merge/kind.ts';
import { mergeRelease, mergeValues } from '../merge/merge.ts';
import { heldOf } from './base.ts';
import { comparedContentOf, declaredContentOf } from './content.ts';
import { editedBase } from './edited.ts';
import { mayRunPods, runTheSame } from './what-runs.ts';
import { isBareWord, withheldAfter, withheldBefore } from './withheld.ts';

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
  /** The release's changes that `ignore` or a conflict keeps out of the merged object. */
  withheld: Withheld[];
  /**
   * Set if a conflict is about what a workload runs, so that `merged` must not be written. By pointer, it has a digest
   * of the release's value in each conflict, also in those that are declined.
   */
  held?: Record<string, string>;
  /** The live content, and what tells its list items apart. */
  live: JsonObject;
  schema: Schema;
}

/** Whose value settles conflicts. */
export interface Resolution {
  side: Side;
  /** JSON Pointers into the live object. Undefined: all of them. */
  fields?: readonly string[];
}

/** The server takes a CRD's versions for one value, and then a printer column would conflict with any new field. */
const VERSIONS_BY_NAME = { 'f:spec': { 'f:versions': { 'k:{"name":""}': {} } } };

/** With a `resolution`, the conflicts that it names are settled. */
export function compare(observed: Observed, manifest: Manifest, resolution?: Resolution): Comparison {
  const { live: object, base: followed } = observed;
  const schema = [...schemaOf(object), ...(isCrd(object) ? [VERSIONS_BY_NAME] : [])];
  const ignored = ignoredTokens(manifest, object);
  const next = declaredBy(manifest, observed);
  const last = followed ? declaredBy({ ...manifest, body: followed.body }, observed) : next;
  const live = comparedContentOf(object, [last, next]);
  const sides = { base: declaredContentOf(last), live, release: declaredContentOf(next) };
  const { base, edited, release } = editedBase(observed, sides, schema, ignored);

  const merging = mergeRelease([base, edited, release], schema, {
    take: resolution && takeOf(resolution, { edited, live, schema }),
  });
  const { own, others } = conflictsOf(object, observed.bundleName, observed.entry);
  const wasHeld = (followed && heldOf(observed, manifest.mode)) ?? {};
  const withNoBase = own.filter(
    (pointer) => !(pointer in wasHeld) && !followed?.withheld.some(({ conflict }) => conflict === pointer),
  );
  // The merge sees no conflict in these, and so cannot settle them.
  const settled = resolution ? withNoBase.filter((pointer) => resolution.fields?.includes(pointer) ?? true) : [];
  const taken = (resolution?.side === 'theirs' ? settled : []).reduce(
    (into, pointer) => withFieldOf(release, into, live, parsePointer(pointer)!, schema),
    merging.value,
  );
  const merged = withIgnored(taken, edited, ignored);
  const repaired = withIgnored(release, edited, ignored);
  const edits = editsOf(repaired, merged, schema);

  const pointerIn = (side: JsonObject, path: Path): string => formatPointer(pathIn(side, merged, path, schema));
  const inLive = (path: Path): string => pointerIn(live, path);
  // A flag's value may pass for another flag's that has moved, and then no edit is found at it.
  const atValues = merging.conflicts.filter(
    (path) => isBareWord(merged, path) && !ignored.some((it) => isWithin(path, it)),
  );
  const differing = [...edits, ...atValues.map((path) => ({ path }))];
  // With no base, nobody knows whose a difference is. It stays a conflict until it goes, or the operator says so.
  const all = unresolved(followed ? merging.conflicts : edits.map(({ path }) => path), differing);
  const baseless = withNoBase
    .filter((pointer) => !settled.includes(pointer))
    .map((pointer) => pathIn(merged, live, parsePointer(pointer)!, schema));

  // The base of a held workload has not moved, so only the digest tells which change the operator has declined.
  const digestAt = (pointer: string): string => {
    const paths = all.filter((path) => inLive(path) === pointer);
    return fingerprint(stringifyJson(paths.map((path) => valueAt(release, pathIn(release, merged, path, schema)))));
  };
  const declined = Object.keys(wasHeld).filter(
    (pointer) => ![...own, ...others].includes(pointer) && wasHeld[pointer] === digestAt(pointer),
  );
  const open = declined.length > 0 ? all.filter((path) => !declined.includes(inLive(path))) : all;
  /** The merged object, had the release won each conflict that is still open. */
  const yielded = (): JsonObject => {
    const resolutions: Resolution[] = [
      ...(resolution ? [resolution] : []),
      { side: 'theirs', fields: open.map(inLive) },
      { side: 'ours', fields: declined },
    ];
    const takes = resolutions.map((it) => takeOf(it, { edited, live, schema }));
    const take: Place['take'] = (path) => takes.map((it) => it(path)).find((side) => side) ?? 'theirs';
    const { value } = mergeRelease([base, edited, release], schema, { take });
    const whole = baseless.reduce((into, path) => withFieldOf(release, into, merged, path, schema), value);
    return withIgnored(whole, edited, ignored);
  };
  const isMoving = followed !== undefined && followed.id !== manifest.fingerprint;
  const isHeld = isMoving && open.length + baseless.length > 0 && mayRunPods(object) && !runTheSame(merged, yielded());

  // The server may have list items of its own, so each pointer is given for the object as it will be.
  const stored = isHeld ? live : withChanges({ edited, live, schema }, merged);
  const conflictsAt = (paths: Path[]): Conflicts =>
    Object.fromEntries(paths.map((path) => [pointerIn(stored, path), pointerIn(release, path)]));
  const found = conflictsAt(open);
  const lasting = conflictsAt(unresolved(baseless, differing));
  const known = conflictsAt(open.filter((path) => own.includes(inLive(path)) && inLive(path) in wasHeld));
  const isNew = (pointer: string): boolean =>
    !(pointer in lasting || pointer in known) &&
    !(followed && withheldBefore(followed, release, found[pointer]!, schema)?.conflict);

  const origin = baseless.reduce((into, path) => withFieldOf(edited, into, merged, path, schema), base);
  let caught: JsonObject | undefined;
  const arrived = (): JsonObject =>
    (caught ??= followed ? ((caughtUp(origin, edited, release, schema) ?? {}) as JsonObject) : edited);
  const withoutIgnored = ignored.length > 0 ? withIgnored(release, arrived(), ignored) : release;
  const keptOut = editsOf(withoutIgnored, release, schema).map(({ path }) => path);
  // A conflict that has no base gets none now, or it would pass for settled once a release takes its change back.
  const based = Object.fromEntries(Object.entries(found).filter(([pointer]) => !(pointer in lasting)));
  return {
    ...{ base, edited, release, repaired, merged, live, schema },
    // It takes three more merges, and a write does without it.
    get arrived() {
      return arrived();
    },
    isBaseKnown: followed !== undefined,
    edits: pointersOf(edits.map(({ path }) => pathIn(stored, merged, path, schema))),
    conflicts: { ...lasting, ...found },
    newConflicts: Object.keys(found).filter(isNew),
    withheld: followed ? withheldAfter(followed, release, pointersOf(keptOut), based, schema) : [],
    ...(isHeld && {
      // What a resolution declines has a digest only in the comparison without it.
      held:
        (resolution && compare(observed, manifest).held) ??
        Object.fromEntries([...Object.keys(based), ...declined].sort().map((it) => [it, digestAt(it)])),
      // Each field keeps the base that it has, and `held` tells what is declined.
      withheld: followed.withheld.map(({ field, base: id }) => ({ field, base: id })),
    }),
  };
}

function takeOf(
  { side, fields }: Resolution,
  { edited, live, schema }: Pick<Comparison, 'edited' | 'live' | 'schema'>,
): Place['take'] {
  const named = fields?.map((pointer) => pathIn(edited, live, parsePointer(pointer)!, schema));
  return (path) => (!named || named.some((field) => startsWith(path, field)) ? side : undefined);
}

/** Whether the object as it is lacks some change of the release. */
export const lacksChanges = ({ arrived, release }: Comparison): boolean => !isEqual(arrived, release);

/** The live content, changed as the manifest `next` differs from the edited one. The server's values stay. */
export function withChanges(
  { edited, live, schema }: Pick<Comparison, 'edited' | 'live' | 'schema'>,
  next: JsonObject,
): JsonObject {
  return (mergeValues([edited, next, live], schema).value ?? {}) as JsonObject;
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
