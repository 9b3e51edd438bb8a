import { ClusterError } from '../model/errors.ts';
import { unlessAborted } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import type { Election } from './election.ts';

export const LEASE_POLL_MS = 500;

/** What the other instances of a bundle allow this one to do. */
export class Peers {
  private readonly election: Election;
  private readonly isWatched: boolean;

  /** With a watch on the Leases, an objection that is known already costs no request. */
  constructor(election: Election, isWatched: boolean) {
    this.election = election;
    this.isWatched = isWatched;
  }

  /** A live instance on another revision. */
  findRival(signal: AbortSignal): Promise<string | undefined> {
    return this.find(
      () => this.election.rivals()[0]?.id,
      () => this.unprovenRival(),
      signal,
    );
  }

  /** Only the oldest instance migrates, and only while all have one revision. */
  findObjectionToMigration(signal: AbortSignal): Promise<string | undefined> {
    const { election } = this;
    const objection = (): string | undefined => {
      const [rival, elder] = [election.rivals()[0], election.elder()];
      if (rival) return `its migration waits until the instance ${rival.id} has this revision too`;
      return elder && `its migration is left to the oldest instance, ${elder.id}`;
    };
    return this.find(objection, () => election.members.unproven()[0]?.id, signal);
  }

  /** Throws until the API server of every instance shows this storage version of a CRD. */
  async checkStorageVersion(crdName: string, hash: string): Promise<void> {
    await this.election.readMembers();
    const behind = this.election.members.live().find(({ storage }) => storage[crdName] !== hash);
    if (behind)
      throw new ClusterError(
        'waiting',
        `the API server of the instance ${behind.id} does not show the new storage version yet`,
      );
  }

  /** One on another revision whose Lease has not expired, but has not been seen to renew either. */
  unprovenRival(): string | undefined {
    const rivals = this.election.rivals();
    return this.election.members.unproven().find((record) => rivals.includes(record))?.id;
  }

  /** Without a watch there is no coming back later, so it waits until it knows which Leases are alive. */
  private async find(
    objection: () => string | undefined,
    doubt: () => string | undefined,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    if (this.isWatched && objection()) return objection();
    signal.throwIfAborted();
    await unlessAborted(this.election.readMembers(), signal);
    while (!this.isWatched && doubt()) {
      await clock.sleep(LEASE_POLL_MS, signal);
      await unlessAborted(this.election.readMembers(), signal);
    }
    return objection();
  }
}
