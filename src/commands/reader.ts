import { InformerCache } from '../kube/cache.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { isCustom } from '../model/kinds.ts';
import { labelOf } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import { fingerprintIn } from '../policy/base.ts';
import { manifestOf, type Subject, type Version } from '../policy/comparison.ts';
import { surveyOwnership } from '../policy/ownership.ts';
import { replicasUnlessAutoscaled } from '../policy/replicas.ts';
import type { Installed } from './installed.ts';

/** Reads an installed bundle's objects, and what it takes to judge them, with get and list alone. */
export class Reader {
  readonly cache: InformerCache;
  private readonly installed: Installed;
  private readonly bundleName: string;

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
