import { directed, object, widgetCrd, withMetadata } from '../support/objects.js';
import { applyPrinted } from '../support/printed.js';
import { eventually } from '../support/processes.js';
import { useCluster } from '../support/scenario.js';

const ADMISSION = 'admissionregistration.k8s.io';
const RBAC = 'rbac.authorization.k8s.io';
const cluster = useCluster({
  concurrent: true,
  flags: [
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
    '--feature-gates=ClusterTrustBundle=true,MutatingAdmissionPolicy=true',
    `--runtime-config=certificates.k8s.io/v1beta1=true,${ADMISSION}/v1beta1=true`,
  ],
});

const userOf = (s) => `system:serviceaccount:${s.name}:keeper`;
const may = (s, ...words) =>
  cluster.kubectl('auth', 'can-i', '--as', userOf(s), ...words).then(
    () => true,
    () => false,
  );

/** Ships the objects and applies what `rbac` prints for them. */
async function grant(s, objects, ...flags) {
  s.ship(objects);
  const { stdout } = await applyPrinted(cluster, ['rbac', s.folder, '--service-account', `${s.name}/keeper`, ...flags]);
  return stdout;
}

/** Runs `once` with no permissions but the printed ones. */
async function install(s, objects, ...flags) {
  const printed = await grant(s, objects, ...flags);
  const { code, logs, outcomes } = await s.onceAlone('--as', userOf(s), ...flags);
  expect({ code, errors: logs.filter(({ level }) => level === 'error') }).toEqual({ code: 0, errors: [] });
  return { printed, outcomes };
}

async function define(group, kind, plural, scope) {
  const crd = withMetadata(widgetCrd(group, undefined, undefined, { scope, names: { kind, plural } }), {
    name: `${plural}.${group}`,
    annotations: { 'api-approved.kubernetes.io': 'unapproved, for a test' },
  });
  await cluster.api.create(crd);
  await eventually(() => cluster.api.send('GET', `/apis/${group}/v1/${plural}`));
}

describe.each([
  ['Validating', 'v1', { validations: [{ expression: 'true' }] }, { validationActions: ['Deny'] }],
  [
    'Mutating',
    'v1beta1',
    {
      reinvocationPolicy: 'Never',
      mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression: '[JSONPatch{op: "remove", path: "/a"}]' } }],
    },
    {},
  ],
])('a %sAdmissionPolicy', (type, version, policySpec, bindingSpec) => {
  const resourceRules = [{ apiGroups: ['none.test'], apiVersions: ['*'], operations: ['CREATE'], resources: ['*'] }];
  const policy = (name, paramKind) =>
    object(`${ADMISSION}/${version}`, `${type}AdmissionPolicy`, name, {
      spec: { paramKind, matchConstraints: { resourceRules }, ...policySpec },
    });
  const binding = (name, policyName, paramRef) =>
    object(`${ADMISSION}/${version}`, `${type}AdmissionPolicyBinding`, name, {
      spec: { policyName, paramRef: { parameterNotFoundAction: 'Allow', ...paramRef }, ...bindingSpec },
    });

  test.concurrent('and its bindings may name parameters, which opens no others', async () => {
    const s = await cluster.scenario();
    const [secrets, widgets, unserved] = ['secrets', 'widgets', 'unserved'].map((word) => `${s.name}-${word}`);
    await install(s, [
      policy(secrets, { apiVersion: 'v1', kind: 'Secret' }),
      binding(secrets, secrets, { namespace: s.name, name: 'limits' }),
      widgetCrd(`${s.name}.kube.test`),
      policy(widgets, { apiVersion: `${s.name}.kube.test/v1`, kind: 'Widget' }),
      binding(widgets, widgets, { selector: {} }),
      policy(unserved, { apiVersion: 'later.kube.test/v1', kind: 'Limit' }),
    ]);
    expect(await may(s, 'get', 'secrets/other', '-n', s.name)).toBe(false);
  });

  test.concurrent('and its binding can be planned before either exists', async () => {
    const s = await cluster.scenario();
    const parameters = { namespace: s.name, name: 'limits' };
    await grant(s, [policy(s.name, { apiVersion: 'v1', kind: 'ConfigMap' }), binding(s.name, s.name, parameters)]);
    const { report } = await s.plan('--as', userOf(s));
    expect(report.objects.map(({ outcome }) => outcome)).toEqual(['created', 'created']);
  });

  test.concurrent('may be bound with a selector', async () => {
    const s = await cluster.scenario();
    await install(s, [
      policy(s.name, { apiVersion: 'v1', kind: 'ConfigMap' }),
      binding(s.name, s.name, { namespace: s.name, selector: {} }),
    ]);
    expect(await may(s, 'list', 'configmaps', '-n', 'default')).toBe(false);
  });

  test.concurrent('from elsewhere may be bound, and the output says what it cannot know', async () => {
    const s = await cluster.scenario();
    await cluster.api.create(policy(s.name, { apiVersion: 'v1', kind: 'ConfigMap' }));
    const { printed } = await install(s, [binding(s.name, s.name, { namespace: s.name, name: 'limits' })]);
    expect(printed).toMatch(new RegExp(`policy of these bindings is not in the bundle[^]*# - "${s.name}"`));
  });
});

test.concurrent('a ClusterTrustBundle may name its signer', async () => {
  const s = await cluster.scenario();
  const spec = { signerName: 'kube.test/signer', trustBundle: cluster.serving.cert.toString() };
  const bundle = object('certificates.k8s.io/v1beta1', 'ClusterTrustBundle', 'kube.test:signer:a', { spec });
  expect(Object.values((await install(s, [bundle])).outcomes)).toEqual(['created']);
});

test.concurrent('a ClusterRole may aggregate, and a patch of a binding need not name its role', async () => {
  const s = await cluster.scenario();
  const binding = object(`${RBAC}/v1`, 'ClusterRoleBinding', s.name, { subjects: [{ kind: 'User', name: 'a' }] });
  await cluster.api.create({ ...binding, subjects: [], roleRef: { kind: 'ClusterRole', name: 'view' } });
  const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: s.name } }] };
  const { outcomes } = await install(s, [
    object(`${RBAC}/v1`, 'ClusterRole', s.name, { aggregationRule }),
    directed(binding, { mode: 'patch', tier: 'mandatory' }),
  ]);
  expect(outcomes).toEqual({ [`ClusterRole/${s.name}`]: 'created', [`ClusterRoleBinding/${s.name}`]: 'updated' });
});

test.concurrent('the reference to --owner comes off an object that is now to stay', async () => {
  const s = await cluster.scenario();
  await cluster.api.create(s.deployment('driver'));
  const owner = ['--owner', `Deployment/${s.name}/driver`];
  const owners = async () => (await cluster.api.get(s.configMap('a'))).metadata.ownerReferences ?? [];
  await install(s, [s.configMap('a')], ...owner);
  expect(await owners()).toHaveLength(1);
  await install(s, [directed(s.configMap('a'), { prune: 'false' })], ...owner);
  expect(await owners()).toEqual([]);
});

test.concurrent('a manifest may gain references that block the deletion of their owners', async () => {
  const s = await cluster.scenario();
  const ownerReferences = [];
  for (const owner of [s.deployment('driver'), object(`${RBAC}/v1`, 'ClusterRole', s.name)]) {
    await cluster.api.create(owner);
    const { apiVersion, kind, metadata } = await cluster.api.get(owner);
    ownerReferences.push({ apiVersion, kind, name: metadata.name, uid: metadata.uid, blockOwnerDeletion: true });
  }
  await install(s, [s.claim('data')]);
  await install(s, [withMetadata(s.claim('data'), { ownerReferences, labels: { release: 'second' } })]);
  expect((await cluster.api.get(s.claim('data'))).metadata.ownerReferences).toEqual(ownerReferences);
});

test.concurrent('remove deletes the objects and the inventory', async () => {
  const s = await cluster.scenario();
  await install(s, [s.configMap('a')]);
  const { code, outcomes } = await s.remove('--as', userOf(s));
  expect({ code, outcomes, inventory: await cluster.api.get(s.head) }).toEqual({
    code: 0,
    outcomes: { 'ConfigMap/a': 'pruned' },
    inventory: undefined,
  });
});

test.concurrent('custom kinds from elsewhere work in either scope, and their CRDs may be read', async () => {
  const s = await cluster.scenario();
  const kinds = [
    ['policy.networking.k8s.io', 'AdminNetworkPolicy', 'adminnetworkpolicies', 'Cluster'],
    ['scope.kube.test', 'Gadget', 'gadgets', 'Namespaced'],
    ['cert-manager.io', 'Certificate', 'certificates', 'Namespaced'],
  ];
  for (const kind of kinds) await define(...kind);
  const { printed, outcomes } = await install(
    s,
    kinds.map(([group, kind]) => s.make(`${group}/v1`, kind, 'a')),
  );
  expect(Object.values(outcomes)).toEqual(['created', 'created', 'created']);
  expect(printed).toMatch(/scope of these is not known.*\n# - AdminNetworkPolicy.*\n# - Gadget.*\n---/);
  expect({
    itsCrd: await may(s, 'get', 'customresourcedefinitions/gadgets.scope.kube.test'),
    anotherCrd: await may(s, 'get', 'customresourcedefinitions/others.scope.kube.test'),
    wellKnownElsewhere: await may(s, 'list', 'certificates.cert-manager.io', '-n', 'default'),
  }).toEqual({ itsCrd: true, anotherCrd: false, wellKnownElsewhere: false });
});

test.concurrent("OpenShift's own checks on a Route's host and on a build's strategy are granted", async () => {
  const [s, plain] = [await cluster.scenario(), await cluster.scenario()];
  await grant(s, [
    s.make('route.openshift.io/v1', 'Route', 'a', { spec: { host: 'shop.kube.test' } }),
    plain.make('route.openshift.io/v1', 'Route', 'a', { spec: {} }),
    s.make('build.openshift.io/v1', 'BuildConfig', 'a', { spec: { strategy: { customStrategy: {} } } }),
  ]);
  const ask = async (where, verb, group, resource, subresource) => {
    const resourceAttributes = { namespace: where.name, verb, group: `${group}.openshift.io`, resource, subresource };
    const review = { spec: { user: userOf(s), resourceAttributes } };
    return (await cluster.api.send('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', review)).status
      .allowed;
  };
  expect([
    await ask(s, 'create', 'route', 'routes', 'custom-host'),
    await ask(s, 'update', 'route', 'routes', 'custom-host'),
    await ask(s, 'create', 'build', 'builds', 'custom'),
    await ask(plain, 'create', 'route', 'routes', 'custom-host'),
    await ask(s, 'create', 'build', 'builds', 'docker'),
  ]).toEqual([true, true, true, false, false]);
});

test.concurrent('autoscalers may be listed and watched where the bundle has something to scale', async () => {
  const [s, other] = [await cluster.scenario(), await cluster.scenario()];
  await install(s, [s.statefulSet('db'), other.daemonSet('agent')]);
  expect({
    list: await may(s, 'list', 'horizontalpodautoscalers', '-n', s.name),
    watch: await may(s, 'watch', 'horizontalpodautoscalers', '-n', s.name),
    elsewhere: await may(s, 'list', 'horizontalpodautoscalers', '-n', other.name),
  }).toEqual({ list: true, watch: true, elsewhere: false });
});
