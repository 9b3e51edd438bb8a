import fs from 'node:fs';
import path from 'node:path';
import { startControlPlane } from '../support/control-plane.js';
import { namespace, range } from '../support/objects.js';
import { scratchFolder, sleep } from '../support/processes.js';
import { EXECUTABLE } from '../support/product.js';
import { median, printTable, timed } from './measure.js';

/** By folder, the namespace for objects that name none. */
const SETS = {
  'gateway-api-v1.2.1': 'default',
  'argo-cd': 'argocd',
  'kube-prometheus': 'default',
  'ingress-nginx': 'default',
  flannel: 'default',
};
const ROUNDS = 3;
const REPEATS = 3;
// A server that has just started, or has just got CRDs, is busy with its OpenAPI documents.
const CALM_MS = 2000;

export const corpusFolder = (set) =>
  process.env.KUBE_ENSURE_CORPUS && path.resolve(process.env.KUBE_ENSURE_CORPUS, set);

/** Each gives `install`, and `apply` for what is already there. */
const TOOLS = {
  async 'kube-ensure'(cluster, folder, where) {
    const words = [EXECUTABLE, 'once', folder, '--name', 'corpus', '-n', where, '--kubeconfig', cluster.kubeconfig];
    const apply = () => timed(process.execPath, words);
    return { install: apply, apply };
  },
  async kubectl(cluster, folder, where) {
    const env = { KUBECONFIG: cluster.kubeconfig, HOME: scratchFolder() };
    const kubectl = (...words) => timed(path.join(cluster.bin, 'kubectl'), words, { env });
    const applyFrom = (from) =>
      kubectl('apply', '--server-side', '-R', '-f', from, ...(where === 'default' ? [] : ['-n', where]));
    const apply = () => applyFrom(folder);
    const hasCrds = fs
      .readdirSync(folder, { recursive: true })
      .some(
        (name) =>
          /\.yaml$/.test(name) &&
          /^kind: CustomResourceDefinition/m.test(fs.readFileSync(path.join(folder, name), 'utf8')),
      );
    const wait = async () =>
      hasCrds ? (await kubectl('wait', '--for=condition=Established', 'crd', '--all')).seconds : 0;
    // Its discovery cache is warm, as it is for anybody who has used the cluster.
    await kubectl('api-resources');
    async function install() {
      // kubectl cannot apply custom resources along with their CRDs, so such a set has its own first step.
      const setup = path.join(folder, 'setup');
      if (fs.existsSync(setup))
        return { seconds: (await applyFrom(setup)).seconds + (await wait()) + (await apply()).seconds };
      const plain = await apply();
      return { ...plain, plainSeconds: plain.seconds, seconds: plain.seconds + (await wait()) };
    }
    return { install, apply };
  },
};

async function sample(tool, set) {
  const cluster = await startControlPlane({ audit: false });
  try {
    if (SETS[set] !== 'default') await cluster.api.create(namespace(SETS[set]));
    const { install, apply } = await TOOLS[tool](cluster, corpusFolder(set), SETS[set]);
    await sleep(CALM_MS);
    const created = await install();
    await sleep(CALM_MS);
    const there = [];
    while (there.length < REPEATS) there.push(await apply());
    return { created: [created], 'already there': there };
  } finally {
    await cluster.stop();
  }
}

/** Other projects' install manifests, each tool on a fresh server of its own in every round. */
export async function benchCorpus(sets = Object.keys(SETS)) {
  if (!corpusFolder('')) return console.log('\nKUBE_ENSURE_CORPUS is not set, so no real bundle is measured.');
  const rows = [];
  for (const set of sets) {
    const samples = { 'kube-ensure': [], kubectl: [] };
    for (const round of range(ROUNDS))
      for (const tool of round % 2 === 0 ? Object.keys(TOOLS) : Object.keys(TOOLS).reverse())
        samples[tool].push(await sample(tool, set));
    for (const work of ['already there', 'created']) {
      const middle = (tool, field) => median(samples[tool].flatMap((all) => all[work].map((one) => one[field] ?? NaN)));
      const ours = middle('kube-ensure', 'seconds');
      const [theirs, plain] = ['seconds', 'plainSeconds'].map((field) => middle('kubectl', field));
      const figures = [ours, theirs, ours / theirs, plain, ours / plain].map((value) =>
        Number.isNaN(value) ? '-' : value.toFixed(2),
      );
      rows.push([`${set}, ${work}`, ...figures, middle('kube-ensure', 'mib').toFixed(0)]);
    }
  }
  printTable(
    ['Work', 'kube-ensure, s', 'kubectl, s', 'Ratio', 'kubectl without the wait, s', 'Ratio to that', 'Peak MiB'],
    rows,
  );
}
