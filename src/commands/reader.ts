import { tolerate } from '../kube/api-error.ts';
import { InformerCache } from '../kube/cache.ts';
import { NAMESPACES } from '../kube/resources.ts';
import type { Entry, StoredManifest } from '../model/bundle.ts';
import { isCustom } from '../model/kinds.ts';
import { labelOf } from '../model/names.ts';
import { keyOf, type KubeObject } from '../model/object.ts';
import { fingerprintIn } from '../policy/merge/base.ts';
import { manifestOf, type Subject, type Version } from '../policy/merge/comparison.ts';
import { surveyOwnership } from '../policy/fields/ownership.ts';
import { replicasUnlessAutoscaled } from '../policy/fields/replicas.ts';
import { remember } from '../util/async.ts';
import type { Expected } from './expected.ts';
import type { Installed } from './installed.ts';

/** Reads an installed bundle's objects, and what it takes to judge them, with get and list alone. */
export class Reader {
  readonly cache: InformerCache;
  readonly bundleName: string;
  private readonly installed: Installed;
  private readonly releases: Expected['releases'];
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
  async version(entry: Entry, id: string | undefined): Promise<Version | undefined> {
    if (id === undefined) return undefined;
    const stored = await this.installed.state.manifests.find(entry, fingerprintIn(id));
    return stored && { ...stored, id };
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

  /** All of its stored manifests, the newest first. */
  versions(entry: Entry): AsyncGenerator<StoredManifest> {
    return this.installed.state.manifests.versionsOf(entry);
  }

  async subject(entry: Entry, live: KubeObject, manifests: readonly StoredManifest[]): Promise<Subject> {
    const ownership = surveyOwnership(live, this.bundleName, entry);
    const isScaled = manifests.some(
      (stored) => replicasUnlessAutoscaled(manifestOf(entry, stored), live, ownership) !== undefined,
    );
    const autoscaler = isScaled ? await this.cache.autoscalers.find(entry, undefined) : 'unknown';
    const crd = isCustom(live) ? await this.installed.connection.discovery.crdOf(live) : undefined;
    return { entry, live, ownership, autoscaler, crd };
  }
}
