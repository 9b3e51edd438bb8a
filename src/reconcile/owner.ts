import { singleFlight } from '../util/async.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import type { OwnerReference } from '../model/object.ts';
import { quote } from '../util/text.ts';
import type { Client, Resource } from '../kube/client.ts';
import type { Discovery } from '../kube/discovery.ts';
import { parseOwner, type OwnerName } from '../model/owner.ts';
import * as clock from '../util/clock.ts';

interface Reader {
  client: Client;
  discovery: Discovery;
}

/** The object named by `--owner`. */
export class Owner {
  /** As last seen alive. */
  known: { reference: OwnerReference; namespace: string } | undefined;
  readonly text: string;
  private readonly wanted: OwnerName;
  private readonly reader: Reader;
  private kind: Resource | undefined;
  private exists = false;
  private doubtedAt = -Infinity;
  private readAt = -Infinity;
  private readonly read = singleFlight(() => this.fetch());

  constructor(text: string, reader: Reader) {
    this.text = text;
    this.wanted = parseOwner(text);
    this.reader = reader;
  }

  /** Asked before a write: the garbage collector would delete each object that we create for a deleted owner. */
  async existsSince(time: number): Promise<boolean> {
    while (this.readAt < Math.max(time, this.doubtedAt)) await this.read();
    return this.exists;
  }

  /** Makes the next `existsSince` read the owner again. */
  forget(): void {
    this.doubtedAt = clock.now();
  }

  async require(): Promise<void> {
    if (await this.existsSince(clock.now())) return;
    throw new ClusterError('terminal', `the owner ${this.text} does not exist: create it first, or correct --owner`);
  }

  private async fetch(): Promise<void> {
    const { client, discovery } = this.reader;
    const startedAt = clock.now();
    const resource = (this.kind ??= await discovery.findByName(this.wanted.kind));
    if (!resource) throw new InputError(`the owner ${this.text}: the server has no kind ${quote(this.wanted.kind)}`);
    const namespace = resource.namespaced ? this.wanted.namespace : '';
    if (resource.namespaced && !namespace)
      throw new InputError(`the owner ${this.text} needs a namespace: KIND/NAMESPACE/NAME`);

    const { name } = this.wanted;
    const live = await client.get({ resource, namespace, name }, 'metadata');
    this.exists = live !== undefined && !live.metadata.deletionTimestamp;
    this.readAt = startedAt;
    const { apiVersion, kind } = resource;
    if (this.exists) this.known = { namespace, reference: { apiVersion, kind, name, uid: live!.metadata.uid! } };
  }
}
