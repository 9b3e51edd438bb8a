import { ApiError, hasCode } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { listAndWatch, type Watching } from '../kube/informer.ts';
import { RestoreDetector } from '../kube/restore-detector.ts';
import { ClusterError, InputError, messageOf } from '../model/errors.ts';
import type { KubeObject } from '../model/object.ts';
import type { Logger } from '../observe/log.ts';
import type { Selection, Verdict } from '../policy/selection.ts';
import { Election, RENEW_MS, type ElectionStore } from './election.ts';
import { History } from './history.ts';
import { Inventory } from './inventory.ts';
import { Leases, newInstanceId } from './leases.ts';
import { StoredManifests } from './manifests.ts';
import { Obstruction } from './obstruction.ts';
import { LEASE_POLL_MS, Peers } from './peers.ts';
import { ReplacedValues } from './replaced-values.ts';
import { LEASE_MS } from './members.ts';
import { SupersededError, Store, type StateLocation } from './store.ts';
import * as clock from '../util/clock.ts';

/** How old the inventory may be when an instance without a watch writes. `pause` waits that long. */
export const UNWATCHED_MS = 1000;

export interface StateOptions {
  allowDowngrade: boolean;
  keepsLease: boolean;
  logger: Logger;
  /** Called when a write finds the state namespace missing. */
  createNamespace(): Promise<void>;
}

/** One instance's hold on a bundle's state: the inventory, the Leases and the election over them. */
export class State {
  readonly inventory: Inventory;
  readonly manifests: StoredManifests;
  readonly history: History;
  readonly replacedValues: ReplacedValues;
  readonly leases: Leases;
  readonly election: Election;
  readonly peers: Peers;
  readonly isDryRun: boolean;
  readonly restores = new RestoreDetector();
  /** The revision that this instance has put in place of another, until that has been announced. */
  claimed: string | undefined;
  private readonly client: Client;
  private readonly options: StateOptions;
  private storage: Record<string, string> = {};
  private readonly obstruction = new Obstruction();
  /** Set while reading the inventory fails. */
  private unreadable: { since: number; error: ClusterError; isReported?: boolean } | undefined;

  constructor(client: Client, bundle: StateLocation & Selection & { namespace?: string }, options: StateOptions) {
    // A renewal must not queue behind ten thousand objects, nor a fence behind the writes that wait for it.
    this.client = client.with({ limit: undefined });
    this.options = options;
    this.isDryRun = client.options.dryRun === true;
    this.inventory = new Inventory(new Store(this.client, bundle), bundle.namespace, options.logger);
    this.manifests = new StoredManifests(client, bundle, this.inventory, options.logger);
    this.history = new History(this.client, bundle, options.logger);
    this.replacedValues = new ReplacedValues(this.client, bundle, options.logger);
    this.leases = new Leases(
      this.client.with({ timeoutMs: Math.min(client.timeoutMs, 2 * RENEW_MS) }),
      bundle,
      this.restores,
    );
    const { revision, version } = bundle;
    const vote = { id: newInstanceId(), revision, version, allowDowngrade: options.allowDowngrade };
    this.election = new Election(this.electionStore(), vote);
    this.peers = new Peers(this.election, options.keepsLease);
  }

  /** The first verdict. It does not stand by for a Lease before it has seen that somebody still renews it. */
  async join(signal: AbortSignal): Promise<Verdict> {
    for (let hasSaidSo = false; ; hasSaidSo = true) {
      const verdict = await this.election.step();
      const doubted = verdict.role === 'enforce' ? undefined : this.peers.unprovenRival();
      if (!doubted) return verdict;
      if (!hasSaidSo) this.options.logger.info({}, `waiting to see whether the instance ${doubted} is alive`);
      await clock.sleep(LEASE_POLL_MS, signal);
      if (this.options.keepsLease) await this.election.readMembers();
    }
  }

  /** As `Election.fence`. The same read brings the pauses up to date. */
  async fence(revision: string, seenAt: number): Promise<void> {
    await this.election.fence(
      revision,
      this.options.keepsLease ? seenAt : Math.max(seenAt, clock.now() - UNWATCHED_MS),
    );
  }

  /** Gives the function that deletes what is kept beside the inventory. What a new install stores later is not among it. */
  async prepareRemoval(): Promise<() => Promise<void>> {
    const removals = await Promise.all([this.manifests.prepareRemoval(), this.history.prepareRemoval()]);
    return async () => {
      await Promise.all(removals.map((remove) => remove()));
      await this.replacedValues.warnIfLeft();
    };
  }

  /** Returns an error that retrying will not clear, instead of throwing it: applying the bundle may clear it. */
  async commitUnlessBlocked(revision: string, isWanted: (key: string) => boolean): Promise<Error | undefined> {
    const { claim } = this.election.obstacles;
    if (claim) return this.unwritable(claim);
    if (this.unreadable?.isReported) return this.unreadable.error;
    return this.obstruction.tryWrite(() => this.commit(revision, isWanted));
  }

  /** A write that changes nothing, which admission and RBAC judge like any other. */
  async checkWritable(): Promise<void> {
    if (this.isDryRun) return;
    await this.inventory.store.touch().catch((error: unknown) => {
      throw error instanceof ClusterError ? this.unwritable(error) : error;
    });
  }

  /** Saves the inventory, first recording the selection if that has not worked so far or has been lost. */
  async commit(revision: string, isWanted: (key: string) => boolean): Promise<void> {
    if (this.isDryRun) return;
    if (this.unreadable) await this.readSelection();
    if (this.unreadable) throw this.unreadable.error;
    try {
      for (;;) {
        if (this.inventory.selection?.revision !== revision) {
          // Having been replaced is no reason to claim the selection back.
          if (this.inventory.selection && !this.election.obstacles.claim) throw new SupersededError();
          if ((await this.election.step()).role !== 'enforce') throw new SupersededError();
          if (this.election.obstacles.claim) throw this.election.obstacles.claim;
        }
        try {
          return await this.inventory.save(revision, isWanted);
        } catch (error) {
          // With no selection at all, the inventory was deleted under us.
          if (!(error instanceof SupersededError) || this.inventory.selection) throw error;
        }
      }
    } catch (error) {
      throw error instanceof ClusterError && !(error instanceof SupersededError) ? this.unwritable(error) : error;
    }
  }

  private unwritable(cause: ClusterError): ClusterError {
    const message = `cannot write the inventory ${this.inventory.store.headName}: ${messageOf(cause)}`;
    return Object.assign(new ClusterError(cause.errorClass, message, { cause }), { retryAfterMs: cause.retryAfterMs });
  }

  /** Tells the other instances which storage version this one's API server shows for a CRD. */
  reportStorage(crdName: string, hash: string): void {
    if (this.storage[crdName] === hash) return;
    this.storage = { ...this.storage, [crdName]: hash };
    this.election.vote();
  }

  /** Keeps the selection and the members current until the client's signal ends. */
  async watch(timing: Pick<Watching, 'idleMs' | 'intervalMs'>, onChange: () => void): Promise<void> {
    const { inventory, election, leases } = this;
    const options = { ...timing, logger: this.options.logger, restores: this.restores };
    const onHead = (head: KubeObject | undefined): void => {
      if (head?.metadata.resourceVersion === inventory.snapshot?.object.metadata.resourceVersion) return;
      // If this read fails, the fence before the next write makes up for it.
      void inventory.refresh().then(onChange, () => undefined);
    };
    const onLease = (lease: KubeObject, isGone: boolean): void => {
      const record = leases.recordOf(lease);
      if (record.id === election.id) return;
      if (isGone) election.members.drop(record.id);
      else election.members.see(record);
      onChange();
    };
    const onLeases = (all: KubeObject[]): void => {
      election.members.seeAll(all.map((lease) => leases.recordOf(lease)).filter(({ id }) => id !== election.id));
      onChange();
    };
    inventory.pauses.on('acknowledged', () => {
      election.vote();
      onChange();
    });
    await Promise.all([
      listAndWatch(this.client, leases.collection, { onList: onLeases, onChange: onLease }, options),
      listAndWatch(
        this.client,
        inventory.store.collection,
        { onList: ([head]) => onHead(head), onChange: (head, isGone) => onHead(isGone ? undefined : head) },
        options,
      ),
    ]);
  }

  /** Takes the vote back, so that the others need not wait for the Lease to expire. */
  async withdraw(): Promise<void> {
    if (this.leases.hasOwn) await this.leases.remove({ id: this.election.id });
  }

  /**
   * An instance that is running goes on with the selection that it knows if the inventory stays unreadable, unless a
   * Lease shows another revision. It then saves nothing, and so deletes nothing.
   */
  private async readSelection(): Promise<void> {
    try {
      await this.inventory.refresh();
      this.unreadable = undefined;
    } catch (cause) {
      const isAnswer = cause instanceof InputError || cause instanceof ApiError;
      if (!isAnswer || !this.options.keepsLease || !this.inventory.snapshot) throw cause;
      const error = new ClusterError('waiting', `cannot read the inventory: ${cause.message}`, { cause });
      const unreadable = (this.unreadable = { since: clock.now(), ...this.unreadable, error });
      const isLasting = cause instanceof InputError || cause.code === 403 || clock.now() - unreadable.since > LEASE_MS;
      if (!isLasting || this.election.rivals().length > 0) throw error;
      if (!unreadable.isReported)
        this.options.logger.error({}, `${error.message}; objects are still ensured, but nothing is deleted`);
      unreadable.isReported = true;
    }
  }

  private electionStore(): ElectionStore {
    const { inventory, leases } = this;
    const { dryRun } = this.client.options;
    const store: ElectionStore = {
      now: () => clock.now(),
      selection: () => inventory.selection,
      readSelection: () => this.readSelection(),
      prepareClaim: () => {
        const expected = inventory.snapshot;
        return async (selection) => {
          if (this.unreadable)
            throw new ClusterError('terminal', this.unreadable.error.message, { cause: this.unreadable.error.cause });
          const hasWon = dryRun || (await this.inNamespace(() => inventory.claim(selection, expected)));
          if (hasWon && expected?.head.selection) this.claimed = selection.revision;
          return hasWon;
        };
      },
      listLeases: () => leases.list(),
      removeLease: (record) => (dryRun ? Promise.reject(new Error('a plan deletes nothing')) : leases.remove(record)),
    };
    if (this.options.keepsLease) {
      store.renew = (vote) =>
        this.inNamespace(() => leases.renew(vote, { storage: this.storage, pauses: inventory.pauses.acknowledged }));
    }
    return store;
  }

  private async inNamespace<T>(write: () => Promise<T>): Promise<T> {
    try {
      return await write();
    } catch (error) {
      if (!hasCode(error, 404) || !error.missingNamespace) throw error;
      await this.options.createNamespace();
      return write();
    }
  }
}
