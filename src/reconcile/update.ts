import { ConnectionError, hasCode, isStale } from '../kube/api-error.ts';
import { BASE, CONFLICTS, IGNORE, PLACEHOLDER, PREFIX, PRUNE, SWITCH } from '../model/names.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { MATCHES } from '../model/outcome.ts';
import { mutatedFields } from '../policy/fields/mutation.ts';
import type { Decision } from '../policy/decide.ts';
import { retainedField } from '../policy/immutable.ts';
import { managersOf, REPLICAS } from '../policy/fields/ownership.ts';
import { isScaledAnonymously } from '../policy/fields/replicas.ts';
import { isWithin } from '../policy/fields/shapes.ts';
import { schemaOf } from '../policy/fields/schema.ts';
import { editsOf } from '../policy/merge/edits.ts';
import { isEqual, stringifyJson } from '../util/json.ts';
import { quote } from '../util/text.ts';
import { admissionHasStopped, matchesBundle } from './dry-runs.ts';
import { confirmed, withDifferences } from './entry.ts';
import { refusedMarksOf, setMarks } from './marks.ts';
import { checkBackends } from './needs.ts';
import { changeForHistory } from './overwritten.ts';
import { recreateIfImmutable, recreateIfValid } from './recreate.ts';
import type { Attempt } from './request.ts';
import { predict } from './repair.ts';
import { resultOf, type Change, type Result } from './result.ts';
import type { Desired } from '../policy/fields/desired.ts';
import { replacedBy } from '../policy/fields/replaced.ts';
import type { ReplacedField } from '../model/bundle.ts';

export type Update = Extract<Decision, { action: 'update' }>;

/** Brings an object that follows the bundle in line with its manifest, with no write if it is so already. */
export async function update(attempt: Attempt, decision: Update): Promise<Result> {
  const { entry, manifest } = attempt;
  const { drift, desired } = decision;
  const retained = manifest.mode === 'patch' ? undefined : retainedField(decision.live, desired.content);
  if (retained) return recreateIfValid(attempt, decision, retained);
  if (drift === 'likely') return overwrite(attempt, decision);
  if (drift === 'unlikely' && !(await matchesBundle(attempt, decision))) return overwrite(attempt, decision);
  const mutated = drift === 'none' ? mutatedFields(decision.desired.content, decision.live) : [];
  if (await admissionHasStopped(attempt, decision, mutated))
    return overwrite(attempt, decision, 'admission no longer changes a declared value');

  const { live, memo } = await setMarks(attempt, decision);
  const result = unchanged(attempt, decision, memo);
  // Computing the fingerprint again would be most of the work for an unchanged object.
  const isAsNoted = desired.prevailing.every(
    ({ field, party }) => party === IGNORE || isSecret(live) || entry?.overridable?.[field],
  );
  const isNews =
    live !== decision.live ||
    !decision.isConfirmed ||
    entry?.operatorOwned ||
    entry?.values ||
    entry?.serverValues === undefined ||
    !isAsNoted ||
    !isEqual(desired.record.sets, entry?.sets);
  return isNews
    ? confirmed(attempt, live, result, desired.record)
    : withDifferences(result, desired.prevailing, mutated);
}

function unchanged({ manifest, entry }: Attempt, { behind, desired }: Update, memo: Result['memo']): Result {
  const tier = entry?.tier ?? manifest.tier;
  const lead = behind ? `lacks a change of the release, as ${IGNORE} keeps it out` : MATCHES;
  const retiered = desired.prevailing.length > 0 ? `it is no longer ${tier}` : `${lead}, and is no longer ${tier}`;
  const isMatch = tier === manifest.tier;
  return resultOf(manifest, 'unchanged', isMatch ? lead : retiered, { memo, isMatch });
}

async function overwrite(attempt: Attempt, decision: Update, cause = 'the bundle changed'): Promise<Result> {
  const { manifest, needs, client } = attempt;
  const { live, isEdited, ownership } = decision;
  checkBackends(needs, 'update');
  const record = manifest.mode === 'patch' ? await recordReplaced(attempt, decision) : decision.desired.record;
  let repaired: KubeObject;
  let isHalfDone = false;
  try {
    repaired = await client.repair(decision, () => (isHalfDone = true));
  } catch (error) {
    if (client.hasWritten) attempt.interrupted ??= decision;
    if (isHalfDone || error instanceof ConnectionError) attempt.onUnconfirmed(unconfirmedChange(attempt, decision));
    if (hasCode(error, 422) && !isStale(error)) return recreateIfImmutable(attempt, decision, error);
    throw error;
  }

  const memo = refusedMarksOf(attempt, decision, repaired);
  const change = changeForHistory(attempt, decision, repaired);
  // An item that the write adds overwrites none of the others, unless the list is managed as a whole.
  const paths = editsOf(change.after, change.before, schemaOf(live, repaired)).map(({ path, isShallow }) =>
    isShallow ? [...path, -1] : path,
  );
  if (isEqual(change.before, change.after))
    return confirmed(attempt, repaired, unchanged(attempt, decision, memo), record);
  const overwrote = managersOf(live, paths, ownership.manager);
  // Most writes only bring a release, and need no look at the stored manifests.
  const mayBeScaled = paths.some((path) => isWithin(path, REPLICAS)) && isScaledAnonymously(live, ownership);
  const isUnrecorded = attempt.entry?.content === undefined && manifest.mode !== 'patch';
  const mayOverwrite = isEdited || mayBeScaled || isUnrecorded || decision.comparison !== undefined;
  if (!mayOverwrite && overwrote.length === 0 && ownership.ours && !attempt.interrupted)
    change.historyInput = undefined;
  const whose = overwrote.join(', ');
  const reason = isEdited
    ? `reverts an edit${whose && ` by ${whose}`}${hintAtMisspeltMark(live)}`
    : whose
      ? `overwrites values of ${whose}`
      : cause;
  return confirmed(
    attempt,
    repaired,
    resultOf(manifest, 'updated', reason, { isRepair: isEdited, overwrote, change, memo }),
    record,
  );
}

/** Saves the values that a patch is about to replace. Only the server knows which fields it treats as one value. */
async function recordReplaced(attempt: Attempt, decision: Update): Promise<Desired['record']> {
  const { live, desired, isSameManifest } = decision;
  const patched = await attempt.client.previewRepair(decision);
  let replaced = replacedBy(desired, decision, patched, isSameManifest);
  if (replaced.length === 0) return desired.record;
  const isNew = (one: ReplacedField): boolean => !desired.record.replaced?.includes(one);
  const savedAs = isSecret(live) && replaced.some(isNew) ? await attempt.client.saveValues(live, patched) : undefined;
  if (savedAs) replaced = replaced.map((one) => (isNew(one) ? { ...one, savedAs } : one));
  if (stringifyJson(replaced) !== stringifyJson(attempt.entry?.replaced))
    await attempt.recordAhead({ uid: live.metadata.uid, replaced });
  return { ...desired.record, replaced };
}

/** A prediction lacks the server's defaults, so only an edit that is known of is worth a record. */
function unconfirmedChange(attempt: Attempt, decision: Update): Change {
  const change = changeForHistory(attempt, decision, predict(decision));
  return decision.isEdited ? change : { ...change, historyInput: undefined };
}

/** The operator may have meant to keep the edit. */
function hintAtMisspeltMark({ metadata }: KubeObject): string {
  const marks = [SWITCH, IGNORE, PRUNE, PLACEHOLDER, CONFLICTS];
  const stray = Object.keys(metadata.annotations ?? {}).find(
    (key) => key.startsWith(PREFIX) && !key.startsWith(BASE) && !marks.includes(key),
  );
  return stray ? ` (${quote(stray)} has no effect: an opt-out is ${SWITCH}=false)` : '';
}
