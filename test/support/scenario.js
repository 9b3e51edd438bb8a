import { gunzipSync } from 'node:zlib';
import { startControlPlane } from './control-plane.js';
import { namespace, object, objectsIn } from './objects.js';
import { mispredicted } from './outcomes.js';
import { applyPrinted } from './printed.js';
import { kubeEnsure, launchRun, settings, writeFiles } from './product.js';
import { startProxy } from './proxy.js';

/** A control plane for the tests of one file or `describe`. What a test starts through it is stopped at the end. */
export function useCluster(options) {
  const cluster = {};
  let started = [];
  let count = 0;
  const stopStarted = () => Promise.all(started.splice(0).map((thing) => thing.stop()));
  beforeAll(async () => void Object.assign(cluster, await startControlPlane(options)));
  afterAll(async () => {
    await stopStarted();
    await cluster.stop?.();
  });
  if (!options?.concurrent) afterEach(stopStarted);

  return Object.assign(cluster, {
    isConcurrent: options?.concurrent,
    track: (thing) => (started.push(thing), thing),
    proxy: async (proxyOptions) => cluster.track(await startProxy(cluster, proxyOptions)),
    async scenario(name = `s${++count}`) {
      await cluster.api.create(namespace(name));
      return createScenario(cluster, name);
    },
  });
}

/** A bundle with a name and a namespace of its own. */
export function createScenario(cluster, name) {
  const folder = writeFiles({});
  // Tests that run side by side must not count each other's requests.
  const client = cluster.isConcurrent ? cluster.newClient() : cluster;
  const recordRequests = (flags) => (flags.includes('--kubeconfig') ? cluster : client).recordRequests();
  const command = (words, flags) =>
    kubeEnsure([...words, '--kubeconfig', client.kubeconfig, '--deadline', '60s', '-o', 'json', ...flags]);
  const head = object('v1', 'ConfigMap', `kube-ensure-${name}`, { metadata: { namespace: 'kube-ensure' } });

  const scenario = {
    name,
    folder,
    head,
    kubeconfig: client.kubeconfig,
    recordRequests: () => client.recordRequests(),
    label: `bundle.kube-ensure.io/${name}`,
    ...objectsIn(name),
    ship: (objects, rest, into = folder) => writeFiles({ 'bundle.yaml': [settings(name, rest), ...objects] }, into),
    plan: (...flags) => command(['plan', folder], flags),
    onceAlone: (...flags) => command(['once', folder], flags),
    status: (...flags) => command(['status', '--name', name], flags),
    remove: (...flags) => command(['remove', '--name', name], flags),

    /** `once`, after a `plan` that must store nothing and predict every outcome. */
    async once(...flags) {
      const requests = await recordRequests(flags);
      const plan = await scenario.plan(...flags);
      expect((await requests()).filter(({ isRead, dryRun }) => !isRead && !dryRun)).toEqual([]);
      const result = await scenario.onceAlone(...flags);
      expect(mispredicted(plan.report?.objects, result.report?.objects)).toEqual([]);
      return Object.assign(result, { plan });
    },

    async install(objects, ...flags) {
      scenario.ship(objects);
      const result = await scenario.once(...flags);
      expect({ code: result.code, errors: result.logs.filter(({ level }) => level === 'error') }).toEqual({
        code: 0,
        errors: [],
      });
      return result;
    },

    /** Another `once` finds nothing to do, and by the server's own log sends neither a write nor a dry run. */
    async expectAtRest(...flags) {
      const requests = await recordRequests(flags);
      const result = await scenario.onceAlone(...flags);
      expect((await requests()).filter(({ isRead }) => !isRead)).toEqual([]);
      expect(result.code).toBe(0);
      return result;
    },

    async run(flags = [], { from = folder, kubeconfig = client.kubeconfig, ...options } = {}) {
      return cluster.track(await launchRun([from, '--kubeconfig', kubeconfig, ...flags], options));
    },

    /** Applies what `rbac` prints, and gives the flags for acting with those rights alone. */
    async grant(...flags) {
      await applyPrinted(cluster, [
        'rbac',
        folder,
        '--service-account',
        `${name}/keeper`,
        '--create-namespace',
        ...flags,
      ]);
      return ['--as', `system:serviceaccount:${name}:keeper`];
    },

    async inventory() {
      const live = await cluster.api.get(head);
      const parts = live.data.shards
        ? await Promise.all(
            live.data.shards
              .split(',')
              .map((shard) => cluster.api.get({ ...head, metadata: { ...head.metadata, name: shard } })),
          )
        : [live];
      const bytes = Buffer.concat(parts.map(({ binaryData }) => Buffer.from(binaryData['objects.json.gz'], 'base64')));
      const changes = live.binaryData?.['changes.json.gz'];
      const keyOf = ({ apiVersion, kind, namespace, name }) =>
        `${[kind, ...apiVersion.split('/').slice(0, -1)].join('.')}/${namespace}/${name}`;
      const entries = new Map();
      for (const item of [bytes, ...(changes ? [Buffer.from(changes, 'base64')] : [])].flatMap((all) =>
        JSON.parse(gunzipSync(all)),
      ))
        if (typeof item === 'string') entries.delete(item);
        else entries.set(keyOf(item), item);
      return { ...live.data, entries: [...entries.values()] };
    },

    /** The ConfigMaps that hold the stored manifests. */
    async storedManifests() {
      const all = await cluster.api.list(head, `labelSelector=kube-ensure.io/bundle=${name}`);
      return all.filter(({ metadata }) => metadata.name.includes('.manifests-'));
    },

    leases: () =>
      cluster.api.list(
        { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { namespace: 'kube-ensure' } },
        `labelSelector=kube-ensure.io/bundle=${name}`,
      ),

    /** `Reason name` of each Event from kube-ensure. The API server records some of its own, as about a Service's IP. */
    async events(where = name) {
      const kind = { apiVersion: 'v1', kind: 'Event', metadata: { namespace: where } };
      const events = await cluster.api.list(kind, 'fieldSelector=source=kube-ensure');
      return events.map(({ reason, involvedObject }) => `${reason} ${involvedObject.name}`).sort();
    },

    configMapNames: async () => (await cluster.api.list(scenario.configMap(''))).map(({ metadata }) => metadata.name),
  };
  return scenario;
}
