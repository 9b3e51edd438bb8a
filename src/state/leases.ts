import { randomBytes } from 'node:crypto';
import os from 'node:os';
import { tolerate } from '../kube/api-error.ts';
import type { Address, Client, Collection } from '../kube/client.ts';
import { LEASES } from '../kube/resources.ts';
import type { RestoreDetector } from '../kube/restore-detector.ts';
import { isObject, parseJson, textAt } from '../util/json.ts';
import { inventoryNameOf, PREFIX, STATE_LABEL } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import type { Vote } from '../policy/selection.ts';
import { LEASE_MS, type LeaseRecord } from './members.ts';
import type { StateLocation } from './store.ts';
import * as clock from '../util/clock.ts';

const REVISION = `${PREFIX}revision`;
const VERSION = `${PREFIX}version`;
const ALLOW_DOWNGRADE = `${PREFIX}allow-downgrade`;
const PAUSES = `${PREFIX}pauses`;
const STORAGE = `${PREFIX}storage-versions`;

/** The host's name tells people which pod it is; the rest tells two processes on one host apart. */
export function newInstanceId(): string {
  const host = os
    .hostname()
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 63)
    .replace(/^-/, '');
  return `${host || 'instance'}-${randomBytes(3).toString('hex')}`;
}

/** The Leases of a bundle's running instances. */
export class Leases {
  readonly collection: Collection;
  private readonly client: Client;
  private readonly location: StateLocation;
  private readonly prefix: string;
  private readonly restores: RestoreDetector;
  /** Of our own Lease, as the last renewal left it. */
  private resourceVersion: string | undefined;

  constructor(client: Client, location: StateLocation, restores: RestoreDetector) {
    this.restores = restores;
    this.client = client;
    this.location = location;
    this.prefix = `${inventoryNameOf(location.name)}.`;
    this.collection = {
      resource: LEASES,
      namespace: location.stateNamespace,
      labelSelector: `${STATE_LABEL}=${location.name}`,
    };
  }

  get hasOwn(): boolean {
    return this.resourceVersion !== undefined;
  }

  recordOf({ metadata, spec }: KubeObject): LeaseRecord {
    const annotations = metadata.annotations ?? {};
    return {
      id: metadata.name.slice(this.prefix.length),
      revision: annotations[REVISION] ?? '',
      version: annotations[VERSION] || undefined,
      allowDowngrade: annotations[ALLOW_DOWNGRADE] === 'true',
      joinedAt: metadata.creationTimestamp,
      stamp: metadata.resourceVersion ?? '',
      renewedAt: textAt(spec, ['renewTime']),
      storage: parseStorage(annotations[STORAGE]),
      pauses: annotations[PAUSES] ?? '',
    };
  }

  async list(): Promise<LeaseRecord[]> {
    return (await this.client.list(this.collection)).items.map((lease) => this.recordOf(lease));
  }

  async renew(vote: Vote, { storage, pauses }: Pick<LeaseRecord, 'storage' | 'pauses'>): Promise<LeaseRecord> {
    const address = this.addressOf(vote.id);
    const lease = {
      apiVersion: LEASES.apiVersion,
      kind: LEASES.kind,
      metadata: {
        name: address.name,
        labels: { [STATE_LABEL]: this.location.name },
        annotations: {
          [REVISION]: vote.revision,
          [VERSION]: vote.version ?? '',
          [ALLOW_DOWNGRADE]: String(vote.allowDowngrade),
          [STORAGE]: JSON.stringify(storage),
          [PAUSES]: pauses,
        },
      },
      spec: {
        holderIdentity: vote.id,
        leaseDurationSeconds: LEASE_MS / 1000,
        renewTime: clock.wallTime().toISOString().replace('Z', '000Z'),
      },
    };
    const { resourceVersion } = this;
    const compare = this.restores.compareWithWrite();
    // A patch cannot create, so a renewal that is still on its way at exit does not bring the Lease back.
    const asLeft = { ...lease, metadata: { ...lease.metadata, resourceVersion } };
    const patched = this.hasOwn ? await this.client.patch(address, asLeft).catch(tolerate(404, 409)) : undefined;
    const renewed = patched ?? (await this.client.apply(address, lease));
    // A Lease that is not as we left it may come from a backup.
    if (this.hasOwn && !patched) this.restores.relistAll();
    else compare(renewed.metadata.resourceVersion);
    this.resourceVersion = renewed.metadata.resourceVersion;
    return this.recordOf(renewed);
  }

  /** With a stamp, only if the Lease has not been renewed since. */
  async remove({ id, stamp }: { id: string; stamp?: string }): Promise<void> {
    const address = this.addressOf(id);
    await this.client.delete(address, { ...LEASES, metadata: { name: address.name, resourceVersion: stamp } });
  }

  private addressOf(id: string): Address {
    return { resource: LEASES, namespace: this.location.stateNamespace, name: this.prefix + id };
  }
}

function parseStorage(text = '{}'): LeaseRecord['storage'] {
  try {
    const storage = parseJson(text);
    return isObject(storage) ? (storage as LeaseRecord['storage']) : {};
  } catch {
    return {};
  }
}
