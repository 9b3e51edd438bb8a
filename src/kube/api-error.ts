import { STATUS_CODES } from 'node:http';
import { ClusterError, type ErrorClass } from '../model/errors.ts';
import { isObject, objectsAt, parseJson, textAt, valueAt, type Json } from '../util/json.ts';
import * as clock from '../util/clock.ts';

export interface Cause {
  field?: string;
  reason?: string;
  message?: string;
}

// These come as 500, yet they are about the manifest and never go away.
const UNFIT_FOR_SCHEMA = /^(failed to create typed patch object|failed to convert new object).*?\): /s;

/** The server answered, and said no. */
export class ApiError extends ClusterError {
  override readonly name = 'ApiError';
  readonly code: number;
  readonly causes: Cause[];
  /** Set when a creation failed for want of its namespace. */
  readonly missingNamespace: string | undefined;
  /** A plain 404, as opposed to one about an object: the server has no such resource. */
  readonly unknownResource: boolean;
  /** With a 410 in the middle of a list: where to go on with newer data. */
  readonly continueToken: string | undefined;

  constructor(code: number, status: Json | undefined, fallback: string) {
    const said = fallback.trim().slice(0, 200) || (STATUS_CODES[code] ?? 'no message');
    const message = textAt(status, ['message']) ?? `the server answered ${code}: ${said}`;
    super(errorClassOf(code, message), reword(code, message));
    this.code = code;
    const causes: Cause[] = objectsAt(status, ['details', 'causes']);
    // A field like `data[KEY]` ends up in reports, and a mistyped key of a Secret may hold a value.
    const isAboutSecret = textAt(status, ['details', 'kind']) === 'Secret' && !textAt(status, ['details', 'group']);
    this.causes = isAboutSecret
      ? causes.map(({ field, reason }) => ({ field: field?.replace(/\[.*/s, ''), reason }))
      : causes;
    const subject = textAt(status, ['details', 'name']);
    const aboutNamespace = code === 404 && textAt(status, ['details', 'kind']) === 'namespaces';
    this.missingNamespace = aboutNamespace ? subject : undefined;
    this.unknownResource = code === 404 && subject === undefined;
    this.continueToken = textAt(status, ['metadata', 'continue']);
    this.retryAfterMs = Number(valueAt(status, ['details', 'retryAfterSeconds']) ?? 0) * 1000;
  }

  static fromResponse(code: number, text: string, retryAfter: string | undefined): ApiError {
    const error = new ApiError(code, parseStatus(text), text);
    const askedMs = Number(retryAfter) * 1000 || Date.parse(retryAfter ?? '') - clock.wallTime().getTime();
    if (askedMs > 0) error.retryAfterMs = Math.min(askedMs, 3_600_000);
    return error;
  }
}

/** No answer came. A write may or may not have happened. */
export class ConnectionError extends ClusterError {
  override readonly name = 'ConnectionError';

  constructor(server: string, detail: string, options?: ErrorOptions) {
    super('transient', `cannot reach ${server}: ${detail}`, options);
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** For `catch`: turns the given answers into undefined. */
export function tolerate(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

/** The object is no longer what was read. A failed UID precondition can also come as 422. */
export function isStale(error: unknown): boolean {
  return hasCode(error, 409) || (hasCode(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid'));
}

/** The Namespace or the CRD that would hold a new object is being deleted. */
export function isContainerTerminating(error: unknown): error is ApiError {
  return (
    hasCode(error, 403, 405) &&
    (error.causes.some(({ reason }) => reason === 'NamespaceTerminating') ||
      error.message.includes('custom resource definition is terminating'))
  );
}

/** An admission webhook or policy refused, or could not be asked. */
export function isAdmissionFailure(message: string): boolean {
  return /admission webhook|failed calling webhook|AdmissionPolicy '/.test(message);
}

export function isCausedByAdmission(error: unknown): boolean {
  if (error instanceof ApiError) return isAdmissionFailure(error.message);
  return error instanceof Error && isCausedByAdmission(error.cause);
}

function parseStatus(text: string): Json | undefined {
  try {
    const status = parseJson(text);
    return isObject(status) ? status : undefined;
  } catch {
    return undefined;
  }
}

function errorClassOf(code: number, message: string): ErrorClass {
  if (UNFIT_FOR_SCHEMA.test(message) || /request is too large|larger than max/.test(message)) return 'terminal';
  // RBAC, quota and namespaces may all be on their way.
  if (code === 403 || code === 404) return 'waiting';
  return [401, 408, 409, 410, 429].includes(code) || code >= 500 ? 'transient' : 'terminal';
}

function reword(code: number, message: string): string {
  if (code === 401) return 'the server does not accept the credentials (401): sign in again, or check the kubeconfig';
  if (code === 403 && / cannot \w+ resource /.test(message))
    return `${message} (\`kube-ensure rbac\` prints what a bundle needs)`;
  if (code === 422) return message.replace(/^\S+ ".*?" is invalid: /, '');
  if (!UNFIT_FOR_SCHEMA.test(message)) return message;
  return message
    .replace(UNFIT_FOR_SCHEMA, '')
    .replace(/^errors:\s+/, '')
    .replace(/\n\s*/g, '; ')
    .replace(/(^|; )\./g, '$1')
    .replaceAll(': field not declared in schema', ' is not a field of this kind')
    .replace(/&(?:value\.valueUnstructured)?\{(?:Value:)?(.*?)\}(?=;|$)/g, '$1');
}

/** Whether validation or admission rejected the content, so that a retry cannot help. */
export function isRefusal(error: unknown): error is ApiError {
  return !isStale(error) && (hasCode(error, 400, 422) || (hasCode(error, 403) && isAdmissionFailure(error.message)));
}
