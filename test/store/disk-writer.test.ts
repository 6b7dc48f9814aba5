import assert from 'node:assert/strict';
import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import fsPromises from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { basename, dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import { ALL_TIME } from '../../src/store/catalog.js';
import { queryStore } from '../../src/store/query.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { scratch, start } from '../support/cli.js';
import {
  aggregation,
  DB,
  filesUnder,
  queriedTotal,
  scratchSettings,
  storedTotal,
  svgTotal,
  WEB,
} from '../support/profiles.js';
import { isRoot, needs } from '../support/requirements.js';

process.env.TZ = 'Europe/Berlin';
const START = Date.parse('2026-03-01T02:10:00Z');
const nth = (index, kind = 'oncpu', startMs = START) =>
  aggregation(kind, startMs + index * 30_000, 30_000, [
    [WEB, `main;step${index}`, 1000, 2],
    [DB, 'main;query', 10 * (index + 1), 1],
  ]);
const sumOfFirst = (count) => 1000 * count + (10 * count * (count + 1)) / 2;
const stored = async ({ general }, kind = 'oncpu') =>
  (await queryStore(general.flame_dir, { kind, range: ALL_TIME, filter: {} })).profile;
const windowSvgs = ({ general }) => filesUnder(general.svg_dir, '.svg').filter((path) => !path.endsWith('latest.svg'));

function messages(t) {
  const write = t.mock.method(process.stderr, 'write', () => true);
  return () => write.mock.calls.map((call) => call.arguments[0]).join('');
}

test('the store holds every aggregation once, and a window ends as one merged file and its SVG', async () => {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (let index = 0; index < 8; index++) {
    await writer.write([nth(index, 'offcpu')]);
    assert.equal(storedTotal(settings.dir), index < 5 ? 0 : sumOfFirst(6));
    const { tree } = await stored(settings, 'offcpu');
    assert.deepEqual([tree.total, tree.eventTotals()[0]], [sumOfFirst(index + 1), 3 * (index + 1)]);
  }
  await writer.flush();
  assert.deepEqual(
    filesUnder(settings.dir).map((path) => relative(settings.dir, path)),
    [
      'flamegraph/offcpu/2026-03-01/2026-03-01T02-10-00.000Z.folded.gz',
      'flamegraph/offcpu/2026-03-01/2026-03-01T02-10-00.000Z.json',
      'flamegraph/offcpu/2026-03-01/2026-03-01T02-10-00.000Z.tree',
      'flamegraph/offcpu/2026-03-01/2026-03-01T02-13-00.000Z.folded.gz',
      'flamegraph/offcpu/2026-03-01/2026-03-01T02-13-00.000Z.json',
      'flamegraph/offcpu/2026-03-01/2026-03-01T02-13-00.000Z.tree',
      'stacktrace/index.html',
      'stacktrace/offcpu/2026-03-01/2026-03-01-03-10-00.svg',
      'stacktrace/offcpu/2026-03-01/2026-03-01-03-13-00.svg',
      'stacktrace/offcpu/latest.svg',
    ],
  );
  const last = sumOfFirst(8) - sumOfFirst(6);
  assert.deepEqual(filesUnder(settings.dir, '.svg').map(svgTotal), [sumOfFirst(6), last, last]);
  for (const path of filesUnder(settings.dir)) {
    assert.deepEqual([statSync(path).mode & 0o027, statSync(dirname(path)).mode & 0o027], [0, 0], path);
  }
});

test('a level is replaced by each snapshot, never summed', async () => {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (let index = 0; index < 6; index++) {
    await writer.write([nth(index, 'memleak')]);
    assert.equal(await queriedTotal(settings.dir, 'memleak'), nth(index).tree.total);
  }
  assert.equal(storedTotal(settings.dir), nth(5).tree.total);
  await writer.write([nth(6, 'memleak')]);
  assert.deepEqual(windowSvgs(settings).map(svgTotal), [nth(5).tree.total]);
  assert.equal((await stored(settings, 'memleak')).tree.total, nth(6).tree.total);
});

test('every snapshot of a level is kept, and a range gives the last one in it', async () => {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (let index = 0; index < 9; index++) await writer.write([nth(index, 'memleak')]);
  const levelIn = async (fromS, untilS) => {
    const range = { fromMs: START + 1000 * fromS, untilMs: START + 1000 * untilS };
    const { profile, warnings } = await queryStore(settings.general.flame_dir, { kind: 'memleak', range, filter: {} });
    return [profile.tree.total, (profile.span.untilMs - START) / 1000, ...warnings];
  };
  for (const [fromS, untilS, index] of [
    [0, 60, 1],
    [40, 100, 2],
    [59, 59, 1],
    [100, 182, 5],
    [0, 240, 7],
    [0, 999, 8],
  ])
    assert.deepEqual(await levelIn(fromS, untilS), [nth(index).tree.total, 30 * (index + 1)]);
});

test('a window of over two million frames closes early, and keeps all its weight', async () => {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  const chain = ';a'.repeat(999);
  for (const [index, length] of [100, 2100, 1100].entries()) {
    const rows = Array.from({ length }, (_, row) => [DB, `f${index}_${row}${chain}`, 1]);
    await writer.write([aggregation('oncpu', START + index * 30_000, 30_000, rows)]);
  }
  assert.deepEqual(windowSvgs(settings).map(svgTotal), [2200]);
  assert.equal(await queriedTotal(settings.dir), 3300);
});

test('a window in which nothing ran is still stored and drawn', async () => {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (const index of [0, 1, 2]) await writer.write([aggregation('io', START + index * 30_000, 30_000, [])]);
  assert.equal((await stored(settings, 'io')).coveredMs, 90_000);
  await writer.flush();
  assert.deepEqual(windowSvgs(settings).map(svgTotal), [0]);
});

for (const kind of ['oncpu', 'memleak']) {
  test(`a crash at any step of a ${kind} window loses at most the aggregation in flight, and doubles nothing`, async (t) => {
    messages(t);
    const settings = scratchSettings('general = { period = 90; };');
    const expected = (count) => (kind === 'memleak' && count > 0 ? nth(count - 1).tree.total : sumOfFirst(count));
    const crashes = [];
    let finished = 0;
    for (const name of ['open', 'rename', 'rm']) {
      const real = fsPromises[name];
      t.mock.method(fsPromises, name, (...args) => {
        crashes.push({ dir: scratch(), finished });
        cpSync(settings.dir, crashes.at(-1).dir, { recursive: true });
        return real(...args);
      });
    }
    syncBuiltinESMExports();
    const writer = new DiskWriter(settings);
    for (; finished < 3; finished++) await writer.write([nth(finished, kind)]);
    t.mock.restoreAll();
    syncBuiltinESMExports();
    messages(t);

    assert.ok(crashes.length > 15);
    for (const crash of crashes) {
      const total = await queriedTotal(crash.dir, kind);
      assert.ok([expected(crash.finished), expected(crash.finished + 1)].includes(total));
      const after = scratchSettings('', crash.dir);
      await new DiskWriter(after).recover();
      assert.equal(storedTotal(crash.dir), total);
      assert.equal(await queriedTotal(crash.dir, kind), total);
      assert.equal(filesUnder(crash.dir, '.json').length, filesUnder(crash.dir, '.tree').length);
      if (total > 0) assert.deepEqual(windowSvgs(after).map(svgTotal), [total]);
    }
  });
}

test('recovery drops a half-written record', async (t) => {
  messages(t);
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (const index of [0, 1]) await writer.write([nth(index)]);
  const [log] = filesUnder(settings.dir);
  appendFileSync(log, readFileSync(log).subarray('SPTREE 3\n'.length, 100));
  await new DiskWriter(settings).recover();
  assert.equal(storedTotal(settings.dir), sumOfFirst(2));
  assert.deepEqual(windowSvgs(settings).map(svgTotal), [sumOfFirst(2)]);
});

test('a deleted output folder is reported, and the open window is written again', async (t) => {
  const logged = messages(t);
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (const index of [0, 1]) await writer.write([nth(index)]);
  rmSync(settings.dir, { recursive: true });
  await writer.write([nth(2)]);
  await writer.write([nth(3)]);
  assert.equal((await stored(settings)).tree.total, sumOfFirst(4));
  assert.match(logged(), /was deleted/);
});

test('a full disk and a read-only one are reported and survived', needs(isRoot, 'mounting needs root'), async () => {
  const dir = scratch();
  const script = `
    import { execFileSync } from 'node:child_process';
    import { rmSync, writeFileSync } from 'node:fs';
    import { DiskWriter } from './src/writers/disk/disk-writer.js';
    import { aggregation, filesUnder, queriedTotal, scratchSettings, storedTotal, WEB } from './test/support/profiles.js';
    const dir = process.argv[1];
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'none', dir]);
    const writer = new DiskWriter(scratchSettings('general = { period = 120; };', dir));
    let index = 0;
    const rows = () => Array.from({ length: 500 }, () => [WEB, 'main;f' + Math.random(), 2]);
    const write = () => writer.write([aggregation('oncpu', ${START} + index++ * 30000, 30000, rows())]);
    const totals = [];
    await write();
    try { writeFileSync(dir + '/filler', Buffer.alloc(2 ** 21)); } catch {}
    await write();
    totals.push(await queriedTotal(dir));
    rmSync(dir + '/filler');
    await write();
    totals.push(await queriedTotal(dir));
    execFileSync('mount', ['-o', 'remount,ro', dir]);
    await write();
    execFileSync('mount', ['-o', 'remount,rw', dir]);
    await write();
    await writer.flush();
    console.log(JSON.stringify([...totals, storedTotal(dir), filesUnder(dir, '.tree').length - filesUnder(dir, '.json').length, filesUnder(dir, '0.svg').length]));`;
  const node = [process.execPath, '--import', 'tsx', '--input-type=module', '-e', script, dir];
  const { stdout, stderr } = await start(['unshare', '--mount', ...node]).done;
  assert.equal(stdout, '[1000,3000,4000,0,2]\n', stderr);
  assert.match(stderr, /no space left.*works again.*read-only.*works again/s);
});

test('a clock that steps back starts a new window and overwrites nothing', async () => {
  const settings = scratchSettings();
  const writer = new DiskWriter(settings);
  for (const index of [0, 1, 0, 1]) await writer.write([nth(index)]);
  await writer.flush();
  assert.deepEqual(
    windowSvgs(settings).map((path) => basename(path)),
    ['2026-03-01-03-10-00.svg', '2026-03-01-03-10-00_2.svg'],
  );
  assert.equal((await stored(settings)).tree.total, 2 * sumOfFirst(2));
});

test('the hour that daylight saving repeats keeps both its SVGs', async () => {
  const settings = scratchSettings('general = { period = 600; aggregation_period = 600; };');
  const writer = new DiskWriter(settings);
  for (let index = 0; index < 7; index++) {
    await writer.write([
      aggregation('oncpu', Date.parse('2026-10-25T00:30Z') + index * 600_000, 600_000, [[DB, 'main', index]]),
    ]);
  }
  const repeated = windowSvgs(settings).filter((path) => path.includes('02-30-00'));
  assert.deepEqual(repeated.map(svgTotal), [0, 6]);
});

test('multi_instance adds an SVG for each process, whatever its name', async () => {
  const settings = scratchSettings('general = { multi_instance = true; };');
  const writer = new DiskWriter(settings);
  const odd = { pid: 7, comm: '../<x>;\n', service: 'odd' };
  await writer.write([
    aggregation('oncpu', START, 30_000, [
      [WEB, 'a', 5],
      [odd, 'b', 3],
      [undefined, '[lost]', 1],
    ]),
  ]);
  await writer.flush();
  const svgs = filesUnder(join(settings.general.svg_dir, 'oncpu/2026-03-01/processes'));
  assert.deepEqual(
    svgs.map((path) => [basename(path), svgTotal(path)]),
    [
      ['2026-03-01-03-10-00-10-nginx.svg', 5],
      ['2026-03-01-03-10-00-7-..__x___.svg', 3],
    ],
  );
});

test("somebody else's index.html is left alone", async (t) => {
  const logged = messages(t);
  const settings = scratchSettings();
  mkdirSync(settings.general.svg_dir);
  writeFileSync(join(settings.general.svg_dir, 'index.html'), 'mine');
  const writer = new DiskWriter(settings);
  await writer.write([nth(0)]);
  await writer.flush();
  assert.equal(readFileSync(join(settings.general.svg_dir, 'index.html'), 'utf8'), 'mine');
  assert.ok(existsSync(join(settings.general.svg_dir, 'oncpu/latest.svg')));
  assert.match(logged(), /is not stackprobe's/);
});
