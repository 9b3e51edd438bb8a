import type { Entry, Manifest } from '../model/bundle.ts';
import { isCrd, isSecret, type OwnerReference } from '../model/object.ts';
import { isEqual } from '../util/json.ts';
import { quote } from '../util/text.ts';
import { autoupdateOf, type Autoupdate } from './autoupdate.ts';
import { baseIdFor, hasBaseAnnotation, heldOf, wasKept, withheldOf } from './compare/base.ts';
import type { Comparison } from './compare/compare.ts';
import { comparedDigestOf, hasRecordedValues } from './compare/recorded.ts';
import { ignoredTokens } from './fields/ignore.ts';
import type { Observed } from './fields/observed.ts';
import { stringDataKeysOf } from './fields/ownership.ts';
import { seemsIncluded } from './fields/shapes.ts';
import { describePause } from './pause.ts';
import { otherOwnerOf } from './rivals.ts';

/** All that a decision rests on. */
export interface Situation {
  bundleName: string;
  revision: string;
  manifest: Manifest;
  entry: Entry | undefined;
  adopt: boolean;
  owner?: { reference: OwnerReference; namespace: string };
  digestKey?: string;
  /** Absent if the object does not exist. */
  observed?: Observed;
  /** The edits that the entry has recorded, if the object has not changed since. */
  recordedEdits?: string[];
  /** Absent where `needsComparison` says so. */
  comparison?: Comparison;
}

export type Existing = Situation & { observed: Observed };

export const TERMINATING = 'it is terminating, and cannot be created again until it is gone';

/** Why the object may not be touched at all. */
export function obstacleOf({
  bundleName,
  manifest,
  adopt,
  observed,
}: Existing): { action: 'wait' | 'pause' | 'refuse'; reason: string } | undefined {
  const { live, otherBundles = [] } = observed;
  // A finalizer keeps an object in force for as long as its owner likes.
  const isRepairable = manifest.tier === 'mandatory' && !isCrd(manifest);
  if (live.metadata.deletionTimestamp && !isRepairable) return { action: 'wait', reason: TERMINATING };

  const isNew = !wasKept(observed);
  const otherOwner = otherOwnerOf(live, bundleName, manifest, { wasKept: !isNew, otherBundles });
  if (otherOwner && !(adopt && isNew)) {
    // If --adopt took it back, two instances that have the flag would take it from each other without end.
    const wayOut = isNew
      ? 'set kube-ensure.io/mode: patch to keep single fields of it, or take it over with --adopt'
      : 'take it out of this bundle, or annotate it with kube-ensure.io/prune=false and take it out of that one';
    return { action: 'refuse', reason: `it belongs to the bundle ${quote(otherOwner)}: ${wayOut}` };
  }
  const pausing = isNew ? otherBundles.find(({ hasIt, pause }) => hasIt && pause) : undefined;
  return (
    pausing && { action: 'pause', reason: `the bundle ${quote(pausing.name)} has it ${describePause(pausing.pause!)}` }
  );
}

export function autoupdateIn({ manifest, observed, adopt, recordedEdits, comparison }: Existing): Autoupdate {
  const isUnedited = comparison && [comparison.base, comparison.release].some((it) => isEqual(it, comparison.edited));
  return autoupdateOf(manifest, observed, { adopt, untouched: recordedEdits?.length === 0 || isUnedited });
}

/** Whether the object has followed this very manifest. A fingerprint leaves a Secret's values out. */
export function hasFollowed({ manifest, entry, observed: { live } }: Existing, content = manifest.body): boolean {
  return entry?.manifest === manifest.fingerprint && (!isSecret(live) || seemsIncluded(content.data, live.data));
}

/** False if the entry has the answer, or the decision does not depend on it. */
export function needsComparison(situation: Existing, { follows, merges }: Autoupdate): boolean {
  const { manifest, entry, observed, recordedEdits, revision } = situation;
  const { live, ownership } = observed;
  if (follows === undefined) return true;
  const isAtBase = baseIdFor(observed, manifest) === manifest.fingerprint;
  const isCompared = (): boolean =>
    entry?.compared?.of === comparedDigestOf(observed, manifest, revision) && !follows === Boolean(entry.operatorOwned);
  if (!follows)
    return !(isAtBase && !isSecret(live) && withheldOf(observed, manifest.mode).length === 0) && !isCompared();
  if (ignoredTokens(manifest, live).length > 0 && !isCompared()) return true;
  if (!merges) {
    // What the base had and the release has not goes with an apply, but only if our last write was one of the base.
    const isUnlikeBase = !ownership.ours || entry?.edits !== undefined || !recordedEdits;
    const hasBase = entry?.manifest !== undefined || hasBaseAnnotation(observed, manifest.mode);
    return hasBase && (isAtBase ? entry?.withheld !== undefined && !recordedEdits : isUnlikeBase);
  }
  if (entry?.withheld && !hasBaseAnnotation(observed, manifest.mode)) return true;
  if (heldOf(observed, manifest.mode)) return true;

  if (!isAtBase || !recordedEdits || entry?.uid !== live.metadata.uid || entry?.tier !== manifest.tier) return true;
  if (withheldOf(observed, manifest.mode).length !== (entry.withheld?.length ?? 0)) return true;
  if (!isSecret(live)) return false;
  return recordedEdits.length > 0
    ? !hasRecordedValues(observed, manifest, recordedEdits)
    : !hasFollowed(situation) || stringDataKeysOf(live).length > 0;
}
