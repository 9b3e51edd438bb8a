import { spawn } from 'node:child_process';
import fs from 'node:fs';
import type { Cluster } from '@kubernetes/client-node';
import { formatDuration } from '../model/duration.ts';
import { ClusterError } from '../model/errors.ts';
import { causeOf } from './open-files.ts';
import * as clock from '../util/clock.ts';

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
export function runExecPlugin(
  config: ExecConfig,
  cluster: Cluster,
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

  return new Promise((resolve, reject) => {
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
      const credential = parseCredential(output);
      if (code !== 0) reject(new ClusterError('transient', `${plugin} failed with exit code ${code}`));
      else if (credential) resolve(credential);
      else reject(new ClusterError('terminal', `${plugin} printed no ExecCredential with a token or a certificate`));
    });
  });
}

function parseCredential(output: string): ExecCredential | undefined {
  try {
    const { status } = JSON.parse(output) as { status: ExecCredential };
    return status.token || (status.clientCertificateData && status.clientKeyData) ? status : undefined;
  } catch {
    return undefined;
  }
}

function clusterInfo({ server, caData, caFile, tlsServerName, skipTLSVerify, proxyUrl }: Cluster): object {
  return {
    server,
    'certificate-authority-data': caFile ? fs.readFileSync(caFile, 'base64') : caData,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': skipTLSVerify || undefined,
    'proxy-url': proxyUrl,
  };
}
