import { isRefusal } from '../kube/api-error.ts';
import type { Entry } from '../model/bundle.ts';
import { BASE, CONFLICTS, SWITCH } from '../model/names.ts';
import { isCrd, type KubeObject } from '../model/object.ts';
import { describeConflicts } from '../model/outcome.ts';
import { redactMessage } from '../observe/redact.ts';
import { baseIdFor } from '../policy/compare/base.ts';
import { comparedContentOf, withContent } from '../policy/compare/content.ts';
import { joinServerValues, serverValuesOf } from '../policy/compare/server-values.ts';
import type { Decision } from '../policy/decide.ts';
import { mergedFingerprint } from '../policy/fields/content.ts';
import type { Observed } from '../policy/fields/observed.ts';
import { overridableOf } from '../policy/fields/overridable.ts';
import { parseManagedFields } from '../policy/fields/ownership.ts';
import { conflictsOf } from '../policy/merge/conflicts.ts';
import { droppedVersions } from '../policy/storage.ts';
import * as clock from '../util/clock.ts';
import { isEmpty, isEqual } from '../util/json.ts';
import { countOf } from '../util/text.ts';
import { mayLoseFields } from './crd.ts';
import { newEntry, withDifferences } from './entry.ts';
import { setMarks } from './marks.ts';
import { checkBackends } from './needs.ts';
import type { Attempt } from './request.ts';
import { masked, resultOf, withHistoryInput, type RefusedMerge, type Result } from './result.ts';

type Merge = Extract<Decision, { action: 'merge' }>;

// What made the server refuse may be a policy, which can change at any time.
const RETRY_REFUSED_MS = 300_000;

/** The last refusal, if neither the object has changed since nor much time has passed. */
export function refusalInForce({ manifest, memo }: Attempt, { live, ownership }: Observed): RefusedMerge | undefined {
  const refused = memo.refusedMerge;
  const isRecent = refused && clock.now() - refused.at < RETRY_REFUSED_MS;
  const isSame = isRecent && refused.content === mergedFingerprint(live, manifest, ownership, refused.comparison.edits);
  return isSame ? refused : undefined;
}

/** Writes the release with the operator's edits in it. One write has the content, the base and the conflicts. */
export async function merge(attempt: Attempt, decision: Merge): Promise<Result> {
  const { manifest } = attempt;
  const { live, ownership, comparison } = decision;
  const refused = refusalInForce(attempt, decision);
  if (refused) return leaveRefused(attempt, decision, refused);
  if (!comparison || isEqual(comparison.edited, comparison.merged)) {
    const { live: marked, memo } = await setMarks(attempt, decision);
    return { ...resultOfMerge(attempt, decision, marked, false), memo };
  }
  const written = (await findObstacle(attempt, decision)) ?? (await write(attempt, decision));
  if (typeof written !== 'string') return resultOfMerge(attempt, decision, written, true);
  const content = mergedFingerprint(live, manifest, ownership, comparison.edits);
  return leaveRefused(attempt, decision, { content, at: clock.now(), comparison, reason: written });
}

/** Refuses a merge that drops CRD versions: the migration would also drop the versions that the operator added. */
async function findObstacle({ manifest, cluster }: Attempt, { live, desired }: Merge): Promise<string | undefined> {
  if (!isCrd(manifest)) return undefined;
  const dropped = droppedVersions(desired.content, live).map(({ name }) => name);
  if (dropped.length > 0)
    return `the release drops ${dropped.join(', ')}, and a CRD with edits is not migrated: set ${SWITCH}=true, and edit it again afterwards`;
  if (mayLoseFields(live, desired.content)) await cluster.checkNoLoss(live, desired.content);
  return undefined;
}

/** Gives the reason if the server refuses it. */
function write({ manifest, client, needs }: Attempt, decision: Merge): Promise<KubeObject | string> {
  checkBackends(needs, 'update');
  return client
    .repair(decision, () => {})
    .catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      const message = redactMessage(error.message, [manifest.body, decision.live]);
      return `left as it is, as the server refuses the release merged with its edits: ${message}`;
    });
}

export function resultOfMerge(attempt: Attempt, decision: Merge, written: KubeObject, isApplied: boolean): Result {
  const { manifest } = attempt;
  const { live, desired, comparison, edits } = decision;
  const manifests = [desired.content, withContent(desired.content, comparison?.base ?? {})];
  const [before, after] = isApplied ? [live, written].map((object) => comparedContentOf(object, manifests)) : [];
  const isUpdated = !isEqual(before, after);
  const newConflicts = comparison?.newConflicts ?? [];
  const change = isUpdated ? masked(live, { before, after }) : undefined;
  const result = resultOf(manifest, isUpdated ? 'updated' : 'unchanged', explain(decision, isUpdated), {
    ...{ edits, conflicts: Object.keys(decision.conflicts), newConflicts },
    hasMissedRelease: comparison?.isBaseKnown === false,
    uid: live.metadata.uid,
    entry: entryOf(attempt, decision, written, isApplied),
    change:
      comparison && newConflicts.length > 0
        ? withHistoryInput(change, { type: 'conflict', live, written, comparison })
        : change,
  });
  return withDifferences(result, desired.prevailing, []);
}

function entryOf(
  { bundleName, manifest, entry }: Attempt,
  decision: Merge,
  live: KubeObject,
  isApplied: boolean,
): Entry {
  const { desired, edits, conflicts, comparison, serverValues } = decision;
  const noted = { ...newEntry(manifest, entry), conflicts: isEmpty(conflicts) ? undefined : conflicts };
  if (!comparison) return { ...entry, ...noted, operatorOwned: false };
  const ownership = parseManagedFields(live, bundleName, manifest);
  // An edit may hide a default, which is the server's again once the edit is gone.
  const learnt = isApplied
    ? joinServerValues(serverValuesOf(desired.content, live, ownership), serverValues)
    : serverValues;
  return {
    ...noted,
    ...desired.record,
    uid: live.metadata.uid,
    manifest: manifest.fingerprint,
    content: mergedFingerprint(live, manifest, ownership, edits),
    overridable: overridableOf(manifest, live, desired.prevailing),
    serverValues: learnt,
    values: entry?.values,
    edits,
  };
}

/** The base is not advanced, so that a later try still merges the release. */
async function leaveRefused(attempt: Attempt, decision: Merge, refusedMerge: RefusedMerge): Promise<Result> {
  const { bundleName, manifest, entry } = attempt;
  const kept = Object.entries(decision.marks.annotations).filter(([key]) => key !== CONFLICTS && !key.startsWith(BASE));
  const marks = { ...decision.marks, annotations: Object.fromEntries(kept) };
  const { live, memo } = await setMarks(attempt, { ...decision, marks });
  const { uid } = live.metadata;
  return resultOf(manifest, 'operator-owned', refusedMerge.reason, {
    uid,
    edits: decision.edits,
    conflicts: conflictsOf(live, bundleName, entry).own,
    behindBecause: 'conflict',
    hasMissedRelease: true,
    memo: { ...memo, refusedMerge },
    entry: { ...(entry ?? newEntry(manifest)), tier: manifest.tier, uid, manifest: baseIdFor(decision, manifest) },
  });
}

function explain({ edits, conflicts, comparison, behind }: Merge, isUpdated: boolean): string {
  const inConflict = describeConflicts(Object.keys(conflicts));
  if (comparison?.isBaseKnown === false)
    return `the manifest that it last followed is not stored, so what differs from this one stays${inConflict}`;
  const lead = isUpdated ? 'merged the release around' : behind ? 'keeps' : 'matches the bundle, but for';
  return `${lead} ${countOf(edits.length, 'edit')}${inConflict}`;
}
