import { MAX_HUNG_PER_SLOT, STALL_MS } from '../kube/slow-start.ts';
import * as clock from '../util/clock.ts';

/** The lanes below this one are for watch events, and have some workers to themselves. */
export const FIRST_PASS_LANE = 2;

/** A webhook or an aggregated API that hangs does so for a kind, often in one namespace. */
const flowOf = (key: string): string => key.slice(0, key.lastIndexOf('/') + 1) || key;

/**
 * A work queue of keys, after client-go's: a key is never worked on twice at once, and however often it is added
 * meanwhile, it runs once more. A key that hangs gives its worker to another flow's.
 */
export class WorkQueue {
  private readonly work: (key: string) => Promise<void>;
  private readonly workers: number;
  /** Lower lanes go first. A key is in at most one, and never while it is running. */
  private readonly lanes: Set<string>[] = [];
  /** The lane for the next run of a running key, or null if none is wanted. */
  private readonly running = new Map<string, number | null>();
  /** When each of the running keys began that still have a worker, the oldest first. */
  private readonly working = new Map<string, number>();
  /** How many keys of each flow are running, and by their lanes those that wait for one to end. */
  private readonly flows = new Map<string, { running: number; parked: Map<string, number> }>();
  private readonly timers = new Map<string, clock.Timer>();
  private stallTimer: clock.Timer | undefined;
  private isStopped = false;

  constructor(workers: number, work: (key: string) => Promise<void>, onError: (error: unknown) => void) {
    this.workers = workers;
    this.work = (key) => work(key).catch(onError);
  }

  get depth(): number {
    return [...this.lanes, ...[...this.flows.values()].map(({ parked }) => parked)].reduce(
      (sum, keys) => sum + (keys?.size ?? 0),
      0,
    );
  }

  add(key: string, lane = 0): void {
    if (this.isStopped) return;
    if (this.running.has(key)) return void this.running.set(key, Math.min(lane, this.running.get(key) ?? lane));
    const parked = this.flows.get(flowOf(key))?.parked;
    if ((parked?.get(key) ?? Infinity) <= lane || this.lanes.some((keys, index) => index <= lane && keys.has(key)))
      return;
    parked?.delete(key);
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
    [...this.timers.values(), this.stallTimer].forEach(clock.clearTimer);
    this.timers.clear();
    this.lanes.length = 0;
  }

  private workersFor(lane: number): number {
    return lane < FIRST_PASS_LANE ? this.workers : Math.max(1, this.workers - Math.ceil(this.workers / 8));
  }

  private dispatch(): void {
    for (let lane; (lane = this.lanes.findIndex((keys) => keys?.size > 0)) >= 0;) {
      if (this.working.size >= this.workersFor(lane)) return this.awaitStall();
      const [key] = this.lanes[lane]! as unknown as [string];
      this.lanes[lane]!.delete(key);
      const flow = this.flows.get(flowOf(key)) ?? { running: 0, parked: new Map<string, number>() };
      this.flows.set(flowOf(key), flow);
      if (flow.running >= this.workersFor(lane)) {
        flow.parked.set(key, lane);
        continue;
      }
      flow.running += 1;
      clock.clearTimer(this.timers.get(key));
      this.timers.delete(key);
      this.running.set(key, null);
      this.working.set(key, clock.now());
      void this.run(key);
    }
  }

  private awaitStall(): void {
    const mayHang = (): boolean => this.running.size - this.working.size < MAX_HUNG_PER_SLOT * this.workers;
    if (this.stallTimer || !mayHang()) return;
    const [oldest = 0] = this.working.values();
    this.stallTimer = clock.setTimer(
      () => {
        this.stallTimer = undefined;
        for (const [key, since] of this.working)
          if (clock.now() - since >= STALL_MS && mayHang()) this.working.delete(key);
        this.dispatch();
      },
      Math.max(1, oldest + STALL_MS - clock.now()),
    );
  }

  private async run(key: string): Promise<void> {
    // Most keys need no request. Without this turn of the event loop, a full pass would starve watches and probes.
    await clock.nextTurn();
    if (!this.isStopped) await this.work(key);
    const lane = this.running.get(key);
    this.running.delete(key);
    this.working.delete(key);
    const flow = this.flows.get(flowOf(key))!;
    if (--flow.running === 0) this.flows.delete(flowOf(key));
    // Those that find their flow still full are parked again.
    const parked = [...flow.parked];
    flow.parked.clear();
    for (const [other, itsLane] of this.isStopped ? [] : parked) (this.lanes[itsLane] ??= new Set()).add(other);
    if (typeof lane === 'number') this.add(key, lane);
    this.dispatch();
  }
}
