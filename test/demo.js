import { startControlPlane } from './support/control-plane.js';
import { eventually } from './support/processes.js';
import { kubeEnsure, launch } from './support/product.js';

const say = (text) => console.log(`\n== ${text}`);
const APF = 'flowcontrol.apiserver.k8s.io/v1';
const level = (name) => ({ apiVersion: APF, kind: 'PriorityLevelConfiguration', metadata: { name } });
const probes = { apiVersion: APF, kind: 'FlowSchema', metadata: { name: 'probes' } };
const exempt = { apiVersion: APF, kind: 'FlowSchema', metadata: { name: 'exempt' } };
const shares = (count) => JSON.stringify({ spec: { limited: { nominalConcurrencyShares: count } } });

say('Starting a throwaway etcd and kube-apiserver on loopback. Your own kubeconfig is not used.');
const cluster = await startControlPlane({ audit: false });
const flags = ['--kubeconfig', cluster.kubeconfig, '--log-format', 'text'];
const sharesOf = async (name) => (await cluster.api.get(level(name))).spec.limited.nominalConcurrencyShares;

async function kubectl(...words) {
  console.log(`$ kubectl ${words.map((word) => (word.includes('"') ? `'${word}'` : word)).join(' ')}`);
  await cluster.kubectl(...words);
}

async function once() {
  console.log('$ kube-ensure once');
  const { code, stdout, stderr } = await kubeEnsure(['once', ...flags]);
  process.stdout.write(stderr + stdout.replace(/^unchanged .*\n/gm, '').replace(/^OUTCOME.*\n\n/, ''));
  if (code !== 0) throw new Error(`kube-ensure exited with ${code}`);
}

let sidecar;
try {
  say('bootstrap/ is the stock API Priority and Fairness set, so on a stock cluster it changes nothing.');
  await once();

  say('The operator deletes one object, edits another, and takes a third over.');
  await kubectl('delete', 'flowschema', 'probes');
  await kubectl('patch', 'prioritylevelconfiguration', 'workload-high', '--type=merge', '-p', shares(1));
  await kubectl(
    'annotate',
    '--overwrite',
    'prioritylevelconfiguration',
    'workload-low',
    'apf.kubernetes.io/autoupdate-spec=false',
  );
  await kubectl('patch', 'prioritylevelconfiguration', 'workload-low', '--type=merge', '-p', shares(250));
  await once();

  say('As a sidecar, it repairs as the watch event arrives. The second object is a mandatory one.');
  console.log('$ kube-ensure run &');
  sidecar = launch(['run', ...flags]);
  sidecar.stderr.on('data', (text) => process.stdout.write(text));
  const logged = (text) =>
    eventually(() => {
      if (!sidecar.output.stderr.includes(text)) throw new Error(`kube-ensure never logged "${text}"`);
    });
  await logged('ready');
  await kubectl('patch', 'prioritylevelconfiguration', 'global-default', '--type=merge', '-p', shares(2));
  await logged('global-default updated');
  await kubectl('delete', '--wait=false', 'flowschema', 'exempt');
  await logged('exempt created');

  say('In the cluster now:');
  console.log(`FlowSchema probes (suggested) is back: ${Boolean(await cluster.api.get(probes))}`);
  console.log(`FlowSchema exempt (mandatory) is back: ${Boolean(await cluster.api.get(exempt))}`);
  console.log(`workload-high has the bundle's shares: ${await sharesOf('workload-high')}`);
  console.log(`workload-low has the operator's shares: ${await sharesOf('workload-low')}`);
} finally {
  await sidecar?.stop('SIGTERM');
  await cluster.stop();
  say('The control plane is stopped, and its files are gone.');
}
