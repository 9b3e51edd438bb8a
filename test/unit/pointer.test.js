import { splitPointers } from '../../src/util/pointer.ts';

test.each([
  [undefined, []],
  [' ,\n', []],
  ['/a,/b', ['/a', '/b']],
  [' /a , /b, ', ['/a', '/b']],
  ['/a\n/b\n', ['/a', '/b']],
  ['/a\r\n\r\n  /b\r/c', ['/a', '/b', '/c']],
  ['/a  /b\t/c\u00a0/d', ['/a', '/b', '/c', '/d']],
  ['/a;/b ; /c;', ['/a', '/b', '/c']],
  ['/a key/b;c /d', ['/a key/b;c', '/d']],
  // What is no pointer stays an item of its own, so that it is refused.
  ['/a\nb', ['/a', 'b']],
  ['- /a\n- /b', ['-', '/a', '-', '/b']],
])('the list %j has the pointers %j', (annotation, pointers) => {
  expect(splitPointers(annotation)).toEqual(pointers);
});
