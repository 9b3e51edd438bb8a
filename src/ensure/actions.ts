import { ApiError, ConnectionError, hasCode, isStale } from '../kube/api-error.ts';
import { ClusterError } from '../model/errors.ts';
import { differences, isEqual, type Path } from '../util/json.ts';
import { IGNORE, PLACEHOLDER, PREFIX, PRUNE, SWITCH } from '../model/names.ts';
import { isCrd, type KubeObject } from '../model/object.ts';
import { MATCHES } from '../model/outcome.ts';
import { quote } from '../util/text.ts';
import { differsOnlyByAdmission, mutatedFields } from '../policy/admission.ts';
import { contentFingerprint, contentOf } from '../policy/content.ts';
import type { Decision } from '../policy/decide.ts';
import type { Target } from '../policy/target.ts';
import { marksPatch, withMarks, type Marks } from '../policy/marks.ts';
import { managersOf, surveyOwnership } from '../policy/ownership.ts';
import { changeOf, confirm, masked, newEntry, withAdmission, type Attempt } from './attempt.ts';
import { followCrd } from './crd.ts';
import { checkBackends, isOnlyPlanned } from './gates.ts';
import { recreate, shareCreation } from './recreate.ts';
import { predict, restore } from './restore.ts';
import { resultOf, type Result } from './result.ts';
import * as clock from '../util/clock.ts';

export type Following = Extract<Decision, { action: 'update' }>;

export async function create(attempt: Attempt, marks: Marks): Promise<Result> {
  const { rollout, manifest, entry, address, client } = attempt;
  const isRepair = (entry?.uid ?? entry?.manifest) !== undefined;
  checkBackends(rollout, manifest, 'create');
  if (rollout.caretakerOf) await rollout.enter(manifest);

  const body = withMarks(manifest.body, marks);
  const created = await client.applyIfAbsent(address, body).catch(async (error: unknown) => {
    if (!isOnlyPlanned(rollout, manifest, error)) throw error;
    // Its namespace is still to come, but another one serves to have the manifest checked.
    if (hasCode(error, 404) && error.missingNamespace) await checkElsewhere(attempt, body);
    return body;
  });
  const mutated = confirm(attempt, created, { operatorOwned: manifest.createdAsOperators });
  await shareCreation(attempt, mutated);
  const change = client.options.dryRun
    ? masked(body, { before: undefined, after: contentOf(manifest.body, undefined, manifest.body) })
    : undefined;
  const details = { isRepair, change, uid: created.metadata.uid };
  return withAdmission(resultOf(manifest, 'created', isRepair ? 'it had been deleted' : 'new', details), mutated);
}

async function checkElsewhere({ client, address }: Attempt, body: KubeObject): Promise<void> {
  const namespace = 'default';
  await client
    .applyIfAbsent({ ...address, namespace }, { ...body, metadata: { ...body.metadata, namespace } })
    .catch((error: unknown) => {
      if (error instanceof ApiError && error.errorClass === 'terminal') throw error;
    });
}

export function follow(attempt: Attempt, decision: Following): Promise<Result> {
  return isCrd(attempt.manifest) ? followCrd(attempt, decision, bringInLine) : bringInLine(attempt, decision);
}

async function bringInLine(attempt: Attempt, decision: Following): Promise<Result> {
  const { rollout, manifest, address, client } = attempt;
  const { live, drift, isEdited, ownership } = decision;
  const unchanged = (): Result => {
    const wasCreated = rollout.session.createdEarly.delete(manifest.key);
    if (wasCreated) return resultOf(manifest, 'created', 'new');
    const { tier = manifest.tier } = attempt.entry ?? {};
    return resultOf(manifest, 'unchanged', tier === manifest.tier ? MATCHES : `${MATCHES}, and is no longer ${tier}`);
  };

  const wasMutated = drift === 'none' ? mutatedFields(decision.desired.content, live) : [];
  const isInLine =
    drift === 'none'
      ? !(await admissionHasStopped(attempt, decision, wasMutated))
      : drift === 'unlikely' && !client.options.dryRun && (await matchesBundle(attempt, decision));
  if (isInLine) {
    const marked = await mark(attempt, decision);
    // Computing the fingerprint again would be most of the work for an unchanged object.
    const isNews = marked !== live || !decision.isConfirmed || attempt.entry?.operatorOwned || attempt.entry?.values;
    return withAdmission(
      { ...unchanged(), setsMarks: marked !== live },
      isNews ? confirm(attempt, marked) : wasMutated,
    );
  }

  checkBackends(rollout, manifest, 'update');
  let restored: KubeObject;
  let isHalfDone = false;
  try {
    restored = await restore(client, address, decision, () => (isHalfDone = true));
  } catch (error) {
    if (isHalfDone || (error instanceof ConnectionError && !client.options.dryRun)) {
      rollout.session.journal.mayHaveOverwritten(manifest, changeOf(decision, predict(decision)));
    }
    if (isOnlyPlanned(rollout, manifest, error)) restored = predict(decision);
    else if (hasCode(error, 422) && !isStale(error)) return recreate(attempt, decision, error);
    else throw error;
  }
  const mutated = confirm(attempt, restored);
  if (!client.options.dryRun) noteRefusedMarks(attempt, decision, restored);

  const change = changeOf(decision, restored);
  const paths = differences(change.before, change.after).map(({ path }) => path);
  if (paths.length === 0 || (drift === 'unlikely' && isRewrittenOnly(attempt, decision, restored)))
    return withAdmission({ ...unchanged(), setsMarks: true }, mutated);
  const overwrote = managersOf(live, paths, ownership.manager);
  const undone = overwrote.length > 0 ? `an edit by ${overwrote.join(', ')}` : 'an edit';
  const reason = isEdited
    ? `reverts ${undone}${hintAtMisspeltMark(live)}`
    : overwrote.length > 0
      ? `overwrites values of ${overwrote.join(', ')}`
      : wasMutated.length > 0
        ? 'admission no longer changes a declared value'
        : 'the bundle changed';
  const details = { isRepair: isEdited, overwrote, change, uid: live.metadata.uid };
  return withAdmission(resultOf(manifest, 'updated', reason, details), mutated);
}

/** Asks in a dry run, once for each start, whether a declared value that admission changed would now be stored. */
async function admissionHasStopped(attempt: Attempt, target: Target, mutated: Path[]): Promise<boolean> {
  const { rollout, manifest, client, address } = attempt;
  if (mutated.length === 0 || rollout.admissionChecked.has(manifest.key)) return false;
  const restored = await restore(client.with({ dryRun: true }), address, target).catch((error: unknown) => {
    if (!(error instanceof ApiError) || isStale(error)) throw error;
  });
  const hasStopped = restored !== undefined && mutatedFields(target.desired.content, restored).length < mutated.length;
  if (!hasStopped) rollout.admissionChecked.add(manifest.key);
  return hasStopped;
}

/** Whether another instance has written this same manifest, and admission makes something new of it each time. */
function isRewrittenOnly({ rollout, manifest, entry }: Attempt, target: Target, restored: KubeObject): boolean {
  if (!('isSameManifest' in target && target.isSameManifest) || !differsOnlyByAdmission(target, restored)) return false;
  // If the restore gives what was recorded, admission is steady, and it is the live object that is off.
  const ownership = surveyOwnership(restored, rollout.bundle.name, manifest.mode);
  return contentFingerprint(restored, manifest, ownership) !== entry?.content;
}

export async function leave(attempt: Attempt, decision: Extract<Decision, { action: 'leave' }>): Promise<Result> {
  const { rollout, manifest, entry, address, client } = attempt;
  const { outcome, reason } = decision;
  const { mirror, state } = rollout.session;
  if (client.options.dryRun) {
    const restored = await restore(client, address, decision).catch(whenRefused(() => predict(decision)));
    return resultOf(manifest, outcome, reason, { change: changeOf(decision, restored) });
  }
  const live = await mark(attempt, decision);
  const { uid } = live.metadata;
  const operatorOwned = outcome === 'operator-owned';
  mirror.note(address.resource, manifest, { live, seenAt: clock.now() });
  // The fingerprints stay those of the last time that it matched, under the directions of that time.
  const kept = entry?.uid === uid && entry?.content ? entry : newEntry(manifest, entry);
  state.inventory.note(manifest.key, { ...kept, tier: manifest.tier, uid, operatorOwned });
  return resultOf(manifest, outcome, reason, {
    uid,
    setsMarks: live !== decision.live,
    isTakeOver: operatorOwned && !entry?.operatorOwned,
  });
}

/** Asks the server, in dry runs, whether a restore would change anything. One that it would refuse is no match. */
export async function matchesBundle(attempt: Attempt, target: Target): Promise<boolean> {
  const { client, address } = attempt;
  const restored = await restore(client.with({ dryRun: true }), address, target).catch((error: unknown) => {
    if (!hasCode(error, 422) || isStale(error)) throw error;
  });
  if (!restored) return false;
  const change = changeOf(target, restored);
  return isEqual(change.before, change.after) || isRewrittenOnly(attempt, target, restored);
}

/** Sets our label and switch alone. An apply of only those would remove every other field of ours. */
async function mark(attempt: Attempt, target: Target): Promise<KubeObject> {
  const { client, address, manifest, rollout } = attempt;
  const { live, marks, ownership } = target;
  const metadata = marksPatch(live, marks, ownership.manager, manifest.body);
  if (!metadata || isEqual(metadata, rollout.refusedMarks.get(live.metadata.uid))) return live;
  const marked = await client.patchAsRead(address, live, { metadata });
  noteRefusedMarks(attempt, target, marked);
  return marked;
}

/** Admission may strip our label or switch. Setting them again would never end. */
function noteRefusedMarks({ rollout, manifest }: Attempt, { marks, ownership }: Target, written: KubeObject): void {
  const refused = marksPatch(written, marks, ownership.manager, manifest.body);
  if (refused) rollout.refusedMarks.set(written.metadata.uid, refused);
}

/** The operator may have meant to keep the edit. */
function hintAtMisspeltMark({ metadata }: KubeObject): string {
  const marks = [SWITCH, IGNORE, PRUNE, PLACEHOLDER];
  const stray = Object.keys(metadata.annotations ?? {}).find((key) => key.startsWith(PREFIX) && !marks.includes(key));
  return stray ? ` (${quote(stray)} has no effect: an opt-out is ${SWITCH}=false)` : '';
}

function whenRefused<T>(fallback: () => T): (error: unknown) => T {
  return (error) => {
    if (!(error instanceof ClusterError) || error.errorClass === 'transient') throw error;
    return fallback();
  };
}
