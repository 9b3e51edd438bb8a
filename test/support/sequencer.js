import path from 'node:path';
import Sequencer from '@jest/test-sequencer';

// Without timings from an earlier run, jest starts with the largest files. These take longer than their size suggests.
const LONG = [
  'install',
  'gateway-api',
  'package',
  'migration',
  'restore',
  'random-play',
  'faults',
  'sidecar',
  'apf',
  'coredns',
  'merge',
  'soak',
  'pods',
  'instances',
  'release-play',
];

const isLong = (suite) => LONG.includes(path.basename(suite.path, '.test.js'));

export default class LongestFirst extends Sequencer {
  async sort(suites) {
    const sorted = await super.sort(suites);
    return sorted.toSorted((left, right) => isLong(right) - isLong(left));
  }
}
