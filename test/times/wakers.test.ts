import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { JDKS } from '../java/jdks.js';
import { SYSTEM_PYTHON } from '../python/pythons.js';
import { stackprobe, start } from '../support/cli.js';
import { build, record, Stacks, WORKLOADS } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'unshare', SYSTEM_PYTHON, JDKS[0].javac);
const program = KERNEL.skip ? '' : build('wakers.c');
const ASLEEP = '(?!.*\\[runqueue\\]$)';

const CASES = {
  'a pthread mutex': [() => [program, 'mutex'], 'stalls_on_lock', '\\[\\d+\\]wakers;.*;holds_lock;'],
  'a pipe between two processes': [() => [program, 'pipe'], 'stalls_on_read', '\\[\\d+\\]answerer;_start;.*;answers;'],
  'a slow local server': [() => [program, 'server'], 'stalls_on_read', '\\[\\d+\\]answerer;_start;.*;answers;'],
  'a Python lock': [
    () => [SYSTEM_PYTHON, join(WORKLOADS, 'wakers.py')],
    'stalls_on_lock \\(',
    '\\[\\d+\\]python3;.*;holds_lock \\(',
  ],
  'a Java monitor': [
    () => JDKS[0].command('demo.Monitors'),
    'demo\\.Monitors\\.stallsOnLock',
    '\\[\\d+\\]java;.*;demo\\.Monitors\\.holdsLock_\\[j\\];',
  ],
};

for (const [title, [command, waiter, waker]] of Object.entries(CASES)) {
  test(`the wait for ${title} names who ended it`, KERNEL, async (t) => {
    const stacks = await record(['--type', 'offcpu', '--wakers', '--', ...command()]);
    const stalled = stacks.only(new RegExp(`^${ASLEEP}((?!\\[woken by\\]).)*;${waiter}`));
    assert.ok(stalled.total > 1e6);
    t.diagnostic(`${stalled.assertShare(new RegExp(`;\\[woken by\\];${waker}`), 90).toFixed(1)}%`);
    assert.doesNotMatch(stacks.text, /bpf_prog|bpf_trace/);
  });
}

test("a sleeper's waker is the timer, and never the busy process that its interrupt found", KERNEL, async () => {
  const script = '"$0" 9 & a=$!; "$0" 9 & b=$!; "$1" timer; kill $a $b';
  const stacks = await record(['--type', 'offcpu', '--wakers', '--', 'sh', '-c', script, build('shares.c'), program]);
  stacks.only(new RegExp(`^${ASLEEP}.*;stalls_on_timer;`)).assertShare(/;\[woken by\];\[timer\]$/, 95);
});

test("a disk's interrupt is named for the disk", KERNEL, async () => {
  const output = join('/var/tmp', `stackprobe-test-${process.pid}`);
  const script = 'dd if=/dev/zero of="$0" bs=32M count=8 oflag=direct status=none; rm "$0"';
  const stacks = await record(['--type', 'io', '--wakers', '--', 'sh', '-c', script, output], {
    config: 'offcpu = { long_wait_ms = 1 }',
  });
  stacks.only(/\[woken by\]/).assertShare(/\[woken by\];\[disk\]$/, 80);
});

test('wakers change no total in the store, an excluded one has no name, and 0 turns them off', KERNEL, async (t) => {
  const config = (more) =>
    `general = { aggregation_period = 1; period = 2; kernel_stack = false }; flame_name = { offcpu = true }; ${more}`;
  const service = await startService(t, config('application = ({ comm = "answerer"; switch = "off"; });'));
  await service.stores(/\]busy-service;_start;/);
  const inside = (mode) => start(['nsenter', '-t', String(service.pid), '-p', program, mode]).done;
  await Promise.all([inside('pipe'), inside('mutex')]);
  service.reload(config('offcpu = { long_wait_ms = 0 };'));
  await service.logged(/reloaded/);
  await inside('timer');
  await service.stop();

  const render = async (...flags) =>
    new Stacks(
      (await stackprobe(['render', '--type', 'offcpu', '--output-dir', service.folder, '-o', '-', ...flags])).stdout,
    );
  const [plain, woken] = [await render(), await render('--wakers')];
  assert.deepEqual([plain.total, woken.total], [service.storeTotal('offcpu'), service.storeTotal('offcpu')]);
  woken.only(new RegExp(`^${ASLEEP}.*;stalls_on_read;`)).assertShare(/;\[woken by\];\[another process\]$/, 90);
  woken.only(new RegExp(`^${ASLEEP}.*;stalls_on_lock;`)).assertShare(/;\[woken by\];.*;holds_lock;/, 90);
  assert.doesNotMatch(woken.text, /answers|_\[k\]|stalls_on_timer.*woken by/);
  assert.ok(woken.weight(/stalls_on_timer/) > 1e6);
});
