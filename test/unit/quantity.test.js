import { parseQuantity } from '../../src/model/quantity.ts';

test.each([
  ['1', 1],
  ['+1.5', 1.5],
  ['-.5', -0.5],
  ['2.', 2],
  ['3n', 3e-9],
  ['3u', 3e-6],
  ['500m', 0.5],
  ['3k', 3e3],
  ['3M', 3e6],
  ['3G', 3e9],
  ['3T', 3e12],
  ['3P', 3e15],
  ['3E', 3e18],
  ['1Ki', 2 ** 10],
  ['1.5Mi', 1.5 * 2 ** 20],
  ['1Gi', 2 ** 30],
  ['1Ti', 2 ** 40],
  ['1Pi', 2 ** 50],
  ['1Ei', 2 ** 60],
  ['3e2', 300],
  ['3E2', 300],
  ['3e-2', 0.03],
])('%s is %d', (text, value) => expect(parseQuantity(text) / value).toBeCloseTo(1, 12));

test.each(['', 'm', '1K', '1ki', '1mi', '1GB', '1 Gi', ' 1', '1\n', '1.2.3', '0x10', '50%', 'Infinity'])(
  '%j is not a quantity',
  (text) => expect(parseQuantity(text)).toBeNaN(),
);
