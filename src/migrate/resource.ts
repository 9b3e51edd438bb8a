import type { Client, Resource } from '../kube/client.ts';
import { CRDS, STORAGE_VERSIONS } from '../kube/resources.ts';
import { deadlineOf, retry } from '../kube/retry.ts';
import { scopeOf, unlessAborted } from '../util/async.ts';
import { definitionOf } from '../model/crd.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import { objectsAt, textAt } from '../util/json.ts';
import { groupOf, type KubeObject } from '../model/object.ts';
import { quote } from '../util/text.ts';
import { migrateCrd, showsStorageVersion, type MigrationContext } from './custom.ts';
import { rewriteObjects } from './rewrite.ts';

export interface Migrated {
  resource: string;
  migrated: number;
}

/** The `migrate` command. The deadline bounds each wait, but not the rewriting, which takes as long as it takes. */
export async function migrateResource(context: MigrationContext, name: string, deadlineMs: number): Promise<Migrated> {
  const { client, discovery, logger, concurrency, onRewritten } = context;

  async function waitFor<T>(attempt: () => Promise<T>): Promise<T> {
    const { signal, ...scope } = scopeOf(client.options.signal, deadlineOf(deadlineMs, client.transport.server));
    let said = '';
    const onRetry = ({ message }: Error): void =>
      void (said !== message && logger.info({}, `waiting: ${(said = message)}`));
    return retry(() => unlessAborted(attempt(), signal), { signal, onRetry }).finally(() => scope.end());
  }

  const resource = await waitFor(() => discovery.findByName(name));
  if (!resource) throw new InputError(`the server has no resource ${quote(name)}: name it like deployments.apps`);
  const fullName = [resource.plural, groupOf(resource.apiVersion)].filter(Boolean).join('.');

  const crd = fullName.includes('.') ? await waitFor(() => client.get({ resource: CRDS, name: fullName })) : undefined;
  if (crd) {
    const definition = definitionOf(crd);
    const { storage, storedVersions } = definition;
    // Some other tool will drop the old versions, and will not mend the managedFields that name them.
    const dropping = storage?.served ? storedVersions.filter((version) => version !== storage.name) : [];
    const awaitAgreement = (): Promise<void> =>
      waitFor(async () => {
        if (await showsStorageVersion(discovery, definition)) return;
        throw new ClusterError('waiting', 'the server does not show the new storage version yet');
      });
    return {
      resource: fullName,
      migrated: await migrateCrd(context, crd, { dropping, always: true, awaitAgreement }),
    };
  }

  const agreed = await waitFor(() => agreedEncoding(client, resource));
  if (!agreed)
    logger.warn(
      {},
      'the StorageVersion API has no word on this resource: make sure that all API servers run one release',
    );
  const migrated = await rewriteObjects(client, resource, {
    scope: 'all',
    isKeptVersion: () => true,
    concurrency,
    onRewritten,
  });
  const after = await waitFor(() => readStorageVersion(client, resource));
  if (agreed && encodingOf(after) !== encodingOf(agreed)) {
    throw new ClusterError('terminal', "the API servers' encoding version changed during the migration: run it again");
  }
  return { resource: fullName, migrated };
}

function readStorageVersion(client: Client, { apiVersion, plural }: Resource): Promise<KubeObject | undefined> {
  return client.get({ resource: STORAGE_VERSIONS, name: `${groupOf(apiVersion) || 'core'}.${plural}` });
}

/** With the time of the last agreement, which reveals one that broke and was reached again. */
function encodingOf(storageVersion: KubeObject | undefined): string {
  const since = objectsAt(storageVersion, ['status', 'conditions']).map((condition) => condition.lastTransitionTime);
  return JSON.stringify([textAt(storageVersion, ['status', 'commonEncodingVersion']), since]);
}

async function agreedEncoding(client: Client, resource: Resource): Promise<KubeObject | undefined> {
  const storageVersion = await readStorageVersion(client, resource);
  if (!storageVersion || textAt(storageVersion.status, ['commonEncodingVersion'])) return storageVersion;
  const servers = objectsAt(storageVersion.status, ['storageVersions']).map(
    (server) => `${textAt(server, ['apiServerID'])} has ${textAt(server, ['encodingVersion'])}`,
  );
  throw new ClusterError('waiting', `the API servers disagree on the encoding version: ${servers.join(', ')}`);
}
