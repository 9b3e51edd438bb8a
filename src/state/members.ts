import type { Vote } from '../policy/selection.ts';

export const LEASE_MS = 15_000;

/** A vote as its Lease shows it. */
export interface Ballot extends Vote {
  /** Changes with every renewal. */
  stamp: string;
  /** By the instance's own clock, and so only for people to read. */
  renewedAt?: string;
  /** For each CRD, the storage version hash that the instance's own API server shows. */
  storage: Readonly<Record<string, string>>;
}

interface Sighting {
  ballot: Ballot;
  changedAt: number;
  /** We have seen it change, so somebody is behind it. */
  isProven: boolean;
  /** A fresh read has shown it expired. If it cannot be deleted, that need not be read again and again. */
  isKnownDead?: boolean;
}

/** The other instances. A Lease expires 15 s after we last saw it change, so nobody's wall clock matters. */
export class Roster {
  private readonly now: () => number;
  private sightings = new Map<string, Sighting>();

  constructor(now: () => number) {
    this.now = now;
  }

  see(ballot: Ballot): void {
    const known = this.sightings.get(ballot.id);
    if (known?.ballot.stamp === ballot.stamp) return;
    this.sightings.set(ballot.id, { ballot, changedAt: this.now(), isProven: known !== undefined });
  }

  seeAll(ballots: readonly Ballot[]): void {
    const ids = new Set(ballots.map(({ id }) => id));
    this.sightings = new Map([...this.sightings].filter(([id]) => ids.has(id)));
    for (const ballot of ballots) this.see(ballot);
  }

  drop(id: string): void {
    this.sightings.delete(id);
  }

  /** After a time in which we could not renew, the others get a full term: they may have been cut off too. */
  forgive(): void {
    for (const sighting of this.sightings.values()) sighting.changedAt = this.now();
  }

  live(): Ballot[] {
    return this.where((sighting) => !this.isExpired(sighting));
  }

  hasNewlyExpired(): boolean {
    return this.where((sighting) => this.isExpired(sighting) && !sighting.isKnownDead).length > 0;
  }

  /** To be called right after a fresh read. */
  confirmExpired(): Ballot[] {
    return this.where((sighting) => (sighting.isKnownDead = this.isExpired(sighting)));
  }

  /** Not expired, but not yet seen to renew either. */
  unproven(): Ballot[] {
    return this.where((sighting) => !sighting.isProven && !this.isExpired(sighting));
  }

  private isExpired({ changedAt }: Sighting): boolean {
    return this.now() - changedAt >= LEASE_MS;
  }

  private where(test: (sighting: Sighting) => boolean): Ballot[] {
    return [...this.sightings.values()].filter(test).map(({ ballot }) => ballot);
  }
}
