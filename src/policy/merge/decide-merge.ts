import type { Entry, Manifest } from '../../model/bundle.ts';
import { BASE, CONFLICTS, isMerge, managerOf, MERGE, parseBool, SWITCH } from '../../model/names.ts';
import { isSecret, type KubeObject } from '../../model/object.ts';
import { childOf, isEmpty } from '../../util/json.ts';
import { formatPointer } from '../../util/pointer.ts';
import type { ApfRow, Switches } from '../apf.ts';
import { baseAnnotationOf, baseIdOf } from './base.ts';
import { conflictsOf } from './conflicts.ts';
import { mergedFingerprint } from '../fields/content.ts';
import type { Marks } from '../fields/marks.ts';
import { isOurSwitch } from '../switch.ts';
import type { Target } from '../fields/target.ts';

export const isSetToMerge = ({ tier }: Pick<Manifest, 'tier'>, live: KubeObject | undefined): boolean =>
  tier === 'suggested' && isMerge(live?.metadata.annotations?.[SWITCH]);

/** Under `merge`, the operator may edit any field. */
export function mergedFields(manifest: Manifest, live: KubeObject | undefined): string[][] {
  return manifest.shipsMerge || isSetToMerge(manifest, live) ? [['spec']] : [];
}

/**
 * Whether the object's edits stay, and our annotations once it has followed the manifest with no conflict. One that
 * the bundle is only now taking over is restored, and merges from then on.
 */
export function decideMerge(
  { bundleName, manifest, entry }: { bundleName: string; manifest: Manifest; entry: Entry | undefined },
  live: KubeObject,
  { follows, switches, row }: { follows: boolean | undefined; switches: Switches; row: ApfRow | undefined },
): { merges: boolean; annotations: Switches } {
  const present = live.metadata.annotations ?? {};
  const text = present[SWITCH];
  const isSet = isSetToMerge(manifest, live);
  const isTrue = parseBool(text) === true;
  const moves =
    !isSet && manifest.shipsMerge && row !== 'stock' && (!isTrue || isOurSwitch(live, managerOf(bundleName)));
  const annotations = isSet && manifest.mode !== 'patch' ? { ...switches, [SWITCH]: text! } : switches;
  if (!follows) return { merges: false, annotations };

  const base = baseAnnotationOf(bundleName, manifest.mode);
  const extra: Switches = moves ? { [SWITCH]: MERGE } : {};
  if (!isSet && !moves && !manifest.after) {
    if (present[base] !== undefined) extra[base] = null;
  } else if (
    moves ||
    present[base] !== undefined ||
    baseIdOf(live, bundleName, manifest.mode, entry) !== manifest.fingerprint
  ) {
    extra[base] = manifest.fingerprint;
  }
  if (present[CONFLICTS] !== undefined)
    extra[CONFLICTS] = conflictsOf(live, bundleName, entry).others.join(',') || null;
  return {
    merges: isSet || (moves && isTrue),
    annotations: isEmpty(extra) ? annotations : { ...annotations, ...extra },
  };
}

/** For an object that does not follow the manifest after all: its base and its conflicts stay. */
export function withBaseAsItIs(marks: Marks): Marks {
  const kept = Object.entries(marks.annotations).filter(([key]) => key !== CONFLICTS && !key.startsWith(BASE));
  return { ...marks, annotations: Object.fromEntries(kept) };
}

/** Whether neither the object nor the manifest has changed since the edits were recorded. */
export function isAsMerged(
  manifest: Manifest,
  entry: Entry | undefined,
  { live, desired, ownership }: Target,
): boolean {
  if (!entry?.edits || entry.manifest !== manifest.fingerprint || entry.uid !== live.metadata.uid) return false;
  const { edits } = entry;
  // No fingerprint covers a Secret's values.
  const isAsNoted = ([key, value]: [string, unknown]): boolean =>
    edits.includes(formatPointer(['data', key])) !== (value === childOf(live.data, key));
  if (isSecret(live) && !Object.entries(desired.content.data ?? {}).every(isAsNoted)) return false;
  return entry.content === mergedFingerprint(live, manifest, ownership, edits);
}
