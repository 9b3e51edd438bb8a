import type { Connected } from '../commands/installed.ts';
import { hasCode, tolerate } from '../kube/api-error.ts';
import type { Address, Resource } from '../kube/client.ts';
import { BINDINGS, ROLES } from '../kube/resources.ts';
import { ClusterError } from '../model/errors.ts';
import { inventoryNameOf, REVISION_LABEL } from '../model/names.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { redactMessage } from '../observe/redact.ts';
import { DIGEST_LABEL, selectorFor } from '../policy/rbac/roles.ts';
import { objectsAt } from '../util/json.ts';

/** Reads and writes the objects that `manifests` prints. */

/** With kubectl's own name, `install` and `manifests | kubectl apply --server-side` can follow each other. */
export const FIELD_MANAGER = 'kubectl';

/** Of what only `install` writes, which an apply by kubectl must leave. */
export const INSTALL_MANAGER = 'kube-ensure-install';

const MAX_REFUSAL = 400;

export async function addressOf({ connection, retry }: Connected, object: KubeObject): Promise<Address> {
  const { namespace, name } = object.metadata;
  return { resource: await retry(() => connection.discovery.require(object)), namespace, name };
}

export async function read(connected: Connected, object: KubeObject): Promise<KubeObject | undefined> {
  const address = await addressOf(connected, object);
  return connected.retry(() => connected.connection.client.get(address));
}

export async function apply(connected: Connected, object: KubeObject, { dryRun = false } = {}): Promise<void> {
  const address = await addressOf(connected, object);
  const client = connected.connection.client.with({ dryRun });
  await connected.retry(() => client.apply(address, object)).catch(explain('apply', object));
}

/** Only the object of that UID is deleted, however its status has changed since. */
export async function discard(connected: Connected, object: KubeObject): Promise<void> {
  const address = await addressOf(connected, object);
  const sameObject = { ...object, metadata: { name: address.name, uid: object.metadata.uid } };
  const attempt = (): Promise<unknown> => connected.connection.client.delete(address, sameObject).catch(tolerate(409));
  await connected.retry(attempt).catch(explain('delete', object));
}

/** An error's message on one line, with the way out of a lacking permission. */
export function causeOf(error: ClusterError): string {
  const said = error.message.replace(/\s+/g, ' ');
  if (!hasCode(error, 403) || !/ cannot \w+ resource |attempting to grant RBAC/.test(said)) return said;
  const cause = said.replace(/^.*? is forbidden: | \(`kube-ensure rbac`.*/g, '').slice(0, MAX_REFUSAL);
  return `${cause}: get that permission, or have an administrator run this command`;
}

/** For `catch`: names the object. The cause stays. */
export function explain(verb: string, object: KubeObject): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof ClusterError)) throw error;
    const message = `cannot ${verb} ${describe(referenceTo(object))}: ${redactMessage(causeOf(error), [object])}`;
    throw new ClusterError('terminal', message, { cause: error });
  };
}

/** Those with the bundle's labels in the whole cluster or, if RBAC forbids that, in these namespaces. */
export async function listLabelled(
  { connection: { client }, retry }: Connected,
  resource: Resource,
  bundleName: string,
  namespaces: readonly string[],
  part?: 'metadata',
): Promise<KubeObject[]> {
  const listIn = async (namespace?: string): Promise<KubeObject[] | undefined> =>
    (
      await retry(() => client.list({ resource, namespace, labelSelector: selectorFor(bundleName) }, part)).catch(
        tolerate(403),
      )
    )?.items;
  const all = await listIn();
  return (
    all ?? (resource.namespaced ? (await Promise.all(namespaces.map(listIn))).flatMap((items) => items ?? []) : [])
  );
}

/** The roles of an install's releases, and then their bindings. Not those that `rbac` printed, nor another install's. */
export async function listRbac(
  connected: Connected,
  bundleName: string,
  accountNamespaces: readonly string[],
  namespaces: readonly string[],
): Promise<KubeObject[]> {
  const listAll = async (resources: Resource[], part?: 'metadata'): Promise<KubeObject[]> =>
    (
      await Promise.all(resources.map((resource) => listLabelled(connected, resource, bundleName, namespaces, part)))
    ).flat();
  const roles = await listAll(ROLES, 'metadata');
  const bindings = await listAll(BINDINGS);
  const idOf = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;
  // 0.1.0 gave its roles neither of the two labels.
  const isOfRelease = ({ metadata: { labels = {} } }: KubeObject): boolean =>
    REVISION_LABEL in labels || !(DIGEST_LABEL in labels);
  const isForOthers = (binding: KubeObject): boolean =>
    objectsAt(binding, ['subjects']).some(
      ({ namespace, name }) =>
        !accountNamespaces.includes(namespace as string) ||
        (!binding.metadata.labels?.[REVISION_LABEL] && name !== inventoryNameOf(bundleName)),
    );
  const others = new Set(bindings.filter(isForOthers).map(idOf));
  return [...roles, ...bindings].filter((object) => isOfRelease(object) && !others.has(idOf(object)));
}
