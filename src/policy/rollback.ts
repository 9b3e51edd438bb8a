import type { Entry } from '../model/bundle.ts';
import { isMerge, MERGE, parseBool, SWITCH } from '../model/names.ts';
import { groupKindOf, type KubeObject, type ManagedFieldsEntry } from '../model/object.ts';
import { isEmpty } from '../util/json.ts';
import { fieldPathOf, reaches } from './fields/field-set.ts';
import { isKubectlItself, partyOf, UNDO_MANAGER } from './fields/managers.ts';
import { operatorsAnnotationsOf } from './history/undo.ts';

/**
 * `kubectl rollout undo` gives a Deployment the annotations of an old ReplicaSet. That must not take back what the
 * operator has set since, or the release that they rolled back would return.
 */

const SWITCH_FIELD = fieldPathOf('metadata', 'annotations', SWITCH);
const POD_SPEC_FIELD = fieldPathOf('spec', 'template', 'spec');

const canBeRolledBack = (entry: Entry): boolean =>
  entry.tier === 'suggested' && groupKindOf(entry) === 'Deployment.apps';

/** kubectl's other verbs sign with their own names. A console's rollback looks like any edit of the pod spec. */
function mayBeRollback(write: ManagedFieldsEntry): boolean {
  const { manager = '', operation, subresource, fieldsV1 } = write;
  // Only whoever created the object, or a copy of it, manages its selector.
  if (operation !== 'Update' || subresource || reaches(fieldsV1, fieldPathOf('spec', 'selector'))) return false;
  const isConsole = partyOf(write) === 'person' && !manager.startsWith('kubectl') && manager !== UNDO_MANAGER;
  return isKubectlItself(write) || (isConsole && reaches(fieldsV1, POD_SPEC_FIELD));
}

const rollbacksOf = (live: KubeObject): ManagedFieldsEntry[] =>
  live.metadata.managedFields?.filter(mayBeRollback) ?? [];

const lastRollbackOf = (live: KubeObject): string | undefined =>
  rollbacksOf(live)
    .filter(({ fieldsV1 }) => reaches(fieldsV1, POD_SPEC_FIELD))
    .map(({ time }) => time)
    .sort()
    .at(-1);

/** What the entry must remember for `lostInRollback`, and for `undo` if somebody deletes the object. */
export function recordOfAnnotations(entry: Entry, live: KubeObject): Pick<Entry, 'annotations' | 'rolledBackAt'> {
  const annotations = operatorsAnnotationsOf(entry, live);
  return { annotations, rolledBackAt: annotations && canBeRolledBack(entry) ? lastRollbackOf(live) : undefined };
}

/** The operator's annotations that a rollback has changed or removed. Undefined if there are none. */
export function lostInRollback(entry: Entry | undefined, live: KubeObject): Record<string, string> | undefined {
  if (!entry || !canBeRolledBack(entry) || entry.uid !== live.metadata.uid) return undefined;
  const present = live.metadata.annotations ?? {};
  const rolledBackAt = lastRollbackOf(live);
  const isRolledBack = rolledBackAt !== undefined && rolledBackAt !== entry.rolledBackAt;
  const lost = Object.fromEntries(
    Object.entries(isRolledBack ? (entry.annotations ?? {}) : {}).filter(
      ([key, value]) => present[key] !== value && (key !== SWITCH || present[key] === undefined),
    ),
  );
  // Whoever changes a value becomes its manager, so it was something else before. If no pass saw what, `false` is safe.
  if (rollbacksOf(live).some(({ fieldsV1 }) => reaches(fieldsV1, SWITCH_FIELD))) {
    const wasMerging = !entry.operatorOwned && (entry.annotations?.[SWITCH] ?? entry.edits) !== undefined;
    if (parseBool(present[SWITCH]) === true) lost[SWITCH] = wasMerging ? MERGE : 'false';
    else if (isMerge(present[SWITCH]) && entry.operatorOwned) lost[SWITCH] = 'false';
  }
  return isEmpty(lost) ? undefined : lost;
}
