import { tolerate } from '../kube/api-error.ts';
import { activeAmong } from '../kube/namespaces.ts';
import { NAMESPACES } from '../kube/resources.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { keyIn, keyOf, referenceTo } from '../model/object.ts';
import { matcherOf, type ActiveNamespaces } from '../model/selector.ts';
import { compareText } from '../util/text.ts';
import { damaged, type Installed } from './installed.ts';

/** What a bundle should have in the cluster, worked out without its files. */
export interface Expected {
  /** Sorted. An object that the inventory does not have yet gets a blank entry. */
  entries: Entry[];
  /** By key, the manifests of the selected revision. Undefined if they are not stored. */
  releases: () => Promise<Paired['releases']>;
  warnings: string[];
}

interface Paired {
  entries: Entry[];
  releases: Map<string, StoredManifest> | undefined;
}

/** Undefined if they may not be listed. */
type Active = ActiveNamespaces | undefined;

/** Throws if the inventory is damaged. Unless `withManifests` is set, it reads the stored manifests only for a bundle with templates. */
export async function findExpected(installed: Installed, { withManifests = false } = {}): Promise<Expected> {
  const { connection, state, signal, retry } = installed;
  const { inventory, manifests } = state;
  if (inventory.snapshot?.isDamaged) throw damaged(inventory.store.location);
  const revision = inventory.selection?.revision ?? '';
  const recorded = new Map(inventory.entries());
  const hasCopies =
    [...recorded.values()].some(({ namespaceSelector }) => namespaceSelector !== undefined) ||
    (await retry(() => manifests.hasTemplates(revision)));
  const list = async (): Promise<Active> => {
    const { items } = await connection.client.with({ signal }).list({ resource: NAMESPACES }, 'metadata');
    return activeAmong(items);
  };
  const namespaces = hasCopies ? await retry(list).catch(tolerate(403)) : undefined;
  let paired: Promise<Paired> | undefined;
  const pair = (): Promise<Paired> =>
    (paired ??= retry(() => manifests.ofRevision(revision)).then((stored) =>
      pairUp(recorded, stored, namespaces, inventory.reference.namespace),
    ));
  const unlisted = 'the namespaces may not be listed, so only the copies in the inventory are looked at';
  return {
    entries: (hasCopies || withManifests ? await pair() : pairUp(recorded, undefined, undefined)).entries,
    releases: async () => (await pair()).releases,
    warnings: hasCopies && !namespaces ? [unlisted] : [],
  };
}

function pairUp(
  recorded: ReadonlyMap<string, Entry>,
  stored: readonly StoredManifest[] | undefined,
  namespaces: Active,
  stateNamespace?: string,
): Paired {
  const isForgotten = ({ namespaceSelector, namespace }: Entry): boolean =>
    namespaceSelector !== undefined && namespaces?.has(namespace) === false;
  const entries = new Map([...recorded].filter(([, entry]) => !isForgotten(entry)));
  const releases = new Map<string, StoredManifest>();
  for (const manifest of stored ?? []) {
    const { body, tier = 'suggested', mode, ignore, namespaceSelector, isOptional } = manifest;
    for (const namespace of namespacesOf(manifest, recorded, namespaces, stateNamespace)) {
      const entry = { ...referenceTo(body), namespace, tier, mode, ignore, namespaceSelector, isOptional };
      const key = keyOf(entry);
      // A manifest that names an object outright wins over a copy.
      if (namespaceSelector === undefined || !releases.has(key)) releases.set(key, manifest);
      if (!entries.has(key)) entries.set(key, entry);
    }
  }
  const sorted = [...entries].sort(([left], [right]) => compareText(left, right));
  return { entries: sorted.map(([, entry]) => entry), releases: stored && releases };
}

function namespacesOf(
  { body, namespaceSelector }: StoredManifest,
  recorded: ReadonlyMap<string, Entry>,
  namespaces: Active,
  stateNamespace: string | undefined,
): string[] {
  const reference = referenceTo(body);
  const key = keyOf(reference);
  // Without the server, a cluster-scoped custom kind is taken for a namespaced one.
  if (namespaceSelector === undefined)
    return [!recorded.has(key) && recorded.has(keyIn(key, '')) ? '' : reference.namespace];
  const isSelected = matcherOf(namespaceSelector, stateNamespace);
  if (namespaces) return [...namespaces].filter(([, { labels }]) => isSelected(labels)).map(([name]) => name);
  return [...recorded]
    .filter(([other, entry]) => entry.namespaceSelector === namespaceSelector && keyIn(other, '') === key)
    .map(([, { namespace }]) => namespace);
}
