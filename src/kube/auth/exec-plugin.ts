import { spawn } from 'node:child_process';
import fs from 'node:fs';
import type { Cluster } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { formatDuration } from '../../model/duration.ts';
import { ClusterError } from '../../model/errors.ts';
import type { Json } from '../../util/json.ts';
import { causeOf } from '../open-files.ts';
import * as clock from '../../util/clock.ts';

/** A kubeconfig's cluster, with the fields that client-node lacks. */
export interface Server extends Cluster {
  disableCompression?: boolean;
  /** The extension that is meant for an exec plugin. */
  execConfig?: Json;
}

export interface ExecConfig {
  command: string;
  apiVersion?: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: string;
  provideClusterInfo?: boolean;
}

export interface ExecCredential {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

// Time for a person to sign in through a browser or type a code.
const INTERACTIVE_TIMEOUT_MS = 300_000;

/** Runs a client-go credential plugin. Its standard error is the user's to read; its output is never quoted. */
export async function runExecPlugin(
  config: ExecConfig,
  cluster: Server,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<ExecCredential> {
  const interactive = config.interactiveMode !== 'Never' && process.stdin.isTTY === true;
  const limitMs = interactive ? INTERACTIVE_TIMEOUT_MS : timeoutMs;
  const spec = { interactive, ...(config.provideClusterInfo && { cluster: clusterInfo(cluster) }) };
  const env = {
    ...process.env,
    ...Object.fromEntries((config.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion: config.apiVersion, spec }),
  };
  const plugin = `the credential plugin ${config.command}`;

  const printed = await new Promise<string>((resolve, reject) => {
    const child = spawn(config.command, config.args ?? [], {
      env,
      signal,
      killSignal: 'SIGKILL',
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    });
    const timer = clock.setTimer(() => {
      fail(new ClusterError('transient', `${plugin} gave no answer in ${formatDuration(limitMs)}`));
    }, limitMs);
    function fail(error: Error): void {
      clock.clearTimer(timer);
      child.kill('SIGKILL');
      child.stdout?.destroy();
      reject(error);
    }
    let output = '';
    // There is no stream if the process has run out of file descriptors.
    child.stdout?.setEncoding('utf8').on('data', (text: string) => (output += text));
    child.on('error', (cause) => {
      const hint = config.installHint ? `. ${config.installHint.trim()}` : '';
      fail(new ClusterError('terminal', `${plugin} cannot be run: ${causeOf(cause)}${hint}`, { cause }));
    });
    child.on('close', (code) => {
      clock.clearTimer(timer);
      if (code === 0) resolve(output);
      else reject(new ClusterError('transient', `${plugin} failed with exit code ${code}`));
    });
  });
  const credential = parseCredential(printed);
  if (credential) return credential;
  throw new ClusterError('terminal', `${plugin} printed no ExecCredential with a token or a certificate`);
}

/** client-go takes YAML as well as JSON. */
function parseCredential(output: string): ExecCredential | undefined {
  try {
    const { status } = parse(output, { logLevel: 'error', uniqueKeys: false }) as { status: ExecCredential };
    return status.token || (status.clientCertificateData && status.clientKeyData) ? status : undefined;
  } catch {
    return undefined;
  }
}

function clusterInfo(cluster: Server): object {
  const { server, caData, caFile, tlsServerName, skipTLSVerify, proxyUrl, disableCompression, execConfig } = cluster;
  return {
    server,
    'certificate-authority-data': caFile ? fs.readFileSync(caFile, 'base64') : caData,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': skipTLSVerify || undefined,
    'proxy-url': proxyUrl,
    'disable-compression': disableCompression || undefined,
    config: execConfig,
  };
}
