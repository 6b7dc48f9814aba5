import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Kernel } from '../../src/capture/kernel.js';
import { loadSettings } from '../../src/config/settings.js';
import { KernelSymbols } from '../../src/symbolize/kernel-symbols.js';
import { configFile } from '../support/recording.js';
import { needsKernel } from '../support/requirements.js';

const nameFor = (description) => new KernelSymbols({ describeAddress: () => description }).nameAt(1n);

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
  assert.equal(symbols.nameAt(1n), undefined);
  kernel.text = 'xfs_read+0x11/0x80 [xfs]';
  assert.equal(symbols.nameAt(1n).name, 'xfs_read');
  kernel.text = 'ext4_read+0x11/0x80 [ext4]';
  assert.equal(symbols.nameAt(1n).name, 'xfs_read');
  kernel.nowMs += 600_000;
  assert.equal(symbols.nameAt(1n).name, 'ext4_read');
});

test('the running kernel names a function from its first byte to its last', needsKernel(), (t) => {
  const kernel = new Kernel(loadSettings(configFile('')));
  t.after(() => kernel.close());
  const symbols = new KernelSymbols(kernel);
  const [found, missing] = symbols.functionsNamed(['vfs_read', 'vfs_rea']);
  const [, listed] = /^(\w+) T vfs_read$/m.exec(readFileSync('/proc/kallsyms', 'latin1'));
  assert.deepEqual([found.start, missing], [BigInt(`0x${listed}`), undefined]);
  assert.deepEqual(
    [found.start - 1n, found.start, found.end - 1n, found.end].map((at) => symbols.nameAt(at)?.name === 'vfs_read'),
    [false, true, true, false],
  );
  assert.equal(symbols.nameAt(0x1000n), undefined);
});
