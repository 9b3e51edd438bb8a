import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import net, { type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import tls, { type ConnectionOptions } from 'node:tls';
import { formatDuration } from '../../model/duration.ts';
import { messageOf } from '../../model/errors.ts';
import { VERSION } from '../../model/version.ts';
import { scopeOf, unlessAborted } from '../../util/async.ts';
import { withoutBrackets } from './proxy.ts';
import { expecting } from './trust.ts';

export interface Proxy {
  url: URL;
  /** For a proxy that is itself reached over TLS. */
  tls: ConnectionOptions;
  timeoutMs: number;
  signal: AbortSignal;
}

interface Destination {
  host: string;
  port: number;
}

const DEFAULT_PORTS: Record<string, number> = {
  'http:': 80,
  'https:': 443,
  'socks:': 1080,
  'socks4:': 1080,
  'socks4a:': 1080,
  'socks5:': 1080,
  'socks5h:': 1080,
};

/** The error does not quote the address, which may hold a password. */
export function parseProxyUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && url.protocol in DEFAULT_PORTS) return url;
  throw new Error('the proxy in proxy-url, HTTPS_PROXY or HTTP_PROXY is not an http://, https:// or socks5:// address');
}

/** A connection to the destination through the proxy, which is the one to resolve its name. */
export async function openTunnel(proxy: Proxy, destination: Destination): Promise<Socket> {
  const { url, timeoutMs } = proxy;
  const address = { host: withoutBrackets(url.hostname), port: Number(url.port) || DEFAULT_PORTS[url.protocol]! };
  const socket =
    url.protocol === 'https:'
      ? tls.connect({ ...address, ...expecting(address.host), ...proxy.tls })
      : net.connect(address);
  const failed = new Promise<never>((_resolve, reject) => socket.on('error', reject));
  const reason = new Error(`no answer in ${formatDuration(timeoutMs)}`);
  const scope = scopeOf(proxy.signal, { afterMs: timeoutMs, reason });
  try {
    const ask = url.protocol.startsWith('socks') ? askSocks : askConnect;
    await unlessAborted(Promise.race([failed, ask(socket.setNoDelay(), url, destination)]), scope.signal);
    return socket;
  } catch (error) {
    socket.destroy();
    // Without the cause: the SOCKS library's errors carry the password.
    const { code } = error as NodeJS.ErrnoException;
    throw Object.assign(new Error(`the proxy ${url.protocol}//${url.host}: ${messageOf(error)}`), { code });
  } finally {
    scope.end();
  }
}

async function askConnect(socket: Socket, { username, password }: URL, { host, port }: Destination): Promise<void> {
  const authority = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  const login = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64');
  const headers = {
    host: authority,
    connection: 'keep-alive',
    'user-agent': `kube-ensure/${VERSION}`,
    ...((username || password) && { 'proxy-authorization': `Basic ${login}` }),
  };
  const request = http.request({ method: 'CONNECT', path: authority, headers, createConnection: () => socket });
  const [{ statusCode = 0 }] = (await once(request.end(), 'connect')) as [IncomingMessage];
  if (statusCode >= 200 && statusCode < 300) return;
  const wayOut = statusCode === 407 ? ': check the user and password in its address' : '';
  throw new Error(`it answered ${statusCode} ${http.STATUS_CODES[statusCode] ?? ''}${wayOut}`);
}

async function askSocks(socket: Socket, url: URL, destination: Destination): Promise<void> {
  const { SocksClient } = await import('socks');
  await SocksClient.createConnection({
    command: 'connect',
    destination,
    existing_socket: socket,
    proxy: {
      type: url.protocol.startsWith('socks4') ? 4 : 5,
      host: url.hostname,
      port: Number(url.port),
      userId: unescape(url.username),
      password: unescape(url.password),
    },
  });
}
