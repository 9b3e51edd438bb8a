// Runs inside a container, and prints what the kernel says of its first process.
import fs from 'node:fs';

const read = (file) => fs.readFileSync(file, 'utf8').trim();
const status = (field) => read('/proc/1/status').match(new RegExp(`^${field}:\\s+(\\S+)`, 'm'))[1];
// Version 2 of cgroups, then version 1.
const limit = ['/sys/fs/cgroup/memory.max', '/sys/fs/cgroup/memory/memory.limit_in_bytes'].find(fs.existsSync);

function tryWriting(folder) {
  try {
    fs.writeFileSync(`${folder}/written`, '');
    return 'written';
  } catch (error) {
    return error.code;
  }
}

console.log(
  JSON.stringify({
    command: read('/proc/1/cmdline').split('\0').slice(0, 3),
    node: process.versions.node.split('.')[0],
    uid: Number(status('Uid')),
    gid: Number(status('Gid')),
    capabilities: ['CapPrm', 'CapEff', 'CapBnd'].map((field) => parseInt(status(field), 16)),
    noNewPrivileges: status('NoNewPrivs') === '1',
    writing: ['/', '/tmp'].map(tryWriting),
    memoryLimit: Number(read(limit)),
  }),
);
