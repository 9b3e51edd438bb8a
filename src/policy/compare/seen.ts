import type { Entry, Manifest } from '../../model/bundle.ts';
import { isCustom } from '../../model/kinds.ts';
import { isCrd, isSecret, type KubeObject } from '../../model/object.ts';
import { VERSION } from '../../model/version.ts';
import { fingerprint, sortKeys, stringifyJson } from '../../util/json.ts';

/**
 * An object that still has the version of our last write needs no comparison.
 *
 * A restore of etcd hands versions out again. But the inventory is restored with it, and was written after what it
 * records, so it names only a version from before the backup. An inventory that was copied has another UID.
 */
export function seenDigestOf(live: KubeObject, manifest: Manifest, inventoryUid: string | undefined): string {
  const { fingerprint: content, tier, recreate, createdAsOperators, shipsMerge } = manifest;
  const version = isCrd(manifest) ? versionOfCrd(live) : live.metadata.resourceVersion;
  const parts = [VERSION, inventoryUid, live.metadata.uid, version, content, tier, recreate, createdAsOperators];
  return fingerprint([...parts, shipsMerge].join()).slice(0, 12);
}

/** Its status changes its resourceVersion, but each change of its spec raises the generation. */
function versionOfCrd({ metadata }: KubeObject): string {
  const managedFields = metadata.managedFields?.filter(({ subresource }) => !subresource);
  return stringifyJson(sortKeys({ ...metadata, resourceVersion: undefined, managedFields }));
}

/** A custom kind may be stored outside etcd, and a manifest's fingerprint lacks a Secret's values. */
export const keepsVersion = (live: KubeObject): boolean =>
  isCrd(live) || (!isCustom(live) && !isSecret(live) && live.status === undefined);

/** Whether the entry has nothing that a report would have to say. */
export const isPlain = ({ edits, conflicts, withheld, operatorOwned, warned, ignore }: Entry): boolean =>
  ignore.length === 0 && !edits?.length && !conflicts && !withheld?.length && !operatorOwned && !warned;
