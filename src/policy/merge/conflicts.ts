import type { Entry } from '../../model/bundle.ts';
import { CONFLICTS, LABEL_PREFIX, labelOf } from '../../model/names.ts';
import type { KubeObject } from '../../model/object.ts';
import { unique } from '../../util/collections.ts';
import { startsWith, type Path } from '../../util/json.ts';
import { formatPointer, parsePointer, splitPointers } from '../../util/pointer.ts';
import { pointersOf, type Edit } from './edits.ts';

/** The pointers in the object's annotation. Where several bundles keep it, each looks after those that it added. */
export function conflictsOf(
  live: KubeObject,
  bundleName: string,
  entry: Entry | undefined,
): { own: string[]; others: string[] } {
  const all = unique(splitPointers(live.metadata.annotations?.[CONFLICTS])).filter((pointer) => parsePointer(pointer));
  // Another owner's label is that of a bundle from which the object is being adopted, with its conflicts.
  const isOther = ([key, value]: [string, string]): boolean =>
    key.startsWith(LABEL_PREFIX) && key !== labelOf(bundleName) && [value, entry?.mode].includes('patch');
  const isShared = all.length > 0 && Object.entries(live.metadata.labels ?? {}).some(isOther);
  const isOwn = (pointer: string): boolean => !isShared || entry?.conflicts?.[pointer] !== undefined;
  return { own: all.filter(isOwn), others: all.filter((pointer) => !isOwn(pointer)) };
}

/** A conflict lasts while its field differs from the manifest. */
export function unresolved(conflicts: readonly Path[], edits: readonly Edit[]): Path[] {
  const differs = (conflict: Path): boolean =>
    edits.some(({ path, isShallow }) => {
      const [place, edited] = [conflict.map(String), path.map(String)];
      return startsWith(edited, place) || (!isShallow && startsWith(place, edited));
    });
  return pointersOf(conflicts.filter(differs).map(fittingAnnotation)).map((pointer) => parsePointer(pointer)!);
}

/** A key that would not be read back, such as one with a comma, is named by the map that has it. */
function fittingAnnotation(path: Path): Path {
  const end = path.map((step) => formatPointer([step])).findIndex((pointer) => splitPointers(pointer)[0] !== pointer);
  return end < 1 ? path : path.slice(0, end);
}
