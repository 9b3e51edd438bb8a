import fs from 'node:fs';
import { build } from 'esbuild';

fs.rmSync('dist', { recursive: true, force: true });
const common = { bundle: true, platform: 'node', target: 'node20.19', logLevel: 'warning' };

await build({
  ...common,
  entryPoints: ['src/index.ts'],
  outfile: 'dist/index.js',
  format: 'esm',
  packages: 'external',
});

await build({
  ...common,
  entryPoints: ['src/main.ts'],
  outfile: 'dist/kube-ensure.cjs',
  format: 'cjs',
  banner: { js: '#!/usr/bin/env node' },
  define: { 'import.meta.dirname': '__dirname' },
});
fs.chmodSync('dist/kube-ensure.cjs', 0o755);
