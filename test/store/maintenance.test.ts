import assert from 'node:assert/strict';
import {
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { before, test } from 'node:test';
import { DAY_MS, HOUR_MS } from '../../src/profile/local-time.js';
import { ALL_TIME, Catalog } from '../../src/store/catalog.js';
import { windowId, windowPath } from '../../src/store/layout.js';
import { queryStore } from '../../src/store/query.js';
import { recordsIn } from '../../src/store/window-log.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { scratch } from '../support/cli.js';
import { encodeFolded } from '../support/folded.js';
import { aggregation, DB, filesUnder, scratchSettings, storedTotal, svgTotal, WEB } from '../support/profiles.js';

process.env.TZ = 'Asia/Kolkata';
const WINDOW_MS = 600_000;
const TEN_MINUTES = 'general = { period = 600; aggregation_period = 600; };';
/** From 17:00 UTC for eight hours, over local midnight (18:30) and midnight in UTC. */
const START = Date.parse('2026-03-01T17:00Z');
const WINDOWS = 48;
const END = START + WINDOWS * WINDOW_MS;
const weightOf = (index) => 1000 + index;
const sumOf = (from, until) =>
  Array.from({ length: until - from }, (_, i) => weightOf(from + i) + 5).reduce((a, b) => a + b);
const windowOf = (kind, index) =>
  aggregation(kind, START + index * WINDOW_MS, WINDOW_MS, [
    [WEB, `main;f${index % 7}`, weightOf(index), 1],
    [DB, 'main;query', 5, 1],
  ]);
const rangeOf = (from, until) => ({ fromMs: START + from * WINDOW_MS, untilMs: START + until * WINDOW_MS });
const query = ({ general }, range, kind = 'offcpu', filter = {}) =>
  queryStore(general.flame_dir, { kind, range, filter });

const original = scratchSettings(TEN_MINUTES);
function copy(text = '') {
  const settings = scratchSettings(TEN_MINUTES + text);
  cpSync(original.dir, settings.dir, { recursive: true });
  return settings;
}

before(async () => {
  const writer = new DiskWriter(original);
  for (let index = 0; index < WINDOWS; index++)
    await writer.write(['offcpu', 'memleak'].map((kind) => windowOf(kind, index)));
  await maintain(original, { nowMs: END });
});

test('every range gives the total of its windows, through whichever roll-ups fit', async () => {
  assert.equal(filesUnder(original.dir, '.rollup').length, 2 * (8 + 1));
  assert.equal(storedTotal(join(original.general.flame_dir, 'offcpu')), sumOf(0, WINDOWS));
  const catalog = await Catalog.read(original.general.flame_dir, 'offcpu');
  assert.deepEqual(
    catalog.cover(catalog.windowsIn(rangeOf(0, 44))).map(({ tier }) => tier),
    ['day', 'window', 'window'],
  );
  for (const [from, until] of [
    [0, 48],
    [0, 42],
    [1, 47],
    [5, 6],
    [6, 12],
    [11, 31],
  ]) {
    const { profile, warnings } = await query(original, rangeOf(from, until));
    assert.deepEqual([profile.tree.total, profile.span, warnings], [sumOf(from, until), rangeOf(from, until), []]);
    assert.equal(profile.tree.eventTotals()[0], 2 * (until - from));
    assert.equal(
      (await query(original, rangeOf(from, until), 'offcpu', { comm: ['post*'] })).profile.tree.total,
      5 * (until - from),
    );
    assert.equal((await query(original, rangeOf(from, until), 'memleak')).profile.tree.total, sumOf(until - 1, until));
  }
});

test('a moment inside a window selects that window', async () => {
  const { profile } = await query(original, { fromMs: START + 1000, untilMs: START + 2000 });
  assert.deepEqual(profile.span, rangeOf(0, 1));
});

test('a daily SVG covers the local day that has ended, and the index links to it', () => {
  const dailies = filesUnder(join(original.general.svg_dir, 'daily'));
  assert.deepEqual(
    dailies.map((path) => [basename(path), svgTotal(path)]),
    [
      ['2026-03-01.svg', sumOf(8, 9)],
      ['2026-03-01.svg', sumOf(0, 9)],
    ],
  );
  assert.match(
    readFileSync(join(original.general.svg_dir, 'index.html'), 'utf8'),
    /href="daily\/offcpu\/2026-03-01.svg"/,
  );
});

test('a second run changes nothing, and a window that comes late joins its roll-ups once', async () => {
  const settings = copy();
  const inodes = () => filesUnder(settings.dir).flatMap((path) => (path.endsWith('.html') ? [] : statSync(path).ino));
  const earlier = inodes();
  await maintain(settings, { nowMs: END });
  assert.deepEqual(inodes(), earlier);

  await new DiskWriter(settings).write([windowOf('offcpu', 3)]);
  assert.equal((await query(settings, ALL_TIME)).profile.tree.total, sumOf(0, WINDOWS) + sumOf(3, 4));
  await maintain(settings, { nowMs: END });
  rmSync(join(settings.general.flame_dir, 'offcpu'), { recursive: true });
  assert.equal((await query(settings, ALL_TIME)).profile.tree.total, sumOf(0, WINDOWS) + sumOf(3, 4));
});

test('a damaged file is skipped with a warning, and whatever else holds its time stands in', async () => {
  const settings = copy();
  const damage = (ending) => {
    const path = filesUnder(settings.general.flame_dir, ending).at(-1);
    truncateSync(path, Math.floor(statSync(path).size / 2));
  };
  damage('2026-03-01.rollup');
  damage('2026-03-01T17.rollup');
  let answer = await query(settings, ALL_TIME);
  assert.deepEqual([answer.profile.tree.total, answer.warnings.length], [sumOf(0, WINDOWS), 2]);

  damage('17-10-00.000Z.tree');
  damage('17-10-00.000Z.folded.gz');
  answer = await query(settings, ALL_TIME);
  assert.equal(answer.profile.tree.total, sumOf(0, WINDOWS) - sumOf(1, 2));
  assert.match(answer.warnings.at(-1), /skipped .*17-10-00.000Z.folded.gz: its stacks are cut short/);

  damage('18-10-00.000Z.json');
  answer = await query(settings, rangeOf(6, 9));
  assert.equal(answer.profile.tree.total, sumOf(6, 12));
  assert.match(answer.warnings.at(-1), /widened/);
});

test('stacks that were removed, and files of the wrong kind, change no total without a warning', async () => {
  const last = (folder, ending) => filesUnder(join(folder, 'offcpu'), ending).at(-1);
  const replaced = (path, make) => [rmSync(path, { recursive: true }), make(path)];
  const ofMemleak = (path) => cpSync(path.replace('/offcpu/', '/memleak/'), path);
  for (const [spoil, warning] of [
    [(store) => rmSync(last(store, '.folded.gz')), /is gone/],
    [(store) => replaced(last(store, '.folded.gz'), mkdirSync), /not a regular file/],
    [(store) => replaced(dirname(last(store, '.json')), (path) => symlinkSync('/', path)), /not a folder/],
    [(store) => ['.json', '.folded.gz'].map((ending) => ofMemleak(last(store, ending))), /holds memleak, not offcpu/],
  ]) {
    const settings = copy();
    rmSync(join(settings.general.flame_dir, 'rollups'), { recursive: true });
    spoil(settings.general.flame_dir);
    const { profile, warnings } = await query(settings, ALL_TIME);
    assert.ok(profile.tree.total < sumOf(0, WINDOWS));
    assert.match(warnings.join(), warning);
  }
  const settings = copy();
  ofMemleak(last(join(settings.general.flame_dir, 'rollups'), '2026-03-01.rollup'));
  const { profile, warnings } = await query(settings, ALL_TIME);
  assert.deepEqual([profile.tree.total, warnings.length], [sumOf(0, WINDOWS), 1]);
});

test("a window's tree gives what its text does, and the text stands in for a missing, damaged or foreign one", async () => {
  const settings = copy();
  const content = async () => {
    const { profile, warnings } = await query(settings, rangeOf(1, 5));
    return [encodeFolded(profile.tree).toString(), profile.tree.eventTotals()[0], warnings];
  };
  const trees = filesUnder(join(settings.general.flame_dir, 'offcpu'), '.tree');
  for (const path of trees) assert.equal(recordsIn(readFileSync(path)).length, 1);
  const expected = await content();
  rmSync(trees[1]);
  truncateSync(trees[2], statSync(trees[2]).size - 9);
  cpSync(trees[0], trees[3]);
  writeFileSync(trees[4], readFileSync(trees[4], 'latin1').replace('SPTREE 3', 'SPTREE 4'), 'latin1');
  assert.deepEqual(await content(), expected);
});

test('a file in a later format is named as such', async () => {
  const settings = copy();
  rmSync(join(settings.general.flame_dir, 'rollups'), { recursive: true });
  writeFileSync(filesUnder(settings.general.flame_dir, '.json').at(-1), '{"version":4}');
  assert.match((await query(settings, ALL_TIME)).warnings[0], /version 4 of the format; upgrade/);
});

test('age deletes our files, statistics logs and leftovers included, and nothing else', async () => {
  const settings = copy();
  const { svg_dir, flame_dir } = settings.general;
  settings.general.log_dir = join(svg_dir, 'logs');
  const plant = (path) => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, '<svg/>');
    utimesSync(path, 0, 0);
    return path;
  };
  const elsewhere = scratch();
  cpSync(join(flame_dir, 'offcpu/2026-03-01'), elsewhere, { recursive: true });
  symlinkSync(elsewhere, join(flame_dir, 'offcpu/2026-02-01'));
  plant(join(svg_dir, 'logs/stats-2026-03-01.log'));
  plant(join(flame_dir, 'offcpu/2026-03-01/.x.folded.gz.stackprobe-abc.tmp'));
  const kept = [
    plant(join(svg_dir, 'logs/stats-2026-03-10.log')),
    plant(join(svg_dir, 'logs/other.log')),
    plant(join(svg_dir, 'offcpu/2026-03-01/2026-03-01-01-00-00.svg')),
    plant(join(flame_dir, 'offcpu/2026-03-01/notes.folded.gz')),
    ...['findings.json', 'index.html', 'memleak/latest.svg', 'offcpu/latest.svg'].map((name) => join(svg_dir, name)),
  ];
  // The new time has held for a day.
  const recent = Array.from({ length: 26 }, (_, hour) => END + 7 * DAY_MS + (hour - 1) * HOUR_MS);
  const since = recent.map((timeMs) => plant(`${windowPath(flame_dir, 'io', windowId(timeMs))}.folded.gz`));
  await maintain(settings, { nowMs: END + 8 * DAY_MS });
  for (const path of since) rmSync(path);
  assert.equal(filesUnder(elsewhere).length, 3 * 42);
  rmSync(join(flame_dir, 'offcpu/2026-02-01'));
  assert.deepEqual(filesUnder(settings.dir), kept.sort());
  assert.ok(!existsSync(join(flame_dir, 'memleak/2026-03-01')));
});

test('over the size, the oldest files go first, and their totals live on in roll-ups', async () => {
  const settings = copy('retention = { max_mb = 2; };');
  await maintain(settings, { nowMs: END + HOUR_MS });
  assert.ok(filesUnder(settings.dir).reduce((bytes, path) => bytes + statSync(path).size, 0) <= 2 * 2 ** 20);
  const counts = (...endings) => endings.map((ending) => filesUnder(settings.dir, ending).length);
  assert.deepEqual(counts('17-00-00.000Z.folded.gz', '22-30-00.svg'), [0, 0]);
  assert.deepEqual(counts('00-50-00.000Z.folded.gz', '00-50-00.000Z.tree', '06-20-00.svg'), [2, 2, 2]);
  assert.equal((await query(settings, ALL_TIME)).profile.tree.total, sumOf(0, WINDOWS));
  const page = readFileSync(join(settings.general.svg_dir, 'index.html'), 'utf8');
  for (const [, link] of page.matchAll(/href="([^"]+\.svg)"/g))
    assert.ok(existsSync(join(settings.general.svg_dir, link)), link);
});
