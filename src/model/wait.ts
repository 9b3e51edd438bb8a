import { ClusterError, messageOf } from './errors.ts';
import { describe, type Reference } from './object.ts';

/** What an object waits for. */
export type Wait =
  /** It is not in the inventory yet, or its stage has not begun. */
  | { on: 'stage' }
  | AfterWait
  /** It is written, but not yet served or ready. */
  | { on: 'readiness'; error: unknown; since: number }
  /** A conflict of its own is about what it runs. */
  | { on: 'conflict' }
  | { on: 'migration' | 'peers' | 'pause' };

/** It stays on the manifest that it last followed, for something that it is `after` or uses. */
export interface AfterWait {
  on: 'after';
  /** Of the dependency. `pending`: it has no final result yet. `deferred` and `absent` are no failures. */
  state: 'pending' | 'unready' | 'deferred' | 'absent' | 'failed';
  cause: Cause;
  /** When to look again, if no result of another object will tell. */
  recheckMs?: number;
}

const PHRASES = {
  unensured: 'is not ensured yet',
  failing: 'is failing',
  failed: 'failed',
  absent: 'is optional, and does not exist',
  deferred: 'is deferred',
  conflict: 'is in conflict',
  unhealthy: 'has failed',
  paused: 'is paused, and not ready',
  unready: 'is not ready',
  propagating: 'the API servers may not have taken up yet',
};

export type Cause =
  | { is: keyof typeof PHRASES; target: Reference; detail?: string }
  /** The target waits too. `root` is what the last object in the chain waits for. */
  | { is: 'waiting' | 'waiting-indirectly'; target: Reference; root: Cause }
  | { is: 'unserved'; error: Error; since: number }
  /** The dependencies could not be checked. */
  | { is: 'unknown'; error: unknown };

export const waitOf = (state: AfterWait['state'], cause: Cause, recheckMs?: number): AfterWait => ({
  on: 'after',
  state,
  cause,
  recheckMs,
});

/** The wait for a target that waits itself. */
export function waitBehind(target: Reference, wait: AfterWait, state = wait.state): AfterWait {
  const { cause } = wait;
  if ('root' in cause) return waitOf(state, { is: 'waiting-indirectly', target, root: cause.root });
  return waitOf(state, { is: 'waiting', target, root: cause });
}

/** Such a wait may last for months, as only a person or another release ends it. */
export function isForConflict(wait: Wait | undefined): boolean {
  if (wait?.on !== 'after') return wait?.on === 'conflict';
  return ('root' in wait.cause ? wait.cause.root : wait.cause).is === 'conflict';
}

/** Puts a wait into words, as the error that a deadline or a failed dependency turns it into. */
export function errorOfWait(wait: Wait | undefined): unknown {
  if (wait?.on !== 'after') return wait?.on === 'readiness' ? wait.error : undefined;
  const { state, cause } = wait;
  if (cause.is === 'unknown') return cause.error;
  return new ClusterError(state === 'failed' ? 'terminal' : 'waiting', `it ${predicateOf(cause)}`);
}

function predicateOf(cause: Cause): string {
  if (cause.is === 'unknown') return `failed: ${messageOf(cause.error)}`;
  if (cause.is === 'unserved') return `waits for its kind, as ${cause.error.message}`;
  const which = `waits for ${describe(cause.target)}, which`;
  if ('root' in cause) return `${which} ${cause.is === 'waiting' ? '' : 'in the end '}${predicateOf(cause.root)}`;
  return `${which} ${PHRASES[cause.is]}${cause.detail ? `: ${cause.detail}` : ''}`;
}
