import { exec } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';
import { parseJson, textAt, valueAt, type Json } from '../../util/json.ts';
import { quote } from '../../util/text.ts';
import type { ExecConfig, ExecCredential } from './exec-plugin.ts';
import type { PluginPolicy } from './kuberc.ts';
import * as clock from '../../util/clock.ts';

/** A kubeconfig's `auth-provider`, which exec plugins have replaced. client-node puts its token files here too. */
export interface AuthProvider {
  name?: string;
  config?: { exec?: ExecConfig } & Partial<Record<Setting, string>>;
}

type Setting =
  | 'tokenFile'
  | 'id-token'
  | 'access-token'
  | 'expiry'
  | 'expires-on'
  | 'cmd-path'
  | 'cmd-args'
  | 'token-key'
  | 'expiry-key';

const SUCCESSORS = new Map([
  ['oidc', 'kubelogin (kubectl oidc-login)'],
  ['gcp', 'gke-gcloud-auth-plugin'],
  ['azure', "Azure's kubelogin"],
]);

/**
 * An OIDC token is not refreshed: the issuer may replace the refresh token on use, and unless the new one were written
 * to the kubeconfig, kubectl would be signed out.
 */
export async function credentialOf(
  { name = '', config }: AuthProvider,
  [policy]: readonly PluginPolicy[],
  limits: { timeout: number; signal: AbortSignal },
): Promise<ExecCredential> {
  if (config?.tokenFile) return { token: fs.readFileSync(config.tokenFile, 'utf8') };
  const successor = SUCCESSORS.get(name);
  if (!successor) throw new Error(`the auth provider ${quote(name)} is not known: use an exec plugin`);
  const token = config?.[name === 'oidc' ? 'id-token' : 'access-token'];
  const expiresAt = Date.parse(config?.expiry ?? '') || Number(config?.['expires-on'] ?? expiryClaim(token)) * 1000;
  if (token && !(expiresAt <= clock.wallTime().getTime())) return { token };

  if (!config?.['cmd-path']) {
    const state = token ? 'has expired' : 'is missing';
    const refresh = name === 'oidc' ? 'run any kubectl command to refresh it and start again, or ' : '';
    throw new Error(
      `the token of the ${name} auth provider ${state}, and kube-ensure does not refresh it: ${refresh}use the exec plugin ${successor}`,
    );
  }
  // It runs in a shell, where its arguments could start any program.
  if (policy)
    throw new Error(`${policy.file} does not allow an auth provider's cmd-path: use the exec plugin ${successor}`);
  const { stdout } = await promisify(exec)(`"${config['cmd-path']}" ${config['cmd-args'] ?? ''}`, limits);
  const field = (path: string): string | undefined => textAt(jsonIn(stdout), path.match(/[^{}.]+/g) ?? []);
  const fresh = field(config['token-key'] ?? '{.access_token}');
  if (!fresh) throw new Error(`${config['cmd-path']} printed no token: use the exec plugin ${successor}`);
  return { token: fresh, expirationTimestamp: field(config['expiry-key'] ?? '{.token_expiry}') };
}

function expiryClaim(token = ''): Json | undefined {
  return valueAt(jsonIn(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()), ['exp']);
}

/** The parser's message would quote the text. */
function jsonIn(text: string): Json | undefined {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}
