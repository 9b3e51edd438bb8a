import { tolerate } from '../kube/api-error.ts';
import type { Address, Client, Collection } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import type { Entry } from '../model/bundle.ts';
import { ClusterError } from '../model/errors.ts';
import { textAt, type JsonObject } from '../util/json.ts';
import { inventoryNameOf, STATE_LABEL } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { LayeredMap } from '../util/layered-map.ts';
import * as format from './format.ts';

/** Where a bundle's state lives. */
export interface StateLocation {
  name: string;
  stateNamespace: string;
  /** As in a bundle's settings. */
  isStateNamespaceAssumed?: boolean;
}

export interface Stored {
  /** The head ConfigMap, without its data. */
  object: KubeObject;
  head: format.Head;
  /** Their base is what the shards have. */
  entries: LayeredMap<string, Entry>;
  /** The entries could not be read, and count as lost. */
  isDamaged: boolean;
  /** As written. A write of the entries leaves it as it is. */
  pauses?: string;
}

/** Reads and writes the inventory's ConfigMaps. Only the head ever changes, and only by compare-and-swap. */
export class Store {
  readonly headName: string;
  readonly location: StateLocation;
  private readonly client: Client;

  constructor(client: Client, location: StateLocation) {
    this.client = client;
    this.location = location;
    this.headName = inventoryNameOf(location.name);
  }

  /** For watching the head. */
  get collection(): Collection {
    const fieldSelector = `metadata.name=${this.headName}`;
    return { resource: CONFIG_MAPS, namespace: this.location.stateNamespace, fieldSelector };
  }

  /** Gives `known` back if it is still current, which costs only a small read. */
  async read(known?: Stored): Promise<Stored | undefined> {
    const address = this.addressOf(this.headName);
    const isCurrent = async ({ metadata }: KubeObject): Promise<boolean> =>
      (await this.client.get(address, 'metadata'))?.metadata.resourceVersion === metadata.resourceVersion;
    if (known && (await isCurrent(known.object))) return known;

    for (;;) {
      const object = await this.client.get(address);
      if (!object) return undefined;
      const head = format.decodeHead(object);
      if (!head) return storedOf(object, format.EMPTY_HEAD, undefined);
      const hasSameShards =
        head.shards.length > 0 && known?.head.shards.join() === head.shards.join() && !known.isDamaged;
      const base = hasSameShards ? known.entries.base : await this.readEntries(object, head);
      const changes = format.decodeChanges(object);
      const entries = base && changes && new LayeredMap(base, changes);
      // A shard also goes missing when another writer has just replaced it.
      if (entries || (await isCurrent(object))) return storedOf(object, head, entries);
    }
  }

  private async readEntries(object: KubeObject, head: format.Head): Promise<Map<string, Entry> | undefined> {
    const shards = await Promise.all(
      head.shards.map(async (name) => (this.isShard(name) ? this.client.get(this.addressOf(name)) : undefined)),
    );
    return format.decodeEntries(shards.length > 0 ? shards : [object]);
  }

  /** Fails with a conflict unless the head is still `base`. Of a large inventory, it writes only what has changed. */
  async write(
    base: Stored | undefined,
    fields: Omit<format.Head, 'generation' | 'shards'>,
    entries: Stored['entries'],
    pauses?: string,
  ): Promise<Stored> {
    const generation = (base?.head.generation ?? 0) + 1;
    const isLarge = entries.size > format.MAX_INLINE_ENTRIES;
    const keepsShards = isLarge && base?.head.shards.length && entries.base === base.entries.base;
    const changes = keepsShards ? format.encodeChanges(entries.changes) : undefined;
    const parts = changes ? [] : format.encodeEntries(entries.values());
    const made = isLarge || parts.length > 1 ? await this.createShards(parts, generation) : [];

    const head = { ...fields, generation, shards: changes ? base!.head.shards : made };
    const inline = head.shards.length === 0 ? parts[0]! : null;
    const data = { ...format.encodeHead(head, changes !== undefined), pauses };
    const object = base
      ? await this.client.patchAsRead(this.addressOf(this.headName), base.object, {
          data,
          binaryData: { [format.OBJECTS_KEY]: inline, [format.CHANGES_KEY]: changes ?? null },
        })
      : await this.client.applyIfAbsent(
          this.addressOf(this.headName),
          this.configMap(this.headName, { data, ...(inline && { binaryData: { [format.OBJECTS_KEY]: inline } }) }),
        );
    if (changes) return storedOf(object, head, entries);

    if (made.length > 0 || base?.head.shards.length) {
      // A shard that is left behind harms nothing, and the next such write collects it.
      await this.listShards(generation)
        .then((all) => this.deleteAll(all.filter(({ metadata }) => !made.includes(metadata.name))))
        .catch(() => {});
    }
    return storedOf(object, head, entries.flattened());
  }

  private createShards(parts: string[], generation: number): Promise<string[]> {
    const creations = parts.map(async (part) => {
      const name = format.newShardName(this.headName, generation);
      // Unlike an apply, a POST needs no right to change other ConfigMaps.
      const shard = this.configMap(name, { immutable: true, binaryData: { [format.OBJECTS_KEY]: part } });
      await this.client.post({ resource: CONFIG_MAPS, namespace: this.location.stateNamespace }, shard);
      return name;
    });
    return Promise.all(creations);
  }

  /** Fails with a conflict unless the head is still `base`. */
  async writePauses(base: Stored, pauses: string | undefined): Promise<void> {
    await this.client.patchAsRead(this.addressOf(this.headName), base.object, { data: { pauses: pauses ?? null } });
  }

  async touch(): Promise<void> {
    await this.client.with({ dryRun: true }).patch(this.addressOf(this.headName), {}, 'metadata');
  }

  /** Fails with a conflict unless the head is still `stored`. */
  async delete(stored: Stored): Promise<void> {
    // Listed first: once the head is gone, a new install may write shards of its own.
    const shards = await this.listShards(stored.head.generation + 1).catch(tolerate(403));
    await this.client.delete(this.addressOf(this.headName), stored.object);
    await this.deleteAll(shards ?? []).catch(tolerate(403));
  }

  /** A writer that started from an older head has lost already, so shards up to the head's generation are safe to judge. */
  private async listShards(generation: number): Promise<KubeObject[]> {
    const { name, stateNamespace: namespace } = this.location;
    const collection = { resource: CONFIG_MAPS, namespace, labelSelector: `${STATE_LABEL}=${name}` };
    const { items } = await this.client.list(collection, 'metadata');
    return items.filter(({ metadata: { name } }) => this.isShard(name) && format.generationOfShard(name) <= generation);
  }

  private isShard(name: string): boolean {
    return name.startsWith(`${this.headName}.`) && format.generationOfShard(name) > 0;
  }

  private async deleteAll(shards: KubeObject[]): Promise<void> {
    await Promise.all(shards.map((shard) => this.client.delete(this.addressOf(shard.metadata.name), shard)));
  }

  private configMap(name: string, content: JsonObject): KubeObject {
    const metadata = { name, namespace: this.location.stateNamespace, labels: { [STATE_LABEL]: this.location.name } };
    return { apiVersion: 'v1', kind: 'ConfigMap', metadata, ...content };
  }

  private addressOf(name: string): Address {
    return { resource: CONFIG_MAPS, namespace: this.location.stateNamespace, name };
  }
}

function storedOf(configMap: KubeObject, head: format.Head, entries: Stored['entries'] | undefined): Stored {
  const { apiVersion, kind, metadata, data } = configMap;
  const pauses = textAt(data, ['pauses']);
  return {
    object: { apiVersion, kind, metadata },
    head,
    entries: entries ?? new LayeredMap(),
    isDamaged: !entries,
    pauses,
  };
}

/** Another revision has been selected, so this instance must write no more. */
export class SupersededError extends ClusterError {
  constructor() {
    super('terminal', 'another revision of the bundle was selected meanwhile');
  }
}
