import assert from 'node:assert/strict';
import { mandatory, namespace, objectsIn, range, selecting, SWITCH, withMetadata } from '../objects.js';
import { unlessMissing } from './checks.js';

const LABEL = 'tenant';
// Few names, so that a namespace is often created anew under the name of a deleted one.
const NAMES = range(12).map((index) => `tenant-${index}`);

/** Namespaces that come and go. Each that matches has a copy of two templates, and no other has. */
export async function tenantCopies({ api, random, serial }) {
  let value = 'first';
  /** By name: `isSelected`, `wasRelabelled` in this round, the `uids` of its copies, and the copy that is `owned`. */
  const expected = { tenants: new Map() };
  const copiesIn = (where) => ['quota', 'settings'].map((name) => objectsIn(where).configMap(name, { key: value }));
  const pick = (test) => random.pick([...expected.tenants].filter(([, tenant]) => test(tenant))) ?? [];
  const selected = () => [...expected.tenants].filter(([, { isSelected }]) => isSelected);

  async function create(name) {
    // A namespace that is still terminating gives a conflict.
    const live = await api
      .create(withMetadata(namespace(name), { labels: { [LABEL]: 'yes' } }))
      .catch((error) => assert.equal(error.status, 409, error.message));
    return live && expected.tenants.set(name, { isSelected: true, uids: [] });
  }

  function relabel(isSelected) {
    const [name, tenant] = pick((other) => other.isSelected !== isSelected);
    if (!name) return false;
    Object.assign(tenant, { isSelected, wasRelabelled: true, uids: [] });
    return api.patch(namespace(name), { metadata: { labels: { [LABEL]: isSelected ? 'yes' : null } } });
  }

  // Most namespaces must outlast a round, or their copies would never be checked.
  const rarely = (move) => () => random.chance(0.25) && move();

  for (const name of NAMES.slice(0, 8)) await create(name);
  await api.create(namespace('bystander'));
  const bystander = await api.create(copiesIn('bystander')[0]);

  return {
    expected,
    manifests() {
      const [quota, settings] = copiesIn(undefined);
      return [mandatory(quota), settings].map((template) => selecting(LABEL, template));
    },
    kept: () => selected().flatMap(([name]) => copiesIn(name)),
    release: () => (value = `v${serial()}`),
    moves: {
      'namespaces created'() {
        const name = random.pick(NAMES.filter((other) => !expected.tenants.has(other)));
        return name && create(name);
      },
      'namespaces deleted': rarely(() => {
        const [name] = pick(() => true);
        return expected.tenants.delete(name) && api.delete(namespace(name));
      }),
      'namespaces unlabelled': rarely(() => relabel(false)),
      'namespaces labelled again': rarely(() => relabel(true)),
      'edits to a copy'() {
        const [name] = pick(({ isSelected }) => isSelected);
        return name && api.patch(copiesIn(name)[0], { data: { key: 'edited' } }).catch(unlessMissing);
      },
      'opt-outs of a copy': rarely(async () => {
        const [name, tenant] = pick(({ isSelected, owned }) => isSelected && !owned);
        if (!name) return false;
        const change = { metadata: { annotations: { [SWITCH]: 'false' } }, data: { key: `mine-${serial()}` } };
        tenant.owned = await api.patch(copiesIn(name)[1], change).catch(unlessMissing);
        return tenant.owned;
      }),
    },
    checkSafety(view) {
      view.isAsLeft(bystander);
      assert.equal(view.get(copiesIn('bystander')[1]), undefined, 'a namespace that never matched has a copy');
      for (const [name, { owned, uids }] of expected.tenants) {
        if (owned) view.isAsLeft(owned);
        for (const [index, uid] of uids.entries()) view.hasUid(copiesIn(name)[index], uid);
      }
    },
    checkConverged(view) {
      for (const [name, { owned }] of selected())
        copiesIn(name)
          .slice(0, owned ? 1 : 2)
          .forEach(view.hasData);
    },
    remember(view) {
      for (const [name, tenant] of selected()) {
        // A prune from while the namespace did not match may still be on its way.
        if (!tenant.wasRelabelled) tenant.uids = copiesIn(name).map((copy) => view.get(copy).metadata.uid);
        tenant.wasRelabelled = false;
      }
    },
    async checkEnd(view) {
      const live = (await api.list(namespace(''))).map(({ metadata }) => metadata.name);
      assert.deepEqual(live.filter((name) => NAMES.includes(name)).sort(), [...expected.tenants.keys()].sort());
      for (const [name, { isSelected, owned }] of expected.tenants)
        for (const copy of isSelected ? [] : copiesIn(name).slice(0, owned ? 1 : 2))
          assert.equal(view.get(copy), undefined, `${name}/${copy.metadata.name} is not pruned`);
    },
  };
}
