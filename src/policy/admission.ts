import { scryptSync } from 'node:crypto';
import { childOf, differences, isEmpty, isObject, startsWith, textAt } from '../util/json.ts';
import { valueAt, type Json, type JsonObject, type Path } from '../util/json.ts';
import { isCustom } from '../model/kinds.ts';
import type { Entry, Manifest } from '../model/bundle.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { parseQuantity } from '../model/quantity.ts';
import { contentOf } from './content.ts';
import type { Target } from './target.ts';
import type { Desired } from './desired.ts';
import { fieldPathOf, reaches } from './field-set.ts';
import { managersOf, type Ownership } from './ownership.ts';
import { counterpartAt, pairItems } from './shapes.ts';

/** Mutating admission can store other values than those that were sent. Writing them again would never end. */

/** Maps whose values the server stores as they are. */
const VERBATIM = new Set<unknown>(['labels', 'annotations', 'data', 'matchLabels', 'nodeSelector', 'parameters']);
/** Elsewhere in the built-in kinds, 0 can ask for the default. */
const ZERO_IS_A_VALUE = new Set<unknown>(['replicas', 'runAsUser', 'runAsGroup', 'fsGroup']);
const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

/** The paths in `stored` that lack their declared value, other than by the server's normalisation. */
export function mutatedFields(declared: KubeObject, stored: KubeObject): Path[] {
  const isNormalised = !isCustom(declared);
  const path: (string | number)[] = [];
  const found: Path[] = [];

  function visit(wanted: Json | undefined, actual: Json | undefined, step: string | number): void {
    if (wanted === actual || wanted === null || wanted === undefined) return;
    path.push(step);
    if (Array.isArray(wanted)) visitItems(wanted, Array.isArray(actual) ? actual : []);
    else if (isObject(wanted)) for (const key in wanted) visit(wanted[key], childOf(actual, key), key);
    else if (!isNormalised || !isSameValue(wanted, actual, path)) found.push([...path]);
    path.pop();
  }

  function visitItems(wanted: Json[], actual: Json[]): void {
    for (const [index, at] of pairItems(wanted, actual).entries()) {
      const before = found.length;
      visit(wanted[index], actual[at], at < 0 ? actual.length : at);
      if (found.length === before) continue;
      // The item may only have moved, behind one that was added.
      const inPlace = found.splice(before);
      const hasMoved = actual.some(
        (other) => (visit(wanted[index], other, index), isEmpty(found.splice(before) as Json)),
      );
      if (!hasMoved) for (const field of inPlace) found.push(field);
    }
  }

  for (const key in declared) if (key !== 'apiVersion') visit(declared[key], stored[key], key);
  return found;
}

function isSameValue(wanted: string | number | bigint | boolean, actual: Json | undefined, path: Path): boolean {
  const [parent, field] = [path.at(-2), path.at(-1)];
  if (VERBATIM.has(parent)) return field === NAMESPACE_NAME_LABEL;
  if (actual === undefined || actual === null) return !wanted;
  if (typeof actual === 'object' || typeof wanted === 'boolean') return false;
  if (wanted === '' || (wanted === 0 && !ZERO_IS_A_VALUE.has(field))) return true;
  const [left, right] = [String(wanted), String(actual)];
  if (field === 'caBundle' || parent === 'binaryData') return left.replace(/[\r\n]/g, '') === right;
  if (/^\d{4}-\d\d-\d\dT/.test(left)) return Math.abs(Date.parse(left) - Date.parse(right)) < 1000;
  // The server rounds quantities up to thousandths. An environment variable's `value` is plain text.
  const roundedUp = (text: string): number => Math.ceil(Number((parseQuantity(text) * 1000).toPrecision(15)));
  return !(field === 'value' && path.includes('env')) && parent !== 'args' && roundedUp(left) === roundedUp(right);
}

/** Whether `restored` differs from the live object only in values that admission sets anew at every write. */
export function differsOnlyByAdmission({ live, desired, ownership }: Target, restored: KubeObject): boolean {
  const [before, after] = [live, restored].map((object) => contentOf(object, ownership.ours, desired.content));
  const mutated = mutatedFields(desired.content, restored);
  const isScalar = (value: Json | undefined): boolean => value !== undefined && typeof value !== 'object';
  return differences(before, after).every(
    ({ path }) =>
      isScalar(valueAt(before, path)) &&
      isScalar(valueAt(after, path)) &&
      managersOf(live, [path], ownership.manager).length === 0 &&
      (counterpartAt(restored, path, desired.content) === undefined ||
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

/** A value that admission put into a Secret may be a generated password, so it stays until its declared value changes. */
export function withAdmittedValues(
  desired: Desired,
  {
    manifest,
    entry,
    live,
    ownership,
  }: { manifest: Manifest; entry: Entry | undefined; live: KubeObject; ownership: Ownership },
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
