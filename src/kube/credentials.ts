import fs from 'node:fs';
import type { Agent, OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { createSecureContext, type ConnectionOptions } from 'node:tls';
import type { Cluster, User } from '@kubernetes/client-node';
import { singleFlight } from '../util/async.ts';
import { ClusterError, InputError, messageOf } from '../model/errors.ts';
import { runExecPlugin, type ExecConfig, type ExecCredential } from './exec-plugin.ts';
import { requestOptionsFor } from './request-options.ts';
import * as clock from '../util/clock.ts';

/** A kubeconfig's user, with the fields that client-node lacks. */
export interface Identity extends User {
  tokenFile?: string;
  impersonateUid?: string;
  impersonateGroups?: string[];
  impersonateExtra?: Record<string, string[]>;
}

export interface Access {
  cluster: Cluster;
  user: Identity;
}

/** What a request needs in order to be let in. */
export interface Credentials {
  agent: Agent;
  tls: ConnectionOptions & Pick<RequestOptions, 'auth'>;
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
      const options = await requestOptionsFor(this.access.cluster, await this.resolveUser());
      const { ca, cert, key, servername, rejectUnauthorized, auth } = options;
      const material = ([ca, cert, key] as (Buffer | undefined)[]).join();
      // Connections outlive a token, but not a certificate.
      const reusable = this.current?.material === material ? this.current : undefined;
      if (!reusable) this.disconnect('idle');
      this.current = {
        material,
        rereadAt: clock.now() + REREAD_MS,
        agent: reusable?.agent ?? keptAlive(options.agent as Agent),
        tls: reusable?.tls ?? {
          secureContext: createSecureContext({ ca, cert, key }),
          ...(servername && { servername }),
          ...(rejectUnauthorized === false && { rejectUnauthorized }),
          auth,
        },
        headers: { ...(options.headers as OutgoingHttpHeaders), ...impersonationHeaders(this.access.user) },
      };
      return this.current;
    } catch (cause) {
      if (cause instanceof ClusterError) throw cause;
      const message = `the credentials cannot be used: ${messageOf(cause)}`;
      // A file that was fine before is probably being replaced.
      throw this.current ? new ClusterError('transient', message, { cause }) : new InputError(message, { cause });
    }
  }

  /** The user with a token file or a plugin replaced by what it gives. */
  private async resolveUser(): Promise<User> {
    const user = { ...this.access.user, exec: undefined };
    if (user.tokenFile) return { ...user, token: fs.readFileSync(user.tokenFile, 'utf8').trim() };
    const plugin = this.access.user.exec as ExecConfig | undefined;
    if (!plugin || user.token) return user;
    if (!this.fromPlugin || this.pluginExpired()) {
      this.fromPlugin = await runExecPlugin(plugin, this.access.cluster, this.timeoutMs, this.signal);
    }
    const { token, clientCertificateData: cert, clientKeyData: key } = this.fromPlugin;
    return { ...user, token, ...(cert && key && { certData: btoa(cert), keyData: btoa(key) }) };
  }
}

/** An agent serves one server and one certificate, so its pool needs no key: Node.js would build one for each request. */
function keptAlive(agent: Agent): Agent {
  return Object.assign(agent, { keepAlive: true, getName: () => 'server' });
}

function impersonationHeaders({ impersonateUid, impersonateGroups, impersonateExtra }: Identity): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  if (impersonateUid) headers['Impersonate-Uid'] = impersonateUid;
  if (impersonateGroups?.length) headers['Impersonate-Group'] = impersonateGroups;
  for (const [key, values] of Object.entries(impersonateExtra ?? {})) {
    headers[`Impersonate-Extra-${encodeURIComponent(key)}`] = values;
  }
  return headers;
}
