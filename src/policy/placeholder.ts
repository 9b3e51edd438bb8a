import { BOOKKEEPING, PLACEHOLDER, SYSTEM_NAMESPACES } from '../model/names.ts';
import { isNamespace, type KubeObject } from '../model/object.ts';
import { fieldPathOf, reaches } from './fields/field-set.ts';
import { partyOf } from './fields/managers.ts';

/** A Namespace that was created only so that Roles have a place. It has nothing of the operator's to overwrite. */
export function isPlaceholder(live: KubeObject, declared: KubeObject, bundleName: string): boolean {
  const { name, annotations, managedFields = [] } = live.metadata;
  if (!isNamespace(live) || SYSTEM_NAMESPACES.includes(name)) return false;
  if (annotations?.[PLACEHOLDER] === bundleName) return true;
  const people = managedFields.filter((entry) => partyOf(entry) !== 'controller');
  return (['labels', 'annotations'] as const).every((field) =>
    Object.entries(live.metadata[field] ?? {}).every(([key, value]) => {
      const wanted = declared.metadata[field]?.[key];
      if (wanted !== undefined) return wanted === value;
      const isSetByPerson = people.some(({ fieldsV1 }) => reaches(fieldsV1, fieldPathOf('metadata', field, key)));
      return !isSetByPerson || key === 'kubernetes.io/metadata.name' || BOOKKEEPING.has(key);
    }),
  );
}
