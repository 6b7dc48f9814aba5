import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { DAY_MS } from '../../src/profile/local-time.js';
import { ALL_TIME } from '../../src/store/catalog.js';
import { queryStore } from '../../src/store/query.js';
import { rollUp } from '../../src/store/roll-ups.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { propertyRuns } from '../support/fuzz.js';
import { aggregation, DB, filesUnder, scratchSettings, storedTimeline, WEB } from '../support/profiles.js';

const START = Date.parse('2026-03-01T23:58:00Z');

/** Changes a roll-up beneath its compression, where no checksum catches it. */
function withinSection(file, index, change) {
  let offset = 24;
  for (let earlier = 0; earlier < index; earlier++) offset += file.readUInt32LE(8 + 4 * earlier);
  const end = offset + file.readUInt32LE(8 + 4 * index);
  const section = gzipSync(change(gunzipSync(file.subarray(offset, end))));
  const changed = Buffer.concat([file.subarray(0, offset), section, file.subarray(end)]);
  changed.writeUInt32LE(section.length, 8 + 4 * index);
  return changed;
}

test('no damage to one stored file stops a query or a timeline, or makes a window count twice', async () => {
  const settings = scratchSettings('general = { period = 90; };');
  const { flame_dir } = settings.general;
  const writer = new DiskWriter(settings);
  for (let index = 0; index < 11; index++) {
    await writer.write([
      aggregation('offcpu', START + index * 30_000, 30_000, [
        [WEB, 'a;b', 7, 1],
        [DB, 'c', 3, 2],
      ]),
    ]);
  }
  await rollUp(flame_dir, 'offcpu', START - DAY_MS, START + 330_000);

  const damage = fc.record({
    path: fc.constantFrom(...filesUnder(flame_dir)),
    at: fc.nat(),
    byte: fc.nat(255),
    cut: fc.boolean(),
    section: fc.nat(4),
  });
  await fc.assert(
    fc.asyncProperty(damage, async ({ path, at, byte, cut, section }) => {
      const original = readFileSync(path);
      const change = (bytes) =>
        cut
          ? bytes.subarray(0, at % bytes.length)
          : Buffer.from(bytes).fill(byte, at % bytes.length, (at % bytes.length) + 1);
      const isUnchecked = path.endsWith('.rollup') && section < 4;
      writeFileSync(path, isUnchecked ? withinSection(original, section, change) : change(original));
      try {
        const { profile } = await queryStore(flame_dir, { kind: 'offcpu', range: ALL_TIME, filter: {} });
        assert.ok(
          isUnchecked ? Number.isFinite(profile.tree.total) : profile.tree.total >= 80 && profile.tree.total <= 110,
        );
        const { timesMs } = await storedTimeline(flame_dir, 'offcpu', { fromMs: START, untilMs: START + DAY_MS }, {});
        assert.ok(timesMs.length > 1 && timesMs.every((timeMs, index) => index === 0 || timeMs > timesMs[index - 1]));
      } finally {
        writeFileSync(path, original);
      }
    }),
    propertyRuns(100),
  );
});
