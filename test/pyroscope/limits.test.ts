import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { frameName } from '../../src/profile/frames.js';
import { MAX_SERIES } from '../../src/writers/pyroscope/series.js';
import { UploadTimes } from '../../src/writers/pyroscope/upload-times.js';
import { propertyRuns } from '../support/fuzz.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { NGINX, openWriter, profileOf, REDIS } from './uploading.js';

/** Uploads the rows, and checks that the receiver took all of their weight. */
async function upload(t, rows, format = 'folded') {
  const receiver = await startReceiver();
  const { writer, delivered } = await openWriter(t, `pyroscope = { url = "${receiver.url}"; format = "${format}" }`);
  const profile = profileOf(rows);
  await writer.write([profile]);
  await delivered();
  await receiver.down();
  assert.deepEqual(receiver.rejections, []);
  assert.equal(receiver.total(), profile.tree.total * 1000);
  return receiver.profiles;
}

const linesOf = ({ stacks }) => stacks.map(({ frames, value }) => `${frames.join(';')} ${value / 1000}`).sort();

test("a service's processes share a series, and keep only their program's name as a frame", async (t) => {
  const profiles = await upload(t, [
    [NGINX, ['main', 'serve'], 5],
    [{ ...NGINX, pid: 43 }, ['main', 'serve'], 6],
    [{ ...NGINX, pid: 44, comm: 'sh' }, [], 1],
    [REDIS, ['[lost]'], 2],
    [undefined, ['[lost]'], 3],
  ]);
  assert.deepEqual(Object.fromEntries(profiles.map((profile) => [profile.labels.service_name, linesOf(profile)])), {
    'shop/app': ['nginx;main;serve 11', 'sh 1'],
    'redis.service': ['redis-server;[lost] 2'],
    other: ['[lost] 3'],
  });
});

test('services beyond the cap share one series, and the heaviest keep their own', async (t) => {
  const rows = Array.from({ length: MAX_SERIES + 20 }, (_, index) => [
    { pid: index + 1, comm: 'worker', service: `service-${index}` },
    ['main'],
    index + 1,
  ]);
  const profiles = await upload(t, rows);
  assert.equal(profiles.length, MAX_SERIES + 1);
  const other = profiles.find(({ labels }) => labels.service_name === 'other');
  assert.equal(other.total, 210_000);
  assert.ok(linesOf(other).includes('service-19;worker;main 20'));
});

for (const format of ['folded', 'pprof']) {
  test(`a stack that is too deep or too long keeps its root and its leaf: ${format}`, async (t) => {
    const deep = ['main', ...Array(1100).fill('recurse'), 'deep_leaf'];
    const long = ['main', ...Array(100).fill('語'.repeat(1000)), 'long_leaf'];
    const [{ stacks }] = await upload(
      t,
      [deep, long].map((frames) => [REDIS, frames, 1]),
      format,
    );
    assert.deepEqual(stacks.map(({ frames }) => [frames[1], frames.includes('[truncated]'), frames.at(-1)]).sort(), [
      ['main', true, 'deep_leaf'],
      ['main', true, 'long_leaf'],
    ]);
  });

  test(`stacks that share their callers keep them when they go to different parts: ${format}`, async (t) => {
    const callers = Array.from({ length: 700 }, (_, depth) => `${'c'.repeat(40)}${depth}`);
    const rows = callers.flatMap((_, depth) =>
      [[], [`${'n'.repeat(900)}${depth}`], [`${'m'.repeat(900)}${depth}`]].map((leaf) => [
        REDIS,
        [...callers.slice(0, depth + 1), ...leaf],
        depth + 1,
      ]),
    );
    const parts = await upload(t, rows, format);
    const expected = rows.map(([, frames, weight]) => `redis-server;${frames.join(';')} ${weight}`);
    assert.ok(parts.length > 1);
    assert.deepEqual(parts.flatMap(linesOf).sort(), expected.sort());
  });

  test(`a profile of many megabytes arrives in parts: ${format}`, async (t) => {
    const rows = Array.from({ length: 6000 }, (_, index) => [REDIS, ['main', `${'n'.repeat(900)}${index}`], 7]);
    assert.ok((await upload(t, rows, format)).length >= 3);
  });
}

test('any name from a profiled program gives labels and frames that the server takes', async (t) => {
  const hostile = fc.constantFrom('', ' ', 'a,b=c}', '{', 'x.offcpu', '\ud800', '\n', '%&#+', '語'.repeat(900));
  const name = fc.oneof(hostile, fc.string({ unit: 'binary' }));
  const process = fc.record({ pid: fc.nat(), comm: name, service: name, namespace: name, pod: name, container: name });
  const row = fc.tuple(process, fc.array(name.map(frameName), { maxLength: 4 }), fc.integer({ min: 1, max: 1e9 }));
  const uploads = async (rows, format) => void (await upload(t, rows, format));
  const format = fc.constantFrom('folded', 'pprof');
  await fc.assert(fc.asyncProperty(fc.array(row, { minLength: 1 }), format, uploads), propertyRuns(25));
});

test('no two parts get one time, and none strays far from its profile', () => {
  const aggregation = fc.tuple(fc.integer({ min: 200, max: 3000 }), fc.integer({ min: 1, max: 50 }));
  const check = (aggregations) => {
    const times = new UploadTimes();
    const used = new Set();
    let fromMs = 1.8e12;
    for (const [lengthMs, parts] of aggregations) {
      const spanOf = times.claim('oncpu', { fromMs, untilMs: fromMs + lengthMs });
      for (let part = 0; part < parts; part++) {
        const span = spanOf(part);
        assert.ok(!used.has(span.fromMs) && span.untilMs > span.fromMs && Math.abs(span.fromMs - fromMs) < 35_000);
        used.add(span.fromMs);
      }
      fromMs += lengthMs;
    }
  };
  fc.assert(fc.property(fc.array(aggregation), check), propertyRuns());
});
