import type { Manifest } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { traitsOf } from '../model/kinds.ts';
import { groupKindOf, isCrd, isNamespace, keyIn, keyOf } from '../model/object.ts';
import { groupBy, unique } from '../util/collections.ts';
import { isObject, textAt, valueAt } from '../util/json.ts';
import { parsePointer } from '../util/pointer.ts';
import { expand, seemsIncluded } from './fields/shapes.ts';
import { hasPodSpec, referencesOf } from './prune/references.ts';

/**
 * `after`: `to` must be ready before `from` moves to a new manifest. `uses`: the workload `from` does not move while
 * a conflict keeps a change from the ConfigMap or Secret `to`. The other types only have `to` tried first.
 */
export interface Edge {
  type: 'namespace' | 'crd' | 'serviceAccount' | 'backend' | 'after' | 'uses';
  from: Manifest;
  to: Manifest;
}

/** Whether such an edge can keep an object on its last manifest. */
export const holdsBack = (type: Edge['type']): boolean => type === 'after' || type === 'uses';

/** The dependency graph of some manifests. */
export class Dependencies {
  /** The bundle's own manifests, with any templates. */
  readonly shipped: readonly Manifest[];
  private readonly byKey: ReadonlyMap<string, Manifest>;
  private readonly definitions: ReadonlyMap<string, Manifest>;
  private readonly namespaces: ReadonlyMap<string, Manifest>;
  private readonly used = new Map<Manifest, readonly Manifest[]>();
  private incoming: ReadonlyMap<string, Edge[]> | undefined;
  private namesakes: ReadonlyMap<string, Manifest[]> | undefined;
  private byNamespace: ReadonlyMap<string, Manifest[]> | undefined;

  constructor(manifests: readonly Manifest[]) {
    const clusterScoped = manifests.filter(({ namespace }) => namespace === '');
    this.shipped = manifests;
    this.byKey = new Map(manifests.map((manifest) => [manifest.key, manifest]));
    this.namespaces = new Map(clusterScoped.filter(isNamespace).map((manifest) => [manifest.name, manifest]));
    this.definitions = new Map(clusterScoped.filter(isCrd).map((crd) => [definitionOf(crd.body).groupKind, crd]));
  }

  get manifests(): readonly Manifest[] {
    return this.shipped;
  }

  get(key: string): Manifest | undefined {
    return this.byKey.get(key);
  }

  edgesFrom(from: Manifest): Edge[] {
    const edges: Edge[] = [];
    const add = (type: Edge['type'], to: Manifest | undefined): void => void (to && edges.push({ type, from, to }));
    add('namespace', this.namespaces.get(from.namespace));
    add('crd', this.definitions.get(groupKindOf(from)));
    add('serviceAccount', this.serviceAccountOf(from));
    for (const to of this.backendsOf(from)) add('backend', to);
    if (from.after) for (const to of this.afterTargetsOf(from)) add('after', to);
    for (const to of this.usedBy(from)) add('uses', to);
    return edges;
  }

  /** The targets of its `uses` edges. One that waits for the workload is left out, or each would wait for the other. */
  usedBy(from: Manifest): readonly Manifest[] {
    if (from.tier === 'mandatory' || !(from.body.spec ?? from.body.template)) return [];
    if (!this.used.has(from))
      this.used.set(
        from,
        this.configurationOf(from).filter((to) => !this.waitsFor(to, from)),
      );
    return this.used.get(from)!;
  }

  edgesTo(key: string): readonly Edge[] {
    return (this.incoming ??= this.edgesByTarget(this.manifests)).get(key) ?? [];
  }

  protected edgesByTarget(sources: readonly Manifest[]): ReadonlyMap<string, Edge[]> {
    return groupBy(
      sources.flatMap((from) => this.edgesFrom(from)),
      ({ to }) => to.key,
    );
  }

  protected inNamespace(namespace: string): readonly Manifest[] {
    return (this.byNamespace ??= groupBy(this.shipped, (manifest) => manifest.namespace)).get(namespace) ?? [];
  }

  /** The ConfigMaps and Secrets of a workload that can have a conflict. */
  private configurationOf({ body }: Manifest): Manifest[] {
    return [...(hasPodSpec(body) ? referencesOf(body) : [])]
      .flatMap((key) => this.get(key) ?? [])
      .filter((to) => to.tier === 'suggested' && ['ConfigMap', 'Secret'].includes(groupKindOf(to)));
  }

  private waitsFor(from: Manifest, to: Manifest): boolean {
    const reached = new Set([from]);
    for (const next of reached)
      for (const target of [...this.afterTargetsOf(next), ...this.configurationOf(next)]) reached.add(target);
    return reached.has(to);
  }

  /** The Services that the API server calls for a webhook or an APIService, and the workloads behind them. */
  private backendsOf(manifest: Manifest): Manifest[] {
    const { backends } = traitsOf(manifest);
    if (!backends) return [];
    const paths = backends.flatMap((pointer) => expand(manifest.body, parsePointer(pointer)!));
    return paths.flatMap((path) => {
      const [namespace = '', name = ''] = ['namespace', 'name'].map((field) => textAt(manifest.body, [...path, field]));
      const service = this.get(keyOf({ apiVersion: 'v1', kind: 'Service', namespace, name }));
      const selector = valueAt(service?.body, ['spec', 'selector']);
      const workloads = (isObject(selector) ? this.inNamespace(namespace) : []).filter((candidate) => {
        const labels = valueAt(candidate.body, ['spec', 'template', 'metadata', 'labels']);
        return candidate.kind !== 'Job' && labels && seemsIncluded(selector, labels);
      });
      return service ? [service, ...workloads] : [];
    });
  }

  /** The token controller deletes a token whose ServiceAccount does not exist. */
  private serviceAccountOf({ body, namespace }: Manifest): Manifest | undefined {
    const name =
      body.type === 'kubernetes.io/service-account-token' &&
      body.metadata.annotations?.['kubernetes.io/service-account.name'];
    return name ? this.get(keyOf({ apiVersion: 'v1', kind: 'ServiceAccount', namespace, name })) : undefined;
  }

  /** What it is `after`, and the backends of those. */
  private afterTargetsOf({ after = [], namespace, key: own }: Manifest): Manifest[] {
    const targets = after.flatMap((key) => {
      // Its kind may have turned out to be cluster-scoped.
      if (key !== keyIn(key, '*')) return this.get(key) ?? this.get(keyIn(key, '')) ?? [];
      const near = this.get(keyIn(key, namespace));
      if (near && near.key !== own) return near;
      this.namesakes ??= groupBy(this.manifests, (manifest) => keyIn(manifest.key, '*'));
      // A Namespace of the bundle may bring another copy.
      return [...(this.namesakes.get(key) ?? []), ...this.namespaces.values()];
    });
    const all = unique([...targets, ...targets.flatMap((target) => this.backendsOf(target))]);
    return all.filter(({ key }) => key !== own);
  }
}
