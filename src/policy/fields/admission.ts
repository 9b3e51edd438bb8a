import { scryptSync } from 'node:crypto';
import type { Entry, Manifest } from '../../model/bundle.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { differences, startsWith, textAt, valueAt, type Json, type JsonObject, type Path } from '../../util/json.ts';
import { contentOf } from './content.ts';
import type { Desired } from './desired.ts';
import type { Observed } from './observed.ts';
import { fieldPathOf, reaches } from './field-set.ts';
import { mutatedFields } from './mutation.ts';
import { managersOf } from './ownership.ts';
import { counterpartAt } from './shapes.ts';
import type { Target } from './target.ts';

/** Mutating admission can store other values than those that were sent. Writing them again would never end. */

/** Whether `repaired` differs from the live object only in values that admission sets anew at every write. */
export function differsOnlyByAdmission({ live, desired, ownership }: Target, repaired: KubeObject): boolean {
  const [before, after] = [live, repaired].map((object) => contentOf(object, ownership.ours, desired.content));
  const mutated = mutatedFields(desired.content, repaired);
  const isScalar = (value: Json | undefined): boolean => value !== undefined && typeof value !== 'object';
  return differences(before, after).every(
    ({ path }) =>
      isScalar(valueAt(before, path)) &&
      isScalar(valueAt(after, path)) &&
      managersOf(live, [path], ownership.manager).length === 0 &&
      (counterpartAt(repaired, path, desired.content) === undefined ||
        mutated.some((field) => startsWith(path, field))),
  );
}

const digests = new WeakMap<KubeObject, Map<string, string>>();

/** Of one declared value of a Secret. It is slow, so that whoever reads it cannot try passwords against it. */
function digestOf(secret: KubeObject, key: string, uid = ''): string {
  const known = digests.get(secret) ?? new Map<string, string>();
  const salt = `${uid}/${key}`;
  if (!known.has(salt)) known.set(salt, scryptSync(textAt(secret.data, [key]) ?? '', salt, 8).toString('hex'));
  digests.set(secret, known);
  return known.get(salt)!;
}

/** For the inventory: which declared values of a Secret admission has replaced. */
export function digestsOfReplaced(secret: KubeObject, uid: string | undefined, mutated: Path[]): Entry['values'] {
  const keys = isSecret(secret) ? mutated.filter(([field]) => field === 'data').map(([, key]) => String(key)) : [];
  return keys.length > 0 ? Object.fromEntries(keys.map((key) => [key, digestOf(secret, key, uid)])) : undefined;
}

/**
 * A value that admission put into a Secret may be a generated password, so it stays until its declared value changes.
 */
export function withAdmittedValues(
  desired: Desired,
  manifest: Manifest,
  { entry, live, ownership }: Observed,
): Desired {
  const admitted = Object.entries(entry?.values ?? {}).filter(
    ([key, digest]) =>
      valueAt(desired.content.data, [key]) !== undefined &&
      reaches(ownership.ours, fieldPathOf('data', key)) &&
      digest === digestOf(manifest.body, key, entry?.uid),
  );
  if (admitted.length === 0) return desired;
  const values = Object.fromEntries(admitted.map(([key]) => [key, valueAt(live.data, [key])]));
  return { ...desired, content: { ...desired.content, data: { ...(desired.content.data as JsonObject), ...values } } };
}
