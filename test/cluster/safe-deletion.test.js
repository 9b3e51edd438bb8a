import { all, CONTAINERS, deletes, fileForEach, idOf, reads, statesOf, writes } from '../support/deletion.js';
import { directed, IGNORE, mandatory, objectsIn, SWITCH, widgetCrd, withMetadata } from '../support/objects.js';
import { mispredicted } from '../support/outcomes.js';
import { eventually, sleep } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true, audit: false });
const optOut = (target) => cluster.api.annotate(target, { [SWITCH]: 'false' });
const states = (s, targets) => statesOf(cluster, s, targets);
const mapOf = (table, build) => Object.entries(table).map(([name, row]) => build(name, row));
const outcomesLogged = (run, { kind, metadata }) =>
  run
    .logs()
    .filter(({ object }) => object?.kind === kind && object.name === metadata.name)
    .map(({ outcome }) => outcome);
const RUN_FLAGS = ['--interval', '1s', '--log-level', 'debug'];

async function install(s, objects, ...flags) {
  s.ship(objects);
  const { code, logs } = await s.onceAlone(...flags);
  expect({ code, errors: logs.filter(({ level }) => level === 'error') }).toEqual({ code: 0, errors: [] });
}

/** `once` of a new release, which `plan` must predict. */
async function upgrade(s, objects) {
  s.ship(objects);
  const plan = await s.plan('--allow-mass-prune');
  const result = await s.onceAlone('--allow-mass-prune');
  expect(mispredicted(plan.report.objects, result.report.objects)).toEqual([]);
  return result;
}

/** Both ways out of the cluster, for all but the ConfigMap `stays`. */
const RETIRE = {
  once: (s, ...flags) => (s.ship([s.configMap('stays')]), s.onceAlone('--allow-mass-prune', ...flags)),
  remove: (s, ...flags) => s.remove(...flags),
};
const COMMANDS = Object.keys(RETIRE);
const KINDS = Object.keys(CONTAINERS);
const pairs = (lefts, rights) => lefts.flatMap((left) => rights.map((right) => [left, right]));

const untilRetired = (s, targets) =>
  eventually(async () => {
    const now = await states(s, targets);
    expect(Object.values(now)).not.toContain('kept');
    return now;
  });

describe('a Namespace or CRD with prune: "true"', () => {
  async function withOptedOutContent(kind) {
    const s = await cluster.scenario();
    const { container, inside } = CONTAINERS[kind](s);
    const content = inside('theirs');
    await install(s, [s.configMap('stays'), container, content]);
    await optOut(content);
    return { s, container, content, both: [container, content] };
  }

  test.concurrent.each(pairs(KINDS, ['before', 'after']))(
    'stays in run when the file of the %s goes 4 s %s that of an opted-out object in it',
    async (kind, order) => {
      const { s, both } = await withOptedOutContent(kind);
      const files = fileForEach(s, [s.configMap('stays'), ...both]);
      const run = await (await s.run(RUN_FLAGS)).ready();
      const [first, second] = order === 'before' ? both : both.toReversed();
      files.delete(first);
      await eventually(() => expect(outcomesLogged(run, first)).toContain('deferred'));
      await sleep(4000);
      files.delete(second);
      expect(await untilRetired(s, both)).toEqual(all(both, 'let go'));
      await run.stop();
    },
  );

  test.concurrent.each([
    ['Namespace', 1, 500],
    ['Namespace', 3, 403],
    ['CRD', 1, 500],
  ])('stays in run when an opted-out object in the %s has %i reads fail with %i', async (kind, count, status) => {
    const { s, content, both } = await withOptedOutContent(kind);
    const proxy = await cluster.proxy();
    const run = await (await s.run(RUN_FLAGS, { kubeconfig: proxy.kubeconfig })).ready();
    s.ship([s.configMap('stays')]);
    await eventually(() => expect(outcomesLogged(run, content)).toContain('deferred'));
    let failed = 0;
    proxy.intercept = (request) => (reads(request, content) && failed < count ? (failed++, { status }) : undefined);
    expect({ ...(await untilRetired(s, both)), failed }).toEqual({ ...all(both, 'let go'), failed: count });
    await run.stop();
  });

  test.concurrent.each(pairs(COMMANDS, KINDS))(
    'waits in %s while an object in the %s cannot be read',
    async (command, kind) => {
      const { s, container, content, both } = await withOptedOutContent(kind);
      const proxy = await cluster.proxy();
      proxy.intercept = (request) => (reads(request, content) ? { status: 403 } : undefined);
      const blind = await RETIRE[command](s, '--kubeconfig', proxy.kubeconfig);
      expect({ code: blind.code, ...(await states(s, both)) }).toEqual({ code: 1, ...all(both, 'kept') });
      expect(blind.of(container.metadata.name).reason).toContain('theirs');

      expect(await RETIRE[command](s)).toMatchObject({ code: 0, outcomes: all(both, 'orphaned') });
      expect(await states(s, both)).toEqual(all(both, 'let go'));
    },
  );

  test.concurrent.each(pairs(COMMANDS, KINDS))(
    'stays in %s when an object in the %s is opted out just before its deletion',
    async (command, kind) => {
      const s = await cluster.scenario();
      const { container, inside } = CONTAINERS[kind](s);
      const content = inside('theirs');
      const both = [container, content];
      await install(s, [s.configMap('stays'), ...both]);
      const proxy = await cluster.proxy();
      proxy.before(
        (request) => deletes(request, content),
        () => optOut(content),
      );
      const { outcomes } = await RETIRE[command](s, '--kubeconfig', proxy.kubeconfig);
      expect(await states(s, both)).toEqual(all(both, 'let go'));
      expect(outcomes).toMatchObject(all(both, 'orphaned'));
    },
  );

  test.concurrent.each(KINDS)('stays when an earlier release orphaned an object in the %s', async (kind) => {
    const { s, container, content, both } = await withOptedOutContent(kind);
    expect((await upgrade(s, [s.configMap('stays'), container])).outcomes[idOf(content)]).toBe('orphaned');
    await upgrade(s, [s.configMap('stays')]);
    expect(await states(s, both)).toEqual(all(both, 'let go'));
  });

  test.concurrent.each(COMMANDS)('is orphaned by %s along with whatever is orphaned in it', async (command) => {
    const s = await cluster.scenario();
    const { api } = cluster;
    const ORPHANS = {
      claim: { build: (inner, name) => inner.claim(name) },
      database: { build: (inner, name) => inner.statefulSet(name, deletesClaims(inner)) },
      'helm-keep': { act: (target) => api.annotate(target, { 'helm.sh/resource-policy': 'keep' }) },
      'no-switch': { act: (target) => api.annotate(target, { [SWITCH]: null }) },
      unlabelled: { act: (target) => api.patch(target, { metadata: { labels: { [s.label]: null } } }) },
      'made-anew': { act: (target) => api.delete(target).then(() => api.create(target)) },
    };
    const inNamespace = (name, { build = (inner) => inner.configMap(name), act }) => ({
      container: CONTAINERS.Namespace(s, name).container,
      content: build(objectsIn(`${s.name}-${name}`), name),
      act,
    });
    const cases = mapOf(ORPHANS, inNamespace);
    const orphans = cases.flatMap(({ container, content }) => [container, content]);
    const marked = inNamespace('marked', { build: (inner, name) => directed(inner.claim(name), { prune: 'true' }) });
    const pruned = [marked.container, marked.content];
    await install(s, [s.configMap('stays'), ...orphans, ...pruned]);
    for (const { content, act } of cases) await act?.(content);

    const { code, outcomes } = await RETIRE[command](s);
    expect(await states(s, [...orphans, ...pruned])).toEqual({ ...all(orphans, 'let go'), ...all(pruned, 'deleted') });
    expect({ code, ...outcomes }).toMatchObject({ code: 0, ...all(orphans, 'orphaned'), ...all(pruned, 'pruned') });
  });
});

describe('what a pod template refers to', () => {
  const container = (rest) => ({ name: 'main', image: 'app:1', ...rest });
  const podSpec = (rest) => ({ containers: [container()], ...rest });
  const volume = (source) => ({ volumes: [{ name: 'files', ...source }] });
  const env = (valueFrom) => ({ containers: [container({ env: [{ name: 'A', valueFrom }] })] });
  const envFrom = (source) => ({ containers: [container({ envFrom: [source] })] });
  const REFERENCES = {
    'map-volume': ['ConfigMap', (name) => volume({ configMap: { name } })],
    'map-projected': ['ConfigMap', (name) => volume({ projected: { sources: [{ configMap: { name } }] } })],
    'map-env': ['ConfigMap', (name) => env({ configMapKeyRef: { name, key: 'key' } })],
    'map-env-from': ['ConfigMap', (name) => envFrom({ configMapRef: { name } })],
    'map-init': [
      'ConfigMap',
      (name) => ({ initContainers: [container({ name: 'init', envFrom: [{ configMapRef: { name } }] })] }),
    ],
    'secret-volume': ['Secret', (name) => volume({ secret: { secretName: name } })],
    'secret-projected': ['Secret', (name) => volume({ projected: { sources: [{ secret: { name } }] } })],
    'secret-env': ['Secret', (name) => env({ secretKeyRef: { name, key: 'key' } })],
    'secret-env-from': ['Secret', (name) => envFrom({ secretRef: { name } })],
    'secret-pull': ['Secret', (name) => ({ imagePullSecrets: [{ name }] })],
    'secret-csi': ['Secret', (name) => volume({ csi: { driver: 'kube.test', nodePublishSecretRef: { name } } })],
    'secret-azure': ['Secret', (name) => volume({ azureFile: { secretName: name, shareName: 'share' } })],
    'secret-flex': ['Secret', (name) => volume({ flexVolume: { driver: 'kube.test/flex', secretRef: { name } } })],
    account: ['ServiceAccount', (name) => ({ serviceAccountName: name })],
    'account-alias': ['ServiceAccount', (name) => ({ serviceAccount: name })],
  };

  const template = (name, spec) => ({ metadata: { labels: { app: name } }, spec });
  const jobSpec = (name, spec) => ({ template: template(name, { ...spec, restartPolicy: 'Never' }) });
  const appsKind = (kind) => (s, name, spec) =>
    s.make('apps/v1', kind, name, {
      spec: { selector: { matchLabels: { app: name } }, template: template(name, spec) },
    });
  const WORKLOADS = {
    deployment: appsKind('Deployment'),
    'stateful-set': appsKind('StatefulSet'),
    'daemon-set': appsKind('DaemonSet'),
    'replica-set': appsKind('ReplicaSet'),
    controller: (s, name, spec) =>
      s.make('v1', 'ReplicationController', name, { spec: { template: template(name, spec) } }),
    job: (s, name, spec) => s.make('batch/v1', 'Job', name, { spec: jobSpec(name, spec) }),
    'cron-job': (s, name, spec) =>
      s.make('batch/v1', 'CronJob', name, { spec: { schedule: '@daily', jobTemplate: { spec: jobSpec(name, spec) } } }),
    'pod-template': (s, name, spec) => s.make('v1', 'PodTemplate', name, { template: template(name, spec) }),
    pod: (s, name, spec) => s.make('v1', 'Pod', name, { spec }),
  };

  /** A workload and the object that it uses, whose name ends in a hash as kustomize's do. */
  function usage(s, name, hash, [kind, refer] = REFERENCES['map-volume'], build = WORKLOADS.deployment) {
    const used = s.make('v1', kind, `${name}-${hash}`);
    return { used, user: build(s, `user-of-${name}`, podSpec(refer(used.metadata.name))) };
  }
  const objectsOf = (usages) => usages.flatMap(({ used, user }) => [used, user]);

  async function expectDeferred(s, result, usages) {
    const used = usages.map((item) => item.used);
    expect(await states(s, used)).toEqual(all(used, 'kept'));
    expect({ code: result.code, ...result.outcomes }).toMatchObject({ code: 0, ...all(used, 'deferred') });
    for (const item of usages) expect(result.of(item.used.metadata.name).reason).toContain(item.user.metadata.name);
  }

  test.concurrent('stays, however it is referred to, until the opted-out Deployment follows the bundle', async () => {
    const s = await cluster.scenario();
    const release = (hash) => mapOf(REFERENCES, (name, reference) => usage(s, name, hash, reference));
    const old = release('abc');
    await install(s, objectsOf(old));
    for (const { user } of old) await optOut(user);
    await expectDeferred(s, await upgrade(s, objectsOf(release('def'))), old);

    for (const { user } of old) await cluster.api.annotate(user, { [SWITCH]: 'true' });
    expect((await s.onceAlone('--allow-mass-prune')).code).toBe(0);
    const used = old.map((item) => item.used);
    expect(await states(s, used)).toEqual(all(used, 'deleted'));
  });

  test.concurrent('stays for every kind of workload', async () => {
    const s = await cluster.scenario();
    const release = (hash) => mapOf(WORKLOADS, (name, build) => usage(s, name, hash, undefined, build));
    const old = release('abc');
    await install(s, objectsOf(old));
    for (const { user } of old) await optOut(user);
    await expectDeferred(s, await upgrade(s, objectsOf(release('def'))), old);
  });

  test.concurrent("stays when the operator has taken over the workload's volumes", async () => {
    const s = await cluster.scenario();
    const release = (hash) => [usage(s, 'ignored', hash)];
    const old = release('abc');
    await install(s, objectsOf(old));
    await cluster.api.annotate(old[0].user, { [IGNORE]: '/spec/template/spec/volumes' });
    await expectDeferred(s, await upgrade(s, objectsOf(release('def'))), old);
  });

  test.concurrent.each(COMMANDS)('stays when %s orphans the workload, and the next time too', async (command) => {
    const s = await cluster.scenario();
    const { used, user } = usage(s, 'config', 'abc');
    await install(s, [s.configMap('stays'), used, user]);
    await optOut(user);
    const result = await RETIRE[command](s);
    expect(await states(s, [used, user])).not.toMatchObject(all([used], 'deleted'));
    expect(result.of(used.metadata.name).reason).toContain(user.metadata.name);
    await RETIRE[command](s);
    expect(await states(s, [used, user])).not.toMatchObject(all([used], 'deleted'));
  });

  test.concurrent('goes when its user follows the bundle, or when only its name is the same', async () => {
    const s = await cluster.scenario();
    const elsewhere = await cluster.scenario();
    const release = (hash) => {
      const [plain, forced, theirs] = ['plain', 'forced', 'theirs'].map((name) => usage(s, name, hash));
      const namesakes = [s.secret(`theirs-${hash}`), elsewhere.configMap(`theirs-${hash}`)];
      return {
        users: [plain.user, mandatory(forced.user), theirs.user],
        unused: [plain.used, forced.used, ...namesakes],
        used: theirs.used,
      };
    };
    const [old, next] = ['abc', 'def'].map(release);
    await install(s, Object.values(old).flat());
    for (const user of old.users.slice(1)) await optOut(user);
    expect((await upgrade(s, Object.values(next).flat())).code).toBe(0);
    expect(await states(s, old.unused)).toEqual(all(old.unused, 'deleted'));
    expect(await states(s, [old.used])).toEqual(all([old.used], 'kept'));
  });
});

function deletesClaims(s, whenDeleted = 'Delete') {
  return {
    persistentVolumeClaimRetentionPolicy: { whenDeleted },
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: s.claim('data').spec }],
  };
}

test.concurrent.each(COMMANDS)(
  '%s deletes a StatefulSet that takes its claims along only if marked',
  async (command) => {
    const s = await cluster.scenario();
    const changed = s.statefulSet('changed', { ...deletesClaims(s), persistentVolumeClaimRetentionPolicy: undefined });
    const orphans = [s.statefulSet('declared', deletesClaims(s)), changed];
    const pruned = [
      directed(s.statefulSet('marked', deletesClaims(s)), { prune: 'true' }),
      s.statefulSet('retains', deletesClaims(s, 'Retain')),
    ];
    await install(s, [s.configMap('stays'), ...orphans, ...pruned]);
    await cluster.api.patch(changed, { spec: deletesClaims(s) }, { manager: 'database-operator' });

    const { code, outcomes } = await RETIRE[command](s);
    expect(await states(s, [...orphans, ...pruned])).toEqual({ ...all(orphans, 'let go'), ...all(pruned, 'deleted') });
    expect({ code, ...outcomes }).toMatchObject({ code: 0, ...all(orphans, 'orphaned'), ...all(pruned, 'pruned') });
  },
);

describe("another tool's mark to keep an object", () => {
  const ARGO = 'argocd.argoproj.io/sync-options';
  const FLUX = 'kustomize.toolkit.fluxcd.io/prune';
  const KEEP = {
    helm: { annotations: { 'helm.sh/resource-policy': 'keep' } },
    argo: { annotations: { [ARGO]: 'Prune=false' } },
    'argo-list': { annotations: { [ARGO]: 'ServerSideApply=true, Prune=false' } },
    flux: { annotations: { [FLUX]: 'disabled' } },
    'flux-label': { labels: { [FLUX]: 'disabled' } },
    'cli-utils': { annotations: { 'cli-utils.sigs.k8s.io/on-remove': 'keep' } },
  };
  const OTHER = {
    'argo-other': { annotations: { [ARGO]: 'ServerSideApply=true,Validate=false' } },
    'flux-enabled': { annotations: { [FLUX]: 'enabled' } },
  };

  test.concurrent.each(pairs(COMMANDS, ['manifest', 'live object']))(
    'makes %s orphan it when the %s has the mark',
    async (command, where) => {
      const s = await cluster.scenario();
      const build = (name, marks) => withMetadata(s.configMap(name), where === 'manifest' ? marks : {});
      const [orphans, pruned] = [mapOf(KEEP, build), mapOf(OTHER, build)];
      await install(s, [s.configMap('stays'), ...orphans, ...pruned]);
      if (where === 'live object')
        await Promise.all(
          mapOf({ ...KEEP, ...OTHER }, (name, metadata) => cluster.api.patch(s.configMap(name), { metadata })),
        );

      const { code, outcomes } = await RETIRE[command](s);
      expect(await states(s, [...orphans, ...pruned])).toEqual({
        ...all(orphans, 'let go'),
        ...all(pruned, 'deleted'),
      });
      expect({ code, ...outcomes }).toMatchObject({ code: 0, ...all(orphans, 'orphaned'), ...all(pruned, 'pruned') });
    },
  );

  test.concurrent('keeps an --owner reference off it, as off a StatefulSet that takes its claims along', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(s.configMap('owner'));
    const objects = [
      s.configMap('plain'),
      s.statefulSet('database', deletesClaims(s)),
      ...mapOf(KEEP, (name, marks) => withMetadata(s.configMap(name), marks)),
    ];
    await install(s, objects, '--owner', `ConfigMap/${s.name}/owner`);
    const lives = await Promise.all(objects.map((target) => cluster.api.get(target)));
    expect(lives.filter(({ metadata }) => metadata.ownerReferences).map(idOf)).toEqual(['ConfigMap/plain']);
  });
});

describe('an operator and a custom resource that it must finalize', () => {
  async function installOperator() {
    const s = await cluster.scenario();
    const widget = s.make(`${s.name}.kube.test/v1`, 'Widget', 'w', { metadata: { finalizers: ['kube.test/cleanup'] } });
    const operator = [
      s.deployment('operator'),
      s.make('v1', 'ServiceAccount', 'operator'),
      s.role('operator'),
      s.make('rbac.authorization.k8s.io/v1', 'RoleBinding', 'operator', {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'operator' },
        subjects: [{ kind: 'ServiceAccount', name: 'operator', namespace: s.name }],
      }),
    ];
    await install(s, [s.configMap('stays'), widgetCrd(`${s.name}.kube.test`), widget, ...operator]);
    return { s, widget, operator, finalize: () => cluster.api.patch(widget, { metadata: { finalizers: null } }) };
  }

  test.concurrent('remove deletes the operator only once the resource is gone', async () => {
    const { s, widget, operator, finalize } = await installOperator();
    const removing = s.remove();
    await eventually(async () => expect((await cluster.api.get(widget)).metadata.deletionTimestamp).toBeDefined());
    await sleep(1500);
    expect(await states(s, operator)).toEqual(all(operator, 'kept'));
    await finalize();
    expect(await removing).toMatchObject({ code: 0, outcomes: all([widget, ...operator], 'pruned') });
    expect(await states(s, operator)).toEqual(all(operator, 'deleted'));
  });

  test.concurrent('remove holds the operator for as long as the resource does not go', async () => {
    const { s, operator, finalize } = await installOperator();
    // The second time, the resource is terminating from the start.
    for (const attempt of [1, 2]) {
      const { code, outcomes, of } = await s.remove('--deadline', '8s');
      expect({ attempt, code, ...(await states(s, operator)) }).toEqual({ attempt, code: 1, ...all(operator, 'kept') });
      expect(outcomes).toMatchObject(all(operator, 'held'));
      expect(of('operator').reason).toContain('Widget');
    }
    await finalize();
    expect(await s.remove()).toMatchObject({ code: 0, outcomes: all(operator, 'pruned') });
    expect(await cluster.api.get(s.head)).toBeUndefined();
  });

  test.concurrent('a release that drops both leaves the operator until the resource is gone', async () => {
    const { s, widget, operator, finalize } = await installOperator();
    await RETIRE.once(s, '--deadline', '8s');
    expect(await states(s, [widget, ...operator])).toEqual({ ...all([widget], 'deleted'), ...all(operator, 'kept') });
    await finalize();
    expect(await RETIRE.once(s)).toMatchObject({ code: 0, outcomes: all(operator, 'pruned') });
  });
});

test.concurrent('run prunes nothing while the server rejects the names of a CRD in the release', async () => {
  const s = await cluster.scenario();
  const crd = widgetCrd(`${s.name}.kube.test`);
  const clashing = withMetadata(
    widgetCrd(`${s.name}.kube.test`, undefined, undefined, { names: { kind: 'Widget', plural: 'gadgets' } }),
    { name: `gadgets.${s.name}.kube.test` },
  );
  const old = s.configMap('old');
  s.ship([crd, old]);
  const run = await (await s.run(RUN_FLAGS)).ready();
  s.ship([crd, clashing]);
  await eventually(() => expect(outcomesLogged(run, old).at(-1)).toMatch(/held|pruned/));
  // Some more passes, any of which could forget the failure.
  await sleep(3000);
  expect({ ...(await states(s, [old])), crd: outcomesLogged(run, clashing).at(-1) }).toEqual({
    'ConfigMap/old': 'kept',
    crd: 'failed',
  });

  s.ship([crd]);
  expect(await untilRetired(s, [old])).toEqual(all([old], 'deleted'));
  await run.stop();
});

describe('once during remove leaves no object outside an inventory', () => {
  const NAMES = ['a', 'b'];

  async function installed() {
    const s = await cluster.scenario();
    await install(
      s,
      NAMES.map((name) => s.configMap(name)),
    );
    return s;
  }

  const labelled = async (s) =>
    (await cluster.api.list(s.configMap(''), `labelSelector=${s.label}`)).map(({ metadata }) => metadata.name);

  async function expectInventoried(s) {
    const entries = (await cluster.api.get(s.head)) ? (await s.inventory()).entries : [];
    const strays = (await labelled(s)).filter((name) => !entries.some((entry) => entry.name === name));
    expect({ strays }).toEqual({ strays: [] });
  }

  const hasDeletedAll = (s, proxy) =>
    NAMES.every((name) => proxy.requests.some((request) => deletes(request, s.configMap(name))));
  const MOMENTS = {
    'first request for the inventory after the last deletion': (s, proxy, request) =>
      hasDeletedAll(s, proxy) && (reads(request, s.head) || writes(request, s.head)),
    'deletion of the inventory': (s, _proxy, request) => deletes(request, s.head),
  };

  test.concurrent.each(Object.keys(MOMENTS))('when it runs just before the %s', async (moment) => {
    const s = await installed();
    const proxy = await cluster.proxy();
    let once;
    proxy.before(
      (request) => MOMENTS[moment](s, proxy, request),
      async () => (once = { code: (await s.onceAlone('--deadline', '8s')).code, left: await labelled(s) }),
    );
    const remove = { code: (await s.remove('--kubeconfig', proxy.kubeconfig)).code, left: await labelled(s) };

    await expectInventoried(s);
    expect({ once: once.code === 0 }).toEqual({ once: once.left.length === NAMES.length });
    expect({ remove: remove.code === 0 }).toEqual({ remove: remove.left.length === 0 });
  });

  test.concurrent('when it has read the inventory, and creates its objects after remove has ended', async () => {
    const s = await installed();
    const [removeProxy, onceProxy] = [await cluster.proxy(), await cluster.proxy()];
    let applying;
    const removing = s.remove('--kubeconfig', removeProxy.kubeconfig);
    removeProxy.before(
      (request) => deletes(request, s.head),
      () =>
        new Promise((goOn) => {
          onceProxy.intercept = async ({ isWrite, url }) => {
            if (!isWrite || !url.includes(`/namespaces/${s.name}/configmaps`)) return;
            goOn();
            await removing;
          };
          applying = s.onceAlone('--kubeconfig', onceProxy.kubeconfig, '--deadline', '15s').finally(goOn);
        }),
    );
    await removing;
    const { code } = await applying;

    await expectInventoried(s);
    if (code === 0) expect(await labelled(s)).toEqual(NAMES);
  });
});

describe('what a staying object needs', () => {
  const userOf = (s, spec) => {
    const web = s.deployment('web');
    Object.assign(web.spec.template.spec, spec);
    return web;
  };
  const mounting = (s) => userOf(s, { volumes: [{ name: 'config', configMap: { name: 'config' } }] });

  test.concurrent("stays in run when its file goes 4 s before its opted-out user's", async () => {
    const s = await cluster.scenario();
    const [config, web] = [s.configMap('config'), mounting(s)];
    const files = fileForEach(s, [s.configMap('stays'), config, web]);
    await (await s.run(RUN_FLAGS)).ready();
    await optOut(web);
    files.delete(config);
    await sleep(4000);
    files.delete(web);
    await untilRetired(s, [web]);
    expect(await states(s, [config, web])).toEqual({ 'ConfigMap/config': 'kept', 'Deployment/web': 'let go' });
  });

  test.concurrent.each([
    ['read', reads],
    ['orphaned', writes],
  ])('stays while its opted-out user cannot be %s', async (_verb, matches) => {
    const s = await cluster.scenario();
    const [config, web] = [s.configMap('config'), mounting(s)];
    await install(s, [s.configMap('stays'), config, web]);
    await optOut(web);
    const proxy = await cluster.proxy();
    proxy.intercept = (request) => matches(request, web) && { status: 403 };
    expect((await RETIRE.once(s, '--kubeconfig', proxy.kubeconfig)).code).toBe(1);
    expect(await states(s, [config])).toEqual(all([config], 'kept'));
  });

  test.concurrent("stays with what it needs in turn, as a ServiceAccount's pull Secret", async () => {
    const s = await cluster.scenario();
    const needed = [s.make('v1', 'ServiceAccount', 'app', { imagePullSecrets: [{ name: 'pull' }] }), s.secret('pull')];
    await install(s, [userOf(s, { serviceAccountName: 'app' }), ...needed]);
    await optOut(userOf(s));
    expect((await upgrade(s, [userOf(s)])).outcomes).toMatchObject(all(needed, 'deferred'));
  });

  test.concurrent.each(['stays in', 'leaves'])('stays while it owns a claim that %s the bundle', async (fate) => {
    const s = await cluster.scenario();
    const [owner, claim] = [s.deployment('owner'), s.claim('data')];
    await install(s, [s.configMap('stays'), owner, claim]);
    const { apiVersion, kind, metadata } = await cluster.api.get(owner);
    await cluster.api.patch(claim, {
      metadata: { ownerReferences: [{ apiVersion, kind, name: 'owner', uid: metadata.uid }] },
    });
    const result = await upgrade(s, [s.configMap('stays'), ...(fate === 'leaves' ? [] : [claim])]);
    expect(result.of('owner')).toMatchObject({ outcome: 'deferred', reason: expect.stringContaining('/data') });
  });

  test.concurrent(
    "stays if it is a Namespace with a StatefulSet's claim, or with a controller's marked object",
    async () => {
      const s = await cluster.scenario();
      const [first, second] = ['first', 'second'].map((suffix) => CONTAINERS.Namespace(s, suffix));
      const containers = [first.container, second.container];
      await install(s, [s.configMap('stays'), ...containers]);
      await cluster.api.create(objectsIn(first.container.metadata.name).claim('data-db-0'));
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name: 'p', uid: 'u', controller: true }];
      await cluster.api.create(
        withMetadata(directed(second.inside('marked'), { prune: 'false' }), { ownerReferences }),
      );
      expect((await upgrade(s, [s.configMap('stays')])).outcomes).toMatchObject(all(containers, 'orphaned'));
    },
  );

  test.concurrent(
    'stays if it is a CRD that serves no version in which to look, and neither gets an --owner',
    async () => {
      const s = await cluster.scenario();
      const containers = KINDS.map((kind) => CONTAINERS[kind](s).container);
      const crd = containers[1];
      crd.spec.versions[0].served = false;
      await install(s, [s.configMap('stays'), ...containers], '--owner', `Namespace/${s.name}`);
      for (const container of containers)
        expect((await cluster.api.get(container)).metadata.ownerReferences).toBeUndefined();
      expect(await upgrade(s, [s.configMap('stays')])).toMatchObject({ code: 0, outcomes: all([crd], 'orphaned') });
    },
  );
});
