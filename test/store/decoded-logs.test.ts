import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shaped } from '../../src/analysis/shape.js';
import { ALL_TIME } from '../../src/store/catalog.js';
import { DecodedLogs } from '../../src/store/decoded-logs.js';
import { queryStore } from '../../src/store/query.js';
import { DiskWriter } from '../../src/writers/disk/disk-writer.js';
import { encodeFolded } from '../support/folded.js';
import { captured, DB, scratchSettings, stackOf, WEB } from '../support/profiles.js';

const START = Date.parse('2026-03-01T02:10:00Z');

function nth(index, weight = 1000) {
  const fromMs = START + index * 30_000;
  const samples = [WEB, DB].map((process, second) => ({
    process,
    weight: weight + index,
    moments: [fromMs + 10_000 * (second + 1), 1],
    user: stackOf(
      { name: 'main', file: 'main.c', module: '/bin/app', line: 10 + (index % 3) },
      { name: `step${index % 4}`, file: 'steps.c', module: '/bin/app', line: index + 1 },
    ),
  }));
  return captured('oncpu', fromMs, 30_000, samples);
}

async function textOf({ general }, selection) {
  const { profile } = await queryStore(general.flame_dir, { kind: 'oncpu', range: ALL_TIME, filter: {}, ...selection });
  return String(encodeFolded(shaped(profile, { lines: true }).tree));
}

test('windows that are kept give what the files do, at any detail, and as an open one grows', async () => {
  const [settings, logs] = [scratchSettings(), new DecodedLogs()];
  const writer = new DiskWriter(settings);
  const ranges = [ALL_TIME, { fromMs: START + 15_000, untilMs: START + 225_000 }];
  for (let index = 0; index < 9; index++) {
    await writer.write([nth(index)]);
    for (const places of [false, true, ({ name }) => name === 'main'])
      for (const range of ranges) {
        const selection = { range, detail: { places } };
        assert.equal(await textOf(settings, { ...selection, logs }), await textOf(settings, selection));
      }
  }
  assert.match(await textOf(settings, { detail: { places: true }, logs }), /main\.c:12.*steps\.c:9\D* 1008\n/);
});

test('a window is not taken for another that has the same times', async () => {
  const logs = new DecodedLogs();
  for (const weight of [1000, 2000]) {
    const settings = scratchSettings();
    await new DiskWriter(settings).write([nth(0, weight)]);
    assert.match(await textOf(settings, { logs }), new RegExp(` ${weight}\n`));
  }
});
