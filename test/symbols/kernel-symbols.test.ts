import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { spell } from '../../src/profile/frames.js';
import { KernelSymbols } from '../../src/symbolize/kernel-symbols.js';
import { scratch } from '../support/cli.js';

const CORE = `0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T startup_64
ffffffff810000f0 T __pfx_vfs_read
ffffffff81000100 T vfs_read
ffffffff81000200 T __ia32_sys_getpid
ffffffff81000200 T __x64_sys_getpid
ffffffff81000300 T _etext
ffffffff82000000 D jiffies
ffffffffc0200000 t xfs_read\t[xfs]
ffffffffc0100000 t ext4_read\t[ext4]
`;

function kallsyms(text) {
  const path = join(scratch(), 'kallsyms');
  writeFileSync(path, text);
  const clock = { nowMs: 0 };
  const symbols = new KernelSymbols(path, () => clock.nowMs);
  return {
    path,
    clock,
    symbols,
    at: (low) => spell({ kind: 'kernel', name: symbols.nameAt(0xffffffff, low) ?? '[unknown]' }),
  };
}

test('names the kernel and its modules, and nothing past their end', () => {
  const { at } = kallsyms(CORE);
  assert.deepEqual([0x81000004, 0x810001ff, 0x81000200, 0xc0100010, 0xc0200010].map(at), [
    'startup_64_[k]',
    'vfs_read_[k]',
    '__x64_sys_getpid_[k]',
    'ext4_read_[k]',
    'xfs_read_[k]',
  ]);
  for (const address of [0x80000000, 0x81000310, 0x82000000, 0xc0300000]) assert.equal(at(address), '[unknown]_[k]');
});

test("a function's range ends where the next begins", () => {
  const { symbols } = kallsyms(CORE);
  assert.deepEqual(
    [symbols.rangeOf('vfs_read'), symbols.rangeOf('read')],
    [
      [0xffffffff81000100n, 0xffffffff81000200n],
      [0n, 0n],
    ],
  );
});

test('modules may lie below the kernel, as on arm64', () => {
  const { at } = kallsyms(`${CORE}ffffffff70000000 t low_read\t[low]\n`);
  assert.deepEqual([0x70000008, 0x81000100, 0xc0100010].map(at), ['low_read_[k]', 'vfs_read_[k]', 'ext4_read_[k]']);
});

test('code loaded later is named, without a reading for each unknown address', () => {
  const { at, path, clock } = kallsyms(CORE);
  assert.equal(at(0xc0400010), '[unknown]_[k]');
  writeFileSync(path, `${CORE}ffffffffc0400000 t bpf_prog_0123_filter\t[bpf]\n`);
  assert.equal(at(0xc0400010), '[unknown]_[k]');
  clock.nowMs += 60_000;
  assert.equal(at(0xc0400010), 'bpf_prog_0123_filter_[k]');
});

test('hidden addresses get one warning with the fix', (t) => {
  const write = t.mock.method(process.stderr, 'write', () => true);
  const { at, clock } = kallsyms(CORE.replace(/^\w{16}/gm, '0'.repeat(16)));
  assert.equal(at(0x81000100), '[unknown]_[k]');
  clock.nowMs += 3_600_000;
  at(0x81000100);
  assert.equal(write.mock.callCount(), 1);
  assert.match(write.mock.calls[0].arguments[0], /hides its addresses.*CAP_SYSLOG/);
});
