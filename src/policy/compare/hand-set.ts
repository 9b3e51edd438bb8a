import { traitsOf } from '../../model/kinds.ts';
import { BOOKKEEPING } from '../../model/names.ts';
import { childOf, valueAt, type JsonObject, type Path } from '../../util/json.ts';
import { parsePointer } from '../../util/pointer.ts';
import { isMark } from '../fields/content.ts';
import { fieldPathOf, reaches } from '../fields/field-set.ts';
import { partyOf } from '../fields/managers.ts';
import type { Observed } from '../fields/observed.ts';
import { schemaOf } from '../fields/schema.ts';
import { expand, isWithin } from '../fields/shapes.ts';
import { withFieldOf } from '../merge/edits.ts';
import { METADATA_MAPS } from './content.ts';
import { writersOf } from './writers.ts';

/** They say nothing of how the object should be. */
const INCIDENTAL = ['kubernetes.io/metadata.name', 'kubernetes.io/change-cause'];

/**
 * The content with the labels, annotations and node ports that a person has added within these places. No write removes
 * those, so no comparison looks at them, but a new cluster would lack them.
 */
export function withHandSetFields(content: JsonObject, { live, ownership }: Observed, places: string[][]): JsonObject {
  const isWanted = (path: Path): boolean => places.some((tokens) => isWithin(path, tokens));
  const people = (live.metadata.managedFields ?? []).filter((entry) => partyOf(entry) === 'person');
  let result = content;
  for (const map of METADATA_MAPS) {
    const isAdded = (key: string): boolean =>
      !isMark(key) &&
      !BOOKKEEPING.has(key) &&
      !INCIDENTAL.includes(key) &&
      isWanted(['metadata', map, key]) &&
      people.some(({ fieldsV1 }) => reaches(fieldsV1, fieldPathOf('metadata', map, key)));
    const added = Object.entries(live.metadata[map] ?? {}).filter(([key]) => isAdded(key));
    if (added.length === 0) continue;
    const metadata = result.metadata as JsonObject | undefined;
    result = {
      ...result,
      metadata: { ...metadata, [map]: { ...Object.fromEntries(added), ...(childOf(metadata, map) as JsonObject) } },
    };
  }
  const ports = (traitsOf(live).allocated ?? []).filter((pointer) => /nodePort$/i.test(pointer));
  return ports
    .flatMap((pointer) => expand(live, parsePointer(pointer)!))
    .filter(
      (path) => valueAt(live, path) !== undefined && isWanted(path) && writersOf(live, ownership).isSetByHand(path),
    )
    .reduce((into, path) => withFieldOf(live, into, live, path, schemaOf(live)), result);
}
