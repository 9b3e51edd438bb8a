import { X509Certificate } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { findHelm } from '../support/binaries.js';
import { CHART } from '../support/chart.js';
import { podSpecOf, startPod } from '../support/kubelet.js';
import { object, switchOf, widgetCrd } from '../support/objects.js';
import { mispredicted, outcomesOf } from '../support/outcomes.js';
import { eventually } from '../support/processes.js';
import { ROOT, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';
import { commandsUnder, shell as runScript } from '../support/shell.js';

const cluster = useCluster({ concurrent: true });
const get = (target) => cluster.api.get(target);
const env = { KUBE_ENSURE_OUTPUT: 'json', KUBE_ENSURE_DEADLINE: '60s' };
const shell = (cwd, command) => runScript(cluster, cwd, command, { env, folders: [path.dirname(findHelm())] });

beforeAll(() => void cluster.track(cluster.startControllers('deployment')));

/** Runs the commands under a heading of the page. Gives the outcomes of its `once`, which its `plan` must predict. */
async function follow(heading, cwd) {
  const commands = commandsUnder('docs/moving.md', heading);
  const reports = [];
  for (const command of commands.split('\n')) {
    const stdout = await shell(cwd, command);
    if (command.includes('kube-ensure')) reports.push(JSON.parse(stdout).objects);
  }
  const [planned, done = []] = reports;
  expect(mispredicted(planned, done)).toEqual([]);
  return outcomesOf(done);
}

/** The names of the ReplicaSets, once the Deployment's controller has acted on its latest spec. */
async function replicaSets(s) {
  await eventually(async () => {
    const { metadata, status } = await get(s.deployment('web'));
    expect(status.observedGeneration).toBe(metadata.generation);
  });
  return (await cluster.api.list(s.make('apps/v1', 'ReplicaSet', ''))).map(({ metadata }) => metadata.name);
}

/** Helm waits for a hook Job, and there is no node to run it. */
async function complete(job) {
  await eventually(async () => expect(await get(job)).toBeDefined());
  const now = new Date().toISOString();
  const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
  const status = { startTime: now, completionTime: now, succeeded: 1, conditions };
  await cluster.api.patch(job, { status }, { manager: 'kube-controller-manager', subresource: 'status' });
}

test.concurrent('a Helm release is adopted without a new ReplicaSet, then upgraded, and Helm is dropped', async () => {
  const s = await cluster.scenario('shop');
  const crd = widgetCrd('shop.kube.test');
  const webhook = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'shop');
  const cwd = writeFiles({ ...CHART, 'chart/crds/widgets.yaml': JSON.stringify(crd) });
  const generated = async () => ({
    password: (await get(s.secret('password'))).data.password,
    certificate: (await get(s.secret('tls'))).data['tls.crt'],
    ca: (await get(webhook)).webhooks[0].clientConfig.caBundle,
  });
  await Promise.all([shell(cwd, 'helm install shop ./chart -n shop'), complete(s.job('migrate'))]);
  const installed = { generated: await generated(), replicaSets: await replicaSets(s) };
  expect(installed.replicaSets).toHaveLength(1);

  expect(await follow('Adopt the release', cwd)).toEqual({
    'ConfigMap/extra': 'unchanged',
    'Deployment/web': 'unchanged',
    'Secret/licence': 'unchanged',
    'Secret/password': 'unchanged',
    'Secret/tls': 'unchanged',
    'Service/web': 'unchanged',
    'ValidatingWebhookConfiguration/shop': 'unchanged',
  });
  expect({ generated: await generated(), replicaSets: await replicaSets(s) }).toEqual(installed);

  writeFiles({ 'values.yaml': 'tag: 2\nextras: false\n' }, cwd);
  expect(await follow('Upgrade', cwd)).toEqual({
    'ConfigMap/extra': 'pruned',
    'ConfigMap/migration': 'updated',
    'CustomResourceDefinition/widgets.shop.kube.test': 'unchanged',
    'Deployment/web': 'updated',
    'Job/migrate': 'updated',
    'Secret/licence': 'orphaned',
    'Secret/password': 'unchanged',
    'Secret/tls': 'updated',
    'Service/web': 'unchanged',
    'ValidatingWebhookConfiguration/shop': 'updated',
  });
  const images = async (target) => (await get(target)).spec.template.spec.containers.map(({ image }) => image);
  expect({ web: await images(s.deployment('web')), migrate: await images(s.job('migrate')) }).toEqual({
    web: ['app:2'],
    migrate: ['app:2'],
  });
  expect(await replicaSets(s)).toHaveLength(2);
  expect(await get(s.job('uninstall'))).toBeUndefined();
  const { password, certificate, ca } = await generated();
  expect(password).toBe(installed.generated.password);
  expect(ca).not.toBe(installed.generated.ca);
  expect(new X509Certificate(atob(certificate)).verify(new X509Certificate(atob(ca)).publicKey)).toBe(true);

  const remaining = [
    ...['licence', 'password', 'tls'].map((name) => s.secret(name)),
    ...[s.configMap('migration'), s.deployment('web'), s.job('migrate'), s.service('web'), crd, webhook],
  ];
  const uids = () => Promise.all(remaining.map(async (target) => (await get(target)).metadata.uid));
  const before = await uids();
  expect(await shell(cwd, 'helm list -q -n shop')).toBe('shop\n');
  await follow('Drop Helm', cwd);
  expect(await shell(cwd, 'helm list -q -n shop')).toBe('');
  expect(await uids()).toEqual(before);

  // The next render differs only in what the chart generates.
  const changed = Object.entries(await follow('Upgrade', cwd)).filter(([, outcome]) => outcome !== 'unchanged');
  expect(Object.fromEntries(changed)).toEqual({
    'Secret/tls': 'updated',
    'ValidatingWebhookConfiguration/shop': 'updated',
  });
});

test.concurrent("the page's warnings hold: of a first run without --adopt, lookup, and helm uninstall", async () => {
  const s = await cluster.scenario('careless');
  const cwd = writeFiles(CHART);
  const once = async (render, flags = '') =>
    outcomesOf(
      JSON.parse(await shell(cwd, `${render} | kube-ensure once - --name careless -n careless ${flags}`)).objects,
    );
  await shell(cwd, 'helm install careless ./chart -n careless --no-hooks');
  await shell(cwd, 'helm upgrade careless ./chart -n careless --no-hooks --set tag=2');

  const manifest = 'helm get manifest careless -n careless';
  await cluster.api.patch(s.deployment('web'), { spec: { minReadySeconds: 5 } });
  expect(await once(manifest)).toMatchObject({ 'Deployment/web': 'operator-owned' });
  expect(await once(manifest, '--adopt')).toMatchObject({ 'Deployment/web': 'operator-owned' });
  const password = async () => (await get(s.secret('password'))).data.password;
  const first = await password();
  expect(await once('helm template careless ./chart -n careless')).toMatchObject({ 'Secret/password': 'updated' });
  const { records } = JSON.parse(await shell(cwd, 'kube-ensure history --name careless'));
  await shell(cwd, `kube-ensure undo ${records.find(({ name }) => name === 'password').id} --name careless`);
  await once('helm template careless ./chart -n careless');
  expect(await password()).toBe(first);

  await shell(cwd, 'helm uninstall careless -n careless --no-hooks');
  expect({ deployment: await get(s.deployment('web')), service: await get(s.service('web')) }).toEqual({});
});

test.concurrent('what kubectl applied from a kustomization is adopted without a new ReplicaSet', async () => {
  const s = await cluster.scenario('web');
  const kustomization = (value) => ({
    'overlay/kustomization.yaml': `namespace: web\nresources: [web.yaml]\nconfigMapGenerator: [{ name: settings, literals: [key=${value}] }]\n`,
  });
  const deployment = s.deployment('web', {}, { envFrom: [{ configMapRef: { name: 'settings' } }] });
  const cwd = writeFiles({ 'overlay/web.yaml': JSON.stringify(deployment) });
  for (const value of ['first', 'second']) {
    await shell(writeFiles(kustomization(value), cwd), 'kubectl apply -k ./overlay');
    await replicaSets(s);
  }
  const state = async () => ({ replicaSets: await replicaSets(s), configMaps: await s.configMapNames() });
  const before = await state();

  expect(Object.values(await follow('From kustomize or kubectl', cwd))).toEqual(['unchanged', 'unchanged']);
  expect(await state()).toEqual(before);
  expect(switchOf(await get(deployment))).toBe('true');
});

test("the README's commands have the cluster keep a chart", async () => {
  const [command] = /^helm template .*/m.exec(fs.readFileSync(path.join(ROOT, 'README.md'), 'utf8'));
  // No kubelet runs here, so the test starts the pod itself.
  await shell(writeFiles(CHART), `${command.replaceAll(/\bshop\b/g, 'fresh')} --detach`);
  const where = 'kube-ensure-fresh';
  const deployment = await get(object('apps/v1', 'Deployment', where, { metadata: { namespace: where } }));
  const pod = await startPod(cluster, where, podSpecOf(deployment));
  await pod.started();
  const status = JSON.parse(await shell(ROOT, 'kube-ensure status --name fresh --exit-code'));
  expect({ enforced: status.enforced, count: status.objects.length }).toEqual({ enforced: true, count: 9 });
  expect(await pod.stop('SIGTERM')).toBe(0);
});
