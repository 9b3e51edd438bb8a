import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { cacheFolder } from '../support/binaries.js';
import { gatewaysTo } from '../support/gateways.js';
import { mandatory, object } from '../support/objects.js';
import { eventually, scratchFolder, start } from '../support/processes.js';
import { EXECUTABLE, kubeEnsure, writeFiles } from '../support/product.js';
import { startWebhook } from '../support/proxy.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ audit: false });
const gateways = gatewaysTo(cluster);
const SUCCESS = { code: 0, stderr: '' };
const NO_AUTHORITY = { 'certificate-authority': undefined };
const failure = (text, code = 1) => ({ code, stderr: expect.stringContaining(text) });

let s, root, intermediate, leaf, chain;
beforeAll(async () => {
  s = await shipped();
  const folder = scratchFolder();
  function issue(name, issuer, extension) {
    const [certFile, keyFile] = ['crt', 'key'].map((ending) => path.join(folder, `${name}.${ending}`));
    const words = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=${name}`;
    const signer = issuer ? ['-CA', issuer.certFile, '-CAkey', issuer.keyFile] : [];
    const files = ['-keyout', keyFile, '-out', certFile];
    execFileSync('openssl', [...words.split(' '), '-addext', extension, ...signer, ...files], { stdio: 'pipe' });
    return { certFile, keyFile, cert: fs.readFileSync(certFile), key: fs.readFileSync(keyFile) };
  }
  root = issue('root', undefined, 'keyUsage=keyCertSign');
  intermediate = issue('intermediate', root, 'keyUsage=keyCertSign');
  leaf = issue('leaf', intermediate, 'subjectAltName=IP:127.0.0.1,IP:::1');
  chain = { cert: `${leaf.cert}${intermediate.cert}`, key: leaf.key };
});

async function shipped() {
  const scenario = await cluster.scenario();
  scenario.ship([mandatory(scenario.configMap('a'))]);
  return scenario;
}

/** `until` ends a run that would try until its deadline, once it has printed that text. */
async function through(port, { server, env, user, of = s, command = 'once', flags = [], until, node } = {}) {
  const kubeconfig = cluster.writeKubeconfig(port, user, server);
  const args = [EXECUTABLE, command, of.folder, '--kubeconfig', kubeconfig, '--deadline', '30s', ...flags];
  const child = cluster.track(start(node ?? process.execPath, args, { env: { ...env } }));
  let stderr = '';
  child.stdout.resume();
  child.stderr.on('data', (text) => (stderr += text));
  if (!until) return { code: await child.exited, stderr };
  await eventually(() => expect(stderr).toContain(until));
  await child.stop();
  return { stderr };
}

test("the server's address may have its scheme in capitals", async () => {
  const server = { server: `HTTPS://127.0.0.1:${cluster.port}` };
  expect(await through(cluster.port, { server })).toEqual(SUCCESS);
});

describe("the server's certificate", () => {
  test.each([
    ['a root', () => root],
    ['an intermediate', () => intermediate],
    ['that very certificate', () => leaf],
  ])('is trusted if the authority is %s', async (_what, authority) => {
    const { port } = await gateways.front({ certificate: chain });
    expect(await through(port, { server: { 'certificate-authority': authority().certFile } })).toEqual(SUCCESS);
  });

  test.each([
    ['SSL_CERT_FILE', () => root.certFile],
    ['SSL_CERT_DIR', () => `/no/such/folder:${writeFiles({ 'any-name': root.cert, junk: 'junk' })}`],
    ['NODE_EXTRA_CA_CERTS', () => root.certFile],
  ])('is trusted through %s if the kubeconfig has no authority', async (name, value) => {
    const { port } = await gateways.front({ certificate: chain });
    expect(await through(port, { server: NO_AUTHORITY, env: { [name]: value() } })).toEqual(SUCCESS);
  });

  test("is refused if nobody vouches for it, or only the system beside the kubeconfig's authority", async () => {
    const { port, requests } = await gateways.front({ certificate: chain });
    await through(port, { server: NO_AUTHORITY, until: 'issuer certificate' });
    await through(port, { env: { SSL_CERT_FILE: root.certFile }, until: 'issuer certificate' });
    expect(requests).toHaveLength(0);
  });

  // The suite that runs the package on each release installs it.
  const node26 = path.join(cacheFolder(), 'node-26', 'bin', 'node');
  for (const [release, node] of Object.entries({ 'this Node.js': process.execPath, 'Node.js 26': node26 })) {
    (fs.existsSync(node) ? test : test.skip)(`is checked against an IP address on ${release}`, async () => {
      const front = await gateways.front({ certificate: chain });
      const proxy = await gateways.connectProxy({ port: front.port });
      const trust = { 'certificate-authority': root.certFile };
      const named = (name) => ({ node, server: { ...trust, 'tls-server-name': name } });
      expect(await through(front.port, named('::1'))).toEqual(SUCCESS);
      await through(front.port, { ...named('127.0.0.2'), until: "127.0.0.2 is not in the cert's list" });

      const server = { ...trust, server: `https://[::1]:${front.port}`, 'proxy-url': `http://127.0.0.1:${proxy.port}` };
      expect(await through(front.port, { node, server })).toEqual(SUCCESS);
      expect(new Set(proxy.asked)).toEqual(new Set([`[::1]:${front.port}`]));
    });
  }
});

describe('a proxy', () => {
  const via = (url, rest) => ({ server: { server: `https://kube.test:${cluster.port}`, 'proxy-url': url }, ...rest });
  const login = 'me@work:p:ss/word';
  const written = 'me%40work:p%3Ass%2Fword';

  test.each(['socks5', 'socks5h'])('at %s:// resolves the name itself', async (scheme) => {
    const { port, asked } = await gateways.socksProxy();
    expect(await through(cluster.port, via(`${scheme}://127.0.0.1:${port}`))).toEqual(SUCCESS);
    expect(new Set(asked)).toEqual(new Set(['kube.test']));
  });

  test.each([
    ['http', () => gateways.connectProxy({ login }), '407 Proxy Authentication Required'],
    ['https', () => gateways.connectProxy({ login, certificate: cluster.serving }), '407'],
    ['socks5', () => gateways.socksProxy({ login }), 'Socks5 Authentication failed'],
  ])('at %s:// gets its user and password, and a wrong one is not printed', async (scheme, startProxy, until) => {
    const { port } = await startProxy();
    expect(await through(cluster.port, via(`${scheme}://${written}@127.0.0.1:${port}`))).toEqual(SUCCESS);
    const { stderr } = await through(cluster.port, via(`${scheme}://me:hunter2@127.0.0.1:${port}`, { until }));
    expect(stderr).toContain(`the proxy ${scheme}://127.0.0.1:${port}`);
    expect(stderr).not.toContain('hunter2');
  });

  test("at https:// may have a certificate from the system's authorities, and from no stranger", async () => {
    const url = `https://127.0.0.1:${(await gateways.connectProxy({ certificate: chain })).port}`;
    expect(await through(cluster.port, via(url, { env: { SSL_CERT_FILE: root.certFile } }))).toEqual(SUCCESS);
    await through(cluster.port, via(url, { until: `the proxy ${url}: unable to get` }));
  });

  test('that stays silent is named, and one with a bad address is exit 2', async () => {
    const url = `socks5://127.0.0.1:${(await gateways.silent()).port}`;
    await through(cluster.port, via(url, { flags: ['--request-timeout', '1s'], until: `${url}: no answer in 1s` }));
    const result = await through(cluster.port, via('ftp://me:hunter2@127.0.0.1'));
    expect(result).toEqual(failure('is not an http://, https:// or socks5:// address', 2));
    expect(result.stderr).not.toContain('hunter2');
  });
});

describe('a redirect', () => {
  const redirecting = (code, locationOf) =>
    gateways.front({
      answer(request, response) {
        const location = locationOf(request);
        request.url = request.url.replace(/^\/moved/, '');
        return location && response.writeHead(code, { location }).end();
      },
    });

  test.each([301, 302, 307, 308])('with %d is followed on the same host, by writes too', async (code) => {
    const of = await shipped();
    const { port } = await redirecting(code, ({ url }) => !url.startsWith('/moved') && `/moved${url}`);
    expect(await through(port, { of })).toEqual(SUCCESS);
    expect(await of.configMapNames()).toEqual(['a']);
  });

  test('is followed to another port, by watches too', async () => {
    const of = await shipped();
    const { port } = await redirecting(307, ({ url }) => `https://127.0.0.1:${cluster.port}${url}`);
    await (await of.run([], { kubeconfig: cluster.writeKubeconfig(port) })).ready();
    await cluster.api.delete(of.configMap('a'));
    await eventually(async () => expect(await of.configMapNames()).toEqual(['a']));
  });

  test.each(['https://localhost', 'http://127.0.0.1'])('to %s is named and not followed', async (origin) => {
    const other = await gateways.front();
    const { port } = await redirecting(307, ({ url }) => `${origin}:${other.port}${url}`);
    const server = { ...NO_AUTHORITY, 'insecure-skip-tls-verify': true };
    expect(await through(port, { server })).toEqual(failure(`a redirect to ${origin}:${other.port}/`));
    expect(other.requests).toHaveLength(0);
  });

  test.each([
    ['to a sign-in page', () => '/login?token=hunter2', "/login, which drops the request's path"],
    ['in a loop', ({ url }) => url, 'in a loop'],
  ])('%s is named', async (_what, locationOf, text) => {
    expect(await through((await redirecting(302, locationOf)).port)).toEqual(failure(text));
  });

  test('that drops the query does not turn a dry run into a write', async () => {
    const of = await shipped();
    const { port, requests } = await redirecting(307, ({ url }) => url.includes('dryRun=') && url.split('?')[0]);
    expect(await through(port, { of, command: 'plan' })).toMatchObject({ code: 1 });
    const writes = requests.filter(({ method }) => method !== 'GET');
    expect(new Set(writes.map(({ url }) => url.includes('dryRun=')))).toEqual(new Set([true]));
  });
});

describe('200 {} from a proxy is named', () => {
  const answering = (matches) =>
    gateways.front({ answer: (request, response) => matches(request) && response.end('{}') });
  const said = (detail) => `the answer is not from a Kubernetes API (${detail}`;

  test.each([
    ['discovery', ({ url }) => url === '/api/v1', 'get /api/v1 gave no APIResourceList'],
    ['a get', ({ method, url }) => method === 'GET' && url.includes('/configmaps/'), 'get /api/v1/namespaces/'],
    ['a list', ({ url }) => url.includes('limit='), 'list '],
    ['a watch', ({ url }) => url.includes('watch=true'), 'watch '],
    ['a write', ({ method }) => method === 'PATCH', 'patch '],
  ])('for %s', async (_what, matches, detail) => {
    const kubeconfig = cluster.writeKubeconfig((await answering(matches)).port);
    const run = await (await shipped()).run([], { kubeconfig });
    await eventually(() => expect(run.output.stderr).toContain(said(detail)));
  });

  test('for a deletion, which is not reported as done', async () => {
    const of = await shipped();
    await of.onceAlone();
    const kubeconfig = cluster.writeKubeconfig((await answering(({ method }) => method === 'DELETE')).port);
    const result = await kubeEnsure(['remove', '--name', of.name, '--kubeconfig', kubeconfig, '--deadline', '4s']);
    expect({ code: result.code, printed: result.stdout + result.stderr }).toEqual({
      code: 1,
      printed: expect.stringContaining(said('delete ')),
    });
  });
});

test('of two resources with one kind, the one that stores objects is used', async () => {
  const of = await shipped();
  const processed = { name: 'processedconfigmaps', kind: 'ConfigMap', namespaced: true, verbs: ['create'] };
  const rewrite = { '/api/v1': (list) => ({ ...list, resources: [processed, ...list.resources] }) };
  expect(await through((await gateways.front({ rewrite })).port, { of, flags: ['--deadline', '10s'] })).toEqual(
    SUCCESS,
  );
  expect(await of.configMapNames()).toEqual(['a']);
});

describe("the server's warnings", () => {
  const warningsOf = ({ logs }) => logs.flatMap(({ msg }) => (msg.includes('the server warns') ? msg : [])).sort();

  test('each name their object, whatever it and its namespace are called', async () => {
    const of = await cluster.scenario('secrets-store');
    await cluster.kubectl('label', 'namespace', of.name, 'pod-security.kubernetes.io/warn=restricted');
    const names = ['agent', 'secrets'];
    of.ship(names.map((name) => of.daemonSet(name)));
    const warning = 'the server warns: would violate PodSecurity "restricted:latest"';
    expect(warningsOf(await of.onceAlone())).toEqual(
      names.map((name) => expect.stringContaining(`DaemonSet secrets-store/${name}: ${warning}`)),
    );
  });

  test('come one to a line, and one about a Secret comes without its text', async () => {
    const of = await cluster.scenario();
    const webhook = cluster.track(
      await startWebhook(cluster, ({ object }) => ({
        allowed: true,
        warnings: [`première, "${object.data?.key}"`, 'second'],
      })),
    );
    const settings = { name: 'warn.kube.test', sideEffects: 'None', admissionReviewVersions: ['v1'] };
    const rules = [
      { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets', 'configmaps'] },
    ];
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': of.name } };
    const webhooks = [{ ...settings, clientConfig: webhook.clientConfig, rules, namespaceSelector }];
    await cluster.api.create(
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'warn', { webhooks }),
    );
    of.ship([of.configMap('plain'), of.secret('hidden', { key: 'hunter2' })]);
    await eventually(async () =>
      expect(warningsOf(await of.plan())).toEqual([
        `ConfigMap ${of.name}/plain: the server warns: première, "shipped"`,
        `ConfigMap ${of.name}/plain: the server warns: second`,
        `Secret ${of.name}/hidden: the server warns: its text is left out, as it could quote the Secret (\`kubectl apply --dry-run=server\` shows it)`,
      ]),
    );
  });
});

describe('a user', () => {
  test('with a token and a tokenFile is let in by the file, or by the token while there is no file', async () => {
    const good = cluster.tokens.product;
    const tokenFile = path.join(writeFiles({ token: good }), 'token');
    expect(await through(cluster.port, { user: { token: 'stale', tokenFile } })).toEqual(SUCCESS);
    expect(await through(cluster.port, { user: { token: good, tokenFile: 'nowhere' } })).toEqual(SUCCESS);
  });

  test('with a certificate needs no plugin', async () => {
    const { certFile, keyFile } = cluster.clientCertificate;
    const user = { 'client-certificate': certFile, 'client-key': keyFile, exec: { command: 'no-such-plugin' } };
    expect(await through(cluster.port, { user })).toEqual(SUCCESS);
  });

  test('may impersonate a name that is not ASCII, in reads and writes', async () => {
    await cluster.kubectl('create', 'clusterrolebinding', 'zoe', '--clusterrole=cluster-admin', '--user=Zoë 山');
    expect(await through(cluster.port, { of: await shipped(), flags: ['--as', 'Zoë 山'] })).toMatchObject({ code: 0 });
  });

  test("has a plugin that is given the cluster's exec extension, and may answer in YAML", async () => {
    const script = `const { config } = JSON.parse(process.env.KUBERNETES_EXEC_INFO).spec.cluster;
      console.log('kind: ExecCredential\\nstatus:\\n  token: ' + config.audience)`;
    const user = { exec: { command: process.execPath, args: ['-e', script], provideClusterInfo: true } };
    const extensions = [
      { name: 'other', extension: { audience: 'wrong' } },
      { name: 'client.authentication.k8s.io/exec', extension: { audience: cluster.tokens.product } },
    ];
    expect(await through(cluster.port, { user, server: { extensions } })).toEqual(SUCCESS);
  });

  test('with an expired OIDC token is told what to do, and the refresh token is not used up', async () => {
    const { port, requests } = await gateways.front();
    const config = {
      'id-token': `e30.${Buffer.from('{"exp":1}').toString('base64url')}.x`,
      'refresh-token': 'refresh',
      'client-id': 'kube',
      'idp-issuer-url': `https://127.0.0.1:${port}`,
    };
    const result = await through(port, { user: { 'auth-provider': { name: 'oidc', config } } });
    expect(result).toEqual({ code: 2, stderr: expect.stringMatching(/oidc.*has expired.*exec plugin kubelogin/) });
    expect(requests).toHaveLength(0);
  });

  test("with an expired gcp token gets a new one from the provider's command", async () => {
    const folder = writeFiles({ answer: JSON.stringify({ credential: { access_token: cluster.tokens.product } }) });
    const config = {
      'access-token': 'stale',
      expiry: '2020-01-01T00:00:00Z',
      'cmd-path': '/bin/cat',
      'cmd-args': path.join(folder, 'answer'),
      'token-key': '{.credential.access_token}',
    };
    expect(await through(cluster.port, { user: { 'auth-provider': { name: 'gcp', config } } })).toEqual(SUCCESS);
  });
});
