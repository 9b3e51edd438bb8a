import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { MODES, TIERS, type Entry } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { parseJson, stringifyJson, textAt } from '../util/json.ts';
import { STATE_LABEL } from '../model/names.ts';
import { describe, keyOf, referenceTo, type KubeObject, type Reference } from '../model/object.ts';
import { quote } from '../util/text.ts';
import { isWithheld } from '../policy/compare/base.ts';
import type { Selection } from '../policy/selection.ts';
import { parsePointer } from '../util/pointer.ts';

/** The inventory as it is stored. docs/reference/stored-formats.md describes it; a change needs a new format. */
const FORMAT = 1;
/** With shards, and in the head what has changed since they were written. */
const FORMAT_WITH_CHANGES = 2;
export const CHANGES_KEY = 'changes.json.gz';
/** Up to here the head has all entries, and is written whole. */
export const MAX_INLINE_ENTRIES = 1000;
// More would make each write larger, and fewer would rewrite the shards more often.
const MAX_CHANGES = 300;
const MAX_CHANGES_BYTES = 64 * 1024;
export const OBJECTS_KEY = 'objects.json.gz';
// A ConfigMap holds 1 MiB.
const MAX_PART_BYTES = 700 * 1024;

export interface Head {
  selection: Selection | undefined;
  namespace: string | undefined;
  /** The number of entries when pruning last completed. */
  baseline: number;
  /** Counts the writes, and is in the names of the shards that each one makes. */
  generation: number;
  shards: string[];
  /** The revisions whose manifests have been stored, the newest last. */
  manifests: readonly string[];
}

export const EMPTY_HEAD: Head = {
  selection: undefined,
  namespace: undefined,
  baseline: 0,
  generation: 0,
  shards: [],
  manifests: [],
};

/** Undefined if it is ours, and damaged. */
export function decodeHead(configMap: KubeObject): Head | undefined {
  const text = (key: string): string | undefined => textAt(configMap.data, [key]) || undefined;
  const subject = describe(referenceTo(configMap));
  const format = text('format') ?? '';
  if (!/^[1-9]\d*$/.test(format)) {
    if (configMap.metadata.labels?.[STATE_LABEL] !== undefined) return undefined;
    throw new InputError(`${subject} exists and is not an inventory: choose another --name or --state-namespace`);
  }
  if (Number(format) > (text('shards') ? FORMAT_WITH_CHANGES : FORMAT)) {
    throw new InputError(
      `${subject} is in format ${quote(format)}, which this release cannot read: upgrade kube-ensure`,
    );
  }
  const revision = text('revision');
  return {
    selection: revision === undefined ? undefined : { revision, version: text('version') },
    namespace: text('namespace'),
    baseline: Number(text('baseline')) || 0,
    generation: Number(text('generation')) || 0,
    shards: text('shards')?.split(',') ?? [],
    manifests: text('manifests')?.split(',') ?? [],
  };
}

export function encodeHead(head: Head, hasChanges: boolean): Record<string, string> {
  const { selection, namespace, baseline, generation, shards, manifests } = head;
  return {
    format: String(hasChanges ? FORMAT_WITH_CHANGES : FORMAT),
    revision: selection?.revision ?? '',
    version: selection?.version ?? '',
    namespace: namespace ?? '',
    baseline: String(baseline),
    generation: String(generation),
    shards: shards.join(','),
    ...(manifests.length > 0 && { manifests: manifests.join(',') }),
  };
}

/** The same text for the same entry, in whatever order its fields were set. */
export function encodeEntry(entry: Entry): string {
  const { apiVersion, kind, namespace, name, tier, mode, ignore, prune, uid, manifest, content, operatorOwned } = entry;
  return stringifyJson({
    apiVersion,
    kind,
    namespace,
    name,
    tier,
    mode,
    ignore: ignore.length > 0 ? ignore : undefined,
    prune,
    uid,
    manifest,
    content,
    operatorOwned: operatorOwned || undefined,
    restored: entry.restored,
    overridable: entry.overridable,
    warned: entry.warned,
    values: entry.values,
    orphans: entry.orphans,
    edits: entry.edits,
    conflicts: entry.conflicts,
    withheld: entry.withheld,
    serverValues: entry.serverValues,
    compared: entry.compared,
    behind: entry.behind,
    problem: entry.problem,
    namespaceSelector: entry.namespaceSelector,
    namespaceId: entry.namespaceId,
    isOptional: entry.isOptional,
    after: entry.after,
    revision: entry.revision,
    finished: entry.finished,
    sets: entry.sets,
    replaced: entry.replaced,
    annotations: entry.annotations,
    rolledBackAt: entry.rolledBackAt,
    renamedFrom: entry.renamedFrom,
    seen: entry.seen,
  });
}

export function encodeEntries(entries: Iterable<Entry>): string[] {
  // Mostly hashes, which a higher level does not shrink.
  return toParts(gzipSync(`[${Array.from(entries, encodeEntry).join(',\n')}]`, { level: 1 }));
}

/** Undefined if they are too many for the head. */
export function encodeChanges(changes: ReadonlyMap<string, Entry | null>): string | undefined {
  if (changes.size > MAX_CHANGES) return undefined;
  const items = Array.from(changes, ([key, entry]) => (entry ? encodeEntry(entry) : JSON.stringify(key)));
  const bytes = gzipSync(`[${items.join(',\n')}]`, { level: 1 });
  return bytes.length > MAX_CHANGES_BYTES ? undefined : bytes.toString('base64');
}

/** Undefined if they are damaged. An item is an entry, or the key of one that is gone. */
export function decodeChanges(head: KubeObject): Map<string, Entry | null> | undefined {
  if (textAt(head.data, ['format']) === String(FORMAT)) return new Map();
  try {
    const items = parseJson(gunzipSync(fromParts([head], CHANGES_KEY)).toString()) as unknown as (Entry | string)[];
    const entries = items.filter((item) => typeof item !== 'string');
    entries.forEach(migrate);
    if (!entries.every(isValid)) return undefined;
    return new Map(items.map((item) => (typeof item === 'string' ? [item, null] : [keyOf(item), item])));
  } catch {
    return undefined;
  }
}

/** Cuts bytes into base64 parts that each fit a ConfigMap. */
export function toParts(bytes: Buffer): string[] {
  return Array.from({ length: Math.ceil(bytes.length / MAX_PART_BYTES) }, (_, index) =>
    bytes.subarray(index * MAX_PART_BYTES, (index + 1) * MAX_PART_BYTES).toString('base64'),
  );
}

/** Throws if a part is missing. */
export function fromParts(configMaps: readonly (KubeObject | undefined)[], key: string): Buffer {
  return Buffer.concat(configMaps.map((configMap) => Buffer.from(textAt(configMap, ['binaryData', key])!, 'base64')));
}

/** Undefined if a part is missing or damaged. */
export function decodeEntries(configMaps: readonly (KubeObject | undefined)[]): Map<string, Entry> | undefined {
  try {
    const entries = parseJson(gunzipSync(fromParts(configMaps, OBJECTS_KEY)).toString()) as unknown as Entry[];
    for (const entry of entries) migrate(entry);
    return entries.every(isValid) ? new Map(entries.map((entry) => [keyOf(entry), entry])) : undefined;
  } catch {
    return undefined;
  }
}

/** 0.1.0 stored one `conflictBase` for all of an object's conflicts. */
function migrate(entry: Entry & { conflictBase?: string }): void {
  entry.ignore ??= [];
  const base = entry.conflictBase;
  if (base === undefined) return;
  const conflicts = Object.entries(entry.conflicts ?? {});
  entry.withheld = conflicts.map(([conflict, field]) => ({ field: field || conflict, base, conflict }));
}

const isText = (value: unknown): boolean => typeof value === 'string';
const isReference = ({ apiVersion, kind, namespace, name }: Reference): boolean =>
  [apiVersion, kind, namespace, name].every(isText) && name !== '';

function isValid(entry: Entry): boolean {
  const { tier, mode, ignore, orphans = [], overridable = {}, edits = [], conflicts = {} } = entry;
  if (
    ![...Object.keys(overridable), ...edits, ...Object.values(conflicts).filter(Boolean)].every((pointer) =>
      parsePointer(pointer),
    )
  )
    return false;
  if (![entry.namespaceSelector ?? '', ...(entry.after ?? []), ...Object.values(entry.annotations ?? {})].every(isText))
    return false;
  const lists = Object.values(entry.sets ?? {}).flatMap(({ ours, others = [] }) => [ours, others]);
  if (![...lists, ...(entry.replaced ?? []).map(({ field }) => field)].every((list) => list.every(isText)))
    return false;
  if (!isText(entry.serverValues ?? '') || !(entry.withheld ?? []).every(isWithheld)) return false;
  if (entry.problem && ![entry.problem.outcome, entry.problem.reason].every(isText)) return false;
  return [entry, ...orphans].every(isReference) && TIERS.includes(tier) && MODES.includes(mode) && ignore.every(isText);
}

/** The dot keeps it apart from another bundle's inventory; the random part, from another writer's shards. */
export function newShardName(headName: string, generation: number): string {
  return `${headName}.${generation}-${randomBytes(4).toString('hex')}`;
}

export function generationOfShard(name: string): number {
  return Number(/\.(\d+)-[\da-f]+$/.exec(name)?.[1]);
}
