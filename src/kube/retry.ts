import pRetry from 'p-retry';
import { formatDuration } from '../model/duration.ts';
import { ClusterError, isRetryable, messageOf } from '../model/errors.ts';
import * as clock from '../util/clock.ts';

export class DeadlineError extends ClusterError {
  override readonly name = 'DeadlineError';
}

/** For `scopeOf`. A request that hangs until then has no error of its own, so this one names the server. */
export function deadlineOf(afterMs: number, server: string): { afterMs: number; reason: Error } {
  const message = `the deadline of ${formatDuration(afterMs)} passed while waiting for ${server}`;
  return { afterMs, reason: new DeadlineError('terminal', message) };
}

/** At a deadline, the last real cause says more than the deadline itself. */
export function afterDeadline(reason: unknown, lastCause: unknown): unknown {
  if (!(reason instanceof DeadlineError) || lastCause === undefined) return reason;
  return new DeadlineError('terminal', `${messageOf(lastCause)} (tried until the deadline)`, { cause: lastCause });
}

export interface RetryOptions {
  signal: AbortSignal;
  shouldRetry?: (error: unknown) => boolean;
  onRetry?: (error: ClusterError) => void;
}

/** Tries until it works, cannot work, or the signal ends it. At a deadline, the last real cause is the error. */
export async function retry<T>(attempt: () => Promise<T>, options: RetryOptions): Promise<T> {
  const { signal, shouldRetry = isRetryable, onRetry } = options;
  let last: ClusterError | undefined;
  try {
    return await pRetry(attempt, {
      signal,
      retries: Infinity,
      // Soon at first, for a CRD that is nearly there; and never long, as a pod's start waits for us.
      minTimeout: 50,
      maxTimeout: 3000,
      randomize: true,
      shouldRetry: async ({ error }) => {
        if (signal.aborted || !(error instanceof ClusterError) || !shouldRetry(error)) return false;
        last = error;
        onRetry?.(error);
        if (error.retryAfterMs > 0) await clock.sleep(error.retryAfterMs, signal);
        return true;
      },
    });
  } catch (error) {
    throw afterDeadline(error, last);
  }
}
