// Makes a long store of a real load from a few of its windows, which come round again under later times.

import { linkSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { SAMPLE } from '../../src/profile/aggregation.js';
import { FrameTable } from '../../src/profile/frame-table.js';
import { DESCRIPTION, STACKS, TREE, windowId, windowPath } from '../../src/store/layout.js';
import { rollUp } from '../../src/store/roll-ups.js';
import { StackEncoder } from '../../src/store/stack-encoder.js';
import { aggregationsOf, encodeRecord, LOG_START, recordsIn } from '../../src/store/window-log.js';
import { filesUnder } from '../support/profiles.js';

/** The last hour is half in a roll-up and half in windows, as it is on average. */
export const END_MS = Date.parse('2026-03-02T00:30Z');

const shifted = (value, byMs) =>
  JSON.parse(JSON.stringify(value), (key, each) => (/^(from|until|time)Ms$/.test(key) ? each + byMs : each));

function readWindow(path) {
  const records = recordsIn(readFileSync(path + TREE));
  const description = JSON.parse(readFileSync(path + DESCRIPTION, 'utf8'));
  return { path, description, records, aggregations: aggregationsOf(records, new FrameTable(), true), movedMs: 0 };
}

function writeCopy(flameDir, window, byMs) {
  const description = shifted(window.description, byMs);
  const path = windowPath(flameDir, 'oncpu', windowId(description.profile.span.fromMs));
  const encoder = new StackEncoder(window.aggregations[0].window);
  const log = window.aggregations.map(({ window: tree, samples }, index) => {
    for (let row = 0; row < samples.count; row++)
      samples.set(row, SAMPLE.atMs, samples.get(row, SAMPLE.atMs) + byMs - window.movedMs);
    const { profile, totals } = shifted(window.records[index].description, byMs);
    return encodeRecord({ ...profile, window: tree, samples }, totals, encoder);
  });
  window.movedMs = byMs;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path + TREE, Buffer.concat([LOG_START, ...log]));
  linkSync(window.path + STACKS, path + STACKS);
  writeFileSync(path + DESCRIPTION, JSON.stringify(description));
}

/** Leaves out the store's first window, which has the service's start, and its last, which is short. */
export async function repeatStore(store, folder, hours) {
  const flameDir = join(folder, 'flamegraph');
  const windows = filesUnder(join(store, 'flamegraph/oncpu'), DESCRIPTION)
    .slice(1, -1)
    .map((path) => readWindow(path.slice(0, -DESCRIPTION.length)));
  if (windows.length === 0) throw new Error(`${store} needs at least three windows`);
  for (let index = 0, atMs = END_MS - hours * 3600_000; atMs < END_MS; index++) {
    const window = windows[index % windows.length];
    const { fromMs, untilMs } = window.description.profile.span;
    writeCopy(flameDir, window, 1000 * Math.round((atMs - fromMs) / 1000));
    atMs += untilMs - fromMs;
  }
  await rollUp(flameDir, 'oncpu', 0, END_MS);
}
