import { hasCode } from '../kube/api-error.ts';
import type { Client, Collection, Resource } from '../kube/client.ts';
import { listAndWatch, type EventHandler } from '../kube/informer.ts';
import type { RestoreDetector } from '../kube/restore-detector.ts';
import { remember, scopeOf, type Scope } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import { keyOf, referenceTo, type Kind, type KubeObject, type Reference } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import * as clock from '../util/clock.ts';

/** An object, or its absence, and when we learned of it. */
export interface Sighting {
  live: KubeObject | undefined;
  seenAt: number;
}

/** The labelled objects of one kind, in one namespace or in all. */
interface Shelf {
  objects: Map<string, Sighting>;
  /** Every change up to this version is on the shelf. */
  resourceVersion: string | undefined;
  /** False while changes may be missed. */
  isCurrent: boolean;
  scope: Scope;
}

export interface Watching {
  idleMs: number;
  restores: RestoreDetector;
  onChange: (key: string) => void;
}

const kindIdOf = ({ apiVersion, kind }: Kind): string => `${apiVersion} ${kind}`;

/** A manifest has a namespace until its kind is found to be cluster-scoped, which may be long after the start. */
const keyIn = ({ namespaced }: Resource, reference: Reference): string =>
  keyOf(namespaced ? reference : { ...reference, namespace: '' });

/** The bundle's objects as the server has them: from one list for each kind, kept current by a watch if wanted. */
export class Mirror {
  /** Set before the first look-up, to watch as well as list. */
  watching: Watching | undefined;
  private readonly client: Client;
  private readonly label: string;
  private readonly logger: Logger;
  private namespacesByKind = new Map<string, Set<string>>();
  /** By kind and namespace. Undefined stands for a list across namespaces that RBAC forbids. */
  private readonly opening = new Map<string, Promise<Shelf | undefined>>();
  private readonly shelves = new Map<string, Shelf>();
  private readonly narrowed = new Set<string>();

  constructor(client: Client, label: string, logger: Logger) {
    this.client = client;
    this.label = label;
    this.logger = logger;
  }

  /** Lists and watches start when first needed, and end here once nothing needs them. */
  cover(references: readonly Reference[]): void {
    const byKind = [...groupBy(references, kindIdOf)];
    this.namespacesByKind = new Map(byKind.map(([id, all]) => [id, new Set(all.map(({ namespace }) => namespace))]));
    for (const id of this.opening.keys()) {
      const [apiVersion = '', kind = '', namespace] = id.split(' ');
      const wanted = this.namespacesByKind.get(kindIdOf({ apiVersion, kind }));
      if (!wanted || (namespace && !wanted.has(namespace))) this.close(id);
    }
  }

  /** Undefined if the mirror does not hold the object, which may exist all the same, without our label. */
  async lookUp(resource: Resource, reference: Reference): Promise<Sighting | undefined> {
    const shelf = await this.shelfFor(resource, reference.namespace);
    return shelf.isCurrent ? shelf.objects.get(keyIn(resource, reference)) : undefined;
  }

  /** What the mirror holds already, without a request. */
  peek(reference: Reference): KubeObject | undefined {
    const kindId = kindIdOf(reference);
    const shelf = this.shelves.get(`${kindId} `) ?? this.shelves.get(`${kindId} ${reference.namespace}`);
    return shelf?.isCurrent ? shelf.objects.get(keyOf(reference))?.live : undefined;
  }

  /** Takes in the answer to a request of ours, so that its echo on the watch brings no news. */
  note(resource: Resource, reference: Reference, sighting: Sighting): void {
    const shelf = this.shelves.get(this.collectionOf(resource, reference.namespace).id);
    const { live } = sighting;
    const key = keyIn(resource, reference);
    if (live?.metadata.labels?.[this.label] === undefined) shelf?.objects.delete(key);
    else if (
      shelf &&
      isAfter(live, shelf.resourceVersion) &&
      !isAfter(shelf.objects.get(key)?.live, live.metadata.resourceVersion)
    ) {
      shelf.objects.set(key, sighting);
    }
  }

  /** One shelf for a kind that is spread over namespaces, unless RBAC allows only one for each. */
  private collectionOf(resource: Resource, namespace: string): Collection & { id: string } {
    const kindId = kindIdOf(resource);
    const isSpread = (this.namespacesByKind.get(kindId)?.size ?? 0) > 1 && !this.narrowed.has(kindId);
    const isWide = isSpread || !resource.namespaced || this.shelves.has(`${kindId} `);
    const within = isWide ? '' : namespace;
    return { id: `${kindId} ${within}`, resource, namespace: within, labelSelector: this.label };
  }

  private async shelfFor(resource: Resource, namespace: string): Promise<Shelf> {
    const collection = this.collectionOf(resource, namespace);
    const shelf = await remember(this.opening, collection.id, () => this.open(collection));
    return shelf ?? this.shelfFor(resource, namespace);
  }

  private async open(collection: Collection & { id: string }): Promise<Shelf | undefined> {
    const { id, resource, namespace } = collection;
    const scope = scopeOf(this.client.options.signal);
    const client = this.client.with({ signal: scope.signal });
    const shelf: Shelf = { objects: new Map(), resourceVersion: undefined, isCurrent: false, scope };
    try {
      const { items, resourceVersion } = await client.list(collection);
      this.fill(shelf, items, resourceVersion);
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
    if (!this.opening.has(id) || this.shelves.has(id)) return (scope.end(), shelf);
    for (const other of this.opening.keys()) if (other !== id && other.startsWith(id) && !namespace) this.close(other);
    this.shelves.set(id, shelf);
    if (this.watching) this.watch(client, collection, shelf, this.watching);
    return shelf;
  }

  private watch(client: Client, collection: Collection, shelf: Shelf, { onChange, ...options }: Watching): void {
    const handler: EventHandler = {
      onLost: () => (shelf.isCurrent = false),
      onList: (objects, resourceVersion) => {
        const before = [...shelf.objects.keys()];
        this.fill(shelf, objects, resourceVersion);
        for (const key of new Set([...before, ...shelf.objects.keys()])) onChange(key);
      },
      onChange: (live, isGone) => {
        const key = keyOf(referenceTo(live));
        shelf.resourceVersion = live.metadata.resourceVersion;
        if (isAfter(shelf.objects.get(key)?.live, shelf.resourceVersion)) return;
        if (isGone) shelf.objects.delete(key);
        else shelf.objects.set(key, { live, seenAt: clock.now() });
        onChange(key);
      },
    };
    void listAndWatch(client, collection, handler, {
      ...options,
      logger: this.logger,
      resourceVersion: shelf.resourceVersion,
    });
  }

  private fill(shelf: Shelf, objects: KubeObject[], resourceVersion: string): void {
    const seenAt = clock.now();
    shelf.objects = new Map(objects.map((live) => [keyOf(referenceTo(live)), { live, seenAt }]));
    shelf.resourceVersion = resourceVersion;
    shelf.isCurrent = true;
  }

  private close(id: string): void {
    this.shelves.get(id)?.scope.end();
    this.shelves.delete(id);
    this.opening.delete(id);
  }
}

/** Versions from etcd are integers that grow. Any others compare as unknown, and then only the watch is believed. */
function isAfter(live: KubeObject | undefined, resourceVersion: string | undefined): boolean {
  return Number(live?.metadata.resourceVersion) > Number(resourceVersion);
}
