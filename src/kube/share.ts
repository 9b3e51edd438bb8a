import type { KubeObject } from '../model/object.ts';
import { setKey, type JsonObject, type Value } from '../util/json.ts';

/** Holds what is as in the manifest once in memory, such as a CRD's schema or a ConfigMap's values. */
export function shareData(live: KubeObject, body: KubeObject): void {
  for (const field of ['data', 'binaryData', 'spec']) if (live[field]) live[field] = shared(live[field], body[field]);
}

function shared(live: Value, shipped: Value): Value {
  if (typeof live !== 'object' || live === null) return live === shipped ? shipped : live;
  if (typeof shipped !== 'object' || shipped === null || Array.isArray(live) !== Array.isArray(shipped)) return live;
  const [own, other] = [live, shipped] as [JsonObject, JsonObject];
  const [keys, otherKeys] = [Object.keys(own), Object.keys(other)];
  let isSame = keys.length === otherKeys.length;
  for (const [index, key] of keys.entries()) {
    const counterpart = Object.hasOwn(other, key) ? other[key] : undefined;
    setKey(own, key, shared(own[key], counterpart));
    // Fingerprints depend on the order of the keys.
    isSame &&= own[key] === counterpart && key === otherKeys[index];
  }
  return isSame ? shipped : live;
}
