// Preloaded into the executable. The suites start it thousands of times, and compiling it is a third of each start.
const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');
const vm = require('node:vm');

const compile = Module.prototype._compile;

Module.prototype._compile = function (source, filename) {
  if (filename !== process.argv[1]) return compile.call(this, source, filename);
  const cache = process.env.CODE_CACHE;
  const cachedData = fs.existsSync(cache) ? fs.readFileSync(cache) : undefined;
  const script = new vm.Script(Module.wrap(source.replace(/^#!.*/, '')), { filename, cachedData });
  // At the end, the cache also has the functions that were compiled on first use.
  if (!cachedData && ['once', 'plan'].includes(process.argv[2]))
    process.on('exit', () => {
      fs.writeFileSync(`${cache}.${process.pid}`, script.createCachedData());
      fs.renameSync(`${cache}.${process.pid}`, cache);
    });
  const run = script.runInThisContext();
  return run.call(this.exports, this.exports, Module.createRequire(filename), this, filename, path.dirname(filename));
};
