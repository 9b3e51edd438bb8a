import pLimit from 'p-limit';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import type { StoredManifest } from '../model/bundle.ts';
import { inventoryNameOf, STATE_LABEL } from '../model/names.ts';
import { remember } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import { compareText } from '../util/text.ts';
import { decodeSnapshot, snapshotsAmong, type SnapshotParts } from './manifests-format.ts';
import type { StateLocation } from './store.ts';

// Whoever may create ConfigMaps can add to what there is to search.
const MAX_SNAPSHOTS = 200;

/** One search of the manifests that other bundles have stored, as far as RBAC allows. It remembers what it has read. */
export class OtherManifests {
  private readonly client: Client;
  private readonly own: StateLocation;
  private readonly listing = new Map<string, Promise<SnapshotParts[]>>();
  /** Of a snapshot in which nothing was found, only the fingerprints stay in memory. */
  private readonly fingerprints = new Map<SnapshotParts, Set<string>>();
  private readonly contents = new Map<SnapshotParts, Map<string, StoredManifest[]>>();
  private readonly inTurn = pLimit(1);

  constructor(client: Client, own: StateLocation) {
    this.client = client;
    this.own = own;
  }

  /** Each manifest that claims the fingerprint, with the state namespace that has it. */
  async *withFingerprint(fingerprint: string): AsyncGenerator<{ stored: StoredManifest; namespace: string }> {
    for (const snapshot of await remember(this.listing, '', () => this.list())) {
      if (this.fingerprints.get(snapshot)?.has(fingerprint) === false) continue;
      const namespace = snapshot.parts[0]!.metadata.namespace!;
      for (const stored of await this.inTurn(() => this.lookUp(snapshot, fingerprint))) yield { stored, namespace };
    }
  }

  /** Those in our own state namespace first, and then the newest. */
  private async list(): Promise<SnapshotParts[]> {
    const { name, stateNamespace } = this.own;
    const listIn = (namespace: string | undefined): ReturnType<Client['list']> =>
      this.client.list({ resource: CONFIG_MAPS, namespace, labelSelector: STATE_LABEL }, 'metadata');
    const listed =
      (await listIn(undefined).catch(tolerate(403))) ?? (await listIn(stateNamespace).catch(tolerate(403)));
    const bundles = groupBy(
      listed?.items ?? [],
      ({ metadata }) => `${metadata.namespace}/${metadata.labels![STATE_LABEL]}`,
    );
    bundles.delete(`${stateNamespace}/${name}`);
    const rankOf = ({ parts: [part] }: SnapshotParts): string =>
      `${Number(part!.metadata.namespace === stateNamespace)} ${part!.metadata.creationTimestamp}`;
    return [...bundles.values()]
      .flatMap((all) => snapshotsAmong(inventoryNameOf(all[0]!.metadata.labels![STATE_LABEL]!), all))
      .filter(({ isComplete }) => isComplete)
      .sort((left, right) => compareText(rankOf(right), rankOf(left)))
      .slice(0, MAX_SNAPSHOTS);
  }

  private async lookUp(snapshot: SnapshotParts, fingerprint: string): Promise<StoredManifest[]> {
    if (this.fingerprints.get(snapshot)?.has(fingerprint) === false) return [];
    const all = this.contents.get(snapshot) ?? (await this.read(snapshot));
    if (!this.fingerprints.has(snapshot)) this.fingerprints.set(snapshot, new Set(all.keys()));
    if (all.has(fingerprint)) this.contents.set(snapshot, all);
    return all.get(fingerprint) ?? [];
  }

  private async read({ parts }: SnapshotParts): Promise<Map<string, StoredManifest[]>> {
    const reads = parts.map(({ metadata: { namespace, name } }) =>
      this.client.get({ resource: CONFIG_MAPS, namespace, name }).catch(tolerate(403)),
    );
    const { manifests = [], bases = [] } = decodeSnapshot(await Promise.all(reads)) ?? {};
    return groupBy([...manifests, ...bases], ({ fingerprint }) => fingerprint);
  }
}
