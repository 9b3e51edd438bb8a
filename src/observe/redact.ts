import { isObject, type JsonObject } from '../model/json.ts';
import { isSecret, type KubeObject } from '../model/object.ts';

const MASK = '***';

/** The server's words about a Secret, without its values. */
export function redactMessage(message: string, objects: readonly (KubeObject | undefined)[]): string {
  const secrets = objects.filter((object) => object !== undefined).filter(isSecret);
  if (secrets.length === 0) return message;
  // Admission may quote a value in part or in any encoding, so none of its own text is passed on.
  const safe = message.replace(/(denied (?:the )?request):.*/s, '$1 (its message is withheld, as this is a Secret)');
  const encoded = secrets.flatMap(({ data }) => (isObject(data) ? Object.values(data) : []) as string[]);
  const plain = encoded.map((value) => Buffer.from(value, 'base64').toString());
  return [...encoded, ...plain, ...plain.map((value) => JSON.stringify(value).slice(1, -1))]
    .filter(Boolean)
    .sort((left, right) => right.length - left.length)
    .reduce((text, value) => text.replaceAll(value.length < 6 ? `"${value}"` : value, MASK), safe);
}

/** Two versions of a Secret's content, with masks that differ just where the values do. */
export function maskValues(before: JsonObject, after: JsonObject): [JsonObject, JsonObject] {
  const mask = (content: JsonObject, other: JsonObject, note: string): JsonObject => {
    if (!isObject(content.data)) return content;
    const others = isObject(other.data) ? other.data : {};
    const masked = Object.entries(content.data).map(([key, value]) => [
      key,
      Object.hasOwn(others, key) && others[key] !== value ? `${MASK} (${note})` : MASK,
    ]);
    return { ...content, data: Object.fromEntries(masked) as JsonObject };
  };
  return [mask(before, after, 'before'), mask(after, before, 'after')];
}
