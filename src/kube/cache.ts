import { hasCode } from './api-error.ts';
import type { Client, Collection, Resource } from './client.ts';
import { listAndWatch, type EventHandler, type Watching } from './informer.ts';
import { Autoscalers } from './autoscalers.ts';
import { Namespaces } from './namespaces.ts';
import { remember, scopeOf, type Scope } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import type { Manifest } from '../model/bundle.ts';
import { keyOf, referenceTo, type Kind, type KubeObject, type Reference } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import { childOf, isObject, setKey } from '../util/json.ts';
import * as clock from '../util/clock.ts';

/** An object, and when we learned of it. */
export interface Observed {
  live: KubeObject;
  seenAt: number;
}

/** The labelled objects of one kind, in one namespace or in all. */
interface Store {
  objects: Map<string, Observed>;
  /** Every change up to this version is in the store. */
  resourceVersion: string | undefined;
  /** False while changes may be missed. */
  isCurrent: boolean;
  scope: Scope;
}

/** An object that the cache is to keep, with its manifest if there is one. */
export type Wanted = Reference & Partial<Pick<Manifest, 'body' | 'bytes'>>;

const PAGE_BYTES = 4 << 20;
const LARGE_BYTES = 16 << 10;

const kindIdOf = ({ apiVersion, kind }: Kind): string => `${apiVersion} ${kind}`;

/** The bundle's objects as the server has them: from one list for each kind, kept current by a watch if wanted. */
export class InformerCache {
  /** Set before the first look-up, to watch as well as list. */
  watching: Watching | undefined;
  readonly autoscalers: Autoscalers;
  readonly namespaces: Namespaces;
  private readonly client: Client;
  private readonly label: string;
  private readonly logger: Logger;
  private kinds = new Map<string, { namespaces: Set<string>; pageSize: number }>();
  private largeBodies = new Map<string, KubeObject | undefined>();
  /** By kind and namespace. Undefined stands for a list across namespaces that RBAC forbids. */
  private readonly opening = new Map<string, Promise<Store | undefined>>();
  private readonly stores = new Map<string, Store>();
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
    this.kinds = new Map();
    for (const [id, all] of groupBy(objects, kindIdOf))
      this.kinds.set(id, { namespaces: new Set(all.map(({ namespace }) => namespace)), pageSize: pageSizeFor(all) });
    const large = objects.filter(({ bytes = 0 }) => bytes > LARGE_BYTES);
    this.largeBodies = new Map(large.map((object) => [keyOf(object), object.body]));
    for (const id of this.opening.keys()) {
      const [apiVersion = '', kind = '', namespace] = id.split(' ');
      const wanted = this.kinds.get(kindIdOf({ apiVersion, kind }))?.namespaces;
      if (!wanted || (namespace && !wanted.has(namespace))) this.close(id);
    }
  }

  /** Undefined if the cache does not hold the object, which may exist all the same, without our label. */
  async lookUp(resource: Resource, reference: Reference): Promise<Observed | undefined> {
    const store = await this.storeFor(resource, reference.namespace);
    return store.isCurrent ? store.objects.get(keyOf(reference)) : undefined;
  }

  /** What the cache holds already, without a request. */
  peek(reference: Reference): KubeObject | undefined {
    const kindId = kindIdOf(reference);
    const store = this.stores.get(`${kindId} `) ?? this.stores.get(`${kindId} ${reference.namespace}`);
    return store?.isCurrent ? store.objects.get(keyOf(reference))?.live : undefined;
  }

  /** Takes in the answer to a request of ours, so that its echo on the watch brings no news. */
  note(resource: Resource, reference: Reference, live: KubeObject | undefined): void {
    const store = this.stores.get(this.collectionOf(resource, reference.namespace).id);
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

  /** One store for a kind that is spread over namespaces, unless RBAC allows only one for each. */
  private collectionOf(resource: Resource, namespace: string): Collection & { id: string } {
    const kindId = kindIdOf(resource);
    const { namespaces, pageSize } = this.kinds.get(kindId) ?? {};
    const isSpread = (namespaces?.size ?? 0) > 1 && !this.narrowed.has(kindId);
    const isWide = isSpread || !resource.namespaced || this.stores.has(`${kindId} `);
    const within = isWide ? '' : namespace;
    return { id: `${kindId} ${within}`, resource, namespace: within, labelSelector: this.label, pageSize };
  }

  private async storeFor(resource: Resource, namespace: string): Promise<Store> {
    const collection = this.collectionOf(resource, namespace);
    const store = await remember(this.opening, collection.id, () => this.open(collection));
    return store ?? this.storeFor(resource, namespace);
  }

  private async open(collection: Collection & { id: string }): Promise<Store | undefined> {
    const { id, resource, namespace } = collection;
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
      if (isWide || !hasCode(error, 403, 405)) {
        scope.end();
        if (!hasCode(error, 403, 405)) throw error;
        this.narrowed.add(kindIdOf(resource));
        this.opening.delete(id);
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

  private watch(
    client: Client,
    collection: Collection & { id: string },
    store: Store,
    { onChange, ...options }: Watching,
  ): void {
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

function pageSizeFor(objects: readonly Wanted[]): number {
  const total = objects.reduce((sum, { bytes = 1 }) => sum + bytes, 0);
  return Math.ceil((PAGE_BYTES * objects.length) / total);
}

/** Holds a ConfigMap's or Secret's values once in memory, where they are the manifest's. */
function shareData(live: KubeObject, body: KubeObject): void {
  for (const field of ['data', 'binaryData']) {
    const values = live[field];
    if (!isObject(values)) continue;
    for (const key of Object.keys(values)) {
      const shipped = childOf(body[field], key);
      if (values[key] === shipped) setKey(values, key, shipped);
    }
  }
}

/** Versions from etcd are integers that grow. Any others compare as unknown, and then only the watch is believed. */
function isAfter(live: KubeObject | undefined, resourceVersion: string | undefined): boolean {
  return Number(live?.metadata.resourceVersion) > Number(resourceVersion);
}
