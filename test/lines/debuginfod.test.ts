import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { FormatError } from '../../src/base/errors.js';
import { parseSettings } from '../../src/config/settings.js';
import { Debuginfod } from '../../src/symbolize/debug-files/debuginfod.js';
import { clientVariablesOf, parseHeaders } from '../../src/symbolize/debug-files/debuginfod-environment.js';
import { captureLog } from '../pyroscope/uploading.js';
import { scratch } from '../support/cli.js';
import { propertyRuns } from '../support/fuzz.js';
import { filesUnder } from '../support/profiles.js';
import { build } from '../support/recording.js';
import { needsPrograms } from '../support/requirements.js';
import { buildIdOf, serveFiles } from './debuginfod-server.js';

const GCC = needsPrograms('gcc');
const program = () => build('shares.c', ['-Wl,--build-id=0x0101']);
const clientOf = (urls, variables = {}) =>
  new Debuginfod({ urls, cacheFolder: scratch(), cacheMb: 1, ...clientVariablesOf(variables) });

test('the cache checks build ids, remembers misses, and keeps to its cap', GCC, async (t) => {
  const files = [1, 2, 3].map((id) => build('shares.c', [`-Wl,--build-id=0x0${id}0${id}`, '-static']));
  const { url, asked } = await serveFiles(t, (id, response) => {
    const file = { '0101': files[0], '0202': files[1], '0303': files[2], '0404': files[0] }[id];
    if (file) response.end(readFileSync(file));
    else response.writeHead(404).end();
  });
  const cacheFolder = join(scratch(), 'cache');
  mkdirSync(cacheFolder);
  const cacheMb = (2.5 * statSync(files[0]).size) / 2 ** 20;
  const find = (id, urls = [url]) => new Debuginfod({ urls, cacheFolder, cacheMb }).find(id);
  assert.equal(await find('0101', []), undefined);
  for (const id of ['0404', '0505', '0404', '0505', '../x']) assert.equal(await find(id), undefined);
  for (const id of ['0101', '0202', '0101', '0303']) assert.equal(buildIdOf(await find(id)), id);
  assert.deepEqual(
    asked.map((path) => path.split('/')[2]),
    ['0404', '0505', '0101', '0202', '0303'],
  );
  assert.deepEqual(filesUnder(cacheFolder).map(buildIdOf).filter(Boolean), ['0101', '0303']);
});

test('one bad, slow or oversized file leaves the server in use, and is not asked for again', GCC, async (t) => {
  const [good, log] = [readFileSync(program()), captureLog(t)];
  const answers = {
    'status 500': (response) => response.writeHead(500).end(),
    'larger than general': (response) => response.write(Buffer.alloc(2 << 20)),
    'larger than DEBUGINFOD_MAXSIZE': (response) => response.writeHead(406).end(),
    aborted: (response) => response.writeHead(200, { 'Content-Length': 99 }).write('cut', () => response.destroy()),
    'too slow for DEBUGINFOD_TIMEOUT': (response) => response.write('a trickle'),
    'not for that build id': (response) => response.end('a page'),
  };
  for (const [problem, answer] of Object.entries(answers)) {
    const { url, asked } = await serveFiles(t, (id, response) =>
      id === '0101' ? response.end(good) : answer(response),
    );
    const client = clientOf([url], {
      DEBUGINFOD_TIMEOUT: '1',
      DEBUGINFOD_MAXSIZE: /MAXSIZE/.test(problem) ? '99999' : '0',
    });
    for (const id of ['0202', '0202']) assert.equal(await client.find(id), undefined);
    assert.equal(buildIdOf(await client.find('0101')), '0101');
    assert.equal(asked.length, 2);
    assert.match(log(), new RegExp(problem));
  }
});

test('a server that fails for three files in a row is left alone', async (t) => {
  captureLog(t);
  const { url, asked } = await serveFiles(t, (_, response) => response.writeHead(503).end());
  const client = clientOf([url]);
  for (const id of ['0101', '0202', '0303', '0404']) await client.find(id);
  assert.equal(asked.length, 3);
});

test("elfutils' policy words are passed over, and a file:// URL is a server", GCC, async () => {
  const folder = join(scratch(), 'with space');
  cpSync(program(), join(folder, 'buildid/0101/debuginfo'));
  const { general } = parseSettings(
    `general = { debuginfod_urls = "ima:enforcing ${pathToFileURL(folder)}/ ima:ignore" }`,
  );
  assert.equal(general.debuginfod_urls.length, 1);
  assert.equal(await clientOf(general.debuginfod_urls).find('0202'), undefined);
  assert.equal(buildIdOf(await clientOf(general.debuginfod_urls).find('0101')), '0101');
});

test('headers go to the named server, and neither to where it redirects nor to the log', GCC, async (t) => {
  const [good, log, seen] = [readFileSync(program()), captureLog(t), []];
  const note = ({ headers }) => seen.push([headers.authorization, headers['x-key']]);
  const bucket = await serveFiles(t, (_, response, request) => note(request) && response.end(good));
  const { url } = await serveFiles(t, (id, response, request) => {
    note(request);
    response.writeHead(302, { Location: id ? '/moved' : bucket.url }).end();
  });
  const file = join(scratch(), 'headers');
  const find = (text) => {
    writeFileSync(file, text);
    return clientOf([url], { DEBUGINFOD_HEADERS_FILE: file }).find('0101');
  };
  assert.ok(await find('Authorization: Bearer SECRET\n\nX-Key: a:b\n'));
  assert.deepEqual(seen, [
    ['Bearer SECRET', 'a:b'],
    ['Bearer SECRET', 'a:b'],
    [undefined, undefined],
  ]);
  assert.equal(await find('X-Key: a\nBearer SECRET\n'), undefined);
  assert.match(log(), /line 2 is not "Name: value"/);
  assert.doesNotMatch(log(), /SECRET/);
});

test('a headers file gives the same however it was saved, and any other bytes are read or refused', () => {
  const headers = fc.dictionary(
    fc.stringMatching(/^[a-z][a-z-]{0,9}$/),
    fc.stringMatching(/^[!-~]([ -~]{0,20}[!-~])?$/),
    { noNullPrototype: true },
  );
  const saving = fc.tuple(fc.constantFrom('\n', '\r\n', '\r', ' \n\n'), fc.constantFrom('utf8', 'utf16le'));
  const isSame = (wanted, [end, encoding]) => {
    const lines = Object.entries(wanted).map(([name, value]) => `${name.toUpperCase()}: ${value}`);
    assert.deepEqual(parseHeaders(Buffer.from(`\ufeff${lines.join(end)}`, encoding)), wanted);
  };
  fc.assert(fc.property(headers, saving, isSame), propertyRuns());
  const isSafe = (text) => {
    try {
      for (const value of Object.values(parseHeaders(Buffer.from(text)))) assert.match(value, /^[\t -~]+$/);
    } catch (error) {
      assert.ok(error instanceof FormatError, error);
    }
  };
  fc.assert(
    fc.property(
      fc.string({ unit: 'binary' }).map((text) => `a: ${text}`),
      isSafe,
    ),
    propertyRuns(),
  );
  assert.throws(() => parseHeaders(Buffer.alloc(65_537, ' ')), /64 KiB/);
});
