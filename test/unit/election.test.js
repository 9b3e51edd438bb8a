import { select } from '../../src/policy/selection.ts';
import { Election } from '../../src/state/election.ts';
import { range } from '../support/objects.js';
import { seededRandom } from '../support/random.js';

const vote = (id, revision, version, allowDowngrade = false) => ({
  id,
  revision,
  version,
  allowDowngrade,
  joinedAt: id,
});

test.each([
  ['the first vote', undefined, vote('1', 'a'), [vote('2', 'b')], 'claim'],
  ['a later vote', undefined, vote('2', 'b'), [vote('1', 'a')], 'standby'],
  ['a holder, however young', vote('', 'a'), vote('2', 'a'), [vote('1', 'b')], 'enforce'],
  ['anyone else while a holder lives', vote('', 'a'), vote('1', 'b'), [vote('2', 'a')], 'standby'],
  ['the oldest when no holder is left', vote('', 'a'), vote('1', 'b'), [vote('2', 'c')], 'claim'],
  [
    'once, which is the youngest',
    vote('', 'a'),
    { ...vote('0', 'b'), joinedAt: undefined },
    [vote('2', 'c')],
    'standby',
  ],
  ['a higher version', vote('', 'a', '1.9.0'), vote('2', 'b', '1.10.0'), [vote('1', 'a', '1.9.0')], 'claim'],
  ['a pre-release', vote('', 'a', '1.0.0'), vote('2', 'b', '1.0.0-rc.1'), [], 'create-only'],
  ['no version', vote('', 'a', '0.0.1'), vote('2', 'b'), [], 'create-only'],
  ['an allowed downgrade', vote('', 'a', '2.0.0'), vote('2', 'b', '1.0.0', true), [], 'claim'],
  [
    'a downgrade past a live higher one',
    vote('', 'a', '3.0.0'),
    vote('1', 'b', '1.0.0', true),
    [vote('2', 'c', '2.0.0')],
    'create-only',
  ],
])('%s', (_case, selected, self, others, role) => expect(select(selected, self, others).role).toBe(role));

const CHAOS_MS = 40_000;
const END_MS = 95_000;

/** Real elections over a simulated store and clock. The membership changes only before CHAOS_MS. */
async function simulate(seed) {
  const random = seededRandom(seed);
  const timeline = [];
  let now = 0;
  const at = (time, action) =>
    timeline.splice(timeline.findLastIndex((event) => event.time <= time) + 1, 0, { time, action });
  const store = { selection: undefined, stamp: 0, leases: new Map(), history: [] };
  const hasVersions = random.chance(0.5);
  const instances = range(2 + random.below(4)).map(join);

  function broadcast(deliver) {
    for (const instance of instances) {
      instance.heardAt = Math.max(
        instance.heardAt,
        instance.wakesAt,
        now + (random.chance(0.2) ? random.below(6000) : 5),
      );
      at(instance.heardAt, () => deliver(instance));
    }
  }

  function join(index) {
    const revision = random.below(3);
    const self = {
      id: `i${index}`,
      revision: `r${revision}`,
      version: hasVersions ? [undefined, '1.0.0', '2.0.0'][revision] : undefined,
      allowDowngrade: random.chance(0.5),
    };
    const instance = {
      self,
      known: { stamp: 0 },
      wakesAt: 0,
      heardAt: 0,
      diesAt: random.chance(0.35) ? random.below(CHAOS_MS) : Infinity,
    };
    const wait = (ms) =>
      new Promise((resolve) =>
        at(now + ms, function resume() {
          if (now < instance.wakesAt) at(instance.wakesAt, resume);
          else if (now < instance.diesAt) resolve();
        }),
      );
    async function call(effect) {
      await wait(random.below(200));
      const result = effect();
      await wait(random.below(200));
      if (random.chance(now < CHAOS_MS ? 0.15 : 0.03)) throw new Error('the reply was lost');
      return result;
    }
    const snapshot = () => ({ selection: store.selection, stamp: store.stamp });
    instance.learn = (state) => void (state.stamp > instance.known.stamp && (instance.known = state));
    const drop = (id) => store.leases.delete(id) && broadcast(({ election }) => election.members.drop(id));
    const offset = random.below(1e9);

    instance.election = new Election(
      {
        now: () => now + offset,
        selection: () => instance.known.selection,
        readSelection: async () => instance.learn(await call(snapshot)),
        listLeases: () => call(() => [...store.leases.values()]),
        removeLease: ({ id, stamp }) => call(() => store.leases.get(id)?.stamp === stamp && drop(id)),
        prepareClaim() {
          const expected = instance.known.stamp;
          return async (selection) => {
            const won = await call(() => {
              if (store.stamp !== expected) return undefined;
              Object.assign(store, { selection, stamp: expected + 1 }).history.push({ now, ...selection });
              const state = snapshot();
              broadcast((other) => other.learn(state));
              return state;
            });
            if (won) instance.learn(won);
            return won !== undefined;
          };
        },
        renew: (cast) =>
          call(() => {
            const record = {
              ...cast,
              joinedAt: store.leases.get(cast.id)?.joinedAt ?? `${1000 + Math.floor(now / 1000)}`,
              stamp: `${now}`,
              storage: {},
            };
            store.leases.set(cast.id, record);
            broadcast((other) => other !== instance && other.election.members.see(record));
            return record;
          }),
      },
      self,
    );

    if (random.chance(0.3)) at(random.below(CHAOS_MS - 20_000), () => (instance.wakesAt = now + random.below(20_000)));
    if (instance.diesAt < Infinity && random.chance(0.5)) at(instance.diesAt, () => drop(self.id));
    void (async () => {
      for (await wait(random.below(CHAOS_MS - 5000)); ; await wait(2000))
        instance.role = await instance.election.step().then(
          ({ role }) => role,
          () => instance.role,
        );
    })();
    return instance;
  }

  while (timeline[0]?.time < END_MS) {
    const { time, action } = timeline.shift();
    now = time;
    action();
    // This runs after every promise that the action has settled.
    await new Promise(process.nextTick);
  }
  return { ...store, alive: instances.filter(({ diesAt }) => diesAt === Infinity) };
}

test('in 1,000 schedules, a stable membership never alternates, and whoever may be selected ends up enforcing', async () => {
  let [enforced, contested] = [0, 0];
  for (const seed of range(1000)) {
    const { history, selection, alive } = await simulate(seed);
    const stable = history
      .slice(
        Math.max(
          0,
          history.findLastIndex(({ now }) => now < CHAOS_MS),
        ),
      )
      .map(({ revision }) => revision);
    expect([seed, stable]).toEqual([seed, [...new Set(stable)]]);

    const rank = (item) => parseInt(item?.version ?? '0');
    const top = Math.max(...alive.map(({ self }) => rank(self)));
    const mayBeSelected = alive.some(
      ({ self }) => rank(self) === top && (top >= rank(selection) || self.allowDowngrade),
    );
    const enforcing = alive.filter(({ role }) => role === 'enforce').map(({ self }) => self.revision);
    expect([seed, [...new Set(enforcing)]]).toEqual([seed, mayBeSelected ? [selection.revision] : []]);
    enforced += Number(mayBeSelected);
    contested += Number(history.length > 1);
  }
  expect([enforced > 500, contested > 250]).toEqual([true, true]);
});
