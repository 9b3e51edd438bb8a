import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import type { Discovery } from '../kube/discovery.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import type { Bundle, Entry, Manifest } from '../model/bundle.ts';
import { InputError } from '../model/errors.ts';
import { isCustom } from '../model/kinds.ts';
import { DEFAULT_STATE_NAMESPACE, inventoryNameOf, labelOf, ownStateNamespaceOf, STATE_LABEL } from '../model/names.ts';
import { groupKindOf, isSecret, keyIn, keyOf } from '../model/object.ts';
import { groupBy, unique } from '../util/collections.ts';
import { hasInventory } from './location.ts';
import { Store } from './store.ts';

const MAX_GUESSES = 8;
const MAX_SAMPLED_KINDS = 4;

/**
 * For a bundle whose state namespace shows no inventory: throws if another namespace has it. Two inventories would each
 * miss the other's releases, and their instances would not see each other's Leases.
 */
export async function refuseSecondInventory(client: Client, bundle: Bundle): Promise<void> {
  const { name } = bundle;
  const candidates = (await listNamespaces(client, name)) ?? guessNamespaces(bundle);
  const others = candidates.filter((namespace) => namespace !== bundle.stateNamespace);
  const found = await Promise.all(others.map((namespace) => isSameInstall(client, bundle, namespace)));
  const first = others[found.indexOf(true)];
  if (first === undefined) return;
  throw new InputError(
    `the bundle ${name} has its inventory in the namespace ${first}, not in ${bundle.stateNamespace}: ` +
      `pass --state-namespace ${first}, or give a second install its own --name. ` +
      `To move it, stop its instances and delete the ConfigMap ${first}/${inventoryNameOf(name)} first`,
  );
}

/** False if a few of the bundle's kinds show none of its objects. A first install then need not search the cluster. */
export async function mayBeInstalled(client: Client, discovery: Discovery, bundle: Bundle): Promise<boolean> {
  // The printed RBAC allows no list of Secrets, and a custom kind may not be served yet.
  const listable = bundle.manifests.filter((it) => !isSecret(it) && !isCustom(it) && !it.isOptional);
  const samples = [...groupBy(listable, groupKindOf).values()].slice(0, MAX_SAMPLED_KINDS).map(([first]) => first!);
  const hasAny = async (manifest: Manifest): Promise<boolean> => {
    const resource = await discovery.find(manifest);
    if (!resource) return false;
    const namespace = resource.namespaced ? manifest.namespace : '';
    const labelled = { resource, namespace, labelSelector: labelOf(bundle.name) };
    return (await client.list(labelled, 'metadata').catch(tolerate(403)))?.items.length !== 0;
  };
  return samples.length === 0 || (await Promise.all(samples.map(hasAny))).includes(true);
}

/** Those that have an inventory of that name. Undefined if RBAC forbids the list. */
async function listNamespaces(client: Client, name: string): Promise<string[] | undefined> {
  const heads = {
    resource: CONFIG_MAPS,
    fieldSelector: `metadata.name=${inventoryNameOf(name)}`,
    labelSelector: `${STATE_LABEL}=${name}`,
  };
  const listed = await client.list(heads, 'metadata').catch(tolerate(403));
  return listed?.items.map(({ metadata }) => metadata.namespace!);
}

function guessNamespaces({ name, namespace, manifests }: Bundle): string[] {
  const used = manifests.map((manifest) => manifest.namespace).filter(Boolean);
  return unique([DEFAULT_STATE_NAMESPACE, ownStateNamespaceOf(name), ...used, namespace]).slice(0, MAX_GUESSES);
}

/** Installs of one name that share no object and no namespace, such as one for each tenant, are separate ones. */
async function isSameInstall(client: Client, { name, manifests }: Bundle, stateNamespace: string): Promise<boolean> {
  const store = new Store(client, { name, stateNamespace });
  if (!(await hasInventory(client, store.location))) return false;
  // Its shards may be out of reach, or its format too new.
  const stored = await store
    .read()
    .catch((error: unknown) => (error instanceof InputError ? undefined : tolerate(403)(error)));
  if (!stored || stored.entries.size === 0) return true;
  const namespaces = new Set(manifests.map(({ namespace }) => namespace).filter(Boolean));
  // A template, and a cluster-scoped kind that the bundle does not define, have no final namespace yet.
  const anywhere = new Set(manifests.map((manifest) => keyIn(keyOf(manifest), '')));
  const templates = new Set(manifests.filter(({ namespace }) => !namespace).map(keyOf));
  const isShared = (entry: Entry): boolean =>
    namespaces.has(entry.namespace) || anywhere.has(keyOf(entry)) || templates.has(keyIn(keyOf(entry), ''));
  return [...stored.entries.values()].some(isShared);
}
