import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { makeCertificate } from '../support/control-plane.js';
import { range } from '../support/objects.js';
import { eventually, freePort, scratchFolder } from '../support/processes.js';
import { kubeEnsure, launchRun, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
let s;
beforeAll(async () => {
  s = await cluster.scenario();
  await s.install(range(20).map((index) => s.configMap(`m${index}`)));
});

const onceWith = (flags, env) => kubeEnsure(['once', s.folder, '--deadline', '30s', ...flags], { env });
const onceAs = (user, server, flags = [], env = {}) =>
  onceWith(['--kubeconfig', cluster.writeKubeconfig(cluster.port, user, server), ...flags], env);
const SUCCESS = { code: 0, stderr: '' };
const SHORT = ['--deadline', '3s'];

test('of several files the first wins, a missing one is passed over, and paths are relative to their file', async () => {
  const entry = (type, name, fields) => ({ name, [type]: fields });
  const dead = `https://127.0.0.1:${await freePort()}`;
  const contexts = [
    entry('context', 'good', { cluster: 'c', user: 'u' }),
    entry('context', 'bad', { cluster: 'dead', user: 'u' }),
  ];
  const folder = writeFiles({
    'one/config': [{ 'current-context': 'good', users: [entry('user', 'u', { tokenFile: 'token' })] }],
    'one/token': `${cluster.tokens.product}\n`,
    'two/config': [
      {
        contexts,
        'current-context': 'bad',
        users: [entry('user', 'u', { token: 'wrong' })],
        clusters: [
          entry('cluster', 'c', { server: `https://127.0.0.1:${cluster.port}/`, 'certificate-authority': 'ca' }),
          entry('cluster', 'dead', { server: dead }),
        ],
      },
    ],
    'two/ca': cluster.serving.cert,
  });
  const env = { KUBECONFIG: ['none', 'one/config', 'two/config'].map((name) => path.join(folder, name)).join(':') };
  expect(await onceWith([], env)).toMatchObject(SUCCESS);
  expect((await onceWith(['--context', 'bad', ...SHORT], env)).stderr).toContain(dead);
  expect(await onceWith(['--context', 'goof'], env)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean good?'),
  });
});

test('~/.kube/config is the default', async () => {
  expect(
    await onceWith([], { HOME: writeFiles({ '.kube/config': fs.readFileSync(cluster.kubeconfig) }) }),
  ).toMatchObject(SUCCESS);
});

test('a client certificate, as files or as data', async () => {
  const { certFile, keyFile, cert, key } = cluster.clientCertificate;
  expect(await onceAs({ 'client-certificate': path.basename(certFile), 'client-key': keyFile })).toMatchObject(SUCCESS);
  const authority = {
    'certificate-authority': undefined,
    'certificate-authority-data': cluster.serving.cert.toString('base64'),
  };
  expect(
    await onceAs(
      { 'client-certificate-data': cert.toString('base64'), 'client-key-data': key.toString('base64') },
      authority,
    ),
  ).toMatchObject(SUCCESS);
});

test.each([{}, { tokenFile: 'nowhere' }, { 'client-certificate-data': btoa('junk'), 'client-key-data': btoa('junk') }])(
  'the user %j is exit 2, with no connection',
  async (user) => {
    const proxy = await cluster.proxy();
    expect(await onceWith(['--kubeconfig', cluster.writeKubeconfig(proxy.port, user)])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('credentials'),
    });
    expect(proxy.requests).toEqual([]);
  },
);

test("the server's certificate is checked, under tls-server-name if given", async () => {
  const stranger = { 'certificate-authority': makeCertificate(scratchFolder(), 'stranger').certFile };
  expect(await onceAs(undefined, { 'tls-server-name': 'kube.test' })).toMatchObject(SUCCESS);
  expect((await onceAs(undefined, { 'tls-server-name': 'other.test' }, SHORT)).stderr).toContain('altnames');
  expect(await onceAs(undefined, stranger, SHORT)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('certificate'),
  });
  expect(
    await onceAs(undefined, { 'certificate-authority': undefined, 'insecure-skip-tls-verify': true }),
  ).toMatchObject(SUCCESS);
});

test('impersonation, by flag and with groups from the kubeconfig', async () => {
  expect((await onceAs(undefined, {}, ['--as', 'nobody', ...SHORT])).stderr).toContain('User \\"nobody\\" cannot');
  const user = {
    token: cluster.tokens.product,
    as: 'somebody',
    'as-uid': '7',
    'as-groups': ['other', 'system:masters'],
    'as-user-extra': { 'kube.test/why': ['test'] },
  };
  expect(await onceAs(user)).toMatchObject(SUCCESS);
});

test('proxy-url and HTTPS_PROXY, on kept-alive tunnels', async () => {
  const tunnels = [];
  const server = http.createServer().on('connect', (request, socket) => {
    tunnels.push(request.url);
    const upstream = net.connect(cluster.port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const end of [socket, upstream]) end.on('error', () => {});
    socket.pipe(upstream).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cluster.track({ stop: () => server.close() });
  const url = `http://127.0.0.1:${server.address().port}`;
  // Only the proxy knows this name.
  const behind = { server: `https://kube.test:${cluster.port}` };

  const requests = await cluster.recordRequests();
  expect(await onceAs(undefined, { ...behind, 'proxy-url': url })).toMatchObject(SUCCESS);
  expect(await onceAs(undefined, behind, [], { HTTPS_PROXY: url })).toMatchObject(SUCCESS);
  expect(new Set(tunnels)).toEqual(new Set([`kube.test:${cluster.port}`]));
  expect(tunnels.length).toBeLessThan((await requests()).length);
});

describe('an exec plugin', () => {
  /** `answers` is a script's expression for the list of statuses; each run gives the next, and the last for ever. */
  function plugin(answers, extra = '') {
    const script = `#!${process.execPath}
      const fs = require('fs');
      fs.appendFileSync(__dirname + '/runs', JSON.stringify([process.argv[2], process.env.FLAVOUR, JSON.parse(process.env.KUBERNETES_EXEC_INFO)]) + '\\n');
      const run = fs.readFileSync(__dirname + '/runs', 'utf8').split('\\n').length - 2;
      const answers = ${JSON.stringify(answers)};
      ${extra}
      console.log(JSON.stringify({ kind: 'ExecCredential', status: answers[run] ?? answers.at(-1) }));`;
    const folder = writeFiles({ 'plugin.cjs': script });
    const command = path.join(folder, 'plugin.cjs');
    fs.chmodSync(command, 0o755);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: path.relative(cluster.folder, command),
      args: ['arg'],
      env: [{ name: 'FLAVOUR', value: 'plain' }],
      provideClusterInfo: true,
    };
    return {
      user: { exec },
      runs: () => fs.readFileSync(path.join(folder, 'runs'), 'utf8').trim().split('\n').map(JSON.parse),
    };
  }
  const good = () => ({ token: cluster.tokens.product });

  test('runs once for all requests, and is told about the cluster', async () => {
    const { user, runs } = plugin([good()]);
    expect(await onceAs(user)).toMatchObject(SUCCESS);
    expect(runs()).toMatchObject([
      [
        'arg',
        'plain',
        {
          kind: 'ExecCredential',
          spec: { interactive: false, cluster: { server: `https://127.0.0.1:${cluster.port}` } },
        },
      ],
    ]);
  });

  test.each([
    ['a 401', () => ({ token: 'revoked' })],
    ['its expiry', () => ({ ...good(), expirationTimestamp: '2020-01-01T00:00:00Z' })],
  ])('runs again after %s', async (_cause, first) => {
    const { user, runs } = plugin([first(), good()]);
    expect(await onceAs(user)).toMatchObject(SUCCESS);
    expect(runs()).toHaveLength(2);
  });

  test('may give a certificate', async () => {
    const { cert, key } = cluster.clientCertificate;
    expect(await onceAs(plugin([{ clientCertificateData: `${cert}`, clientKeyData: `${key}` }]).user)).toMatchObject(
      SUCCESS,
    );
  });

  test('that hangs is ended and tried again; one that is missing shows its hint', async () => {
    const { user } = plugin([good()], 'if (run === 0) setInterval(() => {}, 1000);');
    expect(await onceAs(user, {}, ['--request-timeout', '3s'])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('gave no answer in 3s'),
    });
    const missing = { exec: { command: 'no-such-plugin', installHint: 'Get it from your vendor.' } };
    expect(await onceAs(missing)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Get it from your vendor.'),
    });
  });
});

test("a pod's service account, through the rotation of its token", async () => {
  async function tokenOfNew(name) {
    await cluster.kubectl('-n', s.name, 'create', 'serviceaccount', name);
    await cluster.kubectl(
      'create',
      'clusterrolebinding',
      name,
      '--clusterrole=cluster-admin',
      `--serviceaccount=${s.name}:${name}`,
    );
    return cluster.kubectl('-n', s.name, 'create', 'token', name);
  }
  const folder = writeFiles({ token: await tokenOfNew('first'), 'ca.crt': cluster.serving.cert });
  const env = {
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: `${cluster.port}`,
    KUBE_ENSURE_SERVICE_ACCOUNT_DIR: folder,
  };
  const run = await cluster.track(await launchRun([s.folder], { env })).ready();

  writeFiles({ token: await tokenOfNew('second') }, folder);
  await cluster.kubectl('-n', s.name, 'delete', 'serviceaccount', 'first');
  await eventually(async () => expect(await run.metric('kube_ensure_requests_total', '"401"')).toBeGreaterThan(0));
  await cluster.api.delete(s.configMap('m0'));
  await eventually(async () => expect(await cluster.api.get(s.configMap('m0'))).toBeDefined());
});
