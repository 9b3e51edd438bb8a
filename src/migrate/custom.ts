import type { Client } from '../kube/client.ts';
import type { Discovery } from '../kube/discovery.ts';
import { CRDS } from '../kube/resources.ts';
import { definitionOf, servedApiVersion, storageHashOf, type Definition } from '../model/crd.ts';
import { formatDuration } from '../model/duration.ts';
import { ClusterError } from '../model/errors.ts';
import { versionOf, type KubeObject } from '../model/object.ts';
import { countOf } from '../util/text.ts';
import type { Logger } from '../observe/log.ts';
import type { Progress } from '../observe/meter.ts';
import { checkNoLoss, resourceOf } from './loss.ts';
import { rewriteObjects } from './rewrite.ts';
import * as clock from '../util/clock.ts';

export interface MigrationContext {
  client: Client;
  discovery: Discovery;
  logger: Logger;
  concurrency: number;
  settleMs: number;
  onRewritten?: (progress: Progress) => void;
}

interface CrdMigration {
  /** The versions that are about to be removed. */
  dropping: readonly string[];
  /** Rewrite even if `storedVersions` says that there is no need. */
  always?: boolean;
  /** Returns once every API server that matters shows this storage version hash. */
  awaitAgreement(hash: string): Promise<void>;
}

/** Whether this API server's discovery shows the CRD's storage version. */
export async function showsStorageVersion(discovery: Discovery, definition: Definition): Promise<boolean> {
  const apiVersion = servedApiVersion(definition);
  if (!apiVersion) return true;
  // Discovery has no hash for a storage version that is not served.
  const expected = definition.storage?.served ? storageHashOf(definition) : undefined;
  const matches = async (): Promise<boolean> => {
    const resource = await discovery.find({ apiVersion, kind: definition.kind });
    return resource?.plural === definition.plural && resource.storageVersionHash === expected;
  };
  if (await matches()) return true;
  for (const { name } of definition.versions) discovery.forget(`${definition.group}/${name}`);
  return matches();
}

/**
 * Stores every object of a CRD in its storage version, and then trims `storedVersions`. It keeps no record of its own:
 * the trim comes last, so after a crash it simply starts over. Gives the number of objects rewritten.
 */
export async function migrateCrd(context: MigrationContext, crd: KubeObject, migration: CrdMigration): Promise<number> {
  const { client, logger, settleMs } = context;
  const { name } = crd.metadata;
  const definition = definitionOf(crd);
  const storage = definition.storage?.name ?? '';
  const isMixed = definition.storedVersions.some((version) => version !== storage);

  if (isMixed) {
    await migration.awaitAgreement(storageHashOf(definition));
    // A write that began before the change can still be stored in the old version, until it times out.
    logger.info(
      {},
      `${name}: waiting ${formatDuration(settleMs)} for writes in flight, before migrating to ${storage}`,
    );
    await clock.sleep(settleMs, client.options.signal);
    await readUnchanged(client, crd);
    await checkNoLoss(client, crd, crd);
  }
  const count = await rewriteIn(
    context,
    definition,
    isMixed || migration.always ? 'all' : 'managed-fields',
    migration.dropping,
  );
  if (isMixed) await migration.awaitAgreement(storageHashOf(definition));
  const current = await readUnchanged(client, crd);
  if (isMixed) {
    await client.patchAsRead({ resource: CRDS, name, subresource: 'status' }, current, {
      status: { storedVersions: [storage] },
    });
    logger.info({}, `${name}: migrated ${countOf(count, 'object')} to ${storage}`);
  }
  return count;
}

/** Mends the entries that a client of a dropped version left between the migration and the drop. */
export function mendManagedFields(context: MigrationContext, crd: KubeObject): Promise<number> {
  return rewriteIn(context, definitionOf(crd), 'managed-fields', []);
}

async function rewriteIn(
  { client, concurrency, onRewritten }: MigrationContext,
  definition: Definition,
  scope: 'all' | 'managed-fields',
  dropping: readonly string[],
): Promise<number> {
  const versions = definition.versions.filter(({ name }) => !dropping.includes(name));
  const apiVersion = servedApiVersion({ ...definition, versions });
  if (!apiVersion) throw new ClusterError('terminal', 'it serves no version through which to migrate its objects');
  const isKeptVersion = (used: string): boolean => versions.some(({ name }) => name === versionOf(used));
  return rewriteObjects(client, resourceOf(definition, apiVersion), { scope, isKeptVersion, concurrency, onRewritten });
}

/** The generation also reveals a storage version that was changed and changed back. */
async function readUnchanged(client: Client, { metadata }: KubeObject): Promise<KubeObject> {
  const current = await client.get({ resource: CRDS, name: metadata.name });
  if (current?.metadata.uid === metadata.uid && current?.metadata.generation === metadata.generation) return current!;
  throw new ClusterError(
    'terminal',
    'the CRD changed during its migration, so storedVersions is not trimmed: run it again',
  );
}
