import fs from 'node:fs';
import http from 'node:http';
import https, { type RequestOptions } from 'node:https';
import type { Cluster, User } from '@kubernetes/client-node';

/** The agent, TLS settings and headers with which a user reaches a cluster. */
export async function requestOptionsFor(cluster: Cluster, user: User): Promise<RequestOptions> {
  return cluster.proxyUrl || user.authProvider ? fromClientNode(cluster, user) : direct(cluster, user);
}

function direct(cluster: Cluster, user: User): RequestOptions {
  return {
    agent: cluster.server.startsWith('http:') ? new http.Agent() : new https.Agent(),
    ca: readPem(cluster.caFile, cluster.caData),
    cert: readPem(user.certFile, user.certData),
    key: readPem(user.keyFile, user.keyData),
    servername: cluster.tlsServerName,
    ...(cluster.skipTLSVerify && { rejectUnauthorized: false }),
    ...(user.username && { auth: `${user.username}:${user.password}` }),
    headers: {
      ...(user.impersonateUser && { 'Impersonate-User': user.impersonateUser }),
      ...(user.token && { Authorization: `Bearer ${user.token}` }),
    },
  };
}

function readPem(file: string | undefined, base64: string | undefined): Buffer | undefined {
  if (file) return fs.readFileSync(file);
  return base64 ? Buffer.from(base64, 'base64') : undefined;
}

/** client-node takes longer to load than a small bundle takes to check, so it is loaded only for what it adds. */
async function fromClientNode(cluster: Cluster, user: User): Promise<RequestOptions> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  // client-node wants this flag as consent to plain HTTP.
  const skipTLSVerify = cluster.skipTLSVerify || cluster.server.startsWith('http:');
  config.loadFromClusterAndUser({ ...cluster, skipTLSVerify }, user);
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  return options;
}
