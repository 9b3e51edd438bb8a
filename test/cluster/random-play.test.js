import { directed, range, SWITCH, switchOf, withMetadata } from '../support/objects.js';
import { launch } from '../support/product.js';
import { seededRandom } from '../support/random.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

test.each([1, 2, 3])('random operator actions and releases keep the invariants (seed %i)', async (seed) => {
  const random = seededRandom(seed);
  const s = await cluster.scenario();
  const { api } = cluster;
  // Each kind holds a map of strings somewhere: without a generation, with one, and secret.
  const KINDS = [
    { build: (name, map) => s.configMap(name, map), read: (live) => live.data, edit: (map) => ({ data: map }) },
    {
      build: (name, map) => s.secret(name, map),
      read: (live) => Object.fromEntries(Object.entries(live.data).map(([key, value]) => [key, atob(value)])),
      edit: (map) => ({ stringData: map }),
    },
    {
      build: (name, map) =>
        s.make('v1', 'PodTemplate', name, {
          template: { metadata: { annotations: map }, spec: { containers: [{ name: 'a', image: 'a' }] } },
        }),
      read: (live) => live.template.metadata.annotations,
      edit: (map) => ({ template: { metadata: { annotations: map } } }),
    },
  ];
  const word = () => `v${random.below(1000)}`;
  const slots = range(15).map((index) => {
    const kind = KINDS[index % 3];
    return {
      ...kind,
      tier: index < 6 ? 'mandatory' : 'suggested',
      shipped: index < 12 ? { key: 'first' } : undefined,
      make: (map) => kind.build(`o${index}`, map),
    };
  });
  const ACTIONS = [
    (slot) => api.patch(slot.make(), slot.edit({ key: word() })),
    (slot) => api.patch(slot.make(), slot.edit({ [word()]: 'added' })),
    (slot) => api.delete(slot.make()),
    (slot) => api.replace(slot.make({ key: word() })),
    (slot) => api.annotate(slot.make(), { [SWITCH]: 'false' }),
    (slot) => api.annotate(slot.make(), { [SWITCH]: 'true' }),
    (slot) => (slot.shipped = { key: word(), ...(random.chance(0.5) && { extra: word() }) }),
    (slot) => slot !== slots[0] && (slot.shipped = undefined),
  ];
  const stranger = withMetadata(s.configMap('stranger'), {
    labels: { [s.label]: 'suggested' },
    annotations: { [SWITCH]: 'true' },
  });
  await api.create(stranger);
  let inventoried = new Set();

  for (const round of range(10)) {
    for (const slot of range(round === 0 ? 0 : 10).map(() => random.pick(slots))) {
      const index = random.below(ACTIONS.length);
      if (index >= 6 || (await api.get(slot.make()))) await ACTIONS[index](slot);
    }
    const before = await Promise.all(slots.map((slot) => api.get(slot.make())));
    await s.install(
      slots.filter(({ shipped }) => shipped).map(({ make, shipped, tier }) => directed(make(shipped), { tier })),
      '--allow-mass-prune',
    );

    for (const [index, slot] of slots.entries()) {
      const [was, live] = [before[index], await api.get(slot.make())];
      const isOptedOut = was && switchOf(was) === 'false';
      const where = { round, index };
      if (slot.shipped && (slot.tier === 'mandatory' || switchOf(live) === 'true'))
        expect([where, slot.read(live)]).toEqual([where, slot.shipped]);
      const mustStay = slot.shipped
        ? isOptedOut && slot.tier === 'suggested'
        : was && (isOptedOut || !inventoried.has(was.metadata.uid));
      if (mustStay)
        expect([where, live.metadata.uid, slot.read(live)]).toEqual([where, was.metadata.uid, slot.read(was)]);
    }
    expect(await api.get(stranger)).toBeDefined();
    inventoried = new Set((await s.inventory()).entries.map(({ uid }) => uid));
    await s.expectAtRest();
  }
});

describe.each(['an install', 'a repair', 'a prune'])('kill -9 during %s', (phase) => {
  test.each([1, 2, 3, 4])('leaves exactly the right objects after a rerun (seed %i)', async (seed) => {
    const random = seededRandom(seed * 7919 + phase.length);
    const s = await cluster.scenario();
    const release = (count) => range(count).map((index) => s.configMap(`m${String(index).padStart(2, '0')}`));
    s.ship(release(24));
    if (phase !== 'an install') await s.onceAlone();
    if (phase === 'a repair')
      await Promise.all(
        release(24)
          .slice(10)
          .map((map) => cluster.api.delete(map)),
      );
    if (phase === 'a prune') s.ship(release(14));

    // The write at which it dies still reaches the server.
    const proxy = await cluster.proxy();
    const fatalWrite = 1 + random.below(phase === 'an install' ? 27 : 12);
    let writes = 0;
    const child = launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig, '--concurrency', '4']);
    proxy.intercept = ({ isWrite }) => void (isWrite && ++writes === fatalWrite && child.kill('SIGKILL'));
    expect(await child.exited).toBe('SIGKILL');
    await proxy.drained();

    const final = release(seed % 2 === 0 ? 12 : phase === 'a prune' ? 14 : 24);
    await s.install(final);
    const names = final.map(({ metadata }) => metadata.name);
    expect(await s.configMapNames()).toEqual(names);
    expect((await s.inventory()).entries.map(({ name }) => name).sort()).toEqual(names);
    await s.expectAtRest();
  });
});
