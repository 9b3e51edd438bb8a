import { scryptSync } from 'node:crypto';
import { createGunzip, gzipSync } from 'node:zlib';
import { TIERS, type Tier } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { fingerprint, isObject, parseJson, stringifyJson, type JsonObject } from '../util/json.ts';
import { copyAsJson } from './copy.ts';
import * as limits from './limits.ts';
import { Problem } from './problem.ts';

/** A bundle as it travels to a pod: gzipped lines of JSON, cut into parts. docs/reference/stored-formats.md describes it. */

export interface PackedObject {
  /** `file:line` */
  source: string;
  folderTier?: Tier;
  /** Absent for an empty file. */
  object?: JsonObject;
}

export interface PartName {
  id: string;
  number: number;
  count: number;
}

const FORMAT = 1;
const PART_NAME = /^kube-ensure-bundle-([\da-f]+)\.([1-9]\d{0,3})-of-([1-9]\d{0,3})$/;
// A Secret holds 1 MiB.
const PART_BYTES = 700 * 1024;
// An object as it was written may have a status, which does not count towards its limit.
const MAX_LINE_BYTES = 2 * limits.MAX_OBJECT_BYTES;
export const PACK_AGAIN = 'run `kube-ensure manifests` again, and apply all of its output';

export const partNameOf = ({ id, number, count }: PartName): string => `kube-ensure-bundle-${id}.${number}-of-${count}`;

export function parsePartName(fileName: string): PartName | undefined {
  const [, id, number, count] = PART_NAME.exec(fileName) ?? [];
  return id ? { id, number: Number(number), count: Number(count) } : undefined;
}

export function pack(objects: readonly PackedObject[]): (PartName & { bytes: Buffer })[] {
  const text = [{ format: FORMAT }, ...objects].map((line) => `${stringifyJson(line)}\n`).join('');
  const bytes = gzipSync(text);
  // Whoever may see a pod, but no Secret, must not be able to try passwords against the name quickly.
  const id = scryptSync(fingerprint(bytes.toString('base64')), 'kube-ensure', 5).toString('hex');
  const count = Math.ceil(bytes.length / PART_BYTES);
  return Array.from({ length: count }, (_, index) => ({
    id,
    count,
    number: index + 1,
    bytes: bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES),
  }));
}

/** It throws at the first fault. gzip's checksum comes last, so nothing counts until the end has been reached. */
export async function* unpack(
  bytes: Buffer,
  name: string,
  budget: { bytesLeft: number },
): AsyncGenerator<PackedObject> {
  const damaged = new InputError(`${name}: the packed bundle is damaged: delete its Secrets, then ${PACK_AGAIN}`);
  let format: unknown;
  try {
    for await (const text of linesOf(createGunzip().end(bytes), name, budget)) {
      const line = parseJson(text) as JsonObject;
      if (format === undefined) {
        format = line.format;
        if (typeof format !== 'number') throw damaged;
        if (format !== FORMAT)
          throw new InputError(`${name}: it was packed by a later kube-ensure: use that one's image`);
        continue;
      }
      const { source, folderTier, object } = line;
      const hasTier = folderTier === undefined || TIERS.includes(folderTier as Tier);
      if (typeof source !== 'string' || !hasTier || (object !== undefined && !isObject(object))) throw damaged;
      yield {
        source,
        folderTier: folderTier as Tier | undefined,
        object: object && (copyAsJson(object) as JsonObject),
      };
    }
    if (format === undefined) throw damaged;
  } catch (error) {
    if (error instanceof Problem) throw new InputError(`${name}: ${error.message}`);
    // The parser's message would quote the text, which may be a Secret.
    throw error instanceof InputError ? error : damaged;
  }
}

/** Never holds more than one line, however much there is to unpack. */
async function* linesOf(
  chunks: AsyncIterable<Buffer>,
  name: string,
  budget: { bytesLeft: number },
): AsyncGenerator<string> {
  let pieces: Buffer[] = [];
  let size = 0;
  for await (let chunk of chunks) {
    if ((budget.bytesLeft -= chunk.length) < 0) throw new InputError(`${name}: ${limits.BUNDLE_TOO_LARGE}`);
    for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n')) {
      yield Buffer.concat([...pieces, chunk.subarray(0, end)]).toString();
      [pieces, size, chunk] = [[], 0, chunk.subarray(end + 1)];
    }
    pieces.push(chunk);
    if ((size += chunk.length) > MAX_LINE_BYTES) throw new InputError(`${name}: ${limits.OBJECT_TOO_LARGE}`);
  }
  if (size > 0) throw new Error('the last line is cut off');
}
