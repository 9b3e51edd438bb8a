import { groupKindOf, groupOf, type KubeObject, type Reference } from '../model/object.ts';
import { resourcesOf, type ResourceOf } from '../policy/rbac/resources.ts';
import { groupBy, unique } from '../util/collections.ts';
import { nearestTo, quote } from '../util/text.ts';

type Target = Reference & { body: KubeObject };

const NAMED = /^([^/\s]+)\/(?:([^/\s]+)\/)?([^/]+)$/;
const MAX_GUESSES = 3;

/** As kubectl takes it, the core group is a dot alone. */
const withGroup = (groupKind: string): string => (groupKind.includes('.') ? groupKind : `${groupKind}.`);

export const targetNameOf = ({ kind, namespace, name }: Reference): string =>
  [kind, namespace, name].filter(Boolean).join('/');
export const qualifiedNameOf = (target: Reference): string =>
  targetNameOf({ ...target, kind: withGroup(groupKindOf(target)) });

/** Finds a bundle's objects by the names that `after` and an Overlay use. What is not found is told as a fault. */
export class Targets<T extends Target> {
  private readonly all: readonly T[];
  private readonly byName: ReadonlyMap<string, T[]>;
  private readonly byPlace: ReadonlyMap<string, T[]>;
  private readonly resourceOf: ResourceOf;
  private byKind: ReadonlyMap<string, T[]> | undefined;

  constructor(all: readonly T[]) {
    this.all = all;
    this.byName = groupBy(all, ({ name }) => name);
    this.byPlace = groupBy(all, ({ namespace, name }) => `${namespace}/${name}`);
    this.resourceOf = resourcesOf(all);
  }

  namesakesOf(target: T): T[] {
    return this.byName.get(target.name)!.filter((other) => groupKindOf(other) === groupKindOf(target));
  }

  /** One object, or the templates of one name. Of several, those in the namespace of `from` are meant. */
  named(word: string, from?: T): T[] | string {
    const [, type, namespace, name] = NAMED.exec(word) ?? [];
    if (!type || !name)
      return `${quote(word)} names no object: write KIND/NAME or KIND/NAMESPACE/NAME${from ? ', with commas between' : ''}`;
    const candidates = namespace === undefined ? this.byName.get(name) : this.byPlace.get(`${namespace}/${name}`);
    const all = (candidates ?? []).filter((target) => this.isOfType(target, type));
    const others = all.length > 1 ? all.filter((target) => target !== from) : all;
    const near = others.filter((target) => target.namespace === from?.namespace);
    const found = near.length > 0 ? near : others;
    const hasTwoKinds = found.some((target) => groupKindOf(target) !== groupKindOf(found[0]!));
    const names = unique(found.map(hasTwoKinds ? qualifiedNameOf : targetNameOf));
    if (names.length === 1) return found;
    if (names.length > 1)
      return `${quote(word)} names ${found.length} objects: say which, like ${names.slice(0, MAX_GUESSES).join(' or ')}`;

    const isOther = (target: T): boolean => target !== from;
    const nearName = this.byName.get(name)?.some(isOther) ? name : nearestTo(name, [...this.byName.keys()]);
    const guesses = (this.byName.get(nearName ?? '') ?? []).filter(isOther).map(targetNameOf);
    const guess = nearestTo(word, guesses) ?? guesses[0];
    if (guess) return `the bundle has no ${quote(word)}: did you mean ${guess}?`;
    const ofKind = from ? [] : this.ofType(type).slice(0, MAX_GUESSES).map(targetNameOf);
    const wayOut = ofKind.length > 0 ? `name one that it has, like ${ofKind.join(' or ')}` : 'add it to the bundle';
    return `the bundle has no ${quote(word)}: ${wayOut}, or take it out`;
  }

  /** Every object of a kind. */
  ofKind(type: string): T[] | string {
    const found = this.ofType(type);
    const kinds = unique(found.map(groupKindOf));
    if (kinds.length === 1) return found;
    if (kinds.length > 1)
      return `${quote(type)} names ${kinds.length} kinds: say which, like ${kinds.map(withGroup).join(' or ')}`;
    const guess =
      nearestTo(type, unique(this.all.map(({ kind }) => kind))) ?? this.byName.get(type)?.map(targetNameOf)[0];
    return `the bundle has no kind ${quote(type)}: ${guess ? `did you mean ${guess}?` : 'take it out'}`;
  }

  private ofType(type: string): T[] {
    this.byKind ??= groupBy(this.all, groupKindOf);
    return [...this.byKind.values()].filter(([first]) => this.isOfType(first!, type)).flat();
  }

  private isOfType(target: T, type: string): boolean {
    const spellings = [target.kind.toLowerCase(), this.resourceOf(target).resource];
    return spellings.some((it) => [it, `${it}.${groupOf(target.apiVersion)}`].includes(type.toLowerCase()));
  }
}
