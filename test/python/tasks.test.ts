import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertNear, record, startWorkload, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';
import { PYTHONS } from './pythons.js';

const [COUNT, SECONDS] = [2000, 2];

for (const python of PYTHONS) {
  test(`${python}: asyncio's tasks show where they wait, and for what`, needsKernel(python), async (t) => {
    const { child } = await startWorkload(t, [python, join(WORKLOADS, 'awaits.py'), String(COUNT)]);
    const recordTasks = (...more) => record(['--type', 'tasks', '--pid', child.pid, '--duration', SECONDS, ...more]);
    const [all, busy] = await Promise.all([recordTasks(), recordTasks('--hide-idle', '--lines')]);
    const assertTasks = (stack, count) => {
      const frames = stack.replace(/(\w+);/g, '$1 \\([^;]*\\)_\\[p\\];').replace(/\[await \w+\]$/, '\\$&$');
      assertNear(all.weight(new RegExp(`^[^;]*;${frames}`)), count * SECONDS * 1e6, 30, stack);
    };
    assertTasks('forgotten;receive;Event.wait;[await future]', COUNT);
    assertTasks('contend;_ContextManagerMixin.__aenter__;Lock.acquire;[await future]', COUNT / 4);
    assertTasks('worker;Queue.get;[await future]', COUNT / 4);
    assertTasks('fan_out;[await gather]', COUNT / 4);
    assertTasks('stream;rows;sleep;[await future]', COUNT / 2);
    // The tasks that come and go never get another's frames.
    for (const { stack } of all.matching(/passing/))
      assert.match(stack, /^[^;]*;passing [^;]*;sleep [^;]*;\[await future\]/);
    all.assertShare(/_\[p\]/, 99);
    assert.deepEqual(busy.matching(/;worker /), []);
    assertNear(busy.weight(/;receive \(workloads\/awaits\.py:7\)/), COUNT * SECONDS * 1e6, 30);
  });
}
