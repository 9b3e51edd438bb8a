import { hasCode } from '../../kube/api-error.ts';
import type { InformerCache } from '../../kube/cache.ts';
import { preconditionsOf, type Address, type Client, type Resource } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Tier } from '../../model/bundle.ts';
import { isSecret, keyOf, type KubeObject, type Reference } from '../../model/object.ts';
import type { Target } from '../../policy/fields/target.ts';
import type { Pauses } from '../../state/pauses.ts';
import type { ReplacedValues, Replacement } from '../../state/replaced-values.ts';
import * as clock from '../../util/clock.ts';
import type { JsonObject } from '../../util/json.ts';
import type { Deletion, ObjectClient } from './cluster.ts';
import { predictUnapply } from './prediction.ts';
import { predict, preview, repair } from '../repair.ts';

export interface Api {
  client: Client;
  discovery: Discovery;
  cache: InformerCache;
  /** Throws unless the revision is still selected, by a read that began after the given time. */
  fence: (seenAt: number) => Promise<void>;
  pauses: Pick<Pauses, 'check'>;
  /** Without it, what a write takes out of a Secret is not kept. */
  replacedValues?: Pick<ReplacedValues, 'before' | 'save' | 'read'>;
}

/** One object on the API server. What it reads and writes goes into the informer cache. */
export class ApiObject implements ObjectClient {
  hasWritten = false;
  written: KubeObject | undefined;
  hasPredicted = false;
  seenAt = -Infinity;
  protected readonly address: Address;
  protected readonly reference: Reference & { tier?: Tier };
  private readonly api: Api;
  private hasDeleted = false;

  constructor(api: Api, resource: Resource, reference: Reference) {
    this.api = api;
    this.reference = reference;
    this.address = { resource, namespace: reference.namespace, name: reference.name };
  }

  /** Most objects are found in the cache as they should be, and never need it. */
  protected get client(): Client {
    return this.api.client.with({
      beforeWrite: async () => {
        await this.api.fence(this.seenAt);
        // A recreation that has begun must not leave the object missing for the length of a pause.
        if (!this.hasDeleted) this.api.pauses.check(keyOf(this.reference));
      },
      afterWrite: () => (this.hasWritten = true),
    });
  }

  async cached({ current } = { current: false }): Promise<KubeObject | undefined> {
    const { cache } = this.api;
    if (current && !cache.watching) return undefined;
    const observed = await cache.lookUp(this.address.resource, this.reference).catch((error) => this.fail(error));
    this.seenAt = observed?.seenAt ?? this.seenAt;
    return observed?.live;
  }

  async get(): Promise<KubeObject | undefined> {
    const live = await this.client.get(this.address);
    this.seenAt = clock.now();
    this.api.cache.note(this.address.resource, this.reference, live);
    return live;
  }

  async isTerminating({ metadata }: KubeObject): Promise<boolean> {
    return (await this.client.get(this.address, 'metadata'))?.metadata.uid === metadata.uid;
  }

  create(body: KubeObject): Promise<KubeObject> {
    return this.noted(this.client.applyIfAbsent(this.address, body));
  }

  repair(target: Target, onWritten: () => void): Promise<KubeObject> {
    return this.repairing(target, () => this.noted(repair(this.client, this.address, target, onWritten)));
  }

  patchMetadata(live: KubeObject, metadata: JsonObject): Promise<KubeObject> {
    return this.noted(this.client.patchAsRead(this.address, live, { metadata }));
  }

  unapply(live: KubeObject, content: KubeObject): Promise<KubeObject> {
    const body = { ...content, metadata: { ...content.metadata, ...preconditionsOf(live) } };
    return this.keepingValues(
      () => ({ type: 'pruned', live, next: predictUnapply(live, content, this.client.options.fieldManager!) }),
      () => this.noted(this.client.apply(this.address, body)),
    );
  }

  async delete(live: KubeObject, { replacement, propagation }: Deletion = {}): Promise<void> {
    await this.keepingValues(
      () => (replacement ? this.overwriting(live, replacement) : { type: 'pruned', live, next: undefined }),
      () => this.client.delete(this.address, live, propagation),
    );
    this.hasDeleted = true;
  }

  async saveValues(live: KubeObject, next: KubeObject): Promise<string | undefined> {
    return (await this.api.replacedValues?.save(this.overwriting(live, next)))?.id;
  }

  async savedValues(): Promise<Map<string, JsonObject>> {
    const { all = [] } = (await this.api.replacedValues?.read()) ?? {};
    return new Map(all.map(({ id, content }) => [id, content]));
  }

  previewRepair(target: Target): Promise<KubeObject> {
    return preview(this.client.with({ dryRun: true }), this.address, target);
  }

  async previewCreate(body: KubeObject): Promise<void> {
    const { resource, namespace } = this.address;
    await this.client.with({ dryRun: true }).post({ resource, namespace }, body);
  }

  async previewReplace(body: KubeObject): Promise<void> {
    await this.client.with({ dryRun: true }).replace(this.address, body);
  }

  protected repairing(target: Target, write: () => Promise<KubeObject>): Promise<KubeObject> {
    const { live, desired, ownership } = target;
    // Keys that have no manager get one with the first apply, and the same repair then removes them.
    const losesAll = !live.metadata.managedFields?.length && ownership.mode !== 'patch';
    const next = (): KubeObject => ({ ...predict(target), ...(losesAll && { data: desired.content.data }) });
    return this.keepingValues(() => this.overwriting(live, next(), desired.content), write);
  }

  private overwriting(live: KubeObject, next: KubeObject, shipped = next): Replacement {
    return { type: 'overwritten', live, next, shipped, isMandatory: this.reference.tier === 'mandatory' };
  }

  /** No log has a Secret's values, so they are saved before the write that takes them out. */
  private keepingValues<T extends KubeObject | void>(describe: () => Replacement, write: () => Promise<T>): Promise<T> {
    const { replacedValues } = this.api;
    return replacedValues && isSecret(this.reference) ? replacedValues.before(describe(), write) : write();
  }

  private async noted(write: Promise<KubeObject>): Promise<KubeObject> {
    const written = await write.catch((error: unknown) => this.fail(error));
    if (this.hasWritten) this.api.cache.note(this.address.resource, this.reference, (this.written = written));
    return written;
  }

  private fail(error: unknown): never {
    if (hasCode(error, 404) && error.unknownResource) this.api.discovery.forget(this.address.resource.apiVersion);
    throw error;
  }
}
