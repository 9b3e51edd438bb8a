// Usage: node build.js [--types]
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

// Most runs need none of these, so each starts on first use. They are in the one file all the same: a process
// that has run out of file descriptors could not load another, not even to log that.
const LAZY = ['yaml', 'pino', 'diff', 'prom-client', 'openid-client', 'jsonpath-plus', 'socks-proxy-agent'];
// client-node's KubeConfig imports these for methods that are never called here. The first is its whole typed API.
const UNUSED = /^(\.\/gen\/index\.js|js-yaml|node-fetch)$/;

const common = { bundle: true, platform: 'node', target: 'node20.19', logLevel: 'warning' };

const leanStart = {
  name: 'lean-start',
  setup(builder) {
    builder.onResolve({ filter: UNUSED }, ({ importer }) =>
      importer.includes('client-node') ? { path: 'unused', namespace: 'unused' } : undefined,
    );
    builder.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
    builder.onResolve({ filter: new RegExp(`^(${LAZY.join('|')})$`) }, ({ path: name, namespace }) =>
      namespace === 'lazy' ? undefined : { path: name, namespace: 'lazy' },
    );
    // esbuild copies a module's own properties at import, and keeps its prototype: so the proxy is the prototype.
    builder.onLoad({ filter: /./, namespace: 'lazy' }, ({ path: name }) => ({
      resolveDir: '.',
      contents: `let loaded;
        const get = (_, key) => (key === '__esModule' ? undefined : (loaded ??= require('${name}'))[key]);
        module.exports = Object.create(new Proxy({}, { get }));`,
    }));
  },
};

function buildLibrary() {
  return build({
    ...common,
    entryPoints: ['src/index.ts'],
    outfile: 'dist/index.js',
    format: 'esm',
    packages: 'external',
  });
}

async function buildExecutable() {
  await build({
    ...common,
    entryPoints: ['src/main.ts'],
    outfile: 'dist/kube-ensure.cjs',
    format: 'cjs',
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    plugins: [leanStart],
    define: { 'import.meta.dirname': '__dirname' },
  });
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
