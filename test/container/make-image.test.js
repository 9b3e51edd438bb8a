import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { scratchFolder } from '../support/processes.js';
import { ROOT } from '../support/product.js';

const MAKE = execFileSync('sh', ['-c', 'command -v make'], { encoding: 'utf8' }).trim();

/** `tools` says for each one that is installed whether it works. They only print how they were called. */
function makeImage(tools, ...variables) {
  const bin = scratchFolder();
  for (const [name, works] of Object.entries(tools)) {
    const script = `#!/bin/sh\necho ${name} "$@"\nexit ${works ? 0 : 1}\n`;
    fs.writeFileSync(path.join(bin, name), script, { mode: 0o755 });
  }
  return spawnSync(MAKE, ['-s', 'image', ...variables], { cwd: ROOT, env: { PATH: bin }, encoding: 'utf8' });
}

test.each([
  ['docker', { docker: true, podman: true, buildah: true }],
  ['podman', { docker: false, podman: true, buildah: true }],
  ['buildah', { docker: false, buildah: true }],
])('builds with %s when that is the first that works', (tool, tools) => {
  expect(makeImage(tools, 'IMAGE=mine:1')).toMatchObject({
    status: 0,
    stdout: `${tool} build -f deploy/Dockerfile -t mine:1 .\n`,
  });
});

test('says so when none works', () => {
  expect(makeImage({ docker: false })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('none of docker, podman and buildah'),
  });
});
