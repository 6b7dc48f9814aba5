import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { scratch, stackprobe } from '../support/cli.js';
import { aggregation, DB, scratchSettings, WEB } from '../support/profiles.js';

const cwd = scratch();
writeFileSync(
  join(cwd, 'before.folded'),
  '[Pod]a;[1]app;main;parse 600\n[Pod]a;[1]app;main;encode 300\n[2]db;main;gone 100\n',
);
writeFileSync(join(cwd, 'after.gz'), gzipSync('[Pod]b;[7]app;main;parse 600\n[Pod]b;[7]app;main;encode 380\n'));
writeFileSync(join(cwd, 'many.folded'), 'main;parse 60001\nmain;encode 29999\ngone 10000\n');
const run = (args, input) => stackprobe(args.split(' '), { cwd, input });

test('render merges files and standard input, and filters them by their frames', async () => {
  const { stdout } = await run('render after.gz - before.folded --pod b -o -', '[Pod]b;[7]app;main;parse 0.5\r\n');
  assert.equal(stdout, '[Pod]b;[7]app;main;encode 380\n[Pod]b;[7]app;main;parse 600.5\n');
  assert.match(
    (await run('render before.folded --type mem --title Heap')).stdout,
    /^<\?xml.*<title>Heap<.*total 1000 B/s,
  );
});

test('top lists self and total', async () => {
  const { stdout } = await run('top before.folded -n 1 --frames all');
  assert.match(stdout, /^total 1,000 samples .*\n\n.*FUNCTION\n600 samples +60.00% +600 samples +60.00% +parse\n$/);
  const { functions, unit } = JSON.parse((await run('top before.folded --json --sort total')).stdout);
  assert.deepEqual([unit, functions.length, functions[0]], ['samples', 4, { name: 'main', self: 0, total: 1000 }]);
});

test('diff ranks changes across pids and Pods, and exits 3 only over the limit', async () => {
  const { stdout } = await run('diff before.folded after.gz -o diff.svg --frames all');
  assert.match(
    stdout,
    /\+80 samples +\+8.00% .* encode\n *~-100 samples +-10.00% .* gone\n *~?-20 samples .* \(all\)\n/,
  );
  assert.match(readFileSync(join(cwd, 'diff.svg'), 'utf8'), /encode \(380 samples, 38.78%, change \+80 samples\)/);
  assert.match(
    (await run('diff before.folded after.gz -o -')).stdout,
    /^\[Process\]app;main;encode 300 380\n.*\n\[Process\]db;main;gone 100 0\n$/,
  );

  const slower = 'main;parse 60001\nmain;encode 37999\n';
  const { status, stderr } = await run('diff many.folded - --fail-above 7.9', slower);
  assert.equal(status, 3);
  assert.match(stderr, /regression: encode grew by 8,000 samples, 8.00% of the earlier total/);
  assert.equal((await run('diff many.folded - --fail-above 8', slower)).status, 0);
});

test('diff fails on growth spread over many functions, unless it compares shares', async () => {
  const larger = 'main;parse 66001\nmain;encode 32999\ngone 11000\n';
  assert.match((await run('diff many.folded - --fail-above 9.5', larger)).stderr, /the total grew/);
  assert.equal((await run('diff many.folded - --fail-above 0 --normalize', larger)).status, 0);
});

test('times relative to now select from the store', async () => {
  const settings = scratchSettings('general = { period = 600; aggregation_period = 600; };');
  const writer = new DiskWriter(settings);
  const startMs = Date.now() - 30 * 60_000;
  for (const index of [0, 1, 2]) {
    await writer.write([
      aggregation('oncpu', startMs + index * 600_000, 600_000, [
        [WEB, 'work', index === 2 ? 5e6 : 1e6],
        [DB, 'query', 7],
      ]),
    ]);
  }
  const store = `--output-dir ${settings.dir}`;
  assert.equal((await run(`render --from -20m --until now --pid 20 -o - ${store}`)).stdout, '[20]postgres;query 14\n');
  const { scale, functions } = JSON.parse(
    (await run(`diff -30m..-10m -10m..now --namespace shop --json ${store}`)).stdout,
  );
  assert.deepEqual([scale, functions[0].name, functions[0].change], [0.5, 'work', 4e6]);
  assert.match((await run(`top --until -1d ${store}`)).stderr, /in that range; the store covers \d{4}/);
  assert.match((await run(`top --type io ${store}`)).stderr, /no io profiles .* it has oncpu/);
});

test('mistakes get a message and the right status, and print no data', async () => {
  for (const [args, expected, message, input] of [
    ['render before.folded -o x.png', 2, /cannot tell the format of x.png/],
    ['render before.folded -o none/x.svg', 2, /the folder none does not exist/],
    ['render missing.folded', 1, /cannot read missing.folded/],
    ['render -', 1, /standard input, line 2: expected frames/, 'a 1\nb;c 1,200\n'],
    ['render -', 1, /standard input seems to be text but no profile: 2 of its 3 lines.* line 2: "b"/, 'a 1\nb\nc\n'],
    ['render -', 1, /no stacks in standard input/, '\n'],
    ['top before.folded --from -1h', 2, /cannot be used with files/],
    ['top --from teatime', 2, /cannot read the time/],
    ['top --type cpu', 2, /oncpu, offcpu/],
    ['diff before.folded', 2, /needs a second profile/],
    ['diff', 2, /takes two profiles/],
    ['diff before.folded after.gz --fail-over 5', 2, /unknown option '--fail-over'/],
    ['serve --listen nowhere', 2, /HOST:PORT/],
  ]) {
    const { status, stdout, stderr } = await run(args, input);
    assert.deepEqual([status, stdout], [expected, ''], args);
    assert.match(stderr, message);
  }
});
