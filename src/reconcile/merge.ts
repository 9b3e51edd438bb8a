import type { Conflicts, Entry } from '../model/bundle.ts';
import { CONFLICTS, SWITCH } from '../model/names.ts';
import { isCrd, type KubeObject } from '../model/object.ts';
import { redactMessage } from '../observe/redact.ts';
import { appliedFields, baseIdOf, withUneditedKeysHeld } from '../policy/merge/base.ts';
import { conflictsOf } from '../policy/merge/conflicts.ts';
import { mergedFingerprint } from '../policy/fields/content.ts';
import type { Decision } from '../policy/decide.ts';
import { withBaseAsItIs } from '../policy/merge/decide-merge.ts';
import { reaches } from '../policy/fields/field-set.ts';
import { marked } from '../policy/fields/marks.ts';
import { mergeableContentOf, mergeObject, type MergedObject, type Side } from '../policy/merge/merge-object.ts';
import { mutatedFields } from '../policy/fields/mutation.ts';
import { overridableOf } from '../policy/fields/overridable.ts';
import { managersOf, stringDataKeysOf, surveyOwnership, withCopiedAsEdits } from '../policy/fields/ownership.ts';
import { droppedVersions } from '../policy/storage.ts';
import * as clock from '../util/clock.ts';
import { unique } from '../util/collections.ts';
import { isEmpty, isEqual } from '../util/json.ts';
import { countOf } from '../util/text.ts';
import { findBase, isRefusal, type Base } from './base.ts';
import { mayLoseFields } from './crd.ts';
import { newEntry, withDifferences } from './entry.ts';
import { follow } from './follow.ts';
import { setMarks } from './marks.ts';
import { checkBackends } from './needs.ts';
import type { Attempt } from './request.ts';
import { masked, resultOf, withEvidence, type Result } from './result.ts';
import { sidesOf } from './sides.ts';

type Merge = Extract<Decision, { action: 'merge' }>;

// What made the server refuse may be a policy, which can change at any time.
const RETRY_REFUSED_MS = 300_000;

/** Takes a release in around the operator's edits. An object that turns out to have none is updated like any other. */
export async function merge(attempt: Attempt, decision: Merge): Promise<Result> {
  const { manifest, entry, memo } = attempt;
  const { live, ownership } = decision;
  if (decision.isAsMerged) return keepMerged(attempt, decision, entry!);
  const refused = memo.refusedMerge;
  const isRefusedStill =
    refused &&
    clock.now() - refused.at < RETRY_REFUSED_MS &&
    refused.content === mergedFingerprint(live, manifest, ownership, refused.edits);
  if (isRefusedStill) return leaveAsItIs(attempt, decision, refused);

  const base = await findBase(attempt, decision);
  const target = { ...decision, ownership: withCopiedAsEdits(ownership) };
  const known = base && (await sidesOf(attempt, target, base));
  const hasBase = known !== undefined;
  if (!hasBase && isUnedited(attempt, decision)) return follow(attempt, { ...decision, action: 'update' }, undefined);

  const { previewed, ...sides } = known ?? (await sidesOf(attempt, target, undefined))!;
  const { release } = sides;
  const conflicts = conflictsWithPlaces(attempt, live, entry?.manifest === base?.id);
  const request = { live, ownership: target.ownership, conflicts, ...sides };
  const merged = mergeObject(request);
  if (merged.edits.length === 0) {
    const drift = holdsAll(attempt, decision, release) ? decision.drift : 'likely';
    return follow(attempt, { ...decision, action: 'update', isEdited: false, drift }, previewed);
  }

  const obstacle = await findObstacle(attempt, live, merged.object);
  const written = obstacle ?? (await write(attempt, decision, merged));
  if (typeof written === 'string') {
    const { edits } = mergeObject({ ...request, release: request.base });
    const content = mergedFingerprint(live, manifest, ownership, edits);
    return leaveAsItIs(attempt, decision, { content, at: clock.now(), edits, reason: written });
  }
  const declarations = [request.base.declared, release.declared];
  const [before, after] = [live, written].map((object) => mergeableContentOf(object, declarations));
  const isUpdated = !isEqual(before, after);
  // An object that the bundle never kept has missed nothing.
  const hasMissedRelease = !hasBase && entry?.manifest !== undefined;
  const found = { edits: merged.edits, conflicts: Object.keys(merged.conflicts) };
  const result = resultOf(manifest, isUpdated ? 'updated' : 'unchanged', explain(found, isUpdated, hasMissedRelease), {
    ...found,
    newConflicts: merged.newConflicts,
    hasMissedRelease,
    uid: live.metadata.uid,
    entry: entryOf(attempt, decision, written, merged, base),
    change: isUpdated ? masked(live, { before, after }) : undefined,
  });
  if (merged.newConflicts.length > 0) {
    const evidence = { type: 'conflict', live, merged, release: release.restored } as const;
    result.change = withEvidence(result.change, evidence);
  }
  return withDifferences(result, decision.desired.prevailing, []);
}

function conflictsWithPlaces({ bundleName, entry }: Attempt, live: KubeObject, isEntryCurrent: boolean): Conflicts {
  const places = (isEntryCurrent && entry?.conflicts) || {};
  return Object.fromEntries(
    conflictsOf(live, bundleName, entry).own.map((pointer) => [pointer, places[pointer] ?? '']),
  );
}

async function keepMerged(attempt: Attempt, decision: Merge, entry: Entry): Promise<Result> {
  const { manifest } = attempt;
  const conflicts = conflictsWithPlaces(attempt, decision.live, true);
  const { memo } = await setMarks(attempt, { ...decision, marks: withBaseAsItIs(decision.marks) });
  const found = { edits: entry.edits!, conflicts: Object.keys(conflicts) };
  const result = resultOf(manifest, 'unchanged', explain(found, false, false), {
    ...found,
    memo,
    uid: entry.uid,
    entry: {
      ...entry,
      ...newEntry(manifest, entry),
      ...conflictFields(conflicts, entry.conflictBase),
      operatorOwned: false,
    },
  });
  return withDifferences(result, decision.desired.prevailing, []);
}

/** For a merge that was refused. The base is not advanced, so that a later try still merges the release. */
async function leaveAsItIs(
  attempt: Attempt,
  decision: Merge,
  refusedMerge: NonNullable<Attempt['memo']['refusedMerge']>,
): Promise<Result> {
  const { bundleName, manifest, entry } = attempt;
  const marks = withBaseAsItIs(decision.marks);
  const { live, memo } = await setMarks(attempt, { ...decision, marks });
  return resultOf(manifest, 'operator-owned', refusedMerge.reason, {
    uid: live.metadata.uid,
    edits: refusedMerge.edits,
    hasMissedRelease: true,
    memo: { ...memo, refusedMerge },
    conflicts: conflictsOf(live, bundleName, entry).own,
    entry: {
      ...(entry ?? newEntry(manifest)),
      tier: manifest.tier,
      uid: live.metadata.uid,
      manifest: baseIdOf(live, bundleName, manifest.mode, entry),
    },
  });
}

/** By the inventory's fingerprint, which leaves out the declared fields that only others manage. */
function isUnedited({ entry }: Attempt, { live, desired, ownership, isEdited }: Merge): boolean {
  const overwritten = managersOf(live, mutatedFields(desired.content, live), ownership.manager);
  return entry?.content !== undefined && !isEdited && overwritten.length + stringDataKeysOf(live).length === 0;
}

/** The fingerprint of an unedited object covers only the labels and Secret values that we hold by an apply. */
function holdsAll({ bundleName, manifest }: Attempt, { ownership }: Merge, release: Side): boolean {
  const { ours } = surveyOwnership(release.restored, bundleName, manifest);
  return appliedFields(ours).every((steps) => reaches(ownership.ours, steps));
}

/** Refuses a merge that drops CRD versions: the migration would also drop the versions that the operator added. */
async function findObstacle(
  { manifest, cluster }: Attempt,
  live: KubeObject,
  merged: KubeObject,
): Promise<string | undefined> {
  if (!isCrd(manifest)) return undefined;
  const dropped = droppedVersions(merged, live).map(({ name }) => name);
  if (dropped.length > 0)
    return `the release drops ${dropped.join(', ')}, and a CRD with edits is not migrated: set ${SWITCH}=true, and edit it again afterwards`;
  if (mayLoseFields(live, merged)) await cluster.checkNoLoss(live, merged);
  return undefined;
}

/** One write has the content, the base and the conflicts. Gives the reason if the server refuses it. */
async function write(attempt: Attempt, decision: Merge, merged: MergedObject): Promise<KubeObject | string> {
  const { bundleName, manifest, entry, client, needs } = attempt;
  const { live, ownership } = decision;
  const conflicts =
    unique([...conflictsOf(live, bundleName, entry).others, ...Object.keys(merged.conflicts)]).join(',') || null;
  const target = {
    ...decision,
    marks: { ...decision.marks, annotations: { ...decision.marks.annotations, [CONFLICTS]: conflicts } },
  };
  const wanted = withUneditedKeysHeld(merged.object, manifest.body, ownership.manager);
  if (isEqual(wanted, live)) return (await setMarks(attempt, target)).live;
  checkBackends(needs, 'update');
  return client.patch(live, marked(wanted, target.marks, ownership.manager, manifest.body)).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    return `left as it is, as the server refuses the release merged with its edits: ${redactMessage(error.message, [manifest.body, live])}`;
  });
}

function entryOf(
  attempt: Attempt,
  decision: Merge,
  live: KubeObject,
  merged: MergedObject,
  base: Base | undefined,
): Entry {
  const { bundleName, manifest, entry } = attempt;
  const hasOlderConflicts = conflictsOf(decision.live, bundleName, entry).own.length > 0;
  // Another instance may have just merged it, and then the entry still names the base from before.
  const unrecorded = entry?.manifest === manifest.fingerprint ? undefined : entry?.manifest;
  return {
    ...newEntry(manifest, entry),
    ...conflictFields(merged.conflicts, hasOlderConflicts ? (entry?.conflictBase ?? unrecorded) : base?.id),
    uid: live.metadata.uid,
    manifest: manifest.fingerprint,
    content: mergedFingerprint(live, manifest, surveyOwnership(live, bundleName, manifest), merged.edits),
    overridable: overridableOf(manifest, live, decision.desired.prevailing),
    values: entry?.values,
    edits: merged.edits,
  };
}

function conflictFields(conflicts: Conflicts, conflictBase: string | undefined): Partial<Entry> {
  return !isEmpty(conflicts) ? { conflicts, conflictBase } : { conflicts: undefined, conflictBase: undefined };
}

function explain(
  { edits, conflicts }: { edits: string[]; conflicts: string[] },
  isUpdated: boolean,
  hasMissedRelease: boolean,
): string {
  if (hasMissedRelease)
    return `the manifest that it last followed is not stored, so what differs from this one is kept, as ${countOf(edits.length, 'edit')}`;
  const kept = `${isUpdated ? 'merged the release around' : 'matches the bundle, but for'} ${countOf(edits.length, 'edit')}`;
  return conflicts.length > 0 ? `${kept}; in conflict: ${conflicts.join(', ')}` : kept;
}
