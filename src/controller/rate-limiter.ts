import { backoffMs } from '../util/async.ts';

const FIRST_RETRY_MS = 100;
// client-go's bucket: however many keys fail, retries come at ten a second after a burst of a hundred.
const RETRY_GAP_MS = 100;
const RETRY_BURST = 100;

// The cap is low because a pod's start may be waiting for us.
const FIRST_URGENT_MS = 50;
const MAX_URGENT_MS = 3000;

const WINDOW_MS = 60_000;
const MAX_FREE_WRITES = 10;
const FIRST_THROTTLE_MS = 1000;

/** When to ask again whether a new CRD is served. Doubling could make an install take twice as long as it must. */
export const crdPollMs = (waitedMs: number): number => Math.max(FIRST_URGENT_MS, waitedMs / 8);

/** When to try a failed key again. */
export class RateLimiter {
  private readonly maxMs: number;
  private readonly failures = new Map<string, number>();
  private nextSlotAt = -Infinity;

  constructor(maxMs: number) {
    this.maxMs = maxMs;
  }

  when(key: string, now: number): number {
    const failures = this.count(key);
    this.nextSlotAt = Math.min(
      Math.max(this.nextSlotAt, now - RETRY_BURST * RETRY_GAP_MS) + RETRY_GAP_MS,
      now + this.maxMs,
    );
    return Math.max(backoffMs(failures, FIRST_RETRY_MS, this.maxMs), this.nextSlotAt - now);
  }

  /** For a key that a rollout waits for. */
  whenUrgent(key: string): number {
    return backoffMs(this.count(key), FIRST_URGENT_MS, MAX_URGENT_MS);
  }

  forget(key: string): void {
    this.failures.delete(key);
  }

  private count(key: string): number {
    const failures = (this.failures.get(key) ?? 0) + 1;
    this.failures.set(key, failures);
    return failures;
  }
}

interface Fight {
  writtenAt: number[];
  /** Zero until the writes come too fast. */
  delayMs: number;
}

/** A rate limiter for writes that succeed: it slows those to an object that somebody keeps changing back. */
export class WriteLimiter {
  private readonly maxMs: number;
  private readonly fights = new Map<string, Fight>();

  constructor(maxMs: number) {
    this.maxMs = maxMs;
  }

  /** True when this write is the one that starts the throttling. */
  noteWrite(key: string, now: number): boolean {
    const known = this.fights.get(key);
    const fight = known && !isOver(known, now) ? known : { writtenAt: [], delayMs: 0 };
    this.fights.set(key, fight);
    fight.writtenAt = [...fight.writtenAt.filter((time) => now - time < WINDOW_MS).slice(-MAX_FREE_WRITES), now];
    const starts = fight.delayMs === 0 && fight.writtenAt.length > MAX_FREE_WRITES;
    fight.delayMs = Math.min(starts ? FIRST_THROTTLE_MS : 2 * fight.delayMs, this.maxMs);
    return starts;
  }

  /** How long the next write must still wait. */
  waitMs(key: string, now: number): number {
    const fight = this.fights.get(key);
    return fight ? Math.max(0, fight.writtenAt.at(-1)! + fight.delayMs - now) : 0;
  }

  forget(key: string): void {
    this.fights.delete(key);
  }

  sweep(now: number): void {
    for (const [key, fight] of this.fights) if (isOver(fight, now)) this.fights.delete(key);
  }
}

/** The delay is added to the window, or the throttling itself would make a fight look over. */
function isOver({ writtenAt, delayMs }: Fight, now: number): boolean {
  return now - writtenAt.at(-1)! > WINDOW_MS + delayMs;
}
