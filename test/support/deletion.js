import fs from 'node:fs';
import path from 'node:path';
import { collectionPath, objectPath } from './api.js';
import { directed, namespace, objectsIn, widgetCrd } from './objects.js';
import { settings, writeFiles } from './product.js';

export const idOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;

/** Objects with `prune: "true"` whose deletion takes others along. `inside` builds one of those others. */
export const CONTAINERS = {
  Namespace: (s, suffix = 'inner') => ({
    container: directed(namespace(`${s.name}-${suffix}`), { prune: 'true' }),
    inside: (name) => objectsIn(`${s.name}-${suffix}`).configMap(name),
  }),
  CRD: (s, suffix = 'inner') => ({
    container: directed(widgetCrd(`${suffix}.${s.name}.kube.test`), { prune: 'true' }),
    inside: (name) => s.make(`${suffix}.${s.name}.kube.test/v1`, 'Widget', name, { spec: { colour: 'red' } }),
  }),
};

/** Whether a request that the proxy saw reads the object, by itself or in a list. */
export function reads({ method, url, isWatch }, target) {
  return method === 'GET' && !isWatch && [objectPath(target), collectionPath(target)].includes(url.split('?')[0]);
}

export const writes = ({ isWrite, url }, target) => isWrite && url.split('?')[0] === objectPath(target);
export const deletes = (request, target) => request.method === 'DELETE' && writes(request, target);

/**
 * Maps each `Kind/name` to `kept` (it has the bundle's label), `let go` or `deleted`. No controller runs to finish a
 * deletion, so one that has begun counts.
 */
export async function statesOf({ api }, s, targets) {
  const stateOf = async (target) => {
    const live = await api.get(target);
    if (!live || live.metadata.deletionTimestamp) return 'deleted';
    return live.metadata.labels?.[s.label] ? 'kept' : 'let go';
  };
  return Object.fromEntries(await Promise.all(targets.map(async (target) => [idOf(target), await stateOf(target)])));
}

/** Maps each `Kind/name` to the same value. */
export const all = (targets, value) => Object.fromEntries(targets.map((target) => [idOf(target), value]));

/** Lays the scenario's bundle out with a file for each object. */
export function fileForEach(s, objects) {
  const fileOf = ({ kind, metadata }) => `${kind}-${metadata.name}.yaml`;
  const write = (target) => writeFiles({ [fileOf(target)]: [target] }, s.folder);
  writeFiles({ 'bundle.yaml': [settings(s.name)] }, s.folder);
  objects.forEach(write);
  return { write, delete: (target) => fs.rmSync(path.join(s.folder, fileOf(target))) };
}
