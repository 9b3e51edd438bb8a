import type { Access } from '../kube/auth/credentials.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { bareReference, isSecret, type KubeObject, type Reference } from '../model/object.ts';
import { maskValues } from '../observe/redact.ts';
import { apfRowInForce, differsOnlyByServer } from '../policy/apf.ts';
import { findAdditions, type Addition } from '../policy/compare/additions.ts';
import { lacksChanges, type Comparison } from '../policy/compare/compare.ts';
import { declaredContentOf } from '../policy/compare/content.ts';
import { hasAlreadyRun } from '../policy/runs-once.ts';
import { isSetToMerge } from '../policy/autoupdate.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import type { StateLocation } from '../state/store.ts';
import { isEqual, type JsonObject } from '../util/json.ts';
import type { Named } from './object-names.ts';
import { currentConflicts, statusOf } from './object-status.ts';
import type { Options } from './options.ts';
import { manifestOf, type Reader } from './reader.ts';
import { survey, type Survey } from './survey.ts';
import { unifiedDiff } from './unified-diff.ts';
import { groupBy } from '../util/collections.ts';

export interface ObjectDiff extends Reference {
  /** Why it differs, for people. */
  reason: string;
  /** Unified diffs, or empty. */
  edits: string;
  missing: string;
  conflicts?: string[];
  /** What stays because of who added it. It is in `edits` too. */
  additions?: Addition[];
  /** It has left the bundle, and is not pruned yet. */
  obsolete?: true;
}

export type Diff = Survey<ObjectDiff>;

/** How objects differ from the selected revision. */
export const diff = (location: StateLocation, scope: Named, access: Access, options: Options): Promise<Diff> =>
  survey(location, scope, access, options, diffOf);

type Change = { before: JsonObject; after: JsonObject };

async function diffOf(
  reader: Reader,
  entry: Entry,
  stored: StoredManifest | undefined,
): Promise<ObjectDiff | undefined> {
  const { bundleName } = reader;
  const live = await reader.live(entry);
  const report = (reason: string, { edits, missing }: { edits?: Change; missing?: Change }): ObjectDiff => ({
    ...bareReference(entry),
    reason,
    edits: textOf(entry, edits, 'live'),
    missing: textOf(entry, missing, 'bundle'),
  });
  const left = entry.namespaceSelector === undefined ? 'it has left the bundle' : 'it is no longer selected';
  if (!stored) return live && { ...report(`${left}, and is not pruned yet`, {}), obsolete: true };
  if (!live) {
    if (hasAlreadyRun(manifestOf(entry, stored), entry) || (entry.isOptional && (await reader.isExcused(entry))))
      return undefined;
    const after = declaredContentOf(stored.body);
    const heading = isSecret(entry) ? {} : { apiVersion: entry.apiVersion, kind: entry.kind };
    return report(`it does not exist${waitOf(entry)}`, { missing: { before: {}, after: { ...heading, ...after } } });
  }

  const seen = statusOf(entry, live, bundleName);
  if (entry.mode !== 'patch' && apfRowInForce(live) === 'stock' && differsOnlyByServer(stored.body, live))
    return undefined;
  const { observed, manifest, comparison } = await reader.compare(entry, live, stored);
  const conflicts = await currentConflicts(entry, live, seen, () => Promise.resolve(comparison));
  const added = findAdditions(observed, manifest, comparison);
  const differs = !isEqual(comparison.edited, comparison.release);
  // No command but a pass has the values of a Secret's release.
  const lacksValues = isSecret(entry) && entry.behind !== undefined && !lacksChanges(comparison);
  if (!differs && !conflicts && !added && !lacksValues) return undefined;

  const reasons = [
    ...(differs ? [reasonOf(entry, live, seen.owner, comparison)] : []),
    ...(lacksValues ? ['it lacks values of the release, which are not stored'] : []),
    ...(differs && !comparison.isBaseKnown ? ['its base is not stored, so nobody knows whose each difference is'] : []),
    ...(differs && observed.serverValues === undefined && !isSecret(entry) ? ['some edits may be defaults'] : []),
    ...[...groupBy(added?.additions ?? [], ({ manager }) => manager)].map(
      ([manager, fields]) => `what ${manager} added stays: ${fields.map(({ field }) => field).join(', ')}`,
    ),
  ];
  const { base, edited } = added?.comparison ?? comparison;
  return {
    ...report(reasons.join('; ') || 'it matches the bundle again', {
      edits: { before: base, after: edited },
      missing: { before: comparison.arrived, after: comparison.release },
    }),
    ...(conflicts && { conflicts }),
    ...(added && { additions: added.additions }),
  };
}

const waitOf = ({ after, behind, problem }: Entry): string =>
  (after || behind === 'waiting') && problem ? `: ${problem.reason}` : '';

function reasonOf(entry: Entry, live: KubeObject, owner: string, { base, edited }: Comparison): string {
  if (owner === 'other') return 'it belongs to another bundle';
  if (owner === 'operator') return "it is the operator's, and gets no releases";
  if (isSetToMerge(entry, live))
    return entry.problem && ['operator-owned', 'deferred'].includes(entry.problem.outcome)
      ? entry.problem.reason
      : 'under merge, so its edits stay';
  if (ignoredTokens(entry, live).length > 0)
    return `its ignored fields stay, and any other edit will be undone${waitOf(entry)}`;
  return isEqual(base, edited) ? `it has yet to be updated${waitOf(entry)}` : 'drifted, and its edits will be undone';
}

function textOf(entry: Entry, change: Change | undefined, to: string): string {
  if (!change) return '';
  const [before, after] = isSecret(entry) ? maskValues(change.before, change.after) : [change.before, change.after];
  return unifiedDiff({ before, after }, { from: 'base', to, namesFields: true });
}
