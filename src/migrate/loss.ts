import type { Client, Resource } from '../kube/client.ts';
import { definitionOf, servedApiVersion, type Definition } from '../model/crd.ts';
import { ClusterError } from '../model/errors.ts';
import type { Path } from '../util/json.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { fieldAtRisk, lostField } from '../policy/storage.ts';

export function resourceOf({ kind, plural, namespaced }: Definition, apiVersion: string): Resource {
  return { apiVersion, kind, plural, namespaced };
}

const dotted = (path: Path): string =>
  path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`))
    .join('')
    .slice(1);

/**
 * Throws if migrating the objects of `live` under the schemas of `next` would drop a field. With a conversion webhook
 * there is no telling: it may carry the value elsewhere.
 */
export async function checkNoLoss(client: Client, live: KubeObject, next: KubeObject): Promise<void> {
  const current = definitionOf(live);
  const coming = definitionOf(next);
  const { storage, convertsByWebhook } = coming;
  if (convertsByWebhook || !storage) return;
  const refuse = (subject: string, field: Path, wayOut: string): never => {
    throw new ClusterError(
      'terminal',
      `storing as ${storage.name} would lose ${dotted(field)} of ${subject}: ${wayOut}`,
    );
  };

  for (const version of current.versions) {
    const atRisk = current.storedVersions.includes(version.name) && fieldAtRisk(version, coming);
    if (!atRisk) continue;
    // Only the version that an object is stored in shows all of its fields.
    const apiVersion = version.served ? `${current.group}/${version.name}` : servedApiVersion(current);
    const refuseUnseen = (): never =>
      refuse(`any object stored as ${version.name}`, atRisk, `serve ${version.name}, so that they can be checked`);
    const resource = resourceOf(current, apiVersion ?? refuseUnseen());
    for await (const { items } of client.pages({ resource }, { anyAge: true })) {
      if (!version.served && items.length > 0) refuseUnseen();
      for (const object of items) {
        const lost = lostField(object, version.name, coming);
        if (lost)
          refuse(
            describe(referenceTo(object)),
            lost,
            'keep the field in the schemas, remove it from the object, or convert with a webhook',
          );
      }
    }
  }
}
