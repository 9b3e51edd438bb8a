// What the product's merge makes of a trial, with no server.
import { mergeRelease } from '../../../src/policy/merge/merge.ts';

/** A list with keys, as a server describes it in `managedFields`. */
const keyedBy = (key, fields = {}) => ({ [`k:${JSON.stringify(key)}`]: fields });
const byName = (fields) => keyedBy({ name: '' }, fields);
const containers = byName({
  'f:env': byName(),
  'f:ports': keyedBy({ containerPort: 0, protocol: '' }),
  'f:volumeMounts': keyedBy({ mountPath: '' }),
});
const pod = { 'f:containers': containers, 'f:initContainers': containers, 'f:volumes': byName(), 'f:tolerations': {} };
export const SCHEMA = [{ 'f:spec': { 'f:template': { 'f:spec': pod } }, 'f:rules': {} }];

/** In the form that `judge` takes. */
export function merged({ old, ours, next }) {
  const { value, conflicts } = mergeRelease([old, ours, next], SCHEMA);
  return { object: value, complained: conflicts.length > 0 };
}
