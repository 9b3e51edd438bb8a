import pLimit from 'p-limit';
import { hasCode, tolerate } from '../kube/api-error.ts';
import type { Address, Client } from '../kube/client.ts';
import { CONFIG_MAPS } from '../kube/resources.ts';
import type { StoredManifest } from '../model/bundle.ts';
import { STATE_LABEL, TEMPLATES_LABEL } from '../model/names.ts';
import { groupKindOf, keyOf, referenceTo, unhashedNameOf, type Reference } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import { baseIdsOf } from '../policy/compare/base.ts';
import { remember } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import { unique } from '../util/collections.ts';
import { compareText } from '../util/text.ts';
import { decodeBases } from './base-annotation.ts';
import type { Inventory } from './inventory.ts';
import * as format from './manifests-format.ts';
import { OtherManifests } from './other-manifests.ts';
import type { StateLocation } from './store.ts';

const MAX_REVISIONS = 10;
// Long enough for one rollout to share what it has read.
const CACHE_MS = 30_000;
// An object has one base, and a few earlier ones for its conflicts.
const MAX_INHERITED = 4;

/** An object, with its live annotations if it has been read. */
type Annotated = Reference & { annotations?: Record<string, string> };

/** An object that kustomize has renamed keeps the bases that it had under its earlier names. */
const isOf = (object: Reference, { body, namespaceSelector }: StoredManifest): boolean =>
  unhashedNameOf(referenceTo(body)) === unhashedNameOf(object) &&
  groupKindOf(body) === groupKindOf(object) &&
  (!object.namespace || namespaceSelector !== undefined || body.metadata.namespace === object.namespace);

const allIn = (snapshot: format.Snapshot | undefined): StoredManifest[] =>
  snapshot ? [...snapshot.manifests, ...snapshot.bases] : [];

/** The manifests of the last revisions, in immutable ConfigMaps beside the inventory. They are read only on demand. */
export class StoredManifests {
  private readonly client: Client;
  private readonly location: StateLocation;
  private readonly inventory: Inventory;
  private readonly logger: Logger;
  private readonly listing = new Map<string, Promise<format.SnapshotParts[]>>();
  /** Ten snapshots would not fit in memory. So only the last one that was read is kept whole, with these of the others. */
  private last: { id: string; snapshot: format.Snapshot | undefined } | undefined;
  private readonly fingerprints = new Map<string, Set<string>>();
  private readonly bases = new Map<string, StoredManifest>();
  /** How often a snapshot that was listed had been deleted. */
  private goneCount = 0;
  private readonly inTurn = pLimit(1);
  private others: OtherManifests | undefined;
  /** By the object's key, the bases that were found elsewhere and are not stored here yet. */
  private readonly inherited = new Map<string, StoredManifest[]>();
  private inheritedRefusedAt = -Infinity;
  private timer: clock.Timer | undefined;
  private hasWarned = false;

  constructor(client: Client, location: StateLocation, inventory: Inventory, logger: Logger) {
    this.client = client;
    this.location = location;
    this.inventory = inventory;
    this.logger = logger;
  }

  /** Looks in this bundle's manifests, then on the object, and then in those of other bundles. It writes nothing. */
  async find(object: Annotated, fingerprint: string): Promise<StoredManifest | undefined> {
    const key = keyOf(object);
    const known = this.inherited.get(key)?.find((stored) => stored.fingerprint === fingerprint);
    for (let gone; gone !== this.goneCount;) {
      // The bases of a snapshot that has gone meanwhile are in a newer one.
      gone = this.goneCount;
      for (const parts of await this.readable()) {
        const own = await this.findIn(parts, fingerprint, (stored) => isOf(object, stored));
        if (own) return own;
      }
    }
    if (known) return known;
    const found = await this.findElsewhere(object, fingerprint);
    if (!found) return undefined;
    const base = { ...found, isInherited: true as const };
    this.inherited.set(key, [...(this.inherited.get(key) ?? []), base].slice(-MAX_INHERITED));
    return base;
  }

  /** Stores the bases that were found elsewhere, once an entry names them. It asks nothing if there are none. */
  async storeInherited(): Promise<void> {
    if (clock.now() - this.inheritedRefusedAt < CACHE_MS) return;
    const named = [...this.inherited].flatMap(([key, all]) => {
      const entry = this.inventory.entry(key);
      return all.filter(({ fingerprint }) => entry && baseIdsOf(entry).includes(fingerprint));
    });
    const bases = new Map(named.map((base) => [base.fingerprint, base]));
    if (bases.size === 0) return;
    try {
      await this.create(format.BASES_ONLY, { manifests: [], bases: [...bases.values()] });
    } catch (error) {
      if (hasCode(error, 403)) this.inheritedRefusedAt = clock.now();
      throw error;
    }
    this.listing.clear();
    for (const [key, all] of this.inherited) {
      const left = all.filter(({ fingerprint }) => !bases.has(fingerprint));
      if (left.length > 0) this.inherited.set(key, left);
      else this.inherited.delete(key);
    }
  }

  /** Undefined if they are not stored. */
  async ofRevision(revision: string): Promise<StoredManifest[] | undefined> {
    const parts = (await this.readable()).find((candidate) => candidate.revision === revision);
    return parts && (await this.inTurn(() => this.read(parts)))?.manifests;
  }

  /** Told without reading them. */
  async hasTemplates(revision: string): Promise<boolean> {
    const all = this.inventory.manifests.includes(revision) ? await this.readable() : [];
    return all.some((it) => it.revision === revision && it.parts[0]!.metadata.labels?.[TEMPLATES_LABEL] !== undefined);
  }

  /**
   * Stores a revision unless it is there, and deletes the oldest. Bases that those hold move into the new one, and so do
   * those of the revision before, if that is no longer stored.
   */
  async store(
    revision: string,
    manifests: readonly StoredManifest[],
    previous?: { revision: string; manifests: readonly StoredManifest[] },
  ): Promise<void> {
    const all = await this.list();
    const others = all.filter((parts) => parts.revision !== revision);
    const revisions = others.filter((parts) => parts.isComplete && parts.revision !== format.BASES_ONLY);
    let kept = unique(revisions.map((parts) => parts.revision));
    let going: format.SnapshotParts[] = [];
    if (!all.some((parts) => parts.revision === revision && parts.isComplete)) {
      // Without entries, as after the inventory was lost, only the objects know which bases they need.
      const isBlind = ![...this.inventory.entries().values()].some((entry) => baseIdsOf(entry).length > 0);
      const recent = kept.slice(0, isBlind ? 2 * MAX_REVISIONS : MAX_REVISIONS - 1);
      const old = others.filter(
        (parts) => !recent.includes(parts.revision) && !(isBlind && parts.revision === format.BASES_ONLY),
      );
      const bases = await this.basesIn(
        old,
        previous && !recent.includes(previous.revision) ? previous.manifests : [],
        manifests,
      );
      if (await this.create(revision, { manifests: manifests.flatMap(format.storedFormOf), bases }))
        [kept, going] = [recent, old];
    }
    this.inventory.noteManifests([...kept.toReversed(), revision]);
    // What is left behind harms nothing, and the next revision collects it.
    await this.delete(going).catch(() => undefined);
    this.listing.clear();
  }

  async prepareRemoval(): Promise<() => Promise<void>> {
    const all = (await this.list().catch(tolerate(403))) ?? [];
    return () => this.delete(all);
  }

  /** Only the first is logged, as one cause stops both reading and writing. */
  warn(problem: string, consequence = 'without them, an object with edits misses new releases under merge'): void {
    if (!this.hasWarned) this.logger.warn({}, `${problem}; ${consequence}`);
    this.hasWarned = true;
  }

  /** Tenants can write to an object, and to ConfigMaps outside the state namespace, so the fingerprint is checked. */
  private async findElsewhere(object: Annotated, fingerprint: string): Promise<StoredManifest | undefined> {
    const isGenuine = (stored: StoredManifest): boolean =>
      format.matchesFingerprint(stored, this.inventory.snapshot?.head.namespace);
    const annotated = decodeBases(object.annotations).find((stored) => stored.fingerprint === fingerprint);
    if (annotated && isOf(object, annotated) && isGenuine(annotated)) return annotated;
    this.expireCaches();
    this.others ??= new OtherManifests(this.client, this.location);
    for await (const { stored, namespace } of this.others.withFingerprint(fingerprint))
      if (isOf(object, stored) && (namespace === this.location.stateNamespace || isGenuine(stored))) return stored;
    return undefined;
  }

  /** False if it is too large. */
  private async create(revision: string, snapshot: format.Snapshot): Promise<boolean> {
    const { name: bundleName, stateNamespace: namespace } = this.location;
    const parts = await format.encodeSnapshot(this.inventory.store.headName, revision, snapshot);
    if (parts.size === 0)
      this.warn(`the manifests are not stored, as they take over ${format.MAX_STORED_MIB} MiB compressed`);
    const hasTemplates = snapshot.manifests.some(({ namespaceSelector }) => namespaceSelector !== undefined);
    const labels = { [STATE_LABEL]: bundleName, ...(hasTemplates && { [TEMPLATES_LABEL]: 'true' }) };
    const creations = [...parts].map(([name, part]) => {
      const metadata = { name, labels };
      const configMap = { metadata, immutable: true, binaryData: { [format.MANIFESTS_KEY]: part } };
      // Unlike an apply, a POST needs no right to change other ConfigMaps.
      return this.client
        .post({ resource: CONFIG_MAPS, namespace }, { apiVersion: 'v1', kind: 'ConfigMap', ...configMap })
        .catch(tolerate(409));
    });
    await Promise.all(creations);
    return parts.size > 0;
  }

  private async basesIn(
    old: format.SnapshotParts[],
    lost: readonly StoredManifest[],
    current: readonly StoredManifest[],
  ): Promise<StoredManifest[]> {
    if (old.length + lost.length === 0) return [];
    const wanted = new Set([...this.inventory.entries().values()].flatMap(baseIdsOf));
    for (const { fingerprint } of current) wanted.delete(fingerprint);
    const found: StoredManifest[] = [];
    const take = (all: StoredManifest[]): number =>
      found.push(...all.filter(({ fingerprint }) => wanted.delete(fingerprint)));
    for (const parts of old) if (wanted.size > 0) take(allIn(await this.inTurn(() => this.read(parts))));
    take(lost.flatMap(format.storedFormOf));
    return found;
  }

  /** The newest first. Those that the inventory does not name, as after it was lost, count as the oldest. */
  private async list(): Promise<format.SnapshotParts[]> {
    const { name, stateNamespace: namespace } = this.location;
    const collection = { resource: CONFIG_MAPS, namespace, labelSelector: `${STATE_LABEL}=${name}` };
    const { items } = await this.client.list(collection, 'metadata');
    const rankOf = ({ revision }: format.SnapshotParts): number => this.inventory.manifests.indexOf(revision);
    const timeOf = ({ parts }: format.SnapshotParts): string => parts[0]!.metadata.creationTimestamp ?? '';
    return format
      .snapshotsAmong(this.inventory.store.headName, items)
      .sort((left, right) => rankOf(right) - rankOf(left) || compareText(timeOf(right), timeOf(left)));
  }

  private readable(): Promise<format.SnapshotParts[]> {
    this.expireCaches();
    return remember(this.listing, this.inventory.manifests.join(), () => this.list()).catch(this.unlessForbidden([]));
  }

  private findIn(
    parts: format.SnapshotParts,
    fingerprint: string,
    fits: (stored: StoredManifest) => boolean,
  ): Promise<StoredManifest | undefined> {
    return this.inTurn(async () => {
      const base = this.bases.get(fingerprint);
      if (base && fits(base)) return base;
      if (this.fingerprints.get(parts.id)?.has(fingerprint) === false) return undefined;
      return allIn(await this.read(parts)).find((stored) => stored.fingerprint === fingerprint && fits(stored));
    });
  }

  private async read({ id, parts }: format.SnapshotParts): Promise<format.Snapshot | undefined> {
    this.expireCaches();
    if (this.last?.id === id) return this.last.snapshot;
    this.last = undefined;
    const gets = parts.map(({ metadata }) => this.client.get(this.addressOf(metadata.name)));
    const found = await Promise.all(gets).catch(this.unlessForbidden(undefined));
    // That is not remembered, as a restore of etcd may bring it back.
    if (found?.includes(undefined)) {
      this.goneCount += 1;
      return void this.listing.clear();
    }
    const snapshot = found && format.decodeSnapshot(found);
    const inUse = new Set([...this.inventory.entries().values()].flatMap(baseIdsOf));
    for (const stored of allIn(snapshot))
      if (inUse.has(stored.fingerprint) && !this.bases.has(stored.fingerprint))
        this.bases.set(stored.fingerprint, stored);
    this.fingerprints.set(id, new Set(allIn(snapshot).map(({ fingerprint }) => fingerprint)));
    return (this.last = { id, snapshot }).snapshot;
  }

  /** Any other failure must not pass for there being no base. */
  private unlessForbidden<T>(nothing: T): (error: unknown) => T {
    return (error) => {
      if (!hasCode(error, 403)) throw error;
      this.warn(`cannot read the stored manifests: ${error.message}`);
      return nothing;
    };
  }

  private expireCaches(): void {
    this.timer ??= clock
      .setTimer(() => {
        this.timer = this.others = this.last = undefined;
        this.listing.clear();
        this.fingerprints.clear();
        this.bases.clear();
      }, CACHE_MS)
      .unref();
  }

  private async delete(snapshots: readonly format.SnapshotParts[]): Promise<void> {
    const parts = snapshots.flatMap((snapshot) => snapshot.parts);
    await Promise.all(parts.map((part) => this.client.delete(this.addressOf(part.metadata.name), part)));
  }

  private addressOf(name: string): Address {
    return { resource: CONFIG_MAPS, namespace: this.location.stateNamespace, name };
  }
}
