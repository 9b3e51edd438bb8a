import fs from 'node:fs';
import path from 'node:path';
import { collectionPath } from './api.js';
import { eventually } from './processes.js';
import { ROOT } from './product.js';

export const fixturePath = (...names) => path.join(ROOT, 'test/fixtures', ...names);

/** The values in one of a fixture's files. */
export function readFixture(name, file) {
  const lines = fs.readFileSync(fixturePath(name, `${file}.jsonl`), 'utf8').split('\n');
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

function etcdKeyOf(object) {
  const { apiVersion, kind, metadata } = object;
  const group = apiVersion.split('/').at(-2) ?? '';
  const resource = kind === 'Service' ? 'services/specs' : collectionPath(object).split('/').at(-1);
  const isBuiltIn = ['', 'apps', 'coordination.k8s.io', 'rbac.authorization.k8s.io'].includes(group);
  return ['/registry', !isBuiltIn && group, resource, metadata.namespace, metadata.name].filter(Boolean).join('/');
}

/**
 * Makes these the only objects in their namespaces. They go straight into etcd: through the API they would get new
 * UIDs and field managers, and would pass for a restored backup.
 */
export async function loadObjects({ api, etcdUrl }, objects) {
  const base64 = (text) => Buffer.from(text).toString('base64');
  async function etcd(call, body) {
    const response = await fetch(`${etcdUrl}/v3/kv/${call}`, { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused a ${call}: ${await response.text()}`);
    return response.json();
  }

  const namespaces = objects.filter(({ kind }) => kind === 'Namespace').map(({ metadata }) => metadata.name);
  const { kvs } = await etcd('range', { key: base64('/registry/'), range_end: base64('/registry0'), keys_only: true });
  for (const { key } of kvs) if (namespaces.includes(atob(key).split('/').at(-2))) await etcd('deleterange', { key });
  for (const object of objects)
    await etcd('put', { key: base64(etcdKeyOf(object)), value: base64(JSON.stringify(object)) });

  for (const object of objects) await eventually(async () => expect(await api.get(object)).toMatchObject(object));
}
