import type { Manifest } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { traitsOf } from '../model/kinds.ts';
import { groupKindOf, isCrd, isNamespace, keyOf, type Kind, type Reference } from '../model/object.ts';
import { groupBy } from '../util/collections.ts';
import { isObject, textAt, valueAt } from '../util/json.ts';
import { parsePointer } from '../util/pointer.ts';
import { expand, seemsIncluded } from './fields/shapes.ts';

/** Which of some manifests need which, by what they are. */
export class Dependencies {
  readonly manifests: readonly Manifest[];
  protected readonly byKey: ReadonlyMap<string, Manifest>;
  private readonly namespaces: ReadonlyMap<string, Manifest>;
  private readonly definitions: ReadonlyMap<string, Manifest>;
  private byNamespace: ReadonlyMap<string, Manifest[]> | undefined;

  constructor(manifests: readonly Manifest[]) {
    const clusterScoped = manifests.filter(({ namespace }) => namespace === '');
    this.manifests = manifests;
    this.byKey = new Map(manifests.map((manifest) => [manifest.key, manifest]));
    this.namespaces = new Map(clusterScoped.filter(isNamespace).map((manifest) => [manifest.name, manifest]));
    this.definitions = new Map(clusterScoped.filter(isCrd).map((crd) => [definitionOf(crd.body).groupKind, crd]));
  }

  get(key: string): Manifest | undefined {
    return this.byKey.get(key);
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
    const byNamespace = (this.byNamespace ??= groupBy(this.manifests, ({ namespace }) => namespace));
    const paths = backends.flatMap((pointer) => expand(manifest.body, parsePointer(pointer)!));
    return paths.flatMap((path) => {
      const [namespace = '', name = ''] = ['namespace', 'name'].map((field) => textAt(manifest.body, [...path, field]));
      const service = this.byKey.get(keyOf({ apiVersion: 'v1', kind: 'Service', namespace, name }));
      const selector = valueAt(service?.body, ['spec', 'selector']);
      const workloads = (isObject(selector) ? byNamespace.get(namespace)! : []).filter((candidate) => {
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
}
