import type { Discovery } from '../kube/discovery.ts';
import type { Namespaces } from '../kube/namespaces.ts';
import { isTemplate, type Bundle } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { groupKindOf, isCrd } from '../model/object.ts';
import { waitAtMost } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import { DesiredSet } from './desired-set.ts';

// How long one slow API may hold up the rest. The controller asks again for what is left.
const DISCOVERY_MS = 1000;

/** Gives a bundle's objects their final keys. Only the server knows the namespaces, and the scope of others' kinds. */
export async function resolve(
  bundle: Bundle,
  discovery: Discovery,
  signal: AbortSignal,
  namespaces?: Namespaces,
): Promise<DesiredSet> {
  const defined = new Set(bundle.manifests.filter(isCrd).map(({ body }) => definitionOf(body).groupKind));
  const doubtful = groupBy(
    bundle.manifests.filter(
      (manifest) => (manifest.namespace || isTemplate(manifest)) && !defined.has(groupKindOf(manifest)),
    ),
    groupKindOf,
  );
  const namespaced = new Map<string, boolean>();
  const lookups = [...doubtful].map(async ([groupKind, [sample]]) => {
    const resource = await discovery.find(sample!);
    if (resource) namespaced.set(groupKind, resource.namespaced);
  });
  if (namespaces && bundle.manifests.some(isTemplate)) lookups.push(namespaces.open());
  await waitAtMost(DISCOVERY_MS, Promise.allSettled(lookups), signal);
  signal.throwIfAborted();

  const unresolved = new Set([...doubtful.keys()].filter((groupKind) => namespaced.get(groupKind) !== true));
  const desired = new DesiredSet(bundle, bundle.manifests, unresolved);
  const scoped = [...namespaced.values()].includes(false) ? desired.withScopes(namespaced) : desired;
  return scoped.withNamespaces(namespaces?.active);
}
