import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Kernel } from '../../src/capture/kernel.js';
import { parseSettings } from '../../src/config/settings.js';
import { PROCESS, PROCESS_KEY, u32, WANT } from '../../src/linux/records.js';
import { Applications } from '../../src/targets/applications.js';
import { Containers } from '../../src/targets/containers/containers.js';
import { ProcessTable } from '../../src/targets/process-table.js';
import { start, until } from '../support/cli.js';
import { build, startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

test(
  "the kernel's record of a process that is gone, or a zombie, is dropped for good",
  needsKernel('gcc'),
  async (t) => {
    const parent = start(['sh', '-c', 'sleep 0.2 & echo $!; exec sleep 600']);
    t.after(() => parent.child.kill());
    const zombie = Number(await until('the child', () => parent.output.stdout));
    const { pid: withoutMainThread } = await startWorkload(t, [build('situations.c'), 'main-exits', 60000]);
    for (const pid of [zombie, withoutMainThread]) {
      await until('a zombie', () => readFileSync(`/proc/${pid}/stat`, 'latin1').includes(') Z '));
    }

    const settings = parseSettings('');
    const kernel = new Kernel(settings);
    t.after(() => kernel.close());
    const records = kernel.map('processes');
    const pids = [process.pid, withoutMainThread, zombie, spawnSync('true').pid];
    for (const pid of pids) {
      const record = Buffer.alloc(PROCESS.bytes);
      record.writeUInt32LE(pid, PROCESS.key + PROCESS_KEY.pid);
      records.set(u32(pid), record);
    }
    new ProcessTable(kernel, undefined, new Containers(), new Applications(settings)).dropExited(Infinity);
    assert.deepEqual(
      pids.map((pid) => records.get(u32(pid)) !== undefined),
      [true, true, false, false],
    );

    kernel.configure({ flags: WANT.followed_only });
    records.delete(u32(withoutMainThread));
    kernel.announceTargets();
    const known = new Set();
    records.forEach(
      (_keys, _keyAt, values, at) => void known.add(values.readUInt32LE(at + PROCESS.key + PROCESS_KEY.pid)),
    );
    assert.deepEqual([known.has(withoutMainThread), known.has(zombie)], [true, false]);
  },
);
