import { isEmpty, isObject, valueAt, without } from '../../util/json.ts';
import type { KubeObject, ManagedFieldsEntry } from '../../model/object.ts';
import { fieldSetOf, locate, membersOf, reaches, type FieldPath } from './field-set.ts';
import { partyOf } from './managers.ts';
import { bundleBehind, isAppliedBy, releasedNameOf, type Ownership } from './ownership.ts';

/** An apply removes only fields that we alone manage. Taking ownership of others' fields first makes them go too. */
export interface OwnershipTransfer {
  managedFields: ManagedFieldsEntry[];
  /** What the next apply removes because of it. */
  removed: FieldPath[];
}

const idOf = (steps: FieldPath): string => steps.join('\n');

/** `unwanted` names what must go whoever manages it. Undefined if a plain apply is enough. */
export function planTakeOwnership(
  live: KubeObject,
  desired: KubeObject,
  ownership: Ownership,
  unwanted: FieldPath[],
): OwnershipTransfer | undefined {
  const { manager, ours, claims } = ownership;
  const entries = live.metadata.managedFields ?? [];
  const others = entries.filter((entry) => !isAppliedBy(manager, entry));
  if (others.length === 0 && unwanted.length === 0) return undefined;

  const staying = fieldSetOf(claims.filter(({ standing }) => standing !== 'removable').map(({ steps }) => steps));
  const filledIn = new Set(claims.filter(({ isFilledIn }) => isFilledIn).map(({ steps }) => idOf(steps)));
  // A map stays for the sake of a kept field inside it; a list item does not.
  const holdsKeptField = (steps: FieldPath): boolean => steps.at(-1)!.startsWith('f:') && reaches(staying, steps);
  const isInAddedItem = (steps: FieldPath): boolean => {
    const item = steps.findLastIndex((step) => step.startsWith('k:'));
    return item >= 0 && !locate(desired, steps.slice(0, item + 1));
  };
  const added = claims.filter(
    ({ standing, steps }) =>
      standing === 'removable' && !locate(desired, steps) && (!holdsKeptField(steps) || isInAddedItem(steps)),
  );
  // Whoever set a value before we adopted it still shares it, and would keep it alive after the manifest drops it.
  const dropped = (ownership.mode === 'patch' ? [] : droppedFields(live, desired, ours)).filter(
    (steps) =>
      !filledIn.has(idOf(steps)) &&
      !(isObject(valueAt(live, locate(live, steps)!)) && steps.at(-1)!.startsWith('f:') && isShared(steps, others)),
  );

  const removed = new Map<string, FieldPath>();
  const remaining = others.flatMap((entry) => {
    const yieldsDropped =
      (entry.operation === 'Update' || ['person', 'installer'].includes(partyOf(entry))) &&
      entry.subresource !== 'status';
    const taken = [
      ...unwanted,
      ...(yieldsDropped && (entry.manager === manager || !bundleBehind(entry, live)) ? dropped : []),
      ...added.filter((claim) => claim.entry === entry).map(({ steps }) => steps),
    ];
    const takenIds = new Set(taken.map(idOf));
    const members = membersOf(entry.fieldsV1);
    const rest = members.filter((steps) => !takenIds.has(idOf(steps)));
    if (rest.length === members.length) return [entry];
    for (const steps of members) if (takenIds.has(idOf(steps))) removed.set(idOf(steps), steps);
    return rest.length > 0 ? [{ ...entry, fieldsV1: fieldSetOf(rest) }] : [];
  });
  // A field can also have no manager at all.
  for (const steps of unwanted) if (!reaches(ours, steps)) removed.set(idOf(steps), steps);
  if (removed.size === 0) return undefined;

  const ourEntry: ManagedFieldsEntry = {
    manager,
    operation: 'Apply',
    apiVersion: live.apiVersion,
    fieldsType: 'FieldsV1',
    ...entries.find((entry) => isAppliedBy(manager, entry)),
    fieldsV1: fieldSetOf([...membersOf(ours), ...removed.values()]),
  };
  const isStillHeld = (steps: FieldPath): boolean =>
    remaining.some(({ fieldsV1 }) => isEmpty(valueAt(fieldsV1, steps)));
  return {
    managedFields: [ourEntry, ...remaining],
    removed: [...removed.values()].filter((steps) => !isStillHeld(steps)),
  };
}

/** Whether others manage something inside the field, not just the field itself. */
function isShared(steps: FieldPath, others: ManagedFieldsEntry[]): boolean {
  return others.some(({ fieldsV1 }) => Object.keys(valueAt(fieldsV1, steps) ?? {}).length > 0);
}

/** What we applied before and no longer declare. */
export function droppedFields(live: KubeObject, desired: KubeObject, ours: Ownership['ours']): FieldPath[] {
  return membersOf(ours).filter((steps) => !locate(desired, steps) && locate(live, steps));
}

export function withoutFields(object: KubeObject, fields: readonly FieldPath[]): KubeObject {
  const paths = fields.map((steps) => locate(object, steps)).filter((path) => path !== undefined);
  return without(object, paths);
}

/** Our entries under a name that nobody applies with: the values stay, and nothing of ours holds them. */
export function released(live: KubeObject, manager: string): ManagedFieldsEntry[] {
  const formerly = releasedNameOf(manager);
  const entries = live.metadata.managedFields ?? [];
  const isMerged = (entry: ManagedFieldsEntry): boolean => entry.manager === manager || entry.manager === formerly;
  const members = entries.filter(isMerged).flatMap(({ fieldsV1 }) => membersOf(fieldsV1));
  const apiVersion = entries.find(isMerged)?.apiVersion;
  const entry = { manager: formerly, operation: 'Update', apiVersion, fieldsType: 'FieldsV1' };
  return [
    ...entries.filter((other) => !isMerged(other)),
    ...(apiVersion ? [{ ...entry, fieldsV1: fieldSetOf(members) }] : []),
  ];
}

/** The entries without ours, so that the values have no manager. The server ignores an empty list, and clears on `[{}]`. */
export function withoutManager(live: KubeObject, manager: string): ManagedFieldsEntry[] {
  const others = (live.metadata.managedFields ?? []).filter((entry) => entry.manager !== manager);
  return others.length > 0 ? others : [{}];
}
