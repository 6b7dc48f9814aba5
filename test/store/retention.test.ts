import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, rmSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { statusOf } from '../../src/cli/status/service-status.js';
import { statusText } from '../../src/cli/status/status-text.js';
import { DAY_MS, HOUR_MS } from '../../src/profile/local-time.js';
import { storedSpan } from '../../src/store/extent.js';
import { startOf } from '../../src/store/layout.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { maintain } from '../../src/writers/disk/maintenance.js';
import { trustedTime } from '../../src/writers/disk/retention.js';
import { scratch, stackprobe } from '../support/cli.js';
import { aggregation, filesUnder, scratchSettings, WEB } from '../support/profiles.js';
import { needsKernel } from '../support/requirements.js';

const AS_ROOT = needsKernel('mount');
const EVERY_SECOND = 'general = { period = 1; aggregation_period = 1 };';
const NOW = Date.now();

/** Random names make it about 40 KB in the store, and as much again as an SVG. */
const windowAt = (fromMs) =>
  aggregation(
    'oncpu',
    fromMs,
    1000,
    Array.from({ length: 100 }, () => [WEB, randomBytes(120).toString('hex'), 1000]),
  );
const windowsIn = ({ general }) =>
  filesUnder(general.flame_dir, '.folded.gz').map((path) => startOf(basename(path, '.folded.gz')));

async function write(settings, times, writer = new DiskWriter(settings)) {
  for (const fromMs of times) await writer.write([windowAt(fromMs)]);
}

function volume(t, megabytes) {
  const folder = scratch();
  execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${megabytes}m`, 'none', folder]);
  t.after(() => execFileSync('umount', ['--lazy', folder]));
  return folder;
}

async function openWriter(t, settings, onFailure) {
  for (const folder of ['flame_dir', 'svg_dir']) mkdirSync(settings.general[folder], { recursive: true });
  const writer = new DiskWriter(settings, onFailure);
  await writer.open();
  t.after(() => writer.close());
  return writer;
}

test('a jump of the clock counts toward age only once the new time has held for a day', () => {
  const hours = (from, until) => ({ fromMs: from * HOUR_MS, untilMs: until * HOUR_MS });
  const trustedHour = (profiled, hour) => trustedTime(profiled, hour * HOUR_MS) / HOUR_MS;
  assert.equal(trustedHour([hours(0, 100)], 101), 101);
  assert.equal(trustedHour([hours(0, 100)], 300), 100);
  assert.equal(trustedHour([hours(0, 100), hours(300, 323)], 323), 123);
  assert.equal(trustedHour([hours(0, 100), hours(300, 324)], 324), 324);
  // A second wrong time does not confirm the first, and what lies in the future is no evidence.
  assert.equal(trustedHour([hours(0, 100), hours(300, 301)], 900), 101);
  assert.equal(trustedHour([hours(0, 100), hours(300, 301)], 101), 101);
});

test('starts with a fast clock delete nothing, and after its correction nothing looks at the future', async () => {
  const settings = scratchSettings(EVERY_SECOND);
  const times = [NOW - 60_000, NOW + 8 * DAY_MS];
  for (const fromMs of times) {
    await write(settings, [fromMs]);
    await maintain(settings, { nowMs: NOW + 8 * DAY_MS + 5000 });
  }
  assert.deepEqual(windowsIn(settings), times);

  assert.equal((await storedSpan(settings.general.flame_dir, 'oncpu')).untilMs, NOW - 59_000);
  const { stdout } = await stackprobe(['explain', '--json', '--output-dir', settings.dir]);
  assert.equal(Date.parse(JSON.parse(stdout).until), NOW - 59_000);
  mkdirSync(settings.general.log_dir);
  for (const time of times.map((timeMs) => new Date(timeMs).toISOString())) {
    const line = { version: 1, time, seconds: 1, kinds: {}, cpu_ms: 1, rss_bytes: 1 };
    writeFileSync(join(settings.general.log_dir, `stats-${time.slice(0, 10)}.log`), `${JSON.stringify(line)}\n`);
  }
  assert.equal(Date.parse((await statusOf(settings)).last_aggregation), times[0]);
});

test('the cap holds as windows are written, and the newest keep everything', async (t) => {
  const settings = scratchSettings(`${EVERY_SECOND} retention = { max_mb = 2 };`);
  const writer = await openWriter(t, settings);
  for (let second = 0; second < 40; second++) {
    await write(settings, [NOW - 60_000 + 1000 * second], writer);
    const bytes = filesUnder(settings.dir).reduce(
      (sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0),
      0,
    );
    assert.ok(bytes <= 2 * 2 ** 20, `${bytes} bytes`);
  }
  const kept = windowsIn(settings);
  assert.ok(kept.length >= 8 && kept.length < 40, `${kept.length} windows`);
  assert.deepEqual(
    kept,
    kept.map((_, index) => NOW - 20_000 - 1000 * (kept.length - index)),
  );
  assert.ok(filesUnder(settings.general.svg_dir, '.svg').length >= kept.length);
});

test('on a small volume the oldest make room for the newest, and others are left some', AS_ROOT, async (t) => {
  const settings = scratchSettings(EVERY_SECOND, volume(t, 3));
  writeFileSync(join(settings.dir, 'not ours'), Buffer.alloc(1 << 20, 1));
  const writer = await openWriter(t, settings, assert.fail);
  await write(
    settings,
    Array.from({ length: 40 }, (_, second) => NOW - 60_000 + 1000 * second),
    writer,
  );
  assert.equal(windowsIn(settings).at(-1), NOW - 21_000);
  assert.ok(statfsSync(settings.dir).bavail / statfsSync(settings.dir).blocks >= 0.1);
});

test('a disk that someone else fills costs nothing of the last day, and status names it', AS_ROOT, async (t) => {
  const settings = scratchSettings(EVERY_SECOND, volume(t, 8));
  const lastDay = Array.from({ length: 23 }, (_, hour) => NOW - (23 - hour) * HOUR_MS);
  await write(settings, lastDay);
  const writer = await openWriter(t, settings);
  await write(settings, [NOW - 9000], writer);
  const filler = join(settings.dir, 'not ours');
  assert.throws(() => writeFileSync(filler, Buffer.alloc(8 << 20, 1)), { code: 'ENOSPC' });
  await write(settings, [NOW - 8000, NOW - 7000], writer);
  // A service that starts now has never seen the disk otherwise.
  await maintain(settings);
  assert.match(statusText(await statusOf(settings)), /^disk +full: .* free under /m);
  rmSync(filler);
  await write(settings, [NOW - 1000], writer);
  assert.deepEqual(windowsIn(settings).slice(0, 24), [...lastDay, NOW - 9000]);
  assert.equal(windowsIn(settings).at(-1), NOW - 1000);
});
