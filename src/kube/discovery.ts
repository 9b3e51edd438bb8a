import { remember } from '../util/async.ts';
import { groupBy } from '../util/collections.ts';
import { AbsentError } from '../model/errors.ts';
import { objectsAt, textAt } from '../util/json.ts';
import { groupKindOf, groupOf, type Kind, type KubeObject } from '../model/object.ts';
import { nearestTo } from '../util/text.ts';
import { tolerate } from './api-error.ts';
import { rootPathOf, type Client, type Resource } from './client.ts';
import { CRDS } from './resources.ts';

export interface ServedResource extends Resource {
  storageVersionHash: string | undefined;
  verbs: readonly string[];
  /** Its singular and short names. */
  aliases: readonly string[];
}

/** Asks for each group version by itself and only when needed, so a dead aggregated API blocks nothing else. */
export class Discovery {
  private readonly client: Client;
  private readonly served = new Map<string, Promise<ServedResource[]>>();
  private readonly searches = new Map<string, Promise<ServedResource>>();
  private readonly lookups = new Map<string, Promise<ServedResource | undefined>>();
  private readonly crds = new Map<string, Promise<KubeObject | undefined>>();

  constructor(client: Client) {
    this.client = client;
  }

  async find({ apiVersion, kind }: Kind): Promise<ServedResource | undefined> {
    const resources = (await this.resourcesIn(apiVersion)).filter((resource) => resource.kind === kind);
    // OpenShift also serves Template as processedtemplates, which can only be created.
    const usefulness = ({ verbs }: ServedResource): number =>
      ['get', 'list', 'patch'].filter((verb) => verbs.includes(verb)).length;
    return resources.sort((left, right) => usefulness(right) - usefulness(left))[0];
  }

  async require(kind: Kind): Promise<ServedResource> {
    const resource = await this.find(kind);
    if (resource) return resource;
    // The copies of one template all ask at once.
    const id = `${kind.apiVersion} ${kind.kind}`;
    const found = await remember(this.searches, id, () => this.search(kind));
    this.searches.delete(id);
    return found;
  }

  private async search(kind: Kind): Promise<ServedResource> {
    const kinds = (await this.resourcesIn(kind.apiVersion)).map((served) => served.kind);
    const nearest = nearestTo(kind.kind, kinds);
    const elsewhere = await this.findInAnyVersion(kind);
    const guess = elsewhere?.apiVersion ?? nearest;
    if (elsewhere?.apiVersion === kind.apiVersion) return elsewhere;
    const wayOut = guess ? `did you mean ${guess}?` : 'check apiVersion and kind, or add its CRD to the bundle';
    throw new AbsentError('terminal', `the server has no ${kind.kind} in ${kind.apiVersion}`, wayOut);
  }

  /** An object's identity leaves the version out, so any version will do to reach it. Absence is never from the cache. */
  async findInAnyVersion(kind: Kind): Promise<ServedResource | undefined> {
    const cached = await this.find(kind);
    if (cached) return cached;
    for (const apiVersion of await this.versionsOf(groupOf(kind.apiVersion))) {
      this.forget(apiVersion);
      const resource = await this.find({ apiVersion, kind: kind.kind });
      if (resource) return resource;
    }
    return undefined;
  }

  /** As `findInAnyVersion`, for callers that ask for one kind in thousands of namespaces at once. */
  async findShared(kind: Kind): Promise<ServedResource | undefined> {
    const found = await remember(this.lookups, groupKindOf(kind), () => this.findInAnyVersion(kind));
    this.lookups.delete(groupKindOf(kind));
    return found;
  }

  /** A resource as people name it to kubectl: `deployments.apps`, `Deployment` or `secret`. */
  async findByName(text: string): Promise<ServedResource | undefined> {
    const [name = '', ...rest] = text.toLowerCase().split('.');
    for (const group of rest.length > 0 ? [rest.join('.')] : await this.groups()) {
      for (const apiVersion of await this.versionsOf(group)) {
        // While searching every group, a dead one is passed over.
        const resources = await this.resourcesIn(apiVersion).catch(rest.length > 0 ? tolerate() : tolerate(503));
        const found = resources?.find(({ plural, kind }) => plural === name || kind.toLowerCase() === name);
        if (found) return found;
      }
    }
    return undefined;
  }

  async resourcesOfGroup(group: string): Promise<ServedResource[]> {
    return (await Promise.all((await this.versionsOf(group)).map((apiVersion) => this.resourcesIn(apiVersion)))).flat();
  }

  /** As it was when first asked for. Undefined for an aggregated API, or if it may not be read. */
  async crdOf(kind: Kind): Promise<KubeObject | undefined> {
    const name = `${(await this.require(kind)).plural}.${groupOf(kind.apiVersion)}`;
    return remember(this.crds, name, () => this.client.get({ resource: CRDS, name }).catch(tolerate(403)));
  }

  /** Every resource whose objects are stored, once, and fresh. A group that does not answer is an error. */
  async listable(): Promise<ServedResource[]> {
    const groups = objectsAt(await this.client.read('/apis'), ['groups']);
    const versions = groups.flatMap((group) => objectsAt(group, ['versions']));
    const apiVersions = ['v1', ...versions.map(({ groupVersion }) => groupVersion as string)];
    // The metrics APIs store nothing, and are often down.
    const storing = apiVersions.filter((apiVersion) => !/(^|\.)metrics\.k8s\.io\//.test(apiVersion));
    for (const apiVersion of storing) this.forget(apiVersion);
    const all = (await Promise.all(storing.map((apiVersion) => this.resourcesIn(apiVersion)))).flat();
    const stored = all.filter(({ verbs }) => verbs.includes('list') && verbs.includes('delete'));
    return [...groupBy(stored, groupKindOf).values()].map(([preferred]) => preferred!);
  }

  forget(apiVersion: string): void {
    this.served.delete(apiVersion);
  }

  private resourcesIn(apiVersion: string): Promise<ServedResource[]> {
    return remember(this.served, apiVersion, async () => {
      const list = await this.client.read(rootPathOf(apiVersion)).catch(tolerate(404));
      return objectsAt(list, ['resources'])
        .map((resource) => ({
          apiVersion,
          kind: resource.kind as string,
          plural: resource.name as string,
          namespaced: resource.namespaced === true,
          storageVersionHash: textAt(resource, ['storageVersionHash']),
          verbs: (resource.verbs ?? []) as string[],
          aliases: [resource.singularName, ...((resource.shortNames ?? []) as string[])].filter(Boolean) as string[],
        }))
        .filter(({ plural }) => !plural.includes('/'));
    });
  }

  private async groups(): Promise<string[]> {
    return ['', ...objectsAt(await this.client.read('/apis'), ['groups']).map(({ name }) => name as string)];
  }

  /** The preferred one comes first. */
  private async versionsOf(group: string): Promise<string[]> {
    if (group === '') return ['v1'];
    const found = await this.client.read(`/apis/${encodeURIComponent(group)}`).catch(tolerate(404));
    return objectsAt(found, ['versions']).map(({ groupVersion }) => groupVersion as string);
  }
}
