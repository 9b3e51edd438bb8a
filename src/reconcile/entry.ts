import type { Entry, Manifest, Prevailing } from '../model/bundle.ts';
import type { KubeObject } from '../model/object.ts';
import { describePrevailing } from '../model/outcome.ts';
import { hasOthersFields, joinServerValues, serverValuesOf } from '../policy/compare/server-values.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import { digestsOfReplaced } from '../policy/fields/admission.ts';
import { mutatedFields } from '../policy/fields/mutation.ts';
import { contentFingerprint, restoredFingerprint } from '../policy/fields/content.ts';
import { desiredOf, type Desired } from '../policy/fields/desired.ts';
import { overridableOf } from '../policy/fields/overridable.ts';
import { parseManagedFields, type Ownership } from '../policy/fields/ownership.ts';
import { keepMarkerOf } from '../policy/prune/protection.ts';
import type { Path } from '../util/json.ts';
import { formatPointer } from '../util/pointer.ts';
import type { Attempt } from './request.ts';
import type { Result } from './result.ts';

const MAX_NAMED_FIELDS = 3;

/** `previous` is the entry that it replaces. */
export function newEntry(manifest: Manifest, previous?: Entry): Entry {
  const { apiVersion, kind, namespace, name, tier, mode, ignore } = manifest;
  return {
    apiVersion,
    kind,
    namespace,
    name,
    tier,
    mode,
    ignore,
    ...immediateDirectivesOf(manifest),
    orphans: previous?.orphans,
    problem: previous?.problem,
    sets: previous?.sets,
    replaced: previous?.replaced,
    renamedFrom: previous?.renamedFrom,
  };
}

/** The directives that take effect at once, whether or not the object gets the manifest. */
export function immediateDirectivesOf(
  manifest: Manifest,
): Pick<Entry, 'prune' | 'namespaceSelector' | 'namespaceId' | 'isOptional' | 'after'> {
  const { body, prune, namespaceSelector, namespaceId, isOptional, after } = manifest;
  return { prune: keepMarkerOf(body) ? false : prune, namespaceSelector, namespaceId, isOptional, after };
}

/**
 * Gives the result an entry with what the server made of the manifest, so that the next look needs no request.
 * `record` is that of the decision on an object that was there before.
 */
export function confirmed(attempt: Attempt, live: KubeObject, result: Result, record?: Desired['record']): Result {
  const { bundleName, manifest, observed } = attempt;
  const { uid } = live.metadata;
  const ownership = parseManagedFields(live, bundleName, manifest);
  const recorded = Object.assign(newEntry(manifest, attempt.entry), record ?? { sets: undefined, replaced: undefined });
  const desired = desiredOf(manifest, {
    bundleName,
    live,
    ownership,
    entry: recorded,
    autoscaler: observed?.autoscaler,
  });
  const mutated = mutatedFields(desired.content, live);
  const content = contentFingerprint(live, manifest, ownership);
  const restored = restoredFingerprint(live, manifest);
  const entry = Object.assign(recorded, record ?? desired.record, {
    uid,
    manifest: manifest.fingerprint,
    content,
    restored: restored === content ? undefined : restored,
    overridable: overridableOf(manifest, live, desired.prevailing),
    serverValues: learn(manifest, desired, live, ownership, observed?.serverValues),
    values: digestsOfReplaced(manifest.body, uid, mutated),
  });
  return withDifferences(Object.assign(result, { uid, entry }), desired.prevailing, mutated);
}

function learn(
  manifest: Manifest,
  { content }: Desired,
  live: KubeObject,
  ownership: Ownership,
  earlier?: string,
): string | undefined {
  if (earlier === undefined && hasOthersFields(ownership)) return undefined;
  const found = serverValuesOf(content, live, ownership, earlier);
  // An ignored field is sent with its defaults, so the answer does not show them.
  return ignoredTokens(manifest, live).length > 0 ? joinServerValues(found, earlier) : found;
}

/** Names the declared fields that have another value: by another party's right, or because admission changed them. */
export function withDifferences(result: Result, prevailing: Prevailing[], mutated: readonly Path[]): Result {
  if (prevailing.length + mutated.length === 0) return result;
  const few = (texts: string[], separator: string): string =>
    [...texts.slice(0, MAX_NAMED_FIELDS), ...(texts.length > MAX_NAMED_FIELDS ? ['…'] : [])].join(separator);
  const notes = [
    ...(mutated.length > 0 ? [`admission changed the declared ${few(mutated.map(formatPointer), ', ')}`] : []),
    ...(prevailing.length > 0 ? [few(prevailing.map(describePrevailing), '; ')] : []),
  ].join('; ');
  const { reason, isMatch } = result;
  return {
    ...result,
    reason: isMatch ? notes : `${reason}; ${notes}`,
    ...(prevailing.length > 0 && { prevailing }),
    ...(mutated.length > 0 && { isMutated: true, memo: { ...result.memo, isAdmissionChecked: true } }),
  };
}
