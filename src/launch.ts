import fs from 'node:fs';
import path from 'node:path';
import { compileFunction } from 'node:vm';
import { gunzipSync } from 'node:zlib';

/** Runs the executable from the gzipped files beside this one, in a pod that has nowhere to unpack them to. */

const folder = import.meta.dirname;
const loaded = new Map<string, { exports: unknown }>();

function load(name: string): unknown {
  if (!name.startsWith('./')) return process.getBuiltinModule(name);
  if (!loaded.has(name)) {
    const filename = path.join(folder, name);
    const module = { exports: {} };
    loaded.set(name, module);
    const source = gunzipSync(fs.readFileSync(`${filename}.gz`))
      .toString()
      .replace(/^#!.*/, '');
    const run = compileFunction(source, ['exports', 'require', 'module', '__dirname'], { filename });
    run.call(undefined, module.exports, load, module, folder);
  }
  return loaded.get(name)!.exports;
}

load('./kube-ensure.cjs');
