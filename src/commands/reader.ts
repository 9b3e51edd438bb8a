import { tolerate } from '../kube/api-error.ts';
import { InformerCache } from '../kube/cache.ts';
import { NAMESPACES } from '../kube/resources.ts';
import type { Entry, Manifest, StoredManifest } from '../model/bundle.ts';
import { labelOf } from '../model/names.ts';
import { isSecret, keyOf, type KubeObject } from '../model/object.ts';
import { findBase } from '../policy/compare/base.ts';
import { compare, type Comparison } from '../policy/compare/compare.ts';
import { observedOf } from '../policy/compare/observed.ts';
import { withLikelyValues } from '../policy/compare/secret.ts';
import type { Observed } from '../policy/fields/observed.ts';
import { replicasUnlessAutoscaled } from '../policy/fields/replicas.ts';
import { remember } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import type { Expected } from './expected.ts';
import type { Installed } from './installed.ts';

export interface Compared {
  observed: Observed;
  manifest: Manifest;
  comparison: Comparison;
}

/** Reads an installed bundle's objects, and what it takes to judge them, with get and list alone. */
export class Reader {
  readonly cache: InformerCache;
  readonly bundleName: string;
  private readonly installed: Installed;
  private readonly releases: Expected['releases'];
  private namesakes: ReadonlyMap<string, Entry[]> | undefined;
  private readonly goneNamespaces = new Map<string, Promise<boolean | undefined>>();

  constructor(installed: Installed, bundleName: string, entries: readonly Entry[], releases: Expected['releases']) {
    const { client, options } = installed.connection;
    this.installed = installed;
    this.bundleName = bundleName;
    this.releases = releases;
    this.cache = new InformerCache(client, labelOf(bundleName), options.logger);
    this.cache.cover(entries);
  }

  async live(entry: Entry): Promise<KubeObject | undefined> {
    const { connection, signal } = this.installed;
    const resource = await connection.discovery.findInAnyVersion(entry);
    if (!resource) return undefined;
    const cached = await this.cache.lookUp(resource, entry);
    const address = { resource, namespace: entry.namespace, name: entry.name };
    return cached?.live ?? connection.client.with({ signal }).get(address);
  }

  /** Undefined if it is not stored. */
  stored(entry: Entry, fingerprint: string, live?: KubeObject): Promise<StoredManifest | undefined> {
    const reference = { ...entry, annotations: live?.metadata.annotations };
    return this.installed.state.manifests.find(reference, fingerprint);
  }

  /** Its manifest in the selected revision. Undefined if it has left the bundle, or that is not stored. */
  async release(entry: Entry): Promise<StoredManifest | undefined> {
    return (await this.releases())?.get(keyOf(entry));
  }

  /** Whether an object that does not exist is not meant to: it is optional and cannot, or it waits for others. */
  async isExcused(entry: Entry): Promise<boolean> {
    const { client, discovery } = this.installed.connection;
    const { after, isOptional, manifest, mode, namespace: name, problem } = entry;
    if (after && manifest === undefined && problem?.outcome === 'deferred') return true;
    if (!isOptional) return false;
    if (mode === 'patch' || !(await discovery.find(entry))) return true;
    if (!name) return false;
    const isGone = async (): Promise<boolean | undefined> => {
      const namespace = await client
        .with({ signal: this.installed.signal })
        .get({ resource: NAMESPACES, name }, 'metadata');
      return !namespace || namespace.metadata.deletionTimestamp !== undefined;
    };
    return (
      (await remember(this.goneNamespaces, name, () => isGone().catch(tolerate(403)))) ??
      problem?.outcome === 'deferred'
    );
  }

  /** Whether the bundle has an object of the same name and kind in another API group. */
  hasNamesake(entry: Entry): boolean {
    const nameOf = ({ kind, namespace, name }: Entry): string => `${kind}/${namespace}/${name}`;
    this.namesakes ??= groupBy(this.installed.state.inventory.entries().values(), nameOf);
    return (this.namesakes.get(nameOf(entry))?.length ?? 0) > 1;
  }

  observedOf(entry: Entry, live: KubeObject): Observed {
    return observedOf(live, entry, {
      bundleName: this.bundleName,
      entry,
      digestKey: this.installed.state.inventory.uid,
    });
  }

  /** The comparison that `once` would make with this release, but that it asks the server for no defaults. */
  async compare(entry: Entry, live: KubeObject, release: StoredManifest): Promise<Compared> {
    const observed = this.observedOf(entry, live);
    const stored = manifestOf(entry, release);
    const body = isSecret(live) ? withLikelyValues(stored, observed) : { ...stored.body, apiVersion: live.apiVersion };
    const manifest = { ...stored, body };
    observed.base = await findBase(observed, manifest, (id) => this.stored(entry, id, live));
    const isScaled = [body, observed.base?.body ?? body].some(
      (side) => replicasUnlessAutoscaled({ ...manifest, body: side }, live, observed.ownership) !== undefined,
    );
    if (isScaled) observed.autoscaler = await this.cache.autoscalers.find(entry, undefined);
    return { observed, manifest, comparison: compare(observed, manifest) };
  }
}

/** A stored manifest as the entry's object would be kept by it. */
export function manifestOf(entry: Entry, { body, fingerprint, mode, ignore }: StoredManifest): Manifest {
  const { apiVersion, kind, namespace, name, tier } = entry;
  return {
    ...{ apiVersion, kind, namespace, name, tier, fingerprint, mode, ignore },
    ...{ key: keyOf(entry), source: '', recreate: false, createdAsOperators: false, shipsMerge: false },
    body: { ...body, metadata: { ...body.metadata, namespace: namespace || undefined } },
  };
}
