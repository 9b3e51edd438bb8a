import type { ReplacedField } from '../../model/bundle.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { isEmpty, isEqual, valueAt, type Value } from '../../util/json.ts';
import { isMark } from './content.ts';
import type { Observed } from './observed.ts';
import { locate, membersOf, reaches, withField, type FieldPath } from './field-set.ts';
import { partyOf } from './managers.ts';
import { isAppliedBy } from './ownership.ts';
import { itemsAt, setsIn } from './sets.ts';

/** The values that a patch has replaced. The inventory keeps them, and they come back when the patch lets go. */

function valueOf(object: KubeObject, field: FieldPath): Value {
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
  content: KubeObject,
  observed: Observed,
  patched: KubeObject,
  isRepair: boolean,
): ReplacedField[] {
  const { live, ownership } = observed;
  const ours = patched.metadata.managedFields?.find((entry) => isAppliedBy(ownership.manager, entry))?.fieldsV1;
  const sets = setsIn(content).filter((set) => itemsAt(content, set).length > 0);
  const replaced = new Map(stillReplaced(content, observed).map((it) => [it.field.join('/'), it]));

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

/** The content, with the earlier value of each field that it no longer declares. One that is not stored stays as it is. */
export function withReplacedValues(content: KubeObject, replaced: ReplacedField[], live: KubeObject): KubeObject {
  return replaced
    .filter(({ field }) => !locate(content, field))
    .reduce((into, { field, value }) => withField(into, field, value ?? valueOf(live, field) ?? null), content);
}
