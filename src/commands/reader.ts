import { InformerCache } from '../kube/cache.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { isCustom } from '../model/kinds.ts';
import { labelOf } from '../model/names.ts';
import { keyOf, referenceTo, type KubeObject } from '../model/object.ts';
import { fingerprintIn } from '../policy/base.ts';
import { manifestOf, type Subject, type Version } from '../policy/comparison.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import { replicasUnlessAutoscaled } from '../policy/replicas.ts';
import type { Installed } from './installed.ts';

/** Reads an installed bundle's objects, and what it takes to judge them, with get and list alone. */
export class Reader {
  readonly cache: InformerCache;
  readonly bundleName: string;
  private readonly installed: Installed;
  private releases: Promise<Map<string, StoredManifest>> | undefined;

  constructor(installed: Installed, bundleName: string, entries: readonly Entry[]) {
    const { client, options } = installed.connection;
    this.installed = installed;
    this.bundleName = bundleName;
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
  async version(entry: Entry, id: string | undefined): Promise<Version | undefined> {
    if (id === undefined) return undefined;
    const stored = await this.installed.state.manifests.find(entry, fingerprintIn(id));
    return stored && { ...stored, id };
  }

  /** Its manifest in the selected revision. Undefined if it has left the bundle, or that is not stored. */
  async release(entry: Entry): Promise<StoredManifest | undefined> {
    const { inventory, manifests } = this.installed.state;
    this.releases ??= manifests.ofRevision(inventory.selection?.revision ?? '').then(
      (all = []) =>
        new Map(
          all.map((stored) => {
            const reference = referenceTo(stored.body);
            // Without the server, a cluster-scoped custom kind is taken for a namespaced one.
            const key = inventory.entry(keyOf(reference)) ? keyOf(reference) : keyOf({ ...reference, namespace: '' });
            return [key, stored];
          }),
        ),
    );
    return (await this.releases).get(keyOf(entry));
  }

  /** All of its stored manifests, the newest first. */
  versions(entry: Entry): AsyncGenerator<StoredManifest> {
    return this.installed.state.manifests.versionsOf(entry);
  }

  async subject(entry: Entry, live: KubeObject, manifests: readonly StoredManifest[]): Promise<Subject> {
    const ownership = surveyOwnership(live, this.bundleName, entry.mode);
    const isScaled = manifests.some(
      (stored) => replicasUnlessAutoscaled(manifestOf(entry, stored), live, ownership) !== undefined,
    );
    const autoscaler = isScaled ? await this.cache.autoscalers.find(entry, undefined) : 'unknown';
    const crd = isCustom(live) ? await this.installed.connection.discovery.crdOf(live) : undefined;
    return { entry, live, ownership, autoscaler, crd };
  }
}
