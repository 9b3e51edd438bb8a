#!/usr/bin/env node
// Runs the bundled program from the bytecode that the build saved, which is a third of a short run's time.
// V8 compiles the source as usual if the bytecode is from another release of Node.js.
/* eslint-disable @typescript-eslint/no-require-imports */
import fs = require('node:fs');
import path = require('node:path');
import vm = require('node:vm');

const filename = path.join(__dirname, 'main.js');
const cachedData = fs.readFileSync(path.join(__dirname, 'main.bytecode'));
const script = new vm.Script(fs.readFileSync(filename, 'utf8'), { filename, cachedData });
(script.runInThisContext() as (load: NodeJS.Require, folder: string) => void)(require, __dirname);
