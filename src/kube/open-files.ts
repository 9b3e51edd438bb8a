import { messageOf } from '../model/errors.ts';

const LIMITS = new Map([
  ['EMFILE', "the process's limit on open files (ulimit -n)"],
  ['ENFILE', "the system's limit on open files (fs.file-max)"],
]);

/** Names the limit, if the error comes from running out of file descriptors. */
export function openFilesProblem(error: unknown): string | undefined {
  const limit = LIMITS.get((error as NodeJS.ErrnoException | undefined)?.code ?? '');
  return limit && `${limit} is reached: raise it, as each watch and each request in flight takes one`;
}

export function causeOf(error: unknown): string {
  return openFilesProblem(error) ?? messageOf(error);
}
