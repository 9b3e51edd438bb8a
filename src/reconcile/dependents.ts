import { hasCode } from '../kube/api-error.ts';
import { ClusterError, isTransient, messageOf } from '../model/errors.ts';
import { describe, keyOf, referenceTo, type KubeObject, type OwnerReference, type Reference } from '../model/object.ts';
import { dataKindsIn, isEphemeralClaim } from '../policy/prune/data.ts';
import { inOrder, remember } from '../util/async.ts';
import type { Cluster } from './cluster/cluster.ts';

/** An object, with its owners and theirs. */
export interface OwnerChain {
  dependent: KubeObject;
  owners: OwnerReference[];
  /** Set if an owner could not be read, so that there may be more. */
  gap?: { owner: Reference; error: unknown };
}

// Whoever may write an object chooses its owner references, and an API version goes into a URL as it is.
const API_VERSION = /^([a-z\d][a-z\d.-]*\/)?[a-z\d]+$/;

/** Follows owner references, to tell what the garbage collector would delete. It reads each object once. */
export class Dependents {
  private readonly cluster: Cluster;
  private readonly owners = new Map<string, Promise<KubeObject | undefined>>();
  private readonly data = new Map<string, Promise<OwnerChain[]>>();

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  /** The objects that hold data and have an owner, in one namespace or, with none, in the whole cluster. */
  ownedDataIn(namespace: string): Promise<OwnerChain[]> {
    return remember(this.data, namespace, async () => {
      const isOwned = (object: KubeObject): boolean =>
        object.metadata.ownerReferences !== undefined &&
        !object.metadata.deletionTimestamp &&
        !isEphemeralClaim(object);
      const lists = dataKindsIn(namespace).map((kind) => this.cluster.list(kind, namespace, isOwned, 'metadata'));
      return Promise.all((await inOrder(lists)).flat().map((dependent) => this.chainOf(dependent)));
    });
  }

  async chainOf(dependent: KubeObject): Promise<OwnerChain> {
    const chain: OwnerChain = { dependent, owners: [] };
    const queue = [dependent];
    for (const { metadata } of queue) {
      for (const reference of metadata.ownerReferences ?? []) {
        const { apiVersion, kind, name, uid } = reference;
        if (chain.owners.some((known) => known.uid === uid) || !API_VERSION.test(apiVersion)) continue;
        chain.owners.push(reference);
        const owner = { apiVersion, kind, name, namespace: metadata.namespace ?? '' };
        try {
          const live = await remember(this.owners, keyOf(owner), () => this.cluster.read(owner));
          if (live?.metadata.uid === uid) queue.push(live);
        } catch (error) {
          if (!chain.gap || isTransient(error)) chain.gap = { owner, error };
        }
      }
    }
    return chain;
  }
}

export function gapError({ dependent, gap }: OwnerChain): ClusterError {
  const { owner, error } = gap!;
  const message = `cannot tell whether it owns ${describe(referenceTo(dependent))} through ${describe(owner)}`;
  return new ClusterError(isTransient(error) ? 'transient' : 'terminal', `${message}: ${messageOf(error)}`, {
    cause: error,
  });
}

/** Why deleting the object would, or may, delete data with it. */
export async function explainOwnedData(cluster: Cluster, live: KubeObject): Promise<string | undefined> {
  try {
    const chains = await new Dependents(cluster).ownedDataIn(live.metadata.namespace ?? '');
    const owned = chains.find(({ owners }) => owners.some(({ uid }) => uid === live.metadata.uid));
    if (owned) return `it owns ${describe(referenceTo(owned.dependent))}, which holds data`;
    const unseen = chains.find(({ gap }) => gap);
    if (unseen) throw gapError(unseen);
    return undefined;
  } catch (error) {
    if (hasCode(error, 403) || hasCode((error as Error).cause, 403)) return messageOf(error);
    throw error;
  }
}
