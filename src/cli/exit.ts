import { inspect } from 'node:util';
import { openFilesProblem } from '../kube/open-files.ts';
import { fileProblem } from '../model/errors.ts';
import { isFailure, type Report } from '../model/outcome.ts';
import * as clock from '../util/clock.ts';
import { printable } from '../util/text.ts';

export const EXIT = { done: 0, failed: 1, badInput: 2, differs: 3 } as const;

export function exitCodeOf({ ok, standby, objects }: Report): number {
  if (ok) return EXIT.done;
  return standby && !objects.some(({ outcome }) => isFailure(outcome)) ? EXIT.differs : EXIT.failed;
}

// Whoever reads our output may leave early, as `head` does. That is no failure.
const READER_LEFT = ['EPIPE', 'ECONNRESET'];

/** Takes over the errors of the process and of its output. Gives the function that ends the process. */
export function prepareExit(): (code: number) => Promise<never> {
  const { stdout, stderr } = process;
  const complain = (message: string): void => void stderr.write(`error: ${printable(message)}\n`);
  let outputError: Error | undefined;

  // Neither stream's trouble is a reason to stop halfway through the writes to the cluster.
  stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (!READER_LEFT.includes(error.code ?? '')) outputError ??= error;
  });
  stderr.on('error', () => {});
  // Whatever opens a file, a socket or a pipe can run out of descriptors. Any other such error is a bug.
  process.on('uncaughtException', (error) => {
    const problem = openFilesProblem(error);
    if (problem) complain(problem);
    else stderr.write(`${inspect(error)}\n`);
    process.exit(EXIT.failed);
  });

  return async (code) => {
    await flushed(stdout);
    if (outputError) complain(`cannot write to standard output: ${fileProblem(outputError)}`);
    await flushed(stderr);
    // Nothing else is worth waiting for: not a name look-up, nor a plugin's children.
    process.exit(outputError ? EXIT.failed : code);
  };
}

async function flushed(stream: NodeJS.WriteStream): Promise<void> {
  if (stream.writableLength > 0) await new Promise((resolve) => stream.write('', resolve));
  // A failed write emits its error a moment later.
  await clock.nextTurn();
}
