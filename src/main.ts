#!/usr/bin/env node
import { prepareExit } from './cli/exit.ts';
import { runProgram } from './cli/program.ts';
import { ClusterError } from './model/errors.ts';
import * as clock from './util/clock.ts';

// A stop must be over within 2 s, whatever is still waiting, such as standard input.
const LAST_CHANCE_MS = 1700;

const stopping = new AbortController();
for (const name of ['SIGTERM', 'SIGINT'] as const) {
  process.on(name, () => {
    stopping.abort(new ClusterError('terminal', `stopped by ${name} before it was done`));
    clock.setTimer(() => process.exit(process.argv[2] === 'run' ? 0 : 1), LAST_CHANCE_MS).unref();
  });
}

const exit = prepareExit();
const environment = { signal: stopping.signal, programFolder: import.meta.dirname };
void runProgram(process.argv.slice(2), environment).then(exit);
