import * as clock from '../util/clock.ts';
/**
 * A work queue of keys, after client-go's: a key is never worked on twice at once, and however often it is added
 * meanwhile, it runs once more.
 */
export class WorkQueue {
  private readonly work: (key: string) => Promise<void>;
  private readonly workers: number;
  /** Lower lanes go first. A key is in at most one, and never while it is running. */
  private readonly lanes: Set<string>[] = [];
  /** The lane for the next run of a running key, or null if none is wanted. */
  private readonly running = new Map<string, number | null>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private isStopped = false;

  constructor(workers: number, work: (key: string) => Promise<void>, onError: (error: unknown) => void) {
    this.workers = workers;
    this.work = (key) => work(key).catch(onError);
  }

  get depth(): number {
    return this.lanes.reduce((sum, lane) => sum + lane.size, 0);
  }

  add(key: string, lane = 0): void {
    if (this.isStopped) return;
    if (this.running.has(key)) return void this.running.set(key, Math.min(lane, this.running.get(key) ?? lane));
    if (this.lanes.some((keys, index) => index <= lane && keys.has(key))) return;
    this.lanes.forEach((keys) => keys.delete(key));
    (this.lanes[lane] ??= new Set()).add(key);
    this.dispatch();
  }

  /** A key that is already waiting for its time keeps that time. */
  addAfter(delayMs: number, key: string, lane = 0): void {
    if (this.isStopped || this.timers.has(key)) return;
    const release = (): void => {
      this.timers.delete(key);
      this.add(key, lane);
    };
    this.timers.set(key, clock.setTimer(release, delayMs));
  }

  /** Forgets that a running key was added again. */
  cancelRerun(key: string): void {
    if (this.running.has(key)) this.running.set(key, null);
  }

  stop(): void {
    this.isStopped = true;
    this.timers.forEach(clock.clearTimer);
    this.timers.clear();
    this.lanes.length = 0;
  }

  private dispatch(): void {
    while (this.running.size < this.workers) {
      const lane = this.lanes.find((keys) => keys?.size > 0);
      if (!lane) return;
      const [key] = lane;
      lane.delete(key!);
      clock.clearTimer(this.timers.get(key!));
      this.timers.delete(key!);
      this.running.set(key!, null);
      void this.run(key!);
    }
  }

  private async run(key: string): Promise<void> {
    // Most keys need no request. Without this turn of the event loop, a full pass would starve watches and probes.
    await clock.nextTurn();
    if (!this.isStopped) await this.work(key);
    const lane = this.running.get(key);
    this.running.delete(key);
    if (typeof lane === 'number') this.add(key, lane);
    this.dispatch();
  }
}
