import { directed, mandatory, object, withMetadata } from '../support/objects.js';
import { eventually } from '../support/processes.js';
import { launch } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();
const get = (target) => cluster.api.get(target);
const asPatch = (target) => directed(target, { mode: 'patch' });
const account = (s, ...names) =>
  s.make('v1', 'ServiceAccount', 'default', { imagePullSecrets: names.map((name) => ({ name })) });
const pullSecrets = async (s) => ((await get(account(s))).imagePullSecrets ?? []).map(({ name }) => name);
const podPatch = (s, spec) => asPatch(s.make('apps/v1', 'Deployment', 'web', { spec: { template: { spec } } }));
const podSpec = async (s) => (await get(s.deployment('web'))).spec.template.spec;

describe('what a patch has replaced', () => {
  test('comes back with remove, and is nobody’s field afterwards', async () => {
    const s = await cluster.scenario();
    const theirs = withMetadata(s.configMap('coredns', { Corefile: 'theirs', other: 'x' }), { labels: { team: 'a' } });
    await cluster.api.create(theirs, 'kubeadm');
    const patch = (Corefile) =>
      asPatch(withMetadata(s.configMap('coredns', { Corefile, added: 'y' }), { labels: { team: 'b' } }));
    await s.install([patch('v1')]);
    await cluster.api.patch(theirs, { data: { Corefile: 'an edit', added: 'an edit' } });
    await s.install([patch('v1')]);
    await s.install([patch('v2')]);
    await s.expectAtRest();

    expect((await s.remove('--dry-run')).outcomes).toEqual({ 'ConfigMap/coredns': 'pruned' });
    expect((await s.remove()).outcomes).toEqual({ 'ConfigMap/coredns': 'pruned' });
    const { data, metadata } = await get(theirs);
    expect({ data, labels: metadata.labels }).toEqual({ data: theirs.data, labels: { team: 'a' } });
    expect(metadata.managedFields.map(({ manager }) => manager)).toEqual(['kubeadm']);
  });

  test('comes back when a release drops the field, as its installer last set it', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(s.deployment('web', {}, { args: ['--theirs'] }), 'helm');
    const patch = (container) => podPatch(s, { containers: [{ name: 'main', ...container }] });
    await s.install([patch({ args: ['--ours'], image: 'ours:1' })]);
    expect((await podSpec(s)).containers[0]).toMatchObject({ args: ['--ours'], image: 'ours:1' });
    const upgrade = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'app:2' }];
    await cluster.api.patch(s.deployment('web'), upgrade, { manager: 'helm' });
    await s.install([patch({ args: ['--ours'], image: 'ours:1' })]);

    await s.install([patch({ args: ['--ours'] })]);
    expect((await podSpec(s)).containers[0]).toMatchObject({ args: ['--ours'], image: 'app:2' });
    await s.expectAtRest();
    await cluster.api.patch(s.deployment('web'), [{ ...upgrade[0], value: 'app:3' }], { manager: 'helm' });
    await s.install([s.configMap('stays')]);
    expect((await podSpec(s)).containers[0]).toMatchObject({ args: ['--theirs'], image: 'app:3' });
  });

  test('comes back after kill -9 at the write that replaced it', async () => {
    const s = await cluster.scenario();
    const theirs = s.configMap('coredns', { Corefile: 'theirs' });
    await cluster.api.create(theirs);
    s.ship([asPatch(s.configMap('coredns', { Corefile: 'ours' }))]);
    const proxy = await cluster.proxy();
    const child = launch(['once', s.folder, '--kubeconfig', proxy.kubeconfig]);
    proxy.intercept = ({ isWrite, url }) =>
      void (isWrite && url.includes('/configmaps/coredns') && !url.includes('dryRun') && child.kill('SIGKILL'));
    expect(await child.exited).toBe('SIGKILL');
    await proxy.drained();
    expect((await get(theirs)).data).toEqual({ Corefile: 'ours' });

    expect((await s.onceAlone()).code).toBe(0);
    await s.remove();
    expect((await get(theirs)).data).toEqual(theirs.data);
  });

  test('comes back in a Secret, and is in no ConfigMap meanwhile', async () => {
    const s = await cluster.scenario();
    const theirs = s.secret('login', { password: 'their-password' });
    await cluster.api.create(theirs);
    await s.install([asPatch(s.secret('login', { password: 'our-password', added: 'x' }))]);
    expect(JSON.stringify(await s.inventory())).not.toContain(btoa('their-password'));
    await s.remove();
    expect((await get(theirs)).data).toEqual({ password: btoa('their-password') });
  });
});

describe('a list that is a set', () => {
  test('gets the items of a patch, and later loses only those', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(account(s, 'tenant', 'both'));
    await s.install([asPatch(account(s, 'platform', 'both'))]);
    expect(await pullSecrets(s)).toEqual(['tenant', 'both', 'platform']);
    await s.expectAtRest();

    await cluster.api.patch(account(s), { imagePullSecrets: account(s, 'tenant', 'both', 'later').imagePullSecrets });
    await s.install([asPatch(account(s, 'platform', 'both'))]);
    expect(await pullSecrets(s)).toEqual(['tenant', 'both', 'later', 'platform']);
    await s.install([asPatch(account(s, 'mirror'))]);
    expect(await pullSecrets(s)).toEqual(['tenant', 'both', 'later', 'mirror']);

    await cluster.api.patch(account(s), [{ op: 'add', path: '/imagePullSecrets/-', value: { name: 'last' } }]);
    await s.install([s.configMap('stays')]);
    expect(await pullSecrets(s)).toEqual(['tenant', 'both', 'later', 'last']);
  });

  test('may be tolerations, envFrom or subjects, which the server spells in its own way', async () => {
    const s = await cluster.scenario();
    const from = (name) => ({ configMapRef: { name } });
    const web = s.deployment('web', {}, { envFrom: [from('theirs')] });
    web.spec.template.spec.tolerations = [{ key: 'theirs', operator: 'Exists' }];
    const binding = (name, rest) =>
      s.make('rbac.authorization.k8s.io/v1', 'RoleBinding', 'view', { subjects: [{ kind: 'User', name }], ...rest });
    await cluster.api.create(web);
    await cluster.api.create(binding('theirs', { roleRef: { kind: 'ClusterRole', name: 'view' } }));
    const seen = async () => {
      const { tolerations, containers } = await podSpec(s);
      return [
        tolerations.map(({ key }) => key),
        containers[0].envFrom.map(({ configMapRef }) => configMapRef.name),
        (await get(binding())).subjects.map(({ name }) => name),
      ];
    };

    const tolerations = [{ key: 'ours', operator: 'Exists', value: '' }];
    await s.install([
      podPatch(s, { tolerations, containers: [{ name: 'main', envFrom: [from('ours')] }] }),
      mandatory(asPatch(binding('ours'))),
    ]);
    expect(await seen()).toEqual(Array(3).fill(['theirs', 'ours']));
    await s.expectAtRest();
    await s.remove();
    expect(await seen()).toEqual(Array(3).fill(['theirs']));
  });

  test('keeps what a controller appends, with no fight, through a release; not what a person does', async () => {
    const s = await cluster.scenario();
    const append = (name, manager) =>
      cluster.api.patch(account(s), [{ op: 'add', path: '/imagePullSecrets/-', value: { name } }], { manager });
    await s.install([mandatory(account(s, 'one'))]);
    await append('dockercfg', 'openshift-controller-manager');
    expect((await s.once()).outcomes).toEqual({ 'ServiceAccount/default': 'unchanged' });
    await s.expectAtRest();

    await append('late', 'openshift-controller-manager');
    await s.install([mandatory(account(s, 'two'))]);
    expect(await pullSecrets(s)).toEqual(['dockercfg', 'late', 'two']);
    await s.expectAtRest();
    await (await s.run()).ready();
    await append('mine', 'kubectl-edit');
    await eventually(async () => expect(await pullSecrets(s)).toEqual(['dockercfg', 'late', 'two']));
  });

  test('loses an item that a program has changed, and every added one in exact mode', async () => {
    const s = await cluster.scenario();
    const rule = (verb) => ({ apiGroups: [''], resources: ['pods'], verbs: [verb] });
    const role = (name) =>
      object('rbac.authorization.k8s.io/v1', 'ClusterRole', `${s.name}-${name}`, { rules: [rule('get')] });
    await s.install([role('changed'), mandatory(role('exact'))]);
    await cluster.api.patch(role('changed'), { rules: [rule('*')] }, { manager: 'site-ci' });
    await cluster.api.patch(role('exact'), { rules: [rule('get'), rule('*')] }, { manager: 'site-ci' });
    await s.once();
    for (const name of ['changed', 'exact']) expect((await get(role(name))).rules).toEqual([rule('get')]);
  });
});
