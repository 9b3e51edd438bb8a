import { hasCode, tolerate } from './api-error.ts';
import type { Client, Collection, Resource } from './client.ts';
import { listAndWatch, type EventHandler, type Watching } from './informer.ts';
import { shareData } from './share.ts';
import { Autoscalers } from './autoscalers.ts';
import { Namespaces } from './namespaces.ts';
import { remember, scopeOf, type Scope } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import type { Manifest } from '../model/bundle.ts';
import { isSecret, keyOf, referenceTo, type Kind, type KubeObject, type Reference } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import * as clock from '../util/clock.ts';

/** An object, and when we learned of it. */
export interface Observed {
  live: KubeObject;
  seenAt: number;
}

/** The labelled objects of one kind, or the Secrets of one name, in one namespace or in all. */
interface Store {
  objects: Map<string, Observed>;
  /** Every change up to this version is in the store. */
  resourceVersion: string | undefined;
  /** False while changes may be missed. */
  isCurrent: boolean;
  scope: Scope;
}

/** An object that the cache is to keep, with its manifest if there is one. */
export type Wanted = Reference & Partial<Pick<Manifest, 'body' | 'bytes' | 'tier' | 'namespaceSelector'>>;

type StoreSource = Collection & { id: string; groupId: string };

const PAGE_BYTES = 4 << 20;
const LARGE_BYTES = 4 << 10;
// With more Secrets than this, one list of them all is tried first.
const FEW_SECRETS = 16;
/** Each takes a connection. The other Secrets are not cached, so every pass reads them. */
export const MAX_SECRET_WATCHES = 200;

const isLarge = ({ bytes = 0 }: Wanted): boolean => bytes > LARGE_BYTES;

/** A template's copies count as one object, as one watch across the namespaces serves them. */
const manifestIdOf = ({ namespace, name, namespaceSelector }: Wanted): string =>
  `${namespaceSelector === undefined ? namespace : ''}/${name}`;

/** The bundle's objects as the server has them: from one list for each kind, kept current by a watch if wanted. */
export class InformerCache {
  /** Set before the first look-up, to watch as well as list. */
  watching: Watching | undefined;
  readonly autoscalers: Autoscalers;
  readonly namespaces: Namespaces;
  private readonly client: Client;
  private readonly label: string;
  private readonly logger: Logger;
  private wanted: readonly Wanted[] = [];
  private groups = new Map<string, { namespaces: Set<string>; pageSize: number }>();
  /** The printed RBAC allows a list of Secrets only with a name. */
  private areSecretsByName = true;
  private mayListSecrets = true;
  private largeBodies = new Map<string, KubeObject | undefined>();
  /** By group and namespace. Undefined stands for a list that RBAC forbids, where a narrower one may do. */
  private readonly opening = new Map<string, Promise<Store | undefined>>();
  private readonly stores = new Map<string, Store>();
  private readonly metadata = new Map<string, Promise<Map<string, KubeObject>>>();
  private readonly narrowed = new Set<string>();

  constructor(client: Client, label: string, logger: Logger) {
    this.client = client;
    this.label = label;
    this.logger = logger;
    this.autoscalers = new Autoscalers(client, logger);
    this.namespaces = new Namespaces(client, logger, () => this.watching);
  }

  /** Lists and watches start when first needed, and end here once nothing needs them. A template needs every namespace. */
  cover(objects: readonly Wanted[]): void {
    const secrets = objects.filter(isSecret);
    const wereByName = this.areSecretsByName;
    const hadSecrets = this.wanted.some(isSecret);
    this.wanted = objects;
    this.areSecretsByName = !this.mayListSecrets || new Set(secrets.map(manifestIdOf)).size <= FEW_SECRETS;
    const cached = this.areSecretsByName
      ? [...objects.filter((it) => !isSecret(it)), ...worthAWatch(secrets)]
      : objects;
    this.groups = new Map();
    for (const [id, all] of groupBy(cached, (object) => this.groupIdOf(object, object.name)))
      this.groups.set(id, { namespaces: new Set(all.map(({ namespace }) => namespace)), pageSize: pageSizeFor(all) });
    const large = objects.filter(isLarge);
    this.largeBodies = new Map(large.map((object) => [keyOf(object), object.body]));
    for (const id of this.opening.keys()) {
      const end = id.lastIndexOf(' ');
      const namespace = id.slice(end + 1);
      const wanted = this.groups.get(id.slice(0, end))?.namespaces;
      if (!wanted || (namespace && !wanted.has(namespace))) this.close(id);
    }
    // Their watches have ended, and it takes a look-up to start the new ones.
    if (hadSecrets && wereByName !== this.areSecretsByName)
      for (const secret of secrets) this.watching?.onChange(keyOf(secret));
  }

  /** As `cover` with these too. It is quick if their kinds are covered already. */
  coverMore(objects: readonly Wanted[]): void {
    const groups = objects.map((object) => this.groups.get(this.groupIdOf(object, object.name)));
    if (groups.includes(undefined)) return this.cover(this.wanted.concat(objects));
    this.wanted = this.wanted.concat(objects);
    for (const [at, object] of objects.entries()) {
      groups[at]!.namespaces.add(object.namespace);
      if (isLarge(object)) this.largeBodies.set(keyOf(object), object.body);
    }
  }

  /** From one list of the kind's metadata. With a watch that list would go stale, so then there is none. */
  async metadataOf(resource: Resource, reference: Reference): Promise<KubeObject | undefined> {
    if (this.watching) return undefined;
    const listed = await remember(this.metadata, resource.kind, async () => {
      const list = await this.client.list({ resource, labelSelector: this.label }, 'metadata').catch(tolerate(403));
      return new Map(list?.items.map((item) => [keyOf(referenceTo(item)), item]));
    });
    return listed.get(keyOf(reference));
  }

  /** Undefined if the cache does not hold the object, which may exist all the same, without our label. */
  async lookUp(resource: Resource, reference: Reference): Promise<Observed | undefined> {
    const store = await this.storeFor(resource, reference);
    return store?.isCurrent ? store.objects.get(keyOf(reference)) : undefined;
  }

  /** What the cache holds already, without a request. */
  peek(reference: Reference): KubeObject | undefined {
    const groupId = this.groupIdOf(reference, reference.name);
    const store = this.stores.get(`${groupId} `) ?? this.stores.get(`${groupId} ${reference.namespace}`);
    return store?.isCurrent ? store.objects.get(keyOf(reference))?.live : undefined;
  }

  /** Takes in the answer to a request of ours, so that its echo on the watch brings no news. */
  note(resource: Resource, reference: Reference, live: KubeObject | undefined): void {
    const store = this.stores.get(this.collectionOf(resource, reference).id);
    const key = keyOf(reference);
    if (live?.metadata.labels?.[this.label] === undefined) store?.objects.delete(key);
    else if (
      store &&
      isAfter(live, store.resourceVersion) &&
      !isAfter(store.objects.get(key)?.live, live.metadata.resourceVersion)
    ) {
      store.objects.set(key, this.observed(live));
    }
  }

  private isByName(kind: Kind): boolean {
    return this.areSecretsByName && isSecret(kind);
  }

  /** The objects that one list can give: those of a kind, or the Secrets of a name. */
  private groupIdOf(kind: Kind, name: string): string {
    return `${kind.apiVersion} ${kind.kind}${this.isByName(kind) ? `/${name}` : ''}`;
  }

  /** One store for a group that is spread over namespaces, unless RBAC allows only one for each. */
  private collectionOf(resource: Resource, { namespace, name }: Reference): StoreSource {
    const groupId = this.groupIdOf(resource, name);
    const { namespaces, pageSize } = this.groups.get(groupId) ?? {};
    const isSpread = (namespaces?.size ?? 0) > 1 && !this.narrowed.has(groupId);
    const isWide = isSpread || !resource.namespaced || this.stores.has(`${groupId} `);
    const within = isWide ? '' : namespace;
    const selectors = {
      labelSelector: this.label,
      ...(this.isByName(resource) && { fieldSelector: `metadata.name=${name}` }),
    };
    return { id: `${groupId} ${within}`, groupId, resource, namespace: within, pageSize, ...selectors };
  }

  private async storeFor(resource: Resource, reference: Reference): Promise<Store | undefined> {
    const collection = this.collectionOf(resource, reference);
    if (this.isByName(resource) && !this.groups.get(collection.groupId)?.namespaces.has(reference.namespace))
      return undefined;
    const store = await remember(this.opening, collection.id, () => this.open(collection));
    const isRegrouped = collection.groupId !== this.groupIdOf(resource, reference.name);
    return store && !isRegrouped ? store : this.storeFor(resource, reference);
  }

  private async open(collection: StoreSource): Promise<Store | undefined> {
    const { id, groupId, resource, namespace, fieldSelector } = collection;
    const scope = scopeOf(this.client.options.signal);
    const client = this.client.with({ signal: scope.signal });
    const store: Store = { objects: new Map(), resourceVersion: undefined, isCurrent: false, scope };
    try {
      // Page by page, so that large values are shared before the next ones arrive.
      let resourceVersion: string | undefined;
      for await (const page of client.pages(collection)) {
        this.add(store, page.items);
        resourceVersion = page.resourceVersion;
      }
      store.resourceVersion = resourceVersion;
      store.isCurrent = true;
    } catch (error) {
      const isWide = resource.namespaced && !namespace;
      // Without the right to list, each object can still be asked for by name.
      if (isWide || (isSecret(resource) && !fieldSelector) || !hasCode(error, 403, 405)) {
        scope.end();
        if (!hasCode(error, 403, 405)) throw error;
        this.opening.delete(id);
        if (isWide) this.narrowed.add(groupId);
        else if (this.mayListSecrets) {
          this.mayListSecrets = false;
          this.cover(this.wanted);
        }
        return undefined;
      }
    }
    if (!this.opening.has(id) || this.stores.has(id)) {
      scope.end();
      return store;
    }
    for (const other of this.opening.keys()) if (other !== id && other.startsWith(id) && !namespace) this.close(other);
    this.stores.set(id, store);
    if (this.watching) this.watch(client, collection, store, this.watching);
    return store;
  }

  private watch(client: Client, collection: StoreSource, store: Store, { onChange, ...options }: Watching): void {
    const handler: EventHandler = {
      onLost: (error) => {
        store.isCurrent = false;
        if (!hasCode(error, 404) || !error.unknownResource) return;
        // Its CRD is gone. The next look-up lists again.
        this.close(collection.id);
        for (const key of store.objects.keys()) onChange(key);
      },
      onList: (objects, resourceVersion) => {
        const before = [...store.objects.keys()];
        store.objects = new Map();
        this.add(store, objects);
        store.resourceVersion = resourceVersion;
        store.isCurrent = true;
        for (const key of new Set([...before, ...store.objects.keys()])) onChange(key);
      },
      onChange: (live, isGone) => {
        const key = keyOf(referenceTo(live));
        store.resourceVersion = live.metadata.resourceVersion;
        if (isAfter(store.objects.get(key)?.live, store.resourceVersion)) return;
        if (isGone) store.objects.delete(key);
        else store.objects.set(key, this.observed(live));
        onChange(key, live);
      },
    };
    void listAndWatch(client, collection, handler, {
      ...options,
      logger: this.logger,
      resourceVersion: store.resourceVersion,
    });
  }

  private add(store: Store, objects: KubeObject[]): void {
    for (const live of objects) store.objects.set(keyOf(referenceTo(live)), this.observed(live));
  }

  private observed(live: KubeObject): Observed {
    const body = this.largeBodies.size > 0 ? this.largeBodies.get(keyOf(referenceTo(live))) : undefined;
    if (body) shareData(live, body);
    return { live, seenAt: clock.now() };
  }

  private close(id: string): void {
    this.stores.get(id)?.scope.end();
    this.stores.delete(id);
    this.opening.delete(id);
  }
}

/** Templates come first, and then mandatory Secrets. */
function worthAWatch(secrets: readonly Wanted[]): Wanted[] {
  const rankOf = ({ namespaceSelector, tier }: Wanted): number =>
    namespaceSelector !== undefined ? 0 : tier === 'mandatory' ? 1 : 2;
  const ranked = secrets.toSorted((left, right) => rankOf(left) - rankOf(right));
  return [...groupBy(ranked, manifestIdOf).values()].slice(0, MAX_SECRET_WATCHES).flat();
}

function pageSizeFor(objects: readonly Wanted[]): number {
  const total = objects.reduce((sum, { bytes = 1 }) => sum + bytes, 0);
  return Math.ceil((PAGE_BYTES * objects.length) / total);
}

/** Versions from etcd are integers that grow. Any others compare as unknown, and then only the watch is believed. */
function isAfter(live: KubeObject | undefined, resourceVersion: string | undefined): boolean {
  return Number(live?.metadata.resourceVersion) > Number(resourceVersion);
}
