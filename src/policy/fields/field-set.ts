import {
  childOf,
  isEqual,
  isObject,
  parseJson,
  setKey,
  valueAt,
  type Json,
  type JsonObject,
  type Path,
} from '../../util/json.ts';

/** The way to a field in `managedFields`: `f:name` for a key, `k:{…}` or `v:…` for a list item. */
export type FieldPath = readonly string[];

/** A `fieldsV1` tree. A member is a leaf, or a node that has the key `.`. */
export type FieldSet = JsonObject;

export function membersOf(set: FieldSet | undefined, above: FieldPath = []): FieldPath[] {
  return Object.entries(set ?? {}).flatMap(([step, below]) => {
    if (step === '.') return [above];
    const steps = [...above, step];
    return isObject(below) && Object.keys(below).length > 0 ? membersOf(below, steps) : [steps];
  });
}

export function fieldSetOf(members: readonly FieldPath[]): FieldSet {
  const root: FieldSet = {};
  const nodes = members.map((steps) => steps.reduce((node, step) => (node[step] ??= {}) as FieldSet, root));
  for (const node of nodes) if (Object.keys(node).length > 0) node['.'] = {};
  return root;
}

/** Whether the set has this field, or anything inside it. */
export function reaches(set: FieldSet | undefined, steps: FieldPath): boolean {
  return valueAt(set, steps) !== undefined;
}

export function fieldPathOf(...names: string[]): FieldPath {
  return names.map((name) => `f:${name}`);
}

/** Where the field is in a document, if it is there. */
export function locate(root: Json | undefined, steps: FieldPath): Path | undefined {
  const path: (string | number)[] = [];
  let node = root;
  for (const step of steps) {
    const next = step.startsWith('f:') ? step.slice(2) : Array.isArray(node) ? indexIn(node, step) : -1;
    node = childOf(node, next);
    if (node === undefined || node === null) return undefined;
    path.push(next);
  }
  return path;
}

/** A copy with this value in the field, and with the maps and list items that lead to it. */
export function withField<T extends Json>(root: T | undefined, [step, ...rest]: FieldPath, value: Json): T {
  if (step === undefined) return value as T;
  if (step.startsWith('f:')) {
    const map: JsonObject = isObject(root) ? { ...root } : {};
    setKey(map, step.slice(2), withField(childOf(root, step.slice(2)), rest, value));
    return map as T;
  }
  const list: Json[] = Array.isArray(root) ? root : [];
  const index = indexIn(list, step);
  const item = withField(list[index] ?? parseJson(step.slice(2)), rest, value);
  return (index < 0 ? [...list, item] : list.with(index, item)) as T;
}

function indexIn(list: Json[], step: string): number {
  const wanted = parseJson(step.slice(2));
  if (step.startsWith('i:')) return Number(wanted);
  if (step.startsWith('v:') || !isObject(wanted)) return list.findIndex((item) => isEqual(item, wanted));
  // A manifest may leave part of an item's key to the server's default, as with a port's protocol.
  const fits = (item: Json, key: string): boolean =>
    isEqual(childOf(item, key) ?? (key === 'protocol' ? 'TCP' : wanted[key]), wanted[key]);
  const keys = Object.keys(wanted);
  return list.findIndex(
    (item) => keys.every((key) => fits(item, key)) && keys.some((key) => childOf(item, key) !== undefined),
  );
}
