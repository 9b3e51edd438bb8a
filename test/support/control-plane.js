import { execFile, execFileSync } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { createApi } from './api.js';
import { findBinaries, NEWEST } from './binaries.js';
import { eventually, freePort, scratchFolder, start } from './processes.js';

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'Metadata', users: ['product'] },
    { level: 'Metadata', userGroups: ['system:serviceaccounts'] },
    { level: 'Metadata', nonResourceURLs: ['/audit-mark/*'] },
    { level: 'None' },
  ],
};

/** A self-signed certificate for loopback, which is also its own authority. */
export function makeCertificate(folder, name, subject = `/CN=${name}`) {
  const [certFile, keyFile] = [`${name}.crt`, `${name}.key`].map((file) => path.join(folder, file));
  const request = ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-days', '2'];
  const names = ['-subj', subject, '-addext', 'subjectAltName=IP:127.0.0.1,DNS:kube.test'];
  execFileSync('openssl', [...request, ...names, '-keyout', keyFile, '-out', certFile], { stdio: 'pipe' });
  return { certFile, keyFile, cert: fs.readFileSync(certFile), key: fs.readFileSync(keyFile) };
}

/** Starts etcd and one kube-apiserver on loopback. The result is that server, with the means to add more. */
export async function startControlPlane({ version = NEWEST, audit = true, ...firstServer } = {}) {
  const bin = await findBinaries(version);
  const folder = scratchFolder();
  const children = [];
  const apis = [];
  const tokens = { admin: randomUUID(), product: randomUUID(), limited: randomUUID() };
  // More tokens of the user `product`. Each is also its UID, by which the audit log tells their requests apart.
  const spareTokens = Array.from({ length: 200 }, () => randomUUID());
  const serving = makeCertificate(folder, 'serving');
  const clientCertificate = makeCertificate(folder, 'client', '/CN=product/O=system:masters');

  function write(name, text) {
    fs.writeFileSync(path.join(folder, name), text);
    return path.join(folder, name);
  }

  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = write('signing.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const tokenFile = write(
    'tokens.csv',
    `${tokens.admin},admin,1,system:masters\n${tokens.product},product,2,system:masters\n${tokens.limited},limited,3\n` +
      spareTokens.map((token) => `${token},product,${token},system:masters\n`).join(''),
  );
  const auditPolicy = write('audit-policy.json', JSON.stringify(AUDIT_POLICY));

  function launch(name, args, hostname) {
    const program = path.join(bin, name);
    if (!fs.existsSync(program)) throw new Error(`${program} is missing: conda-forge's kubernetes-server has it`);
    const log = path.join(folder, `${name}-${children.length}.log`);
    const output = fs.openSync(log, 'a');
    // A server's identity is its host name.
    const command = hostname
      ? ['unshare', '-ru', 'sh', '-c', 'hostname "$0" && exec "$@"', hostname, program, ...args]
      : [program, ...args];
    // The servers live for a minute, so memory is cheaper than collecting it.
    const env = { ...process.env, GOGC: '400' };
    const child = start(command[0], command.slice(1), { stdio: ['ignore', output, output], env });
    fs.closeSync(output);
    children.push(child);
    return Object.assign(child, { log });
  }

  function writeKubeconfig(port, user = { token: tokens.product }, cluster = {}) {
    const server = { server: `https://127.0.0.1:${port}`, 'certificate-authority': serving.certFile, ...cluster };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      clusters: [{ name: 'test', cluster: server }],
      users: [{ name: 'test', user }],
    };
    return write(`kubeconfig-${randomUUID()}`, JSON.stringify(config));
  }

  async function addServer({ flags = [], hostname } = {}) {
    const port = await freePort();
    const auditLog = write(`audit-${port}.log`, '');
    const api = createApi({ port, ca: serving.cert, token: tokens.admin });
    apis.push(api);
    const args = [
      `--etcd-servers=${etcdUrl}`,
      `--secure-port=${port}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      // Webhooks and APIServices make the server dial their Service: this keeps that on loopback.
      '--service-cluster-ip-range=127.0.1.0/24',
      '--enable-aggregator-routing=true',
      `--tls-cert-file=${serving.certFile}`,
      `--tls-private-key-file=${serving.keyFile}`,
      `--client-ca-file=${clientCertificate.certFile}`,
      `--service-account-key-file=${signingKey}`,
      `--service-account-signing-key-file=${signingKey}`,
      '--service-account-issuer=https://kube.test',
      `--token-auth-file=${tokenFile}`,
      '--authorization-mode=RBAC',
      '--disable-admission-plugins=ServiceAccount',
      ...(audit ? [`--audit-policy-file=${auditPolicy}`, `--audit-log-path=${auditLog}`] : []),
      ...flags,
    ];
    const adminKubeconfig = writeKubeconfig(port, { token: tokens.admin });
    let child;

    /** Every request before the mark has been answered, so it is in the log by the time the mark is. */
    async function readAuditLog() {
      const mark = `/audit-mark/${randomUUID()}`;
      await api.request('GET', mark);
      return eventually(() => {
        const text = fs.readFileSync(auditLog, 'utf8');
        if (!text.includes(mark)) throw new Error('the audit log lags');
        return text.slice(0, text.lastIndexOf('\n') + 1);
      });
    }

    const server = {
      port,
      api,
      adminKubeconfig,
      kubeconfig: writeKubeconfig(port),
      kill: () => child.stop(),
      async start() {
        child = launch('kube-apiserver', args, hostname);
        await eventually(async () => {
          await api.send('GET', '/readyz');
          await api.send('GET', '/api/v1/namespaces/default');
        }, 90_000).catch((cause) => {
          throw new Error(`kube-apiserver did not start:\n${fs.readFileSync(child.log, 'utf8').slice(-2000)}`, {
            cause,
          });
        });
      },
      async kubectl(...words) {
        const options = [`--kubeconfig=${adminKubeconfig}`, `--cache-dir=${folder}/kubectl`];
        return (await promisify(execFile)(path.join(bin, 'kubectl'), [...options, ...words])).stdout;
      },
      /** Gives a function that lists the product's requests from now on, as the server saw them. */
      async recordRequests(uid) {
        const offset = (await readAuditLog()).length;
        return async () => parseAuditLog((await readAuditLog()).slice(offset), uid);
      },
      /** A new kubeconfig for the product, and a `recordRequests` that sees only what is sent with it. */
      newClient() {
        const token = spareTokens.pop();
        return { kubeconfig: writeKubeconfig(port, { token }), recordRequests: () => server.recordRequests(token) };
      },
    };
    await server.start();
    return server;
  }

  async function stop() {
    apis.forEach((api) => api.close());
    await Promise.all(children.map((child) => child.stop()));
    fs.rmSync(folder, { recursive: true, force: true });
  }

  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const etcd = async (call, body) =>
    (await fetch(`${etcdUrl}/v3/kv/${call}`, { method: 'POST', body: JSON.stringify(body) })).json();
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const etcdFolder = path.join(folder, 'etcd');
  const startEtcd = () =>
    launch('etcd', [
      `--data-dir=${etcdFolder}`,
      `--listen-client-urls=${etcdUrl}`,
      `--advertise-client-urls=${etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      '--unsafe-no-fsync',
    ]);
  try {
    let etcdProcess = startEtcd();
    const server = await addServer(firstServer);
    const component = (name, ...flags) =>
      launch(name, [`--kubeconfig=${server.adminKubeconfig}`, '--leader-elect=false', '--secure-port=0', ...flags]);
    return {
      ...server,
      ...{ bin, folder, tokens, serving, clientCertificate, etcdUrl, writeKubeconfig, addServer, stop },
      startControllers: (...names) => component('kube-controller-manager', `--controllers=${names.join(',')}`),
      /** The stored values under a key prefix, as text. */
      async readEtcd(prefix) {
        const { kvs = [] } = await etcd('range', { key: btoa(prefix), range_end: btoa(`${prefix}\xff`) });
        return kvs.map(({ value }) => atob(value));
      },
      async compact() {
        await etcd('compaction', { revision: (await etcd('range', { key: btoa('/') })).header.revision });
      },
      /** Gives a function that restores the backup, and restarts etcd and the first kube-apiserver on it. */
      async backUpEtcd() {
        const backup = path.join(folder, `backup-${randomUUID()}`);
        // Paused, so that its files are all of one moment.
        etcdProcess.kill('SIGSTOP');
        await fs.promises.cp(etcdFolder, backup, { recursive: true }).finally(() => etcdProcess.kill('SIGCONT'));
        return async () => {
          await Promise.all([server.kill(), etcdProcess.stop()]);
          fs.rmSync(etcdFolder, { recursive: true });
          fs.renameSync(backup, etcdFolder);
          etcdProcess = startEtcd();
          await server.start();
        };
      },
      startScheduler: () => component('kube-scheduler'),
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function parseAuditLog(text, uid) {
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line))
    .filter((event) => event.user.username !== 'admin' && (event.verb !== 'watch' || event.stage === 'ResponseStarted'))
    .filter((event) => uid === undefined || event.user.uid === uid)
    .map(({ verb, requestURI, objectRef, responseStatus }) => ({
      verb,
      uri: requestURI,
      resource: objectRef?.resource,
      name: objectRef?.name,
      code: responseStatus?.code,
      dryRun: requestURI.includes('dryRun='),
      isRead: ['get', 'list', 'watch'].includes(verb),
    }));
}
