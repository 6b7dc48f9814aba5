import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import { hostname } from 'node:os';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { codeOf, Failure, messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { parseListenAddress } from '../config/addresses.js';
import { pageParts } from '../render/html.js';
import { fillTemplate, packageText } from '../render/template.js';
import { carriesToken, comesFromStoreReader, cookieFor, isSameToken } from './access.js';
import type { QueryRequest, ViewedStore } from './queries.js';
import { QueryQueue } from './query-queue.js';

const MAX_CONNECTIONS = 64;
const IDLE_TIMEOUT_MS = 120_000;
/** How long the processes for queries stay without one. In the service, a viewer that nobody is looking at costs nothing. */
const QUERIES_IDLE_MS = { inService: 60_000, standalone: 30 * 60_000 };

const HEADERS = {
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'X-Content-Type-Options': 'nosniff',
  'Referrer-Policy': 'no-referrer',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Cache-Control': 'no-store',
};

/** These are all the files that are ever served. No part of a request becomes the path of a file. */
const ASSETS = new Map<string, [type: string, read: () => string]>([
  ['/', ['text/html', () => fillTemplate('viewer/viewer.html.template', pageParts())]],
  ['/viewer.js', ['text/javascript', () => packageText('dist/pages/viewer.js')]],
  ['/viewer.css', ['text/css', () => packageText('dist/pages/viewer.css')]],
]);
/** These only add to a view, which must not wait for them. */
const SIDE_ROUTES: QueryRequest['route'][] = ['activity', 'function', 'findings', 'newest'];
const ROUTES: QueryRequest['route'][] = ['timeline', 'outline', 'profile', 'download', ...SIDE_ROUTES];

const REFUSAL =
  'the viewer needs its token: open the URL that `stackprobe serve` printed, or send the one in http.token_file as ' +
  '"Authorization: Bearer TOKEN". On the host itself, or through SSH, a user who may read the store needs none.\n';

export interface ViewerOptions {
  /** It is true under `serve`, whose user is about to open the page, so the last hour is read at once. */
  isStandalone?: boolean;
  /** This and the token are asked for at each request, as a reload may change them. */
  store(): ViewedStore;
  token(): Promise<string | undefined>;
}

export interface Viewer {
  url: string;
  close(): void;
}

/** A web page can point a name of its own at this address, but cannot make that name one of these. */
function isOwnHost(header: string | undefined, listenHost: string | undefined): boolean {
  const [, bracketed, plain] = /^(?:\[(.+)\]|([^:]+))(?::\d+)?$/.exec(header?.toLowerCase() ?? '') ?? [];
  const name = bracketed ?? plain;
  return (
    !!name && (isIP(name) !== 0 || ['localhost', hostname().toLowerCase(), listenHost?.toLowerCase()].includes(name))
  );
}

function send(response: ServerResponse, status: number, body: string, type = 'text/plain'): void {
  response.writeHead(status, { ...HEADERS, 'Content-Type': `${type}; charset=utf-8`, Allow: 'GET, HEAD' }).end(body);
}

/** A page's first queries come only once its script has loaded. By then their process has started, and its graph is under way. */
function prepare(queue: QueryQueue, request: QueryRequest): void {
  if (!queue.isBusy) queue.run(request, () => true).catch(() => {});
}

/** A timeline does not wait for a graph, unless that is its own page's first: starting a second process would delay both. */
function queueFor(route: QueryRequest['route'], [main, side]: QueryQueue[]): QueryQueue {
  const mayOvertake = route === 'timeline' && main.isBusy && main.lastRoute !== 'opening' && !side.isBusy;
  return mayOvertake || SIDE_ROUTES.includes(route) ? side : main;
}

async function answer(
  request: IncomingMessage,
  response: ServerResponse,
  queues: QueryQueue[],
  options: ViewerOptions,
): Promise<void> {
  const [, path, search = ''] = /^([^?]*)(?:\?(.*))?$/s.exec(request.url ?? '') ?? [];
  const [store, parameters] = [options.store(), new URLSearchParams(search)];
  const token = await options.token().catch((error: unknown) => void log.warn(messageOf(error)));
  const tokenInUrl = parameters.get('token') ?? undefined;
  parameters.delete('token');
  const query = parameters.toString();
  if (token && isSameToken(tokenInUrl, token)) {
    if (path === '/') response.setHeader('Set-Cookie', cookieFor(request, token));
  } else if (!carriesToken(request, token) && !(await comesFromStoreReader(request, store.flameDir))) {
    return send(response.setHeader('WWW-Authenticate', 'Bearer realm="stackprobe"'), 401, REFUSAL);
  }
  // The token leaves the address bar, so that a copied link does not hold it.
  if (tokenInUrl !== undefined && path === '/')
    return send(response.setHeader('Location', query ? `./?${query}` : './'), 303, '');

  const isFromOtherSite =
    request.headers['sec-fetch-site'] === 'cross-site' && request.headers['sec-fetch-dest'] !== 'document';
  const asset = ASSETS.get(path);
  const route = ROUTES.find((name) => path === `/api/${name}`);
  if (request.method !== 'GET' && request.method !== 'HEAD') return send(response, 405, 'the viewer is read-only\n');
  const isBrowser = request.headers.accept?.includes('text/html');
  if (path === '/' && isBrowser && !isFromOtherSite) prepare(queues[0], { ...store, route: 'opening', query });
  if (asset) return send(response, 200, asset[1](), asset[0]);
  if (!route) return send(response, 404, 'there is no such page\n');
  if (isFromOtherSite) return send(response, 403, 'other sites may not query the viewer\n');
  const queries = queueFor(route, queues);
  if (queries.isFull) return send(response, 503, 'too many queries are waiting; try again in a moment\n');

  const result = await queries.run({ ...store, route, query }, () => !request.socket.destroyed);
  if (!result) return;
  const takesGzip = /\bgzip\b/.test(request.headers['accept-encoding'] ?? '');
  response.writeHead(result.status, {
    ...HEADERS,
    ...result.headers,
    ...(takesGzip && { 'Content-Encoding': 'gzip' }),
  });
  if (takesGzip) response.end(result.gzippedBody);
  // This fails only when the client has gone.
  else pipeline(Readable.from([result.gzippedBody]), createGunzip(), response, () => {});
}

/** Serves the viewer at `HOST:PORT`. */
export async function startViewer(listen: string, options: ViewerOptions): Promise<Viewer> {
  const address = parseListenAddress(listen);
  const queues = [0, 1].map(() => new QueryQueue(QUERIES_IDLE_MS[options.isStandalone ? 'standalone' : 'inService']));
  const server = createServer((request, response) => {
    if (!isOwnHost(request.headers.host, address?.host)) {
      return send(
        response,
        403,
        'unknown Host: use localhost, an IP address or the host name; a proxy must send one of those\n',
      );
    }
    answer(request, response, queues, options).catch((error: unknown) => {
      if (!request.socket.destroyed)
        send(response, 503, `the query did not finish: ${messageOf(error)}. Try a shorter range.\n`);
    });
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = IDLE_TIMEOUT_MS;
  await new Promise<void>((resolve, reject) => {
    server.listen(address, resolve).on('error', (error) => {
      const fix = codeOf(error) === 'EADDRINUSE' ? '; choose another port' : '';
      reject(new Failure(`the viewer cannot listen on ${listen}: ${error.message}${fix}`));
    });
  });

  if (options.isStandalone) {
    prepare(queues[0], { ...options.store(), route: 'warming', query: '' });
    prepare(queues[1], { ...options.store(), route: 'newest', query: '' });
  }
  const bound = server.address() as AddressInfo;
  const url = `http://${bound.address.includes(':') ? `[${bound.address}]` : bound.address}:${bound.port}/`;
  if (!/^(127\.|::1$)/.test(bound.address))
    log.warn(`the viewer speaks plain HTTP, so its token and the profiles cross the network unencrypted at ${listen}`);
  return {
    url,
    close() {
      server.close();
      server.closeAllConnections();
      for (const queue of queues) queue.close();
    },
  };
}
