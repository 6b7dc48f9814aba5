import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { FrameTable } from '../../src/profile/frame-table.js';
import { Readers } from '../../src/reader/readers.js';
import { FrameRun } from '../../src/symbolize/frame-cache.js';
import { PerfMapFile } from '../../src/symbolize/perf-map-file.js';
import { Handles } from '../../src/targets/handles.js';
import { scratch, until } from '../support/cli.js';

/** The map of a process with this one's pid, whose root is a new folder. */
async function mapNaming(access, id, name) {
  const root = scratch();
  const path = join(root, `tmp/perf-${process.pid}.map`);
  const write = (name) => {
    rmSync(path, { force: true });
    writeFileSync(path, `1000 40 ${name}\n`);
  };
  mkdirSync(join(root, 'tmp'));
  write(name);
  const owner = { id, uid: process.getuid(), startedNs: 0 };
  return { write, map: new PerfMapFile(access, owner, process.pid, await access.handles.open(owner, root)) };
}

test('a perf map that is looked for again while it waits for a reader keeps its names', async (t) => {
  const access = { handles: new Handles(() => 100), readers: new Readers() };
  t.after(() => access.readers.close());
  const [ahead, { map, write }] = [await mapNaming(access, 1, 'ahead'), await mapNaming(access, 2, 'first')];
  const run = new FrameRun(new FrameTable());
  const nameOnceRead = async (pending) =>
    (await pending.over) ?? map.addFrame(run, 0x1000) ?? run.frames.rowOf(run.ids.view().at(-1)).name;

  ahead.map.addFrame(run, 0x1000);
  const waiting = map.addFrame(run, 0x1000);
  await nextTurn();
  write('second');
  map.look();
  map.look();
  assert.equal(await nameOnceRead(waiting), 'first');

  map.forgetFrames();
  assert.equal(await nameOnceRead(map.addFrame(run, 0x1000)), 'second');

  for (const one of [ahead.map, map]) one.close();
  await until('every handle to be given back', () => access.handles.held === 0);
});
