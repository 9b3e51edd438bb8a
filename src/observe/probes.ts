import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import { InputError, messageOf } from '../model/errors.ts';

/** An empty host is every interface. A `path` is that of a Unix socket. */
export type Endpoint = { host: string; port: number } | { path: string };

/** Serves /livez, /readyz and /metrics. None of them asks the API server, whose outage must not restart us. */
export async function serveProbes(
  endpoint: Endpoint,
  registry: Registry,
  isReady: () => boolean,
): Promise<{ port?: number; close(): void }> {
  const server = http.createServer((request, response) => {
    const answer = (code: number, text: string, type = 'text/plain; charset=utf-8'): void =>
      void response.writeHead(code, { 'content-type': type }).end(text);
    if (request.method !== 'GET' && request.method !== 'HEAD') return answer(405, 'only GET\n');
    switch (request.url?.split('?')[0]) {
      case '/livez':
        return answer(200, 'ok\n');
      case '/readyz':
        return isReady() ? answer(200, 'ok\n') : answer(503, 'starting\n');
      case '/metrics':
        return void registry.metrics().then(
          (text) => answer(200, text, registry.contentType),
          (error) => answer(500, `${messageOf(error)}\n`),
        );
      default:
        return answer(404, 'try /livez, /readyz or /metrics\n');
    }
  });
  // A container that was killed has left its socket behind.
  if ('path' in endpoint && fs.statSync(endpoint.path, { throwIfNoEntry: false })?.isSocket()) fs.rmSync(endpoint.path);
  const where = 'path' in endpoint ? endpoint : { port: endpoint.port, host: endpoint.host || undefined };
  await once(server.listen(where), 'listening').catch((cause) => {
    throw new InputError(`--listen: ${messageOf(cause)}`, { cause });
  });
  return { port: (server.address() as AddressInfo).port, close: () => server.close().closeAllConnections() };
}
