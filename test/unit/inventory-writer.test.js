import { createBundle } from '../../src/bundle/create.ts';
import { InventoryWriter } from '../../src/controller/inventory-writer.ts';
import { DesiredSet } from '../../src/desired/desired-set.ts';
import { silentLogger } from '../../src/observe/log.ts';
import { Inventory } from '../../src/state/inventory.ts';
import { object } from '../support/objects.js';

test('an object whose kind turns out to be cluster-scoped has one entry, before and after', async () => {
  const bundle = createBundle([object('other.test/v1', 'Gadget', 'g')], { name: 'b' });
  const unresolved = new DesiredSet(bundle, bundle.manifests, new Set(['Gadget.other.test']));
  const resolved = unresolved.withScopes(new Map([['Gadget.other.test', false]]));
  const inventory = new Inventory(undefined, 'default', silentLogger);
  const writer = new InventoryWriter({ inventory, commitUnlessBlocked: async () => undefined }, silentLogger);
  async function keysAfter(desired) {
    await writer.expect(desired, desired.manifests, { prefetch() {}, findMissing: async () => [] });
    return { keys: [...inventory.entries().keys()], obsolete: writer.obsolete(desired).size };
  }

  expect(await keysAfter(unresolved)).toEqual({ keys: ['Gadget.other.test/default/g'], obsolete: 0 });
  expect(await keysAfter(resolved)).toEqual({ keys: ['Gadget.other.test//g'], obsolete: 0 });
  expect(await keysAfter(unresolved)).toEqual({ keys: ['Gadget.other.test//g'], obsolete: 0 });
});
