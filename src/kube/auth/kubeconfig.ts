import fs from 'node:fs';
import { isIPv6 } from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { fileProblem, InputError } from '../../model/errors.ts';
import { isObject, objectsAt, textAt, valueAt, type Json, type JsonObject } from '../../util/json.ts';
import { quote, suggest } from '../../util/text.ts';
import type { Access, Identity } from './credentials.ts';
import type { Server } from './exec-plugin.ts';
import { readPluginPolicies, type ParseDocuments } from './kuberc.ts';
import { proxyFromEnvironment } from '../http/proxy.ts';

export interface AccessOptions {
  kubeconfig?: string;
  kuberc?: string;
  context?: string;
  as?: string;
  serviceAccountDir: string;
}

interface ConfigFile {
  file: string;
  content: Json;
}

/** A named cluster, user or context, and the file that its relative paths start from. */
interface Section {
  fields: JsonObject;
  text(key: string): string | undefined;
  file(key: string): string | undefined;
  folder: string;
}

/**
 * Finds the cluster and the credentials as kubectl does. client-node's own loader lets the last file win, drops
 * `tokenFile` and `as-groups`, and falls back to localhost:8080.
 */
export function resolveAccess(options: AccessOptions, env: NodeJS.ProcessEnv, parse: ParseDocuments): Access {
  const files = findFiles(options, env).map((file) => {
    const [content = null] = parse(readFile(file), file);
    return { file, content };
  });
  const contextName = options.context || files.map(({ content }) => textAt(content, ['current-context'])).find(Boolean);
  const { cluster, user } = contextName ? fromContext(files, contextName) : inCluster(options, env, files);
  return {
    cluster: { ...cluster, proxyUrl: cluster.proxyUrl ?? proxyFromEnvironment(new URL(cluster.server), env) },
    user: options.as ? { ...user, impersonateUser: options.as } : user,
    pluginPolicies: user.exec || user.authProvider ? readPluginPolicies(options.kuberc, env, parse) : [],
  };
}

function findFiles({ kubeconfig }: AccessOptions, env: NodeJS.ProcessEnv): string[] {
  if (kubeconfig) return [kubeconfig];
  const listed = env.KUBECONFIG?.split(path.delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [path.join(env.HOME || os.homedir(), '.kube', 'config')];
  return candidates.filter((file) => fs.existsSync(file));
}

function readFile(file: string): Buffer {
  try {
    return fs.readFileSync(file);
  } catch (cause) {
    throw new InputError(`${file}: cannot read the kubeconfig: ${fileProblem(cause)}`, { cause });
  }
}

function findSection(files: ConfigFile[], type: 'cluster' | 'user' | 'context', name: string): Section {
  const all = files.flatMap(({ file, content }) => objectsAt(content, [`${type}s`]).map((item) => ({ file, item })));
  const found = all.find(({ item }) => item.name === name);
  if (!found) {
    const names = all.flatMap(({ item }) => textAt(item, ['name']) ?? []);
    throw new InputError(`the kubeconfig has no ${type} ${quote(name)}${names[0] ? `: ${suggest(name, names)}` : ''}`);
  }
  const fields = isObject(found.item[type]) ? found.item[type] : {};
  const folder = path.dirname(path.resolve(found.file));
  const text = (key: string): string | undefined => textAt(fields, [key]) || undefined;
  return { fields, folder, text, file: (key) => text(key) && path.resolve(folder, text(key)!) };
}

function fromContext(files: ConfigFile[], name: string): Access {
  const context = findSection(files, 'context', name);
  const cluster = readCluster(findSection(files, 'cluster', context.text('cluster') ?? ''), name);
  // As kubectl: credentials never travel in the clear.
  if (cluster.server.startsWith('http:')) return { cluster, user: { name } };
  const userName = context.text('user');
  const user: Identity = userName ? readUser(findSection(files, 'user', userName), userName) : { name };
  const ways = ['token', 'tokenFile', 'certData', 'certFile', 'exec', 'authProvider', 'username'] as const;
  if (!ways.some((way) => Boolean(user[way]))) {
    throw new InputError(`no credentials: the kubeconfig's context ${quote(name)} has no token, certificate or plugin`);
  }
  return { cluster, user };
}

function readCluster(section: Section, name: string): Server {
  const written = section.text('server') ?? '';
  const server = written.includes('://')
    ? written.replace(/^\w+/, (scheme) => scheme.toLowerCase())
    : `https://${written}`;
  if (!/^https?:/.test(server) || !URL.canParse(server)) {
    throw new InputError(`the kubeconfig's context ${quote(name)} has no usable server address: ${quote(written)}`);
  }
  const caData = section.text('certificate-authority-data');
  const extensions = objectsAt(section.fields, ['extensions']);
  return {
    name,
    server,
    caData,
    caFile: caData ? undefined : section.file('certificate-authority'),
    skipTLSVerify: section.fields['insecure-skip-tls-verify'] === true,
    tlsServerName: section.text('tls-server-name'),
    proxyUrl: section.text('proxy-url'),
    disableCompression: section.fields['disable-compression'] === true,
    execConfig: extensions.find((item) => item.name === 'client.authentication.k8s.io/exec')?.extension,
  };
}

function readUser(section: Section, name: string): Identity {
  const { exec } = section.fields;
  const command = textAt(exec, ['command']) ?? '';
  return {
    name,
    token: section.text('token'),
    tokenFile: section.file('tokenFile'),
    certData: section.text('client-certificate-data'),
    certFile: section.file('client-certificate'),
    keyData: section.text('client-key-data'),
    keyFile: section.file('client-key'),
    username: section.text('username'),
    password: section.text('password'),
    authProvider: section.fields['auth-provider'] ?? undefined,
    exec: isObject(exec)
      ? { ...exec, command: command.includes(path.sep) ? path.resolve(section.folder, command) : command }
      : undefined,
    impersonateUser: section.text('as'),
    impersonateUid: section.text('as-uid'),
    impersonateGroups: (valueAt(section.fields, ['as-groups']) ?? undefined) as string[] | undefined,
    impersonateExtra: (valueAt(section.fields, ['as-user-extra']) ?? undefined) as Record<string, string[]> | undefined,
  };
}

function inCluster({ serviceAccountDir }: AccessOptions, env: NodeJS.ProcessEnv, files: ConfigFile[]): Access {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const tokenFile = path.join(serviceAccountDir, 'token');
  if (!host || !port || !fs.existsSync(tokenFile)) {
    throw new InputError(
      files[0]
        ? `no credentials: ${files[0].file} has no current-context; choose one with --context`
        : "no credentials: there is no kubeconfig (--kubeconfig, $KUBECONFIG, ~/.kube/config) and no pod's service account",
    );
  }
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  if (!URL.canParse(server)) throw new InputError(`KUBERNETES_SERVICE_HOST and _PORT make no address: ${server}`);
  return {
    cluster: { name: 'in-cluster', server, caFile: path.join(serviceAccountDir, 'ca.crt'), skipTLSVerify: false },
    user: { name: 'in-cluster', tokenFile },
  };
}
