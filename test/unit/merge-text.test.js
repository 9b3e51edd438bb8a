import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import fc from 'fast-check';
import { MAX_EDIT_LENGTH } from '../../src/policy/merge/text/alignment.ts';
import { MAX_LINES } from '../../src/policy/merge/text/lines.ts';
import { mergeValues } from '../../src/policy/merge/merge.ts';

/** Undefined for a conflict. */
function mergeText(...sides) {
  const { value, conflicts } = mergeValues(sides, []);
  return conflicts.length > 0 ? undefined : value;
}

const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'merge-text-'));
afterAll(() => fs.rmSync(dir, { recursive: true }));

function gitMerge(base, ours, theirs) {
  for (const [name, text] of Object.entries({ base, ours, theirs })) fs.writeFileSync(path.join(dir, name), text);
  const { status, stdout, stderr, error } = spawnSync('git', ['merge-file', '-p', 'ours', 'base', 'theirs'], {
    cwd: dir,
    env: { PATH: process.env.PATH },
    encoding: 'utf8',
  });
  // The status is the number of conflicts, up to 127.
  if (status === null || status > 127) throw error ?? new Error(stderr);
  return status === 0 ? stdout : undefined;
}

/** A line for each letter. */
const lines = (letters) => letters?.replace(/./g, '$&\n');
const numbered = (length) => Array.from({ length }, (_, i) => `${i}\n`);

test.each([
  ['changes apart', 'abc', 'Xbc', 'abY', 'XbY'],
  ['additions at both ends', 'a', 'Xa', 'aY', 'XaY'],
  ['removals apart', 'abc', 'bc', 'ab', 'b'],
  ['the same change, and one more', 'abcd', 'Xbcd', 'XbcY', 'XbcY'],
  ['the same removal, and one more', 'abcd', 'bcd', 'bc', 'bc'],
  ['the same swap, and one more change', 'abcde', 'bacde', 'bacdY', 'bacdY'],
  ['an added block that ends like the one before', 'ab}', 'ab}cd}', 'aY}', 'aY}cd}'],
  ['an addition to a run of equal lines', 'baaa', 'baaaa', 'Yaaa', 'Yaaaa'],
  ['different changes to a line', 'abc', 'aXc', 'aYc', undefined],
  ['a change to a removed line', 'abc', 'aXc', 'ac', undefined],
  ['a change to an emptied text', 'abc', '', 'abY', undefined],
  ['different texts from an empty one', '', 'X', 'Y', undefined],
  ['an addition at a frequent line amid new ones', 'a--b----', 'ABCDEFG-HIJKLMN----', 'a-Y-b----', undefined],
  ['a diff that slides into the common tail', 'aaaaabbb', 'aaaaabababbbab', 'aaaaabbbbbab', undefined],
  ['the same change, matched in two ways', 'cbdcaxcdadb', 'cycbbccaxccadb', 'cycbbccaxccabbdzb', undefined],
  ['a diff that a greedy search misses', 'bbcaebe', 'bbcdaeb', 'ebbbccbbdacaebe', undefined],
])('%s', (_, ...texts) => {
  const [base, ours, theirs, merged] = texts.map(lines);
  expect(gitMerge(base, ours, theirs)).toBe(merged);
  expect(mergeText(base, ours, theirs)).toBe(merged);
  expect(mergeText(base, theirs, ours)).toBe(merged);
});

test.each([
  ['a\nb\nc', 'X\nb\nc', 'a\nb\nY', 'X\nb\nY'],
  ['a\nb\nc', 'X\nb\nc', 'a\nb\nc\n', 'X\nb\nc\n'],
  ['a\nb\nc\n', 'a\nb\nc', 'Y\nb\nc\n', 'Y\nb\nc'],
  ['a\r\nb\r\nc\r\n', 'X\nb\r\nc\r\n', 'a\r\nb\r\nY\r\n', 'X\nb\r\nY\r\n'],
  ['a\rb\rc\r', 'X\rb\rc\r', 'a\rb\rY\r', undefined],
  ['a\u2028b\u2028c', 'X\u2028b\u2028c', 'a\u2028b\u2028Y', undefined],
  ['\n\n', 'é\n\n\n', '\n\n😀', 'é\n\n\n😀'],
])('line endings: %j, %j and %j give %j', (base, ours, theirs, merged) => {
  expect(gitMerge(base, ours, theirs)).toBe(merged);
  expect(mergeText(base, ours, theirs)).toBe(merged);
});

test.each([
  ['changes to adjacent lines', ...['abcd', 'aXcd', 'abYd', 'aXYd'].map(lines)],
  ['an addition next to a change', ...['abc', 'abXc', 'aYc', 'aYXc'].map(lines)],
  ['different additions in one place', ...['ab', 'aXb', 'aYb', 'aYXb'].map(lines)],
  ['an addition that starts like the other', ...['ab', 'aXb', 'aXYb', 'aXYb'].map(lines)],
  ['a dropped last line end', 'a\nb\n', 'a\nb', 'a\nb\nY\n', 'a\nb\nY'],
  ['CRLF', 'a\nb\nc\n', 'a\r\nb\r\nc\r\n', 'a\nb\nY\n', 'a\r\nb\r\nY\r\n'],
])('unlike in git, %s is no conflict', (_, base, ours, theirs, merged) => {
  expect(gitMerge(base, ours, theirs)).toBeUndefined();
  expect(mergeText(base, ours, theirs)).toBe(merged);
});

test('a binary text is a conflict', () => {
  expect(mergeText(lines('a\0c'), lines('X\0c'), lines('a\0Y'))).toBeUndefined();
});

/** A base and two edited copies, put together from pieces of one or more lines. */
function versions(piece) {
  const edit = fc.tuple(fc.nat(), fc.nat(2), fc.array(piece, { maxLength: 2 }));
  const edits = fc.array(edit, { minLength: 1, maxLength: 2 });
  const edited = (base, all) =>
    all.reduce((text, [at, count, pieces]) => text.toSpliced(at % (text.length + 1), count, ...pieces), base);
  return fc
    .tuple(fc.array(piece, { minLength: 8, maxLength: 24 }), edits, edits)
    .map(([base, ours, theirs]) => [base, edited(base, ours), edited(base, theirs)].map((text) => text.join('')));
}
const setting = fc.nat(200).map((n) => `  key ${n}\n`);
const block = fc.tuple(fc.nat(50), setting).map(([n, line]) => `zone${n} {\n  errors\n${line}}\n\n`);

describe.each([
  ['three letters', versions(fc.constantFrom('a\n', 'b\n', 'c\n')), 0.75],
  ['configuration', versions(fc.oneof(setting, block)), 0.95],
])('random edits of %s', (_, texts, share) => {
  const cases = fc.sample(texts, { seed: 1, numRuns: 120, unbiased: true });

  test("where git merges, the result is git's, or rarely a conflict", () => {
    const results = cases.map((each) => ({ each, merged: mergeText(...each), git: gitMerge(...each) }));
    const clean = results.filter(({ merged, git }) => merged !== undefined && git !== undefined);
    expect(clean.filter(({ merged, git }) => merged !== git)).toEqual([]);
    expect(clean.length).toBeGreaterThan(share * results.filter(({ git }) => git !== undefined).length);
  });

  test("no edits give the release, and no release gives the operator's text", () => {
    for (const [base, ours, theirs] of cases) {
      expect(mergeText(base, base, theirs)).toBe(theirs);
      expect(mergeText(base, ours, base)).toBe(ours);
      expect(mergeText(base, ours, ours)).toBe(ours);
    }
  });

  test('merging twice changes nothing', () => {
    for (const [base, ours, theirs] of cases) {
      const merged = mergeText(base, ours, theirs) ?? ours;
      expect(mergeText(theirs, merged, theirs)).toBe(merged);
      // From the old base it may be a conflict, which leaves the text as it is. Among equal lines, git too can take
      // the release's change for a new one.
      const again = mergeText(base, merged, theirs) ?? merged;
      expect(again).toBe(again === merged ? merged : gitMerge(base, merged, theirs));
    }
  });
});

describe('limits', () => {
  /** Merges the operator's text with a release that adds a first line. */
  const withHeading = (base, ours) => mergeText(`top\n${base}`, `top\n${ours}`, `new\ntop\n${base}`);

  test('20,000 lines with 200 edits on each side merge', () => {
    const base = numbered(20_000).map((n, i) => [`zone ${n}`, '  errors\n', '  cache 30\n', '}\n', '\n'][i % 5]);
    const edit = (text, at, line) => text.map((old, i) => (i % 100 === at ? line : old));
    const [ours, theirs] = [edit(base, 2, '  cache 5\n'), edit(base, 51, '  log\n')];
    expect(mergeText(base.join(''), ours.join(''), theirs.join(''))).toBe(edit(ours, 51, '  log\n').join(''));
  });

  test('too many lines are a conflict, unless there is nothing to merge', () => {
    const most = numbered(MAX_LINES - 1).join('');
    const tooLong = `${most}a\nb\n`;
    expect(withHeading('', most)).toBe(`new\ntop\n${most}`);
    expect(withHeading('', `${most}a\n`)).toBeUndefined();
    expect(mergeText('a', 'a', tooLong)).toBe(tooLong);
    expect(mergeText('a', tooLong, 'a')).toBe(tooLong);
    expect(mergeText('a', tooLong, tooLong)).toBe(tooLong);
  });

  test('too long a diff is a conflict', () => {
    const repeated = (count) => `a\n${'a\n'.repeat(count)}`;
    expect(withHeading('a\n', repeated(MAX_EDIT_LENGTH))).toBe(`new\ntop\n${repeated(MAX_EDIT_LENGTH)}`);
    expect(withHeading('a\n', repeated(MAX_EDIT_LENGTH + 1))).toBeUndefined();
  });

  test('too many comparisons are a conflict', () => {
    // Alternating lines can be lined up in many ways. Both merges have the same 240 changes.
    const merge = (length) => {
      const ours = Array.from({ length }, (_, i) => `${i % 2}\n`);
      const base = ours.map((line, i) => ((i + 1) % (length / 240) ? line : 'x\n'));
      return withHeading(base.join(''), ours.with(-1, 'x\n').join(''));
    };
    expect(merge(2400)).toBeDefined();
    expect(merge(48_000)).toBeUndefined();
  });
});
