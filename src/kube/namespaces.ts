import { EventEmitter } from 'node:events';
import { ClusterError, messageOf } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import { labelsOfNamespace, type Labels } from '../model/selector.ts';
import type { Logger } from '../observe/log.ts';
import { remember, scopeOf, type Scope } from '../util/async.ts';
import { isEqual } from '../util/json.ts';
import type { Client } from './client.ts';
import { listAndWatch, type EventHandler, type Watching } from './informer.ts';
import { NAMESPACES } from './resources.ts';

/** The labels of those that are not terminating. */
export function activeAmong(namespaces: readonly KubeObject[]): Map<string, Labels> {
  const active = namespaces.filter(({ metadata }) => !metadata.deletionTimestamp);
  return new Map(active.map(({ metadata }) => [metadata.name, labelsOfNamespace(metadata)]));
}

/** The cluster's namespaces, from one list and at most one watch, however many selectors there are. */
export class Namespaces extends EventEmitter<{ change: [] }> {
  /** Of those that are not terminating. Undefined until a whole list has been read. */
  labels: Map<string, Labels> | undefined;
  /** False while the watch may miss changes. */
  isCurrent = true;
  private readonly client: Client;
  private readonly logger: Logger;
  private readonly watching: () => Watching | undefined;
  private readonly versions = new Map<string, number>();
  private readonly opening = new Map<string, Promise<void>>();
  private scope: Scope | undefined;

  constructor(client: Client, logger: Logger, watching: () => Watching | undefined) {
    super();
    this.client = client;
    this.logger = logger;
    this.watching = watching;
  }

  open(): Promise<void> {
    return remember(this.opening, '', () => this.list());
  }

  close(): void {
    this.scope?.end();
    this.opening.clear();
    this.labels = undefined;
  }

  /** Takes in what a request has shown of a namespace, unless something later is known. */
  note(name: string, live: KubeObject | undefined): void {
    const { labels, versions } = this;
    const version = Number(live?.metadata.resourceVersion);
    if (!labels || version < (versions.get(name) ?? 0)) return;
    const before = labels.get(name);
    if (live) versions.set(name, version);
    else versions.delete(name);
    if (live && !live.metadata.deletionTimestamp) labels.set(name, labelsOfNamespace(live.metadata));
    else labels.delete(name);
    if (!isEqual(before, labels.get(name))) this.emit('change');
  }

  /** Asks the server about one. */
  async refresh(name: string): Promise<void> {
    const known = this.versions.get(name);
    const live = await this.client.get({ resource: NAMESPACES, name }, 'metadata');
    // A 404 has no version, and the watch may have brought a new namespace of that name meanwhile.
    if (live || this.versions.get(name) === known) this.note(name, live);
  }

  private async list(): Promise<void> {
    this.scope?.end();
    const { signal } = (this.scope = scopeOf(this.client.options.signal));
    const client = this.client.with({ signal });
    const collection = { resource: NAMESPACES };
    const { items, resourceVersion } = await client.list(collection, 'metadata').catch((cause: unknown) => {
      if (!(cause instanceof ClusterError)) throw cause;
      const error = new ClusterError(cause.errorClass, `cannot list the namespaces: ${messageOf(cause)}`, { cause });
      throw Object.assign(error, { retryAfterMs: cause.retryAfterMs });
    });
    this.fill(items);
    const watching = this.watching();
    const handler: EventHandler = {
      onList: (all) => this.fill(all),
      onChange: (live, isGone) => {
        const { name, resourceVersion: version } = live.metadata;
        if (!(Number(version) < (this.versions.get(name) ?? 0))) this.note(name, isGone ? undefined : live);
      },
      onLost: () => (this.isCurrent = false),
    };
    if (watching) void listAndWatch(client, collection, handler, { ...watching, logger: this.logger, resourceVersion });
  }

  private fill(all: KubeObject[]): void {
    this.labels = activeAmong(all);
    this.versions.clear();
    for (const { metadata } of all) this.versions.set(metadata.name, Number(metadata.resourceVersion));
    this.isCurrent = true;
    this.emit('change');
  }
}
