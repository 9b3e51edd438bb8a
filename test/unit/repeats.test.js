import { jest } from '@jest/globals';
import { Repeats } from '../../src/observe/repeats.ts';

afterEach(() => jest.useRealTimers());

test('a message is a repeat until another comes, or for ten minutes', () => {
  jest.useFakeTimers();
  const repeats = new Repeats();
  expect(['a', 'a', 'b', 'a'].map((message) => repeats.isRepeat(message))).toEqual([false, true, false, false]);
  jest.advanceTimersByTime(599_000);
  expect(repeats.isRepeat('a')).toBe(true);
  jest.advanceTimersByTime(1000);
  expect(repeats.isRepeat('a')).toBe(false);
});
