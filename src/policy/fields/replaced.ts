import type { Entry, ReplacedField } from '../../model/bundle.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { isEmpty, isEqual, valueAt, type Json, type JsonObject, type Value } from '../../util/json.ts';
import { isMark } from './content.ts';
import type { Observed } from './observed.ts';
import { locate, membersOf, reaches, withField, type FieldPath } from './field-set.ts';
import { partyOf } from './managers.ts';
import { isAppliedBy } from './ownership.ts';
import { itemsAt, setsIn } from './sets.ts';

/** The values that a patch has replaced. The inventory keeps them, and they come back when the patch lets go. */

function valueOf(object: JsonObject, field: FieldPath): Value {
  const path = locate(object, field);
  return path && valueAt(object, path);
}

/** Those that are recorded for this very object, and that the content declares or we still manage. */
export function stillReplaced(content: KubeObject, { entry, live, ownership }: Observed): ReplacedField[] {
  const isSameObject = (entry?.uid ?? live.metadata.uid) === live.metadata.uid;
  const recorded = ownership.mode === 'patch' && isSameObject ? (entry?.replaced ?? []) : [];
  return recorded.filter(({ field }) => locate(content, field) ?? reaches(ownership.ours, field));
}

/** The same once the patch is written. `patched` is what a dry run of that gave. */
export function replacedBy(
  { content, record }: { content: KubeObject; record: Pick<Entry, 'replaced'> },
  observed: Observed,
  patched: KubeObject,
  isRepair: boolean,
): ReplacedField[] {
  const { live, ownership } = observed;
  const ours = patched.metadata.managedFields?.find((entry) => isAppliedBy(ownership.manager, entry))?.fieldsV1;
  const sets = setsIn(content).filter((set) => itemsAt(content, set).length > 0);
  const replaced = new Map((record.replaced ?? []).map((it) => [it.field.join('/'), it]));

  for (const field of membersOf(ours).filter(
    (steps) => isEmpty(valueAt(ours, steps)) && !isMark(steps.at(-1)!.slice(2)),
  )) {
    const [name, value] = [field.join('/'), valueOf(live, field)];
    if (value === undefined || isEqual(value, valueOf(patched, field))) continue;
    if (sets.some((set) => set.join('/') === name)) continue;
    const writers = (live.metadata.managedFields ?? []).filter(
      ({ manager, fieldsV1 }) => manager !== ownership.manager && reaches(fieldsV1, field),
    );
    if (writers.length === 0 && reaches(ownership.ours, field)) continue;
    // The object's installer may have moved on to a new value. A person has only edited ours.
    const isEdit = (isRepair || replaced.has(name)) && writers.every((writer) => partyOf(writer) === 'person');
    if (!isEdit) replaced.set(name, { field, ...(!isSecret(live) && { value }) });
  }
  return [...replaced.values()];
}

/** Those that the content no longer declares, and whose values are in the Secret of replaced values. */
export const savedAndDue = (content: KubeObject, replaced: readonly ReplacedField[] = []): ReplacedField[] =>
  replaced.filter(({ field, savedAs }) => savedAs !== undefined && !locate(content, field));

export function earlierValueOf({ field, value, savedAs = '' }: ReplacedField, { savedValues }: Observed): Value {
  return value ?? valueOf(savedValues?.get(savedAs) ?? {}, field);
}

/** The content, with the earlier value of each field that it no longer declares. One that is lost stays as it is. */
export function withReplacedValues(content: KubeObject, replaced: ReplacedField[], observed: Observed): KubeObject {
  const valueFor = (one: ReplacedField): Json =>
    earlierValueOf(one, observed) ?? valueOf(observed.live, one.field) ?? null;
  return replaced
    .filter(({ field }) => !locate(content, field))
    .reduce((into, one) => withField(into, one.field, valueFor(one)), content);
}
