import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import { InputError } from '../model/errors.ts';
import { OMISSIONS, RECORD_TYPES, type HistoryRecord } from '../model/history.ts';
import { STATE_LABEL } from '../model/names.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { isObject, parseJson, stringifyJson, textAt, type Json, type JsonObject } from '../util/json.ts';
import { quote } from '../util/text.ts';
import { fromParts } from './format.ts';

/** The history as it is stored. docs/reference/stored-formats.md describes it. */
const FORMAT = '1';
const RECORDS_KEY = 'records.json.gz';
// Twice what is ever written.
const MAX_BYTES = 2 << 20;

export interface Decoded {
  /** Oldest first. */
  records: HistoryRecord[];
  /** Some records, or all, could not be read. */
  isDamaged: boolean;
}

export async function encodeHistory(records: readonly HistoryRecord[]): Promise<JsonObject> {
  const bytes = await promisify(gzip)(stringifyJson(records), { level: 3 });
  return { data: { format: FORMAT }, binaryData: { [RECORDS_KEY]: bytes.toString('base64') } };
}

/** Throws if it is not ours to overwrite. */
export function decodeHistory(configMap: KubeObject): Decoded {
  const subject = describe(referenceTo(configMap));
  const format = textAt(configMap.data, ['format']) ?? '';
  if (format !== FORMAT && configMap.metadata.labels?.[STATE_LABEL] === undefined)
    throw new InputError(`${subject} exists and is not a history`);
  if (format !== FORMAT && /^[1-9]\d*$/.test(format))
    throw new InputError(
      `${subject} is in format ${quote(format)}, and this release reads format ${FORMAT}: upgrade kube-ensure`,
    );
  try {
    const text = gunzipSync(fromParts([configMap], RECORDS_KEY), { maxOutputLength: MAX_BYTES }).toString();
    const items = parseJson(text) as Json[];
    const records = items.filter(isValid) as unknown as HistoryRecord[];
    return { records, isDamaged: records.length < items.length };
  } catch {
    return { records: [], isDamaged: true };
  }
}

const isText = (value: unknown): value is string => typeof value === 'string';

function isValid(item: Json): boolean {
  if (!isObject(item)) return false;
  const { id, time, type, apiVersion, kind, namespace, name, manager } = item;
  const { event = '', revision = '', version = '', fields = [], before = {}, after = {}, omitted = 'size' } = item;
  const { values = '', annotations = {} } = item;
  return (
    [id, time, apiVersion, kind, namespace, name, manager, event, revision, version, omitted, values].every(isText) &&
    /^[\da-f]{6}$/.test(id as string) &&
    /^\d{4}-\d\d-\d\dT[\d:.]{8,12}Z$/.test(time as string) &&
    !Number.isNaN(Date.parse(time as string)) &&
    RECORD_TYPES.some((known) => known === type) &&
    (type === 'applied' || ![apiVersion, kind, name].includes('')) &&
    Object.hasOwn(OMISSIONS, omitted as string) &&
    Array.isArray(fields) &&
    fields.every(isText) &&
    [before, after, annotations].every(isObject) &&
    Object.values(annotations!).every(isText)
  );
}
