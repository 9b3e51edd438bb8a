/** Values as people write them, each the text after `value: `. */
export const SCALARS = [
  ...'y Y yes Yes YES on On ON n N no No NO off Off OFF true True TRUE false False FALSE tRue yEs oN ~ null Null NULL nULL'.split(
    ' ',
  ),
  ...'0 -0 +1 0644 0o644 0O17 -0644 0648 08 09.5 00 0x1F 0X1f -0x1F 0x 0xG 0b101 0B1 -0b11 0b-1 0b2 1_000 1__0 _1 1_ 0_7 0x_1'.split(
    ' ',
  ),
  ...'1e3 1E3 1e+3 1e-3 1.0 1. .5 -.5 +.5 . .e3 e3 1e 1.2.3 1.10 .5_0 ._5 1_0.5 123e4567 1e-400 6.02e23 1e18 1e19 1e21 0.1 -0.0'.split(
    ' ',
  ),
  ...'9007199254740993 9223372036854775807 -9223372036854775808 9223372036854775808 18446744073709551616 0x7FFFFFFFFFFFFFFF'.split(
    ' ',
  ),
  ...'22:22 12:30:45 2024-01-01 2024-01-01T10:00:00Z 1,000 = << a#b a:b -a ?a :a 0x1p3 Infinity NaN inf'.split(' '),
  ...[
    '',
    'a # comment',
    'a  b',
    '"yes"',
    "'0644'",
    "'it''s'",
    '"a\\tb\\u00e9\\x41\\U0001F600\\0\\e\\_\\N"',
    'é😀',
    '\u00a0a\u00a0',
  ],
  ...['!!str 1', '!!str yes', '!!int "7"', '!!float 1', '!!bool "yes"', '!!null ""', '!!binary aGk='],
  ...[
    '[a, yes, 0644, "b", {c: d}]',
    '{a: 1, b}',
    '[]',
    '{}',
    '[a, ]',
    '[a:b, c: d]',
    '{"a":1}',
    '[ [1], [] ]',
    '{a: }',
  ],
];

/** Whole documents of one top-level key, `value`. */
export const DOCUMENTS = [
  'value:\n  yes: 1\n  off: 2\n  0644: 3\n  1.5: 4\n  "no": 5\n  1e3: 6',
  'value:\n  a: 1\n  a: 2',
  'value:\n  __proto__: {x: 1}\n  constructor: 2',
  'value:\n  base: &b {a: 1, b: 1}\n  after:\n    <<: *b\n    a: 2\n  before:\n    a: 2\n    <<: *b',
  'value:\n  x: &x {a: 1}\n  z: &z {a: 2, b: 2}\n  both:\n    <<: [*x, *z]\n  quoted:\n    "<<": *x',
  'value:\n  - &a 1\n  - &l [*a]\n  - &a 2\n  - *l\n  - *a',
  `value:\n  - &a {k: v}\n${'  - *a\n'.repeat(200)}`,
  'value:\n  a: |\n    one\n\n     two\n  b: |-\n    x\n\n  c: |+\n    x\n\n  d: >\n    one\n    two\n\n    three\n      four\n  e: |2\n      x',
  'value:\n  a: |\n\n    # not a comment\n    ---\n  # a comment\n  b: |\n  c: 1',
  'value: one\n  two\n\n  three',
  'value: "one\n  two\\\n  three"',
  'value:\n- a\n-\n- - b\n  - c\n- d: 1\n  e:\n  - f\n-   g: 1\n    h: 2',
  'value:\n  ? a\n  : b\n  key with spaces : c\n  "q: q": d',
  'value: [\n  a,\n  b\n  ]',
  'value:\ta',
];

/** What kubectl takes, or alters, and kube-ensure refuses. docs/reference/bundle.md lists them. */
export const REFUSED = [
  'value: !custom x',
  'value: ! 1',
  'value: !!binary /w==',
  'value: !!timestamp 2024-01-01',
  'value: !!set {a}',
  'value: {3.14159265358979: a}',
  'value: "a\u2028b"',
  'value: "a\u0085b"',
  'value: 1\n...\nother: 2',
  'kind: Other\nmetadata: {name: b}',
  'value: [\na]\nb: "x\ny"',
];

/** What both refuse. */
export const INVALID = [
  'value: {{ x }}',
  'value: .inf',
  'value: .nan',
  'value: {~: a}',
  'value: *nothing',
  'value: &a [*a]',
  'value: {<<: 1}',
  'value: "\\ud800"',
  'value: a\u0001',
  'value: !!int 1.5',
  'value: a: b',
  'value:\n\ta: 1',
];
