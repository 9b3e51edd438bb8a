import type { Bundle, Manifest } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { ClusterError } from '../model/errors.ts';
import { traitsOf } from '../model/kinds.ts';
import { describe, groupKindOf, isCrd, keyOf } from '../model/object.ts';
import type { Kind, Reference } from '../model/object.ts';
import { expand, seemsIncluded } from '../policy/shapes.ts';
import { groupBy } from '../util/collections.ts';
import { isObject, textAt, valueAt, without } from '../util/json.ts';
import { parsePointer } from '../util/pointer.ts';

export type Release = Pick<Bundle, 'name' | 'stateNamespace' | 'revision' | 'version'>;

/** The objects that one revision wants in the cluster, and which of them need which. It never changes. */
export class DesiredSet {
  readonly release: Release;
  readonly manifests: readonly Manifest[];
  /** The kinds whose scope the server has not told yet. Their keys are not final, so they are not written. */
  private readonly unresolved: ReadonlySet<string>;
  private readonly byKey = new Map<string, Manifest>();
  private readonly clusterScopedKeys: ReadonlySet<string>;
  private readonly namespaces: ReadonlyMap<string, Manifest>;
  private readonly definitions: ReadonlyMap<string, Manifest>;
  private readonly byNamespace: ReadonlyMap<string, Manifest[]>;
  private readonly dependents = new Map<string, Manifest[]>();

  /** Throws if two manifests name one object. */
  constructor(release: Release, manifests: readonly Manifest[], unresolved: ReadonlySet<string> = new Set()) {
    const { name, stateNamespace, revision, version } = release;
    this.release = { name, stateNamespace, revision, version };
    this.manifests = manifests;
    this.unresolved = unresolved;
    for (const manifest of manifests) {
      const first = this.byKey.get(manifest.key);
      if (first) {
        const problem = `it is defined twice; the first is at ${first.source}`;
        throw new ClusterError('terminal', `${manifest.source}: ${describe(manifest)}: ${problem}`);
      }
      this.byKey.set(manifest.key, manifest);
    }
    const undecided = manifests.filter((manifest) => !this.isResolved(manifest));
    this.clusterScopedKeys = new Set(undecided.map((manifest) => keyOf({ ...manifest, namespace: '' })));
    const namespaces = manifests.filter((manifest) => groupKindOf(manifest) === 'Namespace');
    this.namespaces = new Map(namespaces.map((manifest) => [manifest.name, manifest]));
    this.definitions = new Map(manifests.filter(isCrd).map((crd) => [definitionOf(crd.body).groupKind, crd]));
    this.byNamespace = groupBy(manifests, ({ namespace }) => namespace);
    for (const manifest of manifests) {
      for (const { key } of this.needsOf(manifest)) {
        if (!this.dependents.has(key)) this.dependents.set(key, []);
        this.dependents.get(key)!.push(manifest);
      }
    }
  }

  get(key: string): Manifest | undefined {
    return this.byKey.get(key);
  }

  /** Whether the key is that of a desired object, or may turn out to be. */
  wants(key: string): boolean {
    return this.byKey.has(key) || this.clusterScopedKeys.has(key);
  }

  isResolved(kind: Kind): boolean {
    return this.unresolved.size === 0 || !this.unresolved.has(groupKindOf(kind));
  }

  /** With what the server says of these kinds: true for a namespaced one. */
  withScopes(namespaced: ReadonlyMap<string, boolean>): DesiredSet {
    const manifests = this.manifests.map((manifest) => {
      if (namespaced.get(groupKindOf(manifest)) !== false) return manifest;
      const moved = { ...manifest, namespace: '', body: without(manifest.body, [['metadata', 'namespace']]) };
      return { ...moved, key: keyOf(moved) };
    });
    return new DesiredSet(
      this.release,
      manifests,
      new Set([...this.unresolved].filter((kind) => !namespaced.has(kind))),
    );
  }

  only(isKept: (manifest: Manifest) => boolean): DesiredSet {
    return new DesiredSet(this.release, this.manifests.filter(isKept), this.unresolved);
  }

  namespaceOf({ namespace }: Reference): Manifest | undefined {
    return this.namespaces.get(namespace);
  }

  crdOf(kind: Kind): Manifest | undefined {
    return this.definitions.get(groupKindOf(kind));
  }

  /** The Services that the API server calls for a webhook or an APIService, and the workloads behind them. */
  backendsOf(manifest: Manifest): Manifest[] {
    const { backends } = traitsOf(manifest);
    if (!backends) return [];
    const paths = backends.flatMap((pointer) => expand(manifest.body, parsePointer(pointer)!));
    return paths.flatMap((path) => {
      const [namespace = '', name = ''] = ['namespace', 'name'].map((field) => textAt(manifest.body, [...path, field]));
      const service = this.byKey.get(keyOf({ apiVersion: 'v1', kind: 'Service', namespace, name }));
      const selector = valueAt(service?.body, ['spec', 'selector']);
      const workloads = (isObject(selector) ? this.byNamespace.get(namespace)! : []).filter((candidate) => {
        const labels = valueAt(candidate.body, ['spec', 'template', 'metadata', 'labels']);
        return candidate.kind !== 'Job' && labels && seemsIncluded(selector, labels);
      });
      return service ? [service, ...workloads] : [];
    });
  }

  /** The token controller deletes a token whose ServiceAccount does not exist. */
  serviceAccountOf({ body, namespace }: Manifest): Manifest | undefined {
    const name =
      body.type === 'kubernetes.io/service-account-token' &&
      body.metadata.annotations?.['kubernetes.io/service-account.name'];
    return name ? this.byKey.get(keyOf({ apiVersion: 'v1', kind: 'ServiceAccount', namespace, name })) : undefined;
  }

  /** What is tried before it. */
  needsOf(manifest: Manifest): Manifest[] {
    const needs = [
      this.namespaceOf(manifest),
      this.crdOf(manifest),
      this.serviceAccountOf(manifest),
      ...this.backendsOf(manifest),
    ];
    return needs.filter((need) => need !== undefined);
  }

  dependentsOf(key: string): readonly Manifest[] {
    return this.dependents.get(key) ?? [];
  }
}
