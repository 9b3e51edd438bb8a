import { mutatedFields } from '../../src/policy/fields/mutation.ts';
import { object } from '../support/objects.js';

const pod = (spec) => object('v1', 'Pod', 'web', { spec });
const container = (fields) => pod({ containers: [{ name: 'main', ...fields }] });
const limits = (limits) => container({ resources: { limits } });
const env = (value) => container({ env: [{ name: 'N', value }] });
const data = (value) => object('v1', 'ConfigMap', 'settings', { data: { key: value } });
const widget = (spec) => object('kube.test/v1', 'Widget', 'one', { spec });
const main = { name: 'main', image: 'app:1' };
const sidecar = { name: 'proxy', image: 'proxy:1' };
const pointers = (declared, stored) => mutatedFields(declared, stored).map((path) => `/${path.join('/')}`);

test.each([
  ['a default is added', pod({}), pod({ dnsPolicy: 'ClusterFirst' })],
  ['an item is added in front', pod({ containers: [main] }), pod({ containers: [sidecar, main] })],
  [
    'an item with no name has moved',
    pod({ tolerations: [{ key: 'a' }] }),
    pod({ tolerations: [{ key: 'b' }, { key: 'a' }] }),
  ],
  ['false, null and empty values are left out', pod({ hostPID: false, nodeName: '', volumes: [], os: null }), pod({})],
  ['an empty value gets the default', pod({ dnsPolicy: '' }), pod({ dnsPolicy: 'ClusterFirst' })],
  [
    '0 gets the default',
    container({ livenessProbe: { periodSeconds: 0 } }),
    container({ livenessProbe: { periodSeconds: 10 } }),
  ],
  ['quantities are made canonical', limits({ cpu: 0.5, memory: '1024Mi' }), limits({ cpu: '500m', memory: '1Gi' })],
  ['a quantity is rounded up', limits({ cpu: '0.0001' }), limits({ cpu: '1m' })],
  ['a caBundle loses its line breaks', pod({ caBundle: 'QUJD\nREVG\n' }), pod({ caBundle: 'QUJDREVG' })],
  ['a time is put in UTC', pod({ at: '2024-01-01T01:00:00.5+01:00' }), pod({ at: '2024-01-01T00:00:00Z' })],
  ['it is read in another version', widget({}), { ...widget({}), apiVersion: 'kube.test/v2' }],
])('admission has changed nothing if %s', (_, declared, stored) => expect(pointers(declared, stored)).toEqual([]));

test.each([
  [
    'a rewritten image',
    container({ image: 'app:1' }),
    container({ image: 'mirror/app:1' }),
    '/spec/containers/0/image',
  ],
  [
    'a change behind an added item',
    pod({ containers: [main] }),
    pod({ containers: [sidecar, { ...main, image: 'app:2' }] }),
    '/spec/containers/1/image',
  ],
  ['a removed value', pod({ hostPID: true }), pod({}), '/spec/hostPID'],
  ['false made true', pod({ hostPID: false }), pod({ hostPID: true }), '/spec/hostPID'],
  [
    'root made another user',
    pod({ securityContext: { runAsUser: 0 } }),
    pod({ securityContext: { runAsUser: 1000 } }),
    '/spec/securityContext/runAsUser',
  ],
  [
    'another quantity',
    limits({ memory: '1Gi' }),
    limits({ memory: '1G' }),
    '/spec/containers/0/resources/limits/memory',
  ],
  ['a variable that only looks like a quantity', env('1000m'), env('1'), '/spec/containers/0/env/0/value'],
  [
    'an argument that only looks like one',
    container({ args: ['1000m'] }),
    container({ args: ['1'] }),
    '/spec/containers/0/args/0',
  ],
  ['data that only looks like one', data('1000m'), data('1'), '/data/key'],
  ['empty data that was filled in', data(''), data('generated'), '/data/key'],
  ['any change of a custom resource', widget({ cpu: '0.5' }), widget({ cpu: '500m' }), '/spec/cpu'],
])('%s is put down to admission', (_, declared, stored, pointer) => {
  expect(pointers(declared, stored)).toEqual([pointer]);
});
