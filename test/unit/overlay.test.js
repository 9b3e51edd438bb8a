import fc from 'fast-check';
import { parse } from 'yaml';
import { changeBetween } from '../../src/policy/overlay/narrow.ts';
import { load, overlay } from '../support/overlays.js';

const make = (apiVersion, kind, name, rest) => ({ apiVersion, kind, metadata: { name, namespace: 'ns' }, ...rest });
const config = (data, name = 'c') => make('v1', 'ConfigMap', name, { data });
const widget = (spec) => make('example.com/v1', 'Widget', 'w', { spec });
const inPod = (spec) => ({ spec: { template: { spec } } });
const web = (container, pod) =>
  make(
    'apps/v1',
    'Deployment',
    'web',
    inPod({ containers: [{ name: 'app', image: 'r.io/app:1', ...container }], ...pod }),
  );
const inApp = (container) => inPod({ containers: [{ name: 'app', ...container }] });
const yaml = (text) => parse(`{${text}}`);

describe('set', () => {
  test.each([
    [
      'maps merge, and null removes',
      'a: {b: 1, c: 1}, d: 1',
      'a: {b: 2, e: {f: null}}, d: null',
      'a: {b: 2, c: 1, e: {}}',
    ],
    [
      'items pair by name',
      'l: [{name: a, v: 1}, {name: b, v: 1}]',
      'l: [{name: b, v: 2}, {name: c}]',
      'l: [{name: a, v: 1}, {name: b, v: 2}, {name: c}]',
    ],
    ['single values are added once', 'l: [a, b]', 'l: [b, c]', 'l: [a, b, c]'],
    ['an empty list empties', 'l: [a]', 'l: []', 'l: []'],
    [
      'mounts pair by path',
      'volumeMounts: [{name: a, mountPath: /a}]',
      'volumeMounts: [{name: a, mountPath: /b}, {mountPath: /a, readOnly: true}]',
      'volumeMounts: [{name: a, mountPath: /a, readOnly: true}, {name: a, mountPath: /b}]',
    ],
    [
      'ports pair by name or number',
      'ports: [{name: a, port: 1}, {port: 2}]',
      'ports: [{name: a, port: 9}, {name: b, port: 2}, {port: 2, protocol: UDP}]',
      'ports: [{name: a, port: 9}, {name: b, port: 2}, {port: 2, protocol: UDP}]',
    ],
    [
      'tolerations pair by key and effect',
      'tolerations: [{key: a, effect: X}]',
      'tolerations: [{key: a, effect: X, tolerationSeconds: 1}, {key: a, effect: Z}]',
      'tolerations: [{key: a, effect: X, tolerationSeconds: 1}, {key: a, effect: Z}]',
    ],
    [
      'a rule that is unlike the others is added',
      'egress: [{to: [a], ports: [1]}]',
      'egress: [{to: [b], ports: [1, 2]}]',
      'egress: [{to: [a], ports: [1]}, {to: [b], ports: [1, 2]}]',
    ],
    [
      'flags',
      'args: [serve, -v, "1", "--g=a=1,b=1"]',
      'args: [--v=2, --g=b=2, --new]',
      'args: [serve, --v=2, "--g=a=1,b=2", --new]',
    ],
    ['a flag that is in command', 'command: [app, --v=1]', 'args: [--v=2]', 'command: [app, --v=2]'],
    [
      'a switch before a subcommand',
      'command: [app, --debug, start]',
      'command: [--debug=false]',
      'command: [app, --debug=false, start]',
    ],
    ['other operands', 'command: [cp], args: [-f, a, b]', 'args: [-f, a, c]', 'command: [cp], args: [-f, a, c]'],
    [
      'an item that its single values select',
      'l: [{type: a, o: {x: 1}}, {type: b}]',
      'l: [{type: a, o: {x: 2}}]',
      'l: [{type: a, o: {x: 2}}, {type: b}]',
    ],
    [
      'but not one for another name',
      'l: [{type: a, r: {name: cpu}}]',
      'l: [{type: a, r: {name: memory}}]',
      'l: [{type: a, r: {name: cpu}}, {type: a, r: {name: memory}}]',
    ],
    ['another program', 'command: [app, --v=1]', 'command: [sleep, "9"]', 'command: [sleep, "9"]'],
    [
      'permissions',
      'rules: [{resources: [a], verbs: [get]}]',
      'rules: [{resources: [b], verbs: [list]}]',
      'rules: [{resources: [a], verbs: [get]}, {resources: [b], verbs: [list]}]',
    ],
    [
      'value for valueFrom',
      'env: [{name: A, valueFrom: {x: 1}}]',
      'env: [{name: A, value: v}]',
      'env: [{name: A, value: v}]',
    ],
    [
      'another strategy',
      's: {type: RollingUpdate, rollingUpdate: {a: 1}}',
      's: {type: Recreate}',
      's: {type: Recreate}',
    ],
    [
      'the implied strategy',
      's: {rollingUpdate: {a: 1}}',
      's: {type: RollingUpdate}',
      's: {type: RollingUpdate, rollingUpdate: {a: 1}}',
    ],
    ["a manifest's null", 'a: null', 'a: {b: 1}', 'a: {b: 1}'],
  ])('%s', (_title, own, set, right) =>
    expect(load(widget(yaml(own)), overlay([{ target: 'Widget/w', set: { spec: yaml(set) } }])).object.spec).toEqual(
      yaml(right),
    ),
  );

  test.each([
    ['{\n  "a": 1,\n  "b": 1\n}\n', '{\n  "a": 2,\n  "c": "x"\n}\n'],
    ['# top\r\na: 1 # why\r\nb: 1\r\n', '# top\r\na: 2 # why\r\nc: x\r\n'],
  ])('a map reaches into %j', (text, right) => {
    const set = { data: { f: { a: 2, b: null, c: 'x' } } };
    expect(load(config({ f: text }), overlay([{ target: 'ConfigMap/c', set }])).object.data.f).toBe(right);
    const entry = { target: 'ConfigMap/c', was: { data: { f: { a: 1 } } }, set };
    expect(load(config({ f: text }), overlay([entry])).object.data.f).toBe(right);
  });

  test("a Secret's key is found in data or in stringData", () => {
    const secret = make('v1', 'Secret', 's', { data: { f: btoa('a: 1\nb: 1\n') }, stringData: { p: 'old', q: 'old' } });
    const set = { stringData: { f: { a: 2 } }, data: { p: btoa('new'), q: null } };
    expect(load(secret, overlay([{ target: 'Secret', set }])).object.data).toEqual({
      f: btoa('a: 2\nb: 1\n'),
      p: btoa('new'),
    });
  });

  test('a later Overlay wins, a kind stands for all of it, and directives can be set', () => {
    const tier = { metadata: { annotations: { 'kube-ensure.io/tier': 'mandatory' } }, data: { a: 'first' } };
    const { manifests } = load(
      overlay([
        { target: 'configmaps', set: tier },
        { target: 'ConfigMap/ns/z', drop: true },
      ]),
      ...['x', 'y', 'z'].map((name) => config({}, name)),
      overlay([{ target: 'ConfigMap/y', set: { data: { a: 'second' } } }]),
    );
    expect(manifests.map(({ name, tier, body, source }) => [name, tier, body.data.a, source])).toEqual([
      ['x', 'mandatory', 'first', 'objects[1], objects[0].objects[0]'],
      ['y', 'mandatory', 'second', 'objects[2], objects[0].objects[0], objects[4].objects[0]'],
    ]);
  });

  test('the revision is that of the result', () => {
    const entry = { target: 'ConfigMap/c', set: { data: { a: '2' } } };
    expect(load(config({ a: '1' }), overlay([entry])).revision).toBe(load(config({ a: '2' })).revision);
  });
});

describe('was', () => {
  const merge = (own, was, set) =>
    load(widget(yaml(own)), overlay([{ target: 'Widget', was: { spec: yaml(was) }, set: { spec: yaml(set) } }]));

  test.each([
    ['a change', 'a: 1, b: 2', 'a: 1', 'a: 3', 'a: 3, b: 2'],
    ['one that the vendor has made too', 'a: 3', 'a: 1, b: 1', 'a: 3, b: null', 'a: 3'],
    ['a removed value', 'l: [a, b, c]', 'l: [a, b]', 'l: [a]', 'l: [a, c]'],
    ['an item that is only named', 'l: [{name: a, v: 1}, {name: b}]', 'l: [{name: a}]', 'l: []', 'l: [{name: b}]'],
    [
      'one with another kind of name',
      'l: [{alert: a, expr: x}, {alert: b, expr: z}]',
      'l: [{alert: a}]',
      'l: []',
      'l: [{alert: b, expr: z}]',
    ],
    ['a switch', 'command: [app, --debug, start]', 'command: [--debug]', 'command: []', 'command: [app, start]'],
    [
      'one line of a text',
      't: "first\\ncache 30\\nand the last\\n"',
      't: "cache 30\\n"',
      't: "cache 9\\n"',
      't: "first\\ncache 9\\nand the last\\n"',
    ],
    ['null for a field that was lacks', 'a: 1, b: 1', 'a: 1', 'a: 2, b: null', 'a: 2'],
    ['a line', 't: "a\\nb\\nc 2\\n"', 't: "a\\nb\\nc 1\\n"', 't: "b\\nc 1\\n"', 't: "b\\nc 2\\n"'],
    ['a mirror', 'image: r.io/a:2', 'image: r.io/a:1', 'image: m.io/a:1', 'image: m.io/a:2'],
    ["a manifest's null", 'a: null', '', 'a: 1', 'a: 1'],
  ])('%s', (_title, own, was, set, right) => expect(merge(own, was, set).object.spec).toEqual(yaml(right)));

  test.each([
    ['a: 2', 'a: 1', 'a: 3', '/spec/a: was has 1, set has 3, and the manifest has 2'],
    ['b: 1', 'a: 1', 'a: 3', '/spec/a: was has 1, set has 3, and the manifest has nothing'],
    [
      'args: [--x, --v=2]',
      'args: [--v=1]',
      'args: [--v=3]',
      'was has "--v=1", set has "--v=3", and the manifest has "--v=2"',
    ],
    [
      't: "a\\nb 2\\nc\\n"',
      't: "a\\nb 1\\nc\\n"',
      't: "z\\na\\nb 3\\nc\\n"',
      'was has "b 1", set has "b 3", and the manifest has "b 2"',
    ],
    ['f: "a: 2\\n"', 'f: {a: 1}', 'f: {a: 3}', '/spec/f/a: was has 1, set has 3, and the manifest has 2'],
  ])('%s conflicts with a change from %s to %s', (own, was, set, message) =>
    expect(merge(own, was, set).problems).toEqual([expect.stringContaining(message)]),
  );

  test("a conflict shows none of a Secret's values", () => {
    const values = (p) => ({ stringData: { p } });
    const entry = { target: 'Secret', was: values('hunter1'), set: values('hunter3') };
    const { problems } = load(make('v1', 'Secret', 's', values('hunter2')), overlay([entry]));
    expect(problems).toEqual([expect.stringContaining('conflict at /stringData/p: was has ***')]);
    expect(problems[0]).not.toContain('hunter');
  });
});

test.each([
  [{ target: 'Deployment/wbe', drop: true }, 'did you mean Deployment/ns/web?'],
  [{ target: 'Deployment/something', drop: true }, 'like Deployment/ns/web'],
  [{ target: 'Deploymnet', drop: true }, 'did you mean Deployment?'],
  [{ target: 'Deployment', sett: {} }, 'did you mean set?'],
  [{ target: 'Deployment' }, 'needs drop: true, or set'],
  [{ target: 'Deployment', drop: 'true' }, 'without quotes'],
  [{ target: 'Deployment', set: { sepc: {} } }, 'did you mean spec?'],
  [{ target: 'Deployment', set: { spec: { replica: 2 } } }, 'did you mean replicas?'],
  [{ target: 'Deployment', set: inApp({ env: [{ name: 'A', value: 1 }] }) }, 'quote it'],
  [{ target: 'Deployment', set: { replicas: 2 } }, 'it belongs in spec'],
  [{ target: 'Deployment', set: { spec: { tolerations: [] } } }, 'it belongs in spec.template.spec'],
  [{ target: 'Deployment', set: { metadata: { anotations: {} } } }, 'did you mean annotations?'],
  [{ target: 'Deployment', set: inApp({ resource: {} }) }, 'did you mean resources?'],
  [
    { target: 'Deployment', set: inPod({ containers: [{ name: 'ap', args: [] }] }) },
    'no such container: name one of app',
  ],
  [
    { target: 'Deployment', set: inPod({ containers: { name: 'app' } }) },
    'this is a map, where the manifest has a list',
  ],
  [{ target: 'Deployment', set: { metadata: { name: 'other' } } }, "cannot change an object's kind or name"],
  [
    { target: 'Deployment', set: { metadata: { annotations: { 'kube-ensure.io/tier': 'mandatroy' } } } },
    'did you mean mandatory?',
  ],
  [{ target: 'Deployment', set: { metadata: { annotations: { 'kube-ensure.io/after': 'Job/x' } } } }, 'has no "Job/x"'],
  [{ target: 'ConfigMap', set: { data: { Corefile: { a: 1 } } } }, 'no JSON or YAML'],
  [{ target: 'ConfigMap', set: { data: { corefile: { a: 1 } } } }, 'is not a string'],
])('%j is refused', (entry, message) => {
  const { problems } = load(web(), config({ Corefile: '.:53 {\n  errors\n}\n' }), overlay([entry]));
  expect(problems).toEqual([expect.stringContaining(message)]);
  expect(problems[0]).toMatch(/^objects\[2\]\.objects\[0\]: /);
});

describe('images', () => {
  const MIRRORS = { 'r.io': 'm.io/r', 'r.io/long/': 'm.io/l', 'docker.io': 'm.io/hub' };
  const mirrored = (object) => load(object, overlay([], MIRRORS)).object;

  test.each([
    ['r.io/a:1', 'm.io/r/a:1'],
    ['r.io/long/a@sha256:ab', 'm.io/l/a@sha256:ab'],
    ['r.io/longer/a', 'm.io/r/longer/a'],
    ['redis', 'm.io/hub/library/redis'],
    ['grafana/grafana:12', 'm.io/hub/grafana/grafana:12'],
    ['r.io.example/a:1', 'r.io.example/a:1'],
  ])('a container of %s', (image, right) =>
    expect(mirrored(web({ image })).spec.template.spec.containers[0].image).toBe(right),
  );

  test('flags and variables', () => {
    const container = (r, hub) => ({
      args: [
        `--reloader=${r}/a:1`,
        '--helper-image',
        `${hub}busybox`,
        '--server=redis:6379',
        '--pull-image=true',
        '--x',
        'kube-system/dns:53',
      ],
      env: Object.entries({
        TOOL: `${r}/b`,
        URL: 'https://r.io/v2/a:1',
        IMAGE_TAG: 'latest',
        MY_IMAGE: `${hub}redis:7`,
      }).map(([name, value]) => ({ name, value })),
    });
    expect(mirrored(web(container('r.io', ''))).spec.template.spec.containers[0]).toMatchObject(
      container('m.io/r', 'm.io/hub/library/'),
    );
  });

  test.each([
    ['containers:\n- image: busybox\n', 'containers:\n- image: m.io/hub/library/busybox\n'],
    [
      '{"a":"r.io/a:1","b":["r.io/b:1"],"image":"x/y:1"}',
      '{"a":"m.io/r/a:1","b":["m.io/r/b:1"],"image":"m.io/hub/x/y:1"}',
    ],
    [
      'run r.io/a:1 --sidecar-image envoy:1\nrepository: r.io/b\n',
      'run m.io/r/a:1 --sidecar-image m.io/hub/library/envoy:1\nrepository: m.io/r/b\n',
    ],
    ...[
      'see https://r.io/a:1 or oci://r.io/b:1',
      'allow: r.io/team/*',
      'image: img/logo.png',
      'the image is large',
      'key: r.io/role\nimage: {{ .Image }}',
    ].map((text) => [text, text]),
  ])('the text %j', (text, right) => expect(mirrored(config({ f: text })).data.f).toBe(right));

  test.each([[{ 'https://r.io': 'm.io' }], [{ 'r.io/a:1': 'm.io' }], [{ 'r.io': null }], [{ 'r.io/*': 'm.io' }]])(
    '%j is refused',
    (images) =>
      expect(load(web(), overlay([], images)).problems).toEqual([expect.stringContaining('with no scheme, tag or *')]),
  );
});

describe('an exported change', () => {
  test('has only what differs, and what identifies it', () => {
    const [before, after] = [1, 2].map((n) =>
      web({
        env: [
          { name: 'A', value: '1' },
          { name: 'B', value: `${n}` },
        ],
        ...(n === 1 && { tty: true }),
      }),
    );
    expect(changeBetween(before, after)).toEqual({
      was: inApp({ env: [{ name: 'B', value: '1' }], tty: true }),
      set: inApp({ env: [{ name: 'B', value: '2' }], tty: null }),
    });
  });

  const named = (rest) =>
    fc.uniqueArray(
      fc.record({ name: fc.constantFrom('a', 'b', 'c'), ...rest }, { requiredKeys: ['name'], noNullPrototype: true }),
      { selector: ({ name }) => name, minLength: 1 },
    );
  const containers = named({
    image: fc.constantFrom('r.io/a:1', 'm.io/a:1', 'r.io/b:2'),
    args: fc.shuffledSubarray(['--a=1', '--b', 'run'], { minLength: 1 }),
    env: named({ value: fc.constantFrom('1', '2') }),
  });

  test('turns any pod into any other', () =>
    fc.assert(
      fc.property(containers, containers, (own, wanted) => {
        const [before, after] = [own, wanted].map((list) => ({ spec: { containers: list } }));
        const entry = { target: 'Widget', was: {}, set: {}, ...changeBetween(before, after) };
        expect(load(widget(before.spec), overlay([entry])).object.spec).toEqual(after.spec);
      }),
      { seed: 1, numRuns: 300 },
    ));
});
