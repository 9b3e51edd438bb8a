import { BlockList, isIP } from 'node:net';

export const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, '');

export function isLoopback({ hostname }: URL): boolean {
  return hostname === 'localhost' || hostname === '[::1]' || (isIP(hostname) === 4 && hostname.startsWith('127.'));
}

/** The proxy variables as kubectl reads them, CIDR ranges in NO_PROXY included. */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const proxy = variable(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const exceptions = variable('NO_PROXY').toLowerCase().split(',');
  if (!proxy || isLoopback(server) || exceptions.some((rule) => exempts(rule.trim(), server))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function exempts(rule: string, server: URL): boolean {
  const host = withoutBrackets(server.hostname);
  if (rule === '*' || rule === host) return true;
  const [, network = '', bits] = /^(.*)\/(\d+)$/.exec(rule) ?? [];
  if (bits) return isInRange(host, network, Number(bits));
  const [, name = '', port] = /^(.*?)(?::(\d+))?$/.exec(rule) ?? [];
  if (!name || (port && port !== (server.port || (server.protocol === 'https:' ? '443' : '80')))) return false;
  const domain = withoutBrackets(name).replace(/^\*\./, '.');
  return host === domain || (!isIP(host) && host.endsWith(domain.startsWith('.') ? domain : `.${domain}`));
}

function isInRange(host: string, network: string, bits: number): boolean {
  const family = isIP(network) === 4 ? 'ipv4' : 'ipv6';
  if (!isIP(host) || isIP(host) !== isIP(network) || bits > (family === 'ipv4' ? 32 : 128)) return false;
  const range = new BlockList();
  range.addSubnet(network, bits, family);
  return range.check(host, family);
}
