import { proxyFromEnvironment } from '../../src/kube/http/proxy.ts';

test.each([
  ['https://api.kube.test', '', true],
  ['https://127.0.0.1:6443', '', false],
  ['https://api.kube.test', '*', false],
  ['https://api.kube.test', 'other, kube.test', false],
  ['https://kube.test', '.kube.test', true],
  ['https://api.kube.test', '*.kube.test', false],
  ['https://notkube.test', 'kube.test', true],
  ['https://kube.test:6443', 'kube.test:443', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://192.0.2.7', '198.51.100.0/24,192.0.2.0/99', true],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
  ['http://kube.test', '', false],
])('%s with no_proxy=%j goes through HTTPS_PROXY: %s', (server, exceptions, expected) => {
  expect(proxyFromEnvironment(new URL(server), { HTTPS_PROXY: 'proxy.test:3128', no_proxy: exceptions })).toBe(
    expected ? 'http://proxy.test:3128' : undefined,
  );
});
