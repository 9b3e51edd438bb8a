import { unescape } from 'node:querystring';
import { ClusterError } from '../../model/errors.ts';

const MAX_REDIRECTS = 10;

export function isRedirect(code: number): boolean {
  return [301, 302, 303, 307, 308].includes(code);
}

export interface Redirect {
  code: number;
  location: string | undefined;
  /** The address that gave this answer. */
  from: URL;
  /** How many came before it for the same request. */
  earlier: number;
}

/**
 * Where to send the same request again, with its method, body and credentials. It must still be the same request:
 * a sign-in page's 404 would pass for a missing object, and without its query a dry run would be a write.
 */
export function redirectTarget(request: { method: string; path: string }, redirect: Redirect): URL {
  const { code, location, from, earlier } = redirect;
  const refuse = (why: string): never => {
    throw new ClusterError('terminal', `${from.origin} answered ${code}, a redirect ${why}`);
  };
  if (!location || !URL.canParse(location, from.href)) return refuse('with no usable Location');
  const to = new URL(location, from);
  // Its query may hold a token.
  const where = `to ${to.protocol}//${to.host}${to.pathname}`;
  if (to.hostname !== from.hostname || to.protocol !== from.protocol) {
    refuse(`${where}. Credentials go to no other host or scheme: if that is the API server, put it in the kubeconfig`);
  }
  const asked = new URL(request.path, from);
  const isSame =
    unescape(to.pathname).replace(/\/$/, '').endsWith(unescape(asked.pathname)) &&
    [...asked.searchParams].every(([key, value]) => to.searchParams.get(key) === value);
  if (!isSame) refuse(`${where}, which drops the request's path or query: check the proxy in front of the API server`);
  if (code === 303 && request.method !== 'GET') refuse(`${where}, which would turn a write into a read`);
  if (earlier >= MAX_REDIRECTS) refuse(`${where}, after ${MAX_REDIRECTS} others: the redirects go round in a loop`);
  return to;
}
