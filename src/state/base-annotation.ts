import { gunzipSync, gzipSync } from 'node:zlib';
import { MAX_OBJECT_BYTES } from '../bundle/limits.ts';
import type { StoredManifest } from '../model/bundle.ts';
import { BASE_MANIFEST } from '../model/names.ts';
import { mayBeSecret } from '../observe/redact.ts';
import { parseJson, stringifyJson } from '../util/json.ts';
import { isValid } from './manifests-format.ts';

/** An orphan has its base, and the earlier ones of its conflicts, in an annotation: the stored manifests may go. */

type Annotations = Record<string, string | undefined>;

const MAX_BYTES = 64 << 10;
// The server allows 256 KiB for all annotations, and `kubectl apply` needs room for its own.
const MAX_TOTAL_BYTES = 128 << 10;

const essentialsOf = ({ fingerprint, body, mode, ignore, namespaceSelector }: StoredManifest): StoredManifest => ({
  fingerprint,
  body,
  mode,
  ignore,
  namespaceSelector,
});

/** Undefined if they may hold secrets, or do not fit beside the other annotations. */
export function encodeBases(bases: readonly StoredManifest[], annotations: Annotations = {}): string | undefined {
  if (bases.length === 0 || bases.some(({ body }) => mayBeSecret(body))) return undefined;
  const text = gzipSync(stringifyJson(bases.map(essentialsOf))).toString('base64');
  const totalBytes = Buffer.byteLength(JSON.stringify({ ...annotations, [BASE_MANIFEST]: text }));
  return text.length <= MAX_BYTES && totalBytes <= MAX_TOTAL_BYTES ? text : undefined;
}

/** None if the annotation is damaged. */
export function decodeBases(annotations: Annotations = {}): StoredManifest[] {
  const text = annotations[BASE_MANIFEST];
  if (text === undefined || text.length > MAX_BYTES) return [];
  try {
    const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_OBJECT_BYTES }).toString();
    const bases = (parseJson(json) as unknown as StoredManifest[]).map(essentialsOf);
    return bases.filter((base) => isValid(base) && !mayBeSecret(base.body));
  } catch {
    return [];
  }
}
