// Usage: node build.js [--types]
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const common = { bundle: true, platform: 'node', target: 'node20.19', logLevel: 'warning' };

function buildLibrary() {
  return build({
    ...common,
    entryPoints: ['src/index.ts'],
    outfile: 'dist/index.js',
    format: 'esm',
    packages: 'external',
  });
}

/** Only `--listen` and a SOCKS proxy need these, and parsing them would add a twentieth to a short run. */
const SPLIT_OFF = ['prom-client', 'socks'];

/** The rest is one file: a process that has run out of file descriptors could not load another, not even to say so. */
async function buildExecutable() {
  const options = { ...common, format: 'cjs', minifyWhitespace: true, minifySyntax: true, lineLimit: 200 };
  const define = { 'import.meta.dirname': '__dirname' };
  const chunks = SPLIT_OFF.map((name) => build({ ...options, entryPoints: [name], outfile: `dist/${name}.cjs` }));
  const executable = build({
    ...options,
    entryPoints: ['src/main.ts'],
    outfile: 'dist/kube-ensure.cjs',
    define,
    alias: {
      ...Object.fromEntries(SPLIT_OFF.map((name) => [name, `./${name}.cjs`])),
      // Its main file is UMD, whose imports cannot be bundled.
      'jsonc-parser': 'jsonc-parser/lib/esm/main.js',
    },
    external: SPLIT_OFF.map((name) => `./${name}.cjs`),
    // `require` gives a CommonJS chunk's exports by name, which `import()` does not.
    supported: { 'dynamic-import': false },
  });
  const launcher = build({
    ...common,
    format: 'cjs',
    entryPoints: ['src/launch.ts'],
    outfile: 'dist/launch.cjs',
    define,
  });
  await Promise.all([executable, launcher, ...chunks]);
  fs.chmodSync('dist/kube-ensure.cjs', 0o755);
}

/** The declarations that the library's own lead to, and no others. */
function buildTypes() {
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '--outDir', 'dist/all-types'], {
    stdio: 'inherit',
  });
  const files = new Set(['index.d.ts']);
  for (const file of files) {
    fs.cpSync(`dist/all-types/${file}`, `dist/types/${file}`);
    for (const [, imported] of fs.readFileSync(`dist/types/${file}`, 'utf8').matchAll(/["'](\.[^"']+)\.ts["']/g)) {
      files.add(path.join(path.dirname(file), `${imported}.d.ts`));
    }
  }
  fs.rmSync('dist/all-types', { recursive: true });
}

fs.rmSync('dist', { recursive: true, force: true });
await Promise.all([buildLibrary(), buildExecutable()]);
if (process.argv.includes('--types')) buildTypes();
