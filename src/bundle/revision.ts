import { scrypt } from 'node:crypto';
import type { Directions, Manifest, Settings } from '../model/bundle.ts';
import { fingerprint, isObject, sortKeys, stringifyJson } from '../util/json.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { compareText } from '../util/text.ts';

/** The text that stands for a manifest in digests. The order of keys and a Secret's values do not enter it. */
export function canonicalText(body: KubeObject, { mode, ignore }: Directions): string {
  const safe = isSecret(body) && isObject(body.data) ? { ...body, data: Object.keys(body.data).sort() } : body;
  return stringifyJson([sortKeys(safe), mode, ignore]);
}

/** A digest of what the bundle asks for, whatever files it is spread over. */
export async function revisionOf(settings: Settings, manifests: readonly Manifest[]): Promise<string> {
  const sorted = manifests.toSorted((left, right) => compareText(left.key, right.key));
  const { name, version, namespace, stateNamespace } = settings;
  const objects = sorted.map((manifest) =>
    [manifest.fingerprint, manifest.tier, manifest.prune, manifest.recreate, manifest.createdAsOperators].join(),
  );
  const open = fingerprint(JSON.stringify([name, version, namespace, stateNamespace, objects]));
  const values = sorted.filter(isSecret).map(({ body }) => sortKeys(body.data));
  if (values.length === 0) return open.slice(0, 16);
  // Whoever reads a revision must not be able to try passwords against it quickly.
  return new Promise((resolve, reject) => {
    scrypt(stringifyJson(values), open, 8, (error, key) => (error ? reject(error) : resolve(key.toString('hex'))));
  });
}
