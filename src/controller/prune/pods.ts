import { isCustom } from '../../model/kinds.ts';
import { describe, keyOf, referenceTo, type KubeObject, type Reference } from '../../model/object.ts';
import { isWorkload } from '../../policy/prune/data.ts';
import { podUses, runsPods, selectsPod } from '../../policy/prune/pods.ts';
import { canBeUsed, referencesOf } from '../../policy/prune/references.ts';
import type { Obstacle } from '../../reconcile/prune.ts';
import { inOrder } from '../../util/async.ts';
import { groupBy } from '../../util/collections.ts';
import { stays, type Observed, type Obsolete, type PrunePass } from './context.ts';

/** The guards for an object that no pod template has any more, while a pod of an earlier one still runs. */

interface Workload {
  reference: Reference;
  /** Its manifest or the live object, if either is at hand. */
  object: KubeObject | undefined;
}

const POD = { apiVersion: 'v1', kind: 'Pod' };

const usedBy = (pod: Reference, { whileInUse }: PrunePass): Obstacle => ({
  outcome: whileInUse,
  reason: `${describe(pod)} still uses it`,
  pod: { namespace: pod.namespace, name: pod.name },
});

/** A rollout can be stuck for weeks. Meanwhile a pass costs one GET. */
export async function usedByKnownPod({ key, entry }: Obsolete, pass: PrunePass): Promise<Obstacle | undefined> {
  const pod = entry.problem?.pod && { ...POD, ...entry.problem.pod };
  // The pod's workload may be about to go too.
  const mayGo = (other: Reference): boolean =>
    other.namespace === pod?.namespace && (isWorkload(other) || isCustom(other));
  if (!pod || [...pass.obsolete.values()].some(mayGo)) return undefined;
  const live = await pass.once(keyOf(pod), () => pass.cluster.read(pod));
  return live && podUses(live, key) ? usedBy(pod, pass) : undefined;
}

export async function usedByPod({ key, entry }: Observed, pass: PrunePass): Promise<Obstacle | undefined> {
  if (!canBeUsed(entry)) return undefined;
  const workloads = pass.once(`workloads at stage ${pass.order.stages.get(key)}`, () => stayingWorkloads(pass));
  const namespaces = entry.namespace ? [entry.namespace].filter((name) => workloads.has(name)) : [...workloads.keys()];
  const usesObsolete = (pod: KubeObject): boolean => [...referencesOf(pod)].some((used) => pass.obsolete.has(used));
  const lists = namespaces.map((name) =>
    pass.once(`pods in ${name}`, () => pass.cluster.list(POD, name, usesObsolete)),
  );
  for (const pod of (await inOrder(lists)).flat()) {
    if (podUses(pod, key) && (await belongsTo(pod, workloads.get(pod.metadata.namespace!)!, pass)))
      return usedBy(referenceTo(pod), pass);
  }
  return undefined;
}

/** By namespace. The pods of a workload that is pruned are on their way out, and keep nothing. */
function stayingWorkloads(pass: PrunePass): Map<string, Workload[]> {
  const desired = pass.desired().manifests.map((manifest) => ({ reference: manifest, object: manifest.body }));
  const obsolete = [...pass.obsolete]
    .filter(([key]) => stays(key, pass))
    .map(([key, entry]) => ({ reference: entry, object: pass.observed.get(key) }));
  const workloads = [...desired, ...obsolete].filter(
    ({ reference, object }) => reference.namespace && (object ? runsPods(object) : isWorkload(reference)),
  );
  return groupBy(workloads, ({ reference }) => reference.namespace);
}

async function belongsTo(pod: KubeObject, workloads: readonly Workload[], pass: PrunePass): Promise<boolean> {
  const self = referenceTo(pod);
  const isAmong = (other: Reference): boolean => workloads.some(({ reference }) => keyOf(reference) === keyOf(other));
  if (isAmong(self) || workloads.some(({ object }) => object && selectsPod(object, pod))) return true;
  const { owners, gap } = await pass.dependents.chainOf(pod);
  if (owners.some((owner) => isAmong({ ...owner, namespace: self.namespace }))) return true;
  // Between a workload and its pods there are only other workloads.
  if (gap && isWorkload(gap.owner)) throw gap.error;
  return false;
}
