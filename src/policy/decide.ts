import type { BehindCause, Conflicts, Withheld } from '../model/bundle.ts';
import { isCustom } from '../model/kinds.ts';
import { CONFLICTS, IGNORE, isMerge, labelOf, SWITCH } from '../model/names.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { unique } from '../util/collections.ts';
import { formatPointer } from '../util/pointer.ts';
import { quote } from '../util/text.ts';
import { differsOnlyByServer, isRevertedByServer } from './apf.ts';
import { switchesAtCreation, type Autoupdate } from './autoupdate.ts';
import { baseAnnotations, carriesBase, heldAnnotations, rekeyedDigests } from './compare/annotations.ts';
import { baseAnnotationOf, baseIdFor, hasBaseAnnotation, wasKept, withheldOf } from './compare/base.ts';
import { lacksChanges, type Comparison } from './compare/compare.ts';
import { withEdits, withoutDropped } from './compare/desired.ts';
import { isKnownUnedited } from './compare/recorded.ts';
import { withAdmittedValues } from './fields/admission.ts';
import { desiredOf } from './fields/desired.ts';
import { driftOf, type Drift } from './fields/drift.ts';
import { garbledPointer, ignoredTokens } from './fields/ignore.ts';
import type { Marks } from './fields/marks.ts';
import { mutatedFields } from './fields/mutation.ts';
import { contestedField, managersOf, rivalOwners } from './fields/ownership.ts';
import { replicasUnlessAutoscaled } from './fields/replicas.ts';
import type { Target } from './fields/target.ts';
import { conflictsOf } from './merge/conflicts.ts';
import { addedKeysOf } from './prune/added-keys.ts';
import { hasOptedOut, keepMarkerOf, manifestsProtection, operatorsProtection } from './prune/protection.ts';
import { isContainer } from './prune/prune.ts';
import { hasAlreadyRun, isInstallHook } from './runs-once.ts';
import { autoupdateIn, hasFollowed, obstacleOf, type Existing, type Situation } from './situation.ts';

/** What every decision on an existing object has. */
export interface Compared extends Target {
  comparison?: Comparison;
  /** The release's changes that the object lacks afterwards, and why. */
  withheld: Withheld[];
  behind?: BehindCause;
}

export type Decision =
  | { action: 'create'; marks: Marks }
  | ({ action: 'update'; drift: Drift; isConfirmed: boolean; isSameManifest: boolean; isEdited: boolean } & Compared)
  /** With no comparison, nothing has changed since the last merge. */
  | ({ action: 'merge'; edits: string[]; conflicts: Conflicts } & Compared)
  /** A workload stays on its last release. */
  | ({ action: 'hold'; comparison: Comparison } & Compared)
  | ({ action: 'leave'; outcome: 'operator-owned' | 'deferred'; reason: string } & Compared)
  | { action: 'skip' | 'wait' | 'pause' | 'refuse'; reason: string };

/** What to do about one object. Every command gets its answer here. */
export function decide(situation: Situation): Decision {
  const { observed } = situation;
  if (!observed) return decideMissing(situation);
  const existing = { ...situation, observed };
  return obstacleOf(existing) ?? decideExisting(existing, autoupdateIn(existing));
}

function decideMissing(situation: Situation): Decision {
  const { manifest, entry } = situation;
  if (manifest.mode === 'patch') return { action: 'wait', reason: 'it does not exist, and a patch never creates it' };
  if (hasAlreadyRun(manifest, entry))
    return {
      action: 'skip',
      reason: isInstallHook(manifest.body)
        ? 'it is a hook that runs only when the bundle is first installed'
        : 'it has run, and deleted itself',
    };
  const base = carriesBase(manifest, false) && baseAnnotations(manifest, situation, []);
  const annotations = { ...switchesAtCreation(manifest), ...base };
  return { action: 'create', marks: marksOf(situation, annotations, !manifest.createdAsOperators) };
}

function decideExisting(situation: Existing, autoupdate: Autoupdate): Decision {
  const { manifest, observed, comparison } = situation;
  const { live, ownership } = observed;
  const { follows, merges, switches, row } = autoupdate;
  const desired = withAdmittedValues(desiredOf(manifest, observed), manifest, observed);
  const marks = marksOf(situation, switches, follows === true && !merges);
  const target = { ...observed, desired, marks, comparison, withheld: withheldOf(observed, manifest.mode) };

  if (!follows) return leave(situation, target, 'opt-out', optOutReason(live));
  const garbled = garbledPointer(manifest, live);
  if (garbled) {
    const reason = `left alone, as ${quote(garbled)} in its ${IGNORE} is not a JSON Pointer like /spec/replicas`;
    return leave(situation, { ...target, marks: { ...marks, owner: undefined } }, 'ignore', reason);
  }
  const contested = manifest.mode === 'patch' && contestedField(desired.content, live, ownership);
  if (contested) {
    const { bundle, path } = contested;
    const reason = `the bundle ${quote(bundle)} declares ${formatPointer(path)} too: take it out of one of them`;
    return { action: 'refuse', reason };
  }
  if (manifest.mode === 'patch' && isRevertedByServer(desired.content, live)) {
    const reason = 'kube-apiserver would revert a patch of its spec: ship the whole object instead';
    return { action: 'refuse', reason };
  }
  if (manifest.mode !== 'patch' && row === 'stock' && differsOnlyByServer(desired.content, live)) {
    const reason = "kube-apiserver's own, newer defaults are in force";
    return { action: 'leave', outcome: 'deferred', reason, ...target };
  }
  const edits = comparison?.edits ?? situation.recordedEdits ?? [];
  // With no base, the fingerprint still tells an unedited object. It leaves out the fields that only others manage.
  const isUnedited =
    comparison?.isBaseKnown === false &&
    isKnownUnedited(observed) &&
    managersOf(live, mutatedFields(desired.content, live), ownership.manager).length === 0;
  return merges && edits.length > 0 && !isUnedited
    ? merge(situation, target, edits)
    : update(situation, target, autoupdate);
}

/** Its base stays where it is. The first write that labels the object also records that base on it. */
function leave(situation: Existing, target: Compared, cause: BehindCause, reason: string): Decision {
  const { bundleName, manifest, entry, observed, comparison } = situation;
  const id = baseIdFor(observed, manifest);
  const key = baseAnnotationOf(bundleName, manifest.mode);
  const { labels, annotations } = observed.live.metadata;
  const isUnmarked = annotations?.[key] === undefined && labels?.[labelOf(bundleName)] === undefined;
  const isFirst = id === manifest.fingerprint && entry?.manifest === undefined;
  const base = isFirst ? baseAnnotations(manifest, observed, []) : { [key]: id ?? null };
  const marks = {
    ...target.marks,
    annotations: { ...target.marks.annotations, ...rekeyedDigests(manifest, observed) },
  };
  const isAtBase = id === manifest.fingerprint && target.withheld.length === 0 && !isSecret(manifest);
  const lacks = comparison ? lacksChanges(comparison) : !isAtBase && entry?.compared?.lacks;
  return {
    ...target,
    ...{ action: 'leave', outcome: 'operator-owned', reason, behind: lacks ? cause : undefined },
    marks:
      isUnmarked && carriesBase(manifest, false) ? { ...marks, annotations: { ...marks.annotations, ...base } } : marks,
  };
}

function update(situation: Existing, compared: Compared, { merges, row, switches }: Autoupdate): Decision {
  const { manifest, entry, observed, comparison, recordedEdits } = situation;
  const { live, ownership } = observed;
  const isSameManifest = hasFollowed(situation, compared.desired.content);
  const isAsRecorded = recordedEdits?.length === 0;
  const isConfirmed =
    isAsRecorded && isSameManifest && entry?.uid === live.metadata.uid && entry?.tier === manifest.tier;
  const isScaled = replicasUnlessAutoscaled(manifest, live, ownership) !== undefined;
  // A new `ignore` changes the fingerprint too.
  const hasChanged = entry?.content !== undefined && (!isAsRecorded || (isScaled && isConfirmed));
  const hasEdits = comparison?.isBaseKnown && entry?.content === undefined && wasKept(observed);
  const isEdited = (hasChanged || hasEdits === true) && !merges && comparison?.edits.length !== 0;

  const isIgnoring = ignoredTokens(manifest, live).length > 0;
  const withheld = (comparison ?? compared).withheld.filter((it) => isIgnoring && !it.conflict);
  const hasBase = hasBaseAnnotation(observed, manifest.mode);
  // An object at rest is not written just to give it annotations that it has done without.
  const isCarried =
    carriesBase(manifest, merges || isMerge(switches[SWITCH] ?? undefined)) && (hasBase || !isConfirmed);
  const context = isConfirmed && !merges && !observed.digests ? { ...observed, digestKey: undefined } : observed;
  const marks = withAnnotations(
    situation,
    compared.marks,
    baseAnnotations(manifest, context, isCarried ? withheld : undefined),
    [],
  );
  const desired = comparison ? withoutDropped(compared.desired, comparison.base, observed) : compared.desired;
  const target = {
    ...compared,
    desired,
    marks,
    withheld,
    behind: withheld.length > 0 ? ('ignore' as const) : undefined,
  };
  const isStock = manifest.mode !== 'patch' && row === 'stock';
  // After a merge we may not manage all that is declared, and the fingerprint covers only what we do.
  const drift = merges && entry?.edits ? 'likely' : driftOf(target, { isConfirmed, isSameManifest, isStock });
  return { action: 'update', drift, isConfirmed, isSameManifest, isEdited, ...target };
}

function merge(situation: Existing, compared: Compared, edits: string[]): Decision {
  const { bundleName, manifest, entry, observed, comparison } = situation;
  const { own } = conflictsOf(observed.live, bundleName, entry);
  const conflicts = comparison?.conflicts ?? Object.fromEntries(own.map((it) => [it, entry?.conflicts?.[it] ?? '']));
  const pointers = Object.keys(conflicts);
  const { withheld } = comparison ?? compared;
  const behind = pointers.length > 0 ? 'conflict' : withheld.length > 0 ? 'ignore' : undefined;
  const decision = { ...compared, action: 'merge', edits, conflicts, withheld, behind } as const;
  if (!comparison) return decision;
  if (comparison.held) {
    const marks = withAnnotations(situation, compared.marks, heldAnnotations(manifest, observed, comparison), pointers);
    return { ...compared, action: 'hold', comparison, marks };
  }
  return {
    ...decision,
    desired: withEdits(compared.desired, comparison, manifest, observed),
    marks: withAnnotations(situation, compared.marks, baseAnnotations(manifest, observed, withheld), pointers),
  };
}

/** Other bundles' conflicts stay in their annotation. */
function withAnnotations(
  { bundleName, entry, observed: { live } }: Existing,
  marks: Marks,
  base: Marks['annotations'],
  conflicts: string[],
): Marks {
  const annotations = { ...marks.annotations, ...base };
  if (conflicts.length > 0 || live.metadata.annotations?.[CONFLICTS] !== undefined)
    annotations[CONFLICTS] = unique([...conflictsOf(live, bundleName, entry).others, ...conflicts]).join(',') || null;
  return { ...marks, annotations };
}

function marksOf(
  { bundleName, manifest, observed, owner }: Situation,
  switches: Marks['annotations'],
  follows: boolean,
): Marks {
  const live = observed?.live;
  const rivals = live && manifest.mode !== 'patch' ? rivalOwners(live, bundleName) : [];
  const labels: Marks['labels'] = { [labelOf(bundleName)]: manifest.mode === 'patch' ? 'patch' : manifest.tier };
  for (const rival of rivals) labels[labelOf(rival)] = null;
  // The garbage collector ignores our protections, so only an object that pruning could delete gets an owner.
  const canBeOwned =
    owner &&
    follows &&
    !isMerge(switches[SWITCH] ?? undefined) &&
    manifest.mode !== 'patch' &&
    [manifest.namespace, ''].includes(owner.namespace) &&
    owner.reference.uid !== live?.metadata.uid &&
    !manifestsProtection(manifest, live ?? manifest.body) &&
    !isContainer(manifest) &&
    // A custom resource may come to own a volume, which only a list would show.
    (manifest.prune || !(isCustom(manifest) || (live && addedKeysOf(live, bundleName, manifest, manifest.body)[0]))) &&
    !keepMarkerOf(manifest.body) &&
    !(live && operatorsProtection(live));
  return { labels, annotations: switches, owner: canBeOwned ? owner.reference : undefined };
}

function optOutReason(live: KubeObject): string {
  return hasOptedOut(live)
    ? 'its autoupdate-spec is false; `status` shows how to hand it back'
    : 'it has no valid autoupdate-spec and may have been edited, so that is set to false; `status` shows how to hand it over';
}
