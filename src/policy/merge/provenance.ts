import type { Entry } from '../../model/bundle.ts';
import { traitsOf } from '../../model/kinds.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { isEmpty, valueAt, type Path } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import { contentFingerprint, mergedFingerprint, restoredFingerprint } from '../fields/content.ts';
import { locate, membersOf, type FieldPath } from '../fields/field-set.ts';
import { ignoredTokens } from '../fields/ignore.ts';
import { filledInOf, isAppliedBy, REPLICAS, type Claim, type Ownership } from '../fields/ownership.ts';
import { expand, isWithin } from '../fields/shapes.ts';

/** Pointer tokens, in which `*` is any list item. */
export type Tokens = readonly string[];

/** Whether the path is inside what the tokens name, or holds it. */
export const overlaps = (path: Path, tokens: Tokens): boolean => isWithin(path, tokens.slice(0, path.length));

/** The edits that the inventory has recorded, if the object is still as it was then. */
export function recordedEdits(entry: Entry, live: KubeObject, ownership: Ownership): string[] | undefined {
  const { content, edits } = entry;
  if (edits) return content === mergedFingerprint(live, entry, ownership, edits) ? edits : undefined;
  return content === contentFingerprint(live, entry, ownership) ? [] : undefined;
}

/** Whether it has the recorded content, leaving aside `managedFields`, which a restore from backup loses. */
export function matchesAsRestored(entry: Entry, live: KubeObject): boolean {
  return restoredFingerprint(live, entry) === (entry.restored ?? entry.content);
}

/** If a fingerprint still matches, the server has confirmed that there are no edits but in these fields. */
export function unconfirmedFields(entry: Entry, live: KubeObject, ownership: Ownership): Tokens[] | undefined {
  const uncovered = [...ignoredTokens(entry, live), REPLICAS, ['metadata'], ...(isSecret(live) ? [['data']] : [])];
  const edits = recordedEdits(entry, live, ownership);
  if (edits) return [...uncovered, ...edits.map((pointer) => parsePointer(pointer) ?? [])];
  const isCopy = !entry.edits && matchesAsRestored(entry, live);
  return isCopy ? uncovered : undefined;
}

class PathSet {
  private readonly members = new Set<string>();
  private readonly holders = new Set<string>();

  constructor(paths: readonly Path[]) {
    for (const path of paths) {
      this.members.add(formatPointer(path));
      for (const length of path.keys()) this.holders.add(formatPointer(path.slice(0, length)));
    }
  }

  has(path: Path): boolean {
    return this.members.has(formatPointer(path));
  }

  hasInside(path: Path): boolean {
    return this.holders.has(formatPointer(path));
  }

  covers(path: Path): boolean {
    return path.some((_step, index) => this.has(path.slice(0, index + 1)));
  }
}

/** What `managedFields` and the inventory tell of the fields of a live object, by their paths in it. */
export interface Provenance {
  /** It is what the server made of the manifest that we last wrote. That includes its absence. */
  isUntouched: (path: Path) => boolean;
  /** These go unless they are declared. */
  removable: PathSet;
  /** These stay unless they are declared. */
  kept: PathSet;
  /** Each of these is managed as a whole, so an apply replaces all that is in it. */
  atomic: PathSet;
}

export interface ProvenanceHints {
  /** From `unconfirmedFields`. */
  unconfirmed?: readonly Tokens[];
  /** Where a value need not be the manifest's although we wrote it, as under `ignore`. */
  isCarriedOver?: (path: Path) => boolean;
}

export function provenanceOf(live: KubeObject, ownership: Ownership, hints: ProvenanceHints): Provenance {
  const { manager, mode, ours, claims } = ownership;
  const { unconfirmed, isCarriedOver = () => false } = hints;
  const entries = live.metadata.managedFields ?? [];
  const pathsOf = (some: Claim[]): Path[] => some.map(({ path }) => path);
  const isLeaf = ({ entry, steps }: Claim): boolean => isEmpty(valueAt(entry.fieldsV1, steps));
  const claimed = new PathSet(pathsOf(claims));

  // Whoever edits a field takes it from our manager. A merge also writes lists and texts that have edits in them.
  const applied = membersOf(ours)
    .filter((steps) => isEmpty(valueAt(ours, steps)))
    .map((steps) => locateApplied(live, steps) ?? []);
  const isOneLine = (path: Path): boolean => {
    const value = valueAt(live, path);
    return typeof value !== 'object' && !String(value).includes('\n');
  };
  const merged = entries
    .filter((entry) => entry.manager === manager && !isAppliedBy(manager, entry))
    .flatMap(({ fieldsV1 }) => membersOf(fieldsV1).map((steps) => locate(live, steps) ?? []))
    .filter(isOneLine);
  const written = [...applied, ...merged].filter((path) => path.length > 0 && !claimed.hasInside(path));
  const carriedOver = written.filter(isCarriedOver);
  const held = new PathSet(written.filter((path) => !isCarriedOver(path)));

  // With no managedFields, the next apply gives every field to `before-first-apply`.
  const unmanaged = entries.length === 0 && mode !== 'patch' ? Object.keys(live).map((key) => [key]) : [];
  const filledIn = [...filledInOf(live), ...(traitsOf(live).scalable ? [REPLICAS] : [])].flatMap((tokens) =>
    expand(live, tokens),
  );
  const removable = claims.filter(({ standing }) => standing === 'removable');
  const contested = new PathSet([...pathsOf(removable), ...applied]);
  const kept = claims.filter(({ standing }) => standing !== 'removable');
  return {
    isUntouched: (path) => held.covers(path) || (unconfirmed?.every((tokens) => !overlaps(path, tokens)) ?? false),
    removable: new PathSet([...pathsOf(removable), ...carriedOver.filter(([field]) => field !== 'metadata')]),
    kept: new PathSet([...pathsOf(kept), ...filledIn.filter((path) => !contested.has(path))]),
    atomic: new PathSet([
      ...pathsOf(claims.filter(isLeaf)),
      ...carriedOver,
      ...unmanaged.filter(([field]) => field !== 'metadata'),
    ]),
  };
}

/** As `locate`, but also finds a field that we applied and the server did not store. */
function locateApplied(live: KubeObject, steps: FieldPath): Path | undefined {
  const path = locate(live, steps);
  if (path) return path;
  const missing = steps.findIndex((_step, index) => !locate(live, steps.slice(0, index + 1)));
  const step = steps[missing]!;
  return step.startsWith('f:') ? [...locate(live, steps.slice(0, missing))!, step.slice(2)] : undefined;
}
