import { stageOf } from '../model/kinds.ts';
import * as clock from '../util/clock.ts';
import type { Status } from './statuses.ts';

// A stage waits for the one before it only while that makes progress, so a hung object holds up nothing unrelated.
const STALL_MS = 500;

/** Releases objects stage by stage: each when those of the stage before have had a first try. */
export class Stages {
  private readonly release: (status: Status) => void;
  private readonly waiting: Status[][] = [];
  /** Those of the present stage that have not been tried. */
  private untried = new Set<Status>();
  private timer: clock.Timer | undefined;

  constructor(release: Stages['release']) {
    this.release = release;
  }

  add(statuses: readonly Status[]): void {
    for (const status of statuses) (this.waiting[stageOf(status.manifest)] ??= []).push(status);
    if (this.untried.size === 0) this.beginNext();
  }

  /** It has been tried, or is no longer wanted. */
  done(status: Status): void {
    if (!this.untried.delete(status)) return;
    if (this.untried.size === 0) this.beginNext();
    else this.timer?.refresh();
  }

  stop(): void {
    this.waiting.length = 0;
    clock.clearTimer(this.timer);
  }

  private beginNext(): void {
    clock.clearTimer(this.timer);
    this.untried = new Set(this.waiting.find((stage) => stage?.length > 0)?.splice(0));
    if (this.untried.size > 0) this.timer = clock.setTimer(() => this.beginNext(), STALL_MS);
    for (const status of [...this.untried]) this.release(status);
  }
}
