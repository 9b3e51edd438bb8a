import type { Conflicts, Withheld } from '../../model/bundle.ts';
import { startsWith, textAt, type JsonObject, type Path } from '../../util/json.ts';
import { formatPointer, parsePointer } from '../../util/pointer.ts';
import type { Base } from '../fields/observed.ts';
import type { Schema } from '../fields/schema.ts';
import { expand } from '../fields/shapes.ts';
import { pathIn } from '../merge/edits.ts';

/** A field's base moves only when its change has arrived, or the operator has declined it. */

function overlap(left: Path, right: Path): boolean {
  const [one, other] = [left.map(String), right.map(String)];
  return startsWith(one, other) || startsWith(other, one);
}

/** A list item that only its neighbours identify, such as the value after a flag. */
export const isBareWord = (root: JsonObject, path: Path): boolean =>
  typeof path.at(-1) === 'number' && textAt(root, path)?.includes('=') === false;

/** What was withheld before at a pointer into the release. */
export function withheldBefore(base: Base, release: JsonObject, field: string, schema: Schema): Withheld | undefined {
  const inBase = pathIn(base.latest ?? base.body, release, parsePointer(field)!, schema);
  return base.withheld.find((earlier) => overlap(parsePointer(earlier.field)!, inBase));
}

/** The record of these ignored fields and conflicts, each with the base that it had until now. */
export function withheldAfter(
  base: Base,
  release: JsonObject,
  ignored: readonly string[],
  conflicts: Conflicts,
  schema: Schema,
): Withheld[] {
  const recordOf = (field: string): Withheld => ({
    field,
    base: withheldBefore(base, release, field, schema)?.base ?? base.id,
  });
  const inConflict = Object.entries(conflicts).map(([conflict, field]) => {
    const [path] = expand(release, parsePointer(field)!);
    return { ...recordOf(path && isBareWord(release, path) ? formatPointer(path.slice(0, -1)) : field), conflict };
  });
  return [...ignored.map(recordOf), ...inConflict];
}
