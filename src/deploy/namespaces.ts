import type { Bundle } from '../model/bundle.ts';
import { PLACEHOLDER, SYSTEM_NAMESPACES } from '../model/names.ts';
import { isNamespace, type KubeObject } from '../model/object.ts';
import { unique } from '../util/collections.ts';

/**
 * The Namespaces that must exist before these objects can be applied. They are printed only on request: an apply of
 * one takes off the labels that an earlier apply put on it, and a deletion takes along all that is in it.
 */
export function namespacesFor(objects: readonly KubeObject[], bundle: Bundle): KubeObject[] {
  // The bundle's own are marked, or they could pass for the operator's. The switch would undo an opt-out at each apply.
  const own = new Set(
    bundle.manifests
      .filter((manifest) => isNamespace(manifest) && manifest.mode !== 'patch' && !manifest.createdAsOperators)
      .map(({ name }) => name),
  );
  return unique(objects.flatMap(({ metadata }) => metadata.namespace ?? []))
    .filter((name) => !SYSTEM_NAMESPACES.includes(name))
    .sort()
    .map((name) => ({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name, annotations: own.has(name) ? { [PLACEHOLDER]: bundle.name } : undefined },
    }));
}
