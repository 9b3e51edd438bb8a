import { MAX_OBJECTS } from '../bundle/limits.ts';
import { isCopy, isTemplate, SELECTOR_ON_CLUSTER_SCOPE, type Bundle, type Manifest } from '../model/bundle.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { describe, groupKindOf, keyIn, keyOf } from '../model/object.ts';
import type { ActiveNamespaces } from '../model/selector.ts';
import { Dependencies, type Edge } from '../policy/dependencies.ts';
import { groupBy, unique } from '../util/collections.ts';
import { without } from '../util/json.ts';
import { LayeredMap } from '../util/layered-map.ts';
import { copiesFor, tooMany, type Copies } from './copies.ts';

export type Release = Pick<Bundle, 'name' | 'stateNamespace' | 'revision' | 'version' | 'emptyFiles'>;

const NO_COPIES = new LayeredMap<string, Manifest>();

/** The objects that one revision wants in the cluster, and which of them need which. It never changes. */
export class DesiredSet extends Dependencies {
  readonly release: Release;
  readonly templates: readonly Manifest[];
  /** The kinds whose scope the server has not told yet. Their keys are not final, so they are not written. */
  private readonly unresolved: ReadonlySet<string>;
  private readonly copies: Copies | undefined;
  /** By their key for any namespace. */
  private readonly templatesByName: ReadonlyMap<string, Manifest[]>;
  /** The copies that two templates want. */
  private readonly contested = new Map<string, Manifest>();
  /** The copies that this set was made from. */
  private earlier: Copies | undefined;
  private all: readonly Manifest[] | undefined;
  private edgesOfShipped: ReadonlyMap<string, Edge[]> | undefined;
  private readonly edgesOfCopies = new Map<string, ReadonlyMap<string, Edge[]> | undefined>();
  /** What the keys that are not final may turn out to be. */
  private readonly possibleKeys: ReadonlySet<string>;

  /** Throws if two manifests name one object, or the copies are too many. */
  constructor(
    release: Release,
    shipped: readonly Manifest[],
    unresolved: ReadonlySet<string> = new Set(),
    copies?: Copies,
  ) {
    super(shipped);
    const { name, stateNamespace, revision, version, emptyFiles } = release;
    this.release = { name, stateNamespace, revision, version, emptyFiles };
    this.templates = shipped.filter(isTemplate);
    this.unresolved = unresolved;
    this.copies = copies;
    this.templatesByName = groupBy(this.templates, ({ key }) => keyIn(key, '*'));
    if (new Set(shipped.map(({ key }) => key)).size < shipped.length) throw definedTwice(shipped);
    const count = this.templates.reduce((sum, template) => sum + this.copiesOf(template).size, shipped.length);
    if (copies && count > MAX_OBJECTS && this.manifests.length > MAX_OBJECTS) throw tooMany(this.templates.at(-1)!);
    const isFinal = unresolved.size === 0 && (copies !== undefined || this.templates.length === 0);
    const undecided = isFinal ? [] : this.manifests.filter((manifest) => !this.isResolved(manifest));
    this.possibleKeys = new Set(undecided.map((manifest) => keyIn(manifest.key, isTemplate(manifest) ? '*' : '')));
  }

  /** Once the namespaces are known, its copies are in each template's place. */
  override get manifests(): readonly Manifest[] {
    const inPlaceOf = (template: Manifest): Manifest[] =>
      [...this.copiesOf(template).keys()]
        .sort()
        .map((name) => this.get(keyIn(template.key, name))!)
        .filter(isCopy);
    return (this.all ??= this.copies
      ? unique(this.shipped.flatMap((it) => (isTemplate(it) ? inPlaceOf(it) : it)))
      : this.shipped);
  }

  /** A manifest that names an object outright wins over a copy. */
  override get(key: string): Manifest | undefined {
    const named = super.get(key);
    if (!this.copies || (named && !isTemplate(named))) return named;
    const namespace = key.slice(key.indexOf('/') + 1, key.lastIndexOf('/'));
    const copies =
      this.templatesByName.get(keyIn(key, '*'))?.flatMap((it) => this.copiesOf(it).get(namespace) ?? []) ?? [];
    if (copies.length < 2) return copies[0];
    const fault = `the selector of ${copies.at(-1)!.source} matches its namespace too: narrow one of the two`;
    if (!this.contested.has(key)) this.contested.set(key, { ...copies[0]!, fault });
    return this.contested.get(key);
  }

  /** No copy in another namespace leads to a copy, so those are not looked at. */
  override edgesTo(key: string): readonly Edge[] {
    const target = this.get(key);
    if (!target || !isCopy(target)) return super.edgesTo(key);
    const { namespace } = target;
    this.edgesOfShipped ??= this.edgesByTarget(this.shipped.filter((manifest) => !isTemplate(manifest)));
    if (!this.edgesOfCopies.has(namespace)) {
      const edges = this.edgesByTarget(this.copiesIn(namespace));
      this.edgesOfCopies.set(namespace, edges.size > 0 ? edges : undefined);
    }
    return [this.edgesOfShipped, this.edgesOfCopies.get(namespace)].flatMap((edges) => edges?.get(key) ?? []);
  }

  /** The copies of the same template, in no order. */
  siblingsOf(copy: Manifest): Iterable<Manifest> {
    const templates = this.templatesByName.get(keyIn(copy.key, '*')) ?? [];
    const template = templates.find(({ namespaceSelector }) => namespaceSelector === copy.namespaceSelector);
    return template ? this.copiesOf(template).values() : [];
  }

  /** Undefined unless it differs from that set only by more copies. */
  addedSince(previous: DesiredSet): Manifest[] | undefined {
    const isNext = this.earlier && this.earlier === previous.copies && this.shipped === previous.shipped;
    const added = isNext ? this.copies?.added : undefined;
    // Another template may have had a copy there.
    return added?.some(({ key }) => previous.get(key))
      ? undefined
      : added && unique(added.map(({ key }) => this.get(key)!));
  }

  protected override inNamespace(namespace: string): readonly Manifest[] {
    return [...super.inNamespace(namespace), ...this.copiesIn(namespace)];
  }

  private copiesIn(namespace: string): Manifest[] {
    return unique(this.templates.flatMap(({ key }) => this.get(keyIn(key, namespace)) ?? [])).filter(isCopy);
  }

  private copiesOf({ key }: Manifest): LayeredMap<string, Manifest> {
    return this.copies?.byTemplate.get(key) ?? NO_COPIES;
  }

  /** Whether the key is that of a desired object, or may turn out to be. */
  wants(key: string): boolean {
    const { possibleKeys } = this;
    return (
      this.get(key) !== undefined ||
      (possibleKeys.size > 0 && (possibleKeys.has(key) || possibleKeys.has(keyIn(key, '*'))))
    );
  }

  /** Whether its key is final. */
  isResolved(manifest: Manifest): boolean {
    return !isTemplate(manifest) && (this.unresolved.size === 0 || !this.unresolved.has(groupKindOf(manifest)));
  }

  /** With what the server says of these kinds: true for a namespaced one. */
  withScopes(namespaced: ReadonlyMap<string, boolean>): DesiredSet {
    const shipped = this.shipped.map((manifest) => {
      if (namespaced.get(groupKindOf(manifest)) !== false) return manifest;
      if (isTemplate(manifest))
        throw new InputError(`${manifest.source}: ${describe(manifest)}: ${SELECTOR_ON_CLUSTER_SCOPE}`);
      const moved = { ...manifest, namespace: '', body: without(manifest.body, [['metadata', 'namespace']]) };
      return { ...moved, key: keyOf(moved) };
    });
    const unresolved = new Set([...this.unresolved].filter((kind) => !namespaced.has(kind)));
    return new DesiredSet(this.release, shipped, unresolved, this.copies);
  }

  /** With copies for these namespaces. It is the same set if they change nothing, or are not known. */
  withNamespaces(namespaces: ActiveNamespaces | undefined): DesiredSet {
    if (!namespaces || this.templates.length === 0) return this;
    const copies = copiesFor(this.templates, namespaces, this.release.stateNamespace, this.copies);
    if (copies === this.copies) return this;
    const next = new DesiredSet(this.release, this.shipped, this.unresolved, copies);
    next.earlier = this.copies;
    return next;
  }

  /** A template goes along with any manifest of its name, or a copy could take that one's place. */
  only(isKept: (manifest: Manifest) => boolean): DesiredSet {
    const contested = new Set(this.shipped.filter((manifest) => !isKept(manifest)).map(({ key }) => keyIn(key, '*')));
    const kept = this.shipped.filter(
      (manifest) => isKept(manifest) && !(isTemplate(manifest) && contested.has(keyIn(manifest.key, '*'))),
    );
    return new DesiredSet(this.release, kept, this.unresolved, this.copies);
  }
}

function definedTwice(manifests: readonly Manifest[]): ClusterError {
  const [first, second] = [...groupBy(manifests, ({ key }) => key).values()].find(({ length }) => length > 1)!;
  const problem = `it is defined twice; the first is at ${first!.source}`;
  return new ClusterError('terminal', `${second!.source}: ${describe(second!)}: ${problem}`);
}
