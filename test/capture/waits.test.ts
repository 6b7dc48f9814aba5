import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { REPO, scratch } from '../support/cli.js';
import { assertNear, build, record, Stacks, startWorkload } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');
const OFFCPU = ['--type', 'offcpu'];

test('sleeps, a contended lock and a pipe wait each show their time', KERNEL, async (t) => {
  const stacks = await record([...OFFCPU, '--', build('waits.c'), 'mixed']);
  for (const name of ['sleeps', 'takes_lock', 'reads_pipe']) {
    const [seen, expected] = [
      stacks.weight(new RegExp(`;${name};`)),
      new Stacks(stacks.stdout).weight(new RegExp(name)),
    ];
    t.diagnostic(`${name}: ${seen} µs of ${expected}`);
    assertNear(seen, expected, 5, name);
  }
  stacks.only(/sleeps/).assertShare(/;_start;.*;main;sleeps;.*;__schedule_\[k\](;\[runqueue\])?$/, 99);
  assert.doesNotMatch(stacks.text, /bpf_|trace/);
});

test('on-CPU and off-CPU time add up to wall time', KERNEL, async (t) => {
  const config = 'general = { aggregation_period = 1; thread_names = true }; flame_name = { offcpu = true }';
  const ready = join(scratch(), 'ready');
  // One run has a hundred on-CPU samples. On a crowded machine, its sum has a standard deviation of over 2%.
  const runs = `for run in 1 2 3 4 5; do ${build('waits.c')} mixed; done | awk '/^wall/ { sum += $2 } END { print "wall", sum }'`;
  const setUp = `(until [ -e ${ready} ]; do sleep 0.1; done; ${runs} >&2) &`;
  const service = await startService(t, config, { setUp });
  mkdirSync(ready);
  const [, wall] = await service.logged(/^wall (\d+)/m);
  await service.stop();
  const [on, off] = ['oncpu', 'offcpu'].map((kind) =>
    new Stacks(service.stored(kind)).weight(/\]waits;\[Thread\]waits(;|$)/),
  );
  t.diagnostic(`${on} µs on and ${off} off, of ${wall}`);
  assertNear(on + off, Number(wall), 5);
});

test('a thread blocked before and throughout shows the whole time, with its stack', KERNEL, async (t) => {
  const { pid } = await startWorkload(t, [build('waits.c'), 'forever']);
  const stacks = await record([...OFFCPU, '--duration', 2, '--pid', pid]);
  t.diagnostic(`${stacks.total} µs`);
  assertNear(stacks.total, 2e6, 5);
  stacks.assertShare(/;_start;.*;main;reads_pipe;\w*read;.*pipe_read_\[k\]/, 100);
  assert.equal(stacks.accounting.samples, 1);
});

test('a long wait is charged to each period that it spans, and never beyond', KERNEL, async (t) => {
  const config =
    'general = { aggregation_period = 1; whitelist_enable = true }; flame_name = { oncpu = false; offcpu = true }';
  const setUp = `${build('waits.c')} forever >/dev/null &`;
  const service = await startService(t, `${config}; application = ({ comm = "^waits$" })`, { setUp });
  await service.aggregations(4);
  await service.stop();
  const periods = service.statistics();
  const weights = periods.map(({ kinds }) => kinds.offcpu.weight);
  for (const weight of weights.slice(1, 4)) assertNear(weight, 1e6, 30);
  const spanMs = periods.reduce((sum, { seconds }) => sum + seconds * 1000, 0);
  assertNear(service.storeTotal('offcpu'), spanMs * 1000, 1);
  new Stacks(service.stored('offcpu')).assertShare(/;main;reads_pipe;/, 100);
});

test('a thread that switches very often keeps its total, and its rare waits their own stacks', KERNEL, async (t) => {
  const stacks = await record([...OFFCPU, '--', build('waits.c'), 'ping-pong', 100000]);
  const own = new Stacks(stacks.stdout);
  t.diagnostic(`${stacks.weight(/;plays;/)} µs of ${own.weight(/plays/)}, in ${stacks.accounting.samples} waits`);
  assertNear(stacks.weight(/;sleeps;/), own.weight(/sleeps/), 5);
  // A switch itself takes a microsecond or so, which the kernel's CPU clock and its tracepoint divide differently.
  assertNear(stacks.weight(/;plays;/), own.weight(/plays/), 40);
  assert.ok(stacks.weight(/;main;/) <= own.weight(/wall/));
  assert.ok(stacks.accounting.samples >= 100000);
});

test('time ready but without a CPU ends in [runqueue]', KERNEL, async () => {
  const stacks = await record([...OFFCPU, '--', build('waits.c'), 'compete']);
  stacks.only(/;competes/).assertShare(/;\[runqueue\]$/, 99);
  assertNear(stacks.weight(/;competes/), new Stacks(stacks.stdout).weight(/competes/), 5);
});

test('an fdatasync loop is in io, and a sleeper is not', KERNEL, async (t) => {
  // The checkout is on a disk, which /tmp may not be.
  mkdirSync(join(REPO, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(REPO, '.cache/sync-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const stacks = await record(['--type', 'io', '--', build('waits.c'), 'sync', join(folder, 'file')]);
  stacks.assertShare(/;main;syncs;fdatasync;/, 50);
  assert.equal(stacks.weight(/sleeps|\[runqueue\]/), 0);
});
