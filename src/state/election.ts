import pLimit from 'p-limit';
import { singleFlight } from '../util/async.ts';
import type { ClusterError } from '../model/errors.ts';
import { byAge, select, type Selection, type Verdict, type Vote } from '../policy/selection.ts';
import { Obstruction } from './obstruction.ts';
import { LEASE_MS, Members, type LeaseRecord } from './members.ts';
import { SupersededError } from './store.ts';

// Two renewals can fail before the Lease expires.
export const RENEW_MS = LEASE_MS / 3;
// We stop trusting our Lease a little before the others do.
const TRUST_MS = LEASE_MS - 3000;

/** What an election needs of the cluster. */
export interface ElectionStore {
  /** A monotonic clock, in milliseconds. */
  now(): number;
  /** The selection as last read or written. */
  selection(): Selection | undefined;
  readSelection(): Promise<void>;
  /** Gives a compare-and-swap on the selection as it was last read. */
  prepareClaim(): (selection: Selection) => Promise<boolean>;
  listLeases(): Promise<LeaseRecord[]>;
  removeLease(record: LeaseRecord): Promise<void>;
  /** Absent for `once`, which keeps no Lease. */
  renew?(vote: Vote): Promise<LeaseRecord>;
}

/** One instance's part in choosing the revision. There is no leader: all who hold the selected revision enforce it. */
export class Election {
  readonly members: Members;
  /** Why the selection or the Lease cannot be written, while that is so. */
  obstacles: { claim?: ClusterError; lease?: ClusterError } = {};
  private readonly store: ElectionStore;
  private self: Vote;
  /** When the last renewal that succeeded was sent, and when the next is due. */
  private renewedAt = -Infinity;
  private renewAt = -Infinity;
  /** When the latest read of the selection began. */
  private readAt = -Infinity;
  /** The revision that still stands as selected, because our claim could not be written. */
  private overruled: string | undefined;
  private readonly obstruction = new Obstruction();
  private readonly inTurn = pLimit(1);
  private readonly readSelection = singleFlight(async () => {
    const startedAt = this.store.now();
    await this.store.readSelection();
    this.readAt = startedAt;
  });

  constructor(store: ElectionStore, self: Vote) {
    this.store = store;
    this.self = self;
    this.members = new Members(() => store.now());
  }

  get id(): string {
    return this.self.id;
  }

  /** The live instances that carry another revision. */
  rivals(): LeaseRecord[] {
    return this.members.live().filter(({ revision }) => revision !== this.self.revision);
  }

  /** The live instance that has been there longer than this one, if any. */
  elder(): LeaseRecord | undefined {
    return this.members.live().find((other) => byAge(other, this.self) < 0);
  }

  /** Changes the vote, or only renews it early. The next step writes it. */
  vote(selection: Selection = this.self): void {
    this.self = { ...this.self, revision: selection.revision, version: selection.version };
    this.renewAt = -Infinity;
  }

  /** Reads the selection for the first time. A state that this release refuses must be found before anything is written. */
  async open(): Promise<void> {
    if (this.readAt === -Infinity) await this.readSelection();
  }

  /** Renews the Lease if that is due, and finds this instance's role. At rest it reads nothing: watches feed it. */
  step(): Promise<Verdict> {
    return this.inTurn(async () => {
      await this.open();
      const isDoubtful = this.hasLapsed() || !this.store.renew;
      if (this.store.now() >= this.renewAt) await this.renew();
      const { self } = this;

      for (let isFresh = false; ; isFresh = true) {
        const claim = this.store.prepareClaim();
        const selected = this.store.selection();
        const verdict = select(selected, self, this.members.live());
        if (!isFresh && (isDoubtful || verdict.role === 'claim' || this.members.hasNewlyExpired())) {
          await this.readAll();
          continue;
        }
        if (verdict.role !== 'claim') {
          this.obstacles.claim = this.overruled = undefined;
          return verdict;
        }
        // Without a Lease that shows this revision, the others would take the selection straight back.
        if (this.hasLapsed() && !this.obstacles.lease) await this.renew();
        else if (await this.tryClaim(() => claim({ revision: self.revision, version: self.version })))
          return { role: 'enforce' };
        await this.readAll();
      }
    });
  }

  /**
   * Throws unless the selection, read after `seenAt`, is still `revision`. A write that carries the
   * resourceVersion seen then can therefore never undo the work of a revision that was selected later.
   */
  async fence(revision: string, seenAt: number): Promise<void> {
    const since = this.hasLapsed() ? this.store.now() : seenAt;
    while (this.readAt < since) await this.readSelection();
    const selected = this.store.selection()?.revision;
    if (selected !== undefined && selected !== revision && selected !== this.overruled) throw new SupersededError();
  }

  /** Reads the Leases, and removes those that have expired. */
  async readMembers(): Promise<void> {
    const startedAt = this.store.now();
    const records = await this.store.listLeases();
    this.members.seeAll(records.filter(({ id }) => id !== this.self.id));
    // An answer this old, as after a freeze, says nothing about who is alive now.
    if (this.store.now() - startedAt > RENEW_MS) this.members.forgive();
    for (const record of this.members.confirmExpired()) {
      await this.store.removeLease(record).then(
        () => this.members.drop(record.id),
        // It has been renewed after all, or may not be deleted. The next read tells.
        () => undefined,
      );
    }
  }

  private async readAll(): Promise<void> {
    // In this order, whoever recorded the selection is among the Leases.
    for (const since = this.store.now(); this.readAt < since;) await this.readSelection();
    await this.readMembers();
  }

  private hasLapsed(): boolean {
    return this.store.renew !== undefined && this.store.now() - this.renewedAt > TRUST_MS;
  }

  private async renew(): Promise<void> {
    if (!this.store.renew) return;
    const sentAt = this.store.now();
    const vote = this.self;
    this.obstacles.lease = await this.obstruction.tryWrite(async () => {
      const { joinedAt } = await this.store.renew!(vote);
      if (this.hasLapsed()) this.members.forgive();
      this.renewedAt = sentAt;
      const isUnchanged = this.self === vote;
      this.self = { ...this.self, joinedAt };
      if (isUnchanged) this.renewAt = sentAt + RENEW_MS;
    });
    if (this.obstacles.lease) this.renewAt = sentAt + RENEW_MS;
  }

  /** If the state cannot be written, the instance goes on unrecorded: its bundle may be the cure. */
  private async tryClaim(claim: () => Promise<boolean>): Promise<boolean> {
    let won = true;
    this.obstacles.claim = await this.obstruction.tryWrite(async () => void (won = await claim()));
    this.overruled = this.obstacles.claim && this.store.selection()?.revision;
    return won;
  }
}
