import path from 'node:path';
import {
  APF_SWITCH,
  directed,
  IGNORE,
  mandatory,
  object,
  priorityLevel,
  SWITCH,
  switchOf,
  validatingWebhook,
  withMetadata,
} from '../support/objects.js';
import { mispredicted } from '../support/outcomes.js';
import { eventually } from '../support/processes.js';
import { writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ concurrent: true });
const get = (target) => cluster.api.get(target);
const RBAC = 'rbac.authorization.k8s.io/v1';
const slug = (manager) => manager.toLowerCase().replace(/\W|_/g, '-');

/** Maps each object's name to what `pick` makes of its live state. */
const read = async (targets, pick) =>
  Object.fromEntries(await Promise.all(targets.map(async (item) => [item.metadata.name, pick(await get(item))])));
const each = (targets, value) => Object.fromEntries(targets.map(({ metadata }) => [metadata.name, value]));
const replicasOf = (targets) => read(targets, ({ spec }) => spec.replicas);

// The scenario's own `once` and `expectAtRest` read the whole server's log, which tests side by side share.
async function once(s, ...flags) {
  const result = await s.onceAlone(...flags);
  const errors = result.logs.filter(({ level }) => level === 'error');
  expect({ code: result.code, errors }).toEqual({ code: 0, errors: [] });
  return result;
}

function install(s, objects, ...flags) {
  s.ship(objects);
  return once(s, ...flags);
}

async function planAndOnce(s, ...flags) {
  const plan = await s.plan(...flags);
  const result = await once(s, ...flags);
  expect(mispredicted(plan.report.objects, result.report.objects)).toEqual([]);
  return { ...result, plan };
}

async function expectUntouched(s, targets, ...flags) {
  const versions = () => read(targets, ({ metadata }) => metadata.resourceVersion);
  const before = await versions();
  const result = await once(s, ...flags);
  expect(await versions()).toEqual(before);
  return result;
}

const scale = (target, replicas, manager) =>
  cluster.api.patch(target, { spec: { replicas } }, { manager, subresource: 'scale' });

const autoscaler = (s, name, { kind, metadata }) =>
  s.make('autoscaling/v2', 'HorizontalPodAutoscaler', name, {
    spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind, name: metadata.name }, maxReplicas: 20 },
  });

/** A webhook that no request matches. */
const webhook = (s, name, caBundle, rest) =>
  validatingWebhook(
    `${s.name}-${name}`,
    { service: { namespace: s.name, name: 'hook' }, caBundle: caBundle && btoa(caBundle) },
    { apiGroups: ['unused.kube.test'] },
    rest,
  );

const patchWebhook = (target, field, value, manager) =>
  cluster.api.patch(target, [{ op: 'add', path: `/webhooks/0/${field}`, value }], { manager });

describe("a person's tool", () => {
  test.concurrent('has its edits to a mandatory object undone, whatever the tool is called', async () => {
    const s = await cluster.scenario();
    const edits = {
      scaled: (target, manager) => scale(target, 1, manager),
      edited: (target, manager) => cluster.api.patch(target, { spec: { replicas: 1 } }, { manager }),
      added: (target, manager) =>
        cluster.api.patch(target, { spec: { template: { spec: { hostNetwork: true } } } }, { manager }),
    };
    const cases = ['oc', 'k3s', 'kubectl.exe', 'Mozilla', 'node-fetch', 'dashboard'].flatMap((manager) =>
      Object.entries(edits).map(([how, edit]) => {
        const target = mandatory(s.deployment(`${how}-by-${slug(manager)}`, { replicas: 2 }));
        return { target, edit: () => edit(target, manager) };
      }),
    );
    const targets = cases.map(({ target }) => target);
    await install(s, targets);
    for (const { edit } of cases) await edit();

    const { report } = await planAndOnce(s);
    expect(
      await read(targets, ({ spec }) => ({ replicas: spec.replicas, hostNetwork: spec.template.spec.hostNetwork })),
    ).toEqual(each(targets, { replicas: 2 }));
    expect(report.objects.filter(({ outcome }) => outcome !== 'updated')).toEqual([]);
  });
});

describe('what the server allocates', () => {
  test.concurrent('gives way to a declared value, and stays where none is declared', async () => {
    const s = await cluster.scenario();
    const service = (name, nodePort) => s.service(name, { type: 'NodePort', ports: [{ port: 80, nodePort }] });
    const [declared, open] = [service('declared', 30010), service('open')];
    await install(s, [declared, open]);
    const move = (target, value) =>
      cluster.api.patch(target, [{ op: 'replace', path: '/spec/ports/0/nodePort', value }], { manager: 'some-tool' });
    await move(declared, 30011);
    await move(open, 30012);

    const { outcomes } = await planAndOnce(s);
    expect(await read([declared, open], ({ spec }) => spec.ports[0].nodePort)).toEqual({
      declared: 30010,
      open: 30012,
    });
    expect(outcomes).toEqual({ 'Service/declared': 'updated', 'Service/open': 'unchanged' });
  });
});

describe('--adopt of what an installer made', () => {
  const INSTALLERS = [
    ['helm', 'create'],
    ['helm', 'apply'],
    ['helm-controller', 'create'],
    ['kustomize-controller', 'apply'],
    ['argocd-controller', 'apply'],
    ['argocd-application-controller', 'create'],
    ['kapp', 'create'],
    ['Terraform', 'apply'],
  ];
  /** Has each installer make an object, and gives their names. */
  async function installWithEach(build) {
    const names = INSTALLERS.map(([manager, verb]) => `${slug(manager)}-${verb}`);
    for (const [index, [manager, verb]] of INSTALLERS.entries()) await cluster.api[verb](build(names[index]), manager);
    return names;
  }

  test.concurrent('replaces its caBundle', async () => {
    const s = await cluster.scenario();
    const apiService = (caBundle) =>
      object('apiregistration.k8s.io/v1', 'APIService', 'v1.adopted.kube.test', {
        spec: {
          group: 'adopted.kube.test',
          version: 'v1',
          groupPriorityMinimum: 100,
          versionPriority: 100,
          service: { namespace: s.name, name: 'api' },
          caBundle: btoa(caBundle),
        },
      });
    const names = await installWithEach((name) => webhook(s, name, 'old'));
    await cluster.api.create(apiService('old'), 'helm');
    const targets = [...names.map((name) => webhook(s, name, 'new')), apiService('new')];
    s.ship(targets);

    const { report } = await planAndOnce(s, '--adopt');
    expect(await read(targets, (live) => atob((live.spec ?? live.webhooks[0].clientConfig).caBundle))).toEqual(
      each(targets, 'new'),
    );
    expect(report.objects.filter(({ outcome }) => outcome !== 'updated')).toEqual([]);
    await cluster.api.delete(apiService('new'));
  });

  test.concurrent("removes what the manifest lacks, as plan shows, and keeps a controller's additions", async () => {
    const s = await cluster.scenario();
    const names = await installWithEach((name) => {
      const installed = s.deployment(name);
      installed.spec.template.spec.containers.push({ name: 'sidecar', image: 'sidecar:1' });
      return installed;
    });
    const targets = names.map((name) => s.deployment(name));
    for (const target of targets)
      await cluster.api.patch(target, { spec: { minReadySeconds: 7 } }, { manager: 'some-controller' });
    s.ship(targets);

    const { plan } = await planAndOnce(s, '--adopt');
    expect(
      await read(targets, ({ spec }) => ({
        containers: spec.template.spec.containers.map(({ name }) => name),
        minReadySeconds: spec.minReadySeconds,
      })),
    ).toEqual(each(targets, { containers: ['main'], minReadySeconds: 7 }));
    expect(Object.fromEntries(plan.report.objects.map(({ name, diff }) => [name, diff]))).toEqual(
      each(targets, expect.stringMatching(/^-.*sidecar:1/m)),
    );
    await expectUntouched(s, targets);
  });
});

describe('replicas that no manager holds', () => {
  test.concurrent("are the autoscaler's where an HPA targets the object, and are restored elsewhere", async () => {
    const s = await cluster.scenario();
    const targets = [
      s.deployment('autoscaled', { replicas: 2 }),
      s.deployment('alone', { replicas: 2 }),
      s.statefulSet('other-kind', { replicas: 2 }),
    ];
    await install(s, targets);
    await cluster.api.create(autoscaler(s, 'scaler', targets[0]));
    await cluster.api.create(autoscaler(s, 'of-a-namesake', s.deployment('other-kind')));

    for (const target of targets) await scale(target, 0, 'keda');
    expect(JSON.stringify((await get(targets[0])).metadata.managedFields)).not.toContain('f:replicas');
    await planAndOnce(s);
    expect(await replicasOf(targets)).toEqual({ autoscaled: 0, alone: 2, 'other-kind': 2 });

    await scale(targets[0], 9, 'keda');
    await expectUntouched(s, targets);

    await install(s, [s.deployment('autoscaled', { replicas: 2 }, { image: 'app:2' }), ...targets.slice(1)]);
    expect((await get(targets[0])).spec).toMatchObject({
      replicas: 9,
      template: { spec: { containers: [{ image: 'app:2' }] } },
    });
  });

  test.concurrent('are drift for status too, once the HPA has gone', async () => {
    const s = await cluster.scenario();
    const targets = [s.deployment('declared', { replicas: 2 }), mandatory(s.deployment('undeclared'))];
    const scalers = targets.map((target) => autoscaler(s, target.metadata.name, target));
    await s.install(targets);
    for (const scaler of scalers) await cluster.api.create(scaler);
    for (const { metadata } of targets)
      await cluster.kubectl('scale', 'deploy', metadata.name, '-n', s.name, '--replicas=0');
    await s.once();
    const attention = async () => (await s.status()).report.objects.map((object) => object.attention);
    expect(await attention()).toEqual([undefined, undefined]);
    for (const scaler of scalers) await cluster.api.delete(scaler);
    expect(await attention()).toEqual(['drifted', 'drifted']);
    await s.once();
    expect(await attention()).toEqual([undefined, undefined]);
  });

  test.concurrent('go from an undeclared 0 back to the default only on a mandatory object with no HPA', async () => {
    const s = await cluster.scenario();
    const [stopped, autoscaled, grown] = ['stopped', 'autoscaled', 'grown'].map((name) =>
      mandatory(s.deployment(name)),
    );
    const targets = [stopped, autoscaled, grown, s.deployment('suggested')];
    await install(s, targets);
    await cluster.api.create(autoscaler(s, 'scaler', autoscaled));
    for (const target of targets) await scale(target, target === grown ? 3 : 0, 'kubectl');

    const { of } = await planAndOnce(s);
    expect(await replicasOf(targets)).toEqual({ stopped: 1, autoscaled: 0, grown: 3, suggested: 0 });
    expect(of('stopped').outcome).toBe('updated');
    await expectUntouched(s, targets);
  });

  test.concurrent('are told apart in the same way by run', async () => {
    const s = await cluster.scenario();
    const targets = [s.deployment('autoscaled', { replicas: 2 }), mandatory(s.deployment('stopped'))];
    s.ship(targets);
    const run = await (await s.run()).ready();
    await cluster.api.create(autoscaler(s, 'scaler', targets[0]));
    for (const target of targets) await scale(target, 0, 'keda');
    // Once this edit is undone, run has decided on the scaled object.
    await cluster.api.patch(targets[0], { spec: { template: { spec: { hostNetwork: true } } } });

    await eventually(async () => {
      expect((await get(targets[0])).spec.template.spec.hostNetwork).toBeUndefined();
      expect(await replicasOf(targets)).toEqual({ autoscaled: 0, stopped: 1 });
    });
    await run.stop();
  });

  test.concurrent('are restored if declared, and else left, where HPAs may not be listed', async () => {
    const s = await cluster.scenario();
    const rules = [{ apiGroups: ['', 'apps', 'coordination.k8s.io'], resources: ['*'], verbs: ['*'] }];
    await cluster.api.create(object(RBAC, 'ClusterRole', s.name, { rules }));
    await cluster.api.create(
      object(RBAC, 'ClusterRoleBinding', s.name, {
        roleRef: { kind: 'ClusterRole', name: s.name },
        subjects: [{ kind: 'User', name: s.name }],
      }),
    );
    const targets = [s.deployment('declared', { replicas: 2 }), mandatory(s.deployment('undeclared'))];
    await install(s, targets, '--as', s.name);
    await cluster.api.create(autoscaler(s, 'scaler', targets[0]));
    for (const target of targets) await scale(target, 0, 'keda');

    await once(s, '--as', s.name);
    expect(await replicasOf(targets)).toEqual({ declared: 2, undeclared: 0 });
  });
});

describe('a mandatory webhook', () => {
  const rules = [
    { apiGroups: ['unused.kube.test'], apiVersions: ['*'], operations: ['CREATE'], resources: ['*'], scope: '*' },
  ];

  test.concurrent("that ships without rules keeps its controller's, and not a person's", async () => {
    const s = await cluster.scenario();
    const ruleless = (name, rest) => mandatory(webhook(s, name, undefined, { rules: undefined, ...rest }));
    const [filled, edited] = [ruleless('filled'), ruleless('edited')];
    const declared = mandatory(webhook(s, 'declared'));
    const targets = [filled, edited, declared];
    await install(s, targets);
    await patchWebhook(filled, 'rules', rules, 'webhook');
    await patchWebhook(edited, 'rules', rules, 'kubectl-edit');
    await patchWebhook(declared, 'rules', rules, 'webhook');

    await planAndOnce(s);
    expect(await read(targets, ({ webhooks }) => webhooks[0].rules?.[0].resources)).toEqual({
      [filled.metadata.name]: ['*'],
      [edited.metadata.name]: undefined,
      [declared.metadata.name]: ['configmaps'],
    });
    await expectUntouched(s, targets);

    await install(s, [ruleless('filled', { timeoutSeconds: 3 }), edited, declared]);
    expect((await get(filled)).webhooks[0]).toMatchObject({ timeoutSeconds: 3, rules });
  });

  test.concurrent("keeps what AKS's enforcer adds to its namespaceSelector, and its own expressions too", async () => {
    const s = await cluster.scenario();
    const notIn = (key, value) => ({ key, operator: 'NotIn', values: [value] });
    const enforced = [notIn('control-plane', 'true'), notIn('kubernetes.azure.com/managedby', 'aks')];
    const [own, next] = [notIn('team', 'a'), notIn('team', 'b')];
    const selecting = (name, ...matchExpressions) =>
      mandatory(
        webhook(s, name, undefined, matchExpressions.length > 0 && { namespaceSelector: { matchExpressions } }),
      );
    const targets = [selecting('open'), selecting('narrow', own), selecting('edited', own)];
    const [open, narrow, edited] = targets;
    const select = (target, matchExpressions, manager) =>
      patchWebhook(target, 'namespaceSelector', { matchExpressions }, manager);
    const expressions = async (target) => (await get(target)).webhooks[0].namespaceSelector.matchExpressions;
    await install(s, targets);
    await select(open, enforced, 'admissionsenforcer');
    await select(narrow, [own, ...enforced], 'admissionsenforcer');
    await select(edited, [own, notIn('exempt', 'true')], 'kubectl-edit');

    await planAndOnce(s);
    expect({
      open: await expressions(open),
      narrow: await expressions(narrow),
      edited: await expressions(edited),
    }).toEqual({ open: enforced, narrow: [own, ...enforced], edited: [own] });
    await expectUntouched(s, targets);

    await install(s, [open, selecting('narrow', next), edited]);
    expect(await expressions(narrow)).toContainEqual(next);
    expect(await expressions(narrow)).not.toContainEqual(own);
  });
});

describe("the operator's edit", () => {
  test.concurrent('of a CSIDriver with no switch stays, although it made generation 1', async () => {
    const s = await cluster.scenario();
    const driver = (name) =>
      object('storage.k8s.io/v1', 'CSIDriver', name, { spec: { requiresRepublish: false, attachRequired: false } });
    const targets = [driver('edited'), driver('untouched')];
    for (const target of targets) await cluster.api.create(target);
    const { metadata } = await cluster.api.patch(targets[0], { spec: { requiresRepublish: true } });
    expect(metadata.generation).toBe(1);
    s.ship(targets);

    const { outcomes } = await planAndOnce(s);
    expect(outcomes).toEqual({ 'CSIDriver/edited': 'operator-owned', 'CSIDriver/untouched': 'unchanged' });
    expect(await read(targets, (live) => ({ value: live.spec.requiresRepublish, switch: switchOf(live) }))).toEqual({
      edited: { value: true, switch: 'false' },
      untouched: { value: false, switch: 'true' },
    });
  });

  // test/slow/apf.test.js shows that the server's ensurer leaves an object alone while its switch is off.
  test.concurrent("of an ignored field of a built-in APF object stays, with the server's switch off", async () => {
    const s = await cluster.scenario();
    const { spec } = await get(priorityLevel('workload-low'));
    const level = { ...priorityLevel('workload-low'), spec };
    const state = async () => {
      const live = await get(level);
      return { limited: live.spec.limited, serversSwitch: switchOf(live, APF_SWITCH) };
    };
    await install(s, [level]);
    await cluster.api.annotate(level, { [IGNORE]: '/spec/limited/nominalConcurrencyShares' });
    await once(s);
    expect(await state()).toEqual({ limited: spec.limited, serversSwitch: 'false' });

    await cluster.api.patch(level, { spec: { limited: { nominalConcurrencyShares: 150, lendablePercent: 1 } } });
    await once(s);
    expect(await state()).toEqual({
      limited: { ...spec.limited, nominalConcurrencyShares: 150 },
      serversSwitch: 'false',
    });
    await expectUntouched(s, [level]);

    await cluster.api.annotate(level, { [IGNORE]: null });
    await once(s);
    expect(await state()).toEqual({ limited: spec.limited, serversSwitch: 'true' });
  });

  test.concurrent('by kubectl replace --force stays under run, which waits before it creates again', async () => {
    const s = await cluster.scenario();
    const binding = (name, role = 'view') =>
      s.make(RBAC, 'RoleBinding', name, {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
        subjects: [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name: 'somebody' }],
      });
    const targets = [binding('replaced'), binding('deleted')];
    s.ship(targets);
    const run = await (await s.run()).ready();
    for (const target of targets) await cluster.api.annotate(target, { [SWITCH]: 'false' });

    const theirs = withMetadata(binding('replaced', 'edit'), { annotations: { [SWITCH]: 'false' } });
    await cluster.kubectl('replace', '--force', '-f', path.join(writeFiles({ 'a.yaml': [theirs] }), 'a.yaml'));
    const deletedAt = performance.now();
    await cluster.api.delete(targets[1]);
    await eventually(async () => expect(await get(targets[1])).toBeDefined());

    // A lower bound, which a busy machine cannot break.
    expect(performance.now() - deletedAt).toBeGreaterThan(4900);
    expect(await read(targets, (live) => ({ role: live.roleRef.name, switch: switchOf(live) }))).toEqual({
      replaced: { role: 'edit', switch: 'false' },
      deleted: { role: 'view', switch: 'true' },
    });
    await run.stop();
  });
});

describe('after a restore from a backup', () => {
  test.concurrent.each([
    ['no managedFields', false],
    ["the backup tool's managedFields", true],
  ])('an object with a new UID and %s is pruned if it is as recorded', async (_name, isManaged) => {
    const s = await cluster.scenario();
    const [stays, edited, optedOut] = ['stays', 'edited', 'opted-out'].map((name) => s.configMap(name));
    const targets = [stays, edited, optedOut, s.configMap('goes'), s.deployment('web'), s.secret('key', { a: 'b' })];
    await install(s, targets);
    await cluster.api.patch(edited, { data: { key: 'theirs' } });
    await cluster.api.annotate(optedOut, { [SWITCH]: 'false' });
    for (const target of [...targets, s.head]) {
      const live = await get(target);
      const { name, namespace, labels, annotations } = live.metadata;
      await cluster.api.delete(target);
      await cluster.api.create({ ...live, metadata: { name, namespace, labels, annotations } }, 'velero-server');
      if (!isManaged) await cluster.api.patch(target, { metadata: { managedFields: [{}] } });
    }
    s.ship([stays]);

    expect((await planAndOnce(s)).outcomes).toEqual({
      'ConfigMap/stays': 'unchanged',
      'ConfigMap/edited': 'orphaned',
      'ConfigMap/opted-out': 'orphaned',
      'ConfigMap/goes': 'pruned',
      'Deployment/web': 'pruned',
      'Secret/key': 'pruned',
    });
    expect(await read(targets, Boolean)).toEqual({ ...each(targets, true), goes: false, web: false, key: false });
  });
});

describe('a declared value that differs on purpose', () => {
  test.concurrent('is reported with its field and its party by plan, once and status', async () => {
    const s = await cluster.scenario();
    const [scaled, ownerless, agreeing] = ['scaled', 'ownerless', 'agreeing'].map((name) =>
      s.deployment(name, { replicas: 2 }),
    );
    const injected = webhook(s, 'injected', 'placeholder');
    await install(s, [scaled, ownerless, agreeing, injected]);
    await scale(scaled, 5, 'kube-controller-manager');
    await cluster.api.create(autoscaler(s, 'by-queue', ownerless));
    await scale(ownerless, 0, 'keda');
    for (const replicas of [5, 2]) await scale(agreeing, replicas, 'kube-controller-manager');
    await patchWebhook(injected, 'clientConfig/caBundle', btoa('real'), 'cert-manager-cainjector');
    const expected = {
      scaled: { field: '/spec/replicas', party: 'kube-controller-manager' },
      ownerless: { field: '/spec/replicas', party: 'HorizontalPodAutoscaler by-queue' },
      [injected.metadata.name]: { field: '/webhooks/0/clientConfig/caBundle', party: 'cert-manager-cainjector' },
    };

    // The second `once` finds everything as the inventory recorded it, and must still say so.
    for (const command of ['plan', 'onceAlone', 'status', 'onceAlone']) {
      const { of } = await s[command]();
      expect({ command, prevailing: of('agreeing').prevailing ?? [] }).toEqual({ command, prevailing: [] });
      for (const [name, { field, party }] of Object.entries(expected)) {
        expect({ ...of(name), command }).toMatchObject({ command, name, prevailing: [{ field, party }] });
        if (command === 'status') continue;
        expect(of(name).reason).toContain(field);
        expect(of(name).reason).toContain(party);
        expect(of(name).reason).not.toContain('matches the bundle');
      }
    }
    for (const command of ['plan', 'onceAlone', 'status']) {
      const { stdout } = await s[command]('-o', 'text');
      // `status` wraps its lines.
      const lines = (command === 'status' ? stdout.replaceAll('\n    ', ' ') : stdout).split('\n');
      for (const [name, { field, party }] of Object.entries(expected)) {
        const about = lines.filter((line) => line.includes(name)).join('\n');
        expect({ command, about }).toEqual({ command, about: expect.stringContaining(field) });
        expect({ command, about }).toEqual({ command, about: expect.stringContaining(party) });
        expect(about).not.toContain('matches the bundle');
      }
    }
  });

  test.concurrent('is named in the reason if it is ignored', async () => {
    const s = await cluster.scenario();
    const [byOperator, same] = [s.configMap('by-operator'), s.configMap('same')];
    const byManifest = directed(s.configMap('by-manifest'), { ignore: '/data/key' });
    await install(s, [byOperator, byManifest, same]);
    for (const target of [byOperator, same]) await cluster.api.annotate(target, { [IGNORE]: '/data/key' });
    for (const target of [byOperator, byManifest]) await cluster.api.patch(target, { data: { key: 'theirs' } });

    const first = await planAndOnce(s);
    for (const { of } of [first.plan, first, await once(s)]) {
      for (const { reason } of [of('by-operator'), of('by-manifest')]) {
        expect(reason).toContain('/data/key');
        expect(reason).not.toContain('matches the bundle');
      }
      expect(of('same').reason).not.toContain('/data/key');
    }
  });
});

describe('what a controller had set', () => {
  test.concurrent.each(['velero-server', 'kubectl-create', undefined])(
    'survives a restore that leaves %s as the manager',
    async (manager) => {
      const s = await cluster.scenario();
      const [key, web] = [s.secret('key', { a: 'b' }), s.deployment('web', { replicas: 2 })];
      await install(s, [key, web]);
      await cluster.api.patch(key, { data: { 'tls.key': btoa('only copy') } }, { manager: 'cert-controller' });
      await cluster.api.create(autoscaler(s, 'by-load', web));
      await scale(web, 7, 'kube-controller-manager');
      for (const target of [key, web]) {
        const live = await get(target);
        const { name, namespace, labels, annotations } = live.metadata;
        await cluster.api.delete(target);
        await cluster.api.create({ ...live, metadata: { name, namespace, labels, annotations } }, manager);
        if (!manager) await cluster.api.patch(target, { metadata: { managedFields: [{}] } });
      }

      for (const run of [planAndOnce, once]) {
        const { prevailing } = (await run(s)).of('web');
        expect(prevailing).toEqual([{ field: '/spec/replicas', party: 'HorizontalPodAutoscaler by-load' }]);
      }
      expect((await get(web)).spec.replicas).toBe(7);
      expect((await get(key)).data).toEqual({ a: btoa('b'), 'tls.key': btoa('only copy') });
    },
  );

  test.concurrent('survives a restore although --adopt is still given', async () => {
    const s = await cluster.scenario();
    const target = s.configMap('a');
    await install(s, [target], '--adopt');
    const live = await cluster.api.patch(target, { data: { theirs: 'x' } }, { manager: 'some-controller' });
    const { name, namespace, labels, annotations } = live.metadata;
    await cluster.api.delete(target);
    await cluster.api.create({ ...live, metadata: { name, namespace, labels, annotations } }, 'velero-server');

    await planAndOnce(s, '--adopt');
    expect((await get(target)).data).toEqual(live.data);
  });

  test.concurrent('on a webhook by design stays: Knative, Gardener and Istio', async () => {
    const s = await cluster.scenario();
    const notIn = (key) => ({ key, operator: 'NotIn', values: ['x'] });
    const declared = { namespaceSelector: { matchExpressions: [notIn('own')] }, failurePolicy: 'Ignore' };
    const [knative, gardener, istio] = ['knative', 'gardener', 'istio'].map((name) =>
      mandatory(webhook(s, name, undefined, declared)),
    );
    await install(s, [knative, gardener, istio]);
    const extend = (target, key, manager) =>
      patchWebhook(target, 'namespaceSelector', { matchExpressions: [notIn('own'), notIn(key)] }, manager);
    await patchWebhook(knative, 'clientConfig/caBundle', btoa('real'), 'webhook');
    await extend(knative, 'webhooks.knative.dev/exclude', 'webhook');
    await extend(gardener, 'gardener.cloud/purpose', 'gardenlet');
    await patchWebhook(istio, 'failurePolicy', 'Fail', 'pilot-discovery');

    const { report } = await expectUntouched(s, [knative, gardener, istio]);
    expect(report.objects.map(({ prevailing }) => prevailing[0].party).sort()).toEqual([
      'gardenlet',
      'pilot-discovery',
      'webhook',
    ]);
  });

  test.concurrent('goes at adoption if it created the object, whatever its name', async () => {
    const s = await cluster.scenario();
    const web = s.deployment('web');
    const withSidecar = structuredClone(web);
    withSidecar.spec.template.spec.containers.push({ name: 'sidecar', image: 'sidecar:1' });
    for (const old of [withSidecar, webhook(s, 'hook', 'old')]) await cluster.api.create(old, 'OpenAPI-Generator');

    await install(s, [web, webhook(s, 'hook', 'new')], '--adopt');
    expect((await get(web)).spec.template.spec.containers).toHaveLength(1);
    expect((await get(webhook(s, 'hook'))).webhooks[0].clientConfig.caBundle).toBe(btoa('new'));
  });
});
