import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';

/** Loopback servers that stand between the product and a real API server. Whatever is asked for, they lead only there. */
export function gatewaysTo(cluster) {
  async function listen(server, rest) {
    const sockets = new Set();
    server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    cluster.track({ stop: () => (server.close(), sockets.forEach((socket) => socket.destroy())) });
    return { port: server.address().port, ...rest };
  }

  function splice(socket, port) {
    const upstream = net.connect(port, '127.0.0.1');
    for (const end of [socket, upstream]) end.on('error', () => (socket.destroy(), upstream.destroy()));
    socket.pipe(upstream).pipe(socket);
  }

  return {
    /** Ends TLS. `answer(request, response)` gives true if it has answered, and `rewrite` may change a body. */
    front({ certificate = cluster.serving, answer, rewrite } = {}) {
      const requests = [];
      const { cert, key } = certificate;
      const server = https.createServer({ cert, key }, (request, response) => {
        requests.push(request);
        if (answer?.(request, response)) return;
        const { method, url, headers } = request;
        const to = { host: '127.0.0.1', port: cluster.port, servername: 'kube.test', ca: cluster.serving.cert };
        const forwarded = https.request({ ...to, method, path: url, headers, agent: false }, async (reply) => {
          if (!rewrite?.[url]) return reply.pipe(response.writeHead(reply.statusCode, reply.headers));
          response.end(JSON.stringify(rewrite[url](JSON.parse(Buffer.concat(await reply.toArray())))));
        });
        request.pipe(forwarded.on('error', () => response.destroy()));
        response.on('close', () => forwarded.destroy());
      });
      return listen(server, { requests });
    },

    connectProxy({ port = cluster.port, login, certificate } = {}) {
      const asked = [];
      const server = certificate ? https.createServer(certificate) : http.createServer();
      server.on('connect', ({ url, headers }, socket) => {
        asked.push(url);
        if (login && headers['proxy-authorization'] !== `Basic ${btoa(login)}`) {
          return socket.end('HTTP/1.1 407 Who\r\n\r\n');
        }
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        splice(socket, port);
      });
      return listen(server, { asked });
    },

    socksProxy({ login } = {}) {
      const asked = [];
      async function greet(socket) {
        const exchange = async (...bytes) => (socket.write(Buffer.from(bytes)), (await once(socket, 'data'))[0]);
        await once(socket, 'data');
        let message = await exchange(5, login ? 2 : 0);
        if (login) {
          const end = 2 + message[1];
          if (`${message.subarray(2, end)}:${message.subarray(end + 1)}` !== login) return socket.end('\x01\x01');
          message = await exchange(1, 0);
        }
        asked.push(message[3] === 3 ? `${message.subarray(5, -2)}` : 'an address');
        socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        splice(socket, cluster.port);
      }
      return listen(
        net.createServer((socket) => greet(socket).catch(() => socket.destroy())),
        { asked },
      );
    },

    silent: () => listen(net.createServer()),
  };
}
