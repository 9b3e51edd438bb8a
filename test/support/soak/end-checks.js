import assert from 'node:assert/strict';
import { eventually, sleep } from '../processes.js';
import { keyOf, readView } from './checks.js';
import { readStoredState } from './footprint.js';

/** What left the bundle is pruned, or else let go. */
function checkPruned({ name, parts }, view) {
  const wanted = new Set(
    parts.flatMap((part) => [...(part.kept ?? part.manifests)(), ...(part.strangers ?? [])]).map(keyOf),
  );
  const labelled = new Set(
    view.all.filter((live) => live.metadata.labels?.[`bundle.kube-ensure.io/${name}`]).map(keyOf),
  );
  assert.deepEqual(
    {
      leftOver: [...labelled].filter((key) => !wanted.has(key)),
      unlabelled: [...wanted].filter((key) => !labelled.has(key)),
    },
    { leftOver: [], unlabelled: [] },
  );
}

/** The inventory, the history, the manifests of 10 revisions at most, and a Lease for each live instance. */
function checkStoredState({ name, instances }, { configMaps, secrets, leases }) {
  const own = (all) =>
    all
      .filter(({ metadata }) => metadata.labels?.['kube-ensure.io/bundle'] === name)
      .map(({ metadata }) => metadata.name);
  const stored = own(configMaps).flatMap((other) => /\.manifests-(\w+)/.exec(other)?.[1] ?? []);
  const revisions = new Set(stored).size;
  assert.ok(revisions > 0 && revisions <= 10, `${name}: ${revisions} revisions are stored`);
  assert.ok(stored.length <= revisions * instances.length, `${name}: ${stored.length} ConfigMaps hold them`);
  // A writer that was killed leaves its shard behind, until the shards are next rewritten.
  const shards = own(configMaps).filter((other) => /\.\d+-\w+$/.test(other));
  assert.ok(shards.length <= 1 + instances.length, `${name} has the shards ${shards}`);
  assert.deepEqual(
    [...own(configMaps).filter((other) => !other.includes('.manifests-') && !shards.includes(other)), ...own(secrets)],
    [`kube-ensure-${name}`, `kube-ensure-${name}.history`],
  );
  assert.equal(own(leases).length, instances.length, `${name} has the Leases ${own(leases)}`);
}

/** For longer than an interval, no instance writes anything but its Lease. */
async function checkAtRest(instances, intervalMs) {
  for (const { proxy } of instances) proxy.requests.length = 0;
  const writes = () =>
    instances
      .flatMap(({ proxy }) => proxy.requests)
      .filter(({ isWrite, url }) => isWrite && !url.includes('/leases/'))
      .map(({ method, url }) => `${method} ${url}`);
  for (const end = performance.now() + 1.5 * intervalMs; performance.now() < end;) {
    await sleep(100);
    assert.deepEqual(writes(), []);
  }
}

/** These hold once the instances have had calm for long enough to prune. */
export async function checkEnd({ api, intervalMs }, fleet) {
  const { parts, instances } = fleet;
  await eventually(async () => {
    const [view, stored] = await Promise.all([readView(api), readStoredState(api)]);
    for (const part of parts) await part.checkEnd?.(view);
    checkPruned(fleet, view);
    checkStoredState(fleet, stored);
  }, 120_000);
  await eventually(() => checkAtRest(instances, intervalMs), 60_000);
  for (const { run } of instances) await run.ready();
}
