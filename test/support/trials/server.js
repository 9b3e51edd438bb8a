// Puts many trials on one server. Each object gets a name of its own, so that none refers to another or waits for it.
import { collectionPath } from '../api.js';
import { edited } from './edits.js';

function renamed(object, name) {
  const place = object.kind === 'ClusterRole' ? { name } : { name, namespace: 'default' };
  return { ...object, metadata: { ...object.metadata, ...place } };
}

/** One side of each trial, such as `old` or `next`, named `PREFIX-INDEX`. */
export const sideOf = (trials, side, prefix) => trials.map((trial, at) => renamed(trial[side], `${prefix}-${at}`));

/** Makes each trial's edit on its live object, as `kubectl edit` does. */
export const editLive = (api, trials, prefix) =>
  Promise.all(
    sideOf(trials, 'old', prefix).map(async (object, at) =>
      api.replace(edited(await api.get(object), trials[at].edit), 'kubectl-edit'),
    ),
  );

/** Each trial's right result, with the server's defaults. */
export const rightAsStored = (api, trials) =>
  Promise.all(sideOf(trials, 'right', 'right').map((it) => api.send('POST', `${collectionPath(it)}?dryRun=All`, it)));
