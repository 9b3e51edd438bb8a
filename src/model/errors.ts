/** Bad usage, bundle or kubeconfig. Nothing has been written. */
export class InputError extends Error {
  override readonly name = 'InputError';
  /** One line for each problem, starting with its place. */
  readonly problems: readonly string[];

  constructor(problems: string | readonly string[], options?: ErrorOptions) {
    const list = [problems].flat();
    super(list.join('\n'), options);
    this.problems = list;
  }
}

/** `terminal`: trying again cannot help. `transient`: it may. `waiting`: it will, once somebody else has acted. */
export type ErrorClass = 'terminal' | 'transient' | 'waiting';

/** Something could not be done in the cluster. */
export class ClusterError extends Error {
  override readonly name: string = 'ClusterError';
  readonly errorClass: ErrorClass;
  /** How long the server asked us to stay away. */
  retryAfterMs = 0;

  constructor(errorClass: ErrorClass, message: string, options?: ErrorOptions) {
    super(message, options);
    this.errorClass = errorClass;
  }
}

/** The server has said that something does not exist, without which an object cannot. */
export class AbsentError extends ClusterError {
  /** The message without its detail, which only matters if the object is not optional. */
  readonly summary: string;

  constructor(errorClass: ErrorClass, summary: string, detail?: string, options?: ErrorOptions) {
    super(errorClass, detail ? `${summary}: ${detail}` : summary, options);
    this.summary = summary;
  }
}

/** A pause forbids the write. That is no failure. */
export class PausedError extends ClusterError {
  constructor(message: string) {
    super('terminal', message);
  }
}

export function isRetryable(error: unknown): error is ClusterError {
  return error instanceof ClusterError && error.errorClass !== 'terminal';
}

export const isTransient = (error: unknown): boolean =>
  error instanceof ClusterError && error.errorClass === 'transient';

/** Zero unless the server asked for a delay. */
export function retryAfterMsOf(error: unknown): number {
  return error instanceof ClusterError ? error.retryAfterMs : 0;
}

export function messageOf(error: unknown): string {
  const { message, code } = Object(error) as { message?: string; code?: string };
  return message || code || String(error);
}

/** Node's message for a file, without its code and system call. */
export function fileProblem(error: unknown): string {
  return messageOf(error).replace(/^E[A-Z]+: (.*?), \w+( '.*')?$/s, '$1');
}
