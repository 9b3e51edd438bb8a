import { isObject, textAt, type Json, type JsonObject, type Path } from '../util/json.ts';
import { formatPointer } from '../util/pointer.ts';
import { Problem } from './problem.ts';

/** client-node's types have names of their own for some fields, such as `_from` for `from`. */

interface Model {
  attributeTypeMap?: { name: string; baseName: string }[];
}

/** An instance of one of client-node's classes knows the API's name for each of its fields. */
export function apiNameOf(instance: object, field: string): string {
  const fields = (instance.constructor as Model | undefined)?.attributeTypeMap;
  return (Array.isArray(fields) && fields.find(({ name }) => name === field)?.baseName) || field;
}

export const twoNames = (name: string): string =>
  `it has ${name} under both the API's name and client-node's: keep one`;

const SUBSCHEMA =
  '(properties|patternProperties|definitions|dependencies)/[^/]*|(allOf|anyOf|oneOf|items)/\\d+|' +
  'items|not|additionalProperties|additionalItems';
const EXTENSIONS = [
  'embedded-resource',
  'int-or-string',
  'list-map-keys',
  'list-type',
  'map-type',
  'preserve-unknown-fields',
  'validations',
].map((name) => `x-kubernetes-${name}`);

/** `at` matches the pointers of the maps that have such fields. Anywhere else, the same key is the user's own. */
const RENAMED: { group: string; kind: string; at: RegExp; names: Record<string, string> }[] = [
  { group: 'networking.k8s.io/', kind: 'NetworkPolicy', at: /^\/spec\/ingress\/\d+$/, names: { _from: 'from' } },
  { group: 'v1', kind: 'LimitRange', at: /^\/spec\/limits\/\d+$/, names: { _default: 'default' } },
  {
    group: 'resource.k8s.io/',
    kind: 'ResourceSlice',
    at: /^\/spec\/devices\/\d+(\/basic)?\/(attributes\/[^/]+|capacity\/[^/]+\/requestPolicy)$/,
    names: { _int: 'int', _default: 'default' },
  },
  {
    group: 'apiextensions.k8s.io/',
    kind: 'CustomResourceDefinition',
    at: new RegExp(`^/spec/versions/\\d+/schema/openAPIV3Schema(/(${SUBSCHEMA}))*$`),
    names: {
      _default: 'default',
      _enum: 'enum',
      ref: '$ref',
      schema: '$schema',
      ...Object.fromEntries(EXTENSIONS.map((name) => [name.replaceAll('-', '_'), name])),
    },
  },
];

/** Gives the API's names to the fields of a plain object that was written to client-node's types, in place. Throws a Problem. */
export function restoreApiNames(object: JsonObject): void {
  const apiVersion = textAt(object, ['apiVersion']);
  const renamed = RENAMED.find(({ group, kind }) => kind === object.kind && apiVersion?.startsWith(group));
  if (!renamed) return;
  const { at } = renamed;
  const names = Object.entries(renamed.names);

  function visit(value: Json | undefined, path: Path): void {
    if (Array.isArray(value)) return value.forEach((item, index) => visit(item, [...path, index]));
    if (!isObject(value)) return;
    for (const [theirs, name] of names) {
      if (!Object.hasOwn(value, theirs) || !at.test(formatPointer(path))) continue;
      if (Object.hasOwn(value, name)) throw new Problem(twoNames(name), path);
      value[name] = value[theirs];
      delete value[theirs];
    }
    for (const [key, item] of Object.entries(value)) visit(item, [...path, key]);
  }
  visit(object, []);
}
