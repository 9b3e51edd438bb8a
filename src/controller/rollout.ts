import type { Result } from '../reconcile/result.ts';
import * as clock from '../util/clock.ts';

/** The keys that have changed and have no final result yet. It ends when none is left. */
export class Rollout {
  readonly startedAt = clock.now();
  readonly pending = new Set<string>();
  readonly results = new Map<string, Result>();
  readonly ended: Promise<void>;
  succeed!: () => void;
  fail!: (error: unknown) => void;

  constructor() {
    this.ended = new Promise((resolve, reject) => {
      this.succeed = resolve;
      this.fail = reject;
    });
    // One that began because a kind came to be served has nobody waiting for it.
    this.ended.catch(() => {});
  }
}
