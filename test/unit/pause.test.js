import { indexPauses, readPauses, withoutObjects, withPause } from '../../src/policy/pause.ts';
import { digestOfPauses, Pauses } from '../../src/state/pauses.ts';
import { advance, useFakeClock } from '../support/scripted.js';

const NOW = new Date('2030-01-01T12:00:00Z');
const at = (hours, from = NOW) => new Date(from.getTime() + hours * 3_600_000).toISOString();
const named = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'a', name });
const sound = { since: at(-1), until: at(1) };

test.each([
  ['two hours', sound, 1, 0],
  ['24 hours, by a clock that is a minute ahead', { since: at(1 / 60), until: at(24 + 1 / 60) }, 1, 0],
  ['one that is over', { since: at(-2), until: at(-1) }, 0, 0],
  ['25 hours, of which one is left', { since: at(-24), until: at(1) }, 0, 1],
  ['one that begins next year', { since: at(9000), until: at(9001) }, 0, 1],
  ['no end', { since: at(-1) }, 0, 1],
  ['an end in words', { ...sound, until: 'tomorrow 1' }, 0, 1],
  ['an end without a time zone', { ...sound, until: '2030-01-01T13:00:00' }, 0, 1],
  ['misspelt objects', { ...sound, object: [named('a')] }, 0, 1],
  ['no objects', { ...sound, objects: [] }, 0, 1],
  ['half an object', { ...sound, objects: [{ name: 'a' }] }, 0, 1],
  ['a reason that is no text', { ...sound, reason: {} }, 0, 1],
  ['no object at all', null, 0, 1],
])('%s', (_, pause, inForce, problems) => {
  const read = readPauses(JSON.stringify([pause, sound]), NOW);
  expect({ inForce: read.pauses.length - 1, problems: read.problems.length }).toEqual({ inForce, problems });
});

test.each(['[{', '{}', '"all"'])('the text %s pauses nothing', (text) => {
  expect(readPauses(text, NOW)).toEqual({ pauses: [], problems: [expect.stringContaining('nothing is paused')] });
});

test('a pause replaces those of the same objects, and the longest one holds', () => {
  const first = { since: at(0), until: at(5), objects: [named('a'), named('b')] };
  const pauses = [
    { since: at(0), until: at(1), objects: [named('a')] },
    { since: at(0), until: at(2) },
  ].reduce(withPause, [first]);
  const untilOf = (name, among = pauses) => indexPauses(among)(`ConfigMap/a/${name}`)?.until;
  expect(['a', 'b', 'c'].map((name) => untilOf(name))).toEqual([at(2), at(5), at(2)]);
  expect(untilOf('b', withoutObjects([first], [named('b')]))).toBeUndefined();
});

test('a longer pause with another reason stays', () => {
  const [alice, bob] = [
    { since: at(0), until: at(8), reason: 'a' },
    { since: at(0), until: at(1) },
  ];
  expect(withPause([alice], bob)).toEqual([alice, bob]);
  expect(withPause([bob], alice)).toEqual([alice]);
});

describe('an instance', () => {
  useFakeClock();

  test('acknowledges a pause only once the work that it had begun is over, and ends it by itself', async () => {
    const pauses = new Pauses();
    const ended = [];
    pauses.on('change', (some) => ended.push(...some));
    let finish;
    pauses.track(new Promise((resolve) => (finish = resolve)));
    const pause = { since: at(0, new Date()), until: at(0.01, new Date()) };
    const text = JSON.stringify([pause]);
    pauses.see(text);
    await advance(5000);
    expect(() => pauses.check('any')).toThrow('paused until');
    expect(pauses.acknowledged).toBe(digestOfPauses(undefined));
    finish();
    await advance(0);
    expect(pauses.acknowledged).toBe(digestOfPauses(text));

    await advance(32_000);
    expect({ inForce: pauses.inForce, ended }).toEqual({ inForce: [], ended: [pause] });
  });
});
