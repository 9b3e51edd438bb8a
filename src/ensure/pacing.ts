import { backoffMs } from '../util/async.ts';

const FIRST_RETRY_MS = 100;
// client-go's bucket: however many keys fail, retries come at ten a second after a burst of a hundred.
const RETRY_GAP_MS = 100;
const RETRY_BURST = 100;

const WINDOW_MS = 60_000;
const MAX_FREE_REPAIRS = 10;
const FIRST_DAMPING_MS = 1000;

/** When to try a failed key again. */
export class RetryPace {
  private readonly maxMs: number;
  private readonly failures = new Map<string, number>();
  private nextSlotAt = -Infinity;

  constructor(maxMs: number) {
    this.maxMs = maxMs;
  }

  delayAfterFailure(key: string, now: number): number {
    const failures = (this.failures.get(key) ?? 0) + 1;
    this.failures.set(key, failures);
    this.nextSlotAt = Math.min(
      Math.max(this.nextSlotAt, now - RETRY_BURST * RETRY_GAP_MS) + RETRY_GAP_MS,
      now + this.maxMs,
    );
    return Math.max(backoffMs(failures, FIRST_RETRY_MS, this.maxMs), this.nextSlotAt - now);
  }

  forget(key: string): void {
    this.failures.delete(key);
  }
}

interface Fight {
  repairedAt: number[];
  /** Zero until the repairs come too fast. */
  delayMs: number;
}

/** Slows the repairs of an object that somebody keeps changing back. */
export class Damper {
  private readonly maxMs: number;
  private readonly fights = new Map<string, Fight>();

  constructor(maxMs: number) {
    this.maxMs = maxMs;
  }

  /** True when this repair is the one that starts the damping. */
  noteRepair(key: string, now: number): boolean {
    const known = this.fights.get(key);
    const fight = known && !isOver(known, now) ? known : { repairedAt: [], delayMs: 0 };
    this.fights.set(key, fight);
    fight.repairedAt = [...fight.repairedAt.filter((time) => now - time < WINDOW_MS).slice(-MAX_FREE_REPAIRS), now];
    const starts = fight.delayMs === 0 && fight.repairedAt.length > MAX_FREE_REPAIRS;
    fight.delayMs = Math.min(starts ? FIRST_DAMPING_MS : 2 * fight.delayMs, this.maxMs);
    return starts;
  }

  /** How long the next repair must still wait. */
  waitMs(key: string, now: number): number {
    const fight = this.fights.get(key);
    return fight ? Math.max(0, fight.repairedAt.at(-1)! + fight.delayMs - now) : 0;
  }

  sweep(now: number): void {
    for (const [key, fight] of this.fights) if (isOver(fight, now)) this.fights.delete(key);
  }
}

/** The delay itself does not count as peace. */
function isOver({ repairedAt, delayMs }: Fight, now: number): boolean {
  return now - repairedAt.at(-1)! > WINDOW_MS + delayMs;
}
