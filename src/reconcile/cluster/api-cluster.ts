import { tolerate } from '../../kube/api-error.ts';
import type { Collection, Resource } from '../../kube/client.ts';
import { CRDS } from '../../kube/resources.ts';
import { mendManagedFields, migrateCrd, showsStorageVersion, type MigrationContext } from '../../migrate/custom.ts';
import { checkNoLoss, resourceOf } from '../../migrate/loss.ts';
import type { Manifest } from '../../model/bundle.ts';
import { conditionOf, definitionOf, servedApiVersion, storageHashOf } from '../../model/crd.ts';
import { ClusterError } from '../../model/errors.ts';
import { isCustom, traitsOf } from '../../model/kinds.ts';
import { groupKindOf, isCrd, type Autoscaler, type Kind, type KubeObject, type Reference } from '../../model/object.ts';
import { droppedVersions } from '../../policy/storage.ts';
import { inOrder, waitAtMost } from '../../util/async.ts';
import * as clock from '../../util/clock.ts';
import { groupBy } from '../../util/collections.ts';
import { textAt } from '../../util/json.ts';
import { ApiObject, type Api } from './api-object.ts';
import type { Cluster, IsSeen, ObjectClient, Test } from './cluster.ts';

export interface ClusterApi extends Api {
  migration: Omit<MigrationContext, 'client' | 'discovery'>;
  /** Hears the storage version that this API server shows for a CRD with several stored ones. */
  onStorageVersion: (crdName: string, hash: string) => void;
}

// How long one slow API may hold up the start. What has not answered by then is asked again object by object.
const LISTS_MS = 1000;
const LISTS_MS_PER_OBJECT = 0.3;
const CRD_READ_MS = 1000;

/** The cluster behind an API server. */
export class ApiCluster implements Cluster {
  readonly signal: AbortSignal;
  protected readonly api: ClusterApi;

  constructor(api: ClusterApi) {
    this.api = api;
    this.signal = api.client.options.signal;
  }

  async open(reference: Reference): Promise<ObjectClient> {
    return this.clientFor(await this.api.discovery.require(reference), reference);
  }

  async openInAnyVersion(reference: Reference): Promise<ObjectClient | undefined> {
    const resource = await this.api.discovery.findInAnyVersion(reference);
    return resource && this.clientFor(resource, reference);
  }

  async read(reference: Reference): Promise<KubeObject | undefined> {
    return (await this.openInAnyVersion(reference))?.get();
  }

  peek(reference: Reference): KubeObject | undefined {
    return this.api.cache.peek(reference);
  }

  async list(kind: Kind, namespace: string, test: Test, part?: 'metadata'): Promise<KubeObject[]> {
    const resource = await this.api.discovery.findShared(kind);
    return resource ? this.select({ resource, namespace }, test, part) : [];
  }

  async listIn(container: KubeObject, test: Test): Promise<KubeObject[]> {
    if (isCrd(container)) {
      const definition = definitionOf(container);
      const apiVersion = definition.isEstablished ? servedApiVersion(definition) : undefined;
      return apiVersion ? this.select({ resource: resourceOf(definition, apiVersion) }, test, 'metadata') : [];
    }
    const namespace = container.metadata.name;
    const lists = (await this.api.discovery.listable())
      .filter(({ namespaced, kind }) => namespaced && kind !== 'Event')
      // If several are forbidden, the error names the one that matters most.
      .sort((left, right) => Number(!traitsOf(left).holdsData) - Number(!traitsOf(right).holdsData))
      .map((resource) => this.select({ resource, namespace }, test, 'metadata').catch(tolerate(404, 405)));
    return (await inOrder(lists)).flatMap((found) => found ?? []);
  }

  autoscalerOf(workload: Reference): Promise<Autoscaler> {
    const { autoscalers, watching } = this.api.cache;
    return autoscalers.find(workload, watching);
  }

  crdOf(kind: Kind): Promise<KubeObject | undefined> {
    return this.api.discovery.crdOf(kind);
  }

  cache(manifests: readonly Manifest[]): void {
    this.api.cache.cover(manifests);
  }

  cacheMore(manifests: readonly Manifest[]): void {
    this.api.cache.coverMore(manifests);
  }

  get isWatching(): boolean {
    return this.api.cache.watching !== undefined;
  }

  async listed(manifest: Manifest): Promise<KubeObject | undefined> {
    const { cache, discovery } = this.api;
    if (!isCrd(manifest)) return (await cache.lookUp(await discovery.require(manifest), manifest))?.live;
    const metadata = await cache.metadataOf(CRDS, manifest);
    return metadata && (await showsStorageVersion(discovery, definitionOf(manifest.body))) ? metadata : undefined;
  }

  private async isListed(resource: Resource, manifest: Manifest, isSeen: IsSeen): Promise<boolean> {
    const { cache } = this.api;
    return Boolean(
      (isCrd(manifest) && isSeen(manifest) && (await cache.metadataOf(resource, manifest))) ||
      (await cache.lookUp(resource, manifest)),
    );
  }

  prefetch(manifests: readonly Manifest[], isSeen: IsSeen): void {
    const { discovery, cache } = this.api;
    const crds = manifests.filter(isCrd);
    const others = manifests.filter((manifest) => !isCrd(manifest) && !isCustom(manifest));
    const lists = [...groupBy(others, groupKindOf).values()].map(async ([sample]) => {
      const resource = await discovery.find(sample!);
      if (resource) await cache.lookUp(resource, sample!);
    });
    // The server takes longest over the CRDs, so their list does not wait for discovery, and goes out first.
    const ofCrds = crds.flatMap((crd) => {
      const definition = definitionOf(crd.body);
      const apiVersion = servedApiVersion(definition);
      return [this.isListed(CRDS, crd, isSeen), apiVersion && discovery.find({ apiVersion, kind: definition.kind })];
    });
    void Promise.allSettled([...lists, ...ofCrds]);
  }

  async findMissing(references: readonly Manifest[], isSeen: IsSeen): Promise<Manifest[]> {
    const { client, discovery } = this.api;
    const missing: Manifest[] = [];
    const lists = [...groupBy(references, ({ apiVersion, kind }) => `${apiVersion} ${kind}`).values()].map(
      async (all) => {
        const resource = await discovery.find(all[0]!);
        const unlisted: Manifest[] = [];
        for (const reference of all)
          if (!resource || !(await this.isListed(resource, reference, isSeen))) unlisted.push(reference);
        // An object may only have lost our label.
        const checks = unlisted.map(async (reference) => {
          const address = resource && { resource, namespace: reference.namespace, name: reference.name };
          if (!address || !(await client.get(address, 'metadata'))) missing.push(reference);
        });
        await Promise.allSettled(checks);
      },
    );
    await waitAtMost(LISTS_MS + LISTS_MS_PER_OBJECT * references.length, Promise.allSettled(lists), this.signal);
    this.signal.throwIfAborted();
    return [...missing];
  }

  async isNamespaced(kind: Kind): Promise<boolean> {
    return (await this.api.discovery.require(kind)).namespaced;
  }

  rediscover(kinds: Iterable<Kind>): void {
    for (const { apiVersion } of kinds) this.api.discovery.forget(apiVersion);
  }

  async checkServed(crd: Reference): Promise<void> {
    const client = this.clientFor(CRDS, crd);
    const cached = await client.cached();
    const known = cached && definitionOf(cached);
    // A CRD may be a megabyte. Discovery is small, and shows a new one once it is Established under its names.
    if (known && !conditionOf(cached, 'NamesAccepted') && servedApiVersion(known)) {
      if (await showsStorageVersion(this.api.discovery, known)) return;
      if (clock.now() - client.seenAt < CRD_READ_MS)
        throw new ClusterError('waiting', `${crd.name} is not Established yet`);
    }
    const live = known?.isEstablished && known.hasAcceptedNames ? cached : await client.get();
    const definition = live && definitionOf(live);
    const names = live && conditionOf(live, 'NamesAccepted');
    if (live && !definition?.hasAcceptedNames && names?.status === 'False') {
      await this.checkNamesFree(live);
      throw new ClusterError('terminal', `the names of ${crd.name} are not accepted: ${textAt(names, ['message'])}`);
    }
    if (!definition?.isEstablished) {
      const condition = live && conditionOf(live, 'Established');
      const why = ['reason', 'message'].flatMap((field) => textAt(condition, [field]) || []).join(': ');
      throw new ClusterError('waiting', `${crd.name} is not Established yet${why && ` (${why})`}`);
    }
    if (!definition.hasAcceptedNames)
      throw new ClusterError('waiting', `the names of ${crd.name} are not accepted yet`);
    if (!(await showsStorageVersion(this.api.discovery, definition)))
      throw new ClusterError('waiting', `the server does not show the storage version of ${crd.name} yet`);
    if (definition.storedVersions.length > 1) this.api.onStorageVersion(crd.name, storageHashOf(definition));
  }

  checkNoLoss(live: KubeObject, next: KubeObject): Promise<void> {
    return checkNoLoss(this.api.client, live, next);
  }

  async migrate(crd: Manifest, awaitAgreement: (hash: string) => Promise<void>): Promise<KubeObject | undefined> {
    const context = this.migrationContext();
    const client = this.clientFor(CRDS, crd);
    const live = await client.get();
    if (!live || live.metadata.deletionTimestamp) return undefined;
    const dropping = droppedVersions(crd.body, live).map(({ name }) => name);
    await migrateCrd(context, live, { dropping, awaitAgreement });
    // The cache must show the trimmed storedVersions, or the next look would ask for another migration.
    await client.get();
    return live;
  }

  async mendManagedFields(crd: Reference): Promise<void> {
    const live = await this.clientFor(CRDS, crd).get();
    if (live) await mendManagedFields(this.migrationContext(), live);
  }

  /** Throws if another resource of the group has the CRD's kind, or one of its names. */
  protected async checkNamesFree(crd: KubeObject): Promise<void> {
    const { group, kind, plural, aliases } = definitionOf(crd);
    for (const other of await this.api.discovery.resourcesOfGroup(group)) {
      const taken =
        other.kind === kind
          ? kind
          : [plural, ...aliases].find((name) => [other.plural, ...other.aliases].includes(name));
      if (other.plural === plural || taken === undefined) continue;
      const wayOut = 'choose other names, or first delete that CRD, which deletes its objects';
      throw new ClusterError(
        'terminal',
        `the names of ${crd.metadata.name} are not accepted: ${taken} is already in use by ${other.plural}.${group}: ${wayOut}`,
      );
    }
  }

  protected async select(collection: Collection, test: Test, part?: 'metadata'): Promise<KubeObject[]> {
    const found: KubeObject[] = [];
    for await (const { items } of this.api.client.pages(collection, { part })) found.push(...items.filter(test));
    return found;
  }

  protected clientFor(resource: Resource, reference: Reference): ObjectClient {
    return new ApiObject(this.api, resource, reference);
  }

  private migrationContext(): MigrationContext {
    const { client, discovery, migration, fence, pauses } = this.api;
    const startedAt = clock.now();
    return {
      ...migration,
      discovery,
      client: client.with({ beforeWrite: () => fence(startedAt).then(() => pauses.check()) }),
    };
  }
}
