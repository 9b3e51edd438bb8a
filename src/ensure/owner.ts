import { singleFlight } from '../util/async.ts';
import { ClusterError, InputError } from '../model/errors.ts';
import type { OwnerReference } from '../model/object.ts';
import { quote } from '../util/text.ts';
import type { Connection } from './connection.ts';
import * as clock from '../util/clock.ts';

export interface OwnerName {
  kind: string;
  namespace: string;
  name: string;
}

export function parseOwner(text: string): OwnerName {
  const [, kind, namespace = '', name] = /^([A-Za-z][-\w.]*)\/(?:([-a-z\d]*)\/)?([^/%\s]+)$/.exec(text) ?? [];
  if (kind && name && !/^\.\.?$/.test(name)) return { kind, namespace, name };
  throw new InputError(`the owner ${quote(text)} is not KIND/NAMESPACE/NAME, like Deployment/kube-system/my-driver`);
}

/** The object named by `--owner`. */
export class Owner {
  /** As last seen alive. */
  known: { reference: OwnerReference; namespace: string } | undefined;
  readonly text: string;
  private readonly wanted: OwnerName;
  private readonly connection: Connection;
  private kind: Awaited<ReturnType<Connection['discovery']['findByName']>>;
  private exists = false;
  private readAt = -Infinity;
  private readonly read = singleFlight(() => this.fetch());

  constructor(text: string, connection: Connection) {
    this.text = text;
    this.wanted = parseOwner(text);
    this.connection = connection;
  }

  /** What is created for an owner that is gone would be collected at once, again and again. */
  async existsSince(time: number): Promise<boolean> {
    while (this.readAt < time) await this.read();
    return this.exists;
  }

  async require(): Promise<void> {
    if (await this.existsSince(clock.now())) return;
    throw new ClusterError('terminal', `the owner ${this.text} does not exist: create it first, or correct --owner`);
  }

  private async fetch(): Promise<void> {
    const { client, discovery } = this.connection;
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
