import http, { type Agent } from 'node:http';
import https from 'node:https';
import type { Duplex } from 'node:stream';
import tls, { type ConnectionOptions } from 'node:tls';
import type { Cluster } from '@kubernetes/client-node';
import { withoutBrackets } from './proxy.ts';
import { certificatesIn, expecting, systemAuthorities } from './trust.ts';
import { openTunnel, parseProxyUrl, type Proxy } from './tunnel.ts';

/** The kubeconfig's authority, and the client's certificate and key, in PEM. */
export interface Certificates {
  ca?: string;
  cert?: string;
  key?: string;
}

/** Makes and keeps the connections to one server with one client certificate. */
export function createAgent(
  cluster: Cluster,
  { ca, cert, key }: Certificates,
  limits: Pick<Proxy, 'timeoutMs' | 'signal'>,
): Agent {
  const own = certificatesIn(ca ?? '');
  if (ca && own.length === 0 && !cluster.skipTLSVerify) throw new Error('the certificate authority is not in PEM');
  const system = (): string[] => (cluster.skipTLSVerify ? [] : systemAuthorities(process.env));
  const trusting = (authorities: string[]): ConnectionOptions => ({
    // As in Go, an authority need not be a root.
    secureContext: tls.createSecureContext({ ca: authorities, cert, key, allowPartialTrustChain: true }),
    ...(cluster.skipTLSVerify && { rejectUnauthorized: false }),
  });

  const server = new URL(cluster.server);
  const name = withoutBrackets(cluster.tlsServerName || server.hostname);
  const secure = server.protocol === 'https:' && { ...trusting(ca ? own : system()), ...expecting(name) };
  const agent = secure ? new https.Agent({ keepAlive: true, ...secure }) : new http.Agent({ keepAlive: true });
  // Only a redirect's port can differ. Node.js would build a long key for each request.
  Object.assign(agent, { getName: ({ port }: { port: number }) => String(port) });
  if (!cluster.proxyUrl) return agent;

  const url = parseProxyUrl(cluster.proxyUrl);
  // kubectl checks a proxy's certificate against the cluster's authority, so that one counts too.
  const proxy = { url, tls: url.protocol === 'https:' ? trusting([...own, ...system()]) : {}, ...limits };
  return Object.assign(agent, {
    createConnection({ host, port }: { host: string; port: string }, done: (error: unknown, socket?: Duplex) => void) {
      openTunnel(proxy, { host, port: Number(port) })
        .then((socket) => (secure ? tls.connect({ socket, ...secure }) : socket))
        .then((socket) => done(null, socket), done);
    },
  });
}
