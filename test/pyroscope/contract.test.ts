// Uploads profiles and reads them back through Pyroscope's query API. With PYROSCOPE_URL set it runs against that
// server, which should be a scratch one; otherwise it holds each version of the test receiver to the same contract.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { test } from 'node:test';
import { until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { VERSIONS } from '../support/pyroscope-versions.js';
import { captureLog, NGINX, openWriter, profileOf } from './uploading.js';

/** From 1.0, each kind's profile type. Before, its application's suffix and units. `scale` is from the store's unit. */
const KINDS = {
  oncpu: { type: 'process_cpu:cpu:nanoseconds', scale: 1000, suffix: '.cpu', units: 'samples' },
  offcpu: { type: 'wall:wall:nanoseconds', scale: 1000, suffix: '.wall', units: 'samples' },
  io: {
    type: 'block:delay:nanoseconds',
    pprofType: 'mutex:delay:nanoseconds',
    scale: 1000,
    suffix: '.block_duration',
    units: 'lock_nanoseconds',
  },
  mem: { type: 'memory:alloc_space:bytes', scale: 1, suffix: '.alloc_space', units: 'bytes' },
  memleak: { type: 'memory:inuse_space:bytes', scale: 1, suffix: '.inuse_space', units: 'bytes' },
};
const SERVICE_LABELS = { service_name: 'shop/app', namespace: 'shop', pod: 'web-0', container: 'app', node: 'node-1' };
const ROWS = [
  [NGINX, ['main', 'serve'], 30_000],
  [NGINX, ['main', 'read_[k]'], 4321],
];
const ROWS_TOTAL = 34_321;

function systemUuid() {
  for (const file of ['/sys/class/dmi/id/product_uuid', '/etc/machine-id']) {
    try {
      const id = readFileSync(file, 'utf8').trim().toLowerCase();
      if (id) return id;
    } catch {}
  }
  return hostname();
}

async function ask(server, path, body) {
  const post = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(`${server}${path}`, body && post);
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return JSON.parse(text);
}

async function renderOnceWhole(server, path, query, from, total) {
  const parameters = new URLSearchParams({ query, from, until: Date.now() + 60_000, format: 'json' });
  const answer = await until(`a total of ${total} in ${query}`, async () => {
    const rendered = await ask(server, `${path}?${parameters}`);
    return rendered.flamebearer.numTicks >= total && rendered;
  });
  assert.equal(answer.flamebearer.numTicks, total);
  return answer;
}

/** Each finds a run's series of one kind, checks its labels, unit and total, and returns its frames. */
const READERS = {
  async first(server, { run, kind, naming, total }) {
    const { suffix, units, scale } = KINDS[kind];
    const application =
      naming === 'service'
        ? `shop_app${suffix}`
        : `gala-gopher-${kind}-${systemUuid()}${kind === 'oncpu' ? '' : suffix}`;
    const labels = Object.entries({ run, ...(naming === 'service' && SERVICE_LABELS) });
    const query = `${application}{${labels.map(([name, value]) => `${name}="${value}"`)}}`;
    const expected = units === 'samples' ? total : total * scale;
    const { flamebearer, metadata } = await renderOnceWhole(server, '/render', query, Date.now() - 600_000, expected);
    assert.deepEqual([metadata.units, metadata.sampleRate], [units, 1e6]);
    return flamebearer.names;
  },

  async second(server, { run, kind, naming, format, total }) {
    const type = (format === 'pprof' && KINDS[kind].pprofType) || KINDS[kind].type;
    const [start, end] = [Date.now() - 600_000, Date.now() + 60_000];
    const selector = `{run="${run}"}`;
    const labels = await until(`a series of type ${type}`, async () => {
      const request = { matchers: [selector], start, end };
      const { labelsSet = [] } = await ask(server, '/querier.v1.QuerierService/Series', request);
      return labelsSet
        .map((series) => Object.fromEntries(series.labels.map(({ name, value }) => [name, value])))
        .find((series) => series.__profile_type__.startsWith(`${type}:`));
    });
    const wanted = naming === 'service' ? SERVICE_LABELS : { service_name: `gala-gopher-${kind}-${systemUuid()}` };
    assert.deepEqual({ ...labels, ...wanted }, labels);
    const query = labels.__profile_type__ + selector;
    const { flamebearer } = await renderOnceWhole(server, '/pyroscope/render', query, start, total * KINDS[kind].scale);
    return flamebearer.names;
  },
};

async function targets() {
  const server = process.env.PYROSCOPE_URL;
  if (server) {
    const isFirst = (await (await fetch(`${server}/build`)).text()).includes('useEmbeddedAssets');
    return [{ name: 'Pyroscope', server, version: isFirst ? '0.37' : 'current' }];
  }
  const receiverOf = async (version) => ({
    name: `the ${version} receiver`,
    server: (await startReceiver({ version })).url,
    version,
  });
  return Promise.all(Object.keys(VERSIONS).map(receiverOf));
}

for (const { name, server, version } of await targets()) {
  const readBack = (wanted) => READERS[version === '0.37' ? 'first' : 'second'](server, wanted);
  const configFor = (run, naming, format = 'folded') =>
    naming === 'service'
      ? `pyroscope = { url = "${server}"; format = "${format}"; labels = { run = "${run}" } }`
      : `general = { pyroscope_server = "${server}" }; pyroscope = { format = "${format}"; labels = { run = "${run}" } }`;

  for (const format of version === '0.37' ? ['folded'] : ['folded', 'pprof']) {
    for (const naming of ['service', 'gala-gopher']) {
      test(`${name} returns each kind's name, labels, unit and total: ${format}, ${naming} names`, async (t) => {
        const run = randomUUID();
        const { writer, delivered } = await openWriter(t, configFor(run, naming, format));
        await writer.write(Object.keys(KINDS).map((kind) => profileOf(ROWS, { kind })));
        await delivered();
        for (const kind of Object.keys(KINDS)) {
          const names = await readBack({ run, kind, naming, format, total: ROWS_TOTAL });
          assert.ok(names.includes('read_[k]'));
          assert.equal(names.includes('[Pod]web-0') && names.includes('[42]nginx'), naming === 'gala-gopher');
        }
      });
    }

    test(`${name} keeps all of a split profile with overlong stacks: ${format}`, async (t) => {
      const run = randomUUID();
      const { writer, delivered } = await openWriter(t, configFor(run, 'service', format));
      const long = Array.from({ length: 1024 }, (_, depth) => `${'x'.repeat(100)}${depth}`);
      const many = Array.from({ length: 20_000 }, (_, index) => [NGINX, ['main', `f${index}`], 10]);
      await writer.write([profileOf([[NGINX, ['a', ...long], 5], ...many])]);
      await delivered();
      await readBack({ run, kind: 'oncpu', naming: 'service', format, total: 200_005 });
    });
  }

  if (version === '0.37') {
    test(`${name} shows a steady leak at its level, over any number of aggregations`, async (t) => {
      const run = randomUUID();
      const { writer, delivered } = await openWriter(t, configFor(run, 'service'));
      for (let agoSeconds = 333; agoSeconds > 60; agoSeconds -= 30) {
        await writer.write([profileOf(ROWS, { kind: 'memleak', agoSeconds, seconds: 30 })]);
      }
      await delivered();
      await readBack({ run, kind: 'memleak', naming: 'service', total: ROWS_TOTAL });
    });

    test(`${name} cannot take pprof, and the log says what to set`, async (t) => {
      const log = captureLog(t);
      const { writer, history, delivered } = await openWriter(t, configFor(randomUUID(), 'service', 'pprof'));
      await writer.write([profileOf(ROWS)]);
      await delivered();
      assert.deepEqual([history.accepted, history.dropped.refused], [0, 1]);
      assert.match(log(), /Pyroscope 0\.x.*set pyroscope.format = "folded"/);
    });
  }
}
