import Sequencer from '@jest/test-sequencer';

// Without timings from an earlier run, jest starts with the largest files. These are short, but take the longest.
const LONG = /[/\\](corpus[/\\].*|package\.test\.js)$/;

export default class LongestFirst extends Sequencer {
  async sort(suites) {
    const sorted = await super.sort(suites);
    return sorted.toSorted((left, right) => LONG.test(right.path) - LONG.test(left.path));
  }
}
