import assert from 'node:assert';
import { once } from 'node:events';
import https from 'node:https';
import { eventually, freePort } from './processes.js';

/**
 * A loopback proxy in front of a real API server. Each request goes through `proxy.intercept`, which may wait, and may
 * give a fault: `'hang'`, `'lose-reply'`, `'reset'` or `{ status, headers, body }`.
 */
export async function startProxy(cluster, { upstream = cluster.port, port } = {}) {
  const agent = new https.Agent({ keepAlive: true, ca: cluster.serving.cert });
  const sockets = new Set();
  const inFlight = new Set();
  const proxy = { intercept: () => undefined, requests: [], port: port ?? (await freePort()) };

  async function handle(request, response) {
    const { method, url, headers, socket } = request;
    const body = Buffer.concat(await request.toArray());
    const isWrite = method !== 'GET' && !url.includes('dryRun=');
    const seen = {
      method,
      url,
      body: body.toString(),
      accept: headers.accept,
      isWrite,
      isWatch: url.includes('watch=true'),
      at: performance.now(),
    };
    proxy.requests.push(seen);
    const fault = socket.isBlackHoled ? 'hang' : await proxy.intercept(seen);
    if (fault === 'hang') return;
    if (fault === 'reset') return socket.destroy();
    if (fault?.status) {
      const status = { kind: 'Status', code: fault.status, message: `injected ${fault.status}`, ...fault.body };
      return response.writeHead(fault.status, fault.headers).end(JSON.stringify(status));
    }
    const forwarded = https.request(
      { host: '127.0.0.1', port: upstream, servername: 'kube.test', method, path: url, headers, agent },
      (answer) => {
        if (fault === 'lose-reply') return (answer.resume(), socket.destroy());
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.on('data', (chunk) => socket.isBlackHoled || response.write(chunk));
        answer.on('end', () => socket.isBlackHoled || response.end());
        answer.on('error', () => socket.isBlackHoled || socket.destroy());
      },
    );
    forwarded.on('error', () => socket.isBlackHoled || socket.destroy());
    if (seen.isWatch) {
      seen.isOpen = socket.isWatching = true;
      response.on('close', () => {
        seen.isOpen = socket.isWatching = false;
        forwarded.destroy();
      });
    } else {
      const answered = once(forwarded, 'close').catch(() => {});
      inFlight.add(answered);
      answered.then(() => inFlight.delete(answered));
    }
    forwarded.end(body);
  }

  const { cert, key } = cluster.serving;
  const server = https.createServer({ cert, key, keepAliveTimeout: 0, requestTimeout: 0 }, (request, response) =>
    handle(request, response).catch(() => request.socket.destroy()),
  );
  server.on('secureConnection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(proxy.port, '127.0.0.1'), 'listening');

  return Object.assign(proxy, {
    kubeconfig: cluster.writeKubeconfig(proxy.port),
    /** The open connections stay open, and nothing more comes through them. */
    blackHole: (which = 'all') =>
      sockets.forEach((socket) => (socket.isBlackHoled = which === 'all' || socket.isWatching)),
    /** Once the clients have gone: when the server has answered all that they sent. */
    async drained() {
      await eventually(() => assert.equal(sockets.size, 0));
      await Promise.all(inFlight);
    },
    cut: () => sockets.forEach((socket) => socket.destroy()),
    /** Runs `action` once, just before the first request that matches is passed on. */
    before(matches, action) {
      let running;
      proxy.intercept = (request) =>
        !running && matches(request) ? (running = Promise.resolve(action(request))).then(() => {}) : undefined;
      return () => running !== undefined;
    },
    stop() {
      proxy.cut();
      server.close();
      agent.destroy();
    },
  });
}

/** A webhook on loopback. `respond` gets the review's request and gives its response. */
export async function startWebhook(cluster, respond) {
  const { cert, key } = cluster.serving;
  const server = https.createServer({ cert, key }, async (request, response) => {
    const review = JSON.parse(Buffer.concat(await request.toArray()));
    const answer = { uid: review.request.uid, ...(await respond(review.request)) };
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response: answer }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: cert.toString('base64') },
    stop: () => server.close().closeAllConnections(),
  };
}
