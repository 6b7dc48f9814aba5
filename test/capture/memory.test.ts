import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { startService } from '../agent/running-service.js';
import { systemLibrary } from '../elf/fixtures.js';
import { ISOLATED, STACKPROBE, scratch, start, until } from '../support/cli.js';
import { assertNear, build, configFile, record, startRecord, startWorkload } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'g++', 'musl-gcc');
const LEAKS = ['--type', 'memleak'];
const EXACT = { config: 'memleak = { sample_bytes = 0 }' };
const SMALL_BYTES = 80_000_000;
const EVERY_WAY_BYTES = 400 * 450_560;

function assertLeaks(t, stacks, percent) {
  const [small, everyWay] = [stacks.weight(/;leaks_small;/), stacks.weight(/;leaks_every_way;/)];
  t.diagnostic(`${small} of ${SMALL_BYTES}, and ${everyWay} of ${EVERY_WAY_BYTES}`);
  assertNear(small, SMALL_BYTES, percent);
  assertNear(everyWay, EVERY_WAY_BYTES, percent);
  assert.deepEqual(stacks.matching(/;frees_all;/), []);
}

for (const pages of ['small', 'huge']) {
  test(`touching 256 MiB in ${pages} pages shows under the function that did it`, KERNEL, async (t) => {
    const stacks = await record(['--type', 'mem', '--', build('touch-pages.c'), pages]);
    t.diagnostic(`${stacks.weight(/;main;touches/)} bytes`);
    assertNear(stacks.weight(/;main;touches/), 256 << 20, 10);
    assertNear(stacks.total, 256 << 20, 10);
  });
}

test('sampled leaks show within 10%, and what is freed does not show', KERNEL, async (t) => {
  assertLeaks(t, await record([...LEAKS, '--', build('leaks.c')]), 10);
});

for (const [allocator, program] of variants(
  [
    ['glibc', () => build('leaks.c')],
    ['static glibc', () => build('leaks.c', ['-static'])],
    ['musl', () => build('leaks.c', [], { compiler: 'musl-gcc' })],
    ['jemalloc', () => build('leaks.c', [systemLibrary('libjemalloc.so.2')])],
    ['tcmalloc', () => build('leaks.c', [systemLibrary('libtcmalloc_minimal.so.4')])],
  ],
  ([allocator]) => /^(glibc|musl)/.test(allocator),
)) {
  test(`without sampling, leaks from ${allocator} are exact`, KERNEL, async (t) => {
    assertLeaks(t, await record([...LEAKS, '--', program()], EXACT), 0);
  });
}

for (const library of ['libstdc++.so.6', 'libtcmalloc_minimal.so.4']) {
  test(`the caller of new in ${library} is in the stack, down from main`, KERNEL, async () => {
    const stacks = await record([...LEAKS, '--', build('leaks-new.cpp', [systemLibrary(library)])], EXACT);
    assert.equal(stacks.weight(/;_start;.*;main;leaks_orders;(operator new|tc_new)/), 2_000_000, stacks.text);
  });
}

test('a seccomp-filtered process in other namespaces survives, and its leaks show', KERNEL, async (t) => {
  const workload = await startWorkload(t, [...ISOLATED, build('leaks.c'), 'seccomp']);
  const recording = startRecord([...LEAKS, '--pid', workload.pid], EXACT);
  await recording.started();
  workload.child.stdin.end('\n');
  assert.equal((await workload.done).status, 0);
  assertLeaks(t, await recording.done, 0);
});

test('with no process named, memleak says so and the other kinds go on', KERNEL, async (t) => {
  const command = [...ISOLATED, ...STACKPROBE, 'record', ...LEAKS, '-c', configFile(''), '--duration', '1'];
  const { status, stderr } = await start(command, { cwd: scratch() }).done;
  assert.equal(status, 1);
  assert.match(stderr, /only the processes that you name/);
  const service = await startService(t, 'general = { aggregation_period = 1 }; flame_name = { memleak = true }');
  await until('on-CPU time in the store', () => service.storeTotal('oncpu') > 0);
  assert.match(service.output.stderr, /cannot collect memleak/);
});

/** The service, with a leaking program that starts after it and is driven through a FIFO. */
async function serviceWithLeaks(t, mode, settings) {
  const fifo = join(scratch(), 'input');
  execFileSync('mkfifo', [fifo]);
  const config = `general = { aggregation_period = 1; period = 3 }; flame_name = { oncpu = false; memleak = true };
    memleak = { ${settings} }; application = ({ comm = "^leaks$" })`;
  const service = await startService(t, config, {
    setUp: `${build('leaks.c')} ${mode} <${fifo} >&2 &`,
    env: { ...process.env, STACKPROBE_DEBUG: '1' },
  });
  const input = start(['sh', '-c', `exec cat >${fifo}`]).child.stdin;
  t.after(() => input.end());
  await service.logged(/^ready/m);
  await service.logged(/memleak watches process/);
  input.write('\n');
  return { service, input, level: () => service.statistics().at(-1)?.kinds.memleak.weight };
}

test('in the service the level holds over several periods, and an exit clears it', KERNEL, async (t) => {
  const { service, input, level } = await serviceWithLeaks(t, 'wait', 'sample_bytes = 0; max_calls_per_second = 0');
  await service.logged(/^leaked/m);
  await until('the whole leak', () => level() >= SMALL_BYTES + EVERY_WAY_BYTES);
  await service.aggregations(1);
  const first = level();
  assertNear(first, SMALL_BYTES + EVERY_WAY_BYTES, 1);
  await service.aggregations(4);
  assert.equal(level(), first);
  assert.deepEqual(service.statistics().at(-1).kinds.memleak.lost, {});
  input.end();
  await until('the level to clear', () => level() === 0);
});

test('the service detaches from a process that allocates too often', KERNEL, async (t) => {
  const { service } = await serviceWithLeaks(t, 'churn', 'max_calls_per_second = 5000');
  await service.logged(/leaves process \d+ alone: .* over memleak.max_calls_per_second/);
});
