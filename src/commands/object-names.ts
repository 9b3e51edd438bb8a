import { distance } from 'fastest-levenshtein';
import type { Discovery } from '../kube/discovery.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { groupKindOf, groupOf, versionOf, type Reference } from '../model/object.ts';
import { groupBy, unique } from '../util/collections.ts';
import { quote } from '../util/text.ts';

/** Objects as people name them to kubectl. */

const MAX_SUGGESTIONS = 3;

export interface ObjectName {
  /** Like `deploy`, `Deployment` or `deployments.v1.apps`. */
  type: string;
  /** Absent for every object of the type. */
  name?: string;
}

export interface Named {
  /** None stands for the whole bundle. */
  names: readonly ObjectName[];
  namespace: string | undefined;
}

/** `KIND/NAME...`, or `KIND [NAME...]`. */
export function parseObjectNames(words: readonly string[]): ObjectName[] {
  const [first, ...rest] = words;
  if (first === undefined) return [];
  if (first !== '' && words.every((word) => !word.includes('/')))
    return rest.length > 0 ? rest.map((name) => ({ type: first, name })) : [{ type: first }];
  return words.map((word) => {
    const [, type, name] = /^([^/]+)\/([^/]+)$/.exec(word) ?? [];
    if (type && name) return { type, name };
    throw new InputError(`${quote(word)} names no object: use KIND/NAME, like deploy/coredns -n kube-system`);
  });
}

/** `deployment.apps/coredns` */
export const kubectlNameOf = (object: Reference): string => `${groupKindOf(object).toLowerCase()}/${object.name}`;
const namespaceFlagOf = ({ namespace }: Reference): string[] => (namespace ? ['-n', namespace] : []);

const forShell = (words: readonly string[]): string =>
  words.map((word) => (/^[-\w.:/=]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');

/** A kubectl line for a shell. Each change is `key=value`, or `key-` to remove it. */
export const annotateCommand = (object: Reference, changes: readonly string[]): string =>
  forShell(['kubectl', 'annotate', '--overwrite', ...namespaceFlagOf(object), kubectlNameOf(object), ...changes]);

/** Likewise, up to the side that it takes. */
export const resolveCommand = (object: Reference): string =>
  forShell(['kube-ensure', 'resolve', kubectlNameOf(object), ...namespaceFlagOf(object)]);

/** Those of a bundle's objects that are named. A name needs no namespace if the bundle has it only once. */
export async function findNamed<T extends Reference>(
  objects: readonly T[],
  names: readonly ObjectName[],
  namespace: string | undefined,
  discovery: Discovery,
  lacking = 'the bundle has no',
): Promise<T[]> {
  const kinds = [...groupBy(objects, groupKindOf)].map(async ([groupKind, [sample]]) => {
    // An API that is down must not keep the others' objects from being named.
    const resource = await discovery.findInAnyVersion(sample!).catch((error: unknown) => {
      if (!(error instanceof ClusterError)) throw error;
    });
    return [groupKind, resource ? [resource.plural, ...resource.aliases] : []] as const;
  });
  const aliases = new Map(await Promise.all(kinds));
  const typesOf = (object: Reference): string[] => {
    const [group, version] = [groupOf(object.apiVersion), versionOf(object.apiVersion)];
    // kubectl takes the start of a group for all of it.
    const groups = group.split('.').map((_part, index, parts) => `.${parts.slice(0, index + 1).join('.')}`);
    const endings = ['', ...groups, `.${version}.${group}`];
    return [object.kind.toLowerCase(), ...aliases.get(groupKindOf(object))!].flatMap((type) =>
      endings.map((ending) => type + ending),
    );
  };
  return unique(names.flatMap((name) => matching(objects, name, namespace, typesOf, lacking)));
}

function matching<T extends Reference>(
  objects: readonly T[],
  { type, name }: ObjectName,
  namespace: string | undefined,
  typesOf: (object: Reference) => string[],
  lacking: string,
): T[] {
  const found = objects.filter(
    (object) =>
      object.name === (name ?? object.name) &&
      [namespace ?? object.namespace, ''].includes(object.namespace) &&
      typesOf(object).includes(type.toLowerCase()),
  );
  if (found.length === 1 || (found.length > 1 && name === undefined)) return found;

  const typed = quote(name === undefined ? type : `${type}/${name}`);
  const listed = (some: readonly T[]): string =>
    some
      .slice(0, MAX_SUGGESTIONS)
      .map((object) => [kubectlNameOf(object), ...namespaceFlagOf(object)].join(' '))
      .join(', or ');
  if (found.length > 1)
    throw new InputError(`${typed} names ${found.length} objects: say which, like ${listed(found)}`);

  const from = (text: string, other: string): number => distance(text.slice(0, 300).toLowerCase(), other);
  const scored = objects.map((object) => {
    const byType = Math.min(...typesOf(object).map((other) => from(type, other)));
    // A lone word may be a name without its kind.
    const score =
      name === undefined ? Math.min(byType, from(type, object.name)) : Math.min(byType, 3) + from(name, object.name);
    return { object, score };
  });
  scored.sort((left, right) => left.score - right.score);
  const nearest = scored.filter(({ score }) => score <= scored[0]!.score + 2).map(({ object }) => object);
  const where = namespace === undefined ? '' : ` in the namespace ${namespace}`;
  throw new InputError(`${lacking} ${typed}${where}${nearest[0] ? `: did you mean ${listed(nearest)}?` : ''}`);
}
