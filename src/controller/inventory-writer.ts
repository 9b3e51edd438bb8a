import type { DesiredSet } from '../desired/desired-set.ts';
import { isCopy, isTemplate, type Entry, type Manifest } from '../model/bundle.ts';
import { ClusterError, messageOf, retryAfterMsOf } from '../model/errors.ts';
import { labelOf } from '../model/names.ts';
import { isSecret, keyIn, keyOf, type KubeObject } from '../model/object.ts';
import { isChange, isFailure } from '../model/outcome.ts';
import type { Logger } from '../observe/log.ts';
import { hasAlreadyRun, isInstallHook, runsOnce } from '../policy/runs-once.ts';
import { withOrphan } from '../policy/prune/prune.ts';
import { readinessOf } from '../policy/readiness.ts';
import type { Cluster } from '../reconcile/cluster/cluster.ts';
import { immediateDirectivesOf, newEntry } from '../reconcile/entry.ts';
import type { Result } from '../reconcile/result.ts';
import type { StoredManifests } from '../state/manifests.ts';
import type { State } from '../state/state.ts';
import { SupersededError } from '../state/store.ts';
import { backoffMs, Notifier } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { ManifestWriter } from './manifest-writer.ts';

// Gathers a burst of repairs into one write of the inventory.
const SAVE_DELAY_MS = 250;
// Time for another instance to record an object that it has just created.
const PEER_RECORDS_MS = 5000;
const MAX_REASON_LENGTH = 1000;

const hasNewNamespace = ({ namespaceId }: Manifest, entry: Entry | undefined): boolean =>
  namespaceId !== undefined && (entry?.namespaceId ?? namespaceId) !== namespaceId;

/** The only code that writes inventory entries. */
export class InventoryWriter {
  protected readonly state: State;
  private readonly logger: Logger;
  private readonly manifests: ManifestWriter | undefined;
  private readonly reasons = new Map<string, string>();
  private readonly changes = new Notifier();
  private wasBlocked = false;

  /** Without `manifests`, none are stored. */
  constructor(state: State, logger: Logger, manifests?: ManifestWriter) {
    this.state = state;
    this.manifests = manifests;
    this.logger = logger;
  }

  /** The number of entries when pruning last completed. */
  get baseline(): number {
    return this.state.inventory.snapshot?.head.baseline ?? 0;
  }

  entry(key: string): Entry | undefined {
    return this.state.inventory.entry(key);
  }

  obsolete(desired: DesiredSet): Map<string, Entry> {
    const obsolete = new Map<string, Entry>();
    for (const [key, entry] of this.state.inventory.entries()) if (!desired.wants(key)) obsolete.set(key, entry);
    return obsolete;
  }

  /** Saves an entry for each object before it is written. One that is missing loses its UID, as it will get another. */
  async expect(desired: DesiredSet, manifests: readonly Manifest[], cluster: Cluster): Promise<void> {
    // A new namespace must cost no pass over all the entries.
    const areCopies =
      manifests.length > 0 && manifests.every((manifest) => isCopy(manifest) && !this.entry(manifest.key));
    if (!areCopies) this.dropNamespaces(desired);
    const isSeen = ({ key }: Manifest): boolean => this.entry(key)?.seen !== undefined;
    const recorded = manifests.filter((manifest) => {
      const entry = this.entry(manifest.key);
      const isExpected = entry?.uid !== undefined && !hasAlreadyRun(manifest, entry);
      return desired.isResolved(manifest) && (isExpected || hasNewNamespace(manifest, entry));
    });
    cluster.prefetch(
      manifests.filter((manifest) => desired.isResolved(manifest)),
      isSeen,
    );
    // No object may follow a manifest that is not stored, or a later merge would lack its base.
    const [gone] = await Promise.all([cluster.findMissing(recorded, isSeen), this.manifests?.store(desired)]);
    const missing = new Set(gone);
    const isUpgrade = manifests.some(({ body }) => isInstallHook(body)) && this.hasInstalled();
    for (const manifest of manifests) {
      if (isTemplate(manifest) || (!desired.isResolved(manifest) && this.entry(keyIn(manifest.key, '')))) continue;
      const known = this.entry(manifest.key);
      // One that is there all the same has been restored from a backup.
      const entry = missing.has(manifest) && hasNewNamespace(manifest, known) ? undefined : known;
      const uid = missing.has(manifest) ? undefined : entry?.uid;
      const directives = immediateDirectivesOf(manifest);
      const isSame =
        entry &&
        uid === entry.uid &&
        Object.entries(directives).every(
          ([field, value]) => String(value) === String(entry[field as keyof typeof directives]),
        );
      // An install hook that comes with a later release, or under a new name, counts as having run.
      const isLate = isUpgrade && !entry && manifest.namespaceSelector === undefined && isInstallHook(manifest.body);
      const skipped = isLate && { manifest: manifest.fingerprint, finished: 'ready' as const };
      if (!isSame) this.note(manifest.key, { ...(entry ?? newEntry(manifest)), uid, ...directives, ...skipped });
    }
    const obstacle = await this.state.commitUnlessBlocked(
      desired.release.revision,
      (key) => !areCopies && desired.wants(key),
    );
    if (!obstacle) return;
    this.logger.warn({}, `${obstacle.message}; objects are still ensured, but nothing is deleted`);
    // Applying the bundle may remove the obstacle, such as a quota, so storing the manifests gets more tries.
    this.manifests?.forget();
    this.wasBlocked = true;
  }

  /** Where an object's base is looked up. Before that, the present manifests are stored, as they are the next base. */
  async storedManifests(desired: DesiredSet): Promise<StoredManifests> {
    await this.manifests?.verify(desired);
    return this.state.manifests;
  }

  /** Throws if another instance records this object within a few seconds. It is then judged by that entry. */
  async checkNotJustCreated(
    { key }: Manifest,
    live: KubeObject,
    desired: DesiredSet,
    signal: AbortSignal,
  ): Promise<void> {
    if (live.metadata.labels?.[labelOf(desired.release.name)] === undefined) return;
    for (const endAt = clock.now() + PEER_RECORDS_MS; clock.now() < endAt; await clock.sleep(SAVE_DELAY_MS, signal)) {
      await this.state.inventory.refresh();
      if (this.entry(key)?.uid === live.metadata.uid)
        throw new ClusterError('transient', 'another instance has just created it');
    }
  }

  /** Saves what a write is about to make true, so that a crash cannot lose it. */
  async recordAhead(manifest: Manifest, fields: Partial<Entry>, desired: DesiredSet): Promise<void> {
    this.note(manifest.key, { ...(this.entry(manifest.key) ?? newEntry(manifest)), ...fields });
    await this.save(desired);
  }

  async record(
    manifest: Manifest,
    { entry, outcome, isMutated, behindBecause }: Result,
    desired: DesiredSet,
  ): Promise<void> {
    const before = this.entry(manifest.key);
    const hasValues =
      manifest.after &&
      isSecret(manifest) &&
      manifest === desired.get(manifest.key) &&
      ['created', 'updated', 'unchanged'].includes(outcome);
    const latest = entry ?? (hasValues ? before : undefined);
    if (!latest) return;
    const revision = hasValues ? desired.release.revision : manifest.after && before?.revision;
    const finished = before?.uid === latest.uid ? before?.finished : undefined;
    // A repair against an earlier manifest leaves the object as far behind as it was.
    const behind = isChange(outcome) && manifest === desired.get(manifest.key) ? behindBecause : before?.behind;
    this.note(manifest.key, { ...latest, revision, finished, behind });
    // Without the entry, other instances would take what admission made of a new object for a reason to recreate it.
    if (manifest.recreate && isMutated && isChange(outcome)) await this.save(desired).catch(() => undefined);
  }

  /** Keeps how a Job has ended before it is deleted. */
  recordFinished(manifest: Manifest, live: KubeObject): void {
    const entry = this.entry(manifest.key);
    if (!runsOnce(manifest) || !entry || entry.uid !== live.metadata.uid) return;
    const { state } = readinessOf(live, undefined, manifest.ready);
    if (state !== 'pending') this.note(manifest.key, { ...entry, finished: state });
  }

  /** Keeps for `status` what went wrong, and why the object is behind. */
  recordOutcome(key: string, result: Result): void {
    const entry = this.entry(key);
    if (entry && entry.behind !== result.behindBecause) this.note(key, { ...entry, behind: result.behindBecause });
    if (!result.isPaused) this.recordProblem(key, result);
  }

  /** Instances may word one cause differently, so each writes its own only once. */
  private recordProblem(key: string, { outcome, reason, hasMissedRelease, pod }: Result): void {
    const entry = this.entry(key);
    if (!entry) return;
    const isRefusedMerge = outcome === 'operator-owned' && hasMissedRelease;
    if (!isFailure(outcome) && outcome !== 'deferred' && !isRefusedMerge) {
      if (entry.problem) this.note(key, { ...entry, problem: undefined });
      return void this.reasons.delete(key);
    }
    if (entry.problem?.outcome === outcome && this.reasons.get(key) === reason) return;
    this.reasons.set(key, reason);
    this.note(key, { ...entry, problem: { outcome, reason: reason.slice(0, MAX_REASON_LENGTH), ...(pod && { pod }) } });
  }

  /** Forgets an object that is gone, pruned or orphaned. An orphan is remembered by what it needs. */
  recordPruned(key: string, result: Result | undefined): void {
    if (result && !isChange(result.outcome)) return this.recordOutcome(key, result);
    this.reasons.delete(key);
    this.note(key, null);
    for (const needed of result?.orphanNeeds ?? []) {
      const entry = this.entry(needed);
      if (entry) this.note(needed, withOrphan(entry, result!));
    }
  }

  save(desired: DesiredSet): Promise<void> {
    return this.state.commit(desired.release.revision, (key) => desired.wants(key));
  }

  /** Makes up for manifests that could not be stored at the start, or were lost along with the inventory. */
  async storeManifests(desired: DesiredSet): Promise<void> {
    const { inventory } = this.state;
    const before = inventory.manifests.join();
    if (this.wasBlocked) this.manifests?.forget();
    this.wasBlocked = false;
    await this.manifests?.store(desired);
    if (inventory.manifests.join() !== before) await this.save(desired);
  }

  /** Unlike `save`, it never claims a selection that was lost. */
  saveAtExit(desired: DesiredSet): Promise<void> {
    return this.state.inventory.save(desired.release.revision, (key) => desired.wants(key));
  }

  /** Nothing is deleted or migrated unless it can be recorded. */
  async checkWritable(desired: DesiredSet): Promise<void> {
    await this.save(desired);
    await this.state.checkWritable();
  }

  /** Saves the changes as they come, until the signal ends. */
  async keepSaving(desired: () => DesiredSet, intervalMs: number, signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; await clock.pause(Math.min(SAVE_DELAY_MS, intervalMs), signal)) {
      try {
        if (this.state.inventory.hasUnsaved) await this.save(desired());
        await this.storeManifests(desired());
        failures = 0;
        await this.changes.wait(intervalMs, signal);
      } catch (error) {
        if (!(error instanceof SupersededError) && !signal.aborted) this.logger.error({}, messageOf(error));
        await clock.pause(Math.max(retryAfterMsOf(error), backoffMs(++failures, 100, intervalMs)), signal);
      }
    }
  }

  private hasInstalled(): boolean {
    return [...this.state.inventory.entries().values()].some(({ manifest }) => manifest !== undefined);
  }

  /** An entry that was made while its kind was not served moves to the object's final key. */
  private dropNamespaces(desired: DesiredSet): void {
    for (const [key, entry] of this.obsolete(desired)) {
      const final = keyOf({ ...entry, namespace: '' });
      if (!desired.get(final)) continue;
      this.note(final, this.entry(final) ?? { ...entry, namespace: '' });
      this.note(key, null);
    }
  }

  private note(key: string, entry: Entry | null): void {
    this.state.inventory.note(key, entry);
    if (this.state.inventory.hasUnsaved) this.changes.notify();
  }
}

/** For an instance with a lower version than the selected one. It only records that it creates an object. */
export class CreateOnlyInventoryWriter extends InventoryWriter {
  override async expect(): Promise<void> {}

  override recordOutcome(): void {}

  /** A mandatory object matters more than its entry. */
  override async save(): Promise<void> {
    const { inventory, isDryRun } = this.state;
    if (!isDryRun) await inventory.save(inventory.selection?.revision, () => false).catch(() => undefined);
  }
}
