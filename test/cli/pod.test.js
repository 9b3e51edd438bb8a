import { containerOf, podSpecOf } from '../support/kubelet.js';
import { objectsIn } from '../support/objects.js';
import { kubeEnsure, settings, writeFiles } from '../support/product.js';
import { expectRefusal } from '../support/refusal.js';

const { configMap, deployment } = objectsIn('default');
const folder = writeFiles({ 'bundle.yaml': [settings('shop'), configMap('a')] });
const fileOf = (content) => `${writeFiles({ 'a.yaml': typeof content === 'string' ? content : [content] })}/a.yaml`;
const print = (...flags) => kubeEnsure(['manifests', folder, ...flags, '-o', 'json']);
const specOf = async (...flags) => podSpecOf((await print(...flags)).report.items.at(-1));

function hostWith({ container, metadata, ...pod }) {
  const workload = deployment('app', {}, container);
  Object.assign(workload.spec.template.spec, pod);
  Object.assign(workload.spec.template.metadata, metadata);
  return ['--inject', fileOf(workload)];
}

test('the image has its full name, and runs on the architectures that it has', async () => {
  const spec = await specOf();
  expect(containerOf(spec).image).toBe('docker.io/library/node:26-alpine');
  expect(JSON.stringify(spec.affinity)).toContain(
    '"key":"kubernetes.io/arch","operator":"In","values":["amd64","arm64"]',
  );
});

test('--pod-spec is merged in, and a slip in it has a line', async () => {
  const partial =
    'priorityClassName: high\ncontainers:\n  - name: kube-ensure\n    securityContext: {runAsUser: null}\n';
  const spec = await specOf('--pod-spec', fileOf(partial));
  expect([spec.priorityClassName, containerOf(spec).securityContext.runAsUser]).toEqual(['high', undefined]);
  expectRefusal(
    await print('--pod-spec', fileOf(`${partial}toleration: []\n`)),
    /a.yaml:5: .*did you mean tolerations\?/,
  );
});

test.each([
  [
    'Guaranteed',
    { limits: { cpu: 1, memory: '1Gi' }, requests: { cpu: '1000m' } },
    { cpu: '250m', memory: '256Mi' },
    '250m',
  ],
  [
    'under a quota on limits',
    { limits: { cpu: 2, memory: '1Gi' }, requests: { cpu: 1 } },
    { cpu: '20m', memory: '128Mi' },
    '500m',
  ],
])('a pod that is %s stays so', async (_title, resources, requests, cpu) =>
  expect(containerOf(await specOf(...hostWith({ container: { resources } }))).resources).toEqual({
    requests,
    limits: { cpu, memory: '256Mi' },
  }),
);

test("a sidecar starts after a mesh's proxy", async () => {
  const initContainers = ['istio-init', 'istio-proxy', 'mine'].map((name) => ({ name, image: name }));
  const spec = await specOf(...hostWith({ initContainers }));
  expect(spec.initContainers.map(({ name }) => name)).toEqual(['istio-init', 'istio-proxy', 'kube-ensure', 'mine']);
});

test.each([
  [{ os: { name: 'windows' } }, /runs on Windows.*--form deployment/],
  [{ metadata: { annotations: { 'linkerd.io/inject': 'enabled' } } }, /before linkerd-proxy.*skip-outbound-ports/],
  [{ hostNetwork: true, container: { name: 'kube-proxy' } }, /before kube-proxy.*pass --api-server/],
])('--inject refuses %j', async (pod, message) => expectRefusal(await print(...hostWith(pod)), message));
