import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import { inventoryNameOf, ownStateNamespaceOf, STATE_LABEL } from '../model/names.ts';
import type { StateLocation } from './store.ts';

export const inStateNamespace = <T extends StateLocation>(location: T, stateNamespace: string): T => ({
  ...location,
  stateNamespace,
  isStateNamespaceAssumed: false,
});

/** False also if it may not be read. */
export async function hasInventory(
  client: Client,
  { name, stateNamespace: namespace }: StateLocation,
): Promise<boolean> {
  const head = await client
    .get({ resource: CONFIG_MAPS, namespace, name: inventoryNameOf(name) }, 'metadata')
    .catch(tolerate(403));
  return head?.metadata.labels?.[STATE_LABEL] === name;
}

/**
 * The bundle in its own state namespace, if that has its inventory and the assumed one has none. `isHere` is the read
 * that the caller would make anyway.
 */
export async function findElsewhere<T extends StateLocation>(
  client: Client,
  location: T,
  isHere: () => Promise<boolean>,
): Promise<T | undefined> {
  if (!location.isStateNamespaceAssumed || (await isHere().catch(tolerate(403)))) return undefined;
  const own = inStateNamespace(location, ownStateNamespaceOf(location.name));
  return (await hasInventory(client, own)) ? own : undefined;
}
