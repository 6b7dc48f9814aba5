import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runInGuest } from './guest.js';

const RECORD = `stackprobe record -o - -- dd if=/dev/zero of=/dev/null bs=512 count=500000`;

for (const guest of [
  { arch: 'x64', kernel: '5.10' },
  { arch: 'x64', kernel: '6.1' },
  { arch: 'arm64', kernel: '6.1' },
]) {
  test(`record names user and kernel frames on Linux ${guest.kernel}, ${guest.arch}`, async () => {
    const { status, output } = await runInGuest(RECORD, { ...guest, cpus: 1 });
    assert.equal(status, 0, output);
    assert.match(output, /^\[\d+\]dd;(.*;)?\w*read;.*vfs_read_\[k\]/m);
  });
}
