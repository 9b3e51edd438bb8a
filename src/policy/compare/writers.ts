import { traitsOf } from '../../model/kinds.ts';
import { labelOf, MANAGER_PREFIX } from '../../model/names.ts';
import type { KubeObject, ManagedFieldsEntry } from '../../model/object.ts';
import { isEmpty, startsWith, valueAt, type Path } from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import { locate, membersOf, type FieldPath, type FieldSet } from '../fields/field-set.ts';
import { partyOf } from '../fields/managers.ts';
import { filledInOf, REPLICAS, stringDataKeysOf, type Claim, type Ownership } from '../fields/ownership.ts';
import { isWithin } from '../fields/shapes.ts';

/**
 * Who last wrote a value, as `managedFields` tells it. What a `controller` adds survives a repair, and what the
 * `operator` adds does not. `nobody` manages a default, or what admission has added.
 */
export type Writer = 'operator' | 'controller' | 'bundle' | 'nobody';

export interface Writers {
  /** Of the value at a path in the live object, or of the list or map that is managed as a whole around it. */
  of: (path: Path) => Writer;
  /** Whether we have applied this very field, even if the server did not store it. */
  isApplied: (path: Path) => boolean;
  /** Whether a person's tool manages this very field. */
  isSetByHand: (path: Path) => boolean;
}

export function writersOf(live: KubeObject, { manager, mode, ours, claims }: Ownership): Writers {
  const entries = live.metadata.managedFields ?? [];
  const writers = new Map<string, Writer>();
  const note = (path: Path | undefined, writer: Writer): void =>
    void (path && writers.set(formatPointer(path), writer));
  const leavesOf = (set: FieldSet | undefined): FieldPath[] =>
    membersOf(set).filter((steps) => isEmpty(valueAt(set, steps)));

  // Of several managers of one value, the later ones here count.
  const applied = leavesOf(ours).map((steps) => locateApplied(live, steps));
  // An object that has come from another bundle, or back from none, still has that manager.
  const isBundle = ({ manager: name = '' }: ManagedFieldsEntry): boolean =>
    name === manager || (mode !== 'patch' && name.includes(MANAGER_PREFIX) && !isPatch(name));
  const isPatch = (name: string): boolean =>
    live.metadata.labels?.[labelOf(name.slice(MANAGER_PREFIX.length))] === 'patch';
  for (const { fieldsV1 } of entries.filter(isBundle))
    for (const steps of leavesOf(fieldsV1)) note(locate(live, steps), 'bundle');
  for (const { fieldsV1 } of entries.filter((entry) => !isBundle(entry)))
    for (const steps of leavesOf(fieldsV1).filter(([field]) => field === 'f:metadata'))
      note(locate(live, steps), 'operator');
  // In a copy from a backup, any value may be an edit.
  const isOperators = ({ standing, isCopied, isFilledIn }: Claim): boolean =>
    standing === 'removable' || (isCopied && !isFilledIn && mode !== 'patch');
  const others = claims.filter(({ entry, steps }) => !isBundle(entry) && isEmpty(valueAt(entry.fieldsV1, steps)));
  for (const claim of others.filter((it) => !isOperators(it))) note(claim.path, 'controller');
  for (const claim of others.filter(isOperators)) note(claim.path, 'operator');
  for (const key of stringDataKeysOf(live)) note(['data', key], 'operator');

  const filledIn = filledInOf(live);
  const appliedPointers = new Set(applied.map((path) => path && formatPointer(path)));
  return {
    isApplied: (path) => appliedPointers.has(formatPointer(path)),
    isSetByHand: (path) =>
      claims.some(
        (it) => it.path.length === path.length && startsWith(it.path, path) && partyOf(it.entry) === 'person',
      ),
    of(path) {
      for (let length = path.length; length > 0; length -= 1) {
        const writer = writers.get(formatPointer(path.slice(0, length)));
        if (writer) return writer;
      }
      // Scaling records no manager where the replicas had none.
      if (traitsOf(live).scalable && isWithin(path, REPLICAS))
        return valueAt(live, REPLICAS) === 1 ? 'nobody' : 'controller';
      const isUnmanaged = entries.length === 0 && mode !== 'patch';
      return isUnmanaged && !filledIn.some((tokens) => isWithin(path, tokens)) ? 'operator' : 'nobody';
    },
  };
}

function locateApplied(live: KubeObject, steps: FieldPath): Path | undefined {
  const [parent, last] = [locate(live, steps.slice(0, -1)), steps.at(-1)!];
  return locate(live, steps) ?? (parent && last.startsWith('f:') ? [...parent, last.slice(2)] : undefined);
}
