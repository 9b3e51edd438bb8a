import { crdPollMs, RateLimiter, WriteLimiter } from '../../src/controller/rate-limiter.ts';
import { WorkQueue } from '../../src/controller/queue.ts';
import { MAX_HUNG_PER_SLOT, STALL_MS } from '../../src/kube/slow-start.ts';
import { EventRecorder } from '../../src/observe/events.ts';
import { silentLogger } from '../../src/observe/log.ts';
import { range } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { advance, useFakeClock } from '../support/scripted.js';

test('lower lanes go first, and adds during a run become one rerun', async () => {
  const order = [];
  const queue = new WorkQueue(1, async (key) => {
    order.push(key);
    if (order.length === 1) range(5).forEach(() => queue.add(key, 2));
  });
  for (const [key, lane] of [
    ['first', 0],
    ['pass', 3],
    ['suggested', 1],
    ['promoted', 3],
    ['mandatory', 0],
    ['promoted', 0],
    ['mandatory', 3],
  ])
    queue.add(key, lane);
  await eventually(() =>
    expect([order, queue.depth]).toEqual([['first', 'mandatory', 'promoted', 'suggested', 'first', 'pass'], 0]),
  );
});

test('a key never runs twice at once', async () => {
  let [running, most, runs] = [0, 0, 0];
  const queue = new WorkQueue(8, async (key) => {
    most = Math.max(most, ++running);
    if (++runs < 20) queue.add(key);
    await new Promise(setImmediate);
    running -= 1;
  });
  queue.add('only');
  await eventually(() => expect([runs, most]).toEqual([20, 1]));
});

describe('while keys hang', () => {
  useFakeClock();

  function hanging(workers) {
    const [started, ends] = [[], []];
    const queue = new WorkQueue(workers, (key) => {
      started.push(key);
      return key.includes('hangs') ? new Promise((resolve) => ends.push(resolve)) : Promise.resolve();
    });
    return { queue, started, ends };
  }

  test('an event gets a worker at once, another flow after the stall, and each key its turn in the end', async () => {
    const { queue, started, ends } = hanging(16);
    for (const index of range(64)) queue.add(`Kind/hangs/${index}`, 2);
    queue.add('Kind/other/upgrade', 3);
    await advance(1);
    queue.add('Kind/other/repair', 0);
    await advance(1);
    expect([ends.length, started.at(-1)]).toEqual([14, 'Kind/other/repair']);
    await advance(STALL_MS + 1);
    expect([ends.length, started.at(-1)]).toEqual([14, 'Kind/other/upgrade']);
    while (ends.length > 0) await advance(1, ends.shift()());
    expect([new Set(started).size, started.length, queue.depth]).toEqual([66, 66, 0]);
  });

  test('a server that hangs as a whole gets a bounded load', async () => {
    const { queue, ends } = hanging(4);
    for (const index of range(500)) queue.add(`Kind/hangs-${index}/a`, 0);
    await advance(100 * STALL_MS);
    expect(ends).toHaveLength(4 + 4 * MAX_HUNG_PER_SLOT);
  });
});

test('ten repairs a minute are free; then the delay doubles up to the interval, until there is peace', () => {
  const limiter = new WriteLimiter(5000);
  const repair = (now) => [limiter.noteWrite('a', now), limiter.waitMs('a', now)];
  expect(range(10).map(repair)).toEqual(Array(10).fill([false, 0]));
  expect([10, 1010, 3010, 7010, 62_000].map(repair)).toEqual([
    [true, 1000],
    [false, 2000],
    [false, 4000],
    [false, 5000],
    [false, 5000],
  ]);
  expect(repair(130_000)).toEqual([false, 0]);
  expect(range(100).filter((index) => limiter.noteWrite('slow', index * 6001))).toEqual([]);
});

test('retries of many keys are spread out, and none waits longer than the interval', () => {
  const pace = new RateLimiter(60_000);
  const delays = range(2000).map((key) => pace.when(key, 0));
  expect(delays.filter((delay) => delay <= 1000)).toHaveLength(110);
  expect(Math.max(...delays)).toBe(60_000);
});

test.each([
  [100, 50, 3],
  [1500, 200, 22],
  [5000, 625, 32],
])('a CRD that is served after %d ms is noticed within %d ms, in at most %d polls', (servedAt, lateMs, most) => {
  const polls = [0];
  while (polls.at(-1) < servedAt) polls.push(polls.at(-1) + crdPollMs(polls.at(-1)));
  expect(polls.at(-1) - servedAt).toBeLessThanOrEqual(lateMs);
  expect(polls.length).toBeLessThanOrEqual(most);
});

test('a flood of Events is cut to the burst, and a failing one stops nothing', async () => {
  let sent = 0;
  const recorder = new EventRecorder(() => Promise.reject(new Error(`${++sent}`)), silentLogger);
  for (const index of range(500))
    recorder.record({ about: { name: `${index}` }, type: 'Normal', reason: 'Test', message: '' });
  await recorder.drained();
  expect(sent).toBe(25);
});
