import { isDeepStrictEqual } from 'node:util';
import { collectionPath } from '../support/api.js';
import { all, CONTAINERS, fileForEach, idOf, reads, statesOf, writes } from '../support/deletion.js';
import {
  CONFLICTS,
  directed,
  objectsIn,
  range,
  SWITCH,
  switchOf,
  validatingWebhook,
  withMetadata,
} from '../support/objects.js';
import { eventually, sleep } from '../support/processes.js';
import { launch } from '../support/product.js';
import { startWebhook } from '../support/proxy.js';
import { seededRandom } from '../support/random.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

/** Each kind holds a map of strings somewhere: without a generation, secret, and with a generation. */
const kindsIn = (s) => [
  { build: (name, map) => s.configMap(name, map), read: (live) => live.data, edit: (map) => ({ data: map }) },
  {
    build: (name, map) => s.secret(name, map),
    read: (live) => Object.fromEntries(Object.entries(live.data).map(([key, value]) => [key, atob(value)])),
    edit: (map) => ({
      data: Object.fromEntries(Object.entries(map).map(([key, value]) => [key, value && btoa(value)])),
    }),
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

test.each([1, 2, 3])('random operator actions and releases keep the invariants (seed %i)', async (seed) => {
  const random = seededRandom(seed);
  const s = await cluster.scenario();
  const { api } = cluster;
  const KINDS = kindsIn(s);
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

/** The operator writes the first line and the release the last, so this text never conflicts. */
const textOf = (mine, theirs) => `${mine}\nbetween\n${theirs}\n`;

/** The contract's table for a map of strings: what an object comes to, by its switch, once it has seen `shipped`. */
function modelled(model, shipped) {
  const { mode, base, map } = model;
  if (mode === 'false') return model;
  if (mode !== 'merge') return { mode: mode ?? 'merge', base: shipped, latest: shipped, map: shipped, conflicts: [] };
  const [merged, conflicts] = [{}, []];
  for (const key of Object.keys({ ...base, ...map, ...shipped })) {
    if (key === 'text') merged.text = textOf(map.text.split('\n')[0], shipped.text.split('\n')[2]);
    else merged[key] = map[key] === base[key] ? shipped[key] : map[key];
    if (key !== 'text' && merged[key] !== shipped[key] && shipped[key] !== base[key]) conflicts.push(key);
    if (merged[key] === undefined) delete merged[key];
  }
  // A key in conflict keeps its base.
  const kept = Object.fromEntries(conflicts.map((key) => [key, base[key]]));
  return { mode, base: { ...shipped, ...kept }, latest: shipped, map: merged, conflicts: conflicts.sort() };
}

test.each([1, 2])(
  'under merge, random edits, releases and kill -9 of two instances match the model (seed %i)',
  async (seed) => {
    const random = seededRandom(seed);
    const s = await cluster.scenario();
    const { api } = cluster;
    const KEYS = ['a', 'b', 'c', 'd'];
    const MISSING = { conflicts: [] };
    let serial = 0;
    const slots = range(12).map((index) => {
      const kind = kindsIn(s)[index % 3];
      const isSecret = index % 3 === 1;
      // Only releases change `release`, so it tells which of them an object has seen.
      const shipped = { release: 'r0', a: 'r0', b: 'r0', c: 'r0', ...(!isSecret && { text: textOf('r0', 'r0') }) };
      return { ...kind, isSecret, shipped, model: MISSING, make: (map) => kind.build(`o${index}`, map) };
    });
    const changed = (map, change) =>
      Object.fromEntries(Object.entries({ ...map, ...change }).filter(([, value]) => value !== null));
    const edit = (slot, change) => {
      slot.model = { ...slot.model, map: changed(slot.model.map, change) };
      return api.patch(slot.make(), slot.edit(change));
    };
    const setSwitch = (mode) => (slot) => {
      slot.model = { ...slot.model, mode };
      return api.annotate(slot.make(), { [SWITCH]: mode });
    };
    const editValue = (slot) => edit(slot, { [random.pick(KEYS)]: `mine${++serial}` });
    const ACTIONS = [
      editValue,
      editValue,
      (slot) => edit(slot, { [random.pick(KEYS)]: null }),
      (slot) => slot.isSecret || edit(slot, { text: slot.model.map.text.replace(/.*/, `mine${++serial}`) }),
      function declineConflicts(slot) {
        slot.model = { ...slot.model, base: slot.model.latest, conflicts: [] };
        return api.annotate(slot.make(), { [CONFLICTS]: null });
      },
      (slot) => random.chance(0.3) && ((slot.model = MISSING), api.delete(slot.make())),
      (slot) => setSwitch(slot.model.mode === 'merge' ? random.pick(['true', 'false']) : 'merge')(slot),
      setSwitch('merge'),
    ];
    const ship = (which) =>
      s.ship(
        which.map(({ make, shipped }) => make(shipped)),
        { autoupdate: 'merge' },
      );

    /** Both die at one write, which still reaches the server. */
    async function crash(fatalWrite) {
      const proxy = await cluster.proxy();
      const children = range(2).map(() =>
        launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig, '--concurrency', '2']),
      );
      let written = 0;
      proxy.intercept = ({ isWrite }) => {
        if (isWrite && ++written === fatalWrite) for (const child of children) child.kill('SIGKILL');
      };
      expect(await Promise.all(children.map(({ exited }) => exited))).toContain('SIGKILL');
      await proxy.drained();
    }

    /** After a crash, an object is either as it was or as it should be. */
    async function check(slot, where, hasCrashed) {
      const live = await api.get(slot.make());
      const map = live && slot.read(live);
      const next = modelled(slot.model, slot.shipped);
      const pointers = (live && switchOf(live, CONFLICTS))?.split(',') ?? [];
      const conflicts = pointers.map((pointer) => pointer.split('/').at(-1)).sort();
      if (!hasCrashed || isDeepStrictEqual([{ ...map }, conflicts], [{ ...next.map }, next.conflicts]))
        slot.model = next;
      expect({ ...where, map, conflicts }).toEqual({ ...where, map: slot.model.map, conflicts: slot.model.conflicts });
    }

    const ROUNDS = 15;
    for (const round of range(ROUNDS)) {
      for (const slot of range(12).map(() => random.pick(slots))) if (slot.model.map) await random.pick(ACTIONS)(slot);
      for (const slot of slots.filter((_, index) => index === 0 || random.chance(0.6))) {
        const value = `r${round + 1}`;
        const text = slot.shipped.text && random.chance(0.5) && { text: textOf('r0', value) };
        slot.shipped = changed(slot.shipped, {
          release: value,
          [random.pick(KEYS)]: random.chance(0.8) ? value : null,
          ...text,
        });
      }
      const isLast = round === ROUNDS - 1;
      if (isLast) for (const slot of slots) if (slot.model.map) await setSwitch('merge')(slot);
      ship(slots);
      const hasCrashed = round > 0 && !isLast && random.chance(0.6);
      if (hasCrashed) await crash(1 + random.below(9));
      else expect((await s.once()).code).toBe(0);
      for (const [index, slot] of slots.entries()) await check(slot, { round, index }, hasCrashed);
    }
    await s.expectAtRest();
    const revisions = (await s.storedManifests()).map(({ metadata }) => /\.manifests-(\w+)/.exec(metadata.name)[1]);
    expect(new Set(revisions).size).toBe(10);

    const [stays, ...dropped] = slots;
    ship([stays]);
    expect((await s.once('--allow-mass-prune')).code).toBe(0);
    const left = await Promise.all(dropped.map(({ make, read }) => api.get(make()).then((live) => live && read(live))));
    expect(left).toEqual(
      dropped.map(({ model, shipped }) => (isDeepStrictEqual(model.map, shipped) ? undefined : model.map)),
    );
  },
);

const STAMP = 'kube.test/stamp';
const stamped = (target) => withMetadata(target, { annotations: { ...target.metadata.annotations, [STAMP]: 'none' } });

/** A mutating webhook that gives the annotation a new value at every write of the bundle's ConfigMaps. */
async function startStamping(s) {
  let count = 0;
  const webhook = await startWebhook(cluster, ({ object }) => {
    if (!object.metadata.annotations?.[STAMP]) return { allowed: true };
    const patch = [{ op: 'replace', path: '/metadata/annotations/kube.test~1stamp', value: String(++count) }];
    return { allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
  });
  cluster.track(webhook);
  const objectSelector = { matchExpressions: [{ key: s.label, operator: 'Exists' }] };
  await cluster.api.create({
    ...validatingWebhook(s.name, webhook.clientConfig, {}, { objectSelector }),
    kind: 'MutatingWebhookConfiguration',
  });
  const probe = withMetadata(stamped(s.configMap('probe')), { labels: { [s.label]: 'suggested' } });
  await eventually(async () => {
    const { metadata } = await cluster.api.send('POST', `${collectionPath(probe)}?dryRun=All`, probe);
    expect(metadata.annotations[STAMP]).not.toBe('none');
  });
}

/** Namespaces and CRDs leave the bundle of a `run` with their contents, a file at a time. */
async function playPrune(seed) {
  const random = seededRandom(seed);
  const s = await cluster.scenario(`prune-${seed}`);
  const { api } = cluster;
  const optOut = (target) => api.annotate(target, { [SWITCH]: 'false' });
  const KEEP = { 'helm.sh/resource-policy': 'keep' };
  const PROTECTIONS = [
    { act: optOut },
    { act: (target) => api.annotate(target, KEEP) },
    { act: (target) => api.annotate(target, { 'kube-ensure.io/prune': 'false' }) },
    { mark: (target) => directed(target, { prune: 'false' }) },
    { mark: (target) => withMetadata(target, { annotations: KEEP }) },
    { mark: ({ metadata }) => objectsIn(metadata.namespace).claim(metadata.name), only: 'Namespace' },
  ];

  const groups = Object.keys(CONTAINERS).flatMap((kind) =>
    ['unprotected', 'protected', 'protected', 'opted out late'].map((role, index) => {
      const suffix = `${kind.toLowerCase()}${index}`;
      const { container, inside } = CONTAINERS[kind](s, suffix);
      const [first, second] = range(2).map((item) => inside(`${suffix}-${item}`));
      const { act, mark = (target) => target } =
        role === 'protected' ? random.pick(PROTECTIONS.filter(({ only = kind }) => only === kind)) : {};
      const contents = [mark(first), second].map(stamped);
      return { role, container, contents, act, precious: role === 'protected' ? contents[0] : undefined };
    }),
  );
  const leaving = groups.flatMap(({ container, contents }) => [container, ...contents]);
  const resident = (index, key) =>
    directed(stamped(s.configMap(`resident${index}`, { key })), { tier: index === 0 ? 'mandatory' : 'suggested' });
  const residents = range(2).map((index) => resident(index, 'first'));
  // Everything is drawn beforehand, so that the order of requests does not change a seed's play.
  const steps = leaving
    .map((target) => ({
      target,
      place: random.below(1000),
      pauseMs: random.below(900),
      edit: random.chance(0.3) && random.below(residents.length),
      faults: range(random.below(3)).map(() => random.pick([{ status: 500 }, { status: 403 }, 'reset'])),
    }))
    .sort((left, right) => left.place - right.place);
  const late = groups
    .filter(({ role }) => role === 'opted out late')
    .map((group) => ({ group, victim: random.pick(group.contents) }));

  await startStamping(s);
  const files = fileForEach(s, [...residents, ...leaving]);
  const proxy = await cluster.proxy();
  const run = await s.run(['--interval', '1s', '--allow-mass-prune'], { kubeconfig: proxy.kubeconfig });
  await run.ready();
  for (const { act, precious } of groups) await act?.(precious);

  const taken = [];
  proxy.intercept = async (request) => {
    // The API has no precondition across objects, so no opt-out comes between the last read and a container's DELETE.
    const index = late.findIndex(
      ({ group }) => request.method === 'DELETE' && group.contents.some((target) => writes(request, target)),
    );
    if (index >= 0) {
      const [{ group, victim }] = late.splice(index, 1);
      const live = await optOut(victim).catch((error) => expect(error.status).toBe(404));
      if (live) group.precious = victim;
    }
    return taken.find(({ target, faults }) => faults.length > 0 && reads(request, target))?.faults.pop();
  };
  for (const step of steps) {
    files.delete(step.target);
    taken.push(step);
    if (step.edit !== false) files.write((residents[step.edit] = resident(step.edit, idOf(step.target))));
    await sleep(step.pauseMs);
  }

  await eventually(async () => {
    const states = Object.entries(await statesOf(cluster, s, leaving));
    expect({ seed, waiting: states.filter(([, state]) => state === 'kept') }).toEqual({ seed, waiting: [] });
  }, 90_000);
  const sheltered = groups.flatMap(({ container, precious }) => (precious ? [container, precious] : []));
  const unprotected = groups.flatMap(({ container, contents, precious }) => (precious ? [] : [container, ...contents]));
  const expectRightStates = async () =>
    expect({ seed, ...(await statesOf(cluster, s, [...sheltered, ...unprotected, ...residents])) }).toEqual({
      seed,
      ...all(sheltered, 'let go'),
      ...all(unprotected, 'deleted'),
      ...all(residents, 'kept'),
    });
  await expectRightStates();
  expect({ seed, optOutsNeverPlayed: late.length }).toEqual({ seed, optOutsNeverPlayed: 0 });

  await eventually(async () => {
    const from = proxy.requests.length;
    await sleep(3000);
    const written = proxy.requests.slice(from).filter(({ isWrite, url }) => isWrite && !url.includes('/leases'));
    expect({ seed, written: written.map(({ method, url }) => `${method} ${url}`) }).toEqual({ seed, written: [] });
  }, 30_000);
  await expectRightStates();
  for (const target of residents) expect({ seed, ...(await api.get(target)).data }).toEqual({ seed, ...target.data });
  expect({ seed, exitCode: run.exitCode }).toEqual({ seed, exitCode: null });
}

// One test, because the others in this file count the server's requests and must not overlap with it.
test('random prunes under failed reads, late opt-outs and a webhook lose nothing protected, and come to rest', async () => {
  const plays = await Promise.allSettled([1, 2, 3].map(playPrune));
  const failures = plays.filter(({ status }) => status === 'rejected').map(({ reason }) => reason);
  if (failures.length > 0) throw new AggregateError(failures);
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
    let written = 0;
    const child = launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig, '--concurrency', '4']);
    proxy.intercept = ({ isWrite }) => void (isWrite && ++written === fatalWrite && child.kill('SIGKILL'));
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
