import type { Connected } from '../commands/installed.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { CONFIG_MAPS, SERVICE_ACCOUNTS } from '../kube/resources.ts';
import { InputError } from '../model/errors.ts';
import { inventoryNameOf, ownStateNamespaceOf } from '../model/names.ts';
import { hasInventory, inStateNamespace } from '../state/location.ts';
import type { StateLocation } from '../state/store.ts';
import { objectsAt, textAt } from '../util/json.ts';

/** What `install` learns from the cluster, and `manifests` cannot know. */

const SLICES = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', plural: 'endpointslices', namespaced: true };
const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1?\]|0\.0\.0\.0)$/;

/** A bundle stays where it has its inventory, or pods that have yet to write one. A new one gets its own namespace. */
export function placeState<T extends StateLocation>(
  { connection: { client }, retry }: Connected,
  location: T,
): Promise<T> {
  if (!location.isStateNamespaceAssumed) return Promise.resolve(location);
  const [shared, own] = [location.stateNamespace, ownStateNamespaceOf(location.name)].map((it) =>
    inStateNamespace(location, it),
  ) as [T, T];
  const account = {
    resource: SERVICE_ACCOUNTS,
    namespace: shared.stateNamespace,
    name: inventoryNameOf(location.name),
  };
  return retry(async () => {
    if (await hasInventory(client, shared)) return shared;
    if (await hasInventory(client, own)) return own;
    return (await client.get(account, 'metadata').catch(tolerate(403))) ? shared : own;
  });
}

export async function isOpenShift({ connection: { discovery }, retry }: Connected): Promise<boolean> {
  const kind = { apiVersion: 'security.openshift.io/v1', kind: 'SecurityContextConstraints' };
  return (await retry(() => discovery.find(kind))) !== undefined;
}

/** The address at which a node reaches the API server. Where there are several servers, one for all of them is best. */
export async function findApiServer({ connection: { client }, retry }: Connected): Promise<string> {
  const published = await retry(() =>
    client.get({ resource: CONFIG_MAPS, namespace: 'kube-public', name: 'cluster-info' }),
  ).catch(tolerate(403));
  const endpoints = await retry(() => endpointsOf(client));
  const shared = [
    /^\s*server:\s*"?([^\s"]+)/m.exec(textAt(published, ['data', 'kubeconfig']) ?? '')?.[1],
    endpoints.length > 1 ? client.transport.server : undefined,
  ].filter((url) => url !== undefined && isPlain(url) && !LOOPBACK.test(new URL(url).hostname));
  const advertised = async (): Promise<string> =>
    `https://${textAt(await retry(() => client.read('/api')), ['serverAddressByClientCIDRs', 0, 'serverAddress']) ?? ''}`;
  const found = shared[0] ?? endpoints[0] ?? (await advertised());
  if (!isPlain(found)) throw new InputError("the cluster does not tell its API server's address: pass --api-server");
  return new URL(found).origin;
}

const isPlain = (url: string): boolean =>
  URL.canParse(url) && url.startsWith('https:') && new URL(url).pathname === '/';

async function endpointsOf(client: Client): Promise<string[]> {
  const slice = await client.get({ resource: SLICES, namespace: 'default', name: 'kubernetes' }).catch(tolerate(403));
  const port = Number(objectsAt(slice, ['ports'])[0]?.port);
  const addresses = objectsAt(slice, ['endpoints']).flatMap((endpoint) => textAt(endpoint, ['addresses', 0]) ?? []);
  return addresses.sort().map((address) => `https://${address.includes(':') ? `[${address}]` : address}:${port}`);
}
