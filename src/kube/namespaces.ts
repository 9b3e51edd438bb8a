import { EventEmitter } from 'node:events';
import { ClusterError, messageOf } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import { labelsOfNamespace, type ActiveNamespaces, type Labels } from '../model/selector.ts';
import type { Logger } from '../observe/log.ts';
import { remember, scopeOf, type Scope } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import { isEqual } from '../util/json.ts';
import type { Client } from './client.ts';
import { listAndWatch, type EventHandler, type Watching } from './informer.ts';
import { NAMESPACES } from './resources.ts';

// How long a read is trusted where there is no watch at all.
const UNWATCHED_MS = 10_000;
const MAX_CHANGED = 1000;

export function activeAmong(namespaces: readonly KubeObject[]): Map<string, { uid?: string; labels: Labels }> {
  const active = namespaces.filter(({ metadata }) => !metadata.deletionTimestamp);
  return new Map(
    active.map(({ metadata }) => [metadata.name, { uid: metadata.uid, labels: labelsOfNamespace(metadata) }]),
  );
}

/** The cluster's namespaces, from one list and at most one watch, however many selectors there are. */
export class Namespaces extends EventEmitter<{ change: [] }> {
  private readonly client: Client;
  private readonly logger: Logger;
  private readonly watching: () => Watching | undefined;
  private known: (ReturnType<typeof activeAmong> & { changed: string[] }) | undefined;
  /** Of the last that was seen of each. */
  private readonly lastSeen = new Map<string, { version: number; at: number }>();
  private isWatchLost = false;
  private readonly opening = new Map<string, Promise<void>>();
  private scope: Scope | undefined;

  constructor(client: Client, logger: Logger, watching: () => Watching | undefined) {
    super();
    this.client = client;
    this.logger = logger;
    this.watching = watching;
  }

  /** Undefined until a whole list has been read. */
  get active(): ActiveNamespaces | undefined {
    return this.known;
  }

  open(): Promise<void> {
    return remember(this.opening, '', () => this.list());
  }

  close(): void {
    this.scope?.end();
    this.opening.clear();
    this.known = undefined;
  }

  isCurrent(name: string): boolean {
    return this.watching() ? !this.isWatchLost : clock.now() - (this.lastSeen.get(name)?.at ?? 0) < UNWATCHED_MS;
  }

  /** Takes in what a request has shown of a namespace, unless something later is known. */
  note(name: string, live: KubeObject | undefined, version = Number(live?.metadata.resourceVersion)): void {
    const { known, lastSeen } = this;
    if (!known || version < (lastSeen.get(name)?.version ?? 0)) return;
    const [before, now] = [known.get(name), live && activeAmong([live]).get(name)];
    if (live) lastSeen.set(name, { version, at: clock.now() });
    else lastSeen.delete(name);
    if (now) known.set(name, now);
    else known.delete(name);
    if (isEqual(before, now)) return;
    if (known.changed.push(name) > MAX_CHANGED) known.changed = [];
    this.emit('change');
  }

  /** Asks the server about one. */
  async refresh(name: string): Promise<void> {
    const before = this.lastSeen.get(name);
    const live = await this.client.get({ resource: NAMESPACES, name }, 'metadata');
    // A 404 has no version, and the watch may have brought a new namespace of that name meanwhile.
    if (live || this.lastSeen.get(name) === before) this.note(name, live);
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
      onChange: (live, isGone) =>
        this.note(live.metadata.name, isGone ? undefined : live, Number(live.metadata.resourceVersion)),
      onLost: () => (this.isWatchLost = true),
    };
    if (watching) void listAndWatch(client, collection, handler, { ...watching, logger: this.logger, resourceVersion });
  }

  private fill(all: KubeObject[]): void {
    const at = clock.now();
    this.known = Object.assign(activeAmong(all), { changed: [] });
    this.lastSeen.clear();
    for (const { metadata } of all) this.lastSeen.set(metadata.name, { version: Number(metadata.resourceVersion), at });
    this.isWatchLost = false;
    this.emit('change');
  }
}
