import assert from 'node:assert/strict';
import { rmSync, truncateSync } from 'node:fs';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { RecentRanges } from '../../src/viewer/recent-ranges.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { stackprobe } from '../support/cli.js';
import { aggregation, DB, filesUnder, foldedTotal, scratchSettings, svgTotal, WEB } from '../support/profiles.js';
import { at, START, serve, writeHistory } from './history.js';

const settings = await writeHistory();
const server = await serve(settings.dir);
after(server.stop);
const { port } = new URL(server.url);

function ask(path, options = {}) {
  return new Promise((resolve, reject) => {
    const answer = async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, body: await text(response) });
    request({ host: '127.0.0.1', port, path, ...options }, answer)
      .on('error', reject)
      .end();
  });
}

test('the viewer, its downloads, top, render and the SVGs agree on totals', async () => {
  for (const kind of ['oncpu', 'memleak']) {
    const svgs = filesUnder(`${settings.general.svg_dir}/${kind}`, '0.svg').map(svgTotal);
    const query = `type=${kind}&from=${at(0)}`;
    const selection = ['--output-dir', settings.dir, '--type', kind];
    const totals = [
      JSON.parse((await ask(`/api/profile?${query}`)).body).view.summary.total,
      foldedTotal((await ask(`/api/download?${query}&format=folded`)).body),
      Number(/data-total="(\d+)"/.exec((await ask(`/api/download?${query}&format=svg`)).body)[1]),
      JSON.parse((await stackprobe(['top', '--json', ...selection])).stdout).total,
      foldedTotal((await stackprobe(['render', '-o', '-', ...selection])).stdout),
      foldedTotal(
        (await stackprobe(['render', '-o', '-', ...filesUnder(`${settings.general.flame_dir}/${kind}`, '.gz')])).stdout,
      ),
    ];
    assert.deepEqual(new Set(totals), new Set([kind === 'memleak' ? svgs.at(-1) : svgs.reduce((a, b) => a + b)]));
  }
});

test('it answers only to its own names, only reads, and serves no file', async () => {
  const statusOf = async (path, options) => (await ask(path, options)).status;
  for (const host of [`localhost:${port}`, '127.0.0.1', '[::1]:80'])
    assert.equal(await statusOf('/', { headers: { host } }), 200);
  for (const host of ['example.test', 'localhost.example.test', 'example.test@localhost']) {
    assert.equal(await statusOf('/api/timeline', { headers: { host } }), 403);
  }
  assert.equal(
    await statusOf('/api/timeline', { headers: { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'image' } }),
    403,
  );
  assert.equal(await statusOf('/api/timeline', { method: 'POST' }), 405);
  for (const path of ['/../package.json', '/%2e%2e/package.json', '/oncpu/latest.svg', '//'])
    assert.equal(await statusOf(path), 404);
  for (const query of ['type=../logs&from=-1h', 'from=now&until=-1h', 'from=-1h&pid=x', ''])
    assert.equal(await statusOf(`/api/profile?${query}`), 400);
  assert.match(
    (await ask('/')).headers['content-security-policy'],
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
});

test('a flood of queries is turned away, and the next one is answered', async () => {
  const answers = await Promise.all(Array.from({ length: 40 }, () => ask(`/api/profile?from=${at(0)}`)));
  assert.deepEqual(new Set(answers.map(({ status }) => status)), new Set([200, 503]));
  assert.equal((await ask('/api/timeline')).status, 200);
});

test('a corrupt stored file is skipped with a warning', async () => {
  for (const ending of ['.gz', '.tree'])
    truncateSync(filesUnder(`${settings.general.flame_dir}/offcpu`, ending)[0], 20);
  const { view, warnings } = JSON.parse((await ask(`/api/profile?type=offcpu&from=${at(0)}`)).body);
  const { status, stdout, stderr } = await stackprobe([
    'top',
    '--json',
    '--type',
    'offcpu',
    '--output-dir',
    settings.dir,
  ]);
  assert.deepEqual([status, view.summary.total, JSON.parse(stdout).total], [0, 102 * 25e6, 102 * 25e6]);
  for (const message of [warnings[0], stderr]) assert.match(message, /skipped .*03-00-00.000Z.folded.gz/);
});

test('a port in use is explained, and SIGTERM ends the viewer cleanly', async () => {
  const { status, stderr } = await stackprobe(['serve', '--output-dir', settings.dir, '--listen', `127.0.0.1:${port}`]);
  assert.equal(status, 1);
  assert.match(stderr, /cannot listen on .* choose another port/);
  assert.equal((await server.stop()).status, 0);
});

test('a range that was merged before gives the same under a filter, and one that is not over still grows', async () => {
  const { general, ...settings } = scratchSettings();
  const [writer, recent] = [new DiskWriter({ general, ...settings }), new RecentRanges()];
  const write = (index) =>
    writer.write([
      aggregation('oncpu', START + index * 30_000, 30_000, [
        [WEB, 'main', 2e6],
        [DB, 'main', 1e6],
      ]),
    ]);
  const totalUntil = async (untilMs, filter = {}) =>
    (await recent.query(general.flame_dir, { kind: 'oncpu', range: { fromMs: START, untilMs }, filter })).profile.tree
      .total;
  await write(0);
  assert.deepEqual([await totalUntil(START + 30_000), await totalUntil(START + 60_000)], [3e6, 3e6]);
  await write(1);
  assert.equal(await totalUntil(START + 60_000), 6e6);
  rmSync(general.flame_dir, { recursive: true });
  assert.equal(await totalUntil(START + 30_000, { service: [DB.service] }), 1e6);
});
