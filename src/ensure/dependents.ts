import { hasCode, tolerate } from '../kube/api-error.ts';
import type { Client, Collection } from '../kube/client.ts';
import type { Discovery } from '../kube/discovery.ts';
import { resourceOf } from '../migrate/loss.ts';
import type { Entry } from '../model/bundle.ts';
import { definitionOf, servedApiVersion } from '../model/crd.ts';
import { describe, isCrd, referenceTo, type KubeObject, type Reference } from '../model/object.ts';
import { strangersProtection } from '../policy/protection.ts';
import { contains } from '../policy/prune.ts';
import { referencesOf } from '../policy/references.ts';

/** Reads what a deletion would take along, or break. */

export interface Reader {
  client: Client;
  discovery: Discovery;
}

export async function readObject({ client, discovery }: Reader, reference: Reference): Promise<KubeObject | undefined> {
  const resource = await discovery.findInAnyVersion(reference);
  return resource && client.get({ resource, namespace: reference.namespace, name: reference.name });
}

/** An object that was orphaned earlier, and still needs this one. One that may not be read is taken to. */
export async function findOrphanNeeding(
  reader: Reader,
  key: string,
  { orphans = [] }: Entry,
  container?: KubeObject,
): Promise<Reference | undefined> {
  for (const orphan of orphans) {
    try {
      const live = await readObject(reader, orphan);
      if (!live || live.metadata.deletionTimestamp) continue;
      if (container ? contains(container, orphan) : referencesOf(live).has(key)) return orphan;
    } catch (error) {
      if (hasCode(error, 403)) return orphan;
      throw error;
    }
  }
  return undefined;
}

/** Describes an object in a Namespace or CRD that must not go with it. `pruned` has the UIDs that a plan only pretends to delete. */
export async function findProtectedContent(
  reader: Reader,
  bundleName: string,
  container: KubeObject,
  pruned: ReadonlySet<string | undefined>,
): Promise<string | undefined> {
  if (isCrd(container) && !servedApiVersion(definitionOf(container)))
    return 'any objects of it, which no served version shows';
  const findings = (await collectionsIn(reader, container)).map(async (collection) => {
    for await (const { items } of reader.client.pages(collection, { part: 'metadata' })) {
      for (const live of items) {
        const protection =
          !live.metadata.deletionTimestamp && !pruned.has(live.metadata.uid) && strangersProtection(live, bundleName);
        if (protection) return `${describe(referenceTo(live))}, which ${protection}`;
      }
    }
    return undefined;
  });
  // The least RBAC covers only the bundle's kinds in a Namespace, and the inventory knows the objects of those.
  const tolerated = isCrd(container) ? tolerate() : tolerate(403, 404, 405);
  return (await Promise.all(findings.map((finding) => finding.catch(tolerated)))).find(Boolean);
}

async function collectionsIn({ discovery }: Reader, container: KubeObject): Promise<Collection[]> {
  if (!isCrd(container)) {
    const resources = (await discovery.listable()).filter(({ namespaced, kind }) => namespaced && kind !== 'Event');
    return resources.map((resource) => ({ resource, namespace: container.metadata.name }));
  }
  const definition = definitionOf(container);
  return definition.isEstablished ? [{ resource: resourceOf(definition, servedApiVersion(definition)!) }] : [];
}
