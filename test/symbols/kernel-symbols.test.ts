import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Kernel } from '../../src/capture/kernel.js';
import { loadSettings } from '../../src/config/settings.js';
import { KernelSymbols } from '../../src/symbolize/kernel-symbols.js';
import { configFile } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

function nameFor(description) {
  const found = new KernelSymbols({ describeAddress: () => description }).nameAt(-1, 0x1000);
  return found && { name: found.name, isCore: found.isCore };
}

test('tells the code that never moves from that of modules and BPF programs', () => {
  assert.deepEqual(
    [
      'vfs_read+0x5/0x340',
      'bpf_prog_load+0x1/0xa30',
      'xfs_read+0x11/0x80 [xfs]',
      'bpf_prog_0123456789abcdef_filter+0x9/0x20',
      'bpf_trampoline_6442+0x9/0x1000',
      '0xffffffffc0400011',
      '',
    ].map(nameFor),
    [
      { name: 'vfs_read', isCore: true },
      { name: 'bpf_prog_load', isCore: true },
      { name: 'xfs_read', isCore: false },
      { name: 'bpf_prog_0123456789abcdef_filter', isCore: false },
      { name: 'bpf_trampoline_6442', isCore: false },
      undefined,
      undefined,
    ],
  );
});

test('a call with no arguments does not pass for one of a 32-bit program', () => {
  assert.deepEqual(
    ['__ia32_sys_getpid', '__do_sys_vfork', '__ia32_sys_read', '__ia32_sys_syncfs', '__do_sys_newfstat'].map(
      (name) => nameFor(`${name}+0x1/0x20`).name,
    ),
    ['__x64_sys_getpid', '__x64_sys_vfork', '__ia32_sys_read', '__ia32_sys_syncfs', '__do_sys_newfstat'],
  );
});

test('code that is loaded later is named at once, and one that replaces it within ten minutes', () => {
  const kernel = { nowMs: 0, text: '0xffffffffc0400011', describeAddress: () => kernel.text };
  const symbols = new KernelSymbols(kernel, () => kernel.nowMs);
  assert.equal(symbols.nameAt(-1, 0x1000), undefined);
  kernel.text = 'xfs_read+0x11/0x80 [xfs]';
  assert.equal(symbols.nameAt(-1, 0x1000).name, 'xfs_read');
  kernel.text = 'ext4_read+0x11/0x80 [ext4]';
  assert.equal(symbols.nameAt(-1, 0x1000).name, 'xfs_read');
  kernel.nowMs += 600_000;
  assert.equal(symbols.nameAt(-1, 0x1000).name, 'ext4_read');
});

test('the kernel is asked once for each function, and new code displaces what it overlaps', () => {
  const answers = ['b+0x5/0x10', 'a+0x10/0x10', 'c+0x1/0x10', 'wide+0x31/0x40'];
  const symbols = new KernelSymbols({ describeAddress: () => answers.shift() });
  assert.deepEqual(
    [0x114, 0x110, 0x11f, 0x10f, 0x100, 0x120, 0x112, 0x130, 0x112].map((low) => symbols.nameAt(-1, low).name),
    ['b', 'b', 'b', 'a', 'a', 'c', 'b', 'wide', 'wide'],
  );
});

test('a BPF program does not lend its name to the one that takes its place', () => {
  const kernel = { nowMs: 0, text: 'bpf_prog_0123456789abcdef_old+0x1/0x20', describeAddress: () => kernel.text };
  const symbols = new KernelSymbols(kernel, () => kernel.nowMs);
  assert.match(symbols.nameAt(-1, 0x1000).name, /old$/);
  Object.assign(kernel, { nowMs: 1000, text: 'bpf_prog_fedcba9876543210_new+0x1/0x20' });
  assert.match(symbols.nameAt(-1, 0x1000).name, /new$/);
});

test('the function at the start of the code has its own name, or none if addresses are hidden', () => {
  const list = `ffff800008010000 T _stext
ffff800008010000 T __irqentry_text_end
ffff800008010000 T __do_softirq
ffff800008010400 T __softirqentry_text_end
`;
  const nameWith = (text) =>
    new KernelSymbols({ describeAddress: () => '_stext+0x11d/0x400' }, undefined, () => text).nameAt(
      0xffff8000,
      0x0801011c,
    )?.name;
  assert.deepEqual([nameWith(list), nameWith(list.replace(/^\w+/gm, '0'.repeat(16)))], ['__do_softirq', undefined]);
});

test('the running kernel names a function from its first byte to its last', needsKernel(), (t) => {
  const kernel = new Kernel(loadSettings(configFile('')));
  t.after(() => kernel.close());
  const symbols = new KernelSymbols(kernel);
  const nameAt = (address) => symbols.nameAt(Number(address >> 32n), Number(address & 0xffffffffn));
  const [found, missing] = symbols.functionsNamed(['vfs_read', 'vfs_rea']);
  const [, listed] = /^(\w+) T vfs_read$/m.exec(readFileSync('/proc/kallsyms', 'latin1'));
  assert.deepEqual([found.start, missing], [BigInt(`0x${listed}`), undefined]);
  assert.deepEqual(
    [found.start + 9n, found.start - 1n, found.start, found.end - 1n, found.end].map(
      (at) => nameAt(at)?.name === 'vfs_read',
    ),
    [true, false, true, true, false],
  );
  assert.equal(nameAt(0x1000n), undefined);
});
