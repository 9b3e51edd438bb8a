import { scrypt, scryptSync } from 'node:crypto';
import type { Contents, Directives, Manifest } from '../model/bundle.ts';
import { fingerprint, isObject, sortKeys, stringifyJson } from '../util/json.ts';
import { DEFAULT_STATE_NAMESPACE, hasUsualStateNamespace } from '../model/names.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { compareText } from '../util/text.ts';

/** The text that stands for a manifest in digests. The order of keys and a Secret's values do not enter it. */
export function canonicalText(body: KubeObject, { mode, ignore }: Pick<Directives, 'mode' | 'ignore'>): string {
  const safe = isSecret(body) && isObject(body.data) ? { ...body, data: Object.keys(body.data).sort() } : body;
  return stringifyJson([sortKeys(safe), mode, ignore]);
}

const REVISION_BYTES = 8;

/** A digest of what the bundle asks for, whatever files it is spread over. */
export async function revisionOf(contents: Contents): Promise<string> {
  const { open, secret } = partsOf(contents);
  if (secret === undefined) return open.slice(0, 2 * REVISION_BYTES);
  // Whoever reads a revision must not be able to try passwords against it quickly.
  return new Promise((resolve, reject) => {
    scrypt(secret, open, REVISION_BYTES, (error, key) => (error ? reject(error) : resolve(key.toString('hex'))));
  });
}

/** The same digest. With a Secret in the bundle, it blocks for as long as scrypt takes. */
export function revisionOfSync(contents: Contents): string {
  const { open, secret } = partsOf(contents);
  if (secret === undefined) return open.slice(0, 2 * REVISION_BYTES);
  return scryptSync(secret, open, REVISION_BYTES).toString('hex');
}

/** Empty where none is set. Revisions are stored, so a new direction must not change those of bundles without it. */
function optionalDirections({ shipsMerge, namespaceSelector, isOptional, after, ready }: Manifest): string {
  const others = JSON.stringify({ namespaceSelector, isOptional, after, ready });
  return (shipsMerge ? ',merge' : '') + (others === '{}' ? '' : others);
}

/** A digest of all but the Secrets' values, and those values. */
function partsOf({ name, version, namespace, stateNamespace, manifests }: Contents): { open: string; secret?: string } {
  const sorted = manifests.toSorted((left, right) => compareText(left.key, right.key));
  const objects = sorted.map(
    (manifest) =>
      [manifest.fingerprint, manifest.tier, manifest.prune, manifest.recreate, manifest.createdAsOperators].join() +
      optionalDirections(manifest),
  );
  // Only the cluster tells in which of the usual two the state is, and `validate` must give the same revision.
  const place = hasUsualStateNamespace({ name, stateNamespace }) ? DEFAULT_STATE_NAMESPACE : stateNamespace;
  const open = fingerprint(JSON.stringify([name, version, namespace, place, objects]));
  const values = sorted.filter(isSecret).map(({ body }) => sortKeys(body.data));
  return { open, secret: values.length > 0 ? stringifyJson(values) : undefined };
}
