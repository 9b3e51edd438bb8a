import { hash } from 'node:crypto';
import { isEqual, objectsAt, textAt, valueAt, type JsonObject } from '../util/json.ts';
import type { KubeObject } from './object.ts';

/** The parts of a CustomResourceDefinition that matter here. A malformed one gives empty values. */
export interface Definition {
  group: string;
  kind: string;
  plural: string;
  /** Its singular and short names. */
  aliases: string[];
  /** As `groupKindOf` gives it for the custom resources. */
  groupKind: string;
  namespaced: boolean;
  versions: DefinedVersion[];
  storage: DefinedVersion | undefined;
  storedVersions: string[];
  convertsByWebhook: boolean;
  isEstablished: boolean;
  /** Just after its names change, a CRD's conditions are still about the old ones. */
  hasAcceptedNames: boolean;
}

export interface DefinedVersion extends JsonObject {
  name: string;
  served?: boolean;
  storage?: boolean;
}

export function definitionOf(crd: KubeObject): Definition {
  const text = (...path: string[]): string => textAt(crd.spec, path) ?? '';
  const versions = objectsAt(crd.spec, ['versions']) as DefinedVersion[];
  return {
    group: text('group'),
    kind: text('names', 'kind'),
    plural: text('names', 'plural'),
    aliases: [text('names', 'singular'), valueAt(crd.spec, ['names', 'shortNames'])].flat().filter(Boolean) as string[],
    groupKind: `${text('names', 'kind')}.${text('group')}`,
    namespaced: text('scope') !== 'Cluster',
    versions,
    storage: versions.find((version) => version.storage),
    storedVersions: (valueAt(crd.status, ['storedVersions']) ?? []) as string[],
    convertsByWebhook: text('conversion', 'strategy') === 'Webhook',
    isEstablished: conditionOf(crd, 'Established')?.status === 'True',
    hasAcceptedNames: isEqual(valueAt(crd.spec, ['names']), valueAt(crd.status, ['acceptedNames'])),
  };
}

/** The version through which to reach the objects: the storage version if it is served. */
export function servedApiVersion({ group, versions, storage }: Definition): string | undefined {
  const version = storage?.served ? storage : versions.find(({ served }) => served);
  return version && `${group}/${version.name}`;
}

/** What discovery shows as `storageVersionHash` once a server has taken the definition in. */
export function storageHashOf({ group, storage, kind }: Definition): string {
  return hash('sha256', `${group}/${storage?.name}/${kind}`, 'buffer').subarray(0, 8).toString('base64');
}

export function conditionOf(object: KubeObject, type: string): JsonObject | undefined {
  return objectsAt(object.status, ['conditions']).find((condition) => condition.type === type);
}
