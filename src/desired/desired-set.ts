import { isTemplate, SELECTOR_ON_CLUSTER_SCOPE, type Bundle, type Manifest } from '../model/bundle.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { describe, groupKindOf, keyIn, keyOf } from '../model/object.ts';
import type { ActiveNamespaces } from '../model/selector.ts';
import { Dependencies } from '../policy/dependencies.ts';
import { groupBy } from '../util/collections.ts';
import { without } from '../util/json.ts';
import { copiesFor, withCopies, type Copies } from './copies.ts';

export type Release = Pick<Bundle, 'name' | 'stateNamespace' | 'revision' | 'version' | 'emptyFiles'>;

/** The objects that one revision wants in the cluster, and which of them need which. It never changes. */
export class DesiredSet extends Dependencies {
  readonly release: Release;
  /**
   * The bundle's own manifests. In `manifests`, the templates are replaced by their copies once the namespaces are
   * known.
   */
  readonly shipped: readonly Manifest[];
  readonly templates: readonly Manifest[];
  /** The kinds whose scope the server has not told yet. Their keys are not final, so they are not written. */
  private readonly unresolved: ReadonlySet<string>;
  private readonly copies: Copies | undefined;
  /** What the keys that are not final may turn out to be. */
  private readonly possibleKeys: ReadonlySet<string>;

  /** Throws if two manifests name one object, or the copies are too many. */
  constructor(
    release: Release,
    shipped: readonly Manifest[],
    unresolved: ReadonlySet<string> = new Set(),
    copies?: Copies,
  ) {
    super(copies ? withCopies(shipped, copies) : shipped);
    const { name, stateNamespace, revision, version, emptyFiles } = release;
    this.release = { name, stateNamespace, revision, version, emptyFiles };
    this.shipped = shipped;
    this.templates = shipped.filter(isTemplate);
    this.unresolved = unresolved;
    this.copies = copies;
    if (new Set(shipped.map(({ key }) => key)).size < shipped.length) throw definedTwice(shipped);
    const isFinal = unresolved.size === 0 && (copies !== undefined || this.templates.length === 0);
    const undecided = isFinal ? [] : this.manifests.filter((manifest) => !this.isResolved(manifest));
    this.possibleKeys = new Set(undecided.map((manifest) => keyIn(manifest.key, isTemplate(manifest) ? '*' : '')));
  }

  /** Whether the key is that of a desired object, or may turn out to be. */
  wants(key: string): boolean {
    const { possibleKeys } = this;
    return (
      this.byKey.has(key) || (possibleKeys.size > 0 && (possibleKeys.has(key) || possibleKeys.has(keyIn(key, '*'))))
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
    return copies === this.copies ? this : new DesiredSet(this.release, this.shipped, this.unresolved, copies);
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
