import pLimit from 'p-limit';
import { startControlPlane } from '../support/control-plane.js';
import { namespace, range, selecting, withMetadata } from '../support/objects.js';
import { sleep } from '../support/processes.js';
import { EXECUTABLE, kubeEnsure, launchRun, writeFiles } from '../support/product.js';
import { asFiles, baseline, median, memoryMib, printTable, quantile, timed, watchFromNow } from './measure.js';

const SAMPLES = 30;
const REST_MS = 10_000;

/** Four objects for each tenant, kept with no rights but those that `rbac` prints. */
export async function benchNamespaces() {
  const rows = [];
  for (const count of [100, 10_000]) {
    const cluster = await startControlPlane();
    rows.push([count, ...(await measure(cluster, 'tenants', count).finally(cluster.stop))]);
  }
  const header = [
    'Namespaces',
    'Created, s',
    'There, s',
    'There, peak MiB',
    'New namespace, median ms',
    '90th percentile ms',
  ];
  printTable([...header, 'MiB afterwards', 'Watches', 'Requests at rest'], rows);
}

async function measure(cluster, name, count) {
  const addTenant = (index) =>
    cluster.api.create(withMetadata(namespace(`${name}-${index}`), { labels: { [name]: '' } }));
  await pLimit(16).map(range(count), addTenant);
  const templates = baseline('', 4).map((manifest) => selecting(name, manifest));
  const bundle = [writeFiles(asFiles(templates)), '--name', name];
  const { stdout } = await kubeEnsure([
    'rbac',
    ...bundle,
    '--service-account',
    `default/${name}`,
    '--create-namespace',
  ]);
  await cluster.kubectl('apply', '--server-side', '-f', `${writeFiles({ 'rbac.yaml': stdout })}/rbac.yaml`);
  const words = [...bundle, '--kubeconfig', cluster.kubeconfig, '--as', `system:serviceaccount:default:${name}`];
  const once = () => timed(process.execPath, [EXECUTABLE, 'once', ...words, '--deadline', '20m']);
  const created = await once();
  const there = await once();

  const sinceStart = await cluster.recordRequests();
  const run = await (await launchRun(words)).ready(300_000);
  await sleep(5000);
  const times = await timeNewTenants(cluster, templates, (index) => addTenant(count + index));
  const atRest = await cluster.recordRequests();
  await sleep(REST_MS);
  const isAboutObjects = ({ uri }) => !uri.includes('/namespaces/kube-ensure/');
  const requests = (await atRest()).filter(({ verb, resource }) => verb !== 'watch' && resource !== 'leases');
  const watches = (await sinceStart()).filter((request) => request.verb === 'watch' && isAboutObjects(request));
  const mib = memoryMib(run.pid);
  await run.stop('SIGTERM');
  return [
    created.seconds.toFixed(2),
    there.seconds.toFixed(2),
    there.mib.toFixed(0),
    ...[median(times), quantile(times, 0.9), mib].map((value) => value.toFixed(0)),
    new Set(watches.map(({ uri }) => uri.split('?')[0])).size,
    requests.length,
  ];
}

/** From sending the Namespace to seeing the last of its objects on watches of our own. */
async function timeNewTenants(cluster, templates, addTenant) {
  let onAdded;
  const watches = await Promise.all(
    templates.map((template) =>
      watchFromNow(cluster, template, ({ type, object }) => {
        if (type === 'ADDED' && object.metadata.name === template.metadata.name) onAdded();
      }),
    ),
  );
  const times = [];
  for (const index of range(SAMPLES)) {
    let left = templates.length;
    const startedAt = performance.now();
    await Promise.all([new Promise((resolve) => (onAdded = () => --left || resolve())), addTenant(index)]);
    times.push(performance.now() - startedAt);
    await sleep(700);
  }
  for (const watch of watches) watch.destroy();
  return times;
}
