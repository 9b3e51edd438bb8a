import assert from 'node:assert/strict';
import { object } from '../objects.js';

export const unlessMissing = (error) => assert.equal(error.status, 404, error.message);
export const keyOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;

/** Every ConfigMap of the cluster as of one moment, with the assertions that the parts share. */
export async function readView(api) {
  const all = await api.list(object('v1', 'ConfigMap', ''));
  const byKey = new Map(all.map((live) => [keyOf(live), live]));
  const get = (target) => byKey.get(keyOf(target));
  return {
    all,
    get,
    hasData: (target) => assert.deepEqual([keyOf(target), get(target)?.data], [keyOf(target), target.data]),
    hasUid: (target, uid) => assert.equal(get(target)?.metadata.uid, uid, `${keyOf(target)} was deleted`),
    /** The object is still the one that the operator wrote. */
    isAsLeft(left) {
      const live = get(left);
      // Under jest, what `structuredClone` returns has another prototype, which the comparison would count.
      const data = { ...left.data };
      assert.deepEqual([keyOf(left), live?.metadata.uid, live?.data], [keyOf(left), left.metadata.uid, data]);
    },
  };
}
