import type { Directions, Entry, Manifest } from '../model/bundle.ts';
import { isCustom, traitsOf } from '../model/kinds.ts';
import { BASE, IGNORE, isMerge, labelOf, MERGE, SWITCH } from '../model/names.ts';
import { isCrd, isSecret, type Autoscaler, type KubeObject, type OwnerReference } from '../model/object.ts';
import { formatPointer } from '../util/pointer.ts';
import { quote } from '../util/text.ts';
import { withAdmittedValues } from './fields/admission.ts';
import {
  apfRowOf,
  apfSwitchesAtCreation,
  decideApf,
  differsOnlyByServer,
  isRevertedByServer,
  type ApfRow,
  type Switches,
} from './apf.ts';
import { baseIdOf } from './merge/base.ts';
import { contentFingerprint } from './fields/content.ts';
import { decideMerge, isAsMerged, mergedFields, withBaseAsItIs } from './merge/decide-merge.ts';
import { desiredOf } from './fields/desired.ts';
import { driftOf, type Drift } from './fields/drift.ts';
import { garbledPointer, ignoredTokens } from './fields/ignore.ts';
import type { Marks } from './fields/marks.ts';
import { contestedField, rivalOwners, surveyOwnership } from './fields/ownership.ts';
import { addedKeysOf } from './prune/added-keys.ts';
import { hasOptedOut, keepMarkerOf, manifestsProtection, operatorsProtection } from './prune/protection.ts';
import { isContainer } from './prune/prune.ts';
import { replicasUnlessAutoscaled } from './fields/replicas.ts';
import { seemsIncluded } from './fields/shapes.ts';
import { followsBundle, spell, type SwitchFacts } from './switch.ts';
import type { Target } from './fields/target.ts';
import { describePause } from './pause.ts';
import { otherOwnerOf, type OtherBundle } from './rivals.ts';
import { hasAlreadyRun, isInstallHook } from './runs-once.ts';
import type { Observed } from './fields/observed.ts';
import { isPlaceholder } from './placeholder.ts';

export interface Situation {
  bundleName: string;
  manifest: Manifest;
  live: KubeObject | undefined;
  entry: Entry | undefined;
  adopt: boolean;
  owner?: { reference: OwnerReference; namespace: string };
  /** The answer to an earlier `compare`. */
  matchesBundle?: boolean;
  /** The answer to an earlier `find-autoscaler`. */
  autoscaler?: Autoscaler;
  savedValues?: Observed['savedValues'];
  /** Those whose labels are on the object. */
  otherBundles?: readonly OtherBundle[];
}

interface DriftFacts {
  drift: Drift;
  isConfirmed: boolean;
  isSameManifest: boolean;
  isEdited: boolean;
}

export type Decision =
  | { action: 'create'; marks: Marks }
  | ({ action: 'update' } & DriftFacts & Target)
  /** `isAsMerged`: neither the manifest nor the object has changed since its edits were recorded. */
  | ({ action: 'merge'; isAsMerged: boolean } & DriftFacts & Target)
  | ({ action: 'leave'; outcome: 'operator-owned' | 'deferred'; reason: string } & Target)
  /** The switch depends on whether the content matches, which only the server can tell. */
  | ({ action: 'compare' } & Target)
  /** Who owns the replicas depends on whether an HPA targets the workload. */
  | { action: 'find-autoscaler' }
  | { action: 'skip' | 'wait' | 'pause' | 'refuse'; reason: string };

export const TERMINATING = 'it is terminating, and cannot be created again until it is gone';

/** What to do about one object. Every command gets its answer here. */
export function decide(situation: Situation): Decision {
  const { bundleName, manifest, live, entry } = situation;
  if (!live) return decideMissing(situation);
  // A finalizer keeps an object in force for as long as its owner likes.
  const isRepairable = manifest.tier === 'mandatory' && !isCrd(manifest);
  if (live.metadata.deletionTimestamp && !isRepairable) return { action: 'wait', reason: TERMINATING };

  const wasKept = (entry?.uid ?? entry?.manifest ?? live.metadata.labels?.[labelOf(bundleName)]) !== undefined;
  const adopting = situation.adopt && !wasKept;
  const { otherBundles = [] } = situation;
  const otherOwner = otherOwnerOf(live, bundleName, manifest, { wasKept, otherBundles });
  if (otherOwner && !adopting) {
    const wayOut = 'set kube-ensure.io/mode: patch to keep single fields of it, or take it over with --adopt';
    return { action: 'refuse', reason: `it belongs to the bundle ${quote(otherOwner)}: ${wayOut}` };
  }
  const pausing = otherBundles.find(({ hasIt, pause }) => hasIt && pause);
  if (pausing && !wasKept)
    return { action: 'pause', reason: `the bundle ${quote(pausing.name)} has it ${describePause(pausing.pause!)}` };

  const rivals = manifest.mode === 'patch' ? [] : rivalOwners(live, bundleName);
  const ownership = surveyOwnership(live, bundleName, manifest, situation.adopt);
  const observed = { live, ownership, entry, autoscaler: situation.autoscaler, savedValues: situation.savedValues };
  const desired = withAdmittedValues(desiredOf(manifest, observed), manifest, observed);
  const isAsRecorded = entry?.content === contentFingerprint(live, entry ?? manifest, ownership);
  const row = apfRowOf(manifest.body, live, [...ignoredTokens(manifest, live), ...mergedFields(manifest, live)]);
  const { follows, switches } = decideSwitches(manifest, live, row, {
    adopting: adopting || (!wasKept && isPlaceholder(live, manifest.body, bundleName)),
    untouched: isAsRecorded || situation.matchesBundle,
  });
  const { merges, annotations } = decideMerge(situation, live, { follows, switches, row });
  const marks = marksOf(situation, annotations, follows === true && !merges, rivals);
  const target: Target = { ...observed, desired, marks };

  if (follows === undefined) {
    // Whatever a tenant has added makes the object the tenant's, with whichever tool.
    const isCopy = manifest.namespaceSelector !== undefined && manifest.mode !== 'patch';
    if (!isCopy) return { action: 'compare', ...target };
    const exact = { ...observed, ownership: surveyOwnership(live, bundleName, { ...manifest, mode: 'exact' }) };
    return { action: 'compare', ...exact, desired: desiredOf(manifest, exact), marks };
  }
  if (!follows) return { action: 'leave', outcome: 'operator-owned', reason: optOutReason(live), ...target };

  const garbled = garbledPointer(manifest, live);
  if (garbled) {
    const reason = `left alone, as ${quote(garbled)} in its ${IGNORE} is not a JSON Pointer like /spec/replicas`;
    return {
      action: 'leave',
      outcome: 'operator-owned',
      reason,
      ...target,
      marks: { ...withBaseAsItIs(marks), owner: undefined },
    };
  }
  const contested = manifest.mode === 'patch' && contestedField(desired.content, live, ownership);
  if (contested) {
    const { bundle, path } = contested;
    const reason = `the bundle ${quote(bundle)} declares ${formatPointer(path)} too: take it out of one of them`;
    return { action: 'refuse', reason };
  }

  if (manifest.mode === 'patch' && isRevertedByServer(desired.content, live)) {
    return {
      action: 'refuse',
      reason: 'kube-apiserver would revert a patch of its spec: ship the whole object instead',
    };
  }

  const isScaled = replicasUnlessAutoscaled(manifest, live, ownership) !== undefined;
  if (isScaled && situation.autoscaler === undefined) return { action: 'find-autoscaler' };

  const isStock = manifest.mode !== 'patch' && row === 'stock';
  if (isStock && differsOnlyByServer(desired.content, live)) {
    const reason = "kube-apiserver's own, newer defaults are in force";
    return { action: 'leave', outcome: 'deferred', reason, ...target };
  }
  // A manifest's fingerprint leaves a Secret's values out.
  const hasSameValues = !isSecret(live) || seemsIncluded(desired.content.data, live.data);
  const isSameManifest = entry?.manifest === manifest.fingerprint && hasSameValues;
  const isConfirmed = isAsRecorded && isSameManifest && entry.uid === live.metadata.uid && entry.tier === manifest.tier;
  const isEdited = entry?.content !== undefined && (!isAsRecorded || (isScaled && isConfirmed));
  const drift = driftOf(target, { isConfirmed, isSameManifest, isStock });
  const update = { action: 'update' as const, drift, isConfirmed, isSameManifest, isEdited, ...target };
  if (!merges) return update;
  const isAtBase = baseIdOf(live, bundleName, manifest.mode, entry) === manifest.fingerprint;
  if (isAtBase && isConfirmed && drift === 'none') return update;
  return { ...update, action: 'merge', isAsMerged: isAtBase && isAsMerged(manifest, entry, target) };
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
  const follows = !manifest.createdAsOperators;
  const row = apfRowOf(manifest.body, undefined, mergedFields(manifest, undefined));
  const switches = row ? apfSwitchesAtCreation(row, follows) : { [SWITCH]: String(follows) };
  const merges = manifest.shipsMerge && row !== 'stock';
  const annotations = {
    ...switches,
    ...(merges && { [SWITCH]: MERGE }),
    ...((merges || manifest.after) && { [BASE]: manifest.fingerprint }),
  };
  return { action: 'create', marks: marksOf(situation, annotations, follows, []) };
}

/** Whether an existing object follows the bundle, and what its switches become. */
export function decideSwitches(
  { tier, mode, namespaceSelector }: Directions,
  live: KubeObject,
  row: ApfRow | undefined,
  known: Pick<SwitchFacts, 'adopting' | 'untouched'>,
): { follows: boolean | undefined; switches: Switches } {
  if (mode === 'patch') return { follows: tier === 'mandatory' || !hasOptedOut(live), switches: {} };
  const text = live.metadata.annotations?.[SWITCH];
  const generation = traitsOf(live).unreliableGeneration ? undefined : live.metadata.generation || undefined;
  const facts = { adopting: known.adopting, untouched: known.untouched, tier, text, generation };
  if (row) return decideApf(row, live, facts);
  // A new object in a tenant's namespace is the tenant's. An upgraded one may still equal its manifest, but a mistyped
  // switch on it was meant as an opt-out.
  const isDecisive = generation === 1 ? namespaceSelector === undefined : text !== undefined;
  const follows = followsBundle(isDecisive ? facts : { ...facts, generation: undefined });
  return { follows, switches: { [SWITCH]: spell(follows ?? true, text) } };
}

function marksOf(
  { bundleName, manifest, live, owner }: Situation,
  switches: Switches,
  follows: boolean,
  rivals: string[],
): Marks {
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
    : "it has no valid autoupdate-spec, and seems to be somebody's work";
}
