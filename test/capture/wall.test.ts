import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { waitReasons } from '../../src/analysis/wait-reasons.js';
import { CallTree } from '../../src/profile/call-tree.js';
import { scratch, stackprobe } from '../support/cli.js';
import { assertNear, build, record } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

test("wall time divides a handler's time by its thread's state, in every view", needsKernel('gcc'), async () => {
  const stacks = await record(['--type', 'wall', '--frequency', 1000, '--', build('handler.c')]);
  stacks.assertShare(/;\[(running|runqueue|lock|network|disk|sleep|waiting)\]$/, 100);
  const file = join(scratch(), 'wall.folded');
  writeFileSync(file, stacks.text);
  for (const frames of ['all', 'user', 'own']) {
    const top = JSON.parse((await stackprobe(['top', file, '--focus', 'handle', '--frames', frames, '--json'])).stdout);
    assert.equal(top.kind, 'wall');
    for (const state of ['[running]', '[sleep]', '[network]', '[lock]'])
      assertNear(top.functions.find(({ name }) => name === state).self, 500_000, 40, `${state} with ${frames} frames`);
  }
});

test("a wait's reason is that of its innermost frame that has one", () => {
  for (const [stack, reason] of Object.entries({
    'order_total;PQexec;poll;do_sys_poll_[k]': '[network]',
    'order_total;poll;do_sys_poll_[k]': '[waiting]',
    'HTTPResponse.read (http/client.py)_[p];take_gil;pthread_cond_timedwait': '[lock]',
    'post (app.py)_[p];lock_PyThread_acquire_lock;futex_wait_[k]': '[lock]',
    'Queue.get (queue.py)_[p];Condition.wait (threading.py)_[p];lock_PyThread_acquire_lock': '[waiting]',
    'java.lang.Thread.sleep_[j];pthread_cond_timedwait': '[sleep]',
    'render (app.py)_[p];python3.11+0x1234;pthread_cond_timedwait;futex_wait_[k]': '[lock]',
    'save;fsync;io_schedule_[k]': '[disk]',
    '__GI___pthread_mutex_lock;futex_wait_[k];[runqueue]': '[runqueue]',
  })) {
    const tree = new CallTree();
    const leaf = tree.path(stack.split(';'));
    assert.equal(waitReasons(tree)(leaf), reason, stack);
  }
});
