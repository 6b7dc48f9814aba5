// memleak harms no program, and blames the right function under each allocator.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { allocatorProbesOf } from '../../src/binary/allocators/probe-points.js';
import { MappedRanges } from '../../src/capture/leaks/mapped-ranges.js';
import { compile, openElf, systemLibrary } from '../elf/fixtures.js';
import { scratch, until } from '../support/cli.js';
import { propertyRuns } from '../support/fuzz.js';
import { assertNear, build, record, startRecord, startWorkload } from '../support/recording.js';
import { needs, needsKernel, needsPrograms, slowTest, variants } from '../support/requirements.js';

const KERNEL = needsKernel('gcc', 'g++', 'objcopy');
const LEAKS = ['--type', 'memleak'];
const MIB = 2 ** 20;
const watched = (command, options) => record([...LEAKS, '--', ...command], options);
const linkedTo = (library) => ['-Wl,--no-as-needed', systemLibrary(library)];

function assertUnharmed(stacks, whole = /;main(\.cold)?;leaks;/) {
  assert.match(stacks.stdout + stacks.stderr, /^ok$/m);
  assertNear(stacks.weight(whole), 40 * MIB, 0, stacks.text);
  assert.deepEqual(stacks.matching(/;frees_all;/), []);
}

for (const way of variants(['signal-stack', 'preempted', 'yielding', 'longjmp'], (way) =>
  /signal|preempted/.test(way),
)) {
  test(`a program that leaves functions by ${way} is unharmed, and its leak shows`, KERNEL, async () => {
    assertUnharmed(await watched([build('switching.c'), way]));
  });
}

for (const library of variants(['libstdc++.so.6', 'libtcmalloc_minimal.so.4', 'libjemalloc.so.2'], (library) =>
  library.includes('tcmalloc'),
)) {
  test(`bad_alloc passes through new in ${library}, and every delete counts`, KERNEL, async () => {
    assertUnharmed(await watched([build('throws.cpp', linkedTo(library))]));
  });
}

test("Go with cgo is unharmed, and Go's own heap is no function's leak", needsKernel('go', 'gcc'), async () => {
  const stacks = await watched([build('cgo/main.go')]);
  assertUnharmed(stacks, /;leaks;malloc/);
  assert.ok(stacks.weight(/\];?main;\[Go heap and pools\]$/) > MIB, stacks.text);
  assert.deepEqual(stacks.matching(/mmap/), []);
});

test('Node and a JVM are unharmed', needsKernel('java'), async () => {
  const source = join(scratch(), 'Ok.java');
  writeFileSync(source, 'class Ok { public static void main(String[] words) { System.out.println("ok"); } }');
  const script = 'new Array(1e6).fill(0).map(String); try { JSON.parse("{") } catch { console.log("ok") }';
  assert.equal((await watched([process.execPath, '-e', script])).stdout, 'ok\n');
  const java = await watched(['java', source]);
  assert.equal(java.stdout, 'ok\n');
  java.assertShare(/^\[\d+\]java;\[JVM (heap and pools|heap after collection|class metadata)\]$/, 50);
});

function jemallocUnder(prefix) {
  const archive = join(scratch(), 'prefixed.a');
  const names =
    'malloc calloc realloc free posix_memalign aligned_alloc memalign valloc mallocx rallocx dallocx sdallocx';
  const renames = names.split(' ').map((name) => `--redefine-sym=${name}=${prefix}${name}`);
  execFileSync('objcopy', [...renames, systemLibrary('libjemalloc_pic.a'), archive]);
  return [archive, '-lm'];
}

for (const [allocate, release, second, libraries] of variants(
  [
    ['je_malloc', 'je_free', 0, () => jemallocUnder('je_')],
    ['_rjem_mallocx', '_rjem_sdallocx', 0, () => jemallocUnder('_rjem_')],
    ['shop_calloc', 'shop_free', 1, () => jemallocUnder('shop_')],
    ['mi_malloc_aligned', 'mi_free', 64, () => linkedTo('libmimalloc.so.2')],
    ['tc_malloc', 'tc_free_sized', 0, () => linkedTo('libtcmalloc_minimal.so.4')],
  ],
  ([allocate]) => /je/.test(allocate),
)) {
  test(`the leak through ${allocate} is exact, and the allocator's pools are nobody's`, KERNEL, async () => {
    const macros = [`-DALLOCATE=${allocate}`, `-DRELEASE=${release}`, `-DSECOND=${second}`];
    const stacks = await watched([build('prefixed.c', [...macros, ...libraries()])]);
    assertNear(stacks.weight(/;main;leaks;/), 50 * MIB, 0, stacks.text);
    assertNear(stacks.total, 50 * MIB, 2, stacks.text);
  });
}

for (const library of ['libc.so.6', 'libjemalloc.so.2', 'libmimalloc.so.2']) {
  test(
    `every way through malloc in ${library} gives the size that was asked for, and whole stacks`,
    KERNEL,
    async () => {
      const stacks = await watched([build('reused.c', linkedTo(library))], {
        config: 'memleak = { sample_bytes = 0 }',
      });
      for (const root of ['main', 'start_thread']) {
        const bytes = (name) => stacks.weight(new RegExp(`;${root};work;${name};\\w*(malloc|new)`));
        assert.deepEqual(['leaks_reused', 'leaks_new'].map(bytes), [40_000, 30_000_000], stacks.text);
      }
    },
  );
}

function assertMappings(stacks) {
  const mib = (name) => stacks.weight(new RegExp(`;work;${name};`)) / MIB;
  const names = ['keeps_nothing', 'keeps_3_mib_around_a_hole', 'grows_to_5_mib', 'leaks_1_mib'];
  assert.deepEqual(names.map(mib), [0, 30, 50, 10], stacks.text + stacks.stderr.slice(-2000));
}

test('mappings that are trimmed, covered or moved count as what is left of them', KERNEL, async () => {
  assertMappings(await watched([build('mappings.c')]));
});

test('a process whose main thread has exited is watched', KERNEL, async (t) => {
  const { pid, child } = await startWorkload(t, [build('mappings.c'), 'wait']);
  await until('the main thread to exit', () => readFileSync(`/proc/${pid}/stat`, 'latin1').includes(') Z '));
  const recording = startRecord([...LEAKS, '--pid', pid]);
  await recording.started();
  child.stdin.end('\n');
  assertMappings(await recording.done);
});

test('a command that is reached through wrappers has whole stacks from its first allocation', KERNEL, async () => {
  const preload = `LD_PRELOAD=${systemLibrary('libjemalloc.so.2')}`;
  const stacks = await watched(['sh', '-c', `exec env ${preload} nice ${build('switching.c')} signal-stack`]);
  assertUnharmed(stacks, /;_start;.*;main;leaks;malloc$/);
  assert.deepEqual(stacks.accounting.cut, {});
});

test("with the kernel's walker, the allocator's caller is still right", KERNEL, async () => {
  const program = build('switching.c', ['-fno-omit-frame-pointer']);
  assertUnharmed(await watched([program, 'yielding'], { config: 'general = { unwind = "kernel" }' }));
});

const PYTHON_LEAK = `import time
time.sleep(1)
kept = []
def keeps_nothing(): return [str(n) * 9 for n in range(200000)][::20000]
def leaks(): kept.extend(bytes(400) + b'%d' % n for n in range(20000))
sparse = keeps_nothing()
leaks()
import os; os._exit(0)`;

slowTest(
  "Python's pools have their own frame, and the advice given sees through them",
  needsKernel('/usr/bin/python3'),
  async () => {
    const command = ['/usr/bin/python3', '-c', PYTHON_LEAK];
    const pooled = await watched(command);
    assert.ok(pooled.weight(/^\[\d+\]python3;\[Python object pools\]$/) > 8 * MIB, pooled.text);
    assert.ok(pooled.weight(/keeps_nothing/) < MIB / 2);
    assert.match(pooled.stderr, /PYTHONMALLOC=malloc/);
    // Half of these allocations are freed at once, so the default rate would leave too much to chance.
    const config = 'memleak = { sample_bytes = 4096 }';
    const plain = await watched(command, { config, env: { PYTHONMALLOC: 'malloc' } });
    assertNear(plain.weight(/;leaks /), 20000 * 446, 10);
    assert.ok(plain.weight(/keeps_nothing/) < MIB / 2);
  },
);

test('when nothing was measured, the reason is given', KERNEL, async () => {
  const idle = (flags) => compile('#include <stdlib.h>\nint main() { free(malloc(9)); }', ['-O0', ...flags]);
  assert.match((await watched([idle([])])).stderr, /nothing was measured: all that was allocated meanwhile was freed/);
  assert.match(
    (await watched([idle(['-static', '-s'])])).stderr,
    /nothing was measured: no allocator .* needs its symbols/,
  );
  assert.match(
    (await record(['--type', 'io', '--', idle([])])).stderr,
    /nothing was measured: no thread waited for a disk/,
  );
});

test('a function that cannot be decoded is left alone, and named', needsPrograms('gcc'), (t) => {
  if (process.arch !== 'x64') return t.diagnostic("arm64's instructions all have one size");
  const odd = (name) => `asm(".globl ${name}; .type ${name}, @function; ${name}: .byte 6; ret");`;
  const { points, leftAlone } = allocatorProbesOf(
    openElf(compile(`${odd('malloc')} ${odd('realloc')} int main() {}`)),
    true,
  );
  assert.deepEqual(
    points.map(({ role }) => role),
    ['free'],
  );
  assert.match(leftAlone.join(), /malloc, as the instruction at 0x\w+ is unknown,realloc/);
});

const ARM64_LIBC = '/usr/aarch64-linux-gnu/lib/libc.so.6';

test(
  "each exit found in arm64's C library is a `ret`",
  needs(existsSync(ARM64_LIBC), 'needs libc6-arm64-cross'),
  () => {
    const [bytes, { points, leftAlone }] = [readFileSync(ARM64_LIBC), allocatorProbesOf(openElf(ARM64_LIBC), true)];
    const exits = points.filter(({ role }) => role === 'exit').map(({ fileOffset }) => bytes.readUInt32LE(fileOffset));
    assert.deepEqual([leftAlone, [...new Set(exits)]], [[], [0xd65f03c0]]);
    assert.ok(exits.length > 10);
  },
);

test('mapped ranges agree with a page-by-page model', () => {
  const change = fc.tuple(fc.boolean(), fc.nat(40), fc.integer({ min: 1, max: 12 }), fc.nat(3));
  fc.assert(
    fc.property(fc.array(change, { maxLength: 40 }), (changes) => {
      const [ranges, pages] = [new MappedRanges(), []];
      for (const [time, [maps, start, length, lag]] of changes.entries()) {
        if (maps) ranges.map(start, start + length, time, time);
        else ranges.unmap(start, start + length, time - lag);
        for (let page = start; page < start + length; page++) {
          if (maps || pages[page] <= time - lag) pages[page] = maps ? time : undefined;
        }
      }
      const owners = [...ranges].flatMap(({ bytes, owner }) => Array(bytes).fill(owner));
      assert.deepEqual(owners, pages.filter(Number.isInteger));
    }),
    propertyRuns(),
  );
});
