import { isCustom } from '../../model/kinds.ts';
import type { KubeObject } from '../../model/object.ts';
import {
  childOf,
  isEmpty,
  isEqual,
  isObject,
  setKey,
  type Json,
  type JsonObject,
  type Path,
  type Value,
} from '../../util/json.ts';
import { Defaults } from './defaults.ts';
import { counterpartsOf } from '../merge/list-pairs.ts';
import { isSameValue } from '../fields/mutation.ts';
import type { Ownership } from '../fields/ownership.ts';
import { provenanceOf, type ProvenanceHints, type Provenance } from '../merge/provenance.ts';
import { fieldSchema, isPlainMap, itemKeyOf, itemSchema, schemaOf, type Schema } from '../fields/schema.ts';
import { seemsIncluded } from '../fields/shapes.ts';

export interface LocalRestore extends ProvenanceHints {
  live: KubeObject;
  ownership: Ownership;
  /** The content to restore, from `desiredOf`. */
  declared: KubeObject;
  /** The same of the manifest that the object last followed. */
  followed: KubeObject;
  /** That of a custom kind, for its defaults. */
  crd?: KubeObject;
}

/**
 * What a restore would come to, with no dry run. What it would not change stays as the server has it: defaults, the
 * spelling of quantities, and the values of admission and of controllers. What is new comes as it is declared.
 */
export function restoreLocally(request: LocalRestore): KubeObject {
  const { live, ownership, declared, followed, crd } = request;
  const context = {
    ...provenanceOf(live, ownership, request),
    defaults: new Defaults(live, crd),
    isNormalised: !isCustom(live),
  };
  const root = { declared, followed, live, path: [], schema: schemaOf(live), isAtomic: false };
  return { ...(restoreMap(root, context) as KubeObject), apiVersion: live.apiVersion, status: live.status };
}

interface Context extends Provenance {
  defaults: Defaults;
  isNormalised: boolean;
}

/** One field, in each of the three documents. */
interface Field {
  declared: Value;
  followed: Value;
  live: Value;
  /** In the live object. */
  path: Path;
  schema: Schema;
  /** It is part of a value that an apply replaces as a whole. */
  isAtomic: boolean;
  parent?: Field;
}

function restore(field: Field, context: Context): Value {
  const { declared, followed, live, path, parent } = field;
  const { defaults } = context;
  if (declared !== undefined && isEqual(declared, live)) return live;
  if (isEqual(declared, followed) && context.isUntouched(path)) return live;
  // To spell out a default, or to stop doing so, changes nothing.
  const isDefault = (value: Value, holder: Value): boolean =>
    holder !== undefined && (value === undefined || defaults.isDefault(value, path, holder));
  const isRespelt = !isEqual(declared, followed) && (live === undefined ? !parent?.live : !context.kept.has(path));
  if (isRespelt && isDefault(declared, parent?.declared) && isDefault(followed, parent?.followed))
    return restore({ ...field, declared: followed }, context);
  if (declared === undefined) return remainderOf(field, context);

  const value = Array.isArray(declared)
    ? restoreList(field, context)
    : isObject(declared)
      ? restoreMap(field, context)
      : spellingOf(field, context);
  if (!defaults.isLeftOut(value, path)) return value;
  return live === undefined || defaults.isDefault(live, path, parent?.live) ? live : isEmpty(value) ? undefined : value;
}

/** What stays of a field that is not declared. */
function remainderOf(field: Field, context: Context): Value {
  const { followed, live, path, schema, parent } = field;
  const { kept, removable, defaults } = context;
  if (live === undefined || defaults.isDefault(live, path, parent?.live)) return live;
  const hasParts = isObject(live) || (Array.isArray(live) && itemKeyOf(schema) !== undefined);
  if (kept.has(path) && (!hasParts || !(removable.hasInside(path) || followed !== undefined))) return live;

  const goes = followed !== undefined || field.isAtomic || removable.has(path);
  if (!hasParts) return goes ? undefined : live;
  if (!goes && !removable.hasInside(path)) return live;
  const name = path.at(-1);
  // A map stays for the sake of a kept field inside it; a list item does not.
  const staysInPart =
    kept.has(path) ||
    (typeof name === 'string' &&
      (kept.hasInside(path) || isPlainMap(name) || Array.isArray(live) || isObject(defaults.at(path, parent?.live))));
  if (goes && !staysInPart) return undefined;
  const rest = Array.isArray(live) ? restoreList(field, context) : restoreMap(field, context);
  return isEmpty(rest) && !isEmpty(defaults.at(path, parent?.live)) ? undefined : rest;
}

function spellingOf({ declared, followed, live, path }: Field, { isNormalised }: Context): Json {
  const isSame = (other: Value): other is string | number =>
    (typeof other === 'string' || typeof other === 'number') &&
    (typeof declared === 'string' || typeof declared === 'number') &&
    Boolean(declared || other === '0') &&
    isSameValue(declared, other, path);
  return (isNormalised && typeof path.at(-1) === 'string' ? [live, followed].find(isSame) : undefined) ?? declared!;
}

function restoreMap(parent: Field, context: Context): JsonObject {
  const restored: JsonObject = {};
  const isAtomic = parent.isAtomic || context.atomic.has(parent.path);
  const keys = [parent.live, parent.declared].flatMap((side) => (isObject(side) ? Object.keys(side) : []));
  for (const key of new Set(keys)) {
    const [declared, followed] = [parent.declared, parent.followed].map((side) => childOf(side, key) ?? undefined);
    const place = { path: [...parent.path, key], schema: fieldSchema(parent.schema, key), isAtomic, parent };
    const value = restore({ declared, followed, live: childOf(parent.live, key), ...place }, context);
    if (value !== undefined) setKey(restored, key, value);
  }
  return restored;
}

/** The declared items in their order, and each other one that stays behind its predecessor. */
function restoreList(parent: Field, context: Context): Json[] {
  const { path, schema } = parent;
  const itemsOf = (side: Value): Json[] => (Array.isArray(side) ? side : []);
  const [declared, followed, live] = [itemsOf(parent.declared), itemsOf(parent.followed), itemsOf(parent.live)];
  const isKeyed = itemKeyOf(schema) !== undefined;
  const isAtomic = parent.isAtomic || (!isKeyed && path[0] !== 'metadata');
  const restoreItem = (item: Value, old: Value, at: number): Value => {
    const place = { path: [...path, at < 0 ? live.length : at], schema: itemSchema(schema), isAtomic, parent };
    // No pointer names an item that is gone, only its list.
    const isTouched = at < 0 && !context.isUntouched(path);
    return restore(
      { declared: item, followed: old, live: live[at], ...place },
      isTouched ? { ...context, isUntouched: () => false } : context,
    );
  };

  const origins = counterpartsOf(schema, declared, followed);
  const places = counterpartsOf(schema, followed, live);
  const direct = counterpartsOf(schema, declared, live);
  const taken = new Set(places);
  const placeOf = (index: number): number => {
    if (origins[index]! >= 0) return places[origins[index]!]!;
    const at = direct[index]!;
    return !taken.has(at) && (isKeyed || seemsIncluded(declared[index], live[at])) ? at : -1;
  };
  const restored = declared.map((item, index) => {
    const at = placeOf(index);
    return { at, value: restoreItem(item, followed[origins[index]!], at) };
  });

  const paired = new Set(restored.map(({ at }) => at));
  const oldItems = new Map(places.map((at, index) => [at, followed[index]]));
  const behind = new Map<number | undefined, Value[]>([[undefined, []]]);
  let predecessor: number | undefined;
  for (const at of live.keys()) {
    if (paired.has(at)) behind.set((predecessor = at), []);
    else behind.get(predecessor)!.push(restoreItem(undefined, oldItems.get(at), at));
  }
  return [...behind.get(undefined)!, ...restored.flatMap(({ at, value }) => [value, ...(behind.get(at) ?? [])])].filter(
    (item) => item !== undefined,
  );
}
