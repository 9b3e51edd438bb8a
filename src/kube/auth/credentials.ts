import fs from 'node:fs';
import { validateHeaderValue, type Agent, type OutgoingHttpHeaders } from 'node:http';
import type { User } from '@kubernetes/client-node';
import { singleFlight } from '../../util/async.ts';
import { ClusterError, InputError, messageOf } from '../../model/errors.ts';
import { createAgent, type Certificates } from '../http/agent.ts';
import { credentialOf, type AuthProvider } from './auth-provider.ts';
import { runExecPlugin, type ExecConfig, type ExecCredential, type Server } from './exec-plugin.ts';
import { permittedCommand, type PluginPolicy } from './kuberc.ts';
import * as clock from '../../util/clock.ts';

/** A kubeconfig's user, with the fields that client-node lacks. */
export interface Identity extends User {
  tokenFile?: string;
  impersonateUid?: string;
  impersonateGroups?: string[];
  impersonateExtra?: Record<string, string[]>;
}

export interface Access {
  cluster: Server;
  user: Identity;
  /** A credential plugin runs only if each of these allows it. */
  pluginPolicies?: readonly PluginPolicy[];
}

/** What a request needs in order to be let in. */
export interface Credentials {
  agent: Agent;
  headers: OutgoingHttpHeaders;
}

// As client-go: files that hold tokens and certificates are read again every minute.
const REREAD_MS = 60_000;
// So that a server which refuses everything does not make us start a plugin for each request.
const MIN_RENEWAL_GAP_MS = 1000;

/** Keeps the current credentials. However many requests want new ones, they are made once. */
export class CredentialProvider {
  private readonly access: Access;
  private readonly timeoutMs: number;
  private readonly signal: AbortSignal;
  private current: (Credentials & { material: string; rereadAt: number }) | undefined;
  private fromPlugin: ExecCredential | undefined;
  private refusedAt = -Infinity;
  private readonly renew = singleFlight(() => this.issue());

  constructor(access: Access, timeoutMs: number, signal: AbortSignal) {
    this.access = access;
    this.timeoutMs = timeoutMs;
    this.signal = signal;
  }

  get(): Credentials | Promise<Credentials> {
    const { current } = this;
    return current && clock.now() < current.rereadAt && !this.pluginExpired() ? current : this.renew();
  }

  /** After a 401. Tells whether another try would carry newer credentials. */
  refused(credentials: Credentials): boolean {
    if (credentials !== this.current || this.current.rereadAt === 0) return true;
    if (clock.now() - this.refusedAt < MIN_RENEWAL_GAP_MS) return false;
    this.refusedAt = clock.now();
    this.current.rereadAt = 0;
    this.fromPlugin = undefined;
    return true;
  }

  /** Closes the idle connections, or all of them. */
  disconnect(which: 'idle' | 'all'): void {
    const agent = this.current?.agent;
    if (which === 'all') agent?.destroy();
    else for (const socket of Object.values(agent?.freeSockets ?? {}).flat()) socket?.destroy();
  }

  private pluginExpired(): boolean {
    return Date.parse(this.fromPlugin?.expirationTimestamp ?? '') <= clock.wallTime().getTime();
  }

  private async issue(): Promise<Credentials> {
    try {
      const { cluster, user } = this.access;
      const issued = await this.tokenOrCertificate();
      const certificates: Certificates = {
        ca: readPem(cluster.caFile, cluster.caData),
        cert: issued.clientCertificateData || readPem(user.certFile, user.certData),
        key: issued.clientKeyData || readPem(user.keyFile, user.keyData),
      };
      if (certificates.cert && !certificates.key) throw new Error('the client certificate comes without its key');
      const material = Object.values(certificates).join();
      // Connections outlive a token, but not a certificate.
      const reusable = this.current?.material === material ? this.current : undefined;
      if (!reusable) this.disconnect('idle');
      this.current = {
        material,
        rereadAt: clock.now() + REREAD_MS,
        agent:
          reusable?.agent ?? createAgent(cluster, certificates, { timeoutMs: this.timeoutMs, signal: this.signal }),
        headers: headersOf(user, issued.token?.trim()),
      };
      return this.current;
    } catch (cause) {
      if (cause instanceof ClusterError) throw cause;
      const message = `the credentials cannot be used: ${messageOf(cause)}`;
      // A file that was fine before is probably being replaced.
      throw this.current ? new ClusterError('transient', message, { cause }) : new InputError(message, { cause });
    }
  }

  /** In kubectl's order: what the kubeconfig itself holds comes before a plugin. */
  private async tokenOrCertificate(): Promise<ExecCredential> {
    const { cluster, user, pluginPolicies = [] } = this.access;
    if (user.token || user.tokenFile) return { token: readToken(user) };
    if (this.fromPlugin && !this.pluginExpired()) return this.fromPlugin;
    const provider = user.authProvider as AuthProvider | undefined;
    const plugin = (user.exec as ExecConfig | undefined) ?? provider?.config?.exec;
    if (plugin) {
      if (user.username || user.certFile || user.certData) return {};
      const command = permittedCommand(plugin.command, pluginPolicies);
      return (this.fromPlugin = await runExecPlugin({ ...plugin, command }, cluster, this.timeoutMs, this.signal));
    }
    if (!provider) return {};
    const credential = await credentialOf(provider, pluginPolicies, { timeout: this.timeoutMs, signal: this.signal });
    this.fromPlugin = credential.expirationTimestamp ? credential : undefined;
    return credential;
  }
}

/** The file is the fresher of the two. The token stands in while the file is missing or empty. */
function readToken({ token, tokenFile }: Identity): string | undefined {
  if (!tokenFile) return token;
  try {
    const text = fs.readFileSync(tokenFile, 'utf8');
    if (!text.trim()) throw new Error(`${tokenFile} is empty`);
    return text;
  } catch (error) {
    if (!token) throw error;
    return token;
  }
}

function readPem(file: string | undefined, base64: string | undefined): string | undefined {
  if (file) return fs.readFileSync(file, 'utf8');
  return base64 ? Buffer.from(base64, 'base64').toString() : undefined;
}

function headersOf(user: Identity, token: string | undefined): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  const add = (name: string, given: string | string[] | undefined): void => {
    // Node.js sends a header as Latin-1, and the server reads it as UTF-8.
    const values = [given || []].flat().map((value) => Buffer.from(String(value)).toString('latin1'));
    for (const value of values) validateHeaderValue(name, value);
    if (values.length > 0) headers[name] = values;
  };
  const login = user.username && Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64');
  add('Authorization', token ? `Bearer ${token}` : login && `Basic ${login}`);
  add('Impersonate-User', user.impersonateUser);
  add('Impersonate-Uid', user.impersonateUid);
  add('Impersonate-Group', user.impersonateGroups);
  for (const [key, values] of Object.entries(user.impersonateExtra ?? {})) {
    add(`Impersonate-Extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`, values);
  }
  return headers;
}
