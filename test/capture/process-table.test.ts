import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { Kernel } from '../../src/capture/kernel.js';
import { ProcessTable } from '../../src/capture/process-table.js';
import { parseSettings } from '../../src/config/settings.js';
import { Containers } from '../../src/containers/containers.js';
import { PROCESS, PROCESS_KEY, u32 } from '../../src/linux/records.js';
import { Applications } from '../../src/processes/applications.js';
import { needsKernel } from '../support/requirements.js';

test("the kernel's record of a process whose exit it missed is dropped", needsKernel(), (t) => {
  const settings = parseSettings('');
  const kernel = new Kernel(settings);
  t.after(() => kernel.close());
  const records = kernel.map('processes');
  const pids = [process.pid, spawnSync('true').pid];
  for (const pid of pids) {
    const record = Buffer.alloc(PROCESS.bytes);
    record.writeUInt32LE(pid, PROCESS.key + PROCESS_KEY.pid);
    records.set(u32(pid), record);
  }
  new ProcessTable(kernel, new Containers(), new Applications(settings)).dropMissedExits(Infinity);
  assert.deepEqual(
    pids.map((pid) => records.get(u32(pid)) !== undefined),
    [true, false],
  );
});
