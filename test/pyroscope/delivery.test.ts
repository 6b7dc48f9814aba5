import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { BATCH_SIZE } from '../../src/writers/upload/spool.js';
import { scratch, until } from '../support/cli.js';
import { startReceiver } from '../support/pyroscope-receiver.js';
import { needsPrograms } from '../support/requirements.js';
import { captureLog, NGINX, openWriter, profileOf, REDIS } from './uploading.js';

const configFor = (url, more = '') => `pyroscope = { url = "${url}"; ${more} }`;
const small = (agoSeconds = 60) => [profileOf([[NGINX, ['main'], 10]], { agoSeconds })];
const spoolOf = (folder) => join(folder, 'flamegraph/pyroscope-spool');
const answer =
  (status, text = '', headers = {}) =>
  (_request, response) =>
    response.writeHead(status, headers).end(text);

function fileWith(text) {
  const file = join(scratch(), 'secret');
  writeFileSync(file, text);
  return file;
}

test('timeouts, 5xx and 429 are retried with the same bytes, and Retry-After is honoured', async (t) => {
  const receiver = await startReceiver();
  const answers = [() => true, answer(503), answer(422, 'push rate limit'), answer(429, '', { 'Retry-After': '1' })];
  receiver.intercept = (request, response) => answers.shift()?.(request, response);
  const { writer, history, delivered } = await openWriter(t, configFor(receiver.url), { requestTimeoutMs: 1000 });
  await writer.write(small());
  await delivered();
  assert.equal(receiver.total(), 10_000);
  assert.equal(new Set(receiver.requests.map(({ url, body }) => `${url}${body}`)).size, 1);
  assert.ok(receiver.requests[4].atMs - receiver.requests[3].atMs >= 990);
  assert.ok(history.failedAttempts >= 4);
});

test("the server's own outage is waited out in either format, and an invalid pprof is not", async (t) => {
  for (const [format, hasPush] of [['folded'], ['pprof', true], ['pprof', false]]) {
    const receiver = await startReceiver({ hasPush });
    receiver.isAway = true;
    const { writer, history, delivered } = await openWriter(t, configFor(receiver.url, `format = "${format}"`));
    await writer.write(
      [...small(7200), ...small()].map((profile, index) => ({ ...profile, kind: ['io', 'oncpu'][index] })),
    );
    await until('several failures', () => history.failedAttempts > 5);
    receiver.isAway = false;
    await delivered();
    assert.deepEqual([receiver.total(), history.dropped.refused], [10_000, 1]);
  }
});

test('an upload that was answered 200 is delivered, whatever body follows', async (t) => {
  for (const reply of [
    (response) => response.end(Buffer.alloc(3 << 20)),
    (response) => response.writeHead(200, { 'Content-Encoding': 'gzip' }).end('not gzip'),
    (response) => response.writeHead(200, { 'Content-Length': 100 }).write('cut', () => response.destroy()),
    (response) => response.write('never ends'),
  ]) {
    const receiver = await startReceiver();
    receiver.intercept = (_request, response) => [reply(response)];
    const { writer, history, delivered } = await openWriter(t, configFor(receiver.url));
    await writer.write(small());
    await delivered();
    assert.deepEqual([history.accepted, history.failedAttempts, receiver.requests.length], [1, 0, 1]);
  }
});

test('uploads outlive the writer and keep their times; a damaged one is dropped, a foreign file left', async (t) => {
  const receiver = await startReceiver();
  await receiver.down();
  const first = await openWriter(t, configFor(receiver.url));
  const profiles = [300, 200, 100].map(small);
  await first.writer.write(profiles[0]);
  await until('a failed attempt', () => first.history.failedAttempts > 0);
  for (const profile of profiles.slice(1)) await first.writer.write(profile);
  await first.writer.close(0);
  const spool = spoolOf(first.folder);
  const damaged = join(spool, readdirSync(spool).sort()[1]);
  assert.equal(statSync(damaged).mode & 0o007, 0);
  truncateSync(damaged, statSync(damaged).size - 3);
  writeFileSync(join(spool, 'notes.txt'), 'mine');

  await receiver.up();
  const second = await openWriter(t, configFor(receiver.url), { folder: first.folder });
  await until('only the foreign file', () => readdirSync(spool).join() === 'notes.txt');
  assert.deepEqual(
    receiver.profiles.map(({ timeMs }) => timeMs),
    [profiles[0], profiles[2]].map(([{ span }]) => span.fromMs),
  );
  assert.equal(second.history.dropped.unreadable, 1);
});

test('a full spool drops its oldest uploads, and counts them', async (t) => {
  const receiver = await startReceiver();
  await receiver.down();
  const { writer, history, folder, delivered } = await openWriter(t, configFor(receiver.url, 'spool_mb = 1'));
  for (let index = 1; index <= 12; index++) {
    const rows = Array.from({ length: 200 }, () => [REDIS, [randomBytes(750).toString('base64')], index]);
    await writer.write([profileOf(rows)]);
  }
  const sizes = readdirSync(spoolOf(folder)).map((file) => statSync(join(spoolOf(folder), file)).size);
  assert.ok(sizes.reduce((sum, size) => sum + size) <= 1 << 20);
  await receiver.up();
  await delivered();
  assert.equal(receiver.profiles.length + history.dropped.spool_full, 12);
  assert.equal(receiver.profiles.at(-1).total, 12 * 200_000);
});

test('an aggregation several times the size of the spool arrives whole', async (t) => {
  const receiver = await startReceiver();
  const { writer, history } = await openWriter(t, configFor(receiver.url, 'spool_mb = 1'), { aggregationSeconds: 600 });
  const services = Array.from({ length: 20 }, (_, pid) => ({ pid, comm: 'app', service: `app${pid}` }));
  const rowsOf = (process) => Array.from({ length: 200 }, () => [process, [randomBytes(750).toString('base64')], 1]);
  await writer.write([profileOf(services.flatMap(rowsOf))]);
  await writer.close(60_000);
  assert.deepEqual([receiver.total(), history.dropped.spool_full], [20 * 200_000, 0]);
});

const manyServices = (agoSeconds, count = 40) => [
  profileOf(
    Array.from({ length: count }, (_, pid) => [{ pid, comm: 'app', service: `app${pid}` }, ['main'], 1]),
    { agoSeconds },
  ),
];

test('small uploads do not wait for the answers to other series, and each series keeps its order', async (t) => {
  const receiver = await startReceiver();
  const unanswered = [];
  receiver.intercept = (_request, response) => unanswered.push(response);
  const { writer, history, delivered } = await openWriter(t, configFor(receiver.url));
  await writer.write([300, 200, 100].flatMap((agoSeconds) => manyServices(agoSeconds, 5)));
  await until('one request of each series', () => unanswered.length >= 5);
  receiver.intercept = undefined;
  for (const response of unanswered) response.writeHead(503).end();
  await delivered();
  assert.deepEqual([history.failedAttempts, history.accepted, receiver.total()], [5, 15, 15_000]);
  for (let pid = 0; pid < 5; pid++) {
    const times = receiver.profiles
      .filter(({ labels }) => labels.service_name === `app${pid}`)
      .map((one) => one.timeMs);
    assert.deepEqual(times, times.toSorted());
  }
});

test('a failing server gets one upload at a time', async (t) => {
  const receiver = await startReceiver();
  receiver.intercept = answer(429);
  const { writer, history, delivered } = await openWriter(t, configFor(receiver.url));
  await writer.write(manyServices(60));
  await until('the first batch to fail', () => history.failedAttempts >= BATCH_SIZE);
  let [open, most] = [0, 0];
  receiver.intercept = (_request, response) => {
    most = Math.max(most, ++open);
    return setTimeout(() => {
      open--;
      response.writeHead(429).end();
    }, 20);
  };
  await until('more failures', () => history.failedAttempts >= BATCH_SIZE + 5);
  assert.equal(most, 1);
  receiver.intercept = undefined;
  await delivered();
  assert.equal(receiver.total(), 40_000);
});

test('uploads go on when the spool cannot be written', async (t) => {
  const log = captureLog(t);
  const receiver = await startReceiver();
  const { writer, delivered } = await openWriter(t, configFor(receiver.url), { folder: fileWith('not a folder') });
  await writer.write(small());
  await delivered();
  assert.equal(receiver.total(), 10_000);
  assert.match(log(), /cannot write to the upload spool/);
});

test('a reload hands the spool over, with the uploads that the disk would not take', async (t) => {
  const receiver = await startReceiver();
  await receiver.down();
  const folder = fileWith('not a folder');
  const previous = await openWriter(t, configFor(receiver.url), { folder });
  await previous.writer.write(manyServices(60));
  const { writer, history, delivered } = await openWriter(t, configFor(receiver.url), { folder, previous });
  assert.equal(writer.spool.length, 40);
  await receiver.up();
  await delivered();
  assert.deepEqual([receiver.total(), history.dropped.spool_full], [40_000, 0]);
});

test("a request that closing cuts short stays in the spool, and is not the server's failure", async (t) => {
  const receiver = await startReceiver();
  receiver.intercept = () => true;
  const { writer, history } = await openWriter(t, configFor(receiver.url));
  await writer.write(small());
  await until('the request', () => receiver.requests.length > 0);
  await writer.close(0);
  assert.deepEqual([writer.spool.length, history.failedAttempts], [1, 0]);
});

test('a profile that the server will never take does not block the rest', async (t) => {
  for (const [refusal, dropped] of [
    [answer(400), 1],
    [answer(413), 1],
    [answer(429, 'Maximum active series limit exceeded'), 1],
    [answer(500), 0],
  ]) {
    const receiver = await startReceiver();
    receiver.intercept = (request, response, url) => url.search.includes('shop') && refusal(request, response);
    const { writer, history } = await openWriter(t, configFor(receiver.url));
    await writer.write([...small(), profileOf([[REDIS, ['main'], 7]])]);
    await until('the second upload', () => history.accepted === 1 && writer.spool.length === 1 - dropped);
    assert.deepEqual([receiver.total(), history.dropped.refused], [7000, dropped]);
  }
});

test('one that keeps failing while others pass is dropped once it is too old for the server', async (t) => {
  const receiver = await startReceiver();
  receiver.intercept = (request, response, url) => url.search.includes('shop') && answer(500)(request, response);
  const { writer, history, delivered } = await openWriter(t, configFor(receiver.url));
  await writer.write([...small(), profileOf([[REDIS, ['main'], 7]])]);
  await until('the second upload', () => history.accepted === 1);
  const laterMs = Date.now() + 3_700_000;
  t.mock.method(Date, 'now', () => laterMs);
  await delivered();
  assert.equal(history.dropped.refused, 1);
});

test('a 401 keeps the spool and says what to check; a rotated token is picked up; no log holds either', async (t) => {
  const log = captureLog(t);
  const receiver = await startReceiver({ prefix: '/profiles' });
  receiver.intercept = (request, response) => {
    const { authorization } = request.headers;
    return authorization !== 'Bearer new-secret' && answer(401, `bad ${authorization}`)(request, response);
  };
  const token = fileWith('old-secret\r\n');
  const config = configFor(`${receiver.url}/`, `token_file = "${token}"; tenant = "team-a"`);
  const { writer, history, delivered } = await openWriter(t, config);
  await writer.write(small());
  await until('several refusals', () => history.failedAttempts > 5);
  assert.equal(writer.spool.length, 1);
  assert.equal(log().match(/status 401.*token_file/g).length, 1);
  writeFileSync(token, 'new-secret');
  await delivered();
  assert.equal(receiver.total(), 10_000);
  assert.equal(receiver.requests[0].headers['x-scope-orgid'], 'team-a');
  assert.doesNotMatch(log(), /-secret/);
});

test('basic credentials come from a file or the URL, and follow a redirect only on the same server', async (t) => {
  const log = captureLog(t);
  const [receiver, elsewhere] = [await startReceiver({ prefix: '/moved' }), await startReceiver()];
  const redirectTo = (base) => (request, response, url) =>
    url.pathname === '/ingest' && answer(307, '', { Location: `${base}/ingest${url.search}` })(request, response);
  for (const config of [
    configFor(`127.0.0.1:${receiver.port}`, `user = "me"; password_file = "${fileWith('p@ss word\n')}"`),
    configFor(`http://me:p%40ss%20word@127.0.0.1:${receiver.port}`),
  ]) {
    receiver.intercept = redirectTo(elsewhere.url);
    const { writer, history, delivered } = await openWriter(t, config);
    await writer.write(small());
    await until('a redirect', () => history.failedAttempts > 0);
    receiver.intercept = redirectTo('/moved');
    await delivered();
    assert.equal(history.accepted, 1);
    assert.equal(receiver.requests.at(-1).headers.authorization, `Basic ${btoa('me:p@ss word')}`);
  }
  assert.deepEqual(elsewhere.requests, []);
  assert.match(log(), /redirect is not followed/);
  assert.doesNotMatch(log(), /ss.*word@|p@ss/);
});

test('HTTPS trusts the given CA, and no unknown one', needsPrograms('openssl'), async (t) => {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(scratch(), name));
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' });
  const receiver = await startReceiver({ tls: { key: readFileSync(key), cert: readFileSync(cert) } });
  const distrusting = await openWriter(t, configFor(receiver.url));
  await distrusting.writer.write(small());
  await until('a failed handshake', () => distrusting.history.failedAttempts > 0);
  assert.deepEqual(receiver.requests, []);
  const trusting = await openWriter(t, configFor(receiver.url, `ca_file = "${cert}"`));
  await trusting.writer.write(small());
  await trusting.delivered();
  assert.equal(receiver.total(), 10_000);
});

test('a secret or a CA that cannot be used is an error in the settings', async (t) => {
  const { url } = await startReceiver();
  for (const [setting, message] of [
    [`token_file = "${scratch()}/absent"`, /cannot read pyroscope.token_file: ENOENT/],
    [`token_file = "${fileWith('two\nlines')}"`, /must hold only the token/],
    [`user = "me"; password_file = "${fileWith('\n')}"`, /password_file is empty/],
    [`ca_file = "${fileWith('junk')}"`, /not PEM/],
  ]) {
    await assert.rejects(openWriter(t, configFor(url, setting)), { exitStatus: 2, message });
  }
});

test('an upload waits for its place in the period, but not at shutdown', async (t) => {
  t.mock.method(Math, 'random', () => 0.9);
  const receiver = await startReceiver();
  const { writer, folder } = await openWriter(t, configFor(receiver.url), { aggregationSeconds: 600 });
  await writer.write(small());
  await new Promise((resolve) => setTimeout(resolve, 200));
  assert.deepEqual([receiver.requests.length, existsSync(spoolOf(folder))], [0, true]);
  await writer.close(20_000);
  assert.equal(receiver.total(), 10_000);
});

test('a redirect without a place, or to a sign-in page, delivers nothing and loses nothing', async (t) => {
  const log = captureLog(t);
  const page = answer(200, '<html>Sign in</html>', { 'Content-Type': 'text/html' });
  for (const toIngest of [answer(307), answer(307, '', { Location: '/login?next=/ingest' }), page]) {
    const receiver = await startReceiver();
    const paths = new Set();
    receiver.intercept = (request, response, { pathname }) =>
      paths.add(pathname) && (pathname === '/ingest' ? toIngest : page)(request, response);
    const { writer, history, delivered } = await openWriter(t, configFor(receiver.url));
    await writer.write(small());
    await until('two attempts', () => history.failedAttempts > 1);
    assert.deepEqual([[...paths], history.accepted, writer.spool.length], [['/ingest'], 0, 1]);
    receiver.intercept = undefined;
    await delivered();
  }
  assert.match(log(), /status 200 .* that is a web page/);
});

test("one tenant's uploads never go to another, and follow a corrected address or a new password", async (t) => {
  const log = captureLog(t);
  const [away, receiver] = [await startReceiver(), await startReceiver()];
  away.intercept = answer(503);
  const as = (url, tenant, user = 'me', password = 'old') =>
    configFor(url, `tenant = "${tenant}"; user = "${user}"; password_file = "${fileWith(password)}"`);
  let previous = await openWriter(t, as(away.url, 'ours'));
  await previous.writer.write(small());
  const { folder } = previous;
  for (const other of [as(receiver.url, 'theirs'), as(receiver.url, 'ours', 'you'), configFor(receiver.url)]) {
    previous = await openWriter(t, other, { folder, previous });
    await until('the upload to be set aside', () => previous.writer.spool.setAside.size === 1);
  }
  await previous.writer.close(0);
  assert.deepEqual([receiver.requests.length, readdirSync(spoolOf(folder)).length], [0, 1]);
  assert.match(log(), /made for another tenant or user/);

  await (await openWriter(t, as(receiver.url, 'ours', 'me', 'new'), { folder })).delivered();
  assert.deepEqual([receiver.total(), receiver.requests[0].headers['x-scope-orgid']], [10_000, 'ours']);
});
