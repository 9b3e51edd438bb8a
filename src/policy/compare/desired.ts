import type { Manifest } from '../../model/bundle.ts';
import { isEmpty, isEqual, startsWith, valueAt, type JsonObject, type Path } from '../../util/json.ts';
import type { Desired } from '../fields/desired.ts';
import { fieldPathOf, locate, reaches, type FieldPath } from '../fields/field-set.ts';
import { ignoredTokens, withIgnored } from '../fields/ignore.ts';
import type { Observed } from '../fields/observed.ts';
import { isPlainMap } from '../fields/schema.ts';
import type { Comparison } from './compare.ts';
import { METADATA_MAPS, withContent } from './content.ts';

/** What to apply for a comparison. A merge is an update like any other, to a manifest that has the edits in it. */

export function withEdits(
  desired: Desired,
  { edited, merged }: Comparison,
  manifest: Manifest,
  observed: Observed,
): Desired {
  const { live, ownership } = observed;
  const content = withIgnored(withContent(desired.content, merged), desired.content, ignoredTokens(manifest, live));
  // If we shared what the operator has applied, their next apply could no longer remove it.
  const applied = ownership.claims.flatMap(({ entry, steps, path }): Path[] => {
    const isKey = steps.at(-2)?.startsWith('k:') && steps.at(-2)!.includes(`${JSON.stringify(path.at(-1))}:`);
    const isTheirs = entry.operation === 'Apply' && !reaches(ownership.ours, steps) && !locate(desired.content, steps);
    const at = isTheirs && !isKey && locate(content, steps);
    return at && isEqual(valueAt(content, at), valueAt(edited, locate(edited, steps) ?? [])) ? [at] : [];
  });
  return withoutDropped({ ...desired, content, unsent: [...desired.unsent, ...applied] }, edited, observed);
}

/** An apply removes only what we manage. This also removes what `before` had and others manage, as after a backup. */
export function withoutDropped(desired: Desired, before: JsonObject, { live, ownership }: Observed): Desired {
  if (ownership.mode === 'patch') return desired;
  const fields = ownership.claims.filter(({ isFilledIn }) => !isFilledIn).map(({ steps }) => steps);
  const metadata = METADATA_MAPS.flatMap((map) =>
    Object.keys(valueAt(before, ['metadata', map]) ?? {}).map((key) => fieldPathOf('metadata', map, key)),
  );
  const dropped = [...fields, ...metadata].filter((steps) => {
    const path = locate(before, steps);
    // Others may have keys in a map of labels, or in one that was declared empty.
    const isValue = path && !isEmpty(valueAt(before, path)) && !isPlainMap(path.at(-1));
    return isValue && !reaches(ownership.ours, steps) && !locate(desired.content, steps) && locate(live, steps);
  });
  const inside = fields.filter((steps) =>
    dropped.some((root) => root.length < steps.length && startsWith(steps, root)),
  );
  const unwanted: FieldPath[] = [...desired.unwanted, ...dropped, ...inside];
  return dropped.length > 0 ? { ...desired, unwanted } : desired;
}
