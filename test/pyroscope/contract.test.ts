// Uploads profiles and reads them back through Pyroscope's query API. With PYROSCOPE_URL set it runs against that
// server, which should be a scratch one; otherwise it holds the test receiver to the same contract.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { NGINX, openWriter, profileOf } from './uploading.js';

const server = process.env.PYROSCOPE_URL ?? (await startReceiver()).url;
const target = process.env.PYROSCOPE_URL ? 'Pyroscope' : 'the test receiver';

const TYPES = {
  oncpu: { folded: 'process_cpu:cpu:nanoseconds', scale: 1000 },
  offcpu: { folded: 'wall:wall:nanoseconds', scale: 1000 },
  io: { folded: 'block:delay:nanoseconds', pprof: 'mutex:delay:nanoseconds', scale: 1000 },
  mem: { folded: 'memory:alloc_space:bytes', scale: 1 },
  memleak: { folded: 'memory:inuse_space:bytes', scale: 1 },
};

async function ask(path, body) {
  const post = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(`${server}${path}`, body && post);
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return JSON.parse(text);
}

/** The labels, frames and total of a run's series of one type, once the server shows the expected total. */
async function readBack(run, type, expectedTotal) {
  const [start, end] = [Date.now() - 600_000, Date.now() + 60_000];
  const selector = `{run="${run}"}`;
  const labels = await until(`a series of type ${type}`, async () => {
    const { labelsSet = [] } = await ask('/querier.v1.QuerierService/Series', { matchers: [selector], start, end });
    return labelsSet
      .map((series) => Object.fromEntries(series.labels.map(({ name, value }) => [name, value])))
      .find((series) => series.__profile_type__.startsWith(`${type}:`));
  });
  const query = new URLSearchParams({ query: labels.__profile_type__ + selector, from: start, until: end });
  const { names, numTicks } = await until(`a total of ${expectedTotal}`, async () => {
    const { flamebearer } = await ask(`/pyroscope/render?${query}`);
    return flamebearer.numTicks >= expectedTotal && flamebearer;
  });
  assert.equal(numTicks, expectedTotal);
  return { labels, names };
}

for (const format of ['folded', 'pprof']) {
  const configFor = (run, naming) =>
    naming === 'service'
      ? `pyroscope = { url = "${server}"; format = "${format}"; labels = { run = "${run}" } }`
      : `general = { pyroscope_server = "${server}" }; pyroscope = { format = "${format}"; labels = { run = "${run}" } }`;

  for (const naming of ['service', 'gala-gopher']) {
    test(`${target} returns each kind's type, labels and total: ${format}, ${naming} names`, async (t) => {
      const run = randomUUID();
      const { writer, delivered } = await openWriter(t, configFor(run, naming));
      const rows = [
        [NGINX, ['main', 'serve'], 30_000],
        [NGINX, ['main', 'read_[k]'], 4321],
      ];
      await writer.write(Object.keys(TYPES).map((kind) => profileOf(rows, { kind })));
      await delivered();
      for (const [kind, types] of Object.entries(TYPES)) {
        const { labels, names } = await readBack(run, types[format] ?? types.folded, 34_321 * types.scale);
        assert.ok(names.includes('read_[k]'));
        assert.equal(names.includes('[Pod]web-0') && names.includes('[42]nginx'), naming === 'gala-gopher');
        if (naming === 'gala-gopher') {
          assert.match(labels.service_name, new RegExp(`^gala-gopher-${kind}-[\\w-]+$`));
        } else {
          const { service_name, namespace, pod, container, node } = labels;
          assert.deepEqual(
            [service_name, namespace, pod, container, node],
            ['shop/app', 'shop', 'web-0', 'app', 'node-1'],
          );
        }
      }
    });
  }

  test(`${target} keeps all of a split profile with overlong stacks: ${format}`, async (t) => {
    const run = randomUUID();
    const { writer, delivered } = await openWriter(t, configFor(run, 'service'));
    const long = Array.from({ length: 1024 }, (_, depth) => `${'x'.repeat(100)}${depth}`);
    const many = Array.from({ length: 20_000 }, (_, index) => [NGINX, ['main', `f${index}`], 10]);
    await writer.write([profileOf([[NGINX, ['a', ...long], 5], ...many])]);
    await delivered();
    await readBack(run, TYPES.oncpu.folded, 200_005_000);
  });
}
