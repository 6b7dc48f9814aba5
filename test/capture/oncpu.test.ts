import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertNear, build, record } from '../support/recording.js';
import { needsKernel, slowTest, variants } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');
const FRAME_POINTERS = ['-fno-omit-frame-pointer'];
/**
 * Totals are held to the program's own CPU clock. When a thread is preempted, that clock gives the time of the switch to the
 * other thread, and samples do not, so a neighbour that wakes often would set the two apart.
 */
const SELDOM_PREEMPTED = ['nice', '-n', '-20'];

for (const [frequency, seconds] of variants(
  [
    [300, 5.5],
    [2000, 2],
  ],
  ([frequency]) => frequency > 1000,
)) {
  test(`shares and the total are right at ${frequency} Hz`, KERNEL, async (t) => {
    const stacks = await record(['--frequency', frequency, '--', ...SELDOM_PREEMPTED, build('shares.c'), seconds]);
    const shares = ['sixty', 'thirty', 'ten'].map((name) => stacks.percent(new RegExp(`;main;${name}\\b`)));
    t.diagnostic(`shares ${shares.map((share) => share.toFixed(1))}; ${stacks.total} µs of ${stacks.stdout.trim()}`);
    assert.ok(stacks.accounting.samples >= 1500);
    for (const [index, expected] of [60, 30, 10].entries())
      assert.ok(Math.abs(shares[index] - expected) <= 5, `${shares}`);
    assertNear(stacks.total, Number(stacks.stdout), 5);
  });
}

slowTest('a program that works 2 ms in every 10 gets its true time at the default rate', KERNEL, async (t) => {
  const stacks = await record(['--', build('duty-cycle.c'), 4, 20]);
  t.diagnostic(`${stacks.total} µs of ${stacks.stdout.trim()}, in ${stacks.accounting.samples} samples`);
  assertNear(stacks.total, Number(stacks.stdout), 5);
});

test('a 400-deep recursion reaches main', KERNEL, async () => {
  const stacks = await record(['--frequency', 1000, '--', build('recursion.c', FRAME_POINTERS), 400, 500]);
  stacks.assertShare(/^\[\d+\]recursion;_start;.*;main(;descend){400};bottom/, 98);
});

test("the kernel's walker stops at 127 frames, and says so only then", KERNEL, async () => {
  const program = build('recursion.c', [...FRAME_POINTERS, '-O0']);
  const options = { config: 'general = { unwind = "kernel"; kernel_stack = false }' };
  const deep = await record(['--frequency', 1000, '--', program, 400, 300], options);
  deep.assertShare(/^\[\d+\]recursion;\[truncated\](;descend){126};bottom$/, 80);
  const shallow = await record(['--frequency', 1000, '--', program, 20, 300], options);
  shallow.assertShare(/;main(;descend){20};bottom$/, 80);
  assert.deepEqual(shallow.accounting.cut, {});
});

test('max_depth keeps the innermost frames', KERNEL, async () => {
  const config = 'general = { max_depth = 10; kernel_stack = false }';
  const stacks = await record(['--frequency', 1000, '--', build('recursion.c'), 50, 300], { config });
  stacks.assertShare(/^\[\d+\]recursion;\[truncated\](;[^;]+){10}$/, 97);
  assert.deepEqual(Object.keys(stacks.accounting.cut), ['depth_limit']);
});

slowTest('kernel frames follow user frames, with no doubled top, and either half can be left out', KERNEL, async () => {
  const command = ['--frequency', 2000, '--', 'dd', 'if=/dev/zero', 'of=/dev/null', 'bs=1M', 'count=10000'];
  const both = await record(command);
  both.assertShare(/;\w*read;.*vfs_read_\[k\]/, 80);
  assert.ok(both.percent(/;([^;]+);\1$/) < 1);
  const kernel = await record(command, { config: 'general = { user_stack = false }' });
  kernel.assertShare(/^\[\d+\]dd(;[^;]+_\[k\])*$/, 100);
  const user = await record(command, { config: 'general = { kernel_stack = false }' });
  assert.equal(user.weight(/_\[k\]/), 0);
  user.assertShare(/;\w*read$/, 80);
});

slowTest('16,000 distinct stacks all appear', KERNEL, async (t) => {
  const stacks = await record(['--frequency', 5000, '--', ...SELDOM_PREEMPTED, build('many-stacks.c'), 16000, 0.62]);
  const paths = new Set(stacks.all.flatMap(({ stack }) => /;main(;left|;right){14};leaf/.exec(stack)?.[0] ?? []));
  t.diagnostic(`${paths.size} stacks; ${stacks.total} µs of ${stacks.stdout.trim()}`);
  assert.deepEqual(stacks.accounting.lost, {});
  // Each runs for three sampling periods. A virtual CPU that is paused for all three can still pass one by.
  assert.ok(paths.size >= 15900, `${paths.size} stacks`);
  assertNear(stacks.total, Number(stacks.stdout), 5);
});

test('with tiny maps the excess is [lost], and the total holds', KERNEL, async (t) => {
  const config = 'general = { max_stacks = 16 }';
  const stacks = await record(['--frequency', 2000, '--', ...SELDOM_PREEMPTED, build('recursion.c'), 900, 1000], {
    config,
  });
  t.diagnostic(`${JSON.stringify(stacks.accounting.lost)}; ${stacks.total} µs`);
  stacks.assertShare(/\[lost\]$/, 50);
  const { stacks_full = 0, counts_full = 0 } = stacks.accounting.lost;
  assert.equal(stacks.weight(/\[lost\]$/), stacks_full + counts_full);
  assertNear(stacks.total, 1e6, 5);
});
