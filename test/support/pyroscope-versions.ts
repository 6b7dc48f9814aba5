// How each generation of the Pyroscope server reads an upload and answers a query, with its default limits.
// 0.37 follows a real 0.37.2; the others were read from the server's source.
import { isUtf8 } from 'node:buffer';
import { gunzipSync } from 'node:zlib';
import { Profile } from 'pprof-format';
import { fieldsOf, text as textOf } from '../otlp/fields.js';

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
const NOT_PUSHED = 'pushing IngestInput-pprof failed';

export function check(condition, status, message) {
  if (!condition) throw Object.assign(new Error(message), { status });
}

const totalOf = (stacks) => stacks.reduce((sum, { value }) => sum + value, 0);
const namesOf = (stacks) => [...new Set(stacks.flatMap(({ frames }) => frames))];

function timeMsOf(query) {
  const from = query.get('from') ?? '';
  return Number(from) * (from.length === 13 ? 1 : 1000);
}

function parseName(query, { takesSlash }) {
  const name = query.get('name') ?? '';
  const [, application, pairs] = /^([\w./-]+)(?:\{([^}]*)\})?$/.exec(name) ?? [];
  check(application && (takesSlash || !application.includes('/')), 400, `invalid application name ${name}`);
  const labels = {};
  for (const pair of pairs ? pairs.split(',') : []) {
    const [, key, value] = /^([a-zA-Z_]\w*)=(.+)$/s.exec(pair) ?? [];
    check(key && !Object.hasOwn(labels, key) && Buffer.byteLength(value) <= 2048, 400, `invalid label ${pair}`);
    labels[key] = value;
  }
  check(Object.keys(labels).length <= MAX_LABELS, 400, 'too many labels');
  return { application, labels };
}

function foldedStacks(body, scale) {
  const stacks = [];
  for (const line of body.toString().split('\n')) {
    if (Buffer.byteLength(line) >= 65_536) break;
    if (!line.includes(' ')) continue;
    const [, stack, count] = /^(.*) (\d+)$/s.exec(line) ?? [];
    check(count, 422, `cannot parse ${line}`);
    stacks.push({ frames: stack.split(';'), value: Number(count) * scale });
  }
  return stacks;
}

function readFolded(application, query, body) {
  const [, service = application, suffix = 'cpu'] = /^(.*)\.([^.]*)$/.exec(application) ?? [];
  check(Object.hasOwn(FOLDED_TYPES, suffix), 400, `unknown profile type: ${suffix}`);
  check(isUtf8(body), 400, 'invalid UTF-8');
  const scale = ['cpu', 'wall'].includes(suffix) ? Math.floor(1e9 / Number(query.get('sampleRate') ?? 100)) : 1;
  return { type: FOLDED_TYPES[suffix], service, stacks: foldedStacks(body, scale), timeMs: timeMsOf(query) };
}

function readPprof(application, body) {
  const bytes = gunzipSync(body);
  check(bytes.length <= 2 << 20, 429, 'push rate limit exceeded');
  const profile = Profile.decode(bytes);
  const text = (index) => profile.stringTable.strings[Number(index)];
  const functions = new Map(profile.function.map(({ id, name }) => [id, text(name)]));
  const names = new Map(profile.location.map(({ id, line }) => [id, line.map((at) => functions.get(at.functionId))]));
  const [type, unit] = [text(profile.sampleType[0].type), text(profile.sampleType[0].unit)];
  return {
    type: `${PPROF_METRICS[type]}:${type}:${unit}`,
    service: application,
    timeMs: Number(BigInt(profile.timeNanos) / 1_000_000n),
    stacks: profile.sample.map(({ locationId, value }) => ({
      frames: locationId.flatMap((id) => names.get(id)).reverse(),
      value: Number(value[0]),
    })),
  };
}

/** For selectors of the form `{name="value",…}`. */
function selected(profiles, selector) {
  const wanted = [...selector.matchAll(/(\w+)="([^"]*)"/g)];
  return profiles.filter(({ labels }) => wanted.every(([, name, value]) => labels[name] === value));
}

/** `refuse` gives the status and the text for a reason. */
function validated(profile, refuse) {
  const { stacks, timeMs } = profile;
  check(stacks.length <= 16_000, ...refuse('too many stacks'));
  check(timeMs > Date.now() - 3_600_000 && timeMs < Date.now() + 600_000, ...refuse('outside of ingestion window'));
  for (const { frames } of stacks) frames.splice(1000);
  return { ...profile, total: totalOf(stacks) };
}

function secondGeneration({ takesSlash, addsServiceName }) {
  return {
    /** What it says while its storage is away. */
    outage: (query) =>
      query.get('format') === 'pprof'
        ? [422, `{"code":"invalid_argument","message":"${NOT_PUSHED} unavailable: service is unavailable"}`]
        : [503, '{"code":"unavailable","message":"service is unavailable"}'],

    read(query, body) {
      const { application, labels } = parseName(query, { takesSlash });
      check(body.length <= 2 << 20, 429, 'push rate limit exceeded');
      const isPprof = query.get('format') === 'pprof';
      const twice = `${NOT_PUSHED} invalid_argument: profile with labels '{}' has duplicate label name: 'service_name'`;
      check(!(isPprof && addsServiceName && labels.service_name), 422, twice);
      const { type, service, stacks, timeMs } = isPprof
        ? readPprof(application, body)
        : readFolded(application, query, body);
      const refuse = (reason) => (isPprof ? [422, `${NOT_PUSHED} invalid_argument: ${reason}`] : [400, reason]);
      return validated({ type, labels: { service_name: service, ...labels }, timeMs, stacks }, refuse);
    },

    readPush(body) {
      const { 1: pairs, 2: samples } = fieldsOf(fieldsOf(body)[1][0]);
      const entries = pairs.map(fieldsOf).map(({ 1: [name], 2: [value] }) => [textOf(name), textOf(value)]);
      const { __name__, __delta__, pyroscope_spy, ...labels } = Object.fromEntries(entries);
      const { type, stacks, timeMs } = readPprof('', fieldsOf(samples[0])[1][0]);
      check(new Set(entries.map(([name]) => name)).size === entries.length, 400, 'duplicate label name');
      check(labels.service_name && __delta__ === 'false', 400, 'a label is missing');
      return validated({ type: type.replace(/^\w+/, __name__), labels, timeMs, stacks }, (reason) => [400, reason]);
    },

    routes: {
      '/querier.v1.QuerierService/Series'(profiles, _query, body) {
        const labelsOf = ({ type, labels }) => Object.entries({ __profile_type__: `${type}::`, ...labels });
        const found = selected(profiles, JSON.parse(body).matchers[0]);
        return { labelsSet: found.map((one) => ({ labels: labelsOf(one).map(([name, value]) => ({ name, value })) })) };
      },
      '/pyroscope/render'(profiles, query) {
        const found = selected(profiles, query.get('query')).filter(({ type }) => query.get('query').startsWith(type));
        const stacks = found.flatMap((profile) => profile.stacks);
        return { flamebearer: { names: namesOf(stacks), numTicks: totalOf(stacks) } };
      },
    },
  };
}

/** It has applications instead of types, and keeps values as they come, with the units that it is told. */
const FIRST_GENERATION = {
  outage: () => [500, 'error happened while ingesting data'],

  read(query, body) {
    const { application, labels } = parseName(query, { takesSlash: false });
    if (query.get('format') === 'pprof') return undefined;
    const stacks = foldedStacks(body, 1);
    return { type: application, labels, timeMs: timeMsOf(query), stacks, total: totalOf(stacks) };
  },

  routes: {
    '/build': () => ({ version: '0.37.2', useEmbeddedAssets: true }),
    '/render'(profiles, query) {
      const found = selected(profiles, query.get('query')).filter(({ type }) =>
        query.get('query').startsWith(`${type}{`),
      );
      const stacks = found.flatMap((profile) => profile.stacks);
      const sent = found.at(-1)?.query ?? new URLSearchParams();
      const snapshots = sent.get('aggregationType') === 'average' ? found.length : 1;
      return {
        flamebearer: { names: namesOf(stacks), numTicks: totalOf(stacks) / snapshots },
        metadata: { units: sent.get('units') ?? 'samples', sampleRate: Number(sent.get('sampleRate') ?? 100) },
      };
    },
  },
};

export const VERSIONS = {
  0.37: FIRST_GENERATION,
  '1.10': secondGeneration({ takesSlash: false, addsServiceName: true }),
  current: secondGeneration({ takesSlash: true, addsServiceName: false }),
};
