import https from 'node:https';

const IRREGULAR_PLURALS = { Endpoints: 'endpoints', Gateway: 'gateways' };
const plural = (kind) => IRREGULAR_PLURALS[kind] ?? `${kind.toLowerCase().replace(/y$/, 'ie').replace(/s$/, 'se')}s`;

export function collectionPath({ apiVersion, kind, metadata }) {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${root}${metadata?.namespace ? `/namespaces/${metadata.namespace}` : ''}/${plural(kind)}`;
}

export const objectPath = (object) => `${collectionPath(object)}/${encodeURIComponent(object.metadata.name)}`;

/** The tests' own way to the server, sharing no code with the product. By default it writes as `kubectl edit` does. */
export function createApi({ port, ca, token }) {
  // With hundreds of handshakes at once, a busy server times some out.
  const agent = new https.Agent({ keepAlive: true, maxSockets: 32, ca });

  const request = (method, path, body, type = 'application/json') =>
    new Promise((resolve, reject) => {
      const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': type }) };
      const outgoing = https.request({ host: '127.0.0.1', port, method, path, agent, headers }, (response) => {
        const chunks = [];
        response.on('data', (chunk) => chunks.push(chunk));
        response.on('error', reject);
        response.on('end', () => {
          const text = Buffer.concat(chunks).toString();
          resolve({ status: response.statusCode, text, body: text.startsWith('{') ? JSON.parse(text) : undefined });
        });
      });
      outgoing.on('error', reject);
      if (body) outgoing.setHeader('content-length', Buffer.byteLength(JSON.stringify(body)));
      outgoing.end(body && JSON.stringify(body));
    });

  async function send(method, path, ...rest) {
    const { status, text, body } = await request(method, path, ...rest);
    if (status >= 300) throw Object.assign(new Error(`${method} ${path}: ${status} ${text}`), { status });
    return body;
  }

  const orMissing = (error) => {
    if (error.status !== 404) throw error;
  };

  function patch(object, change, { manager = 'kubectl-edit', subresource } = {}) {
    const path = `${objectPath(object)}${subresource ? `/${subresource}` : ''}?fieldManager=${manager}`;
    return send('PATCH', path, change, `application/${Array.isArray(change) ? 'json' : 'merge'}-patch+json`);
  }

  return {
    request,
    send,
    patch,
    get: (object) => send('GET', objectPath(object)).catch(orMissing),
    list: async (object, query = '') => (await send('GET', `${collectionPath(object)}?${query}`)).items,
    create: (object, manager = 'kubectl-create') =>
      send('POST', `${collectionPath(object)}?fieldManager=${manager}`, object),
    replace: (object, manager = 'kubectl-replace') =>
      send('PUT', `${objectPath(object)}?fieldManager=${manager}`, object),
    apply: (object, manager) =>
      send('PATCH', `${objectPath(object)}?fieldManager=${manager}&force=true`, object, 'application/apply-patch+yaml'),
    annotate: (object, annotations) => patch(object, { metadata: { annotations } }, { manager: 'kubectl-annotate' }),
    delete: (object) => send('DELETE', objectPath(object), { propagationPolicy: 'Background' }).catch(orMissing),
    close: () => agent.destroy(),
  };
}
