import * as clock from '../util/clock.ts';

const REPEAT_AFTER_MS = 600_000;

/** Tells a message that only repeats the previous one. After ten minutes it is news again, as a fault may have come back. */
export class Repeats {
  private last: { message: string; at: number } | undefined;

  isRepeat(message: string): boolean {
    const now = clock.now();
    if (message === this.last?.message && now - this.last.at < REPEAT_AFTER_MS) return true;
    this.last = { message, at: now };
    return false;
  }
}
