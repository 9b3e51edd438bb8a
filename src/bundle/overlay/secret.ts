import { isUtf8 } from 'node:buffer';
import type { KubeObject } from '../../model/object.ts';
import { isObject, setKey, textAt, type JsonObject, type Value } from '../../util/json.ts';

const keysOf = (map: Value): string[] => (isObject(map) ? Object.keys(map) : []);

/** Moves each key that a change names to the field in which it names it: `data` or `stringData`. */
export function alignSecret(secret: KubeObject, change: JsonObject): void {
  const move = (key: string, from: string, to: string, value: string): void => {
    delete (secret[from] as JsonObject)[key];
    setKey((secret[to] ??= {}) as JsonObject, key, value);
  };
  for (const key of keysOf(change.data)) {
    const text = textAt(secret, ['stringData', key]);
    if (text !== undefined) move(key, 'stringData', 'data', Buffer.from(text).toString('base64'));
  }
  for (const key of keysOf(change.stringData)) {
    const encoded = textAt(secret, ['data', key]);
    const bytes = encoded === undefined ? undefined : Buffer.from(encoded, 'base64');
    const text = textAt(secret, ['stringData', key]) ?? (bytes && isUtf8(bytes) ? bytes.toString() : undefined);
    if (bytes && text !== undefined) move(key, 'data', 'stringData', text);
  }
}
