import assert from 'node:assert/strict';
import { closeSync, ftruncateSync, writeSync } from 'node:fs';
import { test } from 'node:test';
import { PAGE_BYTES } from '../../src/linux/libc.js';
import { memoryFile } from '../../src/linux/mmap.js';
import { RingBuffer } from '../../src/linux/ring-buffer.js';

test('a ring that is asked after its close gives nothing', () => {
  const fd = memoryFile();
  ftruncateSync(fd, 4 * PAGE_BYTES);
  const ring = new RingBuffer(fd, PAGE_BYTES);
  const produce = (bytes) => writeSync(fd, BigUint64Array.of(bytes), 0, 8, PAGE_BYTES);
  produce(8n);
  assert.equal(ring.consume(), 1);
  produce(16n);
  ring.close();
  closeSync(fd);
  assert.equal(ring.consume(), 0);
  assert.equal(ring.take().length, 0);
});
