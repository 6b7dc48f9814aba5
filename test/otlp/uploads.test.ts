import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { Otlp } from '../../src/writers/otlp/otlp.js';
import { requestsOf } from '../../src/writers/otlp/requests.js';
import { aggregation, captured, DB, scratchSettings, stackOf, WEB } from '../support/profiles.js';
import { attributesOf, fieldsOf, text, varints } from './fields.js';

const START_MS = 1_800_000_000_050;

/** Each has its resource's attributes, its types, and rows of a stack, its values and its number of times. */
function profilesIn(request) {
  const {
    1: resources,
    2: [dictionary],
  } = fieldsOf(request);
  const { 2: locations, 3: functions, 5: strings, 7: stacks } = fieldsOf(dictionary);
  const nameOf = (line) => text(strings[fieldsOf(functions[line[1][0]])[1][0]]) + (line[2] ? `:${line[2]}` : '');
  const stackAt = (index) =>
    varints(fieldsOf(stacks[index])[1][0])
      .map((at) =>
        fieldsOf(locations[at])[3]
          .map((line) => nameOf(fieldsOf(line)))
          .join('<'),
      )
      .join('<<');
  const typeOf = (bytes) => Object.values(fieldsOf(bytes)).map(([index]) => text(strings[index]));
  return resources.map(fieldsOf).map(({ 1: [resource], 2: [scope] }) => {
    const profile = fieldsOf(fieldsOf(scope)[2][0]);
    return {
      attributes: attributesOf(resource),
      types: [...typeOf(profile[1][0]), ...typeOf(profile[5][0])].join(':'),
      period: profile[6]?.[0],
      fromNs: profile[3][0],
      samples: profile[2]
        .map(fieldsOf)
        .map((sample) => [stackAt(sample[1][0]), varints(sample[4][0]), (sample[5]?.[0].length ?? 0) / 8]),
    };
  });
}

const decoded = (request) =>
  profilesIn(request).flatMap(({ attributes, samples }) =>
    samples.map(([stack, values]) => [attributes, stack, values]),
  );

test("a Pod's stack goes with its attributes, its inlined functions and its lines", () => {
  const inApp = { module: '/app', file: 'cart.c' };
  const stack = stackOf(
    { name: 'main', ...inApp, line: 3 },
    { name: 'price', ...inApp, line: 9, address: 64, isInlined: true },
    'read_[k]',
  );
  const [request] = requestsOf(
    captured('oncpu', START_MS, 1000, [{ process: WEB, user: stack, weight: 5e9, moments: [START_MS + 50, 1] }]),
    {
      env: 'prod',
    },
  );
  const attributes = {
    ...{ 'service.name': 'shop/web', 'process.pid': 10, 'process.executable.name': 'nginx', 'host.name': 'test-host' },
    ...{ 'k8s.namespace.name': 'shop', 'k8s.pod.name': 'web-0', 'k8s.container.name': 'web', env: 'prod' },
  };
  assert.deepEqual(decoded(request), [[attributes, 'read<<price:9<main:3', [1]]]);
  assert.equal(profilesIn(request)[0].period, 5e12);
});

test('on-CPU time goes as counts, whose period gives each process its total though the sampler varied', () => {
  const at = (process, name, weight, events, slot) => ({
    ...{ process, user: stackOf(name), weight, events },
    moments: [START_MS + 50 + 100 * slot, events],
  });
  const samples = [
    at(WEB, 'a', 72_000, 10, 0),
    at(WEB, 'a', 130_000, 10, 7),
    at(WEB, 'b', 7200, 1, 0),
    at(DB, 'c', 13_000, 1, 7),
  ];
  const profiles = [...requestsOf(captured('oncpu', START_MS, 1000, samples), {})].flatMap(profilesIn);
  assert.deepEqual(
    profiles.map(({ types, period, samples }) => [types, period, samples.sort().join(' ')]),
    [
      ['samples:count:cpu:nanoseconds', Math.round(209_200_000 / 21), 'a,13,1 a,7,1 b,1,1'],
      ['samples:count:cpu:nanoseconds', 13_000_000, 'c,1,1'],
    ],
  );
});

test('waits have no period, a level has no times, and every sample has one value', () => {
  const sent = (kind) => {
    const sample = { process: DB, user: stackOf('f'), weight: 3000, moments: [START_MS, 1, START_MS + 2000, 2] };
    const [{ types, period, samples }] = [...requestsOf(captured(kind, START_MS, 5000, [sample]), {})].flatMap(
      profilesIn,
    );
    return [types, period, samples.sort().join(' ')];
  };
  assert.deepEqual(sent('offcpu'), ['off_cpu:nanoseconds', undefined, 'f,1000000,1 f,2000000,1']);
  assert.deepEqual(sent('mem'), ['alloc_space:bytes:space:bytes', 1, 'f,1000,1 f,2000,1']);
  assert.deepEqual(sent('memleak'), ['inuse_space:bytes:space:bytes', 1, 'f,3000,0']);
});

test('a process with more samples than Pyroscope takes is split into profiles, each with a time of its own', () => {
  const rows = Array.from({ length: 17_000 }, (_, index) => [DB, `f${index % 130};g${Math.floor(index / 130)}`, 1]);
  const profiles = [...requestsOf(aggregation('mem', START_MS, 1000, rows), {})].flatMap(profilesIn);
  assert.equal(profiles.flatMap(({ samples }) => samples).length, rows.length);
  assert.ok(profiles.every(({ samples }) => samples.length <= 16_000));
  assert.equal(new Set(profiles.map(({ fromNs }) => fromNs)).size, profiles.length);
});

test('a large profile is split into requests that each stand alone, and lose nothing', () => {
  const rows = Array.from({ length: 30_000 }, (_, index) => [
    [WEB, DB, undefined][index % 3],
    `main;${'é'.repeat(80)}${index}`,
    index + 1,
  ]);
  const profile = aggregation('mem', START_MS, 1000, rows);
  const requests = [...requestsOf(profile, {})];
  assert.ok(requests.length > 2 && requests.every(({ length }) => length < 1.1 * 2 ** 20));
  const samples = requests.flatMap(decoded);
  assert.equal(samples.length, rows.length);
  for (const [attributes, stack, [weight]] of samples)
    assert.deepEqual(
      [attributes['service.name'], stack],
      [rows[weight - 1][0]?.service ?? 'other', `${'é'.repeat(80)}${weight - 1}<<main`],
    );
});

test('a rejection with status 200 counts, and only what the protocol allows or a wrong setting caused is sent again', async (t) => {
  const [answers, seen] = [
    [
      [200, '0a00'],
      [200, '0a06080212026e6f'],
      ...[404, 401, 429, 502, 503, 504, 400, 408, 409, 500, 501, 507].map((status) => [status, '']),
    ],
    [],
  ];
  const server = createServer(async (request, response) => {
    seen.push([
      request.url,
      request.headers['content-type'],
      decoded(gunzipSync(Buffer.concat(await request.toArray())))[0][1],
    ]);
    const [status, body] = answers[seen.length - 1];
    response.writeHead(status).end(body, 'hex');
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const otlp = new Otlp(scratchSettings(`otlp = { url = "127.0.0.1:${server.address().port}" }`));
  t.after(() => [otlp.close(), server.close()]);
  const { value: upload } = await otlp.uploadsOf(aggregation('oncpu', START_MS, 1000, [[DB, 'main', 1]])).next();
  const outcomes = [];
  for (const _ of answers) outcomes.push(await otlp.send(upload, AbortSignal.timeout(9000)));
  assert.deepEqual(seen[0], ['/v1development/profiles', 'application/x-protobuf', 'main']);
  assert.deepEqual(
    outcomes.map(({ verdict }) => verdict),
    ['accepted', 'refused', 'blocked', 'blocked', ...Array(4).fill('failed'), ...Array(6).fill('refused')],
  );
  assert.match(outcomes[1].problem + outcomes[2].problem, /2 of its profiles were rejected.*service\.profilesSupport/s);
});
