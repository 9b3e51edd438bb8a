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
    // Avoid an unhandled rejection: nobody awaits a rollout that a new kind or namespace began.
    this.ended.catch(() => {});
  }
}

interface RolloutsOptions {
  /** Undefined once startup is over. */
  deadline: () => AbortSignal | undefined;
  /** It must end the rollout. */
  onExpired: (rollout: Rollout, reason: unknown) => void;
  onSucceeded: () => void;
}

/** There is one rollout at a time. What changes while it lasts joins it. */
export class Rollouts {
  current: Rollout | undefined;
  private readonly options: RolloutsOptions;

  constructor(options: RolloutsOptions) {
    this.options = options;
  }

  begin(): Rollout {
    if (this.current) return this.current;
    const deadline = this.options.deadline();
    if (deadline?.aborted) queueMicrotask(this.expire);
    else deadline?.addEventListener('abort', this.expire);
    return (this.current = new Rollout());
  }

  /** The rollout, if it has no final result for the key yet. */
  awaiting(key: string): Rollout | undefined {
    return this.current?.pending.has(key) ? this.current : undefined;
  }

  leave(key: string): void {
    if (this.current?.pending.delete(key) && this.current.pending.size === 0) this.end();
  }

  end(error?: unknown): void {
    const rollout = this.current;
    this.current = undefined;
    this.options.deadline()?.removeEventListener('abort', this.expire);
    if (error !== undefined) return rollout?.fail(error);
    rollout?.succeed();
    this.options.onSucceeded();
  }

  /** Does nothing before the deadline. */
  readonly expire = (): void => {
    const deadline = this.options.deadline();
    if (this.current && deadline?.aborted) this.options.onExpired(this.current, deadline.reason);
  };
}
