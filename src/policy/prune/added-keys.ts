import type { Directives } from '../../model/bundle.ts';
import { managerOf } from '../../model/names.ts';
import { groupKindOf, type Kind, type KubeObject } from '../../model/object.ts';
import { isObject, valueAt } from '../../util/json.ts';
import { countOf } from '../../util/text.ts';
import { fieldPathOf, reaches } from '../fields/field-set.ts';
import { ignoredTokens } from '../fields/ignore.ts';
import { isWithin } from '../fields/shapes.ts';

/** The keys of a Secret or ConfigMap whose values only the cluster has. */

type KeyPath = [field: string, key: string];

/** What the control plane puts into a service-account token, and would issue again. The last is OpenShift's. */
const ISSUED = ['token', 'ca.crt', 'namespace', 'service-ca.crt'];

const hasKeys = (kind: Kind): boolean => ['Secret', 'ConfigMap'].includes(groupKindOf(kind));

/**
 * The keys that somebody else wrote, unless the manifest has a value for them that is in force. Without `declared`,
 * an edit of a declared key cannot be told from an addition, and counts as one.
 */
export function addedKeysOf(
  live: KubeObject,
  bundleName: string,
  directives: Directives,
  declared?: KubeObject,
): KeyPath[] {
  if (!hasKeys(live)) return [];
  const ignored = ignoredTokens(directives, live);
  const isAdded = ([field, key]: KeyPath): boolean => {
    if (live.type === 'kubernetes.io/service-account-token' && ISSUED.includes(key)) return false;
    const managers = (live.metadata.managedFields ?? [])
      .filter(({ fieldsV1 }) => [field, 'stringData'].some((name) => reaches(fieldsV1, fieldPathOf(name, key))))
      .map(({ manager }) => manager);
    const ours = managers.filter((manager) => manager === managerOf(bundleName)).length;
    if (ignored.some((tokens) => isWithin([field, key], tokens))) return ours === 0 || ours < managers.length;
    return ours === 0 && valueAt(declared, [field, key]) === undefined;
  };
  return ['data', 'binaryData']
    .flatMap((field) => Object.keys(isObject(live[field]) ? live[field] : {}).map((key): KeyPath => [field, key]))
    .filter(isAdded);
}

/** It names no key, as a mistyped key of a Secret may hold a value. */
export const describeAddedKeys = (keys: readonly KeyPath[]): string =>
  `it has ${countOf(keys.length, 'key')} that others added or filled`;
