import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { createBundle } from '../../src/bundle/create.ts';
import { OLDEST } from '../support/binaries.js';
import {
  APF_SWITCH,
  directed,
  flowSchema,
  IGNORE,
  mandatory,
  namespace,
  object,
  objectsIn,
  SWITCH,
  widgetCrd,
} from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const policyOf = ({ name }, kind = 'ValidatingAdmissionPolicy') =>
  object('admissionregistration.k8s.io/v1', kind, `kube-ensure-${name}`);
const bindingOf = (scenario) => policyOf(scenario, 'ValidatingAdmissionPolicyBinding');
const outcomesIn = ({ report }) =>
  report.objects.filter(({ kind }) => kind.startsWith('Validating')).map(({ outcome }) => outcome);

test('the setting adds two suggested objects that do not merge, and only then changes the revision', () => {
  const objects = [objectsIn('a').configMap('c')];
  const settings = { name: 'b', defaultTier: 'mandatory', autoupdate: 'merge' };
  const [unset, off, on] = [undefined, false, true].map((warnOnEdit) =>
    createBundle(objects, { ...settings, warnOnEdit }),
  );
  expect(off.revision).toBe(unset.revision);
  expect(on.revision).not.toBe(unset.revision);
  const added = { name: 'kube-ensure-b', tier: 'suggested', shipsMerge: false, isOptional: true };
  expect(on.manifests.filter(({ kind }) => kind !== 'ConfigMap')).toMatchObject([added, added]);
  expect(() => createBundle(objects, { name: 'b', warnOnEdit: 'true' })).toThrow('warnOnEdit is not a boolean');
  expect(() => createBundle([], { name: 'b', warnOnEdit: true })).toThrow('the bundle has no objects');
  expect(() => createBundle([policyOf(settings)], { name: 'b', warnOnEdit: true })).toThrow(
    'warnOnEdit uses this name',
  );
});

describe('on a server with admission policies', () => {
  const cluster = useCluster();
  let s, objects;

  /** What kubectl prints besides its result. The command must succeed. */
  function warningOf(...words) {
    const options = [`--kubeconfig=${cluster.adminKubeconfig}`, `--cache-dir=${cluster.folder}/kubectl`, '-n', s.name];
    const { status, stderr } = spawnSync(path.join(cluster.bin, 'kubectl'), [...options, ...words], {
      encoding: 'utf8',
    });
    expect({ status, stderr }).toMatchObject({ status: 0 });
    return stderr.replace(/^Warning: Validation failed for .*? with binding '.*?': /, '').trim();
  }
  const DRY = '--dry-run=server';
  const patching = (target, change, ...flags) =>
    warningOf('patch', target, '--type=merge', '-p', JSON.stringify(change), DRY, ...flags);
  const edit = (annotations) => ({ metadata: { annotations }, data: { key: 'edited' } });
  const UNDONE = /^kube-ensure will undo this edit[^\n]*$/;

  beforeAll(async () => {
    s = await cluster.scenario('night');
    await cluster.api.create(s.configMap('theirs'));
    const builtIn = await cluster.api.get(flowSchema('probes'));
    const stock = await cluster.api.get(flowSchema('global-default'));
    objects = [
      s.deployment('web'),
      mandatory(s.daemonSet('agent')),
      s.configMap('soft'),
      mandatory(s.configMap('hard')),
      mandatory(s.make('v1', 'ConfigMap', 'empty')),
      directed(s.configMap('theirs', { ours: 'x' }), { mode: 'patch' }),
      mandatory(s.role("it's odd")),
      mandatory(namespace('night-too')),
      objectsIn('night-too').configMap('inside'),
      s.job('brief', { ttlSecondsAfterFinished: 600 }),
      flowSchema('custom'),
      { ...flowSchema('probes'), spec: { ...builtIn.spec, matchingPrecedence: 3 } },
      { ...flowSchema('global-default'), spec: stock.spec },
      widgetCrd('warn.test'),
      s.make('warn.test/v1', 'Widget', 'bare'),
    ];
    s.ship(objects, { warnOnEdit: true });
    expect(outcomesIn(await s.once())).toEqual(['created', 'created']);
    await s.expectAtRest();
    expect((await cluster.api.get(policyOf(s))).spec.failurePolicy).toBe('Ignore');
    expect((await cluster.api.get(bindingOf(s))).spec.validationActions).toEqual(['Warn']);

    // `Ignore` would make an error in an expression pass for silence. With `Fail` it is printed as a warning.
    const { spec } = await cluster.api.get(policyOf(s));
    const probe = {
      expression: 'request.name != "soft" || !("probe" in dyn(object).?data.orValue({}))',
      message: 'probe',
    };
    await cluster.api.patch(policyOf(s), {
      metadata: { annotations: { [SWITCH]: 'false' } },
      spec: {
        failurePolicy: 'Fail',
        validations: [...spec.validations, { ...probe, expression: `object == null || ${probe.expression}` }],
      },
    });
    await eventually(() => expect(patching('cm/soft', { data: { probe: '' } })).toMatch(/probe$/));
  });

  test('kubectl says what will happen, and how to keep the change', () => {
    const start = (action) => `kube-ensure will ${action} for the bundle night, unless it is paused. To keep it`;
    expect(warningOf('set', 'image', 'deploy/web', 'main=app:2', DRY)).toBe(
      `${start('undo this edit')}, run this and edit again: kubectl annotate --overwrite deployment.apps/web -n night ${SWITCH}=merge`,
    );
    expect(warningOf('set', 'image', 'ds/agent', 'main=app:2', DRY)).toBe(
      `${start('undo this edit')} for a while, run this and edit again: kube-ensure pause --for 2h daemonset.apps/agent -n night --name night`,
    );
    expect(warningOf('delete', 'cm/soft', DRY)).toBe(
      `${start('create this object again')} deleted for a while, run this and delete again: kube-ensure pause --for 2h configmap/soft -n night --name night`,
    );
    expect(warningOf('delete', 'ns/night-too', DRY)).toContain('2h namespace/night-too --name night');
    expect(warningOf('delete', "role/it's odd", DRY)).toContain(`'role.rbac.authorization.k8s.io/it'\\''s odd' -n`);
  });

  test('an added or removed top-level field is an edit, and a mandatory object cannot be taken over', () => {
    expect(patching('cm/empty', edit())).toMatch(UNDONE);
    expect(patching('cm/soft', { data: null })).toMatch(UNDONE);
    expect(patching('widget/bare', { spec: { colour: 'red' } })).toMatch(UNDONE);
    expect(patching('cm/soft', edit({ [SWITCH]: 'T', [IGNORE]: ' ' }))).toMatch(UNDONE);
    expect(patching('cm/hard', edit({ [SWITCH]: 'false', [IGNORE]: '/data' }))).toMatch(UNDONE);
    expect(patching('cm/hard', { ...edit(), metadata: { annotations: null, labels: null } })).toMatch(UNDONE);
  });

  test('it is silent where the operator has taken over, also in the same request', async () => {
    for (const value of ['0', 'f', 'F', 'false', 'False', 'FALSE', 'merge', 'Merge', null])
      expect([value, patching('cm/soft', edit({ [SWITCH]: value }))]).toEqual([value, '']);
    expect(patching('cm/soft', edit(null))).toBe('');
    expect(patching('cm/soft', edit({ [IGNORE]: '/data/key' }))).toBe('');
    await cluster.api.annotate(s.configMap('soft'), { [SWITCH]: 'merge' });
    expect(patching('cm/soft', edit())).toBe('');
    expect(warningOf('delete', 'cm/soft', DRY)).toBe('');
    await cluster.api.annotate(s.configMap('soft'), { [SWITCH]: 'true' });
  });

  test('either switch takes over an APF object', () => {
    const editing = (name, annotations) =>
      patching(`flowschema/${name}`, { metadata: { annotations }, spec: { matchingPrecedence: 77 } });
    for (const name of ['custom', 'probes', 'global-default']) {
      expect(editing(name)).toMatch(UNDONE);
      expect(editing(name, { [SWITCH]: 'false' })).toBe('');
    }
    for (const name of ['custom', 'global-default']) expect(editing(name, { [APF_SWITCH]: 'false' })).toBe('');
  });

  test('it is silent for what is not undone', async () => {
    expect(warningOf('label', 'cm/hard', 'team=a', DRY)).toBe('');
    expect(patching('deploy/web', { status: { replicas: 1 } }, '--subresource=status')).toBe('');
    expect(patching('cm/theirs', edit())).toBe('');
    expect(warningOf('delete', 'cm/theirs', 'job/brief', DRY)).toBe('');
    expect(warningOf('rollout', 'restart', 'deploy/web', 'ds/agent')).toBe('');
    const annotations = { 'kubectl.kubernetes.io/restartedAt': 'later' };
    expect(patching('ds/agent', { spec: { template: { metadata: { annotations } } } })).toBe('');
    expect(patching('ds/agent', { spec: { minReadySeconds: 3, template: { metadata: { annotations } } } })).toMatch(
      UNDONE,
    );
    await cluster.api.create(s.make('v1', 'ConfigMap', 'copy', { metadata: { labels: { [s.label]: 'mandatory' } } }));
    expect(patching('cm/copy', edit())).toBe('');
  });

  test('it is silent for system controllers and for our field managers', () => {
    const as = (user, ...flags) => patching('cm/hard', edit(), `--as=${user}`, '--as-group=system:masters', ...flags);
    expect(as('system:kube-controller-manager')).toBe('');
    expect(as('system:serviceaccount:kube-system:generic-garbage-collector', '--field-manager=')).toBe('');
    expect(as('system:serviceaccount:kube-system:admin')).toMatch(UNDONE);
    expect(as('system:admin')).toMatch(UNDONE);
    for (const manager of ['kube-ensure/night', 'kube-ensure', 'kube-ensure-undo'])
      expect(patching('cm/hard', edit(), `--field-manager=${manager}`)).toBe('');
  });

  test('our own repairs and pruning draw no warning', async () => {
    await cluster.api.patch(s.configMap('hard'), edit());
    s.ship(
      objects.filter(({ metadata }) => metadata.name !== 'empty'),
      { warnOnEdit: true },
    );
    const { outcomes, stderr } = await s.once();
    expect(outcomes).toMatchObject({ 'ConfigMap/hard': 'updated', 'ConfigMap/empty': 'pruned' });
    expect(stderr).not.toContain('the server warns');
  });

  test('type checking has no complaint, and a namespace terminates', async () => {
    cluster.track(cluster.startControllers('namespace-controller', 'validatingadmissionpolicy-status-controller'));
    await cluster.api.delete(namespace('night-too'));
    await eventually(async () => {
      const { status, metadata } = await cluster.api.get(policyOf(s));
      expect(status).toEqual({ observedGeneration: metadata.generation, typeChecking: {} });
      expect(await cluster.api.get(namespace('night-too'))).toBeUndefined();
    });
  });

  test('`run` starts without the right to write them, `rbac` gives it, and unsetting prunes them', async () => {
    const t = await cluster.scenario();
    const { grant } = t;
    await cluster.api.create(t.make('v1', 'ServiceAccount', 'keeper'));
    const token = (await cluster.kubectl('create', 'token', 'keeper', '-n', t.name)).trim();
    const kubeconfig = cluster.writeKubeconfig(cluster.port, { token });
    const once = () => kubeEnsure(['once', t.folder, '--kubeconfig', kubeconfig, '-o', 'json']);
    const ship = (warnOnEdit) => t.ship([t.configMap('c')], { defaultTier: 'mandatory', warnOnEdit });
    ship(false);
    await grant();
    ship(true);
    const run = await (await t.run(['--deadline', '3s'], { kubeconfig })).ready();
    expect(await run.metric('kube_ensure_objects', 'failed')).toBe(2);
    await run.stop('SIGTERM');

    await grant();
    expect(outcomesIn(await once())).toEqual(['created', 'created']);
    ship(false);
    expect(outcomesIn(await once())).toEqual(['pruned', 'pruned']);
  });
});

describe('on a server without them', () => {
  const cluster = useCluster({ version: OLDEST });

  test('they are deferred, and hold up neither startup nor pruning', async () => {
    const s = await cluster.scenario();
    s.ship([s.configMap('a'), s.configMap('b')], { warnOnEdit: true });
    const first = await s.once('--wait');
    expect([first.code, ...outcomesIn(first)]).toEqual([0, 'deferred', 'deferred']);
    await s.expectAtRest();
    const run = await (await s.run()).ready();
    expect(await run.metric('kube_ensure_objects', 'failed')).toBe(0);
    await run.stop('SIGTERM');

    s.ship([s.configMap('a')], { warnOnEdit: true });
    expect(await s.once()).toMatchObject({ code: 0, outcomes: { 'ConfigMap/b': 'pruned' } });
    s.ship([s.configMap('a')]);
    expect((await s.once()).code).toBe(0);
    expect(JSON.stringify((await s.inventory()).entries)).not.toContain('Validating');
  });
});
