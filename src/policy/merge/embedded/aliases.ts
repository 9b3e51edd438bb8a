import { isObject, type Json } from '../../../util/json.ts';
import { inBlock } from './rewrite.ts';
import { MAX_DEPTH, MAX_YAML_VALUES, type Node, type Syntax } from './syntax.ts';

/** No object can hold more. */
const MAX_LENGTH = 1024 * 1024;

/** The file with each alias and `<<` written out. Undefined if that would be too large. */
export function withoutAliases({ documents }: Syntax): string | undefined {
  let [values, length] = [0, 0];
  const isTooLarge = (): boolean => values > MAX_YAML_VALUES || length > MAX_LENGTH;

  function expand({ value, entries, target, start, end }: Node, depth: number): Json {
    values += depth > MAX_DEPTH ? Infinity : 1;
    if (isTooLarge()) return null;
    if (target) return expand(target, depth);
    if (!entries) {
      length += end - start;
      return value;
    }
    const pairs = entries.map(({ key = '', node }) => {
      length += key.length;
      return [key, expand(node, depth + 1)] as const;
    });
    if (Array.isArray(value)) return pairs.map(([, child]) => child);
    // The map's own keys win, and then those of the first map that `<<` names.
    const inherited = pairs.flatMap(([key, child]) => (key === '<<' ? child : [])).filter(isObject);
    const own = pairs.filter(([key]) => key !== '<<');
    return Object.fromEntries([...inherited.reverse().flatMap((map) => Object.entries(map)), ...own]);
  }

  const expanded = documents.map((node) => expand(node, 0));
  return isTooLarge() ? undefined : expanded.map((value) => `${inBlock(value)}\n`).join('---\n');
}
