import type { Manifest } from '../model/bundle.ts';
import { groupBy } from '../util/collections.ts';
import { definitionOf } from '../model/crd.ts';
import { isObject, textAt, valueAt } from '../util/json.ts';
import { traitsOf } from '../model/kinds.ts';
import { groupKindOf, isCrd, keyOf, namespaceNamed, type KubeObject, type Reference } from '../model/object.ts';
import { parsePointer } from '../util/pointer.ts';
import { contains } from './prune.ts';
import { expand, seemsIncluded } from './shapes.ts';

/** The manifests of a bundle, and which of them need which. */
export class Dependencies {
  readonly byKey: ReadonlyMap<string, Manifest>;
  private readonly definitions: ReadonlyMap<string, Manifest>;
  private readonly byNamespace: ReadonlyMap<string, Manifest[]>;

  constructor(manifests: readonly Manifest[]) {
    this.byKey = new Map(manifests.map((manifest) => [manifest.key, manifest]));
    this.definitions = new Map(manifests.filter(isCrd).map((crd) => [definitionOf(crd.body).groupKind, crd]));
    this.byNamespace = groupBy(manifests, ({ namespace }) => namespace);
  }

  namespaceOf({ namespace }: Reference): Manifest | undefined {
    return this.byKey.get(keyOf(namespaceNamed(namespace)));
  }

  crdOf(reference: Reference): Manifest | undefined {
    return this.definitions.get(groupKindOf(reference));
  }

  /** The Services that the API server calls for a webhook or an APIService, and the workloads behind them. */
  backendsOf(manifest: Manifest): Manifest[] {
    const paths = (traitsOf(manifest).backends ?? []).flatMap((pointer) =>
      expand(manifest.body, parsePointer(pointer)!),
    );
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

  /** What should have been tried first. */
  needsOf(manifest: Manifest): Manifest[] {
    const needs = [this.namespaceOf(manifest), this.crdOf(manifest), ...this.backendsOf(manifest)];
    return needs.filter((need) => need !== undefined);
  }

  /** What would be deleted along with a Namespace or a CRD. */
  contentsOf(object: KubeObject): readonly Manifest[] {
    return traitsOf(object).holdsData ? [...this.byKey.values()].filter((manifest) => contains(object, manifest)) : [];
  }
}
