// A stand-in for Pyroscope that is as strict as its default limits. Its rules were read from the server's source.

import { isUtf8 } from 'node:buffer';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { gunzipSync } from 'node:zlib';
import { Profile } from 'pprof-format';

const FOLDED_TYPES = {
  cpu: 'process_cpu:cpu:nanoseconds',
  wall: 'wall:wall:nanoseconds',
  block_duration: 'block:delay:nanoseconds',
  alloc_space: 'memory:alloc_space:bytes',
  inuse_space: 'memory:inuse_space:bytes',
};
const PPROF_METRICS = {
  cpu: 'process_cpu',
  wall: 'wall',
  delay: 'mutex',
  alloc_space: 'memory',
  inuse_space: 'memory',
};
/** The server adds the metric's name, `__delta__`, `pyroscope_spy` and `app_name` before it counts to 30. */
const MAX_LABELS = 26;

function check(condition, status, message) {
  if (!condition) throw Object.assign(new Error(message), { status });
}

function parseName(name) {
  const [, application, pairs] = /^([\w./-]+)(?:\{([^}]*)\})?$/.exec(name) ?? [];
  check(application, 400, `invalid name ${name}`);
  const labels = {};
  for (const pair of pairs ? pairs.split(',') : []) {
    const [, key, value] = /^([a-zA-Z_]\w*)=(.+)$/s.exec(pair) ?? [];
    check(key && !Object.hasOwn(labels, key) && Buffer.byteLength(value) <= 2048, 400, `invalid label ${pair}`);
    labels[key] = value;
  }
  check(Object.keys(labels).length <= MAX_LABELS, 400, 'too many labels');
  return { application, labels };
}

function readFolded(application, query, body) {
  const [, service = application, suffix = 'cpu'] = /^(.*)\.([^.]*)$/.exec(application) ?? [];
  check(Object.hasOwn(FOLDED_TYPES, suffix), 400, `unknown profile type: ${suffix}`);
  check(isUtf8(body), 400, 'invalid UTF-8');
  const scale = ['cpu', 'wall'].includes(suffix) ? Math.floor(1e9 / Number(query.get('sampleRate') ?? 100)) : 1;
  const stacks = [];
  for (const line of body.toString().split('\n')) {
    if (Buffer.byteLength(line) >= 65_536) break;
    if (!line.includes(' ')) continue;
    const [, stack, count] = /^(.*) (\d+)$/s.exec(line) ?? [];
    check(count, 422, `cannot parse ${line}`);
    stacks.push({ frames: stack.split(';'), value: Number(count) * scale });
  }
  const from = query.get('from') ?? '';
  return { type: FOLDED_TYPES[suffix], service, stacks, timeMs: Number(from) * (from.length === 13 ? 1 : 1000) };
}

function readPprof(application, body) {
  const bytes = gunzipSync(body);
  check(bytes.length <= 2 << 20, 429, 'push rate limit exceeded');
  const profile = Profile.decode(bytes);
  const text = (index) => profile.stringTable.strings[Number(index)];
  const functions = new Map(profile.function.map(({ id, name }) => [id, text(name)]));
  const names = new Map(profile.location.map(({ id, line }) => [id, functions.get(line[0].functionId)]));
  const [type, unit] = [text(profile.sampleType[0].type), text(profile.sampleType[0].unit)];
  return {
    type: `${PPROF_METRICS[type]}:${type}:${unit}`,
    service: application,
    timeMs: Number(BigInt(profile.timeNanos) / 1_000_000n),
    stacks: profile.sample.map(({ locationId, value }) => ({
      frames: locationId.map((id) => names.get(id)).reverse(),
      value: Number(value[0]),
    })),
  };
}

function readProfile(query, body) {
  const { application, labels } = parseName(query.get('name') ?? '');
  check(body.length <= 2 << 20, 429, 'push rate limit exceeded');
  const isPprof = query.get('format') === 'pprof';
  const { type, service, stacks, timeMs } = isPprof
    ? readPprof(application, body)
    : readFolded(application, query, body);
  check(stacks.length <= 16_000, 400, 'too many stacks');
  check(timeMs > Date.now() - 3_600_000 && timeMs < Date.now() + 600_000, 400, 'outside of ingestion window');
  for (const { frames } of stacks) frames.splice(1000);
  const total = stacks.reduce((sum, { value }) => sum + value, 0);
  return { type, labels: { service_name: service, ...labels }, timeMs, stacks, total, query, body };
}

/** The two queries that the contract test makes, for selectors of the form `{name="value",…}`. */
function answerQuery(profiles, url, body) {
  const selector = url.searchParams.get('query') ?? JSON.parse(body).matchers[0];
  const wanted = [...selector.matchAll(/(\w+)="([^"]*)"/g)];
  const found = profiles.filter(({ labels }) => wanted.every(([, name, value]) => labels[name] === value));
  if (url.pathname.endsWith('/Series')) {
    const labelsOf = ({ type, labels }) => Object.entries({ __profile_type__: `${type}::`, ...labels });
    return { labelsSet: found.map((one) => ({ labels: labelsOf(one).map(([name, value]) => ({ name, value })) })) };
  }
  const stacks = found.filter(({ type }) => selector.startsWith(type)).flatMap((profile) => profile.stacks);
  const names = [...new Set(stacks.flatMap(({ frames }) => frames))];
  return { flamebearer: { names, numTicks: stacks.reduce((sum, { value }) => sum + value, 0) } };
}

/**
 * Listens on loopback. `profiles` holds what it accepted, once for each series and time, with values in nanoseconds
 * or bytes. `rejections` also names any second, different profile for one series and time, which a server may drop.
 * Set `intercept` to a function of (request, response, url) that returns true when it has dealt with the request.
 */
export async function startReceiver({ port = 0, tls, prefix = '' } = {}) {
  const seen = new Map();
  const receiver = {
    profiles: [],
    rejections: [],
    requests: [],
    intercept: undefined,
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
    check(request.method === 'POST' && url.pathname === `${prefix}/ingest`, 404, 'not found');
    const profile = readProfile(url.searchParams, body);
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
    if (/\/(Series|render)$/.test(url.pathname)) {
      response.end(JSON.stringify(answerQuery(receiver.profiles, url, body)));
      return;
    }
    ingest(request, url, body);
    response.end();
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
