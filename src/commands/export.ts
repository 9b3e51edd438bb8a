import { qualifiedNameOf, targetNameOf } from '../bundle/targets.ts';
import type { Access } from '../kube/auth/credentials.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { bareReference, isSecret, type Reference } from '../model/object.ts';
import { apfRowInForce, differsOnlyByServer } from '../policy/apf.ts';
import { isSetToMerge } from '../policy/autoupdate.ts';
import { findAdditions } from '../policy/compare/additions.ts';
import { lacksChanges, type Comparison } from '../policy/compare/compare.ts';
import { declaredContentOf } from '../policy/compare/content.ts';
import { withHandSetFields } from '../policy/compare/hand-set.ts';
import { ignoredTokens } from '../policy/fields/ignore.ts';
import { mergeValues } from '../policy/merge/merge.ts';
import type { Change } from '../policy/overlay/change.ts';
import { changeBetween } from '../policy/overlay/narrow.ts';
import type { StateLocation } from '../state/store.ts';
import { isEmpty, isEqual, type JsonObject } from '../util/json.ts';
import type { Named } from './object-names.ts';
import { statusOf } from './object-status.ts';
import type { Options } from './options.ts';
import type { Reader } from './reader.ts';
import { survey, type Survey } from './survey.ts';

export interface Exported extends Reference {
  /** Absent if its edits are left out. */
  change?: Change;
  /** As an Overlay names it. */
  target: string;
  /** What a reviewer should know. */
  note?: string;
}

/** The edits that stay in the cluster, each as an Overlay's entry. */
export const exportEdits = (
  location: StateLocation,
  scope: Named,
  access: Access,
  options: Options,
): Promise<Survey<Exported>> => survey(location, scope, access, options, exportOf);

async function exportOf(
  reader: Reader,
  entry: Entry,
  stored: StoredManifest | undefined,
): Promise<Exported | undefined> {
  const live = stored && (await reader.live(entry));
  if (!stored || !live) return undefined;
  const { owner } = statusOf(entry, live, reader.bundleName);
  const isStock = entry.mode !== 'patch' && apfRowInForce(live) === 'stock' && differsOnlyByServer(stored.body, live);
  if (owner === 'other' || isStock) return undefined;

  const { observed, manifest, comparison } = await reader.compare(entry, live, stored);
  const withAdditions = findAdditions(observed, manifest, comparison)?.comparison ?? comparison;
  const keepsEdits = owner === 'operator' || isSetToMerge(entry, live);
  const isStopped =
    owner === 'operator' ? !isEqual(withAdditions.base, withAdditions.edited) : !isEmpty(comparison.conflicts);
  const wanted = !keepsEdits
    ? repairedOf(comparison, withAdditions)
    : isStopped
      ? withAdditions.edited
      : withAdditions.merged;
  // The comparison has the server's spellings, and `was` must have the manifest's.
  const declared = declaredContentOf(stored.body);
  const merged = mergeValues([withAdditions.release, wanted, declared], comparison.schema, { take: () => 'ours' });
  const edited = withHandSetFields(
    merged.value as JsonObject,
    observed,
    keepsEdits ? [[]] : ignoredTokens(entry, live),
  );
  if (isEqual(edited, declared)) return undefined;

  const reference = {
    ...bareReference(entry),
    target: reader.hasNamesake(entry) ? qualifiedNameOf(entry) : targetNameOf(entry),
  };
  if (isSecret(entry)) return { ...reference, note: 'its edits are left out, as it is a Secret' };
  if (entry.namespaceSelector !== undefined)
    return { ...reference, note: 'its edits are left out, as it is a copy: give this namespace a manifest of its own' };
  const change = changeBetween(declared, edited);
  const declines = (isStopped || comparison.withheld.length > 0) && lacksChanges(comparison);
  const note = declines ? 'it lacks changes of the release, and its entry declines them' : undefined;
  return change && { ...reference, note, change };
}

/** What a repair leaves: the ignored fields, and what others have added. */
function repairedOf({ merged, repaired, schema }: Comparison, withAdditions: Comparison): JsonObject {
  return mergeValues([merged, withAdditions.merged, repaired], schema, { take: () => 'theirs' }).value as JsonObject;
}
