// A Node whose pods are plain processes. The controllers and the scheduler are Kubernetes' own.
import { setTimeout as sleep } from 'node:timers/promises';
import { objectPath } from './api.js';
import { containerOf, startPod } from './kubelet.js';
import { object } from './objects.js';

const CONTROLLERS = ['deployment', 'replicaset', 'job', 'garbagecollector', 'namespace'];
const LABELS = { 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64', 'kubernetes.io/hostname': 'node' };
const TAINTS = [{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }];
/** An image of this registry cannot be pulled. */
export const UNREACHABLE = 'unreachable.test';

export async function startNode(cluster) {
  const { api } = cluster;
  const node = object('v1', 'Node', 'node', { metadata: { labels: LABELS } });
  const capacity = { cpu: '64', memory: '64Gi', pods: '100' };
  await api.create(node);
  await api.patch(node, { status: { capacity, allocatable: capacity } }, { subresource: 'status' });
  await api.patch(node, { spec: { taints: TAINTS } });
  cluster.startControllers(...CONTROLLERS);
  cluster.startScheduler();

  const running = new Map();
  const setStatus = (pod, status) => api.patch(pod, { status }, { subresource: 'status' }).catch(() => {});
  const statusOf = ({ name, image }, state) => [{ name, image, imageID: '', ready: false, restartCount: 0, state }];

  async function run(pod, life) {
    const { spec, metadata } = pod;
    const container = containerOf(spec);
    const ready = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    if (!container) return setStatus(pod, ready);
    if (container.image.startsWith(UNREACHABLE)) {
      const waiting = { reason: 'ImagePullBackOff', message: 'Back-off pulling image' };
      return setStatus(pod, { containerStatuses: statusOf(container, { waiting }) });
    }
    const child = await startPod(cluster, metadata.namespace, spec);
    life.child = child;
    const isUp = () =>
      child.probe(container.startupProbe).then(
        (status) => status === 200,
        () => false,
      );
    if (!container.startupProbe) await child.exited;
    while (child.exitCode === null && child.signalCode === null && !(await isUp())) await sleep(200);
    if (child.exitCode === null) return setStatus(pod, ready);
    if (child.exitCode === 0) return setStatus(pod, spec.restartPolicy === 'Never' ? { phase: 'Succeeded' } : ready);
    const terminated = { exitCode: child.exitCode, message: child.output.stderr.slice(-2000) };
    return setStatus(pod, { containerStatuses: statusOf(container, { terminated }) });
  }

  async function end(pod, life) {
    await life.started;
    await life.child?.stop('SIGTERM');
    await api.request('DELETE', objectPath(pod), { gracePeriodSeconds: 0 });
  }

  let isStopped = false;
  const syncing = (async () => {
    for (; !isStopped; await sleep(150)) {
      for (const item of await api.list(object('v1', 'Pod', ''), 'fieldSelector=spec.nodeName=node')) {
        const pod = { ...item, apiVersion: 'v1', kind: 'Pod' };
        const { uid, deletionTimestamp } = pod.metadata;
        if (!running.has(uid)) running.set(uid, {});
        const life = running.get(uid);
        if (deletionTimestamp) life.ended ??= end(pod, life);
        // A pod whose Secret is gone stays Pending.
        else life.started ??= run(pod, life).catch(() => {});
      }
    }
  })();
  return {
    async stop() {
      isStopped = true;
      await syncing;
    },
  };
}
