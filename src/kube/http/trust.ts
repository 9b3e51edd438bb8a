import fs from 'node:fs';
import { isIP } from 'node:net';
import path from 'node:path';
import tls, { type ConnectionOptions } from 'node:tls';

// Where Linux distributions and the BSDs keep their authorities.
const SYSTEM_FILES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];

export function certificatesIn(text: string): string[] {
  return text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

/** The authorities that kubectl trusts when a kubeconfig names none, and those that Node.js trusts. */
export function systemAuthorities(env: NodeJS.ProcessEnv): string[] {
  const folders = env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(path.delimiter) : SYSTEM_FOLDERS;
  const files = [
    env.SSL_CERT_FILE || SYSTEM_FILES.find((file) => fs.existsSync(file)),
    env.NODE_EXTRA_CA_CERTS,
    ...folders.flatMap((folder) => ifReadable(() => fs.readdirSync(folder).map((name) => path.join(folder, name)))),
  ];
  const onDisk = files.flatMap((file) => (file ? ifReadable(() => certificatesIn(fs.readFileSync(file, 'utf8'))) : []));
  // From Node.js 22.15 on. It reads the stores of macOS and Windows, which are not files.
  const { getCACertificates } = tls as { getCACertificates?: (store: 'system') => string[] };
  return [...new Set([...onDisk, ...(getCACertificates?.('system') ?? []), ...tls.rootCertificates])];
}

function ifReadable(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}

/** The name that the peer's certificate must have. An IP address is checked too, but TLS does not allow sending it. */
export function expecting(name: string): ConnectionOptions {
  return {
    servername: isIP(name) ? '' : name,
    checkServerIdentity: (_host, certificate) => tls.checkServerIdentity(name, certificate),
  };
}
