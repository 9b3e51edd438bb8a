import type { Manifest } from '../../model/bundle.ts';
import { startsWith } from '../../util/json.ts';
import { parsePointer } from '../../util/pointer.ts';
import type { Observed } from '../fields/observed.ts';
import { managersOf, type Claim } from '../fields/ownership.ts';
import { expand } from '../fields/shapes.ts';
import { compare, type Comparison } from './compare.ts';

/** A field that somebody has added, and that a repair leaves in place because of its manager. */
export interface Addition {
  /** A JSON Pointer. */
  field: string;
  manager: string;
}

/** The additions, and the comparison in which they count as edits. Undefined if there are none. */
export function findAdditions(
  observed: Observed,
  manifest: Manifest,
  { edits }: Comparison,
): { additions: Addition[]; comparison: Comparison } | undefined {
  const { live, ownership, entry } = observed;
  const isAdded = ({ standing, isFilledIn, isCopied }: Claim): boolean =>
    standing === 'kept' && !isFilledIn && !isCopied;
  const hasSharedSets = Object.values(entry?.sets ?? {}).some(({ others }) => others);
  if (ownership.mode !== 'default' || !(hasSharedSets || ownership.claims.some(isAdded))) return undefined;

  const claims = ownership.claims.map((claim): Claim => (isAdded(claim) ? { ...claim, standing: 'removable' } : claim));
  // Once we have written a set, only the inventory knows that it has others' items.
  const unrecorded = entry && hasSharedSets ? { ...entry, content: undefined, sets: undefined } : entry;
  const comparison = compare({ ...observed, entry: unrecorded, ownership: { ...ownership, claims } }, manifest);
  const additions = comparison.edits
    .filter((field) => !edits.includes(field))
    .flatMap((field) => {
      const paths = expand(live, parsePointer(field)!);
      const isAt = ({ path }: Claim): boolean => paths.some((at) => startsWith(path, at) || startsWith(at, path));
      const isInSet = hasSharedSets && paths.some((path) => typeof path.at(-1) === 'number');
      const manager = managersOf(live, paths, ownership.manager).join(', ') || 'a controller';
      return isInSet || ownership.claims.some((claim) => isAdded(claim) && isAt(claim)) ? [{ field, manager }] : [];
    });
  return additions.length > 0 ? { additions, comparison } : undefined;
}
