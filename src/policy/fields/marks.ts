import type { JsonObject } from '../../util/json.ts';
import type { KubeObject, OwnerReference } from '../../model/object.ts';
import { fieldPathOf, reaches, type FieldPath } from './field-set.ts';

/** What kube-ensure itself puts on an object, beside the content. Null removes a key. */
export interface Marks {
  labels: Record<string, string | null>;
  annotations: Record<string, string | null>;
  /** The `--owner` reference, if this object should have it. */
  owner: OwnerReference | undefined;
}

const FIELDS = ['labels', 'annotations'] as const;
const ownerPath = (uid: string): FieldPath => [
  ...fieldPathOf('metadata', 'ownerReferences'),
  `k:${JSON.stringify({ uid })}`,
];

export function withMarks(content: KubeObject, marks: Marks): KubeObject {
  const metadata = { ...content.metadata };
  for (const field of FIELDS) {
    const set = Object.entries(marks[field]).filter((entry): entry is [string, string] => entry[1] !== null);
    if (set.length > 0) metadata[field] = { ...metadata[field], ...Object.fromEntries(set) };
  }
  const { owner } = marks;
  if (owner)
    metadata.ownerReferences = [...(metadata.ownerReferences ?? []).filter(({ uid }) => uid !== owner.uid), owner];
  return { ...content, metadata };
}

/** The marks that are there and should not be. */
export function unwantedMarks(live: KubeObject, marks: Marks): FieldPath[] {
  return FIELDS.flatMap((field) =>
    Object.keys(marks[field])
      .filter((key) => marks[field][key] === null && live.metadata[field]?.[key] !== undefined)
      .map((key) => fieldPathOf('metadata', field, key)),
  );
}

/** The metadata for a merge patch that sets the marks and nothing else. Undefined if they are right. */
export function marksPatch(
  live: KubeObject,
  marks: Marks,
  manager: string,
  declared?: KubeObject,
): JsonObject | undefined {
  const patch: JsonObject = {};
  for (const field of FIELDS) {
    for (const key in marks[field]) {
      if (marks[field][key] !== (live.metadata[field]?.[key] ?? null))
        ((patch[field] as JsonObject) ??= {})[key] = marks[field][key];
    }
  }

  const present = live.metadata.ownerReferences ?? [];
  const isStale = ({ uid }: OwnerReference): boolean =>
    uid !== marks.owner?.uid &&
    !declared?.metadata.ownerReferences?.some((reference) => reference.uid === uid) &&
    (live.metadata.managedFields ?? []).some(
      (entry) => entry.manager === manager && reaches(entry.fieldsV1, ownerPath(uid)),
    );
  const isMissing = marks.owner && !present.some(({ uid }) => uid === marks.owner?.uid);
  const wanted = [...present.filter((reference) => !isStale(reference)), ...(isMissing ? [marks.owner!] : [])];
  if (isMissing || wanted.length < present.length) patch.ownerReferences = wanted;
  return Object.keys(patch).length > 0 ? patch : undefined;
}

/** The object as `marksPatch` would leave it. */
export function marked(object: KubeObject, marks: Marks, manager: string, declared: KubeObject): KubeObject {
  const patch = marksPatch(object, marks, manager, declared);
  const metadata = {
    ...object.metadata,
    ownerReferences: (patch?.ownerReferences ?? object.metadata.ownerReferences) as OwnerReference[],
  };
  for (const field of FIELDS) {
    const entries = Object.entries({ ...metadata[field], ...marks[field] });
    metadata[field] = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
  }
  return { ...object, metadata };
}
