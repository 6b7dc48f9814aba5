import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { openElf } from '../elf/fixtures.js';
import { scratch } from '../support/cli.js';
import { assertWhole, build, record, startWorkload } from '../support/recording.js';
import { needsKernel, variants } from '../support/requirements.js';

const KERNEL = needsKernel('gcc');
const FAST = ['--frequency', 4000, '--'];

test('a 900-deep recursion without frame pointers is whole', KERNEL, async () => {
  const stacks = await record(['--frequency', 1000, '--', build('recursion.c'), 900, 500]);
  stacks.assertShare(/^\[\d+\]recursion;_start;.*;main(;descend){900};bottom/, 98);
});

for (const [situation, path] of [
  ['signal', /;_start;.*;main;interrupted;.+;in_handler/],
  ['realigned', /;_start;.*;main;realigned;in_handler/],
  ['short-calls', /;_start;.*;main;short_calls/],
]) {
  test(`a stack is whole through ${situation}`, KERNEL, async (t) => {
    const stacks = await record([...FAST, build('situations.c'), situation, 600]);
    stacks.assertShare(path, 98);
    assertWhole(t, stacks);
  });
}

test('lazy binding in the loader is unwound', KERNEL, async (t) => {
  const program = build('situations.c', ['-Wl,-z,lazy']);
  const stacks = await record([...FAST, 'env', 'LD_BIND_NOT=1', program, 'short-calls', 600]);
  assert.ok(stacks.percent(/;main;short_calls;(_dl_runtime_resolve|ld-linux)/) > 30, stacks.text);
  assertWhole(t, stacks, 97);
});

for (const [name, flags, compiler] of variants(
  [
    ['static', ['-static']],
    ['static PIE', ['-static-pie']],
    ['non-PIE', ['-no-pie', '-fno-pie']],
    ['gold', ['-fuse-ld=gold']],
    ['lld', ['-fuse-ld=lld']],
    ['musl', [], 'musl-gcc'],
    ['static musl', ['-static'], 'musl-gcc'],
    ['table-less musl', ['-fno-asynchronous-unwind-tables'], 'musl-gcc'],
  ],
  ([name]) => !/gold|static |table-less/.test(name),
)) {
  // Code without unwind data is followed on x86-64 alone.
  if (compiler && process.arch !== 'x64') continue;
  test(`a ${name} program is whole and named`, needsKernel('gcc', 'ld.lld', 'musl-gcc'), async (t) => {
    const stacks = await record([...FAST, build('recursion.c', flags, { compiler }), 3, 500]);
    stacks.assertShare(/;main;descend;descend;descend;bottom/, 98);
    assertWhole(t, stacks);
  });
}

if (process.arch === 'x64') {
  test('a large program without unwind data is whole, though it ends before its table is built', KERNEL, async () => {
    const padding = join(scratch(), 'padding.s');
    const callsTheNext = '.balign 16; push %rbp; mov %rsp, %rbp; call . + 12; pop %rbp; ret';
    writeFileSync(padding, `.text; .rept 300000; ${callsTheNext}; .endr; .section .note.GNU-stack, ""\n`);
    const program = build('recursion.c', [padding, '-fno-asynchronous-unwind-tables', '-fno-omit-frame-pointer']);
    const stacks = await record([...FAST, 'sh', '-c', `${program} 3 50; true`]);
    stacks.only(/;bottom/).assertShare(/\]recursion;_start;.*;main(;descend){3};bottom/, 95);
  });
}

test('C++ is whole and demangled', needsKernel('g++'), async (t) => {
  const stacks = await record([...FAST, build('shapes.cpp')]);
  stacks.assertShare(/;shop::Cart<[^;]*>::total(;|$)/, 95);
  assertWhole(t, stacks);
});

test('Rust is whole and demangled', needsKernel('rustc'), async (t) => {
  const stacks = await record([...FAST, build('cart.rs')]);
  stacks.assertShare(/;<?cart::Cart>?::total(;|$)/, 95);
  assertWhole(t, stacks);
});

test('stripped Go is whole and named', needsKernel('go'), async (t) => {
  const stacks = await record([...FAST, build('gopher.go', ['-ldflags=-s -w'])]);
  stacks.assertShare(/;runtime\.goexit;main\.main\.func1(;main\.\(\*cart\)\.total){101}/, 75);
  assertWhole(t, stacks, 97);
});

test("Debian's xz is whole, with one frame for each stripped function", needsKernel('xz'), async (t) => {
  const input = join(scratch(), 'input');
  writeFileSync(input, randomBytes(2 << 20).toString('hex'));
  const stacks = await record([...FAST, 'xz', '-T2', '--block-size=1MiB', input]);
  assertWhole(t, stacks);
  const functions = new Set(stacks.text.match(/liblzma[\w.]*\+0x[0-9a-f]+/g));
  assert.ok(functions.size > 3 && functions.size < 100, `${functions.size} functions`);
});

test("OpenSSL's hand-written assembly is whole", needsKernel('openssl'), async (t) => {
  assertWhole(t, await record([...FAST, 'openssl', 'speed', '-seconds', 1, '-bytes', 8192, 'sha256', 'rsa2048']));
});

test('with --pid, the tables are ready for the first sample', KERNEL, async (t) => {
  const { pid } = await startWorkload(t, [build('situations.c'), 'main-exits', 60000]);
  const stacks = await record(['--frequency', 4000, '--duration', 0.5, '--threads', '--pid', pid]);
  assert.deepEqual(stacks.accounting.cut, {});
  stacks.assertShare(/^\[\d+\]situations;\[Thread\]worker;.*;outliving/, 99);
});

test('code whose frame cannot be known is [truncated], and no caller is guessed', KERNEL, async () => {
  const stacks = await record([...FAST, build('situations.c'), 'secret-frame', 300]);
  stacks.assertShare(/^\[\d+\]situations;\[truncated\];secret_frame;in_handler/, 95);
  assert.ok(stacks.accounting.cut.no_rule > 0.95 * stacks.total);
});

test('corrupt unwind data costs that file its table and nothing else', KERNEL, async () => {
  const [corrupt, sound] = ['corrupt', 'sound'].map((name) => build('recursion.c', [], { name }));
  const { offset, size } = openElf(corrupt).section('.eh_frame');
  writeFileSync(corrupt, readFileSync(corrupt).fill(0x7f, offset, offset + size));
  const stacks = await record([...FAST, 'sh', '-c', `${corrupt} 3 500; ${sound} 3 500`]);
  stacks.only(/\]corrupt/).assertShare(/\[truncated\];bottom/, 95);
  stacks.only(/\]sound/).assertShare(/;_start;.*;main;descend/, 90);
});

test('a table over the cap leaves its stacks [truncated], with the cause', KERNEL, async () => {
  const config = 'general = { target_memory_mb = 1 }';
  const stacks = await record([...FAST, process.execPath, '-e', 'crypto.getCiphers()'], { config });
  assert.ok(stacks.accounting.cut.table_space > stacks.total / 2, JSON.stringify(stacks.accounting));
  assert.match(stacks.stderr, /raise general.target_memory_mb/);
});
