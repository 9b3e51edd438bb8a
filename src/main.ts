import path from 'node:path';
import v8 from 'node:v8';
import { runProgram } from './cli/program.ts';
import { ClusterError } from './model/errors.ts';

// A stop must be over within 2 s, whatever is still waiting, such as standard input.
const LAST_CHANCE_MS = 1700;

// Node.js 20 optimises code so early that a fifth of a run's CPU time goes to it in vain. Later ones lack this flag.
if (process.versions.node.startsWith('20.')) v8.setFlagsFromString('--interrupt-budget=1000000');

const stopping = new AbortController();
for (const name of ['SIGTERM', 'SIGINT'] as const) {
  process.on(name, () => {
    stopping.abort(new ClusterError('terminal', `stopped by ${name} before it was done`));
    setTimeout(() => process.exit(process.argv[2] === 'run' ? 0 : 1), LAST_CHANCE_MS).unref();
  });
}
// Whoever reads our output may leave early, as `head` does. That is no reason to stop halfway through the writes.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

const surroundings = { signal: stopping.signal, shippedBundle: path.join(import.meta.dirname, '..', 'bootstrap') };
void runProgram(process.argv.slice(2), surroundings).then((code) => {
  // Once the output is flushed, nothing is worth waiting for: not a name look-up, nor a plugin's children.
  process.stdout.write('', () => process.stderr.write('', () => process.exit(code)));
});
