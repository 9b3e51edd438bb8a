import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import { InputError, messageOf } from '../model/errors.ts';

export interface Endpoint {
  /** Empty for every interface. */
  host: string;
  port: number;
}

/** Serves /livez, /readyz and /metrics. None of them asks the API server, whose outage must not restart us. */
export async function serveProbes(
  { host, port }: Endpoint,
  registry: Registry,
  isReady: () => boolean,
): Promise<{ port: number; close(): void }> {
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
  await once(server.listen(port, host || undefined), 'listening').catch((cause) => {
    throw new InputError(`--listen: ${messageOf(cause)}`, { cause });
  });
  return { port: (server.address() as AddressInfo).port, close: () => server.close().closeAllConnections() };
}
