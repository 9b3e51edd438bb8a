import type { Manifest } from '../../model/bundle.ts';
import type { JsonObject } from '../../util/json.ts';
import type { Observed } from '../fields/observed.ts';
import type { Side } from '../merge/kind.ts';
import { heldOf } from './base.ts';
import { compare, type Comparison, type Resolution } from './compare.ts';

/** What comes of settling conflicts. */

export interface Settlement {
  resolution: Resolution;
  settled: Comparison;
  /** The merged content, had the operator's side been taken. */
  mine: JsonObject;
  /** Why it cannot be done. */
  obstacle?: string;
}

const isAtOrBelow = (pointer: string, field: string): boolean => `${pointer}/`.startsWith(`${field}/`);

/** The conflicts at these fields, and inside them. With no field, all. */
export const conflictsAt = (conflicts: readonly string[], fields: readonly string[]): string[] =>
  conflicts.filter((pointer) => fields.length === 0 || fields.some((field) => isAtOrBelow(pointer, field)));

/** `pointers` are among the conflicts of `open`. */
export function settlementOf(
  observed: Observed,
  manifest: Manifest,
  open: Comparison,
  side: Side,
  pointers: readonly string[],
): Settlement {
  const rest = Object.keys(open.conflicts).filter((pointer) => !pointers.includes(pointer));
  // A held workload still has the conflicts that the operator has declined.
  const fields = rest.length > 0 || heldOf(observed, manifest.mode) ? pointers : undefined;
  const resolution = { side, fields };
  const settled = compare(observed, manifest, resolution);
  const mine = side === 'ours' ? settled.merged : compare(observed, manifest, { side: 'ours', fields }).merged;

  const others = `settle ${rest.join(', ')} first, or in the same command`;
  if (settled.held && side === 'theirs')
    return { resolution, settled, mine, obstacle: `no part of the release goes in while it is held back: ${others}` };
  // A field that keeps its earlier base would bring a declined change back as a conflict.
  const isWithheld = (pointer: string): boolean =>
    settled.withheld.some(({ field, conflict }) => conflict && open.conflicts[pointer]!.startsWith(`${field}/`));
  const isTied =
    Object.keys(settled.conflicts).length !== rest.length || (side === 'ours' && pointers.some(isWithheld));
  const obstacle = rest.length > 0 && isTied ? `that cannot be settled by itself: ${others}` : undefined;
  return { resolution, settled, mine, obstacle };
}

/** The merged content with the operator's side of each conflict, and with the release's. */
export function sidesOfConflicts(
  observed: Observed,
  manifest: Manifest,
  { isBaseKnown, merged, repaired }: Comparison,
): { before: JsonObject; after: JsonObject } {
  const taking = (side: Side): JsonObject => compare(observed, manifest, { side }).merged;
  return isBaseKnown ? { before: taking('ours'), after: taking('theirs') } : { before: merged, after: repaired };
}
