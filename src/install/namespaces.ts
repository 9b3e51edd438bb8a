import type { Connected } from '../commands/installed.ts';
import { namespacesFor } from '../deploy/namespaces.ts';
import { tolerate } from '../kube/api-error.ts';
import { NAMESPACES } from '../kube/resources.ts';
import type { Bundle } from '../model/bundle.ts';
import { ClusterError, isRetryable, messageOf } from '../model/errors.ts';
import { PLACEHOLDER, STATE_LABEL, SWITCH } from '../model/names.ts';
import { describe, groupKindOf, isNamespace, referenceTo, type KubeObject } from '../model/object.ts';
import * as clock from '../util/clock.ts';
import { discard, explain, INSTALL_MANAGER } from './own-objects.ts';

/** The namespaces that `install` creates, and `uninstall` deletes if nothing else is in them. */

/** The control plane puts these into every namespace, and Events are only about other objects. */
const ALWAYS_THERE =
  /^(Event(\.events\.k8s\.io)?\/|ServiceAccount\/(default|builder|deployer)$|ConfigMap\/(kube-root-ca\.crt|openshift-service-ca\.crt|istio-ca-root-cert)$|RoleBinding\.\S+\/system:(deployers|image-builders|image-pullers)$)/;
const COLLECTION_MS = 15_000;

/** Those of the objects' namespaces that do not exist. It waits for one that is terminating. */
export async function findMissing(
  { connection, signal }: Connected,
  objects: readonly KubeObject[],
  bundle: Bundle,
  hostNetwork: boolean,
): Promise<KubeObject[]> {
  const isMissing = async (name: string): Promise<boolean> => {
    // Whoever may not look will hear of it from the first write.
    const live = await connection.client
      .get({ resource: NAMESPACES, name }, 'metadata')
      .then((it) => it ?? null, tolerate(403));
    if (live?.metadata.deletionTimestamp) throw new ClusterError('waiting', `the namespace ${name} is terminating`);
    return live === null;
  };
  const needed = namespacesFor(objects, bundle);
  const areMissing = await Promise.all(
    needed.map(({ metadata }) => connection.retry(() => isMissing(metadata.name), signal, isRetryable)),
  );
  return needed
    .filter((_namespace, at) => areMissing[at])
    .map((namespace) => {
      const { name } = namespace.metadata;
      if (isDeclared(namespace, bundle)) return namespace;
      const level = hostNetwork && { 'pod-security.kubernetes.io/enforce': 'privileged' };
      const labels = name === bundle.stateNamespace ? { [STATE_LABEL]: bundle.name, ...level } : undefined;
      return { ...namespace, metadata: { name, labels, annotations: { [PLACEHOLDER]: bundle.name } } };
    });
}

export const isDeclared = ({ metadata }: KubeObject, { manifests }: Bundle): boolean =>
  manifests.some((manifest) => isNamespace(manifest) && manifest.name === metadata.name && manifest.mode !== 'patch');

/** One that somebody has created meanwhile stays as it is. */
export async function create(
  { connection, retry }: Connected,
  namespace: KubeObject,
  { dryRun = false } = {},
): Promise<void> {
  const client = connection.client.with({ dryRun, fieldManager: INSTALL_MANAGER });
  const address = { resource: NAMESPACES, name: namespace.metadata.name };
  await retry(() => client.applyIfAbsent(address, namespace).catch(tolerate(409))).catch(explain('create', namespace));
}

/** Those that `install` created, unless a bundle has taken them over since. */
export async function findCreated(
  { connection: { client }, retry }: Connected,
  bundleName: string,
): Promise<KubeObject[]> {
  const { items = [] } =
    (await retry(() => client.list({ resource: NAMESPACES }, 'metadata')).catch(tolerate(403))) ?? {};
  return items.filter(
    ({ metadata: { annotations = {}, deletionTimestamp, managedFields = [] } }) =>
      annotations[PLACEHOLDER] === bundleName &&
      annotations[SWITCH] === undefined &&
      !deletionTimestamp &&
      managedFields.some(({ manager }) => manager === INSTALL_MANAGER),
  );
}

/** Gives the reason if it stays. */
export async function deleteIfEmpty(connected: Connected, namespace: KubeObject): Promise<string | undefined> {
  const {
    connection: { client, discovery },
    signal,
  } = connected;
  const isOther = (object: KubeObject): boolean =>
    !object.metadata.deletionTimestamp && !ALWAYS_THERE.test(`${groupKindOf(object)}/${object.metadata.name}`);
  try {
    // Endpoints mean nothing without their Service, and to list them gives a warning.
    const resources = (await discovery.listable()).filter(({ namespaced, kind }) => namespaced && kind !== 'Endpoints');
    // What the pruned objects owned takes a moment to go.
    for (const endAt = clock.now() + COLLECTION_MS; ; await clock.sleep(500, signal)) {
      const lists = await Promise.all(
        resources.map((resource) => client.list({ resource, namespace: namespace.metadata.name }, 'metadata')),
      );
      const others = lists.flatMap(({ items }) => items).filter(isOther);
      const lasting = others.find((object) => !object.metadata.ownerReferences || clock.now() > endAt);
      if (lasting) return `it has ${describe(referenceTo(lasting))} in it`;
      if (others.length === 0) break;
    }
    await discard(connected, namespace);
    return undefined;
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    return `it may have other objects in it: ${messageOf(error)}`;
  }
}
