import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { hasCode, isStale, tolerate } from '../kube/api-error.ts';
import { preconditionsOf, type Address, type Client } from '../kube/client.ts';
import { SECRETS } from '../kube/resources.ts';
import { ClusterError, messageOf, retryAfterMsOf } from '../model/errors.ts';
import type { HistoryRecord } from '../model/history.ts';
import { managerOf, PRUNE, replacedValuesNameOf, STATE_LABEL } from '../model/names.ts';
import { describe, referenceTo, type KubeObject } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import { redactMessage } from '../observe/redact.ts';
import { managersOf } from '../policy/fields/ownership.ts';
import { stripForRecreate } from '../policy/history/undo.ts';
import { allowanceFor, MAX_BYTES, recordOf, replacedPaths, smallValuesOf } from '../policy/history/replaced-values.ts';
import { withReplaced, withValues, type Replaced } from '../policy/history/replaced-values.ts';
import * as clock from '../util/clock.ts';
import { isEmpty, isObject, textAt, type JsonObject, type Path } from '../util/json.ts';
import { quote } from '../util/text.ts';
import type { StateLocation } from './store.ts';

/** The Secret as it is stored. docs/reference/stored-formats.md describes it. */
const FORMAT = '1';
const SUFFIX = '.json.gz';
// Each lost race means that another instance has written.
const MAX_RACES = 10;
const MAX_MANAGER = 200;

/** A write that may take values out of a Secret. */
export interface Replacement {
  type: Replaced['type'];
  live: KubeObject;
  /** What it will be. Undefined if it is deleted for good. */
  next: KubeObject | undefined;
  /** Its manifest, if that is known. */
  shipped?: KubeObject;
  /** Whoever edits a mandatory Secret must not be able to prevent its repair, so what is too large is given up. */
  isMandatory?: boolean;
}

interface Stored {
  object: KubeObject | undefined;
  all: readonly Replaced[];
}

interface Addition {
  added: Replaced;
  allowance: number;
}

interface Saved {
  all: readonly Replaced[];
  /** For each addition, what has its values. Undefined if there was no room. */
  kept: (Replaced | undefined)[];
}

/** The values that were replaced in a bundle's Secrets, in one Secret that changes only by compare-and-swap. */
export class ReplacedValues {
  readonly description: string;
  /** Hears of each replacement that has happened. */
  onReplaced: (record: HistoryRecord) => void = () => {};
  private readonly client: Client;
  private readonly bundleName: string;
  private readonly address: Address;
  private readonly logger: Logger;
  private written: Stored | undefined;
  private gathering: { additions: Addition[]; saved: Promise<Saved> } | undefined;
  private saving: Promise<unknown> = Promise.resolve();

  constructor(client: Client, { name, stateNamespace }: StateLocation, logger: Logger) {
    this.client = client;
    this.bundleName = name;
    this.address = { resource: SECRETS, namespace: stateNamespace, name: replacedValuesNameOf(name) };
    this.description = `the Secret ${stateNamespace}/${this.address.name}`;
    this.logger = logger;
  }

  /** Oldest first. What is damaged is left out, and left in place. */
  async read(): Promise<Stored> {
    const object = await this.client.get(this.address);
    if (!object) return { object, all: [] };
    const format = atob(textAt(object.data, ['format']) ?? '');
    if (object.metadata.labels?.[STATE_LABEL] === undefined && format !== FORMAT)
      throw new ClusterError('terminal', 'it exists, and is not one of kube-ensure');
    if (format !== FORMAT && /^[1-9]\d*$/.test(format))
      throw new ClusterError('terminal', `it is in format ${quote(format)}, and this release reads format ${FORMAT}`);
    const all = Object.entries(object.data ?? {}).flatMap(([key, text]) => decode(key, text as string));
    return { object, all: all.sort((left, right) => Date.parse(left.time) - Date.parse(right.time)) };
  }

  /** Saves the values that `write` takes out, and only then calls it. Throws if they cannot be saved. */
  async before<T extends KubeObject | void>(replacement: Replacement, write: () => Promise<T>): Promise<T> {
    if (this.client.options.dryRun) {
      // The other way round, so that an account that may only read is told that first.
      const written = await write();
      await this.save({ ...replacement, next: written ?? replacement.next });
      return written;
    }
    const { live } = replacement;
    let kept = await this.save(replacement);
    const written = await write();
    if (written && String(this.pathsOf(live, written)) !== String(this.pathsOf(live, replacement.next))) {
      // Admission has changed something else. The write is done, so a failure is only worth a warning.
      kept = await this.save({ ...replacement, next: written }).catch((error: unknown) => {
        this.logger.warn({}, `${describe(referenceTo(live))}: ${messageOf(error)}`);
        return kept;
      });
    }
    if (kept) this.onReplaced(recordOf(kept, live.metadata.namespace!));
    return written;
  }

  /** Undefined if no value goes. */
  async save({ type, live, next, shipped, isMandatory }: Replacement): Promise<Replaced | undefined> {
    const paths = this.pathsOf(live, next);
    if (paths.length === 0) return undefined;
    const added: Replaced = {
      id: randomBytes(6).toString('hex'),
      time: clock.wallTime().toISOString(),
      type,
      name: live.metadata.name,
      namespaces: [live.metadata.namespace!],
      manager: managersOf(live, paths, managerOf(this.bundleName)).join(', ').slice(0, MAX_MANAGER),
      ...(next
        ? { content: withValues({}, live, paths) }
        : {
            content: JSON.parse(JSON.stringify(stripForRecreate(live, this.bundleName))) as JsonObject,
            isWhole: true,
          }),
    };
    const allowance = allowanceFor(shipped);
    let kept = await this.add({ added, allowance });
    if (!kept && isMandatory) {
      kept = await this.add({ added: { ...added, content: smallValuesOf(added.content) }, allowance });
      const message = 'it is mandatory, so values that are too large to keep are replaced all the same';
      this.logger.warn({}, `${describe(referenceTo(live))}: ${message}`);
    }
    if (kept) return kept;
    throw new ClusterError(
      'terminal',
      `the values that would go are too large to keep in ${this.description}, so it is not written: ` +
        'back it up and delete it, or pass --no-history to keep none',
    );
  }

  /** `remove` leaves it, as it may have the only copy of a value. */
  async warnIfLeft(): Promise<void> {
    if (!(await this.client.get(this.address, 'metadata').catch(tolerate(403)))) return;
    const { namespace, name } = this.address;
    const wayOut = `once you need none of them, run \`kubectl -n ${namespace} delete secret ${name}\``;
    this.logger.warn({}, `${this.description} stays, with the values of replaced and pruned Secrets: ${wayOut}`);
  }

  private pathsOf(live: KubeObject, next: KubeObject | undefined): Path[] {
    return replacedPaths(live, next, managerOf(this.bundleName));
  }

  /** All that arrive during one write share the next. */
  private async add(addition: Addition): Promise<Replaced | undefined> {
    if (!this.gathering) {
      const additions: Addition[] = [];
      const saved = this.saving.then(clock.nextTurn).then(() => {
        this.gathering = undefined;
        return this.addAll(additions);
      });
      this.gathering = { additions, saved };
      this.saving = saved.catch(() => undefined);
    }
    const index = this.gathering.additions.push(addition) - 1;
    const saved = await this.gathering.saved.catch((error: unknown) => this.fail(error));
    const kept = saved.kept[index];
    // Later ones of the same write may have pushed it out.
    return !kept || saved.all.some(({ id }) => id === kept.id) ? kept : this.add(addition);
  }

  private async addAll(additions: Addition[]): Promise<Saved> {
    for (let races = 1; ; races += 1) {
      const remembered = this.written;
      this.written = undefined;
      const stored = remembered ?? (await this.read());
      let { all, object } = stored;
      const kept = additions.map(({ added, allowance }) => {
        const result = withReplaced(all, added, allowance);
        all = result?.all ?? all;
        return result?.kept;
      });
      // Only a write proves that what is remembered is still there.
      if (all === stored.all && remembered) continue;
      try {
        if (all !== stored.all) object = await this.write(stored, all);
      } catch (error) {
        if (races < MAX_RACES && (isStale(error) || (object && hasCode(error, 404)))) continue;
        // A first plan has no state namespace yet.
        if (!this.client.options.dryRun || !hasCode(error, 404)) throw error;
      }
      if (!this.client.options.dryRun) this.written = { object, all };
      return { all, kept };
    }
  }

  /** Sends only the keys that change. */
  private write({ object, all: before }: Stored, after: readonly Replaced[]): Promise<KubeObject> {
    const data: JsonObject = { format: btoa(FORMAT) };
    for (const { id } of before.filter((one) => !after.includes(one))) data[id + SUFFIX] = null;
    for (const { id, ...rest } of after.filter((one) => !before.includes(one)))
      data[id + SUFFIX] = gzipSync(JSON.stringify(rest)).toString('base64');
    if (object) return this.client.patch(this.address, { metadata: preconditionsOf(object), data }, 'metadata');
    // The annotation keeps its Namespace from being pruned.
    const marks = { labels: { [STATE_LABEL]: this.bundleName }, annotations: { [PRUNE]: 'false' } };
    const metadata = { name: this.address.name, ...marks };
    return this.client.applyIfAbsent(this.address, { apiVersion: 'v1', kind: 'Secret', metadata, data });
  }

  /** The server's answer must not pass for one about the Secret that was to be written. */
  private fail(error: unknown): never {
    if (!(error instanceof ClusterError)) throw error;
    const cause = redactMessage(error.message, [{ apiVersion: 'v1', kind: 'Secret', metadata: { name: '' } }]);
    const wayOut = 'mend that, or pass --no-history to keep none';
    const message = `the values that would go cannot be kept in ${this.description}: ${cause}: ${wayOut}`;
    throw Object.assign(new ClusterError(error.errorClass, message), { retryAfterMs: retryAfterMsOf(error) });
  }
}

function decode(key: string, text: string): Replaced[] {
  try {
    const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_BYTES }).toString();
    const one = { ...(JSON.parse(json) as Replaced), id: key.slice(0, -SUFFIX.length) };
    const isValid =
      key.endsWith(SUFFIX) &&
      [one.time, one.name, one.manager, ...one.namespaces].every((value) => typeof value === 'string') &&
      Array.isArray(one.namespaces) &&
      !isEmpty(one.namespaces) &&
      !Number.isNaN(Date.parse(one.time)) &&
      ['overwritten', 'pruned', 'deleted'].includes(one.type) &&
      isObject(one.content);
    return isValid ? [one] : [];
  } catch {
    return [];
  }
}
