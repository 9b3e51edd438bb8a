import { once } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import readline from 'node:readline';
import { stringify } from 'yaml';
import { collectionPath } from '../support/api.js';
import { namespace, objectsIn, range, withMetadata } from '../support/objects.js';
import { scratchFolder, start } from '../support/processes.js';
import { EXECUTABLE, launchRun, writeFiles } from '../support/product.js';

export const quantile = (values, share) =>
  values.toSorted((left, right) => left - right)[Math.min(values.length - 1, Math.floor(share * values.length))];
export const median = (values) => quantile(values, 0.5);

/** A field of /proc/PID/status in MiB, such as VmRSS. */
export function memoryMib(pid, field = 'VmRSS') {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

/** Wall time and peak memory of a command, which must end with `expected`. Peak memory needs GNU time. */
export async function timed(command, args, { env, expected = 0 } = {}) {
  const report = path.join(scratchFolder(), 'time');
  const startedAt = performance.now();
  const child = start('time', ['-q', '-f', '%M', '-o', report, command, ...args], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const errors = child.stderr.toArray();
  const code = await child.exited;
  const seconds = (performance.now() - startedAt) / 1000;
  if (code !== expected)
    throw new Error(`${command} ${args.join(' ')}: ${code}\n${Buffer.concat(await errors).subarray(-2000)}`);
  return { seconds, mib: Number(fs.readFileSync(report, 'utf8')) / 1024 };
}

export const timedProduct = ({ kubeconfig }, args, options) =>
  timed(process.execPath, [EXECUTABLE, ...args, '--kubeconfig', kubeconfig], options);

/** Equal numbers of ConfigMaps, Roles, RoleBindings and NetworkPolicies: what a platform baseline is made of. */
export function baseline(where, count) {
  const { configMap, role, make } = objectsIn(where);
  const RBAC = 'rbac.authorization.k8s.io';
  const builders = [
    (name) => configMap(name, { key: 'shipped', 'settings.ini': `[main]\nname = ${name}\nretries = 3\n` }),
    (name) => role(name, [{ apiGroups: [''], resources: ['pods', 'services'], verbs: ['get', 'list', 'watch'] }]),
    (name) =>
      make(`${RBAC}/v1`, 'RoleBinding', name, {
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'view' },
        subjects: [{ apiGroup: RBAC, kind: 'Group', name }],
      }),
    (name) =>
      make('networking.k8s.io/v1', 'NetworkPolicy', name, {
        spec: {
          podSelector: { matchLabels: { app: name } },
          ingress: [{ from: [{ podSelector: {} }], ports: [{ port: 8080 }] }],
        },
      }),
  ];
  return range(count).map((index) =>
    withMetadata(builders[index % 4](`item-${index}`), { labels: { team: `team-${index % 7}` } }),
  );
}

/** Block-style YAML, a hundred objects to a file. */
export function asFiles(objects, folder = '.') {
  const chunks = range(Math.ceil(objects.length / 100)).map((index) => objects.slice(100 * index, 100 * index + 100));
  return Object.fromEntries(
    chunks.map((chunk, index) => [`${folder}/part-${index}.yaml`, chunk.map((item) => stringify(item)).join('---\n')]),
  );
}

/** A `run` that has installed a baseline in a new namespace. */
export async function keepBaseline(cluster, name, count) {
  await cluster.api.create(namespace(name));
  const objects = baseline(name, count);
  const words = [writeFiles(asFiles(objects)), '--name', name, '--kubeconfig', cluster.kubeconfig];
  const again = async () => (await launchRun(words)).ready(300_000);
  return { objects, run: await again(), again };
}

/** A TCP proxy that adds a round-trip time, half in each direction. */
export async function startDelay(upstreamPort, roundTripMs) {
  const server = net.createServer({ noDelay: true }, (client) => {
    const upstream = net.connect({ port: upstreamPort, host: '127.0.0.1', noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      from.on('data', (chunk) => setTimeout(() => to.write(chunk), roundTripMs / 2));
      from.on('close', () => setTimeout(() => to.destroy(), roundTripMs));
      from.on('error', () => {});
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, stop: () => server.close() };
}

/** Watches the collection that `sample` is in, until the result is destroyed. */
export async function watchFromNow(cluster, sample, onEvent) {
  const { metadata } = await cluster.api.send('GET', `${collectionPath(sample)}?limit=1`);
  const url = `https://127.0.0.1:${cluster.port}${collectionPath(sample)}?watch=true&resourceVersion=${metadata.resourceVersion}`;
  const options = { ca: cluster.serving.cert, headers: { authorization: `Bearer ${cluster.tokens.admin}` } };
  const [watch] = await once(https.get(url, options), 'response');
  readline
    .createInterface(watch)
    .on('error', () => {})
    .on('line', (line) => onEvent(JSON.parse(line)));
  return watch;
}

export function printTable(header, rows) {
  console.log(`\n${[header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n')}`);
}
