import { randomBytes } from 'node:crypto';
import os from 'node:os';
import { tolerate } from '../kube/api-error.ts';
import type { Address, Client, Collection } from '../kube/client.ts';
import { LEASES } from '../kube/resources.ts';
import { isObject, parseJson, textAt } from '../model/json.ts';
import { inventoryNameOf, PREFIX, STATE_LABEL } from '../model/names.ts';
import type { KubeObject } from '../model/object.ts';
import type { Vote } from '../policy/selection.ts';
import { LEASE_MS, type Ballot } from './roster.ts';
import type { Home } from './store.ts';

const REVISION = `${PREFIX}revision`;
const VERSION = `${PREFIX}version`;
const ALLOW_DOWNGRADE = `${PREFIX}allow-downgrade`;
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
  private readonly home: Home;
  private readonly prefix: string;
  hasOwn = false;

  constructor(client: Client, home: Home) {
    this.client = client;
    this.home = home;
    this.prefix = `${inventoryNameOf(home.name)}.`;
    this.collection = {
      resource: LEASES,
      namespace: home.stateNamespace,
      labelSelector: `${STATE_LABEL}=${home.name}`,
    };
  }

  ballotOf({ metadata, spec }: KubeObject): Ballot {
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
    };
  }

  async list(): Promise<Ballot[]> {
    return (await this.client.list(this.collection)).items.map((lease) => this.ballotOf(lease));
  }

  async renew(vote: Vote, storage: Ballot['storage']): Promise<Ballot> {
    const address = this.addressOf(vote.id);
    const lease = {
      apiVersion: LEASES.apiVersion,
      kind: LEASES.kind,
      metadata: {
        name: address.name,
        labels: { [STATE_LABEL]: this.home.name },
        annotations: {
          [REVISION]: vote.revision,
          [VERSION]: vote.version ?? '',
          [ALLOW_DOWNGRADE]: String(vote.allowDowngrade),
          [STORAGE]: JSON.stringify(storage),
        },
      },
      spec: {
        holderIdentity: vote.id,
        leaseDurationSeconds: LEASE_MS / 1000,
        renewTime: new Date().toISOString().replace('Z', '000Z'),
      },
    };
    // A patch cannot create, so a renewal that is still on its way at exit does not bring the Lease back.
    const renewed = this.hasOwn ? await this.client.patch(address, lease).catch(tolerate(404)) : undefined;
    const ballot = this.ballotOf(renewed ?? (await this.client.apply(address, lease)));
    this.hasOwn = true;
    return ballot;
  }

  /** With a stamp, only if the Lease has not been renewed since. */
  async remove({ id, stamp }: { id: string; stamp?: string }): Promise<void> {
    const address = this.addressOf(id);
    await this.client.delete(address, { ...LEASES, metadata: { name: address.name, resourceVersion: stamp } });
  }

  private addressOf(id: string): Address {
    return { resource: LEASES, namespace: this.home.stateNamespace, name: this.prefix + id };
  }
}

function parseStorage(text = '{}'): Ballot['storage'] {
  try {
    const storage = parseJson(text);
    return isObject(storage) ? (storage as Ballot['storage']) : {};
  } catch {
    return {};
  }
}
