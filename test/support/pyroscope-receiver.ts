// A stand-in for Pyroscope that is as strict as its default limits.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { check, VERSIONS } from './pyroscope-versions.js';

const PUSH = '/push.v1.PusherService/Push';

/**
 * Listens on loopback. `profiles` holds what it accepted, once for each series and time, with values in nanoseconds
 * or bytes. `rejections` also names any second, different profile for one series and time, which a server may drop.
 * Set `intercept` to a function of (request, response, url) that returns true when it has dealt with the request,
 * and `isAway` for the answers of a server whose storage is down. Without `hasPush` it is as if behind a proxy that
 * passes only `/ingest`.
 */
export async function startReceiver({ port = 0, tls, prefix = '', version = 'current', hasPush = true } = {}) {
  const { read, readPush, routes, outage } = VERSIONS[version];
  const seen = new Map();
  const receiver = {
    profiles: [],
    rejections: [],
    requests: [],
    intercept: undefined,
    isAway: false,
    /** The sum of the profiles whose type starts with this. */
    total: (type = '') => receiver.profiles.reduce((sum, one) => sum + (one.type.startsWith(type) ? one.total : 0), 0),
    /** Refuses connections until `up`. */
    async down() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
    up: () => once(server.listen(port, '127.0.0.1'), 'listening'),
  };

  function ingest(request, url, body) {
    const isPush = url.pathname === prefix + PUSH;
    check(request.method === 'POST' && (isPush || url.pathname === `${prefix}/ingest`), 404, 'not found');
    check(!isPush || request.headers['content-type'] === 'application/proto', 415, 'unsupported media type');
    const profile = isPush ? readPush(body) : read(url.searchParams, body);
    if (!profile) return;
    Object.assign(profile, { query: url.searchParams, body });
    const key = JSON.stringify([profile.type, profile.labels, profile.timeMs]);
    const first = seen.get(key);
    if (!first) {
      seen.set(key, profile);
      receiver.profiles.push(profile);
    } else if (!first.body.equals(body) || String(first.query) !== String(profile.query)) {
      receiver.rejections.push(`two different profiles for ${key}`);
    }
  }

  async function serve(request, response) {
    const body = Buffer.concat(await request.toArray());
    const url = new URL(request.url, 'http://receiver');
    receiver.requests.push({ url, headers: request.headers, body, atMs: performance.now() });
    if (receiver.intercept?.(request, response, url)) return;
    if (Object.hasOwn(routes, url.pathname)) {
      response.end(JSON.stringify(routes[url.pathname](receiver.profiles, url.searchParams, body)));
    } else if (request.method === 'GET' || (url.pathname.endsWith(PUSH) && !(hasPush && readPush))) {
      response.writeHead(404).end();
    } else if (receiver.isAway) {
      const [status, text] = outage(url.searchParams);
      response.writeHead(status).end(text);
    } else {
      ingest(request, url, body);
      response.end();
    }
  }

  const server = (tls ? createTlsServer(tls) : createServer()).unref();
  server.on('request', (request, response) =>
    serve(request, response).catch((error) => {
      if (error.code !== 'ECONNRESET') receiver.rejections.push(error.message);
      response.writeHead(error.status ?? 422).end(error.message);
    }),
  );
  await receiver.up();
  port = server.address().port;
  return Object.assign(receiver, { port, url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}${prefix}` });
}
