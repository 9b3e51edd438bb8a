import type { Vote } from '../policy/selection.ts';

export const LEASE_MS = 15_000;

/** A vote as its Lease shows it. */
export interface LeaseRecord extends Vote {
  /** Changes with every renewal. */
  stamp: string;
  /** By the instance's own clock, and so only for people to read. */
  renewedAt?: string;
  /** For each CRD, the storage version hash that the instance's own API server shows. */
  storage: Readonly<Record<string, string>>;
  /** The digest of the pauses that it has seen. */
  pauses: string;
}

interface Member {
  record: LeaseRecord;
  changedAt: number;
  /** We have seen it change, so somebody is behind it. */
  isProven: boolean;
  /** A fresh read has shown it expired. If it cannot be deleted, that need not be read again and again. */
  isKnownDead?: boolean;
}

/** The other instances. A Lease expires 15 s after we last saw it change, so nobody's wall clock matters. */
export class Members {
  private readonly now: () => number;
  private members = new Map<string, Member>();

  constructor(now: () => number) {
    this.now = now;
  }

  see(record: LeaseRecord): void {
    const known = this.members.get(record.id);
    if (known?.record.stamp === record.stamp) return;
    this.members.set(record.id, { record, changedAt: this.now(), isProven: known !== undefined });
  }

  seeAll(records: readonly LeaseRecord[]): void {
    const ids = new Set(records.map(({ id }) => id));
    this.members = new Map([...this.members].filter(([id]) => ids.has(id)));
    for (const record of records) this.see(record);
  }

  drop(id: string): void {
    this.members.delete(id);
  }

  /** After a time in which we could not renew, the others get a full term: they may have been cut off too. */
  forgive(): void {
    for (const member of this.members.values()) member.changedAt = this.now();
  }

  live(): LeaseRecord[] {
    return this.where((member) => !this.isExpired(member));
  }

  hasRenewed(id: string): boolean {
    return this.members.get(id)?.isProven === true;
  }

  hasNewlyExpired(): boolean {
    return this.where((member) => this.isExpired(member) && !member.isKnownDead).length > 0;
  }

  /** To be called right after a fresh read. */
  confirmExpired(): LeaseRecord[] {
    return this.where((member) => (member.isKnownDead = this.isExpired(member)));
  }

  /** Not expired, but not yet seen to renew either. */
  unproven(): LeaseRecord[] {
    return this.where((member) => !member.isProven && !this.isExpired(member));
  }

  private isExpired({ changedAt }: Member): boolean {
    return this.now() - changedAt >= LEASE_MS;
  }

  private where(test: (member: Member) => boolean): LeaseRecord[] {
    return [...this.members.values()].filter(test).map(({ record }) => record);
  }
}
