import { gunzipSync, gzipSync } from 'node:zlib';
import { MAX_OBJECT_BYTES } from '../bundle/limits.ts';
import type { StoredManifest } from '../model/bundle.ts';
import { BASE_MANIFEST } from '../model/names.ts';
import { mayBeSecret } from '../observe/redact.ts';
import { parseJson, stringifyJson } from '../util/json.ts';
import { isValid } from './manifests-format.ts';

/** An orphan has its base manifest in an annotation, as the stored manifests may be gone when it comes back. */

type Annotations = Record<string, string | undefined>;

const MAX_BYTES = 64 << 10;
// The server allows 256 KiB for all annotations, and `kubectl apply` needs room for its own.
const MAX_TOTAL_BYTES = 128 << 10;

/** Undefined if it may hold secrets, or does not fit beside the other annotations. */
export function encodeBase(stored: StoredManifest, annotations: Annotations = {}): string | undefined {
  const { fingerprint, body, mode, ignore, namespaceSelector } = stored;
  if (mayBeSecret(body)) return undefined;
  const text = gzipSync(stringifyJson({ fingerprint, body, mode, ignore, namespaceSelector })).toString('base64');
  const totalBytes = Buffer.byteLength(JSON.stringify({ ...annotations, [BASE_MANIFEST]: text }));
  return text.length <= MAX_BYTES && totalBytes <= MAX_TOTAL_BYTES ? text : undefined;
}

/** Undefined if there is none, or it is damaged. */
export function decodeBase(annotations: Annotations = {}): StoredManifest | undefined {
  const text = annotations[BASE_MANIFEST];
  if (text === undefined || text.length > MAX_BYTES) return undefined;
  try {
    const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_OBJECT_BYTES }).toString();
    const { fingerprint, body, mode, ignore, namespaceSelector } = parseJson(json) as unknown as StoredManifest;
    const stored = { fingerprint, body, mode, ignore, namespaceSelector };
    return isValid(stored) && !mayBeSecret(body) ? stored : undefined;
  } catch {
    return undefined;
  }
}
