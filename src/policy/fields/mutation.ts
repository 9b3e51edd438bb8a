import { isCustom } from '../../model/kinds.ts';
import type { KubeObject } from '../../model/object.ts';
import { parseQuantity } from '../../model/quantity.ts';
import { childOf, isObject, type Json, type Path } from '../../util/json.ts';
import { pairItems } from './shapes.ts';

/** Maps whose values the server stores as they are. */
const VERBATIM = new Set<unknown>(['labels', 'annotations', 'data', 'matchLabels', 'nodeSelector', 'parameters']);
/** Elsewhere in the built-in kinds, 0 can ask for the default. */
const ZERO_IS_A_VALUE = new Set<unknown>(['replicas', 'runAsUser', 'runAsGroup', 'fsGroup']);
const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

/** The paths in `stored` that lack their declared value, other than by the server's normalisation. */
export function mutatedFields(declared: KubeObject, stored: KubeObject): Path[] {
  const isNormalised = !isCustom(declared);
  const path: (string | number)[] = [];
  const found: Path[] = [];

  function visit(wanted: Json | undefined, actual: Json | undefined, step: string | number): void {
    if (wanted === actual || wanted === null || wanted === undefined) return;
    path.push(step);
    if (Array.isArray(wanted)) visitItems(wanted, Array.isArray(actual) ? actual : []);
    else if (isObject(wanted)) for (const key in wanted) visit(wanted[key], childOf(actual, key), key);
    else if (!isNormalised || !isSameValue(wanted, actual, path)) found.push([...path]);
    path.pop();
  }

  function visitItems(wanted: Json[], actual: Json[]): void {
    if (wanted.every((item, index) => item === actual[index])) return;
    const pairs = pairItems(wanted, actual);
    for (let index = 0; index < pairs.length; index += 1) {
      const at = pairs[index]!;
      const before = found.length;
      visit(wanted[index], actual[at], at < 0 ? actual.length : at);
      if (found.length === before) continue;
      // The item may only have moved, behind one that was added.
      const inPlace = found.splice(before);
      const hasMoved = actual.some((other) => {
        visit(wanted[index], other, index);
        return found.splice(before).length === 0;
      });
      if (!hasMoved) for (const field of inPlace) found.push(field);
    }
  }

  for (const key in declared) if (key !== 'apiVersion') visit(declared[key], stored[key], key);
  return found;
}

function isSameValue(wanted: string | number | bigint | boolean, actual: Json | undefined, path: Path): boolean {
  const [parent, field] = [path.at(-2), path.at(-1)];
  if (VERBATIM.has(parent)) return field === NAMESPACE_NAME_LABEL;
  if (actual === undefined || actual === null) return !wanted;
  if (typeof actual === 'object' || typeof wanted === 'boolean') return false;
  if (wanted === '' || (wanted === 0 && !ZERO_IS_A_VALUE.has(field))) return true;
  const [left, right] = [String(wanted), String(actual)];
  if (field === 'caBundle' || parent === 'binaryData') return left.replace(/[\r\n]/g, '') === right;
  if (/^\d{4}-\d\d-\d\dT/.test(left)) return Math.abs(Date.parse(left) - Date.parse(right)) < 1000;
  // The server rounds quantities up to thousandths. An environment variable's `value` is plain text.
  const roundedUp = (text: string): number => Math.ceil(Number((parseQuantity(text) * 1000).toPrecision(15)));
  return !(field === 'value' && path.includes('env')) && parent !== 'args' && roundedUp(left) === roundedUp(right);
}

const OF_QUANTITIES =
  /^(limits|requests|hard|capacity|m(ax|in)|default(Request)?|maxLimitRequestRatio|overhead|podFixed)$/;
const QUANTITIES = /^(sizeLimit|divisor|averageValue)$/;

/** Whether these are two spellings of one quantity, in a field of a built-in kind that is sure to hold one. */
export function isSameQuantity(left: Json | undefined, right: Json | undefined, path: Path): boolean {
  const isQuantity = OF_QUANTITIES.test(String(path.at(-2))) || QUANTITIES.test(String(path.at(-1)));
  const [one, other] = [left, right].map((value) => (typeof value === 'object' ? NaN : parseQuantity(String(value))));
  return isQuantity && one === other;
}
