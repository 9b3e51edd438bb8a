import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import { MAX_BUNDLE_BYTES } from '../bundle/limits.ts';
import { canonicalText } from '../bundle/revision.ts';
import { MODES, TIERS, type StoredManifest } from '../model/bundle.ts';
import { isSecret, type KubeObject } from '../model/object.ts';
import { isPlainName, mayBeSecret } from '../observe/redact.ts';
import { withBlankValues } from '../policy/compare/secret.ts';
import { groupBy } from '../util/collections.ts';
import { fingerprint, parseJson, stringifyJson, textAt } from '../util/json.ts';
import { fromParts, toParts } from './format.ts';

/** One revision's manifests as they are stored. docs/reference/stored-formats.md describes it. */
const FORMAT = 1;
export const MANIFESTS_KEY = 'manifests.json.gz';
// Ten of these are still a small part of etcd's default 2 GiB.
export const MAX_STORED_MIB = 8;

/** Stands for the revision in a snapshot that has only bases, until the next revision takes them in. */
export const BASES_ONLY = 'bases';

export interface Snapshot {
  manifests: StoredManifest[];
  /** Manifests of revisions that are no longer kept, which some object last followed. */
  bases: StoredManifest[];
}

/** The ConfigMaps that hold one snapshot, without their data. */
export interface SnapshotParts {
  id: string;
  revision: string;
  parts: KubeObject[];
  isComplete: boolean;
}

/** Nothing is kept of what may be a mistyped Secret. */
export function storedFormOf(manifest: StoredManifest): StoredManifest[] {
  const { fingerprint, body, tier, mode, ignore, namespaceSelector, isOptional } = manifest;
  const directives = { fingerprint, tier, mode, ignore, namespaceSelector, isOptional };
  if (isSecret(body)) return [{ ...directives, body: withBlankValues(body, isPlainName) }];
  return mayBeSecret(body) ? [] : [{ ...directives, body }];
}

/**
 * By name, each part in base64; none if it is too large. The digest in the names keeps two writers' parts apart, and
 * the word before it tells them from shards of the inventory.
 */
export async function encodeSnapshot(
  headName: string,
  revision: string,
  snapshot: Snapshot,
): Promise<Map<string, string>> {
  const text = stringifyJson({ format: FORMAT, ...snapshot });
  const parts = await promisify(gzip)(text, { level: 3, maxOutputLength: MAX_STORED_MIB << 20 }).then(
    toParts,
    (error: NodeJS.ErrnoException) => {
      if (error.code !== 'ERR_BUFFER_TOO_LARGE') throw error;
      return [];
    },
  );
  const prefix = `${headName}.manifests-${revision}-${fingerprint(parts.join('')).slice(0, 8)}`;
  return new Map(parts.map((part, index) => [`${prefix}-${index + 1}-of-${parts.length}`, part]));
}

/** Undefined if it is damaged, or in a later format. */
export function decodeSnapshot(parts: readonly (KubeObject | undefined)[]): Snapshot | undefined {
  try {
    const text = gunzipSync(fromParts(parts, MANIFESTS_KEY), { maxOutputLength: MAX_BUNDLE_BYTES }).toString();
    const { format, manifests, bases } = parseJson(text) as unknown as Snapshot & { format: number };
    return format === FORMAT && [...manifests, ...bases].every(isValid) ? { manifests, bases } : undefined;
  } catch {
    return undefined;
  }
}

export function isValid({
  fingerprint,
  body,
  mode,
  ignore,
  tier = 'suggested',
  namespaceSelector = '',
}: StoredManifest): boolean {
  const texts = [
    fingerprint,
    namespaceSelector,
    body.apiVersion,
    body.kind,
    textAt(body, ['metadata', 'name']),
    ...ignore,
  ];
  return (
    Array.isArray(ignore) &&
    MODES.includes(mode) &&
    TIERS.includes(tier) &&
    texts.every((text) => typeof text === 'string')
  );
}

/**
 * Whether the fingerprint is that of the content. A cluster-scoped custom resource was hashed with the default
 * namespace, which it has lost since.
 */
export function matchesFingerprint(stored: StoredManifest, defaultNamespace = 'default'): boolean {
  const { body } = stored;
  const namespaces = body.metadata.namespace ? [] : [defaultNamespace];
  return [body, ...namespaces.map((namespace) => ({ ...body, metadata: { ...body.metadata, namespace } }))].some(
    (hashed) => fingerprint(canonicalText(hashed, stored)) === stored.fingerprint,
  );
}

/** Picks the snapshots out of a list of ConfigMaps. */
export function snapshotsAmong(headName: string, configMaps: readonly KubeObject[]): SnapshotParts[] {
  const named = configMaps.flatMap((part) => {
    const { name } = part.metadata;
    const [, id, revision, index, count] =
      /^\.manifests-((\w+)-\w+)-(\d+)-of-(\d+)$/.exec(name.slice(headName.length)) ?? [];
    return id && name.startsWith(headName)
      ? [{ part, id, revision: revision!, index: Number(index), count: Number(count) }]
      : [];
  });
  return [...groupBy(named, ({ id }) => id)].map(([id, all]) => ({
    id,
    revision: all[0]!.revision,
    parts: all.sort((left, right) => left.index - right.index).map(({ part }) => part),
    isComplete: all.length === all[0]!.count,
  }));
}
