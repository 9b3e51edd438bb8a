import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import { urlToHttpOptions } from 'node:url';
import { createGunzip } from 'node:zlib';
import { scopeOf, unlessAborted, type Scope } from '../../util/async.ts';
import { formatDuration } from '../../model/duration.ts';
import { ClusterError, messageOf } from '../../model/errors.ts';
import { VERSION } from '../../model/version.ts';
import type { Logger } from '../../observe/log.ts';
import { ApiError, ConnectionError, hasCode } from '../api-error.ts';
import { CredentialProvider, type Access, type Credentials } from '../auth/credentials.ts';
import { openFilesProblem } from '../open-files.ts';
import { isLoopback } from './proxy.ts';
import { isRedirect, redirectTarget } from './redirect.ts';
import { Warnings, type Subject } from './warnings.ts';
import * as clock from '../../util/clock.ts';

export interface Request {
  /** The Kubernetes verb, for metrics. */
  verb: string;
  method: string;
  path: string;
  subject?: Subject;
  body?: string;
  contentType?: string;
  accept?: string;
  signal: AbortSignal;
  timeoutMs?: number;
}

export interface TransportOptions {
  timeoutMs: number;
  logger: Logger;
  onResponse?: (verb: string, code: string) => void;
}

// Node.js allows 16 KiB, which a gateway's cookies and the server's warnings can exceed.
const MAX_HEADER_BYTES = 1 << 20;

/** HTTP/1.1 on kept-alive connections: unlike one HTTP/2 session, a dead connection takes only one request along. */
export class Transport {
  readonly server: string;
  readonly options: TransportOptions;
  private readonly endpoint: { protocol: string; hostname: string; port: string; prefix: string; gzip: boolean };
  private readonly life: Scope = scopeOf(undefined);
  private readonly provider: CredentialProvider;
  private readonly warnings: Warnings;
  /** Each ends one watch as the server would, so that it resumes on a new connection. */
  private readonly streams = new Set<() => void>();
  /** When each request in flight was sent, the oldest first. Watches are not among them. */
  readonly inFlight = new Map<Request, number>();

  constructor(access: Access, options: TransportOptions) {
    const url = new URL(access.cluster.server);
    const prefix = url.pathname.replace(/\/+$/, '');
    const { protocol, port } = url;
    this.server = url.origin + prefix;
    const gzip = !isLoopback(url) && !access.cluster.disableCompression;
    this.endpoint = { protocol, hostname: urlToHttpOptions(url).hostname!, port, prefix, gzip };
    this.warnings = new Warnings(options.logger);
    this.options = options;
    this.provider = new CredentialProvider(access, options.timeoutMs, this.life.signal);
  }

  /** The body of a successful answer, all within the time-out. */
  async send(request: Request): Promise<string> {
    let text = '';
    this.inFlight.set(request, clock.now());
    await this.stream(request, (chunk) => (text += chunk)).finally(() => this.inFlight.delete(request));
    return text;
  }

  /**
   * Hands over a successful answer as it arrives. With `idleMs`, the time-out covers only the headers, and the stream
   * may then last until it has been silent for that long.
   */
  async stream(request: Request, onText: (text: string) => void, idleMs?: number): Promise<void> {
    request.signal.throwIfAborted();
    let target: URL | undefined;
    for (let mayRepeat = true, earlier = 0; ;) {
      const coming = this.provider.get();
      const credentials = coming instanceof Promise ? await unlessAborted(coming, request.signal) : coming;
      try {
        return await this.exchange(request, target, credentials, onText, idleMs);
      } catch (error) {
        if (error instanceof Redirected) {
          const from = target ?? new URL(this.server + request.path);
          target = redirectTarget(request, { code: error.code, location: error.location, from, earlier: earlier++ });
          continue;
        }
        const renewed = hasCode(error, 401) && this.provider.refused(credentials);
        if (!mayRepeat || !(renewed || error instanceof ClosedWhileIdle)) throw error;
        mayRepeat = false;
      }
    }
  }

  close(): void {
    this.life.end();
    this.provider.disconnect('all');
  }

  private exchange(
    request: Request,
    target: URL | undefined,
    credentials: Credentials,
    onText: (text: string) => void,
    idleMs?: number,
  ): Promise<void> {
    const { signal, timeoutMs = this.options.timeoutMs } = request;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const outgoing = this.open(request, target, credentials);
      let answered = false;
      let settled = false;
      let timer = clock.setTimer(() => {
        // The path may be dead. Idle connections would each cost another time-out, and watches would never notice.
        this.provider.disconnect('idle');
        for (const endStream of this.streams) endStream();
        finish(new ConnectionError(this.server, `no answer in ${formatDuration(timeoutMs)}`));
      }, timeoutMs);

      const abort = (): void => finish(signal.reason as Error);
      const endStream = (): void => {
        finish();
        outgoing.destroy();
      };
      const finish = (error?: Error): void => {
        if (settled) return;
        settled = true;
        this.streams.delete(endStream);
        clock.clearTimer(timer);
        signal.removeEventListener('abort', abort);
        if (!answered && !signal.aborted) this.options.onResponse?.(request.verb, 'error');
        if (!error) return resolve();
        if (!(error instanceof ApiError) || !outgoing.writableFinished) outgoing.destroy();
        reject(error);
      };
      const lose = (cause: NodeJS.ErrnoException): void => {
        const exhausted = openFilesProblem(cause);
        if (exhausted) return finish(new ClusterError('transient', exhausted, { cause }));
        const wasIdle = request.method === 'GET' && !answered && outgoing.reusedSocket && cause.code === 'ECONNRESET';
        finish(new (wasIdle ? ClosedWhileIdle : ConnectionError)(this.server, messageOf(cause), { cause }));
      };

      signal.addEventListener('abort', abort);
      outgoing.on('error', lose);
      outgoing.on('response', (response) => {
        answered = true;
        const code = response.statusCode ?? 0;
        this.noteAnswer(request, response);
        const body = decode(response, lose);
        if (isRedirect(code)) return finish(new Redirected(code, response.headers.location));
        if (code >= 300) {
          let text = '';
          body.on('data', (chunk: string) => (text += chunk));
          body.on('end', () => finish(ApiError.fromResponse(code, text, response.headers['retry-after'])));
          return;
        }
        if (idleMs !== undefined) {
          clock.clearTimer(timer);
          timer = clock.setTimer(endStream, idleMs);
          this.streams.add(endStream);
          body.on('data', () => settled || timer.refresh());
        }
        body.on('data', (chunk: string) => {
          try {
            if (!settled) onText(chunk);
          } catch (error) {
            finish(error as Error);
            outgoing.destroy();
          }
        });
        body.on('end', () => finish());
      });
      // With a string, Node.js would encode the headers as it does the body.
      outgoing.end(request.body === undefined ? undefined : Buffer.from(request.body));
    });
  }

  private open(
    { verb, method, path, body, contentType, accept }: Request,
    target: URL | undefined,
    credentials: Credentials,
  ): http.ClientRequest {
    const { protocol, hostname, port, prefix, gzip } = this.endpoint;
    // The spread comes last: adding to a spread object is twenty times slower in Node.js 20.
    const headers: http.OutgoingHttpHeaders = {
      accept: accept ?? 'application/json',
      'user-agent': `kube-ensure/${VERSION}`,
      ...credentials.headers,
    };
    if (gzip && verb === 'list') headers['accept-encoding'] = 'gzip';
    if (body !== undefined) {
      headers['content-type'] = contentType ?? 'application/json';
      headers['content-length'] = Buffer.byteLength(body);
    }
    const options = {
      agent: credentials.agent,
      protocol,
      hostname,
      port: target ? target.port : port,
      method,
      path: target ? target.pathname + target.search : prefix + path,
      headers,
      maxHeaderSize: MAX_HEADER_BYTES,
    };
    return (protocol === 'https:' ? https : http).request(options);
  }

  private noteAnswer({ verb, method, path, subject }: Request, { statusCode, headers }: IncomingMessage): void {
    const { logger, onResponse } = this.options;
    onResponse?.(verb, String(statusCode));
    logger.debug({}, `${method} ${path}: ${statusCode}`);
    if (headers.warning) this.warnings.note(headers.warning, method, subject);
  }
}

class Redirected extends Error {
  readonly code: number;
  readonly location: string | undefined;

  constructor(code: number, location: string | undefined) {
    super();
    this.code = code;
    this.location = location;
  }
}

/** The server closed a kept-alive connection just as it was reused. A read is sent again; a write may have been made. */
class ClosedWhileIdle extends ConnectionError {}

function decode(response: IncomingMessage, onError: (error: Error) => void): Readable {
  const isZipped = response.headers['content-encoding'] === 'gzip';
  const body: Readable = isZipped ? pipeline(response, createGunzip(), () => {}) : response;
  return body.setEncoding('utf8').on('error', onError);
}
