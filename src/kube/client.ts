import { ClusterError } from '../model/errors.ts';
import { isObject, parseJson, stringifyJson, textAt, TOO_DEEP, type Json, type JsonObject } from '../util/json.ts';
import type { Kind, KubeObject } from '../model/object.ts';
import { backoffMs } from '../util/async.ts';
import * as clock from '../util/clock.ts';
import { unicodeEscape } from '../util/text.ts';
import { answerAt, CREATED, DELETED, LIST, OBJECT, WATCH_EVENT, type Answer } from './answers.ts';
import { ApiError, ConnectionError, hasCode, tolerate } from './api-error.ts';
import { slowStart, type Limit } from './slow-start.ts';
import type { Request, Transport } from './http/transport.ts';
import type { Subject } from './http/warnings.ts';

export interface Resource extends Kind {
  plural: string;
  namespaced: boolean;
}

/** A set of objects. Without a namespace, it spans the cluster. */
export interface Collection {
  resource: Resource;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** For objects so large that 500 would make too large an answer. */
  pageSize?: number;
}

export interface Address {
  resource: Resource;
  namespace?: string;
  name: string;
  subresource?: string;
}

/** Whether the garbage collector deletes an object's dependents with it, or leaves them. */
export type Propagation = 'Background' | 'Orphan';

export interface Page {
  items: KubeObject[];
  resourceVersion: string;
  remaining: number;
}

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: KubeObject;
}

/** How a client's requests are sent. */
export interface RequestOptions {
  signal: AbortSignal;
  fieldManager?: string;
  dryRun?: boolean;
  /** Bounds the requests in flight. Without it they do not queue. */
  limit?: Limit;
  timeoutMs?: number;
  /** Runs just before each write leaves, and may throw to stop it. */
  beforeWrite?: () => Promise<void>;
  /** Runs when the server has accepted a write. */
  afterWrite?: () => void;
}

/** A request, and the answer that it must get. */
type Call = Omit<Request, 'signal'> & { answer: Answer };

type Query = Record<string, string | number | boolean | undefined>;

const PAGE_SIZE = 500;
const THROTTLED_TRIES = 5;
const MAX_THROTTLE_MS = 2000;
const METADATA_ONLY = (kind: string): string => `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;
// The server reads an apply's JSON as YAML, which alters or refuses these characters unless they are escaped.
const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** The Kubernetes verbs, on raw JSON of any kind. */
export class Client {
  readonly transport: Transport;
  readonly options: RequestOptions;

  constructor(transport: Transport, options: RequestOptions) {
    this.transport = transport;
    this.options = options;
  }

  static bounded(transport: Transport, concurrency: number, options: RequestOptions): Client {
    return new Client(transport, { ...options, limit: slowStart(concurrency) });
  }

  get timeoutMs(): number {
    return this.options.timeoutMs ?? this.transport.options.timeoutMs;
  }

  /** The same connections, used with other options. */
  with(changes: Partial<RequestOptions>): Client {
    return new Client(this.transport, { ...this.options, ...changes });
  }

  read(path: string): Promise<JsonObject> {
    return this.send({ verb: 'get', method: 'GET', path, answer: answerAt(path) });
  }

  async get(address: Address, part?: 'metadata'): Promise<KubeObject | undefined> {
    const accept = part && METADATA_ONLY('PartialObjectMetadata');
    const call = {
      verb: 'get',
      method: 'GET',
      path: pathOf(address),
      subject: subjectOf(address),
      accept,
      answer: OBJECT,
    };
    return this.send<KubeObject>(call).catch(tolerate(404));
  }

  /** One consistent list, unless `anyAge` lets it go on past an expired page token with newer data. */
  async *pages(
    collection: Collection,
    { part, anyAge }: { part?: 'metadata'; anyAge?: boolean } = {},
  ): AsyncGenerator<Page> {
    const { resource, labelSelector, fieldSelector, pageSize = PAGE_SIZE } = collection;
    const accept = part && METADATA_ONLY('PartialObjectMetadataList');
    type List = { items: KubeObject[] | null; metadata: Record<string, string | undefined> };
    for (let token: string | undefined; ;) {
      const path = pathOf(collection, {
        labelSelector,
        fieldSelector,
        limit: Math.min(pageSize, PAGE_SIZE),
        continue: token,
      });
      let list: List;
      try {
        list = await this.send<List>({
          verb: 'list',
          method: 'GET',
          path,
          subject: subjectOf(collection),
          accept,
          answer: LIST,
        });
      } catch (error) {
        if (!anyAge || !token || !hasCode(error, 410)) throw error;
        token = error.continueToken;
        continue;
      }
      const { resourceVersion = '', remainingItemCount = 0 } = list.metadata;
      const items = list.items ?? [];
      // Items of built-in lists come without their type.
      for (const item of items) Object.assign(item, { apiVersion: resource.apiVersion, kind: resource.kind });
      yield { items, resourceVersion, remaining: Number(remainingItemCount) };
      token = list.metadata.continue;
      if (!token) return;
    }
  }

  async list(collection: Collection, part?: 'metadata'): Promise<Omit<Page, 'remaining'>> {
    const all = { items: [] as KubeObject[], resourceVersion: '' };
    for await (const { items, resourceVersion } of this.pages(collection, { part })) {
      all.items.push(...items);
      all.resourceVersion = resourceVersion;
    }
    return all;
  }

  /** Returns when the server ends the watch, or when it has been silent for `idleMs`. */
  async watch(
    collection: Collection,
    resourceVersion: string,
    idleMs: number,
    onEvent: (event: WatchEvent) => void,
  ): Promise<void> {
    const { labelSelector, fieldSelector } = collection;
    // Spread over 5 to 10 minutes, as client-go does, so that reconnections do not come in waves.
    const timeoutSeconds = 300 + Math.floor(Math.random() * 300);
    const query = { watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds };
    const path = pathOf(collection, { labelSelector, fieldSelector, ...query });
    const request = { verb: 'watch', method: 'GET', path, subject: subjectOf(collection), signal: this.options.signal };
    let partial = '';
    const onText = (text: string): void => {
      const lines = text.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop()!;
      for (const line of lines.filter(Boolean)) {
        const event = this.parse(line, { ...request, answer: WATCH_EVENT });
        if (event.type === 'ERROR') throw new ApiError(Number((event.object as JsonObject).code), event.object, line);
        onEvent(event as unknown as WatchEvent);
      }
    };
    await this.transport.stream(request, onText, idleMs);
    // An event may be cut off. Any other rest is somebody else's answer.
    if (partial.trim() && !'{"type":'.startsWith(partial.slice(0, 8))) onText('\n');
  }

  /** A forced server-side apply. Give it the UID and resourceVersion that were read. */
  apply(address: Address, object: KubeObject): Promise<KubeObject> {
    const body = stringifyJson(object).replace(UNSAFE_IN_YAML, unicodeEscape);
    const request = { verb: 'patch', method: 'PATCH', contentType: 'application/apply-patch+yaml', body };
    return this.write(address, request, { force: true, fieldValidation: 'Strict' });
  }

  /** An apply that answers 409 if the object exists: no stored object has resourceVersion 1. */
  applyIfAbsent(address: Address, object: KubeObject): Promise<KubeObject> {
    return this.apply(address, { ...object, metadata: { ...object.metadata, resourceVersion: '1' } });
  }

  /** A merge patch, or a JSON patch if it is a list. */
  patch(address: Address, patch: Json, part?: 'metadata'): Promise<KubeObject> {
    const accept = part && METADATA_ONLY('PartialObjectMetadata');
    const contentType = `application/${Array.isArray(patch) ? 'json' : 'merge'}-patch+json`;
    return this.write(address, { verb: 'patch', method: 'PATCH', contentType, accept, body: stringifyJson(patch) });
  }

  /** A merge patch that holds only for the object as it was read. */
  patchAsRead(address: Address, read: KubeObject, patch: JsonObject): Promise<KubeObject> {
    return this.patch(address, { ...patch, metadata: { ...(patch.metadata as JsonObject), ...preconditionsOf(read) } });
  }

  replace(address: Address, object: KubeObject): Promise<KubeObject> {
    const request = { verb: 'update', method: 'PUT', body: stringifyJson(object) };
    return this.write(address, request, { fieldValidation: 'Strict' });
  }

  post(collection: Collection, object: JsonObject): Promise<KubeObject> {
    const subject = { ...subjectOf(collection), name: textAt(object, ['metadata', 'name']) };
    return this.write(collection, {
      verb: 'create',
      method: 'POST',
      body: stringifyJson(object),
      subject,
      answer: CREATED,
    });
  }

  /** Deletes the object only as it was read. One that is already gone is no error. */
  async delete(address: Address, read: KubeObject, propagationPolicy: Propagation = 'Background'): Promise<void> {
    // With a body, the server takes `dryRun` from there and not from the query.
    const dryRun = this.options.dryRun ? ['All'] : undefined;
    const body = stringifyJson({ preconditions: preconditionsOf(read), propagationPolicy, dryRun });
    await this.write(address, { verb: 'delete', method: 'DELETE', body, answer: DELETED }).catch(tolerate(404));
  }

  private async write(
    target: Address | Collection,
    request: Omit<Call, 'path' | 'answer'> & { answer?: Answer },
    query: Query = {},
  ): Promise<KubeObject> {
    const { fieldManager, dryRun, beforeWrite, afterWrite } = this.options;
    if (request.body?.includes(TOO_DEEP)) {
      throw new ClusterError('terminal', 'a field that must stay is nested more than 500 deep, so it is left alone');
    }
    const path = pathOf(target, { fieldManager, dryRun: dryRun ? 'All' : undefined, ...query });
    const call = { subject: subjectOf(target), answer: OBJECT, ...request, path };
    const written = await this.send<KubeObject>(call, dryRun ? undefined : beforeWrite);
    if (!dryRun) afterWrite?.();
    return written;
  }

  private async send<T = JsonObject>(request: Call, before?: () => Promise<void>): Promise<T> {
    const { signal, limit, timeoutMs } = this.options;
    const exchange = async (): Promise<string> => {
      await before?.();
      return this.transport.send({ ...request, signal, timeoutMs });
    };
    for (let tries = 1; ; tries += 1) {
      try {
        return this.parse(await (limit ? limit(exchange) : exchange()), request) as T;
      } catch (error) {
        // As in client-go. To start a change of several requests over, it might never finish on a busy server.
        if (!hasCode(error, 429) || tries === THROTTLED_TRIES || error.retryAfterMs > MAX_THROTTLE_MS) throw error;
        await clock
          .sleep(Math.max(error.retryAfterMs, backoffMs(tries, 50, 1000)), signal)
          .catch(() => Promise.reject(error));
      }
    }
  }

  private parse(text: string, { verb, path, answer }: Call): JsonObject {
    try {
      const parsed = parseJson(text);
      if (isObject(parsed) && answer.fits(parsed)) return parsed;
    } catch {
      // The parser's message quotes the text, which could be a Secret.
    }
    const detail = `${verb} ${path.split('?')[0]} gave no ${answer.name}`;
    throw new ConnectionError(
      this.transport.server,
      `the answer is not from a Kubernetes API (${detail}): check the server's address, and any proxy on the way`,
    );
  }
}

export function preconditionsOf({ metadata }: KubeObject): { uid?: string; resourceVersion?: string } {
  return { uid: metadata.uid, resourceVersion: metadata.resourceVersion };
}

export function rootPathOf(apiVersion: string): string {
  return apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

function subjectOf(target: Address | Collection): Subject {
  const { apiVersion, kind, namespaced } = target.resource;
  return {
    apiVersion,
    kind,
    namespace: namespaced ? target.namespace : undefined,
    name: 'name' in target ? target.name : undefined,
  };
}

function pathOf(target: Address | Collection, query: Query = {}): string {
  const { resource, namespace } = target;
  const segments = [
    ...(resource.namespaced && namespace ? ['namespaces', namespace] : []),
    resource.plural,
    ...('name' in target ? [target.name, ...(target.subresource ? [target.subresource] : [])] : []),
  ];
  const search = Object.entries(query)
    .flatMap(([key, value]) => (value === undefined ? [] : `${key}=${encodeURIComponent(value)}`))
    .join('&');
  return `${rootPathOf(resource.apiVersion)}/${segments.map(encodeURIComponent).join('/')}${search && `?${search}`}`;
}
