import { parseAllDocuments } from 'yaml';
import { podSpecOf, startPod } from '../support/kubelet.js';
import { mandatory, object } from '../support/objects.js';
import { applyPrinted } from '../support/printed.js';
import { eventually } from '../support/processes.js';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const RBAC = 'rbac.authorization.k8s.io';
const cluster = useCluster({ concurrent: true });

async function expectRepaired(secret) {
  await cluster.api.patch(secret, { stringData: { key: 'damaged' } });
  await eventually(async () => expect((await cluster.api.get(secret)).data).toEqual({ key: btoa('value') }));
}

const adminBinding = (name) =>
  object(`${RBAC}/v1`, 'ClusterRoleBinding', name, {
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ apiGroup: RBAC, kind: 'User', name: 'contractor' }],
  });

const viewers = ({ name }) => object(`${RBAC}/v1`, 'ClusterRole', `${name}-viewers`);

/** Gives the workload as it was printed. */
async function deploy(folder, ...flags) {
  const { stdout } = await applyPrinted(cluster, ['manifests', folder, '--create-namespace', ...flags]);
  return parseAllDocuments(stdout).at(-1).toJS();
}

async function start(workload) {
  const spec = podSpecOf(await cluster.api.get(workload));
  // Only then does it log each outcome.
  spec.containers[0].args.push('--log-level=debug');
  return startPod(cluster, 'kube-ensure', spec);
}

test.concurrent("an administrator's plan and the pod agree, through install, upgrade and rollout undo", async () => {
  const [s, other] = [await cluster.scenario(), await cluster.scenario()];
  cluster.track(cluster.startControllers('deployment'));
  const onlyFirst = mandatory(other.secret('only-first', { key: 'value' }));
  const common = (tag) => [
    // Both releases have a role in each place, so that one could replace the other's.
    other.configMap('same'),
    viewers(s),
    s.configMap('changes', { tag }),
    s.deployment('web', {}, { image: tag }),
  ];
  const first = s.ship([...common('v1'), adminBinding(s.name), onlyFirst], {}, writeFiles({}));
  const second = s.ship([...common('v2'), s.role('only-second')], {}, writeFiles({}));
  const deployment = object('apps/v1', 'Deployment', `kube-ensure-${s.name}`, {
    metadata: { namespace: 'kube-ensure' },
  });
  let pod;

  async function expectAsPlanned(folder, change) {
    const plan = () => kubeEnsure(['plan', folder, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
    await change();
    // A plan beside a running instance of another release would only stand by.
    if (pod) expect(await pod.stop('SIGTERM')).toBe(0);
    const { report } = await plan();
    const nameOf = ({ outcome, kind, name }) => `${outcome} ${kind}/${name}`;
    const planned = report.objects.filter(({ outcome }) => outcome !== 'unchanged').map(nameOf);
    pod = await start(deployment);
    await pod.started();
    const lines = () =>
      pod.logs().map(({ msg }) => /^(\w+) (?:\S+\/)?(\S+) (created|updated|pruned|orphaned):/.exec(msg));
    const done = () => lines().flatMap((it) => (it ? nameOf({ kind: it[1], name: it[2], outcome: it[3] }) : []));
    await eventually(() => expect(done().sort()).toEqual(planned.sort()), 40_000);
    expect(pod.logs().filter(({ level }) => level === 'error')).toEqual([]);
    expect(Object.values((await plan()).outcomes).filter((outcome) => outcome !== 'unchanged')).toEqual([]);
    return planned;
  }
  const rolledOut = (count) =>
    eventually(async () => {
      const { metadata } = await cluster.api.get(deployment);
      expect(metadata.annotations?.['deployment.kubernetes.io/revision']).toBe(count);
    });

  expect(await expectAsPlanned(first, () => deploy(first).then(() => rolledOut('1')))).toHaveLength(6);
  const upgrade = await expectAsPlanned(second, async () => {
    await deploy(second).then(() => rolledOut('2'));
    // The first release's pod still runs, as it would after an apply that failed halfway.
    await expectRepaired(onlyFirst);
  });
  expect(upgrade).toEqual(expect.arrayContaining([`pruned ClusterRoleBinding/${s.name}`, 'pruned Secret/only-first']));
  const undo = () => cluster.kubectl('-n', 'kube-ensure', 'rollout', 'undo', `deployment/${deployment.metadata.name}`);
  expect(await expectAsPlanned(first, undo)).toEqual(
    expect.arrayContaining([`created ClusterRoleBinding/${s.name}`, 'pruned Role/only-second']),
  );
  await expectRepaired(onlyFirst);
});

test.concurrent('an install whose RBAC has the fixed name of earlier versions is upgraded and pruned', async () => {
  const s = await cluster.scenario();
  s.ship([viewers(s), adminBinding(s.name)]);
  const { report } = await kubeEnsure(['manifests', s.folder, '--form', 'job', '--create-namespace', '-o', 'json']);
  const name = `kube-ensure-${s.name}`;
  const earlier = report.items.map((item) => {
    if (!item.apiVersion.startsWith(RBAC)) return item;
    const roleRef = item.roleRef && { ...item.roleRef, name };
    return { ...item, metadata: { name, namespace: item.metadata.namespace }, roleRef };
  });
  await cluster.kubectl('apply', '--server-side', '-f', writeFiles({ 'all.yaml': earlier }));
  await (await start(earlier.at(-1))).started();

  await (await start(await deploy(s.ship([viewers(s)]), '--form', 'job'))).started();
  expect(await cluster.api.get(adminBinding(s.name))).toBeUndefined();
});

test.concurrent('--previous stands in for RBAC that is gone, and each one counts', async () => {
  const s = await cluster.scenario();
  const previous = ['a', 'b'].flatMap((name) => ['--previous', s.ship([s.configMap(name)], {}, writeFiles({}))]);
  await s.install(['a', 'b', 'c'].map((name) => s.configMap(name)));
  s.ship([s.configMap('c')]);
  const { outcomes } = await s.onceAlone(...(await s.grant(...previous)));
  expect(outcomes).toEqual({ 'ConfigMap/a': 'pruned', 'ConfigMap/b': 'pruned', 'ConfigMap/c': 'unchanged' });
});
