import pLimit from 'p-limit';
import { hasCode, isStale, tolerate } from '../kube/api-error.ts';
import type { Client, Resource } from '../kube/client.ts';
import { retry } from '../kube/retry.ts';
import { ClusterError, messageOf } from '../model/errors.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import { countOf } from '../util/text.ts';
import type { Progress } from '../observe/meter.ts';
import { redactMessage } from '../observe/redact.ts';
import { withVersionsReplaced } from '../policy/storage.ts';

interface RewriteOptions {
  /** `all` stores every object anew. `managed-fields` touches only those whose entries name a version that goes. */
  scope: 'all' | 'managed-fields';
  isKeptVersion: (apiVersion: string) => boolean;
  concurrency: number;
  onRewritten?: (progress: Progress) => void;
}

// Enough for conflicts on a busy object, or a transient error. A lasting refusal is for the caller to report.
const MAX_TRIES = 6;
// Past this many, the cause is not in single objects.
const MAX_FAILURES = 100;

/** Rewrites a resource's objects a page at a time, and gives their number. Throws if any one of them fails. */
export async function rewriteObjects(client: Client, resource: Resource, options: RewriteOptions): Promise<number> {
  const limit = pLimit(options.concurrency);
  const failures: string[] = [];
  let [listed, done] = [0, 0];
  let previousPage: Promise<unknown> = Promise.resolve();

  try {
    for await (const { items, remaining } of client.pages({ resource }, { part: 'metadata', anyAge: true })) {
      listed += items.length;
      const total = listed + remaining;
      const page = limit.map(items, async (object) => {
        try {
          if (failures.length >= MAX_FAILURES || !(await rewrite(client, resource, object, options))) return;
          options.onRewritten?.({ activity: `migrating ${resource.plural}`, done: ++done, total });
        } catch (error) {
          failures.push(`${describe(referenceTo(object))}: ${redactMessage(messageOf(error), [object])}`);
        }
      });
      // The next page is fetched while this one is written, and no more than that is held.
      await previousPage;
      previousPage = page;
      if (failures.length >= MAX_FAILURES) break;
    }
  } finally {
    await previousPage;
  }
  client.options.signal.throwIfAborted();
  if (failures.length === 0) return done;
  const others = failures.length > 1 ? ` (and ${countOf(failures.length - 1, 'other')})` : '';
  throw new ClusterError('terminal', `cannot migrate ${failures[0]}${others}`);
}

async function rewrite(
  client: Client,
  resource: Resource,
  listed: KubeObject,
  options: RewriteOptions,
): Promise<boolean> {
  const address = { resource, namespace: listed.metadata.namespace, name: listed.metadata.name };
  let object: KubeObject | undefined = listed;
  let tries = 0;

  async function attempt(): Promise<boolean> {
    if (tries++ > 0) object = await client.get(address, 'metadata');
    if (!object) return false;
    const { managedFields = [], resourceVersion } = object.metadata;
    const mended = withVersionsReplaced(managedFields, options.isKeptVersion, resource.apiVersion);
    if (!mended && options.scope === 'managed-fields') return false;
    // An empty patch changes nothing, so it can lose no write; the server still stores the object anew.
    const patch = mended
      ? [
          { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
          { op: 'replace', path: '/metadata/managedFields', value: mended },
        ]
      : {};
    return (await client.patch(address, patch, 'metadata').catch(tolerateDeleted)) !== undefined;
  }

  const shouldRetry = (error: unknown): boolean =>
    isStale(error) ? tries < 4 * MAX_TRIES : (error as ClusterError).errorClass === 'transient' && tries < MAX_TRIES;
  return retry(attempt, { signal: client.options.signal, shouldRetry });
}

/** An object that is gone needs nothing. A resource that is gone is another matter: its objects may all be there. */
function tolerateDeleted(error: unknown): undefined {
  if (hasCode(error, 404) && (error.unknownResource || error.missingNamespace)) throw error;
  return tolerate(404)(error);
}
