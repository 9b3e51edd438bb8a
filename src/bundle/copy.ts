import { setKey, toInteger, type Json, type JsonObject } from '../util/json.ts';
import * as limits from './limits.ts';
import { Problem } from './problem.ts';
import { apiNameOf, twoNames } from './renamed.ts';

/** Copies a program's value as JSON. Throws a Problem where `JSON.stringify` would lose something, or fail. */
export function copyAsJson(root: unknown): Json {
  const path: (string | number)[] = [];
  const ancestors = new Set<object>();
  const refuse = (message: string): never => {
    throw new Problem(message, path);
  };

  function copy(value: unknown): Json {
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
    if (typeof value === 'bigint') return toInteger(value);
    // JSON has no -0.
    if (typeof value === 'number') return Number.isFinite(value) ? value || 0 : refuse(notJson(String(value)));
    if (value === undefined) return refuse('it is undefined: leave it out of the list');
    if (typeof value !== 'object') return refuse(notJson(`a ${typeof value}`));
    if (ancestors.has(value)) return refuse('it contains itself, which JSON cannot hold: break the cycle');
    if (ancestors.size >= limits.MAX_DEPTH) throw new Problem(limits.TOO_DEEP);
    ancestors.add(value);
    const copied = copyObject(value);
    ancestors.delete(value);
    return copied;
  }

  function copyObject(value: object): Json {
    if (Array.isArray(value)) return Array.from(value, (item, index) => copyChild(index, item));
    // Unlike instanceof, the tag also knows values from another realm, such as a jest test's.
    const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (ArrayBuffer.isView(value)) return refuse("it is bytes: write them as text, such as with toString('base64')");
    if (type === 'Date' && Number.isNaN(Number(value))) return refuse(notJson('an invalid Date'));
    if ('toJSON' in value && typeof value.toJSON === 'function') return copy((value as Date).toJSON());
    if (type === 'Promise') return refuse('it is a Promise: await it');
    if (type !== 'Object') return refuse(notJson(`of the type ${type}`));

    const map: JsonObject = {};
    for (const [key, item] of Object.entries(value)) {
      if (item === undefined) continue;
      const name = apiNameOf(value, key);
      if (Object.hasOwn(map, name)) refuse(twoNames(name));
      setKey(map, name, copyChild(key, item));
    }
    return map;
  }

  function copyChild(step: string | number, value: unknown): Json {
    path.push(step);
    const copied = copy(value);
    path.pop();
    return copied;
  }

  return copy(root);
}

const notJson = (what: string): string =>
  `it is ${what}, which JSON cannot hold: use a string, a finite number, a boolean, an array or a plain object`;
