import {
  directed,
  mandatory,
  namespace,
  object,
  objectsIn,
  selecting,
  switchOf,
  withMetadata,
} from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster({ flags: ['--allow-privileged'] });
const get = (target) => cluster.api.get(target);
const DENY = { podSelector: {}, policyTypes: ['Ingress'] };
const OPEN = { ...DENY, ingress: [{}] };
const policy = (where, spec = DENY) => where.make('networking.k8s.io/v1', 'NetworkPolicy', 'default', { spec });

/** A bundle, and two namespaces that `template` selects. */
async function withTenants() {
  const s = await cluster.scenario();
  const [a, b] = ['a', 'b'].map((suffix) => ({ name: `${s.name}-${suffix}`, ...objectsIn(`${s.name}-${suffix}`) }));
  for (const { name } of [a, b]) await cluster.api.create(withMetadata(namespace(name), { labels: { of: s.name } }));
  return { s, a, b, template: (target) => selecting(`of=${s.name}`, target) };
}

test('a suggested copy takes over no object that differs, and never prunes it', async () => {
  const { s, a, b, template } = await withTenants();
  await cluster.api.create(policy(a, { ...DENY, podSelector: { matchLabels: { app: 'db' } } }));
  // A repair would leave this addition, so that only its presence tells the two apart.
  await cluster.api.create(policy(b, OPEN), 'helm');
  const before = await Promise.all([a, b].map((tenant) => get(policy(tenant))));
  const { report } = await s.install([template(policy(s)), s.configMap('stays')]);
  expect(report.objects.filter(({ outcome }) => outcome === 'operator-owned')).toHaveLength(2);

  for (const { name } of [a, b]) await cluster.api.patch(namespace(name), { metadata: { labels: { of: null } } });
  await s.once();
  for (const { spec, metadata } of before)
    expect(await get(policy(objectsIn(metadata.namespace)))).toMatchObject({ spec, metadata: { uid: metadata.uid } });
});

describe('a mandatory copy is repaired', () => {
  test.each(['kubectl-edit', 'kube-ensure/x'])('when %s gives it the label of another bundle', async (manager) => {
    const { s, a, template } = await withTenants();
    await s.install([mandatory(template(policy(s)))]);
    const labels = { 'bundle.kube-ensure.io/x': 'mandatory', [s.label]: null };
    await cluster.api.patch(policy(a), { metadata: { labels }, spec: OPEN }, { manager });
    expect((await s.once(...(await s.grant()))).code).toBe(0);
    const live = await get(policy(a));
    expect([live.spec, live.metadata.labels]).toEqual([DENY, { [s.label]: 'mandatory' }]);
    await s.expectAtRest();
  });

  test('while it terminates, and comes back once it is gone', async () => {
    const { s, a, template } = await withTenants();
    await s.install([mandatory(template(policy(s)))]);
    await cluster.api.patch(policy(a), { metadata: { finalizers: ['tenant.test/stay'] } });
    await cluster.api.delete(policy(a));
    await cluster.api.patch(policy(a), { spec: OPEN });
    expect((await s.once()).code).toBe(0);
    expect((await get(policy(a))).spec).toEqual(DENY);
    expect((await s.once()).outcomes[`NetworkPolicy.networking.k8s.io/${a.name}/default`]).toBe('deferred');
    await s.expectAtRest();

    await (await s.run()).ready();
    await cluster.api.patch(policy(a), { spec: OPEN });
    await eventually(async () => expect((await get(policy(a))).spec).toEqual(DENY));
    const { metadata } = await cluster.api.patch(policy(a), { metadata: { finalizers: null } });
    await eventually(async () => expect((await get(policy(a))).metadata.uid).not.toBe(metadata.uid));
  });

  test('when it was made immutable, and marked to stay', async () => {
    const { s, a, b, template } = await withTenants();
    await s.install(
      [s.configMap('settings'), s.secret('login', { key: 'shipped' })].map((it) => mandatory(template(it))),
    );
    const metadata = { labels: { team: 'a' }, annotations: { 'kube-ensure.io/prune': 'false' } };
    await cluster.api.patch(a.configMap('settings'), { metadata, data: { key: 'mine' }, immutable: true });
    await cluster.api.patch(b.secret('login'), { data: { key: btoa('mine') }, immutable: true });

    expect((await s.once(...(await s.grant()))).code).toBe(0);
    const [settings, login] = await Promise.all([a.configMap('settings'), b.secret('login')].map(get));
    expect(settings).toMatchObject({ metadata, data: { key: 'shipped' } });
    expect([settings.immutable, login.immutable, atob(login.data.key)]).toEqual([undefined, undefined, 'shipped']);
    await s.expectAtRest();
  });
});

test('a label alone takes no mandatory object, but an adoption does', async () => {
  const [s, other] = [await cluster.scenario(), await cluster.scenario()];
  const target = mandatory(s.configMap('settings'));
  await s.install([target]);
  await cluster.api.patch(target, { metadata: { labels: { [other.label]: 'mandatory' } }, data: { key: 'mine' } });
  expect((await s.status()).report.objects).toMatchObject([{ owner: 'bundle', attention: 'drifted' }]);
  expect((await s.once()).outcomes).toEqual({ 'ConfigMap/settings': 'updated' });

  await other.install([mandatory(s.configMap('settings', { key: 'adopted' }))], '--adopt');
  expect((await s.once()).of('settings').reason).toContain(`it belongs to the bundle "${other.name}"`);
  expect((await get(target)).data).toEqual({ key: 'adopted' });
});

test('a terminating mandatory object is repaired, and still fails the run', async () => {
  const s = await cluster.scenario();
  await s.install([mandatory(policy(s))]);
  await cluster.api.patch(policy(s), { metadata: { finalizers: ['tenant.test/stay'] }, spec: OPEN });
  await cluster.api.delete(policy(s));
  const result = await s.once('--deadline', '2s');
  expect(result.of('default')).toMatchObject({ outcome: 'failed', reason: expect.stringContaining('terminating') });
  expect((await get(policy(s))).spec).toEqual(DENY);
});

test('a copy that cannot be repaired is reported, and stops neither run nor the other tenants', async () => {
  const { s, a, b, template } = await withTenants();
  const settings = (key) => mandatory(template(s.configMap('settings', { key })));
  await s.install([settings('one'), template(s.role('old'))]);
  // Recreating it would lose the key, and a quota of 0 is a refusal that is retried.
  await cluster.api.patch(a.configMap('settings'), { data: { token: 'x' }, immutable: true }, { manager: 'issuer' });
  const quota = a.make('v1', 'ResourceQuota', 'none', { spec: { hard: { secrets: '0' } } });
  await cluster.api.create(quota);
  await cluster.api.patch(quota, { status: { ...quota.spec, used: { secrets: '0' } } }, { subresource: 'status' });

  s.ship([settings('two'), mandatory(template(s.secret('login', { key: 'x' })))]);
  const run = await (await s.run()).ready();
  expect((await get(b.configMap('settings'))).data).toEqual({ key: 'two' });
  expect((await get(a.configMap('settings'))).data).toEqual({ key: 'one', token: 'x' });
  await eventually(async () => {
    const troubled = (await s.status()).report.objects.filter(({ attention, kind }) => attention && kind !== 'Role');
    expect(troubled.map(({ namespace, name }) => `${namespace}/${name}`)).toEqual([
      `${a.name}/settings`,
      `${a.name}/login`,
    ]);
  });
  await eventually(async () => expect(await get(b.role('old'))).toBeUndefined());
  expect(run.exitCode).toBe(null);
});

test('a template skips the state namespace, unless its selector names it', async () => {
  const s = await cluster.scenario();
  const stateNamespace = `${s.name}-state`;
  await cluster.api.create(withMetadata(namespace(stateNamespace), { labels: { of: s.name } }));
  await cluster.api.patch(namespace(s.name), { metadata: { labels: { of: s.name } } });
  const named = `kubernetes.io/metadata.name in (${stateNamespace})`;
  s.ship([selecting(`of=${s.name}`, policy(s)), selecting(named, s.configMap('named'))], { stateNamespace });
  const copies = ({ report }) => report.objects.map(({ namespace, name }) => `${namespace}/${name}`).sort();
  const expected = [`${stateNamespace}/named`, `${s.name}/default`];
  expect(copies(await s.once())).toEqual(expected);
  const status = await s.status('--state-namespace', stateNamespace);
  expect([copies(status), status.report.healthy]).toEqual([expected, true]);
});

describe('what a program adds to a workload', () => {
  const takeOver = [
    { op: 'add', path: '/spec/template/spec/hostPID', value: true },
    { op: 'add', path: '/spec/template/spec/containers/0/command', value: ['sh'] },
    { op: 'add', path: '/spec/template/spec/containers/0/securityContext', value: { privileged: true } },
  ];

  test('goes from the pod spec of a mandatory one, unless the manifest ignores it', async () => {
    const s = await cluster.scenario();
    const lenient = directed(s.daemonSet('lenient'), { ignore: '/spec/template/spec/hostPID' });
    const workloads = [s.deployment('web'), lenient].map(mandatory);
    await s.install(workloads);
    const [web, daemons] = await Promise.all(workloads.map(async (it) => (await get(it)).spec.template.spec));
    for (const it of workloads) await cluster.api.patch(it, takeOver, { manager: 'OpenAPI-Generator' });
    expect((await s.status()).report.objects.map(({ attention }) => attention)).toEqual(['drifted', 'drifted']);

    await s.once();
    expect((await get(workloads[0])).spec.template.spec).toEqual(web);
    expect((await get(lenient)).spec.template.spec).toEqual({ ...daemons, hostPID: true });
    await s.expectAtRest();
  });

  test('goes from a mandatory one if it stops its releases, or lifts AppArmor', async () => {
    const s = await cluster.scenario();
    const web = mandatory(s.deployment('web'));
    await s.install([web]);
    const { spec } = await get(web);
    const [{ name }] = spec.template.spec.containers;
    const annotations = { [`container.apparmor.security.beta.kubernetes.io/${name}`]: 'unconfined' };
    const edit = { spec: { paused: true, template: { metadata: { annotations } } } };
    await cluster.api.patch(web, edit, { manager: 'OpenAPI-Generator' });
    await s.once();
    const repaired = (await get(web)).spec;
    expect([repaired.paused, repaired.template.metadata.annotations]).toEqual([undefined, undefined]);
    expect(repaired.template.spec).toEqual(spec.template.spec);
    await s.expectAtRest();
  });

  test('stays elsewhere, and diff shows it with its manager', async () => {
    const s = await cluster.scenario();
    const account = s.make('v1', 'ServiceAccount', 'puller', { imagePullSecrets: [{ name: 'one' }] });
    const installedByHelm = s.deployment('plain');
    await cluster.api.create(installedByHelm, 'helm');
    await s.install([s.deployment('web'), account, installedByHelm]);
    await cluster.api.patch(s.deployment('web'), takeOver.slice(0, 2), { manager: 'site-ci' });
    await cluster.api.patch(account, { imagePullSecrets: [{ name: 'one' }, { name: 'two' }] }, { manager: 'registry' });
    await s.once();

    const { report } = await kubeEnsure(['diff', '--name', s.name, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
    expect(report.objects).toMatchObject([
      { name: 'web', reason: expect.stringContaining('site-ci'), edits: expect.stringMatching(/\+\s+hostPID: true/) },
      { name: 'puller', additions: [{ field: '/imagePullSecrets/1', manager: 'registry' }] },
    ]);
    expect(report.objects[0].additions.map(({ field }) => field).sort()).toEqual([takeOver[1].path, takeOver[0].path]);
  });
});

test('an upgraded Deployment that equals its manifest follows releases, unless its switch is mistyped', async () => {
  const s = await cluster.scenario();
  const release = (image) => ['same', 'mistyped', 'edited'].map((name) => s.deployment(name, {}, { image }));
  for (const target of release('app:0')) await cluster.api.apply(target, 'kubectl');
  for (const target of release('app:1')) await cluster.api.apply(target, 'kubectl');
  await cluster.api.annotate(s.deployment('mistyped'), { 'kube-ensure.io/autoupdate-spec': 'no' });
  await cluster.api.patch(s.deployment('edited'), { spec: { minReadySeconds: 5 } });
  await s.install(release('app:1'));
  expect((await Promise.all(release().map(get))).map((live) => switchOf(live))).toEqual(['true', 'false', 'false']);
  expect((await s.install(release('app:2'))).of('same').outcome).toBe('updated');
});

test('another bundle adopts no object while that is paused', async () => {
  const [s, other] = [await cluster.scenario(), await cluster.scenario()];
  const target = object('v1', 'ConfigMap', 'settings', s.configMap('settings'));
  await s.install([target]);
  const command = (...words) => kubeEnsure([...words, '--name', s.name, '--kubeconfig', cluster.kubeconfig]);
  expect((await command('pause', '--for', '1h', 'cm/settings')).code).toBe(0);
  other.ship([s.configMap('settings', { key: 'adopted' })], { stateNamespace: other.name });
  expect((await other.once('--adopt')).of('settings')).toMatchObject({
    outcome: 'deferred',
    reason: expect.stringContaining(`the bundle "${s.name}" has it paused until`),
  });
  expect((await get(target)).data).toEqual({ key: 'shipped' });

  await command('resume');
  expect((await other.once('--adopt')).of('settings').outcome).toBe('updated');
});
