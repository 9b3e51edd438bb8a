import assert from 'node:assert/strict';
import { sleep } from '../processes.js';
import { seededRandom } from '../random.js';
import { readView } from './checks.js';
import { checkEnd } from './end-checks.js';
import { startFleet } from './fleet.js';
import { measureFootprint } from './footprint.js';
import { mergedObjects } from './merged.js';
import { mutatedObjects } from './mutated.js';
import { overlaidObjects } from './overlaid.js';
import { pausedObjects } from './paused.js';
import { plainObjects } from './plain.js';
import { tenantCopies } from './tenants.js';
import { troubledObjects } from './troubled.js';
import { upheavalsOf } from './upheavals.js';

/** The odds of each upheaval in a round, in the order in which they come. The first three come before any fault. */
const ODDS = {
  resumes: 0.4,
  pauses: 0.25,
  resolutions: 0.5,
  'webhook hangs': 0.3,
  'changes of the Overlay': 0.25,
  releases: 0.5,
  kills: 0.35,
  'spells of network faults': 0.4,
  'etcd restores': 0.35,
  'etcd snapshots': 0.4,
  'API server restarts': 0.15,
};

/** The first rounds, so that even a short soak has every upheaval. The restore takes back a release and a resume. */
const OPENING = [
  ['pauses', 'releases', 'spells of network faults'],
  ['etcd snapshots', 'API server restarts'],
  ['resumes', 'webhook hangs', 'releases', 'kills'],
  ['resolutions', 'changes of the Overlay', 'etcd restores'],
];

/**
 * A part is a set of objects with what the operator does to them, and what must hold of them:
 *
 * - `manifests()` and `release()` are its share of the bundle, and `kept()` the objects, if those differ.
 * - `moves` and `upheavals` give something truthy if they took place.
 * - `expected` has all that is known of the cluster, so that a restore of etcd can take it back.
 * - `checkSafety` holds at every moment, and `checkConverged` after each round, when `remember` is called.
 * - `windDown` comes before the last release, and `checkEnd` after it.
 */
async function createParts(world, count) {
  const merged = Math.floor(count / 4);
  return [
    await plainObjects(world, 'soak', count - merged),
    mergedObjects(world, 'soak', merged),
    pausedObjects(world, 'soak', 3),
    await tenantCopies(world),
    await mutatedObjects(world),
    overlaidObjects(world, 'soak'),
    await troubledObjects(world, 'soak'),
  ];
}

/**
 * Instances keep a bundle while an operator, releases, crashes and faults interfere. It goes on for `durationMs`,
 * and until every kind of event has taken place. Gives the count of each.
 */
export async function soak(cluster, options) {
  const { seed, count, durationMs, roundMs, intervalMs, warmUpReleases = 0, onRound = () => {} } = options;
  const { api } = cluster;
  const random = seededRandom(seed);
  const started = [];
  let serial = 0;
  const track = (thing) => (started.push(thing), thing);
  const world = { cluster, api, random, intervalMs, track, serial: () => serial++, ship: () => fleet.ship() };
  let fleet;

  try {
    const parts = await createParts(world, count);
    fleet = await startFleet(world, 'soak', parts, 3);
    const { instances } = fleet;
    const moves = parts.flatMap((part) => Object.entries(part.moves));
    const upheavals = Object.assign(upheavalsOf(world, fleet), ...parts.map((part) => part.upheavals));
    const tally = Object.fromEntries([...Object.entries(upheavals), ...moves].map(([name]) => [name, 0]));
    const missing = () => Object.keys(tally).filter((name) => tally[name] === 0);
    const play = async (name, action) => (await action?.()) && (tally[name] += 1);

    function checkSafety(view) {
      for (const part of parts) part.checkSafety(view);
      fleet.checkAlive();
    }

    async function converge() {
      for (const { proxy } of instances) proxy.intercept = () => undefined;
      for (const deadline = performance.now() + 120_000; ; await sleep(200)) {
        const view = await readView(api);
        checkSafety(view);
        try {
          for (const part of parts) await part.checkConverged(view);
        } catch (error) {
          if (performance.now() > deadline) throw error;
          continue;
        }
        return parts.forEach((part) => part.remember(view));
      }
    }

    await converge();
    for (let done = 0; done < warmUpReleases; done += 1) await play('releases', upheavals.releases).then(converge);

    const startedAt = performance.now();
    const elapsed = () => performance.now() - startedAt;
    for (let round = 0; round < OPENING.length || elapsed() < durationMs || missing().length > 0; round += 1) {
      assert.ok(round < 20 || missing().length === 0, `there were no ${missing().join(', no ')}`);
      // There is something to resolve only once a release has met an edit.
      const isDue = (name) => tally.resolutions === 0 && ['resolutions', 'releases'].includes(name);
      const drawn = () =>
        Object.keys(ODDS).filter((name) => isDue(name) || (elapsed() < durationMs && random.chance(ODDS[name])));
      const played = [];
      for (const name of OPENING[round] ?? drawn()) if (await play(name, upheavals[name])) played.push(name);
      for (const end = performance.now() + roundMs; performance.now() < end; await sleep(20)) {
        // A move that has not taken place yet gets more turns.
        const due = moves.filter(([name]) => tally[name] === 0);
        await play(...random.pick(due.length > 0 && random.chance(0.3) ? due : moves));
        if (random.chance(0.03)) checkSafety(await readView(api));
      }
      await converge();
      onRound({ seconds: elapsed() / 1000, ...(await measureFootprint(api, fleet)) }, played, instances);
      // Only what is needed is kept, or the test's own memory would grow.
      for (const { run, proxy } of instances) {
        run.output.stderr = run.output.stderr.slice(-100_000);
        proxy.requests.length = 0;
      }
    }

    // A release in calm collects what faults kept others from deleting.
    for (const part of parts) part.release();
    for (const part of parts) await part.windDown?.();
    await fleet.ship();
    await converge();
    await checkEnd(world, fleet);
    const view = await readView(api);
    checkSafety(view);
    for (const part of parts) await part.checkConverged(view);
    return tally;
  } catch (error) {
    options.onFailure?.(fleet?.instances.map(({ run }) => run.output.stderr) ?? []);
    throw error;
  } finally {
    await Promise.all(started.map((thing) => thing.stop()));
  }
}
