import { EventEmitter } from 'node:events';
import { PausedError } from '../model/errors.ts';
import { describePause, indexPauses, readPauses, type Pause } from '../policy/pause.ts';
import * as clock from '../util/clock.ts';
import { fingerprint } from '../util/json.ts';

// A pause ends by the wall clock, which may jump.
const RECHECK_MS = 1000;

interface Events {
  /** `ended` are those that have run out by themselves. */
  change: [ended: Pause[]];
  acknowledged: [];
}

/** What a Lease shows once its instance has seen these pauses. */
export const digestOfPauses = (text: string | undefined): string => fingerprint(text ?? '').slice(0, 12);

/** The pauses as this instance last read them. */
export class Pauses extends EventEmitter<Events> {
  inForce: Pause[] = [];
  problems: string[] = [];
  /** Hash of the pauses we have acknowledged: all earlier writes have finished. */
  acknowledged = digestOfPauses(undefined);
  of = indexPauses([]);
  private text: string | undefined;
  private timer: clock.Timer | undefined;
  private readonly working = new Set<Promise<unknown>>();

  /** Takes in the inventory's text. */
  see(text: string | undefined): void {
    if (text === this.text) return;
    this.text = text;
    this.read(false);
    void Promise.allSettled(this.working).then(() => {
      if (text !== this.text) return;
      this.acknowledged = digestOfPauses(text);
      this.emit('acknowledged');
    });
  }

  /** Throws if the object is paused; without a key, if anything is. */
  check(key?: string): void {
    const pause = key === undefined ? this.inForce[0] : this.of(key);
    if (pause)
      throw new PausedError(`${key === undefined ? 'it waits while objects are ' : ''}${describePause(pause)}`);
  }

  /** For work that may write: no pause is acknowledged before it is over. */
  track<T>(work: Promise<T>): Promise<T> {
    this.working.add(work);
    return work.finally(() => this.working.delete(work));
  }

  stop(): void {
    clock.clearTimer(this.timer);
  }

  private read(isRecheck: boolean): void {
    const before = this.inForce;
    const { pauses, problems } = readPauses(this.text, clock.wallTime());
    this.stop();
    if (pauses.length > 0) this.timer = clock.setTimer(() => this.read(true), RECHECK_MS).unref();
    if (isRecheck && pauses.length === before.length) return;
    [this.inForce, this.problems, this.of] = [pauses, problems, indexPauses(pauses)];
    this.emit('change', isRecheck ? before.filter(({ until }) => !pauses.some((pause) => pause.until === until)) : []);
  }
}
