import type { Discovery } from '../kube/discovery.ts';
import type { Bundle } from '../model/bundle.ts';
import { definitionOf } from '../model/crd.ts';
import { groupKindOf, isCrd } from '../model/object.ts';
import { waitAtMost } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import { DesiredSet } from './desired-set.ts';

// How long one slow API may hold up the rest. The controller asks again for the kinds that are left.
const DISCOVERY_MS = 1000;

/** Gives a bundle's objects their final keys. Only the server knows the scope of a kind whose CRD is not in the bundle. */
export async function resolve(bundle: Bundle, discovery: Discovery, signal: AbortSignal): Promise<DesiredSet> {
  const defined = new Set(bundle.manifests.filter(isCrd).map(({ body }) => definitionOf(body).groupKind));
  const doubtful = groupBy(
    bundle.manifests.filter((manifest) => manifest.namespace && !defined.has(groupKindOf(manifest))),
    groupKindOf,
  );
  const namespaced = new Map<string, boolean>();
  const lookups = [...doubtful].map(async ([groupKind, [sample]]) => {
    const resource = await discovery.find(sample!);
    if (resource) namespaced.set(groupKind, resource.namespaced);
  });
  await waitAtMost(DISCOVERY_MS, Promise.allSettled(lookups), signal);
  signal.throwIfAborted();

  const unresolved = new Set([...doubtful.keys()].filter((groupKind) => namespaced.get(groupKind) !== true));
  const desired = new DesiredSet(bundle, bundle.manifests, unresolved);
  return [...namespaced.values()].includes(false) ? desired.withScopes(namespaced) : desired;
}
