// Usage: node build.js [--types]
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import v8 from 'node:v8';
import vm from 'node:vm';
import { build } from 'esbuild';

// Most runs need none of these, so each is a file of its own that loads on first use.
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
    builder.onResolve({ filter: new RegExp(`^(${LAZY.join('|')})$`) }, ({ path: name }) => ({
      path: name,
      namespace: 'lazy',
    }));
    builder.onResolve({ filter: /^\.\/lazy\// }, () => ({ external: true }));
    // esbuild copies a module's own properties at import, and keeps its prototype: so the proxy is the prototype.
    builder.onLoad({ filter: /./, namespace: 'lazy' }, ({ path: name }) => ({
      contents: `let loaded;
        const get = (_, key) => (key === '__esModule' ? undefined : (loaded ??= require('./lazy/${name}.cjs'))[key]);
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
  const small = { ...common, format: 'cjs', minifyWhitespace: true, minifySyntax: true, lineLimit: 200 };
  await Promise.all([
    build({ ...common, entryPoints: ['src/launcher.cts'], outfile: 'dist/kube-ensure.cjs', format: 'cjs' }),
    build({
      ...small,
      entryPoints: ['src/main.ts'],
      outfile: 'dist/main.js',
      plugins: [leanStart],
      define: { 'import.meta.dirname': '__dirname' },
      banner: { js: '(function (require, __dirname) {' },
      footer: { js: '})' },
    }),
    ...LAZY.map((name) =>
      build({
        ...small,
        stdin: { contents: `module.exports = require('${name}');`, resolveDir: '.' },
        outfile: `dist/lazy/${name}.cjs`,
      }),
    ),
  ]);
  fs.chmodSync('dist/kube-ensure.cjs', 0o755);

  // Compile every function now, and not at its first call. The flag must be back before the bytecode is stamped.
  v8.setFlagsFromString('--no-lazy');
  const script = new vm.Script(fs.readFileSync('dist/main.js', 'utf8'));
  v8.setFlagsFromString('--lazy');
  fs.writeFileSync('dist/main.bytecode', script.createCachedData());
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
