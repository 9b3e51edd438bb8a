import fs from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { scratchFolder, start } from './processes.js';
import { EXECUTABLE, ROOT } from './product.js';

/** Runs a user's command lines against the cluster, with kube-ensure and kubectl on the PATH. Gives standard output. */
export async function shell(cluster, cwd, script, { folders = [], env } = {}) {
  const bin = scratchFolder();
  const wrapper = `#!/bin/sh\nexec '${process.execPath}' '${EXECUTABLE}' "$@"\n`;
  fs.writeFileSync(path.join(bin, 'kube-ensure'), wrapper, { mode: 0o755 });
  const PATH = [bin, ...folders, cluster.bin, process.env.PATH].join(path.delimiter);
  const options = {
    cwd,
    env: { PATH, HOME: bin, KUBECONFIG: cluster.kubeconfig, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  };
  const child = cluster.track(start('bash', ['-e', '-o', 'pipefail', '-c', script], options));
  const [stdout, stderr, code] = await Promise.all([text(child.stdout), text(child.stderr), child.exited]);
  if (code !== 0) throw new Error(`${script} exited with ${code}:\n${stdout}\n${stderr}`);
  return stdout;
}

/** The first block of commands under a heading of a page. */
export function commandsUnder(page, heading) {
  const pattern = new RegExp(`^#+ ${heading}\\n(?:(?!^#).)*?\`\`\`sh\\n(.*?)\\n\`\`\``, 'ms');
  return pattern.exec(fs.readFileSync(path.join(ROOT, page), 'utf8'))[1];
}
