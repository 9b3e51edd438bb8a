import { startControlPlane } from './support/control-plane.js';
import { eventually } from './support/processes.js';
import { kubeEnsure, launch, settings, writeFiles } from './support/product.js';

const say = (text) => console.log(`\n== ${text}`);
const APF = 'flowcontrol.apiserver.k8s.io/v1';
const level = (name) => ({ apiVersion: APF, kind: 'PriorityLevelConfiguration', metadata: { name } });
const probes = { apiVersion: APF, kind: 'FlowSchema', metadata: { name: 'probes' } };
const exempt = { apiVersion: APF, kind: 'FlowSchema', metadata: { name: 'exempt' } };
const shares = (count) => JSON.stringify({ spec: { limited: { nominalConcurrencyShares: count } } });

const dns = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'dns', namespace: 'default' } };
const corefile = (...plugins) => `.:53 {\n${plugins.map((plugin) => `    ${plugin}\n`).join('')}}\n`;
const dnsRelease = (version, Corefile) =>
  writeFiles({ 'bundle.yaml': [settings('dns', { version, autoupdate: 'merge' }), { ...dns, data: { Corefile } }] });
const FIRST = corefile('log', 'forward . 192.0.2.1', 'reload', 'cache 30', 'errors');
const STUB_ZONE = 'corp.example:53 {\n    forward . 10.0.0.53\n}\n';
const folders = {
  'dns-1.0/': dnsRelease('1.0.0', FIRST),
  'dns-2.0/': dnsRelease('2.0.0', FIRST.replace('cache 30', 'cache 60').replace('log', 'ready')),
};

say('Starting a throwaway etcd and kube-apiserver on loopback. Your own kubeconfig is not used.');
const cluster = await startControlPlane({ audit: false });
const flags = ['--kubeconfig', cluster.kubeconfig, '--log-format', 'text'];
const sharesOf = async (name) => (await cluster.api.get(level(name))).spec.limited.nominalConcurrencyShares;

async function kubectl(...words) {
  console.log(`$ kubectl ${words.map((word) => (word.includes('"') ? `'${word}'` : word)).join(' ')}`);
  await cluster.kubectl(...words);
}

async function show(...words) {
  console.log(`$ kube-ensure ${words.join(' ')}`);
  const { code, stdout, stderr } = await kubeEnsure([...words.map((word) => folders[word] ?? word), ...flags]);
  process.stdout.write(stderr + stdout.replace(/^unchanged .*\n/gm, '').replace(/^OUTCOME.*\n\n/, ''));
  if (code !== 0) throw new Error(`kube-ensure exited with ${code}`);
}

let sidecar;
try {
  const showCorefile = async () => process.stdout.write((await cluster.api.get(dns)).data.Corefile);
  say('A bundle with `autoupdate: merge` ships a DNS configuration.');
  await show('once', 'dns-1.0/');
  await showCorefile();

  say('The operator adds a stub zone.');
  await kubectl('patch', 'configmap', 'dns', '-p', JSON.stringify({ data: { Corefile: FIRST + STUB_ZONE } }));

  say('The next release changes two lines of the same text. They come in, and the stub zone stays.');
  await show('once', 'dns-2.0/');
  await showCorefile();

  say("`diff` shows the operator's edits, and needs no files.");
  await show('diff', '--name', 'dns');

  say('bootstrap/ is the stock API Priority and Fairness set, so on a stock cluster it changes nothing.');
  await show('once');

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
  await show('once');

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
