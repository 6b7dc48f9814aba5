import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { Otlp } from '../../src/writers/otlp/otlp.js';
import { requestsOf } from '../../src/writers/otlp/requests.js';
import { aggregation, captured, DB, scratchSettings, stackOf, WEB } from '../support/profiles.js';
import { attributesOf, fieldsOf, text, varints } from './fields.js';

const START_MS = 1_800_000_000_050;

/** Rows of the resource's attributes, the stack, and the values. */
function decoded(request) {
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
  return resources.map(fieldsOf).flatMap(({ 1: [resource], 2: [scope] }) => {
    const attributes = attributesOf(resource);
    return fieldsOf(fieldsOf(scope)[2][0])[2]
      .map(fieldsOf)
      .map((sample) => [attributes, stackAt(sample[1][0]), varints(sample[4][0])]);
  });
}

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
  assert.deepEqual(decoded(request), [[attributes, 'read<<price:9<main:3', [5e12]]]);
});

test('a large profile is split into requests that each stand alone, and lose nothing', () => {
  const rows = Array.from({ length: 30_000 }, (_, index) => [
    [WEB, DB, undefined][index % 3],
    `main;${'é'.repeat(80)}${index}`,
    index + 1,
  ]);
  const profile = aggregation('mem', START_MS, 1000, rows);
  const requests = [...requestsOf(profile, {})];
  assert.ok(requests.length > 2 && requests.every(({ length }) => length < 2.2 * 2 ** 20));
  const samples = requests.flatMap(decoded);
  assert.equal(samples.length, rows.length);
  for (const [attributes, stack, [weight]] of samples)
    assert.deepEqual(
      [attributes['service.name'], stack],
      [rows[weight - 1][0]?.service ?? 'other', `${'é'.repeat(80)}${weight - 1}<<main`],
    );
});

test('a server that rejects profiles with status 200, or has no route for them, is not taken at its word', async (t) => {
  const [answers, seen] = [
    [
      [200, '0a00'],
      [200, '0a06080212026e6f'],
      [404, ''],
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
    ['accepted', 'refused', 'blocked'],
  );
  assert.match(outcomes[1].problem + outcomes[2].problem, /2 of its profiles were rejected.*service\.profilesSupport/s);
});
