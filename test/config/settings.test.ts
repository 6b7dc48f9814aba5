import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parseListenAddress } from '../../src/config/addresses.js';
import { loadSettings, parseSettings, withOutputDir } from '../../src/config/settings.js';
import { REPO, scratch, stackprobe } from '../support/cli.js';

function config(text) {
  const file = join(scratch(), 'x.conf');
  writeFileSync(file, text);
  return stackprobe(['config', '-c', file]);
}

test('the shipped file sets the defaults, and it and the docs name every key', () => {
  const defaults = parseSettings('');
  assert.deepEqual(loadSettings(join(REPO, 'conf/stackprobe.conf')), defaults);
  for (const file of ['conf/stackprobe.conf', 'docs/settings.md']) {
    const text = readFileSync(join(REPO, file), 'utf8');
    const keys = Object.values(defaults).flatMap(Object.keys);
    assert.deepEqual(
      keys.filter((key) => !new RegExp(`\\b${key}\\b`).test(text)),
      [],
      file,
    );
  }
});

test("a file in gala-gopher's style loads without a warning", async () => {
  const { status, stdout, stderr } = await config(`general =
    { period = 100; # seconds
      pyroscope_server = "localhost:4040"; };
    application = ( { comm = "postgres"; debug_dir = ""; switch = "on"; }, );`);
  const { general, application } = JSON.parse(stdout);
  assert.deepEqual([status, stderr], [0, '']);
  assert.deepEqual([general.period, general.pyroscope_server], [120, 'localhost:4040']);
  assert.deepEqual([application[0].comm, application[0].debug_dir, application[0].switch], ['postgres', null, 'on']);
});

test('a wrong value gives its line, its key and what is allowed', () => {
  for (const [text, message] of [
    ['general = {\n sample_period = 5 }', /^x:2: general.sample_period must be .* from 10 to 1000, not 5$/],
    ['general = { period = "180" }', /general.period must be a whole number .* not "180"$/],
    ['general = { period = 1.5 }', /whole number/],
    ['general = { max_stacks = 8 }', /from 16 to 4194304, or 0/],
    ['general = { unwind = "dwarf" }', /"auto" or "kernel"/],
    ['general = ( { period = 1 } )', /general must be a group/],
    ['flame_name = { io = 1 }', /flame_name.io must be true or false/],
    ['application = ({ comm = "a" },\n{ pod = "(" })', /^x:2: application\[1\].pod must be a regular expression/],
    ['application = ({ comm = "\\bredis" })', /control character/],
    ['application = ({ switch = "off" })', /application\[0\] needs at least one of comm/],
    ['application = { comm = "a" }', /must be a list of groups/],
    ['pyroscope = { url = "ftp://me:secret@host" }', /pyroscope.url must be .* without a query$/],
    ['pyroscope = { labels = { a-b = "c" } }', /pyroscope.labels.a-b must be named with/],
    ['pyroscope = { labels = { a = "b,c" } }', /without a comma/],
    ['pyroscope = { user = "me"; token_file = "t" }', /cannot be used together/],
    ['pyroscope = { password_file = "p" }', /needs pyroscope.user/],
    ['retention = { schedule = "61 * * * *" }', /cron expression/],
    ['metrics = { listen = "localhost" }', /HOST:PORT/],
  ]) {
    assert.throws(() => parseSettings(text, 'x'), { exitStatus: 2, message }, text);
  }
});

test('a key that is close to a known one is an error, and any other a warning', async () => {
  for (const [text, meant] of [
    ['general = { sample_perod = 20 }', 'general.sample_period'],
    ['general = { whitelist = true }', 'general.whitelist_enable'],
    ['svg_dir = "x"', 'general.svg_dir'],
    ['retension = {}', 'retention'],
    ...['day', 'Days', 'dyas', 'keep_days'].map((key) => [`retention = { ${key} = 30 }`, 'retention.days']),
    ['general = { retention_days = 30 }', 'retention.days'],
    ['retention = { max-gb = 30 }', 'retention.max_mb'],
    ['application = ({ comm = "a"; swich = "off" })', 'application.switch'],
  ]) {
    const message = new RegExp(`^x:1: there is no key .*; did you mean ${meant}\\?$`);
    assert.throws(() => parseSettings(text, 'x'), { exitStatus: 2, message }, text);
  }
  const { status, stderr } = await config('general = { unwind_table_mb = 0; service_from_script = true }\nkafka = {}');
  assert.deepEqual([status, stderr.match(/warning: .* ignoring the unknown key/g).length], [0, 3]);
});

test('no error, and no printed setting, shows a secret', async () => {
  for (const text of [
    'pyroscope = { password=SECRET }',
    'pyroscope = { password = 12SECRET }',
    'pyroscope = { password_file = "a"SECRET }',
    'pyroscope = { user = "me:SECRET" }',
    'pyroscope = { url = "http://me:12/SECRET@h" }',
    'general = { debuginfod_urls = "http://h/?key=SECRET" }',
    'general = { debuginfod_urls = "http://me:1/SECRET@h" }',
  ]) {
    const { stdout, stderr } = await config(text);
    assert.doesNotMatch(stdout + stderr, /SECRET/, text);
  }
});

test('config exits with 2 for a bad or missing file', async () => {
  for (const run of [config('general = {'), stackprobe(['config', '-c', join(scratch(), 'absent')])]) {
    const { status, stdout, stderr } = await run;
    assert.deepEqual([status, stdout, stderr.trim().split('\n').length], [2, '', 1]);
  }
});

test('config masks credentials in a URL', async () => {
  const { stdout } = await config(
    'pyroscope = { url = "https://me:se@cret@host/p" }; general = { pyroscope_server = "secret@host:1" }',
  );
  const { pyroscope, general } = JSON.parse(stdout);
  assert.deepEqual([pyroscope.url, general.pyroscope_server], ['https://me:***@host/p', '***@host:1']);
});

test("relative paths start at the file's folder, and --output-dir moves all three output folders", () => {
  const settings = parseSettings('general = { svg_dir = "svg" }; pyroscope = { ca_file = "../ca" }', '/etc/x/x.conf');
  assert.deepEqual([settings.general.svg_dir, settings.pyroscope.ca_file], ['/etc/x/svg', '/etc/ca']);
  const { svg_dir, flame_dir, log_dir } = withOutputDir(settings, '/out').general;
  assert.deepEqual([svg_dir, flame_dir, log_dir], ['/out/stacktrace', '/out/flamegraph', '/out/logs']);
});

test('a bare port listens on loopback only', () => {
  assert.deepEqual(['9464', ':80', '[::1]:0', 'host:65536'].map(parseListenAddress), [
    { host: '127.0.0.1', port: 9464 },
    { host: undefined, port: 80 },
    { host: '::1', port: 0 },
    undefined,
  ]);
});
