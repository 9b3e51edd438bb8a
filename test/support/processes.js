import { spawn } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

// The shell's standard input closes when this process ends, however it ends, and the shell then cleans up.
function onOwnDeath(command, argument) {
  const guard = spawn('sh', ['-c', `read -r _ || ${command} "$0"`, argument], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  guard.unref();
  guard.stdin.unref();
  guard.stdin.on('error', () => {});
  return () => guard.stdin.end('\n');
}

/** Starts a process that cannot outlive this one. */
export function start(command, args, options) {
  const child = spawn(command, args, options);
  const dismissGuard = onOwnDeath('kill -9', String(child.pid));
  child.exited = new Promise((resolve, reject) => {
    child.once('error', reject);
    child.once('close', (code, signal) => resolve(code ?? signal));
  }).finally(dismissGuard);
  child.stop = (signal = 'SIGKILL') => {
    child.kill(signal);
    return child.exited;
  };
  return child;
}

let scratchRoot;

/** A new folder that goes when this process ends. */
export function scratchFolder() {
  if (!scratchRoot) {
    scratchRoot = fs.mkdtempSync(path.join(os.tmpdir(), 'kube-ensure-'));
    onOwnDeath('rm -rf', scratchRoot);
  }
  return fs.mkdtempSync(path.join(scratchRoot, 't'));
}

/**
 * Below the ephemeral range, so that no outgoing connection takes the port while its server restarts. Above 10080, as
 * `fetch` refuses that port.
 */
export async function freePort() {
  for (;;) {
    const port = 11_000 + Math.floor(Math.random() * 21_000);
    const server = net.createServer();
    const free = await new Promise((resolve) => {
      server.once('error', () => resolve(false));
      server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
    });
    if (free) return port;
  }
}

/** Repeats `check` until it stops throwing, and gives its result. */
export async function eventually(check, timeoutMs = 45_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(50);
    }
  }
}
