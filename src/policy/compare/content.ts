import type { KubeObject } from '../../model/object.ts';
import { childOf, isEmpty, isObject, valueAt, type Json, type JsonObject } from '../../util/json.ts';
import { isMark } from '../fields/content.ts';

/** The part of an object that is compared: all but the status, and of the metadata only what a manifest declares. */

export const METADATA_MAPS = ['labels', 'annotations'] as const;
const METADATA_LISTS = ['finalizers', 'ownerReferences'] as const;

const idOf = (item: Json): Json | undefined => (isObject(item) ? item.uid : item);
const itemsIn = (object: JsonObject, list: string): Json[] => (valueAt(object, ['metadata', list]) ?? []) as Json[];

export function comparedContentOf(object: KubeObject, manifests: readonly KubeObject[]): JsonObject {
  const metadata: JsonObject = {};
  for (const map of METADATA_MAPS) {
    const entries = Object.entries(object.metadata[map] ?? {}).filter(
      ([key]) => !isMark(key) && manifests.some((declared) => childOf(declared.metadata[map], key) !== undefined),
    );
    if (entries.length > 0) metadata[map] = Object.fromEntries(entries);
  }
  for (const list of METADATA_LISTS) {
    const ids = manifests.flatMap((declared) => itemsIn(declared, list).map(idOf));
    const items = itemsIn(object, list).filter((item) => ids.includes(idOf(item)));
    if (items.length > 0) metadata[list] = items;
  }
  const fields = Object.entries(object).filter(
    ([key, value]) => value !== undefined && !['apiVersion', 'kind', 'metadata', 'status'].includes(key),
  );
  return { ...(!isEmpty(metadata) && { metadata }), ...Object.fromEntries(fields) };
}

export const declaredContentOf = (manifest: KubeObject): JsonObject => comparedContentOf(manifest, [manifest]);

/** The manifest with other content. */
export function withContent({ apiVersion, kind, metadata }: KubeObject, content: JsonObject): KubeObject {
  const emptied = Object.fromEntries([...METADATA_MAPS, ...METADATA_LISTS].map((field) => [field, undefined]));
  return { ...content, apiVersion, kind, metadata: { ...metadata, ...emptied, ...(content.metadata as JsonObject) } };
}
