import { tolerate } from '../kube/api-error.ts';
import type { Client, Collection } from '../kube/client.ts';
import { DEPLOYMENTS, JOBS, PODS } from '../kube/resources.ts';
import { ClusterError } from '../model/errors.ts';
import { INJECTED_LABEL, ownStateNamespaceOf, REVISION_LABEL } from '../model/names.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { isOver, problemOf, progressOf } from '../policy/pod-problem.ts';
import { selectorFor } from '../policy/rbac/roles.ts';
import type { Selection } from '../policy/selection.ts';
import type { StateLocation } from '../state/store.ts';

/** The pods that keep a bundle, as far as RBAC lets them be seen. */

export const listIfAllowed = async (client: Client, collection: Collection, part?: 'metadata'): Promise<KubeObject[]> =>
  (await client.list(collection, part).catch(tolerate(403)))?.items ?? [];

export const listInjectedPods = async (client: Client, name: string): Promise<KubeObject[]> =>
  (await listIfAllowed(client, { resource: PODS, labelSelector: `${INJECTED_LABEL}=${name}` })).filter(
    (pod) => !isOver(pod),
  );

/** kube-ensure's own Deployment and Jobs. */
export async function listWorkloads(
  client: Client,
  { name, stateNamespace: namespace }: StateLocation,
): Promise<KubeObject[]> {
  const labelSelector = selectorFor(name);
  return (
    await Promise.all(
      [DEPLOYMENTS, JOBS].map((resource) => listIfAllowed(client, { resource, namespace, labelSelector })),
    )
  ).flat();
}

async function describeWorkloads(client: Client, location: StateLocation, tell: typeof progressOf): Promise<string[]> {
  const workloads = await listWorkloads(client, location);
  if (workloads.length === 0) return [];
  const pods = await listIfAllowed(client, {
    resource: PODS,
    namespace: location.stateNamespace,
    labelSelector: selectorFor(location.name),
  });
  const podsOf = ({ metadata }: KubeObject): KubeObject[] =>
    pods.filter((pod) => pod.metadata.name.startsWith(metadata.name.slice(0, 58)));
  return workloads.flatMap((workload) => tell(workload, podsOf(workload)) ?? []);
}

/** `unenforced` is the selection, if no instance has it. */
export async function findPodProblems(
  client: Client,
  location: StateLocation,
  unenforced: Selection | undefined,
): Promise<string[]> {
  const problems = await describeWorkloads(client, location, problemOf);
  const injected = unenforced ? await listInjectedPods(client, location.name) : [];
  const revisionOf = (pod: KubeObject): string | undefined => pod.metadata.labels?.[REVISION_LABEL];
  const [pod] = injected;
  if (!pod || injected.some((it) => revisionOf(it) === unenforced!.revision)) return problems;
  // An init container that stood by does not try again.
  const stale = `${describe(referenceTo(pod))} has revision ${revisionOf(pod)}, which is not the selected one: restart it to apply that`;
  return [...problems, problemOf(undefined, injected) ?? stale];
}

/** For a bundle with no inventory: how its pods stand. It is only a hint, so it does not fail. */
export async function describePods(client: Client, location: StateLocation): Promise<string[]> {
  const own = { ...location, stateNamespace: ownStateNamespaceOf(location.name) };
  const tell: typeof progressOf = (workload, pods) => problemOf(workload, pods) ?? progressOf(workload, pods);
  try {
    const places = location.isStateNamespaceAssumed ? [location, own] : [location];
    const found = await Promise.all(places.map((place) => describeWorkloads(client, place, tell)));
    const injected = await listInjectedPods(client, location.name);
    return [...found.flat(), ...injected.slice(0, 1).flatMap((pod) => tell(pod, [pod]) ?? [])];
  } catch (error) {
    if (error instanceof ClusterError) return [];
    throw error;
  }
}
