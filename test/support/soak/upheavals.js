import assert from 'node:assert/strict';
import { objectsIn } from '../objects.js';
import { seededRandom } from '../random.js';

const MARK = objectsIn('default').configMap('backup-mark');

/** What happens to the instances and to the control plane. Each gives true if it took place. */
export function upheavalsOf({ cluster, api, random, serial, track }, { parts, instances, ship }) {
  const mark = async () => (await api.apply({ ...MARK, data: { key: String(serial()) } }, 'soak')).data.key;
  let backup;
  let controllers = cluster.startControllers('namespace');
  track({ stop: () => controllers.stop() });

  /** The controller manager's caches do not survive a restore, so it restarts with the API server. */
  async function restartControlPlane(restart) {
    await controllers.stop();
    await restart();
    controllers = cluster.startControllers('namespace');
    return true;
  }

  return {
    async releases() {
      for (const part of parts) part.release();
      await ship();
      return true;
    },
    async kills() {
      // The first instance is never killed, so that a leak would show in its samples.
      const instance = random.pick(instances.slice(1));
      await instance.stop();
      await instance.start();
      return true;
    },
    'spells of network faults'() {
      const { proxy } = random.pick(instances);
      const odds = seededRandom(random.below(1e9));
      proxy.intercept = () => odds.chance(0.3) && odds.pick([{ status: 500 }, { status: 429 }, 'reset', 'lose-reply']);
      if (random.chance(0.5)) proxy.blackHole();
      else proxy.cut();
      return true;
    },
    'API server restarts': () => restartControlPlane(() => cluster.kill().then(cluster.start)),
    async 'etcd snapshots'() {
      if (backup) return false;
      // etcd may answer a write before it is in its files. With one more write, the operator's last one is.
      await mark();
      backup = { restore: await cluster.backUpEtcd(), expected: structuredClone(parts.map((part) => part.expected)) };
      backup.lostMark = await mark();
      return true;
    },
    async 'etcd restores'() {
      if (!backup) return false;
      await restartControlPlane(backup.restore);
      assert.notEqual((await api.get(MARK))?.data.key, backup.lostMark, 'the restore took nothing back');
      // What the operator did goes back with etcd. The bundle stays at its present release.
      for (const [index, part] of parts.entries()) Object.assign(part.expected, backup.expected[index]);
      backup = undefined;
      return true;
    },
  };
}
