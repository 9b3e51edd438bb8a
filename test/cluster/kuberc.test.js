import fs from 'node:fs';
import path from 'node:path';
import { kubeEnsure, writeFiles } from '../support/product.js';
import { useCluster } from '../support/scenario.js';

const cluster = useCluster();

const preference = (policy, allowlist, version = 'v1beta1') => ({
  apiVersion: `kubectl.config.k8s.io/${version}`,
  kind: 'Preference',
  credentialPluginPolicy: policy,
  credentialPluginAllowlist: allowlist,
});
const DENY = [preference('DenyAll')];
const allow = (...commands) => [
  preference(
    'Allowlist',
    commands.map((command) => ({ command })),
  ),
];

/**
 * Runs a command in a home that has the plugin `login` in `bin`, which is on PATH, and another in `other`. `~` in the
 * case stands for that home. Gives the exit code and the plugins that ran.
 */
async function connect(given) {
  const answer = JSON.stringify({ status: { token: cluster.tokens.product }, access_token: cluster.tokens.product });
  const script = `#!/bin/sh\necho "\${0#$HOME/}" >> "$HOME/ran"\necho '${answer}'\n`;
  const home = writeFiles({ 'bin/login': script, 'other/login': script, ran: '' });
  for (const folder of ['bin', 'other']) fs.chmodSync(path.join(home, folder, 'login'), 0o755);
  fs.symlinkSync('login', path.join(home, 'bin/link'));

  const { kuberc, files, exec, user, env, flags = [] } = JSON.parse(JSON.stringify(given).replaceAll('~', home));
  writeFiles({ ...(kuberc !== undefined && { '.kube/kuberc': kuberc }), ...files }, home);
  const plugin = { apiVersion: 'client.authentication.k8s.io/v1', command: 'login', ...exec };
  const kubeconfig = cluster.writeKubeconfig(cluster.port, user ?? { exec: plugin });
  const { code, stderr } = await kubeEnsure(['list', '--kubeconfig', kubeconfig, ...flags], {
    env: { HOME: home, PATH: path.join(home, 'bin'), ...env },
  });
  return { code, stderr, ran: fs.readFileSync(path.join(home, 'ran'), 'utf8').trim() };
}

test.each(
  Object.entries({
    'no kuberc': {},
    'an empty kuberc': { kuberc: '' },
    'no policy': { kuberc: [preference()] },
    AllowAll: { kuberc: [preference('AllowAll')] },
    'its name listed': { kuberc: allow('another', 'login') },
    'its name listed as in kubectl 1.35': { kuberc: [preference('Allowlist', [{ name: 'login' }])] },
    'its path listed': { kuberc: allow('~/bin/login') },
    'its name listed, and its path in the kubeconfig': { kuberc: allow('login'), exec: { command: '~/bin/login' } },
    'another PATH in the kubeconfig': { kuberc: allow('login'), exec: { env: [{ name: 'PATH', value: '~/other' }] } },
    'KUBERC=off': { kuberc: DENY, env: { KUBERC: 'off' } },
    'KUBECTL_KUBERC=false': { kuberc: DENY, env: { KUBECTL_KUBERC: 'false' } },
    'KUBERC over the default': { kuberc: DENY, files: { rc: allow('login') }, env: { KUBERC: '~/rc' } },
    '--kuberc over KUBERC': {
      files: { rc: allow('login'), deny: DENY },
      env: { KUBERC: '~/deny' },
      flags: ['--kuberc', '~/rc'],
    },
  }),
)('the plugin runs with %s', async (_, given) => {
  expect(await connect(given)).toEqual({ code: 0, stderr: '', ran: 'bin/login' });
});

const UNLISTED = /kuberc does not allow .* add it to credentialPluginAllowlist/;
const provider = (config) => ({ 'auth-provider': { name: 'gcp', config } });

test.each([
  ['DenyAll', { kuberc: DENY }, /kuberc does not allow .*bin\/login.* DenyAll/],
  ['DenyAll in KUBERC', { files: { rc: DENY }, env: { KUBERC: '~/rc' } }, /rc does not allow/],
  ['DenyAll in a later document', { kuberc: [preference('AllowAll', undefined, 'v2'), ...DENY] }, /DenyAll/],
  ['another plugin listed', { kuberc: allow('another') }, UNLISTED],
  ['a namesake off PATH', { kuberc: allow('login'), exec: { command: '~/other/login' } }, UNLISTED],
  ['a link to a listed plugin', { kuberc: allow('login'), exec: { command: 'link' } }, UNLISTED],
  ['a pattern', { kuberc: allow('~/bin/*') }, UNLISTED],
  ['a listed plugin that is missing', { kuberc: allow('absent'), exec: { command: 'absent' } }, /not on PATH/],
  ["an auth provider's command", { kuberc: allow('login'), user: provider({ 'cmd-path': 'login' }) }, /cmd-path/],
  ["an auth provider's plugin", { kuberc: DENY, user: provider({ exec: { command: 'login' } }) }, /DenyAll/],
  ['a misspelt policy', { kuberc: [preference('denyall')] }, /did you mean DenyAll\?/],
  ['a policy that is not text', { kuberc: [preference(false)] }, /cannot be "false"/],
  ['an allowlist without its policy', { kuberc: [preference(undefined, [{ command: 'login' }])] }, /needs/],
  ['an empty allowlist', { kuberc: allow() }, /lists no plugin/],
  ['an entry that is text', { kuberc: [preference('Allowlist', ['login'])] }, /entry 1 .* must name one/],
  ['two names in an entry', { kuberc: [preference('Allowlist', [{ name: 'a', command: 'login' }])] }, /must name one/],
  ['a path that is not normalised', { kuberc: allow('login', '~/bin/../bin/login') }, /entry 2 .* normalised/],
  ['a kuberc that does not parse', { kuberc: 'credentialPluginPolicy: [DenyAll' }, /kuberc:\d+: /],
  ['a KUBERC that is missing', { env: { KUBERC: '~/absent' } }, /absent: cannot read the kuberc/],
  ['--kuberc beside KUBERC=off', { env: { KUBERC: 'off' }, flags: ['--kuberc', '~/rc'] }, /turns kuberc off/],
])('no plugin runs with %s', async (_, given, message) => {
  expect(await connect(given)).toEqual({ code: 2, stderr: expect.stringMatching(message), ran: '' });
});

test('DenyAll does not stop a user who needs no plugin', async () => {
  const user = { token: cluster.tokens.product, exec: { command: 'login' } };
  expect(await connect({ kuberc: DENY, user })).toEqual({ code: 0, stderr: '', ran: '' });
});
