import type { Directives } from '../../model/bundle.ts';
import { childOf, isObject, setKey, type Json, type JsonObject } from '../../util/json.ts';
import { IGNORE } from '../../model/names.ts';
import type { KubeObject } from '../../model/object.ts';
import { parsePointer, splitPointers } from '../../util/pointer.ts';
import { namesItem, pairItems } from './shapes.ts';

/** What the operator has taken over, as they wrote it. A mandatory object cannot be taken over. */
function operatorsPointers({ tier }: Directives, live: KubeObject): string[] {
  return tier === 'mandatory' ? [] : splitPointers(live.metadata.annotations?.[IGNORE]);
}

/** With one of these, the operator meant to keep something, and we cannot tell what. */
export function garbledPointer(directives: Directives, live: KubeObject): string | undefined {
  return operatorsPointers(directives, live).find((pointer) => !parsePointer(pointer));
}

/** The tokens of every pointer in force. */
export function ignoredTokens(directives: Directives, live: KubeObject): string[][] {
  if (directives.ignore.length === 0 && live.metadata.annotations?.[IGNORE] === undefined) return [];
  const pointers = [...directives.ignore, ...operatorsPointers(directives, live)];
  return pointers.flatMap((pointer) => {
    const tokens = parsePointer(pointer);
    if (tokens?.[0] === 'stringData') return [['data', ...tokens.slice(1)]];
    if (tokens?.[0] !== 'metadata')
      return tokens && !['apiVersion', 'kind', 'status'].includes(tokens[0]!) ? [tokens] : [];
    // Of the metadata, only labels and annotations are content.
    const fields = ['labels', 'annotations'].filter((field) => (tokens[1] ?? field) === field);
    return fields.map((field) => ['metadata', field, ...tokens.slice(2)]);
  });
}

/** `declared`, with whatever `live` has (or lacks) at the pointers in place of its own. */
export function withIgnored<T extends JsonObject>(declared: T, live: JsonObject, pointers: readonly string[][]): T {
  return pointers.reduce<Json | undefined>((into, tokens) => overlay(into, live, tokens), declared) as T;
}

export function overlay(
  declared: Json | undefined,
  live: Json | undefined,
  tokens: readonly string[],
): Json | undefined {
  const [token, ...rest] = tokens;
  if (token === undefined) return live;
  if (Array.isArray(declared ?? live)) {
    const items = overlayItems((declared ?? []) as Json[], Array.isArray(live) ? live : [], token, rest);
    return declared === undefined && items.length === 0 ? undefined : items;
  }
  if (declared !== undefined && declared !== null && !isObject(declared)) return declared;
  const child = overlay(childOf(declared, token), childOf(live, token), rest);
  if (child === childOf(declared, token)) return declared;
  const result: JsonObject = { ...declared };
  if (child === undefined) delete result[token];
  else setKey(result, token, child);
  return result;
}

/** An index may have been meant for either list, and leaving too much alone is the safe mistake. */
function overlayItems(declared: Json[], live: Json[], token: string, rest: readonly string[]): Json[] {
  const pairs = pairItems(declared, live);
  const items = declared.flatMap((item, index) => {
    const at = pairs[index]!;
    const isNamed = namesItem(token, index) || (at >= 0 && namesItem(token, at));
    // An item that is not there yet is being created, and gets its ignored fields as on creation.
    if (!isNamed || (at < 0 && rest.length > 0)) return [item];
    const kept = overlay(item, live[at], rest);
    return kept === undefined ? [] : [kept];
  });
  const isTakenWhole = (index: number): boolean => namesItem(token, index) && (rest.length === 0 || token !== '*');
  return [...items, ...live.filter((_item, index) => !pairs.includes(index) && isTakenWhole(index))];
}
